"""The first screen: a script to watch, a function to sweep, a preset to try, or a session."""

from __future__ import annotations

import asyncio
import threading
from collections import Counter
from functools import partial
from typing import ClassVar

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import Input, OptionList
from textual.worker import Worker

from ...engine.errors import InputError
from ..command_line import (
    attaching,
    tuning,
)
from ..plot.palette import BAD, BOLD, CHOSEN, FAINT, WARNING
from ..terminal.app import HOLDS_INPUT
from .choices import (
    RUNNING,
    Choice,
    ChoiceList,
    folded,
    folder_choices,
    matching,
    preset_choices,
    process_choices,
    session_choices,
    with_notes,
)
from .screens import HelpScreen, OpenFile, StartRun, WorkingScreen
from .start_form import StartForm
from .styled import fill, first_that_fits, heading, line, shorten, wrap
from .widgets import Drawing, Field, KeyFooter, LineInput

DETAIL_ROWS = (3, 5)  # the least, so that the list holds still, and the most
OTHER_ROWS = 11  # all but the list: the title, the search, the detail, the form and the footer
ROOMY_HEIGHT = 36  # from here on, a blank line sets each group apart
UNFOLDED_ROWS = 100  # added to a group at a time, since thousands would slow every key
POLL_SECONDS = 0.01
SOON_SECONDS = 0.3  # a longer search first shows what it has, which is the nearest files
HUNG_SECONDS = 1.0  # past the search's own limit; then a disk is not answering
_RUN = "start or open the choice"
_TUNE = "try remedies on it, and write the patch"
_REPEATS = "With sizes, the script runs once for each and is interrupted each time."
_CUT_SHORT = "partly searched: type a name, or the path of any file"


class SearchInput(LineInput):
    def check_consume_key(self, key: str, character: str | None) -> bool:
        """`q` and `?` are the screen's keys until a search has begun."""
        reserved = not self.value and key in ("q", "question_mark")
        return not reserved and super().check_consume_key(key, character)


