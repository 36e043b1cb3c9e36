"""Every relation that a study declares, against what has been measured so far."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ...session.spec import BudgetSpec, Number, RatioSpec, StudySpec
from ...stats.estimate import Estimate, ratio
from ..finding import Finding
from ..series import Series
from .budgets import balance, budget_terms
from .findings import budget_finding, model_finding, ratio_finding
from .models import compose, derive, model_axes
from .results import Budget, BudgetTerms, Model, Ratio
from .sums import add_at, counted, excludes, leading, merge

# In tolerances. A ratio whose interval reaches further may well be broken, so it is left unclear.
WIDEST_HOLDING = 2

MINOR_SHARE = 0.05  # making such a part free would gain less than the default precision
OVERHEAD_CODES = ("fixed-cost-dominates", "sublinear")
SHAPE_CODES = (*OVERHEAD_CODES, "not-linear", "non-monotonic", "drift", "noisy")


@dataclass(frozen=True)
class Relations:
    derived: tuple[Series, ...]
    budgets: tuple[Budget, ...]
    budget_terms: tuple[BudgetTerms, ...]
    models: tuple[Model, ...]
    ratios: tuple[Ratio, ...]
    findings: tuple[Finding, ...]
    muted: frozenset[tuple[int, str]]  # series and code of findings not worth showing


def relate(study: StudySpec, series: Sequence[Series], at: Number | None) -> Relations:
    """`series` are the study's own, in order, and `at` is the size that matters."""
    findings: list[Finding | None] = []

    budgets, all_terms = [], []
    for budget in study.budgets:
        balanced, terms = balance(budget, series), budget_terms(budget, series)
        budgets.append(balanced)
        all_terms += [terms] if terms else []
        remainder_fit = terms.lines[-1][1] if terms else None
        findings.append(budget_finding(budget, balanced, remainder_fit, series, at))

    derived, models = [], []
    for sum_ in study.derived:
        several_axes = len(model_axes(sum_, series)) > 1
        if not several_axes:
            derived.append(derive(sum_, series))
        if several_axes or sum_.at or sum_.totals:
            models.append(compose(sum_, series))
            findings.append(model_finding(sum_, models[-1], series))

    ratios = []
    for expected in study.ratios:
        checked = check_ratio(expected, series)
        ratios += checked
        findings.append(ratio_finding(expected, checked, series, at))

    return Relations(
        tuple(derived),
        tuple(budget for balanced in budgets for budget in balanced),
        tuple(all_terms),
        tuple(models),
        tuple(ratios),
        tuple(_saying_which(finding, series) for finding in findings if finding is not None),
        beside_the_point(study, series, budgets, at),
    )


def _saying_which(finding: Finding, series: Sequence[Series]) -> Finding:
    if any(one.timed_both_ways for one in series):
        return replace(finding, message=f"{finding.message} These are times back to back.")
    return finding


def check_ratio(spec: RatioSpec, series: Sequence[Series]) -> list[Ratio]:
    """The ratio at each size of its first case that has sizes."""
    measured, against = counted(spec.measured, series), counted(spec.against, series)
    lead = leading([*measured, *against])
    axis = None if lead is None else lead.axis
    ratios = []
    for size in [None] if lead is None else [point.size for point in lead.points]:
        above, below = add_at(measured, axis, size).seconds, add_at(against, axis, size).seconds
        found = None if above is None or below is None or below.value <= 0 else ratio(above, below)
        ratios.append(Ratio(spec.name, spec.params, size, spec.ratio, found, _holds(spec, found)))
    return ratios


def _holds(spec: RatioSpec, found: Estimate | None) -> bool | None:
    if found is None or found.low is None or found.high is None:
        return None
    allowed = spec.tolerance * spec.ratio
    if abs(found.value - spec.ratio) > allowed:
        return False if excludes(found, spec.ratio) else None
    reach = max(found.high - spec.ratio, spec.ratio - found.low)
    return True if reach <= WIDEST_HOLDING * allowed else None


def beside_the_point(
    study: StudySpec,
    series: Sequence[Series],
    balanced: Sequence[Sequence[Budget]],
    at: Number | None,
) -> frozenset[tuple[int, str]]:
    """Pairs of series and code. `balanced` holds each of the study's budgets at all its sizes."""
    minor: set[int] = set()
    major = {spec.total for spec in study.budgets}
    for spec, budgets in zip(study.budgets, balanced, strict=True):
        for index, share in _shares(spec, budgets, at):
            (minor if share is not None and abs(share) < MINOR_SHARE else major).add(index)
    # A model's total sweeps one axis, so its "fixed cost" is mostly the work along the others.
    totals = [i for sum_ in study.derived if len(model_axes(sum_, series)) > 1 for i in sum_.totals]
    return frozenset(
        [(index, code) for index in minor - major for code in SHAPE_CODES]
        + [(index, code) for index in totals for code in OVERHEAD_CODES]
    )


def _shares(
    spec: BudgetSpec, budgets: Sequence[Budget], at: Number | None
) -> Iterator[tuple[int, float | None]]:
    """Each line's share of the total at the size that matters."""
    measured = [budget for budget in budgets if budget.total is not None]
    if not measured:
        return
    budget = measured[-1] if at is None else min(measured, key=lambda b: abs((b.size or 0) - at))
    lines = (*merge(spec.parts), *merge(spec.memos))
    for (index, _), part in zip(lines, (*budget.parts, *budget.memos), strict=True):
        yield index, part.share
