"""Findings about how a job goes on: a step that has changed, a stall, and memory that creeps."""

import statistics
from collections import Counter
from collections.abc import Iterable
from pathlib import PurePath

from ...session.course import PROCESSES, StackGroup, folded
from ...session.events import StepsChanged
from ...session.steps import PHASE_NAMES
from ...units import format_bytes, format_seconds
from ..finding import Where
from .advice import Evidence, Said
from .tally import RunTally

STILL = 1.04  # times the step before a slowdown, above which it has not been undone
MOVED = 0.05
AHEAD = 0.1  # of a step, by which a rank's own work is longer than the others'
LEAST_COMPARED = 8  # steps


def rank_names(ranks: Iterable[int]) -> str:
    """`rank 3`, or `ranks 0-2, 4-7`."""
    spans: list[list[int]] = []
    for rank in (ordered := sorted(ranks)):
        spans += [[rank, rank]] * (not spans or rank > spans[-1][1] + 1)
        spans[-1][1] = rank
    named = [f"{a}-{b}" if b > a else str(a) for a, b in spans]
    return f"rank{'s' * (len(ordered) > 1)} {', '.join(named[:8])}{', …' * (len(named) > 8)}"


def all_stacks(run: RunTally) -> tuple[StackGroup, ...]:
    """The latest of every node, with alike ones folded. Those that wait for others come last."""
    groups = folded(stack for event in run.stacks.values() for stack in event.stacks)
    return tuple(sorted(groups, key=lambda each: (each.waits, each.count)))


def place_of(stack: StackGroup, with_callee: bool = True) -> str:
    """The user's line, and what it has called."""
    if not stack.lines:
        return "a place that could not be seen"
    file, line, function = stack.lines[-1 if stack.own is None else stack.own]
    last = stack.lines[-1]
    inner = f", in {last[2]}" if with_callee and last != (file, line, function) else ""
    return f"{PurePath(file).name}:{line}{inner}"


