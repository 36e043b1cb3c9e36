"""pytest-benchmark's JSON, the CSV of `compare --csv`, and the table that it prints."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import takewhile
from typing import Any

import msgspec

from ..errors import InputError
from ..session.spec import Params
from ..units import SECONDS_PER
from . import ReadOptions
from .reading import Measurement, Reading, Section, number_or_text, time_column, type_params
from .sections import printed_runs
from .source import Source
from .table import Grid, find_grids

_STATISTICS = ("median", "mean", "min")
_OTHER_COLUMNS = {"max", "stddev", "iqr", "outliers", "ops", "rounds", "iterations"}
_CSV_HEADER = re.compile(r"(?i)name\W+param:|iqr\W+outliers|\.py::\w")
_PRINTED_HEADER = re.compile(r"^[ \t]*Name \(time in (\w?s)\)(.*)", re.MULTILINE)
_RELATIVE = re.compile(r" *\((?:>?\d+\.\d+|inf)\) *")  # each figure's ratio to the best
_SAVED_AS = re.compile(r"(.*) \((NOW|\d{4}_?[^()]*)\)")


class _Stats(msgspec.Struct):
    median: float
    mean: float
    min: float
    data: list[float] = []


class _Benchmark(msgspec.Struct):
    name: str
    fullname: str
    stats: _Stats
    params: dict[str, Any] | None = None
    param: str | None = None  # pytest's id of the parameters


class _File(msgspec.Struct):
    benchmarks: list[_Benchmark]
    machine_info: dict[str, Any] = {}
    commit_info: dict[str, Any] = {}


def read(source: Source, options: ReadOptions) -> Reading | None:
    reading = Reading("pytest-benchmark file", section_name="run")
    if "stats" in source.first("benchmarks"):
        _read_json(source.convert(_File), options, reading)
    for grid in find_grids(source) if _CSV_HEADER.search(source.text) else ():
        _read_csv(grid, options, reading)
    _read_printed(source.text, options, reading)
    if not reading.measurements:
        return None
    tests: dict[str, set[str]] = defaultdict(set)
    for each in reading.measurements:
        tests[each.case.rpartition("::")[2]].add(each.case)
    if all(len(paths) == 1 for paths in tests.values()):
        for each in reading.measurements:
            each.case = each.case.rpartition("::")[2]
    type_params(reading.measurements)
    return reading


def _statistic(options: ReadOptions, offered: Iterable[str]) -> str:
    if not (names := [name for name in _STATISTICS if name in offered]):
        raise InputError(
            "this pytest-benchmark table has no median, mean or min: add one to --benchmark-columns"
        )
    return time_column(options, names, names[0])


def _case(name: str, params: Params) -> str:
    """pytest's id stays where nothing else says what the parameters were."""
    return name.partition("[")[0] if params else name


def _read_json(file: _File, options: ReadOptions, reading: Reading) -> None:
    reading.facts = _facts(file)
    for each in file.benchmarks:
        # Its "rounds" follow one another in one process, so together they are one repetition.
        summary = [getattr(each.stats, _statistic(options, _STATISTICS))]
        seconds = summary if options.time_columns else each.stats.data or summary
        params = _readable(each.params or {}, each.param or "")
        reading.measurements.append(Measurement(_case(each.fullname, params), params, seconds))


def _read_csv(grid: Grid, options: ReadOptions, reading: Reading) -> None:
    grid.names = [name if name.startswith("param:") else name.lower() for name in grid.names]
    columns = [name for name in _STATISTICS if name in grid.names]
    parameters = [name for name in grid.names if name.startswith("param:")]
    others = set(grid.names) - {"name", *parameters, *columns}
    sure = parameters or grid.has("iqr", "outliers") or others <= _OTHER_COLUMNS
    if not (grid.has("name") and columns and sure):
        return
    grid.plain_numbers(parameters, columns, options.decimal)
    amount, statistic = grid.amounts(columns, options.decimal), _statistic(options, columns)
    for section, row in grid.records(reading):
        given = {name.removeprefix("param:"): row[name] for name in parameters if row[name]}
        params = _readable(given, row["name"].partition("[")[2].removesuffix("]"))
        seconds = [amount(row[statistic], 1)]
        each = Measurement(_case(row["name"], params), params, seconds, section=section)
        reading.measurements.append(each)


def _read_printed(text: str, options: ReadOptions, reading: Reading) -> None:
    """Groups are one run's tables, so they are told apart only where they repeat a test."""
    for section, header, lines in printed_runs(text, _PRINTED_HEADER, lambda line: True):
        columns = [name.lower() for name in re.sub(r"\(\S*\)", "", header[2]).split()]
        statistic = _statistic(options, columns)
        rows = takewhile(lambda line: line.strip() and "---" not in line, lines[2:])
        for line in rows:
            name, *cells = _RELATIVE.sub("  ", line).strip().rsplit(None, len(columns))
            if len(cells) < len(columns) or header[1] not in SECONDS_PER:
                reading.incomplete("A row is cut short.", "Copy the table again.")
                continue
            time = number_or_text(cells[columns.index(statistic)].replace(",", ""))
            seconds = [math.nan if isinstance(time, str) else time * SECONDS_PER[header[1]]]
            each = Measurement(name.strip(), {}, seconds, section=section)
            if saved := _SAVED_AS.fullmatch(each.case):
                each.case, each.section = saved[1], Section(section.start, (saved[2],))
            reading.measurements.append(each)


def _readable(given: Mapping[str, Any], pytest_id: str) -> Params:
    ids = pytest_id.split("-")
    params: Params = {}
    for index, (name, value) in enumerate(given.items()):
        if isinstance(value, str) and value.startswith("UNSERIALIZABLE["):
            # Its repr holds an address, which differs from run to run. pytest's id does not.
            function = re.search(r"<(?:function|class) '?([\w.]+\w)(?:'| at )", value)
            value = function[1] if function else ids[index] if len(ids) == len(given) else value
        params[name] = value if isinstance(value, str) else number_or_text(value)
    return params


def _facts(file: _File) -> dict[str, str]:
    cpu = file.machine_info.get("cpu")
    facts = {
        "host": file.machine_info.get("node"),
        "cpu": cpu.get("brand_raw") or cpu.get("brand") if isinstance(cpu, dict) else None,
        "python": file.machine_info.get("python_version"),
        "commit": file.commit_info.get("id"),
    }
    return {name: str(value) for name, value in facts.items() if value}
