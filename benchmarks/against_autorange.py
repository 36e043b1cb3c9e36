"""The length of a whole run, and how its answer varies over reruns, against torch.utils.benchmark.

    python benchmarks/against_autorange.py [--reruns 20] [--workload torch_layers|jax_layers|steady]

The peer is `blocked_autorange()` at each of the same 8 sizes, then `numpy.polyfit` on the medians.
The two take turns. Both clocks start once the first size is set up, so imports count for neither
and later set-ups for both. costtui has a fresh process each time, while the peer keeps this one,
which favours the peer. costtui runs no inspection pass. Each of its runs is also set against the
one before, to see whether their intervals overlap, and against the median of them all, to see
whether its interval held that. About 3 minutes for each workload.
"""

import argparse
import time
from itertools import pairwise

import _sweeps
import numpy as np
from _common import sized
from torch.utils.benchmark import Timer

from costtui.engine.analysis.series import Fit
from costtui.engine.session.events import Prepared
from costtui.engine.stats.estimate import Estimate, half_width


def peer(workload: str) -> tuple[float, float]:
    """Seconds taken, and the fixed term."""
    sizes, medians, started = _sweeps.SIZES[workload], [], None
    for size in sizes:
        call = getattr(_sweeps, workload)(size)
        call()
        started = started or time.perf_counter()
        medians.append(Timer("call()", globals={"call": call}).blocked_autorange().median)
    return time.perf_counter() - started, np.polyfit(sizes, medians, 1)[1]


def ours(workload: str) -> tuple[float, Fit]:
    run = _sweeps.sweep(workload, _sweeps.SIZES[workload], no_trace=True)
    events = run.session.events
    first = next(event for event in events if isinstance(event, Prepared))
    return events[-1].at - first.at, run.report().series[0].fit


def overlap(a: Estimate | None, b: Estimate | None) -> bool:
    return a is not None and b is not None and a.low <= b.high and b.low <= a.high


def spread(values: np.ndarray) -> float:
    return np.quantile(values, 0.9) - np.quantile(values, 0.1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--reruns", type=int, default=sized(20, toy=1))
    parser.add_argument("--workload", choices=_sweeps.SIZES)
    args = parser.parse_args()
    for workload in [args.workload] if args.workload else _sweeps.SIZES:
        first = ours(workload)[1]
        rows = [(*ours(workload), *peer(workload)) for _ in range(args.reruns)]
        seconds, fits, peer_seconds, peer_fixed = zip(*rows, strict=True)
        mine, theirs = np.median(seconds), np.median(peer_seconds)
        print(f"{workload}, medians of {args.reruns} reruns")
        print(
            f"  whole run: {mine:.2f} s against {theirs:.2f} s, {mine / theirs:.2f}× (target 0.5×)"
        )
        a, b = 1e6 * np.array([fit.fixed.value for fit in fits]), 1e6 * np.array(peer_fixed)
        print(
            f"  fixed term: {np.median(a):.1f} µs against {np.median(b):.1f} µs; p10 to p90 "
            f"{spread(a):.2f} µs against {spread(b):.2f} µs, {spread(a) / spread(b):.2f}×"
        )
        for term in ("fixed", "marginal"):
            estimates = [getattr(fit, term) for fit in (first, *fits)]
            met = sum(overlap(*pair) for pair in pairwise(estimates))
            width = np.median([half_width(each) / each.value for each in estimates if each])
            truth = np.median([each.value for each in estimates if each])
            held = sum(each.low <= truth <= each.high for each in estimates[1:] if each)
            print(
                f"  {term}: ±{width:.1%}, held in {held} and overlapping in {met} of {args.reruns}"
            )


if __name__ == "__main__":
    main()
