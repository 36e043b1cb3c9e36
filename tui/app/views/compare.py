"""This session (B) against an earlier one (A). The Plot view overlays the two."""

from textual.strip import Strip

from ....engine.analysis.compare import Comparison, Pair, compare
from ....engine.analysis.series import Series
from ....engine.errors import InputError
from ... import tables
from ..choices import format_moment
from ..draw.grid import draw_notes, draw_table
from ..draw.lines import stack
from ..draw.palette import BAD, GOOD
from .scene import Scene, View

_VERDICTS = {"slower": BAD, "faster": GOOD}


def _comparison(scene: Scene) -> Comparison | None:
    """None until the two have a series in common."""

    def compute() -> Comparison | None:
        try:
            return compare(scene.against, scene.report) if scene.against else None
        except InputError:
            return None

    return scene.once("comparison", compute)


def _pair(scene: Scene) -> Pair | None:
    comparison = _comparison(scene)
    pairs = comparison.pairs if comparison else ()
    return next((pair for pair in pairs if pair.b == scene.series), None)


def counterpart(scene: Scene) -> Series | None:
    """The chosen series as the earlier session measured it."""
    pair = _pair(scene)
    return pair.a if pair else None


def about_comparison(scene: Scene) -> list[str]:
    if pair := _pair(scene):
        return [f"From A to B: {tables.summary(pair)}."]
    return ["The other session has no such series."] if scene.against else []


def draw(scene: Scene, width: int, height: int) -> list[Strip]:
    comparison = _comparison(scene)
    if comparison is None or scene.against is None:
        return draw_notes(["The two sessions have no series in common."], width)
    spec = scene.against.spec
    when = "" if spec.reader else f" of {format_moment(spec.created)}"
    sides = f"A is {tables.title(scene.against)}{when}, and B is this session."
    blocks = [draw_notes([sides], width)]
    for table in tables.comparison(comparison):
        styles = {
            at: _VERDICTS[row[-1]] for at, row in enumerate(table.rows) if row[-1] in _VERDICTS
        }
        blocks.append(draw_table(table, width, styles))
    return stack(*blocks)


VIEW = View("Compare", draw, shown=lambda scene: scene.against is not None, sidebar=False)
