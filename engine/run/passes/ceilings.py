"""A device's best rates. Each is measured once, and kept in the user's cache folder."""

import contextlib
import json
import math
import os
from pathlib import Path

import msgspec
import platformdirs

from ...probe.worker.protocol import Ceiling, Failure, MeasureCeiling
from ...session.events import Described, Started
from ..rows import Key
from .shared import PassTools, Turn

SECONDS_EACH = 1.0  # about what one takes to measure
PASSED = 1.05  # a call this far over a stored ceiling shows that it was measured in a slow spell


def cache_file() -> Path:
    return platformdirs.user_cache_path("costtui") / "ceilings.json"


class Ceilings:
    def __init__(self, tools: PassTools) -> None:
        self._tools, self._known = tools, _load()
        self._fresh: set[str] = set()

    def get(self, key: Key, kind: str, reached: float, turn: Turn) -> Ceiling | None:
        """`reached` is the best rate that the study's own calls have shown."""
        name = self._name(key, kind)
        known = self._known.get(name)
        stale = not known or known.disturbed or reached > PASSED * (known.rate or 0)
        if stale and name not in self._fresh and turn.left > 4 * SECONDS_EACH:
            self._fresh.add(name)
            if turn.go_on(f"measuring the device's peak: {kind}", False):
                pool, env = self._tools.pool, self._tools.runner.env
                found = pool.ask(MeasureCeiling(*key, kind), Ceiling, turn.process, env)
                if not isinstance(found, Failure) and found.rate:
                    if known and (known.rate or 0) > found.rate:
                        found = Ceiling(known.rate, known.size, known.disturbed and found.disturbed)
                    known = self._known[name] = found
                    _store(name, found)
        return known

    def _name(self, key: Key, kind: str) -> str:
        """All that a rate depends on. A home folder is often shared by unlike nodes."""
        tools, facts, device = self._tools, dict[str, str](), ""
        prepared, gpu = tools.runner.prepared[key], tools.runner.gpu_of(key)
        for event in tools.recorder.session.events:
            if isinstance(event, Described):
                facts |= event.facts
            elif isinstance(event, Started):
                node = event.node
                device = f"{node.host}, {node.cpu}, {node.usable_cores} cores"
        if prepared.device != "cpu":
            device += f", {prepared.gpu_uuid or prepared.device}, {gpu and gpu.power_limit} W"
        settings = [f"{k} {v}" for k, v in facts.items() if k.startswith(str(prepared.framework))]
        return ", ".join([kind, device, *sorted(settings)])


def _load() -> dict[str, Ceiling]:
    """A damaged file is only a cache that is empty."""
    with contextlib.suppress(OSError, ValueError, msgspec.DecodeError, RecursionError):
        stored = msgspec.json.decode(cache_file().read_bytes(), type=dict[str, Ceiling])
        return {name: each for name, each in stored.items() if 0 < (each.rate or 0) < math.inf}
    return {}


def _store(name: str, ceiling: Ceiling) -> None:
    path = cache_file()
    draft = path.with_suffix(f".{os.getpid()}")
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_text(json.dumps(msgspec.to_builtins(_load() | {name: ceiling}), indent=1))
        draft.replace(path)
    with contextlib.suppress(OSError):
        draft.unlink()
