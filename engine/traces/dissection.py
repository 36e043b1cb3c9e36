"""Joins a recording's marks and operators into pieces, and takes the cost of looking out of them.

Every moment of a step goes to exactly one piece, so that lines, modules and operators are three
ways to divide the same whole.
"""

import bisect
import functools
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace

from ..probe.inspectors.recording import (
    BEGIN,
    END,
    MARK,
    MOVE,
    SYNC,
    XPLANE_SUFFIX,
    Modules,
    Origin,
    Recording,
)
from ..probe.inspectors.user_code import Stack, UserCode
from ..session.lines import LineSite
from ..session.parts import WHOLE, Dissection, ModuleSite, OperatorSite, Piece
from ..stats.arrays import Floats
from . import jax_spans, torch_spans
from .correction import SURELY, Table, corrected, without_hiccups
from .protobuf import Message
from .queued import Backlog, unseen_waits, unwaited, within_calls
from .spans import Span, Task, stretches
from .statements import TextOf, is_in_timed_loop

# About what looking costs, in nanoseconds: for each event of the tracer, and for each start or end
# of a span.
TRACER_COST, EDGE_COST, GPU_EDGE_COST = 350, 1200, 5000
LONGEST_MARK = 5000  # nanoseconds; a longer one has done more than mark
LOOPING = 300  # events of the tracer in a step, at a line that runs no operator
DISTURBED = 1.25  # times the median step, beyond which one is left out
LISTED = 5e-4  # of a step, from which an operator is listed
NO_STEP = "no whole step could be followed"


class _Key(NamedTuple):
    """A piece."""

    stack: Stack
    ran_at: Stack
    modules: Modules
    operator: OperatorSite | None
    backward: bool


class _Work(NamedTuple):
    """A task with its times replaced by the origins that the host was at then, as places."""

    operator: OperatorSite | None
    parts: int  # the id of its parts, since they are slow to hash
    during: int | None  # in a node of the backward pass: where that was called
    cause: int | None
    is_python: bool = True


_Where = tuple[int, int, _Work]  # with the host's origin and phase
# One step. The values are nanoseconds, calls, the cost of looking, and hidden nanoseconds.
_Look = defaultdict[_Where, list[float]]


