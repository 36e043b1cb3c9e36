"""`costtui watch`."""

from functools import partial
from typing import Annotated

import typer

from ...engine.errors import InputError
from .arguments import Ascii, FailOn, Full, InPlace, Limits, MaxTime, Overwrite, Plain, flag, option
from .measure import At, Output, checked_codes, parsed_settings, show_run, trial_run
from .streams import has_terminal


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
    step: Annotated[
        str | None, option("--step", "FILE:FUNCTION", "The function that is one step.")
    ] = None,
    at: At = None,
    output: Output = None,
    overwrite: Overwrite = False,
    max_time: MaxTime = None,
    fail_on: FailOn = None,
    limits: Limits = None,
    in_place: InPlace = False,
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
    from ...engine.run.watch.source import WatchSource
    from ...engine.session.spec import Options, Program, Watch
    from ...engine.units import parse_size
    from ..request import duration, parse_limits

    if command or not context.obj:
        raise InputError(
            "put the script's command after --, as in `costtui watch -- python train.py`"
        )
    if steps is not None and steps < 1:
        raise InputError(f"--steps must be at least 1, not {steps}")
    codes = checked_codes(fail_on)
    options = Options(
        settings=parsed_settings(settings or ()),
        at=None if at is None else parse_size(at),
        max_time=duration("--max-time", max_time),
        limits=parse_limits(limits or ()),
        in_place=in_place,
    )
    for limit in options.limits:
        if limit.case.split()[0] != "step":
            raise InputError(f"--limit {limit.case}: a watched script's only case is `step`")
    spec = make_spec("", options, Program(argv=context.obj))
    spec = replace(spec, watch=Watch(steps=steps, step=step))
    source = partial(WatchSource, plain=plain or full or not has_terminal())
    show_run(trial_run(spec, output, overwrite, source), codes, plain, ascii, stop_on_hangup, full)
