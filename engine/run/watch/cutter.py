"""Cuts one process's spans into steps, by a rule. Times are nanoseconds."""

from collections import Counter, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ...probe.watch import marks
from ...session.steps import Apart, StepKind

Mark = list[Any]

DATA, FORWARD, BACKWARD, OPTIMIZER, OTHER = range(5)  # places in `phases`


_PHASE = {
    marks.DATA: DATA,
    marks.FORWARD: FORWARD,
    marks.JITTED: FORWARD,
    marks.RESULT: FORWARD,
    marks.BACKWARD: BACKWARD,
    marks.OPTIMIZER: OPTIMIZER,
    marks.NAMED: OTHER,
}
_APART: dict[int, Apart] = {marks.CHECKPOINT: "checkpoint", marks.COMPILE: "compile"}
LAST_SPAN = {
    "jitted": marks.JITTED,
    "forward": marks.FORWARD,
    "backward": marks.BACKWARD,
    "optimizer": marks.OPTIMIZER,
    "named": marks.NAMED,
}
LONGEST_CYCLE = 4096  # of modules or optimisers in one step
MOST_SAMPLES = 4096  # of lines, in one stretch

# A span's kind, its key, where its time goes, and whether that time is a wait for other ranks.
_Span = tuple[int, int | None, int | Apart, bool]


@dataclass(frozen=True)
class StepRule:
    kind: StepKind
    function: int | None = None  # the main jitted one


@dataclass(slots=True)
class Stretch:
    """Some of a script's time, on its way to becoming a step."""

    phases: list[float] = field(default_factory=lambda: [0.0] * 5)
    peers: list[float] = field(default_factory=lambda: [0.0] * 5)
    apart: dict[Apart, float] = field(default_factory=dict)
    rows: int = 0
    elements: int = 0
    collecting: int = 0
    lines: list[tuple[str, int, str, int]] = field(default_factory=list)
    waits: Counter[tuple[str, int]] | None = None  # for the device, if they were counted throughout
    steady: bool = True
    inspected: bool = False

    def absorb(self, later: "Stretch") -> None:
        for at in range(5):
            self.phases[at] += later.phases[at]
            self.peers[at] += later.peers[at]
        for kind, time in later.apart.items():
            self.apart[kind] = self.apart.get(kind, 0) + time
        self.rows += later.rows
        self.elements += later.elements
        self.collecting += later.collecting
        self.lines += later.lines
        both = self.waits is not None and later.waits is not None
        self.waits = (self.waits or Counter()) + (later.waits or Counter()) if both else None
        self.steady = self.steady and later.steady
        self.inspected |= later.inspected


class QueuedSteps:
    """Steps whose jitted calls have been made, and may not have finished. The host runs ahead of
    the device, so its time goes to the steps that finished meanwhile."""

    def __init__(self, emit: Callable[[Stretch, int], None]) -> None:
        self.used = False
        self._emit = emit
        self._steps: deque[tuple[int, int, int]] = deque()  # the last call, rows and elements
        self._pool: Stretch | None = None  # the time since a step last finished
        self._guessing = False

    def __len__(self) -> int:
        return len(self._steps)

    def add(self, call: int, rows: int, elements: int) -> None:
        self.used = True
        self._steps.append((call, rows, elements))

    def reaches(self, call: int) -> None:
        """The latest step has made this call too."""
        if self._steps:
            self._steps[-1] = (call, *self._steps[-1][1:])

    def release(self, part: Stretch, time: int, calls: int, unfinished: int) -> None:
        """`part` is the host's time until now, when the last few of `calls` are unfinished."""
        if self._pool:
            self._pool.absorb(part)
        pool = self._pool = self._pool or part
        # While it is not known which calls have finished, the queue is full, and one finishes for
        # each that is made. The time in which it fills or empties is of an unknown number.
        guessing, self._guessing = self._guessing, unfinished >= marks.DEEPEST_QUEUE
        pool.steady &= guessing == self._guessing
        steps = self._steps
        count = len(steps) if pool.apart else sum(step[0] <= calls - unfinished for step in steps)
        for place in range(count):
            _, rows, elements = steps.popleft()
            step = Stretch([each / count for each in pool.phases], rows=rows, elements=elements)
            step.steady = pool.steady and (count == 1 or not pool.apart)
            step.inspected = pool.inspected
            if place == count - 1:
                step.apart, step.lines, step.collecting = pool.apart, pool.lines, pool.collecting
            self._emit(step, time - round(sum(step.phases) * (count - 1 - place)))
            self._pool = None


