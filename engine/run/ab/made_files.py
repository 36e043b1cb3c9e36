"""Files outside git that both sides of `ab` read, though each side's code may make its own.

A table that B's code has cached gives A the work of B. Data looks just the same to a reader, so a
file is first looked for in the source. If the code may have written it, both sides are run once
without it, and what they make in its place is compared.
"""

import ast
import filecmp
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path

from ...errors import InputError
from .evidence import Evidence, text_of
from .revision import RECIPE, is_source

# Runs a side without these files. Gives whether it worked, and where those are that it made.
Experiment = Callable[[str, Collection[Path]], tuple[bool, dict[Path, Path]]]

LARGEST = 256 << 20  # bytes of the files that an experiment may have the code make again
MOST_KINDS = 4  # of files, that are hidden one at a time

_WRITES = re.compile(
    r"""["'][wax][bt+]*["']|\b(save|dump|write|tofile|to_[a-z]+\(|urlretrieve|copy(file|2)?\()"""
    r"|\.(save|dump|write)|cache|Cache|Memory\(|shelve|sqlite|subprocess|system\("
)
_READERS = re.compile(
    r"(read|load|from_|is_?file|is_?dir|exists|getsize|listdir|glob|print|ImageFolder).*"
    r"|fromfile|safe_open"
)
_OPENERS = ("open", "memmap", "File", "open_memmap")
_PATH_MAKERS = re.compile(
    r"join|joinpath|Path|str|fspath|(abs|real|norm)path|expanduser|resolve|format|with_\w+"
)


class MadeFiles:
    def __init__(self, evidence: Evidence, argv: Sequence[str]) -> None:
        self._evidence, self._changes = evidence, evidence.changes
        self._used = evidence.used()
        files = {*evidence.sources(), *(self._changes.old / each for each in self._used)}
        self._texts = {file: text for file in files if (text := text_of(file))}
        self._settings = " ".join([*argv, *(t for f, t in self._texts.items() if not is_source(f))])

    def check(self, run_without: Experiment) -> Iterator[str]:
        """Raises InputError for a file that would hide a change. Gives remarks."""
        files = sorted(self._evidence.shared_files()) if self._changes.changed else []
        self._check_makers(files)
        if not (self._used & self._changes.changed or self._evidence.starts_programs()):
            return
        code = [text for file, text in self._texts.items() if is_source(file)]
        if not (files and any(map(_WRITES.search, code))):
            return
        paths = _Paths(text for file, text in self._texts.items() if file.suffix == ".py")
        kinds: dict[object, list[Path]] = defaultdict(list)
        for file in (each for each in files if self._may_be_made(each, paths)):
            kinds[file.parent, file.suffix].append(file)
        small = [e for e in kinds.values() if sum(file.stat().st_size for file in e) <= LARGEST]
        for large in (each for each in kinds.values() if each not in small):
            yield (
                f"Both sides read {self._name(large[0])}. If the code that differs made it, move "
                "it away, so that each side makes its own."
            )
        # Without an input, the code may fail before it comes to what it caches.
        every = [file for each in small for file in each]
        if every and not self._try(every, run_without) and len(every) > 1:
            for hidden in (small if len(every) > MOST_KINDS else [[e] for e in every])[:MOST_KINDS]:
                if hidden != every:
                    self._try(hidden, run_without)

    def _check_makers(self, files: Sequence[Path]) -> None:
        """A changed script that neither side ran may have prepared one of these files."""
        changes = self._changes
        idle = sorted(each for each in changes.changed - self._used if not _is_test(each))
        recipes = [text_of(changes.tree / e) for e in changes.versioned if RECIPE.search(e.name)]
        for place in idle if files else ():
            both = (text_of(top / place) for top in (changes.tree, changes.old))
            text = "\n".join(both) if is_source(place) else ""
            writes = place.suffix != ".py" or _WRITES.search(text)
            for file in files:
                named = _word(file.name).search
                by_recipe = any(_in_one_rule(each, place.name, file.name) for each in recipes)
                if (writes and named(text)) or by_recipe or _is_template(place, file):
                    raise InputError(
                        f"both sides would read {self._name(file)}, which may have been made from "
                        f"{place}, and that differs: have the study make it"
                    )

    def _may_be_made(self, file: Path, paths: "_Paths") -> bool:
        """By the most telling of its names that the code or its settings mention."""
        place = self._changes.place(file)
        folders = [*place.parent.parts[::-1]] if place else [*file.parent.parts[:0:-1][:2]]
        stem = re.split(r"[-_.]?\d|\.(?<!^\.)", file.name)[0]
        scripts = [text for each, text in self._texts.items() if each.suffix != ".py"]
        for name in filter(None, dict.fromkeys([file.name, file.stem, stem, *folders])):
            word = _word(name)
            if any(map(word.search, [self._settings, *scripts])):
                return True
            if mentions := paths.mentions(word):
                return not all(map(paths.is_only_read, mentions))
        return False

    def _try(self, hidden: list[Path], run_without: Experiment) -> bool:
        """Says whether the code works without these files."""
        works, of_b = run_without("B", hidden)
        if works or of_b:
            _, of_a = run_without("A", hidden)
            for file in hidden:
                if not filecmp.cmp(of_a.get(file, file), of_b.get(file, file), shallow=False):
                    raise InputError(
                        f"both sides would read {self._name(file)}, though their code makes it "
                        "differently: move it away, so that each makes its own"
                    )
        return works

    def _name(self, file: Path) -> Path:
        return self._changes.place(file) or file


