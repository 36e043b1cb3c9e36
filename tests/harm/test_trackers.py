"""A trial registers no run and uploads nothing, even if the script insists."""

import http.server
import threading

import pytest

from tests.run.harness import cli

# These packages are large. Each stand-in has the function through which the real one connects.
STAND_INS = {
    "wandb/__init__.py": "def init(project=None, mode=None): return mode",
    "mlflow/__init__.py": "from .tracking._tracking_service import utils",
    "mlflow/tracking/_tracking_service/utils.py": "def _resolve_tracking_uri(uri=None): return uri",
    "comet_ml.py": "class Experiment:\n def __init__(s, disabled=False): s.disabled = disabled",
}
TRACKING = """
import os
os.environ["WANDB_MODE"] = "online"
import comet_ml, mlflow, wandb
def step(): pass
print(wandb.init(mode="online"), os.environ["WANDB_MODE"], comet_ml.Experiment().disabled)
print(mlflow.utils._resolve_tracking_uri("http://tracker").partition(":")[0])
for _ in range(9): step()
"""
UPLOADING = """
import huggingface_hub as hub
def step(): pass
name = hub.create_repo("me/model", exist_ok=True).repo_id
hub.upload_folder(repo_id=name, folder_path=".", run_as_future=True).result()
hub.HfApi().upload_file(path_or_fileobj=b"weights", path_in_repo="w", repo_id=name)
print(name, hub.file_exists(name, "config.json"))
for _ in range(9): step()
"""


def run(folder, script, *options):
    (folder / "job.py").write_text(script)
    return cli("watch", *options, "--step", "job.py:step", "--", "python", "job.py")


@pytest.mark.parametrize(
    ("options", "printed"),
    [
        ((), "online online False\nhttp\n"),
        (("--steps", "99"), "disabled disabled True\nfile\n"),
        (("--steps", "99", "--in-place"), "disabled disabled True\nfile\n"),
    ],
)
def test_trackers_are_off_in_a_trial_and_on_in_a_job(folder, options, printed):
    for name, text in STAND_INS.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    assert run(folder, TRACKING, *options).stdout.startswith(printed)


def test_the_hub_is_read_and_not_written(folder, monkeypatch):
    asked = []

    class Hub(http.server.BaseHTTPRequestHandler):
        def send_error(self, *_):
            """Every request ends here, since no method is defined."""
            asked.append(self.command)
            self.send_response(404)
            self.send_header("X-Error-Code", "EntryNotFound")
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
        done = run(folder, UPLOADING, "--steps", "99")
        server.shutdown()
    assert done.stdout.startswith("me/model False\n"), done.stderr
    assert asked and {*asked} <= {"HEAD", "GET"}
