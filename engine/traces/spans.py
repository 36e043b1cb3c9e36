"""Operators as spans of time, whichever profiler saw them, and each one's own time."""

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple, Protocol

from ..probe.inspectors.recording import Origin
from ..session.parts import OperatorSite


class Part(NamedTuple):
    """One of the operations in a compiled kernel. Its origin is within the compiled function."""

    weight: float  # those of a kernel add up to 1
    origin: Origin
    backward: bool = False


class Task(NamedTuple):
    """What is known of an operator's call, besides the line on which the host was meanwhile."""

    operator: OperatorSite | None = None
    parts: tuple[Part, ...] = ()
    node: "Node | None" = None  # of the backward pass
    launched: int | None = None  # when the host queued it, if that was earlier
    is_python: bool = True  # its own time is mostly that of Python code


class Node(NamedTuple):
    made: int | None  # when the forward pass made it, if that was seen
    began: int


class Span(NamedTuple):
    """Times are nanoseconds."""

    start: int
    end: int
    rank: int  # of the spans that are open at a moment, those of the highest rank share it
    task: Task
    counts: bool = True  # as a call of its operator


class Timed(Protocol):
    @property
    def start(self) -> int: ...
    @property
    def end(self) -> int: ...
    @property
    def thread(self) -> Hashable: ...


def nested(events: Sequence[Timed]) -> Iterator[tuple[int, int | None]]:
    """The place of each event and of the one that it lies in, outer ones first.

    Of two with the same times the later is the outer, as a profiler lists an event when it ends.
    """
    open_: dict[Hashable, list[int]] = {}
    for at in sorted(range(len(events)), key=lambda at: (events[at].start, -events[at].end, -at)):
        event = events[at]
        stack = open_.setdefault(event.thread, [])
        while stack and events[stack[-1]].end < max(event.end, event.start + 1):
            stack.pop()
        yield at, stack[-1] if stack else None
        stack.append(at)


def stretches(spans: Sequence[Span]) -> Iterator[tuple[int, int, list[int]]]:
    """Each stretch in which no span starts or ends, with the places of the spans that share it."""
    edges = [(span.start, True, at) for at, span in enumerate(spans) if span.end > span.start]
    edges += [(spans[at].end, False, at) for _, _, at in edges]
    edges.sort()
    ranks: dict[int, int] = {}
    since = edges[0][0] if edges else 0
    for time, starts, at in edges:
        if time > since:
            top = max(ranks.values(), default=0)
            yield since, time, [each for each, rank in ranks.items() if rank == top]
            since = time
        if starts:
            ranks[at] = spans[at].rank
        else:
            del ranks[at]