class _Paths:
    """Follows a text in Python source through the paths that are built from it. A name stands for
    all variables and attributes that have it, in any of the files."""

    def __init__(self, sources: Iterable[str]) -> None:
        self._parents: dict[ast.AST, ast.AST] = {}
        self._reads: dict[str, list[ast.AST]] = defaultdict(list)  # by name
        self._texts: list[tuple[str, ast.AST]] = []
        for source in sources:
            try:
                nodes = list(ast.walk(ast.parse(source)))
            except (SyntaxError, ValueError, RecursionError):  # it is for a newer Python
                self._texts.append((source, ast.Pass()))
                continue
            self._parents |= {child: e for e in nodes for child in ast.iter_child_nodes(e)}
            for node in nodes:
                if isinstance(node, ast.Constant) and isinstance(node.value, str):
                    self._texts.append((node.value, node))
                elif isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load):
                    self._reads[_last_name(node)].append(node)

    def mentions(self, word: re.Pattern[str]) -> list[ast.AST]:
        found = (node for text, node in self._texts if word.search(text))
        return [node for node in found if not isinstance(self._parents.get(node), ast.Expr)]

    def is_only_read(self, start: ast.AST) -> bool:
        """False as soon as it goes anywhere that is not known to leave the file alone."""
        waiting, followed = [start], set[str]()
        while waiting:
            match self._parents.get(waiting.pop()):
                case ast.Assign(targets=[target]) | ast.AnnAssign(target=target) if (
                    name := _last_name(target)
                ):
                    waiting += [] if name in followed else self._reads[name]
                    followed.add(name)
                case ast.Call() as call if _PATH_MAKERS.fullmatch(_last_name(call.func)):
                    waiting.append(call)
                case ast.Call() as call if _only_reads(call):
                    pass
                case ast.BinOp() | ast.JoinedStr() | ast.FormattedValue() | ast.IfExp() as parent:
                    waiting.append(parent)
                case ast.Attribute() | ast.keyword() as parent:
                    waiting.append(parent)
                case _:
                    return False
        return True


def _only_reads(call: ast.Call) -> bool:
    name = _last_name(call.func)
    if name not in _OPENERS:
        # A function of the user's, such as `load_table`, may make what it does not find.
        theirs = isinstance(call.func, ast.Attribute) and "cache" not in ast.unparse(call).lower()
        known = name.startswith(("read_", "from_")) or "_" not in name.removeprefix("is_")
        return name == "print" or bool(theirs and known and _READERS.fullmatch(name))
    given = [each.value for each in call.keywords if each.arg == "mode"]
    given += [each for each in call.args[:1] if _is_mode(each)] + call.args[1:2] * (name == "open")
    given += [each for each in call.args[1:] if _is_mode(each)]
    modes = [each.value if isinstance(each, ast.Constant) else None for each in given]
    return all(mode in ("r", "rb", "rt") for mode in modes) and bool(modes or name == "open")


def _is_mode(node: ast.AST) -> bool:
    return isinstance(node, ast.Constant) and bool(re.fullmatch("[rwaxbt+]{1,3}", str(node.value)))


def _last_name(node: ast.AST) -> str:
    return node.id if isinstance(node, ast.Name) else getattr(node, "attr", "")


def _word(name: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])")


def _in_one_rule(recipe: str, source: str, product: str) -> bool:
    """A rule is a line, with the indented ones after it."""
    rules = re.split(r"\n(?=\S)", recipe) if source in recipe and product in recipe else ()
    return any(_word(source).search(each) and _word(product).search(each) for each in rules)


def _is_template(place: Path, file: Path) -> bool:
    """As config.py.in is for config.py, and model.proto for model_pb2.py."""
    by_protoc = place.suffix == ".proto" and file.name.startswith(f"{place.stem}_pb2")
    return by_protoc or (place.stem == file.name and place.suffix in (".in", ".j2", ".tmpl"))


def _is_test(place: Path) -> bool:
    return place.name.startswith(("test_", "conftest.")) or "tests" in place.parts
