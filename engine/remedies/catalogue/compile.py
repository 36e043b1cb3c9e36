"""Compiles the model with torch.compile, which keeps the names of its weights."""

import os
import shutil
from collections.abc import Iterator

from ..option import Option, Stage
from ..script import Script
from ..source import Edit, Skip

FRAMEWORKS = ("torch",)
MINOR = 0.1  # of the largest model's weights
LEAST_ON_CPU = 0.3  # of a step, outside the products, which a CPU's compiler leaves as they are


def propose(script: Script) -> Iterator[Option]:
    if script.model.facts["compiled"] or script.process.apart.get("compile"):
        raise Skip("the model is compiled already")
    if not shutil.which(
        os.environ.get("CC" if script.on_gpu else "CXX", "cc" if script.on_gpu else "g++")
    ):
        raise Skip("this node has no compiler for it")
    most = script.in_model
    if not script.on_gpu:
        most -= script.in_operators() or 0.0
        most *= most > LEAST_ON_CPU * script.in_model
    yield Option(
        "torch.compile",
        Stage.COMPILERS,
        most,
        compiling(script),
        caveat="Dropout draws other random numbers." * script.draws or None,
        slot="compiler",
        partner="bf16",
        compiles=True,
    )


def compiling(script: Script, mode: str = "") -> list[Edit]:
    named = f'torch_compile=True, torch_compile_mode="{mode}"' if mode else "torch_compile=True"
    if edits := script.trainer_argument(named):
        return edits
    large = (e for e in script.models if e.facts["weights"] > MINOR * script.model.facts["weights"])
    code = "{model}.compile(" + f'mode="{mode}"' * bool(mode) + ")"
    return [edit for site in large for edit in script.before_loop(code, site)]
