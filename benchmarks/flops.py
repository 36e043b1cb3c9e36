"""Sets the FLOPs of whole runs against their formulas, and a large matmul against the peak.
Targets: within 2%, and from 80% to 105%.

    python benchmarks/flops.py

The peak is measured anew, in a cache folder of its own.
"""

import os
import tempfile

from _common import sized

import costtui as ct

study = ct.Study("flops")
FORMULAS = {
    "torch_matmul": lambda n: 2 * n**3,
    "convolution": lambda n: 2 * (4 * 32 * (n - 2) ** 2) * (16 * 3 * 3),
    "attention": lambda n: 4 * 2 * 4 * n * n * 64,
    "jax_matmul": lambda n: 2 * n**3,
    "scan": lambda n: n * 2 * 64 * 128 * 128,
}


@study.case(n=[512, 1024, 2048])
def torch_matmul(n):
    import torch

    a, b = torch.randn(n, n), torch.randn(n, n)
    return lambda: a @ b


@study.case(n=[16, 64])
def convolution(n):
    import torch

    layer, images = torch.nn.Conv2d(16, 32, 3).requires_grad_(False), torch.randn(4, 16, n, n)
    return lambda: layer(images)


@study.case(n=[64, 256])
def attention(n):
    import torch

    q = torch.randn(2, 4, n, 64)
    return lambda: torch.nn.functional.scaled_dot_product_attention(q, q, q)


@study.case(n=[512, 1024, 2048])
def jax_matmul(n):
    import jax

    a, product = jax.random.normal(jax.random.key(0), (n, n)), jax.jit(jax.numpy.matmul)
    return lambda: product(a, a)


@study.case(n=[10, 100])
def scan(n):
    import jax
    import jax.numpy as jnp

    @jax.jit
    def layers(x, w):
        return jax.lax.scan(lambda x, _: (jnp.tanh(x @ w), None), x, length=n)[0]

    x, w = jnp.ones((64, 128)), jnp.eye(128)
    return lambda: layers(x, w)


def main() -> None:
    from _sweeps import finished

    with tempfile.TemporaryDirectory() as os.environ["XDG_CACHE_HOME"]:
        report = finished(__file__, only=sized((), toy=("convolution",))).report()
    for series in report.series:
        errors = [p.rates.flops / FORMULAS[series.case](p.size) - 1 for p in series.points]
        rates = series.points[-1].rates
        print(
            f"{series.case}: FLOPs off by {max(map(abs, errors)):.2%} at the most; the largest "
            f"reads {rates.compute_share:.0%} of the peak, bound by {rates.bound}"
        )


if __name__ == "__main__":
    main()
