"""Sums up one run of a watched script: its step, its rates, and where the run went."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from ...probe.exits import describe_exit
from ...session.steps import NO_TIME, PHASES, WARM_UP, Apart
from ...stats.estimate import Estimate, weighted_sum
from ...stats.jackknife import mean_of
from ..series import Point, Series
from ..tally import CALLS, SECONDS
from .course import all_stacks, among_ranks
from .points import steady_point, utilisation
from .results import Generation, RankStep, RunPart, WatchedRun
from .tally import ProcessTally, RunTally

_NAMES: dict[Apart, str] = {
    "compile": "compilation",
    "evaluation": "evaluation",
    "checkpoint": "checkpoints",
    "prefill": "prefill",
    "restart": "starts of epochs",
    "unsteady": "unsteady steps",
    "inspection": "inspected steps",
}
UNEXPLAINED = 0.05  # of the steady steps' time, from which the others' excess is shown
MOSTLY = 0.95  # of the steps, whose batch must have been seen for a rate
KILLED = 128  # plus the signal, as a shell gives it


def watched_run(
    run: RunTally, series: Series, sources: Mapping[str, str], live: bool
) -> WatchedRun:
    launched, exited, leader = run.launched, run.exited, run.leader
    status = exited.status if exited else None
    found = WatchedRun(
        launched.series,
        series.params,
        launched.size,
        exit_status=status if status is None or status >= 0 else KILLED - status,
        outcome=_outcome(run, live),
        problem=exited.no_steps if exited else None,
        stacks=all_stacks(run),
        stalled=any(each.silent for each in run.stacks.values()),
        out_of_memory=bool(exited and exited.failure and exited.failure[0] == "memory"),
    )
    if leader is None:
        return found
    own = (one for one in series.points if one.samples == leader.steady.calls)  # or it is pooled
    known = (each for each in own if each.size == launched.size and each.cost)
    steady = next(known, None) or steady_point(leader, launched.size, sources)
    totals = leader.steady
    seconds = steady.cost.value * totals.calls if steady.cost else 0.0
    if exited and not steady.cost:
        problem = (
            f"None of its {leader.steps:,} steps was steady: the first two are the warm-up, and "
            "others compiled, evaluated or saved. Let it run for longer."
        )
        found = replace(found, problem=problem)
    seen, calls, moves = leader.seen, totals.calls or 1, _moves(leader, steady)
    between = leader.occasional
    # A JAX queue hides which steps met other work, such as an evaluation outside jit.
    excess = leader.unsteady[0] - leader.unsteady[1] * seconds / calls
    if seconds and not leader.changes and excess > UNEXPLAINED * seconds:
        between["unsteady"] = excess
    sized = sum(each.calls for band, each in leader.bands.items() if band) > MOSTLY * calls
    communication, slow_ranks = among_ranks(run)
    found = replace(
        found,
        steps=leader.steps,
        startup=leader.found.startup,
        kind=leader.found.kind,
        step=seen.step or leader.found.step,
        steady=steady if steady.cost else None,
        parts=tuple(_parts(run, leader)),
        within={kind: time / calls for kind, time in leader.within.items()},
        beside={k: time / max(1, leader.steps - WARM_UP) for k, time in between.items()},
        peers=sum(totals.peers) / calls,
        shared=leader.shared,
        samples_per_second=totals.rows / seconds if seconds and sized and seen.samples else None,
        tokens_per_second=totals.elements / seconds if seconds and sized and seen.tokens else None,
        memory=leader.memory,
        utilisation=utilisation(leader),
        loader=leader.seen.loader,
        ranks=_ranks(run, moves),
        changes=tuple(event for event, _ in leader.changes),
        communication=communication,
        slow_ranks=slow_ranks,
        history=tuple(replace(one, seconds=_moved(one.seconds, moves)) for one in leader.history),
    )
    if not (seen.generates and steady.cost and found.overall):
        return found
    generation = Generation(
        _first_token(leader, steady), steady.cost, totals.rows / calls / found.overall
    )
    rate = generation.tokens_per_second
    return replace(found, generation=generation, samples_per_second=None, tokens_per_second=rate)


def _first_token(process: ProcessTally, decode: Point) -> Estimate | None:
    """The pass over a prompt, and the choice of a token. The first pass also warms up."""
    passes = [*process.first_tokens][len(process.first_tokens) > 1 :]
    return weighted_sum([(1, mean_of(passes)), (1, decode.phases["other"])]) if passes else None


def _marked(process: ProcessTally) -> list[float]:
    """The mean of each phase as the hooks have timed it, without one-off stalls."""
    _, cells = process.steady.column(process.steady.stalls.one_offs())
    return (cells[:, SECONDS + 1 :].sum(axis=0) / cells[:, CALLS].sum()).tolist()  # type: ignore[no-any-return]


def _moves(process: ProcessTally, steady: Point) -> list[float]:
    """For each phase, the share of the marked rest that it has gained or lost by the roles."""
    marked = _marked(process) if steady.cost else NO_TIME
    return [
        (steady.phases[name].value - time) / marked[-1]
        if marked[-1] and name in steady.phases
        else 0.0
        for name, time in zip(PHASES, marked, strict=True)
    ]


def _moved(phases: Sequence[float], moves: Sequence[float]) -> tuple[float, ...]:
    return tuple(
        max(0.0, time + share * phases[-1]) for time, share in zip(phases, moves, strict=True)
    )


def _outcome(run: RunTally, live: bool) -> str:
    if run.exited is None:
        return "running" if live else "no longer watched"
    if run.exited.status is None:
        return "left running" if run.exited.left_running else "ended by costtui"
    return describe_exit(run.exited.status)


def _parts(run: RunTally, leader: ProcessTally) -> Iterator[RunPart]:
    stalls = [one.excess for one in leader.steady.stalls.one_offs()]
    yield RunPart("start-up", leader.found.startup)
    if leader.earlier[1]:
        yield RunPart("steady steps before the last change", *leader.earlier)
    yield RunPart("steady steps", leader.steady.seconds - sum(stalls), leader.steady.calls)
    for kind, name in _NAMES.items():
        if seconds := leader.apart.get(kind):
            yield RunPart(name, seconds, None if kind == "compile" else leader.times[kind] or None)
    if stalls:
        yield RunPart("one-off stalls", sum(stalls), len(stalls))
    if run.exited and run.exited.status is not None:
        counted = leader.found.startup + leader.steady.seconds + sum(leader.apart.values())
        counted += leader.earlier[0]
        yield RunPart("after the last step", max(0.0, run.exited.seconds - counted))


def _ranks(run: RunTally, moves: Sequence[float]) -> tuple[RankStep, ...]:
    """Only the leader is inspected, and the others run the same lines."""
    stepping = [each for each in run.processes.values() if each.steady.calls]
    found = []
    for one in sorted(stepping, key=lambda one: (one.seen.rank is None, one.seen.rank)):
        means, peers = _marked(one), [each / one.steady.calls for each in one.steady.peers]
        own = _moved([max(0.0, a - b) for a, b in zip(means, peers, strict=True)], moves)
        phases = dict(zip(PHASES, own, strict=True))
        found.append(
            RankStep(one.seen.rank, one.steps, sum(means), phases, sum(peers), one.seen.host)
        )
    return tuple(found) if len(found) > 1 else ()
