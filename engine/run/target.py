"""From what the user named to what a worker is sent in order to load it."""

import difflib
import io
import linecache
import marshal
import shlex
import sys
import time
from dataclasses import dataclass, replace
from importlib.util import decode_source
from pathlib import Path
from types import CodeType

from ..declare.study import Study
from ..errors import InputError
from ..probe.inspectors.user_code import CELL
from ..probe.worker.protocol import CommandLine, Loadable, PickledStudy, StudyFile
from ..session.spec import Options, Program, Spec
from . import catalogue
from .workers.interpreter import find_module

LARGEST_SOURCE = 200_000  # bytes


@dataclass(frozen=True)
class Target:
    loadable: Loadable
    folder: Path | None = None  # of the user's code
    file: str | None = None
    source: str | None = None


def make_spec(target: str | Study, options: Options, program: Program | None = None) -> Spec:
    name = target.name if isinstance(target, Study) else target
    return Spec(
        target=shlex.join(program.argv) if program else name,
        created=time.time(),
        options=options,
        program=program,
        folder=str(Path.cwd()),
    )


def resolve(spec: Spec, python: str, study: Study | None) -> Target:
    folder = Path(spec.folder or ".")
    if program := spec.program:
        return Target(CommandLine(list(program.argv), program.parse, program.unit), folder)
    if study:
        return _from_object(study, python)
    name, _, member = spec.target.partition(":")
    if name in (presets := catalogue.preset_files()):
        if reason := catalogue.missing_modules_of(presets[name], python):
            raise InputError(f"{name} {reason}")
        return _from_file(presets[name], member or None, preset=True)
    path = folder / Path(spec.target).expanduser()
    if not path.exists() and ":" in spec.target:
        name, _, member = spec.target.rpartition(":")
        path = folder / Path(name).expanduser()
    else:
        member = ""
    if not path.is_file() and not name.endswith(".py"):
        dotted = all(part.isidentifier() for part in name.split("."))
        if dotted and (member or "." in name) and (found := find_module(name, python, folder)):
            return _from_file(found, member or None, module=name)
    if not path.exists() and not name.endswith(".py"):
        near = difflib.get_close_matches(name, presets, n=1)
        hint = f"did you mean {near[0]}?" if near else "`costtui list` shows the presets"
        module = f", and {python} has no such module" if member and "/" not in name else ""
        raise InputError(f"{name!r} is no preset and no file{module}: {hint}")
    if path.is_file() and path.suffix not in (".py", ""):
        raise InputError(f"{name} is not a Python file: to view results, use `costtui open`")
    return _from_file(path, member or None)


def _from_file(
    path: Path, name: str | None, preset: bool = False, module: str | None = None
) -> Target:
    text = read_source(path)
    sent = StudyFile(str(path), name, preset, text, module)
    return Target(sent, None, None, text) if preset else Target(sent, path.parent, str(path), text)


def home_of(study: Study) -> tuple[Path | None, str | None]:
    """The Python file that declares it, and its name at the top level there."""
    members = getattr(sys.modules.get(study._module), "__dict__", {})
    path = Path(members.get("__file__") or "").absolute()
    name = next((name for name, value in members.items() if value is study), None)
    return (path, name) if path.suffix == ".py" and path.is_file() else (None, None)


def _from_object(study: Study, python: str) -> Target:
    """Pickled, so that the worker gets the study as it is now; failing that, from its file."""
    path, name = home_of(study)
    in_file = _from_file(path, name) if path else None
    try:
        if python != sys.executable:
            raise InputError("another interpreter cannot unpickle it")
        sent = PickledStudy(_pickled(study), list(map(str, sys.path)), _cells())
    except Exception as error:
        if in_file and name:
            return in_file
        raise InputError(
            f"cannot send the study to a worker ({error}): declare it at the top level of a file"
        ) from None
    return replace(in_file, loadable=sent) if in_file else Target(sent)


def _cells() -> dict[str, str]:
    """IPython keeps them where tracebacks find them, as entries without a time."""
    entries = (each for each in list(linecache.cache.items()) if len(each[1]) > 1)
    return {
        file: "".join(entry[2])  # type: ignore[misc]
        for file, entry in entries
        if entry[1] is None and ("ipykernel" in file or file.startswith(CELL))  # type: ignore[misc]
    }


def _pickled(study: Study) -> bytes:
    import cloudpickle

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, each: object) -> object:
            if isinstance(each, CodeType):  # cloudpickle would leave out the name of its file
                return marshal.loads, (marshal.dumps(each),)
            return super().reducer_override(each)

    module = sys.modules.get(study._module)
    if module:
        cloudpickle.register_pickle_by_value(module)  # the worker may be unable to import it
    try:
        Pickler(file := io.BytesIO(), protocol=5).dump(study)
        return file.getvalue()
    finally:
        if module:
            cloudpickle.unregister_pickle_by_value(module)


def text_if_small(file: Path | str) -> str | None:
    try:
        is_small = (path := Path(file)).is_file() and path.stat().st_size <= LARGEST_SOURCE
        return read_source(path) if is_small else None
    except (OSError, ValueError, InputError):
        return None


def read_source(path: Path) -> str:
    try:
        return decode_source(path.read_bytes())
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except (SyntaxError, UnicodeDecodeError):
        raise InputError(f"{path} is not UTF-8, nor in an encoding that it declares") from None
