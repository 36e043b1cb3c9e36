"""Gives torch as many threads as it has cores, or fewer where its operators are small."""

import ast
from collections.abc import Iterator

from ...nouns import counted
from ..option import Option, Stage
from ..script import Script
from ..source import Skip, Source

FRAMEWORKS = ("torch",)


def propose(script: Script) -> Iterator[Option]:
    if not (has := script.process.seen.threads):
        raise Skip("the number of threads is not known")
    cores = max(1, int(script.cores))
    if script.on_gpu and has <= cores:
        raise Skip("the work is on the GPU")
    given = [each for each in script.calls_of("torch.set_num_threads") if _is_last_word(*each)]
    for count in sorted({cores, max(1, cores // 2), 1} - {has}, reverse=True):
        edits = [
            each for source, call in given for each in source.replace(call.args[0], str(count))
        ]
        waste = has > cores == count
        on, off = (f"import torch; torch.set_num_threads({each})" for each in (count, has))
        yield Option(
            counted(count, "thread"),
            Stage.WASTE if waste else Stage.SETTINGS,
            script.step,
            edits or script.before_loop(f"{{torch}}.set_num_threads({count})"),
            switch=None if waste else (on, off),
        )


def _is_last_word(source: Source, call: ast.Call) -> bool:
    """A call in a function or under a condition may not run, or only in a loader's worker."""
    return bool(call.args) and source.parent(call) in source.tree.body
