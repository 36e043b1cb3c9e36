"""nccl-tests and rccl-tests: their logs, and the JSON of `-J`."""

import math
from collections import defaultdict
from pathlib import PurePath
from typing import Annotated

import msgspec

from ..nouns import counted
from ..session.events import Noticed
from ..session.spec import Params
from . import ReadOptions
from .nccl_log import PLACEMENTS, LoggedRun, Result, is_log, is_rccl, parse_log
from .reading import Measurement, Reading, listing
from .source import Source


class _Half(msgspec.Struct):
    time: float | None = None
    cpu_time: float | None = None
    alg_bw: float | None = None
    bus_bw: float | None = None
    nwrong: float | None = None


class _Row(msgspec.Struct):
    size: Annotated[int, msgspec.Meta(ge=0, le=1 << 62)]
    type: str = ""
    redop: str = ""
    root: str | int = ""
    out_of_place: _Half | None = None
    in_place: _Half | None = None


class _Device(msgspec.Struct):
    hostname: str = ""
    device_info: str = ""


class _Config(msgspec.Struct):
    iterations: int | None = None
    devices: list[_Device] = []


class _Bounds(msgspec.Struct):
    count: int


class _File(msgspec.Struct):
    results: list[_Row]
    args: list[str] = []
    env: list[str] = []
    nccl_version: int | None = None
    config: _Config = msgspec.field(default_factory=_Config)
    out_of_bounds: _Bounds | None = None


def read(source: Source, options: ReadOptions) -> Reading | None:
    if source.first("results").keys() & {"out_of_place", "in_place"}:
        file = source.convert(_File)
        reading = _reading("nccl-tests JSON file", [_run(file)])
        # The file embeds the whole environment, secrets included.
        settings = (entry.partition("=") for entry in file.env if entry.startswith("NCCL_"))
        reading.facts |= {name: value for name, _, value in settings}
        return reading
    if is_log(source.text):
        tool = "rccl-tests" if is_rccl(source.text) else "nccl-tests"
        return _reading(f"{tool} log", parse_log(source.text))
    return None


def _run(file: _File) -> LoggedRun:
    name = PurePath(file.args[0]).name if file.args else None
    header = {"name": name, "library": file.nccl_version, "iterations": file.config.iterations}
    run = LoggedRun({key: str(value) for key, value in header.items() if value})
    run.ranks = [(device.hostname, device.device_info) for device in file.config.devices]
    run.out_of_bounds = file.out_of_bounds.count if file.out_of_bounds else None
    for row in file.results:
        labels = {"type": row.type, "redop": row.redop, "root": str(row.root).strip()}
        for placement, half in zip(PLACEMENTS, (row.out_of_place, row.in_place), strict=True):
            if half is None:
                continue
            if half.cpu_time is not None:
                run.header["columns"] = "cputime"
            seconds = (half.time or half.cpu_time or 0.0) * 1e-6
            algbw, busbw = _finite(half.alg_bw), _finite(half.bus_bw)
            run.results.append(
                Result(row.size, placement, seconds, algbw, busbw, half.nwrong, labels)
            )
    return run


def _finite(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None


def _reading(format: str, runs: list[LoggedRun]) -> Reading:
    reading = Reading(format, axis="size", unit="B", facts=_facts(runs))
    by_case: dict[str, list[LoggedRun]] = defaultdict(list)
    for number, run in enumerate(runs, 1):
        case = run.header.get("name", format.split()[0])
        by_case[case].append(run)
        _check(run, case if len(runs) == 1 else f"Run {number} ({case})", reading)
    for case, own in by_case.items():
        reading.measurements += _measurements(case, [run for run in own if run.results])
    if empty := sum(not result.size for run in runs for result in run.results):
        reading.remarks.append(
            f"The {counted(empty, 'time')} at size 0 stay out of the fit: nothing was sent."
        )
    if any(len(run.ranks) == 1 for run in runs):
        reading.remarks.append(
            "A run with one rank sends nothing, so its times are not a collective's. Under a "
            "launcher, build nccl-tests with MPI=1, and give srun --mpi=pmix."
        )
    if any("cputime" in run.header.get("columns", "") for run in runs):
        reading.remarks.append("With -C 1, the times are the CPU's to issue a call, not the GPU's.")
    return reading


def _measurements(case: str, runs: list[LoggedRun]) -> list[Measurement]:
    results = [
        (number, result, result.labels | {"ranks": str(len(run.ranks))})
        for number, run in enumerate(runs, 1)
        for result in run.results
    ]
    names = ("type", "redop", "root", "ranks")
    varying = [name for name in names if len({labels.get(name) for *_, labels in results}) > 1]
    # A log does not show its environment, so runs that repeat a point may differ in any setting.
    # They stay apart. Runs that each cover other points are one sweep.
    first_run: dict[object, int] = {}
    repeated = any(
        first_run.setdefault((result.size, *labels.values()), number) != number
        for number, result, labels in results
        if result.size
    )
    measurements: list[Measurement] = []
    for number, result, labels in results:
        params: Params = {"size": result.size, "placement": result.placement}
        params |= {name: labels.get(name, "") for name in varying}
        measurements.append(
            Measurement(
                case,
                params | ({"run": number} if repeated else {}),
                [result.seconds],
                figures=dict(result.figures),
                failure=("wrong-result", result.fault) if result.fault else None,
                fitted=result.size > 0,
                round=len(measurements),  # a point that comes again in a run is its next cycle
            )
        )
    return measurements


def _check(run: LoggedRun, name: str, reading: Reading) -> None:
    if run.out_of_bounds is None:
        where = f"after {run.results[-1].size:,} bytes" if run.results else "before its first row"
        reading.incomplete(
            f"{name} stops {where}, with no summary." + (f" {run.failure}" if run.failure else ""),
            "See whether it crashed, hung or ran out of time; NCCL_DEBUG=WARN shows why.",
        )
    elif run.broken_rows or not run.results:
        rows = f"all of {counted(run.broken_rows, 'row')}" if run.broken_rows else "any row"
        reading.incomplete(
            f"{name}: could not read {rows}.",
            "Send NCCL's own log elsewhere with NCCL_DEBUG_FILE, or save the results with -J.",
        )
    if run.out_of_bounds and not any(result.wrong for result in run.results):
        reading.notices.append(
            Noticed(
                code="wrong-result",
                message=f"{name} found {counted(run.out_of_bounds, 'value')} out of bounds.",
                next_step="Do not use these times. Check the fabric and any NCCL_* settings.",
            )
        )


def _facts(runs: list[LoggedRun]) -> dict[str, str]:
    facts = {
        "nccl-tests": listing(run.header["version"] for run in runs if "version" in run.header),
        "NCCL": listing(_version(run.header["library"]) for run in runs if "library" in run.header),
        "GPU": listing(gpu for run in runs for _, gpu in run.ranks),
        "ranks": listing(len(run.ranks) for run in runs if run.ranks),
        "hosts": listing(len({host for host, _ in run.ranks}) for run in runs if run.ranks),
        "iterations": listing(filter(None, (run.header.get("iterations") for run in runs))),
        "type": listing(result.labels["type"] for run in runs for result in run.results),
    }
    return {name: text for name, text in facts.items() if text}


def _version(code: str) -> str:
    """NCCL's version code has two digits each for minor and patch, from 2.9 on."""
    return (
        f"{code[0]}.{int(code[1:3])}.{int(code[3:])}" if len(code) == 5 and code.isdigit() else code
    )
