"""The options of the commands that measure, and their checks."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ...engine.errors import InputError
from .arguments import (
    check_choice,
    complete_target,
    flag,
    option,
)

if TYPE_CHECKING:
    from ...engine.session.spec import Program

TIME_UNITS = ("s", "ms", "us", "ns")
Target = Annotated[
    str | None,
    typer.Argument(
        metavar="TARGET | -- COMMAND...",
        help="A preset, file.py, file.py:function or package.module:function. "
        "After --, a program with {axis} fields.",
        autocompletion=complete_target,
    ),
]
Settings = Annotated[
    list[str] | None,
    option("--set", "AXIS=VALUES", "n=1K,4K or n=1K..1M; also a study's option. Repeatable."),
]
Output = Annotated[
    Path | None,
    typer.Option("--output", "-o", metavar="FILE", help="Save here, not in your data folder."),
]
Only = Annotated[list[str] | None, option("--only", "CASE", "Measure only this case. Repeatable.")]
Device = Annotated[
    str | None, option("--device", "DEVICE", "cpu, cuda or cuda:N.", ["cpu", "cuda"])
]
Timeout = Annotated[float | None, option("--timeout", "SECONDS", "The limit for one call.")]
Precision = Annotated[
    str | None, option("--precision", "PERCENT", "Stop when both terms are this sure. Default: 5.")
]
Processes = Annotated[int, option("--processes", "N", "Repeat in this many fresh processes.")]
Include = Annotated[
    list[str] | None, option("--include", "PACKAGE", "Show this installed package by line too.")
]
Parse = Annotated[
    str | None, option("--parse", "REGEX", "Take a program's time from its output: group 1.")
]
ParsedUnit = Annotated[str | None, option("--unit", "UNIT", "Its unit: s, ms, us, ns.", TIME_UNITS)]
Quick = Annotated[bool, flag("--quick", "A short, rough run.")]
Cold = Annotated[bool, flag("--cold", "Flush caches before each call.")]
Rev = Annotated[
    str | None, option("--rev", "REV", "A is this git revision; B is the working tree.")
]
PythonA = Annotated[str | None, option("--python-a", "PATH", "A runs in this interpreter.")]
EnvA = Annotated[list[str] | None, option("--env-a", "NAME=VALUE", "Set this for A. Repeatable.")]
StepFunction = Annotated[
    str | None, option("--step", "FILE:FUNCTION", "The function that is one step.")
]
Pairs = Annotated[int, option("--processes", "N", "The least number of pairs of fresh processes.")]
RatioPrecision = Annotated[
    str | None, option("--precision", "PERCENT", "Go on until both ratios are this sure.")
]


def checked_codes(fail_on: Sequence[str] | None) -> list[str]:
    from ...engine.analysis.finding import CODES
    from ..request import comma_separated

    codes = comma_separated(fail_on or ())
    for code in codes:
        check_choice("--fail-on", code, CODES)
    return codes


def checked_program(
    target: str | None, argv: tuple[str, ...] | None, parse: str | None, unit: str | None
) -> "Program | None":
    from ...engine.session.spec import Program

    if argv is None and target:
        if parse is not None or unit is not None:
            raise InputError("--parse and --unit are for a program, given after --")
        return None
    if not argv:
        raise InputError("name a preset (see `costtui list`), a file.py, or a program after --")
    if target:
        raise InputError(f"give either the target {target!r} or a program after --, not both")
    if (parse is None) != (unit is None):
        raise InputError("--parse and --unit go together, as in --parse 'took ([\\d.]+)' --unit ms")
    return Program(argv=argv, parse=parse, unit=unit)


def parsed_variables(texts: Sequence[str]) -> dict[str, str]:
    for text in texts:
        if "=" not in text[1:]:
            raise InputError(f"--env-a takes NAME=VALUE, such as OMP_NUM_THREADS=1, not {text!r}")
    return {name: value for name, _, value in (text.partition("=") for text in texts)}
