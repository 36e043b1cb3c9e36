"""Listens for the garbage collector's collections, and for JAX's and torch's compilations."""

import functools
import gc
import sys
from collections import deque
from collections.abc import Callable
from time import monotonic_ns
from typing import Any

MOST_COLLECTIONS = 8192  # that are kept until they are taken
_JAX_COMPILING = "/jax/core/compile/"  # tracing, lowering and the backend's own time
_JAX_TRACED = "/jax/core/compile/jaxpr_trace_duration"
_JAX_COMPILED = "/jax/core/compile/backend_compile_duration"
_DYNAMO_LOGGER = "torch._dynamo.convert_frame"
_DYNAMO_GAVE_UP = "torch._dynamo hit config."  # then recompile_limit or cache_size_limit


class Collections:
    """Times each collection without running any Python.

    In a Python callback, a signal that came during the collection would be handled, and the
    collector would swallow what its handler raises, be it a KeyboardInterrupt. So `after_each`,
    which is such a callback, is not for a job.
    """

    def __init__(self, after_each: Callable[[], object] | None = None) -> None:
        self.untaken: deque[int] = deque(maxlen=2 * MOST_COLLECTIONS)  # their starts and ends
        self._total = 0
        # The collector calls `getattr(clock, "start", info)`, and the property appends the time.
        stamps = map(self.untaken.append, iter(monotonic_ns, None))
        stamp = property(functools.partial(next, stamps))
        clock = type("Clock", (), {"start": stamp, "stop": stamp})()
        self._callbacks: list[Callable[..., object]] = [functools.partial(getattr, clock)]
        if after_each:
            self._callbacks.append(lambda phase, _: phase == "stop" and after_each())

    def open(self) -> None:
        gc.callbacks.extend(each for each in self._callbacks if each not in gc.callbacks)

    def close(self) -> None:
        gc.callbacks[:] = [each for each in gc.callbacks if each not in self._callbacks]

    def take(self) -> list[int]:
        """The nanoseconds of each collection that has ended since the last were taken."""
        taken = []
        while len(self.untaken) > 1:
            taken.append(-self.untaken.popleft() + self.untaken.popleft())
        return taken

    @property
    def total(self) -> int:
        """The nanoseconds of all so far, for a reader that does not `take` them."""
        if self.untaken:
            self._total += sum(self.take())
        return self._total


class Compilations:
    """It stays open for the life of the process. The `on_` functions may be set at any time."""

    def __init__(self) -> None:
        self.of_jax = 0
        self.fallbacks = 0  # times that torch.compile gave up on a function
        self.on_jax_compiled: Callable[[int], object] | None = None  # with its nanoseconds
        self.on_fallback: Callable[[], object] | None = None
        self._joined_jax = False
        self._dynamo_counters: Any = None
        self._preparing = 0.0  # seconds of the compilation that JAX is in

    def join_jax(self) -> None:
        """Does nothing until JAX has been imported."""
        if not self._joined_jax and (monitoring := sys.modules.get("jax.monitoring")):
            monitoring.register_event_duration_secs_listener(self._on_jax_event)
            self._joined_jax = True

    def join_dynamo(self) -> None:
        """Its graphs are counted only from a call that comes after it has been imported."""
        import logging  # slow to import, and a hooked process may never come here

        logging.getLogger(_DYNAMO_LOGGER).addFilter(self._on_dynamo_log)
        self._dynamo_counters = getattr(sys.modules.get("torch._dynamo.utils"), "counters", None)

    def count(self) -> int:
        counters = self._dynamo_counters
        return self.of_jax + (0 if counters is None else int(counters["stats"]["unique_graphs"]))

    def around_dynamo(self, enter: Callable[[], bool], leave: Callable[[], object]) -> None:
        """Has each compilation by torch call `enter`, and then `leave` if that was true."""
        # Registered callbacks would be lost at `torch.compiler.reset()`.
        handler, entered = sys.modules["torch._dynamo.callback"].callback_handler, []
        starts, ends = handler.run_start_callbacks, handler.run_end_callbacks

        def run_start_callbacks(*args: Any) -> None:
            entered.append(enter())
            starts(*args)

        def run_end_callbacks(*args: Any) -> None:
            if entered and entered.pop():
                leave()
            ends(*args)

        handler.run_start_callbacks = run_start_callbacks
        handler.run_end_callbacks = run_end_callbacks

    def _on_jax_event(self, event: str, duration: float, **_: object) -> None:
        if event == _JAX_TRACED:  # an outer function's tracing holds that of the inner ones
            self._preparing = max(self._preparing, duration)
        elif event.startswith(_JAX_COMPILING):
            self._preparing += duration
        if event == _JAX_COMPILED:
            took, self._preparing = round(self._preparing * 1e9), 0.0
            self.of_jax += 1
            if self.on_jax_compiled:
                self.on_jax_compiled(took)

    def _on_dynamo_log(self, record: Any) -> bool:
        if str(record.msg).startswith(_DYNAMO_GAVE_UP):
            self.fallbacks += 1
            if self.on_fallback:
                self.on_fallback()
        return True


def compiles_autograd() -> bool:
    """Then a hook of ours would become part of a graph."""
    module = sys.modules.get("torch._dynamo.compiled_autograd")
    config = sys.modules.get("torch._dynamo.config")
    enabled = getattr(module, "compiled_autograd_enabled", False)
    return bool(enabled or getattr(config, "compiled_autograd", False))
