"""Other inputs of the same kinds, and look-alikes that must raise nothing."""

import asyncio
import dataclasses
import functools
import itertools
import os
import queue
import random
import subprocess
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import costtui as ct

study = ct.Study("more")
WAITS, ITEMS = [2, 8], [1000, 10_000, 100_000]


def spin(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        pass


def sleep(milliseconds):
    time.sleep(milliseconds / 1000)


def every(count, extra, usual=2e-4):
    calls = itertools.count(1)
    return lambda: (spin(usual), next(calls) % count or extra())


@study.case()
def checkpoint():
    def save():
        with tempfile.TemporaryFile() as file:
            file.write(bytes(1 << 20))
        spin(0.02)

    return every(100, save)


@study.case()
def nap():
    return every(7, lambda: sleep(10))


@study.case()
def refill():
    """At random, one call in 20 takes 10 ms more."""
    chance = random.Random(0).random
    return lambda: spin(2e-4 + 0.01 * (chance() < 0.05))


@study.case()
def every_other():
    return every(2, lambda: spin(0.015), usual=0.025)


@study.case()
def on_a_timer():
    """10 ms in every 100: a ninth more than the usual call."""
    due = 0.0

    def call():
        nonlocal due
        spin(5e-4)
        if (now := time.perf_counter()) > due:
            due = now + 0.1
            spin(0.01)

    return call


@dataclasses.dataclass
class Reply:
    body: object


@study.case(n=WAITS)
def nested(n):
    pool = ThreadPoolExecutor(1)
    return lambda: {"a": [1, Reply((pool.submit(sleep, n),))]}


@study.case(n=WAITS)
def coroutine(n):
    return lambda: asyncio.sleep(n / 1000)


@study.case(n=WAITS)
def generator_of_futures(n):
    pool = ThreadPoolExecutor(1)
    return lambda: (pool.submit(sleep, n / 2) for _ in range(2))


@study.case(n=WAITS)
def async_generator(n):
    async def items():
        await asyncio.sleep(n / 1000)
        yield n

    return items


@study.case(n=WAITS)
def torch_future(n):
    import torch

    def call():
        future = torch.futures.Future()
        threading.Timer(n / 1000, future.set_result, [n]).start()
        return future

    return call


@study.case()
def endless():
    return lambda: (each for each in itertools.repeat(None))


@study.case()
def returns_its_state():
    batches = itertools.count()
    return lambda: (next(batches), batches)


@study.case(n=WAITS)
def dropped_future(n):
    pool = ThreadPoolExecutor(1)
    return lambda: pool.submit(sleep, n) and None


@study.case(n=WAITS)
def dropped_thread(n):
    return lambda: threading.Thread(target=time.sleep, args=[n / 200]).start()


@study.case()
def dropped_process():
    return lambda: os.posix_spawnp("sleep", ["sleep", "0.03"], os.environ) and None


@study.case()
def prefetching():
    """A bounded queue holds the loop back, so the loop pays for the producer's 3 ms."""
    batches = queue.Queue(2)

    def produce():
        while True:
            batches.put(sleep(3))

    threading.Thread(target=produce, daemon=True).start()
    return batches.get


@study.case()
def waits_for_a_program():
    return lambda: subprocess.run(["true"], check=True)


@study.case(n=ITEMS)
def own_cache(n):
    known = {}
    return lambda: known[n] if n in known else known.setdefault(n, sum(range(n)))


@study.case(n=ITEMS)
def spent_generator(n):
    items = (each * each for each in range(n))
    return lambda: sum(items)


@study.case(n=ITEMS)
def lazy_start(n):
    start = functools.cache(lambda: spin(0.02))
    return lambda: (start(), sum(range(n)))[1]


@study.case(n=ITEMS)
def lazy_table(n):
    table = functools.cache(lambda: [float(each) ** 0.5 for each in range(n)])
    return lambda: sum(table())


@study.case(n=ITEMS)
def lazy_constant(n):
    start = functools.cache(lambda: spin(0.02))
    return lambda: start()


@study.case(n=[100_000, 1_000_000, 4_000_000])
def into_a_buffer(n):
    x, out = np.ones(n), np.empty(n)
    return lambda: np.negative(x, out=out)


@study.case(n=[64, 256, 1024])
def really_constant(n):
    import jax

    x, corner = jax.numpy.ones((n, n)), jax.jit(lambda x: x[0, 0] + 1)
    return lambda: corner(x)


@study.case(n=[256, 1024])
def dead_under_torch_compile(n):
    import torch

    x = torch.ones(n, n)
    step = torch.compile(lambda x: (x @ x).shape[0] + x[0, 0], backend="aot_eager")
    return lambda: step(x)


@study.case(n=[1, 2])
def leaks(n):
    kept = []
    return lambda: (spin(1e-3), kept.append(b"x" * (n << 16)))


@study.case(n=[1, 2])
def scans_its_history(n):
    history = []
    return lambda: (history.extend(range(20 * n)), sum(history))


@study.case(n=[1000, 100_000])
def neighbour(n):
    return lambda: sum(range(n))
