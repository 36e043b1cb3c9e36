"""Runs the app, and sees its run to a saved end whatever becomes of the terminal."""

from __future__ import annotations

import contextlib
import gc
import os
import signal
import sys
import time
import traceback
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ...engine.run.watch.signals import HARMLESS, PASSED_ON, handling
from ..charset import needs_ascii

if TYPE_CHECKING:
    from ...engine.analysis.report import Report
    from ...engine.run.feed import Feed
    from ...engine.run.run import Run
    from .application import Signals

POLL_SECONDS = 0.1
# Drawing a frame makes thousands of objects. With Python's default thresholds, every few keys
# would wait a tenth of a second for a full collection.
GC_THRESHOLDS = (5000, 2, 200)
# A key takes dozens of turns of the event loop, and while a report is being computed each turn
# waits this long for the GIL. Python's default is 5 ms.
SWITCH_SECONDS = 0.0005


@dataclass(frozen=True)
class Outcome:
    feed: Feed | None  # the last one shown
    interrupted: bool


def launch(
    feed: Feed | None,
    *,
    ascii: bool = False,
    against: Report | None = None,
    stop_on_hangup: bool = False,
    start: Run | None = None,
) -> Outcome:
    """Shows `feed`, or the picker, until the user quits. Any run has ended when this returns.

    `start` is started once its signals can be handled.
    """
    wanted = {
        # The Kitty keyboard protocol upsets some input methods, and would stay on after a stall.
        "TEXTUAL_DISABLE_KITTY_KEY": "1",
        # This paces only the passes of layout, since frames are sent when those have ended.
        "TEXTUAL_FPS": "500",
        "ESCDELAY": "50",  # ms of silence that tell Esc from an escape sequence
    }
    added = {name: value for name, value in wanted.items() if name not in os.environ}
    os.environ.update(added)
    for stale in ("COLUMNS", "LINES"):  # Textual prefers them to the terminal's real size
        os.environ.pop(stale, None)
    gc.disable()  # imports make no garbage, and looking for it delays the first frame by a tenth
    from .application import Application

    for name in added:  # Textual has read them, and a script must not inherit them
        del os.environ[name]
    if feed:
        from . import dashboard  # noqa: F401 (so that its imports are frozen too)
    gc.freeze()
    gc.set_threshold(*GC_THRESHOLDS)
    gc.enable()
    sys.setswitchinterval(SWITCH_SECONDS)
    ascii = ascii or not _takes_unicode()
    app = Application(feed, ascii=ascii, against=against, stop_on_hangup=stop_on_hangup)
    signals = app.signals
    with _catching(signals, app.runs):
        if start:
            start.start()
        app.run()
        if signals.hung_up or (app.output and app.output.gone.is_set()):
            _detach_from_terminal()
        if app.failure:
            traceback.print_exception(app.failure)
            if any(run.live for run in app.runs):
                _tell("the screen failed. The run goes on without it: ctrl+c stops and saves it.")
        unattended = bool(app.failure) or (signals.hung_up and not stop_on_hangup)
        for run in app.runs:
            _wait_for_end(run, signals, unattended)
            if run.save_error and run is not app.feed:  # the caller saves the one last shown
                _rescue(run)
    if app.failure and not app.runs:
        raise SystemExit(1)
    return Outcome(app.feed, signals.interrupted)


def _takes_unicode() -> bool:
    return not needs_ascii(sys.stderr) and os.environ.get("TERM") not in ("linux", "vt100", "vt220")


@contextlib.contextmanager
def _catching(signals: Signals, runs: list[Run]) -> Iterator[None]:
    """A hang-up is of our terminal, and not of the job's."""

    def note(number: int) -> None:
        job = runs[-1].job if runs else None
        if number == signal.SIGHUP:
            signals.hung_up = True
        elif job and (job.awaited or (runs[-1].live and not job.script)):
            job.relay.pass_on(number)
        else:
            signals.interrupted = True

    before = {number: signal.getsignal(number) for number in (signal.SIGTSTP, signal.SIGCONT)}
    with handling(PASSED_ON - HARMLESS, note):
        try:
            yield
        finally:
            for number, handler in before.items():  # which Textual has replaced
                signal.signal(number, handler)
    if signals.hung_up:  # the shell may forward a second SIGHUP at any later time
        signal.signal(signal.SIGHUP, signal.SIG_IGN)


def _detach_from_terminal() -> None:
    """Anything printed from here on would block or fail."""
    null = os.open(os.devnull, os.O_RDWR)
    for descriptor in (0, 1, 2):
        os.dup2(null, descriptor)
    os.close(null)


def _wait_for_end(run: Run, signals: Signals, unattended: bool) -> None:
    if unattended:
        run.pause(False)  # with no screen, a paused run would never end
    elif not signals.interrupted and not (run.job and run.job.status is not None):
        run.stop()
    while not (signals.interrupted or run.wait(POLL_SECONDS)):
        pass
    if run.live:
        run.interrupt()
    run.wait()
    while run.job and run.job.awaited:
        time.sleep(POLL_SECONDS)


def _rescue(run: Run) -> None:
    from ..rescue import rescue

    if path := rescue(run):
        _tell(f"an earlier run could not be saved where it belonged, and is at {path}")
    else:
        _tell(f"an earlier run could not be saved anywhere: {run.save_error}")


def _tell(message: str) -> None:
    print(f"costtui: {message}", file=sys.stderr)
