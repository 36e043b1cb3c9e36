"""Sorts a point's slow calls into costs that recur, one-offs, and the tail of the distribution.

All of them are in the mean already. This says what they are, and where a cost comes in step, what
it adds to a call over whole cycles.
"""

import math
import statistics
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from .estimate import Estimate
from .jackknife import Z95, mean_of, t95

KEPT = 128  # stalls of each magnitude, which bounds the cost of a long run
NEXT_GROUP, WIDEST_GROUP = 1.6, 8.0  # ratios of excess that part one kind of stall from another
ALIKE = 1.25  # ratio of excess within which stalls are tried as one kind, amid others
MOSTLY = 0.7
GAP_SLACK = 0.12  # of the period; a collector or a timer does not count calls exactly
NEGLIGIBLE = 0.01  # of a point's time
# How many stalls show that they recur: in step or with a known cause, long ones, and short ones.
FEW, SOME, MANY = 3, 4, 8
LEAST_SPAN = 24  # calls, over which a few must keep in step
SHORT, LONG = 1e-3, 5e-3  # seconds; the machine's own hiccups are seldom longer than the second
ONE_OFF = 3.0  # times the third longest stall, from which the longest two are one-offs


@dataclass(frozen=True)
class Stall:
    """A sample that took longer than usual, and not because of another process."""

    call: int  # how many calls came before it
    excess: float  # seconds
    usual: float  # the sample's time without the excess
    batch: int = 1
    cause: str | None = None
    opens_visit: bool = False  # cold caches may have slowed it
    timed: bool = True  # a lead-in and a compilation are not
    visit: tuple[int, int, bool] = (0, 0, False)  # its process and round, and whether it is marked
    phases: tuple[float, ...] = ()  # the excess of a step, by phase


@dataclass(frozen=True)
class Recurring:
    """A cost that most calls do not pay."""

    every: float  # calls
    seconds: Estimate  # of one occurrence
    per_call: Estimate
    cause: str | None
    count: int  # of occurrences
    in_step: bool  # it comes at even intervals
    borrowed: bool = False  # how often it comes is known only from another size


@dataclass(frozen=True)
class Recurrence:
    costs: tuple[Recurring, ...] = ()  # the dearest per call first
    # Those whose cost per call is known better than the mean shows it, and their stalls.
    cycles: tuple[Recurring, ...] = ()
    stalls: tuple[Stall, ...] = ()


class StallLog:
    """The stalls in a stretch of one point's calls."""

    def __init__(self) -> None:
        self.calls = 0
        self._seconds = 0.0
        self._last = 0  # the point's count of calls at the end of the stretch
        self._by_magnitude: dict[int, deque[Stall]] = {}
        self._longest: list[Stall] = []
        self._found: Recurrence | None = None

    def add(self, stalls: Sequence[Stall], calls: int, last: int, usual: float) -> None:
        self.calls, self._last, self._found = self.calls + calls, last, None
        self._seconds += calls * usual
        for stall in sorted(stalls, key=lambda stall: stall.call):
            self._by_magnitude.setdefault(_magnitude(stall), deque(maxlen=KEPT)).append(stall)
        if stalls:
            timed = [*self._longest, *(each for each in stalls if each.timed)]
            self._longest = sorted(timed, key=lambda stall: -stall.excess)[:FEW]

    def stalls(self) -> list[Stall]:
        return [stall for kept in self._by_magnitude.values() for stall in kept]

    def one_offs(self) -> list[Stall]:
        """One or two stalls far beyond the rest. In a short run they would swamp the mean."""
        third = self._longest[FEW - 1].excess if len(self._longest) >= FEW else 0.0
        least = max(ONE_OFF * third, SHORT)
        return [each for each in self._longest[: FEW - 1] if each.excess > max(least, each.usual)]

    def long_per_call(self) -> float:
        """What the stalls that no hiccup explains add to a call, if there are a few."""
        long = [
            each.excess
            for each in self.stalls()
            if each.cause != "compile" and each.excess > max(LONG, each.usual)
        ]
        return len(long) * statistics.median_low(long) / self.calls if len(long) >= FEW else 0.0

    def stalls_after_rests(self) -> bool:
        """Whether visits often open with a long stall, as they do if it is due on a timer."""
        opening = (each for each in self.stalls() if each.opens_visit and each.cause != "compile")
        return sum(each.excess > max(LONG, 2 * each.usual) for each in opening) >= FEW

    def recurrence(self) -> Recurrence:
        self._found = self._found or self._find()
        return self._found

    def borrowing(self, seen: Recurring) -> Recurrence | None:
        """For a point with too few calls to show a cost that another size has shown."""
        own = [each for each in self.stalls() if each.excess >= seen.seconds.value / WIDEST_GROUP]
        least = max([seen.per_call.value, *(each.excess / NEXT_GROUP for each in own)])
        own = [each for each in own if each.excess >= least]
        if self.calls >= (FEW + 1 if own else 1 + GAP_SLACK) * seen.every:
            return None
        seconds = statistics.fmean(each.excess for each in own) if own else seen.seconds.value
        doubt = GAP_SLACK if own else 1.0
        cost = replace(
            seen,
            seconds=_about(seconds, doubt),
            per_call=_about(seconds / seen.every, doubt),
            count=len(own),
            borrowed=True,
        )
        return Recurrence((cost,), (cost,), tuple(own))

    def _find(self) -> Recurrence:
        found, others = [], []
        least = NEGLIGIBLE * self._seconds / max(self.calls, 1)
        for group in _groups(self._that_matter(least), NEXT_GROUP, WIDEST_GROUP):
            group, _ = self._remembered(group)
            if in_step := _in_step(group, self._last):
                found.append(in_step)
            taken = set(map(id, in_step[1] if in_step else ()))
            others += [each for each in group if id(each) not in taken and _unmistakable(each)]
        for group in _groups(others, WIDEST_GROUP / 2, math.inf):
            group, calls = self._remembered(group)
            if at_odd_moments := _at_odd_moments(group, self._last, calls):
                found.append(at_odd_moments)
        found = [each for each in found if each[0].per_call.value >= least]
        found.sort(key=lambda each: each[0].per_call.value, reverse=True)
        # With too many stalls to remember, the mean has whole cycles enough. It lacks compilations.
        cycles = [
            (cost, stalls)
            for cost, stalls in found
            if cost.cause == "compile" or (cost.in_step and not self._forgets(stalls))
        ]
        return Recurrence(
            tuple(cost for cost, _ in found),
            tuple(cost for cost, _ in cycles),
            tuple(stall for _, stalls in cycles for stall in stalls),
        )

    def _that_matter(self, least: float) -> list[Stall]:
        """Those of each magnitude that, with its neighbours, may add this much to a call."""
        per_call: dict[int, float] = {}
        for at, kept in self._by_magnitude.items():
            calls = self._last - kept[0].call if len(kept) == KEPT else self.calls
            per_call[at] = len(kept) * 2 ** (2 * at + 1) / max(calls, 1)
        chosen = [
            at for at in per_call if sum(per_call.get(at + step, 0) for step in (-1, 0, 1)) >= least
        ]
        return [stall for at in chosen for stall in self._by_magnitude[at]]

    def _remembered(self, group: list[Stall]) -> tuple[list[Stall], int]:
        """The latest stretch in which no such stall is forgotten, and its number of calls."""
        since = max([self._last - self.calls, *(kept[0].call for kept in self._forgets(group))])
        return [each for each in group if each.call >= since], self._last - since

    def _forgets(self, group: list[Stall]) -> list[deque[Stall]]:
        """The full lists among those that hold these stalls."""
        lists = (self._by_magnitude[at] for at in set(map(_magnitude, group)))
        return [kept for kept in lists if len(kept) == KEPT]


