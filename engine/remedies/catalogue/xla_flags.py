"""Gives XLA a flag that suits the device."""

from collections.abc import Iterator

from ..option import Option, Stage
from ..script import Script
from ..source import Skip

FRAMEWORKS = ("jax",)
_ON_CPU = {"one thread for each operation": "--xla_cpu_multi_thread_eigen=false"}
_ON_GPU = {
    "Triton for all products": "--xla_gpu_triton_gemm_any=true",
    "command buffers for loops": "--xla_gpu_enable_command_buffer=+WHILE,+CONDITIONAL",
    "latency hiding": "--xla_gpu_enable_latency_hiding_scheduler=true",
}


def propose(script: Script) -> Iterator[Option]:
    if any("XLA_FLAGS" in source.text for source in script.sources()):
        raise Skip("the script sets XLA_FLAGS itself")
    has = script.facts["env"].get("XLA_FLAGS", "")
    for label, flag in (_ON_GPU if script.on_gpu else _ON_CPU).items():
        if flag.partition("=")[0] not in has:
            env = {"XLA_FLAGS": f"{has} {flag}".strip()}
            yield Option(f"XLA: {label}", Stage.SETTINGS, script.in_model, env=env, compiles=True)
