"""The checks of `costtui doctor --self-test`, on a real NVIDIA GPU with CUDA builds of both."""

import pytest

from costtui.engine.run.self_test import run_self_test
from costtui.engine.session.spec import Options

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("framework", ["torch", "jax"])
def test_every_known_answer_is_found(framework):
    checks = run_self_test(Options(device="cuda"), [framework]).checks
    assert [check for check in checks if check.verdict != "pass"] == []
    assert {check.device for check in checks} == {"cuda:0"}
