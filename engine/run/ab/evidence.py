"""What each side of `ab` has used, and whether that shows that A really ran the revision.

Two sides that ran the same code would always agree, and a gate would pass every change. So a run is
refused where a changed file may have reached both through an installed copy or a build.
"""

import ast
import contextlib
import filecmp
import functools
import itertools
import json
import os
import re
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ...errors import InputError
from ...probe.inspectors.user_code import is_installed
from ...probe.trial.own_code import mapped_files
from ...session.spec import Baseline
from ..isolation.trial import cache_folders
from .revision import COMPILED, RECIPE, Changes, is_environment

_SOURCE_FOLDERS = ("", "src", "lib", "python")  # beside a project's pyproject.toml or setup.py
# Folders of the system's and of vendors' packages. `make install` puts a project in /usr/local.
_SYSTEM = re.compile(
    r"^/(usr/(?!local/)|lib\w*/|s?bin/|nix/store/|dev/|proc/|run/)|/(cuda|rocm|nvidia|hpcx|intel"
    r"|mellanox|amazon|ucx|open-?mpi|mpi)[-\w.]*/|/lib(python3|nccl|cudnn|cuda|nvidia)[^/]*$",
    re.IGNORECASE,
)
# Programs that libraries and builds start, and that run nothing of a project's unseen.
_KNOWN_PROGRAMS = re.compile(
    r"python[\d.]*|torchrun|git|uname|ldconfig|lscpu|nvidia-smi|file|which|ptxas|nvcc|ld|as|ar"
    r"|objdump|openssl|(.*-)?(cc|c\+\+|gcc|g\+\+|clang|clang\+\+|gfortran)(-\d+)?"
)
_TOOLS = {"uv", "cargo", "rustup", "go", "make", "cmake", "ninja", "ccache", "srun", "mpirun"}
MOST_FILES = 20_000  # outside git, among which binaries are looked for
LONGEST_TEXT = 1 << 20  # bytes of a source file that are read


class Use(NamedTuple):
    kind: str  # started, python, framework, import, library, read, program, or named in its command
    name: str  # of a module or a program, or a process's id
    given: Path
    real: Path
    modified: int  # as the side saw it, or 0 if there was no such file


def read_notes(notes: Path, pids: Collection[int]) -> set[Use]:
    """With what the trial's living processes have mapped or hold open, as native code does."""
    uses = set()
    with contextlib.suppress(OSError):
        for line in set(notes.read_text().split("\n")[:-1]):
            kind, name, given, real, seen = ast.literal_eval(line)
            uses.add(Use(kind, name, Path(given), Path(real), seen))
    for pid in {*pids, *(int(use.name) for use in uses if use.kind == "started")}:
        files = mapped_files(pid)
        for descriptor in Path(f"/proc/{pid}/fd").glob("*") if files else ():
            with contextlib.suppress(OSError):
                files.setdefault(str(descriptor.readlink()), False)
        for file, runs in files.items():
            if file.startswith("/") and not _SYSTEM.search(file):
                seen = modified(Path(f"/proc/{pid}/root{file}"))
                uses.add(Use("library" if runs else "read", "", Path(file), Path(file), seen))
    return uses


def changed_names(changes: Changes) -> set[str]:
    """Those that a side's hooks must note wherever they meet them."""
    return {place.name for place in changes.changed} | _changed_modules(changes).keys()


def _changed_modules(changes: Changes) -> dict[str, Path]:
    """The names under which changed files would be installed: each one's outermost regular
    package, which may lie in namespace packages, or else the module itself."""

    def has(place: Path) -> bool:
        return place in changes.versioned

    found: dict[str, Path] = {}
    for place in sorted(changes.changed, key=lambda each: (each.suffix == ".py", each)):
        packages = [each for each in place.parents[:-1] if has(each / "__init__.py")]
        if not packages and place.suffix not in (".py", ".pyx"):
            continue
        module = packages[-1] if packages else place.with_suffix("")
        tops = [module.parent] if packages else []
        for project in place.parents:
            if project == Path() or has(project / "pyproject.toml") or has(project / "setup.py"):
                tops += [project / name for name in _SOURCE_FOLDERS]
        found |= {".".join(module.relative_to(e).parts): place for e in tops if e in module.parents}
    return found


