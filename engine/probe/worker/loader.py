"""Finds the study that a target names, by importing the user's file."""

import contextlib
import importlib.machinery
import importlib.util
import inspect
import linecache
import pickle
import re
import sys
import zlib
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from ...declare import context, words
from ...declare.axes import Size, Value, Variants, classify, is_number
from ...declare.study import Case, Study
from ...declare.timed import Command
from ...errors import InputError
from ..inspectors.user_code import UserCode
from .protocol import CommandLine, Loadable, PickledStudy, StudyFile


def load(target: Loadable) -> Study:
    if isinstance(target, CommandLine):
        return _program_study(target.argv, target.parse, target.unit)
    if isinstance(target, PickledStudy):
        sys.path[:] = target.sys_path
        for file, text in target.cells.items():  # without a time, an entry is never read again
            linecache.cache[file] = len(text), None, text.splitlines(keepends=True), file
        study: Study = pickle.loads(target.data)
        return study
    path = Path(target.path)
    if target.preset:
        module = importlib.import_module(f"costtui.presets.{path.stem}")
    elif target.module:
        module = _import_module(target.module, path, target.source)
    else:
        module = _import_file(path, target.source)
    return _pick(module, target.module or path.name, target.name)


class Modules:
    """The user's imported modules, by which the engine tells that the code has stayed the same."""

    def __init__(self, user_code: UserCode, target: Loadable) -> None:
        self._user_code, self._names, self._unsent = user_code, set[str](), dict[str, str]()
        # Every worker is sent the same text of the study, whatever becomes of its file.
        self._study = target.path if isinstance(target, StudyFile) else None
        self._look()  # now, since a set-up may take long enough for an edit

    def new(self) -> dict[str, str]:
        """By file, the digests that have not been given before."""
        self._look()
        found, self._unsent = self._unsent, {}
        return found

    def _look(self) -> None:
        for name in sys.modules.keys() - self._names:
            self._names.add(name)
            # A lazy module would load if it were asked in the usual way.
            spec = inspect.getattr_static(sys.modules.get(name), "__spec__", None)
            located = isinstance(spec, importlib.machinery.ModuleSpec) and spec.has_location
            file = spec.origin if spec and located else None
            if file and file != self._study and file in self._user_code and (found := digest(file)):
                self._unsent[file] = found


def digest(file: str) -> str | None:
    """None if it cannot be read."""
    try:
        return f"{zlib.crc32(Path(file).read_bytes()):08x}"
    except OSError:
        return None


def _import_module(name: str, path: Path, source: str) -> ModuleType:
    """As `python -m` would find it. Its package comes first, and may import it."""
    sys.path.insert(0, str(Path.cwd()))
    sys.argv = [str(path)]
    package, _, last = name.rpartition(".")
    parent = importlib.import_module(package) if package else None
    if name not in sys.modules:
        module = _execute(name, path, source)
        if parent:
            setattr(parent, last, module)
    return sys.modules[name]


def _import_file(path: Path, source: str) -> ModuleType:
    """As `python file.py` would, but not as `__main__`; within its package if it has one.

    `source` is the text from when the run began, so a worker that restarts after an edit still
    measures the same code.
    """
    parts, root = [path.stem], path.parent
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        parts.insert(0, root.name)
        root = root.parent
    sys.path[:0] = dict.fromkeys(map(str, [path.parent, root]))
    sys.path.append(str(Path.cwd()))
    sys.argv = [str(path)]
    name = ".".join(parts)
    if name in sys.modules or name in sys.stdlib_module_names or "." in path.stem:
        name = "__study__"
    return _execute(name, path, source)


def _execute(name: str, path: Path, source: str) -> ModuleType:
    loader = importlib.machinery.SourceFileLoader(name, str(path))
    spec = importlib.util.spec_from_loader(name, loader)
    assert spec
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    with contextlib.suppress(context.NestedRun):
        exec(loader.source_to_code(source, str(path)), vars(module))
    return module


