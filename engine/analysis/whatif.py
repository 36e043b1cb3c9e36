"""Times at the sizes that a user types: `4K 1M`, or `steps=25 proposals=1200`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product

from ..errors import InputError
from ..session.spec import Number, Params
from ..stats.estimate import Estimate
from ..units import PARAMETER, format_size, parse_count, parse_size
from .memory import Peak
from .relations.models import predict_model
from .report import Report
from .surfaces import Grid, Surface
from .surfaces.fit import named as sizes_text
from .surfaces.grid import is_size
from .surfaces.model import GridPrediction
from .surfaces.predict import on_series, on_surface


@dataclass(frozen=True)
class Answer:
    case: str  # or the name of a model
    params: Params
    sizes: dict[str, Number]  # by axis; a model or a surface has several
    seconds: Estimate | None
    extrapolated: bool
    caveat: str | None = None  # a clause: why there is no time, or why it is a rough one
    peak: Peak | None = None  # of memory


def predict_grid(report: Report, grid: Grid, sizes: Mapping[str, Number]) -> GridPrediction:
    """`sizes` has all the grid's axes. Where there is no time, the caveat says why."""
    if surface := surface_of(report, grid):
        return on_surface(surface, report.series, sizes)
    found = on_series(report.series[min(grid.series)], sizes[grid.axes[0]])
    return found if found.seconds else replace(found, caveat="its fit does not reach this size")


def surface_of(report: Report, grid: Grid) -> Surface | None:
    return next((each for each in report.surfaces if each.grid == grid), None)


def what_if(report: Report, words: Sequence[str]) -> list[Answer]:
    """A bare size applies to every series, and `axis=size` to all that is on that axis.

    Once a grid's further axes are named, it is answered at exactly those sizes, or not at all.
    """
    own = [one.axis for one in report.series if one.axis]
    if not own:
        raise InputError("there is nothing to predict from: no series has a size axis")
    (bare, named), held = named_sizes(report, words), _held(report)
    if not bare and not named:
        raise InputError(f"give a size, such as 4K or {own[0]}=4K")
    answers, refusals = list(_of_models(report, named)), []
    asked = [g for g in report.grids if named.keys() & {*g.axes[1:], *(held & g.params.keys())}]
    for grid in asked:
        first = bare + named.get(grid.axes[0], [])
        try:
            answers += _of_grid(report, grid, named | {grid.axes[0]: first}, held)
        except InputError as error:
            refusals.append(str(error))
    refusals += [
        f"{one.case} cannot be predicted at {sizes_text(one.sizes)}: {one.caveat}"
        for one in answers
        if one.seconds is None and one.caveat
    ]
    answered = {index for grid in asked for index in grid.series}
    for index, one in enumerate(report.series):
        if one.axis and index not in answered:
            sizes = bare + named.get(one.axis, [])
            answers += [_of_series(report, index, one.axis, size) for size in sizes]
    if refusals and not any(one.seconds or one.peak for one in answers):
        raise InputError(refusals[0])
    return answers


def _held(report: Report) -> set[str]:
    knobs = {knob.name for knob in report.study.knobs} if report.study else set()
    return {k for grid in report.grids for k, v in grid.params.items() if is_size(v)} - knobs


def named_sizes(
    report: Report, words: Sequence[str]
) -> tuple[list[Number], dict[str, list[Number]]]:
    """The sizes that were typed without an axis, and the others by axis."""
    own = [one.axis for one in report.series if one.axis]
    others = [*(axis for grid in report.grids for axis in grid.axes), *sorted(_held(report))]
    axes = list(dict.fromkeys(own + others))
    counted = {one.axis for one in report.series if one.unit == PARAMETER}
    bare: list[Number] = []
    named: dict[str, list[Number]] = {}
    for word in words:
        axis, equals, sizes = word.rpartition("=")
        if equals and axis not in axes:
            raise InputError(f"there is no size axis {axis!r}; the axes are {', '.join(axes)}")
        listed = sizes.split(",")
        if any(len(text) > 1 and text.startswith("0") and text[1].isdigit() for text in listed):
            raise InputError(f"{word!r}: a comma separates sizes, so write 1000000 or 1e6")
        parse = parse_count if counted & ({axis} if equals else {*own}) else parse_size
        (named.setdefault(axis, []) if equals else bare).extend(map(parse, listed))
    return bare, named


def _of_models(report: Report, named: dict[str, list[Number]]) -> Iterator[Answer]:
    for model in report.models:
        if all(axis in named for axis in model.axes):
            for sizes in product(*(named[axis] for axis in model.axes)):
                config = dict(zip(model.axes, sizes, strict=True))
                check = predict_model(model, report.series, config)
                yield Answer(model.name, model.params, config, check.predicted, check.extrapolated)


def _of_grid(
    report: Report, grid: Grid, named: dict[str, list[Number]], held: set[str]
) -> Iterator[Answer]:
    """`held` names the variants that are numbers, and yet no axis to predict along."""
    if missing := [axis for axis in grid.axes if not named.get(axis)]:
        example = " ".join(f"{axis}=SIZE" for axis in missing)
        raise InputError(f"{grid.case} also depends on {' and '.join(missing)}: add {example}")
    fixed = [name for name in grid.params if name in held and name in named]
    for sizes in product(*(named[name] for name in (*grid.axes, *fixed))):
        config = dict(zip((*grid.axes, *fixed), sizes, strict=True))
        found, memory = predict_grid(report, grid, config), report.series[min(grid.series)].memory
        peak = memory.at(config) if memory else None
        for name in fixed:
            if config[name] != grid.params[name]:
                why = f"{name} was measured only at {format_size(float(grid.params[name]))}"
                found, peak = GridPrediction(None, None, True, why), None
        params = {name: value for name, value in grid.params.items() if name not in fixed}
        yield Answer(
            grid.case, params, config, found.seconds, found.extrapolated, found.caveat, peak
        )


def _of_series(report: Report, index: int, axis: str, size: Number) -> Answer:
    """Where steering has left a grid sparse, its surface knows more than one series does."""
    series = report.series[index]
    surface = next((each for each in report.surfaces if index in each.grid.series), None)
    if surface and surface.holds and surface.spared:
        found = on_surface(surface, report.series, {axis: size, **surface.grid.series[index]})
    else:
        found = on_series(series, size)
    peak = series.peak_memory(size)
    return Answer(
        series.case, series.params, {axis: size}, found.seconds, found.extrapolated, peak=peak
    )
