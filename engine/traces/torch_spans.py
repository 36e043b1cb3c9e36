"""torch's events as spans: which node each operator belongs to, and how much arithmetic it does."""

import math
import re
from collections.abc import Iterator

from ..probe.inspectors.recording import KERNEL, MARK, Event, Recording, Shapes
from ..session.parts import OperatorSite
from .spans import Node, Part, Span, Task, nested

_EVALUATES = "autograd::engine::evaluate_function: "  # around a node and its hooks
_PRODUCTS = ("aten::mm", "aten::addmm", "aten::bmm", "aten::baddbmm")
_ATTENTION = re.compile(r"aten::_scaled_dot_product_\w+_attention")
# The own time of these is arithmetic, so a step's FLOPs are incomplete without theirs.
_ARITHMETIC = re.compile(r"conv(?!ert)|mm(?:_|$)|_linear|attention|rnn|triton_tem")


def spans_of(recording: Recording) -> tuple[list[Span], dict[int, int]]:
    """Without the marks. With them comes, by its number, when each node was made."""
    events, names = recording.events, recording.names
    order = list(nested(events))
    children: dict[int | None, list[int]] = {}
    for at, parent in order:
        children.setdefault(parent, []).append(at)
    # A node takes the number that the last operator before it has seen.
    made = {
        (event.thread, event.sequence): event.start
        for event in (events[at] for at, _ in order)
        if event.sequence >= 0 and not event.forward_thread
    }
    flops = _Flops(recording, children)
    spans: dict[int, Span] = {}
    last: Node | None = None
    for at, parent in order:
        event, (name, shapes) = events[at], names[events[at].name]
        if name == MARK or (parent is not None and parent not in spans):
            continue
        outer = spans[parent] if parent is not None else Span(0, 0, 0, Task())
        node, parts, counts = outer.task.node, outer.task.parts, True
        if name.startswith(_EVALUATES):
            inner = (events[each] for each in children.get(at, ()) if events[each].forward_thread)
            own = next(inner, event)
            # A weight's gradient is added up right after the node that has computed it.
            cause = made.get((own.forward_thread, own.sequence))
            node = last = Node(last.made if last and own.sequence < 0 else cause, event.start)
            name, counts = name.removeprefix(_EVALUATES), False
        listed: str | None = name
        if name.startswith(KERNEL):
            listed, fused = recording.kernels[int(name.removeprefix(KERNEL))]
            parts = tuple(
                Part(1 / len(fused) / len(origins), origin)
                for origins in fused
                for origin in origins
            )
        operator = None
        if listed:
            operator = OperatorSite(name=listed, shapes=shapes, flops=flops.of(at, listed))
        is_python = "::" not in name and not name.startswith(KERNEL)
        task = Task(operator, parts, node, is_python=is_python)
        spans[at] = Span(event.start, event.end, outer.rank + 1, task, counts)
    main = next((event.thread for event in events if names[event.name][0] == MARK), 0)
    return list(spans.values()), {n: time for (thread, n), time in made.items() if thread == main}


class _Flops:
    """Ask for outer operators first. Each hands its count down to the one that does the work."""

    def __init__(self, recording: Recording, children: dict[int | None, list[int]]) -> None:
        self._recording, self._children = recording, children
        self._handed: dict[int, float] = {}

    def of(self, at: int, name: str) -> float | None:
        event = self._recording.events[at]
        if name in _PRODUCTS:
            return float(event.flops)
        if not _ARITHMETIC.search(name) or not name.startswith(("aten", "mkl", "onednn", "triton")):
            return 0.0
        count = self._handed.pop(at, None) or self._formula(event, name)
        worker = max(self._working(at), key=self._took, default=None)
        if worker is None or 2 * self._took(worker) < self._took(at):
            return count if count or worker is None else 0.0
        if count:
            self._handed[worker] = count
        return 0.0

    def _working(self, at: int) -> Iterator[int]:
        events, names = self._recording.events, self._recording.names
        inside = self._children.get(at, ())
        return (each for each in inside if _ARITHMETIC.search(names[events[each].name][0]))

    def _took(self, at: int) -> int:
        return self._recording.events[at].end - self._recording.events[at].start

    def _formula(self, event: Event, name: str) -> float | None:
        shapes = self._recording.names[event.name][1]
        if event.flops or len(shapes) < 2:
            return event.flops or None
        if name.startswith("aten::conv_transpose"):
            return 2.0 * math.prod(shapes[0]) * math.prod(shapes[1][1:])
        if len(shapes) < 3:
            return None
        if name == "aten::convolution_backward":
            return _convolution(*shapes[:3]) * self._recording.gradients.get(str(shapes[1:3]), 2)
        if name.startswith("aten::mkldnn_rnn_layer"):  # an input, and then two weights
            each_row = 2.0 * (math.prod(shapes[1]) + math.prod(shapes[2]))
            return math.prod(shapes[0][:-1]) * each_row * (1 + name.endswith("backward"))
        return _attention(shapes, name.endswith("backward")) if _ATTENTION.match(name) else None


def _convolution(given: tuple[int, ...], taken: tuple[int, ...], weight: tuple[int, ...]) -> float:
    """Each weight is used once at each place of the output, or of a transposed one's input."""
    return 2.0 * given[0] * min(math.prod(given[2:]), math.prod(taken[2:])) * math.prod(weight)


def _attention(shapes: Shapes, backward: bool) -> float | None:
    """The backward pass computes the scores again, and two gradients for each of two products."""
    if len(own := shapes[backward : backward + 3]) < 3 or min(map(len, own)) < 2:
        return None
    query, key, value = own
    widths = 3 * query[-1] + 2 * value[-1] if backward else query[-1] + value[-1]
    return 2.0 * math.prod(query[:-1]) * key[-2] * widths
