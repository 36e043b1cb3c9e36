"""The picker's form: the settings of what is about to start, and its command line."""

from __future__ import annotations

from functools import partial

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import VerticalGroup
from textual.widgets import Input

from ...engine.errors import InputError
from ..command_line import (
    RunCommand,
    WatchCommand,
    quote,
    read_program,
    read_sizes,
    shell_lines,
)
from ..plot.palette import BOLD, FAINT, KEY, WARNING
from .choices import (
    Choice,
)
from .styled import ASCII_ONLY, fill, line, printable, shorten, wrap
from .widgets import Drawing, Field, LineInput

COMMAND_ROWS = (2, 8)  # the least, so that the list holds still, and the most


class StartForm(VerticalGroup):
    def __init__(self) -> None:
        super().__init__()
        self.choice: Choice | None = None
        self._program = LineInput("what starts the script, such as python train.py")
        self._sizes = LineInput()
        self._step = LineInput("detected for torch and JAX, or FILE:FUNCTION")
        self._device = LineInput("detected, or cpu, cuda, cuda:1")
        self._quick = LineInput("no, or yes for a short run at small sizes")
        self._sizes_field = Field("sizes", self._sizes)
        self._for_scripts = [Field("command", self._program), Field("step", self._step)]
        self._for_sweeps = [Field("device", self._device), Field("quick", self._quick)]
        self._command_line = Drawing()

    def compose(self) -> ComposeResult:
        program, step = self._for_scripts
        yield from (program, self._sizes_field, step, *self._for_sweeps, self._command_line)

    @property
    def startable(self) -> bool:
        choice = self.choice
        return bool(choice and (choice.target or choice.program) and not choice.unavailable)

    @property
    def repeats_script(self) -> bool:
        return bool(self.choice and self.choice.program and self._sizes.value.strip())

    def show(self, choice: Choice | None) -> None:
        """What the user has typed stays for as long as the choice does."""
        if choice != self.choice:
            self.choice, axes = choice, choice.axes if choice else {}
            known = " ".join(f"{axis}={sizes}" for axis, sizes in axes.items())
            guessed = choice is not None and choice.kind == "function"
            self._sizes.set_text(known if guessed or any(axes.values()) else "")
            self._sizes.placeholder = printable(_sizes_hint(choice))
            self._program.set_text(_typed(choice.program if choice else ()))
            self._step.set_text("")
        script = bool(choice and choice.program)
        for field in (*self._for_scripts, self._sizes_field, *self._for_sweeps):
            field.display = field not in (self._for_sweeps if script else self._for_scripts)
            field.visible = self.startable
        self._show_command()

    def on_input_changed(self, event: Input.Changed) -> None:
        self._show_command()

    def command(self) -> RunCommand | WatchCommand:
        """Raises InputError while a field cannot be read."""
        choice, settings = self.choice, read_sizes(self._sizes.value)
        assert choice
        if choice.program:
            untouched = self._program.value.startswith(start := _typed(choice.program))
            # Its file's name may have characters that an input cannot hold.
            added = self._program.value.removeprefix(start)
            program = (
                (*choice.program, *read_program(f"python {added}")[1:])
                if untouched
                else read_program(self._program.value)
            )
            return WatchCommand(program, settings, self._step.value.strip() or None)
        if choice.kind == "study":
            # An untouched default is not passed on, so that a quick run is free to shrink it.
            settings = {k: values for k, values in settings.items() if values != choice.axes.get(k)}
        elif missing := [k for k, guess in choice.axes.items() if not (guess or k in settings)]:
            raise InputError(f"sizes: give a value to {', '.join(missing)}, as in {missing[0]}=64")
        quick = self._quick.value.strip().casefold()
        if quick not in ("", "n", "no", "y", "ye", "yes"):
            raise InputError(f"quick: write yes or no, not {quick!r}")
        device = self._device.value.strip() or None
        return RunCommand(choice.target or "", settings, device, quick.startswith("y"))

    def _show_command(self) -> None:
        path, words, problem = self.choice.path if self.choice else None, [], ""
        if path:
            words = ["costtui", "open", f"./{path}" if str(path).startswith("-") else str(path)]
        elif self.choice and self.choice.pid:
            words = ["costtui", "attach", str(self.choice.pid)]
        elif self.startable:
            try:
                words = self.command().words
            except InputError as error:
                problem = str(error)
        self._command_line.show(partial(_command_lines, words, problem))


def _typed(program: tuple[str, ...]) -> str:
    """It ends in a space, ready for the script's arguments."""
    return "".join(f"{quote(word)} " for word in program)


def _sizes_hint(choice: Choice | None) -> str:
    if choice and choice.program:
        return "none, or batch=8,16,32 with {batch} in the command"
    example = " ".join(f"{axis}=…" for axis in (choice and choice.axes) or ["AXIS"])
    own = "" if choice and choice.kind == "function" else "the study's own, or "
    return f"{own}{example} as 1K,4K or 1K..1M"


def _command_lines(words: list[str], problem: str, width: int) -> list[Text]:
    least, most = COMMAND_ROWS
    rows = wrap(width, (problem, WARNING)) if problem else []
    if words:
        first, *rest = shell_lines(words, width - 2, ASCII_ONLY.get())
        rows = [line(("$ ", FAINT), (first, KEY + BOLD)), *(line((r, KEY + BOLD)) for r in rest)]
    return fill(shorten(rows, most, width), max(min(len(rows), most), least))
