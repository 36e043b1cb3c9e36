"""The commands that measure: `run`, `watch`, `ab` and `resume`."""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ...engine.errors import InputError
from ..settings import read_settings
from .arguments import (
    COMPARE_FORMATS,
    Ascii,
    At,
    CompareFormat,
    FailOn,
    Full,
    Gates,
    InPlace,
    Limits,
    MaxTime,
    Overwrite,
    Plain,
    Python,
    StopOnHangup,
    Threshold,
    check_choice,
    flag,
    option,
)
from .run_options import (
    Cold,
    Device,
    EnvA,
    Include,
    Only,
    Output,
    Pairs,
    Parse,
    ParsedUnit,
    Precision,
    Processes,
    PythonA,
    Quick,
    RatioPrecision,
    Rev,
    Settings,
    StepFunction,
    Target,
    Timeout,
    checked_codes,
    checked_program,
    parsed_variables,
)
from .streams import has_terminal, is_terminal, tell

if TYPE_CHECKING:
    from ...engine.run.run import Run
    from ...engine.run.source import EventSource
    from ...engine.session.spec import Spec


def run(
    context: typer.Context,
    target: Target = None,
    settings: Settings = None,
    only: Only = None,
    quick: Quick = False,
    at: At = None,
    output: Output = None,
    overwrite: Overwrite = False,
    device: Device = None,
    python: Python = None,
    cold: Cold = False,
    processes: Processes = 1,
    no_trace: Annotated[bool, flag("--no-trace", "Timing alone: no inspection pass.")] = False,
    full_grid: Annotated[bool, flag("--full-grid", "Measure every point of a large grid.")] = False,
    include: Include = None,
    precision: Precision = None,
    max_time: MaxTime = None,
    timeout: Timeout = None,
    parse: Parse = None,
    unit: ParsedUnit = None,
    fail_on: FailOn = None,
    limits: Limits = None,
    plain: Plain = False,
    full: Full = False,
    ascii: Ascii = False,
    stop_on_hangup: StopOnHangup = False,
) -> None:
    """Measure a preset, a study, a function or a program.

    \b
      costtui run numpy-basics
      costtui run model.py:step --set batch=1..256 --at 32
      costtui run --set n=1K..1M -- ./bench --size {n}
    """
    from ...engine.run.run import Run, make_spec
    from ..request import run_options

    codes = checked_codes(fail_on)
    program = checked_program(target, context.obj, parse, unit)
    options = run_options(
        quick=quick,
        settings=read_settings(settings or ()),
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
        full_grid=full_grid,
        include=include or (),
        limits=limits or (),
    )
    spec = make_spec(target or "", options, program)
    show_run(Run(spec, output, overwrite), codes, plain, ascii, stop_on_hangup, full)


def watch(
    context: typer.Context,
    command: Annotated[
        list[str] | None,
        typer.Argument(metavar="-- COMMAND...", help="What you would type to start the script."),
    ] = None,
    settings: Annotated[
        list[str] | None,
        option(
            "--set", "AXIS=VALUES", "Run it for each value, put in place of {AXIS}. Repeatable."
        ),
    ] = None,
    steps: Annotated[
        int | None, option("--steps", "N", "End it after N steady steps. Default with --set: 30.")
    ] = None,
    step: StepFunction = None,
    tuned: Annotated[
        str | None, option("--with", "FILE", "Run it with the best remedies of that tune session.")
    ] = None,
    at: At = None,
    output: Output = None,
    overwrite: Overwrite = False,
    max_time: MaxTime = None,
    fail_on: FailOn = None,
    limits: Limits = None,
    in_place: InPlace = False,
    include: Include = None,
    no_trace: Annotated[bool, flag("--no-trace", "Timing alone: inspect no step.")] = False,
    kernels: Annotated[
        bool, flag("--kernels", "Trace a job's GPU kernels too. That may slow it for good.")
    ] = False,
    plain: Plain = False,
    full: Full = False,
    ascii: Ascii = False,
    stop_on_hangup: Annotated[
        bool, flag("--stop-on-hangup", "If the terminal hangs up, stop watching and save.")
    ] = False,
) -> None:
    """Profile the steps of a training or inference script, without editing it.

    With --set or --steps it is a trial: it is ended early, and changes none of your files.

    \b
      costtui watch -- python train.py --config big.yaml
      costtui watch --set batch=8,16,32 -- python train.py --batch-size {batch}
      costtui watch -- torchrun --nproc-per-node 2 train.py
    """
    from msgspec.structs import replace

    from ...engine.run.run import make_spec
    from ...engine.run.watch.nodes import join_nodes
    from ...engine.run.watch.source import WatchSource
    from ...engine.session.spec import Options, Program, Watch
    from ...engine.units import parse_size
    from ..request import comma_separated, duration, parse_limits

    if command or not context.obj:
        raise InputError(
            "put the script's command after --, as in `costtui watch -- python train.py`"
        )
    if steps is not None and steps < 1:
        raise InputError(f"--steps must be at least 1, not {steps}")
    codes = checked_codes(fail_on)
    options = Options(
        settings=read_settings(settings or ()),
        at=None if at is None else parse_size(at),
        max_time=duration("--max-time", max_time),
        limits=parse_limits(limits or ()),
        in_place=in_place,
        include=tuple(comma_separated(include or ())),
        no_trace=no_trace,
        kernels=kernels,
    )
    spec = make_spec("", options, Program(argv=context.obj))
    spec = replace(spec, watch=Watch(steps=steps, step=step, tuned=tuned))
    _check_script(spec, ())
    is_job = not (steps or options.settings)
    node = join_nodes(context.obj, output, overwrite) if output and is_job else None
    if node and output and node.part:
        from ...engine.run.run import Run
        from .running import run_as_part

        part = Run(spec, node.part, True, partial(WatchSource, plain=True))
        raise typer.Exit(run_as_part(part, output, ascii, stop_on_hangup))
    plainly = plain or full or not has_terminal()
    source = partial(WatchSource, plain=plainly, nodes=node.folder if node else None)
    show_run(trial_run(spec, output, overwrite, source), codes, plain, ascii, stop_on_hangup, full)


