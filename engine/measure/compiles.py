"""Counts JAX and torch.compile compilations. It imports neither: it joins what the study loads."""

import logging
import sys
from typing import Any

_JAX_EVENT = "/jax/core/compile/backend_compile_duration"
_DYNAMO_LOGGER = "torch._dynamo.convert_frame"
_DYNAMO_GAVE_UP = "torch._dynamo hit config."  # then recompile_limit or cache_size_limit


class Compiles:
    def __init__(self) -> None:
        self.jax = 0
        self.fallbacks = 0  # times that torch.compile gave up on a function
        self._joined_jax = False
        self._dynamo: Any = None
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

    def _on_jax_event(self, event: str, duration: float, **_: object) -> None:
        self.jax += event == _JAX_EVENT

    def _on_dynamo_log(self, record: logging.LogRecord) -> bool:
        self.fallbacks += str(record.msg).startswith(_DYNAMO_GAVE_UP)
        return True
