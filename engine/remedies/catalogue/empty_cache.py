"""Removes the calls of torch.cuda.empty_cache() that each step makes."""

from collections.abc import Iterator

from ..option import Option, Stage
from ..script import Script
from ..source import Skip

FRAMEWORKS = ("torch",)


def propose(script: Script) -> Iterator[Option]:
    script.need_gpu()
    edits, _ = script.without_calls("torch.cuda.empty_cache", "torch.accelerator.empty_cache")
    if not edits:
        raise Skip("the step does not call empty_cache()")
    caveat = "The process keeps more of the GPU's memory between steps."
    # The next step pays too, since it asks for that memory again.
    yield Option(
        "no empty_cache()", Stage.WASTE, script.step, edits, check="harmless", caveat=caveat
    )
