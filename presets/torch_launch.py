"""torch's cost per launch: many small operations against one batched."""

import torch

import costtui as ct

REQUIRES = ["torch"]

study = ct.Study("torch-launch", "The same arithmetic, issued row by row and as one batch")
ROWS = study.option("rows", 64, "independent vectors, and so launches per operation in the loop")
# Up to where the batch is work-bound and the loop still is not.
WIDTHS = (
    [4**power for power in range(3, 10)] if ct.device() == "cuda" else [2, 8, 32, 128, 256, 512]
)


@study.case(
    width=ct.Size(WIDTHS, work=lambda width: ROWS * width, unit="item"),
    mode=["batched", "loop"],
)
def scale_and_squash(width: int, mode: str) -> object:
    batch = torch.randn(ROWS, width, device=ct.device())
    if mode == "batched":
        return lambda: torch.tanh(batch * 1.5)
    rows = batch.unbind()
    return lambda: [torch.tanh(row * 1.5) for row in rows]
