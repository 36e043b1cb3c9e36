"""Converts between sizes and work. A session keeps only their values at the measured sizes."""

from collections.abc import Sequence

import numpy as np

from ..series import Knot
from .arrays import Floats

# Work may be a power of the size, a line in it, or exponential in it: (size, work) as logarithms.
LAWS = ((True, True), (False, False), (False, True))
TINY = 1e-300


def work_at(knots: Sequence[Knot], sizes: Floats) -> Floats:
    known_sizes, known_work = _known(knots)
    if (known_sizes == known_work).all():
        return sizes
    log_size, log_work = _law(known_sizes, known_work)
    return _convert(known_sizes, known_work, sizes, log_size, log_work)


def size_at(knots: Sequence[Knot], work: Floats) -> Floats | None:
    """None unless work rises with size."""
    known_sizes, known_work = _known(knots)
    if (np.diff(known_work) <= 0).any():
        return None
    log_size, log_work = _law(known_sizes, known_work)
    return _convert(known_work, known_sizes, work, log_work, log_size)


def _known(knots: Sequence[Knot]) -> tuple[Floats, Floats]:
    sizes, work = np.array(sorted((knot.size, knot.work) for knot in knots), dtype=float).T
    return sizes, work


def _law(sizes: Floats, work: Floats) -> tuple[bool, bool]:
    """The law by which the ends best predict the middle."""
    ends, middle = [0, -1], len(sizes) // 2

    def miss(law: tuple[bool, bool]) -> float:
        guess = _convert(sizes[ends], work[ends], sizes[middle : middle + 1], *law)[0]
        return round(abs(float(guess / work[middle]) - 1), 6)

    return min(LAWS, key=miss)


def _convert(xs: Floats, ys: Floats, x: Floats, log_x: bool, log_y: bool) -> Floats:
    """Straight between the known pairs and on beyond their ends, on the chosen scales."""
    if log_x:
        xs, x = np.log(xs), np.log(np.maximum(x, TINY))
    if log_y:
        ys = np.log(ys)
    left = (np.searchsorted(xs, x) - 1).clip(0, len(xs) - 2)
    y: Floats = ys[left] + (ys[left + 1] - ys[left]) * (x - xs[left]) / (xs[left + 1] - xs[left])
    with np.errstate(over="ignore"):
        return np.exp(y) if log_y else np.maximum(y, 0)
