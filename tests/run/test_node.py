import sys
import venv

import pytest

from costtui.engine.run.node.survey import usable_cores
from costtui.engine.run.workers.interpreter import choose_python, device_environment
from costtui.engine.session.node import Gpu, gpu_with_uuid
from tests.run.harness import visited, write_study


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/job/step", {"job/cpu.max": "50000 100000", "job/step/cpu.max": "max 100000"}),
        (
            "3:cpu,cpuacct:/job",
            {
                "cpu,cpuacct/job/cpu.cfs_quota_us": "500",
                "cpu,cpuacct/job/cpu.cfs_period_us": "1000",
            },
        ),
    ],
)
def test_a_quota_anywhere_above_the_cgroup_limits_the_cores(tmp_path, membership, files):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {**files, "proc/self/cgroup": membership}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert usable_cores(tmp_path) == 0.5


def test_more_threads_than_cores_is_reported(tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "999")
    study = write_study(tmp_path, "import numpy\ndef f(): pass")
    report = visited(f"{study}:f").report()
    (finding,) = [each for each in report.findings if each.code == "oversubscribed"]
    assert "999 threads" in finding.message


def test_a_device_number_counts_within_the_allocation(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "GPU-aa, MIG-bb")
    assert device_environment("cuda:1")["CUDA_VISIBLE_DEVICES"] == "MIG-bb"


def test_a_mig_instance_maps_to_its_parent():
    gpus = (Gpu(index=0), Gpu(index=1, uuid="GPU-AA", mig_uuids=("MIG-bb",)))
    assert [gpu_with_uuid(gpus, uuid) for uuid in ("aa", "bb", "cc", None)] == [
        gpus[1],
        gpus[1],
        None,
        None,
    ]


def test_a_pipx_install_uses_the_active_environment(tmp_path, monkeypatch):
    python = tmp_path / "active" / "bin" / "python"
    python.parent.mkdir(parents=True)
    python.touch(mode=0o755)
    monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path / "active"))
    monkeypatch.setattr("sys.prefix", str(tmp_path))
    assert choose_python(None) != str(python)
    (tmp_path / "pipx_metadata.json").touch()
    assert choose_python(None) == str(python)


def test_the_active_environment_is_used_if_only_it_can_import_torch(tmp_path, monkeypatch):
    venv.create(tmp_path)
    monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path))
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    assert choose_python(None) == sys.executable
    (tmp_path / "torch.py").touch()
    (packages,) = tmp_path.glob("lib/python*/site-packages")
    (packages / "elsewhere.pth").write_text(str(tmp_path))
    assert choose_python(None) == str(tmp_path / "bin/python")
