"""How often each input in tests/faults/code gets its right answer.

    python benchmarks/faults.py [--runs 10] [--only NAME]

Times must be within 10%. Where the truth depends on the machine, it comes from a bare loop in a
process of its own, run before and after. The busy row has twice as many runs.
"""

import argparse
import contextlib
import os
import statistics
import subprocess
import sys
import time
import timeit
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from _common import TOY_OPTIONS, sized

import costtui as ct

CODE = Path(__file__).resolve().parents[1] / "tests" / "faults" / "code"
BARE_LOOP = """
import sys, time, recurring
call = recurring.collector._function(4000)
for _ in range(100): call()
start = time.perf_counter()
for _ in range(400): call()
print((time.perf_counter() - start) / 400)
"""


def run(file, *cases):
    report = ct.run(CODE / file, only=cases, no_trace=True, **TOY_OPTIONS)
    codes = {
        one.case: {f.code for f in report.findings if f.case == one.case} for one in report.series
    }
    return report, codes


def near(estimate, truth):
    return estimate is not None and abs(estimate.value / truth - 1) <= 0.1


def every_tenth():
    report, codes = run("recurring.py", "every_tenth")
    (series,) = report.series
    seen = series.points[0].recurring
    right = (
        seen and seen.every == 10 and near(seen.seconds, 0.04) and near(series.fit.fixed, 4.5e-3)
    )
    return {"every_tenth": right and "recurring-cost" in codes["every_tenth"]}


def other_costs():
    report, codes = run("more.py", "checkpoint", "nap", "refill", "on_a_timer", "every_other")
    times = {one.case: one.points[0].seconds for one in report.series}
    costs = {one.case: one.points[0].recurring for one in report.series}
    return {
        "checkpoint": costs["checkpoint"] and costs["checkpoint"].cause == "io",
        "nap": costs["nap"] and (costs["nap"].every, costs["nap"].cause) == (7, "sleep"),
        "refill": times["refill"].low <= 7e-4 <= times["refill"].high,
        "on_a_timer": near(times["on_a_timer"], 5e-4 / 0.9)
        and "recurring-cost" in codes["on_a_timer"],
        "every_other": near(times["every_other"], 0.0325),
    }


def collector():
    def bare():
        command = [sys.executable, "-B", "-c", BARE_LOOP]
        return float(subprocess.run(command, cwd=CODE, capture_output=True, check=True).stdout)

    before, (report, codes), after = bare(), run("recurring.py", "collector"), bare()
    point = report.series[0].points[-1]
    named = (
        point.recurring and point.recurring.cause == "gc" and "recurring-cost" in codes["collector"]
    )
    within = 0.9 * min(before, after) <= point.seconds.value <= 1.1 * max(before, after)
    return {"collector: named": named, "collector: time": within}


def unfinished():
    """A sleep overshoots and a thread takes time to wake, so a bare loop is a second truth."""
    report, _ = run("unfinished.py")
    found, pool = {}, ThreadPoolExecutor(1)
    bare = {"future": lambda work: pool.submit(work).result(), "lazy": lambda work: work()}
    for one in report.series:
        planted = [(point.seconds, 2e-3 + 1e-5 * point.size) for point in one.points]
        found[f"{one.case}: as planted"] = all(near(*pair) for pair in planted)
        looped = []
        for estimate, seconds in planted:
            call = partial(bare[one.case], partial(time.sleep, seconds))
            looped.append(near(estimate, statistics.median(timeit.repeat(call, number=5)) / 5))
        found[f"{one.case}: as a bare loop"] = all(looped)
    return found


def collective():
    report, _ = run("collective.py")
    blocking, handle = (one.points[-1].seconds for one in report.series)
    overlap = blocking.low <= handle.high and handle.low <= blocking.high
    return {"collective: time": near(handle, blocking.value), "collective: intervals meet": overlap}


def vanished():
    _, codes = run("vanished.py")
    advice = {"fixed-cost-dominates", "sublinear"}
    return {case: "vanished-work" in own and not own & advice for case, own in codes.items()}


def growing():
    report, codes = run("growing.py")
    message = next((f.message for f in report.findings if f.code == "growing-state"), "")
    amount = any(f"{micro / 10} µs more" in message for micro in range(36, 45))
    return {"growing": amount and codes["cache_grows"] == {"growing-state"}}


@contextlib.contextmanager
def beside_busy_loops():
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    loops = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(2)]
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)
        for loop in loops:
            loop.kill()
            loop.wait()


def contended():
    with beside_busy_loops():
        report, codes = run("contended.py")
    bent = codes["linear"] & {"not-linear", "non-monotonic", "low-efficiency", "recurring-cost"}
    return {
        "contended: one line": len(report.series[0].fit.regimes) == 1 and not bent,
        "contended: named": "contended" in [each.code for each in report.findings],
    }


def main() -> None:
    checks = (
        every_tenth,
        other_costs,
        collector,
        unfinished,
        collective,
        vanished,
        growing,
        contended,
    )
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=sized(10, toy=1))
    parser.add_argument(
        "--only", choices=[check.__name__ for check in checks], default=sized(None, toy="growing")
    )
    args = parser.parse_args()
    for check in checks:
        if args.only in (None, check.__name__):
            runs = [check() for _ in range(args.runs * (2 if check is contended else 1))]
            for name in runs[0]:
                print(
                    f"{name}: {sum(bool(each[name]) for each in runs)} of {len(runs)}", flush=True
                )


if __name__ == "__main__":
    main()
