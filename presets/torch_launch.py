"""torch's cost per launch: many small operations against one batched."""

import torch

import costtui as ct

REQUIRES = ["torch"]

study = ct.Study("torch-launch", "The same arithmetic, issued row by row and as one batch")
ROWS = study.option("rows", 64, "independent vectors, and so launches per operation in the loop")


@study.case(
    width=ct.Size([4, 16, 64, 256, 1024, 4096], work=lambda width: ROWS * width, unit="item"),
    mode=["batched", "loop"],
)
def scale_and_squash(width: int, mode: str) -> object:
    batch = torch.randn(ROWS, width, device=ct.device())
    if mode == "batched":
        return lambda: torch.tanh(batch * 1.5)
    rows = batch.unbind()
    return lambda: [torch.tanh(row * 1.5) for row in rows]
