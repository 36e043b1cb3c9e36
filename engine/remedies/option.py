"""What a remedy proposes."""

import enum
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from .source import Edit

Check = Literal["results", "samples", "harmless"]


class Stage(enum.IntEnum):
    """In the order of trying. Waste hides other gains, and a compiler is slow to try."""

    WASTE = 0  # that has been seen. All such remedies are first tried together
    SETTINGS = 1
    COMPILERS = 2
    START = 3  # it shortens the start of the script, and not its steps


@dataclass(frozen=True, eq=False)
class Option:
    """One way to apply a remedy. At most one of those in a slot is used."""

    label: str
    stage: Stage
    most: float  # the seconds of a step that it could save
    edits: Sequence[Edit] = ()
    env: dict[str, str] = field(default_factory=dict)
    # "samples" also checks what the loaders give. A "harmless" one computes nothing, so it may be
    # kept where the script's results cannot be compared.
    check: Check = "results"
    caveat: str | None = None  # what it changes or gives up
    precision: str | None = None  # the format to which it lowers some arithmetic
    slot: str = ""  # by default the remedy's name
    partner: str | None = None  # a remedy with which it may gain what it does not gain alone
    spare: bool = False  # it is tried only if the slot's other options do not work
    switch: tuple[str, str] | None = None  # code that turns it on and off in a running process
    phase: str | None = None  # or "gc". It can save no more than is then left of that
    rare: bool = False  # it gains in only some steps
    compiles: bool = False
    remedy: str = ""


def labelled(options: Iterable[Option]) -> str:
    return " + ".join(each.label for each in options)
