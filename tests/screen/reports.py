"""Hand-built reports, so that what the screen draws does not depend on the machine."""

from dataclasses import replace

from costtui.engine.analysis.finding import Finding
from costtui.engine.analysis.knobs import tune
from costtui.engine.analysis.relations.results import (
    Budget,
    BudgetTerms,
    Model,
    ModelCheck,
    Part,
    Ratio,
)
from costtui.engine.analysis.report import Device, Report
from costtui.engine.analysis.series import Fit, Holdout, Knot, Point, Regime, Series, Spread
from costtui.engine.analysis.usage import Usage, rate
from costtui.engine.session.activity import CopyTotal, DeviceActivity, KernelTotal
from costtui.engine.session.events import Progress, Started, Telemetry
from costtui.engine.session.node import Gpu, GpuReading, Node
from costtui.engine.session.spec import KnobSpec, SeriesSpec, Spec, StudySpec
from costtui.engine.stats.estimate import Estimate
from costtui.engine.units import MEMORY

GIB = 1 << 30
SIZES = (16, 64, 256, 1024, 4096, 16384, 65536)
SPEC = Spec(target="study.py", created=0.0)
ACTIVITY = DeviceActivity(
    device=0,
    busy=2e-3,
    kernel_busy=1.5e-3,
    span=10e-3,
    kernels=400,
    copies=12,
    memsets=0,
    host_syncs=100,
    top_kernels=(
        KernelTotal(name="sm90_gemm_f32", count=100, seconds=1e-3, grid=(64, 1, 1), block=(256,)),
        KernelTotal(name="elementwise_kernel<add>", count=300, seconds=5e-4),
    ),
    copy_totals=(CopyTotal(direction="to host", count=12, seconds=5e-4, bytes=48, pageable=True),),
    timeline=tuple(1.0 if at < 10 else at % 20 / 50 for at in range(120)),
    kernel_timeline=tuple(0.0 if at < 10 else at % 20 / 50 for at in range(120)),
)


def about(value, share=0.02):
    return Estimate(value, value - abs(value) * share, value + abs(value) * share)


def point(size, seconds, usage=None):
    spread = Spread(*(seconds * k for k in (1, 1.01, 0.97, 1.4, 1.08, 1.2)), cv=0.031)
    usage = usage or Usage(device="cpu", efficiency=0.99, method="cpu-time", rating="good")
    return Point(size, size, 240, 12, about(seconds), spread, usage=usage)


def knots(points, wobble=0.0):
    return tuple(
        Knot(one.size, one.work, one.cost, one.cost.value / (1 + wobble * (at % 3 - 1)))
        for at, one in enumerate(points)
    )


def series(case, fixed, marginal, sizes=SIZES, axis="n", **params):
    points = tuple(point(size, fixed + marginal * size) for size in sizes)
    regimes = (Regime(sizes[0], sizes[-1], fixed, marginal),)
    terms = about(fixed), about(marginal), about(fixed / marginal, 0.04)
    fit = Fit("linear", *terms, regimes, knots=knots(points))
    return Series(case, params, axis, axis, points, fit)


def report_of(*every, **fields):
    specs = tuple(SeriesSpec(case=one.case, params=one.params, axis=one.axis) for one in every)
    study = StudySpec(name="demo", series=specs, summary="A study for the tests.")
    defaults = {"status": "complete", "ended": "reached ±5%", "cache": "hot", "study": study}
    return Report(SPEC, series=every, **(defaults | fields))


def machine(gpus=0):
    """The node and a minute of its telemetry. GPU 2 works, 5 is throttled and 7 is lost."""
    cards = tuple(
        Gpu(index=at, name="NVIDIA H100 80GB HBM3", memory=80 * GIB, power_limit=700.0)
        for at in range(gpus)
    )
    node = Node(
        host="node1",
        system="Linux",
        cpu="Some CPU",
        cores=64,
        memory=512 * GIB,
        gpus=cards,
        no_gpu=None if gpus else "the NVIDIA driver is not installed",
    )

    def reading(index, tick):
        if index == 7 and tick > 50:
            return GpuReading(index=7, error="the GPU is lost")
        load = {2: tick % 30 / 30, 5: 1.0}.get(index, 0.0)
        return GpuReading(
            index=index,
            utilisation=load,
            memory_used=int((1 + 40 * bool(load)) * GIB),
            power=70 + 600 * load,
            clock=1980 if load else 345,
            temperature=int(30 + 50 * load),
            sm_activity=load / 2,
            tensor_activity=load / 4,
            throttle=("power cap",) * (index == 5),
        )

    telemetry = tuple(
        Telemetry(
            at=tick,
            cpu=tick % 8 / 10,
            memory_used=96 * GIB,
            gpus=tuple(reading(index, tick) for index in range(gpus)),
        )
        for tick in range(59)
    )
    return {"started": Started(node=node, pid=1, costtui="0.1.0"), "telemetry": telemetry}


