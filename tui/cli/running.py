"""A run with no dashboard. Progress goes to standard error, and the report to standard output."""

import os
import shutil
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from functools import partial
from pathlib import Path

from ...engine.run.run import Run
from ...engine.run.watch.runner import POLL
from ...engine.run.watch.script import Job
from ...engine.run.watch.signals import HARMLESS, PASSED_ON, SENDING, handling
from ...engine.session.events import (
    Event,
    Failed,
    Noticed,
    Printed,
    Remark,
    Session,
    StepsFound,
    Tried,
)
from ...engine.session.store import is_running
from ..charset import needs_ascii
from ..document.names import at_size
from ..document.tuned import times
from ..progress import latest_progress, one_row
from ..text import format_label
from .ending import exit_status, keeping, own_status, print_report
from .streams import Status, is_terminal, tell

POLL_SECONDS = 0.25
LOG_SECONDS = (2.0, 60.0)  # lines in a log start this close together, and end this far apart
MOST_PRINTED = 20  # of the user's lines: a print inside a timed call would flood the log
STALL_SECONDS = 5.0  # once an interrupted run is saved, how long an unread terminal may hold us


def run_plainly(
    run: Run, ascii: bool, stop_on_hangup: bool, fail_on: Sequence[str], full: bool = False
) -> int:
    if run.job:
        report, status = partial(_report, run, ascii, full), partial(exit_status, run, fail_on)
        return _run_job(run, run.job, stop_on_hangup, report, status)
    with narrated(run, ascii, stop_on_hangup):
        _report(run, ascii, full)
    return exit_status(run, fail_on)


def run_as_part(run: Run, whole: Path, ascii: bool, stop_on_hangup: bool) -> int:
    """On a node whose steps another one reports, in the session `whole`."""

    assert run.job
    job = run.job

    def conclude() -> None:
        if run.path.exists() and not is_running(whole):
            tell(f"costtui: no node keeps {whole}, so this one's session is {run.path}", ascii)

    def status() -> int:
        return (job.status or Status.DONE) if job.script else own_status(run, ())

    return _run_job(run, job, stop_on_hangup, conclude, status)


def _report(run: Run, ascii: bool, full: bool) -> None:
    with keeping(run, ascii):
        if not run.error:
            print_report(run.report(), ascii, full)


def _run_job(
    run: Run,
    job: Job,
    stop_on_hangup: bool,
    conclude: Callable[[], None],
    status: Callable[[], int],
) -> int:
    """As `time` does, it says nothing until the job has ended, and then only on standard error."""

    def pass_on(number: int) -> None:
        job.relay.pass_on(number)
        if number == signal.SIGHUP and stop_on_hangup:
            run.stop()
        if number == signal.SIGTSTP:  # a shell waits to see us stop
            time.sleep(2 * SENDING)
            with handling(frozenset({number}), pass_on):
                signal.signal(number, signal.SIG_DFL)
                signal.raise_signal(number)

    def leave_if_stalled() -> None:
        while not finished.wait(STALL_SECONDS):
            if job.relay.seen - HARMLESS:
                os._exit(status if (status := job.status or 0) >= 0 else 128 - status)

    finished = threading.Event()
    with handling(PASSED_ON, pass_on), redirect_stdout(sys.stderr):
        run.start()
        while run.live or job.awaited:
            time.sleep(POLL)
        threading.Thread(target=leave_if_stalled, daemon=True).start()
        with suppress(OSError):
            os.lseek(2, 0, os.SEEK_END)  # the job may have opened /dev/stderr anew, and written
        try:
            conclude()
        except Exception as error:  # whatever becomes of the report, the status is the job's
            tell(f"costtui: {error}")
        finally:
            finished.set()
        return status()


@contextmanager
def narrated(run: Run, ascii: bool, stop_on_hangup: bool) -> Iterator[None]:
    """Runs it to its end, with its progress. Signals are handled until the caller has printed."""
    narrator = _Narrator(run.session, ascii)
    finished = threading.Event()

    def leave_if_stalled() -> None:
        run.wait()
        if not finished.wait(STALL_SECONDS):
            os._exit(Status.INTERRUPTED)

    def interrupt(number: int) -> None:
        if number == signal.SIGHUP and not stop_on_hangup:
            return  # unlike SIG_IGN, a handler is not inherited by the programs that are measured
        run.interrupt()
        threading.Thread(target=leave_if_stalled, daemon=True).start()

    with handling(frozenset({signal.SIGINT, signal.SIGTERM, signal.SIGHUP}), interrupt):
        try:
            run.start()
            while not run.wait(POLL_SECONDS):
                narrator.catch_up()
            narrator.catch_up()
            narrator.say(None)
            yield
        finally:
            finished.set()


class _Narrator:
    """Tells of a session's new events. On a terminal, progress rewrites one line."""

    def __init__(self, session: Session, ascii: bool) -> None:
        self._session, self._ascii = session, ascii
        self._seen = len(session.events)
        # A watched script's output is passed through.
        self._watching = bool(session.spec.watch) and not (session.spec.ab or session.spec.tune)
        self._rewrites = is_terminal(sys.stderr) and not self._watching
        self._printed = 0
        self._failures: set[str] = set()
        self._said: set[str] = set()
        self._gap, self._due = LOG_SECONDS[0], 0.0

    def catch_up(self) -> None:
        events = self._session.events[self._seen :]
        self._seen += len(events)
        for event in events:
            if line := self._line(event):
                self.say(line)
        if progress := latest_progress(events):
            self._progress(progress)

    def say(self, line: str | None) -> None:
        """Clears the progress line, and writes `line` in its place."""
        tell(
            "costtui: " * self._watching + line if line else "",
            self._ascii,
            "\r\x1b[K" * self._rewrites,
            "\n" * bool(line),
        )

    def _line(self, event: Event) -> str | None:
        if isinstance(event, Remark):
            return event.text
        if isinstance(event, StepsFound):
            line = f"A step is {event.step}."
            if line in self._said:  # by another rank, or in an earlier run
                return None
            self._said.add(line)
            return line
        if isinstance(event, Noticed) and self._watching:
            return event.message
        if isinstance(event, Tried) and event.verdict != "skipped":
            gain = f" ({times(event.gain.value)}×)" if event.gain else ""
            return f"{event.label}: {event.verdict}{gain}" + f", {event.reason}" * bool(
                event.reason
            )
        if isinstance(event, Printed) and not (self._watching or self._session.spec.tune):
            self._printed += 1
            if self._printed <= MOST_PRINTED:
                return f"| {event.text}"
            return "| (more is in the session's log)" if self._printed == MOST_PRINTED + 1 else None
        if isinstance(event, Failed) and event.kind != "skipped" and self._session.study:
            if event.message in self._failures:  # the report lists every point
                return None
            self._failures.add(event.message)
            series = self._session.study.series[event.series]
            point = at_size(format_label(series.case, series.params), event.size, series.axis)
            return f"{point} failed: {event.message}"
        return None

    def _progress(self, line: str) -> None:
        if self._rewrites:
            columns = shutil.get_terminal_size().columns
            tell(
                one_row(line, columns, self._ascii or needs_ascii(sys.stderr)),
                start="\r",
                end="\x1b[K",
            )
        elif time.monotonic() >= self._due:
            self._due = time.monotonic() + self._gap
            self._gap = min(self._gap * 1.5, LOG_SECONDS[1])
            self.say(line)
