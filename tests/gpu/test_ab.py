"""Two sides on the stand-in GPU."""

from costtui.engine.run.follow import open_feed
from tests.run.harness import cli, codes, write_study

BODY = """
    import torch, stand_in
    def f(n): stand_in.launch(n * float(os.environ.get("SECONDS", 2e-3)))
"""


def test_two_workers_of_ours_are_not_a_shared_gpu(gpu):
    """In place, since the stand-in driver knows its processes by their files."""
    gpu.configure(memory=80 << 30, context=2 << 30)
    study, session = write_study(gpu.folder, BODY), gpu.folder / "ab.json"
    options = ["--set", "n=2", "--no-trace", "--max-time", 4, "--fail-on", "slower", "-o", session]
    done = cli("ab", "--in-place", f"{study}:f", "--env-a", "SECONDS=1e-3", *options, env=gpu.env)
    assert done.returncode == 1 and "more time at n=2" in done.stderr, done.stderr
    report = open_feed(session).report()
    assert not report.comparison.cautions
    assert "gpu-shared" not in codes(report.a) | codes(report)
    assert any(gpu.processes == 2 for each in report.telemetry for gpu in each.gpus)
