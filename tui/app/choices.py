"""What can be picked: scripts, functions, studies, presets and sessions, as one searchable list."""

from __future__ import annotations

import os
import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual.strip import Strip
from textual.widgets import OptionList
from textual.widgets.option_list import Option

from ...engine.run.catalogue import Entry, presets
from ..plot.palette import BOLD, CHOSEN, FAINT, GOOD, PLAIN, WARNING
from .styled import fit, line, wrap

if TYPE_CHECKING:
    from ...engine.run.discovery import Found, Function, Script
    from ...engine.session.store import Recent

RUNNING, RECENT, TYPED = "Still running", "Recent sessions", "This file"
ATTACH = "Look at a running process"
WATCH, SWEEP, PRESETS = "Watch a script", "Sweep a function", "Try a preset"
# Runs that are still going come first: whoever has just reconnected is looking for them.
GROUPS = (RUNNING, WATCH, SWEEP, PRESETS, ATTACH, RECENT)
PURPOSES = {
    WATCH: "where each step of its loop goes, with no edits",
    SWEEP: "how its time grows with size, and on which line",
    ATTACH: "its lines and stacks, without pausing it",
    PRESETS: "a ready-made study of this machine",
}
_HOW_TO = {
    WATCH: (
        "costtui watch -- python train.py",
        "Start costtui in your script's folder, or type its path above. From a shell, put "
        "`costtui watch --` before the command that starts any torch or JAX script.",
    ),
    SWEEP: (
        "costtui run model.py:step --set n=1K..1M",
        "Write a function that takes a size, such as `def step(n)`. If it returns a callable, "
        "only that is timed. `costtui new` writes a starter study.",
    ),
}
_WATCH_IT = "watch it as a script"
WIDEST_NAME = 32  # or a third of a wide screen
MOST_NAME_ROWS = 3
LEAST_ROWS = 2  # of a folded group: one choice, and the row that unfolds the rest


@dataclass(frozen=True)
class Choice:
    """Something to run (`target`), to watch (`program`) or to open (`path`), or else a note."""

    group: str
    name: str
    summary: str
    target: str | None = None
    path: Path | None = None
    unavailable: str | None = None  # what to install
    axes: dict[str, str] = field(default_factory=dict)
    style: Style = FAINT
    kind: Literal["study", "function", "script", "file", "note", "more", "process"] = "study"
    program: tuple[str, ...] = ()
    pid: int | None = None
    about: str = ""  # said under the list, in place of the summary


def preset_choices() -> list[Choice]:
    ordered = sorted(presets(), key=lambda entry: not entry.available)
    return [_entry_choice(PRESETS, entry) for entry in ordered]


def session_choices() -> list[Choice]:
    from ...engine.session.store import recent

    return [*map(session_choice, recent())]


def folder_choices(found: Iterable[Found]) -> list[Choice]:
    """Studies, then scripts and functions with the most promising first."""
    from ...engine.run.discovery import Function, Script, as_argument, users_python

    found, python = list(found), users_python()
    scripts = sorted((one for one in found if isinstance(one, Script)), key=lambda s: s.rank)
    functions = sorted((one for one in found if isinstance(one, Function)), key=lambda f: f.rank)
    choices = [
        *(_entry_choice(SWEEP, one) for one in found if isinstance(one, Entry)),
        *(_script_choice(script, python) for script in scripts),
        *map(_function_choice, functions),
    ]
    return [replace(one, target=one.target and as_argument(one.target)) for one in choices]


def process_choices() -> list[Choice]:
    from ...engine.run.attach import python_processes
    from ...engine.secrets import Secrets

    return [
        Choice(
            ATTACH,
            f"{one.pid}{' on a GPU' * one.on_gpu}",
            " ".join(words),
            kind="process",
            pid=one.pid,
        )
        for one in python_processes()
        for words in [Secrets().mask_arguments((Path(one.command[0]).name, *one.command[1:]))]
    ]


def with_notes(choices: Sequence[Choice], searching: bool) -> list[Choice]:
    """In the order of the groups. A start with nothing to offer says how to make it by hand."""
    name = "looking…" if searching else "none found here"
    notes = [
        Choice(group, name, f"as in: {command}", kind="note", about=how)
        for group, (command, how) in _HOW_TO.items()
        if all(choice.group != group for choice in choices)
    ]
    return sorted([*choices, *notes], key=lambda choice: GROUPS.index(choice.group))


