"""An ordinary script: resumes from last.pt and saves it again every 10 steps."""

import os
import sys

import torch

batch = int(sys.argv[1])
model = torch.nn.Linear(64, 64)
model.register_buffer("table", torch.zeros(25_000_000))  # 100 MB
opt = torch.optim.SGD(model.parameters(), 0.01)
if os.path.exists("last.pt"):
    model.load_state_dict(torch.load("last.pt"))
for i in range(int(sys.argv[2])):
    opt.zero_grad()
    model(torch.randn(batch, 64)).square().mean().backward()
    opt.step()
    if i % 10 == 9:
        torch.save(model.state_dict(), "last.pt")
