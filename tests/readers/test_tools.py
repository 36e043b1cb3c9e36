import copy
import json

import pytest

from costtui.engine.analysis.analyser import analyse
from costtui.engine.errors import InputError
from tests.readers import samples
from tests.readers.samples import GBENCH, HYPERFINE, NVBENCH, OSU, Read, gbench_run


def test_google_benchmark_repetitions_are_rounds_and_aggregates_are_not(read):
    found = read(GBENCH)
    assert found.times == {"Sort/fast arg1=2": {64: 4, 512: 30}, "Idle": {None: 1}}
    assert len(found.rounds(0, 64)) == 3


def test_json_is_found_among_other_output_and_a_second_document_is_not_passed_over(read):
    text = json.dumps(GBENCH, indent=1)
    found = read(f"Running ./bench\n***WARNING*** CPU scaling\n{text}\ndone\n")
    assert (found.times, found.notices) == (read(GBENCH).times, [])
    assert list(read(text + text).times)[::2] == [f"Sort/fast arg1=2 run={n}" for n in (1, 2)]
    assert "the rest was not read" in read(text + text[:40]).notices[0][1]


@pytest.mark.parametrize("text", [samples.GBENCH_CSV, samples.GBENCH_CONSOLE])
def test_google_benchmarks_csv_and_console_output_are_read(read, text):
    assert read(text).times == {"Sort": {64: 4, 512: 30}}


def test_options_choose_the_clock_the_size_the_rows_and_the_work(read):
    runs = [gbench_run(f"Mul/m:{m}/k:{k}", m * k) for m in (1, 2, 4) for k in (10, 20)]
    assert "such as k" in read({"benchmarks": runs}).remarks
    options = {"size_column": "K", "time_columns": ("cpu_time",), "where": ("m=4",), "work": "m*k"}
    found = read({"benchmarks": runs}, **options)
    assert found.times == {"Mul m=4": {10: 20, 20: 40}}
    assert [point.work for point in found.series[0].points] == [40, 80]
    with pytest.raises(InputError, match="--size-column z: there is only m, k"):
        read({"benchmarks": runs}, size_column="z")


def test_a_file_of_aggregates_alone_gives_its_medians(read):
    runs = [gbench_run(f"A/8_{name}", time) for name, time in (("mean", 5), ("median", 4))]
    found = read({"benchmarks": runs})
    assert found.times == {"A": {8: 4}} and "only aggregates" in found.remarks


def test_an_argument_that_is_an_exponent_gives_way_to_its_counter(read):
    found = read({"benchmarks": [gbench_run(f"A/{n}", n, bytes=2.0**n) for n in (8, 9, 10)]})
    assert (found.times, found.series[0].unit) == ({"A": {256: 8, 512: 9, 1024: 10}}, "B")


def test_an_error_or_a_time_that_is_no_number_is_accounted_for(read):
    runs = [
        gbench_run("A/1", 1),
        gbench_run("A/2", 0, error_message="no memory"),
        gbench_run("A/3", 77),
    ]
    found = read(json.dumps({"benchmarks": runs}).replace("77", "-nan"))
    assert (found.times, found.failures) == ({"A": {1: 1}}, [(2, "error", "no memory")])
    assert "Left out 1 time" in found.remarks


def test_a_switch_is_no_size(read):
    runs = [gbench_run(f"A/heads:8/causal:{on}", 2 - on) for on in (0, 1)]
    assert read({"benchmarks": runs}).times == {
        "A heads=8 causal=0": {None: 2},
        "A heads=8 causal=1": {None: 1},
    }


def test_hyperfine_commands_are_cases_and_each_run_is_a_round(read):
    found = read(HYPERFINE)
    assert found.times == {
        "python3 old.py {n}": {3: 6e6, 20: 40e6},
        "python3 new.py {n}": {3: 3e6, 20: 20e6},
    }
    assert len(found.rounds(0, 3)) == 3


def test_hyperfine_runs_that_failed_are_reported(read):
    document = copy.deepcopy(HYPERFINE)
    document["results"][0]["exit_codes"] = [0, 2, None]
    assert read(document).failures == [(3, "error", "2 of 3 runs ended with status 2, a signal")]


def test_hyperfine_without_a_scan_gives_one_point_for_each_command(read):
    results = [{"command": f"{folder}/run", "mean": 1, "median": 2} for folder in "ab"]
    assert read({"results": results}).times == {"a/run": {None: 2e6}, "b/run": {None: 2e6}}


