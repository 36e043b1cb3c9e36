"""Notices when a job's step changes and stays changed, and finds out through what.

A machine's own speed moves all parts of a step alike, and often by more than a change that matters.
So a small change is told only where one line or phase has moved against the others. One that moves
them all must be large, or have a cause that can be seen.
"""

import itertools
import math
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from statistics import median

from ...session.events import StepsChanged, StepsDissected
from ...session.parts import Dissection
from ...session.steps import PHASES, SourceLine
from ...stats.estimate import Estimate
from .growth import what_grew
from .stretches import Stretch

STEPS, SECONDS = 8, 0.1  # in a chunk, at the least
RECENT, LEAST_BASE, MOST_BASE = 3, 4, 60  # chunks
SUSPECT, SURE = 0.055, 3.5  # of a step, and standard deviations of a chunk
FASTER = 0.2  # a job warms up, so a gain counts from this, unless it undoes a slowdown
MACHINE = 0.4  # of a step, by up to which a shared CPU changes its speed
IN_A_PHASE, PHASE_LASTS = 0.15, 5.0  # where no line can be named; of a step, and seconds
# For all parts alike: with a cause or on a GPU, and otherwise. Each has its seconds.
EXPLAINED, UNEXPLAINED = (0.08, 10.0), (0.5, 60.0)
PATIENCE = 20.0  # seconds for an inspection, beyond its steps
# Each inspection that finds nothing doubles how long a change must last, up to so many seconds, and
# is forgiven after as many.
LONGEST_WAIT = 600.0
_PARTS = (*PHASES, "peers")
_GROUPS = (*((at,) for at in range(len(_PARTS))), (1, 2), tuple(range(len(_PARTS))))


@dataclass
class _Chunk:
    first: int  # the number of its first step
    at: float  # seconds of steady steps before it
    steps: list[tuple[int, list[float]]] = field(default_factory=list)  # while it is recent
    count: int = 0
    sums: list[float] = field(default_factory=lambda: [0.0] * len(_PARTS))
    elements: int = 0
    use: dict[str, float] = field(default_factory=dict)

    def part(self, group: Iterable[int] = _GROUPS[-1]) -> float:
        return sum(self.sums[at] for at in group) / self.count


@dataclass
class _Suspicion:
    base: list[_Chunk]
    chunks: list[_Chunk]
    group: tuple[int, ...]
    sign: int
    step: int
    since: int  # from this step on, events hold only later ones
    asked: float | None = None
    found: list[StepsDissected] = field(default_factory=list)
    judged_at: int = 0  # chunks


