"""Which code is the user's, and which library frames hide the user's code beneath them."""

import importlib.util
import os
import sysconfig
from collections.abc import Sequence
from pathlib import Path

from ....errors import InputError

_PACKAGE = Path(__file__).parents[4]
_INSTALLED = {"site-packages", "dist-packages"}
# A compiler runs the user's function to record it, or runs a rewritten copy. Neither is that
# function's own time, so all of it goes to the line that called the compiled function.
_COMPILERS = {
    "jax/_src/pjit.py": ("cache_miss",),
    "jax/_src/interpreters/partial_eval.py": ("trace_to_jaxpr", "trace_to_jaxpr_dynamic"),
    "torch/_dynamo/eval_frame.py": ("compile_wrapper", "_fn"),
}


def is_compiler(file: str, function: str) -> bool:
    return any(file.endswith(end) and function in names for end, names in _COMPILERS.items())


def included_paths(packages: Sequence[str]) -> tuple[str, ...]:
    """Where these installed packages are, without importing any but a dotted name's parents."""
    paths: list[str] = []
    for name in packages:
        try:
            spec = importlib.util.find_spec(name)
        except (ImportError, ValueError):
            spec = None
        if spec is None or not (spec.submodule_search_locations or spec.has_location):
            raise InputError(f"--include {name}: the study's Python has no such package")
        folders = [folder + os.sep for folder in spec.submodule_search_locations or ()]
        paths += folders or [str(spec.origin)]
    return tuple(paths)


class Ownership:
    def __init__(self, included: Sequence[str] = ()) -> None:
        """`included` holds paths that count as the user's, wherever they are."""
        self._included = (*included, f"{_PACKAGE / 'presets'}{os.sep}")
        self._others = (f"{_PACKAGE}{os.sep}", sysconfig.get_paths()["stdlib"] + os.sep)
        self._known: dict[str, bool] = {}

    def __contains__(self, file: str) -> bool:
        if file not in self._known:
            self._known[file] = file.startswith(self._included) or not (
                file.startswith(("<", *self._others)) or _INSTALLED & set(Path(file).parts)
            )
        return self._known[file]
