"""Findings about one run of a watched script."""

import math
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import PurePath

from ...session.spec import Number
from ...session.steps import PHASE_NAMES, PHASES
from ...units import format_seconds, format_size
from ..device import RECURRING
from ..finding import Finding, Where
from ..pitfalls import growing_state, recurring_cost
from ..series import Point, Series, point_that_matters
from ..usage import GOOD_EFFICIENCY, LOW_EFFICIENCY
from .results import WatchedRun
from .tally import LEAST_WALL, ProcessTally, RunTally

MANY_WAITS = 10  # for the device, in a step
HELD_UP = 0.1  # of a step, that the other ranks wait longer than the slow one
LEAST_STEPS = 5

_Said = tuple[str, str] | tuple[str, str, Where | None]

INPUT_BOUND = 0.15  # of a step; collating a batch in memory takes less
LEAST_WAIT = 5e-4  # seconds; fetching a batch from a worker takes about this long
SPARE = 1.25  # times the workers that would just keep up
MOST_WORKERS = 32
WORTH_IT = 1.05


def run_findings(run: RunTally, summary: WatchedRun, cores: float | None) -> Iterator[Finding]:
    said: dict[str, _Said | None] = {"point-failed": _failed(run)}
    leader, point = run.leader, summary.steady
    if leader:
        said["recompiles"] = _recompiles(leader)
    if leader and point and point.samples >= LEAST_STEPS:
        share = cores and cores / len(run.processes)
        said |= {
            "input-bound": input_bound(point, leader, share),
            "slow-rank": _slow_rank(summary),
            "growing-state": _growing(point),
            "recurring-cost": _recurring(point, leader),
            "host-sync": _host_sync(point, leader),
            "contended": _contended(leader),
        }
        if not (said["input-bound"] or said["slow-rank"]):  # which say why the device is idle
            said["low-efficiency"] = _idle(point, leader)
    for code, found in said.items():
        if found:
            where = found[2] if len(found) > 2 else None
            yield Finding(code, "step", found[0], found[1], summary.series, summary.size, where)


def _failed(run: RunTally) -> _Said | None:
    if not (run.exited and run.exited.failure):
        return None
    kind, message = run.exited.failure
    if kind == "memory":
        return message, "Use smaller sizes, or free memory on the device."
    return message, "The log has the script's last output."


def _recompiles(process: ProcessTally) -> _Said | None:
    step = (
        "Keep shapes and static arguments fixed, or pad to a few shapes. TORCH_LOGS=recompiles or "
        "JAX_EXPLAIN_CACHE_MISSES=1 says what changed."
    )
    if process.seen.eager_fallback:
        return (
            "torch.compile reached its limit of recompilations, and runs that code eagerly.",
            step,
        )
    if (times := process.times["compile"]) < RECURRING:
        return None
    return (
        f"{times:,} of {process.steps:,} steps compiled again after the warm-up. Compilation took "
        f"{format_seconds(process.apart['compile'])} in all, and is left out of the steady step.",
        step,
    )


def _slow_rank(run: WatchedRun) -> _Said | None:
    """Ranks keep in step, so the slow one shows by being the one that does not wait."""
    ranks = [each for each in run.ranks if each.rank is not None]
    if len(ranks) < 2:
        return None
    # Where the wait could not be marked, as under torch.compile, the backward pass holds it.
    marked = any(each.peers > HELD_UP * each.seconds for each in ranks)
    own = [name for name in PHASES if marked or name != "backward"]
    slow = max(ranks, key=lambda each: sum(each.own[name] for name in own))
    others = [each for each in ranks if each is not slow]
    extra = {name: slow.own[name] - statistics.median(o.own[name] for o in others) for name in own}
    lead = sum(extra.values())
    if lead < HELD_UP * slow.seconds:
        return None
    phase = max(extra, key=extra.__getitem__)
    return (
        f"Rank {slow.rank} holds the others up: its own work takes {format_seconds(lead)} longer "
        f"than theirs in each {format_seconds(slow.seconds)} step, most of all in "
        f"{PHASE_NAMES[phase]} ({format_seconds(extra[phase])} longer).",
        f"Look at what rank {slow.rank} alone has: its share of the data, its logging, its cores "
        "or its GPU.",
    )