def test_nvbench_gives_cold_times_and_says_what_it_skipped(read):
    found = read(NVBENCH)
    assert found.times == {"copy T=32": {64: 2, 512: 6}}
    assert "1 × Too large" in found.remarks and analyse(found.session).cache == "cold"
    assert read(NVBENCH, time_columns=("batch",)).times == {"copy T=32": {64: 1, 512: 3}}


def test_nvbench_files_that_use_objects_for_lists_are_read(read):
    state = {
        "axis_values": {"N": {"type": "int64", "value": "8"}},
        "summaries": {"Average GPU Time (Cold)": {"value": {"type": "float64", "value": "2e-6"}}},
    }
    assert read({"benchmarks": [{"name": "a", "states": {"N=8": state}}]}).times == {"a": {8: 2}}


def test_pytest_benchmarks_samples_are_one_round(read):
    found = read(samples.PYTEST_BENCHMARK)
    assert found.times == {"test_sum fn=fold": {10: 20e6, 100: 200e6}}
    assert (found.rounds(0, 10), found.facts) == ([[10, 20, 60]], {"cpu": "Test CPU"})


def test_osu_gives_the_average_or_the_column_asked_for(read):
    assert read(OSU).times == {"MPI-CUDA Allreduce Latency": {4: 2.5, 1024: 7.25}}
    assert list(read(OSU, time_columns=("max latency(us)",)).times.values()) == [{4: 3, 1024: 8}]


def test_osu_bandwidth_becomes_time_per_message_and_a_cut_row_is_left_out(read):
    found = read("# OSU MPI Bandwidth Test\n# Size  Bandwidth (MB/s)\n8  2.00\n64  8.00\n512  1")
    assert found.times == {"MPI Bandwidth": {8: 4, 64: 8}}
    assert "not a latency" in found.remarks and "line 5" in found.notices[0][1]


def test_osu_runs_stay_apart_and_a_barrier_has_no_size(read):
    barrier = "# OSU MPI Barrier Latency Test v7.3\n# Avg Latency(us)\n    1.75\n"
    times = read(OSU + barrier + OSU).times
    assert len(times) == 3 and times["MPI Barrier Latency"] == {None: 1.75}


def test_every_shared_file_gives_the_expected_series(shared_data):
    folder = shared_data / "measurements"
    expected = json.loads((folder / "EXPECTED.json").read_text())
    del expected["_conventions"]
    for name, file in expected.items():
        rates = "wide_gbps" in name
        if rates:
            with pytest.raises(InputError, match=r"--unit.*--work"):
                Read(folder / name)
        found = Read(folder / name, **({"unit": "GB/s", "work": "2*4096*N*4"} if rates else {}))
        report = analyse(found.session)
        placed = [each for each in report.series if each.params.get("placement") != "in-place"]
        wanted = [each for each in file["series"] if each["points"]]
        assert len(placed) == file["n_series"], name
        for series, want in zip(placed, wanted, strict=True):
            times = {point.size: point.cost.value for point in series.points}
            assert len(times) == want["points"] - max(0, want.get("size0_rows", 0) - 1), name
            for size, seconds in (want.get("first_nonzero", want["first"]), want["last"]):
                assert times[size] == pytest.approx(seconds, rel=1e-8), name
            if "last_in_place_s" in want:
                twin = report.series[report.series.index(series) + 1]
                assert twin.points[-1].cost.value == pytest.approx(want["last_in_place_s"])
                assert sum(point.samples for point in series.points) == want["points"], name
        codes = [finding.code for finding in report.findings]
        assert codes.count("incomplete-input") == file.get("empty_runs", 0), name
        assert "wrong-result" not in codes, name


def test_a_formula_for_work_leaves_the_times_of_a_bandwidth_test_alone(read):
    text = "# OSU MPI Bandwidth Test\n# Size  Bandwidth (MB/s)\n8  2.00\n64  8.00\n"
    assert read(text, work="2*size").times == read(text).times


def test_a_printed_pytest_table_with_no_usable_time_says_so(read):
    rule = "-" * 40
    with pytest.raises(InputError, match="no median, mean or min"):
        read(f"Name (time in us)     Max     OPS\n{rule}\ntest_a     5.0     2.0\n{rule}\n")
