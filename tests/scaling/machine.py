"""A pretend worker with planted costs and its own clock, driven by the real planner."""

import math
import random
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
from msgspec.structs import replace

from costtui.engine.analysis.analyser import analyse
from costtui.engine.run.scheduler import in_order
from costtui.engine.run.steering.plan import Stop
from costtui.engine.run.steering.sizes import SizePolicy
from costtui.engine.session.events import Added, Declared, Ended, Failed, Prepared, Samples, Session
from costtui.engine.session.spec import Options, PointSpec, SeriesSpec, Spec, StudySpec

SIZES = tuple(4**power for power in range(1, 9))
FIXED, MARGINAL = 40e-6, 25e-9
MOST_SAMPLES = 25  # in a visit; the rest of its time is taken as batching


def line(size):
    return FIXED + MARGINAL * size


@dataclass
class Machine:
    """Every disturbance multiplies the planted time, which is the mean of undisturbed calls."""

    seed: int = 0
    call_noise: float = 0.05
    visit_noise: float = 0.02
    # Other processes hold up a tenth of the samples, and a twentieth of whole visits are many
    # times slower with nothing to show for it.
    tails: bool = False
    own_tails: bool = False  # a tenth of the calls take from 2 to 20 times as long, by themselves
    stall: tuple[int, float] | None = None  # every so many calls, one takes so many seconds more
    drift: float = 0.0  # standard deviation of a speed that wanders
    drift_time: float = 0.2  # over which it forgets
    ramp: float = 0.0  # slowdown per second
    neighbour: bool = False  # halves the speed for 1 to 3 s, with 3 to 9 s between
    silent: bool = False  # the neighbour slows the core without taking it, as a sibling thread does
    process_noise: float = 0.0
    setup: float = 0.0
    evicts: bool = False
    now: float = field(default=0.0, init=False)

    def __post_init__(self):
        self.random = np.random.default_rng(self.seed)
        self._wander, self._wandered_at = self.drift * self.random.normal(), 0.0
        self._calls = Counter()
        self._busy, self._switch_at = False, -self.random.uniform(20, 40)
        self._process_factors = np.exp(self.process_noise * self.random.normal(size=64))

    def visit(self, key, call, seconds, process):
        """The fields of a visit's event, with all that a worker would have observed."""
        random = self.random
        keep = math.exp(-(self.now - self._wandered_at) / self.drift_time)
        self._wander = keep * self._wander + self.drift * math.sqrt(1 - keep**2) * random.normal()
        self._wandered_at = self.now
        while self.neighbour and self.now >= self._switch_at:
            self._busy = not self._busy
            self._switch_at += random.uniform(1, 3) if self._busy else random.uniform(3, 9)
        slowness = math.exp(self._wander) * (1 + self.ramp * self.now)
        slowness *= 1 + (self._busy and self.silent)
        call *= slowness * self._process_factors[process]
        call *= math.exp(self.visit_noise * random.normal())
        if self.tails and random.random() < 0.05:
            call *= 1.5 + random.pareto(1.5)
        every, stall = self.stall or (1, 0.0)
        calls = max(1, round(seconds / (call + stall / every)))
        batch = 1 if self.stall or self.own_tails else math.ceil(calls / MOST_SAMPLES)
        count, noise = max(1, calls // batch), self.call_noise
        own = call * np.exp(noise * random.normal(size=count) - noise**2 / 2)
        if self.own_tails:
            slow = random.random(count) < 0.1
            own *= np.where(slow, 2 * 10 ** random.random(count), 1) / (0.9 + 1.8 / math.log(10))
        own += stall * ((self._calls[key] + np.arange(1, count + 1)) % every == 0)
        self._calls[key] += count
        lost = own * (self._busy and not self.silent)
        if self.tails:
            lost += own * (random.random(count) < 0.1) * (0.5 + random.pareto(1.5, count))
        self.now += float((own + lost).sum()) * batch + 2e-4
        return {
            "seconds": (own + lost).tolist(),
            "batch": batch,
            "cpu": 1.0,
            "lost": {at: each for at, each in enumerate(lost.tolist()) if each},
            "gauge": 1e-5 * slowness * math.exp(0.03 * random.normal()),
        }


def declare(sizes=SIZES, series=1, is_range=False, **options):
    points = tuple(PointSpec(size=size, work=size) for size in sizes)
    size_range = (sizes[0], sizes[-1]) if is_range else None
    specs = tuple(
        SeriesSpec(case=f"f{index}", axis="n", points=points, size_range=size_range)
        for index in range(series)
    )
    spec = Spec(target="planted", created=0.0, options=Options(**options))
    return Session(spec, [Declared(study=StudySpec(name="planted", series=specs))])


def drive(session, machine, cost=line, marks=lambda now: (), most_rounds=math.inf, of_point=None):
    """Plays the engine's part. `cost` may raise MemoryError. Returns the Stop and the Rounds.

    `of_point` takes the place of `cost` where series differ: it gets a series' index and a size.
    """
    specs = session.study.series
    planner, shuffler = SizePolicy(session, range(len(specs))), random.Random(machine.seed)
    known = {(i, point.size) for i, spec in enumerate(specs) for point in spec.points}
    known |= {(e.series, e.size) for e in session.events if isinstance(e, Added)}
    prepared, rounds = set(), []
    while not isinstance(plan := planner.next_round(machine.now), Stop):
        if len(rounds) >= most_rounds:
            return None, rounds
        rounds.append(plan)
        for visit in in_order(plan, shuffler):
            key, where = (visit.series, visit.size), {"series": visit.series, "size": visit.size}
            if key not in known:
                known.add(key)
                session.events.append(Added(**where, work=visit.size, holdout=visit.holdout))
            try:
                call = of_point(*key) if of_point else cost(visit.size)
            except MemoryError:
                session.events.append(
                    Failed(**where, at=machine.now, kind="memory", message="full")
                )
                continue
            if machine.evicts or (plan.process, key) not in prepared:
                prepared.add((plan.process, key))
                machine.now += machine.setup
                session.events.append(
                    Prepared(**where, at=machine.now, setup=machine.setup, first_call=0, warmup=0)
                )
            observed = machine.visit(key, call, visit.seconds, plan.process)
            session.events.append(
                Samples(
                    **where,
                    at=machine.now,
                    round=plan.index,
                    process=plan.process,
                    alone=visit.alone,
                    **observed,
                    marks=marks(machine.now),
                )
            )
    return plan, rounds


def examine(session, index=0, at=None):
    """One series of the session once it has ended, and its findings by code."""
    options = replace(session.spec.options, at=at)
    events = [*session.events, Ended(status="complete", reason="planted")]
    report = analyse(Session(replace(session.spec, options=options), events))
    return report.series[index], {f.code: f for f in report.findings if f.series == index}


def run(cost=line, machine=None, **declared):
    session = declare(**declared)
    drive(session, machine or Machine(), cost)
    return examine(session)


def table(sizes, times):
    """A series as another tool's file gives it: for each size one time, or a list of repeats."""
    session = declare(tuple(sizes))
    for size, repeats in zip(sizes, times, strict=True):
        for index, seconds in enumerate(np.atleast_1d(repeats).tolist()):
            session.events.append(Samples(series=0, size=size, round=index, seconds=[seconds]))
    return examine(session)


def holds(estimate, truth):
    return (
        estimate is not None and estimate.low is not None and estimate.low <= truth <= estimate.high
    )
