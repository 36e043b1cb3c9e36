"""Sums steps into events, of more steps each as the run goes on, so that a session stays small."""

import math
import random
import statistics
from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field
from typing import TypeVar, cast

from ...session.events import Steps
from ...session.steps import (
    NO_TIME,
    WARM_UP,
    Apart,
    CpuUse,
    LineTotal,
    Phases,
    SlowStep,
    StepGroup,
    Within,
)
from .stretches import DATA, FORWARD, Stretch

LONGEST_BLOCK = 30e9  # ns
SOME = 12  # single times that are kept of each group
MOST_SLOW = 24  # slow steps in one event; the steps after them are not searched
SLOW, LEAST_EXCESS = 1.25, 1e6  # times the usual step, and ns
SHARED = 1.2  # times the usual step, up to which one may hold other jitted calls and be steady
STALL, LONG_STALL = 2.0, 5e6  # times the usual step, and ns: cold caches cost less
BANDS_PER_DOUBLING = 4
MARKED = 12  # steps in each doubling of the run, by which ranks are compared one by one
RECENT = 9  # steps, whose median is the usual one

KindT = TypeVar("KindT")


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


def _totals(times: dict[KindT, float]) -> dict[KindT, float]:
    return {kind: round(time) / 1e9 for kind, time in times.items() if time > 0}


