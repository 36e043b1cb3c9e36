"""Removes the calls of gc.collect() that each step makes."""

from collections.abc import Iterator

from ..option import Option, Stage
from ..script import Script
from ..source import Skip

FRAMEWORKS = ("torch", "jax")


def propose(script: Script) -> Iterator[Option]:
    edits, seconds = script.without_calls("gc.collect")
    if not edits:
        raise Skip("the step does not call gc.collect()")
    caveat = "Garbage is collected only when Python decides to, so memory may be freed later."
    yield Option("no gc.collect()", Stage.WASTE, seconds, edits, check="harmless", caveat=caveat)
