"""Notices when a job makes no more steps, and gets its stacks, then or on request."""

import contextlib
import ctypes
import itertools
import linecache
import re
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import psutil

from ...probe.inspectors.user_code import COSTTUI, Line, UserCode
from ...probe.unseen import FILE
from ...probe.watch import marks
from ...session.course import StackGroup, folded
from ...session.events import Resumed, Stacks
from .folder import MarkReader

# A job has stalled after this many seconds, this many usual steps, and so many times any pause
# that it is known to make.
LEAST, STEPS, PAUSES = 15.0, 10, 3
SAVING = 600.0  # seconds that saving or compiling may take all the same
ANSWERING, DUMPING = 2.5, 0.3  # seconds for its lookout to answer, and for faulthandler
DEEPEST = 60
_SLOW_BY_NATURE = re.compile(
    r"/(torch/(serialization|_dynamo|_inductor|distributed/checkpoint)|safetensors|orbax|triton"
    r"|jax/_src/compiler)\b(?!/eval_frame|/output_code|/utils|/external_utils)"
)
_COLLECTIVE = re.compile(r"/torch/(distributed/(distributed_c10d|c10d_logger)|nn/parallel/)")
_OUR_OWN_WORK = re.compile(r"/engine/probe/(watch/log\.py|inspectors/)")
_DUMPED = re.compile(r'^  File "(.*)", line (\d+) in (.*)$', re.MULTILINE)


def stack_of(lines: Iterable[Line], user: UserCode, **facts: object) -> StackGroup:
    """`lines` come outermost first."""
    theirs = itertools.takewhile(lambda each: not _OUR_OWN_WORK.search(each[0]), lines)
    kept = [each for each in theirs if each[0] != FILE and not each[0].startswith(COSTTUI)]
    own = max((at for at, line in enumerate(kept) if line[0] in user), default=None)
    if (excess := len(kept) - DEEPEST) > 0:
        first = min(excess, own if own is not None else excess)
        kept, own = kept[first:][: DEEPEST - 1] + kept[-1:], None if own is None else own - first
    source = "" if own is None else linecache.getline(*kept[own][:2]).strip()[:200]
    return StackGroup(lines=tuple(kept), own=own, source=source, **facts)  # type: ignore[arg-type]


@dataclass
class _Request:
    text: str
    at: float
    silent: float | None
    answers: dict[Path, tuple[int | None, Sequence[Line]]] = field(default_factory=dict)
    signalled: bool = False


