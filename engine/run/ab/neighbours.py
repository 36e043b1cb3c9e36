"""Keeps two versions comparable where other processes hold some of the cores.

OpenMP's threads, which torch uses, spin at the end of each operator until all have finished. If one
has lost its core, that takes a whole time slice, and a step takes up to a hundred times as long.
Threads that sleep instead are as many as before, and do the same work.
"""

import functools
import os
from collections.abc import Iterator, Mapping

import psutil

from ...probe.worker.interference import NodeLoad, usable_cores

LEAST_TAKEN = 0.5  # cores
WAITING = ("OMP_WAIT_POLICY", "GOMP_SPINCOUNT", "KMP_BLOCKTIME")


class Neighbours:
    """It looks once, before the first trial, so that all pairs of processes are alike."""

    def __init__(self, env_a: Mapping[str, str]) -> None:
        self._load, self._sides = NodeLoad(), (os.environ, {**os.environ, **env_a})

    @functools.cached_property
    def env(self) -> dict[str, str]:
        """For both sides. Whatever the user has said about waiting stands."""
        if any(name in side for side in self._sides for name in WAITING):
            return {}
        if (threads := max(map(_threads, self._sides))) < 2:
            return {}
        taken, _ = self._load.cores()
        lacking = min(taken, threads + taken - len(usable_cores()))
        return {WAITING[0]: "PASSIVE"} if lacking > LEAST_TAKEN else {}

    def remarks(self) -> Iterator[str]:
        if self.env:
            yield (
                "Other processes held some of the cores, so both sides ran with "
                f"{WAITING[0]}=PASSIVE, which keeps threads from spinning."
            )


def _threads(env: Mapping[str, str]) -> int:
    """By default torch has one for each physical core."""
    given = env.get("OMP_NUM_THREADS", "")
    if given.isdecimal():
        return int(given)
    return min(psutil.cpu_count(logical=False) or 1, len(usable_cores()))
