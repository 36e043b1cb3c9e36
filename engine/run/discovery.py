"""The user's scripts, functions and studies in a folder. Files are parsed, never imported."""

import ast
import contextlib
import os
import re
import shutil
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatch
from itertools import islice
from pathlib import Path

from .catalogue import (
    MAX_FILE,
    UNPARSABLE,
    Entry,
    called,
    may_declare_study,
    parse_quietly,
    studies_of,
)

# Those whose steps `watch` finds by itself, and libraries that are built on them.
_FRAMEWORKS = {
    *("torch", "torchaudio", "torchvision", "lightning", "pytorch_lightning", "transformers"),
    *("accelerate", "deepspeed", "diffusers", "timm", "trl", "keras"),
    *("jax", "flax", "optax", "equinox", "haiku", "numpyro", "blackjax"),
}
_STARTERS = {"main", "run", "train", "fit", "Fire", "generate", "cli", "app"}
# A library's top-level loops fill tables, and seldom have these.
_IN_WORKING_LOOPS = {
    *("range", "trange", "tqdm", "print", "next"),
    *("model", "generate", "backward", "step", "train_step"),
}
_LIKELY_NAME = re.compile(r"train|tun(e|ing)|infer|generat|sampl|^main$|^run")


# Small, since the size may be the side of a matrix: the user can see them, and go further.
FIRST_SIZES = "16..1K"
FIRST_BATCHES = "1..64"
_SIZE_NAME = re.compile(
    r"(n|m|k|bs|size|count|length|steps|width|depth|dim|rows|cols|tokens|iters|iterations|seq)"
    r"|(n|num)_\w+|\w+_(size|len|length|count|dim|steps)",
    re.IGNORECASE,
)
_TAKES_SIZES = {"range", "arange", "zeros", "ones", "empty", "eye", "rand", "randn", "random"}
_SCALARS = {"int", "float", "str", "bool"}
_NOT_PLAIN_CALLS = {"command", "group", "fixture", "contextmanager", "overload", "route", "main"}

SECONDS = 2.0  # enough for some hundreds of files
DEPTH = 3  # folders below this one, which reaches src/package/models/
MOST_NAMES = 20_000  # read from this folder
MOST_NAMES_BELOW = 1000  # read from each of the others: one with more holds data
MOST_BYTES = 200_000  # parsing holds the GIL, so a larger file would stall the screen
_NOT_OWN_FOLDERS = {
    *("__pycache__", "build", "dist", "dist-packages", "node_modules", "site-packages"),
    *("test", "tests", "wandb"),  # wandb keeps a copy of the script for every run
}
_ENVIRONMENT_MARKS = {"pyvenv.cfg", "conda-meta"}
_NOT_WORKLOADS = ("test_*.py", "*_test.py", "conftest.py", "setup.py", "noxfile.py")


@dataclass(frozen=True)
class Script:
    path: Path
    summary: str
    arguments: tuple[str, ...]  # Python's, to start it: its file, or -m and its module
    options: tuple[str, ...]  # those that it declares
    required: tuple[str, ...]
    framework: str | None

    @property
    def rank(self) -> tuple[bool, bool]:
        """Lowest for those most likely to have steps."""
        return self.framework is None, not _LIKELY_NAME.search(self.path.stem)


def _script_of(path: Path, tree: ast.Module) -> Script | None:
    guarded = any(map(_is_main_guard, tree.body))
    if path.name == "__init__.py" or not (
        guarded or path.name == "__main__.py" or _works_on_import(tree)
    ):
        return None
    nodes = list(ast.walk(tree))
    imports = [name for node in nodes for name in _imports(node)]
    options = dict(option for node in nodes for option in _options(node))
    return Script(
        path,
        _first_line(tree),
        _arguments(path, imports),
        tuple(options),
        tuple(name for name, required in options.items() if required),
        next((name for name in imports if name in _FRAMEWORKS), None),
    )


def _first_line(node: ast.Module | ast.FunctionDef) -> str:
    return (ast.get_docstring(node) or "").strip().partition("\n")[0]


def _works_on_import(tree: ast.Module) -> bool:
    """Outside any guard, it has a loop of steps, or calls `main()` or a function that has one."""

    def works(node: ast.stmt) -> bool:
        if isinstance(node, ast.With):
            return any(map(works, node.body))
        if isinstance(node, ast.For | ast.While):
            return any(called(inner) in _IN_WORKING_LOOPS for inner in ast.walk(node))
        return isinstance(node, ast.Expr | ast.Assign) and called(node.value) in starters

    starters = {*_STARTERS}
    for function in (each for each in tree.body if isinstance(each, ast.FunctionDef)):
        starters |= {function.name} if any(map(works, function.body)) else set()
    return any(map(works, tree.body))


