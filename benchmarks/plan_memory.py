"""Plans a transformer's training step for the tests' stand-in GPU, which has finite memory, and
runs it there. Target: the planned batch runs, and one 10% larger does not.

    python benchmarks/plan_memory.py

The stand-in needs a C compiler.
"""

import sys
import tempfile
from pathlib import Path

from _common import sized

ROOT = Path(__file__).resolve().parents[1]
MEMORY, CONTEXT = sized(4 << 30, toy=512 << 20), 400 << 20
STUDY = """
    import torch
    def step(batch):
        layer = torch.nn.TransformerEncoderLayer(256, 4, 1024, batch_first=True, device="cuda")
        x = torch.ones(batch, 128, 256, device="cuda")
        optimiser = torch.optim.SGD(layer.parameters(), momentum=0.9)
        def call():
            optimiser.zero_grad()
            layer(x).square().mean().backward()
            optimiser.step()
        return call
"""
TOY_STUDY = """
    import torch
    def step(batch): return lambda: torch.empty(batch, 1 << 20, device="cuda").add_(1).numel()
"""


def main() -> None:
    sys.path.insert(0, str(ROOT))
    from costtui.engine.analysis.plan import Limits, plans
    from tests.gpu.device import StandInGpu

    with tempfile.TemporaryDirectory() as name:
        gpu, study = StandInGpu.built_in(Path(name)), sized(STUDY, toy=TOY_STUDY)
        gpu.configure(memory=MEMORY, context=CONTEXT, values=False, flops=1e15, bandwidth=1e14)
        report = gpu.run(study, "--set", "batch=2,4,8", target="step").report()
        size = plans(report, [], Limits(memory=MEMORY))[0].sizes["batch"]
        sizes = f"batch={size},{round(1.1 * size)}"
        report = gpu.run(study, "--set", sizes, "--no-trace", target="step").report()
    for point in report.series[0].points:
        outcome = "out of memory" if point.out_of_memory else point.error or "runs"
        print(f"batch={point.size}: {outcome}")


if __name__ == "__main__":
    main()
