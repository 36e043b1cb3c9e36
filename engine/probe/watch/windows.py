"""The windows in which a script's steps are dissected, and their kernels and waits counted."""

import contextlib
import sys
from collections import Counter
from time import monotonic
from types import FrameType
from typing import TYPE_CHECKING, Any

from ..handlers import raise_if_theirs
from ..inspectors import devices, torch_recorder
from ..inspectors.causes import waits_for_cuda
from ..inspectors.dissector import OWN_PROFILER, Dissector, recorder_for
from ..inspectors.profilers import TorchProfiler, tracing_kernels
from ..inspectors.recording import Recorder
from ..inspectors.user_code import lines_of
from . import marks

if TYPE_CHECKING:
    from .inspection import Opening

_PHASES = {
    **dict.fromkeys(marks.TOP, marks.OUTSIDE),
    marks.DATA: marks.IN_DATA,
    **dict.fromkeys((marks.FORWARD, marks.JITTED, marks.RESULT), marks.IN_FORWARD),
    marks.BACKWARD: marks.IN_BACKWARD,
    marks.OPTIMIZER: marks.IN_OPTIMIZER,
}
NESTED = "its step starts inside a backward pass"
NO_KERNELS = (
    "JAX shows its operations on a GPU only through CUPTI, which a job is spared: add --kernels, "
    "or make it a trial with --steps"
)


class Dissection:
    def __init__(self, opening: "Opening") -> None:
        self._opening, self._left = opening, opening.ask.steps
        log, recorder = opening.log, _recorder(opening)
        if isinstance(recorder, str) or not recorder.can_switch():
            opening.closed(recorder if isinstance(recorder, str) else NESTED)
            return
        self._dissector = Dissector(recorder, opening.user_code, opening.ask.seconds, self._write)
        self._dissector.open()
        self._dissector.begin()
        log.inspection.on_span = self._on_span

    def _on_span(self, kind: int) -> None:
        if kind == marks.RESULT:
            self._dissector.sync()
        if kind in _PHASES:
            self._dissector.shift(_PHASES[kind])

    def turn(self) -> None:
        dissector, self._left = self._dissector, self._left - 1
        dissector.end()
        if self._left > 0 and dissector.has_room:
            dissector.begin()
        else:
            dissector.close()

    def close(self, why: str) -> None:
        self._dissector.close(why)

    def _write(self) -> None:
        self._opening.finish(self._dissector.recorder.write)


def framework_of(ask: marks.Ask) -> str | None:
    if ask.kind == marks.JITTED or (ask.kind == marks.NAMED and devices.started_jax()):
        return "jax"
    return "torch" if "torch" in sys.modules else None


def _recorder(opening: "Opening") -> Recorder | str:
    framework, device = framework_of(opening.ask), opening.ask.device
    spared = framework == "jax" and device != "cpu" and not (opening.ask.kernels or sys.gettrace())
    return Recorder(NO_KERNELS) if spared else recorder_for(framework, device)


class WaitCount:
    """Counts torch's waits for a GPU on each line, in the usual step: some steps log as well."""

    def __init__(self, opening: "Opening") -> None:
        self._opening, self._end = opening, monotonic() + opening.ask.seconds
        self._steps = [Counter[tuple[str, int]]()]
        if sys.getprofile() or opening.log.inspection.compiles:
            opening.closed("the code is compiled, or uses a profiler of its own")
        else:
            sys.setprofile(self._on_call)

    def _on_call(self, frame: FrameType, event: str, function: Any) -> None:
        if monotonic() > self._end:
            self.close("its steps did not come")
        elif event == "c_call" and waits_for_cuda(function):
            line = self._opening.user_code.innermost(lines_of(frame)) or ("", 0)
            self._steps[-1][line[:2]] += 1

    def turn(self) -> None:
        steps = self._steps
        if len(steps) < self._opening.ask.steps:
            steps.append(Counter())
            return
        if sys.getprofile() == self._on_call:
            usual = sorted(steps, key=Counter.total)[(len(steps) - 1) // 2]
            self._opening.log.note(marks.WAITS, [(*line, n) for line, n in usual.items()])
        self.close(None)

    def close(self, why: str | None) -> None:
        """From another thread, this leaves the function to remove itself at its next call."""
        if sys.getprofile() == self._on_call:
            sys.setprofile(None)
        if self._end:
            self._end = 0.0
            self._opening.closed(why)


class KernelTrace:
    """Of torch on a GPU. It leaves the process slower, so it comes after the steps that count."""

    def __init__(self, opening: "Opening") -> None:
        self._opening, self._left, self._stack = opening, opening.ask.steps, contextlib.ExitStack()
        if torch_recorder.is_profiling():
            opening.closed(OWN_PROFILER)
            return
        devices.drain()
        profiler = TorchProfiler(on_gpu=True)
        self._stack.enter_context(tracing_kernels(profiler, opening.file, devices.drain))

    def turn(self) -> None:
        self._left -= 1
        if self._left <= 0:
            self._end(None)

    def close(self, why: str) -> None:
        self._end(why)

    def _end(self, problem: str | None) -> None:
        try:
            self._stack.close()
        except (OSError, RuntimeError) as error:
            raise_if_theirs(error)
            problem = f"the trace failed: {error}"
        self._opening.closed(problem)