class StepBlocks:
    def __init__(self, run: int, process: int, most_steady: int | None, in_turns: bool) -> None:
        self._in_turns, self._lead, self._keeps_stalls = in_turns, 0, False
        self._round: int | None = None  # whose turn it is, if that counts
        self.count = self.steady = 0
        self.made = 0  # with those that came after there were enough
        self._left_out = 0  # by our own doing
        self.resolution = 200  # an event holds this fraction of the steps before it
        self._run, self._process, self._most_steady = run, process, most_steady
        self._recent: dict[int, deque[tuple[float, list[float]]]] = {}
        self.usual: float | None = None
        self.generates, self.memory, self.peak_memory = False, 0, 0
        self._recurring: set[Apart] = set()  # what has come between steps
        self._random = random.Random(0)
        self._clear()

    def _clear(self) -> None:
        self._count = self._steady = self._counted = self._shared = 0
        self._time = 0.0
        self._groups: defaultdict[int, _Group] = defaultdict(_Group)
        self._apart: defaultdict[Apart, float] = defaultdict(float)
        self._between: defaultdict[Apart, float] = defaultdict(float)
        self._within: defaultdict[Within, float] = defaultdict(float)
        self._first_tokens: list[float] = []
        self._times: Counter[Apart] = Counter()
        self._slow: list[SlowStep] = []
        self._marked: list[tuple[int, float, float]] = []
        self._lines: Counter[tuple[str, int, str]] = Counter()
        self._waits: Counter[tuple[str, int]] = Counter()
        self._use = [0, 0, 0, 0, 0]  # wall, CPU, waiting, the thread's CPU, gauge
        self._memory: tuple[int | None, int | None] = None, None

    @property
    def enough(self) -> bool:
        """A script whose steps never settle, as when each one compiles, has to end too."""
        most = self._most_steady
        return most is not None and (
            self.steady >= most or self.count - self._left_out >= 3 * most + 20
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
        time = sum(step.phases)
        self.count, self._count, self._time = self.count + 1, self._count + 1, self._time + time
        idle = self._in_turns and (self._round is None or self._leads(step, time))
        self._left_out += step.inspected or idle
        warm, prefill = self.count > WARM_UP, self.generates and step.prompted
        if not warm and "compile" in step.apart:
            self._apart["compile"] += step.apart.pop("compile")
        self.add_apart(step.apart, between=warm)
        if prefill and not step.inspected and len(self._first_tokens) < SOME:
            self._first_tokens.append(step.phases[FORWARD])
        held_up = step.shared and time > SHARED * (self.usual or time)
        if (
            step.steady
            and warm
            and not (step.apart or step.inspected or prefill or held_up or idle)
        ):
            self._add_steady(step, time)
        else:
            self._add_unsteady(step, time, prefill)
        full = self._count >= self.count // self.resolution and not self._in_turns
        long = self._time * self.resolution > LONGEST_BLOCK * 200
        return self.take() if full or long or self.enough else None

    def _leads(self, step: Stretch, time: float) -> bool:
        """A turn's first steps find an empty device, or a loader that is ahead."""
        self._lead -= 1
        stalls = (
            self.usual is not None and time - step.phases[DATA] > STALL * self.usual + LONG_STALL
        )
        return self._lead >= 0 and not (self._keeps_stalls and (stalls or "restart" in step.within))

    def begin_turn(self, round_: int | None, lead: int, keeps_stalls: bool) -> Steps | None:
        """Gives what is left of the turn before."""
        before = self.take() if round_ != self._round and self._count else None
        self._round, self._lead, self._keeps_stalls = round_, lead, keeps_stalls
        return before

    def close(self) -> None:
        """No further step counts."""
        self._most_steady = self.steady

    def add_apart(self, times: dict[Apart, float], between: bool | None = True) -> None:
        """`between` is None after the last step, where what has come between steps comes again."""
        for kind, time in times.items():
            self._apart[kind] += time
            self._times[kind] += 1
            self._time += time
            if kind != "inspection" and (kind in self._recurring if between is None else between):
                self._between[kind] += time
                self._recurring.add(kind)

    def _add_unsteady(self, step: Stretch, time: float, prefill: bool) -> None:
        """What it took beyond the usual step goes to what came into it."""
        extra: dict[Apart, float] = {}
        if self.usual and not step.inspected:
            excess = max(0.0, time - self.usual)
            if prefill:  # a wait for the next prompt is no part of it
                extra["prefill"] = min(excess, step.phases[FORWARD])
            elif step.apart or step.shared:  # such as the metrics of an evaluation
                restart = min(excess, step.within.get("restart", 0), step.phases[DATA])
                restart *= restart > self.usual
                came: dict[Apart, float] = step.apart or {"evaluation": 0}
                largest = max(came, key=came.__getitem__)
                extra = {"restart": restart, largest: excess - restart}
        for kind, added in extra.items():
            self._apart[kind] += added
            self._between[kind] += added
        kind = "inspection" if step.inspected else "prefill" if prefill else "unsteady"
        self._apart[kind] += time - sum(extra.values())
        self._times[kind] += 1

    def _add_steady(self, step: Stretch, time: float) -> None:
        band = band_of(step.elements)
        group = self._groups[band]
        group.count += 1
        group.rows += step.samples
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
        for part, held in step.within.items():
            self._within[part] += held
        self._shared += step.shared
        if (wait := sum(step.peers)) and not self.count % (
            1 << (self.count // MARKED).bit_length() >> 1 or 1
        ):
            self._marked.append((self.count, round(time - wait) / 1e9, round(wait) / 1e9))
        if step.within.get("restart"):
            self._times["restart"] += 1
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
                cause="gc" if 2 * step.within.get("gc", 0) > time - usual else None,
            )
            self._slow.append(slow)
        self.steady, self._steady = self.steady + 1, self._steady + 1

    def add_use(self, clocks: list[int], gauge: int) -> None:
        self._use = [*(a + b for a, b in zip(self._use, clocks, strict=False)), gauge]

    def add_waits(self, waits: list[tuple[str, int, int]]) -> None:
        """For the device, in one usual step."""
        self._counted += 1
        self._waits.update({(file, line): count for file, line, count in waits})

    def add_memory(self, used: int | None, peak: int | None) -> None:
        self._memory, self.peak_memory = (used, peak), peak or 0
        self.memory = used or 0

    def take(self) -> Steps | None:
        if not (self._count or self._apart or self._memory[0] or self._counted):
            return None
        wall, cpu, waited, own, gauge = (each / 1e9 for each in self._use)
        lines = [
            LineTotal(file=file, line=line, function=function, seconds=time / 1e9)
            for (file, line, function), time in self._lines.items()
        ]
        lines += [LineTotal(file=f, line=line, waits=n) for (f, line), n in self._waits.items()]
        event = Steps(
            run=self._run,
            process=self._process,
            count=self._count,
            round=self._round,
            groups=tuple(_record(band, group) for band, group in self._groups.items()),
            apart=_totals(self._apart),
            between=_totals(self._between),
            within=_totals(self._within),
            shared=self._shared,
            first_tokens=tuple(round(each) / 1e9 for each in self._first_tokens),
            times=dict(self._times),
            slow=tuple(self._slow),
            marked=tuple(self._marked),
            searched=self._slow[-1].place + 1 if len(self._slow) == MOST_SLOW else None,
            lines=tuple(lines),
            counted=self._counted,
            use=CpuUse(wall=wall, cpu=cpu, own=own or None, waited=waited, gauge=gauge)
            if wall
            else None,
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
