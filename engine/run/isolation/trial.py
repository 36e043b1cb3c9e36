"""Keeps the writes of a run's trials in a scratch folder, by the best means that the node allows.

- overlay: a mount namespace, in which any program's writes go to the scratch folder.
- refusal: Python's writes are led there, and the kernel refuses all others.
- redirection: the same without the kernel, so the user has to agree.
- in-place: no isolation, as --in-place asks.
"""

import contextlib
import getpass
import itertools
import os
import select
import shutil
import stat
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from ...errors import InputError
from ...probe.install import with_hooks
from ...probe.trial.shadow import REMOVED, SHARED_MEMORY
from ...probe.trial.trackers import variables
from ...probe.worker.guardian import REMOTE_LAUNCHERS
from ...session.events import Remark
from ..helpers import helper
from ..janitor import Janitor, remove_tree
from ..recorder import Recorder
from .overlay import mirror
from .refusal import landlock_version

Means = Literal["overlay", "refusal", "redirection", "in-place"]
# What a trial finds in place of the user's files: for each real path, another file, or nothing.
Layer = Mapping[Path, Path | None]

MOST_NAMED, MOST_LINKS = 3, 200
MOUNT_SECONDS = 20.0  # a dead network file system would hold the mounting up for good


class Unprotected(InputError):
    RISK = (
        "this node allows neither an overlay nor Landlock, so a trial's native code and child "
        "programs could change your files"
    )

    def __init__(self) -> None:
        super().__init__(f"{self.RISK}: start it from a shell and answer y, or give --in-place")


@dataclass(frozen=True)
class Command:
    argv: Sequence[str]
    folder: str | None
    env: Mapping[str, str]
    descriptors: tuple[int, ...] = ()  # to pass on


class Trials:
    """It is made before the run starts, and raises Unprotected then, unless the user has agreed."""

    def __init__(self, folder: Path, argv: Sequence[str], in_place: bool, agreed: bool) -> None:
        self._folder, self._argv = folder.resolve(), argv
        self._otherwise: Means = "refusal" if landlock_version() else "redirection"
        self._in_place, self._agreed = in_place, agreed
        self._made: list[Trial] = []
        self._scratch: Path | None = None
        if in_place:
            return
        if argv and (launcher := Path(argv[0]).name) in REMOTE_LAUNCHERS:
            raise InputError(
                f"{launcher} would start the trial where costtui cannot protect your files: run "
                f"costtui under {launcher}, or give --in-place"
            )
        if self._otherwise == "redirection" and not agreed:
            with contextlib.closing(Janitor()) as janitor:
                self.make("test", janitor).close()
            self._made, self._scratch = [], None

    def make(
        self,
        name: str,
        janitor: Janitor,
        own: Sequence[Path] = (),
        layer: Layer | None = None,
        isolated: bool = False,
    ) -> "Trial":
        """`own` are folders of costtui's that this trial may write as usual. An `isolated` trial
        is so even with --in-place."""
        if not self._scratch:
            self._janitor, self._scratch = janitor, janitor.folder("costtui-trial-")
        trial = Trial(self._scratch / name, janitor.folder("costtui-", for_sockets=True))
        self._made.append(trial)
        if isolated or not self._in_place:
            caches = [e for e in cache_folders(self._folder) if self._ensure(e)]
            likely = [*self._likely()]
            trial.isolate([*own, *caches], self._folder, likely, self._otherwise, layer or {})
            if trial.means == "redirection" and not (self._agreed or self._in_place):
                raise Unprotected
        return trial

    def discard(self, trial: "Trial") -> None:
        """Once its processes have ended, if what it wrote is of no interest to the user."""
        self._made.remove(trial)
        trial.close()
        trial.erase()

    def _ensure(self, cache: Path) -> bool:
        with contextlib.suppress(OSError):
            self._janitor.ensure(cache)
            return cache.is_dir() and os.access(cache, os.W_OK)
        return False

    def _likely(self) -> Iterator[str]:
        """Folders that the command, the environment or a link in the working folder leads to."""
        words = [word.rpartition("=")[2] for word in (*self._argv, *os.environ.values())]
        with contextlib.suppress(OSError):
            links = (each for each in self._folder.iterdir() if each.is_symlink())
            words += map(str, itertools.islice(links, MOST_LINKS))
        for word in {each for each in words if "/" in each and os.pathsep not in each}:
            with contextlib.suppress(OSError, ValueError, RuntimeError):
                path = (self._folder / word).resolve()
                nearest = next(each for each in (path, *path.parents) if each.is_dir())
                yield from [str(nearest)] * os.access(nearest, os.W_OK)

    def finish(self, recorder: Recorder) -> None:
        """Once their processes have ended."""
        for trial in self._made:
            trial.close()
        written = {path: None for trial in self._made for path in trial.prune()}
        refused = {path: None for trial in self._made for path in trial.refused()}
        if written and self._scratch:
            self._janitor.keep(self._scratch)
            text = f"What the trial wrote is in {self._scratch}: {self._list(written)}."
            recorder.record(Remark(text=text))
        if refused:
            text = (
                f"The kernel refused to let the trial write {self._list(refused)}, since this node "
                "can redirect only Python's writes. --in-place allows it."
            )
            recorder.record(Remark(text=text))

    def _list(self, paths: Mapping[Path, None]) -> str:
        inside = sorted(paths, key=lambda path: not path.is_relative_to(self._folder))
        names = [str(each).removeprefix(f"{self._folder}/") for each in inside[:MOST_NAMED]]
        more = len(paths) - len(names)
        return ", ".join(names) + f" and {more:,} more" * bool(more)


