"""Changes to the user's files and environment: as a diff, and as what a process's hooks take."""

import difflib
import io
import os
import re
import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ..errors import InputError

_NO_NEWLINE = "\n\\ No newline at end of file\n"


def lines_of(text: str) -> list[str]:
    """As Python and git count them, with their own endings."""
    return io.StringIO(text, newline="").readlines()


@dataclass(frozen=True)
class Patch:
    texts: Mapping[str, tuple[str, str]] = field(default_factory=dict)  # by real path: old and new
    env: Mapping[str, str] = field(default_factory=dict)
    _copies: dict[str, Path] = field(default_factory=dict, compare=False)

    @property
    def hooks(self) -> dict[str, object]:
        changes = {}
        for file, (old, new) in self.texts.items():
            after = lines_of(new)
            steps = difflib.SequenceMatcher(None, lines_of(old), after).get_opcodes()
            ranges = [(a, b, "".join(after[c:d])) for how, a, b, c, d in steps if how != "equal"]
            changes[file] = zlib.crc32(old.encode()), ranges
        return {"patched": changes} if changes else {}

    def copy_of(self, file: str, make_folder: Callable[[], Path]) -> Path:
        """The file itself, unless it is patched."""
        if (real := os.path.realpath(file)) not in self.texts:
            return Path(file)
        if real not in self._copies:
            self._copies[real] = make_folder() / Path(file).name
            self._copies[real].write_bytes(self.texts[real][1].encode())
        return self._copies[real]

    def root(self, folder: str) -> str:
        """That folder, unless a file is outside it. git takes no path that leads upwards."""
        return os.path.commonpath([os.path.realpath(folder), *self.texts])

    def diff(self, root: str) -> str:
        def lines() -> Iterator[str]:
            for file, texts in sorted(self.texts.items()):
                name = os.path.relpath(file, root)
                name += "\t" * (" " in name)  # by which git knows where it ends
                old, new = map(lines_of, texts)
                yield from difflib.unified_diff(old, new, f"a/{name}", f"b/{name}")

        return "".join(line if line[-1] == "\n" else line + _NO_NEWLINE for line in lines())

    @staticmethod
    def applying(diff: str, root: Path, env: Mapping[str, str]) -> "Patch":
        """To the files as they are now, which may have been edited away from its changes."""
        texts: dict[str, tuple[str, str]] = {}
        _, *parts = re.split(r"(?m)^--- a/.*\n\+\+\+ b/(.*?)\t?\n", diff)
        for name, hunks in zip(parts[::2], parts[1::2], strict=True):
            try:
                old = new = (root / name).read_bytes().decode()
            except (OSError, UnicodeDecodeError):
                raise InputError(
                    f"--with: the remedies are for {root / name}, which cannot be read"
                ) from None
            for hunk in re.split(r"(?m)^@@ .* @@\n", hunks)[1:]:
                lines = lines_of(hunk.replace(_NO_NEWLINE, "\0\n"))
                before, after = (
                    "".join(line[1:] for line in lines if line[0] != other).replace("\0\n", "")
                    for other in "+-"
                )
                if new.count(before) != 1:
                    raise InputError(
                        f"--with: {name} has changed where a remedy goes, or has it already: "
                        "run costtui tune again"
                    )
                new = new.replace(before, after)
            texts[os.path.realpath(root / name)] = old, new
        return Patch(texts, env)
