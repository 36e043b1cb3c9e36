import gc
import os
import shutil
import signal
from pathlib import Path

import pytest

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"

# Tests run side by side, and a thread pool that spins would take the others' cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")

# Or each process that a test starts would compile costtui anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

# See fewer_collections.pth. A test of the collector takes the fixture `usual_collections`.
os.environ["COSTTUI_TESTS_FEWER_COLLECTIONS"] = "1"
gc.set_threshold(50_000)

# A shell ignores these in what it starts in the background, and our jobs would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGQUIT, signal.SIG_DFL)


@pytest.fixture(autouse=True)
def data_folder(tmp_path_factory, monkeypatch):
    """Keeps sessions out of the real data folder."""
    folder = tmp_path_factory.mktemp("data")
    monkeypatch.setenv("XDG_DATA_HOME", str(folder))
    return folder / "costtui" / "sessions"


@pytest.fixture(autouse=True, scope="session")
def user_folders(tmp_path_factory):
    """One cache for all tests, so that this machine's ceilings are measured once.

    The data folder is for fixtures that a module shares, which run before `data_folder`.
    """
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("data")))
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def usual_collections(monkeypatch):
    monkeypatch.delenv("COSTTUI_TESTS_FEWER_COLLECTIONS")


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("needs ../shared/data: other people's recordings, which we do not ship")
    return SHARED_DATA


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not (
        shutil.which("nvidia-smi") and Path("/dev/nvidiactl").exists()
    ):
        pytest.skip("needs an NVIDIA GPU")