def _is_main_guard(node: ast.stmt) -> bool:
    tested = ast.walk(node.test) if isinstance(node, ast.If) else ()
    return any(isinstance(one, ast.Constant) and one.value == "__main__" for one in tested)


def _imports(node: ast.AST) -> list[str]:
    """Top-level packages, with "." for a relative import."""
    if isinstance(node, ast.ImportFrom):
        return ["." if node.level else (node.module or "").partition(".")[0]]
    names = node.names if isinstance(node, ast.Import) else []
    return [alias.name.partition(".")[0] for alias in names]


def _options(node: ast.AST) -> Iterator[tuple[str, bool]]:
    """An option of argparse or click, and whether it must be given."""
    if not isinstance(node, ast.Call) or called(node) not in ("add_argument", "option", "argument"):
        return
    names = [a.value for a in node.args if isinstance(a, ast.Constant) and isinstance(a.value, str)]
    given = {keyword.arg: getattr(keyword.value, "value", None) for keyword in node.keywords}
    if flags := [name for name in names if name.startswith("-")]:
        yield max(flags, key=len), given.get("required") is True
    elif names:
        yield names[0].upper(), "default" not in given and given.get("nargs") not in ("?", "*")


def _arguments(path: Path, imports: list[str]) -> tuple[str, ...]:
    """A file that imports from its own package has to be started as a module."""
    parts = path.with_suffix("").parts
    parts = parts[1:] if parts[0] == "src" else parts
    in_package = len(parts) > 1 and ("." in imports or parts[0] in imports)
    if in_package and all(map(str.isidentifier, parts)):
        return "-m", ".".join(parts).removesuffix(".__main__")
    return (as_argument(str(path)),)


def as_argument(file: str) -> str:
    """So that it is taken neither for an option nor for a home folder."""
    return f"./{file}" if file.startswith(("-", "~")) else file


def users_python() -> str:
    """What the user would type: the active environment's Python, else this folder's own."""
    active = os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_DEFAULT_ENV", "base") != "base"
    own = () if active else (".venv/bin/python", "venv/bin/python")
    return next(filter(shutil.which, (*own, "python", "python3")), "python")


@dataclass(frozen=True)
class Function:
    target: str
    signature: str
    summary: str
    sizes: dict[str, str]  # a guess at the size, then "" for each other value that it must have
    unclear: tuple[str, ...]  # parameters that may want an array or a model, not a number
    runs_file: bool  # importing it does the work of a script

    @property
    def rank(self) -> tuple[bool, bool, bool]:
        """Lowest for those that are ready to sweep."""
        return bool(self.unclear), self.runs_file, not all(self.sizes.values())


def _functions_of(path: Path, tree: ast.Module) -> Iterator[Function]:
    runs_file = _works_on_import(tree)
    latest = {node.name: node for node in tree.body if isinstance(node, ast.FunctionDef)}
    for node in filter(_is_plain, latest.values()):
        parameters = _parameters(node.args)
        needed = [one for one, default in parameters if default is None]
        if not parameters or any(_type(one) not in (None, *_SCALARS) for one in needed):
            continue  # it takes nothing, or an object, which --set cannot give
        inner = list(_own_nodes(node))
        counts = _used_as_sizes(inner)
        # One that must be given is a likelier size than one with a default.
        ordered = sorted(parameters, key=lambda pair: pair[1] is not None)
        sized = [one.arg for one, default in ordered if _is_size(one, default, counts)]
        others = [one for one in needed if one.arg not in sized and _type(one) not in _SCALARS]
        yields = any(isinstance(one, ast.Yield | ast.YieldFrom) for one in inner)
        if yields or not (sized or others):
            continue
        sizes = {name: FIRST_BATCHES if _is_batch(name) else FIRST_SIZES for name in sized[:1]}
        yield Function(
            f"{path}:{node.name}",
            f"{node.name}({', '.join(one.arg for one, _ in parameters)})",
            _first_line(node),
            sizes | {one.arg: "" for one in needed if one.arg not in sizes},
            tuple(one.arg for one in others),
            runs_file,
        )


def _is_plain(node: ast.FunctionDef) -> bool:
    """It is public, takes keywords, and is still a function once it is decorated."""
    decorators = {called(one) or _name(one) for one in node.decorator_list}
    by_position = len(node.args.posonlyargs) > max(len(node.args.defaults) - len(node.args.args), 0)
    hidden = node.name.startswith("_") or decorators & _NOT_PLAIN_CALLS
    return not (hidden or by_position)


def _own_nodes(function: ast.FunctionDef) -> Iterator[ast.AST]:
    """Not those of the functions inside it."""
    waiting: list[ast.AST] = [*function.body]
    while waiting:
        yield (node := waiting.pop())
        if not isinstance(node, ast.FunctionDef):
            waiting += ast.iter_child_nodes(node)