FIXED_COST = Finding(
    "fixed-cost-dominates",
    "add",
    "fixed cost is 82% of the time at n=64K, and over 25% up to n≈900,000.",
    "Do more work in each call, or cut the overhead of a call.",
    series=0,
    size=65536,
)


def running():
    return report_of(
        series("add", 300e-6, 1e-9, mode="eager"),
        replace(series("add", 20e-6, 12e-9, mode="jit"), baseline=0),
        series("sort", 2e-6, 60e-9),
        status="running",
        ended=None,
        findings=(FIXED_COST,),
        progress=Progress(doing="round 12", fraction=0.62, remaining=4.0),
        log=("loading weights", "[bold]step[/bold] 1 of list[int]"),
        **machine(),
    )


def slower():
    """The series of `running`, with more fixed cost in the first."""
    report = report_of(series("add", 900e-6, 1e-9, mode="eager"), *running().series[1:])
    return replace(report, spec=Spec(target="study.py", created=0.0, reader="table"))


def on_gpus():
    def traced(one):
        wall, busy = one.cost.value, 8e-6 + 4e-9 * one.size
        usage = Usage(
            device="cuda:0",
            efficiency=busy / wall,
            method="kernel-trace",
            rating=rate(busy / wall),
            dispatch=150e-6,
            busy=busy,
            kernel_busy=busy * 0.8,
            launches=40,
            copies=1,
            host_syncs=10,
            peak_memory=one.size * 4096,
            activity=ACTIVITY,
            traced_calls=10,
        )
        return replace(one, usage=usage)

    plain = series("step", 400e-6, 4e-9)
    step = replace(
        plain, points=tuple(map(traced, plain.points)), device_fit=series("", 8e-6, 4e-9).fit
    )
    finding = Finding(
        "host-sync",
        "step",
        "the host waits for the GPU 10 times in each call, and the GPU is busy for 41% of it.",
        "Keep values on the GPU: move .item() and .cpu() out of the loop.",
        series=0,
        size=65536,
    )
    return report_of(step, findings=(finding,), gpus_in_use=frozenset({2}), **machine(8))


def with_cliff():
    sizes = tuple(4**power for power in range(3, 14))
    low, high = Regime(64, 4**8, 20e-6, 2e-10), Regime(4**9, 4**13, 90e-6, 4e-11)
    points = tuple(
        point(size, regime.intercept + regime.slope * size)
        for size in sizes
        for regime in [low if size <= low.last else high]
    )
    held = Holdout(1 << 21, about(174e-6), about(171e-6))
    terms = about(20e-6), about(4e-11), about(5e5)
    fit = Fit("piecewise", *terms, (low, high), holdout=held, knots=knots(points, wobble=0.01))
    return report_of(Series("all_reduce", {"placement": "in-place"}, "size", "B", points, fit))


def crowded():
    every = [
        series(f"layer{at // 3}", 1e-6 * 1.3**at, 1e-9 * (1 + at % 7), dtype=dtype)
        for at, dtype in enumerate(("f32", "bf16", "int8") * 10)
    ]
    codes = (
        "recompiles host-sync transfer-bound low-efficiency unexplained-time fixed-cost-dominates "
        "gpu-shared throttled oversubscribed interaction"
    )
    findings = [
        replace(FIXED_COST, code=code, case=every[at].case, series=at)
        for at, code in enumerate([*codes.split(), *["not-linear"] * 4, *["noisy"] * 6])
    ]
    return report_of(*every, findings=tuple(findings), gpus_in_use=frozenset({2}), **machine(8))


