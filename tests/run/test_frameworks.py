"""The real torch and JAX, on the CPU."""

import contextlib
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
from costtui.engine.run.workers.pool import WorkerPool
from costtui.engine.run.workers.process import Launch
from costtui.engine.session.events import Failed, Samples
from costtui.engine.session.session import Session
from costtui.engine.session.spec import Options
from costtui.engine.traces import summarise_file
from tests.run.harness import events, finish, marked_processes, measure, start, until, write_study


def by_case(report):
    return {series.case: series.points[-1] for series in report.series}


@pytest.mark.alone
def test_an_unblocked_jax_matmul_is_timed_as_long_as_a_blocked_one(tmp_path):
    body = """
        import jax, types
        study = ct.Study("s")
        x, f = jax.numpy.ones((600, 600)), jax.jit(lambda x: x @ x)
        @study.case()
        def blocked(): return lambda: f(x).block_until_ready()
        @study.case()
        def unblocked(): return lambda: f(x)
        @study.case()
        def in_a_pytree(): return lambda: {"a": [1, (f(x),)], 2: None}
        @study.case()
        def in_an_object(): return lambda: types.SimpleNamespace(y=f(x))
        @study.case()
        def dropped(): return lambda: f(x) is None
    """
    points = by_case(
        measure(write_study(tmp_path, body), device="cpu", precision=0.05, no_trace=True)
    )
    blocked = points.pop("blocked").spread.min
    for name, point in points.items():
        # Dispatch alone is 200 times shorter; a shared machine can halve or double either side.
        assert 0.4 < point.spread.min / blocked < 2.5, name


def test_a_second_compilation_leaves_the_fit_clean_and_one_on_every_call_is_reported(tmp_path):
    body = """
        import itertools, jax, jax.numpy as jnp
        study = ct.Study("s")
        @study.case()
        def twice():
            f = jax.jit(lambda x: x + 1)
            inputs = itertools.chain([1.0], itertools.repeat(jnp.ones(3)))
            return lambda: f(next(inputs))
        @study.case()
        def always(): return lambda: jax.jit(lambda x: x + 1)(1.0)
    """
    report = measure(write_study(tmp_path, body), max_time=3)
    assert [each.case for each in report.findings if each.code == "recompiles"] == ["always"]
    points = by_case(report)
    assert points["twice"].spread.p99 < points["always"].spread.min


def test_torch_compile_giving_up_is_noticed_at_the_sizes_that_run_eagerly(tmp_path):
    body = """
        import torch, torch._dynamo
        torch._dynamo.config.recompile_limit = 2
        double = torch.compile(lambda x: x * 2, dynamic=False, backend="eager")
        def f(n):
            x = torch.ones(n)
            return lambda: double(x)
    """
    report = measure(f"{write_study(tmp_path, body)}:f", settings={"n": "2,3,4,5"}, no_trace=True)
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
    run = start("torch-collectives", device="cpu", settings={"size": "1K,64K,1M"}, quick=True)
    until(lambda: events(run, Samples) or not run.live, 120)
    listening = [
        connection.laddr.ip
        for process in marked_processes(str(tmp_path))
        for connection in process.net_connections("tcp")
        if connection.status == psutil.CONN_LISTEN
    ]
    assert run.wait(120)
    assert listening and set(listening) <= {"127.0.0.1", "::1"}
    series = run.report().series
    assert [each.case for each in series] == ["all_reduce", "all_gather", "broadcast"]
    assert all(point.samples and not point.error for each in series for point in each.points)
    assert not marked_processes(str(tmp_path))


def test_the_slowest_rank_counts_and_one_that_dies_or_hangs_fails_the_point(tmp_path, monkeypatch):
    monkeypatch.setenv("TEST_MARK", str(tmp_path))
    body = """
        study = ct.Study("s", ranks=2)
        @study.case(n=[1, 2, 3])
        def f(n):
            act, amount = [(time.sleep, 0.01), (os._exit, 9), (time.sleep, 1000)][n - 1]
            return lambda: os.environ["RANK"] == "1" and act(amount)
    """
    run = finish(write_study(tmp_path, body), timeout=2, device="cpu", no_trace=True)
    assert run.report().series[0].points[0].spread.min >= 0.01
    failures = {event.size: event.message for event in events(run, Failed)}
    assert failures.keys() == {2, 3}
    assert "rank 1 exited with status 9" in failures[2] and "limit of 2 s" in failures[3]
    assert not marked_processes(str(tmp_path))


def test_a_study_can_bring_its_own_launcher(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_DISABLE_SHARE_RDZV_TCP_STORE", "1")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    body = f"""
        torchrun = "-m torch.distributed.run --nproc-per-node=2 --local-addr=127.0.0.1"
        meeting = "--rdzv-backend=c10d --rdzv-conf=store_type=file --rdzv-endpoint={tmp_path}/r"
        launcher = ["env", "MINE=yes", sys.executable, *torchrun.split(), *meeting.split()]
        study = ct.Study("s", ranks=2, launcher=launcher)
        @study.case()
        def f(): return ct.Timed(int, figures={{k: os.environ[k] for k in ("MINE", "WORLD_SIZE")}})
    """
    point = measure(write_study(tmp_path, body), device="cpu", no_trace=True).series[0].points[0]
    assert point.figures == {"MINE": "yes", "WORLD_SIZE": "2"}
