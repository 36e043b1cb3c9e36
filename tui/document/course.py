"""How a job has gone: the changes of its step, and its stacks. Also an attached process's lines."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import PurePath

from ...engine.analysis.report import Report
from ...engine.analysis.steps.course import place_of, rank_names
from ...engine.analysis.steps.results import WatchedRun
from ...engine.session.course import StackGroup
from ...engine.session.steps import PHASE_NAMES
from ...engine.units import format_bytes
from ..text import clean, format_share
from . import cells
from .blocks import Column, Note, Paragraph, Row, SourceLine, Table, Verbatim, make_table, number
from .cells import Cell

INNERMOST, MOST_STACKS, MOST_LINES = 3, 8, 20
_PARTS = {**PHASE_NAMES, "peers": "waiting for ranks"}


def changes(run: WatchedRun) -> Table:
    columns = [number("from step"), number("before"), number("after"), number("change")]
    columns += [Column("in", priority=1), Column("line", sparse=True)]
    rows: list[tuple[Cell, ...]] = [
        (
            cells.count(one.step),
            *map(cells.time, (one.before.value, one.after.value)),
            cells.change(one.after.value / one.before.value - 1),
            _PARTS.get(one.phase, one.phase),
            f"{PurePath(one.line[0]).name}:{one.line[1]}" if one.line else "",
        )
        for one in run.changes
    ]
    notes = ["All other figures of the step are from after the last change."] * bool(rows)
    return make_table("step-changes", "Changes of the step", columns, rows, notes)


def _frames(stack: StackGroup) -> Iterator[str]:
    """Down to the user's line, its own file's frames, and then the innermost of the libraries'."""
    own, last = stack.own or 0, len(stack.lines) - 1
    folder = str(PurePath(stack.lines[own][0]).parent) if stack.lines else ""
    shown = [
        at
        for at, line in enumerate(stack.lines)
        if at > last - INNERMOST
        or (at <= own and line[0].startswith(folder) and "-packages/" not in line[0])
    ]
    for before, at in zip([-1, *shown], shown, strict=False):
        file, line, function = stack.lines[at]
        yield from ["  …"] * (at > before + 1)
        name = file.rpartition("-packages/")[2] if "-packages/" in file else PurePath(file).name
        yield clean(f"  {name}:{line} in {function}" + f"   {stack.source}" * (at == stack.own))


def _verbatim(title: str, stacks: Sequence[tuple[str, StackGroup]]) -> Verbatim:
    groups = tuple((f"{name}:", *_frames(each)) for name, each in stacks[:MOST_STACKS])
    more = [Note(f"… and {len(stacks) - MOST_STACKS} more.")] * (len(stacks) > MOST_STACKS)
    return Verbatim("stacks", title, groups, tuple(more))


def stacks(run: WatchedRun) -> Verbatim:
    named = [(rank_names(one.ranks) if one.ranks else "the script", one) for one in run.stacks]
    return _verbatim("Stacks, with the innermost call last", named)


def of_runs(report: Report) -> Iterator[Table | Verbatim]:
    for run in report.watched:
        yield from (stacks(run), changes(run))


def _sampled_lines(report: Report) -> list[tuple[StackGroup, float]]:
    """Of the main thread, each with its most frequent stack."""
    main = [each for each in report.sampled if not each.in_thread]
    counts, first = Counter[object](), dict[object, StackGroup]()
    for each in main:
        counts[key := each.lines[-1 if each.own is None else each.own][:2]] += each.count
        first.setdefault(key, each)
    return [(first[key], count / counts.total()) for key, count in counts.most_common()]


def attached(report: Report) -> Iterator[Table | Verbatim]:
    if not (lines := _sampled_lines(report)):
        return
    columns = [Column("line"), Column("source", code=True), number("share", ranks=True)]
    rows = [
        Row((place_of(one, with_callee=False), one.source, cells.share(share)), bar=(share,))
        for one, share in lines[:MOST_LINES]
    ]
    whole = sum(each.count for each in report.sampled if not each.in_thread)
    notes = [
        f"Of {whole:,} samples of the main thread, waiting or not. Work on a GPU and the backward "
        "pass count on the line that waits for them: `costtui watch` sees inside those."
    ]
    yield make_table("sampled-lines", "Lines", columns, rows, notes)
    named = []
    for one in sorted(report.sampled, key=lambda each: each.in_thread and each.count * 2 < whole):
        thread = "another thread" if one.in_thread else "the main thread"
        named.append((f"{thread}, {format_share(min(1.0, one.count / whole))}", one))
    yield _verbatim("The most frequent stacks", named[:MOST_STACKS])


def about_attached(report: Report) -> list[Paragraph]:
    said = [
        Paragraph(
            "where",
            SourceLine(
                place_of(one, with_callee=False),
                clean(one.source),
                f"{format_share(share)} of the time",
            ),
            "Where",
            "answer",
        )
        for one, share in _sampled_lines(report)[:1]
    ]
    for index in sorted(report.gpus_in_use):
        readings = [gpu for each in report.telemetry for gpu in each.gpus if gpu.index == index]
        busy = [each.utilisation for each in readings if each.utilisation is not None]
        if busy and (used := readings[-1].memory_used):
            share = format_share(sum(busy) / len(busy))
            text = f"{share} busy, with {format_bytes(used)} in use by all its processes."
            said.append(Paragraph("gpu", text, f"GPU {index}", "answer"))
    return said or [Paragraph("where", "No sample has been taken.", role="answer")]
