"""What the watched scripts share: phases of known length, and a model that has them."""

import os
import time

import torch

SCALE = float(os.environ.get("PLANTED_SCALE", "1"))
PHASES = {"data": 0.004, "forward": 0.008, "backward": 0.012, "optimizer": 0.006, "other": 0.005}


def spin(phase, share=1.0):
    end = time.thread_time() + SCALE * PHASES[phase] * share
    while time.thread_time() < end:
        pass


class SlowBothWays(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        spin("forward")
        return x.clone()

    @staticmethod
    def backward(context, gradient):
        spin("backward")
        return gradient


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 4)

    def forward(self, x):
        return SlowBothWays.apply(self.layer(x))


class SlowSgd(torch.optim.Optimizer):
    def __init__(self, parameters):
        super().__init__(parameters, {"lr": 0.01})

    def step(self, closure=None):
        loss = closure() if closure else None
        spin("optimizer")
        for group in self.param_groups:
            for parameter in group["params"]:
                if parameter.grad is not None:
                    parameter.data.sub_(parameter.grad, alpha=0.01)
        return loss


class Batches(torch.utils.data.Dataset):
    def __init__(self, count):
        self.rows = torch.randn(count, 4)

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, at):
        spin("data", 0.5)
        return self.rows[at]


def loader(batches, **settings):
    return torch.utils.data.DataLoader(Batches(2 * batches), batch_size=2, **settings)


torch.set_num_threads(1)
torch.manual_seed(0)