def _alone(point: Point) -> Series:
    return Series("step", {}, None, None, (point,), noun="step")


def _growing(point: Point) -> _Said | None:
    said = growing_state(_alone(point))
    step = "Find the list, cache or graph that builds up, such as losses kept without .item()."
    return (said[0], step) if said else None


def _recurring(point: Point, process: ProcessTally) -> _Said | None:
    if not (said := recurring_cost(_alone(point))):
        return None
    stalled = [
        sum(each)
        for each in zip(*(one.phases for one in process.steady.stalls.stalls()), strict=True)
    ]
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
        "Use fewer workers or threads, or ask for more cores.",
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
        f"The GPU {evidence} (nvml, coarse).",
        "Give it more work in each step: a larger batch, torch.compile or CUDA graphs.",
    )


def script_findings(
    runs: Sequence[tuple[RunTally, WatchedRun]],
    series: Series,
    at: Number | None,
    cores: float | None,
) -> list[Finding]:
    """Each code is told once: at the size that matters, or else at the last that has it."""
    matters = point_that_matters(series, at)
    told: dict[object, Finding] = {}
    for run, summary in sorted(
        runs, key=lambda each: bool(matters and each[1].size == matters.size)
    ):
        for one in run_findings(run, summary, cores):
            place = "" if one.size is None else f"At {series.axis}={format_size(one.size)}: "
            message = place + one.message if place else one.message[0].upper() + one.message[1:]
            key = (one.code, one.size) if one.code == "point-failed" else one.code
            told[key] = replace(one, message=message)
    return list(told.values())


def input_bound(point: Point, process: ProcessTally, cores: float | None) -> tuple[str, str] | None:
    """The evidence and the next step. `cores` are those that this rank can count on."""
    assert point.cost
    step, wait = point.cost.value, point.phases["data"].value
    if wait < max(INPUT_BOUND * step, LEAST_WAIT):
        return None
    loader, rest = process.seen.loader, max(step - wait, LEAST_WAIT)
    workers = loader.get("num_workers", 0)
    message = (
        f"Waiting for data takes {format_seconds(wait)} of each {format_seconds(step)} step "
        f"({wait / step:.0%})."
    )
    if loader:
        message += f" The DataLoader has {', '.join(f'{k}={v}' for k, v in loader.items())}."
    # Workers that never rest take this long over a step's batches.
    loading = workers * step if workers else wait
    wanted = min(max(math.ceil(SPARE * loading / rest), workers + 1, 2), MOST_WORKERS)
    best = max(rest, loading / wanted)
    # With no workers, this process's CPU time holds the loader's, and all of it needs a core.
    if cores and process.wall and not workers:
        busy = step * process.cpu / process.wall
        best = max(best, busy / cores)
        if busy > step / 2 and busy / cores > rest:
            wanted = min(wanted, max(2, math.ceil(cores)))
    cheaper = "Make a sample cheaper to load: decode and tokenise ahead of time, or cache it."
    if step / best < WORTH_IT or wanted <= workers:
        return f"{message} More workers would find no free core.", cheaper
    gain = f"{format_seconds(best)}, {step / best:.2f}× as fast"
    if workers:  # their own CPU time is not seen
        message += f" If its workers have cores to run on, more would bring a step to {gain}."
    else:
        message += f" With loading in workers, a step would take about {gain}."
    settings = [f"num_workers={wanted}"]
    settings += ["persistent_workers=True"] * (not loader.get("persistent_workers"))
    on_gpu = process.seen.device.startswith("cuda")
    settings += ["pin_memory=True"] * (on_gpu and not loader.get("pin_memory"))
    advice = f"Give the DataLoader {', '.join(settings)} (for the Trainer, dataloader_num_workers)."
    return message, f"{advice} If that is not enough: {cheaper[0].lower()}{cheaper[1:]}"
