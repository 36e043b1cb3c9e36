"""How a run ends on the command line: its report, where it was saved, and the exit status."""

import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from ...engine.analysis.limits import CODE
from ...engine.analysis.report import Report
from ...engine.errors import InputError
from ...engine.probe.worker.programs import describe_exit
from ...engine.run.feed import Feed
from ...engine.run.run import Run
from ..document import alerts
from ..exports.text import short_report, text_report
from ..rescue import rescue
from .streams import Status, emit, needs_ascii, tell, text_width


def print_report(report: Report, ascii: bool, full: bool = False) -> None:
    write = text_report if full else short_report
    emit(write(report, text_width(), ascii or needs_ascii(sys.stdout)))


def keep_session(feed: Feed) -> list[str]:
    """Says where the session is, after saving it elsewhere if its own disk refused it."""
    error = feed.save_error  # a rescue clears it
    if feed.error and not (error and feed.session.study):
        return []
    if not error:
        return [f"Saved to {feed.path}", *_next_step(feed, feed.path)]
    if path := rescue(feed):
        return [f"costtui: {error}", f"Saved to {path} instead", *_next_step(feed, path)]
    return [f"costtui: {error}; the session could not be saved anywhere else either"]


def _next_step(feed: Feed, path: Path | None) -> list[str]:
    if feed.report().status == "complete" or feed.session.spec.watch or feed.session.spec.ab:
        return []
    return [f"To finish it: costtui resume {shlex.quote(str(path))}"]


def exit_status(feed: Feed, fail_on: Sequence[str]) -> int:
    """A job's own, which is negative for a signal, unless it succeeded and a gate did not."""
    job = feed.job if isinstance(feed, Run) else None
    if not (job and job.script):
        return _own_status(feed, fail_on)
    if feed.error:
        tell(f"costtui: {feed.error}")
    if job.status:
        tell(f"costtui: the script {describe_exit(job.status)}")
        return job.status
    return _gate(feed.report(), fail_on)


def _own_status(feed: Feed, fail_on: Sequence[str]) -> int:
    if feed.error:
        raise InputError(feed.error)
    report = feed.report()
    if report.status == "interrupted":
        return Status.INTERRUPTED
    if feed.save_error:  # keep_session has said so
        return Status.BAD_INPUT
    # In a sweep, a size that does not fit in memory is a result, like any other failed point.
    for run in report.watched:
        if run.exit_status and not (
            run.out_of_memory and run.size is not None and _measured(report)
        ):
            tell(f"costtui: the script {run.outcome}")
            return run.exit_status
    return _gate(report, fail_on) or (Status.DONE if _measured(report) else Status.NOTHING_MEASURED)


def _measured(report: Report) -> bool:
    return any(point.cost for series in report.series for point in series.points)


def _gate(report: Report, fail_on: Sequence[str]) -> Status:
    if not _measured(report):
        why = next((f". {run.problem}" for run in report.watched if run.problem), "")
        tell(f"costtui: nothing could be measured{why}")
        if report.spec.options.limits:
            return Status.MATCHED
        return Status.NOTHING_MEASURED if fail_on else Status.DONE
    matched = sorted({finding.code for finding in report.findings} & set(fail_on))
    if matched:
        tell(f"costtui: --fail-on matched {', '.join(matched)}")
    return Status.MATCHED if over_limit(report) or matched else Status.DONE


def over_limit(report: Report) -> bool:
    """Says which limits were not kept."""
    breaches = [one for alert in alerts(report) if alert.code == CODE for one in alert.evidence]
    for breach in breaches:
        tell(f"costtui: {CODE}: {breach.text}")
    return bool(breaches)
