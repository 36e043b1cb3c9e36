"""Starts the user's command, on costtui's own streams or on a terminal of its own."""

import contextlib
import fcntl
import os
import secrets
import select
import signal
import struct
import subprocess
import termios
import threading
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from ...errors import InputError
from ...probe.install import with_hooks
from ..helpers import callers_environment, helper
from ..isolation.trial import Command
from ..workers.output import Log, Output
from .signals import IGNORED, Relay

SCROLLBACK = 1 << 18  # bytes


def _inherited_descriptors() -> tuple[int, ...]:
    """Beyond the standard three, such as the one behind `<(command)`."""
    found = []
    for number in (int(each.name) for each in Path("/dev/fd").iterdir()):
        with contextlib.suppress(OSError):  # the listing's own
            found += [number] * (number > 2 and os.get_inheritable(number))
    return tuple(found)


class PlainScript:
    """It has costtui's input. Without a `log` it has its output and its process group too. With
    one it is a trial, whose output passes through pipes, and which has a session of its own."""

    def __init__(
        self,
        command: Command,
        ignored: Collection[int],
        log: Log | None = None,
        quiet: bool = False,
    ) -> None:
        """A `quiet` one has no input, and its output goes to the log alone."""
        merged = _is_same_file(1, 2) and not quiet
        echo = (lambda to, data: None) if quiet else _echo
        try:
            self._process = subprocess.Popen(
                command.argv,
                cwd=command.folder,
                env=command.env,
                pass_fds=command.descriptors,
                stdin=subprocess.DEVNULL if quiet else None,
                stdout=subprocess.PIPE if log else None,
                stderr=(subprocess.STDOUT if merged else subprocess.PIPE) if log else None,
                start_new_session=log is not None,
                preexec_fn=partial(_ignore, ignored) if ignored else None,
            )
        except OSError as error:
            raise InputError(f"cannot run {command.argv[0]}: {error.strerror}") from None
        self.pid = self.leader = self._process.pid
        pipes = enumerate((self._process.stdout, self._process.stderr), 1)
        self.outputs = [Output(pipe, log, partial(echo, to)) for to, pipe in pipes if pipe and log]

    @property
    def status(self) -> int | None:
        """Negative for a signal, and None while it runs."""
        return self._process.poll()


def _is_same_file(first: int, second: int) -> bool:
    with contextlib.suppress(OSError):
        return os.path.sameopenfile(first, second)
    return False


def _ignore(numbers: Collection[int]) -> None:
    for number in numbers:
        signal.signal(number, signal.SIG_IGN)


def _echo(descriptor: int, data: bytes) -> None:
    with contextlib.suppress(OSError):
        while data:
            data = data[os.write(descriptor, data) :]


class Terminal:
    """costtui's end of the terminal of a run's scripts, for the Log view to show and type into."""

    def __init__(self) -> None:
        self.written = (0, b"")  # how many bytes the scripts have written, and the last of them
        self.size = (24, 80)
        self._near: int | None = None
        self._lock = threading.Lock()

    def open(self) -> tuple[int, int]:
        """A new one for each script. The caller closes the far end."""
        near, far = os.openpty()
        modes = termios.tcgetattr(far)
        modes[6][termios.VSUSP] = b"\0"  # there is no shell to resume a script from
        termios.tcsetattr(far, termios.TCSANOW, modes)
        os.set_blocking(near, False)
        self.close()
        self._near = near
        self.resize(*self.size)
        return near, far

    def close(self) -> None:
        with self._lock:
            if self._near is not None:
                os.close(self._near)
            self._near = None

    @property
    def in_use(self) -> bool:
        """Whether a script, or a background job of one, still has it open."""
        with self._lock:
            if self._near is None:
                return False
            ends = select.poll()
            ends.register(self._near, select.POLLHUP)
            return not ends.poll(0)

    def add(self, data: bytes) -> None:
        count, last = self.written
        self.written = count + len(data), (last + data)[-SCROLLBACK:]

    def type(self, data: bytes) -> None:
        with self._lock, contextlib.suppress(OSError):
            if self._near is not None:
                os.write(self._near, data)

    def resize(self, rows: int, columns: int) -> None:
        self.size = rows, columns
        with self._lock, contextlib.suppress(OSError):
            if self._near is not None:
                fcntl.ioctl(self._near, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))


