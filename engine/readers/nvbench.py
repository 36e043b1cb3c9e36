"""nvbench's `--json`, from its first schema of 2021 on."""

from collections import Counter
from typing import Any

import msgspec

from ..session.spec import Params
from .options import ReadOptions
from .reading import Measurement, Reading, counted, find, listing, typed
from .source import Source

# By preference. Each has its tag and, from before there were tags, its name.
_CLOCKS = {
    "cold": ("nv/cold/time/gpu/mean", "Average GPU Time (Cold)"),
    "batch": ("nv/batch/time/gpu/mean", "Average GPU Time (Batch)"),
    "cpu": ("nv/cold/time/cpu/mean", "Average CPU Time (Cold)", "nv/cpu_only/time/cpu/mean"),
}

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


def read(source: Source, options: ReadOptions) -> Reading | None:
    if "states" not in source.first("benchmarks"):
        return None
    file = source.convert(_File)
    states = [
        (each.name, state)
        for each in file.benchmarks
        for state in (each.states.values() if isinstance(each.states, dict) else each.states or ())
    ]
    used = {state.device for _, state in states}
    clocks = [find(name, _CLOCKS, "--time-column") for name in options.time_columns] or list(
        _CLOCKS
    )
    reading = Reading("nvbench file")
    reading.facts = {f"GPU {gpu.id}": gpu.name for gpu in file.devices or () if gpu.id in used}
    skipped: list[str] = []
    read_from: Counter[str] = Counter()
    for case, state in states:
        times = _times(state)
        clock = next((clock for clock in clocks if clock in times), None)
        if state.is_skipped or clock is None:
            skipped.append(state.skip_reason.partition(" limit: ")[0].rstrip(".") or "no time")
            continue
        params = _params(state) | ({"device": str(state.device)} if len(used) > 1 else {})
        reading.measurements.append(Measurement(case, params, [times[clock]]))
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


def _by_name(items: object) -> dict[str, dict[str, Any]]:
    """Schemas differ on whether named things come as a list or as an object."""
    if isinstance(items, dict):
        return {name: item for name, item in items.items() if isinstance(item, dict)}
    listed = [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []
    return {str(item.get("tag") or item.get("name")): item for item in listed}


def _params(state: _State) -> Params:
    """A type axis stays text even where it spells a number, so it is never taken for the size."""
    return {
        name: str(axis.get("value")) if axis.get("type") == "string" else typed(axis.get("value"))
        for name, axis in _by_name(state.axis_values).items()
    }


def _times(state: _State) -> dict[str, float]:
    summaries = _by_name(state.summaries)
    times = {}
    for clock, names in _CLOCKS.items():
        for summary in (summaries[name] for name in names if name in summaries):
            fields = _by_name(summary.get("data") or summary.get("values") or summary)
            seconds = typed(fields.get("value", {}).get("value"))
            if not isinstance(seconds, str | bool):
                times[clock] = float(seconds)
    return times