class Trial:
    """All the processes that one trial starts see the same files."""

    def __init__(self, files: Path, shared: Path) -> None:
        """What it writes at /a/b is kept at `files`/a/b. `shared` is a temporary folder that it and
        costtui both see as it is."""
        self._files, self.shared = files, shared
        self._work = files.with_name(f"{files.name}.work")
        self.means: Means = "in-place"
        self._direct, self._staged = [str(shared)], shared / "staged"
        self._namespaces: list[int] = []
        self._env = variables(str(shared))
        self._planted: dict[Path, tuple[int, int, int] | None] = {}  # the layer's files, as made
        self.shows_layer = False  # to every program. Without an overlay, only Python sees it

    def isolate(
        self, direct: list[Path], folder: Path, likely: list[str], otherwise: Means, layer: Layer
    ) -> None:
        self._direct += map(str, direct)
        self._files.mkdir()
        self._work.mkdir()
        usual = {folder, Path(tempfile.gettempdir()), Path(os.path.expanduser("~"))}  # noqa: PTH111
        needed = [str(each.resolve()) for each in usual if os.access(each, os.W_OK)]
        if self._mount(needed, likely, otherwise == "redirection", layer):
            self.means = "overlay"
            return
        self.means = otherwise
        self._plant(layer, overlay=False)
        self._direct += [str(self._files), str(self._work)]
        self._staged.write_bytes(
            b"\0".join(os.fsencode(e.name) for e in Path(SHARED_MEMORY).glob("*"))
        )
        self._own_temporary_folder()

    def _plant(self, layer: Layer, overlay: bool) -> list[Path]:
        """Writes the layer where the trial's own writes will go, and gives the paths that it
        covers. One under another is left out, since that other may be a link to anywhere."""
        covered = [path for path in layer if layer.keys().isdisjoint(path.parents)]
        for folder in {path.parent for path in covered}:
            mirror(folder, self._files)
        self._planted = {}
        for path in covered:
            own = self._own(path)
            with contextlib.suppress(OSError):  # `shows_layer` is then false
                own.parent.mkdir(parents=True, exist_ok=True)
                if file := layer[path]:
                    shutil.copy2(file, own, follow_symlinks=False)
                elif overlay:
                    os.mknod(own, stat.S_IFCHR, 0)  # an overlay's mark of a removed file
                else:
                    own.symlink_to(REMOVED)
                self._planted[own] = _stamp(own)
        return covered

    def _own(self, path: Path) -> Path:
        return self._files / path.relative_to("/")

    def _mount(self, needed: list[str], likely: list[str], partly: bool, layer: Layer) -> bool:
        """The namespace lasts as long as we hold it open."""
        covered = self._plant(layer, overlay=True)
        argv, variable = helper(
            f"{__package__}.overlay",
            files=str(self._files),
            direct=self._direct,
            needed=needed,
            likely=likely,
        )
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(
            argv, env=os.environ | variable, stderr=subprocess.DEVNULL, **pipes
        ) as process:
            assert process.stdout
            answered = select.select([process.stdout], [], [], MOUNT_SECONDS)[0]
            said = process.stdout.readline() if answered else b""
            for kind in ("user", "mnt") if said == b"whole\n" or (said and partly) else ():
                if not Path(theirs := f"/proc/{process.pid}/ns/{kind}").samefile(
                    f"/proc/self/ns/{kind}"
                ):
                    self._namespaces.append(os.open(theirs, os.O_RDONLY))
            inside = f"/proc/{process.pid}/root"
            self.shows_layer = bool(self._namespaces and _stamp(Path(f"{inside}/dev"))) and all(
                _stamp(Path(f"{inside}{path}")) == _stamp(layer[path]) for path in covered
            )
            process.kill()
        if not self._namespaces:
            for each in (self._files, self._work):
                remove_tree(each)
                each.mkdir()
        return bool(self._namespaces)

    def _own_temporary_folder(self) -> None:
        """Compilers need one that the kernel lets them write. A job may have staged its data in the
        old one, so that is linked there."""
        (temporary := self.shared / "tmp").mkdir()
        self._env |= {"TMPDIR": str(temporary), "TORCHINDUCTOR_CACHE_DIR": _inductor_cache()}
        with contextlib.suppress(OSError, KeyError):
            for each in itertools.islice(
                Path(os.environ["TMPDIR"]).resolve().iterdir(), MOST_LINKS
            ):
                (temporary / each.name).symlink_to(each)

    def enclose(
        self, command: Command, hooks: Mapping[str, object], lifeline: int | None = None
    ) -> Command:
        """The command as a process of this trial, with these other hooks."""
        places = {"direct": self._direct, "staged": str(self._staged)}
        own = {"means": self.means, "files": str(self._files), "shared": str(self.shared), **places}
        refusal = {**places, "notes": str(self._work / "refused")}
        argv, variable = helper(
            f"{__package__}.enter",
            argv=command.argv,
            namespaces=self._namespaces,
            refusal=refusal if self.means == "refusal" else None,
            lifeline=lifeline,
        )
        env = with_hooks({**command.env, **self._env}, ascii({**hooks, "trial": own})) | variable
        passed = (*command.descriptors, *self._namespaces, *filter(None, [lifeline]))
        return replace(command, argv=argv, env=env, descriptors=passed)

    def written(self, path: Path) -> Path | None:
        """Where the file is kept that it wrote at this real path."""
        own = self._own(path)
        return own if own.is_file() and _stamp(own) != self._planted.get(own) else None

    def erase(self) -> None:
        remove_tree(self._files)
        remove_tree(self._work)

    def close(self) -> None:
        while self._namespaces:
            os.close(self._namespaces.pop())

    def refused(self) -> list[Path]:
        """Ask this once: it removes the notes."""
        with contextlib.suppress(OSError):
            try:
                paths = os.fsdecode((self._work / "refused").read_bytes()).split("\0")[:-1]
                return [Path(each) for each in paths if "__pycache__" not in each]
            finally:
                remove_tree(self._work)
        return []

    def prune(self) -> list[Path]:
        """Leaves only the files that it wrote, and gives their usual paths. Bytecode, empty folders
        and the marks of removed files go."""
        written = []
        for own, stamp in self._planted.items():
            if stamp and _stamp(own) == stamp and own.parent.resolve() == own.parent:
                own.unlink()
        for parent, _, names in os.walk(self._files, topdown=False):
            for file in (Path(parent, name) for name in names):
                with contextlib.suppress(OSError):
                    if stat.S_ISREG(file.lstat().st_mode) and file.parent.name != "__pycache__":
                        written.append("/" / file.relative_to(self._files))
                    elif not file.is_file() or not file.is_symlink():
                        file.unlink()
            with contextlib.suppress(OSError):
                Path(parent).rmdir()
        return sorted(written)


