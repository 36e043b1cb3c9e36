"""The node's own readings of its GPUs."""

from ...engine.analysis.report import Report
from ...engine.session.node import Gpu, GpuReading, Node
from ...engine.units import format_bytes
from ..text import UNKNOWN
from . import cells
from .blocks import Column, Row, Table, make_table, number
from .cells import Figure

GIB = 1 << 30


def gpu_readings(report: Report, gpu: Gpu) -> list[GpuReading]:
    """Oldest first, and never empty."""
    found = [one for moment in report.telemetry for one in moment.gpus if one.index == gpu.index]
    return found or [GpuReading(index=gpu.index)]


def format_percent(share: float | None) -> str:
    return UNKNOWN if share is None else f"{share:.0%}"


def format_whole(value: float | None, unit: str) -> str:
    return UNKNOWN if value is None else f"{value:.0f}{unit}"


def format_usage(used: int | None, total: int | None) -> str:
    """`1.5/80 GiB`."""
    if used is None:
        return UNKNOWN
    return f"{used / GIB:.1f}/{total / GIB:.0f} GiB" if total else format_bytes(used)


def gpus(report: Report, node: Node) -> Table:
    columns = [
        Column("GPU"),
        *map(number, ("util", "memory", "power", "clock", "temp")),
        number("SM", priority=1, sparse=True),
        number("tensor", priority=1, sparse=True),
        number("processes", priority=2, sparse=True),
        Column("name", priority=3),
    ]

    rows = [
        Row(
            (
                cells.index(gpu.index).marked(after="*" * (gpu.index in report.gpus_in_use)),
                Figure(now.utilisation, format_percent(now.utilisation)),
                Figure(now.memory_used, format_usage(now.memory_used, gpu.memory)),
                Figure(now.power, format_whole(now.power, " W")),
                Figure(now.clock, format_whole(now.clock, " MHz")),
                Figure(now.temperature, format_whole(now.temperature, "°C")),
                Figure(now.sm_activity, format_percent(now.sm_activity)),
                Figure(now.tensor_activity, format_percent(now.tensor_activity)),
                cells.count(now.processes),
                gpu.name or cells.UNKNOWN,
            )
        )
        for gpu in node.gpus
        for now in gpu_readings(report, gpu)[-1:]
    ]
    return make_table("gpus", "GPUs", columns, rows)
