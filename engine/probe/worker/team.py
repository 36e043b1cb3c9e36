"""The processes that time a call together: one worker alone, or the ranks of torch.distributed.

Ranks must make the same calls in the same order, so every decision in the worker is taken from
numbers that have been through `slowest`.
"""

import datetime
import importlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ...declare import context

_IDLE_LIMIT = datetime.timedelta(days=30)  # ranks wait here while a run is paused


class Alone:
    size = 1
    leads = True  # this is the process that talks to the engine
    barrier: Callable[[], object] | None = None

    def share(self, value: Any) -> Any:
        """The first rank's `value`."""
        return value

    def slowest(self, values: list[int]) -> list[int]:
        """The largest over the ranks, item by item."""
        return values


class Ranks(Alone):
    def __init__(self, scratch: Path) -> None:
        self._torch = torch = importlib.import_module("torch")
        self._dist = dist = importlib.import_module("torch.distributed")
        self.size = int(os.environ["WORLD_SIZE"])
        self.leads = os.environ["RANK"] == "0"
        on_gpu = context.device() == "cuda"
        if on_gpu:
            torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
        # On one node a file is the meeting place, since torch's TCP store listens on every address.
        one_node = int(os.environ["LOCAL_WORLD_SIZE"]) == self.size
        dist.init_process_group(
            "nccl" if on_gpu else "gloo",
            init_method=f"file://{scratch / 'store'}" if one_node else "env://",
            rank=int(os.environ["RANK"]),
            world_size=self.size,
        )
        self._control = dist.new_group(backend="gloo", timeout=_IDLE_LIMIT)
        self.barrier = self._gpu_barrier if on_gpu else dist.barrier

    def _gpu_barrier(self) -> None:
        self._dist.barrier(device_ids=[self._torch.cuda.current_device()])
        self._torch.cuda.synchronize()

    def share(self, value: Any) -> Any:
        box = [value]
        self._dist.broadcast_object_list(box, src=0, group=self._control)
        return box[0]

    def slowest(self, values: list[int]) -> list[int]:
        tensor = self._torch.tensor(values, dtype=self._torch.int64, device="cpu")
        self._dist.all_reduce(tensor, op=self._dist.ReduceOp.MAX, group=self._control)
        return list(tensor.tolist())
