"""A test's handle on the stand-in GPU. tests/doubles/torch_device/stand_in describes the device."""

import inspect
import json
import os
import subprocess
import textwrap
from pathlib import Path

from costtui.engine.run.follow import open_feed
from tests.gpu import preloaded
from tests.run.harness import write_study

TORCH_DEVICE = Path(__file__).parents[1] / "doubles" / "torch_device"
DEFAULT_MEMORY = 1 << 30
# The passes get all the time that they need, however busy the machine is, and make fewer looks.
COSTTUI = """
from costtui.__main__ import main
from costtui.engine.run import passes
passes.PASSES = [each for each in passes.PASSES if each.__name__ not in {without!r}]
passes.lines.LEAST_SECONDS = passes.footprints.LEAST_SECONDS = 600
passes.lines.ROUNDS, passes.lines.LOOK_SECONDS = 2, (0.004, 0.004)
main()
"""


class StandInGpu:
    """`env` is for processes whose torch and NVML both see the stand-in, and share its memory."""

    def __init__(self, nvml_library, folder):
        self.folder, self._settings = folder, {}
        paths = [str(TORCH_DEVICE), *filter(None, [os.environ.get("PYTHONPATH")])]
        self.env = {
            **{name: value for name, value in os.environ.items() if name != "CUDA_VISIBLE_DEVICES"},
            "PYTHONPATH": os.pathsep.join(paths),
            "LD_LIBRARY_PATH": str(nvml_library),
            "STAND_IN_GPU": str(folder),
            "FAKE_NVML": str(folder),
            "XDG_CACHE_HOME": str(folder / "cache"),  # each test's device has its own ceilings
            "OMP_NUM_THREADS": "1",  # a thread pool would compete with the spinning waits
        }
        self.configure(memory=DEFAULT_MEMORY)

    @classmethod
    def built_in(cls, folder):
        """For a benchmark, which has no fixture to compile the stand-in for NVML."""
        library = ["-o", folder / "libnvidia-ml.so.1", TORCH_DEVICE.parent / "nvml.c"]
        subprocess.run(["cc", "-shared", "-fPIC", *library], check=True)
        return cls(folder, folder)

    def configure(self, **settings):
        """Set fields of `stand_in.Settings`, for the processes that start from now on."""
        self._settings |= settings
        (self.folder / "settings.json").write_text(json.dumps(self._settings))
        self.set("memory", self._settings["memory"])

    def set(self, name, value=1):
        """Switch on a fault or a reading of tests/doubles/nvml.c."""
        (self.folder / name).write_text(str(value))

    def run(self, body, *options, target="", quick=True, without=()):
        """`costtui run` on a study with this text, after the harness's prelude.

        `without` names inspection passes that the test has no use for.
        """
        study, output = write_study(self.folder, body), self.folder / "session.json"
        options += (*["--quick"] * quick, "--precision", "20", "-o", output, "--overwrite")
        if "torch" in body:
            options += ("--python", preloaded.worker_python(self.folder))
        done = self.cli("run", f"{study}{target and ':'}{target}", *options, without=without)
        assert done.returncode == 0, done.stderr
        return open_feed(output)

    def cli(self, *arguments, without=()):
        return self.python(COSTTUI.format(without=without), *arguments)

    def call(self, function, *arguments):
        """Run a self-contained function in a new process, and return its result through JSON."""
        script = "\n".join(
            [
                "import json",
                textwrap.dedent(inspect.getsource(function)),
                f"print(json.dumps({function.__name__}(*{arguments!r})))",
            ]
        )
        done = self.python(script, with_torch="torch" in script)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout.splitlines()[-1])

    def python(self, code, *arguments, with_torch=False):
        command = [*preloaded.python(with_torch), "-c", code, *map(str, arguments)]
        return subprocess.run(command, env=self.env, capture_output=True, text=True, timeout=600)


def without_module(name, folder, env):
    """An environment in which a new interpreter finds that this module is not installed."""
    (folder / "sitecustomize.py").write_text(f"import sys\nsys.modules[{name!r}] = None\n")
    return env | {"PYTHONPATH": os.pathsep.join([str(folder), env.get("PYTHONPATH", "")])}
