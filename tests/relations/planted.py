"""Series with known costs, for relations to be checked against."""

from dataclasses import replace

from costtui.engine.analysis.relations.relate import relate
from costtui.engine.analysis.scaling.model import fit_points
from costtui.engine.analysis.series import Point, Series
from costtui.engine.session.spec import StudySpec, Term
from costtui.engine.stats.estimate import Estimate

SIZES = (100, 200, 400, 800, 1600)


def about(value, noise=0.01):
    return Estimate(value, value - abs(value) * noise, value + abs(value) * noise)


def curve(case, cost, *, axis="n", sizes=SIZES, work=float, noise=0.01, unit=None, params=None):
    """`cost` maps work to seconds."""
    points = tuple(
        Point(size, work(size), 50, 10, about(cost(work(size)), noise)) for size in sizes
    )
    return Series(case, params or {}, axis, unit, points, fit_points(points))


def line(case, fixed, marginal, **options):
    return curve(case, lambda work: fixed + marginal * work, **options)


def constant(case, seconds, noise=0.01, params=None):
    return Series(
        case, params or {}, None, None, (Point(None, None, 50, 10, about(seconds, noise)),)
    )


def with_point(series, size, **changes):
    points = tuple(replace(p, **changes) if p.size == size else p for p in series.points)
    return replace(series, points=points)


def unmeasured(series):
    points = tuple(Point(point.size, point.work) for point in series.points)
    return replace(series, points=points, fit=None)


def terms(*counts, first=0):
    """Consecutive series, with these counts."""
    return tuple(Term(series=first + index, count=count) for index, count in enumerate(counts))


def related(series, at=None, **relations):
    study = StudySpec(name="planted", series=(), **{k: (v,) for k, v in relations.items()})
    return relate(study, series, at)
