"""The events of `costtui ab`: both sides are loaded, and then take turns."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import structs

from ...declare.study import Study
from ...errors import InputError
from ...session.events import Remark, Started
from ...session.session import Session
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

        janitor = tools.cleanup.enter_context(contextlib.closing(Janitor()))
        tools.cleanup.callback(self._trials.finish, tools.recorder)
        code, checkout, rev = None, None, self._baseline.rev or ""
        if self._revision:
            tools.scheduler.report(f"checking out {rev}")
            with self._blaming("A"):
                checkout = Checkout(self._revision, janitor)
        a = self._trials.make("A", janitor, [checkout.root] if checkout else [])
        # torch keeps a built extension under its name alone, so A's would replace B's.
        env = {"TORCH_EXTENSIONS_DIR": str(a.shared / "extensions")} | self._a.launch.env
        b = self._trials.make("B", janitor)
        loaders = {
            "A": replace(self._a, launch=replace(self._a.launch, trial=a, env=env)),
            "B": replace(self._b, launch=replace(self._b.launch, trial=b)),
        }
        if checkout:
            with self._blaming("A"):
                code = SideCode(checkout, rev, bool(self._baseline.python))
                loaders = {"A": code.of_a(loaders["A"]), "B": code.of_b(loaders["B"])}
        moved = (checkout.root, checkout.tree) if checkout else None

        def check(side: "SideRunner") -> None:
            if code:
                with self._blaming(side.name):
                    code.check_imports(side.name)
                    if side.name == "A":
                        folder, events = loaders["A"].launch.folder, side.recorder.session.events
                        code.check_builds(side.pool.pid, Path(folder or "."), events)

        def load(name: str) -> "SideRunner":
            side = pair.sides[name] = self._load(name, loaders[name], tools, pair)
            side.recorder.moved = moved
            check(side)
            return side

        pair, began = WorkerPair(tools.recorder, tools.sampler), tools.recorder.now()
        first = load("B")
        loading = tools.recorder.now() - began
        pair.make_room_beside(first)
        load("A")
        matches = _first_visits(pair, tools)
        for name in "AB":  # a set-up or a call may import more
            check(pair.sides[name])
        alike = code and not (self._baseline.env or self._baseline.python)
        idle = code.nothing_differs() if code and alike else None
        for text in (*(code.remarks if code else ()), *filter(None, [idle])):
            tools.recorder.record(Remark(text=text))
        sides = {name: side.recorder.session for name, side in pair.sides.items()}
        policy = PairPolicy(tools.recorder.session, sides, matches, lambda: pair.together, loading)
        reason = tools.scheduler.follow(policy)
        tools.scheduler.finish()
        return reason

    def _load(
        self, name: str, loader: StudyLoader, tools: RunTools, pair: "WorkerPair"
    ) -> "SideRunner":
        from .side import SideRecorder, SideRunner

        whole, spec = tools.recorder, tools.recorder.session.spec
        tools.scheduler.report(f"loading {self._baseline.name_of(name)}")
        own = Session(spec.of_a() if name == "A" else spec)
        recorder = SideRecorder(whole, own, wrapped=name == "A")
        started = next(each for each in whole.session.events if isinstance(each, Started))
        if name == "B":
            own.events.append(started)
        else:
            if self._revision:
                commit = self._revision.commit
                started = structs.replace(started, git_commit=commit, git_dirty=False)
            recorder.record(structs.replace(started, env=started.env | self._baseline.env))
        with self._blaming(name):
            return SideRunner(name, loader.load(replace(tools, recorder=recorder)), recorder, pair)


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
