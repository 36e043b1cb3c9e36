import torch


@torch.jit.script
def f(x):
    torch.save(x, "x.pt")
    return x * 2


print(f(torch.ones(2)))
