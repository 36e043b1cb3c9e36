"""Finds the costs that most calls do not pay, and a long loop does."""

import math
import statistics
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from ...stats.estimate import Estimate, half_width
from ..series import Recurring
from .replicates import Z95, t95
from .visits import VERY_SLOW, Stall

KEPT = 128  # stalls of each magnitude, which bounds the cost of a long run
NEXT_GROUP, WIDEST_GROUP = 1.6, 8.0  # ratios of excess that part one kind of stall from another
ALIKE = 1.25  # ratio of excess within which stalls are tried as one kind, amid others
MOSTLY = 0.7
GAP_SLACK = 0.12  # of the period; a collector or a timer does not count calls exactly
NEGLIGIBLE = 0.01  # of a point's time
# How many stalls show that they recur: in step or with a known cause, long ones, and any others.
FEW, SOME, MANY = 3, 4, 8
LONG = 5e-3  # seconds; the machine's own hiccups are seldom this long
WORTH_A_NAME = 1e-3  # seconds; shorter stalls at odd moments are the tail of the distribution


@dataclass(frozen=True)
class Recurrence:
    """What stalls add to each call of a point."""

    costs: tuple[Recurring, ...] = ()  # the dearest per call first
    doubt: float = 0.0  # seconds per call, in stalls too few to tell from the machine's hiccups
    in_levels: bool = False  # the visits' levels hold some of `costs`, so quiet levels are needed

    @property
    def per_call(self) -> float:
        return sum(each.per_call.value for each in self.costs)

    @property
    def width(self) -> float:
        return math.hypot(self.doubt, *(half_width(each.per_call) or 0.0 for each in self.costs))


class StallLog:
    """The stalls in a stretch of one point's calls."""

    def __init__(self) -> None:
        self.calls = 0
        self.longest = 0.0  # excess
        self._seconds = 0.0
        self._last = 0  # the point's count of calls at the end of the stretch
        self._by_magnitude: dict[int, deque[Stall]] = {}
        self._found: Recurrence | None = None

    def add(self, stalls: list[Stall], calls: int, last: int, level: float) -> None:
        self.calls, self._last, self._found = self.calls + calls, last, None
        self._seconds += calls * level
        for stall in sorted(stalls, key=lambda stall: stall.call):
            self._by_magnitude.setdefault(_magnitude(stall), deque(maxlen=KEPT)).append(stall)
            self.longest = max(self.longest, stall.excess)

    def stalls(self) -> list[Stall]:
        return [stall for kept in self._by_magnitude.values() for stall in kept]

    def stalls_after_rests(self) -> bool:
        """Whether visits often open with a long stall, as they do if it is due on a timer."""
        opening = (each for each in self.stalls() if each.opens_visit)
        return sum(_long(each) and each.excess > VERY_SLOW * each.usual for each in opening) >= FEW

    def recurrence(self) -> Recurrence:
        self._found = self._found or self._find()
        return self._found

    def _find(self) -> Recurrence:
        found, others, doubt = [], [], 0.0
        least = NEGLIGIBLE * self._seconds / max(self.calls, 1)
        for group in _groups(self._that_matter(least), NEXT_GROUP, WIDEST_GROUP):
            group, _ = self._complete(group)
            if in_step := _in_step(group, self._last):
                found.append(in_step)
            taken = set(map(id, in_step[1] if in_step else ()))
            others += [each for each in _unmistakable(group) if id(each) not in taken]
        for group in _groups(others, WIDEST_GROUP / 2, math.inf):
            group, calls = self._complete(group)
            if at_odd_moments := _at_odd_moments(group, self._last, calls):
                found.append(at_odd_moments)
            elif group:
                doubt += sum(each.excess for each in group if _long(each)) / calls
        found = [each for each in found if each[0].per_call.value >= least]
        found.sort(key=lambda each: each[0].per_call.value, reverse=True)
        in_levels = any(stall.in_level for _, stalls in found for stall in stalls)
        return Recurrence(tuple(cost for cost, _ in found), doubt, in_levels)

    def _that_matter(self, least: float) -> list[Stall]:
        """Those of each magnitude that, with its neighbours, adds this much to a call."""
        per_call: dict[int, float] = {}  # at the most
        for at, kept in self._by_magnitude.items():
            calls = self._last - kept[0].call if len(kept) == KEPT else self.calls
            per_call[at] = len(kept) * 2 ** (2 * at + 1) / max(calls, 1)
        chosen = [
            at for at in per_call if sum(per_call.get(at + step, 0) for step in (-1, 0, 1)) >= least
        ]
        return [stall for at in chosen for stall in self._by_magnitude[at]]

    def _complete(self, group: list[Stall]) -> tuple[list[Stall], int]:
        """The latest stretch in which no such stall is forgotten, and its number of calls."""
        full = [kept for at in set(map(_magnitude, group)) if (kept := self._if_full(at))]
        since = max([self._last - self.calls, *(kept[0].call for kept in full)])
        return [each for each in group if each.call >= since], self._last - since

    def _if_full(self, magnitude: int) -> deque[Stall] | None:
        kept = self._by_magnitude[magnitude]
        return kept if len(kept) == KEPT else None


def _magnitude(stall: Stall) -> int:
    return math.frexp(stall.excess)[1] // 2


