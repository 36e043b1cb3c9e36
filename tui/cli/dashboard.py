"""Opening the dashboard, and what stays on the terminal once it closes."""

from __future__ import annotations

from collections.abc import Sequence
from operator import attrgetter
from typing import TYPE_CHECKING

from ..app.launch import launch
from .streams import Status, print_tables, tell

if TYPE_CHECKING:
    from ...engine.analysis.report import Report
    from ...engine.run.feed import Feed
    from ...engine.run.run import Run

LAST_LINES = 40  # of a job's output, which often end with its result or a traceback


def run_on_dashboard(run: Run, ascii: bool, stop_on_hangup: bool, fail_on: Sequence[str]) -> int:
    from .ending import exit_status

    if not run.job:  # it can load while the screen does
        run.start()
    outcome = launch(
        run, ascii=ascii, stop_on_hangup=stop_on_hangup, start=run if run.job else None
    )
    last = _leave_behind(outcome.feed, ascii) or _leave_behind(run, ascii) or run
    return (
        Status.INTERRUPTED if outcome.interrupted and not last.job else exit_status(last, fail_on)
    )


def trials_on_dashboard(run: Run, ascii: bool, stop_on_hangup: bool) -> Run:
    """Gives the run that was shown last, if it was run again from there."""
    from ...engine.run.run import Run

    run.start()
    last = launch(run, ascii=ascii, stop_on_hangup=stop_on_hangup).feed
    asked = attrgetter("session.spec.ab", "session.spec.tune")
    return last if isinstance(last, Run) and asked(last) == asked(run) else run


def show_dashboard(
    feed: Feed | None, ascii: bool, stop_on_hangup: bool = False, against: Report | None = None
) -> int:
    """With no feed, the picker."""
    outcome = launch(feed, ascii=ascii, against=against, stop_on_hangup=stop_on_hangup)
    run = _leave_behind(outcome.feed, ascii)
    if run and run.job and run.job.status is not None:
        return run.job.status
    if outcome.interrupted:
        return Status.INTERRUPTED
    return Status.BAD_INPUT if run and run.save_error else Status.DONE


def _leave_behind(feed: Feed | None, ascii: bool) -> Run | None:
    """The screen vanishes on exit, so print a run's fits and where it is. Gives the run, if any."""
    if feed is None:
        return None
    from ...engine.run.run import Run
    from ..document import course
    from ..document.scaling import fits
    from ..document.steps import headline_run, phases
    from .ending import keeping, print_report

    if not isinstance(feed, Run):
        return None
    if feed.job and feed.terminal:
        from ..app.console import Console

        (console := Console(feed.terminal)).catch_up()
        for row in console.rows(with_cursor=False)[-LAST_LINES:]:
            tell(row.plain, ascii)
    with keeping(feed, ascii):
        report = feed.report()
        runs = filter(None, (headline_run(report, at) for at in range(len(report.series))))
        own = [*course.attached(report), *course.of_runs(report)]
        if report.tried:
            print_report(report, ascii)
        elif tables := [
            *filter(None, [*own, *(phases(report, run) for run in runs), fits(report)])
        ]:
            print_tables(tables, ascii)
        for line in report.remarks if report.watched else ():
            tell(line, ascii)
    return feed
