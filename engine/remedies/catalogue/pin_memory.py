"""Has the DataLoader put batches where the GPU can copy them fastest."""

from collections.abc import Iterator

from ..option import Option, Stage
from ..script import Script
from ..source import Skip

FRAMEWORKS = ("torch",)


def propose(script: Script) -> Iterator[Option]:
    script.need_gpu()
    if script.loader.facts["pin_memory"] or script.loader.facts["on_device"]:
        raise Skip("the batches are pinned, or on the GPU already")
    copying = max(script.in_operators("copy", "::to") or 0.0, script.phase("other"))
    edits = script.loader_arguments("pin_memory=True")
    yield Option("pinned memory", Stage.SETTINGS, copying, edits, check="harmless")