def _groups(stalls: list[Stall], gap: float, widest: float) -> Iterator[list[Stall]]:
    """Stalls of about one length, in the order that they came."""
    group: list[Stall] = []
    for stall in sorted(stalls, key=lambda stall: stall.excess, reverse=True):
        if group and (
            group[-1].excess > gap * stall.excess or group[0].excess > widest * stall.excess
        ):
            yield sorted(group, key=lambda stall: stall.call)
            group = []
        group.append(stall)
    if group:
        yield sorted(group, key=lambda stall: stall.call)


def _in_step(group: list[Stall], last: int) -> tuple[Recurring, list[Stall]] | None:
    """Stalls that come every so many calls, and are still coming."""
    if len(group) < FEW:
        return None
    typical = statistics.median(each.excess for each in group)
    alike = [each for each in group if typical / ALIKE <= each.excess <= typical * ALIKE]
    for stalls in (group, alike):
        # Visits are about equally long, so their cold starts are in step too.
        if len(stalls) < FEW or sum(each.opens_visit for each in stalls) > MOSTLY * len(stalls):
            continue
        gaps = [b.call - a.call for a, b in pairwise(stalls)]
        period, batch = statistics.median_low(gaps), max(each.batch for each in stalls)
        slack = max(GAP_SLACK * period, batch * (batch > 1))
        regular = [gap for gap in gaps if abs(gap - period) <= slack]
        steady = period >= 2 * batch and len(regular) >= MOSTLY * len(gaps)
        # A few short stalls fall in step by chance.
        sure = len(stalls) >= MANY or _cause(stalls) or all(map(_stands_out, stalls))
        if steady and sure and last - stalls[-1].call <= 2 * period + slack:
            every = statistics.fmean(regular)
            error = _deviation(regular) / every * float(t95(len(regular))) / len(gaps) ** 0.5
            return _recurring(stalls, every, error, in_step=True), stalls
    return None


def _at_odd_moments(
    stalls: list[Stall], last: int, calls: int
) -> tuple[Recurring, list[Stall]] | None:
    if not stalls or last - stalls[-1].call > calls / 2 or _cause(stalls) == "compile":
        return None  # they have stopped; new shapes to compile for also run out in the end
    long = statistics.median(each.excess for each in stalls) >= LONG
    if len(stalls) < (FEW if _cause(stalls) else SOME if long else MANY):
        return None
    if stalls[-1].call - stalls[0].call < calls / 4:  # one bad moment of the machine's
        return None
    # The count is as uncertain as the gaps are uneven: Poisson's law where they are random.
    gaps = [b.call - a.call for a, b in pairwise(stalls)]
    uneven = max(_deviation(gaps) / (statistics.fmean(gaps) or 1), 1 / len(stalls) ** 0.5)
    return _recurring(stalls, calls / len(stalls), Z95 * uneven / len(stalls) ** 0.5), stalls


def _unmistakable(group: list[Stall]) -> list[Stall]:
    """Those that are no part of a visit's level already, and that no cold start explains."""
    return [
        each
        for each in group
        if each.excess > (VERY_SLOW - 1) * each.usual and (_cause([each]) or not each.opens_visit)
    ]


def _long(stall: Stall) -> bool:
    return stall.excess >= LONG and stall.cause != "compile"


def _stands_out(stall: Stall) -> bool:
    return stall.excess >= (LONG if stall.excess < stall.usual else WORTH_A_NAME)


def _cause(stalls: list[Stall]) -> str | None:
    cause, count = Counter(each.cause for each in stalls).most_common(1)[0]
    return cause if 2 * count > len(stalls) and cause != "unknown" else None


def _recurring(stalls: list[Stall], every: float, error: float, in_step: bool = False) -> Recurring:
    """`error` is the relative half-width of `every`."""
    excesses = [each.excess for each in stalls]
    mean, cause = statistics.fmean(excesses), _cause(stalls)
    half = float(t95(len(stalls) - 1)) * _deviation(excesses) / (len(stalls) - 1) ** 0.5
    long = mean >= max(WORTH_A_NAME, VERY_SLOW * statistics.median(each.usual for each in stalls))
    return Recurring(
        every,
        seconds=_about(mean, half / mean),
        per_call=_about(mean / every, math.hypot(half / mean, error)),
        cause=cause,
        count=len(stalls),
        in_step=in_step,
        distinct=in_step or long or cause is not None,
    )


def _deviation(values: Sequence[float]) -> float:
    """`statistics.pstdev` works in fractions, and takes thirty times as long."""
    mean = statistics.fmean(values)
    return math.sqrt(statistics.fmean((value - mean) ** 2 for value in values))


def _about(value: float, relative: float) -> Estimate:
    return Estimate(value, max(0.0, value * (1 - relative)), value * (1 + relative))


def borrowed(log: StallLog, seen: Recurring) -> Recurrence | None:
    """For a point with too few calls to show a cost that another size of its series has shown."""
    if log.calls >= (FEW + 1) * seen.every:
        return None
    own = [each.excess for each in log.stalls() if each.excess >= seen.seconds.value / WIDEST_GROUP]
    own = [each for each in own if each >= max(own) / NEXT_GROUP and each >= seen.per_call.value]
    if not own and log.calls > (1 + GAP_SLACK) * seen.every:
        return None
    seconds, relative = (statistics.fmean(own), GAP_SLACK) if own else (seen.seconds.value, 1.0)
    estimates = _about(seconds, relative), _about(seconds / seen.every, relative)
    cost = Recurring(
        seen.every, *estimates, seen.cause, len(own), seen.in_step, distinct=True, borrowed=True
    )
    return Recurrence((cost,), in_levels=bool(own))
