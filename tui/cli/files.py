"""The commands that read files: `open`, `report`, `compare`, `predict` and `plan`."""

import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ...engine.errors import InputError
from ..charset import needs_ascii
from ..exports import FORMATS, export, formats_of, render
from .arguments import (
    COMPARE_FORMATS,
    TEXT_OR_JSON,
    Ascii,
    At,
    CompareFormat,
    Decimal,
    File,
    Full,
    Gates,
    Limits,
    Overwrite,
    SizeColumn,
    TextOrJson,
    Threshold,
    TimeColumns,
    Unit,
    Where,
    Work,
    check_choice,
    option,
)
from .streams import Status, emit, has_terminal, print_tables, tell

if TYPE_CHECKING:
    from ...engine.run.feed import Feed

_PLAIN_SUFFIXES = (".text", ".log", ".out", ".report")


def open_file(
    context: typer.Context,
    file: File,
    against: Annotated[
        Path | None, option("--against", "FILE", "An earlier session to overlay and compare with.")
    ] = None,
    full: Full = False,
    ascii: Ascii = False,
    size_column: SizeColumn = None,
    time_columns: TimeColumns = None,
    unit: Unit = None,
    work: Work = None,
    where: Where = None,
    decimal: Decimal = None,
) -> None:
    """Show a file on the dashboard, live if it is still running.

    Without a terminal, or with --full, prints the report.
    """
    from ...engine.analysis.compare import compare
    from .dashboard import show_dashboard
    from .ending import print_comparison, print_report

    feed = _feed_of(file, context)
    earlier = _feed_of(against, context).report() if against else None
    on_screen = has_terminal() and not full
    # The screen waits for a live session's series. Otherwise a lack of common ones is an error.
    compared = (
        compare(earlier, feed.report()) if earlier and not (feed.live and on_screen) else None
    )
    if on_screen:
        raise typer.Exit(show_dashboard(feed, ascii, against=earlier))
    print_report(feed.report(), ascii, full)
    if compared:
        emit("\n")
        print_comparison(compared, "text", ascii)


def report(
    context: typer.Context,
    file: File,
    format: Annotated[
        str | None,
        option("--format", "FORMAT", f"{', '.join(FORMATS)}. Default: by -o's suffix.", FORMATS),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Write here, not to standard output."),
    ] = None,
    overwrite: Overwrite = False,
    at: At = None,
    limits: Limits = None,
    full: Full = False,
    ascii: Ascii = False,
    size_column: SizeColumn = None,
    time_columns: TimeColumns = None,
    unit: Unit = None,
    work: Work = None,
    where: Where = None,
    decimal: Decimal = None,
) -> None:
    """Print or export the report of a file."""
    from ...engine.session.files import SHAREABLE, write_atomically
    from ...engine.units import parse_size
    from ..exports.text import text_report
    from ..request import parse_limits
    from .ending import over_limit, print_report

    format = _format_of(output) if format is None else format
    check_choice("--format", format, FORMATS)
    wanted, size = parse_limits(limits or ()), None if at is None else parse_size(at)
    feed = _feed_of(file, context)
    if wanted or size is not None:
        feed = feed.held_to(wanted, size)
    if output is None or str(output) in ("-", "/dev/stdout"):
        if format == "text":
            print_report(feed.report(), ascii, full)
        else:
            _print_export(render(feed.report(), format, feed.session), format)
    elif output.exists() and output.samefile(file):
        raise InputError(f"{output} is the file being read: give -o another name")
    elif format == "text" and ascii:
        text = text_report(feed.report(), ascii=True)
        write_atomically(output, text.encode(), overwrite, SHAREABLE)
    else:
        export(feed.report(), feed.session, format, output, overwrite)
    if wanted and over_limit(feed.report()):
        raise typer.Exit(Status.MATCHED)


def compare(
    context: typer.Context,
    a: Annotated[Path, typer.Argument(metavar="A", help="The file from before.")],
    b: Annotated[Path, typer.Argument(metavar="B", help="The file from after.")],
    threshold: Threshold = "5",
    fail_on: Gates = None,
    format: CompareFormat = "text",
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
    from .ending import gate_failed, print_comparison

    check_choice("--format", format, COMPARE_FORMATS)
    verdicts, practical = gates(fail_on or ()), share("--threshold", threshold)
    found = compare(_feed_of(a, context).report(), _feed_of(b, context).report(), practical)
    print_comparison(found, format, ascii)
    if verdicts and found.empty:
        raise InputError("nothing could be compared: no size has a time in both A and B")
    if gate_failed(found, verdicts):
        raise typer.Exit(Status.MATCHED)


def predict(
    context: typer.Context,
    file: File,
    sizes: Annotated[
        list[str],
        typer.Argument(metavar="SIZE...", help="Such as 4K 1e6, or steps=25 proposals=1200."),
    ],
    format: TextOrJson = "text",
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
    from ..document.memory import predictions
    from ..exports.json import dumps, predictions_data

    check_choice("--format", format, TEXT_OR_JSON)
    answers = what_if(_feed_of(file, context).report(), sizes)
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
    format: TextOrJson = "text",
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
    from ..document import memory as tables
    from ..exports.json import dumps, plans_data

    check_choice("--format", format, TEXT_OR_JSON)
    limits = Limits.parse(memory, latency)
    found = plans(_feed_of(file, context).report(), held or [], limits)
    if format == "json":
        emit(dumps(plans_data(found)))
    else:
        print_tables([tables.plans(found, limits)], ascii)
    if not any(one.fits for one in found):
        unknown = any(one.limited_by == "range" for one in found)
        tell(f"costtui: nothing {'is known to fit' if unknown else 'fits'} within {limits}")
        raise typer.Exit(Status.MATCHED)


def _feed_of(path: Path, context: typer.Context) -> "Feed":
    """Opens a file with the reading options that the command was given."""
    from ...engine.readers import ReadOptions
    from ...engine.run.follow import open_feed

    given = context.params
    options = ReadOptions(
        size_column=given["size_column"],
        time_columns=tuple(given["time_columns"] or ()),
        unit=given["unit"],
        work=given["work"],
        where=tuple(given["where"] or ()),
        decimal=given["decimal"],
    )
    return open_feed(path, options)


def _format_of(output: Path | None) -> str:
    fitting = formats_of(str(output))
    suffix = output.suffix.lower() if output else ""
    if not fitting and re.fullmatch(r"\.[a-z]+", suffix) and suffix not in _PLAIN_SUFFIXES:
        known = ", ".join(f"{name} ({one.suffix})" for name, one in FORMATS.items())
        raise InputError(
            f"-o {output}: no format ends in {suffix}; use another suffix, or --format with {known}"
        )
    return next(iter(fitting), "text")


def _print_export(text: str, format: str) -> None:
    if format == "html" and needs_ascii(sys.stdout):
        text = text.encode("ascii", "xmlcharrefreplace").decode()
    emit(text, exact=FORMATS[format].suffix == ".csv")
