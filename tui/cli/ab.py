"""The `ab` command."""

import shlex
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from ...engine.errors import InputError
from . import measure
from .arguments import (
    Ascii,
    Full,
    InPlace,
    Limits,
    MaxTime,
    Overwrite,
    Plain,
    Python,
    StopOnHangup,
    check_choice,
    flag,
    option,
)
from .compare import COMPARE_FORMATS, Format, Gates, Threshold, gate_failed, print_comparison
from .streams import Status, has_terminal, tell

if TYPE_CHECKING:
    from ...engine.run.run import Run

Rev = Annotated[
    str | None, option("--rev", "REV", "A is this git revision; B is the working tree.")
]
PythonA = Annotated[str | None, option("--python-a", "PATH", "A runs in this interpreter.")]
EnvA = Annotated[list[str] | None, option("--env-a", "NAME=VALUE", "Set this for A. Repeatable.")]
Pairs = Annotated[int, option("--processes", "N", "The least number of pairs of fresh processes.")]
Precision = Annotated[
    str | None, option("--precision", "PERCENT", "Go on until both ratios are this sure.")
]


def ab(
    context: typer.Context,
    target: measure.Target = None,
    rev: Rev = None,
    python_a: PythonA = None,
    env_a: EnvA = None,
    threshold: Threshold = "5",
    fail_on: Gates = None,
    format: Format = "text",
    limits: Limits = None,
    settings: measure.Settings = None,
    only: measure.Only = None,
    quick: Annotated[bool, flag("--quick", "A short, rough run.")] = False,
    at: measure.At = None,
    output: measure.Output = None,
    overwrite: Overwrite = False,
    device: measure.Device = None,
    python: Python = None,
    cold: Annotated[bool, flag("--cold", "Flush caches before each call.")] = False,
    processes: Pairs = 3,
    no_trace: Annotated[bool, flag("--no-trace", "Timing alone: no lines or memory.")] = False,
    include: measure.Include = None,
    precision: Precision = None,
    max_time: MaxTime = None,
    timeout: measure.Timeout = None,
    parse: measure.Parse = None,
    unit: measure.ParsedUnit = None,
    in_place: InPlace = False,
    plain: Plain = False,
    full: Full = False,
    ascii: Ascii = False,
    stop_on_hangup: StopOnHangup = False,
) -> None:
    """Measure two versions in turns, and say what changed.

    \b
      costtui ab study.py --rev main --fail-on slower
      costtui ab study.py --python-a ../old-venv
      costtui ab study.py --env-a OMP_NUM_THREADS=1
    """
    from msgspec.structs import replace

    from ...engine.run.ab.source import ABSource
    from ...engine.run.run import make_spec
    from ..request import baseline, gates, run_options

    check_choice("--format", format, COMPARE_FORMATS)
    verdicts = gates(fail_on or ())
    program = measure.checked_program(target, context.obj, parse, unit)
    options = run_options(
        quick=quick,
        settings=measure.parsed_settings(settings or ()),
        only=only or (),
        at=at,
        device=device,
        timeout=timeout,
        max_time=max_time,
        precision=precision,
        python=python,
        cold=cold,
        processes=processes,
        no_trace=no_trace,
        include=include or (),
        limits=limits or (),
        in_place=in_place,
    )
    spec = make_spec(shlex.join(program.argv) if program else target or "", options, program)
    side_a = baseline(rev, python_a, _variables(env_a or ()), threshold)
    run = measure.trial_run(replace(spec, ab=side_a), output, overwrite, ABSource)
    if plain or full or format != "text" or not has_terminal():
        from .plain import narrate

        narrate(run, ascii, stop_on_hangup)
    else:
        run = _on_dashboard(run, ascii, stop_on_hangup)
    raise typer.Exit(_conclude(run, format, verdicts, ascii, full))


def _variables(texts: Sequence[str]) -> dict[str, str]:
    for text in texts:
        if "=" not in text[1:]:
            raise InputError(f"--env-a takes NAME=VALUE, such as OMP_NUM_THREADS=1, not {text!r}")
    return {name: value for name, _, value in (text.partition("=") for text in texts)}


def _on_dashboard(run: "Run", ascii: bool, stop_on_hangup: bool) -> "Run":
    """Gives the run that was shown last, if it was run again from there."""
    from ...engine.run.run import Run
    from ..app.launch import launch

    run.start()
    last = launch(run, ascii=ascii, stop_on_hangup=stop_on_hangup).feed
    return last if isinstance(last, Run) and last.session.spec.ab == run.session.spec.ab else run


def _conclude(run: "Run", format: str, gates: Sequence[str], ascii: bool, full: bool) -> Status:
    from ...engine.analysis.compare import ABReport
    from .ending import keep_session, over_limit, print_report

    if run.error:
        raise InputError(run.error)
    kept, report = keep_session(run), run.report()
    assert isinstance(report, ABReport)
    found = report.comparison
    try:
        if found and format == "text":
            print_report(report, ascii, full)
        elif found:
            print_comparison(found, format, ascii, report)
    finally:
        for line in kept:
            tell(line, ascii)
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
