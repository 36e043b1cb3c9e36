"""What analysis says about the relations that a study declares."""

from dataclasses import dataclass, field

from ...session.spec import Number, Params
from ..estimate import Estimate
from ..series import Fit


@dataclass(frozen=True)
class Part:
    case: str
    count: float
    seconds: Estimate | None  # its count times its own time
    share: float | None  # of the total
    params: Params = field(default_factory=dict)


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


@dataclass(frozen=True)
class BudgetTerms:
    """The fixed and marginal terms of a budget's total, parts and remainder."""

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
    holds: bool | None
