"""The events of `costtui tune`: a first trial shows where the time goes, and then remedies race."""

import contextlib
import dataclasses
import itertools
import os
import time
from collections.abc import Iterator
from pathlib import Path

import psutil
from msgspec.structs import replace

from ...analysis.analyser import Analyser
from ...errors import InputError
from ...probe.watch import marks
from ...probe.watch.survey import Site
from ...remedies.catalogue import remedy_module, remedy_names
from ...remedies.option import Option
from ...remedies.script import Script
from ...remedies.source import Skip
from ...session.events import Chosen, Declared, Remark, Tried
from ...session.files import SHAREABLE, check_writable, write_atomically
from ...session.spec import Spec
from ..isolation.trial import Trials
from ..janitor import Janitor
from ..source import RunTools
from ..steering.plan import ONLY_SIDE, Round, Stop, Visit
from ..steering.race import KEY
from ..steering.turns import HORIZON, SideTrials, starting
from ..watch.turns import MOST_ALIVE, TurnRunner
from .arena import Arena
from .checks import Checks
from .search import Search
from .subject import subject_of

SURVEY_SECONDS, FOR_HORIZON, SURVEY_TURNS = 0.7, 2.5, 3
# Without --max-time, no race starts after so many seconds, or so many times the script's start.
SECONDS, STARTS = 540.0, 30


