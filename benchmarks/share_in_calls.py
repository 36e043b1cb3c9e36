"""The share of the measuring phase that is spent inside the user's calls.

    python benchmarks/share_in_calls.py [--runs 3]

Target: at least 90%. The phase runs from the end of the first set-up to the last sample. The user's
calls are set-ups, first calls, warm-ups, the call that refills the caches before a visit, and timed
calls; the share in timed calls alone is given too. About a minute.
"""

import argparse
import statistics

import _sweeps
from _common import sized

from costtui.engine.session.events import Prepared, Samples

SWEEPS = {
    "spin": [3000 + 4**power for power in range(1, 9)],
    "python_loop": [4**power for power in range(2, 10)],
    **_sweeps.SIZES,
}


def shares(run) -> tuple[float, float, float]:
    wall, timed = _sweeps.measuring_phase(run)
    prepared = [event for event in run.session.events if isinstance(event, Prepared)][1:]
    untimed = sum(event.setup + event.first_call + event.warmup for event in prepared)
    untimed += sum(event.lead_in for event in run.session.events if isinstance(event, Samples))
    return wall, (timed + untimed) / wall, timed / wall


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=sized(3, toy=1))
    args = parser.parse_args()
    for workload, sizes in sized(SWEEPS, toy=_sweeps.SIZES).items():
        runs = [shares(_sweeps.sweep(workload, sizes)) for _ in range(args.runs)]
        wall, inside, timed = map(statistics.median, zip(*runs, strict=True))
        print(
            f"{workload}: {inside:.1%} of {wall:.1f} s (target 90%); timed, {timed:.1%}", flush=True
        )


if __name__ == "__main__":
    main()
