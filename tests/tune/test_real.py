"""`tune` on real scripts. Each planted cost is far beyond what a busy machine could hide."""

import json
import os
import subprocess
import sys

import pytest

import costtui as ct
from costtui.engine.probe.watch import survey
from costtui.engine.remedies import catalogue
from costtui.engine.run.tune import arena, search
from tests.gpu.conftest import gpu, nvml_library  # noqa: F401 (fixtures)
from tests.run.harness import cli

JAX = """import sys
import jax
def update(w, x):
    return w - 0.1 * jax.grad(lambda w: ((x @ w) ** 2).mean())(w)
w, x = jax.numpy.ones((8, 8)), jax.numpy.ones((4, 8)) / 8
for step in range(int(sys.argv[1])):
    w = jax.jit(lambda w: update(w, x))(w).block_until_ready()
open("result", "w").write(str(sys._getframe().f_lineno))
"""
FUNCTION = """import gc
kept = [[] for _ in range(300_000)]
def bench(n):
    def call():
        gc.collect()
        return sum(range(n))
    return call
"""
LOADER = """import time, torch
torch.set_num_threads(1)
class Rows(torch.utils.data.{kind}):
    def __len__(self):
        return 64
    def __getitem__(self, index):
        time.sleep(0.02)
        return torch.rand(4) + index
    def __iter__(self):
        return map(self.__getitem__, range(64))
model = torch.nn.Linear(4, 1)
loader = torch.utils.data.DataLoader(Rows(), batch_size=2)
while True:
    for x in loader:
        model(x).sum().backward()
"""
EVERYTHING = """import gc
import torch
from torch import nn
torch.autograd.set_detect_anomaly(True)
class Trainer:
    def __init__(self):
        self.net = nn.Sequential(nn.Conv2d(2, 4, 3), nn.Flatten(), nn.Linear(16, 3)).to("{device}")
        self.optimizer = torch.optim.SGD(self.net.parameters(), lr=0.1)
    def fit(self, loader):
        while True:
            for x, y in loader:
                out = self.net(x.to("{device}"))
                loss = out.sum()
                self.optimizer.zero_grad()
                loss.backward()
                self.optimizer.step()
                torch.cuda.empty_cache()
                gc.collect(0)
rows = torch.utils.data.TensorDataset(torch.ones(4000, 2, 4, 4), torch.ones(4000))
Trainer().fit(torch.utils.data.DataLoader(rows, 4))
"""
PLANTED = """
from costtui.engine.remedies.option import Option, Stage
FRAMEWORKS = ("torch",)
def propose(script):
    source, call = script.calls("sum")[0]
    codes = {"wrong": "0", "crash": "1 / 0", "hang": "__import__('time').sleep(999)"}
    for name, code in codes.items():
        yield Option(name, Stage.SETTINGS, 1.0, source.replace(call, code), slot=name)
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_the_patch_applies_and_a_job_runs_with_it_unedited(folder):
    (folder / "train.py").write_text(JAX)
    (folder / "train.tune.patch").write_text("mine")
    script = "--", sys.executable, "train.py"
    done = cli(
        "tune", "--only", "jit-once,tf32", "-o", "s.json", "--format", "json", *script, 10**9
    )
    found = json.loads(done.stdout)["tune"]
    best, trials = found["best"], {each["remedies"][0]: each for each in found["trials"]}
    assert best["remedies"] == ["jit-once"] and best["confirmed"]["low"] > 2
    assert best["agreement"]["verdict"] == "identical" and found["baseline"]["value"] > 0
    assert trials["tf32"]["verdict"] == "skipped" and trials["jit-once"]["peak_memory"]
    assert (folder / "train.tune.patch").read_text() == "mine" and not (folder / "result").exists()
    for format in ("text", "md", "html"):
        assert "git apply train.tune.2.patch" in " ".join(
            cli("report", "s.json", "--format", format).stdout.split()
        )

    job = cli("watch", "--with", "s.json", *script, 30)
    assert job.returncode == 0 and (folder / "result").read_text() == "9"
    assert (folder / "train.py").read_text() == JAX and "recompiles" not in job.stderr
    subprocess.run(["git", "apply", "train.tune.2.patch"], check=True)
    assert "costtui" not in best["patch"] and "jitted_step(w)" in (folder / "train.py").read_text()
    assert "has it already" in cli("watch", "--with", "s.json", *script, 30).stderr


def test_planted_faults_fail_alone_on_a_function(folder, monkeypatch):
    (folder / "bench.py").write_text(FUNCTION)
    (folder / "more").mkdir()
    (folder / "more/planted.py").write_text(PLANTED)
    monkeypatch.setattr(catalogue, "__path__", [*catalogue.__path__, str(folder / "more")])
    monkeypatch.setattr(arena, "TO_START", 4.0)
    found = ct.tune("bench.py:bench", set={"n": 50}, only=["gc-collect", "planted"]).tune
    verdicts = {each.label: each.verdict for each in found.trials}
    assert verdicts == {
        "no gc.collect()": "faster",
        "wrong": "rejected",
        "crash": "failed",
        "hang": "failed",
    }
    assert found.best.remedies == ["gc-collect"] and "-        gc.collect()" in found.best.patch


@pytest.mark.parametrize("kind, agrees", [("Dataset", True), ("IterableDataset", False)])
def test_workers_must_give_the_same_samples(folder, monkeypatch, kind, agrees):
    def run(self, options):
        first = next(each for each in options if not each.spare)
        self._arena.first_steps([(), (first,)], "plain")
        found.append(self._checks.agreement((first,), thorough=True))
        return "checked"

    found = []
    monkeypatch.setattr(search.Search, "run", run)
    (folder / "train.py").write_text(
        LOADER.format(kind=kind).replace(
            "torch.rand(4)", "torch.rand(4)" if agrees else "torch.ones(4)"
        )
    )
    ct.tune([sys.executable, "train.py"], only="workers")
    assert found[0].verdict == ("close" if agrees else "different"), found


def proposals(folder, monkeypatch, text, **options):
    """The lines that each option would add and remove, and the reasons of the skipped."""

    def run(self, options):
        for each in options:
            patch = self._arena.script.patch([each])
            lines = patch.diff(str(folder)).splitlines()[2:]
            found[each.remedy] = [e[0] + e[1:].strip() for e in lines if e[0] in "+-"] or patch.env
        return "proposed"

    found = {}
    monkeypatch.setattr(search.Search, "run", run)
    (folder / "train.py").write_text(text)
    trials = ct.tune([sys.executable, "train.py"], **options).tune.trials
    return {each.label: each.reason for each in trials} | found


def test_what_the_remedies_make_of_one_script_on_a_gpu(folder, monkeypatch, gpu):  # noqa: F811
    for name, value in gpu.env.items():
        monkeypatch.setenv(name, value)
    found = proposals(folder, monkeypatch, EVERYTHING.format(device="cuda"))
    assert found["debugging"][1] == "+torch.autograd.set_detect_anomaly(False)"
    assert found["fused-optimizer"][1].endswith("lr=0.1, fused=True)")
    assert found["pin-memory"][1].endswith("DataLoader(rows, 4, pin_memory=True))")
    assert found["batched-fetch"][-1].endswith("(BatchedTensors(*rows[:]), 4, collate_fn=list))")
    assert found["tf32"] == ['+torch.set_float32_matmul_precision("high")']
    assert found["cudnn-benchmark"] == ["+torch.backends.cudnn.benchmark = True"]
    assert found["channels-last"] == ["+self.net.to(memory_format=torch.channels_last)"]
    assert found["cuda-graphs"] == ['+self.net.compile(mode="reduce-overhead")']
    assert found["bf16"][2:] == [
        '+with torch.autocast("cuda", dtype=torch.bfloat16):',
        '+out = self.net(x.to("cuda"))',
        "+loss = out.sum()",
    ]
    assert found["gc-collect"] == ["-gc.collect(0)"]
    assert found["empty-cache"] == ["-torch.cuda.empty_cache()"]
    assert "tensors in memory" in found["workers"]


def test_exact_leaves_out_what_lowers_precision_and_the_rest_runs_on_a_gpu(folder, gpu):  # noqa: F811
    text = EVERYTHING.format(device="cuda").replace("(True)", "(False)")
    (folder / "train.py").write_text(text)
    only = "tf32,pin-memory,cudnn-benchmark"
    done = gpu.cli(
        "tune",
        "--exact",
        "--only",
        only,
        "--format",
        "json",
        "--",
        sys.executable,
        folder / "train.py",
    )
    trials = {each["remedies"][0]: each for each in json.loads(done.stdout)["tune"]["trials"][::-1]}
    assert "--exact" in trials.pop("tf32")["reason"]
    assert {each["agreement"]["verdict"] for each in trials.values()} == {"identical"}


@pytest.mark.parametrize(
    "words, said",
    [
        (["--only", "fast", "--", "true"], "there is no remedy 'fast'"),
        (["--memory", "lots", "--", "true"], "--memory"),
        (["--patch", "train.py", "--", "true"], "name a file for the diff"),
        (["--patch", "taken", "--", "true"], "exists"),
        (["numpy-basics"], "is a preset"),
        (["--set", "n=1,2", "--", "true", "{n}"], "one setting"),
    ],
)
def test_bad_input_is_refused_in_one_line(folder, words, said):
    (folder / "taken").touch()
    done = cli("tune", *words)
    assert done.returncode == 2 and said in done.stderr and done.stderr.count("\n") == 1


def test_autocast_to_float32_is_no_mixed_precision(monkeypatch):
    """nanoGPT enters it with --dtype=float32, and on a GPU torch then calls it enabled."""
    import torch

    monkeypatch.setattr(torch, "is_autocast_enabled", lambda device: True)
    for kind, mixed in ((torch.float32, False), (torch.bfloat16, True)):
        monkeypatch.setattr(torch, "get_autocast_dtype", lambda device, kind=kind: kind)
        assert survey._of_model(torch, torch.nn.Linear(2, 2))["autocast"] is mixed


LOOKALIKES = """import os, torch
from gc import collect as sweep
from contextlib import nullcontext as set_num_threads, nullcontext as set_detect_anomaly
def collect(count=0):
    return sum(range(200_000))
