"""Jits the functions whose operations JAX runs one by one."""

import ast
import os
import re
from collections.abc import Iterator

from ...probe.watch import marks
from ...session.lines import LineSite
from ...session.parts import WHOLE
from ..option import Option, Stage
from ..script import Script, changing_names, own_functions
from ..source import Skip, Source, called

FRAMEWORKS = ("jax",)
MOST = 3  # functions that are offered, the outermost first
_EFFECTS = {"print", "append", "write", "item", "save", "time", "perf_counter", "next", "sleep"}


def propose(script: Script) -> Iterator[Option]:
    found, why = _eager_functions(script), "no function of the script runs JAX outside jit"
    offered = 0
    for (source, function), share in found.items():
        if reason := _why_impure(source, function):
            why = f"{function.name} {reason}, which jit would fix or drop"
        elif offered < MOST:
            jax, imports = source.module("jax", function)
            edits = imports + source.before(function, f"@{jax}.jit")
            inside = any(function in own_functions(*each)[1:] for each in list(found)[:offered])
            yield Option(
                f"jit {function.name}",
                Stage.WASTE,
                share * script.step,
                edits,
                slot="jit" if inside or not offered else f"jit {function.name}",
                spare=inside,
                compiles=True,
            )
            offered += 1
    if not offered:
        raise Skip(why)


def _eager_functions(script: Script) -> dict[tuple[Source, ast.FunctionDef], float]:
    """With their shares of a step, the largest first."""
    shares: dict[tuple[Source, ast.FunctionDef], float] = {}
    for found in (each.dissection for each in script.process.dissected[:1]):
        for piece in found.pieces:
            at, share = piece.ran_at, sum(piece.shares) / len(piece.shares) / WHOLE
            chain: list[LineSite] = []
            while at is not None and (chain or at in found.eager):
                chain.append(site := found.sites[at])
                at = site.caller
            for site in reversed(chain):
                source = script.source(os.path.realpath(site.file))
                function = source.scope(source.statement_at(site.line))
                if isinstance(function, ast.FunctionDef) and not _holds_the_loop(script, function):
                    shares[source, function] = shares.get((source, function), 0.0) + share
    return dict(sorted(shares.items(), key=lambda pair: -round(pair[1], 3)))


def _holds_the_loop(script: Script, function: ast.FunctionDef) -> bool:
    steps = script.of_kind(marks.NAMED) or script.of_kind(marks.JITTED)
    lines = (line for site in steps[-1:] for line in site.stack)
    return any(name == function.name for _, _, name in lines)


def _why_impure(source: Source, function: ast.FunctionDef) -> str | None:
    every = [node for each in own_functions(source, function) for node in ast.walk(each)]
    if function.decorator_list or isinstance(source.parent(function), ast.ClassDef):
        return "is a method or has a decorator, and may have state"
    if effects := sorted(_EFFECTS & set(map(called, every))):
        return f"calls {effects[0]}"
    if any(re.match(r"(np|numpy)\.random|rng\.", ast.unparse(n)) for n in every if called(n)):
        return "draws random numbers outside JAX"
    if any(isinstance(each, ast.Global | ast.Nonlocal) for each in every):
        return "changes a variable outside it"
    changing = sorted(changing_names(source, function))
    return f"reads the changing {changing[0]}" if changing else None
