"""Nsight Systems' SQLite exports, opened read-only."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..unpack import content, is_packed
from .trace import MAX_BYTES, HostCall, Interval, Trace, call_kind

MAGIC = b"SQLite format 3\0"
MAX_ROWS = 5_000_000  # in one table; about 2 GiB once in memory

_PREFIX = "CUPTI_ACTIVITY_KIND_"
_OPERATION = "start, end, deviceId, globalPid, correlationId"
_THREAD_BITS = 24  # a globalTid is a globalPid with the thread in its low bits
# ENUM_CUDA_MEMCPY_OPER and ENUM_CUDA_MEM_KIND, which older exports do not hold.
_DIRECTIONS = {
    **dict.fromkeys((1, 3, 11), "to device"),
    **dict.fromkeys((2, 4, 12), "to host"),
    **dict.fromkeys((5, 6, 7, 8, 13), "on device"),
    10: "peer",
}
_PAGEABLE, _PINNED = 0, 1


def read_nsys(path: Path) -> Trace:
    try:
        with closing(_connect(path)) as database:
            return _Export(database).trace()
    except (sqlite3.Error, TypeError, ValueError, OverflowError) as error:
        raise InputError(f"the export is cut short or damaged ({error}): export it again") from None


def _connect(path: Path) -> sqlite3.Connection:
    if is_packed(path):
        data = bytearray(content(path, MAX_BYTES))
        data[18:20] = b"\1\1"  # a database in memory cannot be in write-ahead mode
        database = sqlite3.connect(":memory:")
        database.deserialize(data)
    else:
        # Immutable, so that no lock or journal file appears beside it.
        database = sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro&immutable=1", uri=True)
    database.text_factory = lambda text: text.decode(errors="replace")
    database.execute("PRAGMA trusted_schema = OFF")
    return database


class _Export:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        # Tables only: a view is a query of the file's own, which may never end.
        tables = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
        self._tables = {name for (name,) in tables}
        if "StringIds" not in self._tables:
            raise InputError("it is an SQLite database, but not one from `nsys export`")
        self._strings = {key: str(text) for key, text in self._rows("StringIds", "id, value")}

    def trace(self) -> Trace:
        trace = Trace("nsys export", [*self._kernels(), *self._copies()], list(self._host_calls()))
        for row in self._rows(_PREFIX + "MEMSET", _OPERATION):
            trace.intervals.append(_interval(row)._replace(kind="memset"))
        graphs = [
            _interval(row, "CUDA graph") for row in self._rows(_PREFIX + "GRAPH_TRACE", _OPERATION)
        ]
        if graphs:
            trace.intervals += graphs
            trace.remarks.append(
                f"Each of {len(graphs):,} CUDA graph launches counts as one kernel, its idle gaps "
                "included. Profile with --cuda-graph-trace=node to see inside them."
            )
        used = {op.device for op in trace.intervals}
        for device, name in self._rows("TARGET_INFO_GPU", "id, name"):
            if device in used:
                trace.facts[f"GPU {device}"] = str(name)
        trace.why_empty = "nsys ran without --trace=cuda, or nothing ran on a GPU"
        return trace

    def _kernels(self) -> Iterator[Interval]:
        columns = f"shortName, gridX, gridY, gridZ, blockX, blockY, blockZ, {_OPERATION}"
        for row in self._rows(_PREFIX + "KERNEL", columns):
            kernel = _interval(row[7:], self._strings.get(row[0], ""))
            yield kernel._replace(grid=tuple(map(int, row[1:4])), block=tuple(map(int, row[4:7])))

    def _copies(self) -> Iterator[Interval]:
        columns = f"bytes, copyKind, srcKind, dstKind, {_OPERATION}"
        for row in self._rows(_PREFIX + "MEMCPY", columns):
            memory = row[2:4]
            yield _interval(row[4:])._replace(
                kind="copy",
                direction=_DIRECTIONS.get(row[1], "other"),
                bytes=int(row[0]),
                pageable=True if _PAGEABLE in memory else False if _PINNED in memory else None,
            )

    def _host_calls(self) -> Iterator[HostCall]:
        kinds = {key: call_kind(name) for key, name in self._strings.items()}
        columns = "start, end, nameId, globalTid, correlationId, returnValue"
        for start, end, name, thread, correlation, error in self._rows(
            _PREFIX + "RUNTIME", columns
        ):
            if not error and thread is not None:
                key = (thread >> _THREAD_BITS, correlation)
                yield HostCall(int(start), int(end), kinds.get(name, "other"), thread, key)

    def _rows(self, table: str, columns: str) -> Iterator[tuple[Any, ...]]:
        """Nothing for a missing table: an export holds only the tables that it has rows for."""
        if table not in self._tables:
            return iter(())
        if self._database.execute(f"SELECT count(*) FROM {table}").fetchone()[0] > MAX_ROWS:
            raise InputError(f"its {table} has more than {MAX_ROWS:,} rows: export a shorter part")
        return self._database.execute(f"SELECT {columns} FROM {table}")


def _interval(row: tuple[Any, ...], name: str = "") -> Interval:
    start, end, device, process, correlation = row
    key = ((process or 0) >> _THREAD_BITS, correlation)
    return Interval(int(start), int(end), int(device), "kernel", name, key)
