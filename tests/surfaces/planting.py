"""Grids with planted costs, measured by the real planner on a pretend machine."""

from itertools import product

from costtui.engine.analysis.analyser import analyse
from costtui.engine.analysis.whatif import predict_grid
from costtui.engine.session.events import Declared, Ended, Samples, Session
from costtui.engine.session.spec import Options, PointSpec, SeriesSpec, Spec, StudySpec
from tests.scaling.machine import Machine, drive

BATCH, SEQ = (1, 2, 4, 8, 16, 32), (64, 128, 256, 512, 1024, 2048)


def attention(batch, seq):
    return 300e-6 + 200e-9 * batch * seq + 0.15e-9 * batch * seq**2


def launch_bound(batch, seq):
    """As on a GPU: a floor, until the work outgrows it."""
    return max(2e-3, 400e-9 * batch * seq)


def cliff(batch, seq):
    """As where the data outgrows a cache. No formula has this step."""
    return attention(batch, seq) * (2 if batch * seq >= 8192 else 1)


def declare(axes=None, is_range=False, work=float, reader=None, study=None, **options):
    """`axes` maps each name to its values. The first is the series' own."""
    (axis, sizes), *others = (axes or {"batch": BATCH, "seq": SEQ}).items()
    series = tuple(
        SeriesSpec(
            case="f",
            params=dict(zip((name for name, _ in others), values, strict=True)),
            axis=axis,
            points=tuple(PointSpec(size=size, work=work(size)) for size in sizes),
            size_range=(sizes[0], sizes[-1]) if is_range else None,
        )
        for values in product(*(values for _, values in others))
    )
    spec = Spec(target="planted", created=0.0, options=Options(**options), reader=reader)
    return Session(spec, [Declared(study=StudySpec(name="planted", series=series, **study or {}))])


def sweep(session, cost=attention, machine=None, **limits):
    def of_point(series, size):
        spec = session.study.series[series]
        return cost(**{spec.axis: size}, **spec.params)

    return drive(session, machine or Machine(), of_point=of_point, **limits)


def ended(session):
    return analyse(Session(session.spec, [*session.events, Ended(status="complete", reason="")]))


def run(cost=attention, machine=None, **declared):
    session = declare(**declared)
    sweep(session, cost, machine)
    return ended(session)


def from_file(cost=attention, **declared):
    """One value for every point, as in another tool's table."""
    session = declare(reader="table", **declared)
    for index, spec in enumerate(session.study.series):
        for point in spec.points:
            seconds = [cost(**{spec.axis: point.size}, **spec.params)]
            session.events.append(Samples(series=index, size=point.size, round=0, seconds=seconds))
    return ended(session)


def at(report, **sizes):
    return predict_grid(report, report.grids[0], sizes)


def unmeasured(report):
    surface = report.surfaces[0]
    places = (place for place in product(*surface.values) if place not in surface.measured)
    return [dict(zip(surface.grid.axes, place, strict=True)) for place in places]
