"""Finds the lines that hand a jitted call's result to NumPy, and so wait for it.

On a CPU, NumPy reads a JAX array through the buffer protocol, where no hook and no trace sees it.
To wrap NumPy would break a script that pickles or compiles its functions, so the source is read.
"""

import ast
import functools
from collections.abc import Iterator

from ..probe.inspectors.user_code import Stack
from .statements import (
    TextOf,
    called,
    calls_at,
    downstream,
    name_of,
    parsed,
    scope_at,
    statements_of,
)

_OF_SHAPE = {"shape", "ndim", "size", "dtype"}  # known before the result is
_KEEPS = {"append", "extend", "print", "float", "int"}  # given a result, and no jitted function


def waits_in_numpy(stack: Stack, launch: Stack, text_of: TextOf) -> bool:
    """Whether the innermost line of `stack` waits for the call that was made at `launch`."""
    source, line = (text_of(stack[-1][0]) or "", stack[-1][1]) if stack else ("", 0)
    if not (calls := [each for each in calls_at(source, line) if _runs_numpy(each, source)]):
        return False
    if stack == launch[: len(stack)]:
        return any(_holds_the_launch(each, calls_at(source, line), source) for each in calls)
    ways = enumerate(zip(stack, launch, strict=False))
    level = next((at for at, (own, other) in ways if own != other), None)
    if level is None:
        return False
    (file, here, _), there = stack[level], launch[level][1]
    every = list(statements_of(scope_at(text_of(file) or "", here).body))
    using = downstream([one for one in every if there in one.lines], every)
    if level < len(stack) - 1:  # in a function that is given the result, under some other name
        return any(here in one.lines for one in using)
    made = {name for one in using for name in one.writes}
    return any(name_of(node) in made for each in calls for node in _values_in(each))


@functools.lru_cache(maxsize=32)
def _numpy_names(source: str) -> set[str]:
    names = set[str]()
    for node in ast.walk(parsed(source)):
        if isinstance(node, ast.Import):
            names.update(each.asname or each.name for each in node.names if each.name == "numpy")
        elif isinstance(node, ast.ImportFrom) and node.module == "numpy":
            names.update(each.asname or each.name for each in node.names)
    return names


def _runs_numpy(call: ast.Call, source: str) -> bool:
    """As in `np.asarray(loss)` and `tree.map(np.asarray, metrics)`."""
    functions = call.func, *call.args[: called(call).endswith("map")]
    roots = (getattr(each, "value", each) for each in functions)
    return any(isinstance(each, ast.Name) and each.id in _numpy_names(source) for each in roots)


def _holds_the_launch(call: ast.Call, on_its_line: list[ast.Call], source: str) -> bool:
    """As in `losses.append(np.asarray(step(x)))`, and not in `step(np.asarray(next(rows)))`."""
    inner = [each for each in ast.walk(call) if isinstance(each, ast.Call)]
    outer = (each for each in on_its_line if each not in inner)
    return len(inner) > 1 and all(called(e) in _KEEPS or _runs_numpy(e, source) for e in outer)


def _values_in(node: ast.AST) -> Iterator[ast.AST]:
    is_length = isinstance(node, ast.Call) and called(node) == "len"
    if not (is_length or getattr(node, "attr", None) in _OF_SHAPE):
        yield node
        for child in ast.iter_child_nodes(node):
            yield from _values_in(child)
