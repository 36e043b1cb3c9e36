"""The events of a watched script: it is run once, or once for each setting, and its marks read."""

import contextlib
from pathlib import Path

from ...session.events import Declared, Remark
from ...session.spec import Spec
from ..isolation.trial import Trials
from ..janitor import Janitor
from ..recorder import Recorder
from ..source import RunTools
from ..steering.plan import ONLY_SIDE
from ..steering.scripts import ScriptPolicy
from ..workers.output import Log
from .job import Job
from .request import find_function, plan_runs
from .runner import JobRunner, ScriptRunner, TrialRunner, Watching
from .script import Starter

DEFAULT_STEPS = 30  # with --set


class WatchSource:
    """A `plain` script uses costtui's own streams, and any other gets a terminal. `agreed` lets
    trials run where the kernel cannot protect the user's files."""

    file = None

    def __init__(self, spec: Spec, plain: bool = False, agreed: bool = False) -> None:
        assert spec.watch and spec.program
        self.folder = Path(spec.folder or ".")
        self._named = spec.watch.step
        self._study, self._runs = plan_runs(spec)
        self._function = find_function(self._named, self.folder) if self._named else None
        self._steps = spec.watch.steps or (DEFAULT_STEPS if spec.options.settings else None)
        self.starter = Starter(spec.folder, plain)
        self.job, self._trials = None, None
        if self._steps:
            self._trials = Trials(self.folder, spec.program.argv, spec.options.in_place, agreed)
        else:
            self.job = Job()

    def produce(self, tools: RunTools) -> str:
        recorder, log = tools.recorder, Log(tools.recorder)
        recorder.record(Declared(study=self._study))
        tools.keep_session()
        tools.cleanup.callback(self._settle_output, recorder, log)
        janitor = tools.cleanup.enter_context(contextlib.closing(Janitor()))
        watching = Watching(self._runs, self._named, self._function, self.starter, janitor, log)
        runner: ScriptRunner
        if self.job:
            runner = JobRunner(tools, watching, self.job)
        else:
            assert self._trials
            tools.cleanup.callback(self._trials.finish, recorder)
            runner = TrialRunner(tools, watching, self._trials)
        tools.scheduler.begin({ONLY_SIDE: runner})
        return tools.scheduler.follow(ScriptPolicy(recorder.session, self._runs, self._steps))

    def _settle_output(self, recorder: Recorder, log: Log) -> None:
        """The file of all the output stays if the session's log cannot stand for it."""
        whole, terminal = self.starter.whole, self.starter.terminal
        goes_on = terminal and terminal.in_use
        with contextlib.suppress(OSError):
            if terminal and log.whole and not goes_on:
                whole.unlink()
            if whole.exists():
                text = f"The script's output {'goes on' if goes_on else 'is'} in {whole}."
                recorder.record(Remark(text=text))
