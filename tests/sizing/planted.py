"""Sessions with planted times and memory."""

import itertools

from costtui.engine.analysis.analyser import analyse
from costtui.engine.probe.inspectors.records import DeviceMemory, Footprint, Holder, LiveBytes, Work
from costtui.engine.run.passes.footprints import moments_that_matter
from costtui.engine.session import events as ev
from costtui.engine.session.events import Session
from costtui.engine.session.spec import PointSpec, SeriesSpec, Spec, StudySpec

MIB = 1 << 20


def footprint(lines, *sizes):
    """`lines` maps a line to the bytes alive there: one amount, or a list of them in a loop."""
    moments = []
    for line, law in lines.items():
        live = law(*sizes)
        live = live if isinstance(live, list) else [live]
        holder = Holder("op", "/code/model.py", line)
        moments.append(LiveBytes(f"k{line}", holder, live, [0] * len(live), 0, [0] * len(live)))
    return Footprint(held=0, moments=moments)


def session(
    batches, lengths=(), *, seconds, lines=None, device=None, work=None, ceilings=None, blocks=None
):
    """`seconds`, `work`, `blocks`, the laws in `lines` and a `device` that is a function take the
    batch, and the length if there is one."""
    others = [(length,) for length in lengths] or [()]
    series = tuple(
        SeriesSpec(
            case="step",
            params=dict(zip(["seq"], other, strict=False)),
            axis="batch",
            points=tuple(PointSpec(size=size, work=size) for size in batches),
        )
        for other in others
    )
    events = [ev.Declared(study=StudySpec(name="planted", series=series))]
    places = {(size, *other): at for at, other in enumerate(others) for size in batches}
    for place, at in places.items():
        events.append(ev.Prepared(series=at, size=place[0], setup=0, first_call=0, warmup=0))
    for round_, (place, at) in itertools.product(range(6), places.items()):
        time = seconds(*place) * (1 + 0.002 * (-1) ** (round_ + place[0]))
        events.append(ev.Samples(series=at, size=place[0], round=round_, seconds=[time] * 3))
    found = moments_that_matter({at: footprint(lines, *at) for at in places}) if lines else {}
    for place, moments in found.items():
        weighed = ev.Weighed(
            series=places[place],
            size=place[0],
            moments=moments,
            device=device(*place) if callable(device) else device or DeviceMemory(),
            blocks=blocks(*place) if blocks else {},
            work=work(*place) if work else None,
            ceilings=ceilings or {},
            beyond_caches=256 * MIB,
        )
        events.append(weighed)
    events.append(ev.Ended(status="complete", reason="planted"))
    return Session(Spec(target="planted", created=0.0), events)


def report(*sizes, **planted):
    return analyse(session(*sizes, **planted))


def work(flops=0, least=0, traffic=None, operations=1, masked=0):
    return Work(
        {"float32": flops} if flops else {}, masked, least, traffic or least, operations, {}
    )


def on_a_gpu():
    return report(
        (1, 2, 4, 8),
        seconds=lambda n: 1e-4 + 1e-3 * n,
        lines={10: lambda n: (40 + n) * MIB, 20: lambda n: 3 * n * MIB},
        device=DeviceMemory(1024 * MIB, workspace=0, reserve=4 * MIB, context=300 * MIB),
        work=lambda n: work(8e7 * n, 1e6 + 1e5 * n),
        ceilings={"float32": 1e11, "bandwidth": 1e10},
    )