def _pick(module: ModuleType, file: str, name: str | None) -> Study:
    members = vars(module)
    if name is None:
        return _only_study(module, file)
    if name not in members:
        raise InputError(
            f"{file} has nothing named {name!r}; it has {_offers(module) or 'nothing'}"
        )
    found = members[name]
    if isinstance(found, Study):
        return found
    if isinstance(found, Case):
        study = Study(name)
        study._add(found)
        for owner in members.values():
            if isinstance(owner, Study) and owner._cases.get(found.name) is found:
                study.ranks, study.launcher = owner.ranks, owner.launcher
                study._options = owner._options
        return study
    if not callable(found):
        raise InputError(
            f"{file}:{name} is of type {type(found).__name__}, not a function or study"
        )
    return study_of_function(found, context.current.settings, name)


def study_of_function(function: Callable[..., Any], texts: dict[str, str], name: str = "") -> Study:
    """`texts` are those of `--set`."""
    settings = {axis: words.read_words(words.split(text)) for axis, text in texts.items()}
    for axis, values in settings.items():
        words.check_sizes(axis, values, names_too=False)
    name = name or str(getattr(function, "__name__", type(function).__name__)).strip("<>")
    study = _bare_study(name, function, settings, texts)
    study._module = getattr(function, "__module__", None) or study._module
    return study


def _only_study(module: ModuleType, file: str) -> Study:
    studies = {each: name for name, each in vars(module).items() if isinstance(each, Study)}
    own = [study for study in studies if study._module == module.__name__] or list(studies)
    if len(own) == 1:
        return own[0]
    if own:
        choices = " or ".join(f"{file}:{studies[study]}" for study in own)
        raise InputError(f"{file} has several studies: run {choices}")
    functions = f" ({_offers(module)})" if _offers(module) else ""
    raise InputError(
        f"{file} has no ct.Study: declare one, or time a function{functions} "
        f"with {file}:NAME --set n=1K..1M"
    )


def _offers(module: ModuleType) -> str:
    return ", ".join(
        name
        for name, value in vars(module).items()
        if isinstance(value, Study | Case)
        or (callable(value) and getattr(value, "__module__", None) == module.__name__)
    )


def _bare_study(
    name: str,
    function: Callable[..., Any],
    settings: dict[str, dict[str, Value]],
    texts: dict[str, str],
) -> Study:
    """Its axes come from `--set` alone. `settings` holds the value of each word there."""
    keywords: dict[str, Any] = {}
    for axis, text in texts.items():
        values = list(dict.fromkeys(settings[axis].values()))
        if words.is_range(text):
            keywords[axis] = Size(text)
        elif all(is_number(value) and float(value) >= 0 for value in values):
            keywords[axis] = values
        else:
            keywords[axis] = Variants(values)
    try:
        inspect.signature(function)
    except ValueError:
        raise InputError(f"{name} has no signature to read: wrap it in a function") from None
    study = Study(name)
    case = study._add(Case(name, function, classify(keywords), bare=True))
    for axis in keywords:
        if axis not in case._receives:
            raise InputError(f"--set {axis}: {name}{inspect.signature(function)} does not take it")
    return study


def _program_study(argv: list[str], parse: str | None, unit: str | None) -> Study:
    """Only `{axis}` is replaced, so other braces (awk, JSON) pass through."""
    texts = context.current.settings
    axes = words.read_settings({axis: words.split(text) for axis, text in texts.items()})
    for axis, values in axes.items():
        words.check_sizes(axis, values, names_too=True)
    passed = [axis for axis in axes if any(f"{{{axis}}}" in word for word in argv)]
    for axis in axes:
        if axis not in passed and f"(?P<{axis}>" not in (parse or ""):
            raise InputError(f"--set {axis}: the command has no {{{axis}}} to put it in")
    for word in argv:
        if (field := re.fullmatch(r"\{(\w+)\}", word)) and field[1] not in axes:
            raise InputError(f"the command has {word}, but no --set {field[1]}=... gives it values")
    Command(argv, parse, unit)  # refuses a bad pattern or unit before anything runs

    def command(**values: Any) -> Command:
        def fill(field: re.Match[str]) -> str:
            name = field[1]
            return words.spelled(values[name], axes[name]) if name in values else field[0]

        return Command([re.sub(r"\{([^{}]+)\}", fill, word) for word in argv], parse, unit)

    study = _bare_study(Path(argv[0]).name or argv[0], command, axes, texts)
    study._cases[study.name]._receives = passed
    return study
