import math
import random
from dataclasses import astuple, replace

from costtui.engine.analysis.scaling.model import fit_points
from costtui.engine.analysis.series import Point, Series
from costtui.engine.session.spec import BudgetSpec, DerivedSpec, RatioSpec, Term
from costtui.engine.stats.estimate import Estimate
from tests.relations.planted import about, related


def any_point(draw, size):
    value = draw.choice([0.0, 1e-9, 1e-3, 1e-3 * (size or 1), 1e-6 * (size or 1) ** 2, 50.0])
    seconds = draw.choice([about(value), about(value), about(value, 0), Estimate(value), None])
    point = Point(size, None if size is None else float(size), 5, 5, seconds)
    faults = [{"error": "boom"}, {"wrong": True}, {"skipped": "no", "cost": None}]
    return replace(point, **draw.choice(faults + [{}] * 12))


def any_series(draw, name):
    axis = draw.choice([None, "n", "n", "n", "m"])
    sizes = sorted(draw.sample([0, 1, 2, 8, 64, 100], draw.randint(1, 5))) if axis else [None]
    points = tuple(any_point(draw, size) for size in sizes)
    return Series(name, {}, axis, draw.choice([None, "hit"]), points, fit_points(points))


def any_terms(draw):
    counts = [1, 1, 3, 0.5, 0, -1]
    return tuple(
        Term(series=draw.randrange(4), count=draw.choice(counts)) for _ in range(draw.randint(1, 3))
    )


def numbers(value):
    if isinstance(value, tuple | list):
        return [number for item in value for number in numbers(item)]
    return [value] if isinstance(value, float) else []


def test_any_mixture_of_sizes_failures_and_signs_gives_finite_results():
    draw, codes = random.Random(0), set()
    for _ in range(400):
        found = related(
            [any_series(draw, name) for name in "abcd"],
            draw.choice([None, 8, 9]),
            budgets=BudgetSpec(name="x", total=0, parts=any_terms(draw), memos=any_terms(draw)),
            derived=DerivedSpec(
                name="y", terms=any_terms(draw), at=({"n": 8, "m": 2},), totals=(3,)
            ),
            ratios=RatioSpec(
                name="z",
                measured=any_terms(draw),
                against=any_terms(draw),
                ratio=1,
                tolerance=0.1,
                code="cache-pressure",
            ),
        )
        assert all(map(math.isfinite, numbers(astuple(found))))
        codes |= {finding.code for finding in found.findings}
    assert codes == {"unexplained-time", "cache-pressure", "variant-gap"}
