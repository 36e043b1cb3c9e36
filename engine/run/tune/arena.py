"""Runs the trials of `tune`: a script with some remedies, in turns with the same one without."""

import contextlib
import itertools
import math
import threading
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

from ...analysis.compare.gain import MATERIAL, Gain
from ...errors import InputError
from ...probe.watch import samples
from ...remedies.catalogue.compilation_cache import FOLDER
from ...remedies.option import Option, labelled
from ...remedies.patch import Patch
from ...remedies.script import Script
from ...remedies.source import Skip
from ...session.events import Exited, OfRun, Session, Steps
from ...session.steps import PHASES, WARM_UP
from ..agreement import MOST_REPEATS, Looks
from ..control import GoOn
from ..isolation.trial import Command, Trial, Trials
from ..janitor import Janitor
from ..recorder import EventT, Recorder
from ..scheduler import Runner
from ..source import RunTools
from ..steering.plan import Round, Visit
from ..steering.race import KEY, Race, RacePolicy
from ..steering.scripts import ScriptRun
from ..steering.turns import HORIZON, SideTrials, starting
from ..watch.cutter import StepRule
from ..watch.runner import Enclosed, Launch, Looking, Watching
from ..watch.script import Starter
from ..watch.source import find_function
from ..watch.turns import Table, TurnRunner
from ..workers.output import Log

Config = tuple[Option, ...]  # the empty one is the script as it is

# A trial is taken to hang after so many times the original's start or step, and so many seconds.
SLOWER, TO_START, TO_COMPILE, TO_STEP = 10, 30.0, 300.0, 15.0
# Pairs of processes end once a gain is surely above the first, and known to within the second.
SURE, SHARP = 1.15, 0.1
QUICK_START = 10.0  # seconds. Two pairs may agree by luck, so a third is made where it is cheap


@dataclass
class Outcome:
    """Of one configuration in a race."""

    gain: Gain | None = None
    failure: str | None = None
    peak_memory: int | None = None
    start: float = 0.0  # seconds that its first steps took beyond usual ones, as in compiling
    phases: dict[str, float] = field(default_factory=dict)  # of a step, and "gc"
    crowded: bool = False  # it may have failed for want of what another trial held


@dataclass(frozen=True)
class Plan:
    """What is shown while a race runs."""

    doing: str
    fraction: float = 0.0
    remaining: float | None = None


class _HostRecorder(Recorder):
    """Of a process that others take turns in. A guest's session gets the steps of its turns."""

    def __init__(self, like: Recorder) -> None:
        super().__init__(Session(like.session.spec), like.secrets)
        self.guests: list[Recorder] = []
        self.visitor: Recorder | None = None

    def record(self, event: EventT) -> EventT:
        if isinstance(event, Steps):
            return self.visitor.record(event) if self.visitor else super().record(event)
        for each in self.guests if isinstance(event, OfRun) else ():
            each.record(event)
        return super().record(event)


@dataclass
class _Guest:
    """A runner for a remedy that can be switched on in the reference's own process."""

    host: TurnRunner
    hosting: _HostRecorder
    recorder: Recorder
    on: str

    def carry_out(self, visits: Sequence[Visit], round_: Round, go_on: GoOn) -> None:
        usual = self.host.first
        self.host.first, self.hosting.visitor = f"{usual}\n{self.on}", self.recorder
        try:
            self.host.carry_out([one for one in visits if one.act == "turn"], round_, go_on)
        finally:
            self.host.first, self.hosting.visitor = usual, None

    def start(self, visit: Visit, process: int) -> None:
        pass

    def close(self) -> None:
        pass


