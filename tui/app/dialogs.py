"""What the dashboard asks for: a size to predict, a file to write, a session to compare with."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import ClassVar, TypeVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalGroup
from textual.screen import ModalScreen
from textual.widgets import OptionList

from ...engine.analysis.plan import Plan, plans, typed_limits
from ...engine.analysis.whatif import Answer, what_if
from ...engine.errors import InputError
from ...engine.run.feed import Feed
from ...engine.run.follow import open_feed
from ...engine.session.spec import Number
from ...engine.session.store import recent
from .. import exports as reports
from ..document import memory, names
from ..document.blocks import Note, Paragraph, Table
from ..document.memory import predictions
from ..document.view_blocks import with_tones
from ..document.view_state import ViewState, neighbour
from ..document.views import prepare
from ..plot.palette import BOLD, FAINT, WARNING
from ..text import clean
from .choices import ChoiceList, SteeredList, matching, session_choice
from .screens import WorkingScreen
from .styled import heading, line
from .view import View
from .widgets import Drawing, Field, KeyFooter, LineInput

R = TypeVar("R")
MOST_ANSWERS = 40  # rows; the chosen series is always among them


def _keys(steps: str | None = None) -> list[BindingType]:
    """In the footer's order, which a subclass cannot get by adding to its parent's bindings."""
    arrows = [
        Binding("up", "step(-1)", show=False, priority=True),
        Binding("down", "step(1)", steps or "", key_display="↑↓", priority=True),
    ]
    done = Binding("enter", "submit", "done", priority=True)
    return [*arrows * bool(steps), done, Binding("escape", "dismiss", "close")]


class Dialog(WorkingScreen[R], ModalScreen[R]):
    """A line of input under a panel, at the foot of the dashboard."""

    AUTO_FOCUS = "Input"
    HEADING: ClassVar[str]
    LABEL: ClassVar[str]

    def __init__(self, text: str = "") -> None:
        super().__init__()
        self.input = LineInput(text=text)
        self._message = Drawing()

    def panel(self) -> ComposeResult:
        yield from ()

    def compose(self) -> ComposeResult:
        with VerticalGroup():
            yield Drawing(partial(heading, self.HEADING))
            yield from self.panel()
            yield from (self._message, Field(self.LABEL, self.input))
        yield KeyFooter()

    def say(self, message: str, problem: bool = False) -> None:
        self._message.show(*[line((message, WARNING + BOLD if problem else BOLD))] * bool(message))

    def on_input_changed(self) -> None:
        self.say("")


class WhatIf(Dialog[None]):
    HEADING, LABEL = "What if", "size"
    BINDINGS: ClassVar[list[BindingType]] = _keys("series")
    ROWS = 8  # with the heading, the input and the footer

    def __init__(self, state: ViewState, select: Callable[..., None]) -> None:
        super().__init__()
        self._state, self._select, self._answers = state, select, View(can_focus=False)

    def panel(self) -> ComposeResult:
        yield self._answers

    def on_mount(self) -> None:
        self.show(self._state)

    def on_input_changed(self) -> None:
        self.show(self._state)

    def show(self, state: ViewState) -> None:
        """The dashboard calls this too, so that the answers follow a live run."""
        self._state, text, series = state, self.input.value, state.series
        try:
            block, sizes = state.once(("what if", text, state.index), lambda: _answer(state, text))
            blocks: list[Table | Paragraph] = [block]
        except InputError as error:
            sizes, blocks = [], list(_advice(state, error, bool(text.strip())))
        if series and (about := state.about_series):
            label = names.label(series, state.report)
            blocks.append(Paragraph("about-series", f"{label}: {' '.join(about)}"))
        self._answers.show(blocks, self.ROWS)
        axis = series.axis if series else None
        size = next((one[axis] for one in sizes if axis and axis in one), None)
        if size != state.selection.what_if:
            self._select(what_if=size)

    def action_step(self, step: int) -> None:
        every = range(len(self._state.report.series) or 1)
        self._select(series=neighbour(every, self._state.index, step))

    def action_submit(self) -> None:
        self.dismiss()


def _answer(state: ViewState, text: str) -> tuple[Table, list[dict[str, Number]]]:
    """Predictions for sizes, or plans for limits, and the sizes that they are about."""
    report, series = state.report, state.series
    named = {axis for grid in report.grids for axis in grid.axes} & {"memory", "latency"}
    words, limits = (text.split(), None) if named and "--" not in text else typed_limits(text)
    if limits is None:
        answers = what_if(report, words)
        return _predictions(state, answers), [one.sizes for one in answers]

    def other(plan: Plan) -> bool:
        given = {**plan.sizes, **plan.params}
        return not (series and plan.case == series.case and series.params.items() <= given.items())

    found = sorted(plans(report, words, limits), key=other)[:MOST_ANSWERS]
    table = _with_warnings(
        memory.plans(found, limits), (p.extrapolated or not p.fits for p in found)
    )
    return table, [one.sizes for one in found]


def _predictions(state: ViewState, answers: list[Answer]) -> Table:
    """Models, then the chosen series, then the rest."""
    series, models = state.series, {model.name for model in state.report.models}
    own = (series.case, series.params) if series else None
    first = sorted(answers, key=lambda a: (a.case not in models, (a.case, a.params) != own))
    shown = first[:MOST_ANSWERS]
    table = _with_warnings(predictions(shown), (one.extrapolated for one in shown))
    if len(first) > MOST_ANSWERS:
        table = replace(table, notes=(Note(f"and {len(first) - MOST_ANSWERS} more"),))
    return table


def _with_warnings(table: Table, doubtful: Iterable[bool]) -> Table:
    """Without its title, since the dialog has one."""
    return with_tones(replace(table, title=""), ("warning" if one else "plain" for one in doubtful))


def _advice(state: ViewState, error: InputError, typed: bool) -> Iterator[Paragraph]:
    examples = (" ".join(f"{axis}=…" for axis in model.axes) for model in state.report.models)
    for text in (str(error), *(f"For a model: {one}" for one in dict.fromkeys(examples))):
        yield Paragraph("advice", clean(text), role="text" if typed else "note", tone="warning")
    if state.report.grids:
        limits = "For the largest size within limits: memory=24G latency=50ms"
        yield Paragraph("advice", limits, role="note")


class _FileWriter(Dialog[str]):
    """Asks twice before it replaces a file. Its result says what was written."""

    LABEL = "file"

    def __init__(self, feed: Feed, title: str, suffix: str) -> None:
        stem = "".join(c if c.isalnum() or c in "-_" else "-" for c in Path(title).stem)
        super().__init__((stem or "run") + suffix)
        self._feed = feed
        self._warned: Path | None = None

    def write(self, path: Path, overwrite: bool) -> str:
        raise NotImplementedError

    def action_submit(self) -> None:
        self.work("Writing", partial(self._checked_write, self.input.value), self.dismiss)

    def _checked_write(self, text: str) -> str:
        path = _typed_path(text)
        if path.is_dir():
            raise InputError(f"{path} is a folder: add a file name")
        if path.exists() and path != self._warned:
            self._warned = path
            raise InputError(f"{path} exists: Enter again replaces it")
        return self.write(path, overwrite=path == self._warned)


class SaveAs(_FileWriter):
    HEADING = "Save the session"
    BINDINGS: ClassVar[list[BindingType]] = _keys()

    def __init__(self, feed: Feed, title: str) -> None:
        super().__init__(feed, title, "-session.json" if feed.session.spec.reader else ".json")

    def panel(self) -> ComposeResult:
        feed = self._feed
        if feed.path and not feed.save_error and not feed.session.spec.reader:
            yield Drawing(line((f"It is also kept at {feed.path}", FAINT)))

    def write(self, path: Path, overwrite: bool) -> str:
        return f"Saved to {self._feed.save_as(path, overwrite)}"


class Export(_FileWriter):
    HEADING = "Export a report"
    BINDINGS: ClassVar[list[BindingType]] = _keys("format")

    def __init__(self, feed: Feed, title: str) -> None:
        self._format = "html"
        super().__init__(feed, title, "-report" + reports.FORMATS[self._format].suffix)
        self._formats = SteeredList(*reports.FORMATS, compact=True)

    def panel(self) -> ComposeResult:
        yield self._formats

    def on_mount(self) -> None:
        self._choose(self._format)

    def _choose(self, format: str) -> None:
        self._format, self._formats.highlighted = format, list(reports.FORMATS).index(format)

    def on_input_changed(self) -> None:
        """A suffix that is typed settles the format."""
        fitting = reports.formats_of(self.input.value.strip())
        if fitting and self._format not in fitting:
            self._choose(fitting[0])

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self.action_step(event.option_index - list(reports.FORMATS).index(self._format))

    def action_step(self, step: int) -> None:
        stem = self.input.value.removesuffix(reports.FORMATS[self._format].suffix)
        self._choose(neighbour(list(reports.FORMATS), self._format, step))
        self.input.set_text(stem + reports.FORMATS[self._format].suffix)

    def write(self, path: Path, overwrite: bool) -> str:
        reports.export(self._feed.report(), self._feed.session, self._format, path, overwrite)
        return f"Wrote {self._format} to {path}"


class CompareWith(Dialog[ViewState]):
    """Its result is the dashboard's state with the other session in it, already compared."""

    HEADING, LABEL = "Compare with", "search or file"
    BINDINGS: ClassVar[list[BindingType]] = _keys("session")

    def __init__(self, state: ViewState) -> None:
        super().__init__()
        others = [one for one in recent() if one.path != state.path]
        others.sort(key=lambda one: one.target != state.report.spec.target)
        self._state, self._choices = state, [session_choice(one) for one in others]
        self._list = ChoiceList(False, "Type the path of a session, or of another tool's file.")

    def panel(self) -> ComposeResult:
        yield self._list

    def on_mount(self) -> None:
        self._list.show(self._choices)

    def on_input_changed(self) -> None:
        self._list.show([one for one in matching(self._choices, self.input.value) if one.path])

    def on_option_list_option_selected(self) -> None:
        self.action_submit()

    def action_step(self, step: int) -> None:
        self._list.move(step)

    def action_submit(self) -> None:
        chosen, text = self._list.chosen, self.input.value

        def read() -> ViewState:
            other = open_feed((chosen.path if chosen else None) or _typed_path(text)).report()
            state = self._state.compared_with(other)
            prepare(state)
            return state

        self.work("Reading", read, self.dismiss)


def _typed_path(text: str) -> Path:
    if not text.strip():
        raise InputError("type a file name")
    try:
        path = Path(text.strip()).expanduser()
        path.exists()
    except (OSError, RuntimeError, ValueError) as error:
        raise InputError(f"that cannot be a file name: {error}") from None
    return path
