"""Predictions, plans and verdicts from planted sessions."""

import json
import random

import pytest

from costtui.engine.analysis.capacity import memory_plot, next_holder, room
from costtui.engine.analysis.memory import fit_curves
from costtui.engine.analysis.plan import Limits, plans, typed_limits
from costtui.engine.analysis.whatif import what_if
from costtui.engine.errors import InputError
from costtui.engine.probe.inspectors.records import DeviceMemory, Holder
from costtui.engine.session.events import Moment
from costtui.engine.session.schema import encode_document
from costtui.tui.cli.main import invoke
from costtui.tui.exports.text import text_report
from tests.sizing.planted import MIB, report, session, work

BATCHES, LENGTHS = (1, 2, 4, 8), (16, 32, 64)
# The optimiser holds the peak at every measured size, and attention far beyond them.
TRAINING = {10: lambda b, s: 400 * MIB + 8 * b * s, 20: lambda b, s: 100 * MIB + 96 * b * s * s}
ONE_AXIS = {10: lambda n: 10 * MIB + 1000 * n}


def linear(batch, length=1):
    return 1e-3 + 1e-5 * batch * length


def saved(folder, planted):
    (path := folder / "s.json").write_bytes(encode_document(planted.spec, planted.events))
    return path


def peak(found, *words):
    return what_if(found, words)[0].peak


