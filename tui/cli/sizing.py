"""The commands that answer for sizes that were not measured: `predict` and `plan`."""

from typing import Annotated

import typer

from .arguments import (
    Ascii,
    Decimal,
    File,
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

PREDICT_FORMATS = ("text", "json")


def predict(
    context: typer.Context,
    file: File,
    sizes: Annotated[
        list[str],
        typer.Argument(metavar="SIZE...", help="Such as 4K 1e6, or steps=25 proposals=1200."),
    ],
    format: Annotated[str, option("--format", "FORMAT", "text or json.", PREDICT_FORMATS)] = "text",
    ascii: Ascii = False,
    size_column: SizeColumn = None,
    time_columns: TimeColumns = None,
    unit: Unit = None,
    work: Work = None,
    where: Where = None,
    decimal: Decimal = None,
) -> None:
    """Predict the time and the peak memory at sizes that were not measured."""
    from ...engine.analysis.whatif import what_if
    from ..document import predictions
    from ..exports.json import dumps, predictions_data

    check_choice("--format", format, PREDICT_FORMATS)
    answers = what_if(feed_of(file, context).report(), sizes)
    if format == "json":
        emit(dumps(predictions_data(answers)))
    else:
        print_tables([predictions(answers)], ascii)


def plan(
    context: typer.Context,
    file: File,
    held: Annotated[
        list[str] | None,
        typer.Argument(metavar="[AXIS=SIZE]...", help="Axes to hold, such as seq=2048."),
    ] = None,
    memory: Annotated[str | None, option("--memory", "BYTES", "A limit, such as 24G.")] = None,
    latency: Annotated[str | None, option("--latency", "TIME", "A limit, such as 50ms.")] = None,
    format: Annotated[str, option("--format", "FORMAT", "text or json.", PREDICT_FORMATS)] = "text",
    ascii: Ascii = False,
    size_column: SizeColumn = None,
    time_columns: TimeColumns = None,
    unit: Unit = None,
    work: Work = None,
    where: Where = None,
    decimal: Decimal = None,
) -> None:
    """Find the largest size within a memory limit, a latency limit or both."""
    from ...engine.analysis.plan import Limits, plans
    from .. import document as tables
    from ..exports.json import dumps, plans_data

    check_choice("--format", format, PREDICT_FORMATS)
    limits = Limits.parse(memory, latency)
    found = plans(feed_of(file, context).report(), held or [], limits)
    if format == "json":
        emit(dumps(plans_data(found)))
    else:
        print_tables([tables.plans(found, limits)], ascii)
    if not any(one.fits for one in found):
        unknown = any(one.limited_by == "range" for one in found)
        tell(f"costtui: nothing {'is known to fit' if unknown else 'fits'} within {limits}")
        raise typer.Exit(Status.MATCHED)
