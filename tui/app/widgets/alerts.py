"""Findings as lines, for the verdict, the Findings view and the sidebar."""

from rich.style import Style
from rich.text import Text

from ....engine.analysis.finding import SERIOUS
from ... import document as tables
from ...plot.palette import BAD, BOLD, CHOSEN, FAINT, KEY, PLAIN, WARNING
from ..lines import first_that_fits, fit, flow, line, shorten, wrap
from ..state import DashboardState

SHORTEST_SOURCE = 16  # cells
MOST_NAMES = 4  # in a headline that has no room for all


def severity(code: str) -> tuple[str, Style]:
    return ("✗", BAD) if code in SERIOUS else ("!", WARNING)


def next_step(text: str, width: int, margin: int = 0) -> list[Text]:
    return wrap(width, " " * margin, ("→ ", KEY), text, indent=margin + 2) if text else []


def named_line(evidence: tables.Evidence, width: int, margin: int) -> list[Text]:
    """One row. Where it does not fit, the source gives way to what is said of it."""
    if not evidence.line:
        return []
    place, source, said = evidence.line.place, evidence.line.source, evidence.line.said
    if len(str(evidence.line)) + margin > width:  # the Lines view has the detail
        said = said.partition(" (")[0]
    start, end = line(" " * margin, (place, KEY), "  "), line("  ", (said, BOLD))
    room = max(width - start.cell_len - end.cell_len, SHORTEST_SOURCE)
    return [fit(line(start, fit(line(source), min(room, line(source).cell_len)), end), width)]


def alert_lines(
    state: DashboardState, alerts: list[tables.Alert], width: int, height: int
) -> list[list[Text]]:
    """The lines of each alert: the chosen one in full, and the others while there is room."""
    blocks = [[_headline(alert, alert is state.alert, width)] for alert in alerts]
    for alert, block in sorted(
        zip(alerts, blocks, strict=True), key=lambda p: p[0] is not state.alert
    ):
        body = _body(state, alert, width)
        if alert is not state.alert and sum(map(len, blocks)) + len(body) > height:
            break
        block += body
    return blocks


def _headline(alert: tables.Alert, chosen: bool, width: int) -> Text:
    """The code, and as many of the names that it is about as fit."""
    sign, style = severity(alert.code)
    code = (alert.code, style + (CHOSEN if chosen else BOLD))
    start = line("▸" if chosen else " ", (sign, style + BOLD), " ", code)
    names = list(dict.fromkeys(one.subject for one in alert.evidence if one.subject))
    ends = [", ".join(names)] + [
        f"{', '.join(names[:count])} and {len(names) - count} more"
        for count in range(min(len(names) - 1, MOST_NAMES), 0, -1)
    ]
    ends += [f"×{len(alert.evidence)}" * (len(alert.evidence) > 1)]
    return first_that_fits(width, *(line(start, "  ", (end, FAINT)) for end in ends), start)


def _body(state: DashboardState, alert: tables.Alert, width: int) -> list[Text]:
    chosen = alert is state.alert
    evidence = state.evidence if chosen and state.evidence else alert.evidence[0]
    rows = wrap(width, "   ", evidence.text, indent=3)
    rows += wrap(width, "   ", (str(evidence.line), BOLD), indent=5) if evidence.line else []
    rows += next_step(evidence.next_step, width, margin=3)
    if chosen and len(alert.evidence) > 1:
        place = alert.evidence.index(evidence)
        names = [line((f"← → {place + 1} of {len(alert.evidence)}:", FAINT))]
        names += [
            line((one.subject or "run", CHOSEN if one is evidence else PLAIN))
            for one in alert.evidence[max(0, place - 1) :][:width]
        ]
        rows += [line("   ", row) for row in shorten(flow(names, width - 3), 2, width - 3)]
    return [*rows, line()]