class Evidence:
    def __init__(self, changes: Changes, baseline: Baseline, entry: Sequence[Path]) -> None:
        """`entry` is the study or the script, which each side runs."""
        self.changes, self._baseline, self._entry = changes, baseline, entry
        self._uses: dict[str, set[Use]] = {"A": set(), "B": set()}
        self._modules, self._cleared = _changed_modules(changes), set[Use]()
        self._not_built: list[Path] = []  # binaries of B's, which A's programs may run unseen
        inputs = [e for e in changes.changed if COMPILED.search(e.name) or RECIPE.search(e.name)]
        compiles = any(COMPILED.search(place.name) for place in changes.versioned)
        self._build_input = min(inputs, key=_recipes_last, default=None) if compiles else None

    def add(
        self, side: str, uses: set[Use], base: Path | None, wrote: Callable[[Path], object]
    ) -> None:
        """`base` is that of the side's checkout. `wrote` says if it has made a file of its own."""
        if not any(use.kind == "started" for use in uses):
            raise InputError(f"its Python ignores PYTHONPATH, so {side} cannot get its own code")
        if base:
            self._check_checkout(uses, base)
            uses = {
                e._replace(given=_usual(e.given, base), real=_usual(e.real, base)) for e in uses
            }
        # A command names its outputs too.
        self._uses[side] |= {use for use in uses if use.kind != "named" or not wrote(use.real)}
        if side == "A" and self._build_input and _starts_programs(uses):
            binaries = [*self._binaries, *self._named_by_scripts(uses)]
            self._not_built = [file for file in binaries if not wrote(file)]

    def _check_checkout(self, uses: set[Use], base: Path) -> None:
        """Without an overlay, the working tree's path leads to B's files."""
        tree = self.changes.tree
        named = {use.real for use in uses if use.modified}
        if _starts_programs(uses):  # what those open is not seen, so look at what they are told
            path = re.compile(rf"{re.escape(str(tree))}\b[^\s'\";:)]*")
            texts = (text_of(use.real) for use in uses if _is_script(use, base))
            told = {Path(each) for text in texts for each in path.findall(text)}
            named |= {tree / e for e in self.changes.changed if told & {*(tree / e).parents}} | told
        for place in sorted(self.changes.changed & {*map(self.changes.place, named)}):
            raise InputError(
                f"it would read B's {place}, which differs, by its path in {tree}. Without an "
                "overlay, A runs in another folder: name the file by a relative path"
            )

    def check(self) -> None:
        """Raises InputError for a copy or a build that A shares with B."""
        of_b = {use.real for use in self._uses["B"]}
        for use in sorted(self._uses["A"] - self._cleared):
            # An environment of A's own may hold its own copy or build.
            apart = self._baseline.python and not self.changes.place(use.real)
            if self._is_borrowed(use) and (use.real in of_b or not apart):
                self._check_copy(use)
                # Cython and mypyc also compile Python, to a library that is imported in its place.
                module = use.real.with_name(f"{use.real.name.partition('.')[0]}.py")
                if use.kind == "library" and self.changes.place(module) in self.changes.changed:
                    self._refuse_binary(use.real, "would", self.changes.place(module))
                if self._build_input and use.kind in ("library", "program"):
                    self._check_binary(use.real)
                self._cleared.add(use)
        for use in sorted(self._uses["B"] - self._cleared) if not self._baseline.python else ():
            if use.kind == "import" and self._is_borrowed(use):
                self._check_copy(use)
                self._cleared.add(use)
        if self._not_built:
            self._refuse_binary(self._not_built[0], "may")

    def _is_borrowed(self, use: Use) -> bool:
        """Whether it is a file outside git, as it was before the side started."""
        is_file = use.kind in ("import", "library", "read", "program", "named")
        own = self.changes.place(use.real) in self.changes.versioned
        return is_file and not own and use.modified == modified(use.real)

    def _check_copy(self, use: Use) -> None:
        generated = self.changes.place(use.real.parent) in self._source_folders
        place = self._modules.get(use.name) if use.kind != "program" and not generated else None
        if place or (place := self._original(use)):
            used = f"{use.name} is imported from" if use.kind == "import" else "it uses"
            raise InputError(
                f"{used} {use.real}, so both sides would use that one copy, though {place} "
                "differs: use the working tree's, as with `pip install -e`"
            )

    @functools.cached_property
    def _source_folders(self) -> set[Path]:
        return {place.parent for place in self.changes.versioned}

    def _original(self, use: Use) -> Path | None:
        """The changed file that has its bytes on one side, and its name. A script is often
        installed under another."""
        changes, copy = self.changes, use.real
        parts = 2 if copy.name == "__init__.py" else 1
        alike = [each for each in changes.changed if each.parts[-parts:] == copy.parts[-parts:]]
        for place in sorted(changes.changed if use.kind == "program" else alike):
            for file in (changes.tree / place, changes.old / place):
                with contextlib.suppress(OSError):
                    same = file.stat().st_size and filecmp.cmp(file, copy, shallow=False)
                    if same and place not in self.used():
                        return place
        return None

    def _check_binary(self, file: Path) -> None:
        in_tree = self.changes.place(file) and not _environment_of(file)
        if file.is_file() and (in_tree or not self._is_others(file)):
            self._refuse_binary(file, "would")

    def _refuse_binary(self, file: Path, would: str, source: Path | None = None) -> None:
        raise InputError(
            f"it {would} run {self.changes.place(file) or file} as built for B, though "
            f"{source or self._build_input} differs: build {self._baseline.rev} in an environment "
            "of its own, and name that with --python-a"
        )

    def _is_others(self, file: Path) -> bool:
        """Whether a file is surely not made from this project."""
        uses = self._uses["A"]
        if _SYSTEM.search(str(file)) or _KNOWN_PROGRAMS.fullmatch(file.name) or file.name in _TOOLS:
            return True
        if any(use.kind == "started" and use.real == file for use in uses):
            return True
        if any(map(file.is_relative_to, cache_folders(self.changes.tree))):
            return True
        for site in (each for each in file.parents if _records(each)):
            top = file.relative_to(site).parts[0]
            ours = (Path(folder, top, "__init__.py") for folder in _SOURCE_FOLDERS)
            if (published := _records(site).get(file)) is not None:
                return published and self.changes.versioned.isdisjoint(ours)
        if (environment := _environment_of(file)) and file in _listed(environment):
            return True
        # Python's own folder, unless that is the /usr/local which it shares with `make install`.
        homes = {use.real for use in uses if use.kind == "python"} - {Path("/usr/local")}
        of_python = "lib-dynload" in file.parts or any(map(file.is_relative_to, homes))
        return of_python and not (environment or is_installed(str(file)))

    @functools.cached_property
    def _binaries(self) -> list[Path]:
        """Programs and libraries in the working tree that are outside git."""
        files = itertools.islice(self.changes.outside_git(), MOST_FILES)
        return sorted(file for file in files if _is_binary(file))

    def _named_by_scripts(self, uses: set[Use]) -> Iterator[Path]:
        """Binaries that may be the project's, and that a shell script names."""
        scripts = {
            e.real for e in uses if e.kind in ("program", "named") and e.real.suffix != ".py"
        }
        texts = (text_of(e) for e in scripts if self.changes.place(e) in self.changes.versioned)
        words = {word for text in texts for word in re.findall(r"[-\w./+]+", text)}
        for found in filter(None, map(shutil.which, sorted(words)[:MOST_FILES])):
            file = Path(found).resolve()
            elsewhere = not (self._baseline.python or self.changes.place(file))
            if elsewhere and _is_binary(file) and not self._is_others(file):
                yield file

    def used(self) -> set[Path]:
        """The places of the files in git that either side is known to have used."""
        uses = [use for side in self._uses.values() for use in side if use.modified]
        paths = {*self._entry, *(path for use in uses for path in (use.given, use.real))}
        places = [*filter(None, map(self.changes.place, paths))]
        links = self.changes.changed & {each for place in places for each in place.parents}
        return self.changes.versioned.intersection(places) | links

    def sources(self) -> set[Path]:
        """The paths of those, and of a study that lies elsewhere."""
        return {*self._entry, *(self.changes.tree / place for place in self.used())}

    def starts_programs(self) -> bool:
        return any(map(_starts_programs, self._uses.values()))

    def shared_files(self) -> set[Path]:
        """The files outside git that both sides have read."""
        a, b = (
            {e.real for e in side if e.kind != "program" and e.modified and self._is_borrowed(e)}
            for side in self._uses.values()
        )
        files = (file for file in a & b if file.is_file() and file not in self._entry)
        loose = (file for file in files if not (is_installed(str(file)) or _environment_of(file)))
        return {file for file in loose if self.changes.place(file) or not self._is_others(file)}

    def remarks(self) -> Iterator[str]:
        changed, baseline = self.changes.changed, self._baseline
        unseen = self.starts_programs() or self._build_input or baseline.env or baseline.python
        if changed and not (unseen or changed & self.used()):
            yield f"Neither side imports or opens a file that differs from {baseline.rev}."


