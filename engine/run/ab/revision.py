"""How a git revision differs from the working tree, and the two ways of showing it to side A.

With an overlay, the files that differ are laid over the working tree. Without one, A gets a
checkout. Nothing here changes the repository or its working tree. `git worktree` would leave an
entry behind after a kill, and `git archive` leaves out what is marked export-ignore. So the
revision is read into an index of our own, and written out from there.
"""

import contextlib
import filecmp
import functools
import glob
import itertools
import os
import re
import shutil
import stat
import subprocess
from collections import deque
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from ...errors import InputError
from ...probe.inspectors.user_code import is_installed
from ..janitor import Janitor

_QUIET = ("splitIndex=false", "sparseCheckout=false", "fsmonitor=false", "hooksPath=/dev/null")
_SUBMODULE = "160000"  # its mode in a tree
# A git hook has these set, for the repository that called it.
_OF_HOOKS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX")

COMPILED = re.compile(
    r"\.(c|cc|cpp|cxx|cu|cuh|h|hh|hpp|hxx|inc|inl|s|ptx|hip|pyx|pxd|pxi|rs|f|f\d\d|go|zig|java)"
    r"(\.in)?$",
    re.IGNORECASE,
)
RECIPE = re.compile(
    r"^((GNU)?[Mm]akefile.*|CMakeLists\.txt|setup\.(py|cfg)|pyproject\.toml|meson[._].*|BUILD"
    r"|Cargo\.(toml|lock)|go\.mod|SConstruct|configure.*|[Jj]ustfile|Snakefile|dvc\.yaml"
    r"|(build|compile|make).*\.(sh|py))$|\.(mk|cmake|bazel|bzl|ninja)$"
)
_SCRIPT = re.compile(r"\.(py|pyi|sh|bash|pl|lua|js|jl|proto)$")
# What lies under one of these was installed or generated, even if git does not ignore it.
_ENVIRONMENTS = ("pyvenv.cfg", "conda-meta")
_NOT_WRITTEN = (*_ENVIRONMENTS, "CMakeCache.txt", "CACHEDIR.TAG")
_NOT_BUILT = ("CMakeFiles", "node_modules", "site-packages")  # their binaries are not the project's

MOST_ENTRIES = 1000  # in a folder that a checkout mirrors. A larger one is a single link
# Bytes of a file outside git that a checkout copies, and of all such. A write to a link would reach
# the file that B reads.
COPIED, ALL_COPIED = 1 << 20, 32 << 20


def is_source(file: Path) -> bool:
    return any(kind.search(file.name) for kind in (COMPILED, RECIPE, _SCRIPT))


def is_environment(folder: Path) -> bool:
    return any(os.path.lexists(folder / mark) for mark in _ENVIRONMENTS)


