"""Which code is the user's, and the stacks of its lines."""

import dis
import functools
import importlib.util
import itertools
import linecache
import os
import re
import sys
import sysconfig
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

from ..handlers import despite, raise_if_theirs

Line = tuple[str, int, str]  # file, number and function
# The user's lines that led to a moment, outermost first. It is empty outside all of them.
Stack = tuple[Line, ...]

DEEPEST = 48  # lines of a stack; a deeper recursion stays at its last level
WHOLE_FILE = 1500  # lines; of a longer file, only those around the ones that ran are kept
AROUND = 4
COSTTUI = f"{Path(__file__).parents[3]}{os.sep}"
PRESETS = f"{COSTTUI}presets{os.sep}"
CELL = "<ipython-input-"  # how the name of one starts, in IPython without a kernel
_INSTALLED = {"site-packages", "dist-packages"}
_OF_FUNCTION = 1  # inspect.CO_OPTIMIZED, without that slow import
_COMPREHENSIONS = ("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>")
# A compiler runs the user's function to record it, or runs a rewritten copy. Neither is that
# function's own time, so all of it goes to the line that called the compiled function.
_COMPILERS = {
    "jax/_src/pjit.py": ("cache_miss",),
    "jax/_src/interpreters/partial_eval.py": ("trace_to_jaxpr", "trace_to_jaxpr_dynamic"),
    "torch/_dynamo/eval_frame.py": ("compile_wrapper", "_fn"),
}
_STARTED = time.time()


class UserCode:
    """The files outside the standard library, installed packages and costtui."""

    def __init__(self, included: Sequence[str] = (PRESETS,), others: Sequence[str] = ()) -> None:
        """`included` holds paths that count as the user's, wherever they are. `others` are those
        of another interpreter's `UserCode`."""
        self.included = tuple(included)
        self.others = tuple(others) or ("<", COSTTUI, sysconfig.get_paths()["stdlib"] + os.sep)
        self._known: dict[str, bool] = {}

    def __contains__(self, file: str) -> bool:
        if file not in self._known:
            self._known[file] = file.startswith((*self.included, CELL)) or not (
                file.startswith(self.others) or is_installed(file)
            )
        return self._known[file]

    def innermost(self, lines: Iterable[Line]) -> Line | None:
        """The first of the user's among `lines`, which come innermost first."""
        for line in lines:
            if line[0] in self:
                return line
        return None

    def stack(self, lines: Iterable[Line]) -> Stack:
        """The user's among `lines`, which come innermost first, down to any compiler."""
        stack: Stack = ()
        for line in reversed(list(lines)):
            if is_compiler(line[0], line[2]):
                break
            if line[0] in self:
                stack = extended(stack, line)
        return stack


def is_installed(file: str) -> bool:
    """In the usual places, or in a package that `pip install --target` has put elsewhere."""
    if not _INSTALLED.isdisjoint(file.split(os.sep)):
        return True
    top = Path(file)
    while top.name and os.access(top.with_name("__init__.py"), os.F_OK):
        top = top.parent
    return top.name in _recorded(top.parent)


@functools.cache
def _recorded(folder: Path) -> frozenset[str]:
    """The top-level names that installers have recorded there."""
    with despite(OSError):
        records = (each.read_text(errors="replace") for each in folder.glob("*.dist-info/RECORD"))
        return frozenset(re.split("[/,]", line)[0] for each in records for line in each.split("\n"))
    return frozenset()


def is_compiler(file: str, function: str) -> bool:
    return any(file.endswith(end) and function in names for end, names in _COMPILERS.items())


def lines_of(frame: FrameType | None) -> Iterator[Line]:
    """The line that this frame is running, and then those of its callers."""
    while frame:
        code = frame.f_code
        yield code.co_filename, frame.f_lineno or code.co_firstlineno, code.co_name
        frame = frame.f_back


def frames_of(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back


def uses_its_locals(code: CodeType) -> bool:
    """Before Python 3.13, `f_locals` is the very dict that `locals()` gives, and reading it adds
    the function's later variables to that. Python 3.10 does so at each traced line too."""
    if sys.version_info >= (3, 13) or not code.co_flags & _OF_FUNCTION:
        return False
    if not {"locals", "exec"}.isdisjoint(code.co_names):
        return True
    steps = itertools.pairwise(dis.get_instructions(code)) if "vars" in code.co_names else ()
    return any(a.argval == "vars" and "CALL" in b.opname and not b.arg for a, b in steps)


def variables_of(frame: FrameType) -> dict[str, Any]:
    """A copy, which leaves no other behind to keep them alive. Empty where looking would show."""
    if uses_its_locals(frame.f_code):
        return {}
    found = dict(frame.f_locals)
    drop_copy_of_variables(frame)
    return found


def drop_copy_of_variables(frame: FrameType) -> None:
    """Before Python 3.13, a frame keeps the dict that was made for `f_locals`."""
    is_copy = sys.version_info < (3, 13) and frame.f_code.co_flags & _OF_FUNCTION
    # A tracer writes it back to the frame. And the job may hold it, from `sys._getframe()`.
    if is_copy and not sys.gettrace() and sys.getrefcount(frame.f_locals) <= 2:
        frame.f_locals.clear()


def extended(stack: Stack, line: Line) -> Stack:
    """A comprehension is named for the function that it is in."""
    stack = stack[: DEEPEST - 1]
    if stack and line[2] in _COMPREHENSIONS:
        line = (line[0], line[1], stack[-1][2])
    return (*stack, line)


def package_paths(name: str, loaded: bool = False) -> list[str]:
    """Where an installed package is. Unless it must be `loaded`, a dotted name's parents are
    imported."""
    if loaded and name not in sys.modules:
        return []
    try:
        spec = importlib.util.find_spec(name)
    except (ImportError, ValueError) as error:
        raise_if_theirs(error)
        return []
    if spec and spec.submodule_search_locations:
        return [folder + os.sep for folder in spec.submodule_search_locations]
    return [str(spec.origin)] if spec and spec.has_location else []


def source_of(file: str, lines: Collection[int]) -> str | None:
    """For a session that is opened where the file is not. Lines that are left out are empty. None
    if the file is gone, or has been edited since this process started."""
    with despite(OSError):  # a notebook's cell has no file, but may be in the cache
        if Path(file).stat().st_mtime > _STARTED:
            return None
    text = [line.rstrip("\r\n") for line in linecache.getlines(file)]
    if len(text) > WHOLE_FILE:
        kept = {line + offset for line in lines for offset in range(-AROUND, AROUND + 1)}
        text = [line if number in kept else "" for number, line in enumerate(text, 1)]
    return "\n".join(text) if text else None


def hide_from_dynamo(*functions: Any, with_callees: bool = False) -> None:
    """Inside a compiled function torch.compile is offered every new frame, ours included. Takes
    functions or their code."""
    if not (frames := sys.modules.get("torch._dynamo.eval_frame")):
        return
    for code in (getattr(each, "__code__", each) for each in functions):
        frames.skip_code(code)
        if with_callees and hasattr(frames, "FrameExecStrategy"):
            skip = frames.FrameAction.SKIP
            frames.set_code_exec_strategy(code, frames.FrameExecStrategy(skip, skip))
