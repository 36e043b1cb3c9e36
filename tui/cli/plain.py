"""A run with no dashboard: progress on standard error, then the report on standard output."""

import os
import shutil
import signal
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout, suppress

from ...engine.run.run import Run
from ...engine.run.watch.runner import POLL
from ...engine.run.watch.script import Job
from ...engine.run.watch.signals import HARMLESS, PASSED_ON, SENDING, handling
from ...engine.session.events import (
    Event,
    Failed,
    Noticed,
    Printed,
    Progress,
    Remark,
    StepsFound,
)
from ...engine.session.session import Session
from ..document import at_size
from ..progress import progress_text
from ..text import format_label
from .ending import exit_status, keep_session, print_report
from .streams import Status, is_terminal, tell

POLL_SECONDS = 0.25
LOG_SECONDS = (2.0, 60.0)  # lines in a log start this close together, and end this far apart
MOST_PRINTED = 20  # of the user's lines: a print inside a timed call would flood the log
STALL_SECONDS = 5.0  # once an interrupted run is saved, how long an unread terminal may hold us


def run_plainly(
    run: Run, ascii: bool, stop_on_hangup: bool, fail_on: Sequence[str], full: bool = False
) -> int:
    if run.job:
        return _run_job(run, run.job, ascii, stop_on_hangup, fail_on, full)
    narrator = _Narrator(run.session, ascii)
    with _signals(run, stop_on_hangup):
        run.start()
        while not run.wait(POLL_SECONDS):
            narrator.catch_up()
        narrator.catch_up()
        narrator.say(None)
        _report(run, ascii, full)
    return exit_status(run, fail_on)


def _report(run: Run, ascii: bool, full: bool) -> None:
    kept = keep_session(run)
    try:
        if not run.error:
            print_report(run.report(), ascii, full)
    finally:
        for line in kept:
            tell(line, ascii)


def _run_job(
    run: Run, job: Job, ascii: bool, stop_on_hangup: bool, fail_on: Sequence[str], full: bool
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
            _report(run, ascii, full)
        except Exception as error:  # whatever becomes of the report, the status is the job's
            tell(f"costtui: {error}")
        finally:
            finished.set()
        return exit_status(run, fail_on)


def narrate(run: Run, ascii: bool, stop_on_hangup: bool) -> None:
    """Runs it to its end with its progress alone, for a caller that prints the result."""
    narrator = _Narrator(run.session, ascii)
    with _signals(run, stop_on_hangup):
        run.start()
        while not run.wait(POLL_SECONDS):
            narrator.catch_up()
        narrator.catch_up()
        narrator.say(None)


@contextmanager
def _signals(run: Run, stop_on_hangup: bool) -> Iterator[None]:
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
            yield
        finally:
            finished.set()


class _Narrator:
    """Tells of a session's new events. On a terminal, progress rewrites one line."""

    def __init__(self, session: Session, ascii: bool) -> None:
        self._session, self._ascii = session, ascii
        self._seen = len(session.events)
        self._watching = session.spec.watch is not None  # the script's output is passed through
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
        latest = next((event for event in reversed(events) if isinstance(event, Progress)), None)
        if latest:
            self._progress(latest)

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
        if isinstance(event, Printed) and not self._watching:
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

    def _progress(self, progress: Progress) -> None:
        line = progress_text(progress)
        if self._rewrites:
            tell(line[: shutil.get_terminal_size().columns - 5], self._ascii, "\r", "\x1b[K")
        elif time.monotonic() >= self._due:
            self._due = time.monotonic() + self._gap
            self._gap = min(self._gap * 1.5, LOG_SECONDS[1])
            self.say(line)
