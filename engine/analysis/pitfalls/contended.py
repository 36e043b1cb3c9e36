"""`contended`: other processes took the cores."""

from collections.abc import Sequence

from ..finding import Finding
from ..series import Series
from ..tally import Tallies

LOST_SHARE = 0.1  # of the time in calls
SPOILED_SHARE = 0.25  # of the visits
LEAST_SECONDS = 0.1  # of calls; in less, a single turn of another process is a large share


def contention(tallies: Tallies, series: Sequence[Series]) -> Finding | None:
    points = [point for each in tallies.values() for point in each.points.values()]
    seconds, lost = sum(each.seconds for each in points), sum(each.lost for each in points)
    visits, held_up = sum(each.visits for each in points), sum(each.held_up for each in points)
    affected = list(
        dict.fromkeys(one.case for one in series if any(p.contended for p in one.points))
    )
    sentences = []
    if seconds > LEAST_SECONDS and lost > LOST_SHARE * seconds:
        sentences.append(
            f"Other processes had the core for {lost / seconds:.0%} of the time in calls. "
            "That wait was measured, and is taken out of the times."
        )
    if seconds > LEAST_SECONDS and (affected or held_up > SPOILED_SHARE * visits):
        sentences.append(
            f"Other processes held up {held_up / visits:.0%} of the visits while threads, ranks or "
            "a device worked side by side, where the wait cannot be taken out."
        )
        names = ", ".join(affected[:3]) + ", ..." * (len(affected) > 3)
        sentences.append(
            f"Times of {names} may be too long, and their intervals allow for that."
            if affected
            else "Those visits are left out."
        )
    step = "Use a quieter node, or cores of your own (taskset, or Slurm's --exclusive)."
    return Finding("contended", None, " ".join(sentences), step) if sentences else None
