import copy
import subprocess
import sys

import pytest

import costtui as ct
from costtui.engine.analysis.analyser import analyse
from tests.readers.samples import (
    NCCL_COLUMNS,
    NCCL_FOOTER,
    NCCL_JSON,
    NCCL_LOG,
    NCCL_OPENING,
    NCCL_ROWS,
    encoded,
)

OUT, IN = "all_reduce_perf placement=out-of-place", "all_reduce_perf placement=in-place"
TIMES = {OUT: {1024: 10.5, 4096: 20.25}, IN: {1024: 11.5, 4096: 21.25}}


def log(columns, lead, half, end=""):
    """The usual times under other columns. `half` has a place for the time."""
    rows = "".join(
        f"  {size} {size // 4} {lead}  {half.format(time)}  {half.format(time + 1)} {end}\n"
        for size, time in TIMES[OUT].items()
    )
    return f"{NCCL_OPENING}#  size count type {columns}\n{rows}{NCCL_FOOTER}"


def prefixed(prefix):
    return "".join(f"{prefix.format(n)}{line}\n" for n, line in enumerate(NCCL_LOG.splitlines(), 7))


NEW, OLD = " time algbw busbw #wrong", " time algbw busbw error"
INFO = "7node:90:91 [1] NCCL INFO AllReduce: 1024 Bytes -> Algo RING proto LL\n"
FORMS = {
    "current": NCCL_LOG,
    "json": NCCL_JSON,
    "no redop or root": log(OLD * 2, "float", "{} 0.1 0.1 N/A"),
    "blank redop": log("redop" + OLD * 2, "float", "{} 0.1 0.1 2e-07"),
    "root alone": log("root" + OLD * 2, "float 0", "{} 0.1 0.1 0e+00"),
    "blank redop before root": log("redop root" + NEW * 2, "float -1", "{} 0.1 0.1 N/A"),
    "scientific": log("redop root" + NEW * 2, "int8 sum -1", "{:.4e} 1e-01 0.1 0"),
    "cputime": NCCL_LOG.replace(" time ", " cputime "),
    "timestamps": log(
        f"redop root{NEW * 2} timestamp", "half sum -1", "{} 1 1 0", "2025-10-01 12:00:00"
    ),
    "per iteration": log(
        "redop root" + f"{NEW} i_min i_max i_p99 i_cv%" * 2, "float sum -1", "{} 1 1 0 5 99 98 3"
    ),
    "mpirun": prefixed("[1,0]<stdout>:").replace("-1 ", "-1[1,0]<stdout>: "),
    "srun": prefixed(" 0: "),
    "kubectl": prefixed("[pod/job-0/main] 2025-10-01T12:00:{:02}.5Z "),
    "rows split by NCCL's log": NCCL_LOG.replace("-1 ", f"-1{INFO}{INFO} ").replace(
        " 0  ", f" 0{INFO}  "
    ),
    "a warning in a row": NCCL_LOG.replace(
        "-1 ", "-1\n[2025-10-01 12:00:00] 7node:90:91 [0] net.cc:12 NCCL WARN 3 retries\n "
    ),
    "other output between rows": NCCL_LOG.replace("\n    4096", "\nUCX WARN 12 slow\n    4096"),
    "pasted from a chat": "```\n" + NCCL_LOG.replace(" ", "\xa0") + "```\n",
    "after a line of JSON": '{"level": "info"}\n' + NCCL_LOG,
    "windows": NCCL_LOG.replace("\n", "\r\n").encode("utf-16"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_version_and_launcher_gives_the_same_times(read, form):
    found = read(FORMS[form])
    assert (found.times, found.notices, found.failures) == (TIMES, [], [])
    assert {(series.axis, series.unit) for series in found.series} == {("size", "B")}


def test_the_header_becomes_facts_and_only_nccls_variables_are_kept(read):
    assert read(NCCL_LOG).facts.items() >= {"NCCL": "2.27.3", "ranks": "2", "hosts": "1"}.items()
    found = read(NCCL_JSON)
    assert found.facts["NCCL_ALGO"] == "Ring" and "hush" not in repr(found.session)


def test_each_cycle_is_a_round(read):
    found = read(NCCL_LOG.replace(NCCL_ROWS, NCCL_ROWS * 3))
    assert found.times == TIMES and len(found.rounds(0, 1024)) == 3


def test_runs_of_the_same_sizes_stay_apart_and_runs_of_other_sizes_join(read):
    assert list(read(NCCL_LOG * 2).times) == [f"{s} run={n}" for n in (1, 2) for s in (OUT, IN)]
    rows = NCCL_ROWS.splitlines(keepends=True)
    assert read("".join(NCCL_LOG.replace(NCCL_ROWS, row) for row in rows)).times == TIMES


def test_types_in_one_run_stay_apart(read):
    found = read(NCCL_LOG.replace(NCCL_ROWS, NCCL_ROWS + NCCL_ROWS.replace("float", "half")))
    assert [series.params["type"] for series in found.series] == ["float"] * 2 + ["half"] * 2


def test_a_row_with_only_the_in_place_half_is_in_place(read):
    rows = f"  1024 256 float sum -1{' ' * 32}  11.50 0.09 0.09 0\n"
    assert read(NCCL_LOG.replace(NCCL_ROWS, rows)).times == {IN: {1024: 11.5}}


def test_size_zero_is_shown_and_does_not_move_the_fit(read):
    def fit(first_row):
        rows = "".join(
            f" {4**n} 1 float sum -1" + f" {10 + 4**n / 1000} 1 1 0" * 2 + "\n"
            for n in range(2, 12)
        )
        series = analyse(read(NCCL_LOG.replace(NCCL_ROWS, first_row + rows)).session).series[0]
        return series.points[0].size, series.fit.fixed.value

    assert fit(" 0 0 float sum -1 0.2 0 0 0 0.2 0 0 0\n") == (0, pytest.approx(fit("")[1]))


@pytest.mark.parametrize("end", ["0  21.2", "0  21.25 0.19", "0\n"])
def test_a_truncated_run_keeps_its_whole_halves(read, end):
    found = read(NCCL_LOG[: NCCL_LOG.index("0  21.25")] + end)
    assert found.times == {OUT: TIMES[OUT], IN: {1024: 11.5}}
    assert [code for code, _ in found.notices] == ["incomplete-input"]


def test_truncated_json_keeps_its_whole_rows(read):
    text = encoded(NCCL_JSON)
    found = read(text[: text.index(b"21.25")])
    assert found.times == {OUT: {1024: 10.5}, IN: {1024: 11.5}}
    assert {code for code, _ in found.notices} == {"incomplete-input"}


def test_a_size_beyond_any_memory_is_damage(read):
    with pytest.raises(ct.InputError, match=r"results\[0\]\.size"):
        read(encoded(NCCL_JSON).replace(b"1024", b"9" * 400))


def test_a_run_that_failed_at_once_is_refused_with_its_error(read):
    with pytest.raises(ct.InputError, match=r"before its first row.*unhandled system error"):
        read(NCCL_OPENING + NCCL_COLUMNS + "7node: Test NCCL failure 'unhandled system error'\n")


def test_wrong_elements_fail_their_point_alone(read):
    document = copy.deepcopy(NCCL_JSON)
    document["results"][1]["in_place"]["nwrong"] = 1.2e7
    for content in (document, NCCL_LOG.replace("0.19 0.19 0", "0.19 0.19 1.2e+07")):
        ((size, kind, message),) = read(content).failures
        assert (size, kind) == (4096, "wrong-result") and "1.2e+07" in message


def test_an_old_logs_failed_summary_is_a_wrong_result(read):
    text = FORMS["blank redop"].replace("0 OK", "3 FAILED")
    assert [code for code, _ in read(text).notices] == ["wrong-result"]
    assert all("3 values out of bounds" in row.wrong for row in ct.nccl_rows(text))


def test_nccl_rows_serves_a_command_with_only_the_standard_library():
    assert ct.nccl_rows(NCCL_LOG)[1] == ct.Row(
        pytest.approx(11.5e-6),
        at={"size": 1024, "placement": "in-place"},
        figures={"algbw GB/s": 0.09, "busbw GB/s": 0.09, "ranks": 2},
    )
    script = "import sys, costtui; costtui.nccl_rows(''); assert 'msgspec' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
