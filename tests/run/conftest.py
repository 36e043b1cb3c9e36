import os
import shutil
import subprocess
from pathlib import Path

import pytest

DOUBLES = Path(__file__).parents[1] / "doubles"


@pytest.fixture(scope="session")
def nvml_library(tmp_path_factory):
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler, to build the stand-in for the driver's library")
    folder = tmp_path_factory.mktemp("nvml")
    library = folder / "libnvidia-ml.so.1"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, DOUBLES / "nvml.c"], check=True)
    return folder


class Driver:
    """The environment for a process that sees the stand-in GPUs, and the switches on them."""

    def __init__(self, library, folder):
        self.folder = folder
        self.env = {
            **os.environ,
            "LD_LIBRARY_PATH": str(library),
            "FAKE_NVML": str(folder),
            "PYTHONPATH": str(DOUBLES / "gpu_torch"),
        }

    def set(self, name, value=1):
        (self.folder / name).write_text(str(value))


@pytest.fixture
def driver(nvml_library, tmp_path_factory):
    return Driver(nvml_library, tmp_path_factory.mktemp("driver"))
