"""Makes a jitted function once, where each step makes and compiles it anew."""

import ast
import os
import textwrap
from collections.abc import Iterator

from ...probe.inspectors.records import NEW_FUNCTION
from ..option import Option, Stage
from ..script import Script, changing_names
from ..source import Skip, Source, called, first_line, names_in

FRAMEWORKS = ("jax",)


def propose(script: Script) -> Iterator[Option]:
    cause = script.process.seen.recompiled
    if not cause or cause.why != NEW_FUNCTION or cause.library:
        raise Skip("no jitted function is made anew in each step")
    source = script.source(os.path.realpath(cause.line[0]))
    statement = source.statement_at(cause.line[1])
    made, scope = _made(source, statement), source.scope(statement)
    # It goes before the loop, or else before the function that the loop calls.
    place = next(iter(source.loops(made)), scope)
    if not isinstance(place, ast.stmt) or isinstance(source.parent(place), ast.ClassDef):
        raise Skip("there is no place before the loop to make the function")
    taken = names_in(made, ast.Load) - names_in(made, ast.Store)
    if changing := sorted(taken & names_in(place, ast.Store) | changing_names(source, made)):
        raise Skip(f"the jitted function takes {changing[0]} from the loop: make that an argument")
    if isinstance(made, ast.stmt):
        text = textwrap.dedent("".join(source.lines[first_line(made) - 1 : made.end_lineno]))
        edits = source.before(place, text.replace("\r\n", "\n")) + source.remove(made)
    else:
        name = f"jitted_{cause.function if cause.function.isidentifier() else 'step'}"
        edits = source.before(place, f"{name} = {ast.unparse(made)}") + source.replace(made, name)
    yield Option("jit made once", Stage.WASTE, script.step, edits, compiles=True)


def _made(source: Source, use: ast.stmt) -> ast.stmt | ast.Call:
    """The call of jit in that statement, or else the definition of the function that it calls."""
    if direct := [each for each in source.calls("jit") if use in source.around(each)]:
        return direct[0]
    for each in source.every(ast.stmt):
        defines = isinstance(each, ast.Assign | ast.FunctionDef) and "jit" in ast.unparse(each)
        name = getattr(each, "name", None) or ast.unparse(getattr(each, "targets", [each])[0])
        if (
            defines
            and name in map(called, ast.walk(use))
            and source.scope(each) is source.scope(use)
        ):
            return each
    raise Skip(f"{source.name}:{use.lineno} compiles, but does not call jit itself")