def ab(
    context: typer.Context,
    target: Target = None,
    watch: Annotated[bool, flag("--watch", "Compare the steps of the script after --.")] = False,
    step: StepFunction = None,
    rev: Rev = None,
    python_a: PythonA = None,
    env_a: EnvA = None,
    threshold: Threshold = "5",
    fail_on: Gates = None,
    format: CompareFormat = "text",
    limits: Limits = None,
    settings: Settings = None,
    only: Only = None,
    quick: Quick = False,
    at: At = None,
    output: Output = None,
    overwrite: Overwrite = False,
    device: Device = None,
    python: Python = None,
    cold: Cold = False,
    processes: Pairs = 1,
    no_trace: Annotated[bool, flag("--no-trace", "Timing alone: no lines or memory.")] = False,
    include: Include = None,
    precision: RatioPrecision = None,
    max_time: MaxTime = None,
    timeout: Timeout = None,
    parse: Parse = None,
    unit: ParsedUnit = None,
    in_place: InPlace = False,
    plain: Plain = False,
    full: Full = False,
    ascii: Ascii = False,
    stop_on_hangup: StopOnHangup = False,
) -> None:
    """Measure two versions in turns, and say what changed.

    \b
      costtui ab study.py --rev main --fail-on slower
      costtui ab --watch --rev main -- python train.py
      costtui ab study.py --python-a ../old-venv
      costtui ab study.py --env-a OMP_NUM_THREADS=1
    """
    from msgspec.structs import replace

    from ...engine.run.run import make_spec, source_of
    from ...engine.session.spec import Watch
    from ..request import baseline, gates, run_options
    from .ending import conclude_ab
    from .running import narrated

    check_choice("--format", format, COMPARE_FORMATS)
    verdicts = gates(fail_on or ())
    program = checked_program(target, context.obj, parse, unit)
    options = run_options(
        quick=quick,
        settings=read_settings(settings or ()),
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
    spec = make_spec(target or "", options, program)
    side_a = baseline(rev, python_a, parsed_variables(env_a or ()), threshold)
    spec = replace(spec, ab=side_a, watch=Watch(step=step) if watch else None)
    if watch:
        names = "--only", "--device", "--python", "--cold", "--parse"
        _check_script(spec, [*compress(names, (only, device, python, cold, parse))])
    elif step:
        raise InputError("--step is for a script: add --watch")
    run = trial_run(spec, output, overwrite, source_of(spec))
    if plain or full or format != "text" or not has_terminal():
        with narrated(run, ascii, stop_on_hangup):
            raise typer.Exit(conclude_ab(run, format, verdicts, ascii, full))
    from .dashboard import trials_on_dashboard

    last = trials_on_dashboard(run, ascii, stop_on_hangup)
    raise typer.Exit(conclude_ab(last, format, verdicts, ascii, full))


def resume(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A session that did not finish.")],
    python: Python = None,
    max_time: MaxTime = None,
    fail_on: FailOn = None,
    plain: Plain = False,
    full: Full = False,
    ascii: Ascii = False,
    stop_on_hangup: StopOnHangup = False,
) -> None:
    """Finish an unfinished run, measuring only what is missing."""
    from ...engine.run.run import Run
    from ..request import duration

    codes = checked_codes(fail_on)
    resumed = Run.resume(file, python, duration("--max-time", max_time))
    show_run(resumed, codes, plain, ascii, stop_on_hangup, full)


def _check_script(spec: "Spec", unused: Sequence[str]) -> None:
    if not spec.program:
        raise InputError("--watch takes a script's command after --, as in `-- python train.py`")
    if unused:
        raise InputError(f"{unused[0]} is not for --watch: the script's own command decides that")
    for limit in spec.options.limits:
        if limit.case.split()[0] != "step":
            raise InputError(f"--limit {limit.case}: a watched script's only case is `step`")


def trial_run(
    spec: "Spec", output: Path | None, overwrite: bool, source: "Callable[..., EventSource]"
) -> "Run":
    """Asks first, where the kernel cannot protect the user's files from a trial."""
    from ...engine.run.isolation.trial import Unprotected
    from ...engine.run.run import Run

    try:
        return Run(spec, output, overwrite, source)
    except Unprotected as unprotected:
        if not (is_terminal(sys.stdin) and is_terminal(sys.stderr)):
            raise
        tell(f"costtui: {unprotected.RISK}. Run it all the same? [y/N] ", end="")
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise InputError("no trial was started") from None
    return Run(spec, output, overwrite, partial(source, agreed=True))


def show_run(
    run: "Run", codes: list[str], plain: bool, ascii: bool, stop_on_hangup: bool, full: bool = False
) -> None:
    if plain or full or not has_terminal():
        from .running import run_plainly

        raise typer.Exit(run_plainly(run, ascii, stop_on_hangup, codes, full))
    from .dashboard import run_on_dashboard

    raise typer.Exit(run_on_dashboard(run, ascii, stop_on_hangup, codes))
