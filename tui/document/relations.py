"""Budgets, composed models and expected ratios."""

from ...engine.analysis.relations.results import Budget, BudgetTerms, Model, Part
from ...engine.analysis.report import Report
from ...engine.units import format_number, format_size
from ..text import (
    UNKNOWN,
    format_change,
    format_cost,
    format_count,
    format_estimate,
    format_label,
    format_share,
    format_time,
)
from .names import at_size, grouped_notes
from .text_table import Column, Table, make_table, number

BAR_WIDTH = 20  # one cell for each 5% of the total


def budget(one: Budget) -> Table:
    """One budget at one size. The bar of a negative remainder is drawn with minus signs."""
    columns = [
        Column("part"),
        number("count", sparse=True),
        number("time"),
        number("share"),
        Column("", priority=1, sparse=True),
    ]
    rows = [
        *(_part_row(part) for part in one.parts),
        [
            "remainder",
            "",
            format_time(one.remainder),
            format_share(one.remainder_share),
            _bar(one.remainder_share, "░"),
        ],
        ["measured total", "", format_time(one.total), "", ""],
        *(_part_row(memo, memo=True) for memo in one.memos),
    ]
    notes = ["Memo lines are not in the sum."] if one.memos else []
    notes += grouped_notes(
        (format_label(part.case, part.params), part.note) for part in (*one.parts, *one.memos)
    )
    if one.note:
        notes.append(f"No remainder: {one.note}")
    title = at_size(f"Budget: {format_label(one.name, one.params)}", one.size)
    if one.back_to_back:
        notes.append("These are times back to back, without a wait after each call.")
    return make_table(title, columns, rows, notes)


def _part_row(part: Part, memo: bool = False) -> list[str]:
    return [
        ("memo: " if memo else "") + format_label(part.case, part.params),
        "" if part.count == 1 else f"{format_count(part.count)} ×",
        format_time(part.seconds),
        format_share(part.share),
        "" if memo else _bar(part.share, "█"),
    ]


def _bar(share: float | None, block: str) -> str:
    if share is None or share != share:
        return ""
    return (block if share > 0 else "-") * round(min(abs(share), 1.0) * BAR_WIDTH)


def budgets(report: Report) -> list[Table]:
    """Each budget at its most telling size, then over all its sizes where it has several."""
    tables = []
    for name, sizes in _by_name(report).items():
        tables.append(budget(_most_telling(sizes, report.spec.options.at)))
        if len(sizes) > 1:
            tables.append(_over_sizes(name, sizes))
    return tables


def telling_budgets(report: Report) -> list[Table]:
    """Each budget at its most telling size alone."""
    at = report.spec.options.at
    return [budget(_most_telling(sizes, at)) for sizes in _by_name(report).values()]


def _by_name(report: Report) -> dict[str, list[Budget]]:
    groups: dict[str, list[Budget]] = {}
    for one in report.budgets:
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
    columns = [number("size"), number("measured total"), number("remainder"), number("share")]
    rows = [
        [
            format_size(one.size),
            format_time(one.total),
            format_time(one.remainder),
            format_share(one.remainder_share),
        ]
        for one in sizes
    ]
    return make_table(f"Budget: {name}, at every size", columns, rows)


def budget_terms(report: Report) -> list[Table]:
    return [_terms(one) for one in report.budget_terms]


def _terms(one: BudgetTerms) -> Table:
    rows = [
        [name, format_time(fit.fixed), format_cost(fit.marginal, one.unit)]
        if fit
        else [name, UNKNOWN, UNKNOWN]
        for name, fit in one.lines
    ]
    title = f"Budget: {format_label(one.name, one.params)}, in fixed and marginal terms"
    return make_table(title, [Column("line"), number("fixed"), number("marginal")], rows)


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
        [
            " ".join(f"{axis}={format_size(size)}" for axis, size in check.config.items())
            + (" (extrapolated)" if check.extrapolated else ""),
            format_time(check.predicted),
            format_time(check.measured),
            format_change(check.error),
        ]
        for check in one.checks
    ]
    formula = one.formula or "There is no formula until every term has a fit."
    return make_table(f"Model: {format_label(one.name, one.params)}", columns, rows, [formula])


def ratios(report: Report) -> Table:
    columns = [
        Column("expectation"),
        number("size", sparse=True),
        number("expected"),
        number("measured"),
        Column("verdict"),
    ]
    rows = [
        [
            format_label(one.name, one.params),
            format_size(one.size),
            format_number(one.expected),
            format_estimate(one.measured),
            {True: "holds", False: "broken", None: "unclear" if one.measured else UNKNOWN}[
                one.holds
            ],
        ]
        for one in report.ratios
    ]
    return make_table("Expected ratios", columns, rows)
