"""How often `compare` cries wolf on reruns, and how often it names a planted change exactly.

Targets, in 20 pairs: at most 1 rerun is called slower or faster, and at least 19 pairs with 20%
more fixed cost read "fixed slower, marginal same". Every session is a fresh worker process.
"""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

from _common import TOY_OPTIONS, sized

import costtui as ct
from costtui.engine.analysis.compare import compare
from costtui.engine.run.follow import open_feed

STUDY = """
import time

import numpy as np

import costtui as ct

study = ct.Study("reruns")
overhead = study.option("overhead", 1.0)


@study.case(n=[16, 1024, 16384, 65536])
def real(n):
    small, large = np.ones(8), np.linspace(1.0, 2.0, n)
    out = np.empty_like(large)

    def call():
        for _ in range(round(200 * overhead)):
            np.add(small, small)
        for _ in range(4):
            np.log(large, out=out)

    return call


@study.case(n=[16, 256, 1024, 4096])
def spin(n):
    def call():
        end = time.perf_counter() + 500e-6 * overhead + 1e-6 * n
        while time.perf_counter() < end:
            pass

    return call
"""
# What is compared: the case, and B's fixed cost as a multiple of A's.
TRIALS = {
    "rerun of NumPy code": ("real", 1.0),
    "NumPy code, fixed +20%": ("real", 1.2),
    "planted spin, fixed +20%": ("spin", 1.2),
}


def measure(folder, name, case, overhead, seconds):
    path = folder / f"{name}.json"
    settings = {"overhead": overhead}
    study, options = folder / "reruns.py", TOY_OPTIONS | sized({}, toy={"no_trace": True})
    ct.run(study, only=case, set=settings, output=path, max_time=seconds, **options)
    return open_feed(path).report()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--pairs", type=int, default=sized(20, toy=1), help="fewer give a short run"
    )
    parser.add_argument(
        "--seconds", type=float, default=sized(2.0, toy=None), help="the limit for each session"
    )
    parser.add_argument("--keep", type=Path, help="an empty folder to leave the sessions in")
    given = parser.parse_args()
    outcomes = {name: Counter() for name in TRIALS}
    failed = 0  # reruns that `--fail-on slower` does not pass
    with tempfile.TemporaryDirectory() as scratch:
        folder = given.keep or Path(scratch)
        (folder / "reruns.py").write_text(STUDY)
        for count in range(given.pairs):
            before = {}
            for name, (case, overhead) in TRIALS.items():
                if case not in before:
                    before[case] = measure(folder, f"{count}-{case}-a", case, 1.0, given.seconds)
                after = measure(folder, f"{count}-{case}-{overhead}", case, overhead, given.seconds)
                (pair,) = compare(before[case], after).pairs
                outcomes[name][pair.fixed.verdict, pair.marginal.verdict] += 1
                failed += overhead == 1 and bool(pair.regressions)
    for name, counts in outcomes.items():
        print(f"{name}, {given.pairs} pairs")
        for (fixed, marginal), count in counts.most_common():
            print(f"  {count:3}  fixed {fixed}, marginal {marginal}")
    reruns, _, spins = outcomes.values()
    alarms = sum(count for both, count in reruns.items() if {"slower", "faster"} & set(both))
    print(f"reruns called slower or faster: {alarms} of {given.pairs} (target: at most 1 of 20)")
    print(f"reruns that fail the gate: {failed} of {given.pairs}")
    print(f"planted change named exactly: {spins['slower', 'same']} (target: at least 19 of 20)")


if __name__ == "__main__":
    main()
