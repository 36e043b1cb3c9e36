"""Writes a git revision out apart, and has each side run its own code.

Nothing here changes the repository or its working tree. `git worktree` would leave an entry behind
after a kill, and `git archive` leaves out what is marked export-ignore. So the revision is read
into an index of our own, and written out from there.

Two sides that ran the same code would always agree, and a gate would pass every change. So a run is
refused where a side cannot get its own.
"""

import contextlib
import filecmp
import json
import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from ...errors import InputError
from ...probe.worker.protocol import CommandLine, PickledStudy, StudyFile
from ...session.events import Event, Executed
from ..isolation.trial import Trial
from ..janitor import Janitor
from ..study_source import StudyLoader
from ..target import Target, read_source

_QUIET = ("splitIndex=false", "sparseCheckout=false", "fsmonitor=false", "hooksPath=/dev/null")
_SUBMODULE = "160000"  # its mode in a tree
_CACHES = ("__pycache__", ".pyc")
# A git hook has these set, for the repository that called it.
_OF_HOOKS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX")


_COMPILED = re.compile(r"\.(c|cc|cpp|cxx|cu|cuh|h|hpp|pyx|pxd|rs|f90|go)$")
_INSTALLED = {"site-packages", "dist-packages"}
_SOURCE_FOLDERS = ("", "src", "lib", "python")  # beside a project's pyproject.toml or setup.py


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


