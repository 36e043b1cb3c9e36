"""Lets out what the script's signal handlers raise.

A handler may run at any moment, also inside a hook. If a hook took its TimeoutError for a failure
to read /proc, say, the script would wait for ever.
"""

import contextlib
import sys
from typing import Any


def raise_if_theirs(error: BaseException) -> None:
    """For every `except` in a script's process that is wide enough to catch a handler's error."""
    if not (trace := error.__traceback__ and error.__traceback__.tb_next):
        return
    signals = sys.modules["_signal"]  # `signal` is slow to import, and to ask
    codes = {id(_code_of(signals.getsignal(number))) for number in range(1, signals.NSIG)}
    while trace and id(trace.tb_frame.f_code) not in codes:
        trace = trace.tb_next
    if trace:
        raise error


def _code_of(handler: Any) -> object:
    """Of a function, a method, a partial or an object that can be called."""
    handler = getattr(handler, "func", handler)
    return getattr(handler, "__code__", None) or getattr(type(handler).__call__, "__code__", None)


class despite(contextlib.suppress):  # noqa: TID251
    """As `contextlib.suppress`, for errors of our own alone."""

    def __exit__(self, kind: Any, error: Any, trace: Any) -> bool:
        if suppressed := super().__exit__(kind, error, trace):
            raise_if_theirs(error)
        return suppressed
