"""How any run ends: its report, its file and the exit status."""

import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ...engine.analysis.compare import ABReport, Comparison
from ...engine.analysis.limits import CODE
from ...engine.analysis.report import Report
from ...engine.errors import InputError
from ...engine.probe.exits import describe_exit
from ...engine.run.feed import Feed
from ...engine.secrets import MASK
from ...engine.session.events import Launched
from ..charset import needs_ascii
from ..document import compared
from ..document.findings import breaches
from ..document.names import every_point
from ..document.reports import comment
from ..exports.json import comparison_data, dumps
from ..exports.markdown import as_markdown
from ..exports.text import short_report, text_report
from ..rescue import rescue
from .streams import Status, emit, print_tables, tell, text_width


def print_report(report: Report, ascii: bool, full: bool = False) -> None:
    write = text_report if full else short_report
    emit(write(report, text_width(), ascii or needs_ascii(sys.stdout)))


def print_comparison(
    found: Comparison, format: str, ascii: bool, report: Report | None = None
) -> None:
    """`report` is of a run that measured both."""
    if format == "json":
        emit(dumps(comparison_data(found)))
    elif format == "md":
        emit(as_markdown(comment(found, report)))
    else:
        print_tables(compared.comparison(found), ascii)


@contextmanager
def keeping(feed: Feed, ascii: bool) -> Iterator[None]:
    """Saves the session elsewhere if its own disk refused it, and says last where it is."""
    kept = _keep(feed)
    try:
        yield
    finally:
        for line in kept:
            tell(line, ascii)


def _keep(feed: Feed) -> list[str]:
    error = feed.save_error  # a rescue clears it
    if feed.error and not (error and feed.session.study):
        return []
    if not error:
        return [f"Saved to {feed.path}", *_next_step(feed, feed.path)]
    if path := rescue(feed):
        return [f"costtui: {error}", f"Saved to {path} instead", *_next_step(feed, path)]
    return [f"costtui: {error}; the session could not be saved anywhere else either"]


def _next_step(feed: Feed, path: Path | None) -> list[str]:
    spec = feed.session.spec
    if spec.watch and spec.program and not (spec.ab or spec.tune or spec.watch.tuned):
        step = ["--step", spec.watch.step] if spec.watch.step else []
        argv = next((e.argv for e in reversed(feed.session.events) if isinstance(e, Launched)), ())
        command = shlex.join(["costtui", "tune", *step, "--", *argv])
        return [f"To try remedies: {command}"] * (_measured(feed.report()) and MASK not in command)
    if feed.report().status == "complete" or spec.watch or spec.ab or spec.attach:
        return []
    return [f"To finish it: costtui resume {shlex.quote(str(path))}"]


def exit_status(feed: Feed, fail_on: Sequence[str]) -> int:
    """A job's own, which is negative for a signal, unless it succeeded and a gate did not."""
    if not ((job := feed.job) and job.script):
        return own_status(feed, fail_on)
    if feed.error:
        tell(f"costtui: {feed.error}")
    if job.status:
        tell(f"costtui: the script {describe_exit(job.status)}")
        return job.status
    return _gate(feed.report(), fail_on)


def own_status(feed: Feed, fail_on: Sequence[str]) -> int:
    if feed.error:
        raise InputError(feed.error)
    report = feed.report()
    if report.status == "interrupted":
        return Status.INTERRUPTED
    if feed.save_error:  # `keeping` has said so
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
    return bool(report.sampled) or any(p.cost for p in every_point(report))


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
    found = breaches(report)
    for breach in found:
        tell(f"costtui: {CODE}: {breach.text}")
    return bool(found)


def conclude_ab(run: Feed, format: str, gates: Sequence[str], ascii: bool, full: bool) -> Status:
    if run.error:
        raise InputError(run.error)
    with keeping(run, ascii):
        report = run.report()
        assert isinstance(report, ABReport)
        found = report.comparison
        if found and format == "text":
            print_report(report, ascii, full)
        elif found:
            print_comparison(found, format, ascii, report)
    if report.status == "interrupted":
        return Status.INTERRUPTED
    over = over_limit(report)
    if found is None or found.empty:
        tell(f"costtui: nothing could be compared: {report.why_not_compared}")
        return Status.NOTHING_MEASURED
    if gate_failed(found, gates) or over:
        return Status.MATCHED
    if gates and report.status != "complete":
        tell("costtui: the run was stopped before its verdicts were clear, so it does not pass")
        return Status.MATCHED
    return Status.BAD_INPUT if run.save_error else Status.DONE


def gate_failed(found: Comparison, gates: Sequence[str]) -> bool:
    """Says why, in one line."""
    if why := compared.why_failed(found, gates):
        tell(f"costtui: --fail-on {','.join(gates)} matched {why}")
    elif why := compared.why_incomplete(found) * bool(gates):
        tell(f"costtui: the gate does not pass, since {why}")
    return bool(why)
