"""The windows in which a script's steps are dissected, or their kernels traced."""

import contextlib
import sys
from typing import TYPE_CHECKING

from ..inspectors import devices, torch_recorder
from ..inspectors.dissector import OWN_PROFILER, Dissector, recorder_for
from ..inspectors.profilers import TorchProfiler, tracing_kernels
from ..inspectors.recording import Recorder
from . import marks

if TYPE_CHECKING:
    from .inspection import Opening

_PHASES = {
    **dict.fromkeys((marks.OTHER, marks.DATA, marks.NAMED), marks.OUTSIDE),
    **dict.fromkeys((marks.FORWARD, marks.OPTIMIZER), marks.IN_OTHER_WORK),
    marks.BACKWARD: marks.IN_BACKWARD,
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
        log.wait_for_queue()
        self._dissector = Dissector(
            recorder, opening.user_code, opening.ask.seconds, self._write, log.raise_if_theirs
        )
        self._dissector.open()
        self._dissector.begin()
        log.inspection.on_span = self._on_span

    def _on_span(self, kind: int) -> None:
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
        try:
            self._dissector.recorder.write(self._opening.file)
        except OSError as error:
            self._opening.closed(f"what it found could not be written: {error}")
        else:
            self._opening.closed(None)


def framework_of(ask: marks.Ask) -> str | None:
    if ask.kind == marks.JITTED or (ask.kind == marks.NAMED and devices.started_jax()):
        return "jax"
    return "torch" if "torch" in sys.modules else None


def _recorder(opening: "Opening") -> Recorder | str:
    framework, device = framework_of(opening.ask), opening.ask.device
    if framework != "jax":
        return recorder_for(framework, device)
    spared = device != "cpu" and not (opening.ask.kernels or sys.gettrace())
    return Recorder(NO_KERNELS) if spared else recorder_for("jax", device)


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
            problem = f"the trace failed: {error}"
        self._opening.closed(problem)
