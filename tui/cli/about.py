"""The commands for getting started: `list`, `new`, `doctor` and `schema`."""

import json
import shlex
from pathlib import Path
from typing import Annotated

import typer

from ...engine.errors import InputError
from .arguments import (
    TEXT_OR_JSON,
    Ascii,
    Overwrite,
    Python,
    TextOrJson,
    check_choice,
    flag,
    option,
)
from .streams import emit, print_tables

STARTER = '''"""A starter study. Replace these cases with your own code."""

import random

import costtui as ct

study = ct.Study("starter", "Two ways to add up a list, and a transpose")


# Each keyword is an axis. Numbers are the size; strings are variants, the first being the baseline.
# "1K..64K" in place of the list would let costtui choose the sizes.
@study.case(n=ct.Size([16, 256, 1024, 4096, 16384], unit="item"), method=["builtin", "loop"])
def total(n, method):
    values = [random.random() for _ in range(n)]  # set-up is not timed

    def loop():
        result = 0.0
        for value in values:
            result += value
        return result

    # What a case returns is timed. With torch or JAX, costtui waits for the device itself.
    return loop if method == "loop" else lambda: sum(values)


# Work is what a size stands for: here, side x side cells.
@study.case(side=ct.Size([4, 16, 64, 128], work=lambda side: side**2, unit="cell"))
def transpose(side):
    rows = [[random.random()] * side for _ in range(side)]
    return lambda: list(zip(*rows))
'''


def version() -> None:
    from ... import __version__

    emit(f"costtui {__version__}\n")


def list_presets(
    format: TextOrJson = "text",
    ascii: Ascii = False,
) -> None:
    """List the presets, and what each one needs."""
    from ...engine.run.catalogue import presets
    from ..document.blocks import Column, make_table

    check_choice("--format", format, TEXT_OR_JSON)
    found = presets()
    if format == "json":
        keys = ("name", "summary", "available", "reason")
        listed = [{key: getattr(entry, key) for key in keys} for entry in found]
        emit(json.dumps({"presets": listed}, indent=2) + "\n")
        return
    rows = []
    for entry in found:
        rows.append([entry.name, entry.summary])
        if not entry.available:
            rows.append(["", f"Unavailable: {entry.reason}"])
    print_tables([make_table("presets", "Presets", [Column(""), Column("")], rows)], ascii)


def new(
    file: Annotated[Path, typer.Argument(metavar="[FILE]", help="Its name.")] = Path("study.py"),
) -> None:
    """Write a starter study that runs as it is."""
    from ..text import clean

    if file.is_dir():
        file /= "study.py"
    elif file.suffix != ".py":
        file = file.with_name(file.name + ".py")
    try:
        with file.open("x", encoding="utf-8") as stream:
            stream.write(STARTER)
    except FileExistsError:
        raise InputError(f"{file} exists already: give another name") from None
    except OSError as error:
        raise InputError(f"cannot write {file}: {error.strerror}") from None
    emit(clean(f"Wrote {file}. Run it with: costtui run {shlex.quote(str(file))}") + "\n")


def doctor(
    python: Python = None,
    self_test: Annotated[
        bool,
        flag("--self-test", "Measure workloads with known answers. Exit with 1 if one is wrong."),
    ] = False,
    device: Annotated[
        str | None, option("--device", "DEVICE", "For the self-test: cpu, cuda or cuda:N.")
    ] = None,
    quick: Annotated[bool, flag("--quick", "For the self-test: fewer calls, as in a run.")] = False,
    format: Annotated[
        str, option("--format", "FORMAT", "For the self-test: text or json.", TEXT_OR_JSON)
    ] = "text",
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help="Save the self-test, for a bug report."
        ),
    ] = None,
    overwrite: Overwrite = False,
    ascii: Ascii = False,
) -> None:
    """Say what this node offers, and what is wrong with it."""
    from ...engine.run.doctor import examine
    from ..document.blocks import Column, make_table

    check_choice("--format", format, TEXT_OR_JSON)
    if self_test:
        from ...engine.session.spec import Options
        from .self_test import self_test as run

        options = Options(python=python, device=device, quick=quick)
        raise typer.Exit(run(options, format, output, overwrite, ascii))
    given = {
        "--device": device,
        "--quick": quick,
        "--format": format != "text",
        "-o": output,
        "--overwrite": overwrite,
    }
    if needless := next((name for name, value in given.items() if value), None):
        raise InputError(f"{needless} is an option of `costtui doctor --self-test`")
    rows = []
    for check in examine(python):
        rows.append([{True: "ok", False: "FIX", None: ""}[check.ok], check.topic, check.text])
        if check.fix:
            rows.append(["", "", f"Next: {check.fix}"])
    print_tables([make_table("node", "This node", [Column("")] * 3, rows)], ascii)


def schema() -> None:
    """Print the JSON Schema of a saved session."""
    from ...engine.session.schema import json_schema

    emit(json.dumps(json_schema(), indent=2) + "\n")
