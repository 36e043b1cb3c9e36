"""Reads from the user's source what a line calls, and which names it reads and writes."""

import ast
import functools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

TextOf = Callable[[str], str | None]  # of one of the user's files
Scope = ast.Module | ast.FunctionDef | ast.AsyncFunctionDef
_CLOCKS = {"time", "monotonic", "perf_counter", "process_time", "thread_time", "now"}
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


@dataclass(frozen=True)
class Statement:
    """Of a compound statement, only its first part."""

    lines: range
    reads: frozenset[str]
    writes: frozenset[str]


@functools.lru_cache(maxsize=32)
def parsed(source: str) -> ast.Module:
    try:
        return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):  # such as that of a later Python
        return ast.Module([], [])


@functools.lru_cache(maxsize=1024)
def scope_at(source: str, line: int) -> Scope:
    scope: Scope = parsed(source)
    nodes: list[ast.AST] = [scope]
    for node in nodes:
        scope = node if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) else scope
        for child in ast.iter_child_nodes(node):
            if getattr(child, "lineno", 0) <= line <= getattr(child, "end_lineno", line):
                nodes.append(child)
    return scope


def statements_of(body: Iterable[ast.AST]) -> Iterator[Statement]:
    inner = ast.stmt | ast.ExceptHandler | ast.match_case
    for node in (each for each in body if not isinstance(each, _DEFINITIONS)):
        children = list(ast.iter_child_nodes(node))
        own = [part for each in children if not isinstance(each, inner) for part in ast.walk(each)]
        parts = [each for each in own if isinstance(each, ast.expr)]
        if parts:
            lines = range(min(n.lineno for n in parts), max(n.end_lineno or 0 for n in parts) + 1)
            yield Statement(lines, _names(parts, ast.Load), _names(parts, ast.Store))
        yield from statements_of(each for each in children if isinstance(each, inner))


def downstream(first: list[Statement], every: list[Statement]) -> list[Statement]:
    """With the statements that use what they make, directly or not."""
    found = list(first)
    made = {name for one in found for name in one.writes}
    while later := [one for one in every if one.reads & made and one not in found]:
        found += later
        made.update(*(one.writes for one in later))
    return found


def _names(parts: list[ast.expr], use: type[ast.expr_context]) -> frozenset[str]:
    used = (each for each in parts if isinstance(getattr(each, "ctx", None), use))
    return frozenset(filter(None, map(name_of, used)))


def name_of(node: ast.AST) -> str | None:
    """An item stands for its container, and an attribute of `self` for itself."""
    if isinstance(node, ast.Subscript):
        return name_of(node.value)
    if isinstance(node, ast.Attribute) and getattr(node.value, "id", None) == "self":
        return f"self.{node.attr}"
    return node.id if isinstance(node, ast.Name) and node.id != "self" else None


@functools.lru_cache(maxsize=1024)
def calls_at(source: str, line: int) -> list[ast.Call]:
    nodes = ast.walk(scope_at(source, line))
    return [node for node in nodes if isinstance(node, ast.Call) and node.lineno == line]


def is_in_timed_loop(source: str, line: int) -> bool:
    """Whether the innermost loop around the line goes on until a clock reads some time."""
    loops = (ast.While, ast.For, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
    nodes = (node for node in ast.walk(scope_at(source, line)) if isinstance(node, loops))
    around = [node for node in nodes if node.lineno <= line <= (node.end_lineno or 0)]
    if not (around and isinstance(loop := around[-1], ast.While)):
        return False
    calls = (node for node in ast.walk(loop.test) if isinstance(node, ast.Call))
    return any(called(call).removesuffix("_ns") in _CLOCKS for call in calls)


def called(call: ast.Call) -> str:
    """The function's last name."""
    return str(getattr(call.func, "attr", None) or getattr(call.func, "id", ""))
