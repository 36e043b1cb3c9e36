"""The machines that intervals must survive, shared by the tests and benchmarks/simulations.py."""

from tests.scaling.machine import SIZES, line, run

SCENARIOS = {
    "plain noise": {},
    "strong noise": {"call_noise": 0.2, "visit_noise": 0.1},
    "heavy tails": {"tails": True},
    "heavy tails of its own": {"own_tails": True},
    "drift": {"drift": 0.03},
    "speed steps": {"neighbour": True},
    "five unlike processes": {"process_noise": 0.03, "options": {"processes": 5}},
    # Changes of speed that can outlast a short run.
    "slow drift": {"drift": 0.03, "drift_time": 2.0},
    "silent speed steps": {"neighbour": True, "silent": True},
}


def shape_warned(series, findings):
    return series.fit.shape != "linear" or bool({"not-linear", "non-monotonic"} & set(findings))


def cliff_found(machine, **options):
    """Whether a doubling of the time, from a random size on, becomes a boundary at that size."""
    start = SIZES[machine.random.integers(1, len(SIZES))]
    series, _ = run(lambda size: line(size) * (2 if size >= start else 1), machine, **options)
    return start in [regime.first for regime in series.fit.regimes[1:]]
