"""Says which function a line compiles, and what changed since it last did."""

import reprlib
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from ..protocol import Cause
from .sites import Site

MOST_ARGUMENTS = 64  # leaves of a call's arguments that are compared


class Compilations:
    def __init__(self, compiles: Callable[[], int]) -> None:
        self._compiles, self._before = compiles, 0
        self._frame: FrameType | None = None
        self._last: dict[Site, tuple[object, list[tuple[str, str]]]] = {}

    def begins(self, frame: FrameType) -> bool:
        """Whether this frame is one in which JAX or torch.compile may compile."""
        file, name = frame.f_code.co_filename, frame.f_code.co_name
        in_jax = name == "cache_miss" and file.endswith("jax/_src/pjit.py")
        in_loop = name in ("scan", "while_loop", "cond") and "jax/_src/lax/control_flow" in file
        in_torch = name in ("compile_wrapper", "_fn") and file.endswith("_dynamo/eval_frame.py")
        if in_jax or in_loop or in_torch:
            self._frame, self._before = frame, self._compiles()
        return in_jax or in_loop or in_torch

    def ended(self, site: Site) -> Cause | None:
        frame, self._frame = self._frame, None
        if frame is None or self._compiles() == self._before:
            return None
        local = frame.f_locals
        function = next(
            (local[key] for key in ("fun", "fn", "f", "body_fun") if key in local), None
        )
        name = getattr(function, "__name__", None) or "a function"
        why = _failed_guard() if "torch" in frame.f_code.co_filename else None
        signature = _signature(local.get("args", ()), local.get("kwargs", {}))
        if site in self._last and not why:
            earlier, old = self._last[site]
            changes = (
                f"{where} went from {a} to {b}"
                for (where, a), (_, b) in zip(old, signature, strict=False)
                if a != b
            )
            why = (
                "it is a new function each time" if earlier is not function else next(changes, None)
            )
        self._last[site] = function, signature
        site.detail = f"{name}: {why}" if why else site.detail or name
        return "compile"


def _signature(args: Any, kwargs: Any) -> list[tuple[str, str]]:
    """Arrays come first: a plain value that changes is traced, unless it is static."""
    jax, found = sys.modules.get("jax"), []
    named = [*((f"argument {at + 1}", each) for at, each in enumerate(args)), *kwargs.items()]
    for where, value in named:
        try:
            leaves = jax.tree_util.tree_leaves(value) if jax else [value]
        except (TypeError, ValueError):
            leaves = [value]
        for leaf in leaves[:MOST_ARGUMENTS]:
            if hasattr(leaf, "shape") and hasattr(leaf, "dtype"):
                found.append((0, f"the shape of {where}", f"{leaf.dtype}{list(leaf.shape)}"))
            else:
                found.append((1, f"static {where}", reprlib.repr(leaf)))
    return [(where, text) for _, where, text in sorted(found, key=lambda each: each[0])]


def _failed_guard() -> str | None:
    failures = getattr(sys.modules.get("torch._dynamo.utils"), "guard_failures", {})
    latest = next((each[-1] for each in reversed(list(failures.values())) if each), None)
    reason = str(getattr(latest, "reason", "")).partition("\n")[0].partition("  #")[0]
    return reason.partition(": ")[2].strip()[:120] or None
