"""Every finding. Those with one code are merged, and the worst come first."""

from dataclasses import replace

from rich.style import Style
from textual.strip import Strip

from ....engine.analysis.finding import CODES
from ... import tables
from ..draw.lines import BLANK, flow, line, shorten, window, wrap
from ..draw.palette import BAD, BOLD, CHOSEN, FAINT, KEY, PLAIN, WARNING, on_click
from .scene import Focus, Scene, View, neighbour

_SERIOUS = CODES[: CODES.index("setting-ignored") + 1]  # results are wrong or missing


def severity(code: str) -> tuple[str, Style]:
    return ("✗", BAD) if code in _SERIOUS else ("!", WARNING)


def next_step(text: str, width: int, margin: int = 0) -> list[Strip]:
    return wrap(width, " " * margin, ("→ ", KEY), text, indent=margin + 2) if text else []


def draw(scene: Scene, width: int, height: int) -> list[Strip]:
    if not scene.alerts:
        return [line(("Nothing to warn of.", FAINT))]
    full = [_block(scene, alert, width, True) for alert in scene.alerts]
    if sum(map(len, full)) + len(full) - 1 <= height:
        return [row for block in full for row in (*block, BLANK)][:-1]
    blocks = [
        block if alert is scene.alert else _block(scene, alert, width, False)
        for alert, block in zip(scene.alerts, full, strict=True)
    ]
    place = scene.alerts.index(scene.alert) if scene.alert else 0
    return window(blocks, place, max(height, len(blocks[place]) + 1))


def others(scene: Scene, width: int, height: int) -> list[Strip]:
    """All but the verdict's finding, for the sidebar: the worst in full, while there is room."""
    alerts = [alert for alert in scene.alerts if alert is not scene.alert]
    blocks = [_block(scene, alert, width, False) for alert in alerts]
    for place, alert in enumerate(alerts):
        opened = [*blocks[:place], _block(scene, alert, width, True), *blocks[place + 1 :]]
        if sum(map(len, opened)) > height:
            break
        blocks = opened
    return window(blocks, 0, height)


def _headline(alert: tables.Alert, chosen: bool, width: int) -> Strip:
    """The code, and as many of the names that it is about as fit."""
    sign, style = severity(alert.code)
    start = line("▸" if chosen else " ", (sign, style + BOLD), " ")
    start = line(start, (alert.code, style + (CHOSEN if chosen else BOLD)))
    names = list(dict.fromkeys(one.subject for one in alert.evidence if one.subject))
    ends = [", ".join(names)] + [
        f"{', '.join(names[:count])} and {len(names) - count} more"
        for count in range(min(len(names) - 1, 4), 0, -1)
    ]
    ends += [f"×{len(alert.evidence)}" * (len(alert.evidence) > 1)]
    rows = (line(start, "  ", (end, FAINT)) for end in ends)
    row = next((row for row in rows if row.cell_length <= width), start)
    return row.apply_style(on_click(f"choose_finding({alert.code!r})"))


def _block(scene: Scene, alert: tables.Alert, width: int, opened: bool) -> list[Strip]:
    chosen = alert is scene.alert
    rows = [_headline(alert, chosen, width)]
    if not opened:
        return rows
    evidence = scene.evidence if chosen and scene.evidence else alert.evidence[0]
    rows += wrap(width, "   ", evidence.text, indent=3)
    rows += next_step(evidence.next_step, width, margin=3)
    if chosen and len(alert.evidence) > 1:
        place = alert.evidence.index(evidence)
        names = [line((f"←→ {place + 1} of {len(alert.evidence)}:", FAINT))]
        names += [
            line((one.subject or "run", CHOSEN if one is evidence else PLAIN))
            for one in alert.evidence[max(0, place - 1) :]
        ]
        rows += [line("   ", row) for row in shorten(flow(names, width - 3), 2, width - 3)]
    return rows


def next_alert(scene: Scene, step: int) -> Focus:
    if scene.alert is None:
        return scene.focus
    alert = neighbour(scene.alerts, scene.alert, step)
    return replace(scene.focus, code=alert.code, evidence=0, scroll=0)


def _next_evidence(scene: Scene, step: int) -> Focus:
    if scene.alert is None:
        return scene.focus
    place = neighbour(range(len(scene.alert.evidence)), scene.focus.evidence, step)
    return replace(scene.focus, code=scene.alert.code, evidence=place)


VIEW = View(
    "Findings",
    draw,
    shown=lambda scene: bool(scene.report.series or scene.report.devices or scene.alerts),
    vertical=next_alert,
    horizontal=_next_evidence,
    hints=(("↑↓", "finding"), ("enter", "evidence")),
    sidebar=False,
)
