"""The changes in one series, from the turns that its two sides took.

The two turns of a round met the same machine, so their difference holds none of its changes of
speed. What lasts as long as a process, such as its memory layout, remains, and shows between pairs
of processes. The usual fit says which weighted sum of the sizes' times each term is. The same
weights serve both sides, so two fits that choose different regimes cannot look like a change.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from ...session.spec import Number
from ...session.steps import PHASES
from ...stats.arrays import Floats
from ...stats.estimate import Estimate, half_width
from ...stats.jackknife import Jackknife
from ...stats.lines import FittedTerm
from ...stats.rounds import Table, in_pairs
from ...stats.stalls import Recurrence, Recurring
from ..scaling.model import MINOR_SHARE, gather, solve
from ..series import Point, Series
from ..tally import CALLS, PACE, SECONDS, Column, SeriesTally, table_of
from .results import UNCLEAR, Change, Pair
from .verdict import RERUN_SHARE, verdict_of

LEAST_PAIRS = 3  # of processes; fewer cannot show how much one pair differs from the next
LEAST_ROUNDS = 2  # one shows no scatter
AGREE = 1.3  # 95% half-widths, which makes about 99%
SHARPER = 0.7  # always taking the narrower of two like intervals would make both too narrow
MOVED_DOUBT = 0.15  # of a time that is known only from a few inspected steps


@dataclass(frozen=True)
class _Turns:
    """Both estimates of the sizes' times, whose columns are A's and then B's."""

    means: Jackknife
    paces: Jackknife
    doubts: Floats  # half-widths that no round shows
    pairs: int


def paired_changes(
    a: Series, b: Series, tallies: tuple[SeriesTally, SeriesTally], threshold: float
) -> Pair:
    timed = {point.size for point in b.points if point.cost and not point.error}
    columns = {
        point.size: (_turns(first), _turns(second))
        for point in a.points
        if point.size in timed and not point.error
        if (first := tallies[0].column(point.size)) and (second := tallies[1].column(point.size))
    }
    columns = {size: both for size, both in columns.items() if _shared(*both) >= LEAST_ROUNDS}
    if not columns:
        return Pair(a, b, UNCLEAR, UNCLEAR, {}, process_pairs=0)
    stride, points = max(each.stride for each in tallies), _by_size(a, b)
    largest = next(reversed(columns))
    phases = _phases(columns[largest], points[largest], stride, threshold)
    columns = {at: _with_occasional(both, points[at], threshold) for at, both in columns.items()}
    turns = _estimate(list(columns.values()), stride)
    each_size = dict(zip(columns, np.eye(len(columns)), strict=True))
    times = {size: _change(turns, weights, threshold) for size, weights in each_size.items()}
    data = gather(_between(point, times[point.size]) for point in a.points if point.size in times)
    if data is None:
        return Pair(a, b, UNCLEAR, UNCLEAR, times, process_pairs=turns.pairs, phases=phases)

    def term(fitted: FittedTerm | None, whole: float) -> Change:
        if fitted is None:
            return UNCLEAR
        weights = fitted.gradient @ np.array([each_size[size] for size in data.sizes])
        found = _change(turns, weights, threshold, MINOR_SHARE * float(whole))
        # All of it, on both sides, may be less than a change that would matter.
        slight = max(one.value for one in (found.a, found.b) if one) < threshold * whole
        return replace(found, verdict="same") if slight and found.verdict != "unclear" else found

    solution = solve(data)
    fixed = term(solution.fixed, data.costs[0])
    marginal = term(solution.marginal, data.costs[-1] / data.work[-1])
    return Pair(a, b, fixed, marginal, times, process_pairs=turns.pairs, phases=phases)


def _by_size(a: Series, b: Series) -> dict[Number | None, tuple[Point, Point]]:
    others = {point.size: point for point in b.points}
    return {point.size: (point, others[point.size]) for point in a.points if point.size in others}


def _with_occasional(
    columns: tuple[Column, Column], points: tuple[Point, Point], threshold: float
) -> tuple[Column, Column]:
    """What only some of a script's steps pay is known far less well than a step. It would hide
    every small change, so it is added only where it differs enough to matter."""
    a, b = (point.occasional for point in points)
    if (
        not (a and b and points[0].cost)
        or abs(b.value - a.value) <= threshold * points[0].cost.value
    ):
        return columns

    def added(column: Column, cost: Estimate) -> Column:
        cells = column.cells.copy()
        cells[:, SECONDS] += cost.value * cells[:, CALLS]
        cells[:, PACE] += cost.value
        known = Recurring(1.0, cost, cost, None, 0, in_step=False)
        return replace(
            column, cells=cells, recurrence=Recurrence((*column.recurrence.costs, known))
        )

    return added(columns[0], a), added(columns[1], b)


