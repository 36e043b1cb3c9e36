"""Lets the jitted step write its new state into the buffers of the old one."""

import ast
from collections.abc import Iterator

from ...probe.watch import marks
from ..option import Option, Stage
from ..script import Script
from ..source import Edit, Skip, Source, called, names_in

FRAMEWORKS = ("jax",)


def propose(script: Script) -> Iterator[Option]:
    for site in reversed(script.of_kind(marks.JITTED)):
        source, statement = script.statement(site)
        if not (
            isinstance(statement, ast.Assign) and isinstance(call := statement.value, ast.Call)
        ):
            continue
        replaced = names_in(statement.targets[0], ast.Store)
        given = {at: e.id for at, e in enumerate(call.args) if isinstance(e, ast.Name)}
        if given := {at: name for at, name in given.items() if name in replaced}:
            _check_unshared(source, statement, set(given.values()))
            yield Option(
                f"donate {', '.join(given.values())}",
                Stage.SETTINGS,
                script.in_model,
                _donating(source, called(call), str(tuple(given))),
                caveat="An array that the step is given cannot be used after the call.",
            )
            return
    raise Skip("no jitted call replaces its own arguments")


def _check_unshared(source: Source, step: ast.stmt, names: set[str]) -> None:
    """A copy of a name, as in `best = params`, would fail long after any trial has ended."""
    for use in source.every(ast.Name):
        if (
            use.id in names
            and isinstance(use.ctx, ast.Load)
            and source.scope(use) is source.scope(step)
        ):
            holder = source.parent(use)
            keeps = isinstance(holder, ast.Assign | ast.Tuple | ast.List | ast.Dict)
            if keeps or (holder and called(holder) in ("append", "put", "submit", "dict", "copy")):
                raise Skip(
                    f"{source.name}:{use.lineno} keeps {use.id}, which donation would delete"
                )


def _donating(source: Source, name: str, places: str) -> list[Edit]:
    if "donate" in source.text or len(source.calls(name)) > 1:
        raise Skip(f"the script donates already, or calls {name} in several places")
    for each in source.every(ast.Assign):
        call = each.value if ast.unparse(each.targets[0]) == name else None
        if isinstance(call, ast.Call) and ast.unparse(call.func) in ("jit", "jax.jit"):
            return source.set_keyword(call, "donate_argnums", places)
    for function in (each for each in source.every(ast.FunctionDef) if each.name == name):
        for mark in function.decorator_list[:1]:
            if ast.unparse(mark) in ("jit", "jax.jit"):
                module, imports = source.module("functools", function)
                return imports + source.replace(
                    mark, f"{module}.partial({{}}, donate_argnums={places})"
                )
            if isinstance(mark, ast.Call) and "jit" in ast.unparse(mark):
                return source.set_keyword(mark, "donate_argnums", places)
    raise Skip(f"{name} is not jitted by jax.jit in {source.name}")
