"""Keeps JAX's compiled programs on the disk, for the next launch."""

from collections.abc import Iterator
from pathlib import Path

from ..option import Option, Stage
from ..script import Script
from ..source import Skip

FRAMEWORKS = ("jax",)
FOLDER = "JAX_COMPILATION_CACHE_DIR"
LEAST = 2.0  # seconds of compiling


def propose(script: Script) -> Iterator[Option]:
    if script.facts["jax_cache"]:
        raise Skip("it is on already")
    if script.process.apart.get("compile", 0.0) < LEAST:
        raise Skip("the script compiles for less than 2 s")
    env = {FOLDER: str(Path("~/.cache/jax").expanduser())}
    yield Option(
        "compilation cache", Stage.START, script.step, env=env, check="harmless", compiles=True
    )
