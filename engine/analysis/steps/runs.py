"""Sums up one run of a watched script."""

from collections.abc import Iterator
from dataclasses import replace

from ...probe.worker.programs import describe_exit
from ...session.spec import Params
from ...session.steps import PHASES, Apart
from .points import steady_point, utilisation
from .results import RankStep, RunPart, WatchedRun
from .tally import ProcessTally, RunTally

_NAMES: dict[Apart, str] = {
    "compile": "compilation",
    "evaluation": "evaluation",
    "checkpoint": "checkpoints",
    "unsteady": "unsteady steps",
}
KILLED = 128  # plus the signal, as a shell gives it


def watched_run(run: RunTally, params: Params, live: bool) -> WatchedRun:
    launched, exited, leader = run.launched, run.exited, run.leader
    status = exited.status if exited else None
    found = WatchedRun(
        launched.series,
        params,
        launched.size,
        exit_status=status if status is None or status >= 0 else KILLED - status,
        outcome=_outcome(run, live),
        problem=exited.no_steps if exited else None,
        out_of_memory=bool(exited and exited.failure and exited.failure[0] == "memory"),
    )
    if leader is None:
        return found
    steady, totals = steady_point(leader, launched.size), leader.totals
    seconds = steady.cost.value * totals.count if steady.cost else 0.0
    if exited and not steady.cost:
        problem = (
            f"None of its {leader.steps:,} steps was steady: the first two are the warm-up, and "
            "so is any that compiles. Let it run for longer."
        )
        found = replace(found, problem=problem)
    tokens = leader.seen.tokens
    return replace(
        found,
        steps=leader.steps,
        startup=leader.found.startup,
        kind=leader.found.kind,
        step=leader.found.step,
        steady=steady if steady.cost else None,
        parts=tuple(_parts(run, leader)),
        samples_per_second=totals.rows / seconds if seconds and totals.rows else None,
        tokens_per_second=totals.elements / seconds if seconds and tokens else None,
        memory=leader.memory,
        utilisation=utilisation(leader),
        loader=leader.seen.loader,
        ranks=_ranks(run),
        history=tuple(leader.history.all),
    )


def _outcome(run: RunTally, live: bool) -> str:
    if run.exited is None:
        return "running" if live else "no longer watched"
    if run.exited.status is None:
        return "left running" if run.exited.left_running else "ended by costtui"
    return describe_exit(run.exited.status)


def _parts(run: RunTally, leader: ProcessTally) -> Iterator[RunPart]:
    stalls = [sum(one.excess) for _, one in leader.one_offs()]
    yield RunPart("start-up", leader.found.startup)
    yield RunPart("steady steps", leader.steady_seconds - sum(stalls), leader.totals.count)
    for kind, name in _NAMES.items():
        if seconds := leader.apart.get(kind):
            yield RunPart(name, seconds, None if kind == "compile" else leader.times[kind] or None)
    if stalls:
        yield RunPart("one-off stalls", sum(stalls), len(stalls))
    if run.exited and run.exited.status is not None:
        counted = leader.found.startup + leader.steady_seconds + sum(leader.apart.values())
        yield RunPart("after the last step", max(0.0, run.exited.seconds - counted))


def _ranks(run: RunTally) -> tuple[RankStep, ...]:
    stepping = [each for each in run.processes.values() if each.totals.count]
    found = []
    for one in sorted(stepping, key=lambda one: (one.seen.rank is None, one.seen.rank)):
        *phases, whole = (each.value for each in one.totals.means())
        peers = [each / one.totals.count for each in one.totals.peers]
        own = {name: max(0.0, a - b) for name, a, b in zip(PHASES, phases, peers, strict=True)}
        found.append(RankStep(one.seen.rank, one.steps, whole, own, sum(peers)))
    return tuple(found) if len(found) > 1 else ()
