"""A test's handle on the stand-in GPU. tests/doubles/torch_device/stand_in describes the device."""

import inspect
import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

from costtui.engine.run.follow import open_feed
from tests.run.harness import write_study

TORCH_DEVICE = Path(__file__).parents[1] / "doubles" / "torch_device"
DEFAULT_MEMORY = 1 << 30
COSTTUI_WITHOUT = """
from costtui.__main__ import main
from costtui.engine.run import passes
passes.PASSES = [each for each in passes.PASSES if each.__name__ not in {!r}]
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

        `without` names inspection passes that the test has no use for, as each takes seconds.
        """
        study, output = write_study(self.folder, body), self.folder / "session.json"
        arguments = [
            *["--quick"] * quick,
            "--precision",
            "20",
            "-o",
            output,
            "--overwrite",
            *options,
        ]
        script = COSTTUI_WITHOUT.format(without)
        self._python(script, "run", f"{study}{target and ':'}{target}", *arguments)
        return open_feed(output)

    def call(self, function, *arguments):
        """Run a self-contained function in a new process, and return its result through JSON."""
        script = "\n".join(
            [
                "import json",
                textwrap.dedent(inspect.getsource(function)),
                f"print(json.dumps({function.__name__}(*{arguments!r})))",
            ]
        )
        return json.loads(self._python(script).splitlines()[-1])

    def _python(self, script, *arguments):
        done = subprocess.run(
            [sys.executable, "-P", "-c", script, *map(str, arguments)],
            env=self.env,
            capture_output=True,
            text=True,
            timeout=180,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout
