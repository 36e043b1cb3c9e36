"""Time to ±5%, and the spread of the fixed term over reruns, against torch.utils.benchmark.

    python benchmarks/against_autorange.py [--reruns 20] [--workload torch_layers|jax_layers|steady]

The peer is `blocked_autorange()` at each of the same 8 sizes, then `numpy.polyfit` on the medians.
The two take turns. Both clocks start once the first size is set up, so imports count for neither
and later set-ups for both. costtui has a fresh process each time, while the peer keeps this one,
which favours the peer. A run goes on past ±5% for a few seconds if it sees the machine's speed
change, so both times are given. About 4 minutes for each workload.
"""

import argparse
import math
import time

import _sweeps
import numpy as np
from torch.utils.benchmark import Timer

from costtui.engine.analysis.analyser import Analyser
from costtui.engine.analysis.estimate import half_width
from costtui.engine.session.events import Prepared, Samples
from costtui.engine.session.session import Session

LEAST_ROUNDS = 5  # an interval from fewer may be narrow by luck


def peer(workload: str) -> tuple[float, float]:
    """Seconds taken, and the fixed term."""
    sizes, medians, started = _sweeps.SIZES[workload], [], None
    for size in sizes:
        call = getattr(_sweeps, workload)(size)
        call()
        started = started or time.perf_counter()
        medians.append(Timer("call()", globals={"call": call}).blocked_autorange().median)
    return time.perf_counter() - started, np.polyfit(sizes, medians, 1)[1]


def ours(workload: str) -> tuple[float, float, float]:
    """Seconds until both terms showed ±5%, seconds until the run ended, and the fixed term."""
    run = _sweeps.sweep(workload, _sweeps.SIZES[workload])
    fixed = run.report().series[0].fit.fixed.value
    return first_precise(run.session), _sweeps.measuring_phase(run)[0], fixed


def first_precise(session: Session) -> float:
    """Replays the session. Infinite if it never got there."""
    replay = Session(session.spec)
    analyser = Analyser(replay)
    start = next(event.at for event in session.events if isinstance(event, Prepared))
    for event in session.events:
        replay.events.append(event)
        if isinstance(event, Samples) and event.round >= LEAST_ROUNDS:
            fit = analyser.report().series[0].fit
            terms = fit.fixed, fit.marginal
            if all(t and t.low and half_width(t) <= 0.05 * t.value for t in terms):
                return event.at - start
    return math.inf


def spread(values: np.ndarray) -> float:
    return np.quantile(values, 0.9) - np.quantile(values, 0.1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--reruns", type=int, default=20)
    parser.add_argument("--workload", choices=_sweeps.SIZES)
    args = parser.parse_args()
    for workload in [args.workload] if args.workload else _sweeps.SIZES:
        rows = [(*ours(workload), *peer(workload)) for _ in range(args.reruns)]
        precise, ended, fixed, peer_seconds, peer_fixed = np.array(rows).T
        theirs = np.median(peer_seconds)
        print(f"{workload}, medians of {args.reruns} reruns; the peer took {theirs:.2f} s")
        for what, seconds in (("both terms show ±5%", precise), ("the run ends", ended)):
            mine, within = np.median(seconds), (seconds <= 0.5 * theirs).sum()
            print(
                f"  until {what}: {mine:.2f} s, {mine / theirs:.2f}× "
                f"(target 0.5×, met in {within} of {args.reruns})"
            )
        a, b = 1e6 * fixed, 1e6 * peer_fixed
        print(
            f"  fixed term: {np.median(a):.1f} µs against {np.median(b):.1f} µs; p10 to p90 "
            f"{spread(a):.2f} µs against {spread(b):.2f} µs, {spread(a) / spread(b):.2f}× "
            "(target 0.25×)",
            flush=True,
        )


if __name__ == "__main__":
    main()
