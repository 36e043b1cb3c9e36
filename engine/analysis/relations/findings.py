"""One finding for each relation that fails, at the size where it matters most."""

from collections.abc import Sequence

from ...nouns import singular
from ...session.spec import BudgetSpec, DerivedSpec, Number, RatioSpec
from ...stats.estimate import Estimate, weighted_sum
from ...units import format_number, format_seconds
from ..finding import Finding
from ..series import Fit, Series
from .budgets import is_unexplained
from .results import Budget, Model, Ratio
from .sums import add_at, counted, excludes, fit_sum, leading, place, spell

# Shares of a gap: a smaller term is not worth naming, and with more left over the terms mislead.
LEAST_NAMED, MOST_UNNAMED = 0.1, 0.35


def budget_finding(
    spec: BudgetSpec,
    budgets: Sequence[Budget],
    remainder_fit: Fit | None,
    series: Sequence[Series],
    at: Number | None,
) -> Finding | None:
    failing = [budget for budget in budgets if budget.unexplained]
    failing = failing or [budget for budget in budgets if budget.disturbed]
    if not failing:
        return None
    worst = max(failing, key=lambda budget: (budget.size == at, abs(budget.remainder_share or 0)))
    assert worst.remainder is not None and worst.total is not None
    total = series[spec.total]
    message = _gap("The parts", worst.remainder, worst.total)
    message += _where(total.axis, worst.size, len(failing), len(budgets))
    if worst.disturbed:
        message += " Other processes held up some of these times."
        next_step = "Run again on an idle node or pinned cores before you trust this remainder."
        return Finding("contended", spec.name, message, next_step, spec.total, worst.size)
    message += _nature(remainder_fit, worst.remainder, total, worst.size)
    next_step = _gap_advice(worst.remainder, total)
    return Finding("unexplained-time", spec.name, message, next_step, spec.total, worst.size)


def model_finding(spec: DerivedSpec, model: Model, series: Sequence[Series]) -> Finding | None:
    failing = []
    for check in model.checks:
        if check.predicted is not None and check.measured is not None:
            remainder = weighted_sum([(1.0, check.measured), (-1.0, check.predicted)])
            if is_unexplained(remainder, check.measured):
                failing.append((remainder, check.measured, check))
    if not failing:
        return None
    remainder, measured, check = max(failing, key=lambda gap: abs(gap[0].value) / gap[1].value)
    where = " ".join(place(axis, size) for axis, size in check.config.items())
    message = _gap("The terms", remainder, measured) + (f" at {where}." if where else ".")
    next_step = (
        "Extend each term's sizes to this configuration: the prediction is extrapolated."
        if check.extrapolated
        else _gap_advice(remainder, series[spec.totals[0]])
    )
    return Finding("unexplained-time", spec.name, message, next_step, spec.totals[0])


def ratio_finding(
    spec: RatioSpec, ratios: Sequence[Ratio], series: Sequence[Series], at: Number | None
) -> Finding | None:
    broken = [(one.size, one.measured) for one in ratios if one.holds is False and one.measured]
    if not broken:
        return None
    size, found = max(broken, key=lambda one: (one[0] == at, _factor(one[1].value, spec.ratio)))
    measured, against = counted(spec.measured, series), counted(spec.against, series)
    lead = leading([*measured, *against])
    message = (
        f"{spell(measured)} takes {format_number(found.value)}× the time of {spell(against)}, "
        f"not the expected {spec.ratio:g}×{'' if size is None else ','}"
        + _where(lead.axis if lead else None, size, len(broken), len(ratios))
    )
    sides = [*measured, *((one, -spec.ratio * count) for one, count in against)]
    if lead and (gap := add_at(sides, lead.axis, size).seconds):
        message += _nature(fit_sum(sides, lead), gap, lead, size)
    slower = found.value > spec.ratio
    # Caches can only explain a shortfall in speed.
    if spec.code == "cache-pressure" and slower:
        next_step = (
            "A layer timed alone keeps its weights in cache, so trust the time in turn; "
            "to cut it, use smaller weights or do more work for each pass over them."
        )
        return Finding(spec.code, spec.name, message, next_step, spec.measured[0].series, size)
    next_step = (
        f"Find what {spell(measured if slower else against)} does that the other does not, "
        "and time that as a case of its own."
    )
    return Finding("variant-gap", spec.name, message, next_step, spec.measured[0].series, size)


def _factor(found: float, expected: float) -> float:
    """How many times off, in either direction."""
    return max(found / expected, expected / found) if found > 0 and expected > 0 else float("inf")


def _gap(subject: str, remainder: Estimate, total: Estimate) -> str:
    gap, whole = format_seconds(abs(remainder.value)), format_seconds(total.value)
    share = f"{abs(remainder.value) / total.value:.0%}"
    if remainder.value > 0:
        return f"{subject} leave {gap} of the measured {whole} unexplained ({share})"
    return f"{subject} exceed the measured {whole} by {gap} ({share})"


def _gap_advice(remainder: Estimate, total: Series) -> str:
    if remainder.value > 0:
        return (
            f"Add a case for what {total.case} does between the parts, "
            "or time them in sequence to see whether they are slower there than alone."
        )
    return (
        "Check the counts, and that no part contains another. If they are right, the parts "
        "overlap or fuse when run together, so time them in larger groups."
    )


def _where(axis: str | None, size: Number | None, failing: int, sizes: int) -> str:
    if size is None:
        return "."
    if sizes == 1:
        return f" at {place(axis, size)}."
    if failing == 1:
        return f" at {place(axis, size)}; no other size is surely off."
    extent = "every size is" if failing == sizes else f"{failing} of {sizes} sizes are"
    return f" at {place(axis, size)}; {extent} off."


def _nature(fit: Fit | None, gap: Estimate, lead: Series, size: Number | None) -> str:
    """The gap's terms that are sure and matter, provided that they account for it at this size."""
    work = next(point.work for point in lead.points if point.size == size)
    if fit is None or not fit.fixed or not fit.marginal or work is None or not gap.value:
        return ""
    unit = f"per {singular(lead.unit)}" if lead.unit else f"× {lead.axis}"
    named = [
        (share, f"{format_seconds(abs(term.value))} {words}")
        for term, amount, words in ((fit.fixed, 1.0, "fixed"), (fit.marginal, work, unit))
        if excludes(term, 0) and (share := term.value * amount / gap.value) > LEAST_NAMED
    ]
    if abs(sum(share for share, _ in named) - 1) > MOST_UNNAMED:
        return ""
    return f" The gap is {' and '.join(text for _, text in named)}."
