"""The JSON of a comparison. Every key here is a promise: add, never change."""

from ...engine.analysis.compare import ABReport, Change, Comparison, Pair
from ...engine.analysis.report import Report
from .json_values import Json, each, pick


def of_both_sides(report: Report) -> Json:
    """No keys, unless the session measured two versions."""
    found = report.comparison if isinstance(report, ABReport) else None
    return comparison_data(found) if found else {}


def comparison_data(found: Comparison) -> Json:
    def change(one: Change) -> Json:
        return pick(one, "verdict ratio difference by_fastest")

    def lines(pair: Pair, gone: bool) -> list[Json]:
        return [
            {
                **pick(line.place, "file line"),
                "source": line.source,
                "fixed": change(one.fixed),
                "marginal": change(one.marginal),
            }
            for one in pair.lines
            if (one.b is None) == gone and (line := one.b or one.a)
        ]

    return {
        "comparisons": [
            {
                **pick(pair.a, "case params"),
                "fixed": change(pair.fixed),
                "marginal": change(pair.marginal),
                "times": [{"size": size, **change(one)} for size, one in pair.times.items()],
                "lines": lines(pair, gone=False),
                "removed_lines": lines(pair, gone=True),
                "regressions": each(pair.regressions, "kind size message"),
                "peak_memory": pair.memory and pick(pair.memory, "size a b changed"),
                "crossovers": [
                    {"size": one.size, "faster_above": "A" if one.first_wins_above else "B"}
                    for one in pair.crossovers
                ],
            }
            for pair in found.pairs
        ],
        "differences": each(found.differences, "topic name a b"),
        "cautions": found.cautions,
    }
