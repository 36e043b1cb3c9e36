"""What was run, where, and how it ended."""

import re
import time
from collections import Counter
from collections.abc import Iterator

from ...engine.analysis.report import Report
from ...engine.session.node import Node
from ...engine.units import format_bytes, format_size
from ..text import clean, format_count, format_params
from .blocks import Column, Table, make_table

_CACHE = {"hot": "hot caches", "cold": "cold caches, flushed before each call"}
# Sessions and the JSON report keep a reason as the engine gave it, since programs read those.
_ENDINGS = (
    (r"reached (±)", r"complete, sure to \1"),
    (r"reached (the time limit.*?) at (±\S+), short of ±[^;]+", r"complete at \1, sure to \2"),
    (r"reached (the time limit.*?), short of (±)", r"ended at \1, not yet sure to \2"),
    (r"reached (the time limit)", r"ended at \1"),
    (r"reached the end of (.*?) at (±\S+), short of ±[^;]+", r"complete after \1, sure to \2"),
    (r"reached the end of (.*?), short of (±)", r"ended after \1, not yet sure to \2"),
    (r"stopped at (±)", r"complete, sure to \1"),
    (r"stopped:", "complete:"),
    (r"stopped the", "complete: ended the"),
)


def title(report: Report) -> str:
    return clean(report.study.name if report.study else report.spec.target)


def ending(report: Report) -> str:
    """How the run ended, in plain words."""
    reason = report.ended or ""
    if report.status == "complete":
        for pattern, plain in _ENDINGS:
            if re.match(pattern, reason):
                return re.sub(pattern, plain, reason, count=1)
    if reason.startswith(report.status):
        return reason
    return report.status + f": {reason}" * bool(reason)


def status(report: Report) -> str:
    """One line: `complete, sure to ±5% · hot caches · 12,400 samples`."""
    return " · ".join(status_parts(report))


def status_parts(report: Report) -> list[str]:
    state = ending(report)
    if report.spec.reader:
        state = f"read as {report.spec.reader}"
    samples = sum(p.samples for one in report.series if not one.derived for p in one.points)
    counted = f"{samples:,} samples" if samples else None
    if report.watched:
        counted = f"{sum(run.steps for run in report.watched):,} steps" * (not report.spec.tune)
    parts = [state, _CACHE.get(report.cache or ""), counted]
    return [clean(part) for part in parts if part]


def environment(report: Report) -> Table:
    return make_table("environment", "Environment", [Column("")] * 2, _environment(report))


def _environment(report: Report) -> Iterator[tuple[str, str]]:
    spec, started = report.spec, report.started
    yield "file" if spec.reader else "target", spec.target
    if not spec.reader:
        yield "started", moment(spec.created)
    if started:
        yield from _hardware(started.node)
        if started.git_commit:
            dirty = " with uncommitted changes" if started.git_dirty else ""
            yield "commit", started.git_commit[:12] + dirty
    settings = dict(spec.options.settings)
    if report.study:
        settings |= {option.name: str(option.value) for option in report.study.options}
    if spec.options.at is not None:
        settings["at"] = format_size(spec.options.at)
    if settings:
        yield "settings", format_params(dict(settings))
    if started and started.env:
        yield "variables", format_params(dict(started.env))
    facts = {**({"costtui": started.costtui} if started else {}), **report.facts}
    if facts:
        yield "set-up", ", ".join(f"{name} {value}" for name, value in facts.items())


def moment(unix_time: float) -> str:
    try:
        return time.strftime("%Y-%m-%d %H:%M %Z", time.localtime(unix_time))
    except (OverflowError, OSError, ValueError):
        return "unknown"


def _hardware(node: Node) -> Iterator[tuple[str, str]]:
    yield "host", f"{node.host}, {node.system}"
    cpu = [node.cpu]
    if node.cores:
        limited = node.usable_cores is not None and node.usable_cores < node.cores
        cpu.append(f"{format_count(node.usable_cores)} of " * limited + f"{node.cores} cores")
    if node.memory:
        cpu.append(format_bytes(node.memory))
    yield "CPU", ", ".join(cpu)
    gpus = [
        f"{count} × {name}" for name, count in Counter(g.name or "GPU" for g in node.gpus).items()
    ]
    if gpus and node.driver:
        gpus.append(f"driver {node.driver}")
    yield "GPU", ", ".join(gpus) or f"none ({node.no_gpu or 'none was found'})"
