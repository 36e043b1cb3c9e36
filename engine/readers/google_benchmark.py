"""Google Benchmark: its JSON, its CSV and what it prints."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import msgspec

from ..errors import InputError
from ..nouns import counted
from ..session.spec import Params
from ..units import SECONDS_PER
from . import ReadOptions
from .reading import Measurement, Reading, Section, listing, number_or_text, time_column
from .sections import printed_runs
from .source import Document, Source
from .table import find_grids

_CSV_HEADER = re.compile(r"(?i)iterations\W{1,5}real_time\W{1,5}cpu_time\W{1,5}time_unit")
_CONSOLE_HEADER = re.compile(r"^[ \t]*Benchmark[ \t]+Time[ \t]+CPU[ \t]+Iterations.*", re.MULTILINE)
# What it prints about the machine, and rows that hold no time.
_CHATTER = re.compile(
    r"\s*(Run on \(|CPU Caches:|L\d |Load Average:|\*\*\*WARNING)"
    r"|\s*(\d{4}-\d\d-\d\d[T ]\d|\d\d/\d\d/\d\d)"
    r"|.*( ERROR OCCURRED: | SKIPPED: |_(BigO|RMS|cv) )"
)
_CONSOLE_ROW = re.compile(
    r"\s*+(?P<name>\S.{0,500}?)\s++(?P<real_time>[\d.e+]++)\s(?P<time_unit>[num]?s)\s++"
    r"(?P<cpu_time>[\d.e+]++)\s[num]?s\b"
)
# Before 2019 only the end of its name marks an aggregate.
_AGGREGATE = re.compile(r"_(mean|median|stddev|cv|min|max|BigO|RMS)$")
_HOW_IT_RAN = re.compile(r"(manual|real|process)_time|(repeats|iterations|min_(warmup_)?time):.*")
_NOT_COUNTERS = re.compile(r".*(_index|_time|_per_second)|iterations|repetitions|threads")
_CONTEXT = ("host_name", "num_cpus", "library_version", "library_build_type", "cpu_scaling_enabled")


class _Run(msgspec.Struct):
    name: str
    run_name: str | None = None
    run_type: str | None = None
    aggregate_name: str | None = None
    real_time: float | None = None
    cpu_time: float | None = None
    time_unit: str = "ns"  # all that there was before the field
    error_message: str | None = None
    skip_message: str | None = None


class _File(msgspec.Struct):
    benchmarks: list[_Run]
    context: dict[str, Any] = {}


def read(source: Source, options: ReadOptions) -> Reading | None:
    reading = Reading("Google Benchmark file", section_name="run")
    sections: list[Section] = []
    if source.json is None:
        rows = list(_printed_rows(source, options, reading))
        sections = [section for section, _ in rows]
        source = Source("", (Document({"benchmarks": [row for _, row in rows]}, Section(0)),))
    if not source.first("benchmarks").keys() & {"real_time", "run_type"}:
        return None
    file = source.convert(_File)
    reading.facts = {key: str(file.context[key]) for key in _CONTEXT if key in file.context}
    clock = time_column(options, ("real_time", "cpu_time"), "real_time")

    program = (str(file.context["executable"]),) if "executable" in file.context else ()
    sections = sections or [Section(0, program)] * len(file.benchmarks)
    kinds: dict[object, dict[str | None, list[Measurement]]] = defaultdict(
        lambda: defaultdict(list)
    )
    listed = (source.json or {})["benchmarks"]
    for run, fields, section in zip(file.benchmarks, listed, sections, strict=True):
        name, aggregate = _split_aggregate(run)
        if aggregate in (None, "median", "mean"):
            own = kinds[section, name][aggregate]
            own.append(_measurement(name, run, fields, clock))
            own[-1].section, own[-1].round = section, len(own)
    for by_kind in kinds.values():
        reading.measurements += by_kind[None] or by_kind["median"] or by_kind["mean"]
    if summarised := sum(not by_kind[None] for by_kind in kinds.values()):
        reading.remarks.append(
            f"For {counted(summarised, 'benchmark')} only aggregates exist: the median is read."
        )
    _take_sizes_from_counters(reading, options)
    return reading


def _printed_rows(
    source: Source, options: ReadOptions, reading: Reading
) -> Iterator[tuple[Section, dict[str, Any]]]:
    for grid in find_grids(source) if _CSV_HEADER.search(source.text) else ():
        grid.names = [name.lower() for name in grid.names]
        if grid.has("name", "real_time", "cpu_time"):
            amount = grid.amounts(["real_time", "cpu_time"], options.decimal)
            for section, row in grid.records(reading):
                times = {name: amount(row[name], 1) for name in ("real_time", "cpu_time")}
                titles = tuple(_title(each) for each in section.titles if not _CHATTER.match(each))
                cells = {name: cell for name, cell in row.items() if cell}
                yield Section(section.start, titles), cells | times
    for section, _, lines in printed_runs(source.text, _CONSOLE_HEADER, _is_own):
        if failed := [line.split()[0] for line in lines if " ERROR OCCURRED: " in line]:
            reading.incomplete(f"{listing(failed)} ended in an error.", "See the file for it.")
        section = section._replace(titles=tuple(map(_title, section.titles)))
        yield from ((section, row.groupdict()) for row in map(_CONSOLE_ROW.match, lines) if row)


def _is_own(line: str) -> object:
    return _CONSOLE_ROW.match(line) or _CHATTER.match(line)


def _title(line: str) -> str:
    return line.removeprefix("Running ")


def _split_aggregate(run: _Run) -> tuple[str, str | None]:
    suffix = None if run.run_type == "iteration" else _AGGREGATE.search(run.name)
    name = run.run_name or (run.name[: suffix.start()] if suffix else run.name)
    other = "other" if run.run_type == "aggregate" else None
    return name, run.aggregate_name or (suffix[1] if suffix else other)


def _measurement(name: str, run: _Run, fields: dict[str, Any], clock: str) -> Measurement:
    each = Measurement(*_split_name(name))
    for key, value in fields.items():
        number = number_or_text(value)
        if not isinstance(number, str | bool) and not _NOT_COUNTERS.fullmatch(key):
            each.counters[key] = number
    time = getattr(run, clock)
    if run.error_message is not None:
        each.failure = ("error", listing([run.error_message]))
    elif run.skip_message is not None:
        each.failure = ("skipped", listing([run.skip_message]))
    elif run.time_unit not in SECONDS_PER:
        raise InputError(f"{listing([name])} has the unknown time_unit {run.time_unit[:20]!r}")
    else:
        each.seconds = [math.nan if time is None else time * SECONDS_PER[run.time_unit]]
    return each


def _split_name(name: str) -> tuple[str, Params]:
    """Copy/fast/8/block:64/real_time is the case Copy/fast, with arg1 = 8 and block = 64."""
    family, *parts = name.split("/")
    words = [family]
    params: Params = {}
    for part in parts:
        label, _, value = part.rpartition(":")
        if _HOW_IT_RAN.fullmatch(part):
            continue
        if re.fullmatch(r"-?\d+[kMG]?", value):  # early versions print 1024 as 1k
            params[label or f"arg{len(params) + 1}"] = number_or_text(value)
        else:
            words.append(part)
    return "/".join(words), params


def _take_sizes_from_counters(reading: Reading, options: ReadOptions) -> None:
    """Where an argument is an exponent and a counter holds its power of two, that is the size."""
    if options.size_column or options.work:
        return
    by_case: dict[str, list[Measurement]] = defaultdict(list)
    for each in reading.measurements:
        if each.seconds:
            by_case[each.case].append(each)
    counters: dict[str, str] = {}  # by case
    for case, own in by_case.items():
        pairs = [(arg, counter) for arg in own[0].params for counter in own[0].counters]
        for arg, counter in pairs:
            powers = [(each.params.get(arg), each.counters.get(counter)) for each in own]
            if len(set(powers)) > 2 and all(n and math.log2(n) == log for log, n in powers):
                counters[case] = counter
                reading.remarks.append(f"The size of {case} is its counter {counter}, 2^{arg}.")
                for each in own:
                    del each.params[arg]
                break
    for each in reading.measurements:
        each.axis = counters.get(each.case)
    if set(counters) == set(by_case) and set(counters.values()) == {"bytes"}:
        reading.unit = "B"