def text_of(file: Path) -> str:
    """Empty for one that is large, binary or cannot be read."""
    with contextlib.suppress(OSError):
        if file.is_file() and file.stat().st_size <= LONGEST_TEXT:
            data = file.read_bytes()
            return "" if b"\0" in data else data.decode(errors="replace")
    return ""


def modified(file: Path) -> int:
    with contextlib.suppress(OSError):
        return file.stat().st_mtime_ns
    return 0


def _usual(path: Path, base: Path) -> Path:
    return "/" / path.relative_to(base) if path.is_relative_to(base) else path


def _recipes_last(place: Path) -> tuple[bool, Path]:
    return not COMPILED.search(place.name), place


def _starts_programs(uses: Iterable[Use]) -> bool:
    names = (Path(use.name).name for use in uses if use.kind == "program" and use.modified)
    return not all(map(_KNOWN_PROGRAMS.fullmatch, names))


def _is_script(use: Use, base: Path) -> bool:
    return use.kind in ("program", "read", "named") and use.real.is_relative_to(base)


def _is_binary(file: Path) -> bool:
    """An ELF program or shared library, and not an object file."""
    with contextlib.suppress(OSError):
        if file.is_file() and (os.access(file, os.X_OK) or ".so" in file.suffixes):
            with file.open("rb") as opened:
                head = opened.read(18)
            return head[:4] == b"\x7fELF" and head[16:] in (b"\2\0", b"\3\0")
    return False


