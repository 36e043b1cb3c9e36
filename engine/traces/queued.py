"""Turns inspected JAX steps, whose host waited after each jitted call, into usual ones."""

import bisect
import functools
import sys
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from ..probe.inspectors.recording import SYNC, Mark, Origin
from ..probe.watch.marks import IN_FORWARD, OUTSIDE
from ..stats.arrays import Floats
from .correction import KEPT, Rows, Table
from .numpy_waits import waits_in_numpy
from .spans import Span
from .statements import TextOf

DEVICE_BOUND = 0.8  # of a step, from which a device's work is what delays it


def within_calls(spans: list[Span], marks: Sequence[Mark], starts: Sequence[int]) -> list[Span]:
    """XLA notes an operator's end late if the thread lost its core, but the host waited for it."""
    left = [
        start
        for (before, mark), start in zip(pairwise(marks), starts[1:], strict=False)
        if before.phase == IN_FORWARD != mark.phase
    ]
    latest = [*left, sys.maxsize]
    return [one._replace(end=min(one.end, latest[bisect.bisect(left, one.start)])) for one in spans]


def unseen_waits(marks: Sequence[Mark], origins: Sequence[Origin], text_of: TextOf) -> set[int]:
    """The places of the marks from which the script would wait for a jitted call in NumPy."""

    @functools.cache
    def waits(origin: int, launch: int) -> bool:
        return waits_in_numpy(origins[origin].stack, origins[launch].stack, text_of)

    found, launch = set[int](), None
    for at, (before, mark) in enumerate(pairwise(marks), 1):
        if before.phase == IN_FORWARD != mark.phase:
            launch = before.origin
        if mark.kind == SYNC or mark.phase == IN_FORWARD:
            launch = None
        elif launch is not None and waits(mark.origin, launch):
            found.add(at)
            launch = None
    return found


class Backlog:
    """The work that a device would still have to do, had the host not waited for it."""

    def __init__(self) -> None:
        self._left, self._since = 0.0, list[tuple[int, list[float] | None]]()

    def add(self, time: int, of_host: list[float] | None) -> None:
        """`of_host` are the amounts of the host's piece. The last is the time that this hides."""
        self._since.append((time, of_host))

    def work_off(self, slowed: float) -> None:
        """`slowed` is the tracer's share of the host's time, since this was last called."""
        for time, of_host in self._since:
            if of_host is None:
                self._left += time
            else:
                hidden = min(time * max(KEPT, 1 - slowed), self._left)
                of_host[-1], self._left = of_host[-1] + hidden, self._left - hidden
        self._since = []


def unwaited(
    table: Table, hidden: Floats, on_device: Rows, has_unseen_waits: bool
) -> tuple[Table, bool]:
    """With whether the host's work covers some of the device's.

    The usual steps have a wait in NumPy outside the jitted call, and the inspected ones inside it.
    """
    phase, usual = table.phase, list(table.usual)
    if has_unseen_waits and len(usual) > IN_FORWARD:
        phase = np.where(phase == IN_FORWARD, OUTSIDE, phase)
        usual[OUTSIDE] += usual[IN_FORWARD]
    elif lost := _lost_wait(table, on_device):
        hidden = np.zeros_like(hidden)
        usual[OUTSIDE] -= lost
        usual[IN_FORWARD] += lost
    untraced = np.maximum(table.times - table.costs, KEPT * table.times)
    kept = as_if_queued(untraced, hidden, on_device, sum(table.usual)) / np.maximum(untraced, 1e-9)
    table = Table(table.times * kept, table.costs * kept, table.looping, phase, usual)
    return table, bool(on_device.any() and kept[on_device].max() < 1)


def _lost_wait(table: Table, on_device: Rows) -> float:
    """A wait in some library's NumPy shows only as time that the inspected steps lack."""
    mean = table.times.mean(axis=1)
    outside = mean[(table.phase == OUTSIDE) & ~on_device].sum()
    launched = mean[(table.phase == IN_FORWARD) & on_device].sum()
    lost = min(launched, table.usual[OUTSIDE] - outside)
    return float(lost) if lost > max(launched, outside) / 2 else 0.0


def as_if_queued(times: Floats, hidden: Floats, on_device: Rows, usual: float) -> Floats:
    """The host has waited after each JAX call, and would otherwise have gone on for `hidden`. Of
    host and device, the one that delays the step counts."""
    hidden, device = np.minimum(hidden, times), times * on_device[:, None]
    # Where the host's work covers less than the device's, the script waits for the rest.
    waits = device.sum() >= DEVICE_BOUND * usual * times.shape[1]
    part = hidden if waits or hidden.sum() < DEVICE_BOUND * device.sum() else device
    return np.asarray(times - part * min(1 - KEPT, hidden.sum() / max(part.sum(), 1e-9)))