class Recorded:
    """The host of a script has `waited` after each JAX call, which it would not otherwise do."""

    def __init__(self, file: Path, text_of: TextOf, waited: bool = False) -> None:
        self._text_of = functools.cache(text_of)
        try:
            self._read(file, waited)
        except (OSError, ValueError, LookupError, msgspec.DecodeError) as error:
            self._recording = Recording(problem=f"what was recorded could not be read ({error})")
            self.looks: list[_Look] = []

    def _read(self, file: Path, waited: bool) -> None:
        self._recording = recording = msgspec.json.decode(file.read_bytes(), type=Recording)
        self._user_code = UserCode(recording.included, recording.others)
        self._serial = waited and recording.framework == "jax"
        own = [(e.start, e.end) for e in recording.events if recording.names[e.name][0] == MARK]
        spans: list[Span] = []
        self._made: dict[int, int] = {}
        if recording.framework == "torch":
            spans, self._made = torch_spans.spans_of(recording)
        elif (trace := file.with_suffix(XPLANE_SUFFIX)).exists():
            found = jax_spans.spans_of(Message(memoryview(trace.read_bytes())))
            if any(mark.kind == END for mark in recording.marks[: len(found.marks)]):
                spans, own, recording.precision = found.spans, found.marks, found.precision
        # A mark on another of a GPU's streams may be reached before an earlier one.
        own = [*accumulate(own, lambda a, b: (max(a[1], b[0]), max(a[1], b[1])))]
        self._marks = recording.marks[: len(own)]
        self._starts = [start for start, _ in own]
        self._parts = {id(span.task.parts): span.task.parts for span in spans} | {0: ()}
        self._unseen = set[int]()
        if self._serial and not recording.on_gpu:
            spans = within_calls(spans, self._marks, self._starts)
            self._unseen = unseen_waits(self._marks, recording.origins, self._text_of)
        self.looks = list(self._cut(own[: len(self._marks)], spans))
        self._eager = self._count_eager(spans)

    def _count_eager(self, spans: list[Span]) -> Counter[Stack]:
        """In a step, the launches of programs that have none of the user's lines."""
        launches = {(span.task.launched, id(span.task.parts)) for span in spans}
        theirs = {
            key: any(line[0] in self._user_code for part in parts for line in part.origin.stack)
            for key, parts in self._parts.items()
        }
        jitted = {time for time, key in launches if theirs.get(key)}
        times = {time for time, _ in launches if time is not None} - jitted
        counts = Counter(self._recording.origins[self._origin_at(time)].stack for time in times)
        return Counter({at: round(n / (len(self.looks) or 1)) for at, n in counts.items()})

    def _origin_at(self, time: int) -> int:
        at = bisect.bisect(self._starts, time, hi=len(self._marks))
        return self._marks[at - 1].origin if at else 0

    def _work(self, task: Task) -> _Work:
        node, parts = task.node, id(task.parts) if task.parts else 0
        during = self._origin_at(node.began) if node else None
        time = node.made if node else task.launched
        cause = None if time is None else self._origin_at(time)
        return _Work(task.operator, parts, during, cause, task.is_python)

    def _cut(self, marks: list[tuple[int, int]], spans: list[Span]) -> Iterator[_Look]:
        on_jax, works = self._recording.framework == "jax", [self._work(s.task) for s in spans]
        rank = 1 if on_jax else len(spans) + 1
        # A mark that takes no time on a device's clock must still be met.
        every = [*spans, *(Span(a, max(b, a + 1), rank, Task()) for a, b in marks)]
        edge = GPU_EDGE_COST if self._recording.on_gpu and not on_jax else EDGE_COST
        python, idle = list[tuple[list[float], int]](), _Work(None, 0, None, None)
        look: _Look | None = None
        place, passed, backlog = (0, 0), 0, Backlog()
        marked: list[float] | None = None  # the amounts of the Python before the latest mark
        uncounted = {at for at, span in enumerate(spans) if span.counts}
        for start, end, open_ in stretches(every):
            while passed < len(marks) and marks[passed][0] <= start:
                mark, passed = self._marks[passed], passed + 1
                took = sum(time for _, time in python)
                for amounts, time in python:
                    amounts[2] += TRACER_COST * mark.events * time / took
                backlog.work_off(slowed=TRACER_COST * mark.events / (took or 1))
                if mark.kind == SYNC or passed - 1 in self._unseen:
                    backlog = Backlog()
                marked = python[-1][0] if python and not self._recording.on_gpu else None
                python, place = [], (mark.origin, mark.phase)
                if mark.kind == END and look is not None:
                    yield look
                if mark.kind in (BEGIN, END):
                    look = _Look(lambda: [0.0] * 4) if mark.kind == BEGIN else None
            if look is None:
                continue
            if open_ and open_[0] >= len(spans):
                if marked and self._marks[open_[0] - len(spans)].kind == MOVE:
                    # The time in a mark is ours, but in a loop that polls it replaces the loop's.
                    marked[0] += (own := min(end - start, LONGEST_MARK))
                    marked[2] += own / SURELY
                continue
            for at in open_:
                amounts = look[(*place, works[at])]
                amounts[0] += (end - start) / len(open_)
                amounts[1] += at in uncounted
                amounts[2] += edge * (not on_jax)
                uncounted.discard(at)
                if spans[at].task.is_python:
                    python.append((amounts, end - start))
            if not open_:
                amounts = look[(*place, idle)]
                amounts[0], amounts[2] = amounts[0] + end - start, amounts[2] + edge
                python.append((amounts, end - start))
            if self._serial:
                backlog.add(end - start, None if open_ else amounts)

    def dissection(
        self, usual: float, phases: Sequence[float] = (), chosen: Sequence[int] | None = None
    ) -> Dissection:
        """Of the `chosen` steps, or of all. `usual` is the seconds of one that is not inspected,
        and `phases` divides it as the marks do."""
        recording = self._recording
        looks = self.looks if chosen is None else [self.looks[at] for at in chosen]
        looks = looks[len(looks) > 2 and looks[0] is self.looks[0] :]  # all is new in the first
        totals = [sum(each[0] for each in look.values()) for look in looks]
        limit = DISTURBED * sorted(totals)[(len(totals) - 1) // 2] if looks else 0.0
        looks = [look for look, total in zip(looks, totals, strict=True) if 0 < total <= limit]
        if not looks:
            return Dissection(problem=recording.problem or NO_STEP)
        keys = {key: at for at, key in enumerate({key: 0 for one in looks for key in one})}
        amounts = np.zeros((4, len(keys), len(looks)))
        for column, look in enumerate(looks):
            amounts[:, [keys[key] for key in look], column] = np.array([*look.values()]).T
        times, overlap = self._corrected(list(keys), amounts, usual, phases)
        rows = np.column_stack([amounts[1].mean(axis=1), times / times.sum(axis=0)])
        listed = Counter[str]()
        for (*_, work), row in zip(keys, rows, strict=True):
            if work.operator:
                listed[work.operator.name] += row[1:].mean() + bool(work.operator.flops)
        pieces: dict[_Key, Floats] = {}
        for (origin, _, work), row in zip(keys, rows, strict=True):
            kept = work.operator and listed[work.operator.name] >= LISTED
            for key, weight in self._keys(origin, work if kept else work._replace(operator=None)):
                pieces[key] = pieces.get(key, 0.0) + weight * row
        has_operators = any(key.operator for key in pieces)
        return replace(
            _tables(pieces, self._eager),
            saved=self._saved(),
            precision=recording.precision,
            overlap=round(overlap, 2),
            problem=None if has_operators else recording.problem,
            caveat=recording.caveat if has_operators else None,
        )

    def _corrected(
        self, keys: list[_Where], amounts: Floats, usual: float, phases: Sequence[float]
    ) -> tuple[Floats, float]:
        """With the operators' `overlap`."""
        loops = self._loops() - {at for at, _, work in keys if work.operator and not work.is_python}
        timed = set(filter(self._runs_by_the_clock, loops))
        table = Table(
            times=without_hiccups(amounts[0]),
            costs=amounts[2] * np.array([[origin not in timed] for origin, *_ in keys]),
            looping=np.array([origin in loops - timed for origin, *_ in keys]),
            phase=np.array([phase if phases else 0 for _, phase, _ in keys]),
            usual=[seconds * 1e9 for seconds in phases or [usual]],
        )
        if not self._serial:
            return corrected(table), 1.0
        on_device = np.array([work.operator is not None for *_, work in keys])
        queued, is_covered = unwaited(table, amounts[3], on_device, bool(self._unseen))
        times = corrected(queued)
        overlap = float(table.times[on_device].sum() / (times[on_device].sum() or 1))
        return times, max(1.0, overlap) if is_covered else 1.0

    def _loops(self) -> set[int]:
        """The origins that may poll. A line with the same events in most steps counts its turns."""
        events, step = defaultdict[int, Counter[int]](Counter), 0
        for before, mark in pairwise(self._marks):
            step += before.kind == BEGIN
            events[before.origin][step] += mark.events
        return {
            origin
            for origin, steps in events.items()
            if steps.total() > LOOPING * len(self.looks)
            and max(Counter(steps.values()).values()) <= max(1, len(steps) / 2)
        }

    def _runs_by_the_clock(self, origin: int) -> bool:
        """Such a loop lasts as long under a tracer, and only makes fewer turns."""
        lines = self._recording.origins[origin].stack[-1:]
        return any(is_in_timed_loop(self._text_of(file) or "", line) for file, line, _ in lines)

    def _keys(self, at: int, work: _Work) -> Iterator[tuple[_Key, float]]:
        origins, backward = self._recording.origins, work.during is not None
        stack, modules = origins[at]
        ran_at = stack
        if work.cause is not None and work.during is not None:
            # Lines and modules that run within a node, as in a checkpoint, keep their own time.
            during, cause = origins[work.during], origins[work.cause]
            stack = cause.stack if stack == during.stack else stack
            modules = cause.modules if modules == during.modules else modules
        elif work.cause is not None:
            stack, modules = origins[work.cause]
            ran_at = stack
        if not (parts := self._parts[work.parts]):
            yield _Key(stack, ran_at, modules, work.operator, backward), 1.0
        for weight, inner, in_backward in parts:
            own = self._within(Origin(stack, modules), inner)
            yield (
                _Key(own.stack, ran_at, own.modules, work.operator, backward or in_backward),
                weight,
            )

    def _within(self, outer: Origin, inner: Origin) -> Origin:
        """`inner` is from when a function was compiled, and may repeat the lines that called it."""
        lines = tuple(line for line in inner.stack if line[0] in self._user_code)
        stack = outer.stack
        if self._recording.framework == "jax":
            callers = {(file, function) for file, _, function in stack}
            shared = [at for at, line in enumerate(lines) if (line[0], line[2]) in callers]
            lines = lines[shared[-1] + 1 :] if shared else lines
        elif lines and stack and stack[-1][0] == lines[0][0] and lines[0][2] in stack[-1][2]:
            stack = stack[:-1]  # Dynamo's rewritten copy of the same function
        prefix = outer.modules[-1][0] if outer.modules else ""
        named = ((".".join(filter(None, (prefix, name))), kind) for name, kind in inner.modules)
        return Origin((*stack, *lines), tuple(dict((*outer.modules, *named)).items()))

    def _saved(self) -> dict[str, int] | None:
        """The most in any one backward pass. A compiled function does not say whose its are."""
        most = Counter[str]()
        for by_node in self._recording.saved:
            own = Counter[str]()
            for node in by_node.keys() & self._made.keys():
                for name, _ in self._recording.origins[self._origin_at(self._made[node])].modules:
                    own[name] += by_node[node]
            most |= own
        if self._recording.kernels or self._recording.framework != "torch":
            return dict(most) or None
        seen = {name: 0 for origin in self._recording.origins for name, _ in origin.modules}
        return seen | most if self._recording.saved else None


def _tables(pieces: dict[_Key, Floats], eager: Counter[Stack]) -> Dissection:
    stacks, chains = dict[Stack, int](), dict[Modules, int]()
    operators: dict[OperatorSite, int] = {}
    listed = []
    for key, row in pieces.items():
        shares = tuple(np.rint(row[1:] * WHOLE).astype(int).tolist())
        if any(shares) or key.operator:
            operator = operators.setdefault(key.operator, len(operators)) if key.operator else None
            piece = Piece(
                site=_place(stacks, key.stack),
                ran_at=_place(stacks, key.ran_at),
                module=_place(chains, key.modules),
                operator=operator,
                backward=key.backward,
                calls=round(float(row[0]), 3) * bool(key.operator),
                shares=shares,
            )
            listed.append(piece)
    return Dissection(
        sites=tuple(
            LineSite(file=s[-1][0], line=s[-1][1], function=s[-1][2], caller=stacks.get(s[:-1]))
            for s in stacks
        ),
        modules=tuple(
            ModuleSite(name=m[-1][0], kind=m[-1][1], caller=chains.get(m[:-1])) for m in chains
        ),
        operators=tuple(operators),
        pieces=tuple(listed),
        eager={stacks[stack]: count for stack, count in eager.items() if stack in stacks},
    )


def _place(known: dict[Any, int], chain: tuple[Hashable, ...]) -> int | None:
    """Its beginnings get their places first."""
    if chain and chain not in known:
        _place(known, chain[:-1])
        known[chain] = len(known)
    return known.get(chain)