def _entry_choice(group: str, entry: Entry) -> Choice:
    reason = None if entry.available else entry.reason or "not available here"
    return Choice(group, entry.name, entry.summary, entry.target, None, reason, dict(entry.axes))


def _script_choice(script: Script, python: str) -> Choice:
    summary = script.summary or (f"Uses {script.framework}" if script.framework else "")
    optional = [name for name in script.options if name not in script.required]
    about = [
        summary,
        f"It needs {' '.join(script.required)}" * bool(script.required),
        "If it uses neither torch nor JAX, name its step below" * (script.framework is None),
        f"It takes {' '.join(optional)}" * bool(optional),
    ]
    program = (python, *script.arguments)
    return Choice(
        WATCH, str(script.path), summary, kind="script", program=program, about=_prose(about)
    )


def _function_choice(function: Function) -> Choice:
    about = [
        ": ".join(filter(None, [function.signature, function.summary])),
        "Importing its file runs the script in it" * function.runs_file,
        f"Only numbers and words can be passed: if {' or '.join(function.unclear)} is an array or "
        "a model, write a function of the size that makes it" * bool(function.unclear),
    ]
    summary = function.summary or function.signature
    choice = Choice(SWEEP, function.target, summary, function.target, axes=function.sizes)
    return replace(choice, kind="function", about=_prose(about))


def _prose(sentences: Iterable[str]) -> str:
    return " ".join(f"{one.rstrip('.')}." for one in sentences if one)


def format_moment(unix_time: float) -> str:
    try:
        return time.strftime("%Y-%m-%d %H:%M", time.localtime(unix_time))
    except (OverflowError, OSError, ValueError):
        return "an unknown date"


def session_choice(session: Recent) -> Choice:
    from ...engine.session.store import data_folder

    running = session.status == "running"
    own_name = "" if session.path.parent == data_folder().resolve() else session.path.name
    return Choice(
        RUNNING if running else RECENT,
        session.target,
        f"{format_moment(session.created)}  {session.status:<11}  {own_name}".rstrip(),
        path=session.path,
        style=GOOD if running else FAINT if session.status == "complete" else WARNING,
        kind="file",
    )


def folded(choices: Sequence[Choice], rows: int, extra: Mapping[str, int]) -> list[Choice]:
    """Shares `rows` among the groups, so that each is in sight. A group may have `extra` rows."""
    counts = Counter(choice.group for choice in choices)
    shares = {g: count if g == RUNNING else min(count, LEAST_ROWS) for g, count in counts.items()}
    for _ in range(rows - len(counts) - sum(shares.values())):
        if wanting := [group for group in counts if shares[group] < counts[group]]:
            shares[min(wanting, key=shares.__getitem__)] += 1
    shown: list[Choice] = []
    for group, members in groupby(choices, key=lambda choice: choice.group):
        listed, share = list(members), shares[group] + extra.get(group, 0)
        if len(listed) > share:
            rest = listed[share - 1 :]
            names = ", ".join(choice.name for choice in rest[:20])
            listed[share - 1 :] = [Choice(group, f"{len(rest)} more…", names, kind="more")]
        shown += listed
    return shown


def matching(choices: Sequence[Choice], text: str) -> list[Choice]:
    """Every word must occur. Names that match come first, and a file that exists before them.

    A leading `/` is either the start of a path, or the key that begins a search.
    """
    text = text.strip()
    bare = text.removeprefix("/")
    words = bare.casefold().split()
    found = [
        choice
        for choice in choices
        if not (words and choice.kind == "note")
        if all(
            word in f"{choice.name} {choice.summary} {choice.group}".casefold() for word in words
        )
    ]
    named = [choice for choice in found if all(word in choice.name.casefold() for word in words)]
    typed = _typed_file(text) or _typed_file(bare)
    offered = {(one.target, one.program) for one in typed if not one.path}
    return [*typed, *(one for one in named or found if (one.target, one.program) not in offered)]


