"""The folder through which a watched script and costtui meet, without either waiting."""

import contextlib
import fcntl
import shutil
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path

import msgspec

from ...probe.watch import marks
from .choice import Mark

READ_BYTES = 1 << 20  # of one process at a time, so that catching up takes little memory


class MarkFolder:
    """For one run of the script. Once it is closed, or costtui is killed, the hooks turn off."""

    def __init__(self, parent: Path) -> None:
        self.path = parent / "marks"
        self.path.mkdir()
        self._lock = (self.path / marks.LOCK_FILE).open("wb")
        with contextlib.suppress(OSError):
            fcntl.flock(self._lock, fcntl.LOCK_EX)
        self._places: dict[str, tuple[int, int]] = {}  # each process's file, and the offset in it

    def ask_to_halt(self, after: int) -> None:
        """Once a span of this kind has ended."""
        with contextlib.suppress(OSError):
            (self.path / "partial").write_text(str(after))
            (self.path / "partial").replace(self.path / marks.END_FILE)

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
        shutil.rmtree(self.path, ignore_errors=True)