def test_the_line_that_holds_the_peak_changes_beyond_the_measured_sizes():
    found = report(BATCHES, LENGTHS, seconds=linear, lines=TRAINING)
    near, far = peak(found, "batch=3", "seq=48"), peak(found, "batch=64", "seq=1024")
    assert (near.bytes.value, near.holder.line) == (pytest.approx(TRAINING[10](3, 48)), 10)
    assert (far.bytes.high, far.holder.line) == (pytest.approx(TRAINING[20](64, 1024)), 20)
    size, holder = next_holder(found.series[-1], 4096)
    assert (size, holder.line) == (300 * MIB // (96 * 64 * 64 - 8 * 64), 20)
    assert "400 MiB + 8 B × batch × seq" in text_report(found)


def test_random_polynomials_are_predicted_to_the_byte():
    dice = random.Random(0)
    for _ in range(15):
        laws = {}
        for line in range(1, 6):
            c = [dice.choice([0, dice.randrange(1, 5000)]) for _ in range(4)]
            fixed = dice.randrange(50 * MIB)
            laws[line] = lambda b, s, c=c, f=fixed: (
                f + s * (c[0] + b * (c[1] + c[2] * s)) + c[3] * b
            )
        found = peak(report(BATCHES, LENGTHS, seconds=linear, lines=laws), "batch=64", "seq=256")
        assert found.bytes.value == pytest.approx(max(law(64, 256) for law in laws.values()))


def test_another_path_at_a_batch_of_one_is_left_out():
    lines = {10: lambda n: MIB + 5000 * n * (n > 1)}
    found = report((1, 2, 4, 8, 16), seconds=linear, lines=lines)
    assert peak(found, "1000").bytes.high == pytest.approx(MIB + 5e6)
    assert peak(found, "1").bytes.value == MIB


def test_a_loop_as_long_as_the_size_peaks_in_its_last_turn():
    lines = {10: lambda n: [MIB + 4096 * turn for turn in range(n)]}
    found = report((10, 100, 200, 400), seconds=linear, lines=lines)
    assert peak(found, "5000").bytes.high == pytest.approx(MIB + 4096 * 4999)


def test_memory_that_follows_no_law_or_has_two_sizes_gets_a_wide_interval():
    padded = {10: lambda n: 4096 * (n + 37 - n % 37) + int(n**1.2 * 300)}
    far = peak(report((100, 200, 400, 800), seconds=linear, lines=padded), "6400").bytes
    assert far.low < padded[10](6400) < far.high < 2 * far.value
    square = {10: lambda n: 100 * n * n}
    assert peak(report((100, 200), seconds=linear, lines=square), "1600").bytes.high > 100 * 1600**2
    assert peak(report((100,), seconds=linear, lines=square), "1600") is None


@pytest.mark.parametrize(
    ("limits", "size", "limiter"),
    [
        (Limits(memory=11 * MIB), 1048, "memory"),
        (Limits(memory=11 * MIB, latency=6e-3), 500, "latency"),
        (Limits(memory=11 * MIB, latency=1.0), 1048, "memory"),
        (Limits(latency=1e4), 256 * 1024, "range"),
    ],
)
def test_a_plan_is_the_largest_size_on_the_safe_side(limits, size, limiter):
    found = report((4, 16, 64, 256), seconds=linear, lines=ONE_AXIS)
    (plan,) = plans(found, [], limits)
    assert 0.95 * size <= plan.sizes["batch"] <= size
    assert (plan.limited_by, plan.extrapolated) == (limiter, True)
    assert plan.throughput.value == pytest.approx(plan.sizes["batch"] / plan.seconds.value)


def test_a_plan_holds_the_named_axes_and_seeks_the_other():
    found = report(BATCHES, LENGTHS, seconds=linear, lines=TRAINING)
    limits = Limits(memory=TRAINING[20](20, 2048) + 1)
    assert plans(found, ["seq=2048"], limits)[0].sizes == {"batch": 20, "seq": 2048}
    assert plans(found, ["batch=20"], limits)[0].sizes == {"batch": 20, "seq": 2048}
    assert [plan.sizes["seq"] for plan in plans(found, [], limits)] == list(LENGTHS)


def test_a_plan_tells_of_a_smaller_size_with_more_throughput():
    found = report((8, 16, 32, 64, 128, 256), seconds=lambda n: 1e-3 + 1e-6 * n * n)
    (plan,) = plans(found, [], Limits(latency=0.05))
    assert not plan.extrapolated and "the smaller batch=32 has" in plan.notes[0]


def test_on_a_gpu_a_plan_allows_for_the_reserve_and_the_context():
    device = DeviceMemory(1024 * MIB, workspace=8 * MIB, reserve=4 * MIB, context=500 * MIB)
    found = report(BATCHES, seconds=linear, lines={10: lambda n: n * MIB}, device=device)
    (plan,) = plans(found, [], Limits(memory=1024 * MIB))
    assert 490 <= plan.sizes["batch"] <= 512 and room(found.series[0]).size == plan.sizes["batch"]
    assert plan.peak_memory.value == pytest.approx((plan.sizes["batch"] + 8) * MIB)
    data, needed = memory_plot(found.series[0])
    assert len(data.points) == 4 and needed[0].value < 1024 * MIB < needed[-1].value


def on_the_cpu(block, start=lambda n: None):
    """A sample takes 4 MiB in buffers of that size, and malloc wastes 40% of it."""
    return report(
        (2, 4, 8, 16),
        seconds=linear,
        lines={10: lambda n: 4 * n * MIB},
        blocks=lambda n: {block * n: 4 * n * MIB},
        device=lambda n: DeviceMemory(
            context=300 * MIB, resident=round((300 + 5.6 * n) * MIB), start=start(n)
        ),
    )


@pytest.mark.parametrize(("block", "each"), [(1 << 14, 5.6), (1 << 20, 4)])
def test_on_the_cpu_a_plan_is_for_the_process_whose_large_buffers_leave_no_holes(block, each):
    found = on_the_cpu(block)
    (plan,) = plans(found, [], Limits(memory=2048 * MIB))
    takes = 300 + each * plan.sizes["batch"]
    assert 0.9 * 2048 < takes < 0.98 * 2048
    assert plan.needed_memory.value == pytest.approx(takes * MIB, rel=0.01)
    assert peak(found, "16").needed.value == pytest.approx((300 + 5.6 * 16) * MIB)


def test_a_higher_peak_outside_the_steps_binds_too():
    loading = on_the_cpu(1 << 14, start=lambda n: 1500 * MIB)
    assert not plans(loading, [], Limits(memory=1400 * MIB))[0].fits
    assert plans(loading, [], Limits(memory=2048 * MIB))[0].sizes["batch"] > 280
    evaluating = on_the_cpu(1 << 14, start=lambda n: (300 + 20 * n) * MIB)
    assert plans(evaluating, [], Limits(memory=2048 * MIB))[0].sizes["batch"] == 87


def test_a_law_that_is_off_by_a_page_has_a_narrow_interval():
    lines = {10: lambda n: 40 * MIB + 8 * MIB * n + 40960 * (n == 16)}
    far = peak(report((4, 8, 16), seconds=linear, lines=lines), "200").bytes
    assert far.low < 1640 * MIB < far.high < 1.03 * far.value


def test_a_programs_scratch_space_grows_no_faster_than_the_values_in_it():
    seen = {4: 9 * MIB, 8: 19 * MIB, 16: 48 * MIB}
    moments = {
        (n,): [Moment(key="k", holder=Holder("step"), bytes=b, scratch=b, inner=20 * MIB * n)]
        for n, b in seen.items()
    }
    assert 250 * MIB < fit_curves(moments)["k"].at((100,)).value < 400 * MIB


def test_the_doubt_of_two_sizes_is_not_about_the_weights():
    found = report((4, 8), seconds=linear, lines={10: lambda n: 780 * MIB + 40_000 * n})
    assert plans(found, [], Limits(memory=2048 * MIB))[0].sizes["batch"] > 400


@pytest.mark.parametrize(
    ("words", "named"),
    [
        ([], "give a limit"),
        (["--latency", "5 parsecs"], "5 parsecs"),
        (["--memory", "24X"], "24X"),
        (["--memory", "0"], "--memory must be above 0"),
        (["--memory", "24G"], "its memory was not measured"),
        (["depth=3", "--latency", "1"], "'depth'"),
        (["batch=3", "--latency", "1"], "every axis is held"),
        (["3", "--latency", "1"], "needs the name of its axis"),
    ],
)
def test_bad_input_gets_one_line_that_names_it(words, named, tmp_path, capfd):
    path = saved(tmp_path, (session(BATCHES, seconds=linear)))
    assert invoke(["plan", str(path), *words]) == 2
    (line,) = capfd.readouterr().err.splitlines()
    assert named in line


def test_the_command_gives_json_and_fails_when_nothing_fits(tmp_path, capfd):
    path = saved(tmp_path, (session(BATCHES, seconds=linear, lines=ONE_AXIS)))
    assert invoke(["plan", str(path), "--memory", str(10 * MIB + 6500), "--format", "json"]) == 0
    (plan,) = json.loads(capfd.readouterr().out)["plans"]
    assert (plan["sizes"], plan["limited_by"], plan["extrapolated"]) == (
        {"batch": 6},
        "memory",
        False,
    )
    assert plan["peak_memory"]["value"] == pytest.approx(10 * MIB + 6000)
    assert invoke(["plan", str(path), "--memory", "1M"]) == 1
    out, err = capfd.readouterr()
    assert "batch=1 needs up to 10.0 MiB" in out and "nothing fits within 1.00 MiB" in err


@pytest.mark.parametrize("text", ["seq=8 --memory 1K --latency=5ms", "memory=1K seq=8 latency<5ms"])
def test_the_what_if_box_takes_limits(text):
    assert typed_limits(text) == (["seq=8"], Limits(1024, 0.005))
    assert typed_limits("4K") == (["4K"], None)
    with pytest.raises(InputError, match="--memory"):
        typed_limits("memory=")


@pytest.mark.parametrize(
    ("seconds", "per_item", "bound"),
    [
        (lambda n: 1e-3 * n, {"flops": 8e7, "least": 1e4}, "compute"),
        (lambda n: 1e-3 * n, {"least": 8e6}, "memory"),
        (lambda n: 1e-3 * n, {"least": 1e6, "traffic": 8e6}, "memory"),
        (lambda n: 1.0 + 1e-3 * n, {"flops": 8e7, "least": 1e4}, "overhead"),
        (lambda n: 1e-3 * n, {"flops": 1e3, "least": 1e3, "operations": 200}, "overhead"),
        (lambda n: 1e-3 * n, {"least": 1e4}, None),
        (lambda n: 1e-3 * n, {"flops": 5e8, "least": 1e4}, "above-peak"),
        (lambda n: 1e-3 * n, {"flops": 1.8e8, "masked": 9e7, "least": 1e4}, "compute"),
        (lambda n: 1e-4 * n, {"least": 4e6}, "memory"),  # it stays in a cache
        (lambda n: 1e-3 * n, {"least": 1e9}, "above-peak"),
    ],
)
def test_the_verdict_names_what_binds(seconds, per_item, bound):
    found = report(
        BATCHES,
        seconds=seconds,
        lines=ONE_AXIS,
        work=lambda n: work(**{name: n * amount for name, amount in per_item.items()}),
        ceilings={"float32": 1e11, "bandwidth": 1e10},
    )
    assert found.series[0].points[-1].rates.bound == bound
    assert ("vanished-work" in {each.code for each in found.findings}) == (bound == "above-peak")
