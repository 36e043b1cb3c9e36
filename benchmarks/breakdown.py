"""The breakdown of a step: against planted costs, and against torch.profiler on any script.

    python benchmarks/breakdown.py                      planted costs
    python benchmarks/breakdown.py [--peer] -- PYTHON SCRIPT...

For a script it gives how much of a step is placed. With --peer the script also runs under
torch.profiler, for as many steps: once plain, for its operators' shares, and once with stacks, for
its time and the size of its trace, if STACKS=1. Set INFERENCE=1 for a script with no optimiser.
"""

import argparse
import json
import os
import runpy
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from _common import TOY, sized

PLANTED = sized(0.010, toy=0.001)
TOP, RUNS = 5, sized(3, toy=1)  # each figure is the median of so many runs


def spin():
    end = time.perf_counter() + PLANTED
    while time.perf_counter() < end:
        pass


def torch_loop():
    import torch
    from torch import nn

    class Slow(nn.Module):
        def forward(self, x):
            spin()
            return x

    class SlowBack(nn.Module):
        def forward(self, x):
            x = x.clone()
            x.register_hook(lambda _: spin())
            return x

    layer = nn.TransformerEncoderLayer(128, 4, 256, batch_first=True)
    model = nn.Sequential(layer, Slow(), nn.Linear(128, 128), SlowBack(), nn.Linear(128, 8))
    optimiser, x = torch.optim.AdamW(model.parameters()), torch.randn(8, 64, 128)
    while True:
        model(x).square().mean().backward()
        optimiser.step()


def jax_loop():
    """The planted line's true share is the difference that it makes, in alternating calls."""
    import jax
    import jax.numpy as jnp
    import numpy as np

    def loss(weights, x, planted):
        x = jnp.tanh(x @ weights)
        if planted:
            x = x + jnp.sort(jax.lax.stop_gradient(x[:128]), axis=1).mean(axis=0)  # planted
        return jnp.tanh(x @ weights).mean()

    side = sized(512, toy=32)
    x, step = (
        jax.random.normal(jax.random.key(0), (side, side)),
        jax.jit(jax.grad(loss), static_argnums=2),
    )

    def took(planted):
        start = time.perf_counter()
        step(x / side, x, planted).block_until_ready()
        return time.perf_counter() - start

    if sys.argv[-1] == "truth":
        print(np.median([1 - took(False) / took(True) for _ in range(100)]))
    while sys.argv[-1] != "truth":
        took(True)


def watched(command, folder, job=False):
    """Its series. Of a job also its session's bytes, and its window's seconds and steps."""
    from costtui.engine.run.follow import open_feed
    from costtui.tui.exports.text import text_report

    session, steps = Path(folder, "session.json"), str(sized(20, toy=3))
    watching = [sys.executable, "-m", "costtui", "watch", "--overwrite", "-o", session]
    done = subprocess.run(
        [*watching, *["--steps", steps] * (not job), "--", *command], capture_output=True
    )
    if done.returncode:
        sys.exit(done.stderr.decode())
    feed, start = open_feed(session), time.perf_counter()
    text_report(report := feed.report())
    shown = time.perf_counter() - start
    if not job:
        return report.series[0], None, None, None
    events = feed.session.events
    found = next(at for at, each in enumerate(events) if hasattr(each, "dissection"))
    # The last step before the window was recorded no later than the window opened.
    blocks = [each for each in events[:found] if hasattr(each, "apart")]
    first = next(at for at, each in enumerate(blocks) if "inspection" in each.apart)
    seconds = events[found].at - blocks[first - 1].at + shown
    steps = sum(each.times.get("inspection", 0) for each in blocks) - 1  # it spans parts of two
    return report.series[0], session.stat().st_size, seconds, steps


def planted_errors(folder):
    modules = watched([sys.executable, __file__, "torch"], folder)[0].breakdown.modules
    costs = {each.kind: each.cost for each in modules}
    yield "torch, forward", costs["Slow"].forward.value / PLANTED - 1
    yield "torch, backward", costs["SlowBack"].backward.value / PLANTED - 1
    if not TOY:
        command = [sys.executable, __file__, "jax"]
        series = watched(command, folder)[0]
        line = next(
            each for each in series.lines.lines if (each.source or "").endswith("# planted")
        )
        truth = float(subprocess.check_output([*command, "truth"])) * series.points[0].cost.value
        yield "JAX, a jitted line", line.nearest(None).cost.value / truth - 1


