"""What the dashboard asks for: a size to predict, a file to write, a session to compare with."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from textual.strip import Strip

from ...engine.analysis.whatif import Answer, what_if
from ...engine.errors import InputError
from ...engine.run.feed import Feed
from ...engine.session.spec import Number
from ...engine.session.store import recent
from .. import reports, tables
from .choices import Choice, draw_choices, matching, session_choice
from .draw.grid import draw_notes, draw_table
from .draw.keys import Hint
from .draw.lines import flow, line, shorten
from .draw.palette import CHOSEN, FAINT, PLAIN, WARNING
from .views.scene import Scene, neighbour


class Prompt:
    """A line of input under a panel. `submit` returns what to say, or raises InputError."""

    title = ""
    label = ""
    hints: tuple[Hint, ...] = ()

    def initial(self) -> str:
        return ""

    def panel(self, text: str, scene: Scene, width: int, height: int) -> list[Strip]:
        return []

    def step(self, text: str, step: int) -> str:
        """The up and down keys. Returns the new text."""
        return text

    def asked(self, text: str, scene: Scene) -> Number | None:
        """A size to mark on the plot."""
        return None

    def submit(self, text: str) -> str:
        return ""


class WhatIf(Prompt):
    title = "What if"
    label = "size"
    hints = (("↑↓", "series"),)

    def _answers(self, text: str, scene: Scene) -> list[Answer]:
        """Models, then the chosen series, then the rest."""
        series, models = scene.series, {model.name for model in scene.report.models}
        own = (series.case, series.params) if series else None
        found = scene.once(("what if", text), lambda: what_if(scene.report, text.split()))
        return sorted(found, key=lambda a: (a.case not in models, (a.case, a.params) != own))

    def asked(self, text: str, scene: Scene) -> Number | None:
        try:
            sizes = [answer.sizes for answer in self._answers(text, scene)]
        except InputError:
            return None
        axis = scene.series.axis if scene.series else None
        return next((one[axis] for one in sizes if axis in one), None) if axis else None

    def panel(self, text: str, scene: Scene, width: int, height: int) -> list[Strip]:
        about = tables.about_series(scene.report, scene.index) if scene.series else []
        name = f"{tables.label(scene.series, scene.report)}: " if scene.series and about else ""
        notes = shorten(draw_notes([name + " ".join(about)], width, PLAIN), height // 2, width)
        try:
            table = tables.predictions(self._answers(text, scene))
        except InputError as error:
            examples = (" ".join(f"{axis}=…" for axis in m.axes) for m in scene.report.models)
            hints = [str(error), *(f"For a model: {example}" for example in set(examples))]
            return [*draw_notes(hints, width, WARNING if text.strip() else FAINT), *notes]
        styles = {at: WARNING for at, row in enumerate(table.rows) if "extrapolated" in row[2:]}
        rows = draw_table(table, width, styles, titled=False)
        room = height - len(notes)
        if len(rows) > room:
            rows = [*rows[: room - 1], line((f"and {len(rows) - room + 1} more", FAINT))]
        return [*rows, *notes]


@dataclass
class _Writing(Prompt):
    """Asks twice before it replaces a file."""

    feed: Feed
    _warned: Path | None = field(default=None, init=False)

    def name(self, suffix: str) -> str:
        target = Path(tables.title(self.feed.report())).stem
        return ("".join(c if c.isalnum() or c in "-_" else "-" for c in target) or "run") + suffix

    def submit(self, text: str) -> str:
        path = typed_path(text)
        if path.is_dir():
            raise InputError(f"{path} is a folder: add a file name")
        if path.exists() and path != self._warned:
            self._warned = path
            raise InputError(f"{path} exists: Enter again replaces it")
        return self.write(path, overwrite=path == self._warned)

    def write(self, path: Path, overwrite: bool) -> str:
        raise NotImplementedError


class SaveAs(_Writing):
    title = "Save the session"
    label = "file"

    def initial(self) -> str:
        return self.name("-session.json" if self.feed.session.spec.reader else ".json")

    def panel(self, text: str, scene: Scene, width: int, height: int) -> list[Strip]:
        kept = self.feed.path and not self.feed.save_error and not self.feed.session.spec.reader
        return draw_notes([f"It is also kept at {self.feed.path}"], width) if kept else []

    def write(self, path: Path, overwrite: bool) -> str:
        return f"Saved to {self.feed.save_as(path, overwrite)}"


class Export(_Writing):
    title = "Export a report"
    label = "file"
    hints = (("↑↓", "format"),)
    chosen = "html"

    def initial(self) -> str:
        return self.name("-report" + reports.FORMATS[self.chosen].suffix)

    def _format(self, text: str) -> str:
        """A suffix that was typed settles it."""
        fitting = [name for name, one in reports.FORMATS.items() if text.endswith(one.suffix)]
        return fitting[0] if fitting and self.chosen not in fitting else self.chosen

    def step(self, text: str, step: int) -> str:
        before = self._format(text)
        self.chosen = neighbour(list(reports.FORMATS), before, step)
        stem = text.removesuffix(reports.FORMATS[before].suffix)
        return stem + reports.FORMATS[self.chosen].suffix

    def panel(self, text: str, scene: Scene, width: int, height: int) -> list[Strip]:
        chosen = self._format(text)
        names = (
            line((f" {name} ", CHOSEN if name == chosen else PLAIN)) for name in reports.FORMATS
        )
        return flow(names, width, gap=0)

    def write(self, path: Path, overwrite: bool) -> str:
        format = self._format(path.name)
        reports.export(self.feed.report(), self.feed.session, format, path, overwrite)
        return f"Wrote {format} to {path}"


class CompareWith(Prompt):
    title = "Compare with"
    label = "search or file"
    hints = (("↑↓", "session"),)

    def __init__(self, feed: Feed, load: Callable[[Path], None]) -> None:
        others = [one for one in recent() if one.path != feed.path]
        others.sort(key=lambda one: one.target != feed.session.spec.target)
        self._choices = [session_choice(one) for one in others]
        self._load = load
        self._text, self._place = "", 0

    def _found(self, text: str) -> list[Choice]:
        if text != self._text:
            self._text, self._place = text, 0
        return [choice for choice in matching(self._choices, text) if choice.path]

    def step(self, text: str, step: int) -> str:
        self._place = neighbour(range(len(self._found(text)) or 1), self._place, step)
        return text

    def panel(self, text: str, scene: Scene, width: int, height: int) -> list[Strip]:
        if found := self._found(text):
            return draw_choices(found, self._place, width, height, grouped=False)
        return draw_notes(["Type the path of a session, or of another tool's file."], width)

    def submit(self, text: str) -> str:
        found = self._found(text)
        self._load((found[self._place].path if found else None) or typed_path(text))
        return ""


def typed_path(text: str) -> Path:
    try:
        path = Path(text.strip()).expanduser()
        path.exists()
    except (OSError, RuntimeError, ValueError) as error:
        raise InputError(f"that cannot be a file name: {error}") from None
    if not text.strip():
        raise InputError("type a file name")
    return path
