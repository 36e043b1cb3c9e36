"""Costs of a watched step whose cause has been seen, each with what would remove it."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import PurePath

from ...probe.inspectors.records import NEW_FUNCTION
from ...session.steps import SourceLine
from ...units import format_seconds
from ..finding import Where
from ..lines.findings import LONGEST_SOURCE
from .results import WatchedRun
from .roles import called_on
from .tally import ProcessTally

WORTH_NAMING = 0.1  # of a step
EAGER = 0.25  # of a step; any loop splits a key or adds up a loss outside its jitted function
PADDING = 0.25  # of a batch; sorting texts by length leaves less
INPUT_BOUND = 0.15  # of a step; collating a batch in memory takes less
LEAST_WAIT = 5e-4  # seconds; fetching a batch from a worker takes about this long
SPARE = 1.25  # times the workers that would just keep up
MOST_WORKERS = 32
WORTH_IT = 1.05
_CHEAPER = "Make a sample cheaper to load: decode and tokenise ahead of time, or cache it."
_MODES = {
    "anomaly detection": "It records a traceback for every operator, and checks every gradient",
    "CUDA_LAUNCH_BLOCKING": "The host waits for every kernel",
    "jax_debug_nans": "Every result is waited for and checked",
    "jax_debug_infs": "Every result is waited for and checked",
    "jax_enable_checks": "JAX checks its own work",
}

Said = tuple[str, str, Where | None]  # the evidence, the next step, and the line


@dataclass(frozen=True)
class Evidence:
    run: WatchedRun
    process: ProcessTally
    sources: Mapping[str, str]

    @property
    def step(self) -> float:
        return self.run.steady.cost.value if self.run.steady and self.run.steady.cost else math.inf

    def of_a_step(self, seconds: float) -> str:
        times = f"{format_seconds(seconds)} of each {format_seconds(self.step)} step"
        return f"{times} ({min(1.0, seconds / self.step):.0%})"

    def where(self, line: SourceLine | None, said: str = "") -> Where | None:
        if not (line and line[0]):
            return None
        file, number = line
        code = "".join(self.sources.get(file, "").split("\n")[number - 1 : number]).strip()
        code = code if len(code) <= LONGEST_SOURCE else code[: LONGEST_SOURCE - 1] + "…"
        return Where(file, number, f"{PurePath(file).name}:{number}", code, said)


def _largest(shares: Mapping[SourceLine, float]) -> SourceLine | None:
    return max(shares, key=shares.__getitem__, default=None)


def avoidable_costs(seen: Evidence) -> Iterator[tuple[str, Said]]:
    """Each with a name for its habit."""
    process, within = seen.process, seen.run.within
    for mode in process.seen.modes:
        why = f"{_MODES[mode]}, which" if mode in _MODES else "That"
        message = f"The script runs with {mode} on. {why} can make a step several times slower."
        yield mode, (message, f"Turn {mode} off, except while you look for a fault.", None)
    habits = {"checkpoint": _saving, "gc": _collecting, "evaluation": _evaluating}
    for kind, seconds in sorted(within.items(), key=lambda pair: -pair[1]):
        if kind in habits and seconds > WORTH_NAMING * seen.step:
            yield kind, habits[kind](seen, seconds)
    for find in (_eager_jax, _emptied_cache, _needless_gradients, _padding):
        if said := find(seen):
            yield find.__name__, said


def _saving(seen: Evidence, seconds: float) -> Said:
    origins = (each.lines for each in seen.process.seen.origins if each.work == "checkpoint")
    return (
        f"Most steps save a checkpoint, which takes {seen.of_a_step(seconds)}.",
        "Save every few hundred steps, or once in each epoch.",
        seen.where(next((lines[-1] for lines in origins if lines), None), "saves in most steps"),
    )


def _evaluating(seen: Evidence, seconds: float) -> Said:
    message = f"Most steps also evaluate the model, which takes {seen.of_a_step(seconds)}."
    return message, "Evaluate less often.", None


def _calling(seen: Evidence, function: str) -> dict[SourceLine, float]:
    """The lines outside every phase that call it, with their shares of a step."""
    rest = seen.process.roles(seen.sources).rest
    return {line: rest[line] for line in rest if function in called_on(line, seen.sources)}


def _collecting(seen: Evidence, seconds: float) -> Said:
    message = f"Garbage collection takes {seen.of_a_step(seconds)}."
    if line := _largest(_calling(seen, "collect")):
        step = "Remove this gc.collect(), or call it every few hundred steps."
        return message, step, seen.where(line, "collects garbage")
    step = "Call gc.freeze() after the set-up, so that collections skip what lives for good."
    return message, step, None


def _emptied_cache(seen: Evidence) -> Said | None:
    lines = _calling(seen, "empty_cache") if seen.process.seen.device != "cpu" else {}
    if (share := sum(lines.values())) < WORTH_NAMING / 2:
        return None
    return (
        f"Emptying the allocator's cache takes {seen.of_a_step(share * seen.step)}.",
        "Remove this call. It frees no tensor, and the next step must ask for the memory again.",
        seen.where(_largest(lines), "empties the cache"),
    )


def _eager_jax(seen: Evidence) -> Said | None:
    run, lines = seen.run, seen.process.roles(seen.sources).eager
    if run.kind != "jitted" or not run.steady:
        return None
    # An inspected step is slower, since its host does not run ahead. Compiling is told apart.
    rest = run.steady.phases["other"].value - run.within.get("compile", 0.0)
    if (seconds := min(rest, sum(lines.values()) * seen.step)) < EAGER * seen.step:
        return None
    return (
        f"JAX runs operations one by one, outside jit, for {seen.of_a_step(seconds)}.",
        "Move this work into the jitted step, or into a jitted function of its own.",
        seen.where(_largest(lines), "runs outside jit"),
    )


def _needless_gradients(seen: Evidence) -> Said | None:
    if not (line := seen.process.seen.needless_gradients):
        return None
    message = "The model records gradients, but the script runs no backward pass."
    if seen.run.kind != "forward":
        seconds = seen.run.beside.get("evaluation", 0) + seen.run.within.get("evaluation", 0)
        if seconds < WORTH_NAMING / 2 * seen.step:
            return None
        message = (
            "Evaluation records gradients that no backward pass uses, which costs time and memory. "
            f"In all, evaluation adds {format_seconds(seconds)} for each step."
        )
    step = "Turn gradients off there, with torch.no_grad() or torch.inference_mode()."
    return message, step, seen.where(line, "runs with gradients on")


def _padding(seen: Evidence) -> Said | None:
    if (share := seen.process.seen.padding or 0.0) < PADDING:
        return None
    step = "Put texts of similar length into a batch, or pack several into each row."
    usual = max(seen.process.bands.values(), key=lambda each: each.calls)
    # All batches have one size, but for an epoch's last.
    if len(seen.process.bands) <= 2 and usual.elements % usual.calls == 0:
        step = f"Pad each batch only to its longest text. Then p{step[1:]}"
    message = f"Padding is {share:.0%} of the tokens in the inspected batches, and is computed too."
    return message, step, None


def recompiles(seen: Evidence) -> Said | None:
    process, cause = seen.process, seen.process.seen.recompiled
    if process.seen.eager_fallback:
        message = "torch.compile reached its limit of recompilations, and runs that code eagerly."
    elif seconds := seen.run.within.get("compile"):
        message = f"Most steps compile, which takes {seen.of_a_step(seconds)}."
    elif process.compiles_often:
        times = process.times["compile"]
        message = (
            f"{times:,} of {process.steps:,} steps compiled again after the warm-up. Compilation "
            f"took {format_seconds(process.apart['compile'])} in all, and is left out of the "
            "steady step."
        )
    else:
        return None
    step = "Keep shapes and static arguments fixed, or pad to a few shapes."
    if not cause:
        logs = (
            "JAX_EXPLAIN_CACHE_MISSES=1" if seen.run.kind == "jitted" else "TORCH_LOGS=recompiles"
        )
        return message, f"{step} {logs} says what changed.", None
    if cause.why == NEW_FUNCTION and cause.library:
        step = (
            f"{cause.library} makes that function anew in each call. Give it more work in fewer "
            "calls, or look for a way to reuse what it has compiled."
        )
    elif cause.why == NEW_FUNCTION and "jit" in called_on(cause.line, seen.sources):
        step = "Create the jitted function once, outside the loop."
    elif cause.why == NEW_FUNCTION:
        step = "Jit the function that holds this line, once, so that its closures are traced once."
    message += f" The function is {cause.function}: {cause.why}."
    return message, step, seen.where(cause.line, f"compiles {cause.function} again")


def input_bound(seen: Evidence, cores: float | None) -> Said | None:
    """`cores` are those that this rank can count on."""
    run, process = seen.run, seen.process
    assert run.steady
    loader, wait = run.loader, run.steady.phases["data"].value
    workers, fetching = loader.get("num_workers", 0), process.roles(seen.sources).data
    settings = f" The DataLoader has {', '.join(f'{k}={v}' for k, v in loader.items())}."
    message, least = f"Waiting for data takes {seen.of_a_step(wait)}.", INPUT_BOUND * seen.step
    restart = run.within.get("restart", 0.0) + run.beside.get("restart", 0.0)
    if (
        restart > max(least, LEAST_WAIT, wait / 2)
        and workers
        and not loader.get("persistent_workers")
    ):
        return (
            f"Each epoch waits for its workers to start anew. That adds {format_seconds(restart)} "
            f"for each step, of the {format_seconds(run.overall or 0)} that one takes.{settings}",
            "Give the DataLoader persistent_workers=True.",
            None,
        )
    if wait < max(least, LEAST_WAIT):
        return None
    if not loader or sum(fetching.values()) * seen.step > wait / 2:
        busy = process.wall and cores and process.cpu / process.wall > cores - 0.5
        ahead = ", or make several at once, ahead of the step, in threads or processes"
        if (line := _largest(fetching)) and called_on(line, seen.sources) == {"device_put"}:
            step = "Put the next batch on the device from a thread, while this step runs."
            return message, step, seen.where(line, "copies the batch to the device")
        where = seen.where(line, "waits for the next batch")
        return message, f"Make a batch cheaper to load{'' if busy else ahead}.", where
    evidence, step = _more_workers(seen, wait, cores)
    return f"{message}{settings} {evidence}", step, None


def _more_workers(seen: Evidence, wait: float, cores: float | None) -> tuple[str, str]:
    process, loader, step = seen.process, seen.run.loader, seen.step
    workers, rest = loader.get("num_workers", 0), max(step - wait, LEAST_WAIT)
    # Workers that never rest take this long over a step's batches.
    loading = workers * step if workers else wait
    wanted = min(max(math.ceil(SPARE * loading / rest), workers + 1, 2), MOST_WORKERS)
    best = rest
    if cores and workers:  # their CPU time is not seen, so each may need a core
        wanted = min(wanted, math.ceil(cores))
    elif cores and process.wall:  # this process's CPU time holds the loader's
        busy = step * process.cpu / process.wall
        best = max(best, busy / cores)
        if busy > step / 2 and busy / cores > rest:
            wanted = min(wanted, max(2, math.ceil(cores)))
    best = max(best, loading / wanted)
    if step / best < WORTH_IT or wanted <= workers:
        return "More workers would find no free core.", _CHEAPER
    gain = f"{format_seconds(best)}, {step / best:.2f}× as fast"
    evidence = f"With loading in workers, a step would take about {gain}."
    if workers:
        evidence = f"If its workers have cores to run on, more would bring a step to {gain}."
    settings = [f"num_workers={wanted}"]
    settings += ["persistent_workers=True"] * (not loader.get("persistent_workers"))
    on_gpu = process.seen.device.startswith("cuda") and seen.run.kind != "jitted"
    settings += ["pin_memory=True"] * (on_gpu and not loader.get("pin_memory"))
    advice = f"Give the DataLoader {', '.join(settings)}."
    if any("TrainingArguments" in text for text in seen.sources.values()):
        advice = f"Give TrainingArguments {', '.join(f'dataloader_{each}' for each in settings)}."
    return evidence, f"{advice} If that is not enough: {_CHEAPER[0].lower()}{_CHEAPER[1:]}"
