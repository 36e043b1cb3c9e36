"""A watched run's steps as columns, stacked by phase."""

from collections.abc import Sequence
from itertools import accumulate, groupby, pairwise

from rich.style import Style

from ...engine.analysis.steps.results import StepSlice, merged
from ...engine.session.steps import PHASES
from ..text import format_time
from .palette import FAINT, WARNING

Run = tuple[str, Style]

# Neighbours differ in texture too, for terminals without colour.
PHASE_MARKS = dict(
    zip(
        PHASES,
        [
            ("▒", Style(color="red")),
            ("█", Style(color="cyan")),
            ("▓", Style(color="bright_blue")),
            ("█", Style(color="magenta")),
            ("░", Style()),
        ],
        strict=True,
    )
)
APART_MARKS = {
    "compile": "C",
    "checkpoint": "S",
    "evaluation": "E",
    "unsteady": "·",
    "inspection": "i",
}
MARGIN = 9
HEADROOM = 2.5  # times the median column, above which one is cut off


def stacked_steps(history: Sequence[StepSlice], width: int, rows: int) -> list[list[Run]]:
    """`rows` of columns, and two more for the axis. Each column is the mean of its steady steps."""
    room = max(width - MARGIN, 1)
    edges = [len(history) * at // room for at in range(room + 1)]
    columns = [merged(history[first : max(last, first + 1)]) for first, last in pairwise(edges)]
    stacks = [list(accumulate(t / (one.steady or 1) for t in one.seconds)) for one in columns]
    heights = sorted(stack[-1] for stack in stacks if stack[-1]) or [1.0]
    top = min(heights[-1], HEADROOM * heights[len(heights) // 2])
    lines = []
    for row in reversed(range(rows)):
        cells = [_cell(stack, top * (row + 0.5) / rows) for stack in stacks]
        if row == rows - 1:
            cells = [
                ("▲", WARNING) if s[-1] > top else c for s, c in zip(stacks, cells, strict=True)
            ]
        ticked = row + 1 in (rows, rows // 2) and any(one.steady for one in columns)
        label = f"{format_time(top * (row + 1) / rows)} ┤" if ticked else "│"
        runs = ((mark * len(list(run)), style) for (mark, style), run in groupby(cells))
        lines.append([(label.rjust(MARGIN), FAINT), *runs])
    marks = (next((APART_MARKS[k] for k in APART_MARKS if k in one.apart), "─") for one in columns)
    begins = (at == 0 or edges[at] > edges[at - 1] for at in range(room))  # a step may be wide
    axis = "".join(mark if new else "─" for mark, new in zip(marks, begins, strict=True))
    first, last = "step 1", f"{history[-1].first + history[-1].count:,}"
    ends = first + last.rjust(max(len(axis) - len(first), len(last) + 1))
    lines.append([("0 └".rjust(MARGIN) + axis, FAINT)])
    return [*lines, [(" " * MARGIN + ends, FAINT)]]


def _cell(stack: list[float], level: float) -> Run:
    reached = (mark for mark, end in zip(PHASE_MARKS.values(), stack, strict=True) if level < end)
    return next(reached, (" ", FAINT))
