"""Surfaces over batch and sequence length, against pairs that they did not measure.

    python benchmarks/surfaces.py [planted] [prefill]

`planted` spins for a known time. Target: within 3% at every unmeasured pair, from at most half of a
6x6 grid. `prefill` downloads distilbert/distilgpt2. Target: within 15%. The pairs that it is judged
on are timed in the same rounds as the grid, as a case of their own that the surface never sees, so
that a change in the machine's speed falls on both.
"""

import functools
import itertools
import os
import statistics
import sys
import time
from collections.abc import Callable

from _common import sized

import costtui as ct

BETWEEN = [(3, 96), (6, 700), (12, 200), (24, 1500)]
PREFILL_SECONDS = 200
study = ct.Study("surfaces")


def planted_seconds(batch: int, seq: int) -> float:
    return 400e-6 + 20e-6 * batch + 50e-9 * batch * seq + 0.03e-9 * batch * seq**2


@study.case(batch=ct.Size("1..32"), seq=ct.Size("64..2048"))
def planted(batch: int, seq: int) -> Callable[[], object]:
    clock, length = time.perf_counter_ns, round(1e9 * planted_seconds(batch, seq))

    def call() -> None:
        end = clock() + length
        while clock() < end:
            pass

    return call


@functools.cache
def _model():
    import torch
    import transformers

    torch.set_num_threads(1)
    return transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2").eval()


def _prefill(batch: int, seq: int) -> Callable[[], object]:
    """Fills the KV cache, and scores the next token."""
    import torch

    model, tokens = _model(), torch.randint(50_000, (batch, seq))
    return torch.inference_mode()(lambda: model(tokens, use_cache=True, logits_to_keep=1).logits)


@study.case(batch=[1, 2, 3, 4, 6, 8], seq=[16, 24, 32, 64, 96, 128])
def prefill(batch: int, seq: int) -> Callable[[], object]:
    return _prefill(batch, seq)


@study.case(pair=["1x48", "1x112", "2x20", "2x80", "3x128", "4x16", "5x40", "7x28", "7x112"])
def unseen(pair: str) -> Callable[[], object]:
    return _prefill(*map(int, pair.split("x")))


def _sweep(*cases: str, **options: object):
    from _sweeps import finished

    report = finished(__file__, only=cases, no_trace=True, **options).report()
    surface = report.surfaces[0]
    print(f"{cases[0]}: {len(surface.measured)} of {surface.points} points; {report.ended}")
    print(f"  {surface.formula}; held-out error {surface.error:.1%}; {surface.problem or 'holds'}")
    return report


def _judge(report, truths: dict[tuple[int, int], float]) -> None:
    from costtui.engine.analysis.whatif import predict_grid

    errors, inside = {}, 0
    for (batch, seq), truth in truths.items():
        seconds = predict_grid(report, report.grids[0], {"batch": batch, "seq": seq}).seconds
        errors[batch, seq] = seconds.value / truth - 1
        inside += seconds.low <= truth <= seconds.high
    typical = statistics.median(map(abs, errors.values()))
    worst = max(errors, key=lambda pair: abs(errors[pair]))
    print(
        f"  {len(errors)} unmeasured pairs: median error {typical:.1%},"
        f" worst {errors[worst]:+.1%} at {worst}, {inside} inside their interval"
    )


def main() -> None:
    wanted = sys.argv[1:] or sized(["planted", "prefill"], toy=["planted"])
    if "planted" in wanted:
        report = _sweep("planted")
        surface = report.surfaces[0]
        pairs = [*(set(itertools.product(*surface.values)) - set(surface.measured)), *BETWEEN]
        _judge(report, {pair: planted_seconds(*pair) for pair in pairs})
    if "prefill" in wanted:
        report = _sweep("prefill", "unseen", max_time=PREFILL_SECONDS)
        truths = {
            tuple(map(int, one.params["pair"].split("x"))): one.points[0].cost.value
            for one in report.series
            if one.case == "unseen"
        }
        assert not truths.keys() & report.surfaces[0].measured.keys()
        _judge(report, truths)
    print(f"load average {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()
