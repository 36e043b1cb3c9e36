"""A script for `costtui doctor`: prints, as JSON, what one framework can do in this Python."""

import importlib
import importlib.util
import json
import sys
from typing import Any


def _torch(torch: Any) -> dict[str, Any]:
    found = {"gpus": torch.cuda.device_count() if torch.cuda.is_available() else 0}
    if not found["gpus"]:
        return {**found, "threads": torch.get_num_threads()}
    kinds = torch.profiler.ProfilerActivity
    values = torch.ones(1 << 20, device="cuda")
    with torch.profiler.profile(activities=[kinds.CPU, kinds.CUDA]) as profiler:
        for _ in range(100):
            values.mul_(1.0)
        torch.cuda.synchronize()
    on_gpu = torch.autograd.DeviceType.CUDA
    return {**found, "traces": any(event.device_type == on_gpu for event in profiler.events())}


def _jax(jax: Any) -> dict[str, Any]:
    return {"gpus": sum(device.platform == "gpu" for device in jax.local_devices())}


def main(name: str) -> None:
    found = {}
    if importlib.util.find_spec(name):
        module = importlib.import_module(name)
        found = {"version": str(module.__version__), **{"torch": _torch, "jax": _jax}[name](module)}
    print(json.dumps(found))


if __name__ == "__main__":
    main(sys.argv[1])
