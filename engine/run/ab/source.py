"""The events of `costtui ab`: both sides are loaded, and then take turns."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import structs

from ...declare.study import Study
from ...errors import InputError
from ...session.events import Remark, Session, Started
from ...session.spec import Spec
from ..isolation.trial import Trials
from ..janitor import Janitor
from ..source import RunTools
from ..study_source import StudyLoader
from ..workers.interpreter import choose_python
from .revision import Checkout, Revision, SideCode

if TYPE_CHECKING:
    from ..steering.pairs import Match
    from .side import SideRunner, WorkerPair


class ABSource:
    def __init__(self, spec: Spec, study: Study | None = None, agreed: bool = False) -> None:
        """`agreed` lets the trials run where the kernel cannot protect the user's files."""
        assert spec.ab
        self._baseline = baseline = spec.ab
        self._b = StudyLoader.of(spec, study)
        self.file, self._revision = self._b.target.file, None
        self.folder = self._b.target.folder
        self._code: SideCode | None = None  # with --rev, once the run has started
        with self._blaming("A"):
            if baseline.python:
                choose_python(baseline.python, "--python-a")
            a = StudyLoader.of(spec.of_a(), study)
            self._a = replace(a, launch=replace(a.launch, env=a.launch.env | baseline.env))
            if baseline.rev is not None:
                folders = [*filter(None, [self.folder]), Path(spec.folder or ".")]
                self._revision = Revision.find(baseline.rev, folders)
                self.folder = self._revision.tree
        argv = spec.program.argv if spec.program else ()
        self._trials = Trials(Path(spec.folder or "."), argv, spec.options.in_place, agreed)

    @contextlib.contextmanager
    def _blaming(self, side: str) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(f"{self._baseline.name_of(side)}: {error}") from None

    def produce(self, tools: RunTools) -> str:
        # These bring in numpy, which `run` can start without.
        from ..steering.pairs import PairPolicy
        from .side import WorkerPair

        loaders = self._make_trials(tools)
        pair, began = WorkerPair(tools.recorder, tools.sampler), tools.recorder.now()
        b = self._load("B", loaders["B"], tools, pair)
        loading = tools.recorder.now() - began
        pair.make_room_beside(b)
        a = self._load("A", loaders["A"], tools, pair)
        matches = _first_visits(pair, tools)
        for side in (a, b):  # a set-up or a call may have imported more
            self._check_code(side, loaders[side.name])
        for text in self._remarks():
            tools.recorder.record(Remark(text=text))
        sides = {side.name: side.recorder.session for side in (a, b)}
        policy = PairPolicy(tools.recorder.session, sides, matches, lambda: pair.together, loading)
        reason = tools.scheduler.follow(policy)
        tools.scheduler.finish()
        return reason

    def _make_trials(self, tools: RunTools) -> dict[str, StudyLoader]:
        """Checks the revision out, and gives each side's loader."""
        janitor = tools.cleanup.enter_context(contextlib.closing(Janitor()))
        tools.cleanup.callback(self._trials.finish, tools.recorder)
        checkout, rev = None, self._baseline.rev or ""
        if self._revision:
            tools.scheduler.report(f"checking out {rev}")
            with self._blaming("A"):
                checkout = Checkout(self._revision, janitor)
        trial = self._trials.make("A", janitor, [checkout.root] if checkout else [])
        # torch keeps a built extension under its name alone, so A's would replace B's.
        env = {"TORCH_EXTENSIONS_DIR": str(trial.shared / "extensions")} | self._a.launch.env
        a = replace(self._a, launch=replace(self._a.launch, trial=trial, env=env))
        b = replace(self._b, launch=replace(self._b.launch, trial=self._trials.make("B", janitor)))
        if checkout:
            with self._blaming("A"):
                self._code = SideCode(checkout, rev, bool(self._baseline.python))
                a, b = self._code.of_a(a), self._code.of_b(b)
        return {"A": a, "B": b}

    def _check_code(self, side: "SideRunner", loader: StudyLoader) -> None:
        if self._code:
            with self._blaming(side.name):
                self._code.check_imports(side.name)
                if side.name == "A":
                    folder, events = Path(loader.launch.folder or "."), side.recorder.session.events
                    self._code.check_builds(side.pool.pid, folder, events)

    def _remarks(self) -> Iterator[str]:
        if self._code:
            yield from self._code.remarks
            if not (self._baseline.env or self._baseline.python):
                yield from filter(None, [self._code.nothing_differs()])

    def _load(
        self, name: str, loader: StudyLoader, tools: RunTools, pair: "WorkerPair"
    ) -> "SideRunner":
        from .side import SideRecorder, SideRunner

        whole, spec = tools.recorder, tools.recorder.session.spec
        tools.scheduler.report(f"loading {self._baseline.name_of(name)}")
        own = Session(spec.of_a() if name == "A" else spec)
        recorder = SideRecorder(whole, own, is_a=name == "A")
        started = next(each for each in whole.session.events if isinstance(each, Started))
        if name == "B":
            own.events.append(started)
        else:
            if self._revision:
                commit = self._revision.commit
                started = structs.replace(started, git_commit=commit, git_dirty=False)
            recorder.record(structs.replace(started, env=started.env | self._baseline.env))
        with self._blaming(name):
            loaded = loader.load(replace(tools, recorder=recorder))
        if self._code:
            recorder.moved = self._code.checkout.root, self._code.checkout.tree
        side = pair.sides[name] = SideRunner(name, loaded, recorder, pair)
        self._check_code(side, loader)
        return side


def _first_visits(pair: "WorkerPair", tools: RunTools) -> "list[Match]":
    """Starts the scheduler, and has it measure every size once. B chooses the sizes."""
    from ...analysis.compare.pairs import matching
    from ..steering.pairs import FirstVisitPolicy, Match

    a, b, scheduler = pair.sides["A"], pair.sides["B"], tools.scheduler
    matched = list(matching(a.study.series, b.study.series))
    if not matched:
        first, second = (", ".join({s.case: 0 for s in one.study.series}) for one in (a, b))
        raise InputError(f"nothing to compare: A has {first}, and B has {second}")
    twins = {
        j: i for i, j in matched if bool(a.study.series[i].axis) == bool(b.study.series[j].axis)
    }
    tools.keep_session()
    inspected = {} if tools.recorder.session.spec.options.no_trace else pair.sides
    scheduler.begin(pair.sides, {name: side.passes() for name, side in inspected.items()})
    scheduler.follow(of_b := FirstVisitPolicy("B", b.recorder.session), share=0.0)
    matches = [Match(twins.get(index), index, size) for index, size in of_b.visited]
    pair.make_room_beside(b)
    keys = [(match.a, match.size) for match in matches if match.a is not None]
    scheduler.follow(FirstVisitPolicy("A", a.recorder.session, keys), share=0.0)
    return matches