class Picker(WorkingScreen[None]):
    AUTO_FOCUS = "SearchInput"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "move(-1)", show=False, priority=True, tooltip="choose"),
        Binding("down", "move(1)", "choose", key_display="↑↓", priority=True, tooltip="choose"),
        Binding("pageup", "move(-10)", show=False, priority=True, tooltip="ten at a time"),
        Binding("pagedown", "move(10)", show=False, priority=True, tooltip="ten at a time"),
        *(
            Binding("enter", f"pick({verb!r})", verb, priority=True, tooltip=_RUN)
            for verb in ("run", "watch", "set up", "open", "follow", "attach", "show more")
        ),
        Binding("enter", "pick('wait')", show=False, priority=True, tooltip=_RUN),
        Binding("ctrl+t", "tune", "tune", key_display="ctrl+t", priority=True, tooltip=_TUNE),
        Binding("tab", "field(1)", "settings", tooltip="the settings for a run"),
        Binding("shift+tab", "field(-1)", show=False, tooltip="the settings for a run"),
        Binding("escape", "clear", "clear", tooltip="clear the search"),
        Binding("escape", "app.pop_screen", "back", tooltip="back to the dashboard"),
        Binding("question_mark", "help", "help", priority=True, tooltip="this help"),
        Binding("q", "app.quit", "quit", priority=True, tooltip="quit"),
        Binding(
            "ctrl+c", "app.interrupt", "quit", key_display="ctrl+c", priority=True, tooltip="quit"
        ),
    ]

    def __init__(self) -> None:
        super().__init__()
        self._standing = preset_choices()
        self._choices = with_notes(self._standing, searching=True)
        self._searching = True
        self._searcher: Worker[None] | None = None
        self._unfolded: Counter[str] = Counter()
        self._list = ChoiceList(True, "Nothing matches. Esc clears the search.")
        self._detail = Drawing()
        self._search = SearchInput("type a name, or the path of a file")
        self._form = StartForm()

    def compose(self) -> ComposeResult:
        name = line((" costtui ", CHOSEN))
        motto = line(name, (" how cost grows, what it pays for, and what to change", FAINT))
        title = Drawing(lambda width: [first_that_fits(width, motto, name)])
        yield from (title, Field("search", self._search), self._list, self._detail, self._form)
        yield KeyFooter()

    def on_mount(self) -> None:
        self._list_choices()
        self._searcher = self.run_worker(self._search_folder())
        self.run_worker(self._find_processes())

    async def _search_folder(self) -> None:
        """After the first frame, and in a thread that quitting does not have to wait for."""
        # The footer is the last to be drawn.
        while not any(text.strip() for row in self.app.cells.rows[-1:] for text, _ in row):
            await asyncio.sleep(POLL_SECONDS)
        self._standing += session_choices()
        from ...engine.run.discovery import SECONDS, FolderSearch

        search, clock = FolderSearch(), asyncio.get_running_loop().time
        thread = threading.Thread(target=search.run, name="folder search", daemon=True)
        thread.start()
        began = clock()
        for limit in (SOON_SECONDS, SECONDS + HUNG_SECONDS):
            while thread.is_alive() and clock() - began < limit:
                await asyncio.sleep(POLL_SECONDS)
            self._searching = thread.is_alive() and limit == SOON_SECONDS
            found = folder_choices(search.found)
            self._choices = with_notes([*found, *self._standing], self._searching)
            self._list_choices(keep=self._list.chosen)
            if not self._searching:
                break
        if not search.complete:
            self._search.placeholder = _CUT_SHORT

    async def _find_processes(self) -> None:
        """Last, and in a thread of its own, since a failing driver may never answer."""
        assert self._searcher
        await self._searcher.wait()
        found: list[Choice] = []
        thread = threading.Thread(target=lambda: found.extend(process_choices()), daemon=True)
        thread.start()
        while thread.is_alive():
            await asyncio.sleep(POLL_SECONDS)
        if found:
            self._choices = with_notes([*self._choices, *found], searching=False)
            self._list_choices(keep=self._list.chosen)

    def _list_choices(self, keep: Choice | None = None) -> None:
        found = matching(self._choices, self._search.value)
        spaced = self.app.size.height >= ROOMY_HEIGHT
        gaps = spaced * len({choice.group for choice in found})
        extra, rows = self._unfolded.copy(), self.app.size.height - OTHER_ROWS - gaps
        shown = folded(found, rows, extra)
        if keep and keep in found and keep not in shown:  # it must not vanish from under the user
            place = [one for one in found if one.group == keep.group].index(keep)
            extra[keep.group] += place + 2 - sum(one.group == keep.group for one in shown)
            shown = folded(found, rows, extra)
        self._list.show(shown, spaced)
        ready = (one for one in shown if self._searching or one.kind != "note")
        self._list.choose(keep if keep in shown else next(ready, None))
        self._describe()

    def on_resize(self) -> None:
        self._list_choices(keep=self._list.chosen)

    def on_input_changed(self, event: Input.Changed) -> None:
        if event.input is self._search:
            self._unfolded.clear()
            self._list_choices()
        else:
            self.say("")

    def on_descendant_focus(self) -> None:
        self.say("")  # beside the settings, there is more to say

    def on_option_list_option_highlighted(self, event: OptionList.OptionHighlighted) -> None:
        self._describe()

    def on_click(self, event: events.Click) -> None:
        """One click only chooses, since a run that starts by accident would stop another."""
        if event.widget is self._list and event.chain == 2:
            self.action_pick()

    def _describe(self) -> None:
        if self._list.chosen != self._form.choice and self.focused is not self._search:
            self.set_focus(self._search)  # the next choice may not have the field that was in use
        self._form.show(self._list.chosen)
        self.say("")
        self.refresh_bindings()

    def say(self, message: str, problem: bool = False) -> None:
        said = line((message, BOLD + BAD if problem else BOLD))
        self._detail.show(partial(self._detail_lines, said))

    def _detail_lines(self, message: Text, width: int) -> list[Text]:
        choice, (least, most) = self._list.chosen, DETAIL_ROWS
        if choice is None:
            return fill([], least)
        body = wrap(width, message or choice.about or str(choice.path or choice.summary))
        if warning := choice.unavailable or _REPEATS * self._form.repeats_script:
            body = wrap(width, (warning, WARNING)) + body
        if self.app.size.height < 3 * most:
            return body[:2] if message else []
        title = choice.group if choice.kind in ("note", "more") else choice.name
        most = most if message or warning or self.focused is not self._search else least
        lines = shorten([*heading(title, width)[-1:], *body], most, width)
        return fill(lines, max(len(lines), least))

    @property
    def _verb(self) -> str | None:
        """What Enter would do. The user's own code starts only once its settings have been seen."""
        choice = self._list.chosen
        if choice is None or choice.kind == "note":
            return "wait" if self._searching else None
        if choice.path:
            return "follow" if choice.group == RUNNING else "open"
        if choice.pid:
            return "attach"
        if choice.kind == "more":
            return "show more"
        if choice.kind != "study" and self.focused is self._search:
            return "set up"
        return None if choice.unavailable else "watch" if choice.program else "run"

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "pick":
            return parameters[0] == self._verb
        if action == "tune":  # as with Enter, once its settings have been seen
            choice = self._list.chosen
            return bool(choice and choice.kind != "study") and self._verb in ("run", "watch")
        if action == "field":
            return self._form.startable
        return action != "clear" or bool(self._search.value) or self.focused is not self._search

    def action_help(self) -> None:
        terms = {
            "search": "a name, or the path of any file that costtui can open, run or watch",
            "/": "begins a search for a name that starts with q",
            "command": "what starts the script, with its arguments",
            "sizes": "as for --set: n=1K,4K steps=8..512",
            "step": "the function that is one step, if neither torch nor JAX shows it",
            "$": "the same start, to type in a shell",
        }
        self.app.push_screen(HelpScreen(self, terms))

    def action_move(self, step: int) -> None:
        self._list.move(step)

    def action_field(self, step: int) -> None:
        self.focus_next(Input) if step > 0 else self.focus_previous(Input)

    def action_clear(self) -> None:
        self._search.set_text("")
        self.set_focus(self._search)

    def action_pick(self, verb: str = "") -> None:
        choice, verb = self._list.chosen, self._verb or ""
        if verb == "wait":
            self.run_worker(self._pick_once_searched(), group=HOLDS_INPUT)
        elif choice and choice.path:
            self.post_message(OpenFile(choice.path))
        elif choice and choice.pid:
            self._look_at(choice.pid)
        elif choice and verb == "show more":
            place = self._list.highlighted
            self._unfolded[choice.group] += UNFOLDED_ROWS
            self._list_choices()
            self._list.highlighted = place
        elif choice and verb == "set up":
            self.action_field(1)
        elif verb:
            self._start()

    async def _pick_once_searched(self) -> None:
        """A name and Enter, typed ahead over a slow link, may arrive before the folder's names."""
        if self._searcher:
            await self._searcher.wait()
        self.action_pick()

    def _look_at(self, pid: int) -> None:
        from ...engine.run.attach import session_watching

        try:
            path = session_watching(pid)
        except InputError as error:
            self.say(str(error), problem=True)
        else:
            self.post_message(OpenFile(path) if path else StartRun(partial(attaching, pid)))

    def action_tune(self) -> None:
        self._start(tunes=True)

    def _start(self, tunes: bool = False) -> None:
        try:
            command = self._form.command()
        except InputError as error:
            self.say(str(error), problem=True)
        else:
            self.post_message(StartRun(partial(tuning, command) if tunes else command.make_run))
