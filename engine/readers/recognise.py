from pathlib import Path

from ..session.events import Ended, Traced
from ..session.session import Session
from ..session.spec import Spec
from ..traces import read_trace, summarise_recording
from .options import ReadOptions


def read(path: Path, options: ReadOptions) -> Session:
    trace = read_trace(path)
    summary = summarise_recording(trace)
    traced = Traced(devices=summary.devices, problem=summary.problem)
    spec = Spec(target=str(path), created=path.stat().st_mtime, reader=trace.format)
    return Session(spec, [traced, Ended(status="complete", reason="read from a file")])
