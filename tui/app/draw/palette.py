"""Styles and themes.

Everything is drawn in the 16 ANSI colours, which every terminal has and which its owner has already
matched to its background. The dark and light themes translate them.
"""

from functools import cache

from rich.style import Style
from rich.terminal_theme import TerminalTheme
from textual.theme import Theme

PLAIN = Style()
BOLD = Style(bold=True)
FAINT = Style(dim=True)
CHOSEN = Style(reverse=True, bold=True)
KEY = Style(color="cyan", bold=True)
GOOD = Style(color="green")
WARNING = Style(color="yellow")
BAD = Style(color="red")
RATINGS = {"low": BAD, "mixed": WARNING, "good": GOOD, None: PLAIN}

# Six colours and seven markers share no factor, so 42 series each get a pair of their own.
_COLOURS = ("cyan", "magenta", "green", "yellow", "bright_blue", "red")
_MARKERS = "●■▲◆▼★✚"


@cache
def series_style(index: int) -> Style:
    return Style(color=_COLOURS[index % len(_COLOURS)])


def series_marker(index: int) -> str:
    return _MARKERS[index % len(_MARKERS)]


@cache
def on_click(action: str) -> Style:
    return Style(meta={"@click": f"screen.{action}"})


def _ansi(*codes: str) -> TerminalTheme:
    """From the background, the foreground, and red, green, yellow, blue, magenta and cyan."""
    back, fore, *hues = ((int(c[:2], 16), int(c[2:4], 16), int(c[4:], 16)) for c in codes)
    return TerminalTheme(back, fore, [back, *hues, fore], [fore, *hues, fore])


DARK = _ansi("14171c", "dde1e6", "ff7b72", "7ee787", "e3b341", "79c0ff", "d2a8ff", "56d4dd")
LIGHT = _ansi("ffffff", "1f2328", "cf222e", "1a7f37", "9a6700", "0969da", "8250df", "0b7285")


def painted_theme(name: str, colours: TerminalTheme) -> Theme:
    back, fore = colours.background_color.hex, colours.foreground_color.hex
    return Theme(
        name,
        primary=colours.ansi_colors[6].hex,
        foreground=fore,
        background=back,
        surface=back,
        dark=colours is DARK,
    )
