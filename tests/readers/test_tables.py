import gzip
import re

import pytest

from costtui.engine.analysis.analyser import analyse
from costtui.engine.errors import InputError
from costtui.tui.exports import render
from tests.readers.samples import LONG_TABLE, WIDE_TABLE

LONG = {"naive": {1024: 1625, 4096: 1200250}, "tiled": {1024: 500, 4096: 2125}}
HEADER, BODY = LONG_TABLE.split("\n", 1)
GERMAN = LONG_TABLE.replace(",", ";").replace(".", ",")

AS_SAVED = {
    "clean": LONG_TABLE,
    "gzipped": gzip.compress(LONG_TABLE.encode()),
    "runs numbered as floats": re.sub(r"(?m),(\d),(?=[^,]*$)", r",\1.0,", LONG_TABLE),
    "tabs": LONG_TABLE.replace(",", "\t"),
    "semicolons": LONG_TABLE.replace(",", ";"),
    "decimal commas": GERMAN,
    "decimal commas and tabs": GERMAN.replace(";", "\t"),
    "points between thousands": GERMAN.replace("1024", "1.024").replace("1200", "1.200"),
    "commas between thousands": LONG_TABLE.replace("1024", '"1,024"').replace(
        "1200.25", '"1,200.25"'
    ),
    "spaces between thousands": GERMAN.replace("1024", "1\u202f024"),
    "excel's separator line": "sep=;\n" + GERMAN,
    "byte-order mark": LONG_TABLE.encode("utf-8-sig"),
    "utf-16": LONG_TABLE.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 with no mark": LONG_TABLE.encode("utf-16-be"),
    "windows-1252": ("Zeiten für µ-Tests\n" + LONG_TABLE).encode("cp1252"),
    "old mac": LONG_TABLE.replace("\n", "\r"),
    "titles and empty rows": f"Results,2025,,\n\n# by me\n,,,\n{HEADER}\n,,,\n{BODY}\n\n",
    "an empty first column": "".join(f",{line},\n" for line in LONG_TABLE.splitlines()),
    "upper case": f"{HEADER.upper()}\n{BODY}",
    "unit in brackets": LONG_TABLE.replace("time_ms", "Time (ms)"),
    "unit in words": LONG_TABLE.replace("time_ms", "elapsed time in milliseconds"),
    "unit in camel case": LONG_TABLE.replace("time_ms", "timeMs"),
    "unit after a slash": LONG_TABLE.replace("time_ms", "t/ms"),
    "full-width brackets": LONG_TABLE.replace("time_ms", "Time（ms）"),
    "a row of units": f"impl,size,run,time\n,,,ms\n{BODY}",
    "units in cells": "impl,size,run,time\n"
    + BODY.replace("\n", " ms\n").replace("0.5 ms", "500µs"),
    "a column of units": "impl,size,run,value,unit\n" + BODY.replace("\n", ",ms\n"),
    "sizes with suffixes": LONG_TABLE.replace("1024", "1K").replace("4096", "4 k"),
    "sizes as floats and powers": LONG_TABLE.replace("1024", "1024.0").replace("4096", "2^12"),
    "pandas' index": f",{HEADER}\n" + "".join(f"{n},{r}\n" for n, r in enumerate(BODY.split())),
    "markdown": "".join(
        f"| {line.replace(',', ' | ')} |\n" for line in [HEADER, "---,--:,--:,--:", *BODY.split()]
    ),
    "aligned with spaces": LONG_TABLE.replace(",", "   ").replace("time_ms", "time (ms)"),
    "merged cells": LONG_TABLE.replace("naive,1024,2", ",1024,2")
    .replace("naive,4096", ",4096")
    .replace("tiled,4096", ",4096"),
    "two files joined": LONG_TABLE.replace("tiled,1024", f"{HEADER}\ntiled,1024"),
    "a total": LONG_TABLE + "Total,11264,6,1206.125\n",
    "notes": f"{HEADER},note\n" + "".join(f"{r},try {n}\n" for n, r in enumerate(BODY.split())),
}


