"""The live GPU path up to the screen, through nvidia-ml-py and a stand-in for the driver."""

import re

from tests.gpu.conftest import gpu, nvml_library  # noqa: F401 (fixtures)
from tests.gpu.test_live import DEVICE_BOUND
from tests.run.harness import write_study
from tests.screen.terminals import Pty


def test_a_live_run_shows_its_gpu_and_the_loss_of_it(gpu, tmp_path):  # noqa: F811
    target = f"{write_study(tmp_path, DEVICE_BOUND)}:f"
    options = ("--set", "n=4,8", "--no-trace", "--precision", "0.01", "--max-time", "600")
    gpu.configure(memory=80 << 30, context=2 << 30)
    names = "LD_LIBRARY_PATH", "FAKE_NVML", "STAND_IN_GPU", "PYTHONPATH", "OMP_NUM_THREADS"
    env = {name: gpu.env[name] for name in names}
    with Pty("run", target, *options, env=env, size=(160, 45)) as terminal:
        screen = terminal.wait_for("GPU 1*")
        assert re.search(r"GPU 0  .* 3% +1.0/80 GiB +250 W +61°C", screen)
        assert re.search(r"GPU 1\* .* 87% +\d.\d/80 GiB", screen)
        gpu.set("lost")
        assert "GPU 0 " in terminal.wait_for("fallen off the bus")
        terminal.send("q")
        assert terminal.exit_status() == 0