def _stamp(file: Path | None) -> tuple[int, int, int] | None:
    """It stays the same through a copy, and changes with a write. None if there is no such file."""
    with contextlib.suppress(OSError):
        if file:
            about = file.lstat()
            return stat.S_IFMT(about.st_mode), about.st_size, about.st_mtime_ns
    return None


def _inductor_cache() -> str:
    """It follows TMPDIR, which a trial may get a new one of."""
    try:
        user = getpass.getuser()
    except (KeyError, OSError):
        user = f"uid_{os.getuid()}"
    return os.getenv("TORCHINDUCTOR_CACHE_DIR") or f"{tempfile.gettempdir()}/torchinductor_{user}"


def cache_folders(folder: Path) -> list[Path]:
    """The frameworks' caches of downloads and compiled code, which a trial writes as usual. One
    that a variable points at the project or the home folder is left out."""
    home = Path(os.path.expanduser("~"))  # noqa: PTH111 (Path.home raises if there is none)

    def named(variable: str, default: Path | str) -> Path:
        return Path(os.path.expanduser(os.getenv(variable) or default))  # noqa: PTH111

    cache = named("XDG_CACHE_HOME", home / ".cache")
    hub, keras = named("HF_HOME", cache / "huggingface"), named("KERAS_HOME", home / ".keras")
    folders = [
        named("HF_HUB_CACHE", hub / "hub"),
        named("HF_DATASETS_CACHE", hub / "datasets"),
        named("HF_MODULES_CACHE", hub / "modules"),
        named("HF_XET_CACHE", hub / "xet"),
        named("TORCH_HOME", cache / "torch") / "hub",
        named("PYTORCH_KERNEL_CACHE_PATH", cache / "torch" / "kernels"),
        named("TORCH_EXTENSIONS_DIR", cache / "torch_extensions"),
        named("TRITON_CACHE_DIR", named("TRITON_HOME", home) / ".triton" / "cache"),
        named("CUDA_CACHE_PATH", home / ".nv" / "ComputeCache"),
        named("CUPY_CACHE_DIR", home / ".cupy" / "kernel_cache"),
        Path(_inductor_cache()),
        keras / "datasets",
        keras / "models",
        *map(Path, filter(None, [os.getenv("JAX_COMPILATION_CACHE_DIR")])),
    ]
    real = [(folder / each).resolve() for each in folders]
    precious = [each.resolve() for each in (folder, home, Path(tempfile.gettempdir()))]
    return [each for each in real if not any(one.is_relative_to(each) for one in precious)]
