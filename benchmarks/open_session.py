"""Opening a large session, against `json.load` of the same file.

Opening is reading, checking and analysing, up to a finished report. The samples are synthetic, in
visits of 150 (as from a 50 µs call) and of 10 (a 1 ms call). Memory is the peak
of Python's allocations.
"""

import json
import random
import tempfile
import time
import tracemalloc
from pathlib import Path

from _common import sized

from costtui.engine.run.follow import open_feed
from costtui.engine.session.events import Declared, Ended, Samples
from costtui.engine.session.schema import encode_document
from costtui.engine.session.spec import PointSpec, SeriesSpec, Spec, StudySpec

SIZES = [4**power for power in range(8)]
REPEATS = sized(7, toy=1)


def write(path, count, per_visit):
    chance = random.Random(0)
    points = tuple(PointSpec(size=size, work=size) for size in SIZES)
    study = StudySpec(name="large", series=(SeriesSpec(case="f", axis="n", points=points),))
    events = [Declared(study=study)]
    for visit in range(count // per_visit):
        size = SIZES[visit % len(SIZES)]
        seconds = [
            round((25e-6 + 1e-8 * size) * chance.lognormvariate(0, 0.05), 9)
            for _ in range(per_visit)
        ]
        at, round_ = round(visit * 0.008, 3), visit // len(SIZES)
        events.append(Samples(at=at, series=0, size=size, round=round_, seconds=seconds, cpu=1.0))
    events.append(Ended(at=events[-1].at, status="complete", reason="written"))
    path.write_bytes(encode_document(Spec(target="large", created=0.0), events))


def ours(path):
    return open_feed(path).report()


def plain(path):
    with path.open() as file:
        return json.load(file)


def compare(path):
    """The fastest of several interleaved runs of each, and our peak memory."""
    times = {ours: [], plain: []}
    for _ in range(REPEATS):
        for action, taken in times.items():
            start = time.perf_counter()
            action(path)
            taken.append(time.perf_counter() - start)
    tracemalloc.start()
    ours(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return min(times[ours]), min(times[plain]), peak


def main():
    with tempfile.TemporaryDirectory() as folder:
        for per_visit in (150, 10):
            results = []
            for count in sized((100_000, 1_000_000), toy=(1200, 2400)):
                write(path := Path(folder) / "session.json", count, per_visit)
                results.append(compare(path))
            (small, _, small_peak), (large, peer, large_peak) = results
            print(
                f"{per_visit} samples a visit: 1,000,000 open in {large:.2f} s, "
                f"{large / peer:.2f}× json.load (target ≤ 3×). Against 100,000: "
                f"{large / small:.1f}× the time and {large_peak / small_peak:.1f}× the memory."
            )


if __name__ == "__main__":
    main()
