"""pytest-benchmark's `--benchmark-json`, and the runs that it saves."""

import re
from typing import Any

import msgspec

from ..session.spec import Params
from .options import ReadOptions
from .reading import Measurement, Reading, find, typed
from .source import Source

_STATISTICS = ("median", "mean", "min")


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
    if "stats" not in source.first("benchmarks"):
        return None
    file = source.convert(_File)
    chosen = [find(name, _STATISTICS, "--time-column") for name in options.time_columns]
    tests = {_test(each.fullname): _test(each.name) for each in file.benchmarks}
    distinct = len(set(tests.values())) == len(tests)
    reading = Reading("pytest-benchmark file", facts=_facts(file))
    for each in file.benchmarks:
        # Its "rounds" follow one another in one process, so together they are one repetition.
        summary = [getattr(each.stats, chosen[0] if chosen else "median")]
        seconds = summary if chosen else each.stats.data or summary
        case = _test(each.name if distinct else each.fullname)
        reading.measurements.append(Measurement(case, _params(each), seconds))
    return reading


def _test(name: str) -> str:
    return name.partition("[")[0]


def _params(benchmark: _Benchmark) -> Params:
    given = benchmark.params or {}
    ids = (benchmark.param or "").split("-")
    params: Params = {}
    for index, (name, value) in enumerate(given.items()):
        if isinstance(value, str) and value.startswith("UNSERIALIZABLE["):
            # Its repr holds an address, which differs from run to run. pytest's id does not.
            function = re.search(r"<(?:function|class) '?([\w.]+\w)(?:'| at )", value)
            value = function[1] if function else ids[index] if len(ids) == len(given) else value
        params[name] = typed(value)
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
