"""Lines on the stand-in GPU: kernels are joined to the lines that launched them."""

import os

import pytest
from pytest import approx

from tests.gpu.conftest import gpu, nvml_library  # noqa: F401 (fixtures)
from tests.gpu.device import TORCH_DEVICE
from tests.lines.places import finding, named

STEP = """
    import torch, stand_in
    study = ct.Study("s")
    @study.case(n=[1, 4])
    def f(n):
        x = torch.ones(4, device="cuda")
        def call():
            stand_in.launch(n * 2e-3)  # large
            for _ in range(200):
                y = x + 1  # tiny
            for _ in range(12):
                (y + 1)[0].item()  # waits
            spin(0.02)
        return call
"""


@pytest.fixture
def report(gpu):  # noqa: F811
    installed = gpu.folder / "site-packages"  # so that the stand-in is no code of the user's
    installed.symlink_to(TORCH_DEVICE)
    gpu.env["PYTHONPATH"] = os.pathsep.join([str(installed), gpu.env["PYTHONPATH"]])
    return gpu.run(STEP, without=["Footprints"]).report()


def test_each_line_has_its_device_time_its_launches_and_its_waits(report):
    profile, lines = report.series[0].lines, named(report.series[0])
    assert "kernel-trace" in profile.methods
    assert lines["large"].nearest(1).device == approx(2e-3, rel=0.01)
    assert [lines[name].nearest(1).launches for name in ("large", "tiny")] == [1, 200]
    assert lines["waits"].waits and not lines["tiny"].waits
    assert finding(report, "host-sync").where.line == lines["waits"].place.line
