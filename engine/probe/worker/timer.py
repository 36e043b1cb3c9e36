"""Times one callable. All times here are whole nanoseconds."""

import itertools
import math
import statistics
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from ..inspectors.records import BackToBack
from .observer import Blind
from .placement import Wait
from .protocol import SampleNote
from .team import Alone

# Shorter calls are batched: reading the clock adds 0.1% to this, and keeping the sample idles 2%.
MIN_SAMPLE = 50_000
WARM_WINDOW = 1_000_000  # each step of the warm-up lasts at least this long
WARM_LIMIT = 1_000_000_000  # a call still speeding up after this shows as drift instead
SETTLED = 0.95  # a window no faster than this share of the best before it ends the warm-up
SLOW_CALL = 20_000_000  # from here on, one call is a window and cache refills no longer matter
ALWAYS_COMPILES = 4  # windows in a row with a compilation; a weak-type change costs one or two
LEAD_IN_TRIALS = 3
NO_PENALTY = 1.015  # a first call after a break that is slower by less than this counts as hot
SLOW_SAMPLE = 1.25  # times the usual, from which the observer is asked for a cause
MOST_AHEAD = 128  # items that a prefetching queue may hold
QUEUED_RUN = 4_000_000  # of calls back to back; some hundred times the one wait at its end
NO_OVERLAP = 0.03  # of a call: with the host's or the device's part this small, queueing gains none
LONG_CALL = 2_000_000  # beside which a wait's own cost is less than that share
EMPTY_WAITS = 21
BEAT_EVERY = 200_000_000


@dataclass
class Burst:
    """Consecutive samples. Each is the total of `batch` calls."""

    batch: int
    totals: list[int] = field(default_factory=list)
    compiled: list[int] = field(default_factory=list)  # 1 for each sample that compiled
    dispatch: list[int] = field(default_factory=list)  # until the calls returned
    notes: list[SampleNote] = field(default_factory=list)
    waited: int = 0  # for a core, beyond what the notes account for
    cpu: float | None = None  # process CPU time ÷ the wall time that was ours
    lead_in: int = 0  # the untimed sample before these
    elapsed: int = 0  # untimed steps included


