"""Finds the lines of `code/` by the comments at their ends."""

from pathlib import Path
from unittest import mock

from costtui.engine.run import passes
from costtui.engine.run.passes import lines
from tests.run.harness import finish

CODE = Path(__file__).parent / "code"


def run_with_lines(target, **options):
    """That pass alone. It has all the time that it needs, however busy the machine is."""
    with (
        mock.patch.object(passes, "PASSES", [lines.Lines]),
        mock.patch.multiple(lines, LEAST_SECONDS=600, ROUNDS=2, LOOK_SECONDS=(0.04, 0.04)),
    ):
        return finish(target, **options)


def inspect(file, *cases, **options):
    run = run_with_lines(CODE / file, only=cases, **options)
    assert run.error is None, run.report().log
    return run.report()


def named(series):
    """The series' lines by their comments."""
    found = (line for line in series.lines.lines if "  # " in (line.source or ""))
    return {line.source.rpartition("  # ")[2]: line for line in found}


def finding(report, code, case=None):
    return next(e for e in report.findings if e.code == code and case in (None, e.case))
