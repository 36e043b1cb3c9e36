"""Finds the memory and the arithmetic of each point's call, and its device's best rates."""

import itertools
from collections.abc import Iterator, Mapping

import numpy as np
from msgspec.structs import replace

from ...analysis.memory import Place, fit_curves
from ...analysis.surfaces.grid import Grid, grids
from ...probe.inspectors import host
from ...probe.inspectors.ledger import OF_RANKS
from ...probe.inspectors.records import DeviceMemory, Footprint, LiveBytes, Resident, Work
from ...probe.worker.protocol import (
    Ceiling,
    CompileAhead,
    Failure,
    MeasureCeiling,
    Scratch,
    WeighPoint,
)
from ...session.events import Foreseen, Moment, Weighed
from ...session.spec import StudySpec
from ..ceilings import SECONDS_EACH, Ceilings
from ..steering.plan import Key
from .base import NO_TIME, OTHER_ENV, SLOWED, WorkerPass, ends_first

SHARE_OF_RUN, LEAST_SECONDS = 0.15, 3.0  # at the most; a point takes one call, so less is usual
FOR_A_PLAN = 120.0  # seconds of grace, where the study's own plan rests on it
LEAST_LOOK = 2.0  # seconds, in which some ten thousand operations can be followed
LEAST_SCRATCH = 1 << 16
AHEAD_SECONDS = 12.0  # or this share of the run, if that is more
AHEAD_SHARE = 0.3
NEAR, FAR = 4, 12  # times the largest sizes
# Of the moments that may hold a peak.
ENDS = 48  # times that are kept at each end, of an operation in a loop whose length is a size
SPAN = (1 / 16, 4096)  # times the smallest and the largest size, over which peaks are sought
PROBES = 400
MOST = "most"
HIGHER = 1.05  # a peak this many times that of the calls is not theirs


class Footprints(WorkerPass):
    RESERVED = 0.06

    def points(self) -> list[Key]:
        return [key for key, one in self.prepared.items() if one.framework in ("torch", "jax")]

    def look(self, points: list[Key]) -> None:
        self._calls, self._found = self.tools.call_times(), dict[Key, Footprint]()
        self._grids = grids(self.tools.runner.study)
        planned = planned_series(self.tools.runner.study)
        self.allow(max(LEAST_SECONDS, SHARE_OF_RUN * self.turn.elapsed))
        try:
            for key in sorted(ends_first(points, self._calls), key=lambda k: k[0] not in planned):
                self._found[key] = self._weigh(key, key[0] in planned)
        finally:  # what has been seen is kept, also if the run is stopped
            events = dict(self._events())
            for event in events.values():
                self.record(event)
        self._add_ceilings(events)
        self.allow(max(AHEAD_SECONDS, AHEAD_SHARE * self.turn.elapsed))
        for grid in self._grids:
            self._look_ahead(grid, events)

    def _weigh(self, key: Key, planned: bool) -> Footprint:
        if self.tools.runner.study.ranks:
            return Footprint(OF_RANKS)
        if not self.in_timing_worker(key):
            return Footprint(OTHER_ENV)
        # Every point counts towards a law, and one more call is little beside its timing.
        hurried, call = self.options.max_time is not None, SLOWED * self._calls[key]
        left = self.left + (FOR_A_PLAN if planned and not hurried else self.grace)
        if left < call * hurried or not self.go_on("weighing memory and counting FLOPs"):
            return Footprint(NO_TIME)
        seconds = max(2 * call, left / 2, 0.0 if hurried else LEAST_LOOK)
        reply = self.ask(WeighPoint(*key, seconds), Footprint)
        return Footprint(reply.message) if isinstance(reply, Failure) else reply

    def _places(self, grid: Grid) -> dict[Place, Key]:
        return {
            grid.place(series, size): (series, size)
            for (series, size), found in self._found.items()
            if series in grid.series and size is not None and not found.problem
        }

    def _events(self) -> Iterator[tuple[Key, Weighed]]:
        groups = [self._places(grid) for grid in self._grids]
        groups += [{(2,): k} for k, one in self._found.items() if k[1] is None and not one.problem]
        for places in filter(None, groups):
            yield from weighed_events(places, self._found).items()
        earlier = self.tools.recorded(Weighed)
        for key, found in self._found.items():
            if found.problem and key not in earlier:
                yield key, Weighed(series=key[0], size=key[1], problem=found.problem)

    def _add_ceilings(self, events: dict[Key, Weighed]) -> None:
        """They take a second each the first time, so the events are not kept waiting for them."""
        groups: dict[object, dict[Key, Work]] = {}
        for key in sorted(events, key=self._calls.__getitem__):
            if work := events[key].work:
                one = self.prepared[key]
                groups.setdefault((one.framework, one.device), {})[key] = work
        for works in groups.values():
            one, session = self.prepared[first := next(iter(works))], self.tools.recorder.session
            ceilings = Ceilings(session, str(one.framework), one.device, one.gpu_uuid, one.threads)
            for kind in ceilings.wanted((work, self._calls[key]) for key, work in works.items()):
                in_time = self.turn.left > 4 * SECONDS_EACH
                if in_time and self.go_on(f"measuring the device's peak: {kind}"):
                    found = self.ask(MeasureCeiling(*first, kind), Ceiling)
                    if not isinstance(found, Failure):
                        ceilings.keep(kind, found)
            size = ceilings.beyond_caches()
            for key, work in works.items():
                if rates := ceilings.rates(work):
                    self.record(replace(events[key], ceilings=rates, beyond_caches=size))

    def _look_ahead(self, grid: Grid, events: dict[Key, Weighed]) -> None:
        """XLA packs a program's buffers by no law that small sizes show, but it can be asked."""
        places = self._places(grid)
        moments = {place: events[key].moments for place, key in places.items()}
        seen = [(one.scratch, place, one) for place, own in moments.items() for one in own]
        scratch, _, moment = max(seen, key=lambda each: each[:2], default=(0, (), None))
        if moment is None or moment.holder.program is None or scratch < LEAST_SCRATCH:
            return
        curve = fit_curves(moments).get(moment.key)
        # A program that is another at each size has a loop unrolled, and is slow to compile.
        if curve is None or curve.exact or sum(one.key == moment.key for *_, one in seen) < 2:
            return
        tops = [max(sizes) for sizes in zip(*places, strict=True)]
        key = max(places.values(), key=self._calls.__getitem__)
        prepared, most = self.prepared[key], _room(events[key]) // 8
        for factors in _factors(len(tops)):
            place = tuple(size * factor for size, factor in zip(tops, factors, strict=True))
            buffers = curve.laws[0].estimate(place)
            affordable = prepared.setup + (prepared.first_call or 0) < self.left
            if not (buffers and buffers.value < most and affordable):
                continue
            if not self.go_on("asking the compiler about larger sizes"):
                return
            sizes, program = dict(zip(grid.axes, place, strict=True)), moment.holder.program
            reply = self.ask(CompileAhead(key[0], sizes, program, most), Scratch)
            if isinstance(reply, Failure):
                return
            if reply.bytes is not None:
                self.record(
                    Foreseen(series=key[0], sizes=sizes, program=program, scratch=reply.bytes)
                )


