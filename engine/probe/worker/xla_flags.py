"""Has XLA keep its command buffers (CUDA graphs) under the profiler.

By default XLA replaces them with separate launches while it is profiled, so a trace would show
other work than was timed. The flag that stops this is read when a program is compiled, and has no
effect outside a profiler.
"""

import contextlib
import mmap
import os
import sys
from pathlib import Path

FLAG = "xla_enable_command_buffers_during_profiling"


class _PluginWatch:
    """JAX imports its CUDA plugin as it opens its backends. That is after a study has set its own
    XLA_FLAGS, which would overwrite ours, and before XLA reads them."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name.startswith("jax_plugins.xla_cuda"):
            flags = os.environ.get("XLA_FLAGS", "")
            names_a_file = flags.strip() and not flags.lstrip().startswith("--")
            if FLAG not in flags and not names_a_file and _jaxlib_knows(FLAG):
                os.environ["XLA_FLAGS"] = f"{flags} --{FLAG}=true".strip()


def keep_command_buffers() -> None:
    """Call this before the study is imported."""
    sys.meta_path.insert(0, _PluginWatch())


def _jaxlib_knows(flag: str) -> bool:
    """XLA aborts the process on an unknown flag, and has no way to list the known ones."""
    with contextlib.suppress(KeyError, OSError, ValueError):
        libraries = Path(sys.modules["jaxlib"].__path__[0]).glob("*.so")
        with (
            max(libraries, key=lambda path: path.stat().st_size).open("rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as code,
        ):
            # As a C string: the name of a removed flag stays in XLA's protobuf descriptors.
            return code.find(flag.encode() + b"\0") >= 0
    return False