class TerminalScript:
    """Its keeper starts it, and keeps all its output in the file `whole`."""

    def __init__(
        self, command: Command, ignored: Collection[int], log: Log, terminal: Terminal, whole: Path
    ) -> None:
        (near, far), (reading, writing) = terminal.open(), os.pipe()
        argv, variable = helper(
            f"{__package__}.keeper",
            argv=command.argv,
            terminal=(near, far),
            output=writing,
            descriptors=command.descriptors,
            ignored=[*ignored],
            log=str(whole),
            secrets=[*log.secrets.values],
        )
        try:
            self._keeper = subprocess.Popen(
                argv,
                cwd=command.folder,
                env={**command.env, **variable},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                pass_fds=(near, far, writing, *command.descriptors),
                start_new_session=True,
            )
        finally:
            os.close(far)
            os.close(writing)
        self.outputs = [Output(os.fdopen(reading, "rb"), log, terminal.add)]
        assert self._keeper.stdout
        said = self._keeper.stdout.readline().decode().strip()
        if not said.isdigit():
            raise InputError(f"cannot run {command.argv[0]}: {said or 'it got no terminal'}")
        self.pid, self.leader = int(said), self._keeper.pid
        self.status: int | None = None
        threading.Thread(target=self._await_end, name="keeper", daemon=True).start()

    def _await_end(self) -> None:
        """If the keeper is killed, the script's terminal hangs up."""
        assert self._keeper.stdout
        with self._keeper.stdout as reports:
            self.status = int(reports.readline() or -signal.SIGHUP)
        self._keeper.wait()


Script = PlainScript | TerminalScript


class Starter:
    """A `plain` script uses costtui's own streams, and any other gets a terminal."""

    def __init__(
        self,
        folder: str | None,
        plain: bool,
        quiet: bool = False,
        env: Mapping[str, str] | None = None,
    ) -> None:
        self._quiet, self._env = quiet, env or {}
        self.terminal = None if plain else Terminal()
        # Where all the output is kept, if the user may not be there to see it.
        self.whole = Path(os.environ.get("TMPDIR") or "/tmp").absolute()
        self.whole /= f"costtui-output-{secrets.token_hex(4)}.log"
        self._folder, self._descriptors = folder, _inherited_descriptors()

    def command(self, argv: tuple[str, ...]) -> Command:
        env = {**os.environ, **self._env}
        if env.get("LC_CTYPE") == "C.UTF-8" and b"LC_CTYPE" not in callers_environment(__name__):
            del env["LC_CTYPE"]  # Python has added it
        if os.sep in argv[0] and _lacks_interpreter(Path(self._folder or ".", argv[0])):
            argv = ("/bin/sh", *argv)  # as a shell would run it
        return Command(argv, self._folder, env, self._descriptors)

    def start(self, command: Command, ignored: Collection[int], log: Log, piped: bool) -> Script:
        if self.terminal:
            return TerminalScript(command, ignored, log, self.terminal, self.whole)
        return PlainScript(command, ignored, log if piped else None, self._quiet)


def _lacks_interpreter(program: Path) -> bool:
    with contextlib.suppress(OSError), program.open("rb") as file:
        start = file.read(80)
        return not start.startswith(b"#!") and b"\0" not in start
    return False


class Job:
    """A script that is the user's to end. It can outlast the watching, and costtui too. This object
    is there before the script has started, so that no signal is lost meanwhile."""

    def __init__(self) -> None:
        self.relay = Relay()
        self.script: Script | None = None
        self.left = False  # the user has asked to leave it running
        self.stopped = False  # or to stop it

    def start(
        self, starter: Starter, argv: tuple[str, ...], hooks: dict[str, object], log: Log
    ) -> Script:
        ignored = IGNORED
        if not starter.terminal and any(map(os.isatty, range(3))):
            # As under `nohup`, so that a dropped link leaves it running.
            hooks, ignored = hooks | {"hangup_log": str(starter.whole)}, IGNORED | {signal.SIGHUP}
        command = starter.command(argv)
        command = replace(command, env=with_hooks(command.env, ascii(hooks)))
        self.script = script = starter.start(command, ignored, log, piped=False)
        self.relay.start(script.pid, argv, lambda: self.running)
        return script

    @property
    def status(self) -> int | None:
        """Negative for a signal. None unless it has ended."""
        return self.script.status if self.script else None

    @property
    def running(self) -> bool:
        return self.script is not None and self.script.status is None

    @property
    def awaited(self) -> bool:
        """As a batch task, costtui would take the job with it if it ended now."""
        return self.running and not self.left

    @property
    def was_interrupted(self) -> bool:
        """By a signal from outside, which is no failure of its own."""
        return -(self.status or 0) in self.relay.seen

    def stop(self) -> None:
        """As Ctrl+C on its own terminal would. A job that has inherited an ignored SIGINT, as from
        a shell's `&`, would not notice that, and gets SIGTERM."""
        number = signal.SIGTERM if signal.SIGINT in IGNORED else signal.SIGINT
        if self.script and self.running:
            self.stopped = True
            with contextlib.suppress(OSError):
                os.killpg(self.script.pid, number)
