"""Which line and module have grown from one dissection of a job's step to another."""

import itertools
import math
from collections.abc import Callable, Sequence
from statistics import fmean, pstdev
from typing import TypeVar

from ...session.parts import WHOLE, Dissection, Piece
from ...session.steps import SourceLine

KeyT = TypeVar("KeyT")

IN_A_LINE, OF_THE_LINE = 0.04, 0.15  # of the step and of the line's own time


def what_grew(
    before: Sequence[Dissection], after: Sequence[Dissection], share: float
) -> tuple[SourceLine | None, str | None]:
    return _grown(before, after, _line_of, share), _grown(before, after, _module_of, share)


def _line_of(found: Dissection, piece: Piece) -> SourceLine | None:
    return (
        None if piece.site is None else (found.sites[piece.site].file, found.sites[piece.site].line)
    )


def _module_of(found: Dissection, piece: Piece) -> str | None:
    return None if piece.module is None else found.modules[piece.module].name


def _grown(
    before: Sequence[Dissection],
    after: Sequence[Dissection],
    key: Callable[[Dissection, Piece], KeyT | None],
    share: float,
) -> KeyT | None:
    """The line or module that explains most of a growth by that share of the longer step."""
    old, new = (_shares(each, key) for each in (before, after))
    if not (old and new):
        return None
    # Most parts have not changed, and their shares have all fallen by the same factor.
    factors = sorted(
        (fmean(new.get(name, [0])) / fmean(each), fmean(each))
        for name, each in old.items()
        if fmean(each)
    )
    weights = itertools.accumulate(weight for _, weight in factors)
    scale = min(1.0, next((f for (f, _), w in zip(factors, weights, strict=True) if w > 0.3), 1.0))
    growth = {
        name: fmean(each) - scale * fmean(old.get(name, [0]))
        for name, each in new.items()
        if name is not None
    }
    if not growth:
        return None
    name = max(growth, key=growth.__getitem__)
    had = old.get(name, [0.0])
    doubt = math.hypot(*(pstdev(each) / math.sqrt(len(each)) for each in (new[name], had)))
    least = max(IN_A_LINE, OF_THE_LINE * fmean(had), share / 2, 2.5 * doubt)
    return name if growth[name] > least else None


def _shares(
    found: Sequence[Dissection], key: Callable[[Dissection, Piece], KeyT | None]
) -> dict[KeyT | None, list[float]]:
    """In each inspected step, of the band that has had the most."""
    one = max(
        found, key=lambda each: len(each.pieces[0].shares) if each.pieces else 0, default=None
    )
    shares: dict[KeyT | None, list[float]] = {}
    for piece in one.pieces if one else ():
        known = shares.get(name := key(one, piece), [0.0] * len(piece.shares))  # type: ignore[arg-type]
        shares[name] = [a + b / WHOLE for a, b in zip(known, piece.shares, strict=True)]
    return shares
