"""Options that several commands share, and their shell completion."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

from ...engine.errors import InputError

TEXT_OR_JSON = ("text", "json")
COMPARE_FORMATS = (*TEXT_OR_JSON, "md")


def flag(name: str, help: str) -> Any:
    return typer.Option(name, help=help)


def option(name: str, metavar: str, help: str, choices: Iterable[str] = ()) -> Any:
    listed = list(choices)

    def complete(incomplete: str) -> list[str]:
        return [choice for choice in listed if choice.startswith(incomplete)]

    return typer.Option(
        name, metavar=metavar, help=help, autocompletion=complete if listed else None
    )


def check_choice(name: str, value: str, choices: Iterable[str]) -> None:
    if value not in choices:
        raise InputError(f"{name} cannot be {value!r}: choose from {', '.join(choices)}")


def complete_target(incomplete: str) -> list[str]:
    """Presets. With no match, the shell completes a file name."""
    from ...engine.run.catalogue import presets, studies_in

    entries = [*presets(), *studies_in(Path())]
    return [entry.target for entry in entries if entry.target.startswith(incomplete)]


def complete_code(incomplete: str) -> list[str]:
    from ...engine.analysis.finding import CODES

    earlier, comma, last = incomplete.rpartition(",")
    return [earlier + comma + code for code in CODES if code.startswith(last)]


def complete_gate(incomplete: str) -> list[str]:
    from ..request import GATES

    return [gate for gate in GATES if gate.startswith(incomplete)]


File = Annotated[
    Path, typer.Argument(metavar="FILE", help="A session, a trace, or another tool's results.")
]
Ascii = Annotated[bool, flag("--ascii", "Use only ASCII characters.")]
Full = Annotated[bool, flag("--full", "No dashboard, and the whole report, not the short one.")]
Overwrite = Annotated[bool, flag("--overwrite", "Replace the file at -o if there is one.")]
InPlace = Annotated[
    bool, flag("--in-place", "Let a trial write your own files, and not a scratch folder.")
]
Plain = Annotated[
    bool, flag("--plain", "No dashboard: progress, then the report. Automatic without a terminal.")
]
StopOnHangup = Annotated[
    bool, flag("--stop-on-hangup", "If the terminal hangs up, stop and save instead of finishing.")
]
FailOn = Annotated[
    list[str] | None,
    typer.Option(
        "--fail-on",
        metavar="CODE,CODE",
        help="Exit with 1 if there is a finding with one of these codes.",
        autocompletion=complete_code,
    ),
]
Limits = Annotated[
    list[str] | None,
    option("--limit", "CASE[@SIZE]=TIME", "Exit with 1 unless it stays within this. Repeatable."),
]
At = Annotated[str | None, option("--at", "SIZE", "The size that matters. Default: the largest.")]
MaxTime = Annotated[float | None, option("--max-time", "SECONDS", "The limit for the whole run.")]
Python = Annotated[
    str | None, option("--python", "PATH", "The interpreter that has your torch or JAX.")
]
TextOrJson = Annotated[str, option("--format", "FORMAT", "text or json.", TEXT_OR_JSON)]

# What `compare` and `ab` share. `tune` has the same formats.
CompareFormat = Annotated[str, option("--format", "FORMAT", "text, json or md.", COMPARE_FORMATS)]
Threshold = Annotated[str, option("--threshold", "PERCENT", "A smaller change counts as the same.")]
Gates = Annotated[
    list[str] | None,
    typer.Option(
        "--fail-on",
        metavar="VERDICT",
        help="Exit with 1 on slower, faster, unclear or outputs-differ.",
        autocompletion=complete_gate,
    ),
]

# What a user can say about another tool's file.
SizeColumn = Annotated[
    str | None, option("--size-column", "NAME", "The column or parameter that holds the size.")
]
TimeColumns = Annotated[
    list[str] | None,
    option("--time-column", "NAME", "A column that holds times or rates. Repeatable."),
]
Unit = Annotated[
    str | None,
    option("--unit", "UNIT", "The unit of those values: s, ms, us, ns, or a rate such as GB/s."),
]
Work = Annotated[
    str | None,
    option("--work", "FORMULA", "The work that a size stands for, such as 2*N*4. Rates need it."),
]
Where = Annotated[
    list[str] | None,
    option("--where", "NAME=VALUE", "Read only the rows with this value. Repeatable."),
]
Decimal = Annotated[
    str | None, option("--decimal", "MARK", "A table's decimal mark, where 1,234 could be either.")
]
