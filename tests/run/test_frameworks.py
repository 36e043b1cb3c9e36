"""The real torch and JAX, on the CPU."""

import contextlib
import os
import sys
from pathlib import Path

import psutil
import pytest

from costtui.engine.probe.worker.protocol import Load, TraceFile, TracePoint
from costtui.engine.run.control import Control
from costtui.engine.run.recorder import Recorder
from costtui.engine.run.run import make_spec
from costtui.engine.run.target import resolve
from costtui.engine.run.workers.output import Log
from costtui.engine.run.workers.pool import Launch, WorkerPool
from costtui.engine.session.events import Failed, Printed, Samples, Session
from costtui.engine.session.spec import Options
from costtui.engine.traces import summarise_file
from tests.run.harness import (
    events,
    fastest,
    marked_processes,
    start,
    stopped_once,
    until,
    visited,
    write_study,
)


@pytest.fixture(scope="module")
def jax_run(tmp_path_factory):
    body = """
        import itertools, types, jax, numpy
        study = ct.Study("s")
        slow, x = jax.jit(lambda x: x @ x), jax.device_put(numpy.ones((600, 600), "float32"))
        def cpu_time():
            start = time.process_time()
            slow(x).block_until_ready()
            return time.process_time() - start
        print("CPU time", min(cpu_time() for _ in range(5)))
        @study.case()
        def unblocked(): return lambda: slow(x)
        @study.case()
        def in_a_pytree(): return lambda: {"a": [1, (slow(x),)], 2: None}
        @study.case()
        def in_an_object(): return lambda: types.SimpleNamespace(y=slow(x))
        @study.case()
        def dropped(): return lambda: slow(x) is None
        @study.case()
        def twice():
            f = jax.jit(lambda x: x + 1)
            inputs = itertools.chain([1.0], itertools.repeat(x))
            return lambda: f(next(inputs))
        @study.case()
        def always(): return lambda: jax.jit(lambda x: x + 1)(1.0)
    """
    study = write_study(tmp_path_factory.mktemp("jax"), body)
    return visited(study, 6, 3, device="cpu", max_time=100)


@pytest.mark.parametrize("series", range(4), ids=["plain", "pytree", "object", "dropped"])
def test_a_jax_call_is_timed_until_its_work_is_done(jax_run, series):
    """No call can finish sooner than all cores could do its work. Its dispatch alone would."""
    (said,) = [each.text for each in events(jax_run, Printed) if each.text.startswith("CPU time")]
    visits = [each for each in events(jax_run, Samples) if each.series == series]
    least = float(said.split()[-1]) / os.cpu_count()
    assert min(min(each.seconds) for each in visits) > least / 3


def test_a_second_compilation_is_passed_over_and_one_on_every_call_is_reported(jax_run):
    findings = jax_run.report().findings
    assert [each.case for each in findings if each.code == "recompiles"] == ["always"]


def test_torch_compile_giving_up_is_noticed_at_the_sizes_that_run_eagerly(tmp_path):
    body = """
        import torch, torch._dynamo
        torch._dynamo.config.recompile_limit = 2
        double = torch.compile(lambda x: x * 2, dynamic=False, backend="eager")
        def f(n):
            x = torch.ones(n)
            return lambda: double(x)
    """
    report = visited(f"{write_study(tmp_path, body)}:f", 4, settings={"n": "2,3,4,5"}).report()
    (finding,) = [each for each in report.findings if each.code == "recompiles"]
    assert "n=4, 5: torch.compile reached its limit" in finding.message


@pytest.mark.parametrize(
    ("body", "evidence"),
    [
        ("import torch\ndef f(): return torch.ones(8, 8) @ torch.ones(8, 8)", b"aten::mm"),
        ("import jax\ng = jax.jit(lambda x: x + 1)\ndef f(): return g(1.0)", b"/host:CPU"),
    ],
)
def test_the_real_profilers_run_and_a_trace_without_a_gpu_is_unknown(tmp_path, body, evidence):
    spec = make_spec(f"{write_study(tmp_path, body)}:f", Options())
    load = Load(resolve(spec, sys.executable, None).loadable, False, {}, [], False, 60)
    launch = Launch(sys.executable, 60, {"CUDA_VISIBLE_DEVICES": "", "JAX_PLATFORMS": "cpu"})
    pool = WorkerPool(launch, load, Log(Recorder(Session(spec))), Control())
    with contextlib.closing(pool):
        reply = pool.ask(TracePoint(0, None, str(tmp_path)), TraceFile, 0, {})
    assert evidence in Path(reply.path).read_bytes()
    summary = summarise_file(Path(reply.path), calls=reply.calls)
    assert summary.problem and not summary.devices


def test_torch_collectives_runs_on_two_gloo_ranks_that_listen_on_loopback(tmp_path, monkeypatch):
    monkeypatch.setenv("TEST_MARK", str(tmp_path))
    run = start("torch-collectives", device="cpu", settings={"size": "1K,64K"}, quick=True)
    until(lambda: events(run, Samples) or not run.live, 120)
    listening = [
        connection.laddr.ip
        for process in marked_processes(str(tmp_path))
        for connection in process.net_connections("tcp")
        if connection.status == psutil.CONN_LISTEN
    ]
    stopped_once(lambda run: len({(e.series, e.size) for e in events(run, Samples)}) == 6, run)
    assert listening and set(listening) <= {"127.0.0.1", "::1"}
    series = run.report().series
    assert [each.case for each in series] == ["all_reduce", "all_gather", "broadcast"]
    assert all(point.samples and not point.error for each in series for point in each.points)
    until(lambda: not marked_processes(str(tmp_path)))  # the ranks' guardians end after them


def test_the_slowest_rank_counts_and_one_that_dies_or_hangs_fails_the_point(tmp_path, monkeypatch):
    monkeypatch.setenv("TEST_MARK", str(tmp_path))
    body = """
        study = ct.Study("s", ranks=2)
        @study.case(n=[1, 2, 3])
        def f(n):
            act, amount = [(time.sleep, 0.01), (os._exit, 9), (time.sleep, 1000)][n - 1]
            return lambda: os.environ["RANK"] == "1" and act(amount)
    """
    run = visited(write_study(tmp_path, body), 3, timeout=2, device="cpu")
    assert fastest(run, 1) >= 0.01
    failures = {event.size: event.message for event in events(run, Failed)}
    assert failures.keys() == {2, 3}
    assert "rank 1 exited with status 9" in failures[2] and "limit of 2 s" in failures[3]
    until(lambda: not marked_processes(str(tmp_path)))
