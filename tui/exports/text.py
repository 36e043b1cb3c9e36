"""The full and the short report, as plain text."""

from ...engine.analysis.report import Report
from ..document import short
from ..document.reports import full_report
from . import LOG_WIDTH
from .plain import INDENT, Layout, as_text

MOST_KERNELS = 6  # for each device or series; the other formats have them all
LONGEST_PARAGRAPH = 5  # lines, in the short report; an exception's message can be of any length


def text_report(report: Report, width: int = LOG_WIDTH, ascii: bool = False) -> str:
    return as_text(full_report(report, width - len(INDENT), MOST_KERNELS), width, ascii)


def short_report(
    report: Report,
    width: int = LOG_WIDTH,
    ascii: bool = False,
    rest: str = "costtui report FILE --full",
) -> str:
    layout = Layout(width, ascii, LONGEST_PARAGRAPH)
    return layout.text(short.short_report(report, width - len(INDENT), layout.height, rest))
