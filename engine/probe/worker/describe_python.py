"""A script for `costtui doctor`: prints, as JSON, what one framework can do in this Python."""

import importlib
import importlib.util
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

TRACES = 3  # CUPTI 13.0 can leave a process's first trace empty
LAUNCHES = 100  # more than it loses at the start of a trace


def _torch(torch: Any) -> dict[str, Any]:
    found = {"gpus": torch.cuda.device_count() if torch.cuda.is_available() else 0}
    if not found["gpus"]:
        return {**found, "threads": torch.get_num_threads()}
    return {**found, "traces": any(_traces_a_kernel(torch) for _ in range(TRACES))}


def _traces_a_kernel(torch: Any) -> bool:
    kinds = torch.profiler.ProfilerActivity
    values = torch.ones(1 << 16, device="cuda")
    with torch.profiler.profile(activities=[kinds.CPU, kinds.CUDA]) as profiler:
        for _ in range(LAUNCHES):
            values.mul_(1.0)
        torch.cuda.synchronize()
    with tempfile.TemporaryDirectory() as folder:
        profiler.export_chrome_trace(str(file := Path(folder) / "trace.json"))
        events = json.loads(file.read_text(errors="replace"), strict=False)["traceEvents"]
    return any(event.get("cat") == "kernel" for event in events)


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
