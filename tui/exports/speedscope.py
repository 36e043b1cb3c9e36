"""Flame graphs of a call, and of its fixed and its marginal cost, in speedscope's file format."""

from collections.abc import Iterable, Iterator
from typing import Any

from ...engine.analysis.part_costs import LineProfile, Place
from ...engine.analysis.report import Report
from ...engine.analysis.series import Series
from ...engine.errors import InputError
from ..document.breakdown import UNATTRIBUTED, Frame, stacks
from ..document.context import title
from ..document.names import at_size, label
from ..text import clean, per
from .json import dumps

SCHEMA = "https://www.speedscope.app/file-format-schema.json"  # how speedscope knows the format


Stacks = Iterable[tuple[tuple[Frame, ...], float]]  # with their seconds


def speedscope_report(report: Report) -> str:
    """Weights are nanoseconds, and for a marginal cost per unit of work."""
    frames: dict[Frame, int] = {}
    sources: dict[Place, str | None] = {}
    profiles: list[dict[str, Any]] = []
    for series in report.series:
        sources |= {line.place: line.source for line in (series.lines or LineProfile()).lines}
        for name, found in _graphs(series):
            if timed := [(stack, 1e9 * seconds) for stack, seconds in found if seconds > 0]:
                samples = [[frames.setdefault(at, len(frames)) for at in one] for one, _ in timed]
                weights = [weight for _, weight in timed]
                profiles.append(
                    {"type": "sampled", "name": clean(f"{label(series, report)}: {name}")}
                    | {"unit": "nanoseconds", "startValue": 0, "endValue": sum(weights)}
                    | {"samples": samples, "weights": weights}
                )
    if not profiles:
        reasons = (one.lines.caveat for one in report.series if one.lines and one.lines.caveat)
        why = next(reasons, "it was not run by line, or was run with --no-trace")
        raise InputError(f"there are no lines to make a flame graph of: {why}")
    shared = {"frames": [_frame(place, sources) for place in frames]}
    return dumps({"$schema": SCHEMA, "name": title(report), "shared": shared, "profiles": profiles})


def _graphs(series: Series) -> Iterator[tuple[str, Stacks]]:
    """The whole call down to its operators, and then each of the two terms by line."""
    if parts := series.breakdown:
        yield at_size("time", parts.size, series.axis), stacks(parts)
    if not (profile := series.lines) or not profile.lines:
        return
    for term, suffix in (("fixed", ""), ("marginal", f" {per(series.unit or series.axis)}")):
        found: list[tuple[tuple[Frame, ...], float]] = [
            ((*route.callers, line.place), cost.value * getattr(route, f"of_{term}"))
            for line in profile.lines
            if (cost := getattr(line, term))
            for route in line.routes
        ]
        if rest := getattr(profile, f"unattributed_{term}"):
            found.append(((UNATTRIBUTED,), rest.value))
        yield f"{term} cost{suffix}", found


def _frame(place: Frame, sources: dict[Place, str | None]) -> dict[str, Any]:
    if isinstance(place, str):
        return {"name": clean(place)}
    name = clean(f"{place}  {sources.get(place) or place.function}")
    return {"name": name, "file": place.file, "line": place.line}
