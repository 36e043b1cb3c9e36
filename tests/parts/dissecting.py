"""Dissects a function in this process, and gives the series that a run would."""

import tempfile
import time
from pathlib import Path

from costtui.engine.analysis.analyser import analyse
from costtui.engine.probe.inspectors.dissector import Dissector, recorder_for
from costtui.engine.probe.inspectors.user_code import UserCode
from costtui.engine.run.target import text_if_small
from costtui.engine.session.events import Dissected, Ended, Samples, SourceFile
from costtui.engine.traces.dissection import Recorded
from tests.scaling.machine import declare


def spin(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(2000))


def dissect(call, framework="torch", calls=4, seconds=600):
    """What is left after the least correction, since no timing says how long a call should be."""
    recorder = recorder_for(framework, "cpu")
    dissector = Dissector(recorder, UserCode(), seconds)
    dissector.open()
    try:
        for _ in range(calls):
            dissector.begin()
            call()
            dissector.end()
    finally:
        dissector.close()
    with tempfile.TemporaryDirectory() as folder:
        recorder.write(file := Path(folder, "recording"))
        return Recorded(file, text_if_small).dissection(usual=1.0)


def series_of(dissections, seconds=lambda size: 1.0, at=None):
    """`dissections` are by size, and `seconds` gives the time of a call at a size."""
    session = declare(tuple(dissections), **({"at": at} if at else {}))
    for index in range(8):
        for size in dissections:
            time = seconds(size) * (1 + 0.002 * (index % 3 - 1))
            session.events.append(Samples(series=0, size=size, round=index, seconds=[time]))
    for size, one in dissections.items():
        session.events.append(Dissected(series=0, size=size, dissection=one))
        files = {Path(site.file) for site in one.sites}
        session.events += [SourceFile(file=str(f), text=f.read_text()) for f in files if f.exists()]
    session.events.append(Ended(status="complete", reason="planted"))
    return analyse(session).series[0]


def dissected(call, framework="torch", **how):
    call()
    return series_of({1: dissect(call, framework, **how)})


def by_name(parts):
    return {each.name: each for each in parts}


def line(series, comment):
    """The one that ends with this comment, at the largest size."""
    (found,) = (each for each in series.lines.lines if (each.source or "").endswith(f"# {comment}"))
    return found.nearest(None)


def comment_at(place):
    return Path(place.file).read_text().split("\n")[place.line - 1].partition("  # ")[2]