def _typed_file(text: str) -> list[Choice]:
    file, python, member = text.partition(".py:")
    name = os.path.expanduser(file + ".py" if python else text)  # noqa: PTH111 (never raises)
    if not os.path.isfile(name):  # noqa: PTH113 (never raises)
        return []
    if not name.endswith(".py"):
        return [Choice(TYPED, text, "open it", path=Path(name), kind="file")]
    from ...engine.run.discovery import as_argument, found_in, users_python

    inside = folder_choices(found_in(Path(name)))
    # The file may hold more than parsing shows, such as a study that another module builds.
    target = as_argument(f"{name}:{member}" if member else name)
    as_typed = [Choice(TYPED, text, "run it" if member else "run it as a study", target)]
    if python:
        inside = [one for one in inside if one.name.startswith(f"{Path(name)}:{member}")]
        inside.sort(key=lambda one: one.name != f"{Path(name)}:{member}")
    elif all(one.kind == "function" for one in inside):
        program = (users_python(), target)
        as_typed.append(Choice(TYPED, text, _WATCH_IT, kind="script", program=program))
    known = any(
        one.name.endswith(f":{member}") if member else one.kind == "study" for one in inside
    )
    found = [replace(one, group=TYPED, summary=one.summary or _WATCH_IT) for one in inside]
    return found if known else found + as_typed


class SteeredList(OptionList, can_focus=False):
    """It is steered from an input, which keeps the focus."""

    def render_line(self, y: int) -> Strip:
        """Reverses the highlighted option. That needs no colour, but a stylesheet cannot do it."""
        strip = super().render_line(y)
        style = next((segment.style for segment in strip if segment.style), PLAIN)
        if style.meta.get("option", -1) != self.highlighted:
            return strip
        return Strip([Segment(strip.text, style + CHOSEN)], strip.cell_length)


class ChoiceList(SteeredList):
    def __init__(self, grouped: bool, nothing: str) -> None:
        super().__init__(compact=True)
        self._grouped, self._nothing = grouped, nothing
        self._shown: tuple[Sequence[Choice], bool, int] | None = None
        self._by_option: dict[int, Choice] = {}  # headings are options too

    @property
    def chosen(self) -> Choice | None:
        return None if self.highlighted is None else self._by_option.get(self.highlighted)

    def show(self, choices: Sequence[Choice], spaced: bool = False) -> None:
        wanted = choices, spaced, self.app.size.width
        if wanted == self._shown:
            return
        self._shown, self._by_option = wanted, {}
        longest = max((line(choice.name).cell_len for choice in choices), default=0)
        width = self.app.size.width
        names = min(longest, max(WIDEST_NAME, width // 3), width // 2)
        options: list[Option] = []
        for before, choice in zip([None, *choices], choices, strict=False):
            if self._grouped and (before is None or choice.group != before.group):
                options += [Option(" ", disabled=True)] if spaced else []
                options.append(Option(_heading(choice.group), disabled=True))
            self._by_option[len(options)] = choice
            options.append(Option(_prompt(choice, names)))
        self.set_options(options or [Option(line((self._nothing, FAINT)), disabled=True)])
        self.highlighted = next(iter(self._by_option), None)

    def choose(self, choice: Choice | None) -> None:
        places = (place for place, one in self._by_option.items() if one == choice)
        self.highlighted = next(places, self.highlighted)

    def move(self, step: int) -> None:
        """Stops at the ends, where the stock actions would wrap around."""
        if places := list(self._by_option):
            place = places.index(self.highlighted) + step if self.highlighted in places else 0
            self.highlighted = places[min(max(place, 0), len(places) - 1)]
            if place <= 0:
                self.scroll_home(animate=False)  # to show the first heading too


def _heading(group: str) -> Text:
    return line((group, BOLD), (f": {PURPOSES[group]}" if group in PURPOSES else "", FAINT))


def _prompt(choice: Choice, names: int) -> Text:
    name = (choice.name, FAINT if choice.unavailable or choice.kind in ("note", "more") else PLAIN)
    if choice.group in (WATCH, SWEEP):  # one row each, which ends with the file or the function
        return line("  ", fit(_ending(line(name), names), names), "  ", _note(choice))
    first, *rest = wrap(names, name, indent=1)[:MOST_NAME_ROWS]
    return Text("\n  ").join([line("  ", fit(first, names), "  ", _note(choice)), *rest])


def _note(choice: Choice) -> Text:
    if choice.unavailable:
        return line((f"✗ {choice.unavailable}", WARNING))
    return line((choice.summary, PLAIN if choice.kind == "note" else choice.style))


def _ending(name: Text, width: int) -> Text:
    if name.cell_len <= width:
        return name
    sign = line(("…", FAINT))
    return line(sign, name[-max(width - sign.cell_len, 1) :])
