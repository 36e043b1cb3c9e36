"""Costs that most calls do not pay, and a long run does."""

import itertools
import time

import costtui as ct

study = ct.Study("recurring")


def spin(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        pass


@study.case(n=[1, 30, 100, 300])
def every_tenth(n):
    """A logging step. In the long run: 4.5 ms + 2 us x n."""
    calls = itertools.count(1)
    return lambda: spin(5e-4 + 2e-6 * n + (0.04 if next(calls) % 10 == 0 else 0))


@study.case(n=[500, 1000, 2000, 4000])
def collector(n):
    """Each call leaves cycles, and full collections walk a large heap."""
    heap = [[i] for i in range(200_000)]
    recent = []

    def call():
        nodes = [[heap] for _ in range(n)]
        for node in nodes:
            node.append(node)
        recent[:] = [*recent[-5:], nodes]

    return call
