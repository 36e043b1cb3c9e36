"""Budgets, composed models and expected ratios."""

from collections.abc import Iterable
from dataclasses import replace

from ...engine.analysis.relations.results import Budget, BudgetTerms, Model, Part
from ...engine.analysis.report import Report
from ..text import format_label, format_sizes
from . import cells
from .blocks import Column, Note, Row, Table, make_table, number
from .cells import UNKNOWN, Cell
from .names import at_size, grouped_notes
from .view_blocks import Span

BAR_WIDTH = 20  # one cell for each 5% of the total
_HOLDS = {True: "holds", False: "broken", None: "unclear"}


def budget(one: Budget) -> Table:
    """One budget at one size. The bar of a negative remainder is drawn with minus signs."""
    columns = [
        Column("part"),
        number("count", sparse=True),
        number("time"),
        number("share", ranks=True),
        Column("", priority=1, sparse=True, drawn=True),
    ]
    left = one.remainder_share
    rows = [
        *(_part_row(part) for part in one.parts),
        Row(
            ("remainder", "", cells.time(one.remainder), cells.share(left), _bar(left, "░")),
            role="remainder",
            tone="warning" if one.unexplained else "plain",
            bar=(left or 0.0,),
        ),
        Row(("measured total", "", cells.time(one.total), "", ""), role="total"),
        *(_part_row(memo, memo=True) for memo in one.memos),
    ]
    notes: list[Note | str] = ["Memo lines are not in the sum."] if one.memos else []
    parts = ((format_label(p.case, p.params), p.note) for p in (*one.parts, *one.memos))
    places = [at for at, row in enumerate(rows) if row.role in ("item", "memo")]
    notes += (Note(n.text, tuple(places[at] for at in n.rows)) for n in grouped_notes(parts))
    if one.note:
        notes.append(f"No remainder: {one.note}")
    if one.back_to_back:
        notes.append("These are times back to back, without a wait after each call.")
    title = at_size(f"Budget: {format_label(one.name, one.params)}", one.size)
    return make_table("budget", title, columns, rows, notes)


def _part_row(part: Part, memo: bool = False) -> Row:
    name = format_label(part.case, part.params)
    count = "" if part.count == 1 else cells.count(part.count).marked(after=" ×")
    figures = count, cells.time(part.seconds), cells.share(part.share)
    if memo:
        return Row((f"memo: {name}", *figures, ""), role="memo")
    return Row((name, *figures, _bar(part.share, "█")), bar=(part.share or 0.0,))


def _bar(share: float | None, block: str) -> str:
    if share is None or share != share:
        return ""
    return (block if share > 0 else "-") * round(min(abs(share), 1.0) * BAR_WIDTH)


def budgets(report: Report) -> list[Table]:
    """Each budget at its most telling size, then over all its sizes where it has several."""
    tables = []
    for name, sizes in by_name(report.budgets).items():
        tables.append(budget(_most_telling(sizes, report.spec.options.at)))
        if len(sizes) > 1:
            tables.append(_over_sizes(name, sizes))
    return tables


def telling_budgets(report: Report) -> list[Table]:
    """Each budget at its most telling size alone."""
    at = report.spec.options.at
    return [budget(_most_telling(sizes, at)) for sizes in by_name(report.budgets).values()]


def by_name(every: Iterable[Budget]) -> dict[str, list[Budget]]:
    """Each budget, at all its sizes."""
    groups: dict[str, list[Budget]] = {}
    for one in every:
        groups.setdefault(format_label(one.name, one.params), []).append(one)
    return groups


def _most_telling(sizes: list[Budget], at: float | None) -> Budget:
    """The nearest to `--at`, else the least explained if any is unexplained, else the largest."""
    closed = [one for one in sizes if one.remainder] or sizes
    if at is not None:
        return min(closed, key=lambda one: abs((one.size or 0) - at))
    unexplained = [one for one in closed if one.unexplained]
    return max(unexplained, key=lambda one: abs(one.remainder_share or 0), default=closed[-1])


def _over_sizes(name: str, sizes: list[Budget]) -> Table:
    columns = [number("size"), number("measured total"), number("remainder")]
    rows = []
    for one in sizes:
        times, left = map(cells.time, (one.total, one.remainder)), one.remainder_share
        rows.append(Row((cells.size(one.size), *times, cells.share(left)), bar=(left or 0.0,)))
    title = f"Budget: {name}, at every size"
    return make_table("budget-sizes", title, [*columns, number("share", ranks=True)], rows)


def budget_terms(report: Report) -> list[Table]:
    return [_terms(one) for one in report.budget_terms]


def _terms(one: BudgetTerms) -> Table:
    columns = [Column("line"), number("fixed"), number("marginal")]
    rows = [
        (name, cells.time(fit.fixed), cells.cost(fit.marginal, one.unit))
        if fit
        else (name, UNKNOWN, UNKNOWN)
        for name, fit in one.lines
    ]
    title = f"Budget: {format_label(one.name, one.params)}, in fixed and marginal terms"
    return make_table("budget-terms", title, columns, rows)


def models(report: Report) -> list[Table]:
    return [model(one) for one in report.models]


def model(one: Model) -> Table:
    columns = [
        Column("configuration"),
        number("predicted"),
        number("measured", sparse=True),
        number("error", sparse=True),
    ]
    rows = [
        (
            format_sizes(check.config) + " (extrapolated)" * check.extrapolated,
            cells.time(check.predicted),
            cells.time(check.measured),
            cells.change(check.error),
        )
        for check in one.checks
    ]
    title = f"Model: {format_label(one.name, one.params)}"
    formula = one.formula or "There is no formula until every term has a fit."
    return make_table("model", title, columns, rows, [formula])


def ratios(report: Report) -> Table:
    columns = [
        Column("expectation"),
        number("size", sparse=True),
        number("expected"),
        number("measured"),
        Column("verdict"),
    ]
    rows: list[list[Cell]] = [
        [
            format_label(one.name, one.params),
            cells.size(one.size),
            cells.plain(one.expected),
            cells.plain(one.measured),
            _HOLDS[one.holds] if one.measured else UNKNOWN,
        ]
        for one in report.ratios
    ]
    return make_table("ratios", "Expected ratios", columns, rows)


def waterfall(report: Report, budget: Budget) -> list[list[Span]]:
    """One bar for each part, starting where the last ended; then the remainder and the total."""
    shares = [max(part.share or 0.0, 0.0) for part in budget.parts]
    total = 1 / max(1.0, sum(shares))
    series = {(one.case, *one.params.items()): at for at, one in enumerate(report.series)}
    bars, end = [], 0.0
    for place, (part, share) in enumerate(zip(budget.parts, shares, strict=True)):
        start, end = end, end + share * total
        bars.append([Span(start, end, series=series.get((part.case, *part.params.items()), place))])
    rest = Span(end, total, "rest") if end <= total else Span(total, end, "excess")
    rest = replace(rest, tone="warning") if budget.unexplained else rest
    return [*bars, [rest] * bool(budget.remainder), [Span(0, total, "whole")] * bool(budget.total)]
