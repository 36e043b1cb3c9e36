"""The folder through which a watched script and costtui meet, without either waiting."""

import contextlib
import fcntl
import os
import select
import shutil
from collections.abc import Callable, Iterator
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import TypeVar

import msgspec

from ...probe.inspectors.records import Look
from ...probe.watch import marks
from ...session.events import Noticed
from ..recorder import Recorder
from .cutter import Mark, StepRule
from .inspections import Inspections
from .process import WatchedProcess
from .weighing import Weighing

RecordT = TypeVar("RecordT")

READ_BYTES = 1 << 20  # of one process at a time, so that catching up takes little memory


class MarkFolder:
    """For one run of the script. Once it is closed, or costtui is killed, the hooks turn off."""

    def __init__(self, parent: Path) -> None:
        self.path = parent / "marks"
        self.path.mkdir()
        self._lock = (self.path / marks.LOCK_FILE).open("wb")
        with contextlib.suppress(OSError):
            fcntl.flock(self._lock, fcntl.LOCK_EX)
        os.mkfifo(self.path / marks.BELL)
        self._bell = (self.path / marks.BELL).open("r+b", buffering=0)
        self._places: dict[str, tuple[int, int]] = {}  # each process's file, and the offset in it

    def ask_to_halt(self, after: int) -> None:
        """Once a span of this kind has ended."""
        with contextlib.suppress(OSError):
            (self.path / "partial").write_text(str(after))
            (self.path / "partial").replace(self.path / marks.END_FILE)

    def listen(self, seconds: float) -> bool:
        """Whether a process has come to rest within that time."""
        poll = select.poll()
        poll.register(self._bell, select.POLLIN)
        return bool(poll.poll(seconds * 1000) and self._bell.read(1024))

    def grant(self, name: str, grant: marks.Grant) -> None:
        with contextlib.suppress(OSError):  # it has been killed
            pipe = os.open(self.path / f"{name}{marks.GRANT_SUFFIX}", os.O_WRONLY | os.O_NONBLOCK)
            os.write(pipe, msgspec.json.encode(grant))
            os.close(pipe)

    def read(self) -> Iterator[tuple[str, list[Mark]]]:
        """Some of the marks that are new, by process."""
        last: dict[str, int] = {}
        for file in self.path.glob(f"*{marks.SUFFIX}"):
            name, _, digits = file.stem.partition(".")
            last[name] = max(last.get(name, 0), int(digits))
        for name in sorted(last):
            number, offset = self._places.get(name, (0, 0))
            while not (lines := self._lines(name, number, offset)) and number < last[name]:
                self._file(name, number).unlink(missing_ok=True)
                number, offset = number + 1, 0
            self._places[name] = number, offset + sum(map(len, lines))
            for line in lines:
                yield name, msgspec.json.decode(line)

    def _file(self, name: str, number: int) -> Path:
        return self.path / f"{name}.{number}{marks.SUFFIX}"

    def _lines(self, name: str, number: int, offset: int) -> list[bytes]:
        with contextlib.suppress(FileNotFoundError), self._file(name, number).open("rb") as file:
            file.seek(offset)
            # A line that is being written may come in two pieces.
            return [*takewhile(lambda line: line.endswith(b"\n"), file.readlines(READ_BYTES))]
        return []

    def saw(self) -> set[str]:
        """Of "python", "torch" and "jax"."""
        return {file.name.removeprefix("saw.") for file in self.path.glob("saw.*")}

    def fault(self) -> str | None:
        with contextlib.suppress(OSError):
            said = (self.path / marks.FAULT_FILE).read_text(errors="replace")
            return said.partition("\n")[0][:300] or "no reason could be written: is the disk full?"
        return None

    def close(self) -> None:
        self._lock.close()
        self._bell.close()
        shutil.rmtree(self.path, ignore_errors=True)


