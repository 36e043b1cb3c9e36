"""What analysis says about the relations that a study declares."""

from dataclasses import dataclass, field

from ...session.spec import Number, Params
from ...stats.estimate import Estimate
from ..series import Fit


@dataclass(frozen=True)
class Part:
    case: str
    count: float
    seconds: Estimate | None  # its count times its own time
    share: float | None  # of the total
    params: Params = field(default_factory=dict)
    note: str | None = None  # why the time is unknown, or that it is interpolated


@dataclass(frozen=True)
class Budget:
    """One budget at one size."""

    name: str
    params: Params
    size: Number | None
    total: Estimate | None
    parts: tuple[Part, ...]
    remainder: Estimate | None  # signed
    remainder_share: float | None
    memos: tuple[Part, ...] = ()
    unexplained: bool = False  # the remainder is beyond noise and too large to ignore
    disturbed: bool = False  # it would be, but a busy machine accounts for it
    back_to_back: bool = False  # some of its times are, since they have a device to wait for
    note: str | None = None  # why the remainder is unknown


@dataclass(frozen=True)
class BudgetTerms:
    """The fixed and marginal terms of a budget's total, parts and remainder, in that order.

    A part's terms include its count. The remainder's are signed.
    """

    name: str
    params: Params
    unit: str | None
    lines: tuple[tuple[str, Fit | None], ...]


@dataclass(frozen=True)
class ModelCheck:
    config: dict[str, Number]
    predicted: Estimate | None
    extrapolated: bool = False
    measured: Estimate | None = None
    error: Estimate | None = None  # predicted ÷ measured − 1


@dataclass(frozen=True)
class Model:
    """A sum of fits over different axes."""

    name: str
    params: Params
    axes: tuple[str, ...]
    terms: tuple[tuple[int, float], ...]  # series and count
    formula: str | None  # None until every term has a fit
    checks: tuple[ModelCheck, ...] = ()


@dataclass(frozen=True)
class Ratio:
    """One expected ratio at one size."""

    name: str
    params: Params
    size: Number | None
    expected: float
    measured: Estimate | None
    holds: bool | None  # None while unmeasured, or too noisy to say