def planned_series(study: StudySpec) -> set[int]:
    return {series for plan in study.plans for series in plan.totals}


def _factors(axes: int) -> list[tuple[int, ...]]:
    """Out along the diagonal, and then far along each axis."""
    return [
        (NEAR,) * axes,
        *(tuple(FAR if a == b else 1 for b in range(axes)) for a in range(axes)),
    ]


def _room(event: Weighed) -> int:
    """A set-up may build its inputs on the host, whichever device they are for."""
    limits = [host.room(), event.device.capacity if event.device else None]
    return min(filter(None, limits), default=0)


def weighed_events(
    places: Mapping[Place, Key], found: Mapping[Key, Footprint]
) -> dict[Key, Weighed]:
    """For the points of one grid."""
    moments = moments_that_matter({place: found[key] for place, key in places.items()})
    return {
        key: Weighed(
            series=key[0],
            size=key[1],
            held=found[key].held,
            moments=moments[place],
            work=found[key].work,
            device=found[key].device,
            eager=found[key].eager,
            blocks={each[0]: each[1] for each in found[key].blocks},
        )
        for place, key in places.items()
    }


def with_process(weighed: Weighed, process: Resident, fresh: bool) -> Weighed:
    """`fresh` says that the process has run nothing but this point."""
    start = process.earlier if fresh and process.earlier > HIGHER * process.peak else None
    device = DeviceMemory(
        capacity=process.room and process.room + process.settled,
        context=max(0, process.settled - weighed.held),
        resident=process.peak,
        start=start,
    )
    return replace(weighed, device=device)


def moments_that_matter(footprints: Mapping[Place, Footprint]) -> dict[Place, tuple[Moment, ...]]:
    """Matches a call's moments across sizes, and keeps the few that can hold a peak."""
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
    # With its kernel's own scratch space, another moment may hold the peak, or grow the fastest.
    ends = sorted(every.values(), key=lambda own: max((one.bytes for one in own), default=0))
    least = {each.key: each.bytes + each.kernel for each in ends[0]}
    if using := [each for each in ends[-1] if each.kernel]:
        kept.add(max(using, key=lambda one: one.bytes + one.kernel).key)
        kept.add(max(using, key=lambda one: one.bytes + one.kernel - least.get(one.key, 0)).key)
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
        yield Moment(
            key=f"{station.key}:{name}",
            holder=station.holder,
            bytes=station.live[at],
            scratch=station.scratch[at],
            inner=station.inner,
            kernel=station.kernel[at],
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