def in_worker(number):
    torch.set_num_threads(1)
os.environ["CUDA_LAUNCH_BLOCKING"] = "1"
before = os.environ.get("CUDA_LAUNCH_BLOCKING")
set_num_threads(7)
set_detect_anomaly(True)
torch.autograd.set_detect_anomaly(True)
torch.set_num_threads(3)
kept, model = [[] for _ in range(100_000)], torch.nn.Linear(4, 1).to("cuda")
while True:
    collect()
    model(torch.ones(4, device="cuda")).sum().backward()
    sweep()
"""


def test_a_remedy_edits_only_the_librarys_own_calls(folder, monkeypatch, gpu):  # noqa: F811
    for name, value in gpu.env.items():
        monkeypatch.setenv(name, value)
    text = LOOKALIKES.replace("threads(3)", f"threads({len(os.sched_getaffinity(0)) + 1})")
    found = proposals(folder, monkeypatch, text, only="gc-collect,threads,debugging")
    assert found["gc-collect"] == ["-sweep()", "+pass"]
    assert found["threads"][1:] == ["+torch.set_num_threads(1)"]
    assert [line for line in found["debugging"] if line[0] == "+"] == [
        '+os.environ["CUDA_LAUNCH_BLOCKING"] = "0"',
        "+torch.autograd.set_detect_anomaly(False)",
    ]


def test_a_replayed_graph_is_no_model():
    assert survey._of_model(pytest.importorskip("torch"), object()) == {}
