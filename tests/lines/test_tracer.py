"""The tracer alone, in this process."""

import os
import subprocess
import sys
import time

import pytest

from costtui.engine.probe.inspectors.tracer import LineTracer
from costtui.engine.probe.inspectors.user_code import UserCode
from costtui.engine.probe.worker.interference import Scheduler


@pytest.mark.skipif(not Scheduler().available, reason="needs the kernel's schedstat files")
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
