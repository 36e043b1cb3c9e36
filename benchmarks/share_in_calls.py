"""The share of the measuring phase that is spent inside the user's calls.

    python benchmarks/share_in_calls.py [--runs 3]

Target: at least 90%. The phase runs from the end of the first set-up to the last sample. Only timed
calls are counted, so later set-ups, warm-ups and the calls that refill the caches before a visit
all count against it. About a minute.
"""

import argparse
import statistics

import _sweeps

SWEEPS = {
    "spin": [3000 + 4**power for power in range(1, 9)],
    "python_loop": [4**power for power in range(2, 10)],
    **_sweeps.SIZES,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    for workload, sizes in SWEEPS.items():
        phases = [_sweeps.measuring_phase(_sweeps.sweep(workload, sizes)) for _ in range(args.runs)]
        share = statistics.median(timed / wall for wall, timed in phases)
        wall = statistics.median(wall for wall, _ in phases)
        print(f"{workload}: {share:.1%} of {wall:.1f} s (target 90%)", flush=True)


if __name__ == "__main__":
    main()
