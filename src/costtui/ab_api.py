"""`ct.ab`: two versions measured in turns, for a test suite or a notebook."""

import os
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from .api import PathLike, Results, _finish, _texts
from .engine.analysis.compare import ABReport
from .engine.declare.study import Study
from .engine.errors import InputError
from .engine.run.ab.source import ABSource
from .engine.run.run import Run, make_spec
from .engine.run.target import home_of
from .tui.document.compared import why_incomplete
from .tui.document.findings import breaches
from .tui.document.names import label
from .tui.exports.json import comparison_data, strict
from .tui.request import baseline, gates, run_options


class ABResults(Results):
    """B's report, with the keys of `compare`'s JSON: `result.comparisons[0].fixed.verdict`.

    `failures` holds one sentence for each reason that `costtui ab` would exit with 1.
    """

    def __init__(self, run: Run, fail_on: list[str]) -> None:
        report = run.report()
        assert isinstance(report, ABReport)
        if report.comparison is None or report.comparison.empty:
            raise InputError(f"nothing could be compared: {report.why_not_compared}")
        self._comparison = found = report.comparison
        super().__init__(run)
        self.failures = [
            *(
                f"{label(pair.a)} {why}"
                for pair, reasons in found.failing(fail_on)
                for why in reasons
            ),
            *(one.text for one in breaches(report)),
        ]
        if fail_on and found.lost:
            self.failures.append(why_incomplete(found))
        if fail_on and report.status != "complete":
            self.failures.append(f"the run was {report.status} before its verdicts were clear")

    def to_dict(self) -> dict[str, Any]:
        changes: dict[str, Any] = strict(comparison_data(self._comparison))
        return super().to_dict() | changes


def ab(
    target: Study | PathLike,
    *,
    rev: str | None = None,
    python_a: PathLike | None = None,
    env_a: Mapping[str, object] | None = None,
    threshold: float = 5,
    fail_on: str | Iterable[str] = "slower",
    set: Mapping[str, object] | None = None,
    only: str | Iterable[str] = (),
    quick: bool = False,
    at: float | str | None = None,
    output: PathLike | None = None,
    overwrite: bool = False,
    device: str | None = None,
    python: PathLike | None = None,
    cold: bool = False,
    processes: int = 1,
    precision: float | None = None,
    max_time: float | None = None,
    timeout: float | None = None,
    no_trace: bool = False,
    include: str | Iterable[str] = (),
    limit: str | Iterable[str] = (),
    in_place: bool = False,
    progress: bool = True,
) -> ABResults:
    """Measure a git revision, an interpreter or an environment (A) in turns with the present one.

    The keywords are the options of `costtui ab`, so `threshold` is in percent. Bad input raises
    InputError, and so does a run in which nothing could be compared.
    """
    if not isinstance(target, Study | str | os.PathLike):
        raise InputError(f"{target!r} is not a ct.Study, a preset's name or a file")
    verdicts = gates(_texts(fail_on))
    variables = {name: str(value) for name, value in (env_a or {}).items()}
    side_a = baseline(rev, None if python_a is None else os.fspath(python_a), variables, threshold)
    options = run_options(
        quick=quick,
        settings={name: ",".join(_texts(values)) for name, values in (set or {}).items()},
        only=_texts(only),
        at=at,
        device=device,
        timeout=timeout,
        max_time=max_time,
        precision=precision,
        python=None if python is None else os.fspath(python),
        cold=cold,
        processes=processes,
        no_trace=no_trace,
        include=_texts(include),
        limits=_texts(limit),
        in_place=in_place,
    )
    named = (_in_its_file(target) or target) if isinstance(target, Study) else os.fspath(target)
    source = partial(ABSource, study=named if isinstance(named, Study) else None)
    spec = replace(make_spec(named, options), ab=side_a)
    running = Run(spec, None if output is None else Path(output), overwrite, source)
    path = _finish(running, progress)
    results = ABResults(running, verdicts)
    results.path = path
    return results


def _in_its_file(study: Study) -> str | None:
    """A pickled study would carry B's code, and B's values of variables, to both sides."""
    file, name = home_of(study)
    return f"{file}:{name}" if name else None
