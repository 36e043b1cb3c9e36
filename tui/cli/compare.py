"""The `compare` command."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ...engine.errors import InputError
from .arguments import (
    Ascii,
    Decimal,
    SizeColumn,
    TimeColumns,
    Unit,
    Where,
    Work,
    check_choice,
    option,
)
from .files import feed_of
from .streams import Status, emit, print_tables, tell

if TYPE_CHECKING:
    from ...engine.analysis.compare import Comparison
    from ...engine.analysis.report import Report

COMPARE_FORMATS = ("text", "json", "md")
GATES = ("slower", "faster", "unclear")

Threshold = Annotated[str, option("--threshold", "PERCENT", "A smaller change counts as the same.")]
Gates = Annotated[
    list[str] | None,
    option("--fail-on", "VERDICT", "Exit with 1 on slower, faster or unclear.", GATES),
]
Format = Annotated[str, option("--format", "FORMAT", "text, json or md.", COMPARE_FORMATS)]


def compare(
    context: typer.Context,
    a: Annotated[Path, typer.Argument(metavar="A", help="The file from before.")],
    b: Annotated[Path, typer.Argument(metavar="B", help="The file from after.")],
    threshold: Threshold = "5",
    fail_on: Gates = None,
    format: Format = "text",
    ascii: Ascii = False,
    size_column: SizeColumn = None,
    time_columns: TimeColumns = None,
    unit: Unit = None,
    work: Work = None,
    where: Where = None,
    decimal: Decimal = None,
) -> None:
    """Say what changed from A to B, in fixed and marginal terms."""
    from ...engine.analysis.compare import compare
    from ..request import gates, share

    check_choice("--format", format, COMPARE_FORMATS)
    verdicts, practical = gates(fail_on or ()), share("--threshold", threshold)
    found = compare(feed_of(a, context).report(), feed_of(b, context).report(), practical)
    print_comparison(found, format, ascii)
    if verdicts and found.empty:
        raise InputError("nothing could be compared: no size has a time in both A and B")
    if gate_failed(found, verdicts):
        raise typer.Exit(Status.MATCHED)


def print_comparison(
    found: "Comparison", format: str, ascii: bool, report: "Report | None" = None
) -> None:
    """`report` is of a run that measured both."""
    from ..document import compared
    from ..document.reports import comment
    from ..exports.json import comparison_data, dumps
    from ..exports.markdown import as_markdown

    if format == "json":
        emit(dumps(comparison_data(found)))
    elif format == "md":
        emit(as_markdown(comment(found, report)))
    else:
        print_tables(compared.comparison(found), ascii)


def gate_failed(found: "Comparison", gates: Sequence[str]) -> bool:
    """Says why, in one line."""
    from ..document.compared import why_failed

    if why := why_failed(found, gates):
        tell(f"costtui: --fail-on {','.join(gates)} matched {why}")
    return bool(why)
