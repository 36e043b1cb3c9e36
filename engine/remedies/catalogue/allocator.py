"""Has an allocator keep the memory that a step frees, so that the next need not ask for it."""

from collections.abc import Iterator

from ..option import Option, Stage
from ..script import Script
from ..source import Skip

FRAMEWORKS = ("torch", "jax")
# glibc then takes no block from the system by itself, and gives back nothing under a gigabyte.
_MALLOC = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 30)}
_CUDA = "PYTORCH_CUDA_ALLOC_CONF"


def propose(script: Script) -> Iterator[Option]:
    env = script.facts.get("env", {})
    if script.on_gpu and script.framework == "torch" and len(script.process.bands) > 2:
        if _CUDA in env or "PYTORCH_ALLOC_CONF" in env:
            raise Skip("the GPU's allocator has settings already")
        wanted = {_CUDA: "expandable_segments:True"}
        yield Option(
            "expandable segments", Stage.SETTINGS, script.step, env=wanted, check="harmless"
        )
    elif any(name.startswith(("MALLOC_", "LD_PRELOAD", "GLIBC_")) for name in env):
        raise Skip("malloc has settings already")
    else:
        yield Option(
            "malloc keeps freed memory",
            Stage.SETTINGS,
            script.system * script.step,
            env=_MALLOC,
            check="harmless",
            caveat="The process gives less of its memory back to the system.",
        )
