import csv
import gzip
import subprocess
import sys

import pytest

from costtui.engine.analysis.analyser import analyse
from costtui.engine.errors import InputError
from costtui.engine.readers import read_file
from costtui.engine.traces import nsys, summarise_file
from tests.traces import recordings
from tests.traces.recordings import Torch


@pytest.fixture(params=["torch", "jax", "nsys"])
def mixed_file(request, tmp_path):
    path = tmp_path / "a name? with #marks"
    if request.param == "nsys":
        return recordings.nsys(path)
    is_jax = request.param == "jax"
    path.write_bytes(recordings.xplane() if is_jax else recordings.mixed().text().encode())
    return path


@pytest.mark.parametrize("gzipped", [False, True])
def test_every_format_gives_the_same_figures_for_the_same_intervals(mixed_file, gzipped):
    if gzipped:
        mixed_file.write_bytes(gzip.compress(mixed_file.read_bytes()))
    before = mixed_file.read_bytes()

    summary = summarise_file(mixed_file)

    (gpu,) = summary.devices
    assert summary.problem is None
    assert (gpu.busy, gpu.kernel_busy, gpu.span) == pytest.approx((45e-6, 30e-6, 100e-6))
    assert (gpu.kernels, gpu.copies, gpu.memsets, gpu.host_syncs) == (2, 2, 1, 1)
    (top,) = gpu.top_kernels
    assert (top.name, top.count, top.grid, top.block) == ("gemm", 2, (4, 1, 1), (128, 1, 1))
    assert top.seconds == pytest.approx(40e-6)
    copies = [(each.direction, each.bytes, each.pageable) for each in gpu.copy_totals]
    assert copies == [("to device", 1 << 20, True), ("to host", 4, False)]
    assert sum(gpu.timeline) / len(gpu.timeline) == pytest.approx(0.45, abs=1e-3)
    assert sum(gpu.kernel_timeline) / len(gpu.timeline) == pytest.approx(0.30, abs=1e-3)
    assert (gpu.timeline[0], gpu.kernel_timeline[0], gpu.timeline[-10]) == (1, 0, 0)
    assert (mixed_file.read_bytes(), list(mixed_file.parent.iterdir())) == (before, [mixed_file])


def test_a_trace_file_is_recognised_by_content_and_fills_the_reports_devices(mixed_file):
    report = analyse(read_file(mixed_file))
    assert [device.efficiency for device in report.devices] == [pytest.approx(0.45)]
    assert "low-efficiency" in [finding.code for finding in report.findings]