def related():
    costs = {"forward": (9e-3, 60e-6), "embed": (2e-4, 2e-6), "attention": (1e-4, 1e-6)}
    costs["ffn"] = (2e-4, 1.5e-6)
    every = [
        series(name, *cost, sizes=(32, 128, 512), axis="tokens") for name, cost in costs.items()
    ]

    def budget(size):
        total, *times = (fixed + marginal * size for fixed, marginal in costs.values())
        parts = tuple(
            Part(name, count, about(count * time), count * time / total)
            for name, count, time in zip(list(costs)[1:], (1, 16, 16), times, strict=True)
        )
        rest = total - sum(part.seconds.value for part in parts)
        memo = Part("allocations", 1, about(total / 20), 0.05)
        return Budget(
            "forward", {}, size, about(total), parts, about(rest), rest / total, (memo,), True
        )

    check = ModelCheck(
        {"tokens": 128, "beams": 4}, about(0.02), False, about(0.021), Estimate(-0.05, -0.08, -0.02)
    )
    formula = "decode = 9.2 ms + 60 µs × tokens + 780 µs × beams"
    finding = Finding(
        "unexplained-time", "forward", "33% of the total is in no part.", "Time the glue.", size=512
    )
    return report_of(
        *every,
        findings=(finding,),
        budgets=tuple(map(budget, (32, 128, 512))),
        budget_terms=(BudgetTerms("forward", {}, "token", tuple((s.case, s.fit) for s in every)),),
        models=(Model("decode", {}, ("tokens", "beams"), ((0, 1.0),), formula, (check,)),),
        ratios=(Ratio("one layer against all", {}, 512, 1.0, about(1.4), False),),
    )


def tuned():
    factors = {(12, 512): 1.0, (2, 512): 1.6, (4, 512): 0.8, (12, 128): 1.1, (2, 128): 2.7}
    every = [
        series("allreduce", 3e-5 * k, 1e-10 * k, (4096, 1 << 26), "size", channels=c, threads=t)
        for (c, t), k in factors.items()
    ]
    report = report_of(*every)
    knobs = tuple(
        KnobSpec(
            case="allreduce",
            name=name,
            values=values,
            reference=values[-1],
            cross=values[:1],
            env=env,
        )
        for name, values, env in (
            ("channels", (2, 4, 12), ("NCCL_MIN_NCHANNELS", "NCCL_MAX_NCHANNELS")),
            ("threads", (128, 512), ("NCCL_NTHREADS",)),
        )
    )
    specs = tuple(
        SeriesSpec(
            case=one.case,
            params=one.params,
            axis="size",
            env={name: str(one.params[knob.name]) for knob in knobs for name in knob.env},
        )
        for one in every
    )
    study = StudySpec(name="demo", series=specs, knobs=knobs)
    tunings, interactions, findings = map(tuple, tune(study, every))
    return replace(
        report, study=study, tunings=tunings, interactions=interactions, findings=findings
    )


def trace():
    finding = Finding(
        "low-efficiency", None, "device 0 is busy for at most 20% of the trace.", "Batch the work."
    )
    spec = Spec(target="runs/trace.json.gz", created=0.0, reader="torch trace")
    return Report(spec, "complete", devices=(Device(ACTIVITY, 0.2, "low"),), findings=(finding,))


def in_bytes():
    """Peak memory against a batch size."""
    one = series("train", 512 << 20, 8 << 20, sizes=(4, 16, 64, 256, 1024), axis="batch")
    return report_of(replace(one, quantity=MEMORY))


def uncertain():
    """Early in a run, when the band is several rows wide."""
    one = series("add", 20e-6, 12e-9)
    points = tuple(replace(each, cost=about(each.cost.value, 0.7)) for each in one.points)
    return report_of(replace(one, points=points, fit=replace(one.fit, knots=knots(points))))


def sizeless():
    times = {"embed": 2e-4, "attention": 3e-3, "logits": 9e-3}
    return report_of(*(Series(n, {}, None, None, (point(None, t),)) for n, t in times.items()))


HOSTILE = "\x1b[31m[/bold]list[int]\x1b]0;x\x07\u202e名前e\u0301\n\x9b" + "long" * 30


def hostile():
    one = series(HOSTILE, 1e-4, 1e-8, axis=HOSTILE[:40], **{HOSTILE[:20]: HOSTILE})
    broken = replace(one.points[0], error=HOSTILE, figures={HOSTILE: HOSTILE})
    report = report_of(
        replace(one, points=(broken, *one.points[1:])),
        findings=(Finding("point-failed", HOSTILE, HOSTILE, HOSTILE, 0, 16),),
        ended=HOSTILE,
        log=(HOSTILE,),
        remarks=(HOSTILE,),
        facts={HOSTILE: HOSTILE},
        **machine(1),
    )
    return replace(report, study=StudySpec(name=HOSTILE, series=(), summary=HOSTILE))


def loading():
    return Report(SPEC, "running", progress=Progress(doing="loading study.py"))


EVERY = (
    running,
    on_gpus,
    with_cliff,
    crowded,
    related,
    tuned,
    trace,
    sizeless,
    in_bytes,
    hostile,
    loading,
)