@dataclass
class Timer:
    call: Callable[..., Any]
    before: Callable[[], tuple[Any, ...]] | None = None  # untimed; gives the call's arguments
    wait: Wait | None = None
    compiles: Callable[[], int] = int
    beat: Callable[[], None] = lambda: None  # tells the engine that calls still return
    team: Alone = field(default_factory=Alone)
    observer: Blind = field(default_factory=Blind)
    clock: Callable[[], int] = time.perf_counter_ns
    cpu_clock: Callable[[], int] = time.process_time_ns
    pace: float = 0.0  # per call, of a producer that works ahead while other points are timed
    recompiles: bool = False
    per_call: float = 0.0  # the latest median
    fastest: float = math.inf  # per call, in any sample
    _batch: int = 1
    _dispatch: float = 0.0  # per call: the latest median
    _queued: float | None = None  # per call, in the latest run back to back
    _next_beat: int = 0
    _penalties: list[float] = field(default_factory=list)
    _recent: deque[float] = field(default_factory=lambda: deque(maxlen=5))  # medians, per call
    _stride: float = float("inf")  # wall time from one call to the next

    def arguments(self) -> tuple[Any, ...]:
        """Makes the untimed step, if there is one."""
        return self.before() if self.before else ()

    def warm_up(self, first_call: int) -> None:
        """Call until the time stops falling and nothing compiles."""
        best, spent, compiling = float(first_call), 0, 0
        for window in itertools.count(1):
            burst = self.measure(WARM_WINDOW)
            spent += burst.elapsed
            compiling = compiling + 1 if burst.compiled[-1] else 0
            self.recompiles = compiling >= ALWAYS_COMPILES
            enough = window >= (1 if self.per_call >= SLOW_CALL else 3)
            settled = enough and self.per_call >= SETTLED * best
            if self.recompiles or (not compiling and (settled or spent > WARM_LIMIT)):
                return
            best = min(best, self.per_call)

    def revisit(self, duration: int) -> Burst:
        """Measure after other points have had the caches and let the thread pools sleep.

        An untimed call goes first, unless that is costly and has proved to make no difference.
        """
        penalties = self._penalties
        harmless = len(penalties) == LEAD_IN_TRIALS and statistics.median(penalties) < NO_PENALTY
        if self.pace:
            self._use_up_head_start()
            return self.measure(duration)
        if self.per_call >= SLOW_CALL or (harmless and self.per_call >= WARM_WINDOW):
            return self.measure(duration)
        burst = self.measure(duration, lead_in=True)
        if len(penalties) < LEAD_IN_TRIALS and self.per_call:
            penalties.append(burst.lead_in / burst.batch / self.per_call)
        return burst

    def _use_up_head_start(self) -> None:
        """Call until one has to wait for the producer, as they do in a long loop."""
        burst = Burst(1)
        self.observer.begin()
        while len(burst.totals) < MOST_AHEAD and max(burst.totals, default=0) < self.pace / 3:
            self._take(burst, 1, math.inf)

    def measure(self, duration: int, lead_in: bool = False) -> Burst:
        """Take samples for about `duration`, and at least one."""
        burst = Burst(self._batch)
        self.observer.begin()
        if lead_in:
            self._take(untimed := Burst(self._batch), 1, math.inf)
            burst.lead_in = untimed.totals[0]
            burst.notes = [replace(note, index=-1) for note in untimed.notes]
        if self.team.size > 1:
            count, end = max(1, round(duration / self._stride)), math.inf
        else:
            count, end = None, self.clock() + duration - self.per_call * self._batch / 2
        started, cpu_started = self.clock(), self.cpu_clock()
        untimed_cpu = self._take(burst, count, end)
        cpu, burst.elapsed = self.cpu_clock() - cpu_started, self.clock() - started
        burst.waited = self.observer.end()
        wall = sum(burst.totals) if self.before or self.team.barrier else burst.elapsed
        wall -= sum(note.lost for note in burst.notes if note.index >= 0)
        burst.cpu = (cpu - untimed_cpu) / wall if wall > 0 else None
        self._adapt(self._agree(burst))
        return burst

    def back_to_back(self, duration: int) -> BackToBack | None:
        """As code for a device really runs. None where that cannot differ from waiting each time,
        or where an untimed step comes between the calls."""
        call, wait, waited = self.call, self.wait, self.per_call
        if wait is None or self.before or self.recompiles or not self._overlaps():
            return None
        count = max(2, round(min(duration, QUEUED_RUN) / max(1.0, self._queued or waited)))
        if self.team.barrier:
            self.team.barrier()
        compiles, start = self.compiles(), self.clock()
        for _ in itertools.repeat(None, count - 1):
            call()
        wait(call())
        total, compiled = self.team.slowest([self.clock() - start, self.compiles() - compiles])
        # One call of the run pays for filling the queue and for the wait, as each timed one does.
        # That is never half of the run, which bounds what noise in `waited` can take off.
        self._queued = max((total - waited) / (count - 1), total / (2 * count))
        return None if compiled else BackToBack(count, self._queued / 1e9)

    def _overlaps(self) -> bool:
        share = self._dispatch / max(1.0, self.per_call)
        found = share < 1 - NO_OVERLAP and (share > NO_OVERLAP or self.per_call < LONG_CALL)
        return bool(self.team.slowest([int(found)])[0])

    def empty_wait(self) -> float | None:
        """The seconds that a wait takes when the device has nothing left to do."""
        if self.wait is None:
            return None
        result = self.call(*self.arguments())
        times = []
        for _ in range(EMPTY_WAITS):
            start = self.clock()
            self.wait(result)
            times.append(self.clock() - start)
        return statistics.median(times) / 1e9

    def _take(self, burst: Burst, count: int | None, end: float) -> int:
        """Add `count` samples, or else sample until `end`. Gives the CPU time of untimed steps."""
        direct = not (self.before or self.wait or self.team.barrier)
        sample = self._sample_directly if direct else self._sample_in_steps
        usual = statistics.median_low(self._recent) * burst.batch if self._recent else math.inf
        compiles, untimed_cpu = self.compiles(), 0
        for index in range(count) if count else itertools.count():
            now, lost, cpu = sample(burst)
            untimed_cpu += cpu
            burst.compiled.append(int(compiles != (compiles := self.compiles())))
            own = burst.totals[-1] - lost
            cause = self.observer.cause(int(own - usual)) if own > SLOW_SAMPLE * usual else None
            if lost or cause:
                burst.notes.append(SampleNote(index, lost, cause))
            if now >= self._next_beat:
                self.beat()
                self._next_beat = now + BEAT_EVERY
            if now >= end:
                break
        return untimed_cpu

    def _sample_directly(self, burst: Burst) -> tuple[int, int, int]:
        """Both samplers give the time now, the time lost, and the CPU time of untimed steps."""
        call, clock, calls = self.call, self.clock, itertools.repeat(None, burst.batch)
        start = clock()
        for _ in calls:
            call()
        end = clock()
        burst.totals.append(end - start)
        return end, self.observer.lap(start, end), 0

    def _sample_in_steps(self, burst: Burst) -> tuple[int, int, int]:
        """Each call of a batch is waited for, so batching hides no launch or sync cost."""
        call, clock, wait, barrier = self.call, self.clock, self.wait, self.team.barrier
        lap, stepped = self.observer.lap, bool(self.before or barrier)
        total = dispatch = lost = untimed_cpu = 0
        arguments: tuple[Any, ...] = ()
        first = clock()
        for _ in range(burst.batch):
            if stepped:
                cpu, start = self.cpu_clock(), clock()
                arguments = self.before() if self.before else ()
                if barrier:
                    barrier()
                lap(start, clock())
                untimed_cpu += self.cpu_clock() - cpu
            start = clock()
            result = call(*arguments)
            returned = clock()
            if wait:
                wait(result)
            del result  # freeing it is part of the call's cost, as under timeit
            end = clock()
            total += end - start
            dispatch += returned - start
            if stepped:
                lost += lap(start, end)
        if not stepped:
            lost = max(0, lap(first, end) - (end - first - total))
        burst.totals.append(total)
        if wait:
            burst.dispatch.append(dispatch)
        return end, lost, untimed_cpu

    def _agree(self, burst: Burst) -> Burst:
        count = len(burst.totals)
        if self.team.size > 1:
            sums = burst.elapsed, burst.lead_in, burst.waited
            agreed = self.team.slowest([*burst.totals, *burst.compiled, *sums])
            burst.totals, burst.compiled = agreed[:count], agreed[count:-3]
            burst.elapsed, burst.lead_in, burst.waited = agreed[-3:]
        return burst

    def _adapt(self, burst: Burst) -> None:
        own = burst.totals.copy()
        for note in burst.notes:
            own[note.index] -= note.lost * (note.index >= 0)
        self.per_call = statistics.median(own) / burst.batch
        self.fastest = min(self.fastest, min(burst.totals) / burst.batch)
        self._recent.append(self.per_call)
        self._dispatch = statistics.median(burst.dispatch or [0]) / burst.batch
        self._stride = max(1.0, burst.elapsed / (len(burst.totals) * burst.batch))
        if self.team.size == 1:
            self._batch = _batch_for(self._stride if self.before else self.per_call)


def _batch_for(per_call: float) -> int:
    """1, 2, 5, 10, ...: dividing by these keeps the stored decimals short."""
    sizes = (digit * 10**power for power in range(4) for digit in (1, 2, 5))
    return next((size for size in sizes if size * per_call >= MIN_SAMPLE), 10**4)
