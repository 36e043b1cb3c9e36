"""The user's lines, with what each costs."""

from collections.abc import Callable
from dataclasses import replace
from itertools import islice

from ...engine.analysis.compare import Change, Pair
from ...engine.analysis.part_costs import LineCost, LineProfile, Terms
from ...engine.analysis.report import Report
from ...engine.analysis.series import Series
from ..text import clean, format_share
from . import cells
from .blocks import Column, Note, Table, make_table, number
from .breakdown import targets_of
from .cells import UNKNOWN, Figure, bare, is_empty
from .layout import cut
from .names import grouped_notes, label
from .parts import LONGEST, about_line, is_swept, term_words, tree_of

MATTERS = 0.03  # of a call at either end of the sweep
MOST_LINES, MOST_SERIES = 8, 4  # in a report; JSON has them all
_METHODS = {"tracer": "traced", "sampler": "sampled", "kernel-trace": "joined to their kernels"}


def about_lines(series: Series) -> list[str]:
    """What the lines leave out, and how they were found."""
    profile = series.lines
    if profile is None or not profile.lines:
        return [f"No lines: {profile.caveat}."] if profile else []
    terms = term_words(series, Terms(profile.unattributed_fixed, profile.unattributed_marginal))
    how = " and ".join(_METHODS[method] for method in profile.methods)
    whole = f"the largest {series.noun}" if len(series.points) > 1 else f"a {series.noun}"
    text = f"Lines were {how}, and explain {format_share(profile.explained)} of {whole}."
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
        if (row == 0 and not targets_of(series)) or line.detail
    ]
    notes += (Note(clean(text)) for text in about_lines(series))
    tree = tree_of(series, "line", report.spec.options.at)
    by_place = {part.place: ("", part) for part in tree.roots}
    rows = [by_place[line.place] for line in lines]
    table = tree.table("lines", f"Lines: {label(series, report)}", rows)
    if is_swept(series) and all(line.fixed for line in lines):
        split = []
        for line, row in zip(lines, table.rows, strict=True):
            fixed = min(bare(line.fixed) or 0.0, sum(row.bar))
            split.append(replace(row, bar=(fixed, sum(row.bar) - fixed)))
        table = replace(table, rows=tuple(split), bar_parts=("fixed", "grows with the size"))
    return replace(table, notes=tuple(notes))


def line_tables(report: Report) -> list[Table]:
    """For the series whose findings name a line, and then for the others."""
    named = {finding.series for finding in report.findings if finding.where}
    order = sorted(range(len(report.series)), key=lambda at: at not in named)
    found = islice(filter(None, (lines_of(report, at) for at in order)), MOST_SERIES)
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
        number("fixed" if pair.b.axis else "change", sparse=True),
    ]
    columns += [number("marginal", sparse=True), Column("", sparse=True)]
    rows = []
    for one in pair.lines:
        terms = _difference(one.fixed, None), _difference(one.marginal, pair.b.unit or pair.b.axis)
        if (line := one.b or one.a) and not all(map(is_empty, terms)):
            edited = one.a and one.b and one.a.source != one.b.source
            state = "new" if one.a is None else "gone" if one.b is None else "edited" * bool(edited)
            rows.append((str(line.place), cut(line.source or "", LONGEST), *terms, state))
    title = f"Lines that changed: {label(pair.b)}"
    return make_table("changed-lines", title, columns, rows[:MOST_LINES])


def _difference(term: Change, unit: str | None) -> Figure:
    if not (term.difference and term.verdict in ("slower", "faster")):
        return UNKNOWN
    return cells.added(term.difference, unit)
