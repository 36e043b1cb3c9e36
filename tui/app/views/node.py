"""The node: every GPU with its history, or the CPU and memory where there is none."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from textual.strip import Strip

from ....engine.analysis.report import Report
from ....engine.session.node import Gpu, GpuReading, Node
from ....engine.units import format_bytes
from ...table import Column, Table, make_table, number
from ...text import UNKNOWN
from ..draw.bars import sparkline
from ..draw.grid import draw_notes, draw_table
from ..draw.lines import first_that_fits, heading, line, stack, wrap
from ..draw.palette import BAD, BOLD, CHOSEN, FAINT, KEY, PLAIN, WARNING, series_style
from .scene import Focus, Scene, View, neighbour

GIB = 1 << 30
HOTTEST = 100  # °C, the top of the temperature history: GPUs shut down near it
_HISTORY = series_style(0) + FAINT


def _percent(share: float | None) -> str:
    return UNKNOWN if share is None else f"{share:.0%}"


def _amount(value: float | None, unit: str) -> str:
    return UNKNOWN if value is None else f"{value:.0f}{unit}"


def _memory(used: int | None, total: int | None) -> str:
    if used is None:
        return UNKNOWN
    return f"{used / GIB:.1f}/{total / GIB:.0f} GiB" if total else format_bytes(used)


def _node(report: Report) -> Node | None:
    return report.started.node if report.started else None


def _readings(report: Report, gpu: Gpu) -> list[GpuReading]:
    """Oldest first, and never empty."""
    found = [one for moment in report.telemetry for one in moment.gpus if one.index == gpu.index]
    return found or [GpuReading(index=gpu.index)]


def _chosen(scene: Scene, gpus: Sequence[Gpu]) -> Gpu:
    wanted = scene.report.gpus_in_use if scene.focus.gpu is None else {scene.focus.gpu}
    return next((gpu for gpu in gpus if gpu.index in wanted), gpus[0])


def _name(report: Report, gpu: Gpu) -> str:
    return f"{gpu.index}{'*' if gpu.index in report.gpus_in_use else ' '}"


def _state(now: GpuReading) -> str:
    return now.error or ", ".join(now.throttle)


def draw(scene: Scene, width: int, height: int) -> list[Strip]:
    report, node = scene.report, _node(scene.report)
    if node is None:
        return []
    host = [heading("Host", width), *_host(report, node, width)]
    if not node.gpus:
        return stack(wrap(width, ("No GPU", BOLD), f": {node.no_gpu or 'none was found'}"), host)
    chosen = _chosen(scene, node.gpus)
    styles = {
        row: CHOSEN if gpu is chosen else KEY if gpu.index in report.gpus_in_use else PLAIN
        for row, gpu in enumerate(node.gpus)
    }
    table = draw_table(_table(report, node, width), width, styles)
    used = ", * runs this study" if chosen.index in report.gpus_in_use else ""
    title = heading(f"GPU {chosen.index}: {chosen.name or 'unnamed'}{used}", width)
    states = [f"GPU {g.index}: {s}" for g in node.gpus if (s := _state(_readings(report, g)[-1]))]
    alarms = draw_notes(states, width, WARNING)
    return stack([*table, *alarms, title, *_histories(report, chosen, width)], host)


def _table(report: Report, node: Node, width: int) -> Table:
    columns = [
        Column("GPU"),
        number("util"),
        number("history"),
        number("memory"),
        number("power"),
        number("clock"),
        number("temp"),
        number("SM", priority=1, sparse=True),
        number("tensor", priority=1, sparse=True),
        number("processes", priority=2, sparse=True),
        Column("name", priority=3),
    ]
    rows = []
    for gpu in node.gpus:
        *_, now = readings = _readings(report, gpu)
        rows.append(
            [
                _name(report, gpu),
                _percent(now.utilisation),
                sparkline(
                    (one.utilisation for one in readings), max(7, min(width - 68, width // 5))
                ),
                _memory(now.memory_used, gpu.memory),
                _amount(now.power, " W"),
                _amount(now.clock, " MHz"),
                _amount(now.temperature, "°C"),
                _percent(now.sm_activity),
                _percent(now.tensor_activity),
                _amount(now.processes, ""),
                gpu.name or UNKNOWN,
            ]
        )
    return make_table("", columns, rows)


def _history(
    name: str, values: Sequence[float | None], top: float | None, now: str, width: int
) -> Strip:
    """Scaled from zero to `top`, or to the largest value where the limit is unknown."""
    top = top or max((value for value in values if value), default=1.0)
    marks = sparkline((None if value is None else value / top for value in values), width - 26)
    return line((name.ljust(11), FAINT), now.rjust(14), " ", (marks, _HISTORY))


def _histories(report: Report, gpu: Gpu, width: int) -> list[Strip]:
    *_, now = readings = _readings(report, gpu)
    limit = f"/{gpu.power_limit:.0f} W" if gpu.power_limit else " W"
    metrics: list[tuple[str, Callable[[GpuReading], float | None], float | None, str]] = [
        ("utilisation", lambda one: one.utilisation, 1, _percent(now.utilisation)),
        ("SM active", lambda one: one.sm_activity, 1, _percent(now.sm_activity)),
        ("tensor", lambda one: one.tensor_activity, 1, _percent(now.tensor_activity)),
        ("memory", lambda one: one.memory_used, gpu.memory, _memory(now.memory_used, gpu.memory)),
        ("power", lambda one: one.power, gpu.power_limit, _amount(now.power, limit)),
        ("clock", lambda one: one.clock, None, _amount(now.clock, " MHz")),
        ("temperature", lambda one: one.temperature, HOTTEST, _amount(now.temperature, "°C")),
    ]
    return [
        _history(name, list(map(read, readings)), top, text, width)
        for name, read, top, text in metrics
        if any(read(one) is not None for one in readings)
    ]


def _host(report: Report, node: Node, width: int) -> list[Strip]:
    cpu = [moment.cpu for moment in report.telemetry] or [None]
    memory = [moment.memory_used for moment in report.telemetry] or [None]
    return [
        _history("CPU", cpu, 1, _percent(cpu[-1]), width),
        _history("memory", memory, node.memory, _memory(memory[-1], node.memory), width),
    ]


def _gpu_line(report: Report, gpu: Gpu, history: int) -> list[Strip]:
    """Longer and longer forms of one GPU's line."""
    *_, now = readings = _readings(report, gpu)
    name = (f"GPU {_name(report, gpu)}", KEY if gpu.index in report.gpus_in_use else FAINT)
    if now.error:
        return [line(name, " ", (now.error, BAD))]
    marks = sparkline((one.utilisation for one in readings), history)
    forms = [line(name, " ", (marks, _HISTORY), _percent(now.utilisation).rjust(5))]
    for part in (
        (" throttled" * bool(now.throttle), WARNING),
        _memory(now.memory_used, gpu.memory).rjust(13),
        _amount(now.power, " W").rjust(7),
        _amount(now.temperature, "°C").rjust(6),
        _amount(now.clock, " MHz").rjust(10),
    ):
        forms.append(line(forms[-1], part))
    return forms


