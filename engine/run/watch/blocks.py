"""Sums steps into events, of more steps each as the run goes on, so that a session stays small."""

import math
import random
import statistics
from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field
from typing import cast

from ...session.events import Steps
from ...session.steps import NO_TIME, Apart, CpuUse, LineTotal, Phases, SlowStep, StepGroup
from .cutter import Stretch

WARM_UP = 2  # steps; the first makes the optimiser's state, and the second first works beside it
LONGEST_BLOCK = 30e9  # ns
SOME = 12  # single times that are kept of each group
MOST_SLOW = 24  # slow steps in one event; the steps after them are not searched
SLOW, LEAST_EXCESS = 1.25, 1e6  # times the usual step, and ns
BANDS_PER_DOUBLING = 4
RECENT = 9  # steps, whose median is the usual one


@dataclass
class _Group:
    count: int = 0
    rows: int = 0
    elements: int = 0
    phases: list[float] = field(default_factory=lambda: [0.0] * 5)
    peers: list[float] = field(default_factory=lambda: [0.0] * 5)
    some: list[float] = field(default_factory=list)
    least: float = math.inf
    most: float = 0.0


def band_of(elements: int) -> int:
    return elements and 1 + round(BANDS_PER_DOUBLING * math.log2(elements))


def _middle(recent: deque[tuple[float, list[float]]]) -> tuple[float, list[float]]:
    return sorted(recent)[(len(recent) - 1) // 2]


def _seconds(times: list[float]) -> Phases:
    return cast(Phases, tuple(round(each) / 1e9 for each in times))


class StepBlocks:
    def __init__(self, run: int, process: int, most_steady: int | None) -> None:
        self.count = self.steady = 0
        self.made = 0  # with those that came after there were enough
        self._inspected = 0
        self.resolution = 200  # an event holds this fraction of the steps before it
        self._run, self._process, self._most_steady = run, process, most_steady
        self._recent: dict[int, deque[tuple[float, list[float]]]] = {}
        self.usual: float | None = None
        self._before: frozenset[Apart] = frozenset()  # what the last step held
        self._random = random.Random(0)
        self._clear()

    def _clear(self) -> None:
        self._count = self._steady = self._counted = 0
        self._time = 0.0
        self._groups: defaultdict[int, _Group] = defaultdict(_Group)
        self._apart: defaultdict[Apart, float] = defaultdict(float)
        self._times: Counter[Apart] = Counter()
        self._slow: list[SlowStep] = []
        self._lines: Counter[tuple[str, int, str]] = Counter()
        self._waits: Counter[tuple[str, int]] = Counter()
        self._use = [0, 0, 0, 0]  # wall, CPU, waiting, gauge
        self._memory: tuple[int | None, int | None] = None, None

    @property
    def enough(self) -> bool:
        """A script whose steps never settle, as when each one compiles, has to end too."""
        most = self._most_steady
        return most is not None and (
            self.steady >= most or self.count - self._inspected >= 3 * most + 20
        )

    @property
    def varies(self) -> bool:
        return len(self._recent) > 1

    def usual_in(self, band: int) -> list[float]:
        """The seconds of each phase, in the nearest band that has had a steady step."""
        recent = self._recent[min(self._recent, key=lambda each: abs(each - band))]
        phases = zip(*(each[1] for each in recent), strict=True)
        return [statistics.median(each) / 1e9 for each in phases]

    def add(self, step: Stretch) -> Steps | None:
        self.made += 1
        if self.enough:
            return None
        time, held = sum(step.phases), frozenset(step.apart)
        # A checkpoint or an evaluation at every step is simply left out of that step's time.
        habit = not held or (held <= self._before and "compile" not in held)
        self._before = held
        self.count, self._count, self._time = self.count + 1, self._count + 1, self._time + time
        if step.apart:
            warm = self.count > WARM_UP
            self.add_apart({k: t for k, t in step.apart.items() if warm or k != "compile"})
            self._apart["compile"] += 0 if warm else step.apart.get("compile", 0)
        if step.waits is not None:
            self._counted += 1
            self._waits += step.waits
        self._inspected += step.inspected
        watched = step.inspected or step.waits is not None
        if step.steady and habit and not watched and self.count > WARM_UP:
            self._add_steady(step, time)
        else:
            excess = max(0.0, time - self.usual) if self.usual and step.apart else 0.0
            if excess:  # such as the metrics of an evaluation
                self._apart[max(step.apart, key=step.apart.__getitem__)] += excess
            kind: Apart = "inspection" if step.inspected else "unsteady"
            self._apart[kind] += time - excess
            self._times[kind] += 1
        full = self._count >= self.count // self.resolution
        long = self._time * self.resolution > LONGEST_BLOCK * 200
        return self.take() if full or long or self.enough else None

    def add_apart(self, times: dict[Apart, float]) -> None:
        for kind, time in times.items():
            self._apart[kind] += time
            self._times[kind] += 1
            self._time += time

    def _add_steady(self, step: Stretch, time: float) -> None:
        band = band_of(step.elements)
        group = self._groups[band]
        group.count += 1
        group.rows += step.rows
        group.elements += step.elements
        group.least, group.most = min(group.least, time), max(group.most, time)
        for at in range(5):
            group.phases[at] += step.phases[at]
            group.peers[at] += step.peers[at]
        if len(group.some) < SOME:
            group.some.append(time)
        elif (place := int(self._random.random() * group.count)) < SOME:
            group.some[place] = time
        for file, line, function, sampled in step.lines:
            self._lines[file, line, function] += sampled
        recent = self._recent.get(band) or self._recent.setdefault(band, deque(maxlen=RECENT))
        recent.append((time, step.phases))
        usual, phases = _middle(recent)
        self.usual = usual
        if time > max(SLOW * usual, usual + LEAST_EXCESS) and len(self._slow) < MOST_SLOW:
            slow = SlowStep(
                place=self._steady,
                band=band,
                usual=round(usual) / 1e9,
                excess=_seconds([a - b for a, b in zip(step.phases, phases, strict=True)]),
                cause="gc" if 2 * step.collecting > time - usual else None,
            )
            self._slow.append(slow)
        self.steady, self._steady = self.steady + 1, self._steady + 1

    def add_use(self, wall: int, cpu: int, waited: int, gauge: int) -> None:
        self._use = [self._use[0] + wall, self._use[1] + cpu, self._use[2] + waited, gauge]

    def add_memory(self, used: int | None, peak: int | None) -> None:
        self._memory = used, peak

    def take(self) -> Steps | None:
        if not (self._count or self._apart or self._memory[0]):
            return None
        wall, cpu, waited, gauge = (each / 1e9 for each in self._use)
        lines = [
            LineTotal(file=file, line=line, function=function, seconds=time / 1e9)
            for (file, line, function), time in self._lines.items()
        ]
        lines += [LineTotal(file=f, line=line, waits=n) for (f, line), n in self._waits.items()]
        event = Steps(
            run=self._run,
            process=self._process,
            count=self._count,
            groups=tuple(_record(band, group) for band, group in self._groups.items()),
            apart={kind: round(time) / 1e9 for kind, time in self._apart.items() if time},
            times=dict(self._times),
            slow=tuple(self._slow),
            searched=self._slow[-1].place + 1 if len(self._slow) == MOST_SLOW else None,
            lines=tuple(lines),
            counted=self._counted,
            use=CpuUse(wall=wall, cpu=cpu, waited=waited, gauge=gauge) if wall else None,
            memory=self._memory[0],
            peak_memory=self._memory[1],
        )
        self._clear()
        return event


def _record(band: int, group: _Group) -> StepGroup:
    extremes = round(group.least) / 1e9, round(group.most) / 1e9
    return StepGroup(
        band=band,
        count=group.count,
        seconds=_seconds(group.phases),
        peers=_seconds(group.peers) if any(group.peers) else NO_TIME,
        rows=group.rows,
        elements=group.elements,
        some=tuple(round(each) / 1e9 for each in group.some),
        extremes=extremes if group.count > SOME else None,
    )
