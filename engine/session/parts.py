"""What a dissection found: some steps or calls, cut into pieces by line, module and operator."""

from collections.abc import Sequence

from ..probe.inspectors.recording import Shapes
from .lines import LineSite
from .spec import Record

WHOLE = 10**6  # shares are in parts of this, which keeps them short


class ModuleSite(Record, frozen=True, kw_only=True):
    """A module, as called from one other."""

    name: str
    kind: str | None = None  # its class
    caller: int | None = None  # an earlier one of the same dissection


class OperatorSite(Record, frozen=True, kw_only=True):
    """An operator, with one set of shapes."""

    name: str
    shapes: Shapes = ()
    # In each call, of matrix products, convolutions and attention. None if it has some that could
    # not be counted.
    flops: float | None = 0.0


class Piece(Record, frozen=True, kw_only=True, array_like=True):
    """The time that has one line, module and operator. Numbers are places in the dissection."""

    site: int | None  # the line that it counts towards
    ran_at: int | None  # the line that was running, such as the one that calls `backward`
    module: int | None
    operator: int | None  # None for Python's own time, and for operators too small to list
    backward: bool
    calls: float  # of the operator, in a step. A fused kernel's are shared among its pieces
    shares: tuple[int, ...]  # of each step, without the cost of looking


class Dissection(Record, frozen=True, kw_only=True):
    sites: tuple[LineSite, ...] = ()
    modules: tuple[ModuleSite, ...] = ()
    operators: tuple[OperatorSite, ...] = ()
    pieces: tuple[Piece, ...] = ()
    # By name, the bytes that a module and its children keep for the backward pass.
    saved: dict[str, int] | None = None
    eager: dict[int, float] = {}  # by site, the JAX programs that it runs outside the user's `jit`
    precision: str | None = None  # of the matrix products
    overlap: float = 1.0  # times their shares, that operators run while the host is at work
    ceilings: dict[str, float] = {}  # the device's best rates, if they were known beforehand
    problem: str | None = None  # why it has no pieces, or no operators
    caveat: str | None = None

    def is_whole(self) -> bool:
        """Whether every place exists, as it may not in a damaged file."""
        return (
            callers_come_first(self.sites)
            and callers_come_first(self.modules)
            and all(0 <= site < len(self.sites) for site in self.eager)
            and all(map(self._fits, self.pieces))
        )

    def _fits(self, piece: Piece) -> bool:
        places = piece.site, piece.ran_at, piece.module, piece.operator
        tables = zip(places, (self.sites, self.sites, self.modules, self.operators), strict=True)
        return (
            len(piece.shares) == len(self.pieces[0].shares) > 0
            and 0 <= min(piece.shares) <= max(piece.shares) <= WHOLE
            and all(at is None or 0 <= at < len(table) for at, table in tables)
        )


def callers_come_first(sites: Sequence[LineSite | ModuleSite]) -> bool:
    return all(site.caller is None or 0 <= site.caller < at for at, site in enumerate(sites))
