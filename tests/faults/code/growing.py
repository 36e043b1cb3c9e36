"""Calls whose cost depends on how many calls came before."""

import itertools
import time

import costtui as ct

study = ct.Study("growing")


def spin(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        pass


@study.case(n=[1, 4, 16, 64])
def cache_grows(n):
    """Like decoding without resetting the cache: each call costs 4 us more than the last."""
    calls = itertools.count()
    return lambda: spin(5e-4 + 1e-5 * n + 4e-6 * next(calls))
