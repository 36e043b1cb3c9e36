"""What analysis says about a study's knobs."""

from dataclasses import dataclass

from ...session.spec import Number, Params
from ...stats.estimate import Estimate
from ..series import Point


@dataclass(frozen=True)
class Trial:
    """One configuration at one size."""

    series: int
    knobs: Params  # every knob's value
    moved: Params  # those that differ from their reference
    point: Point
    change: Estimate | None  # time ÷ the reference's time − 1; None for the reference itself
    wrong: bool = False  # this configuration computed a wrong result, here or at another size
    against_defaults: Estimate | None = None  # time ÷ the defaults' time − 1

    @property
    def seconds(self) -> Estimate | None:
        """The time, if it may be ranked and predicted from."""
        seconds = self.point.cost
        if self.wrong or self.point.error or seconds is None or seconds.value <= 0:
            return None
        return seconds


@dataclass(frozen=True)
class Tuning:
    """All configurations of one case, at one choice of variants and one size."""

    case: str
    params: Params  # the variants
    size: Number | None
    trials: tuple[Trial, ...]  # the reference, then single knobs, then corners
    best: Trial | None  # the fastest that computed the right result
    beats_reference: bool | None  # beyond noise; None where the reference has no time
    exports: tuple[str, ...]  # shell lines that select `best`
    variables: tuple[str, ...] = ()  # that the knobs export
    defaults: Point | None = None  # the case NAME_defaults, at the same variants and size
    beats_defaults: bool | None = None  # beyond noise; None where either has no time

    @property
    def advice(self) -> tuple[str, ...]:
        """Shell lines to use: `exports`, unless they are no gain over setting nothing."""
        if self.beats_defaults is not False:
            return self.exports
        return (f"unset {' '.join(self.variables)}",) if self.variables else ()


@dataclass(frozen=True)
class Interaction:
    """A corner, where several knobs move at once, against what its knobs do alone."""

    case: str
    params: Params  # variants and knobs
    size: Number | None
    measured: Estimate | None
    predicted: Estimate | None  # the reference × the product of the single-knob ratios
    residual: Estimate | None  # measured ÷ predicted − 1
    series: int
    moved: Params
    significant: bool = False  # beyond noise, and large enough to matter
