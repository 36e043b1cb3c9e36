"""A git revision, written out apart. Nothing here changes the repository or its working tree.

`git worktree` would leave an entry behind after a kill, and `git archive` leaves out what is marked
export-ignore. So the revision is read into an index of our own, and written out from there.
"""

import contextlib
import filecmp
import os
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ...errors import InputError
from ..janitor import Janitor

_QUIET = ("splitIndex=false", "sparseCheckout=false", "fsmonitor=false", "hooksPath=/dev/null")
_SUBMODULE = "160000"  # its mode in a tree
_CACHES = ("__pycache__", ".pyc")
# A git hook has these set, for the repository that called it.
_OF_HOOKS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX")


def _git(folder: Path, *arguments: str, index: Path | None = None, held: int | None = None) -> str:
    settings = [word for each in _QUIET if index for word in ("-c", f"core.{each}")]
    env = {name: value for name, value in os.environ.items() if name not in _OF_HOOKS}
    try:
        done = subprocess.run(
            ["git", "--no-optional-locks", *settings, "-C", str(folder), *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env=env | {"LC_ALL": "C"} | ({"GIT_INDEX_FILE": str(index)} if index else {}),
            pass_fds=() if held is None else (held,),
            check=False,
        )
    except OSError as error:
        raise InputError(f"cannot run git: {error.strerror}") from None
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().partition("\n")[0]
        raise InputError(said.removeprefix("fatal: ") or f"git {arguments[0]} failed")
    return os.fsdecode(done.stdout).removesuffix("\n")


def _names(folder: Path, *arguments: str) -> list[str]:
    return _git(folder, arguments[0], "-z", *arguments[1:]).split("\0")[:-1]


@dataclass(frozen=True)
class Revision:
    tree: Path  # the top of the working tree
    commit: str

    @classmethod
    def find(cls, rev: str, folders: list[Path]) -> "Revision":
        """In the first of these folders that is in a repository."""
        for folder in folders:
            try:
                tree = Path(_git(folder, "rev-parse", "--show-toplevel")).resolve()
            except InputError as error:
                if "not a git repository" not in str(error):
                    raise
            else:
                return cls(tree, _commit(tree, rev))
        raise InputError(f"--rev needs a git repository, and {folders[0]} is not in one")


def _commit(tree: Path, rev: str) -> str:
    try:
        return _git(tree, "rev-parse", "--verify", "--end-of-options", f"{rev}^{{commit}}")
    except InputError:
        hint = ""
        if _git(tree, "rev-parse", "--is-shallow-repository") == "true":
            hint = ": it is a shallow clone, so fetch that revision first"
        with contextlib.suppress(InputError):
            _git(tree, "rev-parse", "--verify", "--end-of-options", f"origin/{rev}^{{commit}}")
            hint = f": did you mean origin/{rev}?"
        raise InputError(f"there is no revision {rev!r} in {tree}{hint}") from None


class Checkout:
    def __init__(self, revision: Revision, janitor: Janitor) -> None:
        self.tree, self._janitor = revision.tree, janitor
        self._scratch = janitor.folder("costtui-ab-")
        self.root = self._scratch / "a" / (self.tree.name or "root")
        # Relative paths of files that differ between the revision and the working tree.
        self.changed = set(self._write(revision, self.root))

    def place(self, path: str | Path) -> Path | None:
        """Relative to the working tree, if it is in it."""
        real = Path(path).resolve()
        return real.relative_to(self.tree) if real.is_relative_to(self.tree) else None

    def adopt(self, place: Path) -> None:
        """Give A a file of B's that it lacks."""
        if (self.tree / place).is_file() and not os.path.lexists(self.root / place):
            (self.root / place).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(self.tree / place, self.root / place)
            self.changed.discard(place)

    def _write(self, revision: Revision, root: Path) -> Iterator[Path]:
        tree, commit = revision.tree, revision.commit
        index, held = self._scratch / "index", self._janitor.in_use
        root.mkdir(parents=True, exist_ok=True)
        index.unlink(missing_ok=True)
        _git(tree, "read-tree", commit, index=index, held=held)
        _git(tree, f"--work-tree={root}", "checkout-index", "--all", index=index, held=held)
        # Unlike `git diff`, this never refreshes the index, so it also lists files merely touched.
        listed = _names(tree, "diff-index", "--name-only", "--ignore-submodules", commit, "--")
        for name in (*listed, *_names(tree, "ls-files", "--others", "--exclude-standard")):
            if not _same(tree / name, root / name):
                yield (tree / name).relative_to(self.tree)
        _link_ignored(tree, root, self._scratch)
        for entry in _names(tree, "ls-tree", "-r", commit):
            about, _, name = entry.partition("\t")
            if about.startswith(_SUBMODULE) and (tree / name / ".git").exists():
                inner = Revision(tree / name, _commit(tree / name, about.split()[2]))
                yield from self._write(inner, root / name)


def _same(first: Path, second: Path) -> bool:
    return first.is_file() and second.is_file() and filecmp.cmp(first, second, shallow=False)


def _link_ignored(tree: Path, root: Path, scratch: Path) -> None:
    """Data, weights and generated files are in no revision, so both sides use the same ones."""
    for name in _names(
        tree, "ls-files", "--others", "--ignored", "--exclude-standard", "--directory"
    ):
        source, link = tree / name, root / name
        wanted = not (name.rstrip("/").endswith(_CACHES) or scratch.is_relative_to(source))
        if wanted and link.parent.resolve() == link.parent and link.parent.is_dir():
            with contextlib.suppress(FileExistsError):
                link.symlink_to(source)
