"""Slow scripts, each with the best fix that could be written for it with `tune`'s own remedies.

Each runs for the seconds that its argument gives, and prints the time of a step by its own clock.
"""

from dataclasses import dataclass, field

CLOCK = """
class Clock:
    def __init__(self):
        self.seconds, self.steps, self.began = float(sys.argv[1]), 0, None

    def tick(self):
        self.steps += 1
        if self.steps == {warm}:
            self.began = time.perf_counter()
        done = self.steps - {warm}
        if done > 0 and done % {period} == 0 and time.perf_counter() - self.began > self.seconds:
            print("clock", (time.perf_counter() - self.began) / done)
            sys.exit()
"""
TORCH = """import gc
import sys
import time

import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset, TensorDataset
{clock}

class Files(Dataset):
    def __len__(self):
        return {rows}

    def __getitem__(self, index):
        {reading}
        return torch.full((64,), index % 97 / 97), index % 10


class Gates(nn.Module):
    def forward(self, x):
        for _ in range(6):
            x = x * torch.sigmoid(x) + 0.1 * x * x / (1 + x * x)
        return x


def main():
    torch.manual_seed(0)
    {setting}
    model = {model}
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
    {data}
    clock = Clock()
    for epoch in range(1_000_000):
        for x, y in loader:
            loss = nn.functional.cross_entropy(model(x), y)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            {after}
            clock.tick()


if __name__ == "__main__":
    main()
"""
JAX = """import sys
import time

import jax
import jax.numpy as jnp
{clock}
{setting}


def loss_of(weights, x):
    for each in weights:
        x = jnp.tanh(x @ each)
    return (x * x).mean()


{mark}def update(weights, x):
    loss, gradients = jax.value_and_grad(loss_of)(weights, x)
    return [each - 0.1 * step for each, step in zip(weights, gradients)], loss


weights = [jax.random.normal(jax.random.key(at), ({width}, {width})) / 8 for at in range(6)]
x = jax.random.normal(jax.random.key(9), (64, {width}))
clock = Clock()
while True:
    weights, loss = {call}(weights, x)
    float(loss)
    clock.tick()
"""
GENERATE = """import sys
import time

import torch
from transformers import GPT2Config, GPT2LMHeadModel
{clock}

torch.manual_seed(0)
config = GPT2Config(n_layer=2, n_embd=128, n_head=4, vocab_size=500, eos_token_id=None)
model = GPT2LMHeadModel(config).eval()
prompt, clock = torch.randint(500, (2, 192)), Clock()
while True:
    model.generate(prompt, max_new_tokens=32, do_sample=False, pad_token_id=0, use_cache=False)
    clock.tick()
"""


def mlp(width, depth):
    layers = f"*[nn.Sequential(nn.Linear({width}, {width}), nn.ReLU()) for _ in range({depth})]"
    return f"nn.Sequential(nn.Linear(64, {width}), {layers}, nn.Linear({width}, 10))"


def ready(*shape):
    return f"loader = [(torch.randn{shape}, torch.randint(10, ({shape[0]},))) for _ in range(8)]"


def torch_script(period=1, warm=5, **parts):
    usual = {"rows": 100_000, "reading": "pass", "setting": "pass", "after": "pass"}
    usual |= {"model": mlp(256, 2), "data": ready(128, 64)}
    text = TORCH.format(clock=CLOCK.format(period=period, warm=warm), **usual | parts)
    return "".join(line for line in text.splitlines(True) if line.strip() != "pass")


def jax_script(**parts):
    usual = {"setting": "", "mark": "@jax.jit\n", "call": "update", "width": 64}
    return JAX.format(clock=CLOCK.format(period=1, warm=3), **usual | parts)


@dataclass(frozen=True)
class Slow:
    text: str
    fixes: tuple = ()  # pairs of an old and a new text
    env: dict = field(default_factory=dict)

    @property
    def fixed(self):
        text = self.text
        for old, new in self.fixes:
            assert old in text, old
            text = text.replace(old, new)
        return text


def before_loop(code):
    return "    clock = Clock()", f"    {code}\n    clock = Clock()"


FILES = "loader = DataLoader(Files(), batch_size=16, shuffle=True)"
TENSORS = (
    "rows = TensorDataset(torch.randn(51200, 64), torch.randint(10, (51200,)))\n"
    "    loader = DataLoader(rows, batch_size=512, shuffle=True)"
)
ANOMALY, COLLECT = "torch.autograd.set_detect_anomaly(True)", "gc.collect()"
EVALUATE = """if clock.steps % 10 == 9:
                model.eval()
                scores = [model(x).mean() for x in held_out]
                model.train()"""
