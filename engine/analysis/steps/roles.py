"""Gives roles to the lines of a step that no hook times, from its inspection.

A line is forward if it runs in a module, or gives rise to backward work. It is data if it makes
what the model is given, from nothing that the model has made. That is read from the source.
"""

import ast
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from ...session.parts import WHOLE, Dissection
from ...session.steps import SourceLine, SpanOrigin
from ...traces.statements import called, calls_at, downstream, scope_at, statements_of

Shares = defaultdict[SourceLine, float]
Stack = tuple[SourceLine, ...]


@dataclass
class Roles:
    """Shares of a step. All but `model` are outside every span."""

    model: float = 0.0  # in the model, on the lines where the hooks have timed a call of it
    forward: float = 0.0
    data: Shares = field(default_factory=lambda: defaultdict(float))  # by the line that asks for it
    rest: Shares = field(default_factory=lambda: defaultdict(float))
    eager: Shares = field(default_factory=lambda: defaultdict(float))  # of the rest, outside `jit`


def roles_of(
    dissections: Sequence[Dissection],
    origins: Sequence[SpanOrigin],
    sources: Mapping[str, str],
    jitted: bool,
) -> Roles:
    roles, whole = Roles(), [one for one in dissections if one.pieces]
    timed = {each.lines: each.work for each in sorted(origins, key=lambda e: e.work == "model")}
    steps = sum(len(one.pieces[0].shares) for one in whole)
    left: list[tuple[Stack, float]] = []
    operating = set[SourceLine]()
    working = {lines for lines, work in timed.items() if work == "model"}
    # The compiled code of an optimiser looks like a module.
    updating = {each.lines for each in origins if each.work == "update"}
    for one in whole if timed else ():
        stacks: list[Stack] = []
        for site in one.sites:
            callers = () if site.caller is None else stacks[site.caller]
            stacks.append((*callers, (site.file, site.line)))
        operating.update(stacks[site][-1] for site, programs in one.eager.items() if programs)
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
                left.append((stack, share))
            elif timed[span] != "model":
                continue
            elif len(stack) > len(span) and not in_model:
                if _is_argument(span[-1], stack[len(span)], sources):
                    roles.data[span[-1]] += share
            elif jitted or (piece.module is not None and not piece.backward):
                roles.model += share * (span not in updating)
    fetching = set(_fetching({line for stack in working for line in stack}, sources))
    for stack, share in left:
        asks = next((line for line in stack if line in fetching), None)
        (roles.data if asks else roles.rest)[asks or stack[-1]] += share
    roles.eager.update({line: share for line, share in roles.rest.items() if line in operating})
    return roles


def _span_of(stack: Stack, timed: Mapping[Stack, object]) -> Stack | None:
    return next((stack[:n] for n in range(len(stack), 0, -1) if stack[:n] in timed), None)


def _fetching(working: set[SourceLine], sources: Mapping[str, str]) -> Iterator[SourceLine]:
    """The lines that make the inputs of the `working` ones, in the same functions."""
    scopes = {(file, scope_at(sources.get(file, ""), line)) for file, line in working}
    for file, scope in scopes:
        statements = list(statements_of(scope.body))
        work = [one for one in statements if any((file, at) in working for at in one.lines)]
        using = downstream(work, statements)
        others = [one for one in statements if one not in using]
        wanted = {name for one in work for name in one.reads}
        while earlier := [one for one in others if one.writes & wanted]:
            others = [one for one in others if one not in earlier]
            wanted.update(*(one.reads for one in earlier))
            yield from ((file, at) for one in earlier for at in one.lines)


def _is_argument(line: SourceLine, beneath: SourceLine, sources: Mapping[str, str]) -> bool:
    """Whether `beneath` runs for an argument, as in `model(get_batch())` or `step(next(rows))`."""
    callee = scope_at(sources.get(beneath[0], ""), beneath[1])
    if isinstance(callee, ast.Module):
        return False
    given = [each for call in calls_at(sources.get(line[0], ""), line[1]) for each in call.args]
    calls = [[node for node in ast.walk(each) if isinstance(node, ast.Call)] for each in given]
    return any(len(each) == 1 and called(each[0]) in (callee.name, "next") for each in calls)


def called_on(line: SourceLine, sources: Mapping[str, str]) -> set[str]:
    """The last names of the functions that the line calls."""
    return set(map(called, calls_at(sources.get(line[0], ""), line[1])))
