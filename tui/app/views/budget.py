"""Budgets: parts against the measured total, as a waterfall beside the table."""

from dataclasses import replace

from textual.strip import Strip

from ....engine.analysis.relations.results import Budget
from ....engine.units import format_size
from ... import tables
from ...text import format_label
from ..draw.grid import draw_notes, draw_table, draw_title, lay_out
from ..draw.lines import BLANK, fit, flow, line, stack
from ..draw.palette import BOLD, CHOSEN, FAINT, PLAIN, WARNING, series_style
from .scene import Focus, Scene, View, neighbour

NARROWEST_BARS = 16


def _groups(scene: Scene) -> dict[str, list[Budget]]:
    """Each budget's sizes. The one that the chosen finding is about comes first."""
    groups: dict[str, list[Budget]] = {}
    subject = scene.evidence.subject if scene.evidence and scene.focus.code else ""
    for one in sorted(scene.report.budgets, key=lambda one: not subject.startswith(one.name)):
        groups.setdefault(format_label(one.name, one.params), []).append(one)
    return groups


def _chosen(scene: Scene, sizes: list[Budget]) -> Budget:
    size = scene.report.spec.options.at if scene.focus.size is None else scene.focus.size
    if size is None:
        return ([one for one in sizes if one.remainder] or sizes)[-1]
    return min(sizes, key=lambda one: abs((one.size or 0) - size))


def draw(scene: Scene, width: int, height: int) -> list[Strip]:
    blocks = [_budget(scene, sizes, width) for sizes in _groups(scene).values()]
    return stack(
        *blocks, *(draw_table(table, width) for table in tables.budget_terms(scene.report))
    )


def _budget(scene: Scene, sizes: list[Budget], width: int) -> list[Strip]:
    budget = _chosen(scene, sizes)
    table = tables.budget(budget)
    if not table.columns[-1].title:  # its own bars, for formats without a chart
        table = replace(table, columns=table.columns[:-1], rows=tuple(r[:-1] for r in table.rows))
    last = len(budget.parts)
    styles = {last: WARNING + BOLD if budget.unexplained else PLAIN, last + 1: BOLD}
    styles |= dict.fromkeys(range(last + 2, len(table.rows)), FAINT)
    header, rows = lay_out(table, width - min(NARROWEST_BARS, width // 5) - 2, styles)[0]
    used = max(text.cell_length for row in (header, *rows) for text in row)
    bars = _waterfall(scene, budget, width - used - 2)
    body = [
        line(fit(text, used), "  ", bars[at] if at < len(bars) and not place else BLANK)
        for at, row in enumerate(rows)
        for place, text in enumerate(row)
    ]
    choices = [line((format_size(one.size), CHOSEN if one is budget else FAINT)) for one in sizes]
    chooser = flow([line(("←→ size", FAINT)), *choices], width) if len(sizes) > 1 else []
    return [
        *draw_title(table.title, width),
        *header,
        *body,
        *chooser,
        *draw_notes(table.notes, width),
    ]


def _waterfall(scene: Scene, budget: Budget, width: int) -> list[Strip]:
    """One bar for each part, starting where the last ended; then the remainder and the total."""
    shares = [max(part.share or 0.0, 0.0) for part in budget.parts]
    scale = width / max(1.0, sum(shares))
    series = {(one.case, *one.params.items()): at for at, one in enumerate(scene.report.series)}

    def span(start: float, end: float, block: str) -> str:
        first = min(round(start * scale), width - 1)
        return " " * first + (block * (round(end * scale) - first) or "▏" * (end > start))

    bars, start = [], 0.0
    for place, (part, share) in enumerate(zip(budget.parts, shares, strict=True)):
        colour = series_style(series.get((part.case, *part.params.items()), place))
        bars.append(line((span(start, start + share, "█"), colour)))
        start += share
    rest = span(start, 1.0, "░") if start <= 1 else span(1.0, start, "−")
    bars.append(
        line((rest, WARNING if budget.unexplained else FAINT)) if budget.remainder else BLANK
    )
    return [*bars, line(span(0.0, 1.0, "━")) if budget.total else BLANK]


def _next_size(scene: Scene, step: int) -> Focus:
    sizes = max(_groups(scene).values(), key=len)
    return replace(scene.focus, size=neighbour(sizes, _chosen(scene, sizes), step).size)


def _is_the_point(scene: Scene) -> bool:
    """Most of the study's series are there to be parts of a budget."""
    parts = {part.case for one in scene.report.budgets for part in (*one.parts, *one.memos)}
    return (
        sum(series.case in parts for series in scene.report.series) > len(scene.report.series) * 0.6
    )


VIEW = View(
    "Budget",
    draw,
    shown=lambda scene: bool(scene.report.budgets),
    opens_first=_is_the_point,
    horizontal=_next_size,
    hints=(("←→", "size"),),
    evidence_for=("unexplained-time",),
)