class Changes:
    """`inspect` asks for a dissection, and says whether one will come. `cut` ends the event that is
    being summed, and gives the number of steps so far."""

    def __init__(
        self,
        record: Callable[[StepsChanged | StepsDissected], object],
        inspect: Callable[[], bool],
        cut: Callable[[], int],
        process: int,
    ) -> None:
        self._record, self._inspect, self._cut, self._process = record, inspect, cut, process
        self.on_gpu = False
        self._now, self._open = 0.0, _Chunk(0, 0.0)
        self._base = deque[_Chunk](maxlen=MOST_BASE + RECENT)
        self._period = deque[_Chunk](maxlen=900)
        self._started = 0.0
        self._first: list[_Chunk] = []  # of the period
        self._reference: list[Dissection] = []
        self._suspicion: _Suspicion | None = None
        self._slowed, self._window = False, 0
        self._in_vain: defaultdict[bool, list[float]] = defaultdict(list)  # by whether of all parts

    @property
    def is_alert(self) -> bool:
        """Whether the marks should be read without delay."""
        if self._suspicion:
            return self._suspicion.asked is not None
        latest, earlier = [*self._base][-1:], [*self._base][:-1]
        return len(earlier) >= LEAST_BASE and _level(latest) > (1 + SUSPECT) * _level(earlier)

    def add(self, step: Stretch, number: int) -> None:
        parts = [(a - b) / 1e9 for a, b in zip(step.phases, step.peers, strict=True)]
        parts.append(sum(step.peers) / 1e9)
        chunk = self._open
        chunk.first, chunk.count = chunk.first or number, chunk.count + 1
        chunk.sums = [a + b for a, b in zip(chunk.sums, parts, strict=True)]
        chunk.elements += step.elements
        if chunk.count <= 4 * STEPS:
            chunk.steps.append((number, parts))
        self._now += sum(parts)
        if chunk.count >= STEPS and self._now - chunk.at >= SECONDS:
            self._open = _Chunk(0, self._now, use=chunk.use.copy())
            self._close(chunk)

    def read(self, **use: float) -> None:
        """The latest of what may explain a change."""
        self._open.use |= use

    def dissected(self, event: StepsDissected) -> None:
        """Until it is known which period it is of, it is held back."""
        if self._suspicion and self._suspicion.asked is not None:
            self._suspicion.found.append(event)
            self._suspicion.judged_at = len(self._suspicion.chunks) + 1
            return
        if event.dissection.pieces and not self._suspicion:
            self._reference = [*self._reference * (event.number == self._window), event.dissection]
        self._pass_on(event)

    def _pass_on(self, event: StepsDissected) -> None:
        """Without making it the reference, since it may hold a change that is not yet seen."""
        self._window = event.number
        self._record(event)

    def finish(self) -> None:
        if self._suspicion and self._suspicion.found:
            self._judge(self._suspicion)
        for event in self._suspicion.found if self._suspicion else ():
            self._record(event)

    def _close(self, chunk: _Chunk) -> None:
        self._period.append(chunk)
        young = len(self._first) < MOST_BASE and self._now - self._started < EXPLAINED[1]
        self._first += [chunk] * (young or len(self._first) < LEAST_BASE)
        if len(self._period) > 2 * RECENT:
            self._period[-2 * RECENT - 1].steps = []
        if one := self._suspicion:
            one.chunks.append(chunk)
            # The machine's speed may be all that is being followed, while a part changes too.
            if not (_is_wide(_usual(one.base), one.group) and self._suspect_instead(one)):
                self._follow(one)
            return
        self._base.append(chunk)
        if len(self._base) >= LEAST_BASE + RECENT and (found := self._moved([*self._base])):
            self._suspect([*self._base], *found)
        if not self._suspicion:
            self._of_all_parts()

    def _moved(self, chunks: list[_Chunk]) -> tuple[tuple[int, ...], float] | None:
        """The parts that have changed in the last chunks, and by what share of the step. A part
        may have grown while the step has not, since the machine has become faster."""
        base, recent = chunks[:-RECENT], chunks[-RECENT:]
        if _shapes_moved(base, recent):
            return None
        usual, best = _usual(base), None
        change = _level(recent) / sum(usual) - 1
        signs = (1, -1) if change < -SUSPECT / 2 else (1,)
        for sign, group in itertools.product(signs, _GROUPS):
            least = SUSPECT if sign > 0 or self._slowed else FASTER
            found = [sign * _excess(each, usual, group) for each in recent]
            if min(found) > least / 2 and (size := median(found)) > least:
                scatter = 1.48 * median(abs(_excess(each, usual, group)) for each in base)
                usual_speed = _is_wide(usual, group) and size < MACHINE
                ahead = best is None or (size > 1.5 * abs(best[1]) and not usual_speed)
                best = (group, sign * size) if ahead and size > SURE * scatter else best
        return best

    def _suspect(self, chunks: list[_Chunk], group: tuple[int, ...], by: float) -> None:
        base, recent = chunks[:-RECENT], chunks[-RECENT:]
        step = _onset(chunks[-RECENT - 2 :], _usual(base), group, by)
        self._suspicion = _Suspicion(base, recent, group, 1 if by > 0 else -1, step, self._cut())
        self._follow(self._suspicion)

    def _suspect_instead(self, one: _Suspicion) -> bool:
        found = self._moved(chunks := [*one.base, *one.chunks])
        if not found or found[1] < 0 or _is_wide(_usual(one.base), found[0]):
            return False
        for event in one.found:
            self._pass_on(event)
        self._suspect(chunks, *found)
        return True

    def _follow(self, one: _Suspicion) -> None:
        usual, lasted = _usual(one.base), self._now - one.chunks[0].at
        latest = (one.sign * _excess(each, usual, one.group) for each in one.chunks[-RECENT:])
        if median(latest) < SUSPECT / 2:  # it has passed
            self._in_vain[one.group == _GROUPS[-1]] += [self._now] * (one.asked is not None)
            self._drop(one.chunks[-RECENT:], keeps_base=True)
            for event in one.found:
                self._pass_on(event)
        elif one.asked is None:
            vain = self._in_vain[one.group == _GROUPS[-1]]
            vain[:] = [at for at in vain if at > self._now - LONGEST_WAIT * len(vain)]
            if lasted >= min(2 ** len(vain) - 1, LONGEST_WAIT):
                one.asked = self._now if self._inspect() else -math.inf
        elif (one.found and len(one.chunks) >= one.judged_at) or (
            not one.found and self._now > one.asked + PATIENCE + 30 * sum(usual)
        ):
            self._judge(one)

    def _judge(self, one: _Suspicion) -> None:
        usual, after = _usual(one.base), [each.dissection for each in one.found]
        excesses = {of: median(_excess(each, usual, of) for each in one.chunks) for of in _GROUPS}
        share = one.sign * excesses[one.group] / (1 + max(0.0, excesses[one.group]))
        alike = all(one.sign * excesses[of] < share / 2 for of in _GROUPS[:-1])
        phase = _PARTS[
            max(one.group, key=lambda at: one.sign * (_level(one.chunks, [at]) - usual[at]))
        ]
        line, module = None, None
        # No line moves all parts, and a line that waits for other ranks is no cause.
        if not alike and phase != "peers":
            old, new = (self._reference, after)[:: one.sign]
            line, module = what_grew(old, new, share)
        in_phase = one.group != _GROUPS[-1] and share > (
            SUSPECT if phase in ("peers", "data") else IN_A_PHASE
        )
        if in_phase and not line and self._now - one.chunks[0].at < PHASE_LASTS:
            return
        base = _at_like_speed(one, self._period) if line else one.base
        changed = one.sign * (_level(one.chunks) / _level(base) - 1) > SUSPECT / 2
        if changed and (line or in_phase):
            self._tell(base, one.chunks, one.step, one.since, one.found, phase, line, module)
        elif line and self._now - one.chunks[0].at < PATIENCE:
            return  # the machine may yet come back to its earlier speed
        else:
            self._in_vain[one.group == _GROUPS[-1]].append(self._now)
            self._drop(one.chunks, keeps_base=False)
        for event in one.found:
            if alike and self._reference:
                self._pass_on(event)
            else:
                self.dissected(event)

    def _drop(self, chunks: list[_Chunk], keeps_base: bool) -> None:
        assert self._suspicion
        base, self._suspicion = self._suspicion.base * keeps_base, None
        self._base.clear()
        self._base.extend([*base, *chunks])

    def _of_all_parts(self) -> None:
        """Against the start of the period, so that a slow rise is seen too."""
        first, level = self._first, _level(self._first)
        for least, lasting in (EXPLAINED, UNEXPLAINED):
            late = [each for each in self._period if each.at > first[-1].at]
            recent = [each for each in late if each.at > self._now - lasting] or late[-RECENT:]
            recent = late[-max(RECENT, len(recent)) :]
            if len(recent) == len(late):
                return
            ratios = sorted(each.part() / level for each in recent)
            margin = max(least, 2 * median(abs(each.part() / level - 1) for each in first))
            low, high = ratios[len(ratios) // 5], ratios[-1 - len(ratios) // 5]
            if not (
                low > 1 + margin
                or high < 1 / (1 + (margin if self._slowed else max(margin, FASTER)))
            ):
                return
            waits = abs(_use(recent, "waited") - _use(first, "waited")) > least
            if least == UNEXPLAINED[0] or self.on_gpu or waits or _shapes_moved(first, recent):
                # The change came where the chunks since are, in sum, furthest beyond half of it.
                middle, sign = level * math.sqrt(median(ratios)), 1 if low > 1 else -1
                beyond = [sign * math.copysign(1, each.part() - middle) for each in late[::-1]]
                sums = [*itertools.accumulate(beyond)]
                recent = late[-max(RECENT, sums.index(max(sums)) + 1) :]
                step = recent[0].first
                grown = (_level(recent, [at]) - _level(first, [at]) for at in range(len(_PARTS)))
                phase = _PARTS[max(enumerate(grown), key=lambda each: abs(each[1]))[0]]
                self._tell(first, recent, step, self._cut(), [], phase, None, None)
                self._inspect()
                return

    def _tell(
        self,
        before: list[_Chunk],
        after: list[_Chunk],
        step: int,
        since: int,
        found: list[StepsDissected],
        phase: str,
        line: SourceLine | None,
        module: str | None,
    ) -> None:
        moved = {name: (_use(before, name), _use(after, name)) for name in before[-1].use}
        moved["elements"] = _elements(before), _elements(after)
        event = StepsChanged(
            run=0,
            process=self._process,
            step=step,
            since=since,
            window=min((each.number for each in found), default=self._window + 1),
            before=_estimate(before),
            after=_estimate(after),
            ago=self._now - after[0].at,
            phase=phase,
            line=line,
            module=module,
            moved=moved,
        )
        self._record(event)
        self._started = after[0].at
        self._slowed |= event.after.value > event.before.value
        self._suspicion, self._first, self._reference = None, after[-MOST_BASE:], []
        for chunks in (self._base, self._period):
            chunks.clear()
            chunks.extend(after)


def _level(chunks: Iterable[_Chunk], group: Iterable[int] = _GROUPS[-1]) -> float:
    return median(each.part(group) for each in chunks)


def _usual(chunks: Sequence[_Chunk]) -> list[float]:
    return [_level(chunks, [at]) for at in range(len(_PARTS))]


def _is_wide(usual: Sequence[float], group: Iterable[int]) -> bool:
    """Whether the other parts are too small to show the machine's speed."""
    return sum(usual[at] for at in group) >= 0.8 * sum(usual)


def _at_like_speed(one: _Suspicion, period: Iterable[_Chunk]) -> list[_Chunk]:
    """The earlier chunks in which the other parts took most nearly what they take now."""
    if _is_wide(_usual(one.base), one.group):
        return one.base
    others = [at for at in _GROUPS[-1] if at not in one.group]
    now = _level(one.chunks, others)
    earlier = [each for each in period if each.at <= one.base[-1].at]
    nearest = sorted(earlier or one.base, key=lambda each: abs(each.part(others) - now))
    alike = sum(abs(each.part(others) - now) < SUSPECT * now for each in nearest)
    return sorted(nearest[: max(RECENT, alike)], key=lambda each: each.at)[-MOST_BASE:]


def _use(chunks: Sequence[_Chunk], name: str) -> float:
    return median(each.use.get(name, 0.0) for each in chunks)


def _elements(chunks: Sequence[_Chunk]) -> float:
    return sum(each.elements for each in chunks) / sum(each.count for each in chunks)


def _shapes_moved(before: Sequence[_Chunk], after: Sequence[_Chunk]) -> bool:
    return abs(_elements(after) - _elements(before)) > SUSPECT / 2 * _elements(before) > 0


def _excess(chunk: _Chunk, usual: Sequence[float], group: Sequence[int]) -> float:
    """Of these parts beyond what the speed of the others explains, as a share of the usual step."""
    own, whole = sum(usual[at] for at in group), sum(usual) or 1.0
    speed = (
        (chunk.part() - chunk.part(group)) / (whole - own) if not _is_wide(usual, group) else 1.0
    )
    return (chunk.part(group) / min(max(speed, 0.7), 1.5) - own) / whole


def _onset(
    chunks: Sequence[_Chunk], usual: Sequence[float], group: Sequence[int], by: float
) -> int:
    """The step from which on the parts are, in sum, furthest beyond half of the change."""
    own, total, best = sum(usual[at] for at in group), 0.0, (0.0, chunks[-RECENT].first)
    for number, parts in reversed([step for each in chunks for step in each.steps]):
        change = (sum(parts[at] for at in group) - own) / sum(usual) / by
        total += min(max(change, -0.5), 1.5) - 0.5
        best = max(best, (total, number))
    return best[1]


def _estimate(chunks: Sequence[_Chunk]) -> Estimate:
    from ...stats.jackknife import mean_of  # it brings in numpy, which a job seldom needs

    level = _level(chunks)  # a chunk may hold the change itself, or a stall
    near = sorted((each.part() for each in chunks), key=lambda time: abs(time - level))
    return mean_of(near[: max(RECENT, 4 * len(near) // 5)])
