"""The user's lines, with what each costs."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice

from ...engine.analysis.compare import Change, Pair
from ...engine.analysis.lines.findings import what_it_does
from ...engine.analysis.part_costs import LineCost, LineProfile
from ...engine.analysis.report import Report
from ...engine.analysis.series import Series
from ...engine.session.spec import Number
from ...engine.stats.estimate import Estimate
from ...engine.units import format_size
from ..text import clean, format_cost, format_share, format_time, per
from . import cells
from .blocks import Column, Note, Row, Table, make_table, number
from .cells import UNKNOWN, Figure, bare, is_empty
from .layout import cut
from .names import grouped_notes, label

MATTERS = 0.03  # of a call at either end of the sweep
MOST_LINES, MOST_SERIES = 8, 4  # in a report; JSON has them all
LONGEST_SOURCE = 80  # a narrower table cuts it further
_METHODS = {"tracer": "traced", "sampler": "sampled", "kernel-trace": "joined to their kernels"}


def lines_table(
    series: Series,
    lines: Sequence[LineCost],
    size: Number | None = None,
    holds: str = "source",
    longest: int = LONGEST_SOURCE,
) -> Table:
    """One row for each of `lines`. Times are at the inspected size nearest to `size`.

    Intervals would leave no room for the source, so `about_line` has them.
    """
    sizes = list(lines[0].sizes) if lines else [None]
    shown = sizes[-1] if size is None else min(sizes, key=lambda each: abs((each or 0) - size))
    swept = len(series.points) > 1
    columns = [
        Column("line"),
        Column(holds, code=True),
        number("fixed", sparse=True),
        number(per(series.unit or series.axis), sparse=True),
        number(f"at {format_size(shown)}" if swept else "time", priority=2 * swept),
        number("host", priority=4, sparse=True),
        number("device", priority=4, sparse=True),
        number("calls", priority=6, sparse=True),
        number("launches", priority=5, sparse=True),
        Column("cause", priority=3, sparse=True),
    ]

    split = swept and all(line.fixed for line in lines)

    def row(line: LineCost) -> Row:
        own, fixed = line.nearest(shown), line.fixed.value if swept and line.fixed else None
        said = (
            str(line.place),
            cut(line.source or f"in {line.place.function}", longest),
            cells.time(fixed),
            cells.time(bare(line.marginal)),
            cells.time(own.cost.value),
            cells.time(None if own.device is None else own.host),
            cells.time(own.device),
            cells.count(round(own.hits) if own.hits else None),
            cells.count(own.launches or None),
            line.cause or UNKNOWN,
        )
        start = min(fixed or 0.0, own.cost.value)
        return Row(said, bar=(start, own.cost.value - start) if split else (own.cost.value,))

    parts = ("fixed", "grows with the size") if split else ()
    return make_table("lines", "", columns, map(row, lines), bar_parts=parts)


def about_line(series: Series, line: LineCost) -> str:
    """Its terms with their intervals, and why it takes that time."""
    terms = _terms(series, line.fixed, line.marginal) or [format_time(line.nearest(None).cost)]
    return ", ".join([*terms, *filter(None, [what_it_does(line)])]) + "."


def _terms(series: Series, fixed: Estimate | None, marginal: Estimate | None) -> list[str]:
    name = " fixed" * (len(series.points) > 1)
    cost = format_cost(marginal, series.unit or series.axis)
    return [format_time(fixed) + name] * bool(fixed) + [cost] * bool(marginal)


def about_lines(series: Series) -> list[str]:
    """What the lines leave out, and how they were found."""
    profile = series.lines
    if profile is None or not profile.lines:
        return [f"No lines: {profile.caveat}."] if profile else []
    terms = _terms(series, profile.unattributed_fixed, profile.unattributed_marginal)
    how = " and ".join(_METHODS[method] for method in profile.methods)
    text = f"Lines were {how}, and explain {format_share(profile.explained)} of the largest call."
    left = f" Unattributed: {', '.join(terms)}." if terms else ""
    return [text + left, *([f"Note: {profile.caveat}."] if profile.caveat else [])]


def lines_of(report: Report, index: int | None) -> Table:
    """The lines that matter in one series, where there are several."""
    series = None if index is None else report.series[index]
    if not (series and series.lines and len(lines := lines_that_matter(series.lines)) > 1):
        return Table("lines", "")
    notes = [
        Note(clean(f"{line.place}: {about_line(series, line)}"), (row,))
        for row, line in enumerate(lines)
        if row == 0 or line.detail
    ]
    notes += (Note(clean(text)) for text in about_lines(series))
    table = lines_table(series, lines, report.spec.options.at)
    return replace(table, title=f"Lines: {label(series, report)}", notes=tuple(notes))


def line_tables(report: Report, most: int | None = MOST_SERIES) -> list[Table]:
    """For the series whose findings name a line, and then for the others."""
    named = {finding.series for finding in report.findings if finding.where}
    order = sorted(range(len(report.series)), key=lambda at: at not in named)
    found = islice(filter(None, (lines_of(report, at) for at in order)), most)
    reasons = grouped_notes(
        (label(one, report), one.lines.caveat)
        for one in report.series
        if one.lines and not one.lines.lines
    )
    return [*found, make_table("no-lines", "No lines", notes=reasons)]


def lines_that_matter(profile: LineProfile) -> list[LineCost]:
    ends: list[Callable[[LineCost], float]] = [
        lambda line: next(iter(line.sizes.values())).cost.value,
        lambda line: line.nearest(None).cost.value,
    ]
    wholes = [sum(map(end, profile.lines)) for end in ends]
    return [
        line
        for line in profile.lines
        if line.waits
        or any(end(line) > MATTERS * whole for end, whole in zip(ends, wholes, strict=True))
    ][:MOST_LINES]


def changed_lines(pair: Pair) -> Table:
    """Those that surely changed."""
    columns = [
        Column("line"),
        Column("source", priority=1, code=True),
        number("fixed", sparse=True),
    ]
    columns += [number("marginal", sparse=True), Column("", sparse=True)]
    rows = []
    for one in pair.lines:
        terms = _difference(one.fixed, None), _difference(one.marginal, pair.b.unit or pair.b.axis)
        if (line := one.b or one.a) and not all(map(is_empty, terms)):
            edited = one.a and one.b and one.a.source != one.b.source
            state = "new" if one.a is None else "gone" if one.b is None else "edited" * bool(edited)
            rows.append((str(line.place), cut(line.source or "", LONGEST_SOURCE), *terms, state))
    title = f"Lines that changed: {label(pair.b)}"
    return make_table("changed-lines", title, columns, rows[:MOST_LINES])


def _difference(term: Change, unit: str | None) -> Figure:
    if not (term.difference and term.verdict in ("slower", "faster")):
        return UNKNOWN
    figure = cells.cost(term.difference, unit) if unit else cells.time(term.difference)
    return figure.marked("+" * (term.difference.value > 0))
