"""Counts JAX and torch.compile compilations. It imports neither: it joins what the study loads."""

import contextlib
import logging
import sys
from typing import Any

from . import jaxprs
from .protocol import Operations

_JAX_EVENT = "/jax/core/compile/backend_compile_duration"
_DYNAMO_LOGGER = "torch._dynamo.convert_frame"
_DYNAMO_GAVE_UP = "torch._dynamo hit config."  # then recompile_limit or cache_size_limit


class Compiles:
    def __init__(self) -> None:
        self.jax = 0
        self.fallbacks = 0  # times that torch.compile gave up on a function
        self._joined_jax = False
        self._dynamo: Any = None
        self._programs: list[Any] | None = None  # JAX's, while they are being noted
        logging.getLogger(_DYNAMO_LOGGER).addFilter(self._on_dynamo_log)

    def join(self) -> None:
        """Start counting for each framework that has been imported by now."""
        if not self._joined_jax and (monitoring := sys.modules.get("jax.monitoring")):
            monitoring.register_event_duration_secs_listener(self._on_jax_event)
            self._joined_jax = True
        self._dynamo = getattr(sys.modules.get("torch._dynamo.utils"), "counters", None)

    def count(self) -> int:
        graphs: int = 0 if self._dynamo is None else self._dynamo["stats"]["unique_graphs"]
        return self.jax + graphs

    def count_operations(self) -> None:
        """Start noting the programs that JAX compiles."""
        self._programs = []

    def counted_operations(self) -> Operations | None:
        """Stop, and give the arithmetic in them. None if JAX's internals are not as we expect."""
        programs, self._programs = self._programs, None
        with contextlib.suppress(Exception):
            if programs:
                counts = [jaxprs.count_operations(each) for each in programs]
                used = sum(each.used or 0.0 for each in counts)
                return Operations(sum(each.written for each in counts), used)
        return None

    def _on_jax_event(self, event: str, duration: float, **_: object) -> None:
        if event == _JAX_EVENT:
            self.jax += 1
            if self._programs is not None:
                self._programs.append(jaxprs.being_compiled())

    def _on_dynamo_log(self, record: logging.LogRecord) -> bool:
        self.fallbacks += str(record.msg).startswith(_DYNAMO_GAVE_UP)
        return True
