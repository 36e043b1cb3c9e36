"""The two versions of `ab`: each gets trials in which it finds its own code.

Where the trial has an overlay, A finds the revision at the working tree's own path, so that every
program and every way of naming a file leads to it. Otherwise A runs in a checkout.
"""

import contextlib
import functools
import itertools
import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ...errors import InputError
from ...session.spec import Spec
from ..isolation.trial import Trial, Trials
from ..janitor import Janitor
from ..source import RunTools
from ..workers.interpreter import choose_python
from .evidence import Evidence, changed_names, modified, read_notes
from .made_files import MadeFiles
from .neighbours import Neighbours
from .revision import Changes, Revision, is_source

NOTES = "uses"  # the file in a trial's shared folder that its hooks write


@dataclass(frozen=True)
class Version:
    """One side, in one trial. `env` is to be added to the usual environment."""

    side: str
    trial: Trial
    folder: str | None
    env: dict[str, str]
    hooks: dict[str, object]
    changes: Changes | None = None  # only A's, with --rev
    base: Path | None = None  # of a checkout, in which it stands for `/`

    def argv(self, words: Sequence[str]) -> tuple[str, ...]:
        """With paths into the working tree led to this side's files."""
        changes, base = self.changes, self.base
        return tuple(_led(word, changes, base) if changes and base else word for word in words)

    def in_tree(self, file: str) -> str:
        """The usual name of one of its files."""
        inside = self.base and file.startswith(f"{self.base}/")
        return file.removeprefix(str(self.base)) if inside else file

    def source(self, file: str) -> Path:
        """Where costtui itself, outside the trial, can read this side's text of that file."""
        path = Path(self.in_tree(str(Path(self.folder or ".", file).absolute())))
        if self.changes:
            place = self.changes.place(_named_in(self.changes, path))
            if place and place in self.changes.changed:
                return self.changes.old / place
        return path

    def made(self, path: Path) -> Path | None:
        """Where the file is kept that it has written in place of one that is outside git."""
        own = self.base / path.relative_to("/") if self.base else None
        if own and own.is_file() and own.resolve() == own:
            return None if modified(own) == modified(path) else own
        return self.trial.written(path)


def _led(word: str, changes: Changes, base: Path) -> str:
    """A path, or NAME=PATH, with a path into the working tree led into the checkout."""
    name, equals, path = ("", "", word) if word.startswith("/") else word.partition("=")
    with contextlib.suppress(OSError, RuntimeError):
        if path.startswith("/") and changes.place(real := _named_in(changes, Path(path))):
            own = base / real.relative_to("/")
            if own.exists() and own.resolve().is_relative_to(base):
                return f"{name}{equals}{own}"
    return word


def _led_variables(
    env: Mapping[str, str], changes: Changes, base: Path
) -> Iterator[tuple[str, str]]:
    for name, value in env.items():
        led = os.pathsep.join(_led(each, changes, base) for each in value.split(os.pathsep))
        if led != value and name != "TMPDIR":
            yield name, led


def _named_in(changes: Changes, path: Path) -> Path:
    """Without links, unless it is itself a link that has changed."""
    itself = path.parent.resolve() / path.name
    return itself if changes.place(itself) in changes.changed else path.resolve()


def named_files(spec: Spec) -> list[Path]:
    """The scripts and other files that a command names, with that of `python -m`."""
    argv = spec.program.argv if spec.program else ()
    modules = (name.replace(".", "/") for flag, name in itertools.pairwise(argv) if flag == "-m")
    words = [*argv, *(name + end for name in modules for end in (".py", "/__main__.py"))]
    paths = (os.path.join(spec.folder or ".", word.rpartition("=")[2]) for word in words)  # noqa: PTH118
    return [Path(path) for path in paths if os.path.isfile(path)]  # noqa: PTH113 (never raises)


