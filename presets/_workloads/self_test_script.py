"""`self_test_script.py FRAMEWORK SIDE`: a training loop with known answers, for the self-test.

Each batch takes 4 ms to make, and the heavy part has three times the products of the light one.
"""

import sys
import time
from collections.abc import Iterator
from typing import Any

BATCH_SECONDS = 4e-3


def batches(value: Any) -> Iterator[Any]:
    while True:
        end = time.thread_time() + BATCH_SECONDS
        while time.thread_time() < end:
            pass
        yield value


def in_torch(side: int) -> None:
    import torch

    def products(count: int) -> Any:
        return torch.nn.Sequential(*(torch.nn.Linear(side, side, False) for _ in range(count)))

    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = torch.nn.Sequential()
    model.light, model.heavy = products(1), products(3)
    optimizer = torch.optim.SGD(model.to(device).parameters(), lr=1e-9)
    for batch in batches(torch.ones(side, side, device=device, requires_grad=True)):
        loss = model(batch).mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        loss.item()


def in_jax(side: int) -> None:
    import jax

    def update(weights: Any, values: Any) -> Any:
        for scope, count in (("light", 1), ("heavy", 3)):
            with jax.named_scope(scope):
                for _ in range(count):
                    values = jax.numpy.matmul(values, weights, precision="highest")
        return weights - 1e-9 * values

    untuned = {"xla_gpu_autotune_level": 0, "xla_gpu_enable_triton_gemm": False}
    step, weights = jax.jit(update, compiler_options=untuned), jax.numpy.eye(side)
    for batch in batches(jax.numpy.ones((side, side))):
        weights = step(weights, batch)
        weights.block_until_ready()


if __name__ == "__main__":
    {"torch": in_torch, "jax": in_jax}[sys.argv[1]](int(sys.argv[2]))
