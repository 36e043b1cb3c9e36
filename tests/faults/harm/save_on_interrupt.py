"""Trains from scratch and saves in `finally`, as many scripts do."""

import sys

import torch

model = torch.nn.Linear(64, 64)
opt = torch.optim.SGD(model.parameters(), 0.01)
try:
    for i in range(int(sys.argv[1])):
        opt.zero_grad()
        model(torch.randn(8, 64)).square().mean().backward()
        opt.step()
finally:
    torch.save({"step": i, "model": model.state_dict()}, "final.pt")
