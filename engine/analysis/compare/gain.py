"""By how much one version of a script is faster than another that it took turns with."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...session.spec import PointSpec, SeriesSpec
from ...stats.estimate import Estimate
from ..steps.points import turns_of, watched_series
from ..steps.tally import RunTally
from .paired import differ_between_steps, paired_changes

MATTERS = 0.03  # a smaller gain is not worth a change to the script
_STEP = SeriesSpec(case="step", points=(PointSpec(size=None, work=None),))


@dataclass(frozen=True)
class Gain:
    factor: Estimate  # with both bounds
    before: float  # seconds for each step
    after: float

    @property
    def is_faster(self) -> bool:
        return self.factor.value > 1 + MATTERS and (self.factor.low or 0) > 1

    @property
    def is_slower(self) -> bool:
        return self.factor.value < 1 - MATTERS and (self.factor.high or 1) < 1

    @property
    def is_none(self) -> bool:
        """Whether it is surely no more than twice what matters."""
        return self.factor.value <= 1 + MATTERS and (self.factor.high or 2) <= 1 + 2 * MATTERS


def gain_of(a: Sequence[RunTally], b: Sequence[RunTally], between: bool) -> Gain | None:
    """`between` adds what comes between the steps, which needs as many steps of both."""
    series = [watched_series(_STEP, runs, {}, False, between)[0] for runs in (a, b)]
    points = series[0].points[0], series[1].points[0]
    found = paired_changes(series[0], series[1], (turns_of(a), turns_of(b)), MATTERS).times.get(
        None
    )
    if not (found and found.a and found.b and found.ratio and found.a.value and found.b.value):
        return None
    # What is the same in both is left out of the comparison, but lowers the gain.
    rest = points[0].occasional
    both = rest.value if rest and not differ_between_steps(points, MATTERS) else 0.0
    before, ratio = found.a.value, found.ratio

    def factor(share: float | None) -> float:
        return (before + both) / (max(share or 0.0, ratio.value / 2) * before + both)

    gain = Estimate(factor(ratio.value), factor(ratio.high), factor(ratio.low))
    return Gain(gain, before + both, found.b.value + both)
