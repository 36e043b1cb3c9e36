"""Beside other processes, both sides' threads sleep rather than spin."""

import psutil
import pytest

import costtui as ct
from costtui.engine.probe.worker.interference import NodeLoad
from costtui.engine.run.ab import neighbours
from tests.run.harness import write_study

STUDY = """
    study = ct.Study("waiting")

    @study.case()
    def step():
        assert os.environ["OMP_WAIT_POLICY"] == "PASSIVE"
        return lambda: spin(1e-4)
"""


@pytest.fixture
def node(monkeypatch):
    def set_up(physical, usable, taken, **env):
        for name in ("OMP_NUM_THREADS", *neighbours.WAITING):
            monkeypatch.delenv(name, raising=False)
        for name, value in env.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr(psutil, "cpu_count", lambda logical=True: physical)
        monkeypatch.setattr(neighbours, "usable_cores", lambda: set(range(usable)))
        monkeypatch.setattr(NodeLoad, "cores", lambda self: (taken, usable - taken))

    return set_up


@pytest.mark.parametrize(
    "physical, usable, taken, env, env_a, passive",
    [
        (2, 2, 1.0, {}, {}, True),
        (2, 2, 0.2, {}, {}, False),
        (64, 128, 10.0, {}, {}, False),
        (64, 8, 1.0, {}, {}, True),
        (2, 2, 0.0, {"OMP_NUM_THREADS": "8"}, {}, False),
        (2, 2, 2.0, {"OMP_NUM_THREADS": "1"}, {}, False),
        (2, 2, 1.0, {"OMP_NUM_THREADS": "1"}, {"OMP_NUM_THREADS": "2"}, True),
        (2, 2, 1.0, {"OMP_WAIT_POLICY": "ACTIVE"}, {}, False),
        (2, 2, 1.0, {}, {"GOMP_SPINCOUNT": "0"}, False),
    ],
)
def test_threads_sleep_only_where_others_hold_cores_that_they_need(
    node, physical, usable, taken, env, env_a, passive
):
    node(physical, usable, taken, **env)
    found = neighbours.Neighbours(env_a)
    assert found.env == ({"OMP_WAIT_POLICY": "PASSIVE"} if passive else {})
    assert len([*found.remarks()]) == passive


def test_both_sides_get_the_variable_and_the_report_says_so(node, tmp_path):
    node(2, 2, 1.0)
    study = write_study(tmp_path, STUDY)
    result = ct.ab(str(study), env_a={"SIDE": "a"}, quick=True, no_trace=True, threshold=50)
    assert result.comparisons[0].times and "OMP_WAIT_POLICY=PASSIVE" in " ".join(result.notes)
