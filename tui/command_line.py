"""A run as the command line that would start it, so that the picker shows what it does."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from rich.cells import cell_len

from ..engine.errors import InputError
from .settings import read_settings
from .text import clean

if TYPE_CHECKING:
    from ..engine.run.run import Run

_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\"""")
_SHELL_SIGN = re.compile(r"[|&;<>$`*]")
_VARIABLE = re.compile(r"[A-Za-z_]\w*=")
CONTINUED = " \\"


@dataclass(frozen=True)
class RunCommand:
    target: str
    settings: Mapping[str, str]
    device: str | None = None
    quick: bool = False

    @property
    def words(self) -> list[str]:
        options = [*_option("--device", self.device), *["--quick"] * self.quick]
        return ["costtui", "run", self.target, *_set_options(self.settings), *options]

    def make_run(self) -> Run:
        from ..engine.run.run import Run, make_spec  # slow to import, so not for the first frame
        from ..engine.session.spec import Options

        options = Options(settings=dict(self.settings), device=self.device, quick=self.quick)
        return Run(make_spec(self.target, options))


@dataclass(frozen=True)
class WatchCommand:
    program: tuple[str, ...]
    settings: Mapping[str, str]
    step: str | None = None

    @property
    def words(self) -> list[str]:
        options = [*_set_options(self.settings), *_option("--step", self.step)]
        return ["costtui", "watch", *options, "--", *self.program]

    def make_run(self) -> Run:
        from msgspec.structs import replace

        from ..engine.run.run import Run, make_spec
        from ..engine.session.spec import Options, Program, Watch

        spec = make_spec("", Options(settings=dict(self.settings)), Program(argv=self.program))
        return Run(replace(spec, watch=Watch(step=self.step)))


def tuning(command: RunCommand | WatchCommand) -> Run:
    """The run of `tune` for what that command would measure."""
    from ..engine.run.run import Run
    from ..engine.session.spec import Options, Program
    from .request import tune_spec

    options = Options(settings=dict(command.settings))
    if isinstance(command, WatchCommand):
        return Run(tune_spec("", Program(argv=command.program), options, command.step))
    if command.device:
        raise InputError(
            "tune takes no device: clear that field, and choose with CUDA_VISIBLE_DEVICES"
        )
    return Run(tune_spec(command.target, None, options))


def attaching(
    pid: int, seconds: float | None = None, output: Path | None = None, overwrite: bool = False
) -> Run:
    import psutil
    from msgspec.structs import replace

    from ..engine.run.attach import process_of
    from ..engine.run.run import Run, make_spec
    from ..engine.secrets import Secrets
    from ..engine.session.spec import Options

    try:
        words = Secrets().mask_arguments(tuple(process_of(pid).cmdline()))
    except psutil.Error:
        words = ()
    name = f"process {pid}: {shlex.join(words)[:200]}"
    return Run(replace(make_spec(name, Options(max_time=seconds)), attach=pid), output, overwrite)


def _set_options(settings: Mapping[str, str]) -> list[str]:
    return [word for name, values in settings.items() for word in ("--set", f"{name}={values}")]


def _option(flag: str, value: str | None) -> list[str]:
    return [flag, value] if value else []


def read_sizes(text: str) -> dict[str, str]:
    """`n=1K,4K steps=8..512`. An axis with nothing after its `=` is left out."""
    settings = read_settings(text.replace(", ", ",").split(), "sizes")
    return {axis: values for axis, values in settings.items() if values}


def read_program(text: str) -> tuple[str, ...]:
    """Splits a command as a shell would. What only a shell could do is refused, not passed on."""
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise InputError(f"command: {str(error).lower()}") from None
    if not words:
        raise InputError("command: write what starts the script, such as python train.py")
    # `$` and a backquote mean something to a shell between double quotes too.
    bare = _QUOTED.sub(lambda quoted: _still_special(quoted[0]), text)
    if sign := _SHELL_SIGN.search(bare):
        raise InputError(f"command: {sign[0]} needs a shell. Quote it, or write sh -c '...'")
    words = [os.path.expanduser(word) if word.startswith("~/") else word for word in words]  # noqa: PTH111
    return ("env", *words) if _VARIABLE.match(words[0]) else tuple(words)


def _still_special(quoted: str) -> str:
    return "".join(re.findall(r"(?<!\\)[$`]", quoted)) if quoted.startswith('"') else ""


def quote(word: str, ascii: bool = False) -> str:
    """A word that the screen could not show as it is gets the escapes of bash and zsh."""
    if word == clean(word) and (word.isascii() or not ascii):
        return shlex.quote(word)
    plain = {byte for byte in range(32, 127) if byte not in b"'\\"}
    escaped = (chr(byte) if byte in plain else f"\\x{byte:02x}" for byte in os.fsencode(word))
    return f"$'{''.join(escaped)}'"


def shell_lines(words: list[str], width: int, ascii: bool = False) -> list[str]:
    """Lines of at most `width` cells which, pasted into a shell, give exactly these words."""
    whole = " ".join(quote(word, ascii) for word in words)
    if cell_len(whole) <= width:
        return [whole]
    room, lines = width - len(CONTINUED), [""]
    for word in words:
        first, *rest = _pieces(word, room - 2, ascii)
        if lines[-1] and cell_len(f"{lines[-1]} {first}") > room:
            lines[-1:] = [lines[-1] + CONTINUED, " "]
        lines[-1] += " " * bool(lines[-1]) + first
        for piece in rest:  # with no space on either side, the shell joins them
            lines[-1:] = [lines[-1] + "\\", piece]
    return lines


def _pieces(word: str, room: int, ascii: bool) -> list[str]:
    """Each is quoted by itself, since a line cannot be continued inside single quotes."""
    pieces = [""]
    for letter in word:
        if pieces[-1] and cell_len(quote(pieces[-1] + letter, ascii)) > room:
            pieces.append("")
        pieces[-1] += letter
    return [quote(piece, ascii) for piece in pieces]
