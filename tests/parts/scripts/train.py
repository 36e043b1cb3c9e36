"""`train.py DEVICE ROWS`: trains for as long as it is let, with most of its time in `wide`."""

import sys

import torch
from torch import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.wide, self.narrow = nn.Linear(256, 512), nn.Linear(512, 1)

    def forward(self, x):
        x = self.wide(x)  # wide
        return self.narrow(x.relu())


def make(device, rows):
    model, x = Net().to(device), torch.ones(rows, 256, device=device)
    optimizer = torch.optim.SGD(model.parameters(), 1e-6)

    def train():
        model(x).sum().backward()  # backward
        optimizer.step()

    return train


def step(rows):
    return make("cpu", rows)


if __name__ == "__main__":
    train = make(sys.argv[1], int(sys.argv[2]))
    while True:
        train()