def summary_line(scene: Scene, width: int) -> list[Strip]:
    """The node in one line, for under the other views."""
    report, node = scene.report, _node(scene.report)
    if node is None or not report.telemetry:
        return []
    if not node.gpus:
        now = report.telemetry[-1]
        marks = sparkline((moment.cpu for moment in report.telemetry), width // 4)
        cpu = line(("No GPU · CPU ", FAINT), (marks, _HISTORY), _percent(now.cpu).rjust(5))
        memory = line(cpu, ("   memory ", FAINT), _memory(now.memory_used, node.memory))
        return [first_that_fits(width, memory, cpu)]
    forms = _gpu_line(report, _chosen(scene, node.gpus), width // 8)
    if len(node.gpus) > 1:
        every = [_readings(report, gpu)[-1].utilisation for gpu in node.gpus]
        others = line((f"   all {len(every)} ", FAINT), (sparkline(every, len(every)), _HISTORY))
        forms.append(line(forms[-1], others))
    return [first_that_fits(width, *reversed(forms))]


def panel(scene: Scene, width: int) -> list[Strip]:
    """The node, for the sidebar."""
    report, node = scene.report, _node(scene.report)
    if node is None or not report.telemetry:
        return []
    lines = [first_that_fits(width, *reversed(_gpu_line(report, gpu, 8))) for gpu in node.gpus]
    if node.gpus:
        chosen = _chosen(scene, node.gpus)
        lines += [heading(f"GPU {chosen.index}", width), *_histories(report, chosen, width)]
        lines.append(heading("Host", width))
    else:
        lines = wrap(width, "No GPU", (f": {node.no_gpu or 'none was found'}", FAINT))
    return [heading("Node", width), *lines, *_host(report, node, width)]


def _next_gpu(scene: Scene, step: int) -> Focus:
    node = _node(scene.report)
    if node is None or not node.gpus:
        return scene.focus
    return replace(scene.focus, gpu=neighbour(node.gpus, _chosen(scene, node.gpus), step).index)


VIEW = View(
    "Node",
    draw,
    shown=lambda scene: scene.report.started is not None,
    vertical=_next_gpu,
    hints=(("↑↓", "GPU"),),
    evidence_for=("throttled", "gpu-shared", "oversubscribed"),
    sidebar=False,
)
