"""What a case can give in place of a plain callable."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from ..errors import InputError
from ..units import SECONDS_PER


class Skip(Exception):
    """Raised in a case's set-up: the point cannot run here, and that is no failure."""


@dataclass(frozen=True)
class Timed:
    """A callable to time, with an untimed step before each call and figures to show beside it.

    If `call` takes an argument, it receives what `before` returned.
    """

    call: Callable[..., Any]
    _: KW_ONLY
    before: Callable[[], Any] | None = None
    figures: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Row:
    """One time that an external program reported, in seconds."""

    seconds: float
    _: KW_ONLY
    at: Mapping[str, Any] = field(default_factory=dict)  # axis values, if one run covers several
    figures: Mapping[str, Any] = field(default_factory=dict)
    wrong: str | None = None  # how the computed result was wrong
    ignored: str | None = None  # which requested setting was not followed


Parser = Callable[[str], "float | Row | Iterable[float | Row]"]


@dataclass(frozen=True)
class Command:
    """An external program, run without a shell.

    It is timed whole, unless `parse` takes times from its output: a regular expression, or a
    function of the output. Plain numbers from either are in `unit`.
    """

    argv: Sequence[Any]
    parse: str | Parser | None = None
    unit: str | None = None
    _: KW_ONLY
    env: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if isinstance(self.argv, str | os.PathLike) or not self.argv:
            raise InputError('a Command takes a list of arguments, such as ["./bench", "4096"]')
        if self.unit is not None and self.unit not in SECONDS_PER:
            raise InputError(f"{self.unit!r} is not a unit of time: use s, ms, us or ns")
        if isinstance(self.parse, str):
            self._check_pattern(self.parse)

    def _check_pattern(self, text: str) -> None:
        try:
            pattern = re.compile(text)
        except re.error as error:
            raise InputError(f"{text!r} is not a regular expression: {error}") from None
        if "time" not in pattern.groupindex and pattern.groups - len(pattern.groupindex) != 1:
            raise InputError(f"{text!r} needs one (group) around the time, or a (?P<time>...)")
        if self.unit is None:
            raise InputError("say which unit the parsed time has: --unit or unit= s, ms, us or ns")
