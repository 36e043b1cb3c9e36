"""Says what ended a run, how precise it was by then, and what limits the precision."""

import math
from collections.abc import Collection, Mapping

from ...session.spec import Number
from ...units import format_number, format_seconds, format_size
from .needs import Needs
from .plan import point_name
from .run_state import RunState

MOST_NAMED = 3


def _percent(share: float) -> str:
    return f"{float(format_number(100 * share, 2).replace(',', '')):g}%"


def reason(
    run: RunState, needs: Mapping[int, Needs], precision: float, left_out: Collection[Number]
) -> str:
    """A phrase that starts with "reached ±" only if the precision was reached."""
    asked = f"±{100 * precision:g}%"
    points = [(series, size) for series in run.series_states for size in series.live()]
    unmeasured = [point_name(each.spec, size) for each, size in points if not each.rounds(size)]
    shortfall = max((need.shortfall for need in needs.values()), default=0.0)
    shown = max((need.shown for need in needs.values()), default=0.0)
    wander = max((need.wander for need in needs.values()), default=0.0)
    at = f" at ±{_percent(shown * precision)}" if 1 < shown < 1 / precision else ""
    had_rounds = bool(points) and not any(run.owed(*point) for point in points)
    if had_rounds and all(need.unfit for need in needs.values()):
        text = "stopped: more calls would not make these times right"
    elif had_rounds and shortfall <= 1:
        text = f"reached {asked}"
        if shown > 1:
            text = f"stopped at ±{_percent(shown * precision)}: the times are not quite on a line"
        elif wander > precision:
            text += f" within this run, and ±{_percent(wander)} for a rerun"
        elif any(need.minor for need in needs.values()):
            text += ", small terms aside"
    elif len(run.rounds) > 1 and run.left > run.limit / 4:
        text = f"reached the end of {len(run.rounds)} processes{at}, short of {asked}"
    elif had_rounds and not run.insists and run.left > run.round_cost:
        text = f"stopped{at}: {_noisiest(run, needs)}"
        if (needed := run.spent * shortfall**2) < run.effort.longest:
            text += f"; {asked} would take about {format_seconds(needed, 1)}"
    else:
        limit = f"{run.limit:.3g}" if run.options.max_time is None else f"{run.limit:g}"
        text = f"reached the time limit of {limit} s"
        more = f" and {len(unmeasured) - MOST_NAMED} more" * (len(unmeasured) > MOST_NAMED)
        names = ", ".join(unmeasured[:MOST_NAMED]) + more
        text += f" with {names} unmeasured" if unmeasured else f"{at}, short of {asked}"
    if left_out:
        text += f"; sizes from {format_size(min(left_out))} would take too long"
    return text


def _noisiest(run: RunState, needs: Mapping[int, Needs]) -> str:
    index = max(needs, key=lambda index: needs[index].shortfall)
    series, blame = run.series(index), needs[index].blame
    size, found = max(blame, key=blame.__getitem__), series.tally.estimated()
    assert found
    at, name = found.places[size], point_name(series.spec, size)
    if series.tally.points[size].contended:
        return f"other processes hold up {name}"
    if found.times.above[at] > found.times.widths()[at] or found.columns[at].recurrence.costs:
        return f"{name} has rare slow calls"
    return f"{name} varies by {_percent(math.expm1(found.times.jitter[at]))}"