class TuneSource:
    file = None

    def __init__(self, spec: Spec, agreed: bool = False, overwrite: bool = False) -> None:
        """`agreed` lets trials run where the kernel cannot protect the user's files. `overwrite`
        lets the patch replace a file."""
        assert spec.tune
        self._spec, self._asked, self.folder = spec, spec.tune, Path(spec.folder or ".")
        for name in (*spec.tune.only, *spec.tune.skip):
            if name not in remedy_names():
                raise InputError(
                    f"there is no remedy {name!r}: choose from {', '.join(remedy_names())}"
                )
        self._subject, self._overwrite = subject_of(spec), overwrite
        if spec.tune.patch:
            path = self.folder / Path(spec.tune.patch).expanduser()
            if path.suffix == ".py":
                raise InputError(
                    f"--patch {spec.tune.patch}: name a file for the diff, such as fix.patch"
                )
            check_writable(path, overwrite)
        self._trials = Trials(self.folder, self._subject.run.argv, spec.options.in_place, agreed)
        self._chosen: Chosen | None = None

    def produce(self, tools: RunTools) -> str:
        self._tools, subject = tools, self._subject
        tools.recorder.record(Declared(study=subject.study))
        tools.keep_session()
        janitor = tools.cleanup.enter_context(contextlib.closing(Janitor()))
        tools.cleanup.callback(self._trials.finish, tools.recorder)
        arena = Arena(tools, subject.run, subject.named, subject.is_function, self._trials, janitor)
        if not (script := self._survey(arena)):
            return "no step could be timed"
        arena.script = self._script = script
        seconds = self._spec.options.max_time or max(SECONDS, STARTS * arena.start)
        self._search = Search(arena, Checks(arena), self._asked, script.step, seconds, self._record)
        try:
            return self._search.run([*self._options(script)])
        finally:
            self._hand_over()

    def _survey(self, arena: Arena) -> Script | None:
        recorder, began = self._tools.recorder, time.monotonic()
        runner = arena.runners[ONLY_SIDE] = arena.runner((), recorder, "survey")
        trials, sites, system = SideTrials(recorder.session), list[Site](), 0.0

        def rounds() -> Iterator[Round | Stop]:
            nonlocal sites, system
            yield Round(0, 0, (starting(KEY, ONLY_SIDE),), "starting the script as it is", 0.0)
            arena.start, since = time.monotonic() - began, time.monotonic()
            before = _kernel_seconds(runner)
            for index in itertools.count(1):
                spent, leader = time.monotonic() - since, trials.leader(KEY)
                if not (leader and trials.is_alive(KEY)):
                    break
                if launch := runner.launch_of(KEY):
                    system = (_kernel_seconds(runner) - before) / max(spent, 1e-3)
                    sites = launch.marks.records(marks.SURVEY_SUFFIX, Site)
                far = leader.steps > max(HORIZON, leader.seen.epoch or 0) + 5
                if index > SURVEY_TURNS and spent > (SURVEY_SECONDS if far else FOR_HORIZON):
                    break
                if leader.steady.calls > 10 * HORIZON and index > SURVEY_TURNS:
                    break
                lead, steps = trials.pace(KEY)
                turn = Visit(*KEY, 0, act="turn", steps=3 * steps, lead=lead)
                yield Round(index, 0, (turn,), "timing the script as it is", 0.02)
            fitting = (n for n in range(1, MOST_ALIVE) if not arena.table.why_no_room(n))
            arena.room = max(fitting, default=0)
            yield Round(0, 0, (Visit(*KEY, 0, act="inspect"),), "looking inside a step", 0.04)
            yield Stop("")

        with contextlib.closing(runner):
            self._tools.scheduler.follow(_Following(rounds()))
        arena.runners.clear()
        report, leader = Analyser(recorder.session).report(), trials.leader(KEY)
        if not (leader and report.watched and report.watched[0].overall and report.started):
            return None
        run, cores = report.watched[0], report.started.node.usable_cores or 1.0
        cores /= max(1, len(run.ranks))
        return Script(run, report.series[0], leader, sites, cores, system, arena.is_function)

    def _options(self, script: Script) -> Iterator[Option]:
        asked = self._asked
        for name in remedy_names():
            remedy = remedy_module(name)
            wanted = name in (asked.only or [name]) and name not in asked.skip
            if not (wanted and (script.framework in remedy.FRAMEWORKS or asked.only)):
                continue
            try:
                if script.framework not in remedy.FRAMEWORKS:
                    raise Skip(f"it is not for {script.framework}")
                options: list[Option] = [*remedy.propose(script)]
                if asked.exact and any(each.precision for each in options):
                    raise Skip("it lowers precision (--exact)")
                for each in options:
                    script.patch([each])
            except Skip as skip:
                self._record(
                    Tried(remedies=(name,), label=name, verdict="skipped", reason=str(skip))
                )
            else:
                yield from (
                    dataclasses.replace(e, remedy=name, slot=e.slot or name) for e in options
                )

    def _record(self, event: Tried | Chosen) -> None:
        if isinstance(event, Chosen):
            patch = self._script.patch(self._search.best.config)
            root = patch.root(str(self.folder))
            event = self._chosen = replace(
                event, patch=patch.diff(root), root=root, env=dict(patch.env)
            )
        self._tools.recorder.record(event)

    def _hand_over(self) -> None:
        """Also when the run is stopped, with the best so far."""
        if not (self._chosen and self._chosen.patch):
            return
        if self._asked.patch:
            path = self.folder / Path(self._asked.patch).expanduser()
        else:
            numbers = itertools.chain([""], (f".{n}" for n in itertools.count(2)))
            paths = (self.folder / f"{self._subject.stem}.tune{each}.patch" for each in numbers)
            path = next(each for each in paths if self._overwrite or not os.path.lexists(each))
        try:
            write_atomically(path, self._chosen.patch.encode(), self._overwrite, SHAREABLE)
        except InputError as error:
            self._tools.recorder.record(Remark(text=f"The patch is only in the report: {error}."))
        else:
            self._tools.recorder.record(replace(self._chosen, file=str(path)))


@dataclasses.dataclass
class _Following:
    rounds: Iterator[Round | Stop]

    def next_round(self, elapsed: float, reserved: float = 0.0) -> Round | Stop:
        return next(self.rounds)


def _kernel_seconds(runner: TurnRunner) -> float:
    with contextlib.suppress(psutil.Error):
        return max((each.cpu_times().system for each in runner.processes_of(KEY)), default=0.0)
    return 0.0