def _parameters(arguments: ast.arguments) -> list[tuple[ast.arg, ast.expr | None]]:
    """Those that can be given by name, each with its default."""
    count = len(arguments.args)
    padded: list[ast.expr | None] = [*[None] * count, *arguments.defaults]
    defaults = [*padded[len(padded) - count :], *arguments.kw_defaults]
    return list(zip([*arguments.args, *arguments.kwonlyargs], defaults, strict=True))


def _used_as_sizes(nodes: list[ast.AST]) -> set[str]:
    """The names in calls such as `range(n)` and `zeros((batch, 64))`."""
    return {
        one.id
        for call in nodes
        if isinstance(call, ast.Call) and called(call) in _TAKES_SIZES
        for argument in call.args
        for one in (argument.elts if isinstance(argument, ast.Tuple) else [argument])
        if isinstance(one, ast.Name)
    }


def _is_size(parameter: ast.arg, default: ast.expr | None, counts: set[str]) -> bool:
    name, kind = parameter.arg, _type(parameter)
    if name in counts or (_SIZE_NAME.fullmatch(name) and kind in (None, "int")):
        return True
    whole = kind == "int" or (isinstance(default, ast.Constant) and type(default.value) is int)
    return whole and (_is_batch(name) or (default is None and name != "seed"))


def _is_batch(name: str) -> bool:
    return name == "bs" or "batch" in name


def _type(parameter: ast.arg) -> str | None:
    """Of `int | None`, the first."""
    annotation = parameter.annotation and ast.unparse(parameter.annotation)
    return (
        annotation.strip("'").removeprefix("Optional[").removesuffix("]").partition(" |")[0]
        if annotation
        else None
    )


def _name(node: ast.expr) -> str | None:
    return getattr(node, "attr", None) or getattr(node, "id", None)


Found = Entry | Script | Function


class FolderSearch:
    """A walk through the working folder, nearest files first, within limits of time and size.
    `found` grows while `run` works, so another thread can take it if a disk hangs."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.found: list[Found] = []
        self.complete = False
        self._clock, self._deadline = clock, clock() + SECONDS
        self._skipped_names = False

    def run(self) -> None:
        for path in self._files():
            if self._late():
                return
            found = found_in(path)
            if any(fnmatch(path.name, pattern) for pattern in _NOT_WORKLOADS):
                found = [one for one in found if isinstance(one, Entry)]
            self.found += found
        self.complete = not (self._skipped_names or self._late())

    def _late(self) -> bool:
        return self._clock() > self._deadline

    def _files(self) -> Iterator[Path]:
        folders = deque([Path()])
        while folders and not self._late():
            folder = folders.popleft()
            entries = self._entries(folder)
            if folder.parts and any(entry.name in _ENVIRONMENT_MARKS for entry in entries):
                continue
            for entry in entries:
                if entry.name.startswith(".") or not _is_text(entry.name):
                    continue
                if entry.name.endswith(".py"):
                    yield folder / entry.name
                elif len(folder.parts) < DEPTH and _is_own_folder(entry):
                    folders.append(folder / entry.name)

    def _entries(self, folder: Path) -> list[os.DirEntry[str]]:
        most = MOST_NAMES_BELOW if folder.parts else MOST_NAMES
        try:
            with os.scandir(folder) as listing:
                entries = list(islice(listing, most))
        except OSError:
            return []
        if len(entries) == most:
            self._skipped_names |= not folder.parts or any(e.name.endswith(".py") for e in entries)
        return sorted(entries, key=lambda entry: entry.name)


def _is_own_folder(entry: os.DirEntry[str]) -> bool:
    """Links are not followed: they lead to data sets, other disks and loops."""
    with contextlib.suppress(OSError):
        return entry.name not in _NOT_OWN_FOLDERS and entry.is_dir(follow_symlinks=False)
    return False


def _is_text(name: str) -> bool:
    """A name that is not UTF-8 could not be saved in a session."""
    return name == name.encode(errors="replace").decode()


def found_in(path: Path) -> list[Found]:
    """A file's studies, or else itself as a script, and its functions."""
    try:
        if not path.is_file() or path.stat().st_size >= MAX_FILE:  # reading a pipe would hang
            return []
        source = path.read_bytes()
        if may_declare_study(source) and (studies := studies_of(path, source)):
            return [*studies]
        if len(source) > MOST_BYTES:
            return []
        tree = parse_quietly(source)
        return [*filter(None, [_script_of(path, tree)]), *_functions_of(path, tree)]
    except (OSError, *UNPARSABLE):
        return []
