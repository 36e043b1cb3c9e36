"""A stand-in GPU that real torch runs on: a `PrivateUse1` backend written in Python.

In a test, take the `gpu` fixture (tests/gpu/conftest.py) and start a process with its environment:

    def test_something(gpu, tmp_path):
        gpu.configure(memory=64 << 20, wait=10e-6)  # any field of `Settings`
        cli("run", study, env=gpu.env)

`import torch` in that process loads this package as it loads any out-of-tree backend. From then on
device "cuda", `torch.cuda`, `torch.accelerator` and `torch.profiler` lead to the stand-in, so a
study is ordinary GPU code. With `backend="npu"` CUDA is absent and the device is "npu" alone.
The stand-in cannot be unloaded, so never import it in pytest's own process.

Results are computed at once on the host, but time passes as on a GPU: a launch joins an in-order
queue, and a wait spins until that is empty. An operation's kernel lasts as `Settings` says. A
study can also plant durations:

    import stand_in

    stand_in.launch(8e-6)  # one kernel, and no tensor
    with stand_in.kernels_take(2e-3):  # each operation in the block
        y = x @ x

A torch operation costs the host 15 to 50 µs here, so a shorter kernel is host-bound. `launch`
costs under 1 µs: use it, in a module's `forward` too, for short kernels that must be device-bound.

| Like a GPU in      | How                                                                       |
|--------------------|---------------------------------------------------------------------------|
| Implicit waits     | `.item()`, `.cpu()`, `nonzero`, and uploads that are pageable or blocking |
| Memory             | A caching allocator, shared with the other processes of the same `gpu`    |
| NVML               | Its second GPU lists those processes and their memory (doubles/nvml.c)    |
| Traces             | torch's own CPU trace, with CUPTI's events and CUPTI's losses added       |
| Ranks              | Each has a queue of its own, and NCCL's barrier is a kernel on it         |

It has one device and one stream, and no autocast or `torch.compile`. Its CUDA graphs hold no work.
"""

from .settings import Settings, settings
from .timeline import kernels_take, launch

__all__ = ["Settings", "install", "kernels_take", "launch", "settings"]


def install():
    """Called by torch at the end of its import."""
    import os

    if settings.backend == "cuda" and os.environ.get("CUDA_VISIBLE_DEVICES") == "":
        return

    from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

    from . import disguise, operators, profiler, runtime

    _setup_privateuseone_for_python_backend(settings.device_type, runtime)
    operators.register()
    disguise.as_accelerator()
    if settings.backend == "cuda":
        disguise.as_cuda()
        profiler.install()
