"""The timer, on a clock that moves only when a call says so."""

import itertools

import pytest

from costtui.engine.probe.worker.timer import MIN_SAMPLE, Timer

MS = 1_000_000


class Bench:
    def __init__(self, costs):
        self.now = self.cpu = self.calls = self.compiles = self.queued = 0
        self.costs = iter(costs)

    def work(self, duration):
        self.now += duration
        self.cpu += duration

    def call(self, *arguments):
        self.calls += 1
        self.work(next(self.costs))

    def timer(self, call=None, **parts):
        clocks = {"clock": lambda: self.now, "cpu_clock": lambda: self.cpu}
        return Timer(call or self.call, compiles=lambda: self.compiles, **clocks, **parts)


def test_the_warm_up_lasts_until_the_time_stops_falling():
    bench = Bench(itertools.chain([16 * MS, 12 * MS, 8 * MS, 4 * MS], itertools.repeat(2 * MS)))
    timer = bench.timer()
    timer.warm_up(first_call=100 * MS)
    assert set(timer.measure(10 * MS).totals) == {2 * MS}


def test_a_slow_steady_call_is_warmed_only_once():
    bench = Bench(itertools.repeat(2000 * MS))
    bench.timer().warm_up(first_call=2000 * MS)
    assert bench.calls == 1


def test_short_calls_are_batched_and_long_ones_are_not():
    for cost, batched in [(100, True), (MIN_SAMPLE, False)]:
        timer = Bench(itertools.repeat(cost)).timer()
        timer.warm_up(cost)
        burst = timer.measure(MS)
        assert (burst.batch > 1) == batched
        assert {total / burst.batch for total in burst.totals} == {cost}


def test_every_call_of_a_batch_is_waited_for_and_dispatch_is_told_apart():
    bench = Bench(itertools.repeat(1000))
    timer = bench.timer(wait=lambda result: bench.work(3000))
    timer.warm_up(4000)
    burst = timer.measure(MS)
    assert burst.batch > 1
    assert (burst.totals[0] / burst.batch, burst.dispatch[0] / burst.batch) == (4000, 1000)


def test_the_step_before_a_call_counts_neither_as_time_nor_as_cpu_time():
    bench = Bench([])

    def sleep(fresh):
        assert fresh == "input"
        bench.now += MS

    burst = bench.timer(sleep, before=lambda: (bench.work(5 * MS), ("input",))[1]).measure(30 * MS)
    assert set(burst.totals) == {MS}
    assert burst.cpu == 0


@pytest.mark.parametrize(("compiling_calls", "recompiles"), [(2, False), (10**9, True)])
def test_only_a_call_that_keeps_compiling_is_said_to_recompile(compiling_calls, recompiles):
    bench = Bench(itertools.repeat(30 * MS))

    def call():
        bench.compiles += bench.calls < compiling_calls
        bench.call()

    timer = bench.timer(call)
    timer.warm_up(30 * MS)
    assert timer.recompiles == recompiles
    assert timer.measure(0).compiled == [recompiles]


def test_a_long_visit_keeps_reporting_in():
    bench, beats = Bench(itertools.repeat(10 * MS)), []
    bench.timer(beat=lambda: beats.append(bench.now)).measure(2000 * MS)
    assert max(b - a for a, b in itertools.pairwise([0, *beats, bench.now])) <= 210 * MS


@pytest.mark.parametrize(("penalty", "calls"), [(0, 1), (MS, 2)])
def test_the_untimed_call_after_a_break_is_kept_only_if_it_matters(penalty, calls):
    bench = Bench([])
    timer = bench.timer()
    for _ in range(5):
        bench.calls, bench.costs = 0, iter([5 * MS + penalty, 5 * MS])
        assert timer.revisit(0).totals == [5 * MS]
    assert bench.calls == calls


class Queue(Bench):
    """A device: a launch costs the host 1 µs, a kernel takes 8, and a wait 10 more."""

    def call(self):
        self.work(1000)
        self.queued = max(self.queued, self.now) + 8000

    def wait(self, result):
        self.now = max(self.now, self.queued) + 10_000


def test_calls_are_timed_with_a_wait_and_back_to_back_and_an_empty_wait_is_known():
    device = Queue([])
    timer = device.timer(wait=device.wait)
    timer.warm_up(19_000)
    assert timer.per_call == 19_000
    assert timer.back_to_back(8 * MS).seconds == pytest.approx(8e-6)
    assert timer.empty_wait() == pytest.approx(10e-6)


@pytest.mark.parametrize(("host", "kernel"), [(5, 5), (2, 5), (5, 2), (40, 30), (1, 1)])
def test_host_and_device_overlap_in_a_run_of_only_two_calls(host, kernel):
    device = Queue([])

    def call():
        device.work(host * MS)
        device.queued = max(device.queued, device.now) + kernel * MS

    timer = device.timer(call, wait=device.wait)
    timer.warm_up(MS)
    assert timer.back_to_back(4 * MS).seconds == pytest.approx(max(host, kernel) * 1e-3)


def test_a_call_that_leaves_nothing_to_wait_for_is_not_timed_twice():
    bench = Bench(itertools.repeat(MS))
    timer = bench.timer(wait=lambda result: None)
    timer.warm_up(MS)
    assert timer.back_to_back(8 * MS) is None
