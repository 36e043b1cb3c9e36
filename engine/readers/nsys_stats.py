"""The summaries of `nsys stats`: as columns, a table, CSV, TSV or JSON."""

import math
import re
from collections import Counter
from collections.abc import Collection

from ..session.spec import Params
from ..units import format_seconds
from . import ReadOptions
from .reading import Measurement, Reading, Section, listing, time_column
from .sections import plain_title
from .source import Source
from .table import Grid, find_grids
from .table.notation import ColumnTitle

_SIGN = re.compile(r"(?i)time ?[(（]%[)）]|total time \(\ws\)")
_COUNTS = {"instances", "num calls", "calls", "count", "operations", "kern inst", "range instances"}
_NAMES = ("name", "operation", "range", "kernel name")
# Columns that tell apart the rows of one name.
_LABELS = (
    "nvtx range",
    "style",
    "category",
    "gridxyz",
    "blockxyz",
    "pid",
    "tid",
    "source",
    "event",
)
_STATISTICS = {"median": ("med", "median"), "mean": ("avg", "average"), "min": ("min", "minimum")}
_REPORT = re.compile(r"\((\w+)\):?$|(\w+)\.py\]|^(.*) Statistics")
_TOTAL, _KERNEL = "total", "is a kernel"  # counters, by which the rows are ranked
_NANOSECOND = 1e-9  # versions before 2022 name no unit


def read(source: Source, options: ReadOptions) -> Reading | None:
    grids = find_grids(source) if source.has_key("Time (%)") or _SIGN.search(source.text) else []
    if not any(map(_is_summary, grids)):
        return None
    reading = Reading(
        "summary from nsys stats", axis="", sizes_in_names=False, section_name="report"
    )
    read_from = [_read_summary(grid, options, reading) for grid in grids if _is_summary(grid)]
    _lead_with_kernels(reading)
    reading.remarks.append(
        f"Each time is that of one call or instance ({listing(read_from)}), not the total. "
        f"--time-column chooses among {listing(_STATISTICS)}."
    )
    others = [grid.rows[0].section for grid in grids if not _is_summary(grid)]
    if others:
        names = listing(_report(each) or f"line {each.start}" for each in others)
        reading.remarks.append(f"Left out what is no summary of times: {names}.")
    return reading


def _lead_with_kernels(reading: Reading) -> None:
    """nsys prints the host's summaries first, where a thread that only sleeps tops the list. What
    matters in each is the total, and not the time of one call."""
    found = reading.measurements
    found.sort(key=lambda each: not each.counters[_KERNEL])
    own = [each for each in found if each.section == found[0].section]
    totals = [each.counters[_TOTAL] for each in own]
    if own and min(totals) >= 0 and 0 < sum(totals) < math.inf:
        lead = own[totals.index(max(totals))]
        lead.leads = True
        what = "kernels" if lead.counters[_KERNEL] else "its summary"
        reading.remarks.append(
            f"{listing([lead.case])} has the largest total: {format_seconds(max(totals))}, which "
            f"is {max(totals) / sum(totals):.0%} of the time in {what}."
        )


def _is_of_kernels(columns: Collection[str], report: str) -> bool:
    """A CSV has no title. Its kernels have instances where calls are counted, and no range."""
    if report:
        return bool(re.search(r"(?i)^(cuda_)?gpu_?(kern|sum)|^cuda kernel", report))
    return "instances" in columns and "range" not in columns


def _columns(grid: Grid) -> dict[str, ColumnTitle]:
    return {title.name.lower(): title for title in map(ColumnTitle, grid.names)}


def _is_summary(grid: Grid) -> bool:
    columns = _columns(grid).keys()
    timed = any(map(_SIGN.fullmatch, grid.names)) and columns & {"total time", "time"}
    return bool(
        timed and columns & _COUNTS and columns & {*_NAMES} and columns & {"avg", "average"}
    )


def _report(section: Section) -> str:
    found = (_REPORT.search(plain_title(line)) for line in reversed(section.titles))
    return next(("".join(each.groups(default="")) for each in found if each), "")


def _read_summary(grid: Grid, options: ReadOptions, reading: Reading) -> str:
    columns = _columns(grid)
    offered = {
        statistic: columns[name]
        for statistic, names in _STATISTICS.items()
        for name in names
        if name in columns
    }
    by_text = offered | {title.text: title for title in columns.values() if title.unit}
    column = by_text[time_column(options, by_text, next(iter(offered)))]
    unit = column.unit or grid.unit
    amount = grid.amounts([title.text for title in offered.values()], options.decimal)
    name = next(columns[each].text for each in _NAMES if each in columns)
    labels = [columns[each].text for each in _LABELS if each in columns]
    if len(set(grid.column(name))) == len(grid.rows):
        labels = []
    labels = [each for each in labels if len(set(grid.column(each))) > 1]
    totals = (title for title in map(ColumnTitle, grid.names) if "%" not in title.text)
    total = next((each for each in totals if each.name.lower() in ("total time", "time")), column)
    counted = next(title.text for name, title in columns.items() if name in _COUNTS)
    seen: Counter[object] = Counter()
    for section, row in grid.records(reading):
        seconds = [amount(row[column.text], unit.scale if unit else _NANOSECOND)]
        params: Params = {each: row[each] for each in labels}
        # Long names are cut, so those of two kernels may read the same.
        seen[key := (section.start, row[name], *params.values())] += 1
        case = row[name] + (f" #{seen[key]}" if seen[key] > 1 else "")
        titles = (report,) if (report := _report(section)) else section.titles
        whole = amount(row[total.text], total.unit.scale if total.unit else _NANOSECOND)
        counters = {_TOTAL: whole, _KERNEL: _is_of_kernels(columns, report)}
        one = Measurement(case or "unnamed", params, seconds, counters)
        one.section = Section(section.start, titles)
        if 0 <= whole < math.inf and 0 <= (calls := amount(row[counted], 1)) < math.inf:
            one.figures = {"calls": round(calls), "total ms": 1e3 * whole}
        reading.measurements.append(one)
    return column.name
