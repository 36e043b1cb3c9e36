"""Tells when a machine had two speeds in one run, as when a neighbour came and went."""

import math
from dataclasses import dataclass

import numpy as np

from .arrays import SIGMA_PER_MAD, Flags, Floats, median

LEAST_SLOWDOWN = math.log(1.25)  # a smaller step is left to the intervals
LEAST_SEPARATION = 5.0  # in standard deviations of the fast group; halving a ramp gives 3
LEAST_GROUP, LEAST_SHARE = 3, 0.15  # rounds, and share of them, that make a group
# A neighbour only ever slows a machine, so the fast speed is the code's own. But a speed that one
# series or run catches briefly another will miss, so it is reported only if it held this often.
USUAL_SHARE = 0.4


@dataclass(frozen=True)
class Speeds:
    """Of each round."""

    slowness: Floats  # a logarithm; empty unless the rounds follow each other in time
    disturbed: Flags  # left out for being slow
    brief: Flags  # faster than the rest, but too few to be reported: intervals reach them

    @classmethod
    def steady(cls, rounds: int) -> "Speeds":
        return cls(np.zeros(0), np.zeros(rounds, dtype=bool), np.zeros(rounds, dtype=bool))


def two_speeds(slowness: Floats, processes: Floats, several_sizes: bool) -> tuple[Flags, Flags]:
    """The disturbed rounds and the brief fast ones. At most one of the two has any."""
    none = np.zeros(len(slowness), dtype=bool)
    ordered, count = np.sort(slowness), len(slowness)
    if ordered[-1] - ordered[0] < LEAST_SLOWDOWN:
        return none, none
    splits = np.arange(max(LEAST_GROUP, math.ceil(LEAST_SHARE * count)), count)
    # The split that most separates two groups (Otsu's), with wild rounds reined in.
    tamed = np.minimum(ordered, ordered[splits[0] - 1] + 4 * LEAST_SLOWDOWN)
    sums = (tamed - tamed.mean()).cumsum()[splits - 1]
    split = splits[np.argmax(sums**2 / (splits * (count - splits)))]
    fast, slow = median(ordered[:split]), median(ordered[split:])
    deviation = SIGMA_PER_MAD * median(np.abs(ordered[:split] - fast))
    if slow - fast < max(LEAST_SLOWDOWN, LEAST_SEPARATION * deviation):
        return none, none
    slower: Flags = slowness > (fast + slow) / 2
    by_chance = 2 * split * (count - split) / count
    if not several_sizes and np.count_nonzero(np.diff(slower)) > max(2, by_chance / 2):
        return none, none  # neither speed lasts, so both may be the code's own
    if set(processes[~slower].tolist()) != set(processes.tolist()):
        return none, none  # a process that is slow throughout is a replicate, not a disturbance
    return (slower, none) if split >= USUAL_SHARE * count else (none, ~slower)
