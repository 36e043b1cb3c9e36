"""Has the garbage collector pass over all that was made before the loop."""

from collections.abc import Iterator

from ..option import Option, Stage
from ..script import Script

FRAMEWORKS = ("torch", "jax")


def propose(script: Script) -> Iterator[Option]:
    yield Option(
        "gc.freeze()",
        Stage.SETTINGS,
        script.run.within.get("gc", 0.0),
        script.before_loop("{gc}.freeze()"),
        check="harmless",
        phase="gc",
        rare=True,
    )
