"""The cost of updating the live analysis at 1,000,000 samples, against 100,000.

    python benchmarks/analysis_update.py [--updates 20]

Target: at most 2×. An update is one more round of every point, then a new report. Two sessions of
4 series × 8 sizes are updated in turn. The larger has ten times the rounds, which is the harder way
to grow. Takes a few seconds.
"""

import argparse
import statistics
import time

import numpy as np
from _common import sized

from costtui.engine.analysis.analyser import Analyser
from costtui.engine.session.events import Declared, Samples, Session
from costtui.engine.session.spec import PointSpec, SeriesSpec, Spec, StudySpec

SERIES, SIZES = 4, [4**power for power in range(1, 9)]
SAMPLES = sized(1_000_000, toy=10_000)


class Growing:
    def __init__(self, samples: int, per_visit: int) -> None:
        points = tuple(PointSpec(size=size, work=size) for size in SIZES)
        series = tuple(SeriesSpec(case=f"f{i}", axis="n", points=points) for i in range(SERIES))
        declared = Declared(study=StudySpec(name="growing", series=series))
        self._session = Session(Spec(target="growing", created=0.0), [declared])
        self._analyser, self._random = Analyser(self._session), np.random.default_rng(0)
        self._per_visit, self._round = per_visit, 0
        for _ in range(samples // (per_visit * SERIES * len(SIZES))):
            self._add_round()
        self._analyser.report()

    def _add_round(self) -> None:
        self._round += 1
        for series in range(SERIES):
            for size in SIZES:
                noise = self._random.lognormal(self._random.normal(0, 0.02), 0.05, self._per_visit)
                seconds = ((40e-6 + 25e-9 * size) * noise).tolist()
                where = {"series": series, "size": size, "round": self._round}
                self._session.events.append(Samples(**where, at=self._round, seconds=seconds))

    def update(self) -> float:
        self._add_round()
        started = time.perf_counter()
        self._analyser.report()
        return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--updates", type=int, default=sized(20, toy=1))
    updates = parser.parse_args().updates
    for per_visit in (20, 150):
        sessions = Growing(SAMPLES // 10, per_visit), Growing(SAMPLES, per_visit)
        times = [[session.update() for session in sessions] for _ in range(updates)]
        small, large = map(statistics.median, zip(*times, strict=True))
        print(
            f"{per_visit} samples a visit: {large * 1e3:.1f} ms against {small * 1e3:.1f} ms, "
            f"{large / small:.2f}× (target 2×)"
        )


if __name__ == "__main__":
    main()
