"""What the hooks add to a step. Target: 50 µs or 0.5% of a step, whichever is more.

The same watched process takes turns with its hooks in place and with torch's own functions put
back, so that the machine's changing speed cancels. Both meet costtui's use of the other core.
"""

import statistics
import sys
import time
from pathlib import Path

from _common import sized

ROUNDS = sized(400, toy=20)


def torch_loop(layers, width):
    import torch

    torch.set_num_threads(1)
    model = torch.nn.Sequential(*(torch.nn.Linear(width, width) for _ in range(layers)))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.0)
    batches = iter(torch.utils.data.DataLoader(range(10**8), collate_fn=len))
    x = torch.randn(16, width)
    places = [
        (torch.nn.Module, "__call__"),
        (torch.utils.data.dataloader._BaseDataLoaderIter, "__next__"),
        (torch.autograd, "_engine_run_backward"),
        (torch.optim.SGD, "step"),
    ]
    hooked = [getattr(*place) for place in places]

    def own(function):
        while function.__code__.co_filename.startswith("<hook"):
            function = function.__wrapped__
        return function

    def switch(on):
        for place, function in zip(places, hooked, strict=True):
            setattr(*place, function if on else own(function))

    def step():
        next(batches)
        model(x).sum().backward()
        optimizer.step()
        optimizer.zero_grad()

    return switch, step


def jax_loop(layers, width):
    import jax

    jitted = jax.jit(lambda weights, x: ([w + x.sum() for w in weights], x.sum()))
    state = {"weights": [jax.numpy.ones(width)] * layers}
    x, hooked = (
        jax.numpy.ones((16, width)),
        (type(jitted).__call__, jax._src.array.ArrayImpl.block_until_ready),
    )

    def switch(on):
        state["call"], state["wait"] = hooked if on else (each.__wrapped__ for each in hooked)

    def step():
        state["weights"], loss = state["call"](jitted, state["weights"], x)
        state["wait"](loss)

    return switch, step


def take_turns(framework, layers, width, steps):
    switch, step = {"torch": torch_loop, "jax": jax_loop}[framework](int(layers), int(width))

    def turn(on):
        """In the CPU time of this thread, which other processes do not lengthen."""
        switch(on)
        step()
        start = time.thread_time()
        for _ in range(int(steps)):
            step()
        return (time.thread_time() - start) / int(steps)

    pairs = [{on: turn(on) for on in (at % 2 == 0, at % 2 == 1)} for at in range(ROUNDS)]
    # The mean of the middle 90%, which keeps the hooks' periodic writes and drops hiccups.
    added = sorted(pair[True] - pair[False] for pair in pairs)[ROUNDS // 20 : -ROUNDS // 20]
    error = 1.96 * statistics.stdev(added) / 0.9 / ROUNDS**0.5
    print("turns", statistics.median(p[False] for p in pairs), statistics.fmean(added), error)


def main():
    sys.path.insert(0, str(Path(__file__).parents[1]))
    from benchmarks._watching import printed, watch

    loops = (
        ("torch", 2, 8, 50),
        ("torch", 100, 128, 1),
        ("jax", 2, 8, 200),
        ("jax", 200, 8, 15),
    )
    for loop in sized(loops, toy=[("torch", 2, 8, 1)]):
        bare, added, error = printed(watch(__file__, *loop)[1], "turns")
        verdict = "met" if added <= max(50e-6, 0.005 * bare) else "MISSED"
        print(
            f"{loop[0]}, {loop[1]} layers: a step of {bare * 1e6:,.0f} µs gains "
            f"{added * 1e6:.0f} ± {error * 1e6:.0f} µs ({added / bare:.1%}): {verdict}"
        )


if __name__ == "__main__":
    take_turns(*sys.argv[1:]) if sys.argv[1:] else main()
