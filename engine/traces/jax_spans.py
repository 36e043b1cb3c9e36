"""The operations in a JAX trace as spans, each with what its program says of it."""

import bisect
import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby

from ..errors import InputError
from ..probe.inspectors.recording import MARK
from ..session.parts import OperatorSite
from .hlo import HOLDS_OTHERS, Operation, Program, plain_name
from .protobuf import Message
from .spans import Span, Task
from .trace import Operator
from .xplane import GPU_PLANE, STREAMS, Event, events_of, planes_of, programs_of

# Ranks. The host's marks come below these, since a device goes on working during them.
IN_A_LOOP, WORKING = 2, 3
_ENDS = "end: "  # a CPU operation that is handed to other threads ends with this event
_THREAD_POOL = "ThreadpoolListener::"  # a third of the events, which say nothing of the work
_LAUNCH = re.compile(r"PjitFunction\((.*)\)")


@dataclass
class JaxSpans:
    spans: list[Span] = field(default_factory=list)
    marks: list[tuple[int, int]] = field(default_factory=list)
    precision: str | None = None  # of most of the arithmetic


def spans_of(space: Message) -> JaxSpans:
    """Raises ValueError or IndexError for a trace that is damaged."""
    planes = planes_of(space)
    hosts = (plane for name, plane in planes if name.startswith("/host:C"))
    on_host = [event for plane in hosts for event in events_of(plane, but=_THREAD_POOL)]
    on_host.sort(key=lambda event: event.start)
    gpus = ([*events_of(plane, STREAMS)] for name, plane in planes if GPU_PLANE.match(name))
    on_gpu = next(filter(None, gpus), None)
    found, programs = JaxSpans(), _Programs(programs_of(planes))
    started: defaultdict[str, deque[int]] = defaultdict(deque)
    runs = defaultdict[str, defaultdict[str, list[int]]](lambda: defaultdict(list))
    launching = 0
    others = set[str]()  # names of events that are no operations, whose details need no reading
    for event in on_host:
        if event.name == MARK:
            found.marks.append((event.start, event.end))
        elif event.name.startswith(_ENDS):
            if waiting := started.get(event.name.removeprefix(_ENDS)):
                span = found.spans[at := waiting.popleft()]
                found.spans[at] = span._replace(end=max(span.end, event.end))
        elif launch := _LAUNCH.fullmatch(event.name):
            if event.start >= launching:  # each launch is there twice, one within the other
                programs.launches[plain_name(launch[1])].append(event.start)
                launching = event.end
        elif not on_gpu and event.name not in others:
            if event.stat("hlo_op"):
                started[event.name].append(len(found.spans))
                runs[_function(event)][event.stat("run_id")].append(len(found.spans))
                found.spans.append(programs.span(event, programs.operation(event)))
            else:
                others.add(event.name)
    for function, own in runs.items():
        # A queued run may start after later launches. Runs and launches have one order, though.
        if len(own) == len(launches := programs.launches[function]):
            for run, time in zip(own.values(), launches, strict=True):
                for at in run:
                    span = found.spans[at]
                    found.spans[at] = span._replace(task=span.task._replace(launched=time))
    found.spans += programs.kernels(sorted(on_gpu or (), key=lambda event: event.start))
    found.precision = next((kind for kind, _ in programs.arithmetic.most_common(1)), None)
    return found


def _function(event: Event) -> str:
    return plain_name(event.stat("hlo_module").removeprefix("jit_"))


def operators_on_cpu(data: bytes) -> list[Operator]:
    """Of someone's own trace. None lies within another, so each gets a thread to itself."""
    try:
        spans = spans_of(Message(memoryview(data))).spans
    except (ValueError, IndexError) as error:
        raise InputError(f"the trace is cut short or damaged ({error}): export it again") from None
    return [
        Operator(span.start, span.end, at, operator.name, operator.shapes)
        for at, span in enumerate(spans)
        if span.rank == WORKING and (operator := span.task.operator)
    ]


class _Programs:
    def __init__(self, protos: dict[str, Message]) -> None:
        """`protos` are by names such as "jit_step(12)"."""
        self._protos = {name[name.rfind("(") + 1 : -1]: one for name, one in protos.items()}
        self._known: dict[tuple[str, str, str], Operation | None] = {}
        self._read: dict[str, Program] = {}
        self.launches: defaultdict[str, list[int]] = defaultdict(list)  # times, by function
        self.arithmetic = Counter[str]()

    def kernels(self, events: list[Event]) -> Iterator[Span]:
        """In a CUDA graph, a library's kernels do not name their operation. It is known from the
        named kernels around them, and the order of the program."""
        for _, launch in groupby(events, key=lambda event: event.stat("scope_range_id")):
            waiting, last = list[Event](), None
            for event in (*launch, None):
                operation = self.operation(event) if event else None
                if event and not operation:
                    waiting.append(event)
                    continue
                name = self._name(event) if event else None
                program = self._program(waiting[0]) if waiting else None
                calls = program.library_calls(last, name) if program else []
                yield from self._shared_out(waiting, calls)
                yield from [self.span(event, operation)] if event else []
                waiting, last = [], name

    def _shared_out(self, events: list[Event], calls: list[Operation]) -> Iterator[Span]:
        """A memset goes with the kernel after it. Those that cannot be told apart stay unnamed."""
        kernels, at = sum(event.has("kernel_details") for event in events), 0
        for event in events:
            known = len(calls) == 1 or (kernels == len(calls) and at < kernels)
            span = self.span(event, calls[min(at, len(calls) - 1)] if known else None)
            is_kernel = event.has("kernel_details")
            yield span._replace(counts=not known or (is_kernel and at < len(calls)))
            at += is_kernel

    def span(self, event: Event, operation: Operation | None) -> Span:
        times = self.launches.get(_function(event), [])
        launched = times[at - 1] if (at := bisect.bisect(times, event.start)) else None
        if operation is None:
            name = re.sub(r"[._]\d+$", "", event.name)[:80]
            operator = OperatorSite(name=name, flops=None)
            operation = Operation(operator, (), name in HOLDS_OTHERS, None)
        if operation.precision:
            self.arithmetic[operation.precision] += round(operation.operator.flops or 0)
        task = Task(operation.operator, operation.parts, launched=launched, is_python=False)
        return Span(event.start, event.end, IN_A_LOOP if operation.holds_others else WORKING, task)

    def operation(self, event: Event) -> Operation | None:
        if (key := (event.name, event.stat("program_id"), event.stat("hlo_op"))) not in self._known:
            program, name = self._program(event), self._name(event)
            self._known[key] = program.operation(name) if program and name else None
        return self._known[key]

    def _name(self, event: Event) -> str | None:
        """Within a CUDA graph, `hlo_op` names the whole graph."""
        program, names = self._program(event), (event.name, event.stat("hlo_op"))
        return next((name for name in names if program and program.operation(name)), None)

    def _program(self, event: Event) -> Program | None:
        if (number := event.stat("program_id")) in self._protos and number not in self._read:
            self._read[number] = Program(self._protos[number])
        return self._read.get(number)