class SideCode:
    """`own_python` says that A has an environment of its own, which may hold its own build."""

    def __init__(self, checkout: Checkout, rev: str, own_python: bool) -> None:
        self.checkout, self._rev, self._own_python = checkout, rev, own_python
        self._trials: dict[str, Trial] = {}
        self._study: Path | None = None  # in the repository, where each side has its own
        self.remarks: list[str] = []

    def of_a(self, loader: StudyLoader) -> StudyLoader:
        checkout, launch = self.checkout, loader.launch
        target = self._target(loader.target)
        if (place := checkout.place(launch.folder or ".")) is not None:
            (checkout.root / place).mkdir(parents=True, exist_ok=True)
            launch = replace(launch, folder=str(checkout.root / place))
        return self._hooked(replace(loader, launch=launch, target=target), "A", checkout.root)

    def of_b(self, loader: StudyLoader) -> StudyLoader:
        return self._hooked(loader, "B", self.checkout.tree)

    def _hooked(self, loader: StudyLoader, side: str, root: Path) -> StudyLoader:
        assert loader.launch.trial
        self._trials[side] = loader.launch.trial
        settings = {
            "tree": str(self.checkout.tree),
            "root": str(root),
            "packages": sorted(self._changed_packages()),
            "notes": str(self._notes(side)),
        }
        return replace(loader, launch=replace(loader.launch, hooks={"side": settings}))

    def _notes(self, side: str) -> Path:
        return self._trials[side].shared / "imports"

    def _target(self, target: Target) -> Target:
        checkout, loadable = self.checkout, target.loadable
        if isinstance(loadable, CommandLine):
            return replace(
                target, loadable=replace(loadable, argv=[*map(self._moved, loadable.argv)])
            )
        place = checkout.place(target.file) if target.file else None
        if place is None or not _INSTALLED.isdisjoint(place.parts):
            if isinstance(loadable, StudyFile) and loadable.module in set(self._changed_packages()):
                self._refuse_copy(loadable.module or "", loadable.path)
            return target
        if isinstance(loadable, PickledStudy):
            if place in checkout.changed and (checkout.root / place).exists():
                self.remarks.append(
                    f"The study is not at the top level of {place}, so A runs B's version of that "
                    "file too."
                )
            return target
        if not (checkout.root / place).exists():
            self._share(place)
        self._study, source = place, read_source(checkout.root / place)
        own: StudyFile = replace(loadable, path=str(checkout.root / place), source=source)
        return replace(target, loadable=own, source=source)

    def _moved(self, word: str) -> str:
        """A word of a command line, with a path into the working tree led into the checkout."""
        place = self.checkout.place(word) if word.startswith("/") else None
        moved = place and self.checkout.root / place
        return str(moved) if moved and moved.exists() and moved.resolve() == moved else word

    def _share(self, study: Path) -> None:
        """A new study brings its whole folder if that is new too, and else the new data there."""
        checkout, folder = self.checkout, study.parent
        whole = not (checkout.root / folder).exists()
        beside = [each for each in checkout.changed if each.is_relative_to(folder)]
        for place in (study, *(each for each in beside if whole or each.suffix != ".py")):
            checkout.adopt(place)
        new = f"{folder}/" if whole else study
        self.remarks.append(f"{new} is not in {self._rev}, so both sides run B's.")

    def _changed_packages(self) -> Iterator[str]:
        """The top-level names under which changed modules would be installed."""
        tree = self.checkout.tree
        for place in (each for each in self.checkout.changed if each.suffix == ".py"):
            for project in place.parents:
                declared = any(
                    (tree / project / n).exists() for n in ("pyproject.toml", "setup.py")
                )
                for top in (project / name for name in _SOURCE_FOLDERS):
                    if (declared or project == Path()) and place.is_relative_to(top):
                        name = place.relative_to(top).parts[0]
                        if name == place.name or (tree / top / name / "__init__.py").exists():
                            yield name.removesuffix(".py")

    def _noted(self, side: str, kind: str) -> dict[str, str]:
        found: dict[str, str] = {}
        with contextlib.suppress(OSError, ValueError):
            for line in self._notes(side).read_text().splitlines():
                noted, name, path = json.loads(line)
                found |= {name: path} if noted == kind else {}
        return found

    def check_imports(self, side: str) -> None:
        if not self._noted(side, "started"):
            raise InputError(f"its Python ignores PYTHONPATH, so {side} cannot get its own code")
        for name, path in self._noted(side, "foreign").items():
            self._refuse_copy(name, path)

    def _refuse_copy(self, name: str, path: str) -> None:
        if not self._own_python:
            raise InputError(
                f"{name} is imported from {path}, not from {self.checkout.tree}, so both sides "
                "would run that one copy: install it with `pip install -e`"
            )

    def check_builds(self, pid: int | None, folder: Path, events: list[Event]) -> None:
        """What A runs of the working tree's build is B's, unless A has built it again."""
        sources = sorted(each for each in self.checkout.changed if _COMPILED.search(each.name))
        programs = {str(folder / each.argv[0]) for each in events if isinstance(each, Executed)}
        for file in (*programs, *_libraries(pid)) if sources else ():
            place = None if self._trials["A"].wrote(Path(file)) else self.checkout.place(file)
            if place and _INSTALLED.isdisjoint(place.parts) and not _of_python(Path(file)):
                raise InputError(
                    f"it would run {place} as built for B, though {sources[0]} differs: build "
                    f"{self._rev} in an environment of its own, and name that with --python-a"
                )

    def nothing_differs(self) -> str | None:
        """A remark, where the study never reaches the code that was changed."""
        used = {Path(file) for side in "AB" for file in self._noted(side, "own").values()}
        changed = {each for each in self.checkout.changed if each.suffix == ".py"}
        if changed and not changed & {*used, self._study}:
            return f"The study imports no Python file that differs from {self._rev}."
        return None


def _libraries(pid: int | None) -> set[str]:
    with contextlib.suppress(OSError):
        maps = Path(f"/proc/{pid}/maps").read_text(errors="replace")
        return set(re.findall(r"^\S+ ..x. .*? (/.*)$", maps, re.MULTILINE))
    return set()


def _of_python(file: Path) -> bool:
    """Whether it belongs to an environment that is kept inside the working tree."""
    marks = ("pyvenv.cfg", "conda-meta")
    return any((folder / mark).exists() for folder in file.resolve().parents[:-1] for mark in marks)
