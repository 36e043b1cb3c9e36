"""One finding for each relation that fails, at the size where it matters most."""

from collections.abc import Sequence

from ...session.spec import BudgetSpec, DerivedSpec, Number, RatioSpec
from ...units import format_number, format_seconds
from ..estimate import Estimate, weighted_sum
from ..finding import Finding
from ..series import Fit, Series
from .budgets import is_unexplained
from .results import Budget, Model, Ratio
from .sums import counted, excludes, leading, place, spell

# One term of a remainder is named as its nature only if it gives most of it.
MOST = 0.7


def budget_finding(
    spec: BudgetSpec,
    budgets: Sequence[Budget],
    remainder_fit: Fit | None,
    series: Sequence[Series],
    at: Number | None,
) -> Finding | None:
    failing = [budget for budget in budgets if budget.unexplained]
    if not failing:
        return None
    worst = max(failing, key=lambda budget: (budget.size == at, abs(budget.remainder_share or 0)))
    assert worst.remainder is not None and worst.total is not None
    total = series[spec.total]
    work = next(point.work for point in total.points if point.size == worst.size)
    message = (
        _gap("the parts", worst.remainder, worst.total)
        + _where(total.axis, worst.size, len(failing), len(budgets))
        + _nature(remainder_fit, worst.remainder, work, total.unit or total.axis)
    )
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
    message = _gap("the model's terms", remainder, measured) + (f" at {where}" if where else "")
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
        f"not the expected {spec.ratio:g}×"
        + _where(lead.axis if lead else None, size, len(broken), len(ratios))
    )
    slower = found.value > spec.ratio
    # Caches can only explain a shortfall in speed.
    if spec.code == "cache-pressure" and slower:
        next_step = (
            "A layer timed alone keeps its weights in cache, so trust the time in turn; "
            "to cut it, use smaller weights or do more work for each pass over them."
        )
        return Finding(spec.code, spec.name, message, next_step, spec.measured[0].series, size)
    next_step = (
        f"Find what {spell(measured if slower else against)} does that the other does not: "
        "their fixed and marginal terms show whether it is paid per call or per unit."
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
        return ""
    if failing == 1:
        return f" at {place(axis, size)}"
    extent = "every size is" if failing == sizes else f"{failing} of {sizes} sizes are"
    return f" at {place(axis, size)}; {extent} off"


def _nature(fit: Fit | None, remainder: Estimate, work: float | None, unit: str | None) -> str:
    """Whether the remainder is paid per call or per unit, if just one of them accounts for it."""
    if fit is None or fit.shape != "linear" or not fit.fixed or not fit.marginal or work is None:
        return ""
    fixed, growing = fit.fixed.value / remainder.value, fit.marginal.value * work / remainder.value
    if MOST < fixed < 2 - MOST and excludes(fit.fixed, 0):
        return f"; the gap is a fixed {format_seconds(abs(fit.fixed.value))} a call"
    if MOST < growing < 2 - MOST and excludes(fit.marginal, 0):
        return f"; the gap grows by {format_seconds(abs(fit.marginal.value))} per {unit}"
    return ""
