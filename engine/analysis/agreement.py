"""What a series' points say together about whether it computes what its reference does."""

from collections.abc import Iterable, Iterator

from ..session.spec import Agreement, KnobSpec
from .finding import Finding
from .series import Series

CODE = "outputs-differ"
_ORDER = ("identical", "close", "unchecked", "different")


def worst(found: Iterable[Agreement]) -> Agreement | None:
    """Of those that differ, the first."""

    def rank(one: Agreement) -> tuple[int, float]:
        return _ORDER.index(one.verdict), (one.error or 0) * (one.verdict == "close")

    return max(found, key=rank, default=None)


def agreement_of(series: Series) -> Agreement | None:
    """A size that could not be checked says nothing against those that could."""
    every = [point.agreement for point in series.points if point.agreement]
    return worst(one for one in every if one.verdict != "unchecked") or worst(every)


def differs(series: Series, knobs: Iterable[KnobSpec]) -> bool:
    """And no knob that it has moved says that it would."""
    own = (one for one in knobs if one.case == series.case and one.changes_result)
    meant = any(series.params.get(one.name) != one.reference for one in own)
    return (
        (found := agreement_of(series)) is not None and found.verdict == "different" and not meant
    )


def agreement_findings(
    index: int, series: Series, knobs: Iterable[KnobSpec], is_side: bool
) -> Iterator[Finding]:
    """A side of `ab` is checked against the other side, whatever its knobs."""
    if not differs(series, () if is_side else knobs):
        return
    found = agreement_of(series)
    assert found
    size = next(point.size for point in series.points if point.agreement is found)
    message = f"It does not compute what the reference does: {found.reason}."
    step = "Fix it, or declare the knob with changes_result=True. Until then it is not ranked."
    if is_side:
        message = f"B does not compute what A does: {found.reason}."
        step = "If that is not meant, fix it before you trust the times."
    yield Finding(CODE, series.case, message, step, index, size)
