"""Lowers the precision of JAX's products of float32 matrices by one step."""

from collections.abc import Iterator

from ..option import Option, Stage
from ..script import Script
from ..source import Skip

FRAMEWORKS = ("jax",)


def propose(script: Script) -> Iterator[Option]:
    script.need_gpu()
    exact = script.facts["jax_precision"] in ("highest", "float32", "F32_F32_F32")
    if script.facts["jax_precision"] and not exact:
        raise Skip("the script has lowered it already")
    name, label, bits = ("tensorfloat32", "tf32", 10) if exact else ("BF16_BF16_F32", "bfloat16", 7)
    yield Option(
        f"products in {label}",
        Stage.SETTINGS,
        script.in_model,
        script.before_loop(f'{{jax}}.config.update("jax_default_matmul_precision", "{name}")'),
        caveat=f"Products of float32 matrices keep {bits} bits of mantissa.",
        precision=label,
        compiles=True,
    )
