"""Exchanges gradients between ranks only in the last pass before an update."""

import ast
import re
from collections.abc import Iterator

from ...probe.watch import marks
from ..option import Option, Stage
from ..script import Script
from ..source import Skip, Source, called, names_in

FRAMEWORKS = ("torch",)


def propose(script: Script) -> Iterator[Option]:
    site, backward = script.model, script.of_kind(marks.BACKWARD)
    if not site.facts["distributed"]:
        raise Skip("the model is no DistributedDataParallel")
    source, first = script.statement(site)
    if site.library or re.search("no_sync|require_backward_grad_sync", source.text):
        raise Skip("the loop sees to that already")
    rest = (block := source.block(first))[block.index(first) :]
    last = next((one for _, one in map(script.statement, backward) if one in rest), None)
    if not (last and (name := site.names[-1]) and (updates := _updates(script, source, first))):
        raise Skip("no accumulation of gradients was recognised")
    module, imports = source.module("contextlib", first)
    header = f"with {module}.nullcontext() if {updates} else {name}.no_sync():"
    edits = imports + source.wrap(rest[: rest.index(last) + 1], header)
    yield Option("no_sync while accumulating", Stage.WASTE, script.phase("backward"), edits)


def _updates(script: Script, source: Source, forward: ast.stmt) -> str | None:
    """A test that holds in the pass after which the optimiser steps."""
    loop = next(reversed(source.loops(forward)), None)
    for _, update in map(script.statement, script.of_kind(marks.OPTIMIZER)):
        guard = source.parent(update)
        if isinstance(guard, ast.If) and guard in (block := source.block(forward)):
            between = block[block.index(forward) : block.index(guard)]
            moved = any(names_in(e, ast.Store) & names_in(guard.test, ast.Load) for e in between)
            return None if moved or update not in guard.body else f"({ast.unparse(guard.test)})"
        if isinstance(loop, ast.For) and loop not in source.around(update):
            span = loop.iter
            if isinstance(span, ast.Call) and called(span) == "range" and len(span.args) == 1:
                last = ast.BinOp(span.args[0], ast.Sub(), ast.Constant(1))
                return f"{ast.unparse(loop.target)} == {ast.unparse(last)}"
    return None
