"""Matches a call's moments across sizes, and keeps the few that can hold a peak."""

import itertools
from collections.abc import Iterator, Mapping

import numpy as np

from ...analysis.footprint.memory import Place, fit_curves
from ...probe.worker.protocol import Footprint, LiveBytes
from ...session.events import Moment

ENDS = 48  # times that are kept at each end, of an operation in a loop whose length is a size
SPAN = (1 / 16, 4096)  # times the smallest and the largest size, over which peaks are sought
PROBES = 400
MOST = "most"


def moments_that_matter(footprints: Mapping[Place, Footprint]) -> dict[Place, tuple[Moment, ...]]:
    counts: dict[str, set[int]] = {}
    usual = [each for place, each in footprints.items() if 1 not in place] or footprints.values()
    for station in (station for each in usual for station in each.moments):
        counts.setdefault(station.key, set()).add(len(station.live))
    every = {
        place: [one for at in each.moments for one in _of_station(at, counts.get(at.key, set()))]
        for place, each in footprints.items()
    }
    kept = _holding_a_peak(every, {key for key, seen in counts.items() if len(seen) > 1})
    for moments in filter(None, every.values()):
        kept.add(max(moments, key=lambda each: each.bytes).key)
        kept.add(max(moments, key=lambda each: (each.scratch, each.bytes)).key)
    return {place: tuple(one for one in each if one.key in kept) for place, each in every.items()}


def _of_station(station: LiveBytes, counts: set[int]) -> Iterator[Moment]:
    """Its n-th time is the same moment at every size, and so is its n-th from the end."""
    count = len(station.live)
    names: dict[object, int] = {at: at for at in range(count)}
    if counts and counts != {count}:
        # With one count, this point's size of 1 has taken another path.
        each_end = min(count, ENDS, *counts) if len(counts) > 1 else 0
        names = {at: at for at in range(-each_end, each_end)}
        names[MOST] = station.live.index(max(station.live))
    for name, at in names.items():
        live, scratch = station.live[at], station.scratch[at]
        yield Moment(
            key=f"{station.key}:{name}", holder=station.holder, bytes=live, scratch=scratch
        )


def _holding_a_peak(every: Mapping[Place, list[Moment]], looping: set[str]) -> set[str]:
    """In a loop, a count from the wrong end follows no law, and would be carried on wrongly."""
    curves = {
        key: curve
        for key, curve in fit_curves(every).items()
        if curve.laws[0].error == 0 or key.partition(":")[0] not in looping
    }
    if not curves:
        return set()
    sizes = np.maximum(np.array(list(every), dtype=float), 1e-9)
    steps = max(3, round(PROBES ** (1 / sizes.shape[1])))
    sides = np.geomspace(sizes.min(axis=0) * SPAN[0], sizes.max(axis=0) * SPAN[1], steps).T
    probes = np.array(list(itertools.product(*sides)))
    amounts = np.array([sum(law.at(probes) for law in each.laws) for each in curves.values()])
    # Rounding makes the first of several equal moments the one that is kept.
    best = np.round(amounts / np.maximum(amounts.max(axis=0), 1), 6).argmax(axis=0)
    keys = list(curves)
    return {keys[at] for at in set(best.tolist())}