CONVOLUTIONS = (
    "nn.Sequential(nn.Conv2d(3, 32, 3), *[nn.Sequential(nn.Conv2d(32, 32, 3), nn.ReLU(), "
    "nn.MaxPool2d(2, 1)) for _ in range(3)], nn.AdaptiveAvgPool2d(1), nn.Flatten())"
)
FUSED = "lr=1e-3", "lr=1e-3, fused=True"
WORKERS = "shuffle=True", "shuffle=True, num_workers=16"
AT_ONCE = (
    "    loader = DataLoader(rows,",
    ("    rows.__getitems__ = rows.__getitem__\n    loader = DataLoader(rows, collate_fn=list,"),
)
NO_ANOMALY, NO_COLLECT = ("anomaly(True)", "anomaly(False)"), (COLLECT, "pass")
TWO_THREADS, ONE_THREAD = ("threads(16)", "threads(2)"), before_loop("torch.set_num_threads(1)")
MALLOC = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 30)}

CORPUS = {
    "slow disk": Slow(
        torch_script(data=FILES, reading="time.sleep(0.001)", warm=40), (WORKERS, FUSED, ONE_THREAD)
    ),
    "slow decoding": Slow(
        torch_script(data=FILES, reading="sum(range(30_000))", warm=10),
        (("shuffle=True", "shuffle=True, num_workers=2"), FUSED, ONE_THREAD),
    ),
    "workers restart": Slow(
        torch_script(
            data=FILES.replace("True", "True, num_workers=2"), rows=192, period=12, warm=12
        ),
        (("num_workers=2", "num_workers=2, persistent_workers=True"), FUSED, ONE_THREAD),
    ),
    "TensorDataset": Slow(torch_script(data=TENSORS, model=mlp(64, 1)), (AT_ONCE, FUSED)),
    "anomaly detection": Slow(torch_script(setting=ANOMALY), (NO_ANOMALY, FUSED)),
    "gc.collect": Slow(torch_script(after=COLLECT), (NO_COLLECT, FUSED)),
    "collector": Slow(
        torch_script(after="notes = [[{}] for _ in range(20_000)]"),
        (before_loop("gc.freeze()"), FUSED),
    ),
    "evaluation with gradients": Slow(
        torch_script(
            setting="held_out = torch.randn(40, 1024, 64)", after=EVALUATE, period=10, warm=10
        ),
        (("scores = ", "with torch.no_grad(): scores = "), FUSED),
        MALLOC,
    ),
    "many small weights": Slow(torch_script(model=mlp(32, 30)), (FUSED, ONE_THREAD)),
    "too many threads": Slow(
        torch_script(setting="torch.set_num_threads(16)"), (TWO_THREADS, FUSED)
    ),
    "large activations": Slow(
        torch_script(
            model="nn.Sequential(nn.Linear(64, 16), nn.Linear(16, 9000))", data=ready(1024, 64)
        ),
        (),
        MALLOC,
    ),
    "elementwise": Slow(
        torch_script(model="nn.Sequential(nn.Linear(64, 512), Gates())", data=ready(512, 64)),
        (before_loop("model.compile()"), FUSED),
        MALLOC,
    ),
    "convolutions": Slow(
        torch_script(model=CONVOLUTIONS, data=ready(16, 3, 32, 32)),
        (before_loop("model.to(memory_format=torch.channels_last)"),),
        MALLOC,
    ),
    "no KV cache": Slow(
        GENERATE.format(clock=CLOCK.format(period=1, warm=1)), (("cache=False", "cache=True"),)
    ),
    "eager JAX": Slow(jax_script(mark=""), (("def update", "@jax.jit\ndef update"),)),
    "jit in the loop": Slow(
        jax_script(mark="", call="jax.jit(lambda *given: update(*given))"),
        (
            ("def update", "@jax.jit\ndef update"),
            ("jax.jit(lambda *given: update(*given))", "update"),
        ),
    ),
    "jax_debug_nans": Slow(
        jax_script(setting='jax.config.update("jax_debug_nans", True)'),
        (('s", True', 's", False'),),
    ),
    "disk, anomaly and gc": Slow(
        torch_script(
            data=FILES, reading="time.sleep(0.001)", setting=ANOMALY, after=COLLECT, warm=20
        ),
        (WORKERS, NO_ANOMALY, NO_COLLECT, FUSED, ONE_THREAD),
    ),
    "tensors, weights and threads": Slow(
        torch_script(data=TENSORS, model=mlp(32, 12), setting="torch.set_num_threads(16)"),
        (AT_ONCE, FUSED, TWO_THREADS),
    ),
}
# Large products, with nothing else left to gain.
TUNED = {
    "tuned torch": Slow(torch_script(model=mlp(512, 2), data=ready(512, 64)), (FUSED,), MALLOC),
    "tuned JAX": Slow(
        jax_script(width=512), (("@jax.jit", "@(lambda f: jax.jit(f, donate_argnums=0))"),), MALLOC
    ),
}