def _phases(
    columns: tuple[Column, Column], points: tuple[Point, Point], stride: int, threshold: float
) -> dict[str, Change]:
    """The hooks' times, and what the inspection has moved from the rest of a step to its role."""

    def of_phase(column: Column, point: Point, name: str) -> tuple[Column, float]:
        calls, seconds = column.cells[:, CALLS], column.cells[:, SECONDS + 1 + PHASES.index(name)]
        moved = point.moved.get(name, 0.0)
        # What has left a phase is taken from each turn in proportion, so none falls below zero.
        less = max(0.0, 1 + moved * calls.sum() / (seconds.sum() or 1.0))
        seconds = seconds + moved * calls if moved > 0 else seconds * less
        cells = np.column_stack([calls, np.full(len(calls), np.nan), seconds])
        return replace(column, cells=cells, recurrence=Recurrence()), MOVED_DOUBT * abs(moved)

    found, whole = {}, points[0].cost.value if points[0].cost else 0.0
    for name in (name for name in PHASES if all(name in point.phases for point in points)):
        (a, before), (b, after) = (
            of_phase(*each, name) for each in zip(columns, points, strict=True)
        )
        turns = replace(_estimate([(a, b)], stride), doubts=np.array([before, after]))
        found[name] = _change(turns, np.ones(1), threshold, MINOR_SHARE * whole)
    return found


def _turns(column: Column) -> Column:
    """Without each process's first visit, which set the point up and was no turn. A pace gets the
    share of recurring costs that the seconds have."""
    processes = [key[0] for key in column.keys]
    kept = [at for at in range(1, len(processes)) if processes[at] == processes[at - 1]]
    cells = column.cells[kept]
    cells[:, PACE] += sum(each.per_call.value for each in column.recurrence.costs)
    return replace(column, keys=[column.keys[at] for at in kept], cells=cells)


def _shared(a: Column, b: Column) -> int:
    return len({key[:2] for key in a.keys} & {key[:2] for key in b.keys})


def _estimate(columns: list[tuple[Column, Column]], stride: int) -> _Turns:
    ordered = [both[side] for side in (0, 1) for both in columns]
    whole = table_of(ordered, stride)
    a, b = (
        Table(whole.calls[:, at], whole.means[:, at], whole.paces[:, at], whole.processes)
        for at in (slice(len(columns)), slice(len(columns), None))
    )
    doubts = np.array([_doubt(both[side], both[1 - side]) for side in (0, 1) for both in columns])
    paired = ((a.calls > 0) & (b.calls > 0)).any(axis=1)
    pairs = len(set(whole.processes[paired].tolist()))
    return _Turns(in_pairs(a, b, by_pace=False), in_pairs(a, b, by_pace=True), doubts, pairs)


def _doubt(column: Column, other: Column) -> float:
    """Stalls that one side alone has may yet prove to recur, and no usual call shows them."""
    costs = (half_width(each.per_call) or 0.0 for each in column.recurrence.costs)
    theirs = other.unnamed + sum(each.per_call.value for each in other.recurrence.costs)
    return math.hypot(*costs, max(0.0, column.unnamed - theirs))


def _between(point: Point, change: Change) -> Point:
    """Halfway from A to B, so that a bend in either shows."""
    if not (change.a and change.b and change.ratio):
        return replace(point, cost=None)
    value = math.sqrt(change.a.value * change.b.value)
    margin = min((half_width(change.ratio) or 0.0) / (change.ratio.value or 1.0) / 2, 0.5)
    return replace(point, cost=Estimate(value, value * (1 - margin), value * (1 + margin)))


def _change(turns: _Turns, weights: Floats, threshold: float, least: float = 0.0) -> Change:
    """Of a weighted sum of the sizes' times. One under `least` is judged as if it were that large,
    since it is then the small difference of larger numbers."""
    by_mean, by_pace = (
        _judged(turns, found, weights, threshold, least) for found in (turns.means, turns.paces)
    )
    # The usual calls are the sharper measure, but blind to a change in only some of the calls.
    (blunt, width), (sharp, narrower) = (_relative(each, least) for each in (by_mean, by_pace))
    if narrower < SHARPER * width and abs(sharp - blunt) < AGREE * width:
        return replace(by_pace, by_fastest=by_pace.verdict != by_mean.verdict)
    return by_mean


def _relative(change: Change, least: float) -> tuple[float, float]:
    """The difference and its half-width, as shares of A."""
    assert change.a and change.difference
    scale = max(change.a.value, least) or 1.0
    return change.difference.value / scale, (half_width(change.difference) or 0.0) / scale


def _judged(
    turns: _Turns, found: Jackknife, weights: Floats, threshold: float, least: float
) -> Change:
    before, after = (float(weights @ each) for each in np.hsplit(found.means, 2))

    def width_of(factor: float) -> float:
        """Of B − factor × A."""
        contrast = np.concatenate([-factor * weights, weights])
        unseen = np.hypot(turns.doubts, RERUN_SHARE * found.means * (turns.pairs < LEAST_PAIRS))
        return math.hypot(found.widths(contrast[:, None])[0], np.linalg.norm(contrast * unseen))

    width, quotient = width_of(1.0), None
    alone = found.widths(np.concatenate([weights, 0 * weights])[:, None])[0]  # A's own half-width
    difference = Estimate(after - before, after - before - width, after - before + width)
    if before > (min(width / 2, alone) if least else 0.0):
        # The speed that both sides met scales their difference, and cancels in their ratio.
        factor, margin = after / before, width_of(after / before) / before
        quotient = Estimate(factor, max(0.0, factor - margin), factor + margin)
    verdict = verdict_of(difference, threshold * max(min(before, after), least))
    first, second = (Estimate(max(value, 0.0)) for value in (before, after))
    return Change(verdict, first, second, quotient, difference)
