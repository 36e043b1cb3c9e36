"""torch's cost per launch: many small operations against one batched."""

import torch

import costtui as ct

from ._workloads import torch_device
from ._workloads.variants import choose

REQUIRES = ["torch"]

study = ct.Study("torch-launch", "The same arithmetic, issued row by row and as one batch")
ROWS = study.option("rows", 64, "independent vectors, and so launches per operation in the loop")
BYTES_PER_ITEM = 3 * torch.float32.itemsize  # the input, the product and the result
MEMORY_SHARE = 0.25  # for the widest batch, since the narrower ones stay set up beside it
CPU_WIDTHS = [2, 8, 32, 128, 256, 512]  # up to where the batch is work-bound and the loop is not
# An H100 passes over a million items in about the time of a launch, so rows must be much wider.
GPU_WIDTHS = [4**power for power in range(3, 13)]


def _widths() -> list[int]:
    if not torch_device.on_gpu():
        return CPU_WIDTHS
    room = MEMORY_SHARE * torch_device.memory()
    fitting = [width for width in GPU_WIDTHS if ROWS * width * BYTES_PER_ITEM <= room]
    return fitting or GPU_WIDTHS[:1]


WIDTHS = _widths()


@study.case(
    width=ct.Size(WIDTHS, work=lambda width: ROWS * width, unit="item"),
    mode=["batched", "loop"],
)
def scale_and_squash(width: int, mode: str) -> object:
    batch = torch.randn(ROWS, width, device=ct.device())
    rows = batch.unbind()
    return choose(
        mode,
        batched=lambda: torch.tanh(batch * 1.5),
        loop=lambda: [torch.tanh(row * 1.5) for row in rows],
    )
