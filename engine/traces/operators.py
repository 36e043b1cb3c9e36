"""A trace's operators: each one's own time, its kernels, and the device's idle time before them."""

import bisect
from collections import Counter, defaultdict
from collections.abc import Hashable

from ..session.activity import KernelTotal, OperatorTotal
from .activity import NAME_LENGTH
from .spans import nested
from .trace import Trace

MOST_OPERATORS, MOST_KERNELS = 60, 4
_SECONDS = 1e-9


def operator_totals(trace: Trace, calls: int = 1) -> tuple[OperatorTotal, ...]:
    """For each of `calls`. The largest come first: on the device if it did any work."""
    operators = trace.operators
    own, parents = [each.end - each.start for each in operators], dict(nested(operators))
    starts = defaultdict[Hashable, list[tuple[int, int]]](list)
    for at, parent in parents.items():
        starts[operators[at].thread].append((operators[at].start, at))
        if parent is not None:
            own[parent] -= operators[at].end - operators[at].start
    times = defaultdict[str, Counter[tuple[tuple[int, ...], ...]]](Counter)
    for each, time in zip(operators, own, strict=True):
        times[each.name][each.shapes] += max(0, time)
    issuers = {}
    for call in trace.host_calls:
        begun = starts.get(call.thread, [])
        before = bisect.bisect(begun, call.start, key=lambda pair: pair[0])
        inner = begun[before - 1][1] if before else None
        while inner is not None and operators[inner].end < call.start:
            inner = parents[inner]
        if inner is not None and call.correlation is not None:
            issuers[call.correlation] = operators[inner].name
    busy, launches = defaultdict[str, Counter[str]](Counter), Counter[tuple[str, str]]()
    gaps, free = Counter[str](), dict[int, int]()
    for kernel in sorted(trace.intervals, key=lambda each: each.start):
        if name := issuers.get(kernel.correlation):
            busy[name][kernel.name] += kernel.end - kernel.start
            launches[name, kernel.name] += 1
            gaps[name] += max(0, kernel.start - free.get(kernel.device, kernel.start))
        free[kernel.device] = max(kernel.end, free.get(kernel.device, 0))
    counts, scale = Counter(each.name for each in operators), _SECONDS / calls
    ranked = sorted(times, key=lambda name: (busy[name].total(), times[name].total()), reverse=True)
    return tuple(
        OperatorTotal(
            name=name[:NAME_LENGTH],
            calls=counts[name] / calls,
            host=times[name].total() * scale,
            shapes=times[name].most_common(1)[0][0],
            device=busy[name].total() * scale if issuers and trace.intervals else None,
            gaps=gaps[name] * scale if issuers and trace.intervals else None,
            kernels=tuple(
                KernelTotal(
                    name=kernel[:NAME_LENGTH],
                    count=max(1, round(launches[name, kernel] / calls)),
                    seconds=time * scale,
                )
                for kernel, time in busy[name].most_common(MOST_KERNELS)
            ),
        )
        for name in ranked[:MOST_OPERATORS]
    )
