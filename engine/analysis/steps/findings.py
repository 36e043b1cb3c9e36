"""Findings about one run of a watched script."""

import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import PurePath

from ...session.spec import Number
from ...session.steps import PHASE_NAMES, PHASES
from ...units import format_seconds, format_size
from ..finding import Finding, Where
from ..pitfalls import growing_state, recurring_cost
from ..series import Point, Series, point_that_matters
from ..usage import GOOD_EFFICIENCY, LOW_EFFICIENCY
from .advice import INPUT_BOUND, Evidence, avoidable_costs, input_bound, recompiles
from .course import creeping, slowed_down, stalled
from .results import WatchedRun
from .tally import LEAST_WALL, ProcessTally, RunTally

MANY_WAITS = 10  # for the device, in a step
HELD_UP = 0.1  # of a step, that the other ranks wait longer than the slow one
MOSTLY = 0.5
LEAST_STEPS = 5
MANY_TEXTS = 8

_Said = tuple[str, str] | tuple[str, str, Where | None]


def run_findings(
    run: RunTally, summary: WatchedRun, cores: float | None, sources: Mapping[str, str]
) -> Iterator[tuple[str, Finding]]:
    """Each with a name for what it is about."""
    said: dict[str, _Said | None] = {"point-failed": _failed(run)}
    leader, point, habits = run.leader, summary.steady, dict[str, _Said]()
    if leader:
        seen = Evidence(summary, leader, sources)
        said["recompiles"] = recompiles(seen)
        said |= {"stalled": stalled(run, leader.steps), "slowed-down": slowed_down(seen)}
    if leader and point and point.samples >= LEAST_STEPS:
        habits = dict(avoidable_costs(seen))
        # Slow starts of epochs are told as input-bound.
        restarts = summary.within.get("restart", 0.0) > INPUT_BOUND * seen.step
        # Each compiled program is kept, and a cache of keys and values grows within each text.
        few_texts = leader.seen.generates and len(leader.first_tokens) < MANY_TEXTS
        meant_to_grow = few_texts or "compile" in summary.within
        said |= {
            "input-bound": input_bound(seen, cores and cores / len(run.processes)),
            "slow-rank": _slow_rank(summary),
            "growing-state": None if meant_to_grow else _growing(point, seen),
            "recurring-cost": None if "gc" in habits or restarts else _recurring(point, leader),
            "host-sync": _host_sync(point, leader),
            "contended": _contended(leader),
        }
        # These say why the device is idle.
        if not (said["input-bound"] or said["slow-rank"] or "checkpoint" in habits):
            said["low-efficiency"] = _idle(point, leader)
    for name, found in (said | habits).items():
        if found:
            code, where = name if name in said else "avoidable-cost", (*found, None)[2]
            yield name, Finding(code, "step", *found[:2], summary.series, summary.size, where)


def _failed(run: RunTally) -> _Said | None:
    if not (run.exited and run.exited.failure):
        return None
    kind, message = run.exited.failure
    if kind == "memory":
        return message, "Use smaller sizes, or free memory on the device."
    return message, "The log has the script's last output."


def _slow_rank(run: WatchedRun) -> _Said | None:
    """Ranks keep in step, so the slow one shows by being the one that does not wait."""
    ranks = [each for each in run.ranks if each.rank is not None]
    if len(ranks) < 2:
        return None
    # Where the wait could not be marked, as under compiled autograd, the backward pass holds it.
    marked = any(each.peers > HELD_UP * each.seconds for each in ranks)
    own = [name for name in PHASES if marked or name != "backward"]
    slow = max(ranks, key=lambda each: sum(each.own[name] for name in own))
    others = [each for each in ranks if each is not slow]
    extra = {name: slow.own[name] - statistics.median(o.own[name] for o in others) for name in own}
    lead = sum(extra.values())
    often, (most, *_) = sum(run.slow_ranks.values()), (*run.slow_ranks.values(), 0.0)
    if often > MOSTLY and most < MOSTLY * often + 0.1:
        first = next(iter(run.slow_ranks))
        return (
            f"In {often:.0%} of the steps one rank holds the others up, but not always the same: "
            f"rank {first} is the most frequent, in {most:.0%}.",
            "Give the ranks batches of equal cost, and look for pauses such as garbage collection.",
        )
    if lead < HELD_UP * slow.seconds:
        return None
    share = run.slow_ranks.get(slow.rank or 0)
    always = f" It is the slowest in {share:.0%} of the steps that were compared." if share else ""
    host = f", on {slow.host}," * bool(slow.host)
    phase = max(extra, key=extra.__getitem__)
    return (
        f"Rank {slow.rank}{host} holds the others up: its own work takes "
        f"{format_seconds(lead)} longer "
        f"than theirs in each {format_seconds(slow.seconds)} step, most of all in "
        f"{PHASE_NAMES[phase]} ({format_seconds(extra[phase])} longer).{always}",
        f"Look at what rank {slow.rank} alone has: its share of the data, its logging, its cores "
        "or its GPU.",
    )


