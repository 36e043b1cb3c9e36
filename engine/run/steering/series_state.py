"""What the planner knows of one series: its sizes, their rounds, and what a visit costs."""

from collections import deque
from dataclasses import dataclass, field
from statistics import median

from ...analysis.tally import SeriesTally
from ...session.events import Added, AtPoint, Failed, Prepared, Samples
from ...session.spec import Number, SeriesSpec

RECENT = 5  # visits from which the cost of the next is judged
MOST_UNANSWERED = 5  # a point that neither fails nor gives samples must not hold a run for ever


@dataclass
class PointState:
    """What the planner knows of one point."""

    work: float | None
    wanted: bool  # false for a range's first guess, until the planner takes it up
    failure: str | None = None
    unanswered: int = 0  # visits in a row that were planned, and gave no sample
    call: float | None = None  # seconds, as reported
    process: int | None = None  # of its last visit
    preparing: float | None = None  # set-up, compilation and warm-up since its last visit
    reload: float = 0.0  # all preparations after the first in each process
    spent: float = 0.0  # wall time in visits, less preparations
    preparation: float = 0.0  # the latest
    leaves_work: bool = False
    credit: float = 0.0  # towards its next visit
    # What a visit took besides its samples: a reload, or an external program's start-up.
    extras: deque[float] = field(default_factory=lambda: deque(maxlen=RECENT))

    @property
    def extra(self) -> float:
        return median(self.extras) if self.extras else 0.0

    def cost(self, seconds: float) -> float:
        """The wall time of a visit that is asked to last `seconds`."""
        return max(seconds, self.call or 0.0) + self.extra

    def note_cost(self, timed: float, took: float, process: int) -> None:
        if process == self.process:  # a first visit's wall time is mostly set-up, paid only once
            self.extras.append(max(0.0, took - timed))
            self.reload += self.preparing or 0.0
        self.spent += max(timed, took) if self.preparing is None else timed
        self.process, self.preparing = process, None


class SeriesState:
    def __init__(self, index: int, spec: SeriesSpec, tally: SeriesTally) -> None:
        self.index, self.spec, self.tally = index, spec, tally
        self.points = {p.size: PointState(p.work, spec.size_range is None) for p in spec.points}
        self.holdout: Number | None = None
        self.credit = 0.0
        self.spared: set[Number] = set()  # sizes that the surface of its grid stands in for

    def include(self, size: Number) -> None:
        """Makes it one of the sizes that a range grows through, if it lies within that range."""
        low, high = self.spec.size_range or (size, size)
        whole = float(low).is_integer() and float(high).is_integer()
        if low < size < high and (float(size).is_integer() or not whole):
            self.points.setdefault(size, PointState(None, False))

    def live(self) -> dict[Number | None, PointState]:
        return {
            size: point
            for size, point in self.points.items()
            if point.wanted and point.failure is None and point.unanswered < MOST_UNANSWERED
        }

    def rounds(self, size: Number | None) -> int:
        return self.tally.points[size].rounds

    def accumulates(self) -> bool:
        """Whether calls leave something behind, so that more of them only move the answer."""
        return any(point.trend.accumulation() for point in self.tally.points.values())

    def holds_out(self, size: Number | None) -> bool:
        return size is not None and size == self.holdout

    def want(self, size: Number | None) -> PointState:
        point = self.points.setdefault(size, PointState(None, True))
        point.wanted = True
        self.spared -= {size}
        return point

    def spare(self, size: Number) -> None:
        point = self.points[size]
        if point.call is None and point.failure is None:
            point.wanted = False
            self.spared.add(size)

    def take_up_spared(self) -> None:
        """Those above all that a range has reached are left for it to grow to."""
        reached = max((size for size in self.live() if size), default=0)
        for size in sorted(self.spared):
            if size < reached or not self.spec.size_range:
                self.want(size)
        self.spared.clear()

    def look_below_failures(self) -> None:
        """Takes up the largest size left out below one that failed, to find the last that works."""
        for failed in [size for size, point in self.points.items() if size and point.failure]:
            below = max((size for size in self.points if size and size < failed), default=None)
            if below in self.spared:
                self.want(below)

    def record(self, event: AtPoint, took: float) -> None:
        """`took` is the wall time since the previous visit ended."""
        if not isinstance(event, Added | Failed | Prepared | Samples):
            return
        point = self.want(event.size)
        if isinstance(event, Added):
            point.work = event.work
            self.holdout = event.size if event.holdout else self.holdout
        elif isinstance(event, Failed):
            point.failure = event.kind
        elif isinstance(event, Prepared):
            self.tally.add(event)
            point.preparation = event.setup + (event.first_call or 0.0) + event.warmup
            point.preparing, point.leaves_work = point.preparation, bool(event.left_over)
        else:
            tally = self.tally.points[event.size]
            visits, seconds = tally.visits, tally.seconds
            self.tally.add(event)
            if tally.visits > visits:
                point.note_cost(tally.seconds - seconds, took, event.process)
                point.call, point.unanswered = tally.level, 0
