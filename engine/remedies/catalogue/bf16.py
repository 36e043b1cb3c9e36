"""Runs the forward pass under autocast to bfloat16."""

import ast
from collections.abc import Iterator

from ...probe.watch import marks
from ..option import Option, Stage
from ..script import Script
from ..source import Edit, Skip, Source, called, names_in

FRAMEWORKS = ("torch",)


def propose(script: Script) -> Iterator[Option]:
    facts = script.model.facts
    if facts["autocast"] or "float32" not in facts["formats"]:
        raise Skip("the model does not compute in float32")
    if not ((script.facts["capability"] or 0) >= 8 if script.on_gpu else script.facts["cpu_bf16"]):
        raise Skip(f"this {'GPU' if script.on_gpu else 'CPU'} has no arithmetic in bfloat16")
    edits = script.trainer_argument("bf16=True", 'precision="bf16-mixed"')
    yield Option(
        "bf16",
        Stage.SETTINGS,
        script.in_model,
        edits or _autocasts(script),
        caveat="The forward pass computes in bfloat16, with 8 bits of precision.",
        precision="bfloat16",
    )


def _autocasts(script: Script) -> list[Edit]:
    """Each call of a model, and the statements from there to the backward pass."""
    backward = [script.statement(each)[1] for each in script.of_kind(marks.BACKWARD)]
    edits, covered = list[Edit](), set[ast.stmt]()
    for site in sorted(script.models, key=lambda each: each.stack[-1]):
        source, first = script.statement(site)
        if first in covered:
            continue
        rest = (block := source.block(first))[block.index(first) :]
        ends = [at for at, one in enumerate(rest) if not {*backward}.isdisjoint(ast.walk(one))]
        if ends[:1] == [0]:
            raise Skip("one statement makes both the forward and the backward pass")
        own = rest[: ends[0]] if ends else [first]
        while own[1:] and isinstance(own[-1], ast.Expr):  # such as zero_grad()
            own.pop()
        _check_numpy(source, own)
        covered.update(own)
        torch, device = source.module("torch", first)[0], "cuda" if script.on_gpu else "cpu"
        edits += script.within(site, f'autocast("{device}", dtype={torch}.bfloat16)', own)
    return edits


def _check_numpy(source: Source, statements: list[ast.stmt]) -> None:
    """NumPy has no bfloat16, and a trial may not get as far as a line that logs or plots."""
    made = set().union(*(names_in(each, ast.Store) for each in statements))
    for call in source.calls("numpy"):
        inner = set(map(called, ast.walk(call)))
        same = source.scope(call) is source.scope(statements[0])
        if same and made & names_in(call, ast.Load) and not inner & {"float", "argmax", "to"}:
            raise Skip(
                f"{source.name}:{call.lineno} gives a result to NumPy, which has no bfloat16"
            )
