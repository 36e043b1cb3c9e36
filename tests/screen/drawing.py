"""Draws the dashboard for a report, with no app."""

from costtui.tui.app.draw.lines import ascii_only
from costtui.tui.app.frame import draw_frame
from costtui.tui.app.views.scene import Focus, Scene


def drawn(report, width=80, height=24, ascii=False, against=None, **focus):
    with ascii_only(ascii):
        return draw_frame(Scene(report, Focus(**focus), against), width, height).lines


def text_of(lines):
    return "\n".join(line.text.rstrip() for line in lines).rstrip()


def picture(report, *size, **focus):
    return text_of(drawn(report, *size, **focus))
