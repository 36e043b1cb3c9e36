"""Traces the kernels of a block with torch's or JAX's profiler, around the faults of CUPTI.

A process's first trace can be empty, and a later one can lose its first kernels, one more for each
trace before it. So the first is thrown away, and each begins with kernels that nobody needs. Two
marked pauses tell the reader (`traces.summary`) where the calls begin and end.
"""

import contextlib
import itertools
import mmap
import os
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Protocol

from ..handlers import despite
from .devices import jax_fences, torch_devices

PAUSE_MARK = "costtui pause"
PAUSE = 0.002  # seconds; far more than the profiler's and CUPTI's host clocks differ by
LEADING_KERNELS = 64  # under a millisecond of launches
COMMAND_BUFFERS_FLAG = "xla_enable_command_buffers_during_profiling"

_sessions = itertools.count()


class Profiler(Protocol):
    def recording(self, file: Path) -> contextlib.AbstractContextManager[None]:
        """Profile the block, and leave the trace in `file`."""

    def mark(self, name: str) -> contextlib.AbstractContextManager[object]:
        """Show the block in the trace under this name."""

    def launch(self, count: int) -> None:
        """Run this many trivial kernels on each device in use, and wait for them."""


@contextlib.contextmanager
def tracing_kernels(
    profiler: Profiler,
    file: Path,
    wait: Callable[[], object],
    *,
    lead_in: Callable[[], object] = lambda: None,
    throwaway: bool = True,
) -> Iterator[None]:
    """Leaves the block's trace in `file`, once `wait` has waited for its work. `lead_in` runs
    under the profiler too, but it must wait for its own work, and readers leave that out."""
    profiler.launch(1)  # whatever this loads or compiles, it does so untraced
    if (earlier := next(_sessions)) == 0 and throwaway:
        with profiler.recording(file):
            profiler.launch(LEADING_KERNELS)
    with profiler.recording(file):
        profiler.launch(LEADING_KERNELS + 2 * earlier)
        lead_in()
        with profiler.mark(PAUSE_MARK):
            time.sleep(PAUSE)
        yield
        with profiler.mark(PAUSE_MARK):
            time.sleep(PAUSE)
        wait()


class TorchProfiler:
    def __init__(self, on_gpu: bool) -> None:
        self._torch, self._on_gpu = sys.modules["torch"], on_gpu

    @contextlib.contextmanager
    def recording(self, file: Path) -> Iterator[None]:
        kinds = self._torch.profiler.ProfilerActivity
        activities = [kinds.CPU, kinds.CUDA] if self._on_gpu else [kinds.CPU]
        # torch 2.11 warns of this in every process, though each of our profiles has one cycle.
        warnings.filterwarnings("ignore", "Warning: Profiler clears events")
        with self._torch.profiler.profile(activities=activities) as session:
            yield
        session.export_chrome_trace(str(file))

    def mark(self, name: str) -> Any:
        return self._torch.profiler.record_function(name)

    def launch(self, count: int) -> None:
        for index in torch_devices(self._torch.cuda) if self._on_gpu else ():
            value = self._torch.empty(1, device=f"cuda:{index}")
            for _ in range(count):
                value.add_(1)
            self._torch.cuda.synchronize(index)


class JaxProfiler:
    def __init__(self) -> None:
        self._profiler = sys.modules["jax"].profiler

    @contextlib.contextmanager
    def recording(self, file: Path) -> Iterator[None]:
        settings, folder = {}, file.with_name("jax")
        if hasattr(self._profiler, "ProfileOptions"):
            settings["profiler_options"] = options = self._profiler.ProfileOptions()
            options.python_tracer_level, options.enable_hlo_proto = 0, False
        with self._profiler.trace(str(folder), **settings):
            yield
        for written in folder.rglob("*.xplane.pb"):
            written.replace(file)

    def mark(self, name: str) -> Any:
        return self._profiler.TraceAnnotation(name)

    def launch(self, count: int) -> None:
        for fence in jax_fences():
            for _ in range(count - 1):
                fence()
            fence().block_until_ready()


def keep_command_buffers() -> None:
    """Call this before the user's code runs.

    By default XLA replaces its command buffers (CUDA graphs) with separate launches while it is
    profiled, so a trace would show other work than was timed. The flag that stops this is read when
    a program is compiled, and has no effect outside a profiler.
    """
    sys.meta_path.insert(0, _PluginWatch())


class _PluginWatch:
    """JAX imports its CUDA plugin as it opens its backends. That is after a study has set its own
    XLA_FLAGS, which would overwrite ours, and before XLA reads them."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name.startswith("jax_plugins.xla_cuda"):
            flag, flags = COMMAND_BUFFERS_FLAG, os.environ.get("XLA_FLAGS", "")
            names_a_file = flags.strip() and not flags.lstrip().startswith("--")
            if flag not in flags and not names_a_file and _jaxlib_knows(flag):
                os.environ["XLA_FLAGS"] = f"{flags} --{flag}=true".strip()


def _jaxlib_knows(flag: str) -> bool:
    """XLA aborts the process on an unknown flag, and has no way to list the known ones."""
    with despite(KeyError, OSError, ValueError):
        libraries = Path(sys.modules["jaxlib"].__path__[0]).glob("*.so")
        with (
            max(libraries, key=lambda path: path.stat().st_size).open("rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as code,
        ):
            # As a C string: the name of a removed flag stays in XLA's protobuf descriptors.
            return code.find(flag.encode() + b"\0") >= 0
    return False
