"""Kernels of 8 and 30 µs on the tests' stand-in GPU, where a wait costs as much as one of them.
Targets: a kernel within 20% of its length, and budgets of 75 parts within 10% of their whole.

    python benchmarks/back_to_back.py

The stand-in needs a C compiler.
"""

import sys
import tempfile
from pathlib import Path

from _common import sized


def main() -> None:
    sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
    from tests.gpu.device import StandInGpu
    from tests.gpu.test_live import SHORT_KERNELS, SHORT_LAYERS

    studies = {"kernels": SHORT_KERNELS} | sized({"layers": SHORT_LAYERS}, toy={})
    with tempfile.TemporaryDirectory() as folder:
        gpu = StandInGpu.built_in(Path(folder))
        reports = {name: gpu.run(body, "--no-trace").report() for name, body in studies.items()}
    kernel = reports["kernels"].series[0].points[0].back_to_back
    print(f"a kernel of 8 µs takes {kernel.value * 1e6:.1f} µs back to back")
    for name, report in reports.items():
        print(f"75 {name} are {report.budgets[0].parts[0].share:.0%} of their whole")


if __name__ == "__main__":
    main()
