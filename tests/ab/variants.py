"""`variants.py FOLDER`: trains each variant of a tiny model under the hooks, each in a fork."""

import fcntl
import os
import sys
from pathlib import Path

from costtui.engine.probe.watch import in_torch, marks, results
from costtui.engine.probe.watch.log import MarkLog

results.install(careful=True)

import torch  # noqa: E402
import torch._dynamo  # noqa: E402  (an optimiser imports it, and each fork would)


def train(variant):
    torch.manual_seed(0)
    model = torch.nn.TransformerEncoderLayer(
        32, 2, 64, 0.3 if variant == "rate" else 0.1, batch_first=True
    )
    optimiser = torch.optim.AdamW(model.parameters(), fused=variant == "fused")
    if variant == "compiled":
        model = torch.compile(model, backend="eager")
    mask = (
        None if variant == "unmasked" else torch.nn.Transformer.generate_square_subsequent_mask(16)
    )
    torch.rand(int(variant == "drawn"))
    for step in range(4):
        optimiser.param_groups[0]["lr"] = step * (2e-3 if variant == "doubled" else 1e-3)
        x, y = torch.randn(2, 8, 16, 32)
        parts = 2 if variant == "halves" else 1
        optimiser.zero_grad()
        for own, wanted in zip(x.chunk(parts), y.chunk(parts), strict=True):
            with torch.autocast("cpu", torch.bfloat16, enabled=variant == "bf16"):
                loss = (model(own, mask).float() - wanted).square().mean() / parts
            loss.backward()
        if variant != "never":
            optimiser.step()


for name in "plain again fused bf16 halves compiled never doubled unmasked rate drawn".split():  # noqa: SIM905
    if os.fork():
        assert not os.wait()[1]
        continue
    (folder := Path(sys.argv[1], name)).mkdir()
    fcntl.flock(lock := (folder / marks.LOCK_FILE).open("wb"), fcntl.LOCK_EX)
    in_torch.hook_torch(MarkLog(str(folder), looks="plain"), torch)
    train(name)
    os._exit(0)
