"""Has cuDNN time its kernels for each new shape, or stops that where shapes vary."""

import ast
from collections.abc import Iterator

from ..option import Option, Stage
from ..script import Script
from ..source import Skip

FRAMEWORKS = ("torch",)


def propose(script: Script) -> Iterator[Option]:
    script.need_gpu()
    is_on, varies = script.facts["cudnn_benchmark"], len(script.process.bands) > 2
    if script.facts["deterministic"]:
        raise Skip("the script asks for results that repeat")
    if is_on != varies:
        raise Skip("it suits the shapes of the batches already")
    edits = [
        edit
        for source in script.sources()
        for each in source.every(ast.Assign)
        if ast.unparse(each.targets[0]).endswith("cudnn.benchmark")
        for edit in source.replace(each.value, str(not is_on))
    ]
    yield Option(
        f"cudnn.benchmark {'off' if is_on else 'on'}",
        Stage.SETTINGS,
        script.step if is_on else script.in_operators("conv") or 0.0,
        edits or script.before_loop(f"{{torch}}.backends.cudnn.benchmark = {not is_on}"),
        caveat=None if is_on else "Two runs may choose other kernels, and round differently.",
    )
