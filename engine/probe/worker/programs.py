"""Runs an external program once, and takes times from it."""

import errno
import math
import os
import re
import shutil
import signal
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import IO

from ...declare.axes import plain, typed
from ...declare.timed import Command, Row
from ...errors import InputError
from ...units import SECONDS_PER
from ..exits import describe_exit, last_words
from ..inspectors.records import FailureKind
from .failures import describe_failure
from .guardian import end_group
from .interference import read_schedstat
from .observer import WAKE_UP
from .protocol import Failure, ProgramRow, ProgramRun

MAX_OUTPUT = 64 << 20  # bytes read back; beyond this the start is dropped
MAX_KEPT = 256 << 10  # characters of each log that the session keeps, half from each end


@dataclass(frozen=True)
class _Exit:
    status: int
    seconds: float
    cpu: float
    lost: float  # waiting for a core that another process held
    timed_out: bool


def execute(command: Command, timeout: float) -> ProgramRun:
    argv = [str(word) for word in command.argv]
    env = {str(name): str(value) for name, value in command.env.items()}
    # A file, not a pipe: a pipe would make the program wait for us to read.
    with tempfile.TemporaryFile() as log:
        try:
            ended = _run(argv, env, log, timeout)
        except OSError as error:
            message = f"cannot run {argv[0]}: {error.strerror}"
            return ProgramRun(argv, env, failure=_failure("error", message))
        log.seek(max(0, log.seek(0, os.SEEK_END) - MAX_OUTPUT))
        output = log.read().decode(errors="replace")
    run = ProgramRun(argv, env, ended.status, _abridged(output))
    if ended.timed_out:
        message = f"{argv[0]} ran past the limit of {timeout:g} s (--timeout)"
        return replace(run, failure=_failure("timeout", message, output))
    rows: list[ProgramRow] = []
    failure = None
    try:
        rows = [_checked(row) for row in _rows(command, output, ended)]
    except Exception as error:
        failure = _failure("error", describe_failure(error).message, output)
    # nccl-tests exits with an error after a wrong result, which says more than the status does.
    if ended.status and not any(row.wrong for row in rows):
        kind: FailureKind = "crash" if ended.status < 0 else "error"
        failure = _failure(kind, f"{argv[0]} {describe_exit(ended.status)}", output)
    if failure:
        return replace(run, failure=failure)
    if command.parse is not None:
        return replace(run, rows=rows)
    return replace(run, rows=rows, cpu=ended.cpu / (ended.seconds - ended.lost), lost=ended.lost)


def _failure(kind: FailureKind, message: str, output: str = "") -> Failure:
    ending, detail = last_words(output)
    return Failure(kind, message + ending, detail)


def _run(argv: list[str], env: dict[str, str], log: IO[bytes], timeout: float) -> _Exit:
    environment = {**os.environ, **env}
    program = argv[0] if os.sep in argv[0] else shutil.which(argv[0], path=environment.get("PATH"))
    if program is None:
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), argv[0])
    start = time.perf_counter()
    # posix_spawn: forking a worker that holds a framework would be timed as part of the program.
    pid = os.posix_spawn(
        program,
        argv,
        environment,
        file_actions=[(os.POSIX_SPAWN_DUP2, log.fileno(), stream) for stream in (1, 2)],
        setpgroup=0,
        setsigdef=(signal.SIGPIPE, signal.SIGXFSZ, signal.SIGTERM),
    )
    expired = threading.Event()

    def expire() -> None:
        expired.set()
        end_group(pid)

    alarm = threading.Timer(timeout, expire)
    alarm.start()
    if hasattr(os, "waitid"):  # leaves it unreaped, so that its wait for a core can be read
        os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
    seconds, stat = time.perf_counter() - start, read_schedstat(f"/proc/{pid}/schedstat")
    _, status, usage = os.wait4(pid, 0)
    seconds = seconds if stat else time.perf_counter() - start
    alarm.cancel()
    timed_out = expired.is_set()
    end_group(pid)
    status = os.waitstatus_to_exitcode(status)
    cpu = usage.ru_utime + usage.ru_stime
    waited = stat[1] if stat and stat[1] >= WAKE_UP * stat[2] else 0
    return _Exit(status, seconds, cpu, max(0.0, min(waited / 1e9, seconds - cpu)), timed_out)


def _abridged(output: str) -> str:
    if len(output) <= MAX_KEPT:
        return output
    half = MAX_KEPT // 2
    return f"{output[:half]}\n[{len(output) - MAX_KEPT} characters left out]\n{output[-half:]}"


def _rows(command: Command, output: str, ended: _Exit) -> Iterator[Row]:
    if command.parse is None:
        yield Row(ended.seconds)
    elif isinstance(command.parse, str):
        for row in _matches(re.compile(command.parse, re.MULTILINE), output):
            yield replace(row, seconds=row.seconds * _scale(command))
    else:
        parsed = command.parse(output)
        for item in parsed if isinstance(parsed, Iterable) else [parsed]:
            yield item if isinstance(item, Row) else Row(float(item) * _scale(command))


def _scale(command: Command) -> float:
    if command.unit is None:
        raise InputError("parse gave a plain number: give the Command a unit=, or return ct.Row")
    return SECONDS_PER[command.unit]


def _matches(pattern: re.Pattern[str], output: str) -> Iterator[Row]:
    """A group named after an axis says which point the time belongs to."""
    named = pattern.groupindex
    group = named.get("time") or min({*range(1, pattern.groups + 1)} - {*named.values()})
    for match in pattern.finditer(output):
        try:
            value = float(match[group])
        except (TypeError, ValueError):
            raise InputError(f"the pattern found {match[group]!r}, which is no number") from None
        at = {name: typed(text) for name, text in match.groupdict().items() if text}
        at.pop("time", None)
        yield Row(value, at=at)


def _checked(row: Row) -> ProgramRow:
    seconds = float(row.seconds)
    if not row.wrong and not 0 <= seconds < math.inf:
        raise InputError(f"the output gives a time of {seconds:g} s")
    return ProgramRow(
        seconds,
        at={name: plain(value) for name, value in row.at.items()},
        figures={str(name): plain(value) for name, value in row.figures.items()},
        wrong=str(row.wrong) if row.wrong else None,
        ignored=str(row.ignored) if row.ignored else None,
    )