def test_reading_a_jax_trace_imports_neither_jax_nor_torch(tmp_path):
    (tmp_path / "trace").write_bytes(recordings.xplane())
    script = (
        "import sys; from costtui.engine.readers import read_file; read_file(sys.argv[1]);"
        "assert not {'jax', 'jaxlib', 'torch'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script, tmp_path / "trace"]).returncode == 0


def test_category_names_of_2021_are_read(tmp_path):
    text = recordings.mixed().text()
    old = {"kernel": "Kernel", "gpu_memcpy": "Memcpy", "gpu_memset": "Memset"}
    for new_name, old_name in (old | {"cuda_runtime": "Runtime"}).items():
        text = text.replace(f'"cat": "{new_name}"', f'"cat": "{old_name}"')
    (tmp_path / "old.json").write_text(text)
    assert summarise_file(tmp_path / "old.json") == summarise_file(
        recordings.mixed().save(tmp_path)
    )


def test_nanoseconds_survive_timestamps_counted_from_1970(tmp_path):
    trace = Torch(origin=1_700_000_000_000_000)
    trace.kernel(10, 1)
    trace.kernel(20, 1)
    path = trace.save(tmp_path)
    path.write_text(path.read_text().replace("000020,", "000020.037,"))
    assert summarise_file(path).devices[0].span == pytest.approx(11.037e-6, rel=1e-9)


def test_names_that_torch_left_unescaped_do_not_spoil_a_trace(tmp_path):
    path = recordings.mixed().save(tmp_path)
    path.write_bytes(path.read_bytes().replace(b"step", b"st\tep \xff"))
    assert summarise_file(path).devices[0].busy == pytest.approx(45e-6)


def test_each_gpu_has_its_own_figures_and_only_those_in_use_are_named(tmp_path):
    trace = Torch()
    trace.kernel(10, 5, device=0)
    trace.kernel(12, 7, device=3)
    report = analyse(read_file(trace.save(tmp_path)))
    busy = {each.activity.device: each.activity.busy for each in report.devices}
    assert busy == pytest.approx({0: 5e-6, 3: 7e-6})
    assert report.facts == {"GPU 0": "Test GPU"}


def test_jaxs_viewer_copy_points_to_the_xplane(tmp_path):
    (tmp_path / "t").write_text('{"traceEvents": [{"ph": "M", "args": {"name": "/device:GPU:0"}}]}')
    assert ".xplane.pb" in analyse(read_file(tmp_path / "t")).trace_problem


def test_a_whole_cuda_graph_counts_as_busy_with_a_remark(tmp_path):
    path = recordings.nsys(
        tmp_path / "graphs",
        "CREATE TABLE CUPTI_ACTIVITY_KIND_GRAPH_TRACE"
        " (start, end, deviceId, globalPid, correlationId)",
        "INSERT INTO CUPTI_ACTIVITY_KIND_GRAPH_TRACE VALUES (80000, 90000, 0, 0, 20)",
    )
    report = analyse(read_file(path))
    assert report.devices[0].activity.busy == pytest.approx(55e-6)
    assert "--cuda-graph-trace=node" in report.remarks[0]


def test_a_view_in_an_export_is_never_run(tmp_path):
    path = recordings.nsys(
        tmp_path / "view",
        "CREATE VIEW TARGET_INFO_GPU AS WITH RECURSIVE n(id) AS "
        "(SELECT 1 UNION ALL SELECT id FROM n) SELECT id, id AS name FROM n",
    )
    assert summarise_file(path).problem is None


def test_another_database_or_too_large_an_export_is_refused(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="not one from `nsys export`"):
        read_file(recordings.nsys(tmp_path / "other", "DROP TABLE StringIds"))
    monkeypatch.setattr(nsys, "MAX_ROWS", 4)
    with pytest.raises(InputError, match="more than 4 rows"):
        read_file(recordings.nsys(tmp_path / "large"))


def test_shared_traces_give_the_expected_figures(shared_data):
    with (shared_data / "traces" / "EXPECTED.tsv").open() as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    for name in {row["file"] for row in rows}:
        devices = analyse(read_file(shared_data / "traces" / name)).devices
        expected = [row for row in rows if row["file"] == name and row["device"] != "-"]
        assert len(devices) == len(expected), name
        for device, row in zip(devices, expected, strict=True):
            gpu = device.activity
            times = [float(row[f"{key}_us"]) * 1e-6 for key in ("busy", "span", "kernel_only_busy")]
            counts = [int(row[key]) for key in ("device", "kernels", "memcpys", "memsets")]
            assert [gpu.busy, gpu.span, gpu.kernel_busy] == pytest.approx(times, abs=1e-9), name
            assert [gpu.device, gpu.kernels, gpu.copies, gpu.memsets] == counts, name
            assert round(100 * device.efficiency, 2) == float(row["busy_over_span_pct"]), name


@pytest.mark.parametrize(
    ("name", "codes", "words"),
    [
        ("torch_h100_bert_small.json.gz", {"low-efficiency"}, ["7.9%", "many tiny launches"]),
        ("torch_h100_qwen.json.gz", set(), []),
        ("torch_a100_item_sync.json.gz", {"host-sync", "low-efficiency"}, ["waits for the GPU"]),
        ("nsys_h100_2gpu.sqlite.gz", {"transfer-bound"}, ["to device", "pinned"]),
        ("torch_no_gpu_events.json.gz", set(), []),
    ],
)
def test_shared_traces_raise_the_right_findings(shared_data, name, codes, words):
    report = analyse(read_file(shared_data / "traces" / name))
    assert {finding.code for finding in report.findings} == codes
    assert all(word in report.findings[0].message for word in words)
    assert report.trace_problem is None
    assert bool(report.devices) != ("no_gpu" in name)
    assert bool(report.operators) == name.startswith("torch")