def _environment_of(file: Path) -> Path | None:
    return next(filter(is_environment, file.parents[:-1]), None)


@functools.cache
def _records(site: Path) -> dict[Path, bool]:
    """The files that installers have put there. For each, whether it came from an index or another
    published archive, as opposed to a folder, a local wheel or a repository."""
    found: dict[Path, bool] = {}
    for record in site.glob("*.dist-info/RECORD"):
        origin = text_of(record.with_name("direct_url.json"))
        published = not origin or ('"archive_info"' in origin and '"file:' not in origin)
        published |= text_of(record.with_name("INSTALLER")).strip() == "conda"
        with contextlib.suppress(OSError):
            names = (
                line.split(",")[0] for line in record.read_text("utf-8", "replace").split("\n")
            )
            # Binaries alone, since there may be 100,000 others.
            likely = (name for name in names if ".so" in name or "bin/" in name)
            found |= {Path(os.path.normpath(site / name)): published for name in likely}
    return found


@functools.cache
def _listed(environment: Path) -> set[Path]:
    """What conda has put there, and the programs of published distributions."""
    sites = environment.glob("lib/python*/site-packages")
    found = {file for site in sites for file, published in _records(site).items() if published}
    for package in environment.glob("conda-meta/*.json"):
        with contextlib.suppress(OSError, ValueError, KeyError):
            found |= {environment / name for name in json.loads(package.read_bytes())["files"]}
    return found
