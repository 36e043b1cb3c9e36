"""`--step FILE:FUNCTION`: makes each call of one function a span, in a script that is not edited.

The main script is compiled before any hook can see it. So a trace function waits for the first
call, gives the function a body that calls a watched copy of it, and then removes itself.
"""

import gc
import os
import sys
import time
from types import CodeType, FrameType, FunctionType
from typing import Any

from ..unseen import FILE
from . import marks
from .log import MarkLog

_PLACEHOLDER = "the watched copy"
# Lightning calls its step inside the optimiser's, and a wrapper inside its forward.
_AROUND = frozenset({marks.OTHER, marks.OPTIMIZER, marks.FORWARD})
# A trace function slows Python. If no call has come after this many seconds, or the process forks,
# the function is searched for instead.
PATIENCE = 10.0


def is_named(code: CodeType | None, step: tuple[int, str, str] | None) -> bool:
    if not (code and step) or (code.co_firstlineno, code.co_name) != step[:2]:
        return False
    return os.path.realpath(code.co_filename) == step[2]


class NamedStep:
    def __init__(self, log: MarkLog) -> None:
        assert log.step
        self._log, self._name = log, log.step[1]
        self._search_at = time.monotonic() + PATIENCE

    def wait_for_call(self) -> None:
        sys.settrace(self._on_call)
        os.register_at_fork(before=self._search, after_in_child=self._after_fork)

    def _on_call(self, frame: FrameType, event: str, argument: object) -> Any:
        log, code = self._log, frame.f_code
        try:
            if code.co_name != self._name or not is_named(code, log.step):
                if time.monotonic() > self._search_at:
                    self._search()
                return None
            # Inside a span, JAX is tracing it, and its jitted form is already watched.
            if log.inside != marks.JITTED:
                for function in gc.get_referrers(code):
                    if type(function) is FunctionType and function.__code__ is code:
                        self._redirect(function)
                if log.inside in _AROUND and log.enter(marks.NAMED):
                    frame.f_trace_lines, self._search_at = False, float("inf")
                    return self._on_return
        except Exception as error:
            log.fail(error)
        sys.settrace(None)
        return None

    def _on_return(self, frame: FrameType, event: str, argument: object) -> Any:
        if event == "return":
            self._stop_tracing()
            self._log.leave()
        return self._on_return

    def _search(self) -> None:
        if sys.gettrace() != self._on_call or self._search_at == float("inf"):
            return
        self._search_at = time.monotonic() + PATIENCE
        functions = (each for each in gc.get_objects() if type(each) is FunctionType)
        for function in [each for each in functions if is_named(each.__code__, self._log.step)]:
            # A compiler such as Numba has taken one whose name now stands for another object.
            if type(function.__globals__.get(function.__qualname__, function)) is FunctionType:
                self._redirect(function)
            self._stop_tracing()
        if self._log.inside == marks.OFF:
            self._stop_tracing()

    def _after_fork(self) -> None:
        if self._search_at == float("inf"):  # the first call forked
            self._stop_tracing()

    def _stop_tracing(self) -> None:
        if sys.gettrace() == self._on_call:
            sys.settrace(None)

    def _redirect(self, function: FunctionType) -> None:
        code = function.__code__
        copy = FunctionType(
            code, function.__globals__, None, function.__defaults__, function.__closure__
        )
        copy.__kwdefaults__, copy.__annotations__ = (
            function.__kwdefaults__,
            function.__annotations__,
        )
        function.__code__ = _calling(self._log.spanning(copy, marks.NAMED, _AROUND), code)
        vars(function).setdefault("__wrapped__", copy)  # for `inspect`


def _calling(target: Any, like: CodeType) -> CodeType:
    """Code that passes its arguments to `target`. It needs as many free variables as `like`."""
    free = ", ".join(f"free{at}" for at in range(len(like.co_freevars)))
    source = (
        f"def outer({free}):\n"
        "    def call(*args, **kwargs):\n"
        f"        target = {_PLACEHOLDER!r}\n"
        "        try:\n"
        "            return target(*args, **kwargs)\n"
        "        except BaseException as error:\n"
        "            error.__traceback__ = error.__traceback__.tb_next\n"
        "            raise\n"
        f"        [{free}]\n"
        "    return call\n"
    )
    names: dict[str, Any] = {}
    exec(compile(source, FILE, "exec"), names)
    code: CodeType = names["outer"](*like.co_freevars).__code__
    constants = tuple(target if each == _PLACEHOLDER else each for each in code.co_consts)
    return code.replace(co_consts=constants, co_name=like.co_name)
