"""Gives roles to the lines of a step that no hook times, from its inspection.

A line is forward if it runs in a module, or gives rise to backward work. It is data if it makes
what the model is given, from nothing that the model has made. That is read from the source.
"""

import ast
import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from ...session.parts import WHOLE, Dissection
from ...session.steps import SourceLine, SpanOrigin

Shares = defaultdict[SourceLine, float]
Stack = tuple[SourceLine, ...]
_Scope = ast.Module | ast.FunctionDef | ast.AsyncFunctionDef
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


@dataclass
class Roles:
    """Shares of a step. All but `model` are outside every span."""

    model: float = 0.0  # in the model, on the lines where the hooks have timed a call of it
    forward: float = 0.0
    data: Shares = field(default_factory=lambda: defaultdict(float))  # by the line that asks for it
    rest: Shares = field(default_factory=lambda: defaultdict(float))
    eager: Shares = field(default_factory=lambda: defaultdict(float))  # of the rest, with operators


@dataclass(frozen=True)
class _Statement:
    """Of a compound statement, only its first part."""

    lines: range
    reads: frozenset[str]
    writes: frozenset[str]


def roles_of(
    dissections: Sequence[Dissection],
    origins: Sequence[SpanOrigin],
    sources: Mapping[str, str],
    jitted: bool,
) -> Roles:
    roles, whole = Roles(), [one for one in dissections if one.pieces]
    timed = {each.lines: each.work for each in sorted(origins, key=lambda e: e.work == "model")}
    steps = sum(len(one.pieces[0].shares) for one in whole)
    left: list[tuple[Stack, float, bool]] = []  # with whether it is an operator's time
    working = {lines for lines, work in timed.items() if work == "model"}
    # The compiled code of an optimiser looks like a module.
    updating = {each.lines for each in origins if each.work == "update"}
    for one in whole if timed else ():
        stacks: list[Stack] = []
        for site in one.sites:
            callers = () if site.caller is None else stacks[site.caller]
            stacks.append((*callers, (site.file, site.line)))
        spans = [_span_of(stack, timed) for stack in stacks]
        differentiated = {piece.site for piece in one.pieces if piece.backward}
        for piece in one.pieces:
            if piece.ran_at is None:
                continue
            stack, span = stacks[piece.ran_at], spans[piece.ran_at]
            share = sum(piece.shares) / WHOLE / steps
            in_model = piece.module is not None or piece.ran_at in differentiated
            if span is None and in_model and not jitted:
                roles.forward += share * (not piece.backward)
                working.add(stack)
            elif span is None:
                left.append((stack, share, piece.operator is not None))
            elif timed[span] != "model":
                continue
            elif len(stack) > len(span) and not in_model:
                if _is_argument(span[-1], stack[len(span)], sources):
                    roles.data[span[-1]] += share
            elif jitted or (piece.module is not None and not piece.backward):
                roles.model += share * (span not in updating)
    fetching = set(_fetching({line for stack in working for line in stack}, sources))
    operating = {stack[-1] for stack, _, operator in left if operator}
    for stack, share, _ in left:
        asks = next((line for line in stack if line in fetching), None)
        (roles.data if asks else roles.rest)[asks or stack[-1]] += share
    roles.eager.update({line: share for line, share in roles.rest.items() if line in operating})
    return roles


def _span_of(stack: Stack, timed: Mapping[Stack, object]) -> Stack | None:
    return next((stack[:n] for n in range(len(stack), 0, -1) if stack[:n] in timed), None)


def _fetching(working: set[SourceLine], sources: Mapping[str, str]) -> Iterator[SourceLine]:
    """The lines that make the inputs of the `working` ones, in the same functions."""
    scopes = {(file, _scope_at(sources.get(file, ""), line)) for file, line in working}
    for file, scope in scopes:
        statements = list(_statements(scope.body))
        work = [one for one in statements if any((file, at) in working for at in one.lines)]
        made = {name for one in work for name in one.writes}
        others = [one for one in statements if one not in work]
        while later := [one for one in others if one.reads & made]:
            others = [one for one in others if one not in later]
            made.update(*(one.writes for one in later))
        wanted = {name for one in work for name in one.reads}
        while earlier := [one for one in others if one.writes & wanted]:
            others = [one for one in others if one not in earlier]
            wanted.update(*(one.reads for one in earlier))
            yield from ((file, at) for one in earlier for at in one.lines)


@functools.lru_cache(maxsize=32)
def _parsed(source: str) -> ast.Module:
    try:
        return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):  # such as that of a later Python
        return ast.Module([], [])


@functools.lru_cache(maxsize=1024)
def _scope_at(source: str, line: int) -> _Scope:
    scope: _Scope = _parsed(source)
    nodes: list[ast.AST] = [scope]
    for node in nodes:
        scope = node if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) else scope
        for child in ast.iter_child_nodes(node):
            if getattr(child, "lineno", 0) <= line <= getattr(child, "end_lineno", line):
                nodes.append(child)
    return scope


def _is_argument(line: SourceLine, beneath: SourceLine, sources: Mapping[str, str]) -> bool:
    """Whether `beneath` runs for an argument, as in `model(get_batch())` or `step(next(rows))`."""
    callee = _scope_at(sources.get(beneath[0], ""), beneath[1])
    if isinstance(callee, ast.Module):
        return False
    given = [each for call in _calls(sources.get(line[0], ""), line[1]) for each in call.args]
    calls = [[node for node in ast.walk(each) if isinstance(node, ast.Call)] for each in given]
    return any(len(each) == 1 and _called(each[0]) in (callee.name, "next") for each in calls)


def _statements(body: Iterable[ast.AST]) -> Iterator[_Statement]:
    inner = ast.stmt | ast.ExceptHandler | ast.match_case
    for node in (each for each in body if not isinstance(each, _DEFINITIONS)):
        children = list(ast.iter_child_nodes(node))
        own = [part for each in children if not isinstance(each, inner) for part in ast.walk(each)]
        parts = [each for each in own if isinstance(each, ast.expr)]
        if parts:
            lines = range(min(n.lineno for n in parts), max(n.end_lineno or 0 for n in parts) + 1)
            yield _Statement(lines, _names(parts, ast.Load), _names(parts, ast.Store))
        yield from _statements(each for each in children if isinstance(each, inner))


def _names(parts: list[ast.expr], use: type[ast.expr_context]) -> frozenset[str]:
    used = (each for each in parts if isinstance(getattr(each, "ctx", None), use))
    return frozenset(filter(None, map(_name, used)))


def _name(node: ast.AST) -> str | None:
    """An item stands for its container, and an attribute of `self` for itself."""
    if isinstance(node, ast.Subscript):
        return _name(node.value)
    if isinstance(node, ast.Attribute) and getattr(node.value, "id", None) == "self":
        return f"self.{node.attr}"
    return node.id if isinstance(node, ast.Name) and node.id != "self" else None


def called_on(line: SourceLine, sources: Mapping[str, str]) -> set[str]:
    """The last names of the functions that the line calls."""
    return set(map(_called, _calls(sources.get(line[0], ""), line[1])))


@functools.lru_cache(maxsize=1024)
def _calls(source: str, line: int) -> list[ast.Call]:
    nodes = ast.walk(_scope_at(source, line))
    return [node for node in nodes if isinstance(node, ast.Call) and node.lineno == line]


def _called(call: ast.Call) -> str:
    return str(getattr(call.func, "attr", None) or getattr(call.func, "id", ""))
