"""Marks as the hooks would write them, on a clock of the test's own, and their report."""

import contextlib

from costtui.engine.analysis.analyser import analyse
from costtui.engine.probe.watch import marks
from costtui.engine.run.watch.process import WatchedProcess
from costtui.engine.run.watch.source import plan_runs
from costtui.engine.session import events as ev
from costtui.engine.session.events import Session
from costtui.engine.session.spec import Options, Program, Spec, Watch

MS = 1_000_000


class Marking:
    """Times are milliseconds."""

    def __init__(self, startup=1000, **facts):
        self.marks, self.now = [[marks.FACTS, facts]], startup * MS

    def wait(self, time):
        self.now += round(time * MS)

    @contextlib.contextmanager
    def inside(self, kind, *details):
        self.marks.append([kind, self.now, *details])
        yield
        self.marks.append([marks.LEAVE, self.now])

    def span(self, kind, time, *details):
        self.marks.append([kind, self.now, *details])
        self.wait(time)
        self.marks.append([marks.LEAVE, self.now])

    def forward(self, time, module=1, flags=0, rows=8, elements=None):
        self.span(marks.FORWARD, time, module, flags, rows, elements or 4 * rows)

    def step(self, data=1, forward=8, backward=12, optimizer=6, other=3, **batch):
        self.span(marks.DATA, data)
        self.forward(forward, **batch)
        self.span(marks.BACKWARD, backward)
        self.span(marks.OPTIMIZER, optimizer, 9)
        self.wait(other)
        return self

    def steps(self, count, **phases):
        for _ in range(count):
            self.step(**phases)
        return self

    def note(self, *mark):
        self.marks.append(list(mark))


def session_of(*runs, settings=None, limits=(), status=0, named=None):
    """Each run is a `Marking`, or a list of them for its processes."""
    options = Options(settings=settings or {}, limits=limits)
    argv = ("true", *(f"{{{name}}}" for name in options.settings))
    spec = Spec(
        target="train", created=0, options=options, program=Program(argv=argv), watch=Watch()
    )
    study, planned = plan_runs(spec)
    events = [ev.Declared(study=study)]
    for number, (run, plan) in enumerate(zip(runs, planned, strict=False)):
        events.append(ev.Launched(run=number, series=plan.series, size=plan.size, argv=plan.argv))
        for place, one in enumerate(run if isinstance(run, list) else [run]):
            process = WatchedProcess(number, place, 0, events.append, named)
            process.add([*one.marks, [marks.EXIT, one.now, 0]])
            process.finish()
        failure = ("error", "the script failed") if status else None
        events.append(ev.Exited(run=number, seconds=one.now / 1e9, status=status, failure=failure))
    return Session(spec, [*events, ev.Ended(status="complete", reason="done")])


def report_of(*runs, **how):
    return analyse(session_of(*runs, **how))


def phases_of(run):
    return {name: round(time.value * 1e3, 3) for name, time in run.steady.phases.items()}


def parts_of(run):
    return {part.name: round(part.seconds * 1e3, 3) for part in run.parts}
