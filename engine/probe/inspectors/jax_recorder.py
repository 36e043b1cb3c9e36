"""Records JAX's compiled operations for a dissection, with the programs that say where from."""

import _thread
import sys
from typing import Any

from . import host
from .recording import MARK, Recorder
from .sampler import start_quiet_thread

# XLA keeps an event for each operation in each turn of a loop, without any limit. So a thread stops
# it once the process is this many bytes above its earlier peak.
MOST_GROWTH, LOOK_EVERY = 64 << 20, 0.02
TOO_MANY = "its compiled loops run too many operations to record"
STALE = (
    "JAX's compilation cache is on, and a cached program keeps the lines and names that it had "
    "when it was compiled"
)


def is_profiling() -> bool:
    """A profiler's server, or profile-guided compilation, may start a session at any moment."""
    profiler, guided = sys.modules["jax._src.profiler"], sys.modules["jax"].config.jax_enable_pgle
    return bool(profiler._profile_state.profile_session or profiler._profiler_server or guided)


class JaxRecorder(Recorder):
    """It also keeps the marks' times itself, for when the trace has to be cut short."""

    framework = "jax"

    def __init__(self, on_gpu: bool) -> None:
        super().__init__()
        self._jax, self.recording.on_gpu = sys.modules["jax"], on_gpu
        self._session: Any = None
        self._mark: Any = None
        self._running, self._guarding = _thread.allocate_lock(), _thread.allocate_lock()

    def start(self) -> None:
        options = self._jax.profiler.ProfileOptions()
        options.python_tracer_level, options.enable_hlo_proto = 0, True
        # `jax.profiler.trace` would also write a copy for its viewer, which takes far longer.
        self._session = self._jax._src.lib._profiler.ProfilerSession(options)
        if self._jax.config.jax_compilation_cache_dir:
            self.recording.caveat = STALE
        self._running.acquire()
        if not self.recording.on_gpu:  # CUPTI's buffers have a limit
            self._guarding.acquire()
            start_quiet_thread(self._guard, host.peak() + MOST_GROWTH)

    def _guard(self, most: int) -> None:
        try:
            while not self._running.acquire(timeout=LOOK_EVERY):
                if host.held() > most:
                    self.recording.problem = TOO_MANY
                    self._stop_session()
                    return
        finally:
            self._guarding.release()

    def enter_mark(self) -> None:
        super().enter_mark()
        self._mark = self._jax.profiler.TraceAnnotation(MARK)
        self._mark.__enter__()

    def leave_mark(self) -> None:
        self._mark.__exit__(None, None, None)
        super().leave_mark()

    def stop(self) -> None:
        self._running.release()
        with self._guarding:
            self._stop_session()

    def _stop_session(self) -> None:
        if session := self._session:
            self._session, self.trace = None, session.stop()
