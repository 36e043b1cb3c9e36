"""The node: every GPU with its history, or the CPU and memory where there is none."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import ClassVar

from rich.text import Text
from textual.binding import BindingType

from ....engine.analysis.report import Report
from ....engine.session.node import Node
from ... import document as tables
from ...document.blocks import Column, Table, make_table, number
from ...plot.bars import sparkline
from ...plot.palette import BOLD, WARNING
from ...text import UNKNOWN
from ..lines import BLANK, line
from ..state import DashboardState, Select, neighbour
from ..widgets import node as parts
from ..widgets.document import Block, notes, titled
from ..widgets.node import memory, percent, whole
from ..widgets.table import BarColumn, ReportTable, RowChoice, Section
from .base import View, up_down

TALLEST_HISTORY = 9  # rows
SHORTEST_HISTORY = 12  # cells, in the table
OTHER_ROWS = 10  # headings, and the hardware


class NodeView(View):
    NAME = "Node"
    EVIDENCE_FOR = ("throttled", "gpu-shared", "oversubscribed")
    SIDEBAR = False
    BINDINGS: ClassVar[list[BindingType]] = [
        *up_down("gpu", "GPU", "choose a GPU"),
        *up_down("step", "", "scroll"),
    ]

    @staticmethod
    def offered(state: DashboardState) -> bool:
        return state.report.spec.reader is None or state.report.started is not None

    def blocks(self, state: DashboardState) -> Iterator[Block]:
        report = state.report
        if report.started is None:
            waiting = report.status == "running"
            yield line(
                "Looking at the node…" if waiting else "The run ended before it read the node."
            )
            return
        node = report.started.node
        host = parts.host_metrics(report, node)
        own = parts.gpu_metrics(report, parts.chosen_gpu(state, node)) if node.gpus else []
        spare = self.rows - len(node.gpus) - OTHER_ROWS
        rows = min(max(spare // max(len(host) + len(own), 1), 1), TALLEST_HISTORY)
        if node.gpus:
            yield from _gpus(state, node)
        else:
            yield line(("No GPU", BOLD), f": {node.no_gpu or 'none was found'}")
        yield from _charts(own, rows)
        yield titled("Host")
        yield from _charts(host, rows)
        yield from notes([] if host else ["The session holds no readings of the node's load."])
        table = tables.environment(report)
        hardware = tuple(row for row in table.rows if row.cells[0] in ("host", "CPU", "GPU"))
        yield replace(table, title="Hardware", rows=hardware)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        started = self.state.report.started
        several = bool(started and len(started.node.gpus) > 1)
        return several if action == "gpu" else super().check_action(action, parameters)

    def action_gpu(self, step: int) -> None:
        started, order = self.state.report.started, self.query(ReportTable).first().choices("gpu")
        if started and order:
            chosen = parts.chosen_gpu(self.state, started.node).index
            self.post_message(Select(gpu=neighbour(order, chosen, step)))


def _charts(metrics: list[parts.Metric], rows: int) -> Iterator[Block]:
    """Each takes `rows` rows. Tall ones give one of those up, to stand apart."""
    for at, metric in enumerate(metrics):
        yield from [BLANK] * (rows > 2 and at > 0)
        yield partial(metric.draw, rows=rows - (rows > 2))


def _gpus(state: DashboardState, node: Node) -> Iterator[Block]:
    report, chosen = state.report, parts.chosen_gpu(state, node)
    styles = {row: BOLD for row, gpu in enumerate(node.gpus) if gpu.index in report.gpus_in_use}
    choice = RowChoice("gpu", [gpu.index for gpu in node.gpus], chosen.index)
    histories = BarColumn(partial(_histories, report, node), SHORTEST_HISTORY, "util history")
    yield Section(_table(report, node), styles, choice, histories)
    for gpu in node.gpus:
        now = parts.readings(report, gpu)[-1]
        if trouble := now.error or ", ".join(now.throttle):
            yield line((f"GPU {gpu.index}: {trouble}", WARNING))
        elif now.power_capped:
            yield from notes([f"GPU {gpu.index}: at its power cap, which is normal under load"])
    used = ", * runs this study" if chosen.index in report.gpus_in_use else ""
    devices = {point.usage.device for one in report.series for point in one.points} - {None, "cpu"}
    if used and len(devices) == len(report.gpus_in_use) == 1:  # CUDA's number may not be NVML's
        used += f" as {devices.pop()}"
    yield titled(f"GPU {chosen.index}: {chosen.name or 'unnamed'}{used}")


def _histories(report: Report, node: Node, width: int) -> list[Text]:
    latest = (parts.readings(report, gpu)[-width:] for gpu in node.gpus)
    marks = (sparkline((one.utilisation for one in each), len(each)) for each in latest)
    return [line((text, parts.HISTORY)) for text in marks]


def _table(report: Report, node: Node) -> Table:
    columns = [
        Column("GPU"),
        *map(number, ("util", "memory", "power", "clock", "temp")),
        number("SM", priority=1, sparse=True),
        number("tensor", priority=1, sparse=True),
        number("processes", priority=2, sparse=True),
        Column("name", priority=3),
    ]
    rows = []
    for gpu in node.gpus:
        now = parts.readings(report, gpu)[-1]
        rows.append(
            [
                parts.gpu_name(report, gpu),
                percent(now.utilisation),
                memory(now.memory_used, gpu.memory),
                whole(now.power, " W"),
                whole(now.clock, " MHz"),
                whole(now.temperature, "°C"),
                percent(now.sm_activity),
                percent(now.tensor_activity),
                whole(now.processes, ""),
                gpu.name or UNKNOWN,
            ]
        )
    return make_table("gpus", "", columns, rows)
