"""nvbench's `--json`, from its first schema of 2021 on, and its Markdown and CSV."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import takewhile
from typing import Any, NamedTuple

import msgspec

from ..nouns import counted
from ..session.spec import Params, Value
from . import ReadOptions
from .reading import Measurement, Reading, Section, listing, match_name, number_or_text
from .sections import plain_title
from .source import Source
from .table import Grid, find_grids
from .table.notation import parse_amount

# By preference. Each has its tag and, from before there were tags, its name.
_CLOCKS = {
    "cold": ("nv/cold/time/gpu/mean", "Average GPU Time (Cold)"),
    "batch": ("nv/batch/time/gpu/mean", "Average GPU Time (Batch)"),
    "cpu": ("nv/cold/time/cpu/mean", "Average CPU Time (Cold)", "nv/cpu_only/time/cpu/mean"),
}
_COLUMNS = {"cold": "gpu time", "batch": "batch gpu", "cpu": "cpu time"}
_TABLE_HEADER = re.compile(r"(?i)samples\W+(cpu time|batch gpu)|(cpu|gpu) time( \(sec\))?\W+noise")
# The names of nvbench's own summaries, of any with a unit, and of a power's second column.
_RESULT = re.compile(
    r"(?i)^(samples|skipped|noise|batch|bwutil)( #\d+)?$|\b(gpu|cpu) time|^batch gpu|walltime"
    r"|clock (rate|scaling)|/s\b|\((sec|bytes|hz|percent|%|pow2|\w+/sec)\)|^\(.*\)$"
)
_MEASURED = re.compile(r"(?i)^noise( #\d+)?$|\(\w+/sec\)")  # no axis, wherever it stands
_HEADINGS = ("benchmark", "device", "device name")  # columns of a CSV
_DEVICE = re.compile(r"\[(\d+)\] `?(.*?)`?")

_Named = list[dict[str, Any]] | dict[str, dict[str, Any]] | None


class _State(msgspec.Struct):
    device: int | None = None
    axis_values: _Named = None
    summaries: _Named = None
    is_skipped: bool = False
    skip_reason: str = ""


class _Benchmark(msgspec.Struct):
    name: str
    states: list[_State] | dict[str, _State] | None = None


class _Device(msgspec.Struct):
    id: int
    name: str


class _File(msgspec.Struct):
    benchmarks: list[_Benchmark]
    devices: list[_Device] | None = None


class _Row(NamedTuple):
    """A state, from any of the formats."""

    case: str
    params: Params
    device: str
    times: dict[str, float]  # by clock
    skip_reason: str = ""
    section: Section = Section(0)


def read(source: Source, options: ReadOptions) -> Reading | None:
    reading = Reading("nvbench file", section_name="run")
    rows = list(_json_rows(source, reading)) if "states" in source.first("benchmarks") else []
    for grid in find_grids(source) if _TABLE_HEADER.search(source.text) else ():
        rows += _table_rows(grid, options, reading)
    if not rows and "states" not in source.first("benchmarks"):
        return None
    used = {row.device for row in rows}
    clocks = [match_name(name, _CLOCKS, "--time-column") for name in options.time_columns]
    skipped: list[str] = []
    read_from: Counter[str] = Counter()
    for row in rows:
        clock = next((clock for clock in clocks or _CLOCKS if clock in row.times), None)
        if clock is None:
            skipped.append(row.skip_reason.partition(" limit: ")[0].rstrip(".") or "no time")
            continue
        params = row.params | ({"device": row.device} if len(used) > 1 else {})
        each = Measurement(row.case, params, [row.times[clock]], section=row.section)
        reading.measurements.append(each)
        read_from[clock] += 1
    if read_from:
        reading.remarks.append(
            f"Times are nvbench's means ({listing(read_from)}). "
            f"--time-column chooses among {listing(_CLOCKS)}."
        )
    if set(read_from) in ({"cold"}, {"batch"}):
        reading.facts["cache"] = "cold" if "cold" in read_from else "hot"
    if skipped:
        reasons = "; ".join(
            f"{count} × {why[:100]}" for why, count in Counter(skipped).most_common(4)
        )
        reading.remarks.append(f"nvbench skipped {counted(len(skipped), 'state')}: {reasons}.")
    return reading


def _json_rows(source: Source, reading: Reading) -> Iterator[_Row]:
    file = source.convert(_File)
    names = {gpu.id: gpu.name for gpu in file.devices or ()}
    for number, each in enumerate(file.benchmarks):  # `-b NAME` may run one several times
        for state in each.states.values() if isinstance(each.states, dict) else each.states or ():
            if state.device in names:
                reading.facts[f"GPU {state.device}"] = names[state.device]
            times = {} if state.is_skipped else _times(state)
            device = str(state.device)
            yield _Row(each.name, _params(state), device, times, state.skip_reason, Section(number))


def _table_rows(grid: Grid, options: ReadOptions, reading: Reading) -> Iterator[_Row]:
    """Markdown has the benchmark and the device as headings."""
    bare = {name.lower().removesuffix(" (sec)"): name for name in grid.names}
    columns = {clock: bare[name] for clock, name in _COLUMNS.items() if name in bare}
    if "samples" not in bare or not columns:
        return
    before = [*takewhile(lambda name: name.lower() not in ("samples", "skipped"), grid.names)]
    results = {*columns.values(), *(name for name in before if _MEASURED.search(name))}
    # Until 2022 a power of two had two columns: "Elements" and "(Elements)".
    axes = [name for name in before if not re.fullmatch(r"\(.*\)|.* \(pow2\)", name)]
    if "benchmark" in bare:
        axes = [name for name in axes if name.lower() not in _HEADINGS and name not in results]
    amount = grid.amounts(list(columns.values()), options.decimal)
    later = [name for name in grid.names[len(before) :] if not _RESULT.search(name)]
    later = [name for name in later if name.lower() not in _HEADINGS]
    noises = [name for name in grid.names if _MEASURED.search(name)]  # they show the decimal mark
    grid.plain_numbers([*axes, *later], [*columns.values(), *noises], options.decimal)
    records = list(grid.records(reading))
    if "benchmark" not in bare:
        axes = _without_summaries(axes, records)
    known = [*axes, *filter(None, [bare.get("device")])]
    more = _later_axes(known, later, records, bare["benchmark"]) if "benchmark" in bare else {}
    for section, row in records:
        case, device, gpu, titles = _headings(section)
        if "benchmark" in bare:
            case, device = row[bare["benchmark"]], row.get("Device", "")
            gpu = row.get("Device Name", "")
        reading.facts |= {f"GPU {device}": gpu} if gpu else {}
        params = {name: _axis_value(row[name]) for name in axes + more.get(case, []) if row[name]}
        times = {clock: amount(row[name], 1) for clock, name in columns.items() if row[name]}
        yield _Row(case, params, device, times, section=Section(section.start, titles))


def _later_axes(
    before: list[str], later: list[str], records: list[tuple[Section, dict[str, str]]], case: str
) -> dict[str, list[str]]:
    """By benchmark. A CSV gains columns as each one needs them, so the axes of all but the first
    follow the results, among summaries. They are the columns that tell its states apart."""
    groups: dict[str, list[dict[str, str]]] = defaultdict(list)
    for _, row in records:
        groups[row[case]].append(row)
    axes: dict[str, list[str]] = {}
    summaries: set[str] = set()  # of the benchmarks so far
    for benchmark, rows in groups.items():
        values = {name: {row[name] for row in rows} for name in later}
        # What is computed from the axes has as many values as they have, or more.
        ranks = {n: (len(own), n in summaries) for n, own in values.items() if "" not in own}
        found = axes[benchmark] = []
        for name in sorted(ranks, key=ranks.__getitem__):
            states = {tuple(row[each] for each in (*before, *found, name)) for row in rows}
            if len(states) > len({each[:-1] for each in states}):
                found.append(name)
        summaries |= ranks.keys() - {*found}
    return axes


def _without_summaries(
    names: list[str], records: list[tuple[Section, dict[str, str]]]
) -> list[str]:
    """A benchmark's own columns, such as its size in MiB, follow the axes and add no states."""
    axes: list[str] = []
    for name in names:
        counts = [
            len({(section.start, *(row[each] for each in used)) for section, row in records})
            for used in ([], [name], axes, [*axes, name])
        ]
        in_bytes = any(row[name].endswith(("iB", " B")) for _, row in records)
        if counts[3] > counts[2] or (counts[1] == counts[0] and not in_bytes):
            axes.append(name)
    return axes


