"""The inspectors alone, in this process."""

import gc
import itertools
import os
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from pathlib import Path

import pytest

from costtui.engine.probe.inspectors import host
from costtui.engine.probe.inspectors.causes import CauseFinder
from costtui.engine.probe.inspectors.listeners import Collections
from costtui.engine.probe.inspectors.sampler import StackSampler, free_timer
from costtui.engine.probe.inspectors.tracer import LineTracer
from costtui.engine.probe.inspectors.user_code import COSTTUI, PRESETS, UserCode
from costtui.engine.probe.worker.lines import LineInspector
from costtui.engine.probe.worker.placement import Placement
from costtui.engine.probe.worker.prepare import Ready
from costtui.engine.probe.worker.protocol import InspectLines
from costtui.engine.probe.worker.timer import Timer
from tests.run.harness import until


def spin(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        pass


def test_the_users_code_is_what_is_not_python_installed_or_costtui():
    files = [
        __file__,
        f"{PRESETS}a.py",
        f"{COSTTUI}api.py",
        os.__file__,
        pytest.__file__,
        "<string>",
    ]
    assert [file in UserCode() for file in files] == [True, True, False, False, False, False]
    assert pytest.__file__ in UserCode([str(Path(pytest.__file__).parent)])


def test_the_inspectors_load_under_any_name_and_import_no_framework():
    code = f"""
import importlib, pkgutil, sys
sys.modules["ours"] = package = type(sys)("ours")
package.__path__ = [{str(Path(host.__file__).parents[1])!r}]
for module in pkgutil.iter_modules([{str(Path(host.__file__).parent)!r}]):
    importlib.import_module(f"ours.inspectors.{{module.name}}")
"""
    assert subprocess.run([sys.executable, "-I", "-S", "-c", code]).returncode == 0


@pytest.mark.skipif(host.core_wait() is None, reason="needs the kernel's schedstat files")
def test_a_line_is_not_billed_for_the_turns_of_other_processes():
    def call():
        sum(range(5_000_000))

    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    busy = [sys.executable, "-S", "-c", "print(flush=True)\nwhile True: pass"]
    loops = [subprocess.Popen(busy, stdout=subprocess.PIPE) for _ in range(2)]
    try:
        assert all(loop.stdout.readline() for loop in loops)
        wall, own = time.perf_counter_ns(), time.thread_time_ns()
        with LineTracer(UserCode()).tracing() as trace:
            call()
        wall, own = time.perf_counter_ns() - wall, time.thread_time_ns() - own
    finally:
        os.sched_setaffinity(0, cores)
        for loop in loops:
            loop.kill()
            loop.communicate()
    billed = sum(each.time for each in trace.lines.values())
    assert abs(billed - own) < (wall - own) / 2


def test_only_cpu_time_uses_up_the_tracers_limit():
    def waiting():
        time.sleep(0.2)
        return

    def working():
        while time.thread_time() < end:
            pass

    end = time.thread_time() + 0.2
    for call, whole in ((waiting, True), (working, False)):
        with LineTracer(UserCode()).tracing(limit=5e7) as trace:
            call()
        assert trace.whole == whole


def test_the_time_on_a_lock_adds_up_over_calls():
    finder, lock = CauseFinder(UserCode(), False, int), threading.Lock()

    def call():
        with lock:
            pass

    totals = []
    for wait in (0.05, 0.0):
        lock.acquire()
        threading.Timer(wait, lock.release).start()
        with finder.finding(float("inf")) as found:
            call()
        totals.append(sum(each["lock"] for each in found.nanoseconds.values()))
    assert totals[1] > totals[0] > 0


def test_a_sampler_on_a_timer_finds_the_running_function_and_frees_its_signal():
    found, (number, timer) = Counter(), free_timer()
    with StackSampler(lambda lines, ns: found.update({next(lines)[2]: ns})).on_timer(
        (number, timer)
    ):
        spin(0.05)
    assert found.most_common(1)[0][0] == "spin"
    assert (signal.getsignal(number), signal.getitimer(timer)) == (signal.SIG_DFL, (0, 0))


def test_a_sampler_on_a_thread_ends_by_itself_and_restores_the_switch_interval():
    found, usual = [], sys.getswitchinterval()
    sampler = StackSampler(lambda lines, _: found.append([line[2] for line in lines]))
    gc.collect()  # it takes no sample while a collection is near
    sampler.start_thread(time.monotonic_ns() + 60 * 10**9, 3, lambda: 0, pytest.fail)
    until(lambda: not sampler.running)
    sampler.stop(wait=True)
    here = sys._getframe().f_code.co_name
    assert len(found) == 3 and all(here in each for each in found)
    assert sys.getswitchinterval() == usual


def test_collections_are_timed_only_while_the_listener_is_open():
    collections, callbacks = Collections(), gc.callbacks.copy()
    collections.open()
    gc.collect(0)
    collections.close()
    assert min(collections.take()) > 0 and gc.callbacks == callbacks
    gc.collect(0)
    assert collections.take() == []


def test_a_collection_and_a_wait_for_jax_are_causes_on_their_lines():
    import jax

    array = jax.numpy.ones(4)

    def call():
        gc.collect(0)
        jax.block_until_ready(array)

    with CauseFinder(UserCode(), False, int).finding(float("inf")) as found:
        call()
    first = call.__code__.co_firstlineno
    causes = {stack[-1][1] - first: spent for stack, spent in found.nanoseconds.items()}
    assert "gc" in causes[1] and "sync" in causes[2]


def test_the_line_of_a_rare_slow_call_is_found():
    calls = itertools.count(1)

    def call():
        spin(1e-4)
        if next(calls) % 10 == 0:
            spin(0.03)

    inspector = LineInspector(Ready(Timer(call, per_call=2e5), Placement()), UserCode())
    reply = inspector.look(InspectLines(0, None, 1e-3, causes=False, until_slow=14))
    slow = reply.sites[reply.slow.site]
    lines = {site.line for site in (slow, reply.sites[slow.caller])}
    assert call.__code__.co_firstlineno + 3 in lines


def test_a_package_that_pip_has_put_beside_the_users_own_is_not_the_users(tmp_path):
    for package in ("theirs/inner", "theirs", "mine"):
        (tmp_path / package).mkdir(parents=True, exist_ok=True)
        (tmp_path / package / "__init__.py").touch()
    (tmp_path / "theirs-1.dist-info").mkdir()
    (tmp_path / "theirs-1.dist-info/RECORD").write_text("theirs/__init__.py,,\nlone.py,,\n")
    files = ("theirs/inner/a.py", "lone.py", "mine/a.py", "train.py")
    assert [str(tmp_path / file) in UserCode() for file in files] == [False, False, True, True]