class MarkReader:
    """Reads the marks of all processes of one run, and has their events recorded."""

    def __init__(
        self,
        run: int,
        launched: int,
        folder: MarkFolder,
        recorder: Recorder,
        named: str | None,
        most_steady: int | None,
        weighing: Weighing,
        in_turns: bool = False,
        rule: StepRule | None = None,
        source: Callable[[str], Path] = Path,
    ) -> None:
        self._in_turns, self._rule, self._source = in_turns, rule, source
        self.holds_inspections = in_turns
        self.frees: marks.Grant | None = None  # what any process at rest is given at once
        self.folder, self._record, self._named = folder, recorder.record, named
        self._run, self._launched, self._most_steady = run, launched, most_steady
        self._options, self.weighing = recorder.session.spec.options, weighing
        self._processes: dict[str, WatchedProcess] = {}
        self.processes = self._processes.values()
        self.fault: str | None = None  # why the hooks turned themselves off

    def read(self) -> bool:
        """Whether there was anything new."""
        new = False
        for name, batch in self.folder.read():
            if name not in self._processes:
                number, trial = len(self._processes), bool(self._most_steady)
                stem = self.folder.path / name
                self._processes[name] = WatchedProcess(
                    self._run,
                    number,
                    self._launched,
                    self._record,
                    self._named,
                    self._most_steady,
                    partial(
                        Inspections,
                        *(stem, self._run, number, self._options, trial, self.weighing),
                        lambda: self.holds_inspections,
                    ),
                    self._in_turns,
                    self._rule,
                    self._source,
                )
                self._processes[name].pid = int(name.partition("-")[0])
            self._processes[name].add(batch)
            new = True
        for process in self.processes:
            if self.frees and process.resting is not None:
                self.grant(process, self.frees)
        return new

    def grant(self, process: WatchedProcess, grant: marks.Grant) -> None:
        process.resting = None
        self.folder.grant(next(n for n, one in self._processes.items() if one is process), grant)

    def looks(self) -> list[Look]:
        return self.records(marks.LOOKS_SUFFIX, Look)

    def records(self, suffix: str, kind: type[RecordT]) -> list[RecordT]:
        """Of rank 0, or else of the process with the most steps. A file that is no process's own
        is given by its whole name."""
        order = sorted(self._processes.items(), key=lambda p: (p[1].rank or 0, -p[1].blocks.made))
        with contextlib.suppress(OSError, IndexError, msgspec.DecodeError):
            data = (self.folder.path / f"{order[0][0] * (suffix[0] == '.')}{suffix}").read_bytes()
            return msgspec.json.Decoder(kind).decode_lines(data)
        return []

    def check_hooks(self) -> None:
        if not self.fault and (fault := self.folder.fault()):
            self.fault = fault
            self._record(
                Noticed(
                    code="incomplete-input",
                    message=f"costtui's hooks failed and turned themselves off ({fault}). "
                    "The script was not affected, and its later steps are not counted.",
                    next_step="The steps until then stand. Please report this, with the versions.",
                )
            )

    @property
    def members(self) -> list[WatchedProcess]:
        """The processes whose steps count: the ranks, or else the one with the most."""
        alive = [each for each in self.processes if not each.ended]
        stepping = [each for each in alive if each.blocks.made]
        most = sorted(stepping, key=lambda each: -each.blocks.made)[:1]
        return [each for each in alive if each.rank is not None] or most or alive

    @property
    def steps(self) -> int:
        return max((each.blocks.count for each in self.processes), default=0)

    @property
    def done(self) -> float:
        """The share of a trial's steady steps that have been made."""
        steady = max((each.blocks.steady for each in self.processes), default=0)
        return steady / self._most_steady if self._most_steady else 0.0

    @property
    def has_enough(self) -> bool:
        if self.fault and self._most_steady:
            return True  # its steps would never be counted
        stepping = [each for each in self.processes if each.blocks.count]
        if any(each.inspections and each.inspections.due for each in stepping if not each.ended):
            return False
        if not self._in_turns and any(
            one.blocks.enough and one.awaits_training() for one in stepping
        ):
            return False
        ranks = [each for each in stepping if each.rank is not None]
        if ranks:
            return all(each.blocks.enough for each in ranks)
        return any(each.blocks.enough for each in stepping)

    @property
    def is_settled(self) -> bool:
        """It is a job that makes steps, and no inspection is under way."""
        busy = any(each.inspections and each.inspections.due for each in self.processes)
        busy = busy or any(each.changes and each.changes.is_alert for each in self.processes)
        return bool(self.steps) and not (busy or self._most_steady)

    @property
    def doing(self) -> str:
        if self.steps:
            return f"step {self.steps:,}"
        loaded = self._frameworks()
        return "waiting for the first step" + (f" ({loaded} is loaded)" if loaded else "")

    def _frameworks(self) -> str:
        return " and ".join(sorted(self.folder.saw() & {"torch", "jax"}))

    def why_no_steps(self, failed: bool) -> str:
        naming = "Name the function that is one step, with --step FILE:FUNCTION."
        if self.fault:
            return f"The hooks failed: {self.fault}."
        if failed:
            return "The script failed before its first step."
        if "python" not in self.folder.saw():
            return (
                "No Python process loaded the hooks: the command is not Python 3.10 or newer, or "
                "it drops PYTHONPATH, as `python -I` and containers do. Install costtui beside the "
                "script, or time it whole with `costtui run -- COMMAND`."
            )
        if self._named:
            return f"Python ran, but finished no call of {self._named}. Name another function."
        if not (loaded := self._frameworks()):
            return f"Python ran, but imported neither torch nor JAX. {naming}"
        read = " and read from a DataLoader" * any(each.batches for each in self.processes)
        return (
            f"Python imported {loaded}{read}, but made no optimiser update, backward pass, module "
            f"call or repeated jitted call. {naming}"
        )
