"""The preset, end to end, against programs that stand in for nccl-tests and nsys."""

import contextlib
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import costtui as ct
from costtui.engine.analysis.analyser import analyse
from costtui.engine.run.catalogue import presets
from costtui.engine.run.follow import open_feed
from costtui.engine.run.steering import knobs
from costtui.engine.session.store import read_session
from costtui.presets._workloads.nccl import Setting, sweep_arguments
from costtui.tui.document.knobs import best_by_size, best_configurations, knob_effects
from costtui.tui.exports.markdown import markdown_report
from costtui.tui.exports.text import text_report

K, M = 1 << 10, 1 << 20
REFERENCE = {"channels": 12, "buffer": 4 * M, "threads": 512}
FEW = {"channels": "8", "buffer": "4M", "threads": "512"}


@pytest.fixture(autouse=True)
def no_spare_replicates(monkeypatch):
    """The stand-ins' times are exact, so more than the least number of runs would add nothing."""
    monkeypatch.setattr(knobs, "QUICK_SPARE_TIME", 0)


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Puts stand-ins on a PATH that holds no real ones."""
    for folder in ("bin", "tmp"):
        (tmp_path / folder).mkdir()
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    (tmp_path / "bin" / "env").symlink_to("/usr/bin/env")

    def install(name, folder="bin"):
        script = Path(__file__).with_name("stand_ins.py")
        command = shlex.join([sys.executable, "-S", str(script), name])
        path = tmp_path / folder / name
        path.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        path.chmod(0o755)
        return path

    return install


def tune(settings, **options):
    path = ct.run("nccl-tuning", set=settings, quick=True, no_trace=True, **options).path
    return analyse(read_session(path))


def series_at(report, case="all_reduce", **changes):
    wanted = (REFERENCE | changes).items()
    return [s for s in report.series if s.case == case and s.params.items() >= wanted]


def findings(report, code):
    return [finding for finding in report.findings if finding.code == code]


def test_the_whole_plan_runs_and_survives_a_wrong_result_and_a_crash(install, monkeypatch):
    install("all_reduce_perf")
    monkeypatch.setenv("PLANT", "wrong:NCCL_NTHREADS=64 crash:NCCL_BUFFSIZE=65536")

    report = tune({"gpus": 4, "cycles": 10})

    timed = [series for series in report.series if series.case == "all_reduce"]
    assert len(timed) == 2 * (1 + 4 + 4 + 3 + 4)  # placements × (reference, singles, corners)
    out_of_place, in_place = series_at(report)
    assert (out_of_place.params["placement"], in_place.params["placement"]) == (
        "out-of-place",
        "in-place",
    )
    assert [point.size for point in in_place.points] == [4 * K, 512 * K, 64 * M]
    largest = in_place.points[-1]
    assert largest.cost.value == pytest.approx((20 + 64 * M / 1e4) * 1e-6, rel=0.005)
    assert largest.samples == 10 * largest.rounds and largest.rounds >= 2
    assert largest.figures["busbw GB/s"] == pytest.approx(9.96, abs=0.02)
    assert (largest.figures["chunk B"], largest.figures["ring loops"]) == (2 * M, 1)
    assert series_at(report, channels=1)[0].points[-1].figures["ring loops"] == 8

    assert all(point.wrong for series in series_at(report, threads=64) for point in series.points)
    assert all("SIGKILL" in p.error for s in series_at(report, buffer=64 * K) for p in s.points)
    assert findings(report, "wrong-result") and findings(report, "point-failed")
    assert report.interactions and not findings(report, "interaction")  # the knobs multiply

    first = report.manifest[0]
    assert (
        shlex.join(first.argv) == "all_reduce_perf -b 4096 -e 67108864 -f 128 -n 20 -c 1 -N 10 -g 4"
    )
    assert first.env.items() >= {"NCCL_ALGO": "Ring", "NCCL_PROTO": "Simple"}.items()
    assert first.env["NCCL_BUFFSIZE"] == "4194304" and "#wrong" in first.output
    assert "nsys" in report.series[-1].points[0].skipped
    assert len(text_report(report, 80).splitlines()) < 160
    assert markdown_report(report).count("Knobs: all") == 2 * 3


@pytest.mark.parametrize(
    ("plant", "launcher", "message"),
    [
        ("grid", "", "grid is 3, not the 8 channels"),
        ("protocol", "env", "shows RING and LL, not Ring and Simple"),
    ],
)
def test_the_geometry_pass_shows_the_kernel_and_any_setting_that_was_ignored(
    install, monkeypatch, tmp_path, plant, launcher, message
):
    program = install("all_reduce_perf", folder=".")
    install("nsys")
    monkeypatch.setenv("PLANT", f"{plant}:NCCL_MAX_NCHANNELS=8")

    report = tune(
        FEW | {"program": program, "launcher": launcher, "gpus": 2, "size": "1M"}, only="geometry"
    )

    ((point,),) = (series.points for series in series_at(report, "geometry"))
    kernel = "ncclDevKernel_AllReduce_Sum_f32_RING_LL"
    assert point.figures == {"kernel": kernel, "grid": "12×1×1", "block": "544×1×1"}
    assert point.spread.median == point.spread.max == pytest.approx(112.4e-6, rel=0.001)
    (ignored,) = findings(report, "setting-ignored")
    assert message in ignored.message and report.series[ignored.series].params["channels"] == 8
    assert ("NCCL_NTHREADS=512" in report.manifest[0].argv) == bool(launcher)
    assert not findings(report, "wrong-result") and not findings(report, "point-failed")
    assert not list((tmp_path / "tmp").glob("costtui-nsys*"))


@pytest.mark.parametrize(("launcher", "defaults"), [("", 1.25), ("env", 0.8), ("", 1.0)])
def test_a_configuration_is_recommended_only_if_it_beats_nccls_own_defaults(
    install, monkeypatch, launcher, defaults
):
    install("all_reduce_perf")
    monkeypatch.setenv("DEFAULTS", str(defaults))
    monkeypatch.setenv("NCCL_PROTO", "LL")  # the baseline must not inherit it

    report = tune(FEW | {"launcher": launcher, "gpus": 2, "size": "4K,1M"}, only="all_reduce")

    assert len(report.tunings) == 2 * 2
    for tuning in report.tunings:
        assert tuning.best.against_defaults.value == pytest.approx(1 / defaults - 1, abs=0.005)
    script = "\n".join([*best_configurations(report).lines, 'echo "$NCCL_PROTO"'])
    chosen = subprocess.check_output(["/bin/sh", "-c", script], text=True).strip()
    assert (chosen, "keep the defaults" in script) == (
        ("Simple", False) if defaults > 1 else ("", True)
    )


def test_the_report_has_one_best_configuration_although_the_profiled_pass_has_its_own(
    install, monkeypatch
):
    install("all_reduce_perf")
    install("nsys")
    monkeypatch.setenv("PLANT", "fast-under-nsys:NCCL_MAX_NCHANNELS=8")

    report = tune(FEW | {"gpus": 2})

    assert {tuning.best.knobs["channels"] for tuning in report.tunings} == {8, 12}
    best = best_configurations(report)
    assert [line for line in best.lines if "MAX_NCH" in line] == ["export NCCL_MAX_NCHANNELS=12"]
    by_size = best_by_size(report)
    assert len(by_size.rows) == 2 * 3 and "geometry" not in str((best, by_size))
    assert [table.title for table in knob_effects(report)] == [
        "Knobs: all_reduce placement=out-of-place at 64M",
        "Knobs: geometry at 64M",
    ]


def test_one_gpu_is_refused_before_anything_runs(install, monkeypatch):
    install("all_reduce_perf")
    with pytest.raises(ct.InputError, match="one GPU is no collective"):
        tune({"gpus": 1})
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3")
    with pytest.raises(ct.InputError, match="one GPU is no collective"):
        tune({})


@pytest.mark.parametrize(
    ("copies", "gpus", "cause"),
    [(1, 1, "one rank is no collective"), (2, 1, "each ran alone"), (2, 8, "each ran alone")],
)
def test_processes_that_a_launcher_did_not_join_give_no_times(
    install, tmp_path, copies, gpus, cause
):
    install("all_reduce_perf")
    install("nsys")
    (launcher := tmp_path / "srun").write_text("#!/bin/sh\n" + '"$@"\n' * copies)
    launcher.chmod(0o755)

    settings = {"channels": "12", "launcher": launcher, "gpus": gpus, "size": "1M"}
    session = tmp_path / "s.json"
    with contextlib.suppress(ct.InputError):
        tune(FEW | settings, output=session)

    points = [point for series in analyse(read_session(session)).series for point in series.points]
    assert len(points) == 5 and not any(point.cost for point in points)
    assert all(word in point.error for point in points for word in (cause, "MPI=1", "--mpi=pmix"))
    assert not list((tmp_path / "tmp").glob("costtui-nsys*"))


def test_a_log_of_one_rank_is_read_with_a_warning(install, tmp_path):
    for gpus in (1, 2):
        arguments = ["-b", "4096", "-e", "65536", "-f", "2", "-g", str(gpus)]
        log = tmp_path / f"{gpus}.log"
        log.write_bytes(subprocess.check_output([install("all_reduce_perf"), *arguments]))
        assert ("one rank sends nothing" in str(open_feed(log).report().remarks)) == (gpus == 1)


def test_without_nccl_tests_the_picker_and_a_run_say_how_to_get_it(install):
    entry = next(entry for entry in presets() if entry.name == "nccl-tuning")
    assert not entry.available and "github.com/NVIDIA/nccl-tests" in entry.reason
    with pytest.raises(ct.InputError, match="--set program=PATH"):
        ct.run("nccl-tuning")


@pytest.mark.parametrize(
    ("sizes", "step"),
    [([4 * K], ["-f", 2]), ([4 * K, M, 64 * M], ["-f", 4]), ([1000, 3000, 4000], ["-i", 1000])],
)
def test_one_run_sweeps_any_regular_sizes(sizes, step):
    assert sweep_arguments(sizes) == ["-b", sizes[0], "-e", sizes[-1], *step]


@pytest.mark.parametrize("sizes", [[0, 8], [1001], [4, 12, 64 * M]])
def test_sizes_that_nccl_tests_cannot_sweep_are_refused(sizes):
    with pytest.raises(ct.InputError, match="powers of two"):
        sweep_arguments(sizes)


def test_older_logs_give_the_algorithm_and_protocol_as_numbers():
    setting = Setting(12, 4 * M, 512, "Ring", "Simple")
    assert setting.overruled("4096 Bytes -> Algo 1 proto 2 time 9.1", 4096) is None
    assert "Tree and LL128" in setting.overruled("4096 Bytes -> Algo 0 proto 1 time 9.1", 4096)
