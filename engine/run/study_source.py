"""The events of a study: a worker loads it, and the scheduler has it measured.

A resumed run is refused unless its new samples would measure the same thing as its old ones.
"""

import contextlib
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import msgspec

from ..declare.study import Study
from ..errors import InputError
from ..probe.worker.loader import digest
from ..probe.worker.protocol import Failure, Load, Loaded
from ..session.events import Declared, Described, Printed, Remark, Session, Started
from ..session.masking import masked
from ..session.node import Node
from ..session.spec import Spec, StudySpec
from .recorder import Recorder
from .source import RunTools
from .steering.effort import DEFAULT_TIMEOUT
from .steering.knobs import KnobPolicy
from .steering.plan import ONLY_SIDE
from .target import Target, resolve
from .workers.interpreter import choose_python, device_environment
from .workers.output import Log
from .workers.pool import Launch, WorkerPool
from .workers.runner import ProgramPoints, WorkerRunner, imported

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
        _check_same_modules(recorder.session)
        load = Load(
            self.target.loadable,
            options.quick,
            self.settings,
            list(options.only),
            options.cold,
            self.launch.timeout,
            list(options.include),
            compares=self.launch.trial is not None,
        )
        pool = WorkerPool(self.launch, load, Log(recorder), tools.control)
        loaded = tools.cleanup.enter_context(contextlib.closing(pool)).load()
        if isinstance(loaded, Failure):
            for line in loaded.detail.splitlines():
                recorder.record(Printed(text=line))
            raise InputError(loaded.message)
        study = self._declare(loaded, recorder)

        # This brings in numpy, which a study that fails to load can do without.
        from .passes import PassTools

        runner = WorkerRunner(pool, ProgramPoints(study, loaded.receives), recorder, tools.sampler)
        return PassTools(pool, runner, recorder, tools.sampler)

    def _declare(self, loaded: Loaded, recorder: Recorder) -> StudySpec:
        whole = {**loaded.study, "file": self.target.file, "source": self.target.source}
        try:
            study = msgspec.convert(whole, StudySpec)
        except msgspec.ValidationError as error:
            raise InputError(f"the study declares a value of the wrong type: {error}") from None
        if earlier := recorder.session.study:
            _check_same_study(*(masked(each, recorder.secrets) for each in (earlier, study)))
            _check_same_software(recorder.session.facts, loaded.facts)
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
        from .workers.results import checking_results, references

        study = loaded.runner.study
        with_knobs = {knob.case for knob in study.knobs}
        tuned = [i for i, series in enumerate(study.series) if series.case in with_knobs]
        steered = [i for i, series in enumerate(study.series) if series.case not in with_knobs]
        passes = [] if session.spec.options.no_trace else [make(loaded) for make in PASSES]
        scheduler.begin({ONLY_SIDE: loaded.runner}, {ONLY_SIDE: passes})
        # Knobs first: they need a set number of runs, and the rest can use any time that is left.
        reason, share = "", 0.5 if tuned and steered else 1.0
        with checking_results(loaded.runner, loaded.runner, lambda: references(loaded.runner)):
            if tuned:
                reason = scheduler.follow(KnobPolicy(session, tuned, share), share)
            if steered:
                reason = scheduler.follow(SizePolicy(session, steered), share)
            scheduler.finish()
        return reason


def check_same_node(session: Session, now: Started) -> None:
    """Before a resume. Another node of the same kind will do, since a new allocation rarely gets
    the old one."""
    before = next((event for event in session.events if isinstance(event, Started)), None)
    if before:
        _refuse("the hardware", _differences(_hardware(before.node), _hardware(now.node)))
        _refuse("the environment", _differences(_settings(before), _settings(now)))


def _check_same_study(before: StudySpec, now: StudySpec) -> None:
    if (before.source or "").lstrip("\ufeff").splitlines() != (now.source or "").splitlines():
        _refuse("the study", [f"{now.file or now.name} has been edited"])
    if (before.series, before.ranks) != (now.series, now.ranks):
        _refuse("the study", ["it declares other cases or sizes"])


def _check_same_modules(session: Session) -> None:
    """A file that is gone may have been generated. If the study needs it, its import fails."""
    edited = (file for file, was in imported(session).items() if digest(file) not in (was, None))
    _refuse("the code", (f"{file} has been edited" for file in edited))


def _check_same_software(before: dict[str, str], facts: dict[str, str]) -> None:
    versions = {"python", "numpy", "torch", "jax", "triton", "transformers"}
    shared = versions & before.keys() & facts.keys()
    _refuse("the software", _differences(*({k: d[k] for k in shared} for d in (before, facts))))


def _hardware(node: Node) -> dict[str, str]:
    gpus = ", ".join(sorted({gpu.name or "unknown" for gpu in node.gpus})) or "none"
    return {"the CPU": node.cpu, "usable cores": f"{node.usable_cores or 0:g}", "the GPU": gpus}


def _settings(started: Started) -> dict[str, str]:
    return {name: value for name, value in started.env.items() if name != "CUDA_VISIBLE_DEVICES"}


def _differences(before: dict[str, str], now: dict[str, str]) -> Iterator[str]:
    for name in sorted(before.keys() | now.keys()):
        if before.get(name) != now.get(name):
            yield f"{name} was {before.get(name, 'unset')} and is {now.get(name, 'unset')}"


def _refuse(what: str, changes: Iterable[str]) -> None:
    if change := next(iter(changes), None):
        raise InputError(f"cannot resume, since {what} has changed ({change}): start a new run")