class Versions:
    def __init__(
        self, spec: Spec, folders: Sequence[Path], entry: Sequence[Path], agreed: bool
    ) -> None:
        """The repository is that of the first of `folders` that is in one. `entry` is the study, or
        the files that a command names, which both sides share if they are new in B. `agreed` lets
        the trials run where the kernel cannot protect the user's files."""
        assert spec.ab
        self._spec, self._baseline, self._entry = spec, spec.ab, entry
        self._revision, self._remarks = None, list[str]()
        self._changes: Changes | None = None  # with --rev, once the run has started
        self._evidence: Evidence | None = None
        self._frameworks: set[str] = set()
        self._neighbours = Neighbours(spec.ab.env)
        self._overlays = not spec.options.in_place  # until one fails to show the revision
        self._numbers = {side: itertools.count(1) for side in "AB"}
        with self.blaming("A"):
            if spec.ab.python:
                choose_python(spec.ab.python, "--python-a")
            if spec.ab.rev is not None:
                self._revision = Revision.find(spec.ab.rev, [*folders])
        self.folder = self._revision.tree if self._revision else folders[0]
        self.commit = self._revision.commit if self._revision else None
        self._argv = spec.program.argv if spec.program else ()
        self._trials = Trials(Path(spec.folder or "."), self._argv, spec.options.in_place, agreed)

    @contextlib.contextmanager
    def blaming(self, side: str) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(f"{self._baseline.name_of(side)}: {error}") from None

    def open(self, tools: RunTools) -> None:
        self.janitor = tools.cleanup.enter_context(contextlib.closing(Janitor()))
        tools.cleanup.callback(self._trials.finish, tools.recorder)
        self._report, self._kept = tools.scheduler.report, self.janitor.folder("costtui-ab-")
        (self._kept / "extensions").mkdir()
        if not self._revision:
            return
        rev = self._baseline.rev or ""
        self._report(f"checking out {rev}")
        with self.blaming("A"):
            self._changes = changes = Changes(self._revision, self.janitor)
        entry = [_named_in(changes, file.absolute()) for file in self._entry]
        for place in filter(None, map(changes.place, entry)):
            if changes.is_new(place):
                self._remarks += [f"{changes.share(place)} is not in {rev}, so both sides run B's."]
        self._evidence = Evidence(changes, self._baseline, [*filter(is_source, entry)])
        (self._kept / "wanted").write_bytes(os.fsencode("\0".join(changed_names(changes))))

    def make(self, side: str, hidden: Collection[Path] = ()) -> Version:
        """In a fresh trial, in which the files at the real paths `hidden` do not exist."""
        changes, folder = self._changes if side == "A" else None, self._spec.folder
        # torch keeps a built extension under its name alone, so A's would replace B's.
        own = [self._kept / "extensions"] * (side == "A")
        env = {"TORCH_EXTENSIONS_DIR": str(own[0]), **self._baseline.env} if own else {}
        env |= self._neighbours.env
        layer, base = dict[Path, Path | None].fromkeys(hidden), None
        name = f"{side}{number}" if (number := next(self._numbers[side])) > 1 else side
        make = functools.partial(self._trials.make, name, self.janitor, isolated=bool(hidden))
        if changes and self._overlays:
            trial = make(own, {**changes.layer, **layer})
            if not trial.shows_layer:
                self._overlays = False
                self._trials.discard(trial)
        if changes and not self._overlays:
            with self.blaming("A"):
                base = changes.check_out(hidden)
            trial = make([*own, base / changes.tree.relative_to("/")], layer)
            env |= _led_variables(os.environ | env, changes, base)
            if changes.place(usual := Path(folder or ".").resolve()):
                (moved := base / usual.relative_to("/")).mkdir(parents=True, exist_ok=True)
                folder, env = str(moved), env | {"PWD": str(moved)}
        elif not changes:
            trial = make(own, layer)
        return Version(side, trial, folder, env, self._hooks(trial, base), changes, base)

    def _hooks(self, trial: Trial, base: Path | None) -> dict[str, object]:
        settings = {"notes": str(trial.shared / NOTES), "wanted": None, "tree": None, "root": None}
        if not self._changes:
            return {"side": settings} if self._times_whole_program() else {}
        tree = self._changes.tree
        settings |= {"wanted": str(self._kept / "wanted"), "tree": str(tree)}
        if base or trial.means != "overlay":
            settings["root"] = str(base / tree.relative_to("/") if base else tree)
        return {"side": settings}

    def _times_whole_program(self) -> bool:
        program = self._spec.program
        return bool(program and not (program.parse or self._spec.watch))

    def check(self, version: Version, pids: Collection[int]) -> None:
        """Raises InputError if the sides may be running the same code, though it differs. Call it
        while these processes of the trial are alive, after their first calls or steps."""
        uses = read_notes(version.trial.shared / NOTES, pids)
        self._frameworks |= {use.name for use in uses if use.kind == "framework"}
        if self._evidence:
            with self.blaming(version.side):
                self._evidence.add(version.side, uses, version.base, version.made)
            with self.blaming("A"):
                self._evidence.check()

    def check_made_files(self, exercise: Callable[[Version], None]) -> None:
        """Raises InputError if both sides read a file that they would make differently. Call it
        once both have been checked. `exercise` runs a version up to its first calls or steps, and
        ends its processes. It raises InputError if the version fails."""

        def run_without(side: str, hidden: Collection[Path]) -> tuple[bool, dict[Path, Path]]:
            self._report(f"running {side} without {next(iter(hidden)).name}")
            version, works = self.make(side, hidden), True
            stack.callback(self._trials.discard, version.trial)
            try:
                exercise(version)
            except InputError:
                works = False
            return works, {path: file for path in hidden if (file := version.made(path))}

        if self._evidence:
            with contextlib.ExitStack() as stack:
                self._remarks += MadeFiles(self._evidence, self._argv).check(run_without)

    def remarks(self) -> Iterator[str]:
        yield from self._remarks
        yield from self._neighbours.remarks()
        if self._evidence:
            yield from self._evidence.remarks()
        if self._frameworks and self._times_whole_program():
            yield (
                "This times the whole program, whose start-up can hide a change in its steps. To "
                "compare the steps, use `costtui ab --watch`."
            )