def _alone(point: Point) -> Series:
    return Series("step", {}, None, None, (point,), noun="step")


def _growing(point: Point, seen: Evidence) -> _Said | None:
    said = growing_state(_alone(point))
    return creeping(seen, said[0]) if said else None


def _recurring(point: Point, process: ProcessTally) -> _Said | None:
    stalls = process.steady.stalls.stalls()  # which leave out waits for data
    if not (stalls and (said := recurring_cost(_alone(point)))):
        return None
    stalled = [sum(each) for each in zip(*(one.phases for one in stalls), strict=True)]
    phase = PHASES[stalled.index(max(stalled))]
    return f"{said[0]} It falls mostly in {PHASE_NAMES[phase]}.", said[1]


def _host_sync(point: Point, process: ProcessTally) -> _Said | None:
    waits, busy = point.usage.host_syncs or 0, point.efficiency
    if waits < MANY_WAITS or (busy or 0) >= GOOD_EFFICIENCY:
        return None
    (file, line), count = process.waits.most_common(1)[0]
    text = f"{PurePath(file).name}:{line} makes {count / process.counted:,.0f} of them."
    return (
        f"The host waits for the GPU {waits:,.0f} times in each step.",
        "Keep values on the device: look for .item(), .cpu() and .tolist() in the loop.",
        Where(file, line, text) if file else None,
    )


def _contended(process: ProcessTally) -> _Said | None:
    if not process.contended:
        return None
    return (
        f"The loop waited for a core for {process.waited / process.wall:.0%} of its time. The "
        "script's own workers and ranks may be what it waited for, so that is left in the times.",
        "Give the script more cores of its own, or fewer threads and workers if it has many.",
    )


def _idle(point: Point, process: ProcessTally) -> _Said | None:
    usage = point.usage
    early = usage.method == "cpu-time" and process.wall < LEAST_WALL
    if usage.efficiency is None or usage.efficiency >= LOW_EFFICIENCY or early or not point.cost:
        return None
    evidence = f"is busy for {usage.efficiency:.0%} of each {format_seconds(point.cost.value)} step"
    if usage.method == "cpu-time":
        return (
            f"The CPU {evidence} (cpu-time). The rest is waiting.",
            "Look for sleeps, I/O, locks or child processes in the longest phase.",
        )
    return (
        f"The GPU {evidence}{' (nvml, coarse)' * (usage.method == 'nvml')}.",
        "Give it more work in each step: a larger batch, or "
        + (
            "several steps in one jitted call."
            if process.found.kind == "jitted"
            else "fewer launches, as with CUDA graphs."
        ),
    )


def script_findings(
    runs: Sequence[tuple[RunTally, WatchedRun]],
    series: Series,
    at: Number | None,
    cores: float | None,
    sources: Mapping[str, str],
) -> list[Finding]:
    """Each code is told once: at the size that matters, or else at the last that has it."""
    matters = point_that_matters(series, at)
    told: dict[object, Finding] = {}
    workers = max((one.loader.get("num_workers", 0) for _, one in runs if one.steady), default=0)
    for run, summary in sorted(
        runs, key=lambda each: bool(matters and each[1].size == matters.size)
    ):
        for name, one in run_findings(run, summary, cores, sources):
            if one.code == "input-bound" and summary.loader.get("num_workers", 0) < workers:
                continue  # another run has followed its advice
            place = "" if one.size is None else f"At {series.axis}={format_size(one.size)}: "
            message = place + one.message if place else one.message[0].upper() + one.message[1:]
            key = (one.code, one.size) if one.code == "point-failed" else name
            told[key] = replace(one, message=message)
    return list(told.values())
