"""`ct.run` and `ct.load`: the report of `--format json`, for scripts and notebooks."""

import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from .engine.analysis.plan import Limits, plans
from .engine.analysis.whatif import what_if
from .engine.declare.study import Study
from .engine.errors import InputError
from .engine.probe.worker.loader import study_of_function
from .engine.readers import ReadOptions
from .engine.run.feed import Feed
from .engine.run.follow import open_feed
from .engine.run.run import Run, make_spec
from .engine.run.study_source import StudySource
from .tui.document.findings import breaches
from .tui.exports.html import html_fragment
from .tui.exports.json import FREE_FORM, plans_data, predictions_data, report_data, strict
from .tui.exports.text import short_report, text_report
from .tui.progress import latest_progress, progress_line
from .tui.request import parse_limits, run_options
from .tui.rescue import rescue

PathLike = str | os.PathLike[str]

POLL_SECONDS = 0.2  # an endless wait could not be interrupted in every notebook


class Results:
    """Each key of the JSON report is an attribute: `report.series[0].fit.fixed.value`.

    `path` is the session's file. `print(report)` gives the short text report.
    """

    def __init__(self, feed: Feed) -> None:
        self._feed, self._report = feed, feed.report()
        self.path = feed.path
        vars(self).update(vars(_attributes(self.to_dict())))

    def __getattr__(self, name: str) -> Any:
        keys = ", ".join(key for key in vars(self) if not key.startswith("_"))
        raise AttributeError(f"a report has no {name!r}; it has {keys}")

    def to_dict(self) -> dict[str, Any]:
        """What `costtui report --format json` prints."""
        return report_data(self._report)

    def to_text(self, full: bool = False) -> str:
        """What `costtui report` prints, with or without `--full`."""
        if full:
            return text_report(self._report)
        return short_report(self._report, rest=".to_text(full=True)")

    def predict(self, *sizes: float | str, **axes: float | str) -> list[Any]:
        """What `costtui predict` gives, at these sizes or with each axis at its own."""
        asked = [*map(str, sizes), *(f"{axis}={size}" for axis, size in axes.items())]
        if not asked:
            raise InputError("predict takes a size, as in report.predict(4096)")
        data = predictions_data(what_if(self._report, asked))
        return [*map(_attributes, strict(data["predictions"]))]

    def plan(
        self,
        memory: float | str | None = None,
        latency: float | str | None = None,
        **held: float | str,
    ) -> list[Any]:
        """What `costtui plan` gives. Numbers are bytes and seconds."""
        limits = Limits.parse(*(None if each is None else str(each) for each in (memory, latency)))
        found = plans(self._report, [f"{axis}={size}" for axis, size in held.items()], limits)
        return [*map(_attributes, strict(plans_data(found)["plans"]))]

    def assert_within(self, *limits: str) -> None:
        """Raises AssertionError unless these limits were kept, or else those of the run."""
        __tracebackhide__ = True  # pytest then shows the caller's line
        report = self._feed.held_to(parse_limits(limits), None).report() if limits else self._report
        if not report.spec.options.limits:
            raise InputError("there is no limit to check: give one, such as 'step@32=50ms'")
        if found := breaches(report):
            raise AssertionError("\n".join(each.text for each in found))

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        return html_fragment(self._report)


def _attributes(value: Any, of: str = "") -> Any:
    if isinstance(value, list):
        return [_attributes(item) for item in value]
    if isinstance(value, dict):
        free = FREE_FORM if of != "tune" else ()  # its `best` is no choice of knobs
        fields = {k: item if k in free else _attributes(item, k) for k, item in value.items()}
        return SimpleNamespace(**fields)
    return value


def run(
    target: Study | Callable[..., Any] | PathLike,
    *,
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
    full_grid: bool = False,
    include: str | Iterable[str] = (),
    limit: str | Iterable[str] = (),
    progress: bool = True,
) -> Results:
    """Measure a study, a function, a preset, `file.py` or `file.py:function`, and save the session.

    The keywords are the options of `costtui run`, so `precision` is in percent. `set` maps an
    axis to a list of values or to a range such as "1K..1M". Bad input raises InputError.
    In a terminal or a notebook, one line shows the progress, unless `progress` is false.
    """
    if not (isinstance(target, Study | str | os.PathLike) or callable(target)):
        raise InputError(f"{target!r} is not a ct.Study, a function, a preset's name or a file")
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
        full_grid=full_grid,
        include=_texts(include),
        limits=_texts(limit),
    )
    if not isinstance(target, Study | str | os.PathLike):
        target = study_of_function(target, options.settings)
    study = target if isinstance(target, Study) else None
    spec = make_spec(target if isinstance(target, Study) else os.fspath(target), options)
    source = partial(StudySource, study=study)
    running = Run(spec, None if output is None else Path(output), overwrite, source)
    path = _finish(running, progress)
    report = Results(running)
    report.path = path
    return report


def _finish(running: Run, progress: bool) -> Path | None:
    """Runs it to its end, and gives the file that the session is in."""
    running.start()
    try:
        with progress_line(progress) as show:
            while not running.wait(POLL_SECONDS):
                show(latest_progress(running.session.events) or "starting")
    except KeyboardInterrupt as interrupt:
        running.interrupt()
        running.wait()
        interrupt.add_note(running.save_error or f"What was measured is in {running.path}")
        raise
    if running.error:
        raise InputError(running.error)
    if not (problem := running.save_error):
        return running.path
    outcome = f"it is in {path} instead" if (path := rescue(running)) else "it is not saved"
    warnings.warn(f"{problem}; {outcome}", RuntimeWarning, stacklevel=3)
    return path


def load(
    path: PathLike,
    *,
    size_column: str | None = None,
    time_column: str | Iterable[str] = (),
    unit: str | None = None,
    work: str | None = None,
    where: Mapping[str, object] | None = None,
    decimal: str | None = None,
) -> Results:
    """Read a session, a trace or another tool's results, with the options of `costtui report`."""
    options = ReadOptions(
        size_column=size_column,
        time_columns=_texts(time_column),
        unit=unit,
        work=work,
        where=tuple(f"{name}={value}" for name, value in (where or {}).items()),
        decimal=decimal,
    )
    return Results(open_feed(Path(path), options))


def _texts(values: object) -> tuple[str, ...]:
    """One value or several, as they would be typed."""
    if isinstance(values, Iterable) and not isinstance(values, str):
        return tuple(map(str, values))
    return (str(values),)
