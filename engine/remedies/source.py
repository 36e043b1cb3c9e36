"""Finds things in one of the user's files, and makes small edits to it in its own style.

An edit refers to the file as it was read, so the edits of several remedies can be made together.
"""

import ast
import io
import re
import tokenize
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal, TypeVar

from .patch import lines_of

NodeT = TypeVar("NodeT", bound=ast.AST)
Position = tuple[int, int]  # a line, from 1, and a column in bytes
Located = ast.expr | ast.stmt | ast.keyword
LOOPS = (ast.For, ast.While)
SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_BOM = "\ufeff"


class Skip(Exception):
    """Why a remedy is not tried, as a phrase."""


@dataclass(frozen=True, order=True)
class Edit:
    """`replace` is within lines. `before` adds some, and `wrap` indents some under a header."""

    file: str
    how: Literal["replace", "before", "wrap"]
    start: Position
    end: Position
    text: str


def called(node: ast.AST) -> str:
    """The last name of the function that it calls, if it is a call."""
    function = node.func if isinstance(node, ast.Call) else None
    return str(getattr(function, "attr", None) or getattr(function, "id", ""))


def keyword_of(call: ast.Call, name: str) -> ast.expr | None:
    return next((each.value for each in call.keywords if each.arg == name), None)


def names_in(node: ast.AST, use: type[ast.expr_context]) -> set[str]:
    """Those that it reads (ast.Load) or binds (ast.Store)."""
    every = list(ast.walk(node))
    found = {one.id for one in every if isinstance(one, ast.Name) and isinstance(one.ctx, use)}
    if use is ast.Store:
        found |= {one.arg for one in every if isinstance(one, ast.arg)}
        found |= {one.name for one in every if isinstance(one, ast.FunctionDef)}
    return found


def _start(node: Located) -> Position:
    return node.lineno, node.col_offset


def _end(node: Located) -> Position:
    return node.end_lineno or node.lineno, node.end_col_offset or 0


def first_line(statement: ast.stmt) -> int:
    """That of its first decorator, if it has any."""
    return min(each.lineno for each in (statement, *getattr(statement, "decorator_list", ())))


