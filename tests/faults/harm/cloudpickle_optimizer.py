"""Writes opt.pkl, with an optimiser whose class is in the script. `load` reads it."""

import pickle
import sys

import cloudpickle
import torch

if sys.argv[1:] == ["load"]:
    print("loaded", type(pickle.load(open("opt.pkl", "rb"))).__name__)
    sys.exit()


class Lion(torch.optim.Optimizer):
    def __init__(self, params):
        super().__init__(params, {"lr": 0.01})

    def step(self):
        for p in self.param_groups[0]["params"]:
            p.data -= 0.01 * p.grad.sign()


model = torch.nn.Linear(4, 4)
opt = Lion(model.parameters())
for _ in range(300):
    opt.zero_grad()
    model(torch.ones(4)).sum().backward()
    opt.step()
cloudpickle.dump(opt, open("opt.pkl", "wb"))
print("saved")
