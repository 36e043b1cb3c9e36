"""Exceptions from the user's code, as one line and a traceback without our own frames."""

import sys
import traceback
from pathlib import Path

from ...declare.timed import Skip
from ...errors import InputError
from ..inspectors.user_code import COSTTUI, UserCode
from .protocol import Failure

_ENGINE = Path(COSTTUI, "engine").resolve()
_OUT_OF_MEMORY = (
    "can't allocate memory",  # torch on a CPU
    "out of memory",  # torch on a GPU
    "cuda_error_out_of_memory",  # the driver, as XLA and Triton pass it on
    "_alloc_failed",  # cuBLAS, cuFFT, cuSOLVER and cuDNN 8, which allocate outside the framework
    "_allocation_failed",  # cuDNN 9
    "resource_exhausted",  # JAX
)
MAX_MESSAGE = 400


def is_out_of_memory(error: BaseException) -> bool:
    text = str(error).lower()
    if isinstance(error, ValueError):
        # JAX on a GPU, once a function is compiled. A full disk is RESOURCE_EXHAUSTED too.
        return text.startswith("resource_exhausted") and ("memory" in text or "allocat" in text)
    return isinstance(error, MemoryError) or (
        isinstance(error, RuntimeError) and any(phrase in text for phrase in _OUT_OF_MEMORY)
    )


def describe_failure(error: BaseException) -> Failure:
    if isinstance(error, Skip):
        return Failure("skipped", _first_line(str(error)) or "skipped")
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if _ENGINE not in Path(frame.filename).resolve().parents
        and not frame.filename.startswith("<frozen")
    ]
    detail = traceback.format_list(frames) + traceback.format_exception_only(type(error), error)
    return Failure(
        "memory" if is_out_of_memory(error) else "error",
        _place(error, frames) + _cause(error),
        "" if isinstance(error, InputError) else "".join(detail),
    )


def _place(error: BaseException, frames: list[traceback.FrameSummary]) -> str:
    """The innermost line that the user wrote."""
    places = [(frame.filename, frame.lineno) for frame in frames]
    if isinstance(error, SyntaxError) and error.filename:
        places.append((error.filename, error.lineno))
    written = UserCode(included=())
    own = [place for place in places if place[0] in written]
    return f"{Path(own[-1][0]).name}:{own[-1][1]}: " if own else ""


def _cause(error: BaseException) -> str:
    text = _first_line(error.msg if isinstance(error, SyntaxError) else str(error))
    if isinstance(error, InputError):
        return text
    if isinstance(error, SystemExit):
        return f"called sys.exit({text})"
    if isinstance(error, ModuleNotFoundError):
        text += f" in {sys.executable}"
    name = "out of memory" if is_out_of_memory(error) else type(error).__name__
    return f"{name}: {text}" if text else name


def _first_line(text: str) -> str:
    line = text.strip().partition("\n")[0]
    return line if len(line) <= MAX_MESSAGE else line[:MAX_MESSAGE] + "..."
