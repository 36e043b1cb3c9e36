"""Reports with planted costs, made without measuring anything."""

import random
from dataclasses import replace
from itertools import product

from costtui.engine.analysis.analyser import analyse
from costtui.engine.session.activity import CopyTotal, DeviceActivity, KernelTotal
from costtui.engine.session.events import (
    Declared,
    Described,
    Ended,
    Executed,
    Failed,
    Noticed,
    Prepared,
    Printed,
    Remark,
    Samples,
    Session,
    Started,
    Traced,
)
from costtui.engine.session.node import Gpu, Node
from costtui.engine.session.schema import encode_document
from costtui.engine.session.spec import (
    BudgetSpec,
    DerivedSpec,
    KnobSpec,
    Options,
    PointSpec,
    RatioSpec,
    SeriesSpec,
    Spec,
    StudySpec,
    Term,
)

SIZES = (16, 256, 1024, 4096, 16384, 65536)
NODE = Node(host="node1", system="Linux", cpu="Test CPU", cores=8, gpus=(Gpu(index=0, name="G1"),))
ACTIVITY = DeviceActivity(
    device=0,
    busy=0.002,
    kernel_busy=0.0015,
    span=0.02,
    kernels=40,
    copies=2,
    memsets=0,
    host_syncs=3,
    top_kernels=(KernelTotal(name="gemm<float>", count=40, seconds=0.0015, grid=(8, 1, 1)),),
    copy_totals=(CopyTotal(direction="to device", count=2, seconds=5e-4, bytes=1 << 20),),
    timeline=(1.0,) * 12 + (0.0,) * 108,
    kernel_timeline=(0.75,) * 12 + (0.0,) * 108,
)


def sized(case, sizes=SIZES, axis="n", **fields):
    points = tuple(PointSpec(size=size, work=float(size)) for size in sizes)
    return SeriesSpec(case=case, axis=axis, points=points, **fields)


def unsized(case, **fields):
    return SeriesSpec(case=case, points=(PointSpec(size=None, work=None),), **fields)


def line(fixed, marginal):
    return lambda size: fixed + marginal * (size or 0)


def session_of(study, costs, *, noise=0.003, rounds=8, seed=0, node=NODE, extra=(), **options):
    """`costs` has a function of size for each series. Where it gives None, nothing is measured."""
    random_ = random.Random(seed)
    events = [Started(node=node, pid=1, costtui="0.1.0"), Declared(study=study)]
    for round_ in range(rounds):
        for index, (series, cost) in enumerate(zip(study.series, costs, strict=True)):
            for point in series.points:
                if (true := cost(point.size)) is None:
                    continue
                at = {"series": index, "size": point.size}
                if round_ == 0:
                    events.append(Prepared(**at, setup=0.0, first_call=2 * true, warmup=0.0))
                level = true * random_.lognormvariate(0, noise)
                seconds = [level * random_.lognormvariate(0, noise) for _ in range(5)]
                events.append(Samples(**at, round=round_, seconds=seconds, cpu=0.97))
    events += [*extra, Ended(status="complete", reason="reached ±5%")]
    return Session(Spec(target=study.name, created=1.7e9, options=Options(**options)), events)


def one_line(fixed, marginal, *, case="step", sizes=SIZES, unit=None, source=None, **keywords):
    study = StudySpec(name="s", series=(sized(case, sizes, unit=unit),), source=source)
    return analyse(session_of(study, [line(fixed, marginal)], **keywords))


KNOBS = (
    KnobSpec(case="ring", name="channels", values=(1, 2, 12), reference=12, env=("CHANNELS",)),
    KnobSpec(case="ring", name="buffer", values=("a b", "4M"), reference="4M", env=("BUFFER",)),
    KnobSpec(case="ring", name="threads", values=(128, 512), reference=512),
)
EFFECTS = {1: 3.0, 2: 1.8, "a b": 0.7, 128: 1.2}
CONFIGURATIONS = [*product((12, 2), ("4M", "a b"), (512, 128)), (1, "4M", 512)]


def knob_session(slowed=None, effects=EFFECTS, **keywords):
    """Knobs whose effects multiply. `slowed` maps a configuration to a factor on top of that."""
    series, costs = [], []
    for values in CONFIGURATIONS:
        params = dict(zip(("channels", "buffer", "threads"), values, strict=True))
        env = {"CHANNELS": str(values[0]), "BUFFER": values[1]}
        series.append(sized("ring", (4096, 1 << 26), "size", params=params, env=env, unit="B"))
        factor = (slowed or {}).get(values, 1.0)
        for value in values:
            factor *= effects.get(value, 1.0)
        costs.append(line(20e-6 * factor, 1e-11 * factor))
    study = StudySpec(name="knobs", series=tuple(series), knobs=KNOBS)
    return session_of(study, costs, **keywords)


def rich_session(name="part"):
    """A bit of everything. `name` goes wherever a user's text can."""
    series = (
        sized("whole", unit=name),
        sized(name, params={name: "first"}, unit=name),
        sized(name, params={name: name}, baseline=1, unit=name),
        sized("other", axis=name),
        unsized("embed"),
        sized("broken"),
        sized("absent"),
    )
    study = StudySpec(
        name=name,
        series=series,
        budgets=(BudgetSpec(name=name, total=0, parts=(Term(series=1, count=2), Term(series=4))),),
        derived=(
            DerivedSpec(name="walk", terms=(Term(series=0), Term(series=1, count=-1))),
            DerivedSpec(
                name="block", terms=(Term(series=1), Term(series=3)), at=({"n": 256, name: 1024},)
            ),
        ),
        ratios=(
            RatioSpec(
                name="twice",
                measured=(Term(series=0),),
                against=(Term(series=1),),
                ratio=2.0,
                tolerance=0.1,
                code="variant-gap",
            ),
        ),
    )
    costs = [line(8e-3, 2e-6), line(1e-3, 1e-6), line(5e-3, 2e-7), line(1e-4, 3e-8), line(1e-3, 0)]
    costs += [lambda size: 1e-3 + size * 1e-7 if size < 65536 else None, lambda size: None]
    extra = [
        Failed(series=5, size=65536, kind="error", message=f"ValueError: {name}"),
        *(Failed(series=6, size=size, kind="skipped", message="needs a GPU") for size in SIZES),
        Samples(series=4, size=None, round=8, seconds=[1e-3], figures={name: name, "hits": 7}),
        Described(facts={"torch": "2.13.0", name: name}),
        Remark(text=name),
        Printed(text=name),
        Noticed(code="incomplete-input", message=name, next_step=name),
        Executed(series=0, argv=("./bench", name), env={"X": name}, exit_status=0, output=name),
    ]
    return session_of(study, costs, extra=extra)


def trace_session():
    spec = Spec(target="trace.json", created=0.0, reader="torch trace")
    return Session(spec, [Traced(devices=(ACTIVITY,)), Ended(status="complete", reason="read")])


def save(session, path):
    path.write_bytes(encode_document(session.spec, session.events))
    return path


def with_points(report, index, change):
    """The report with each point of one series changed."""
    series = list(report.series)
    series[index] = replace(series[index], points=tuple(map(change, series[index].points)))
    return replace(report, series=tuple(series))
