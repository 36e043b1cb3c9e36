"""Multiplies float32 matrices on tensor cores."""

from collections.abc import Iterator

from ..option import Option, Stage
from ..script import Script
from ..source import Skip

FRAMEWORKS = ("torch",)
_SET = '{torch}.set_float32_matmul_precision("%s")'


def propose(script: Script) -> Iterator[Option]:
    script.need_gpu()
    if (script.facts["capability"] or 0) < 8:
        raise Skip("it needs an Ampere GPU or a newer one")
    if script.facts["tf32"] or any(each.facts["autocast"] for each in script.models):
        raise Skip("the products use tensor cores already")
    on, off = (f"import torch; {_SET % how}".format(torch="torch") for how in ("high", "highest"))
    yield Option(
        "TF32",
        Stage.SETTINGS,
        script.in_operators() or script.in_model,
        script.before_loop(_SET % "high"),
        caveat="Products of float32 matrices keep 10 bits of mantissa, and not 23.",
        precision="tf32",
        switch=(on, off),
    )
