"""Latency and bandwidth of all-reduce, all-gather and broadcast, on NCCL or gloo."""

import shlex

import torch
import torch.distributed as dist

import costtui as ct

REQUIRES = ["torch"]

ON_GPU = ct.device() == "cuda"
study = ct.Study("torch-collectives", "Collectives against message size; the slowest rank counts")
study.ranks = study.option("ranks", torch.cuda.device_count() if ON_GPU else 2, "processes in all")
study.launcher = shlex.split(study.option("launcher", "", "replaces torchrun, for several nodes"))

if ON_GPU and not study.launcher and study.ranks > torch.cuda.device_count():
    raise ct.InputError("NCCL needs a GPU for each rank: lower --set ranks=, or use --device cpu")
if study.ranks < 2:
    raise ct.InputError("collectives need 2 ranks or more: use 2 GPUs, or --device cpu for gloo")

LARGEST = (1 << 28 if ON_GPU else 1 << 24) >> (2 if ct.quick() else 0)
SIZES = ct.Size(
    [size for size in (4**power for power in range(4, 15)) if size <= LARGEST], unit="B"
)


def message(size: int) -> torch.Tensor:
    """Zeros, so that summing in place again and again never overflows."""
    return torch.zeros(max(1, size // 4), device=ct.device())


@study.case(size=SIZES)
def all_reduce(size: int) -> object:
    tensor = message(size)
    return lambda: dist.all_reduce(tensor)


@study.case(size=SIZES)
def all_gather(size: int) -> object:
    """As in nccl-tests, the size is that of the gathered result."""
    ranks = dist.get_world_size()
    part = message(size // ranks)
    whole = part.new_empty(ranks * len(part))
    return lambda: dist.all_gather_into_tensor(whole, part)


@study.case(size=SIZES)
def broadcast(size: int) -> object:
    tensor = message(size)
    return lambda: dist.broadcast(tensor, src=0)
