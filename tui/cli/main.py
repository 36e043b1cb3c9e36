"""The `costtui` command: its subcommands, and what becomes of their errors."""

import gc
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from ...engine.errors import InputError
from . import about, files, jobs, measure, tune
from .arguments import Ascii, StopOnHangup
from .streams import Status, has_terminal, leave, tell

app = typer.Typer(
    name="costtui",
    help="Time code at several sizes and fit time = fixed + marginal x work, live.\n\n"
    "With no command, opens a picker of this folder's scripts and functions, and the presets.",
    epilog="Exit status: 0 done, 1 --fail-on or --limit matched, 2 bad usage or input, "
    "3 nothing could be measured, 130 interrupted.",
    rich_markup_mode=None,  # plain help: rich's would take longer to import than all the rest
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command("run")(measure.run)
app.command("watch")(measure.watch)
app.command("tune")(tune.tune)
app.command("inspect")(jobs.inspect)
app.command("attach")(jobs.attach)
app.command("open")(files.open_file)
app.command("report")(files.report)
app.command("predict")(files.predict)
app.command("plan")(files.plan)
app.command("compare")(files.compare)
app.command("ab")(measure.ab)
app.command("resume")(measure.resume)
app.command("list")(about.list_presets)
app.command("new")(about.new)
app.command("doctor")(about.doctor)
app.command("schema")(about.schema)


@app.callback(invoke_without_command=True)
def picker(
    context: typer.Context,
    ascii: Ascii = False,
    stop_on_hangup: StopOnHangup = False,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    if version:
        about.version()
        raise typer.Exit
    if context.invoked_subcommand:
        if ascii or stop_on_hangup:
            raise InputError(
                f"put options after the command: costtui {context.invoked_subcommand} ..."
            )
    elif has_terminal():
        from .dashboard import show_dashboard

        raise typer.Exit(show_dashboard(None, ascii, stop_on_hangup))
    else:
        tell("The picker needs a terminal. Start one of these with `costtui run NAME`.")
        about.list_presets(ascii=ascii)


def invoke(arguments: Sequence[str]) -> int:
    """Runs one command line and gives its exit status, which is negative for a job's signal."""
    words, program = list(arguments), None
    if words[:1] in (["run"], ["watch"], ["ab"], ["tune"]) and "--" in words:
        # The parser would drop the `--`, and with it the difference between a target and a program.
        split = words.index("--")
        words, program = words[:split], tuple(words[split + 1 :])
    try:
        return int(app(words, prog_name="costtui", standalone_mode=False, obj=program) or 0)
    except InputError as error:
        tell(f"costtui: {error}")
    except OSError as error:
        tell(f"costtui: {error.filename or 'input or output'}: {error.strerror or error}")
    except typer.TyperException as error:
        command = getattr(getattr(error, "ctx", None), "command_path", "costtui")
        tell(f"costtui: {error.format_message().rstrip('.')}. See `{command} --help`.")
    return Status.BAD_INPUT


def main() -> None:
    gc.set_threshold(20_000)  # imports make many objects, and no garbage
    if sys.argv[1:2] in (["report"], ["predict"], ["plan"], ["compare"], ["list"]):
        gc.disable()  # they soon end, and would spend half of a large file's time collecting
    leave(invoke(sys.argv[1:]))
