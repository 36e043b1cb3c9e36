"""Short versions of benchmarks/simulations.py, with limits as much looser as so few runs need."""

import numpy as np
import pytest

from tests.scaling.machine import FIXED, MARGINAL, Machine, holds, run
from tests.scaling.scenarios import SCENARIOS, cliff_found, shape_warned

RUNS = 20


@pytest.mark.parametrize(
    "name", ["plain noise", "heavy tails", "drift", "speed steps", "slow drift"]
)
def test_intervals_hold_the_truth_where_the_planner_stops(name):
    runs = [run(machine=Machine(seed, **SCENARIOS[name])) for seed in range(RUNS)]
    terms = [pair for s, _ in runs for pair in ((s.fit.fixed, FIXED), (s.fit.marginal, MARGINAL))]
    assert np.mean([holds(*pair) for pair in terms]) >= 0.85
    widest = 0.1 if "drift" in name else 0.06  # a wander widens what reached ±5% at one speed
    assert np.median([(term.high - term.low) / 2 / truth for term, truth in terms]) <= widest
    assert sum(shape_warned(*each) for each in runs) <= 0.05 * RUNS


@pytest.mark.parametrize("name", ["plain noise", "heavy tails", "drift", "speed steps"])
def test_a_doubling_is_found_wherever_it_is(name):
    assert sum(cliff_found(Machine(seed, **SCENARIOS[name])) for seed in range(10)) == 10
