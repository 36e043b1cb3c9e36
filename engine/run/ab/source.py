"""The events of `costtui ab`: both sides are loaded, and then take turns."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import structs

from ...declare.study import Study
from ...errors import InputError
from ...session.events import Progress, Remark, Started
from ...session.session import Session
from ...session.spec import Spec
from ..isolation.trial import Trials
from ..janitor import Janitor
from ..source import RunTools
from ..study_source import StudyLoader
from ..workers.interpreter import choose_python
from .checkout import Checkout, Revision
from .own_code import SideCode

if TYPE_CHECKING:
    from .side import Side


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
        from .alternation import Alternation  # brings in numpy, which `run` can start without

        janitor = tools.cleanup.enter_context(contextlib.closing(Janitor()))
        tools.cleanup.callback(self._trials.finish, tools.recorder)
        code, checkout, rev = None, None, self._baseline.rev or ""
        if self._revision:
            tools.recorder.record(Progress(doing=f"checking out {rev}"))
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

        def check(side: "Side") -> None:
            if code:
                with self._blaming(side.name):
                    code.check_imports(side.name)
                    if side.name == "A":
                        folder, events = loaders["A"].launch.folder, side.recorder.session.events
                        code.check_builds(side.pool.pid, Path(folder or "."), events)

        def load(name: str) -> "Side":
            side = self._load(name, loaders[name], tools)
            side.recorder.moved = moved
            check(side)
            return side

        turns = Alternation(tools, load)
        turns.set_up()
        for side in turns.sides:  # a set-up or a call may import more
            check(side)
        alike = code and not (self._baseline.env or self._baseline.python)
        idle = code.nothing_differs() if code and alike else None
        for text in (*(code.remarks if code else ()), *filter(None, [idle])):
            tools.recorder.record(Remark(text=text))
        return turns.run()

    def _load(self, name: str, loader: StudyLoader, tools: RunTools) -> "Side":
        from .side import Side, SideRecorder

        whole, spec = tools.recorder, tools.recorder.session.spec
        whole.record(Progress(doing=f"loading {self._baseline.name_of(name)}"))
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
            return Side(name, loader.load(replace(tools, recorder=recorder)), recorder)
