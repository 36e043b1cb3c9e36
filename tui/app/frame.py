"""Lays out the whole dashboard for one size of terminal."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from textual.strip import Strip

from .. import tables
from . import views
from .banner import status_line, verdict
from .draw.grid import draw_table
from .draw.lines import BLANK, beside, fill, first_that_fits, heading, line, stack, wrap
from .draw.palette import BAD, BOLD, CHOSEN, FAINT, KEY, PLAIN, on_click
from .views import findings, log, node
from .views.scene import Scene, View

SIDEBAR_FROM = 150  # columns: what is left still holds every column of the fits
SMALLEST_BODY = 8  # rows; with fewer left, a prompt takes them all


@dataclass(frozen=True)
class Frame:
    lines: list[Strip]
    most_scroll: int
    page: int


def draw_frame(
    scene: Scene,
    width: int,
    height: int,
    foot: Sequence[Strip] = (),
    panel: Sequence[Strip] = (),
    trouble: Sequence[str] = (),
) -> Frame:
    """`panel` belongs to an open prompt. `trouble` is what went wrong with the run itself."""
    view, report = views.current(scene), scene.report
    top = [status_line(report, width)]
    for text in trouble:
        top += wrap(width, ("✗ ", BAD + BOLD), (text, BOLD), indent=2)
    if report.series or not trouble:
        most = min(max(height // 6, 1), 4 if width < 110 else 3)
        if report.status == "running":  # a steady height keeps everything below it still
            top += fill(verdict(scene, width, most), most)
        else:
            top += verdict(scene, width, most + (height >= 30) * 2)
    top += [BLANK] * (height >= 30) + [_tabs(scene, view, width)] * (height >= 10)
    rows = height - len(top) - len(foot) - len(panel)
    if panel and rows < SMALLEST_BODY:
        top = top[: max(height - len(foot) - len(panel), 0)]
        return Frame([*fill(top, height - len(foot) - len(panel)), *panel, *foot][-height:], 0, 1)
    wanted = view.sidebar and (report.started or len(scene.alerts) > 1)
    side = min(max(width // 3, 52), 64) if width >= SIDEBAR_FROM and wanted else 0
    under = [] if side or panel or view is node.VIEW else node.summary_line(scene, width)
    under = under if rows > SMALLEST_BODY + 2 else []
    rows = max(rows - len(under), 0)
    main = width - side - 3 if side else width
    body, most_scroll = _scrolled(view.draw(scene, main, rows), scene, view, rows)
    if side:
        body = beside(fill(body, rows), main, _sidebar(scene, side, rows))
    lines = [*top, *fill(body, rows), *under, *panel, *foot]
    return Frame(lines, most_scroll, max(rows - 2, 1))


def _scrolled(lines: list[Strip], scene: Scene, view: View, rows: int) -> tuple[list[Strip], int]:
    if len(lines) <= rows or rows < 2:
        return lines, 0
    most = len(lines) - (rows - 1)
    start = min(scene.focus.scroll, most)
    if view.from_end:
        return [*lines[most - start :][: rows - 1], _more(start < most, start > 0)], most
    return [*lines[start : start + rows - 1], _more(start > 0, start < most)], most


def _more(above: bool, below: bool) -> Strip:
    ways = [("↑ ", "PgUp")] * above + [("↓ ", "PgDn")] * below
    return line(*(line((f"{sign}more: ", FAINT), (key, KEY), "  ") for sign, key in ways))


def _tabs(scene: Scene, current: View, width: int) -> Strip:
    shown = views.tabs(scene)

    def tab(view: View, numbered: bool, pad: str) -> Strip:
        place, chosen = shown.index(view) + 1, view is current
        count = f"({len(scene.alerts)})" if view is findings.VIEW and scene.alerts else ""
        number = (f"{place}{pad}" if numbered and place < 10 else "", CHOSEN if chosen else KEY)
        style = CHOSEN if chosen else PLAIN
        text = line((pad, style), number, (view.name + count + pad, style), "" if pad else " ")
        return text.apply_style(on_click(f"show({view.name!r})"))

    forms = [
        line(*(tab(view, numbered, pad) for view in shown))
        for numbered, pad in ((True, " "), (True, ""), (False, ""))
    ]
    alone = line(tab(current, False, " "), (f" {shown.index(current) + 1} of {len(shown)} ", FAINT))
    row = first_that_fits(width, *forms, alone)
    return line(row, ("─" * (width - row.cell_length), FAINT))


def _sidebar(scene: Scene, width: int, height: int) -> list[Strip]:
    """The node and the other findings, then whichever tables fit whole, then the log."""
    report = scene.report
    printed = min(len(report.log), height // 5)
    room = height - (printed + 2 if printed else 0)
    lines = node.panel(scene, width)
    if len(scene.alerts) > 1:
        others = findings.others(scene, width, max(room - len(lines) - 2, height // 4))
        lines = stack(lines, [heading("Other findings", width), *others])
    for table in (tables.efficiency(report), scene.once("follows", lambda: tables.answers(report))):
        longer = stack(lines, draw_table(replace(table, notes=()), width))
        lines = longer if len(longer) <= room else lines
    room = height - len(lines) - 2
    if printed and room > 0:
        lines += [BLANK, heading("Log", width), *log.tail(scene, width, room)[-room:]]
    return fill(lines, height)
