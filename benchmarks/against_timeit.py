"""The reported time against timeit's, for calls of 1 µs to 100 ms.

    python benchmarks/against_timeit.py [--turns 9]

Target: within 3% or 100 ns. The two take turns, and the median of the turns' ratios is given, since
a shared machine changes speed between one turn and the next. How far timeit is from its own
previous turn shows how much of a difference is the machine's, and each tool's fastest turn compares
the two at the machine's full speed. A spin lasts as long at any speed, which leaves only the tools'
own errors. About 2 minutes.
"""

import argparse
import itertools
import statistics
import timeit

import _sweeps
from _common import sized

from costtui.engine.units import format_seconds

# Each workload's sizes, for calls of about 1 µs to 100 ms.
SIZES = {
    "spin": [10**power for power in range(6)],
    "python_loop": [150 * 10**power for power in range(6)],
}
BLOCK = 0.01  # seconds in each of timeit's repeats


def by_timeit(workload: str, size: int) -> float:
    timer = timeit.Timer(getattr(_sweeps, workload)(size))
    number = max(1, round(BLOCK / min(timer.repeat(2, 1))))
    return statistics.median(timer.repeat(5, number)) / number


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--turns", type=int, default=sized(9, toy=2))
    turns = max(2, parser.parse_args().turns)
    print("| Workload | timeit | Ratio | Within target | timeit against itself | Fastest turns |")
    print("|---|---|---|---|---|---|")
    for workload, sizes in sized(SIZES, toy={"spin": [1, 10]}).items():
        ours, theirs = [], []
        for _ in range(turns):
            points = (
                _sweeps.sweep(workload, sizes, max_time=sized(3.0, toy=None))
                .report()
                .series[0]
                .points
            )
            ours.append([point.cost.value for point in points])
            theirs.append([by_timeit(workload, size) for size in sizes])
        for mine, peer in zip(zip(*ours, strict=True), zip(*theirs, strict=True), strict=True):
            seconds = statistics.median(peer)
            ratio = statistics.median(a / b for a, b in zip(mine, peer, strict=True))
            itself = statistics.median(abs(a / b - 1) for a, b in itertools.pairwise(peer))
            within = abs(ratio - 1) <= max(0.03, 100e-9 / seconds)
            row = f"{format_seconds(seconds)} | {ratio:.3f} | {'yes' if within else 'no'}"
            print(
                f"| {workload} | {row} | ±{itself:.1%} | {min(mine) / min(peer):.3f} |", flush=True
            )


if __name__ == "__main__":
    main()