def planted(folder):
    runs = [dict(planted_errors(folder)) for _ in range(RUNS)]
    for name in runs[0]:
        print(f"{name}: {', '.join(f'{each[name]:+.1%}' for each in runs)}")


def under_profiler(steps, stacks, file, script):
    """A step is an update of the first optimiser, or without one a call of the first module."""
    import torch
    from torch.optim.optimizer import register_optimizer_step_post_hook

    state = {"count": 0}
    profiler = torch.profiler.profile(with_stack=stacks, record_shapes=stacks)

    def step(owner, *_):
        if state.setdefault("owner", owner) is not owner:
            return
        state["count"] += 1
        if state["count"] == 8:
            state["start"] = time.perf_counter()
            profiler.start()
        elif state["count"] == 8 + steps:
            profiler.stop()
            averages = profiler.key_averages()
            averages.table(sort_by="self_cpu_time_total")
            found = {"seconds": time.perf_counter() - state["start"]}
            profiler.export_chrome_trace(file)
            found |= {"bytes": Path(file).stat().st_size}
            found["own"] = {each.key: each.self_cpu_time_total for each in averages}
            Path(file).write_text(json.dumps(found))
            os._exit(0)

    if os.environ.get("INFERENCE"):
        torch.nn.modules.module.register_module_forward_pre_hook(step)
    else:
        register_optimizer_step_post_hook(step)
    sys.argv, sys.path[0] = script, str(Path(script[0]).resolve().parent)
    runpy.run_path(script[0], run_name="__main__")


def against_peer(command, series, folder):
    def profiled(stacks, steps=8):
        file = Path(folder, "peer.json")
        arguments = [command[0], __file__, "peer", str(steps), str(int(stacks)), file, *command[1:]]
        subprocess.run(arguments, capture_output=True, check=True)
        return json.loads(file.read_text())

    def shares(times):
        """Of the time in ATen's operators, which both tools see in the same way."""
        whole = sum(time for name, time in times.items() if "aten::" in name)
        return {name: time / whole for name, time in times.items() if "aten::" in name}

    ours, theirs = [], []
    for run in range(RUNS):
        series = watched(command, folder)[0] if run else series
        ours.append(shares({one.name: one.cost.share for one in series.breakdown.operators}))
        theirs.append(shares(profiled(False)["own"]))
    for name in sorted(theirs[0], key=theirs[0].get, reverse=True)[:TOP]:
        mine, peers = ([100 * each.get(name, 0) for each in runs] for runs in (ours, theirs))
        apart, spread = statistics.median(mine) - statistics.median(peers), max(peers) - min(peers)
        print(f"  {name}: {apart:+.1f} points; the peer's own runs differ by {spread:.1f}")
    if os.environ.get("STACKS"):
        _, size, seconds, steps = watched(command, folder, job=True)
        peer = profiled(True, steps)
        print(f"  {steps} steps: {seconds:.2f} s, {seconds / peer['seconds']:.2f} of the peer's")
        print(f"  the session: {size:,} bytes, 1/{peer['bytes'] / size:.0f} of the peer's trace")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--peer", action="store_true")
    parser.add_argument("command", nargs="*")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if not args.command:
            return planted(folder)
        series = watched(args.command, folder)[0]
        parts, callers = (
            series.breakdown,
            {at for s in series.breakdown.slices for at in s.lines[:-1]},
        )
        # Python's time on a line that only calls the user's other lines does not count as placed.
        placed = [s for s in parts.slices if s.modules or s.operator or {*s.lines[-1:]} - callers]
        print(
            f"a step of {parts.seconds.value * 1e3:.1f} ms: "
            f"{sum(each.seconds for each in placed) / parts.seconds.value:.1%} placed, "
            f"{parts.in_modules:.1%} in modules, {parts.in_operators:.1%} in operators"
        )
        return against_peer(args.command, series, folder) if args.peer else None


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["torch"]:
            torch_loop()
        case ["jax", *_]:
            jax_loop()
        case ["peer", steps, stacks, file, *script]:
            under_profiler(int(steps), stacks == "1", file, script)
        case _:
            main()
