"""`ct.tune`: remedies tried on a function or a script, for a notebook or a test."""

import inspect
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from .api import PathLike, Results, _finish, _texts
from .engine.errors import InputError
from .engine.run.run import Run, source_of
from .engine.session.spec import Options, Program
from .tui.request import duration, tune_spec


def tune(
    target: Callable[..., Any] | PathLike | Sequence[PathLike],
    *,
    set: Mapping[str, object] | None = None,
    only: str | Iterable[str] = (),
    skip: str | Iterable[str] = (),
    exact: bool = False,
    memory: float | str | None = None,
    max_time: float | None = None,
    patch: PathLike | None = None,
    step: str | None = None,
    python: PathLike | None = None,
    output: PathLike | None = None,
    overwrite: bool = False,
    in_place: bool = False,
    progress: bool = True,
) -> Results:
    """Try remedies on a function, on `file.py:function`, or on a command such as
    `["python", "train.py"]`. The result is in `report.tune`.

    The keywords are the options of `costtui tune`. Bad input raises InputError.
    """
    name, program = "", None
    if isinstance(target, str | os.PathLike):
        name = os.fspath(target)
    elif isinstance(target, Sequence) and target:
        program = Program(argv=tuple(map(str, target)))
    else:
        name = _in_its_file(target)
    options = Options(
        settings={axis: ",".join(_texts(values)) for axis, values in (set or {}).items()},
        max_time=duration("--max-time", max_time),
        python=None if python is None else os.fspath(python),
        in_place=in_place,
    )
    file = None if patch is None else os.fspath(patch)
    spec = tune_spec(name, program, options, step, _texts(only), _texts(skip), exact, memory, file)
    source = partial(source_of(spec), overwrite=overwrite)
    running = Run(spec, None if output is None else Path(output), overwrite, source)
    path = _finish(running, progress)
    report = Results(running)
    report.path = path
    return report


def _in_its_file(target: Any) -> str:
    function = inspect.unwrap(getattr(target, "_function", target))  # of a study's case
    if not inspect.isfunction(function):
        raise InputError(f"{target!r} is not a function, a file or a command")
    file = Path(function.__code__.co_filename)
    if not (function.__qualname__.isidentifier() and file.is_file()):
        raise InputError(
            f"tune patches files, and {function.__name__} is not at the top level of one: "
            "in a notebook, save its cell with %%writefile"
        )
    return f"{file.absolute()}:{function.__name__}"
