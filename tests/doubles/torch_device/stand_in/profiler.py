"""`torch.profiler.profile` with a CUDA activity: the real CPU trace, and what CUPTI would add."""

import bisect
import itertools
import json
import os
import time
from pathlib import Path
from unittest import mock

import torch

from . import runtime
from .settings import FOLDER, settings
from .timeline import queue

STREAM = 7  # the number that CUPTI gives the default stream
ANCHOR, LAUNCH = "stand-in anchor", "stand-in launch "
_CPU, _CUDA = torch.profiler.ProfilerActivity.CPU, torch.profiler.ProfilerActivity.CUDA
_sessions = itertools.count()
_correlations = itertools.count(1)


def install():
    torch.profiler.profile = Profile
    torch.profiler.supported_activities = lambda: {_CPU, _CUDA}
    _time_operators_with_events()


def _time_operators_with_events():
    """The older profiler's CUDA mode: the real CPU events, each with a time on the device."""
    autograd, started = torch.autograd, []
    configure, enable = autograd.ProfilerConfig, autograd._enable_profiler_legacy
    disable = autograd._disable_profiler_legacy

    def config(state, *rest):
        if state == autograd.ProfilerState.CUDA:
            state, queue.history = autograd.ProfilerState.CPU, [(0.0, queue.free_at)]
        return configure(state, *rest)

    def enabling(chosen):
        enable(chosen)
        while True:  # until nothing has come between the two clocks' readings
            before = time.perf_counter()
            with torch._C._profiler._RecordFunctionFast(ANCHOR):
                started[:] = [time.perf_counter()]
            if time.perf_counter() - before < 50e-6:
                return

    def disabling():
        lists, history, queue.history = disable(), queue.history, None
        if history is None:
            return lists
        start = [e for thread in lists for e in thread if e.name() == ANCHOR][-1]

        def moment(event):
            return started[0] + start.cpu_elapsed_us(event) / 1e6

        # The two clocks differ by microseconds, which would move a launch across an event.
        launches = [e for thread in lists for e in thread if e.name().startswith(LAUNCH)]
        for each in launches:
            at = int(each.name().removeprefix(LAUNCH))
            history[at] = moment(each), history[at][1]
        own = {each.handle() for each in launches}
        lists = [[each for each in thread if each.handle() not in own] for thread in lists]

        def on_device(event):
            now = moment(event)
            queued = history[bisect.bisect(history, now, key=lambda each: each[0]) - 1][1]
            return _DeviceEvent(event, max(queued, now + settings.launch_latency))

        return [list(map(on_device, thread)) for thread in lists]

    def on_launch(at):
        with torch._C._profiler._RecordFunctionFast(f"{LAUNCH}{at}"):
            pass

    autograd.ProfilerConfig, queue.on_launch = config, on_launch
    autograd._enable_profiler_legacy, autograd._disable_profiler_legacy = enabling, disabling


class _DeviceEvent:
    def __init__(self, event, reached):
        self.event, self.reached = event, reached

    def __getattr__(self, name):
        return getattr(self.event, name)

    def cpu_elapsed_us(self, other):
        return self.event.cpu_elapsed_us(other.event)

    def cuda_elapsed_us(self, other):
        return (other.reached - self.reached) * 1e6


def _is_untraceable():
    """Whether this process is among the first to trace, of all that share the device."""
    with (FOLDER / "traced").open("a+") as file:
        print(os.getpid(), file=file)
        file.seek(0)
        earliest = list(dict.fromkeys(map(int, file)))[: settings.untraceable_processes]
    return os.getpid() in earliest


class Profile(torch.profiler.profile):
    def __init__(self, *, activities=None, **options):
        self._on_device = activities is None or _CUDA in activities
        self._calls, self._empty = [], True
        super().__init__(activities=[_CPU], **options)

    def prepare_trace(self):
        # torch would spend seconds on importing its compiler, to ask whether that uses CUDA graphs.
        with mock.patch.object(torch, "_lazy_modules", ()):
            super().prepare_trace()
        if self._on_device:
            queue.launch_cost = settings.launch_once_traced
            earlier = next(_sessions) - settings.empty_traces
            self._empty = _is_untraceable() or not 0 <= earlier < settings.good_traces
            self._lost = settings.lost_kernels + settings.lost_per_trace * earlier

    def start_trace(self):
        super().start_trace()
        if self._on_device:
            queue.calls = self._calls = []
            self._epoch = time.time_ns() - time.perf_counter_ns()

    def stop_trace(self):
        if self._on_device:
            runtime.synchronize()
            queue.calls = None
        super().stop_trace()

    def export_chrome_trace(self, path):
        super().export_chrome_trace(path)
        if self._on_device and not self._empty:
            trace = json.loads(Path(path).read_text(), strict=False)
            trace["deviceProperties"] = [{"id": 0, "name": runtime.NAME}]
            trace["traceEvents"] += self._device_events(trace.get("baseTimeNanoseconds", 0))
            Path(path).write_text(json.dumps(trace))

    def _device_events(self, base):
        def event(category, timed, pid, tid, args):
            start = (self._epoch - base + round(timed.start * 1e9)) / 1e3
            span = {"ts": start, "dur": round((timed.end - timed.start) * 1e6, 3)}
            place = {"pid": pid, "tid": tid}
            return {"ph": "X", "cat": category, "name": timed.name, **place, **span, "args": args}

        issued = itertools.count()
        for call in self._calls:
            shared = {"correlation": next(_correlations)}
            yield event("cuda_runtime", call, os.getpid(), call.thread, shared)
            if (operation := call.operation) and next(issued) >= self._lost:
                geometry = {"grid": [132, 1, 1], "block": [128, 1, 1]}
                own = geometry if operation.category == "kernel" else {"bytes": operation.bytes}
                args = {"device": 0, "stream": STREAM, **shared, **own}
                yield event(operation.category, operation, 0, STREAM, args)
