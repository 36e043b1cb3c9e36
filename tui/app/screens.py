"""What the screens share: slow work off the event loop, requests to the app, and the help."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalGroup, VerticalScroll
from textual.keys import format_key
from textual.message import Message
from textual.screen import ModalScreen, Screen

from ...engine.errors import InputError
from ..plot.palette import KEY
from ..terminal.app import HOLDS_INPUT, RemoteScreen
from .styled import ASCII_ONLY, BLANK, heading, line, side_by_side, wrap
from .widgets import Drawing, KeyFooter

if TYPE_CHECKING:
    from ...engine.analysis.report import Report
    from ...engine.run.run import Run

T = TypeVar("T")
R = TypeVar("R")
Entries = Mapping[str, str]  # what is explained, and its explanation

TWO_COLUMNS = 76
WIDEST_COLUMN = 60
_KEY_NAMES = {"escape": "esc", "pageup": "PgUp", "pagedown": "PgDn", "enter": "enter"}


@dataclass
class OpenFile(Message):
    path: Path


@dataclass
class StartRun(Message):
    make: Callable[[], Run]  # may be slow, and may raise InputError
    against: Report | None = None  # the session to go on comparing with


class WorkingScreen(RemoteScreen[R]):
    def say(self, message: str, problem: bool = False) -> None:
        """Shows one line until the user does something else."""
        raise NotImplementedError

    def work(self, doing: str, task: Callable[[], T], then: Callable[[T], object]) -> None:
        """Runs `task` in a thread, and says so meanwhile. Keys wait until it is done."""

        async def finish() -> None:
            try:
                result = await asyncio.to_thread(task)
            except InputError as error:
                self.say(str(error), problem=True)
            else:
                then(result)

        self.say(f"{doing}…")
        self.run_worker(finish(), group=HOLDS_INPUT)


class StopOrLeave(RemoteScreen[bool], ModalScreen[bool]):
    """Its result says whether to end the script. Enter does nothing, so no slip can end it."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("l", "dismiss(False)", "leave it running"),
        Binding("s", "dismiss(True)", "stop it"),
        Binding("escape", "dismiss", "go on watching"),
    ]

    def compose(self) -> ComposeResult:
        choices = [
            line(("l", KEY), "  Leave it running, unwatched. Its output goes on in a file."),
            line(("s", KEY), "  Stop it, as ctrl+c would."),
        ]
        title = partial(heading, "Stop the script, or leave it running?")
        yield VerticalGroup(Drawing(title, *choices, line("Either way, the session is saved.")))
        yield KeyFooter()


def _key_name(key: str) -> str:
    name = _KEY_NAMES.get(key) or format_key(key)
    return key if ASCII_ONLY.get() and not name.isascii() else name


def key_sections(screen: Screen[Any]) -> dict[str, Entries]:
    """Every active binding that has a tooltip. Keys with the same tooltip share a line."""
    keys: dict[str, list[str]] = {}
    sections: dict[str, str] = {}
    for key, active in screen.active_bindings.items():
        if active.tooltip:
            parts = map(_key_name, key.split("+"))
            keys.setdefault(active.tooltip, []).append("+".join(parts))
            general = active.node is screen or active.node is screen.app
            sections.setdefault(active.tooltip, "Keys" if general else "In this view")
    found: dict[str, dict[str, str]] = {}
    for does, names in keys.items():
        digits = len(names) > 2 and all(map(str.isdigit, names))
        listed = f"{names[0]}-{names[-1]}" if digits else " ".join(names)
        found.setdefault(sections[does], {})[listed] = does
    return dict(found)


def _draw(sections: Mapping[str, Entries], width: int) -> list[Text]:
    column = min((width - 3) // 2, WIDEST_COLUMN) if width >= TWO_COLUMNS else width
    blocks = []
    for title, entries in sections.items():
        names = min(max(line(name).cell_len for name in entries) + 2, column // 2)
        blocks.append(heading(title, column))
        for name, meaning in entries.items():
            name_text = line((name, KEY), " " * max(names - line(name).cell_len, 1))
            blocks[-1] += wrap(column, name_text, meaning, indent=names)
        blocks[-1].append(BLANK)
    if width < TWO_COLUMNS or len(blocks) < 2:
        return [row for block in blocks for row in block]
    longest = max(blocks, key=len)
    rest = [row for block in blocks if block is not longest for row in block]
    return side_by_side(rest, column + 3, longest)[:-1]


class HelpScreen(RemoteScreen[None], ModalScreen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape,q,question_mark,enter", "dismiss", "close", key_display="esc")
    ]

    def __init__(self, beneath: Screen[Any], terms: Entries) -> None:
        super().__init__()
        self._sections = key_sections(beneath) | {"Terms": terms}

    def compose(self) -> ComposeResult:
        yield VerticalScroll(Drawing(partial(_draw, self._sections)))
        yield KeyFooter()