def stalled(run: RunTally, steps: int) -> Said | None:
    """While rank 0 evaluates, the ranks of other nodes are silent too. So its node decides."""
    leader, failed = run.leader, not (run.exited and run.exited.status == 0)
    own = run.stacks.get(leader.found.process // PROCESSES) if leader else None
    if not (own and own.silent and failed and (stacks := all_stacks(run))):
        return None
    odd, *others = stacks
    message = (
        f"No step has come for over {format_seconds(own.silent, 2)}, since about step {steps:,}."
    )
    step = "Look at what that line waits for. `costtui inspect` gives the stacks as they are now."
    if not odd.ranks:
        message += f" The script is at {place_of(odd)}."
    elif not others:
        message += (
            f" All of its {odd.count} ranks are at {place_of(odd)}."
            if odd.count > 1
            else f" Rank {odd.ranks[0]} is at {place_of(odd)}."
        )
    else:
        rest = "; ".join(
            f"{rank_names(one.ranks)} {'waiting ' * one.waits}at {place_of(one)}"
            for one in others[::-1][:3]
        )
        who, verb = rank_names(odd.ranks), "is" if odd.count == 1 else "are"
        message += f" {who.capitalize()} {verb} somewhere else, at {place_of(odd)}, with {rest}."
        if any(one.waits for one in others):
            step = f"Find why {who} did not make the collective call that the others are in."
    if odd.own is None:
        return message, step, None
    file, line, _ = odd.lines[odd.own]
    where = Where(file, line, f"{PurePath(file).name}:{line}", odd.source, "has not returned")
    return message, step, where


def slowed_down(seen: Evidence) -> Said | None:
    """The largest of the slowdowns that have not been undone."""
    changes = seen.process.changes
    standing = [
        (one, gpu)
        for at, (one, gpu) in enumerate(changes)
        if all(later.after.value > STILL * one.before.value for later, _ in changes[at:])
    ]
    if not standing:
        return None
    change, gpu = max(standing, key=lambda each: each[0].after.value - each[0].before.value)
    before, after = change.before.value, change.after.value
    message = (
        f"From step {change.step:,} on, a step takes {format_seconds(after)} in place of "
        f"{format_seconds(before)}, which is {after / before - 1:.0%} more."
    )
    if change.line:
        module = f", in the module {change.module}" * bool(change.module)
        message += f" The new time is in {PHASE_NAMES.get(change.phase, change.phase)}{module}."
        step = f"See what changes for that line at step {change.step:,}."
        return message, step, seen.where(change.line, "has the new time")
    causes = [*_causes(change, gpu)]
    step = "Look at the node: no line's share of the step has changed."
    if change.phase == "peers":
        slow = min(seen.run.ranks, key=lambda each: each.peers, default=None)
        who = f"rank {slow.rank}" if slow else "other ranks"
        causes = [f"The new time is a wait for {who}."]
        step = f"Look at the data, the cores and the GPU of {who}."
    elif change.phase == "data":
        causes.insert(0, "The new time is a wait for data.")
        step = "Look at the loader, and at the disk or the server that it reads from."
    elif _grew(change.moved.get("elements")):
        step = "If the batches are meant to grow, nothing is wrong."
    unknown = (
        f"Most of it is in {PHASE_NAMES.get(change.phase, '')}, and nothing else was seen to move."
    )
    return " ".join([message, *(causes or [unknown])]), step, None


def _grew(pair: tuple[float, float] | None, by: float = MOVED) -> bool:
    return bool(pair and pair[1] > (1 + by) * pair[0] > 0)


def _causes(change: StepsChanged, gpu: dict[str, tuple[float, float]]) -> Iterable[str]:
    moved = change.moved | gpu
    if _grew(pair := moved.get("elements", (0, 0))):
        yield f"The model's input grew from {pair[0]:,.0f} to {pair[1]:,.0f} elements."
    if _grew((pair := moved.get("clock", (0, 0)))[::-1], MOVED / 2):
        yield f"The GPU's clock fell from {pair[0]:,.0f} to {pair[1]:,.0f} MHz."
    if (pair := moved.get("processes", (0, 0)))[1] > pair[0] > 0:
        yield f"The GPU now has {pair[1]:.0f} processes, and had {pair[0]:.0f}."
    if (pair := moved.get("waited", (0, 0)))[1] > pair[0] + MOVED:
        yield f"Other processes now keep the loop from a core for {pair[1]:.0%} of its time."
    if _grew(pair := moved.get("gauge", (0, 0)), 2 * MOVED):
        yield f"A fixed loop on its core takes {pair[1] / pair[0] - 1:.0%} longer too."
    if _grew(pair := moved.get("memory", (0, 0)), 4 * MOVED):
        yield f"Its memory rose from {format_bytes(pair[0])} to {format_bytes(pair[1])}."


def creeping(seen: Evidence, said: str) -> Said:
    """Adds to what is `said` of memory that grows."""
    step = "Find the list, cache or graph that builds up, such as losses kept without .item()."
    point, found, used = seen.run.steady, seen.process.growing, seen.process.memory
    rate = point.accumulation.bytes if point and point.accumulation else None
    room = found.room - max(0, (used or 0) - found.memory) if found and found.room else None
    if used and (capacity := seen.process.capacity):
        room = capacity - used
    if rate and room and room > 0:
        steps = room / rate
        left, rounded = _roughly(steps * (seen.run.overall or 0)), float(f"{steps:.2g}")
        said += f" At that rate it runs out in about {left}, after {rounded:,.0f} more steps."
    if not (rate and found and found.line):
        return said, step, None
    step = (
        f"Keep less in {found.name}: numbers from .item() in place of tensors, or only the latest."
    )
    return said, step, seen.where(found.line, f"adds to {found.name}")


def _roughly(seconds: float) -> str:
    units = (("days", 86400), ("hours", 3600), ("minutes", 60), ("seconds", 1))
    name, length = next((each for each in units if seconds >= 2 * each[1]), units[-1])
    return f"{seconds / length:,.0f} {name}"


def among_ranks(run: RunTally) -> tuple[float | None, dict[int, float]]:
    """The part of a step that even the last rank to arrive waits, and for each rank that has held
    the others up, the share of the steps in which it did."""
    ranks = {
        p.seen.rank: p.marked
        for p in run.processes.values()
        if p.seen.rank is not None and p.marked
    }
    shared = set.intersection(*map(set, ranks.values())) if len(ranks) > 1 else set()
    if len(shared) < LEAST_COMPARED:
        return None, {}
    exposed, slow = [], Counter[int]()
    for step in shared:
        own = {rank: each[step][0] for rank, each in ranks.items()}
        exposed.append(min(each[step][1] for each in ranks.values()))
        last = max(own, key=own.__getitem__)
        longest = own.pop(last)
        slow[last] += longest - statistics.median(own.values()) > AHEAD * (longest + exposed[-1])
    return statistics.median(exposed), {
        rank: n / len(shared) for rank, n in slow.most_common() if n
    }
