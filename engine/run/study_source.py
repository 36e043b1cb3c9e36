"""The events of a study: it is loaded in a worker, and then measured."""

import contextlib
import sys
from dataclasses import dataclass
from typing import TYPE_CHECKING

import msgspec

from ..declare.study import Study
from ..errors import InputError
from ..probe.worker.protocol import Failure, Load, Loaded
from ..session.events import Declared, Described, Printed, Remark
from ..session.masking import masked
from ..session.spec import Spec, StudySpec
from . import resuming
from .recorder import Recorder
from .rows import ProgramPoints
from .source import RunTools
from .steering.effort import DEFAULT_TIMEOUT
from .steering.knobs import KnobPolicy
from .steering.plan import ONLY_SIDE
from .target import Target, resolve
from .workers.interpreter import choose_python, device_environment
from .workers.output import Log
from .workers.pool import WorkerPool
from .workers.process import Launch

if TYPE_CHECKING:
    from .passes import PassTools


@dataclass(frozen=True)
class StudyLoader:
    """Has a worker load a study."""

    launch: Launch
    target: Target
    settings: dict[str, str]  # as they were typed: the session has them without their secrets

    @classmethod
    def of(cls, spec: Spec, study: Study | None = None) -> "StudyLoader":
        """`study` is given where the user holds the object. Otherwise the spec names it."""
        options = spec.options
        python = sys.executable if study and not options.python else choose_python(options.python)
        timeout = options.timeout or DEFAULT_TIMEOUT
        launch = Launch(python, timeout, device_environment(options.device), spec.folder)
        return cls(launch, resolve(spec, python, study), options.settings)

    def load(self, tools: RunTools) -> "PassTools":
        """Raises InputError if it does not load."""
        recorder, options = tools.recorder, tools.recorder.session.spec.options
        if self.launch.python != sys.executable and not options.python:
            recorder.record(Remark(text=f"Using the active environment: {self.launch.python}"))
        load = Load(
            self.target.loadable,
            options.quick,
            self.settings,
            list(options.only),
            options.cold,
            self.launch.timeout,
            list(options.include),
        )
        pool = WorkerPool(self.launch, load, Log(recorder), tools.control)
        loaded = tools.cleanup.enter_context(contextlib.closing(pool)).load()
        if isinstance(loaded, Failure):
            for line in loaded.detail.splitlines():
                recorder.record(Printed(text=line))
            raise InputError(loaded.message)
        study = self._declare(loaded, recorder)

        # These bring in numpy, which a study that fails to load can do without.
        from .passes import PassTools
        from .visits import WorkerRunner

        runner = WorkerRunner(pool, ProgramPoints(study, loaded.receives), recorder, tools.sampler)
        return PassTools(pool, runner, recorder, tools.sampler)

    def _declare(self, loaded: Loaded, recorder: Recorder) -> StudySpec:
        whole = {**loaded.study, "file": self.target.file, "source": self.target.source}
        try:
            study = msgspec.convert(whole, StudySpec)
        except msgspec.ValidationError as error:
            raise InputError(f"the study declares a value of the wrong type: {error}") from None
        if earlier := recorder.session.study:
            resuming.check_study(*(masked(each, recorder.secrets) for each in (earlier, study)))
            resuming.check_facts(recorder.session, loaded.facts)
        else:
            recorder.record(Declared(study=study))
        recorder.record(Described(facts=loaded.facts))
        return study


class StudySource:
    def __init__(self, spec: Spec, study: Study | None = None) -> None:
        self._loader = StudyLoader.of(spec, study)
        self.folder, self.file = self._loader.target.folder, self._loader.target.file

    def produce(self, tools: RunTools) -> str:
        scheduler, session = tools.scheduler, tools.recorder.session
        scheduler.report("loading the study")
        loaded = self._loader.load(tools)
        tools.keep_session()

        from .passes import PASSES
        from .steering.sizes import SizePolicy

        study = loaded.runner.study
        with_knobs = {knob.case for knob in study.knobs}
        tuned = [i for i, series in enumerate(study.series) if series.case in with_knobs]
        steered = [i for i, series in enumerate(study.series) if series.case not in with_knobs]
        passes = [] if session.spec.options.no_trace else [make(loaded) for make in PASSES]
        scheduler.begin({ONLY_SIDE: loaded.runner}, {ONLY_SIDE: passes})
        # Knobs first: they need a set number of runs, and the rest can use any time that is left.
        reason, share = "", 0.5 if tuned and steered else 1.0
        if tuned:
            reason = scheduler.follow(KnobPolicy(session, tuned, share), share)
        if steered:
            reason = scheduler.follow(SizePolicy(session, steered), share)
        scheduler.finish()
        return reason