def _magnitude(stall: Stall) -> int:
    """The power of four below its excess."""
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
        # The kernel's timer also makes short stalls nearly in step, so those must be exactly so.
        loose = typical >= SHORT or _cause(stalls) is not None
        slack = max(GAP_SLACK * period * loose, batch * (batch > 1))
        regular = [gap for gap in gaps if abs(gap - period) <= slack]
        steady = period >= 2 * batch and len(regular) >= MOSTLY * len(gaps)
        # A few stalls fall in step by chance if they are short, or close together.
        unlikely = len(stalls) * period >= LEAST_SPAN and all(map(_stands_out, stalls))
        sure = len(stalls) >= MANY or _cause(stalls) or unlikely
        if steady and sure and last - stalls[-1].call <= 2 * period + slack:
            every = statistics.fmean(regular)
            error = _deviation(regular) / every * float(t95(len(regular))) / len(gaps) ** 0.5
            return _recurring(stalls, every, error, in_step=True), stalls
    return None


def _at_odd_moments(
    stalls: list[Stall], last: int, calls: int
) -> tuple[Recurring, list[Stall]] | None:
    """Short ones with no known cause are the tail of the distribution, and get no name."""
    if not stalls or last - stalls[-1].call > calls / 2 or _cause(stalls) == "compile":
        return None  # they have stopped; new shapes to compile for also run out in the end
    long = statistics.median(each.excess for each in stalls) >= LONG
    if len(stalls) < (FEW if _cause(stalls) else SOME if long else math.inf):
        return None
    if stalls[-1].call - stalls[0].call < calls / 4:  # one bad moment of the machine's
        return None
    # The count is as uncertain as the gaps are uneven: Poisson's law where they are random.
    gaps = [b.call - a.call for a, b in pairwise(stalls)]
    uneven = max(_deviation(gaps) / (statistics.fmean(gaps) or 1), 1 / len(stalls) ** 0.5)
    return _recurring(stalls, calls / len(stalls), Z95 * uneven / len(stalls) ** 0.5), stalls


def _unmistakable(stall: Stall) -> bool:
    """Whether it doubled its sample, and cold caches cannot explain it."""
    return stall.excess > stall.usual and bool(_cause([stall]) or not stall.opens_visit)


def _stands_out(stall: Stall) -> bool:
    return stall.excess >= (LONG if stall.excess < stall.usual else SHORT)


def _cause(stalls: list[Stall]) -> str | None:
    cause, count = Counter(each.cause for each in stalls).most_common(1)[0]
    return cause if 2 * count > len(stalls) and cause != "unknown" else None


def _recurring(stalls: list[Stall], every: float, error: float, in_step: bool = False) -> Recurring:
    """`error` is the relative half-width of `every`."""
    seconds = mean_of([each.excess for each in stalls])
    doubt = math.hypot((seconds.high or seconds.value) / seconds.value - 1, error)
    per_call = _about(seconds.value / every, doubt)
    return Recurring(every, seconds, per_call, _cause(stalls), len(stalls), in_step)


def _deviation(values: Sequence[float]) -> float:
    """`statistics.pstdev` works in fractions, and takes thirty times as long."""
    mean = statistics.fmean(values)
    return math.sqrt(statistics.fmean((value - mean) ** 2 for value in values))


def _about(value: float, relative: float) -> Estimate:
    return Estimate(value, max(0.0, value * (1 - relative)), value * (1 + relative))
