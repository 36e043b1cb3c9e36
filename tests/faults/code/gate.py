"""Run once as it is, then with --set change=cliff, crash or stall. Each change must fail a gate."""

import itertools
import time

import costtui as ct

study = ct.Study("gate")
CHANGE = study.option("change", "none", "none, cliff, crash or stall")


def spin(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        pass


@study.case(n=[1, 30, 100, 300, 1000, 3000, 10_000])
def step(n):
    if CHANGE == "crash" and n > 1000:
        raise MemoryError
    calls = itertools.count(1)
    seconds = (1e-3 + 1e-6 * n) * (3.5 if CHANGE == "cliff" and n == 300 else 1)
    return lambda: spin(seconds + (0.04 if CHANGE == "stall" and next(calls) % 10 == 0 else 0))
