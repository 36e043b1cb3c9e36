"""Whole runs through the command line and `ct.run`, with real workers."""

import fcntl
import os
import signal
import subprocess
import sys

import pytest

import costtui as ct
from costtui.tui.cli.main import invoke
from tests.run.harness import until

COSTTUI = [sys.executable, "-m", "costtui"]
# A program that prints a planted time, so that a busy machine cannot disturb the result.
PRINTER = ["--parse", r"took (\d+) us", "--unit", "us", "--", "sh", "-c"]
LINE = [*PRINTER, 'echo "took $((3000 + $0)) us"', "{n}"]
KNOBS = """
import costtui as ct

study = ct.Study("planted")
corner = study.option("corner", 1.0)
SCRIPT = '''BEGIN {
    srand(seed); c = ENVIRON["CHANNELS"]
    time = (20 + size / 1000) * (c == 2 ? 1.8 : 1) * (tile == 8 ? 0.7 : 1) * (depth == 1 ? 1.2 : 1)
    if (c == 2 && tile == 8 && depth == 4) time *= corner
    for (cycle = 0; cycle < 5; cycle++) print "took", time * (0.99 + 0.02 * rand()), "us"
}'''


@study.case(
    size=ct.Size([4096]),
    channels=ct.Knob([2, 12], reference=12, cross=[2], env="CHANNELS"),
    tile=ct.Knob([8, 16], reference=16, cross=[8]),
    depth=ct.Knob([1, 4], reference=4, cross=[1]),
)
def ring(size, tile, depth):
    values = {"size": size, "tile": tile, "depth": depth, "corner": corner}
    variables = [word for name, value in values.items() for word in ("-v", f"{name}={value}")]
    seeded = ["sh", "-c", 'exec awk -v seed=$$ "$@"', "awk", *variables, SCRIPT]
    return ct.Command(seeded, parse=r"took ([\\d.]+) us", unit="us")
"""


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_program_is_swept_and_fail_on_makes_it_a_gate(capsys):
    options = ["--set", "n=1,100,400,1000", "--quick", "--fail-on", "fixed-cost-dominates"]
    assert invoke(["run", *options, "-o", "s.json", *LINE]) == 1
    out, err = capsys.readouterr()
    assert "! fixed-cost-dominates" in out and "Saved to" in err and "\x1b" not in out + err
    fit = ct.load("s.json").series[0].fit
    assert (fit.fixed.value, fit.marginal.value) == pytest.approx((3e-3, 1e-6), rel=0.01)


def test_a_run_that_measures_nothing_exits_with_3(capsys):
    assert invoke(["run", "--quick", "--", "false"]) == 3
    assert "point-failed" in capsys.readouterr().out


def test_a_study_that_does_not_load_names_its_line(capsys, tmp_path):
    (tmp_path / "broken.py").write_text("import costtui\n1 / 0\n")
    assert invoke(["run", "broken.py"]) == 2
    out, err = capsys.readouterr()
    assert out == "" and "broken.py:2" in err.splitlines()[-1] and "Traceback" not in err


def test_the_starter_study_runs_as_it_is(capsys):
    assert invoke(["new"]) == 0
    report = ct.run("study.py", quick=True, precision=100, no_trace=True)
    assert [series.case for series in report.series] == ["total", "total", "transpose"]
    points = [point for series in report.series for point in series.points]
    assert all(point.error is None for point in points) and any(p.samples for p in points)


def test_a_study_object_runs_from_a_script():
    study = ct.Study("mine")

    @study.case(n=[1, 2, 3])
    def echo(n):
        return ct.Command(["echo", str(10 + n)], parse=r"(\d+)", unit="ms")

    report = ct.run(study, set={"n": [1, 10, 100]}, quick=True, output="mine.json")
    assert [point.seconds.value for point in report.series[0].points] == pytest.approx(
        [0.011, 0.02, 0.11]
    )
    assert ct.load("mine.json").to_dict() == report.to_dict()
    with pytest.raises(ct.InputError, match=r"mine\.json"):
        ct.run(study, output="mine.json")


def test_only_a_planted_corner_is_an_interaction(tmp_path):
    (tmp_path / "knobs.py").write_text(KNOBS)
    report = ct.run("knobs.py", set={"corner": 1.5}, quick=True)
    slowed = {"channels": 2, "tile": 8, "depth": 4}
    raised = [finding.params for finding in report.findings if finding.code == "interaction"]
    assert raised == [slowed]
    assert len(report.interactions) == 4
    for one in report.interactions:
        planted = 0.5 if one.params == slowed else 0.0
        assert one.residual.value == pytest.approx(planted, abs=0.05)
    assert report.tunings[0].exports == ["export CHANNELS=12", "# arguments: tile=8 depth=4"]


@pytest.fixture
def held_run(tmp_path):
    """A plain run whose program has started, and waits until there is a file named `go`."""
    started = []

    def start(*options, stdout=subprocess.PIPE):
        wait = "touch begun; until [ -e go ]; do sleep 0.02; done; echo took $0 us"
        argv = [*COSTTUI, "run", "--quick", "--set", "n=10,20,40", "-o", "s.json", *options]
        pipes = {"stdout": stdout, "stderr": subprocess.PIPE}
        started.append(subprocess.Popen([*argv, *PRINTER, wait, "{n}"], **pipes))
        until(lambda: (tmp_path / "begun").exists() or started[0].poll() is not None)
        return started[0]

    yield start
    for process in started:
        process.kill()
        process.communicate()


@pytest.mark.parametrize(
    ("number", "options"),
    [(signal.SIGINT, []), (signal.SIGHUP, ["--stop-on-hangup"])],
)
def test_a_signal_saves_the_run_and_exits_with_130(held_run, number, options):
    process = held_run(*options)
    process.send_signal(number)
    _, err = process.communicate(timeout=60)
    assert process.returncode == 130
    assert b"costtui resume" in err and b"Traceback" not in err
    assert ct.load("s.json").status == "interrupted"


def test_a_signal_ends_a_run_whose_output_nobody_reads(held_run):
    unread, full = os.pipe()
    with os.fdopen(unread, "rb"), os.fdopen(full, "wb", buffering=0) as pipe:
        pipe.write(b"x" * fcntl.fcntl(full, fcntl.F_GETPIPE_SZ))
        process = held_run(stdout=pipe)
        process.terminate()
        assert process.wait(timeout=60) == 130
    assert ct.load("s.json").status == "interrupted"


def test_a_hangup_and_closed_pipes_let_the_sweep_finish(held_run, tmp_path):
    process = held_run()
    process.stdout.close()
    process.stderr.close()
    process.stdout = process.stderr = None
    process.send_signal(signal.SIGHUP)
    (tmp_path / "go").touch()
    assert process.wait(timeout=60) == 0
    assert ct.load("s.json").status == "complete"


def test_a_session_that_cannot_be_written_is_rescued(capsys, tmp_path):
    (tmp_path / "gone").mkdir()
    vandal = '[ -d gone ] && rm -r gone && touch gone; echo "took $0 us"'
    options = ["--quick", "--set", "n=10,20,40", "-o", "gone/s.json"]
    assert invoke(["run", *options, *PRINTER, vandal, "{n}"]) == 0
    (rescued,) = tmp_path.glob("costtui-rescued-*.json")
    assert f"Saved to {rescued} instead" in capsys.readouterr().err
    assert ct.load(rescued).series[0].points[0].seconds.value == pytest.approx(10e-6)