@dataclass
class Arena:
    tools: RunTools
    run: ScriptRun
    named: str | None  # the function that is a step
    is_function: bool
    trials: Trials
    janitor: Janitor
    room: int = 1  # for trials beside the reference
    start: float = math.inf  # seconds that the original takes to its first turn
    script: Script | None = None
    looks: defaultdict[Config, list[Looks]] = field(default_factory=lambda: defaultdict(list))

    def __post_init__(self) -> None:
        self.table = Table(self.tools.recorder, self.tools.sampler)
        self.rules: dict[int, StepRule] = {}  # what the first trial has shown a step to be
        self.runners: dict[str, Runner] = {}
        self._indices, self._names = itertools.count(1), itertools.count(1)
        self._made: list[Trial] = []
        self._making = threading.Lock()
        self._cache = self.janitor.folder("costtui-cache-")
        self.tools.scheduler.begin(self.runners)

    def runner(self, config: Config, recorder: Recorder, looks: Looking) -> TurnRunner:
        """Raises Skip if the remedies' edits do not fit together."""
        spec = recorder.session.spec
        patch = self.script.patch(config) if self.script else Patch()
        env = {**patch.env, **({FOLDER: str(self._cache)} if FOLDER in patch.env else {})}
        starter = Starter(spec.folder, plain=True, quiet=True, env=env)
        watching = Watching(
            [self.run], self.named, starter, self.janitor, Log(recorder), looks, patch
        )

        def enclose(command: Command) -> Enclosed:
            with self._making:
                trial = self.trials.make(str(next(self._names)), self.janitor, [self._cache])
                self._made.append(trial)
            function = None
            if self.named and not self.is_function:
                function = find_function(self.named, Path(spec.folder or "."), watching.source)
            return Enclosed(trial, command, function, source=watching.source)

        def warmed(launch: Launch, pids: list[int]) -> None:
            if looks in ("plain", "survey") and len(self.looks[config]) < MOST_REPEATS:
                self.looks[config].append(launch.marks.looks())

        runner = TurnRunner(
            replace(self.tools, recorder=recorder), watching, enclose, self.table, warmed
        )
        if self.script:
            runner.rules = self.rules.copy() if self.script.framework == "torch" else {}
            slow = TO_COMPILE if any(each.compiles for each in config) else TO_START
            runner.patience = slow + SLOWER * self.start, TO_STEP + 30 * SLOWER * self.script.step
        else:
            self.rules = runner.rules
        return runner

    @contextlib.contextmanager
    def _running(self) -> Iterator[None]:
        """What the trials have written is dropped with them."""
        self._made.clear()
        try:
            yield
        finally:
            for runner in self.runners.values():
                runner.close()
            self.runners.clear()
            for trial in self._made:
                self.trials.discard(trial)

    def race(
        self,
        reference: Config,
        rivals: Sequence[Config],
        plan: Plan,
        pairs: int = 1,
        long: bool = False,
        switches: bool = False,
    ) -> dict[Config, Outcome]:
        """Each rival's outcome, and the reference's. A `long` race sees between the steps. With
        `switches`, a rival that can takes its turns in the reference's process."""
        assert self.script
        long = long or self._has_much_between
        long = long or any(one.rare for each in rivals for one in {*each} ^ {*reference})
        guests = [
            e for e in rivals if switches and self.room and not long and _switch(reference, e)
        ]
        own, size = [each for each in rivals if each not in guests], max(1, self.room)
        found, crowded = dict[Config, Outcome](), list[Config]()
        for at in range(0, max(1, len(own)), size):
            wave = [reference, *own[at : at + size], *guests * (not at)]
            found |= self._wave(wave, guests, plan, pairs, long, bool(self.room))
            crowded += [
                e for e in own[at : at + size] if found[e].crowded or found[reference].crowded
            ]
        for each in crowded:
            found |= self._wave([reference, each], [], plan, pairs, long, together=False)
        return found

    @property
    def _has_much_between(self) -> bool:
        script = self.script
        return bool(script and sum(script.run.beside.values()) > MATERIAL * script.step)

    def _wave(
        self,
        wave: list[Config],
        guests: list[Config],
        plan: Plan,
        pairs: int,
        long: bool,
        together: bool,
    ) -> dict[Config, Outcome]:
        assert self.script
        found, host = {each: Outcome() for each in wave}, _HostRecorder(self.tools.recorder)
        sides: dict[str, tuple[Config, SideTrials, TurnRunner | None]] = {}
        with self._running():
            for config in wave:
                name, runner = _name(wave[0], config, sides), None
                recorder = Recorder(Session(host.session.spec), host.secrets) if sides else host
                if config in guests and (switch := _switch(wave[0], config)):
                    first = next(iter(sides.values()))[2]
                    assert first
                    first.first += f"{switch[1]}\n"
                    host.guests.append(recorder)
                    self.runners[name] = _Guest(first, host, recorder, switch[0])
                else:
                    try:
                        self.runners[name] = runner = self.runner(config, recorder, "plain")
                    except Skip as skip:
                        found[config].failure = str(skip)
                        continue
                sides[name] = config, SideTrials(recorder.session), runner
            visiting = [name for name, side in sides.items() if not side[2]]
            horizon = max(HORIZON, min(2 * (self.script.process.seen.epoch or 0) + 5, 3 * HORIZON))
            horizon = 3 * HORIZON if self._has_much_between else horizon
            race = Race(
                {name: side[1] for name, side in sides.items()},
                *(visiting, 0, together, horizon * long, plan.doing, plan.fraction, plan.remaining),
                compiles=sum(any(e.compiles for e in one) for one in wave) > 1,
                alike=len(self.script.process.bands) <= 2 and not self.script.generates,
            )
            for process in range(pairs):
                policy = RacePolicy(replace(race, process=process), self._indices)
                self.tools.scheduler.follow(policy, share=0.0)
                gains = [*policy.gains.values()]
                leaders = (trials.leader(KEY) for trials in race.sides.values())
                if not any(one and (one.occasional or one.times["restart"]) for one in leaders):
                    race = replace(race, horizon=race.horizon * any(e.rare for e in wave[-1]))
                if process > (self.start < QUICK_START) and all(map(_is_settled, gains)):
                    break
        for name, (config, trials, runner) in sides.items():
            found[config] = _outcome(
                trials, policy.gains.get(name), runner.peak_memory if runner else None
            )
        return found

    def first_steps(
        self, configs: Sequence[Config], looks: Looking, steps: int = 0
    ) -> list[tuple[Looks, list[samples.Batch]]]:
        """Of trials that are not timed. Raises InputError if one fails."""
        whole = self.tools.recorder
        sessions = [Session(whole.session.spec) for _ in configs]

        def one(at: int) -> tuple[Looks, list[samples.Batch]]:
            recorder, name = Recorder(sessions[at], whole.secrets), str(at)
            runner = self.runners[name] = self.runner(configs[at], recorder, looks)
            visit = starting(KEY, name)
            with contextlib.closing(runner):
                runner.first_steps(replace(visit, lead=max(visit.lead, steps - WARM_UP)))
                launch = runner.launch_of(KEY)
                assert launch
                return launch.marks.looks(), launch.marks.records(samples.FILE, samples.Batch)

        with self._running(), ThreadPoolExecutor(self.room + 1) as threads:
            found = [*threads.map(one, range(len(configs)))]
        for event in (event for each in sessions for event in each.events):
            if isinstance(event, Exited) and event.failure:
                raise InputError(event.failure[1])
        return found


