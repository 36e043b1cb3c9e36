"""Predicts the peak memory of a transformer's training step at 8 times the largest measured batch
and 4 times the length, and then runs it there. Targets: within 2% for torch and 15% for JAX.

    python benchmarks/memory_prediction.py [torch_step|gpt2_step|jax_step] [WIDTH]

What it takes there is found without costtui: for torch from the allocator's own events in a
profile, and for JAX from the compiled program, after it has run. At a width of 256 the weights
hold the peak at most of the measured sizes.
"""

import os
import sys
from pathlib import Path

from _common import sized

BATCHES, LENGTHS = sized(((2, 4, 8), (16, 32, 64)), toy=((1, 2, 3), (2, 3, 4)))
TARGET = {"batch": 8 * BATCHES[-1], "seq": 4 * LENGTHS[-1]}


def torch_peak(make) -> int:
    from torch.profiler import ProfilerActivity, profile

    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as recording:
        step = make(**TARGET)
        step()
        step()  # the first has no optimiser state yet
    events = [e for e in recording.profiler.kineto_results.events() if e.name() == "[memory]"]
    live = peak = 0
    for event in sorted(events, key=lambda event: event.start_ns()):
        live += event.nbytes()
        peak = max(peak, live)
    return peak


def jax_peak(models) -> int:
    import jax

    step, *arguments = models.jax_parts(**TARGET)
    compiled = step.lower(*arguments).compile()
    jax.block_until_ready(compiled(*arguments))
    used = compiled.memory_analysis()
    given = used.argument_size_in_bytes + used.output_size_in_bytes - used.alias_size_in_bytes
    return given + used.temp_size_in_bytes


def main() -> None:
    name, width = [*sys.argv[1:], *["torch_step", sized("64", toy="8")][len(sys.argv) - 1 :]]
    os.environ["WIDTH"] = width
    import _models
    from _sweeps import finished

    from costtui.engine.analysis.whatif import what_if

    target = f"{Path(_models.__file__)}:{name}"
    settings = {"batch": ",".join(map(str, BATCHES)), "seq": ",".join(map(str, LENGTHS))}
    report = finished(target, settings=settings, quick=True).report()
    (answer,) = what_if(report, [f"{axis}={size}" for axis, size in TARGET.items()])
    peak = answer.peak.bytes
    real = jax_peak(_models) if name == "jax_step" else torch_peak(getattr(_models, name))
    print(
        f"{name}, width {width}: predicted {peak.value / 2**20:.1f} MiB "
        f"[{peak.low / 2**20:.1f}, {peak.high / 2**20:.1f}], ran with {real / 2**20:.1f} MiB: "
        f"{peak.value / real - 1:+.2%}"
    )


if __name__ == "__main__":
    main()
