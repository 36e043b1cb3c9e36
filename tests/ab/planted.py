"""A/B sessions with planted costs, on a machine whose speed wanders."""

import random

from costtui.engine.run.feed import Feed
from costtui.engine.session.events import Declared, Ended, OfA, Samples, Session, Started
from costtui.engine.session.spec import Baseline, Spec, StudySpec
from tests.reports.planted import NODE, sized

SIZES = (16, 1024, 4096, 16384, 65536)


def ab_session(
    a, b, *, cases=("step",), pairs=5, seed=0, layout=0.005, threshold=0.05, extra=(), fitful=False
):
    """`a` and `b` give a call's time from its size. Each round meets another speed, a sibling
    thread slows a third of the calls, and each process has a `layout` error of its own. On a
    `fitful` machine, each size of a round meets another speed."""
    chance = random.Random(seed)
    study = StudySpec(name="s", series=tuple(sized(case, SIZES) for case in cases))
    opening = [Started(node=NODE, pid=1, costtui="0.1.0"), Declared(study=study)]
    events = [*opening, *(OfA(inner=event) for event in opening)]
    points = [(series, size) for series in range(len(cases)) for size in SIZES]
    for process in range(pairs):
        own = {(side, *at): chance.lognormvariate(0, layout) for side in (0, 1) for at in points}
        for round_ in range(8 * process, 8 * process + 8):
            speed = chance.uniform(1, 1.6)
            for series, size in points:
                speed = chance.uniform(1, 1.6) if fitful else speed
                for side, cost in enumerate((a, b)):
                    scales = (chance.choice([1, 1, chance.uniform(1, 1.2)]) for _ in range(6))
                    seconds = [cost(size) * speed * own[side, series, size] * x for x in scales]
                    place = {"series": series, "size": size, "round": round_, "process": process}
                    event = Samples(**place, seconds=seconds, gauge=1e-5 * speed)
                    events.append(event if side else OfA(inner=event))
    events += [*extra, Ended(status="complete", reason="every verdict is clear")]
    return Session(
        Spec(target="s", created=1.7e9, ab=Baseline(rev="main", threshold=threshold)), events
    )


def ab_report(a, b, **keywords):
    return Feed(ab_session(a, b, **keywords), None).report()
