"""Stores the weights of convolutions with their channels last."""

from collections.abc import Iterator

from ..option import Option, Stage
from ..script import Script
from ..source import Skip

FRAMEWORKS = ("torch",)


def propose(script: Script) -> Iterator[Option]:
    if not script.model.facts["channels_first"]:
        raise Skip("the model has no convolutions of images with their channels first")
    yield Option(
        "channels_last",
        Stage.SETTINGS,
        script.in_operators("conv", "batch_norm", "pool") or script.in_model,
        script.before_loop("{model}.to(memory_format={torch}.channels_last)", script.model),
        # On a CPU, its tensors of other sizes may have malloc return memory in each step.
        partner="bf16" if script.on_gpu else "allocator",
    )