def _git(
    folder: Path, *arguments: str, index: Path | None = None, held: int | None = None, fed: str = ""
) -> str:
    settings = [word for each in _QUIET if index for word in ("-c", f"core.{each}")]
    env = {name: value for name, value in os.environ.items() if name not in _OF_HOOKS}
    try:
        done = subprocess.run(
            ["git", "--no-optional-locks", *settings, "-C", str(folder), *arguments],
            input=os.fsencode(fed),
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


class Changes:
    """A place is a path relative to the top of the working tree."""

    def __init__(self, revision: Revision, janitor: Janitor) -> None:
        self.tree, self._janitor = revision.tree, janitor
        self._scratch = janitor.folder("costtui-ab-")
        self.old = self._scratch / "old"  # holds the revision's version of each changed file
        self.changed: set[Path] = set()  # places that differ, or that only one side has
        self.versioned: set[Path] = set()  # those, and all others that are some side's own code
        self._shared: set[Path] = set()  # new in B, and given to A too
        self._indexes: dict[Revision, Path] = {}  # of the repository and its submodules
        self._checkouts = itertools.count(1)
        self._read(revision)
        self._folders = {each for place in self.versioned for each in place.parents}  # in A
        self.versioned |= self.changed

    def place(self, path: str | Path) -> Path | None:
        return Path(path).relative_to(self.tree) if Path(path).is_relative_to(self.tree) else None

    def is_new(self, place: Path) -> bool:
        return place in self.changed and not os.path.lexists(self.old / place)

    def share(self, entry: Path) -> str:
        """Gives A a study or script that is new in B, and says what. It brings its whole folder if
        that is new too, and else the new data there."""
        whole = entry.parent not in {Path(), *self._folders}
        beside = [e for e in self.changed if e.is_relative_to(entry.parent) and self.is_new(e)]
        self._shared |= {entry, *(each for each in beside if whole or not is_source(each))}
        self.changed -= self._shared
        return f"{entry.parent}/" if whole else str(entry)

    def _read(self, revision: Revision) -> None:
        tree, commit, top = revision.tree, revision.commit, revision.tree.relative_to(self.tree)
        index = self._indexes[revision] = self._scratch / f"index{len(self._indexes)}"
        _git(tree, "read-tree", commit, index=index, held=self._janitor.in_use)
        listing = (entry.partition("\t") for entry in _names(tree, "ls-tree", "-r", commit))
        entries = {name: about.split() for about, _, name in listing}
        inner = {name: about[2] for name, about in entries.items() if about[0] == _SUBMODULE}
        self.versioned |= {top / name for name in entries}
        doubtful = set(self._doubtful(revision)) - inner.keys()
        (self.old / top).mkdir(parents=True, exist_ok=True)
        wanted = "".join(f"{name}\0" for name in doubtful & entries.keys())
        self._write(revision, self.old / top, "-z", "--stdin", fed=wanted)
        self.changed |= {
            top / name for name in doubtful if not _same(tree / name, self.old / top / name)
        }
        for name, its_commit in inner.items():
            if (tree / name / ".git").exists():
                self._read(Revision(tree / name, _commit(tree / name, its_commit)))

    def _doubtful(self, revision: Revision) -> Iterator[str]:
        """Names of files that may differ. Unlike `git diff`, `diff-index` never refreshes the
        index, so it also lists files that were merely touched."""
        tree, commit = revision.tree, revision.commit
        yield from _names(
            tree, "diff-index", "--name-only", "--ignore-submodules=dirty", commit, "--"
        )
        for entry in _names(tree, "ls-files", "-v"):
            if entry[0] != "H" and os.path.lexists(tree / entry[2:]):  # git was told not to look
                yield entry[2:]
        generated = functools.cache(_is_generated)
        for name in _names(tree, "ls-files", "--others", "--exclude-standard"):
            file = tree / name
            if is_source(file) and not file.is_relative_to(self._scratch):
                cythonised = file.suffix in (".c", ".cpp") and file.with_suffix(".pyx").exists()
                folders = (tree / each for each in Path(name).parents[:-1])
                if not (any(map(generated, folders)) or cythonised or is_installed(str(file))):
                    yield name

    def _write(self, revision: Revision, root: Path, *which: str, fed: str = "") -> None:
        arguments = (f"--work-tree={root}", "checkout-index", *which)
        index, held = self._indexes[revision], self._janitor.in_use
        _git(revision.tree, *arguments, index=index, held=held, fed=fed)

    @functools.cached_property
    def layer(self) -> dict[Path, Path | None]:
        """What turns the working tree into the revision: for each path, the file to show there, or
        None to show nothing."""
        new = {place for place in self.changed if self.is_new(place)}
        layer: dict[Path, Path | None] = {self.tree / e: self.old / e for e in self.changed - new}
        layer = {path: file for path, file in layer.items() if file and not _is_folder(file)}
        layer |= {self.tree / place: None for place in new}
        # Python would import a folder that is left empty, as a namespace package.
        for folder in {each for place in new for each in place.parents[:-1]} - self._folders:
            files = (each for each in (self.tree / folder).rglob("*") if not _is_folder(each))
            if all(each in layer or _is_bytecode(each) for each in files):
                layer.setdefault(self.tree / folder, None)
        # Python tells that bytecode is stale by its source's size and whole second, or not at all.
        for path in [each for each in layer if each.suffix == ".py"]:
            compiled = (path.parent / "__pycache__").glob(f"{glob.escape(path.stem)}.*")
            layer |= dict.fromkeys(compiled)
        return layer

    @functools.cached_property
    def _loose(self) -> list[Path]:
        """The outermost files and folders that git does not track, ignored or not."""
        trees = (revision.tree for revision in self._indexes)
        return [
            e / name for e in trees for name in _names(e, "ls-files", "--others", "--directory")
        ]

    def outside_git(self) -> Iterator[Path]:
        """The files among those, shallow ones first, apart from Python's environments."""
        waiting = deque(self._loose)
        while waiting:
            path = waiting.popleft()
            if not _is_folder(path):
                yield path
            elif not (is_environment(path) or path.name in _NOT_BUILT or path == self._scratch):
                waiting.extend(itertools.islice(path.glob("*"), MOST_ENTRIES))

    def check_out(self, hidden: Collection[Path]) -> Path:
        """Gives a new folder that stands for `/`, with the revision at the working tree's path.
        Files outside git are the working tree's, apart from those at the paths `hidden`."""
        base = self._scratch / str(next(self._checkouts))
        root = base / self.tree.relative_to("/")
        for revision in self._indexes:
            (folder := root / revision.tree.relative_to(self.tree)).mkdir(
                parents=True, exist_ok=True
            )
            self._write(revision, folder, "--all")
            _make_repository(revision, self._indexes[revision], folder)
        lender = _Lender(base, {*hidden, *(self.tree / e for e in self.changed), self._scratch})
        for path in (*self._loose, *(self.tree / place for place in self._shared)):
            lender.lend(path)
        for folder in self.tree.parents:  # for paths such as ../data
            with contextlib.suppress(OSError):
                for each in itertools.islice(folder.iterdir(), MOST_ENTRIES):
                    if not os.path.lexists(link := base / each.relative_to("/")):
                        link.symlink_to(each)
        return base


class _Lender:
    """Data, weights and generated files are in no revision, so a checkout gets the working tree's.
    Their folders are real ones, which a program may empty or remove."""

    def __init__(self, base: Path, withheld: set[Path]) -> None:
        self._base, self._withheld, self._room = base, withheld, ALL_COPIED
        self._above = {folder for path in withheld for folder in path.parents}

    def lend(self, path: Path) -> None:
        own = self._base / path.relative_to("/")
        if path in self._withheld or _is_bytecode(path) or own.resolve() != own:
            return
        with contextlib.suppress(OSError):  # the revision has a file there, or it cannot be read
            own.parent.mkdir(parents=True, exist_ok=True)
            about = path.lstat()
            if stat.S_ISDIR(about.st_mode) and (path in self._above or own.exists() or _few(path)):
                if path not in self._above:
                    own.mkdir(exist_ok=True)
                for each in path.iterdir():
                    self.lend(each)
            elif own.exists():
                return
            elif stat.S_ISREG(about.st_mode) and about.st_size <= min(COPIED, self._room):
                self._room -= about.st_size
                shutil.copy2(path, own)
            else:
                own.symlink_to(path)


def _make_repository(revision: Revision, index: Path, folder: Path) -> None:
    """For code that asks git for its commit or version. It borrows the user's objects."""
    asked = ("--show-object-format", "--git-path", "objects", "--git-path", "shallow")
    kind, objects, shallow = _git(revision.tree, "rev-parse", *asked).split("\n")
    _git(folder, "init", "--quiet", "--template=", f"--object-format={kind}")
    refs = _git(revision.tree, "for-each-ref", "--format=%(objectname) %(refname)")
    texts = {"HEAD": revision.commit, "objects/info/alternates": str(revision.tree / objects)}
    for name, text in (texts | ({"packed-refs": refs} if refs else {})).items():
        (folder / ".git" / name).write_bytes(os.fsencode(f"{text}\n"))
    for name, file in (("index", index), ("shallow", revision.tree / shallow)):
        if file.exists():
            shutil.copyfile(file, folder / ".git" / name)


def _few(folder: Path) -> bool:
    beyond = itertools.islice(folder.rglob("*"), MOST_ENTRIES, None)
    return not is_environment(folder) and next(beyond, None) is None


def _is_generated(folder: Path) -> bool:
    return any((folder / mark).exists() for mark in _NOT_WRITTEN)


def _is_bytecode(path: Path) -> bool:
    return "__pycache__" in path.parts


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _same(first: Path, second: Path) -> bool:
    if first.is_symlink() or second.is_symlink():
        return first.is_symlink() and second.is_symlink() and first.readlink() == second.readlink()
    if not (first.is_file() and second.is_file()):
        return False
    runnable = {each.stat().st_mode & stat.S_IXUSR for each in (first, second)}
    return len(runnable) == 1 and filecmp.cmp(first, second, shallow=False)
