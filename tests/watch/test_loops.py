"""Real loops of real libraries, watched and bare."""

import os
import socket
import subprocess
import sys
from pathlib import Path

from costtui.engine.analysis.digest import SessionDigest
from costtui.engine.analysis.steps.points import steady_point
from costtui.engine.run.follow import open_feed
from tests.gpu.conftest import gpu, nvml_library  # noqa: F401 (fixtures)
from tests.run.harness import cli, codes

SCRIPTS = Path(__file__).parent / "scripts"
STEPS, SCALE = 12, 0.5  # of the planted times
PLANTED = {"data": 0.004, "forward": 0.008, "backward": 0.012, "optimizer": 0.006, "other": 0.005}
# What each loop takes for a step, and how often that has each planted phase.
LOOPS = {
    "plain": ("one update by SlowSgd", (1, 1, 1, 1, 1)),
    "workers": ("one update by SlowSgd", (0, 1, 1, 1, 1)),
    "no_loader": ("one update by SlowSgd", (0, 1, 1, 1, 1)),
    "accumulation": ("one update by SlowSgd, after 3 backward passes", (3, 3, 3, 1, 1)),
    "no_optimizer": ("one backward pass", (1, 1, 1, 0, 1)),
    "inference": ("one call of Net and MSELoss", (1, 1, 0, 0, 1)),
    "mixed_precision": ("one update by SlowSgd", (1, 1, 1, 0, 1)),
    "two_optimizers": ("one update by SlowSgd and SlowSgd", (1, 2, 2, 2, 1)),
    "compiled": ("one update by SlowSgd", (1, 1, 1, 1, 1)),
    "compiled_step": ("one update by Adam", (1, 0, 0, 0, 0)),
    "evaluation": ("one update by SlowSgd", (1, 1, 1, 1, 1)),
    "lightning": ("one update by SlowSgd", (1, 1, 1, 1, 0)),
    # It loads one batch ahead, so the last of the steady steps loads none.
    "trainer": ("one update by SlowSgd", ((STEPS - 3) / (STEPS - 2), 1, 1, 1, 0)),
    "generate": ("one call of GPT2LMHeadModel, which decodes a token", (0, 1, 0, 0, 0)),
}


def watch(folder, *command, options=(), **how):
    path = folder / "session.json"
    done = cli("watch", "-o", path, *options, "--", sys.executable, *command, **how)
    assert done.returncode == 0, done.stderr
    return open_feed(path), done.stdout


def results(output):
    return [line for line in output.splitlines() if line.startswith("result ")]


def bare(*command):
    unslowed = {**os.environ, "PLANTED_SCALE": "0"}
    done = subprocess.run([sys.executable, *command], capture_output=True, text=True, env=unslowed)
    assert done.returncode == 0, done.stderr
    return results(done.stdout)


def test_each_kind_of_loop_is_counted_divided_and_left_unchanged(tmp_path):
    """One command, which forks for each kind: importing the libraries is most of the time."""
    script, scaled = SCRIPTS / "loops.py", {**os.environ, "PLANTED_SCALE": str(SCALE)}
    feed, output = watch(
        tmp_path, script, ",".join(LOOPS), STEPS, options=["--no-trace"], env=scaled
    )
    found = dict(zip(LOOPS, results(output), strict=True))
    # These two train as `plain` does, so they need no bare run, with its imports.
    assert found.pop("lightning") == found.pop("trainer") == found["plain"]
    assert found.pop("generate") == f"result [{4 + STEPS}] 0"
    assert list(found.values()) == bare(script, ",".join(found), str(STEPS))
    digest = SessionDigest()
    for event in feed.session.events:
        digest.add(event)
    assert not digest.noticed
    processes = dict(zip(LOOPS, digest.runs[0].processes.values(), strict=True))
    for kind, (step, counts) in LOOPS.items():
        assert (kind, processes[kind].found.step, processes[kind].steps) == (kind, step, STEPS)
        # A busy machine only lengthens a phase. They add up, so time in the wrong one would show.
        phases = steady_point(processes[kind], None).phases
        for (name, planted), count in zip(PLANTED.items(), counts, strict=True):
            assert phases[name].value >= 0.99 * count * planted * SCALE, (kind, name)
    assert {"evaluation", "checkpoint"} <= processes["evaluation"].apart.keys()
    assert processes["compiled"].apart["compile"] > 0
    assert processes["workers"].seen.loader["num_workers"] == 2


def test_a_jax_loop_that_seldom_waits_is_counted_and_left_unchanged(tmp_path):
    command = (SCRIPTS / "jax_loop.py", "80", "20", "64")
    feed, output = watch(tmp_path, *command)
    (run,) = feed.report().watched
    assert (run.steps, run.step) == (80, "one call of the jitted train_step")
    assert results(output) == bare(*command)
    assert run.steady.phases["forward"].value > 0


def test_the_slow_one_of_two_ranks_is_named(tmp_path):
    loopback = {"GLOO_SOCKET_IFNAME": socket.if_indextoname(1)}
    environment = {**os.environ, **loopback, "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1"}
    torchrun = [
        *("-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"),
        *("--rdzv-backend=c10d", "--rdzv-conf=store_type=file"),
        f"--rdzv-endpoint={tmp_path / 'rendezvous'}",
    ]
    command = (*torchrun, SCRIPTS / "loops.py", "ranks", STEPS, "backward")
    report = watch(tmp_path, *command, options=["--no-trace"], env=environment)[0].report()
    assert [(each.rank, each.steps) for each in report.watched[0].ranks] == [(0, STEPS), (1, STEPS)]
    (said,) = (each.message for each in report.findings if each.code == "slow-rank")
    assert said.startswith("Rank 1 holds") and "most of all in backward" in said


def test_a_gpu_is_timed_by_events_and_its_waits_are_counted(gpu, tmp_path):  # noqa: F811
    gpu.set("utilisation", 40)
    feed, output = watch(tmp_path, SCRIPTS / "on_gpu.py", "90", options=["--no-trace"], env=gpu.env)
    report = feed.report()
    point = report.watched[0].steady
    # The host only queues the kernels, and waits for them all on a line outside every phase.
    assert point.phases["forward"].value >= 0.019
    assert point.phases["optimizer"].value >= 0.029
    assert point.usage.host_syncs == 12 and point.usage.peak_memory >= 1 << 20
    assert point.usage.method == "nvml"
    assert "host-sync" in codes(report) and "waits 0" in output


def test_a_device_that_is_stuck_does_not_hold_up_the_exit(gpu, tmp_path):  # noqa: F811
    script = """
import atexit, os, sys, torch
model, x = torch.nn.Linear(2, 2).cuda(), torch.ones(2, device="cuda")
for _ in range(8): model(x)
sys.modules["stand_in"].launch(1000); model(x)
atexit._run_exitfuncs(); print("left", flush=True); os._exit(0)
"""
    assert watch(tmp_path, "-c", script, env=gpu.env)[1] == "left\n"
