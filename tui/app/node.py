"""The node's GPUs, CPU and memory: in one line, in a panel, and as histories."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from rich.text import Text

from ...engine.analysis.report import Report
from ...engine.session.node import Gpu, GpuReading, Node
from ..document.node import format_percent, format_usage, format_whole, gpu_readings
from ..document.view_state import ViewState
from ..plot.bars import column_cell, sparkline
from ..plot.palette import BAD, FAINT, KEY, WARNING, series_style
from .styled import BLANK, first_that_fits, heading, line

HOTTEST = 100  # °C, the top of the temperature history: GPUs shut down near it
HISTORY = series_style(0) + FAINT
NAME_WIDTH, VALUE_WIDTH = 11, 13
TALLEST_HISTORY = 4  # rows


@dataclass(frozen=True)
class Metric:
    name: str
    values: Sequence[float | None]  # oldest first
    top: float | None  # of the scale; where it is unknown, the largest value is used
    now: str

    def draw(self, width: int, rows: int, ended: bool) -> list[Text]:
        """A history that will not grow is stretched over the whole width."""
        top = self.top or max((value for value in self.values if value), default=1.0)
        room = max(width - NAME_WIDTH - VALUE_WIDTH - 2, 1)
        values = self.values
        shown = (
            [values[at * len(values) // room] for at in range(room)] if ended else values[-room:]
        )
        shares = [None if value is None else value / top for value in shown]
        upper = [
            "".join(column_cell(share or 0.0, row, rows) for share in shares)
            for row in reversed(range(rows))
        ]
        upper[-1] = "".join(  # a reading of zero still shows, unlike a missing one
            "▁" if cell == " " and share is not None else cell
            for cell, share in zip(upper[-1], shares, strict=True)
        )
        label = line((self.name.ljust(NAME_WIDTH), FAINT), self.now.rjust(VALUE_WIDTH), "  ")
        margins = [label]
        if rows > 1:  # an axis, from zero to the top of the scale
            axis = line(("│".rjust(label.cell_len), FAINT))
            margins = [line(label[:-1], ("│", FAINT)), *[axis] * (rows - 1)]
        return [line(left, (marks, HISTORY)) for left, marks in zip(margins, upper, strict=True)]


def _gpu_metrics(report: Report, gpu: Gpu) -> list[Metric]:
    *_, now = history = gpu_readings(report, gpu)
    limit = f"/{gpu.power_limit:.0f} W" if gpu.power_limit else " W"
    metrics: list[tuple[str, Callable[[GpuReading], float | None], float | None, str]] = [
        ("utilisation", lambda one: one.utilisation, 1, format_percent(now.utilisation)),
        ("SM active", lambda one: one.sm_activity, 1, format_percent(now.sm_activity)),
        ("tensor", lambda one: one.tensor_activity, 1, format_percent(now.tensor_activity)),
        (
            "memory",
            lambda one: one.memory_used,
            gpu.memory,
            format_usage(now.memory_used, gpu.memory),
        ),
        ("power", lambda one: one.power, gpu.power_limit, format_whole(now.power, limit)),
        ("clock", lambda one: one.clock, None, format_whole(now.clock, " MHz")),
        ("temperature", lambda one: one.temperature, HOTTEST, format_whole(now.temperature, "°C")),
    ]
    found = (Metric(name, list(map(read, history)), top, text) for name, read, top, text in metrics)
    return [metric for metric in found if any(value is not None for value in metric.values)]


def _host_metrics(report: Report, node: Node) -> list[Metric]:
    if not report.telemetry:
        return []
    cpu = [moment.cpu for moment in report.telemetry]
    used = [moment.memory_used for moment in report.telemetry]
    return [
        Metric("CPU", cpu, 1, format_percent(cpu[-1])),
        Metric("memory", used, node.memory, format_usage(used[-1], node.memory)),
    ]


def _gpu_line(report: Report, gpu: Gpu, history: int) -> list[Text]:
    """One GPU's line, from the longest form to the shortest."""
    *_, now = every = gpu_readings(report, gpu)
    used = gpu.index in report.gpus_in_use
    name = (f"GPU {gpu.index}*", KEY) if used else (f"GPU {gpu.index} ", FAINT)
    if now.error:
        return [line(name, " ", (now.error, BAD))]
    marks = sparkline((one.utilisation for one in every[-history:]), history)
    forms = [line(name, " ", (marks, HISTORY), format_percent(now.utilisation).rjust(5))]
    for piece in (
        format_usage(now.memory_used, gpu.memory).rjust(13),
        format_whole(now.power, " W").rjust(7),
        format_whole(now.temperature, "°C").rjust(6),
        format_whole(now.clock, " MHz").rjust(10),
    ):
        forms.append(line(forms[-1], piece))
    mark = (" throttled", WARNING) if now.throttle else (" capped" * now.power_capped, FAINT)
    return [line(form, mark) for form in reversed(forms)]


def node_line(state: ViewState, width: int) -> list[Text]:
    """The node in one line, for under the views."""
    report = state.report
    if report.started is None or not report.telemetry:
        return []
    node, now = report.started.node, report.telemetry[-1]
    if state.gpu is None:
        marks = sparkline((moment.cpu for moment in report.telemetry), width // 4)
        cpu = line(("No GPU · CPU ", FAINT), (marks, HISTORY), format_percent(now.cpu).rjust(5))
        both = line(cpu, ("   memory ", FAINT), format_usage(now.memory_used, node.memory))
        return [first_that_fits(width, both, cpu)]
    forms = _gpu_line(report, state.gpu, width // 8)
    if len(node.gpus) > 1:
        every = [gpu_readings(report, gpu)[-1].utilisation for gpu in node.gpus]
        marks = sparkline(every, len(every))
        forms.insert(0, line(forms[0], (f"   all {len(every)} ", FAINT), (marks, HISTORY)))
    return [first_that_fits(width, *forms)]


def node_panel(state: ViewState, rows: int, width: int) -> list[Text]:
    """For the sidebar: a line for each GPU, and one for each reading."""
    report, lines = state.report, heading("Node", width)
    gpus = report.started.node.gpus if report.started else ()
    lines += [first_that_fits(width, *_gpu_line(report, gpu, 8)) for gpu in gpus]
    if state.gpu:
        lines += heading(f"GPU {state.gpu.index}", width)
        lines += [*gpu_history(state, 0, width), *heading("Host", width)]
    else:
        lines.append(line(("No GPU", FAINT)))
    return lines + host_history(state, 0, width)


def gpu_history(state: ViewState, rows: int, width: int) -> list[Text]:
    metrics = _gpu_metrics(state.report, state.gpu) if state.gpu else []
    return _histories(state, metrics, rows * 2 // 3, width)


def host_history(state: ViewState, rows: int, width: int) -> list[Text]:
    started = state.report.started
    metrics = _host_metrics(state.report, started.node) if started else []
    return _histories(state, metrics, rows // 4, width)


def _histories(state: ViewState, metrics: Sequence[Metric], rows: int, width: int) -> list[Text]:
    """They share `rows`. Tall ones give one up, to stand apart."""
    each = min(max(rows // max(len(metrics), 1), 1), TALLEST_HISTORY)
    gap, ended = [BLANK] * (each > 2), state.report.status != "running"
    lines = [row for one in metrics for row in (*gap, *one.draw(width, each - len(gap), ended))]
    return lines[len(gap) :]
