"""Known costs on known lines, in two files. A comment at the end of a line names it for tests."""

import itertools
import signal
import sys
import threading
import time

from planted_helper import middle

import costtui as ct

study = ct.Study("planted")
SIZES = [1, 10, 100, 400, 1000]
clock = time.thread_time


def spin(seconds):
    """For this much CPU time. It counts as library code, and is billed to its caller."""
    end = clock() + seconds
    while clock() < end:
        pass


spin.__code__ = spin.__code__.replace(co_filename="<library>")


@study.case(n=SIZES)
def two_files(n):
    def call():
        spin(2e-3)  # fixed
        spin(3e-6 * n)  # marginal
        middle(spin, n)
        spin(5e-4 + 1e-6 * n)  # both

    return call


@study.case(n=[100, 200, 400, 800, 1600, 3200])
def one_square(n):
    def call():
        spin(2e-4 + 1e-6 * n)
        spin(1e-9 * n * n)  # square

    return call


@study.case(n=[1000, 10_000, 50_000])
def tight_loop(n):
    big = 7**150

    def call():
        total = 0
        for each in range(n):
            total = big * big  # dear
            total = each  # cheap
        return total

    return call


@study.case(n=[1, 100])
def causes(n):
    lock, names = threading.Lock(), itertools.count()

    def call():
        time.sleep(2e-3)  # sleep
        lock.acquire()
        threading.Timer(2e-3, lock.release).start()
        with lock:  # lock
            pass
        with open("/dev/zero", "rb", buffering=0) as file:  # noqa: PTH123
            file.read(1 << 22)  # io
        sys.modules.pop("colorsys", None)
        import colorsys  # import

        spin(1e-5 * n)
        return colorsys, next(names)

    return call


@study.case(n=[1, 100, 300])
def logs_sometimes(n):
    calls = itertools.count(1)

    def call():
        spin(2e-4 + 2e-6 * n)
        if next(calls) % 10 == 0:
            spin(0.01)  # stall

    return call


@study.case(n=[2, 80])
def awkward(n):
    def descend(depth):
        if depth:
            return descend(depth - 1)
        try:
            raise ValueError
        except ValueError:
            spin(1e-3)  # handler

    def items():
        for _ in range(2):
            yield spin(5e-4)  # generator

    def call():
        descend(n)
        list(items())
        thread = threading.Thread(target=time.sleep, args=[2e-2])
        thread.start()
        thread.join()  # join

    return call


@study.case(hook=["tracer", "alarm", "all"])
def hooked(hook):
    def call():
        if hook != "alarm":
            sys.settrace(lambda *_: None)
        spin(1e-3)
        spin(3e-3)  # hooked
        if hook != "alarm":
            sys.settrace(None)

    if hook != "tracer":
        signal.signal(signal.SIGALRM, lambda *_: None)
    if hook == "all":
        signal.signal(signal.SIGPROF, lambda *_: None)
    return call


@study.case()
def no_source():
    return eval("lambda: spin(1e-4)")


@study.case()
def objects_to_tracing():
    def call():
        assert sys.gettrace() is None, "not under a debugger"

    return call


@study.case(n=[20_000])
def called_from_c(n):
    class Layer:
        def __call__(self, x):
            return x

    layer = Layer()

    def call():
        for each in range(n):
            layer(layer(layer(layer(each))))  # dear

    return call
