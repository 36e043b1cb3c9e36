"""Flame graphs of the fixed and of the marginal cost, in speedscope's file format."""

from typing import Any

from ...engine.analysis.part_costs import Place
from ...engine.analysis.report import Report
from ...engine.errors import InputError
from ..document.context import title
from ..document.names import label
from ..text import clean, per
from .json import dumps

SCHEMA = "https://www.speedscope.app/file-format-schema.json"  # how speedscope knows the format


def speedscope_report(report: Report) -> str:
    """Two profiles for each series. Weights are nanoseconds, for the second per unit of work."""
    frames: dict[Place | None, int] = {}
    sources: dict[Place, str | None] = {}
    profiles: list[dict[str, Any]] = []
    for series in report.series:
        if not (profile := series.lines) or not profile.lines:
            continue
        sources |= {line.place: line.source for line in profile.lines}
        per_unit = f" {per(series.unit or series.axis)}"
        for term, suffix in (("fixed", ""), ("marginal", per_unit)):
            stacks: list[tuple[tuple[Place | None, ...], float]] = [
                ((*route.callers, line.place), cost.value * getattr(route, f"of_{term}"))
                for line in profile.lines
                if (cost := getattr(line, term))
                for route in line.routes
            ]
            if rest := getattr(profile, f"unattributed_{term}"):
                stacks.append(((None,), rest.value))
            if stacks := [(stack, 1e9 * seconds) for stack, seconds in stacks if seconds > 0]:
                samples = [
                    [frames.setdefault(at, len(frames)) for at in stack] for stack, _ in stacks
                ]
                weights = [weight for _, weight in stacks]
                name = clean(f"{label(series, report)}: {term} cost{suffix}")
                profiles.append(
                    {"type": "sampled", "name": name, "unit": "nanoseconds"}
                    | {"startValue": 0, "endValue": sum(weights)}
                    | {"samples": samples, "weights": weights}
                )
    if not profiles:
        reasons = (one.lines.caveat for one in report.series if one.lines and one.lines.caveat)
        why = next(reasons, "it was not run by line, or was run with --no-trace")
        raise InputError(f"there are no lines to make a flame graph of: {why}")
    shared = {"frames": [_frame(place, sources) for place in frames]}
    return dumps({"$schema": SCHEMA, "name": title(report), "shared": shared, "profiles": profiles})


def _frame(place: Place | None, sources: dict[Place, str | None]) -> dict[str, Any]:
    if place is None:
        return {"name": "(unattributed)"}
    name = clean(f"{place}  {sources.get(place) or place.function}")
    return {"name": name, "file": place.file, "line": place.line}
