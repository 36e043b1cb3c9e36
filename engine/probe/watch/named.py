"""`--step FILE:FUNCTION`: makes each call of one function a span, in a script that is not edited.

The main script is compiled before any hook can see it. So a trace function waits for the first
call, gives the function a body that calls a watched copy of it, and then removes itself.
"""

import gc
import inspect
import math
import os
import sys
from time import monotonic
from types import CodeType, FrameType, FunctionType
from typing import Any

from ..unseen import FILE, calling
from . import marks
from .log import MarkLog

_PLACEHOLDER = "the watched copy"
# Lightning calls its step inside the optimiser's, and a wrapper inside its forward.
_AROUND = frozenset({marks.OTHER, marks.OPTIMIZER, marks.FORWARD})
# A trace function slows Python. If no call has come after this many seconds, or the process forks
# or compiles, the function is searched for instead.
PATIENCE = 10.0


class NamedStep:
    def __init__(self, log: MarkLog, line: int, name: str, file: str) -> None:
        self._log, self._line, self._name, self._file = log, line, name, file
        self._search_at = monotonic() + PATIENCE  # infinite during the first call
        self._bodies: list[tuple[FunctionType, CodeType, CodeType]] = []  # its own, and ours
        self._compiled_calls = 0  # that are under way

    def is_named(self, code: CodeType | None) -> bool:
        if code is None or (code.co_firstlineno, code.co_name) != (self._line, self._name):
            return False
        return os.path.realpath(code.co_filename) == self._file

    def wait_for_call(self) -> None:
        sys.settrace(self._on_call)
        os.register_at_fork(before=self._search, after_in_child=self._after_fork)

    def enter_compiled(self) -> None:
        """Dynamo reads a function's code, so within a compiled call the function has its own."""
        self._search()
        self._compiled_calls += 1
        self._choose_bodies()

    def leave_compiled(self) -> None:
        self._compiled_calls -= 1
        self._choose_bodies()

    def around_export(self, capture: Any) -> Any:
        """A strict export runs Dynamo without making a compiled call."""

        def call(*args: Any, **kwargs: Any) -> Any:
            self.enter_compiled()
            try:
                return capture(*args, **kwargs)
            finally:
                self.leave_compiled()

        return calling(capture, call)

    def _choose_bodies(self) -> None:
        for function, own, ours in self._bodies:
            if function.__code__ is own or function.__code__ is ours:
                function.__code__ = own if self._compiled_calls else ours

    def _on_call(self, frame: FrameType, event: str, argument: object) -> Any:
        log, code = self._log, frame.f_code
        try:
            if code.co_name != self._name or not self.is_named(code):
                if monotonic() > self._search_at:
                    self._search()
                return None
            if self._search_at == math.inf:  # it has called itself
                return None
            # Inside a span, JAX is tracing it, and its jitted form is already watched.
            if log.inside != marks.JITTED:
                for function in gc.get_referrers(code):
                    if type(function) is FunctionType and function.__code__ is code:
                        self._redirect(function)
                if log.inside in _AROUND and log.enter(marks.NAMED):
                    frame.f_trace_lines, self._search_at = False, math.inf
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
        if sys.gettrace() != self._on_call or self._search_at == math.inf:
            return
        self._search_at = monotonic() + PATIENCE
        functions = (each for each in gc.get_objects() if type(each) is FunctionType)
        for function in [each for each in functions if self.is_named(each.__code__)]:
            self._stop_tracing()
            # A compiler such as Numba has taken one whose name now stands for another object.
            if type(function.__globals__.get(function.__qualname__, function)) is FunctionType:
                self._redirect(function)
        if self._log.inside == marks.OFF:
            self._stop_tracing()

    def _after_fork(self) -> None:
        if self._search_at == math.inf:
            self._stop_tracing()

    def _stop_tracing(self) -> None:
        if sys.gettrace() == self._on_call:
            sys.settrace(None)

    def _redirect(self, function: FunctionType) -> None:
        code = function.__code__
        copy = FunctionType(
            code, function.__globals__, None, function.__defaults__, function.__closure__
        )
        copy.__kwdefaults__ = function.__kwdefaults__
        copy.__annotations__ = function.__annotations__
        ours = _calling(self._log.spanning(copy, marks.NAMED, _AROUND), code)
        vars(function).setdefault("__wrapped__", copy)  # for `inspect.getsource`
        self._bodies.append((function, code, ours))
        self._choose_bodies()


def _calling(target: Any, like: CodeType) -> CodeType:
    """Code with the parameters and the free variables of `like`, which passes them to `target`."""
    names, positional = iter(like.co_varnames), like.co_argcount
    passed = [next(names) for _ in range(positional)]
    keywords = [next(names) for _ in range(like.co_kwonlyargcount)]
    rest = [f"*{next(names)}"] if like.co_flags & inspect.CO_VARARGS else []
    others = [f"**{next(names)}"] if like.co_flags & inspect.CO_VARKEYWORDS else []
    taken = [*passed, *(rest or ["*"] * bool(keywords)), *keywords, *others]
    if like.co_posonlyargcount:
        taken.insert(like.co_posonlyargcount, "/")
    passed += [*rest, *(f"{name}={name}" for name in keywords), *others]
    free = ", ".join(like.co_freevars)
    source = (
        f"def _outer_({free}):\n"
        f"    def _call_({', '.join(taken)}):\n"
        f"        _target_ = {_PLACEHOLDER!r}\n"
        "        try:\n"
        f"            return _target_({', '.join(passed)})\n"
        "        except BaseException as _error_:\n"
        "            _error_.__traceback__ = _error_.__traceback__.tb_next\n"
        "            raise\n"
        f"        [{free}]\n"
        "    return _call_\n"
    )
    defined: dict[str, Any] = {}
    exec(compile(source, FILE, "exec"), defined)
    code: CodeType = defined["_outer_"](*like.co_freevars).__code__
    constants = tuple(target if each == _PLACEHOLDER else each for each in code.co_consts)
    return code.replace(co_consts=constants, co_name=like.co_name)
