"""Compiles the model into CUDA graphs, which launch all its kernels at once."""

import ast
from collections.abc import Iterator

from ..option import Option, Stage
from ..script import Script
from ..source import Skip, Source, keyword_of
from .compile import compiling

FRAMEWORKS = ("torch",)
MODE = "reduce-overhead"


def propose(script: Script) -> Iterator[Option]:
    script.need_gpu()
    if len(script.process.bands) > 2:
        raise Skip("the batches differ in size")
    calls = [each for each in script.calls("compile") if _is_torchs(*each)]
    if script.model.facts["compiled"] or script.process.apart.get("compile"):
        if not calls or any(
            keyword_of(call, "mode") or keyword_of(call, "options") for _, call in calls
        ):
            raise Skip("the script chooses the compiler's mode itself")
        edits = [e for source, call in calls for e in source.set_keyword(call, "mode", f'"{MODE}"')]
    else:
        edits = compiling(script, MODE)
    yield Option(
        "CUDA graphs",
        Stage.COMPILERS,
        script.in_model,
        edits,
        caveat="Each call of the model overwrites the outputs of the one before.",
        slot="compiler",
        partner="bf16",
        compiles=True,
    )


def _is_torchs(source: Source, call: ast.Call) -> bool:
    """`torch.compile(model)` or `model.compile()`, and not `re.compile` or the built-in."""
    name = source.full_name(call)
    return name == "torch.compile" or not (name or call.args)