class Vigil:
    """Of one job on this node. `look` never waits."""

    def __init__(self, reader: MarkReader, record: Callable[[Stacks | Resumed], object]) -> None:
        self._reader, self._record = reader, record
        self._heard, self._marks, self._numbers = time.monotonic(), 0, itertools.count()
        self._pauses, self._stalls = 0.0, list[float]()
        self._next: float | None = None  # the silence at which to ask again
        self._told, self._members = False, 0
        self._request: _Request | None = None

    @property
    def is_busy(self) -> bool:
        return self._request is not None

    def ask(self, silent: float | None = None) -> None:
        if not self._request:
            self._request = _Request(str(next(self._numbers)), time.monotonic(), silent)
            with contextlib.suppress(OSError):
                (self._reader.folder.path / marks.STACKS_FILE).write_text(self._request.text)

    def look(self) -> None:
        members = [each for each in self._reader.members if each.blocks.made]
        silent, heard = time.monotonic() - self._heard, sum(each.marks for each in members)
        if self._told and len(members) < self._members:
            pass  # a process that ends has not gone on
        elif heard != self._marks or not members:
            self._members = len(members)
            if self._told:
                self._record(Resumed(run=0, silent=silent))
            # A stall that keeps coming is one of the job's own pauses.
            known = min(silent, max(self._stalls, default=0.0)) if self._told else silent
            self._pauses = max(self._pauses, known * bool(self._marks))
            self._stalls += [silent] * self._told
            self._heard, self._marks, self._next, self._told = time.monotonic(), heard, None, False
            if self._request and self._request.silent is not None:
                self._request = None
        else:
            usual = max(each.blocks.usual or 0.0 for each in members) / 1e9
            if silent > (self._next or max(LEAST, STEPS * usual, PAUSES * self._pauses)):
                self._next = 2 * silent
                if not any(map(_is_suspended, (each.pid for each in members))):
                    self.ask(silent)
        if self._request:
            self._collect(self._request)

    def _collect(self, request: _Request) -> None:
        addresses, waited = self._addresses(), time.monotonic() - request.at
        for stem in addresses.keys() - request.answers.keys():
            with contextlib.suppress(OSError, msgspec.DecodeError):
                data = stem.with_suffix(marks.STACK_SUFFIX).read_bytes()
                text, inside, lines = msgspec.json.decode(data, type=tuple[str, int, list[Line]])
                request.answers |= {stem: (inside, lines)} if text == request.text else {}
        missing = {stem: each for stem, each in addresses.items() if stem not in request.answers}
        if missing and waited < ANSWERING:
            return
        if missing and not request.signalled:
            request.signalled, request.at = True, time.monotonic() - ANSWERING
            for stem, address in missing.items():
                _have_dumped(stem, address)
        if missing and time.monotonic() - request.at < ANSWERING + DUMPING:
            return
        request.answers |= {stem: (None, _dumped(stem, each)) for stem, each in missing.items()}
        self._request = None
        self._tell(request, addresses)

    def _tell(self, request: _Request, addresses: dict[Path, marks.Address]) -> None:
        ranks, stacks, saving = {each.pid: each.rank for each in self._reader.processes}, [], False
        for stem, address in addresses.items():
            (inside, lines), rank = request.answers[stem], ranks.get(address.pid, address.rank)
            inner = [line[0] for line in lines[:6]]
            saving |= inside in (marks.CHECKPOINT, marks.COMPILE)
            saving |= any(_SLOW_BY_NATURE.search(line[0]) for line in lines[:3])
            waits = inside == marks.PEERS or any(map(_COLLECTIVE.search, inner[:2]))
            waits |= rank is not None and inside == marks.BACKWARD
            user, own = UserCode((), address.not_own), () if rank is None else (rank,)
            stacks.append(stack_of(reversed(lines), user, ranks=own, waits=waits))
        if request.silent is not None and saving and request.silent < SAVING:
            return
        self._told |= request.silent is not None
        self._record(Stacks(run=0, silent=request.silent, stacks=folded(stacks)))

    def _addresses(self) -> dict[Path, marks.Address]:
        """Of the processes that make steps, or before any does, of all that may come to."""
        found = {}
        for file in self._reader.folder.path.glob(f"*{marks.LOOKOUT_SUFFIX}"):
            with contextlib.suppress(OSError, msgspec.DecodeError):
                found[file] = msgspec.json.decode(file.read_bytes(), type=marks.Address)
        alive = {file: each for file, each in found.items() if psutil.pid_exists(each.pid)}
        pids = {each.pid for each in self._reader.members if each.blocks.made}
        ranks = {
            file: one
            for file, one in alive.items()
            if one.pid in pids or (not pids and one.rank is not None)
        }
        return ranks or alive


def _is_suspended(pid: int) -> bool:
    with contextlib.suppress(psutil.Error):
        return psutil.Process(pid).status() in (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP)
    return False


def _have_dumped(stem: Path, address: marks.Address) -> None:
    """Only if the signal is still caught, and the descriptor is still our file: the script may have
    taken either over."""
    with contextlib.suppress(OSError, AttributeError, TypeError):
        file, process = stem.with_suffix(marks.DUMP_SUFFIX), Path(f"/proc/{address.pid}")
        caught = re.search(r"SigCgt:\s*(\w+)", (process / "status").read_text())[1]  # type: ignore[index]
        if int(caught, 16) >> address.signal - 1 & 1 and file.samefile(
            process / f"fd/{address.descriptor}"
        ):
            file.write_bytes(b"")
            ctypes.CDLL(None).tgkill(address.pid, address.lookout, address.signal)


def _dumped(stem: Path, address: marks.Address) -> list[Line]:
    with contextlib.suppress(OSError):
        for block in stem.with_suffix(marks.DUMP_SUFFIX).read_text(errors="replace").split("\n\n"):
            if f"{address.thread:016x}" in block.partition("\n")[0]:
                found = _DUMPED.findall(block)
                return [
                    (file.encode().decode("unicode_escape", "replace"), int(line), name)
                    for file, line, name in found
                ]
    return []
