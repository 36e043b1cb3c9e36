"""A device's best rates. Each is measured once, and kept in the user's cache folder."""

import contextlib
import json
import math
import os
from collections.abc import Iterable
from pathlib import Path

import msgspec
import platformdirs

from ..probe.inspectors.records import BANDWIDTH, Work
from ..probe.worker.protocol import Ceiling
from ..session.events import Session, Started
from ..session.node import gpu_with_uuid

# Below these, a call is overhead on any device, and no ceiling is needed to say so.
LEAST_FLOPS, LEAST_BYTES = 1e5, 1 << 16
SECONDS_EACH = 1.0  # about what one takes to measure
PASSED = 1.05  # a call this far over a stored ceiling shows that it was measured in a slow spell
USUAL_PRECISIONS = (None, "default", "highest")


class Ceilings:
    """Those of one framework on one device. A kind is a data type, or `BANDWIDTH`."""

    def __init__(
        self, session: Session, framework: str, device: str, uuid: str | None, threads: int | None
    ) -> None:
        """Its name has all that a rate depends on, as unlike nodes often share a home folder."""
        facts, name = session.facts, list[str]()
        for event in session.events:
            if isinstance(event, Started):
                node, gpu = event.node, gpu_with_uuid(event.node.gpus, uuid)
                name = [f"{node.host}, {node.cpu}, {node.usable_cores} cores"]
                if device != "cpu":
                    name.append(f"{uuid or device}, {gpu and gpu.power_limit} W")
        name.append(f"{framework} {facts.get(framework)}")
        if framework == "torch" and device == "cpu":
            name.append(f"{threads} threads")
        if (precision := facts.get(f"{framework} matmul precision")) not in USUAL_PRECISIONS:
            name.append(f"{precision} precision")
        self._name = ", ".join(name)

    def stored(self) -> dict[str, Ceiling]:
        """By kind."""
        named = ((name.partition(", "), each) for name, each in _stored_ceilings().items())
        return {kind: each for (kind, _, name), each in named if name == self._name}

    def rates(self, work: Work | None = None) -> dict[str, float]:
        """All that are stored, or those that bear on this work."""
        rates = {kind: each.rate for kind, each in self.stored().items() if each.rate}
        kinds = {*work.flops, BANDWIDTH} if work else rates
        return {kind: rate for kind, rate in rates.items() if kind in kinds}

    def beyond_caches(self) -> int | None:
        """The bytes with which the bandwidth was measured."""
        return self.stored().get(BANDWIDTH, Ceiling(None)).size

    def wanted(self, calls: Iterable[tuple[Work, float]]) -> list[str]:
        """The kinds that have to be measured for calls of this work and these seconds."""
        reached, stored = dict[str, float](), self.stored()
        for work, seconds in calls:
            for kind, flops in work.flops.items():
                if flops >= LEAST_FLOPS:
                    reached[kind] = max(reached.get(kind, 0.0), (flops - work.masked) / seconds)
            if work.least_bytes >= LEAST_BYTES or reached:
                reached[BANDWIDTH] = 0.0  # a call may pass it, by staying in a cache
        return [
            kind
            for kind, rate in reached.items()
            if not (known := stored.get(kind))
            or known.disturbed
            or rate > PASSED * (known.rate or 0)
        ]

    def keep(self, kind: str, found: Ceiling) -> None:
        if not found.rate:
            return
        if (known := self.stored().get(kind)) and (known.rate or 0) > found.rate:
            found = Ceiling(known.rate, known.size, known.disturbed and found.disturbed)
        _store_ceiling(f"{kind}, {self._name}", found)


def cache_file() -> Path:
    return platformdirs.user_cache_path("costtui") / "ceilings.json"


def _stored_ceilings() -> dict[str, Ceiling]:
    """A damaged file is only a cache that is empty."""
    with contextlib.suppress(OSError, ValueError, msgspec.DecodeError, RecursionError):
        stored = msgspec.json.decode(cache_file().read_bytes(), type=dict[str, Ceiling])
        return {name: each for name, each in stored.items() if 0 < (each.rate or 0) < math.inf}
    return {}


def _store_ceiling(name: str, ceiling: Ceiling) -> None:
    path = cache_file()
    draft = path.with_suffix(f".{os.getpid()}")
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_text(
            json.dumps(msgspec.to_builtins(_stored_ceilings() | {name: ceiling}), indent=1)
        )
        draft.replace(path)
    with contextlib.suppress(OSError):
        draft.unlink()
