"""Checks that need a real NVIDIA GPU, with CUDA builds of torch and JAX."""

import pytest

from tests.run.harness import measure, write_study

pytestmark = [pytest.mark.gpu, pytest.mark.alone]

STUDIES = {
    "torch": """
        import torch
        x, big = torch.ones(100, device="cuda"), torch.randn(8192, 8192, device="cuda")
        read_each, multiply = lambda: [x[i].item() for i in range(100)], lambda: big @ big
    """,
    "jax": """
        import jax
        x, big = jax.numpy.ones(100), jax.numpy.ones((8192, 8192))
        product = jax.jit(lambda a: a @ a)
        read_each, multiply = lambda: [x[i].item() for i in range(100)], lambda: product(big)
    """,
}
CASES = """
        study = ct.Study("s")
        @study.case()
        def items(): return read_each
        @study.case()
        def matmul(): return multiply
"""


@pytest.mark.parametrize("framework", STUDIES)
def test_an_item_loop_reads_under_half_and_a_large_matmul_over_80_percent(tmp_path, framework):
    report = measure(write_study(tmp_path, STUDIES[framework] + CASES), device="cuda")
    items, matmul = (series.points[0].usage for series in report.series)
    assert (items.method, matmul.method) == ("kernel-trace", "kernel-trace")
    assert items.efficiency < 0.5 and matmul.efficiency > 0.8
    assert len(report.gpus_in_use) == 1
