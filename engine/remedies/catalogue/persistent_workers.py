"""Keeps a DataLoader's workers from one epoch to the next."""

from collections.abc import Iterator

from ..option import Option, Stage
from ..script import Script
from ..source import Skip

FRAMEWORKS = ("torch", "jax")
CAVEAT = "Workers no longer see changes that the script makes to the dataset between epochs."


def propose(script: Script) -> Iterator[Option]:
    facts, run = script.loader.facts, script.run
    if facts["persistent_workers"] or not facts["num_workers"]:
        raise Skip("the DataLoader starts no workers for each epoch")
    yield Option(
        "persistent workers",
        Stage.WASTE,
        run.within.get("restart", 0.0) + run.beside.get("restart", 0.0),
        script.loader_arguments("persistent_workers=True"),
        check="samples",
        caveat=CAVEAT,
        slot="loader",
        rare=True,
    )
