"""Sessions whose lines have exact costs."""

from costtui.engine.session.events import Ended, Inspected, Samples, SourceFile
from costtui.engine.session.lines import LineLook, LineSite
from tests.scaling.machine import declare

SIZES = (1, 10, 100, 1000)


def planted(rows, file="/project/model.py", cliff=1, scatter=0.002, power=1, **look):
    """Each row is a line of the function `step`: its source, its fixed and its marginal cost.
    `cliff` multiplies the marginal costs at the largest size, and `scatter` is the odd lines'.
    The last row's work is the size to the `power`."""
    session = declare(SIZES)
    sites = [LineSite(file=file, line=at + 2, function="step") for at in range(len(rows))]
    looks = []
    for index in range(8):
        for size in SIZES:
            jitter = 1 + 0.002 * (index % 3 - 1)
            work = size * (cliff if size == SIZES[-1] else 1)
            times = [fixed + marginal * work for _, fixed, marginal in rows]
            times[-1] += rows[-1][2] * (work**power - work)
            seconds = [jitter * sum(times)]
            session.events.append(Samples(series=0, size=size, round=index, seconds=seconds))
            off = 1 + scatter * (index % 3 - 1)
            host = {at: time * off ** (at % 2) for at, time in enumerate(times)}
            looks.append(LineLook(size=size, method="tracer", **{"host": host, **look}))
    text = "\n".join(["def step():", *(f"    {source}" for source, _, _ in rows)])
    session.events += [
        SourceFile(file=file, text=text),
        Inspected(series=0, sites=tuple(sites), looks=tuple(looks)),
        Ended(status="complete", reason="planted"),
    ]
    return session


def with_lines(session, source):
    """Gives the first series of any session two lines with this text, each half of a call."""
    sites = tuple(LineSite(file="/project/a.py", line=at, function=source) for at in (1, 2))
    sizes = [point.size for point in session.study.series[0].points]
    looks = tuple(LineLook(size=size, method="tracer", host={0: 1.0, 1: 1.0}) for size in sizes)
    text = source.replace("\n", " ")
    session.events[-1:-1] = [
        SourceFile(file="/project/a.py", text=f"{text}\n{text}"),
        Inspected(series=0, sites=sites, looks=looks),
    ]
    return session
