"""How well time is put on the right line, and what that adds to a run.

    python benchmarks/lines.py [--runs 10] [--only NAME]

`generate` downloads distilgpt2 from Hugging Face, and runs only when it is named.
"""

import argparse
import statistics
import time
from pathlib import Path

import numpy as np
from _common import TOY_OPTIONS, sized

import costtui as ct
from costtui.engine.session.events import Samples
from costtui.engine.session.store import read_session

CODE = Path(__file__).resolve().parents[1] / "tests" / "lines" / "code"


def by_comment(series):
    return {line.source.rpartition("  # ")[2]: line for line in series.lines if line.source}


def planted(runs):
    truth = {"fixed": {"fixed": 2e-3, "other fixed": 1e-3, "both": 5e-4}}
    truth["marginal"] = {"marginal": 3e-6, "other marginal": 2e-6, "both": 1e-6}
    worst = []
    for _ in range(runs):
        lines = by_comment(ct.run(CODE / "planted.py", only="two_files", **TOY_OPTIONS).series[0])
        errors = [
            abs(getattr(lines[name], term).value / cost - 1)
            for term, costs in truth.items()
            for name, cost in costs.items()
        ]
        worst.append(max(errors))
    print(f"planted: all six costs within 5% in {sum(e <= 0.05 for e in worst)} of {runs} runs")
    print(f"  worst error of a run: median {statistics.median(worst):.1%}, most {max(worst):.1%}")


def irregular(runs):
    """A line that grows as n², and one that takes 10 ms in every tenth call."""
    exponents, stalls = [], []
    for _ in range(runs):
        square, logs = ct.run(CODE / "planted.py", only=["one_square", "logs_sometimes"]).series
        exponents.append(getattr(by_comment(square)["square"].exponent, "value", np.nan))
        stall = by_comment(logs).get("stall")
        stalls.append(stall.fixed.value if stall and stall.fixed else np.nan)
    print(
        f"exponent within 0.15 of 2 in {sum(abs(e - 2) <= 0.15 for e in exponents)} of {runs} runs"
    )
    print(f"recurring cost within 20% in {sum(abs(s / 1e-3 - 1) <= 0.2 for s in stalls)} of {runs}")


def statements_alone(sizes):
    """Each statement of `eager_torch` in a loop of its own, in turns, and its two terms."""
    import torch

    torch.set_num_threads(1)
    first, second = torch.nn.Linear(128, 256), torch.nn.Linear(256, 32)
    norm, small = torch.nn.LayerNorm(256), torch.randn(8, 8)

    def statements(n):
        x, h, y, scale = (
            torch.randn(n, 128),
            torch.randn(n, 256),
            torch.randn(n, 32),
            torch.ones(()),
        )
        return [
            lambda: first(x),
            lambda: norm(h),
            lambda: torch.nn.functional.gelu(h),
            lambda: torch.linalg.inv(small).abs().mean(),
            lambda: second(h) * scale,
            lambda: y.softmax(-1),
        ]

    def timed(call):
        call()
        start = time.perf_counter()
        for _ in range(3):
            call()
        return (time.perf_counter() - start) / 3

    calls = [statements(n) for n in sizes]
    with torch.no_grad():
        times = np.median([[list(map(timed, row)) for row in calls] for _ in range(60)], axis=0)
    fits = [np.polyfit(sizes, column, 1, w=1 / column) for column in times.T]
    return np.maximum(fits, 0).T[::-1]


def eager_torch(runs):
    """From 2,048 rows on, the model's tensors come fresh from the kernel in every call, and a
    statement alone reuses its own. That cost is real, but then there is no truth to check by."""
    wrong = []
    for _ in range(runs):
        sizes = {"n": [1, 8, 64, 256, 512]}
        (series,) = ct.run(CODE / "frameworks.py", only="eager_torch", set=sizes).series
        lines = sorted((e for e in series.lines if e.function == "forward"), key=lambda e: e.line)
        alone = statements_alone([point.size for point in series.points])
        ours = np.array([[getattr(e, term).value for e in lines] for term in ("fixed", "marginal")])
        shares = [each / each.sum(axis=1, keepdims=True) for each in (ours, alone)]
        wrong.append(np.abs(shares[0] - shares[1]).sum(axis=1) / 2)
    for term, column in zip(("fixed", "marginal"), np.transpose(wrong), strict=True):
        print(
            f"eager torch: {np.median(column):.1%} of the {term} cost is on a wrong line "
            f"(at most 10% in {(column <= 0.1).sum()} of {runs})"
        )


def async_jax(runs):
    shares = []
    for _ in range(runs):
        (series,) = ct.run(CODE / "frameworks.py", only="async_jax").series
        issued = by_comment(series)["issues"].points[-1].seconds.value
        shares.append(issued / series.points[-1].seconds.value)
    print(f"async JAX: median {statistics.median(shares):.0%} on its line, least {min(shares):.0%}")


def cost(runs):
    """What follows the last sample, and the time at the largest size with and without the pass."""
    for case in ("eager_torch", "async_jax"):
        added, ratios = [], []
        for _ in range(runs):
            full, bare = (
                ct.run(CODE / "frameworks.py", only=case, no_trace=n) for n in (False, True)
            )
            events = read_session(full.path).events
            timing = max(event.at for event in events if isinstance(event, Samples))
            added.append((events[-1].at - timing) / max(3.0, 0.25 * timing))
            times = [each.series[0].points[-1].seconds.value for each in (full, bare)]
            ratios.append(times[0] / times[1])
        print(
            f"{case}: the pass takes at most {max(added):.2f}× its allowance; times are "
            f"{statistics.median(ratios):.2f}× those of --no-trace"
        )


def generating(n):
    import torch
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2").eval()
    prompt = torch.arange(100, 116)[None]
    settings = {"do_sample": False, "pad_token_id": 0, "attention_mask": torch.ones_like(prompt)}
    return lambda: model.generate(prompt, max_new_tokens=n, min_new_tokens=n, **settings)


def generate(runs):
    report = ct.run(f"{__file__}:generating", set={"n": [1, 2, 4, 8]}, include="transformers")
    (series,) = report.series
    explained = sum(line.points[-1].seconds.value for line in series.lines)
    print(f"generate: lines explain {explained / series.points[-1].seconds.value:.1%}")
    print(report)


def main() -> None:
    every = (planted, irregular, eager_torch, async_jax, cost, generate)
    checks = {each.__name__: each for each in every}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=sized(10, toy=1))
    parser.add_argument("--only", choices=checks, default=sized(None, toy="planted"))
    args = parser.parse_args()
    for name in [args.only] if args.only else list(checks)[:-1]:
        checks[name](args.runs)


if __name__ == "__main__":
    main()
