"""Gives torch as many threads as it has cores, or fewer where its operators are small."""

from collections.abc import Iterator

from ..option import Option, Stage
from ..script import Script
from ..source import Skip

FRAMEWORKS = ("torch",)


def propose(script: Script) -> Iterator[Option]:
    if not (has := script.process.seen.threads):
        raise Skip("the number of threads is not known")
    cores = max(1, int(script.cores))
    if script.on_gpu and has <= cores:
        raise Skip("the work is on the GPU")
    given = [one for one in script.calls("set_num_threads") if one[1].args]
    for count in sorted({cores, max(1, cores // 2), 1} - {has}, reverse=True):
        edits = [
            each for source, call in given for each in source.replace(call.args[0], str(count))
        ]
        waste = has > cores == count
        on, off = (f"import torch; torch.set_num_threads({each})" for each in (count, has))
        yield Option(
            f"{count} thread{'s' * (count > 1)}",
            Stage.WASTE if waste else Stage.SETTINGS,
            script.step,
            edits or script.before_loop(f"{{torch}}.set_num_threads({count})"),
            switch=None if waste else (on, off),
        )
