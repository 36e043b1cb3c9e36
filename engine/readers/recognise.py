"""Which reader a file is for. To add a format, add its `read` to READERS."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from ..errors import InputError
from ..session.events import Declared, Described, Ended, Event, Remark, Session, Traced
from ..session.spec import Spec, StudySpec
from ..traces import is_trace, read_trace, summarise_recording
from ..unpack import content, head
from . import (
    ReadOptions,
    google_benchmark,
    hyperfine,
    llama_bench,
    nccl,
    nsys_stats,
    nvbench,
    osu,
    pytest_benchmark,
    table,
    torch_compare,
)
from .assemble import assemble
from .names import take_sizes
from .reading import Reading, listing
from .sections import keep_apart
from .source import Source, load

# Each returns None for a file that is not its own. What none of them takes is read as a table.
READERS: tuple[Callable[[Source, ReadOptions], Reading | None], ...] = (
    nccl.read,
    google_benchmark.read,
    hyperfine.read,
    nvbench.read,
    pytest_benchmark.read,
    osu.read,
    nsys_stats.read,
    torch_compare.read,
    llama_bench.read,
)
MAX_BYTES = 256 << 20  # ample for a log with NCCL_DEBUG=INFO; as JSON, about 2 GiB once parsed
_END = 1 << 18  # bytes at each end of a large file, which show its kind
_MANY_DOCUMENTS = 100  # in those, and it is JSON lines

_KNOWN = (
    "nccl-tests, Google Benchmark, hyperfine, nvbench, pytest-benchmark, OSU, nsys stats, "
    "torch.utils.benchmark, llama-bench, tables, JSON records, and traces from torch, JAX and nsys"
)
# Files that hold what we want, in a form that their own tool has to convert.
_CONVERT = {
    b"NVIDIA Tegra Profiler Report": "convert it with `nsys export --type sqlite`",
    b"PK\3\4": "it is a workbook or a zip archive: save the sheet as CSV, or unpack it",
    b"\xd0\xcf\x11\xe0": "it is a workbook: save the sheet as CSV",
}


def read(path: Path, options: ReadOptions) -> Session:
    try:
        start = head(path)
        if is_trace(start):
            reading, events = _trace(path)
        else:
            _refuse_unreadable(start)
            reading, events = _measurements(path, options)
    except InputError as error:
        raise InputError(" ".join(f"{path}: {error}".splitlines())) from None
    except RecursionError:
        raise InputError(f"{path}: its JSON is nested too deeply") from None
    except MemoryError:
        raise InputError(f"{path}: there is not enough memory to read it") from None
    events += [Described(facts=reading.facts), *reading.notices]
    events += [Remark(text=text) for text in reading.remarks]
    events.append(Ended(status="complete", reason=f"read as a {reading.format}"))
    spec = Spec(target=str(path), created=path.stat().st_mtime, reader=reading.format)
    return Session(spec, events)


def _refuse_unreadable(start: bytes) -> None:
    if not start:
        raise InputError("it is empty")
    for magic, advice in _CONVERT.items():
        if start.startswith(magic):
            raise InputError(advice)


def _trace(path: Path) -> tuple[Reading, list[Event]]:
    trace = read_trace(path)
    summary = summarise_recording(trace)
    remarks = [*trace.remarks, *filter(None, [summary.caveat])]
    return Reading(trace.format, facts=trace.facts, remarks=remarks), [
        Declared(study=StudySpec(name=path.name, series=())),
        Traced(devices=summary.devices, problem=summary.problem, operators=summary.operators),
    ]


def _measurements(path: Path, options: ReadOptions) -> tuple[Reading, list[Event]]:
    source = _load(path, options)
    # Every reader searches the whole text for its signs, which is slow for a long table.
    of_a_tool = len(source.text) < _END or _is_a_tools(source, options)
    reading = (_of_tools(source, options) if of_a_tool else None) or table.read(source, options)
    if reading is None:
        raise InputError(f"found no rows of sizes and times in it; costtui reads {_KNOWN}")
    if source.cut_at:
        reading.incomplete(
            f"The JSON breaks off at line {source.cut_at:,}; the rest was not read.",
            "Copy the file again, or run the benchmarks that are missing.",
        )
    keep_apart(reading)
    if reading.sizes_in_names and not options.size_column:
        take_sizes(reading)
    if reading.unapplied_where is not None:
        options = replace(options, size_column=None, where=reading.unapplied_where)
    elif options.unit and not reading.takes_unit:
        reading.remarks.append(
            f"--unit {listing([options.unit])} is not used: the file has its own."
        )
    return reading, assemble(path.name, reading, options)


def _load(path: Path, options: ReadOptions) -> Source:
    """A tool's log and a JSON document may be larger than a table. Their two ends tell them apart,
    so that a table past its limits is refused at once."""
    data = content(path, MAX_BYTES)
    if problem := table.past_limits(data):
        try:
            ends = load(data if len(data) < 2 * _END else data[:_END] + data[-_END:])
        except InputError:  # JSON, which is cut short there
            return load(data)
        is_table = len(ends.documents) > _MANY_DOCUMENTS or not ends.documents
        if is_table and not _is_a_tools(ends, options):
            raise InputError(problem)
    return load(data)


def _is_a_tools(source: Source, options: ReadOptions) -> bool:
    """Judged by one line of all those that differ only in their digits."""
    shapes = source.text.encode().translate(table.DIGITS_ALIKE).split(b"\n")
    lines = dict(zip(shapes, source.text.split("\n"), strict=True))
    try:
        return _of_tools(replace(source, text="\n".join(lines.values())), options) is not None
    except InputError:  # which only the reader of that tool raises
        return True


def _of_tools(source: Source, options: ReadOptions) -> Reading | None:
    """One file may hold the output of several tools, or several JSON documents of one."""
    parts = source.split()
    found = [
        (part, reading)
        for part in parts
        for reader in READERS
        if (reading := reader(part, options))
    ]
    if not found or len(found) == len(parts) == 1:
        return found[0][1] if found else None
    merged = Reading(" and ".join(dict.fromkeys(reading.format for _, reading in found)))
    merged.section_name = "run"
    merged.sizes_in_names = all(reading.sizes_in_names for _, reading in found)
    merged.takes_unit = any(reading.takes_unit for _, reading in found)
    for part, reading in found:
        for each in reading.measurements:
            each.axis = each.axis or reading.axis
            each.unit = each.unit or reading.unit
            if part.json is not None:
                each.section = part.documents[0].section._replace(
                    titles=each.section.titles or part.documents[0].section.titles
                )
        merged.measurements += reading.measurements
        merged.remarks = list(dict.fromkeys(merged.remarks + reading.remarks))
        merged.notices += reading.notices
    for name in dict.fromkeys(name for _, reading in found for name in reading.facts):
        merged.facts[name] = listing(each.facts[name] for _, each in found if name in each.facts)
    read = {id(part) for part, _ in found}
    if unread := [part.documents[0].section.start for part in parts if id(part) not in read]:
        merged.remarks.append(f"Left out other JSON, at line {listing(unread)}.")
    return merged
