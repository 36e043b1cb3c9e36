"""A first look, with no framework: one overhead-bound case and one work-bound case."""

import numpy as np

import costtui as ct

REQUIRES = ["numpy"]

study = ct.Study("numpy-basics", "NumPy calls that pay for overhead, and ones that pay for work")


@study.case(n=ct.Size([8, 32, 128, 512, 1024, 2048, 4096], unit="item"))
def percentile(n: int) -> object:
    """Checking the arguments costs far more than partitioning a few thousand numbers."""
    values = np.random.default_rng(0).random(n)
    return lambda: np.percentile(values, 95)


@study.case(n=ct.Size([16, 64, 256, 1024, 4096, 16384, 32768], unit="item"))
def polynomial(n: int) -> object:
    """Horner's rule in place: 32 NumPy calls, whose overhead the larger sizes leave behind."""
    x = np.random.default_rng(0).random(n)
    total = np.empty_like(x)

    def evaluate() -> object:
        total.fill(1.0)
        for _ in range(16):
            np.multiply(total, x, out=total)
            np.add(total, 0.5, out=total)
        return total

    return evaluate
