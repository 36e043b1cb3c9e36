"""The `tune` command."""

from functools import partial
from typing import Annotated

import typer

from ..settings import read_settings
from .arguments import (
    COMPARE_FORMATS,
    Ascii,
    CompareFormat,
    Full,
    InPlace,
    MaxTime,
    Plain,
    Python,
    StopOnHangup,
    check_choice,
    flag,
    option,
)
from .measure import trial_run
from .run_options import Output, StepFunction, checked_program
from .streams import emit, has_terminal


def tune(
    context: typer.Context,
    target: Annotated[
        str | None,
        typer.Argument(
            metavar="TARGET | -- COMMAND...", help="file.py:function, or a script after --."
        ),
    ] = None,
    only: Annotated[
        list[str] | None, option("--only", "REMEDY", "Try only this. Repeatable.")
    ] = None,
    skip: Annotated[
        list[str] | None, option("--skip", "REMEDY", "Leave this out. Repeatable.")
    ] = None,
    exact: Annotated[bool, flag("--exact", "Try nothing that lowers precision.")] = False,
    memory: Annotated[
        str | None, option("--memory", "BYTES", "A limit for the peak, such as 24G.")
    ] = None,
    max_time: MaxTime = None,
    patch: Annotated[str | None, option("--patch", "FILE", "Default: SCRIPT.tune.patch.")] = None,
    step: StepFunction = None,
    settings: Annotated[
        list[str] | None, option("--set", "AXIS=VALUE", "A function's argument.")
    ] = None,
    python: Python = None,
    output: Output = None,
    overwrite: Annotated[bool, flag("--overwrite", "Replace the session and the patch.")] = False,
    format: CompareFormat = "text",
    in_place: InPlace = False,
    plain: Plain = False,
    full: Full = False,
    ascii: Ascii = False,
    stop_on_hangup: StopOnHangup = False,
) -> None:
    """Try remedies, keep those that are faster and still right, and write the patch.

    It runs trials, which change none of your files.

    \b
      costtui tune -- python train.py
      costtui tune --exact --memory 24G -- torchrun --nproc-per-node 2 train.py
      costtui tune model.py:step --set batch=32
    """
    from ...engine.run.run import source_of
    from ...engine.session.spec import Options
    from ..exports import render
    from ..request import duration, tune_spec
    from .ending import exit_status, keeping, print_report
    from .running import narrated

    check_choice("--format", format, COMPARE_FORMATS)
    options = Options(
        settings=read_settings(settings or ()),
        max_time=duration("--max-time", max_time),
        python=python,
        in_place=in_place,
    )
    program = checked_program(target, context.obj, None, None)
    spec = tune_spec(
        target or "", program, options, step, only or (), skip or (), exact, memory, patch
    )
    run = trial_run(spec, output, overwrite, partial(source_of(spec), overwrite=overwrite))

    def conclude() -> None:
        with keeping(run, ascii):
            if not run.error and format == "text":
                print_report(run.report(), ascii, full)
            elif not run.error:
                emit(render(run.report(), format))

    if plain or full or format != "text" or not has_terminal():
        with narrated(run, ascii, stop_on_hangup):
            conclude()
    else:
        from .dashboard import trials_on_dashboard

        run = trials_on_dashboard(run, ascii, stop_on_hangup)
        conclude()
    raise typer.Exit(exit_status(run, ()))
