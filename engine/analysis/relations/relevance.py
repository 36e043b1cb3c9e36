"""Findings about single series that a study's relations show to be beside the point."""

from collections.abc import Iterator, Sequence

from ...session.spec import BudgetSpec, Number, StudySpec
from ..series import Series
from .models import model_axes
from .results import Budget
from .sums import merge

MINOR_SHARE = 0.05  # making such a part free would gain less than the default precision
OVERHEAD_CODES = ("fixed-cost-dominates", "sublinear")
SHAPE_CODES = (*OVERHEAD_CODES, "not-linear", "non-monotonic", "drift", "noisy")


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
