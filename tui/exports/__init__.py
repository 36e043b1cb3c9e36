"""Report formats. To add one, write its module and give it a line in FORMATS."""

from __future__ import annotations

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from ...engine.errors import InputError

if TYPE_CHECKING:
    from ...engine.analysis.report import Report
    from ...engine.session.events import Session

LOG_WIDTH = 80  # of a text report, unless a terminal shows it


@dataclass(frozen=True)
class Format:
    suffix: str
    writer: str  # module.function, imported on use so that `--help` stays quick
    raw: bool = False  # its writer takes the session, not the report


FORMATS = {
    "text": Format(".txt", "text.text_report"),
    "json": Format(".json", "json.json_report"),
    "md": Format(".md", "markdown.markdown_report"),
    "html": Format(".html", "html.html_report"),
    "csv": Format(".csv", "csv.samples_csv", raw=True),
    "csv-summary": Format(".csv", "csv.summary_csv"),
    "csv-interactions": Format(".csv", "csv.interactions_csv"),
    "speedscope": Format(".speedscope.json", "speedscope.speedscope_report"),
}


def formats_of(name: str) -> list[str]:
    """Those with the longest suffix that fits a file's name."""
    fitting = {
        key: len(one.suffix) for key, one in FORMATS.items() if name.lower().endswith(one.suffix)
    }
    return [key for key, length in fitting.items() if length == max(fitting.values())]


def render(report: Report, format: str, session: Session | None = None) -> str:
    """Only `csv`, which holds raw samples, needs the session."""
    if format not in FORMATS:
        raise InputError(f"there is no format {format!r}; choose from {', '.join(FORMATS)}")
    module, function = FORMATS[format].writer.split(".")
    writer = getattr(import_module(f".{module}", __name__), function)
    return str(writer(session if FORMATS[format].raw else report))


def export(
    report: Report, session: Session, format: str, path: Path, overwrite: bool = False
) -> None:
    """Writes a report as UTF-8. Raises InputError if it cannot, or if `path` exists."""
    from ...engine.session.files import SHAREABLE, write_atomically

    write_atomically(path, render(report, format, session).encode(), overwrite, SHAREABLE)