@pytest.mark.parametrize("form", AS_SAVED)
def test_a_table_as_people_save_it_reads_as_a_clean_one(read, form):
    found = read(AS_SAVED[form])
    assert (found.times, found.notices) == (LONG, [])


WIDE = {"Torch": {128: 7.5, 1024: 18.5}, "Triton": {128: 4.25, 1024: 10.5}}
ONE = {"time": {128: 7.5, 1024: 18.5}}
SHAPES = {
    "wide": (WIDE_TABLE, WIDE),
    "sizes across": ("time (us),128,1K\nTorch,7.5,18.5\nTriton,4.25,10.5\n", WIDE),
    "wide with spreads": (
        "n,Torch_mean_us,Torch_std_us,Triton_mean_us,Triton_std_us\n"
        "128,7.5,1,4.25,1\n1024,18.5,2,10.5,2\n",
        WIDE,
    ),
    "statistics": ("n,min_us,mean_us,median_us,p99_us\n128,7,8,7.5,9\n1024,18,19,18.5,20\n", ONE),
    "repetitions across": ("n,run1_us,run2_us,run3_us\n128,7,7.5,9\n1024,18.5,18,20\n", ONE),
    "other figures": ("iters,size,GB/s,time_us,peak_mb\n90,128,1,7.5,3\n50,1024,2,18.5,4\n", ONE),
    "bytes and elements": ("bytes,elements,time_us\n128,32,7.5\n1024,256,18.5\n", ONE),
    "a name for each size": ("shape,n,time_us\nsmall,128,7.5\nlarge,1024,18.5\n", ONE),
    "time first": ("latency [us],tokens\n7.5,128\n18.5,1024\n", ONE),
    **{
        f"a size named {name}": (f"{name},time_us\n128,7.5\n1024,18.5\n", ONE)
        for name in ("max_len", "sample_rate", "time_steps", "row")
    },
    "samples with their numbers": ("sample,time_us\n1,7\n2,8\n3,9\n", {"time": {None: 8}}),
    "a ratio is no size": (
        "| Command | Mean [ms] | Relative |\n| `a` | 1.5 ± 0.1 | 1.00 |\n| `b` | 3 ± 1 | 2.10 |\n",
        {"a": {None: 1500}, "b": {None: 3000}},
    ),
    "a score with its error": (
        "Samples,Score,Score Error,Unit,Param: size\n5,7.5,0.1,us/op,128\n5,18.5,0.3,us/op,1024\n",
        {"Score": ONE["time"]},
    ),
    "no size": ("kernel,time_us\nadd,7.5\nmul,8\n", {"add": {None: 7.5}, "mul": {None: 8}}),
    "a numeric setting": (
        "size,threads,time_us\n8,1,4\n8,2,3\n64,1,20\n64,2,11\n",
        {"time threads=1": {8: 4, 64: 20}, "time threads=2": {8: 3, 64: 11}},
    ),
    "a numeric setting with sizes of its own": (
        "size,threads,time_us\n8,1,4\n16,1,5\n64,2,20\n128,2,31\n",
        {"time threads=1": {8: 4, 16: 5}, "time threads=2": {64: 20, 128: 31}},
    ),
    "two labels": (
        "op,dtype,n,ms\nadd,f16,8,1\nadd,f32,8,2\nadd,f16,64,3\nadd,f32,64,4\n",
        {"add dtype=f16": {8: 1000, 64: 3000}, "add dtype=f32": {8: 2000, 64: 4000}},
    ),
    "labels that differ in case": (
        "mode,n,us\nM,8,1\nM,64,2\nm,8,3\nm,64,4\n",
        {"M": {8: 1, 64: 2}, "m": {8: 3, 64: 4}},
    ),
    "rates over bytes": ("bytes,bandwidth (MB/s)\n8,2\n64,8\n", {"bandwidth": {8: 4, 64: 8}}),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_the_size_times_and_labels_are_found(read, shape):
    text, times = SHAPES[shape]
    assert read(text).times == times


UNCLEAR = {
    "no unit": ("n,time\n128,7.5\n1024,18.5\n", "--unit", {"unit": "us"}),
    "no header": ("128 7.5\n1024 18.5\n", "--unit", {"unit": "us"}),
    "two sizes": (
        "rows,cols,time_us\n1,128,7.5\n1,1024,18.5\n2,128,9\n",
        "which of rows, cols is the size.*--size-column",
        {"size_column": "COLS", "where": ("rows=1",)},
    ),
    "a time as the size": (
        "clip_s,time_us\n128,7.5\n1024,18.5\n",
        "--size-column",
        {"size_column": "clip_s"},
    ),
    "no times": (
        "n,workers,a\n128,1,7.5\n1024,1,18.5\n",
        "--time-column",
        {"time_columns": ("a",), "unit": "us"},
    ),
    "1,234": ("n\ttime_ns\n128\t7,500\n1024\t18,500\n", "line 2.*--decimal", {"decimal": "."}),
    "rates": ("n,tokens/s\n128,4e6\n1024,2e6\n", "--work", {"work": "30 + 7*log2(n/128)/3"}),
    "bits or bytes": (
        "bytes,rate (Gb/s)\n128,0.0170666666667\n1024,0.0553513513514\n",
        "--unit",
        {"unit": "GB/s"},
    ),
}


@pytest.mark.parametrize("doubt", UNCLEAR)
def test_where_a_table_is_unclear_the_message_names_the_option_that_settles_it(read, doubt):
    text, message, options = UNCLEAR[doubt]
    with pytest.raises(InputError, match=message):
        read(text)
    assert list(read(text, **options).times.values()) == [ONE["time"]]


def test_every_row_that_is_left_out_is_accounted_for(read):
    found = read(
        "n,value,unit\n8,1,ms\n16,OOM,ms\n32,,ms\nlarge,5,ms\n64,900,MB\n128,-1,ms\n256,2,ms\n512,3"
    )
    assert found.times == {"value": {8: 1000, 256: 2000}}
    assert "3 rows with no time in value (OOM, empty, -1), at line 3, 4, 7" in found.remarks
    assert "(large), at line 5" in found.remarks and "(MB), at line 6" in found.remarks
    assert found.notices == [("incomplete-input", "1 row cut short, at line 9.")]


def test_rows_with_named_sizes_are_read_once_selected(read):
    text = "by,x,ms\nn,1,1\nn,2,2\nn,3,3\nmodel,a,4\nmodel,b,5\nmodel,c,6\n"
    assert "--where" in read(text).remarks
    assert read(text, where=("by=model",)).times == {
        n: {None: t} for n, t in zip("abc", (4e3, 5e3, 6e3), strict=True)
    }


def test_our_own_csv_reads_back_with_its_work_and_rounds(read):
    first = read(LONG_TABLE, work="3*size")
    again = read(render(analyse(first.session), "csv", first.session))
    assert (again.times, again.rounds(0, 1024)) == (LONG, first.rounds(0, 1024))
    assert [series.points for series in again.series] == [series.points for series in first.series]


def test_adjacent_rows_are_one_round_unless_a_column_numbers_them(read):
    assert read("n,s_ms\n1,1\n1,2\n2,5\n1,3\n").rounds(0, 1) == [[1e-3, 2e-3], [3e-3]]
    assert len(read(LONG_TABLE).rounds(0, 1024)) == 2


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("n,ms\n8,1,5\n64,2,5\n", {}, "line 2 has 3 cells where the header has 2"),
        (LONG_TABLE, {"where": ("impl=fast",)}, "only naive, tiled"),
        (LONG_TABLE, {"where": ("impl",)}, "NAME=VALUE"),
        (LONG_TABLE, {"time_columns": ("t",)}, "only impl, size, run, time_ms"),
        (LONG_TABLE, {"unit": "fortnights"}, "use s, ms, us or ns"),
        (LONG_TABLE, {"work": "open('x')"}, "use numbers, names"),
        (LONG_TABLE, {"work": "k*size"}, "k is not known"),
        (LONG_TABLE, {"work": "9**9**size"}, "no amount of work at size 1024"),
        (LONG_TABLE, {"work": "2*"}, "write arithmetic"),
    ],
)
def test_a_broken_table_or_a_wrong_option_is_refused_with_its_cause(read, text, options, message):
    with pytest.raises(InputError, match=message):
        read(text, **options)
