"""Two sides on the stand-in GPU."""

from costtui.engine.run.follow import open_feed
from tests.gpu import preloaded
from tests.run.harness import codes, write_study

BODY = """
    import torch, stand_in
    def f(n): stand_in.launch(n * float(os.environ.get("SECONDS", 2e-3)))
"""


def test_two_workers_of_ours_are_not_a_shared_gpu(gpu):
    """In place, since the stand-in driver knows its processes by their files."""
    gpu.configure(memory=80 << 30, context=2 << 30)
    study, session = write_study(gpu.folder, BODY), gpu.folder / "ab.json"
    options = ["--set", "n=2", "--no-trace", "--quick", "-o", session]
    options += ["--python", preloaded.worker_python(gpu.folder)]
    done = gpu.cli("ab", "--in-place", f"{study}:f", "--env-a", "SECONDS=1e-3", *options)
    assert done.returncode == 0, done.stderr
    report = open_feed(session).report()
    a, b = (side.series[0].points[0].spread.min for side in (report.a, report))
    assert 2e-3 <= a < 4e-3 <= b
    assert not any("GPU" in each for each in report.comparison.cautions)
    assert "gpu-shared" not in codes(report.a) | codes(report)
    assert any(gpu.processes == 2 for each in report.telemetry for gpu in each.gpus)
