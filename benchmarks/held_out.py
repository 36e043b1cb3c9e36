"""Fits and held-out predictions on real nccl-tests logs that start small enough to have a floor.

    python benchmarks/held_out.py

Needs other people's recordings in ../shared/data, which we do not ship. Targets: fixed within 10%
of the floor, and marginal of the largest size's bandwidth; held-out sizes within a median of 2% and
a 90th percentile of 10%, with at least 85% inside their interval.
"""

import sys
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))

from tests.scaling.machine import table  # noqa: E402
from tests.scaling.recordings import WITH_FLOOR, floor, held_out, nccl_sweep  # noqa: E402

DATA = ROOT.parent / "shared" / "data"


def main() -> None:
    if not DATA.is_dir():
        raise SystemExit(f"{DATA} is missing")
    for in_place in (False, True):
        fixed, bandwidth, rows = [], [], []
        for name in WITH_FLOOR:
            sizes, times = nccl_sweep(DATA, name, in_place)
            fit = table(sizes, times)[0].fit
            fixed.append(fit.fixed.value / floor(sizes, times) - 1)
            bandwidth.append(times[-1] / sizes[-1] / fit.marginal.value - 1)
            rows += held_out(sizes, times)
        errors, held, widths = np.array(rows).T
        print("in place" if in_place else "out of place")
        print(f"  fixed against the floor: {min(fixed):+.1%} to {max(fixed):+.1%}")
        print(f"  bandwidth against the largest: {min(bandwidth):+.1%} to {max(bandwidth):+.1%}")
        print(
            f"  {len(rows)} held-out sizes: median error {np.median(errors):.1%}, 90th percentile "
            f"{np.quantile(errors, 0.9):.1%}, {held.mean():.0%} inside their interval, of median "
            f"±{np.median(widths):.0%}"
        )


if __name__ == "__main__":
    main()