class StepCutter:
    """`emit` gets each step, and the time at which it ended.

    A step ends with an update, or a call. Where several optimisers or modules take turns, it ends
    with the last of them before one comes again, so it is known only one step later.
    """

    def __init__(
        self, rule: StepRule, emit: Callable[[Stretch, int], None], ahead: Sequence[Mark] = ()
    ) -> None:
        """`ahead` holds the marks that it will be given first."""
        self.rule, self._emit, self._closes = rule, emit, LAST_SPAN[rule.kind]
        self.cycle: dict[int | None, None] = {}  # the keys of the step so far
        self.last_cycle: list[int | None] = []
        self.passes = self.last_passes = 0  # backward
        self.tokens = False
        self.disturbed = True  # since the reader last cleared it
        self._spans: list[_Span] = [(marks.OTHER, None, OTHER, False)]
        self._time: int | None = None
        self._open, self._counting, self._inspecting = Stretch(), False, False
        self.elements = 0  # of the batch that the latest mark has brought
        self._done: tuple[Stretch, int] | None = None
        self._begun = False
        self._loading = 0.0  # since the last span of another kind
        self._sized: int | None = None  # the module whose input is the batch
        calls = [each for each in ahead if each[0] in (marks.FORWARD, marks.JITTED)]
        self._trained = {m[2] for m in calls if m[0] == marks.FORWARD and not m[3] & marks.NO_GRAD}
        # Those that were called without gradients, in each of the last steps and in this one.
        self._aside: deque[set[int]] = deque([{m[2] for m in calls} - self._trained, set()], 3)
        self._calls = 0  # jitted ones
        self.queue = QueuedSteps(emit)
        self._named_is_new = False  # the named function has made no jitted call yet
        self._last_wait: tuple[Stretch, int] | None = None

    @property
    def anchor(self) -> tuple[int, int | None]:
        """The kind and the key of a span that starts once in each step."""
        return self._closes, self.last_cycle[-1] if self.last_cycle else self.rule.function

    def add(self, mark: Mark) -> None:
        kind, self.elements = mark[0], 0
        if kind >= marks.FIRST_NOTE:
            self._note(mark)
            return
        time = self._advance(mark[1])
        if kind in (marks.LEAVE, marks.ABANDON):
            if len(self._spans) > 1:
                self._leave(self._spans.pop(), time, whole=kind == marks.LEAVE)
        elif kind == marks.THEN_PEERS:
            self._spans[-1] = (*self._spans[-1][:3], True)
        elif kind == marks.EXIT:
            self.finish(unfinished=mark[2] if len(mark) > 2 else None)
        else:
            self._enter(mark, time)

    def _advance(self, time: int) -> int:
        passed = 0 if self._time is None else max(0, time - self._time)
        self._time = time if self._time is None else self._time + passed
        _, _, goes, waits = self._spans[-1]
        if isinstance(goes, str):
            self._open.apart[goes] = self._open.apart.get(goes, 0) + passed
            self.disturbed = True
        else:
            self._open.phases[goes] += passed
            self._open.peers[goes] += passed * waits
            self._loading += passed * (goes == DATA)
        return self._time

    def _enter(self, mark: Mark, time: int) -> None:
        kind, key = mark[0], mark[2] if len(mark) > 2 else None
        around = self._spans[-1][2]
        goes: int | Apart = around if kind == marks.PEERS else _APART.get(kind) or _PHASE[kind]
        if kind == marks.JITTED:
            self._jitted(mark, time)
        self._named_is_new |= kind == marks.NAMED
        if kind == marks.RESULT and "evaluation" in self._open.apart:
            goes = "evaluation"
        elif kind in (marks.FORWARD, marks.JITTED):
            goes = self._call(mark)
        elif kind in (marks.BACKWARD, marks.OPTIMIZER, marks.NAMED):
            self.passes += kind == marks.BACKWARD
            self._begin()
        if kind not in (marks.DATA, marks.PEERS):
            self._loading = 0.0
        if isinstance(around, str) and kind not in _APART:
            goes = around
        self._spans.append((kind, key, goes, kind == marks.PEERS))

    def _call(self, mark: Mark) -> int | Apart:
        """A call without gradients is evaluation, unless every step has it, as a teacher's."""
        kind, _, key, flags, rows, elements = mark[:6]
        named = any(span[0] == marks.NAMED for span in self._spans)
        if kind == marks.JITTED:
            aside = key != self.rule.function
        else:
            aside = bool(flags & marks.NO_GRAD) and self.rule.kind != "forward"
        if aside and not named:
            habit = any(key in self._aside[at] for at in range(len(self._aside) - 1))
            self._aside[-1].add(key)
            if habit and not (flags & marks.EVAL_MODE and key in self._trained):
                return FORWARD
            moved, step = min(self._loading, self._open.phases[DATA]), self._open
            step.phases[DATA] -= moved
            step.apart["evaluation"] = step.apart.get("evaluation", 0) + moved
            return "evaluation"
        if self.rule.kind != "named" or named:
            self._begin()
        if len(self._trained) < LONGEST_CYCLE:
            self._trained.add(key)
        if elements and self._sized in (None, key):
            self._sized, self.tokens = key, bool(flags & marks.TOKENS)
            self._open.rows += rows
            self._open.elements += elements
            self.elements = elements
        return FORWARD

    def _begin(self) -> None:
        """What came before the first step's own work is start-up."""
        if not self._begun:
            self._begun, self._open.phases[1:] = True, [0.0] * 4

    def _leave(self, span: _Span, time: int, whole: bool) -> None:
        kind, key = span[:2]
        if kind == marks.NAMED and self._named_is_new and self.queue.used:
            self._next_queued(time, len(self.queue))
        self._named_is_new &= kind != marks.NAMED
        if self.rule.kind == "jitted" or self.queue.used:
            if kind == marks.RESULT and span[2] == FORWARD and self.queue:
                step = self._open
                self._last_wait = replace(step, phases=step.phases[:], apart={**step.apart}), time
            return
        if kind != self._closes or not whole:
            return
        if key in self.cycle or len(self.cycle) >= LONGEST_CYCLE:
            self._close()
        self.cycle[key] = None
        self.last_passes += self.passes
        self.passes = 0
        part = self._cut()
        if self._done:
            self._done[0].absorb(part)
        self._done = self._done[0] if self._done else part, time
        if key is None:
            self._close()

    def _cut(self) -> Stretch:
        part, self._open = self._open, Stretch(waits=Counter() if self._counting else None)
        self._open.inspected = self._inspecting
        return part

    def _close(self) -> None:
        if self._done:
            self.last_cycle = list(self.cycle)
            self._emit(*self._done)
            self._turn()
        self._done, self.cycle, self.last_passes = None, {}, 0

    def _turn(self) -> None:
        self._aside.append(set())
        if self.rule.kind == "named" and not self._open.elements:
            self._sized = None

    def _jitted(self, mark: Mark, time: int) -> None:
        """A step of jitted calls lasts until the next one's first call: its result comes later."""
        self._calls += 1
        if mark[2] == self.rule.function or self._named_is_new:
            self._next_queued(time, mark[6], mark[4], mark[5])
        if mark[2] == self.rule.function or any(span[0] == marks.NAMED for span in self._spans):
            self.queue.reaches(self._calls)

    def _next_queued(self, time: int, unfinished: int, rows: int = 0, elements: int = 0) -> None:
        self._close()
        if self.queue.used:
            self.queue.release(self._cut(), time, self._calls - 1, unfinished)
            self._turn()
        self.queue.add(self._calls, rows, elements)
        self._last_wait, self._named_is_new = None, False

    def _note(self, mark: Mark) -> None:
        kind, step = mark[0], self._open
        if kind == marks.LINE and len(step.lines) < MOST_SAMPLES:
            step.lines.append((mark[1], mark[2], mark[3], mark[4]))
        elif kind == marks.COLLECTED:
            step.collecting += mark[1]
        elif kind == marks.COMPILED:
            # It lies in the span that is open, whose time is counted only at the next mark.
            step.apart["compile"] = step.apart.get("compile", 0) + mark[1]
            self._time = None if self._time is None else self._time + mark[1]
            self.disturbed = True
        elif kind == marks.COUNTING:
            self._counting, between_steps = mark[1], not any(step.phases)
            step.steady = step.steady and between_steps
            step.waits = Counter() if self._counting and between_steps else None
        elif kind in (marks.INSPECTING, marks.INSPECTED):
            self._inspecting, self.disturbed = kind == marks.INSPECTING, True
            step.inspected |= self._inspecting
        elif kind == marks.SYNC and step.waits is not None:
            step.waits[mark[1], mark[2]] += 1

    def finish(self, unfinished: int | None = None) -> None:
        """Emits what is left. The time after the last step stays in `rest`."""
        self._close()
        if self.queue and self._time is not None:
            last, time = self._last_wait or (Stretch(), self._time)
            if not self._last_wait:
                last.phases[FORWARD] = self._open.phases[FORWARD]
                last.apart = {**self._open.apart}
            last.steady = bool(unfinished == 0 and len(self.queue) > 1 and self._last_wait)
            for kind, seconds in last.apart.items():
                self._open.apart[kind] -= seconds
            self.queue.release(last, time, self._calls, 0)
        self.disturbed = True

    def rest(self) -> dict[Apart, float]:
        return {kind: time for kind, time in self._cut().apart.items() if time > 0}
