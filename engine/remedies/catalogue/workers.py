"""Loads batches in worker processes, while the step runs."""

import math
from collections.abc import Iterator

from ..option import Option, Stage
from ..script import Script
from ..source import Skip
from .persistent_workers import CAVEAT

FRAMEWORKS = ("torch", "jax")
SPARE, MOST = 2, 16  # times the workers that would just keep up, as other remedies shorten the step
MORE = 1.5  # times as many, from which a second count is worth a trial
SHORT_EPOCH = 300  # batches. In a longer one, starting the workers anew costs little
LEAST_WAIT = 1e-3  # seconds; fetching a batch from a worker takes a good part of this


def propose(script: Script) -> Iterator[Option]:
    facts, wait = script.loader.facts, script.phase("data")
    if facts["tensors"] or facts["on_device"]:
        raise Skip("the samples are tensors in memory, which workers only slow down")
    if facts["num_workers"]:  # more of them would not start any sooner
        wait -= script.run.within.get("restart", 0.0)
    if wait < LEAST_WAIT:
        raise Skip("the step hardly waits for data")
    has, cores = facts["num_workers"], max(2, math.ceil(script.cores))
    loading, rest = has * script.step if has else wait, max(script.step - wait, wait / MOST)
    wanted = min(max(math.ceil(SPARE * loading / rest), 2 * has, 2), MOST)
    computes = script.process.own > (script.step - wait / 2) / script.step * script.process.wall
    counts = [min(wanted, cores), cores] if computes and not has else [max(wanted, 4), MOST]
    counts = counts[: 1 + (counts[1] >= MORE * counts[0] or counts[0] <= has)]
    short = (facts["batches"] or math.inf) < SHORT_EPOCH and not facts["persistent_workers"]
    for at, count in enumerate(dict.fromkeys(min(n, MOST) for n in counts if n > has)):
        for stays in (True, False)[not short : 2 - (short and at > 0)]:
            settings = f"num_workers={count}" + ", persistent_workers=True" * stays
            yield Option(
                f"num_workers={count}" + ", persistent" * stays,
                Stage.SETTINGS if at else Stage.WASTE,
                wait,
                script.loader_arguments(settings),
                check="samples",
                caveat=CAVEAT if stays else None,
                slot="loader",
                phase="data",
                # They may find no core beside torch's threads.
                partner="threads" if computes and not script.on_gpu else None,
                spare=short and not stays,
                rare=short,
            )