def _is_settled(gain: Gain | None) -> bool:
    low = gain and gain.factor.low
    return bool(gain and low and low > max(SURE, (1 - SHARP) * gain.factor.value))


def _switch(reference: Config, rival: Config) -> tuple[str, str] | None:
    added = [each for each in rival if each not in reference]
    return added[0].switch if len(added) == 1 and {*reference} <= {*rival} else None


def _name(reference: Config, config: Config, taken: Collection[str]) -> str:
    """As progress shows it."""
    name = labelled(each for each in config if each not in reference)
    name = f"the trial with {name}" if name else "the reference" if not taken else "a trial"
    return name + "'" * sum(each.rstrip("'") == name for each in taken)


def _outcome(trials: SideTrials, gain: Gain | None, peak: int | None) -> Outcome:
    runs = trials.runs(KEY)
    ended = [run.exited for run in runs if run.exited]
    failure = next((one.failure[1] for one in ended if one.failure), None)
    failure = failure or next((one.no_steps for one in ended if one.no_steps), None)
    start, phases = 0.0, {}
    if runs and (first := runs[0].leader) and first.steady.calls:
        usual = first.steady.seconds / first.steady.calls
        totals = [sum(each) for each in zip(*(one.seconds for one in first.history), strict=True)]
        parts = (*zip(PHASES, totals, strict=True), ("gc", first.within.get("gc", 0.0)))
        phases = {name: seconds / first.steady.calls for name, seconds in parts}
        unsteady = first.apart.get("unsteady", 0.0) - usual * first.times["unsteady"]
        start = first.apart.get("compile", 0.0) + max(0.0, unsteady)
    return Outcome(gain, failure, peak, start, phases, any(one.crowded for one in ended))