def _headings(section: Section) -> tuple[str, str, str, tuple[str, ...]]:
    """The benchmark, the device's number and name, and any other title, such as a user's."""
    lines = [plain_title(line) for line in section.titles]
    device = _DEVICE.fullmatch(lines[-1]) if lines else None
    names = lines[: len(lines) - bool(device)]
    own = names.index("Benchmark Results") if "Benchmark Results" in names else len(names) - 1
    titles = () if {"Devices", "Log"} & set(names) else tuple(names[: max(own, 0)])
    number, gpu = device.groups() if device else ("", "")
    return names[-1] if names else "time", number, gpu, titles


def _axis_value(cell: str) -> Value:
    if "^" in cell and (power := parse_amount(cell)):
        return number_or_text(max(power.by_mark.values()))
    return number_or_text(cell) if cell[-1].isdigit() else cell


def _by_name(items: object) -> dict[str, dict[str, Any]]:
    """Schemas differ on whether named things come as a list or as an object."""
    if isinstance(items, dict):
        return {name: item for name, item in items.items() if isinstance(item, dict)}
    listed = [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []
    return {str(item.get("tag") or item.get("name")): item for item in listed}


def _params(state: _State) -> Params:
    """A type axis stays text even where it spells a number, so it is never taken for the size."""
    return {
        name: str(axis.get("value"))
        if axis.get("type") == "string"
        else number_or_text(axis.get("value"))
        for name, axis in _by_name(state.axis_values).items()
    }


def _times(state: _State) -> dict[str, float]:
    summaries = _by_name(state.summaries)
    times = {}
    for clock, names in _CLOCKS.items():
        for summary in (summaries[name] for name in names if name in summaries):
            fields = _by_name(summary.get("data") or summary.get("values") or summary)
            seconds = number_or_text(fields.get("value", {}).get("value"))
            if not isinstance(seconds, str | bool):
                times[clock] = float(seconds)
    return times
