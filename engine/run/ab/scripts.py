"""The events of `costtui ab --watch`: two versions of a script are trials that take turns."""

import contextlib
import threading
from collections import defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path

from ...errors import InputError
from ...session.events import Agreed, Declared, Exited, Remark, Session
from ...session.spec import Spec
from ..agreement import MOST_REPEATS, Looks, judge
from ..control import Halted
from ..isolation.trial import Command
from ..recorder import Recorder
from ..source import RunTools
from ..steering.plan import Key
from ..steering.turns import B_FIRST, ScriptPairPolicy, starting
from ..watch.runner import Enclosed, Launch, Looking, Watching
from ..watch.script import Starter
from ..watch.source import find_function, plan_runs
from ..watch.turns import Table, TurnRunner
from ..workers.interpreter import choose_python
from ..workers.output import Log
from ..workers.results import formats_of
from .side import side_recorder
from .versions import Version, Versions, named_files


class ScriptPairSource:
    file = None

    def __init__(self, spec: Spec, agreed: bool = False) -> None:
        """`agreed` lets the trials run where the kernel cannot protect the user's files."""
        assert spec.watch
        self._named, self._here = spec.watch.step, Path(spec.folder or ".")
        self._study, self._runs = plan_runs(spec)
        if self._named:
            find_function(self._named, self._here)
        entry = named_files(spec)
        folders = [*(file.parent for file in entry if file.suffix == ".py"), self._here]
        self._versions = Versions(spec, folders, entry, agreed)
        self.folder, self._starter = self._versions.folder, Starter(spec.folder, True, quiet=True)
        python = spec.ab and spec.ab.python
        self._python_a = Path(choose_python(python, "--python-a")) if python else None
        self._one_at_a_time = threading.Lock()  # the sides start on threads of their own
        self._latest: dict[str, Version] = {}
        self._looks: defaultdict[tuple[str, Key], list[Looks]] = defaultdict(list)

    def produce(self, tools: RunTools) -> str:
        self._versions.open(tools)
        self._tools, self._table = tools, Table(tools.recorder, tools.sampler)
        recorders = {
            side: side_recorder(tools.recorder, side, self._versions.commit) for side in B_FIRST
        }
        recorders["A"].in_tree = lambda file: (
            self._latest["A"].in_tree(file) if "A" in self._latest else file
        )
        self._recorders, runners = recorders, {}
        for side, recorder in recorders.items():
            recorder.record(Declared(study=self._study))
            runners[side] = self._runner(side, recorder, "plain")
            tools.cleanup.callback(runners[side].close)
        tools.keep_session()
        sides = {side: recorder.session for side, recorder in recorders.items()}
        policy = ScriptPairPolicy(
            tools.recorder.session, sides, self._runs, self._table.why_no_room
        )
        tools.scheduler.begin(runners)
        try:
            reason = tools.scheduler.follow(policy)
        except Halted:
            self._check_results(has_time=False)
            raise
        for runner in runners.values():
            runner.close()
        self._check_results(has_time=True)
        if all((side, self._runs[0].key) in self._looks for side in B_FIRST):
            self._versions.check_made_files(self._exercise)
            for text in self._versions.remarks():
                tools.recorder.record(Remark(text=text))
        return reason

    def _runner(
        self, side: str, recorder: Recorder, looks: Looking, version: Version | None = None
    ) -> TurnRunner:
        """With a `version`, it is for a trial whose times are not wanted."""
        janitor, log = self._versions.janitor, Log(recorder)
        watching = Watching(self._runs, self._named, self._starter, janitor, log, looks)
        tools = replace(self._tools, recorder=recorder)
        enclose = partial(self._enclose, side, version)
        warmed = self._keep_apart if version else partial(self._warmed, side)
        return TurnRunner(tools, watching, enclose, self._table, warmed)

    def _enclose(self, side: str, given: Version | None, command: Command) -> Enclosed:
        with self._one_at_a_time:
            version = self._latest[side] = given or self._versions.make(side)
        env, function = {**command.env, **version.env}, None
        if side == "A" and (python := self._python_a):
            env["PATH"] = f"{python.parent}:{env.get('PATH', '')}"
            if Path(command.argv[0]).name.startswith("python"):
                command = replace(command, argv=[str(python), *command.argv[1:]])
        if self._named:
            with self._versions.blaming(side):
                line, name, file = find_function(self._named, self._here, version.source)
            function = line, name, version.argv([file])[0]
        own = replace(command, argv=version.argv(command.argv), folder=version.folder, env=env)
        return Enclosed(version.trial, own, function, version.hooks, version.source)

    def _warmed(self, side: str, launch: Launch, pids: list[int]) -> None:
        if not (seen := self._looks[side, launch.key]):
            with self._one_at_a_time:
                self._versions.check(self._latest[side], pids)
        seen.append(launch.marks.looks() if len(seen) < MOST_REPEATS else [])

    def _keep_apart(self, launch: Launch, pids: list[int]) -> None:
        self._apart = launch.marks.looks()

    def _first_steps(self, version: Version, key: Key, looks: Looking) -> Looks:
        """In a trial and a session that are thrown away. Raises InputError if it fails."""
        whole, self._apart = self._tools.recorder, []
        recorder = Recorder(Session(whole.session.spec), whole.secrets)
        with contextlib.closing(self._runner(version.side, recorder, looks, version)) as runner:
            runner.first_steps(starting(key, version.side))
        for event in recorder.session.events:
            if isinstance(event, Exited) and event.failure:
                raise InputError(event.failure[1])
        return self._apart

    def _exercise(self, version: Version) -> None:
        self._first_steps(version, self._runs[0].key, "plain")

    def _check_results(self, has_time: bool) -> None:
        careful: dict[int, tuple[Looks, Looks]] = {}  # of one size of each series

        def without_dropout(key: Key) -> tuple[Looks, Looks] | None:
            if has_time and key[0] not in careful:
                self._tools.scheduler.report("comparing the results without dropout")
                with contextlib.suppress(InputError, Halted):
                    a, b = (self._first_steps(self._versions.make(s), key, "careful") for s in "AB")
                    careful[key[0]] = a, b
            return careful.get(key[0])

        for key in (run.key for run in self._runs):
            a, b = (self._looks.get((side, key)) for side in "AB")
            if a and b:
                events = (each.session.events for each in self._recorders.values())
                formats = {kind for own in events for kind in formats_of(own, key)}
                found = judge(a, b, formats, partial(without_dropout, key))
                self._recorders["B"].record(Agreed(series=key[0], size=key[1], agreement=found))
