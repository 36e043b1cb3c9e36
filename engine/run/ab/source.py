"""The events of `costtui ab`: both sides are loaded, and then take turns."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from ...declare.study import Study
from ...errors import InputError
from ...probe.worker.protocol import CommandLine, PickledStudy, StudyFile
from ...session.events import Failed, Remark, Samples, Session
from ...session.spec import Spec
from ..recorder import Recorder
from ..source import RunTools
from ..steering.effort import FIRST_VISIT
from ..steering.plan import Key, Round, Visit
from ..study_source import StudyLoader
from ..target import read_source
from .versions import Version, Versions, named_files

if TYPE_CHECKING:
    from ..steering.pairs import Match
    from .side import SideRunner, WorkerPair


class ABSource:
    def __init__(self, spec: Spec, study: Study | None = None, agreed: bool = False) -> None:
        """`agreed` lets the trials run where the kernel cannot protect the user's files."""
        assert spec.ab
        self._baseline, self._loaders = spec.ab, {"B": StudyLoader.of(spec, study)}
        target = self._loaders["B"].target
        folders = [*filter(None, [target.folder]), Path(spec.folder or ".")]
        entry = [Path(target.file)] if target.file else named_files(spec)
        self._versions = Versions(spec, folders, entry, agreed)
        self.file = target.file
        self.folder = self._versions.folder if spec.ab.rev is not None else target.folder
        with self._versions.blaming("A"):
            self._loaders["A"] = StudyLoader.of(spec.of_a(), study)

    def produce(self, tools: RunTools) -> str:
        # These bring in numpy, which `run` can start without.
        from ..steering.pairs import PairPolicy
        from ..workers.results import checking_results
        from .side import WorkerPair

        self._versions.open(tools)
        made = {name: self._versions.make(name) for name in "AB"}
        pair, began = WorkerPair(tools.recorder, tools.sampler), tools.recorder.now()
        b = self._load(made["B"], tools, pair)
        loading = tools.recorder.now() - began
        pair.make_room_beside(b)
        a = self._load(made["A"], tools, pair)
        matches = _first_visits(pair, tools)
        for side in (b, a):  # a set-up or a call may have imported more
            self._check(made[side.name], side)
        self._versions.check_made_files(partial(self._exercise, tools, pair))
        for text in (*self._versions.remarks(), *self._remarks(made["A"])):
            tools.recorder.record(Remark(text=text))
        sides = {side.name: side.recorder.session for side in (a, b)}
        policy = PairPolicy(tools.recorder.session, sides, matches, lambda: pair.together, loading)
        twins = {(m.b, m.size): (m.a, m.size) for m in matches if m.a is not None}
        with checking_results(a.tools.runner, b.tools.runner, lambda: twins):
            reason = tools.scheduler.follow(policy)
            tools.scheduler.finish()
        return reason

    def _loader(self, version: Version) -> StudyLoader:
        loader = self._loaders[version.side]
        target, launch, loadable = loader.target, loader.launch, loader.target.loadable
        if isinstance(loadable, CommandLine):
            target = replace(
                target, loadable=replace(loadable, argv=[*version.argv(loadable.argv)])
            )
        elif isinstance(loadable, StudyFile) and target.file and version.side == "A":
            source = read_source(version.source(target.file))
            own = replace(loadable, path=version.argv([target.file])[0], source=source)
            target = replace(target, loadable=own, source=source)
        launch = replace(launch, trial=version.trial, folder=version.folder, hooks=version.hooks)
        return replace(loader, target=target, launch=replace(launch, env=launch.env | version.env))

    def _check(self, version: Version, side: "SideRunner") -> None:
        self._versions.check(version, [*filter(None, [side.pool.pid])])

    def _remarks(self, a: Version) -> Iterator[str]:
        target = self._loaders["B"].target
        pickled = isinstance(target.loadable, PickledStudy)
        if pickled and target.file and read_source(a.source(target.file)) != target.source:
            yield (
                f"The study is not at the top level of {Path(target.file).name}, so A runs B's "
                "version of that file too."
            )

    def _load(self, version: Version, tools: RunTools, pair: "WorkerPair") -> "SideRunner":
        from .side import SideRunner, side_recorder

        name = version.side
        tools.scheduler.report(f"loading {self._baseline.name_of(name)}")
        recorder = side_recorder(tools.recorder, name, self._versions.commit)
        recorder.in_tree = version.in_tree if version.base else None
        with self._versions.blaming(name):
            loaded = self._loader(version).load(replace(tools, recorder=recorder))
        side = pair.sides[name] = SideRunner(name, loaded, recorder, pair)
        self._check(version, side)
        return side

    def _exercise(self, tools: RunTools, pair: "WorkerPair", version: Version) -> None:
        """Makes each point's first call again, in a worker and a session that are thrown away."""
        pair.make_room_beside(pair.sides["A"])
        pair.make_room_beside(pair.sides["B"])
        known = pair.sides[version.side].recorder.session
        keys = {(e.series, e.size): None for e in known.events if isinstance(e, Samples)}
        visits = tuple(Visit(*key, seconds=0.0) for key in keys)
        apart = Recorder(Session(known.spec), tools.recorder.secrets)
        with contextlib.ExitStack() as stack:
            loaded = self._loader(version).load(replace(tools, recorder=apart, cleanup=stack))
            loaded.runner.carry_out(
                visits, Round(0, 0, visits, ""), lambda doing=None, done=0.0: True
            )
        if failure := next((e for e in apart.session.events if isinstance(e, Failed)), None):
            raise InputError(failure.message)


def _first_visits(pair: "WorkerPair", tools: RunTools) -> "list[Match]":
    """Starts the scheduler, and has it measure every size once. B chooses the sizes."""
    from ...analysis.compare.pairs import matching
    from ..steering.pairs import FirstVisitPolicy, Match

    a, b, scheduler = pair.sides["A"], pair.sides["B"], tools.scheduler
    matched = list(matching(a.study.series, b.study.series, in_turns=True))
    if not matched:
        first, second = (", ".join({s.case: 0 for s in one.study.series}) for one in (a, b))
        raise InputError(f"nothing to compare: A has {first}, and B has {second}")
    twins = {
        j: i for i, j in matched if bool(a.study.series[i].axis) == bool(b.study.series[j].axis)
    }
    tools.keep_session()
    inspected = {} if tools.recorder.session.spec.options.no_trace else pair.sides
    scheduler.begin(pair.sides, {name: side.passes() for name, side in inspected.items()})

    def companion(key: Key) -> Visit | None:
        fits = key[0] in twins and pair.has_room_beside(b)
        return Visit(twins[key[0]], key[1], FIRST_VISIT, "A") if fits else None

    of_b = FirstVisitPolicy("B", b.recorder.session, companion=companion)
    scheduler.follow(of_b, share=0.0)
    matches = [Match(twins.get(index), index, size) for index, size in of_b.visited]
    pair.make_room_beside(b)
    keys = [(match.a, match.size) for match in matches if match.a is not None]
    scheduler.follow(FirstVisitPolicy("A", a.recorder.session, keys), share=0.0)
    return matches
