"""Cuts one process's spans into steps, and gives each span its role. Times are nanoseconds."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from ...probe.watch import marks
from ...session.steps import Apart, StepKind, Within
from .stretches import (
    BACKWARD,
    DATA,
    DECODING,
    FORWARD,
    OPTIMIZER,
    OTHER,
    Activity,
    QueuedSteps,
    Stretch,
)

Mark = list[Any]

_PHASE = {
    marks.DATA: DATA,
    marks.RESULT: FORWARD,
    marks.BACKWARD: BACKWARD,
    marks.OPTIMIZER: OPTIMIZER,
    marks.NAMED: OTHER,
}
_LAST_SPAN = {
    "jitted": marks.JITTED,
    "forward": marks.FORWARD,
    "backward": marks.BACKWARD,
    "optimizer": marks.OPTIMIZER,
    "named": marks.NAMED,
}
LONGEST_CYCLE = 4096  # of modules or optimisers in one step
MOST_SAMPLES = 4096  # of lines, in one stretch
GROWN = 4  # times in a row by a token, after which an input that stays as long has filled a context


class _Span(NamedTuple):
    kind: int
    key: int | None
    goes: int | Apart  # to a phase, or beside the step
    within: Within | None = None  # the part of that phase that it is
    peers: bool = False  # it is a wait for other ranks


@dataclass(frozen=True)
class StepRule:
    kind: StepKind
    function: int | None = None  # the main jitted one


@dataclass(slots=True)
class _Pass:
    """The calls with gradients since the last backward pass."""

    forward: float  # the step's time in that phase before them, and in data before their batch
    data: float
    elements: int
    rows: int = 0
    # For each module, the batches that had been drawn at its last call, and whether in eval mode.
    calls: dict[int, tuple[int, bool]] = field(default_factory=dict)


class StepCutter:
    """`emit` gets each step, and the time at which it ended. `habits` are what most steps do.

    A step ends with an update, or a call. Where several optimisers or modules take turns, it ends
    with the last of them before one comes again, so it is known only one step later.
    """

    def __init__(
        self,
        rule: StepRule,
        emit: Callable[[Stretch, int], None],
        between: Callable[[dict[Apart, float]], None],
        habits: Collection[Activity],
    ) -> None:
        self.rule, self.habits, self._emit, self._closes = rule, habits, emit, _LAST_SPAN[rule.kind]
        self.cycle: dict[int | None, None] = {}  # the keys of the step so far
        self.last_cycle: list[int | None] = []
        self.passes = self.last_passes = 0  # backward
        self.tokens = self.replayed = False
        self.unused: set[tuple[int, bool]] = set()  # modules and modes, whose gradients were
        self.disturbed = True  # since the reader last cleared it
        self.elements = 0  # of the batch that the latest mark has brought
        self.queue = QueuedSteps(emit, between)
        self._spans = [_Span(marks.OTHER, None, OTHER)]
        self._time: int | None = None
        self._open, self._inspecting, self.begun = Stretch(), False, False
        self._done: tuple[Stretch, int] | None = None
        self._pass: _Pass | None = None
        self._loading = 0.0  # since the last span of another kind
        self._drawn = 0  # batches
        self._starting = 0  # spans of data that are left of a DataLoader's start
        self._data_from = 0
        self._sized: int | None = None  # the module whose input is the batch
        self._trained: tuple[int | None, int] = None, 0  # that one in training, with its elements
        self._sequences: dict[int, tuple[int, int, int]] = {}  # rows, length, and times grown
        self._calls = 0  # jitted ones
        self._exposed = 0.0, 0.0  # the time in data and in the rest, at the last of them
        self._running = False  # that call was, when the hooks last asked
        self._rested = False  # since the last of them, so that its step has been emitted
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
        if kind == marks.RESUMED:
            self._time = mark[1]
            return
        time = self._advance(mark[1])
        if kind == marks.RESTING:
            self._rest(time, *mark[2:4])
        elif kind in (marks.LEAVE, marks.ABANDON):
            if len(self._spans) > 1:
                self._leave(self._spans.pop(), time, whole=kind == marks.LEAVE)
        elif kind == marks.THEN_PEERS:
            self._spans[-1] = self._spans[-1]._replace(peers=True)
        elif kind == marks.DRAINED:
            if len(self.queue) > 1:
                self._behind_the_device(running=True)
                self.queue.release(self._cut(), time, self._calls, 0, sure=True)
        elif kind == marks.EXIT:
            self.finish(unfinished=mark[2])
        else:
            self._enter(mark, time)

    def _rest(self, time: int, running: bool, between_steps: bool) -> None:
        """The device has finished all its work."""
        if self.queue and between_steps:
            self._behind_the_device(running)
            self.queue.release(self._cut(), time, self._calls, 0, sure=True)
            self._rested = True
        elif between_steps:
            self._close()

    def _advance(self, time: int) -> int:
        passed = 0 if self._time is None else max(0, time - self._time)
        self._time = time if self._time is None else self._time + passed
        _, _, goes, within, peers = self._spans[-1]
        if isinstance(goes, str):
            self._open.set_apart(goes, passed)
            self.disturbed = True
        else:
            self._open.phases[goes] += passed
            self._open.peers[goes] += passed * peers
            self._loading += passed * (goes == DATA)
            if within:
                self._open.count_within(within, passed)
        return self._time

    def _is_habit(self, activity: Activity) -> bool:
        self._open.did.add(activity)
        return activity in self.habits

    def _enter(self, mark: Mark, time: int) -> None:
        kind, key = mark[0], mark[2] if len(mark) > 2 else None
        around = self._spans[-1]
        goes, within = _PHASE.get(kind, around.goes), around.within
        if kind in (marks.CHECKPOINT, marks.COMPILE):
            name: Any = "compile" if kind == marks.COMPILE else "checkpoint"
            goes, within = (goes, name) if self._is_habit((name,)) else (name, None)
        elif isinstance(around.goes, str):
            goes = around.goes
        elif kind == marks.FORWARD:
            goes = self._forward(mark)
            within = "evaluation" if goes == FORWARD and self._evaluates(mark) else within
        elif kind == marks.JITTED:
            goes = self._jitted(mark, time)
        elif kind == marks.RESULT:
            self._behind_the_device(running=bool(key))
            goes = "evaluation" if "evaluation" in self._open.apart else goes
        elif kind == marks.DATA:
            self._data_from = time
        elif kind != marks.PEERS:
            self.passes += kind == marks.BACKWARD
            self._named_is_new |= kind == marks.NAMED
            self._pass = None
            self._begin()
        if kind not in (marks.DATA, marks.PEERS):
            self._loading = 0.0
        self._spans.append(_Span(kind, key, goes, within, kind == marks.PEERS))

    @property
    def _in_named(self) -> bool:
        return self.rule.kind == "named" and any(each.kind == marks.NAMED for each in self._spans)

    def _forward(self, mark: Mark) -> int | Apart:
        _, _, key, flags, rows, elements = mark
        evaluating, step = bool(flags & marks.EVAL_MODE), self._open
        if flags & marks.GRAPH and flags & marks.NO_GRAD:
            return OPTIMIZER  # its own code, compiled
        trains = self.rule.kind != "forward" and not self._in_named
        if trains and flags & marks.NO_GRAD:
            return FORWARD if self._is_habit(("call", key, evaluating)) else self._evaluation()
        if self.rule.kind != "named" or not trains:
            self._begin()
        self.replayed |= bool(flags & marks.GRAPH) and self._spans[-1].kind != marks.OPTIMIZER
        before = self._pass.calls.get(key) if self._pass else None
        if self._pass and before and trains and before != (self._drawn, evaluating):
            self._drop_pass(self._pass)
        if not self._pass:
            data = step.phases[DATA] - self._loading
            self._pass = _Pass(step.phases[FORWARD], data, step.elements)
        self._pass.calls[key] = self._drawn, evaluating
        if flags & marks.TOKENS and self.rule.kind == "forward" and rows:
            self._follow_tokens(key, flags, rows, elements // rows)
        if elements and self._sized in (None, key):
            self._sized, self.tokens, self.elements = key, bool(flags & marks.TOKENS), elements
            # A recurrent cell is called for each token of one batch.
            step.passes += not self._pass.rows
            step.rows += max(0, rows - self._pass.rows)
            step.elements, step.flags = step.elements + elements, step.flags | flags
            self._pass.rows = max(rows, self._pass.rows)
        return FORWARD

    def _evaluates(self, mark: Mark) -> bool:
        """A teacher is another module, and a policy acts on far less than a batch."""
        _, _, key, flags, _, elements = mark
        if not flags & (marks.NO_GRAD | marks.EVAL_MODE):
            self._trained = (key, elements) if key == self._sized else self._trained
        resting = flags & marks.NO_GRAD and flags & marks.EVAL_MODE and self.rule.kind != "forward"
        return bool(resting) and key == self._trained[0] and 2 * elements >= self._trained[1]

    def _evaluation(self) -> Apart:
        """With the wait for its batch."""
        step = self._open
        if moved := min(self._loading, step.phases[DATA]):
            step.phases[DATA] -= moved
            step.within.pop("restart", None)
        step.set_apart("evaluation", moved)
        return "evaluation"

    def _drop_pass(self, last: _Pass) -> None:
        """A module has gone on to another batch or mode, and no backward pass has followed."""
        step, self._pass = self._open, None
        key, (_, evaluating) = next(iter(last.calls.items()))
        forward = max(0.0, step.phases[FORWARD] - last.forward)
        data = max(0.0, step.phases[DATA] - self._loading - max(0.0, last.data))
        habit = self._is_habit(("unused", key, evaluating))
        if habit and not evaluating:  # the losses of several batches are summed
            return
        self.unused.add((key, evaluating))
        step.rows, step.elements = step.rows - last.rows, last.elements
        step.passes -= bool(last.rows)
        if habit:
            step.count_within("evaluation", forward + data)
        else:
            step.phases[FORWARD] -= forward
            step.phases[DATA] -= data
            step.set_apart("evaluation", forward + data)
            step.within["restart"] = min(step.within.get("restart", 0), self._loading)
            self.disturbed = True

    def _follow_tokens(self, key: int, flags: int, rows: int, length: int) -> None:
        """A model decodes if it is given one token after a prompt, or else all and one more."""
        had, before, grown = self._sequences.get(key, (rows, 0, 0))
        cached = length == 1 and bool(flags & marks.CACHED or before > 1 or grown)
        grows = rows == had and length == before + 1 > 1
        full = rows == had and length == before and grown >= GROWN
        self._sequences[key] = rows, length, grown + 1 if cached or grows or full else 0
        if cached or grows or full:
            self._open.did.add(DECODING)
            self._sized = key
        else:
            self._open.prompted = True

    def _begin(self) -> None:
        """What came before the first step's own work is start-up."""
        if not self.begun:
            self.begun, self._open.phases[1:] = True, [0.0] * 4

    def _leave(self, span: _Span, time: int, whole: bool) -> None:
        kind, key = span[:2]
        if kind == marks.DATA:
            self._drew(time, whole)
        if kind == marks.NAMED and self._named_is_new and self.queue.used:
            self._next_queued(time, len(self.queue))
        self._named_is_new &= kind != marks.NAMED
        if self.rule.kind == "jitted" or self.queue.used:
            if kind == marks.RESULT and span.goes == FORWARD and self.queue:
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

    def _drew(self, time: int, whole: bool) -> None:
        """A DataLoader's first span starts it, its second waits for its workers to come up, and its
        last stops them."""
        if self._starting or not whole:
            self._open.count_within("restart", time - self._data_from)
        self._open.batches += whole and self._starting < 2
        self._drawn, self._starting = self._drawn + 1, max(0, self._starting - 1)

    def _cut(self) -> Stretch:
        part, self._open = self._open, Stretch(inspected=self._inspecting)
        self._pass, self._exposed = None, (0.0, 0.0)
        return part

    def _close(self) -> None:
        if self._done:
            self.last_cycle = list(self.cycle)
            self._emit(*self._done)
            if self.rule.kind == "named" and not self._open.elements:
                self._sized = None
        self._done, self.cycle, self.last_passes = None, {}, 0

    def _jitted(self, mark: Mark, time: int) -> int | Apart:
        """A step of jitted calls lasts until the next one's first call: its result comes later."""
        _, _, key, flags, rows, elements, unfinished = mark[:7]
        self._behind_the_device(running=any(mark[7:]))
        self._calls += 1
        if key == self.rule.function or self._named_is_new:
            self._next_queued(time, unfinished, flags, rows, elements)
            self.tokens, self.elements = bool(flags & marks.TOKENS), elements
        if key == self.rule.function or self._in_named:
            self.queue.reaches(self._calls)
            self._begin()
        elif not self._is_habit(("call", key, False)):
            # The host's time is that of the steps before it, for as long as several are queued.
            if len(self.queue) > 1:
                self.queue.release(self._cut(), time, self._calls - 1, unfinished, self._running)
                self._last_wait = None
            if len(self.queue) <= 1:
                return self._evaluation()
            self.queue.add_other(self._calls)
        return FORWARD

    def _behind_the_device(self, running: bool) -> None:
        """While the last jitted call is running, what the host does adds nothing to the step."""
        phases, self._running = self._open.phases, running
        for phase, before in zip((DATA, OTHER), self._exposed, strict=True):
            hidden = max(0.0, phases[phase] - before) * running
            phases[phase] -= hidden
            phases[FORWARD] += hidden
        self._exposed = phases[DATA], phases[OTHER]

    def _next_queued(
        self, time: int, unfinished: int, flags: int = 0, rows: int = 0, elements: int = 0
    ) -> None:
        self._close()
        if self.queue.used and not self._rested:
            self.queue.release(self._cut(), time, self._calls - 1, unfinished, self._running)
        self.queue.add(self._calls, flags, rows, elements)
        self._last_wait, self._named_is_new, self._rested = None, False, False

    def _note(self, mark: Mark) -> None:
        kind, step = mark[0], self._open
        if kind == marks.LINE and len(step.lines) < MOST_SAMPLES:
            step.lines.append((mark[1], mark[2], mark[3], mark[4]))
        elif kind == marks.COLLECTED:
            step.count_within("gc", mark[1])
        elif kind == marks.LOADER:
            self._starting = 2
        elif kind == marks.COMPILED and self._is_habit(("compile",)):
            step.count_within("compile", mark[1])
        elif kind == marks.COMPILED:
            # It lies in the span that is open, whose time is counted only at the next mark.
            step.set_apart("compile", mark[1])
            self._time = None if self._time is None else self._time + mark[1]
            self.disturbed = True
        elif kind in (marks.INSPECTING, marks.INSPECTED):
            self._inspecting, self.disturbed = kind == marks.INSPECTING, True
            step.inspected |= self._inspecting

    def finish(self, unfinished: int | None = None) -> None:
        """Emits what is left. The time after the last step stays in `rest`."""
        self._close()
        if self._pass and self.rule.kind != "forward":
            evaluating = any(mode for _, mode in self._pass.calls.values())
            if evaluating or "evaluation" in self._open.apart:
                self._drop_pass(self._pass)
        if self.queue and self._time is not None:
            last, time = self._last_wait or (Stretch(), self._time)
            if not self._last_wait:
                last.phases[FORWARD] = self._open.phases[FORWARD]
                last.apart = {**self._open.apart}
            last.steady = bool(unfinished == 0 and len(self.queue) > 1 and self._last_wait)
            for kind, seconds in last.apart.items():
                self._open.apart[kind] -= seconds
            self.queue.release(last, time, self._calls, 0, sure=True)
        self.disturbed = True

    def rest(self) -> dict[Apart, float]:
        return {kind: time for kind, time in self._cut().apart.items() if time > 0}