class Source:
    def __init__(self, file: str) -> None:
        self.file, self.name = file, Path(file).name
        try:
            self.text = Path(file).read_bytes().decode()
            self._code = self.text.removeprefix(_BOM)
            self.tree = ast.parse(self._code)
        except (OSError, ValueError, SyntaxError) as error:
            raise Skip(f"{self.name} cannot be read as Python in UTF-8 ({error})") from None
        self.lines, self._nodes = lines_of(self._code), list(ast.walk(self.tree))
        self._parents = {child: one for one in self._nodes for child in ast.iter_child_nodes(one)}

    # Finding

    def every(self, kind: type[NodeT]) -> list[NodeT]:
        return [each for each in self._nodes if isinstance(each, kind)]

    def calls(self, *names: str) -> list[ast.Call]:
        return [each for each in self.every(ast.Call) if called(each) in names]

    def full_name(self, call: ast.Call) -> str:
        """Such as `gc.collect`, however the file imports it. Empty for what it does not import."""
        first, dot, rest = ast.unparse(call.func).partition(".")
        return self._imported[first] + dot + rest if first in self._imported else ""

    def call_at(self, line: int, name: str) -> ast.Call:
        own = set(ast.walk(self.statement_at(line)))
        found = [c for c in self.calls(name) if c in own and c.lineno <= line <= _end(c)[0]]
        if len(found) != 1:
            raise Skip(f"{self.name}:{line} has no one call of {name} to edit")
        return found[0]

    def statement_at(self, line: int) -> ast.stmt:
        """The innermost."""
        found = [one for one in self.every(ast.stmt) if first_line(one) <= line <= _end(one)[0]]
        if not found:
            raise Skip(f"{self.name} has changed since the trial began")
        return found[-1]

    def parent(self, node: ast.AST) -> ast.AST | None:
        return self._parents.get(node)

    def around(self, node: ast.AST) -> Iterator[ast.AST]:
        """What holds it, innermost first."""
        while outer := self._parents.get(node):
            yield (node := outer)

    def scope(self, node: ast.AST) -> ast.AST:
        return next((each for each in self.around(node) if isinstance(each, SCOPES)), self.tree)

    def loops(self, node: ast.AST) -> list[ast.For | ast.While]:
        """That hold it within its function, outermost first."""
        scope, outer = self.scope(node), [node, *self.around(node)]
        return [each for each in outer[: outer.index(scope, 1)] if isinstance(each, LOOPS)][::-1]

    def block(self, statement: ast.stmt) -> list[ast.stmt]:
        """It and the statements beside it."""
        fields = ast.iter_fields(self._parents[statement])
        return next(each for _, each in fields if isinstance(each, list) and statement in each)

    def text_of(self, node: Located) -> str:
        return ast.get_source_segment(self._code, node) or ""

    # Editing

    def replace(self, node: Located, text: str) -> list[Edit]:
        """`{}` in the text stands for the node's own."""
        if "{}" not in text:
            return [self._within(_start(node), _end(node), text)]
        before, after = text.split("{}")
        ends = (_start(node), before), (_end(node), after)
        return [self._within(at, at, each) for at, each in ends if each]

    def set_keyword(self, call: ast.Call, name: str, value: object, place: int = 99) -> list[Edit]:
        """`place` is where the argument would be without its name."""
        if given := keyword_of(call, name) or next(iter(call.args[place:]), None):
            return self.replace(given, str(value))
        spread = [each.value for each in call.keywords if each.arg is None]
        if spread and re.search(rf"\b{name}\b", self._code):  # it may be among those
            return self.replace(spread[-1], f'{{**{{}}, "{name}": {value}}}')
        tokens = [each for each in self._tokens if each[0] <= _end(call)]
        (last, sign), (closing, _) = tokens[-2:]
        if sign == "," and closing[0] > last[0]:
            line = self._styled(f"{self._indent(last[0])}{name}={value},")
            return [Edit(self.file, "before", (closing[0], 0), last, line)]
        space = {",": " ", "(": ""}.get(sign, ", ")
        return [self._within(last, last, f"{space}{name}={value}")]

    def before(self, statement: ast.stmt, text: str) -> list[Edit]:
        """Lines of the text are indented by tabs."""
        self._check_alone(statement)
        line, indent = first_line(statement), self._indent(statement.lineno)
        while line > 1 and self.lines[line - 2].startswith(f"{indent}#") and text[0] != "@":
            line -= 1  # its comment stays with it
        line = max(line, 2) if self._code.startswith("#!") else line
        return [Edit(self.file, "before", (line, 0), _start(statement), self._block(indent, text))]

    def at_end(self, text: str) -> list[Edit]:
        return [Edit(self.file, "before", (len(self.lines) + 1, 0), (0, 0), self._block("", text))]

    def wrap(self, statements: Sequence[ast.stmt], header: str) -> list[Edit]:
        self._check_alone(statements[0])
        text = self._block(self._indent(statements[0].lineno), header)
        return [Edit(self.file, "wrap", (first_line(statements[0]), 0), _end(statements[-1]), text)]

    def remove(self, statement: ast.stmt) -> list[Edit]:
        block, (last, end) = self.block(statement), _end(statement)
        rest = self.lines[last - 1].encode()[end:].strip()
        alone = self._is_first(statement) and rest[:1] in b"#"
        if not alone or (statement is block[-1] and all(type(e) is ast.Expr for e in block)):
            return self.replace(statement, "pass")
        whole = last, len(self.lines[last - 1].encode())
        return [self._within((first_line(statement), 0), whole, "")]

    def module(self, name: str, used_at: ast.stmt | ast.expr) -> tuple[str, list[Edit]]:
        """What the file calls that module, with an import of it if it has none."""
        imports = [e for e in self.tree.body if isinstance(e, ast.Import | ast.ImportFrom)]
        imports = [each for each in imports if each.lineno < used_at.lineno]
        scopes = (one for one in self.around(used_at) if isinstance(one, ast.FunctionDef))
        local = (each for one in scopes for each in one.body if each.lineno < used_at.lineno)
        for each in (*imports, *local):
            for alias in each.names if isinstance(each, ast.Import) else ():
                if alias.name == name or (not alias.asname and alias.name.startswith(f"{name}.")):
                    return alias.asname or name, []
        if not imports:
            first = self.tree.body[ast.get_docstring(self.tree) is not None]
            return name, self.before(first, f"import {name}")
        return name, [
            Edit(self.file, "before", (_end(imports[-1])[0] + 1, 0), (0, 0), f"import {name}")
        ]

    def _within(self, start: Position, end: Position, text: str) -> Edit:
        return Edit(self.file, "replace", start, end, self._styled(text))

    def _block(self, indent: str, text: str) -> str:
        lines = self._styled(text).replace("\t", self._unit).split("\n")
        return "\n".join(indent * bool(line) + line for line in lines)

    def _styled(self, text: str) -> str:
        single = self._code.count("'") > 2 * self._code.replace('"""', "").count('"')
        return text.replace('"', "'") if single and "'" not in text else text

    def _indent(self, line: int) -> str:
        text = self.lines[line - 1]
        return text[: len(text) - len(text.lstrip(" \t"))]

    def _is_first(self, statement: ast.stmt) -> bool:
        return statement.col_offset == len(self._indent(statement.lineno))

    def _check_alone(self, statement: ast.stmt) -> None:
        if not self._is_first(statement) or self.text_of(statement).startswith("elif"):
            raise Skip(f"{self.name}:{statement.lineno} holds more than one statement")

    @cached_property
    def _imported(self) -> dict[str, str]:
        """What each imported name stands for."""
        found = {}
        imports: list[ast.Import | ast.ImportFrom] = [*self.every(ast.Import)]
        for each in imports + self.every(ast.ImportFrom):
            package = f"{each.module}." if isinstance(each, ast.ImportFrom) else ""
            for alias in each.names:
                name = alias.asname or alias.name.partition(".")[0]
                found[name] = package + (alias.name if alias.asname else name)
        return found

    @cached_property
    def _unit(self) -> str:
        indents = (self._indent(each.lineno) for each in self.every(ast.stmt))
        return next(filter(None, indents), "    ")

    @cached_property
    def _tokens(self) -> list[tuple[Position, str]]:
        """Where each ends."""
        tokens = tokenize.generate_tokens(io.StringIO(self._code, newline=None).readline)
        return [
            ((line, len(self.lines[line - 1][:column].encode())), each.string)
            for each in tokens
            if each.string.strip() and each.type != tokenize.COMMENT
            for line, column in [each.end]
        ]

    # The result

    def edited(self, edits: Collection[Edit]) -> str:
        ending = "\r\n" if self.lines[0].endswith("\r\n") else "\n"
        lines = [*self._replaced(each for each in edits if each.how == "replace"), ""]
        wraps = sorted((e for e in edits if e.how == "wrap"), key=lambda e: (-e.end[0], e.text))
        added = sorted(each for each in edits if each.how == "before")
        texts = (one for one in self._nodes if isinstance(one, ast.Constant | ast.JoinedStr))
        quoted = {n for one in texts for n in range(one.lineno + 1, _end(one)[0] + 1)}
        result = ""
        for number, line in enumerate(lines, 1):
            depth = sum(each.start[0] < number <= each.end[0] for each in wraps)
            for each in (each for each in (*added, *wraps) if each.start[0] == number):
                result += ending * (result[-1:] not in "\n")
                for text in each.text.split("\n"):
                    result += self._unit * depth * bool(text) + text + ending
                depth += each.how == "wrap"
            result += self._unit * depth * bool(line.strip() and number not in quoted) + line
        try:
            ast.parse(result)
        except SyntaxError as error:
            raise Skip(f"its edit does not fit {self.name}:{error.lineno}") from None
        return _BOM * self.text.startswith(_BOM) + result

    def _replaced(self, edits: Iterable[Edit]) -> list[str]:
        """What replaces several lines goes into the first, so that all keep their places."""
        lines = [each.encode() for each in self.lines]
        for each in sorted(edits, reverse=True):
            (first, start), (last, end) = each.start, each.end
            merged = lines[first - 1][:start] + each.text.encode() + lines[last - 1][end:]
            lines[first - 1 : last] = [merged, *[b""] * (last - first)]
        return [each.decode() for each in lines]
