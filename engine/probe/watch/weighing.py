"""The windows in which a trial's memory, its FLOPs and its device's best rates are found.

They change how the process allocates and what it runs, so a job never gets them.
"""

import contextlib
from dataclasses import replace
from typing import TYPE_CHECKING

from ..inspectors import devices, host
from ..inspectors.records import DeviceMemory, Footprint
from . import marks
from .windows import framework_of

if TYPE_CHECKING:
    from .inspection import Opening

RESIDENT_STEPS = 3  # after which a heap is within a few percent of its lasting size
FOLLOWING = 15.0  # seconds beyond a window's own, since each operation is followed in Python
WITHOUT_COMPILER = 2.0  # times the memory that a compiled step may need when it runs uncompiled
NO_ROOM = "the GPU has no room to follow this size with torch.compile off"


class ResidentMemory:
    """Of the whole process on the CPU. It comes before any other window can add to that."""

    def __init__(self, opening: "Opening") -> None:
        self._opening, self._left = opening, min(opening.ask.steps, RESIDENT_STEPS)
        self._read = host.measuring_resident()

    def turn(self) -> None:
        self._left -= 1
        if self._left <= 0:
            self._opening.log.wait_for_queue()
            self._opening.answer(self._read())

    def close(self, why: str) -> None:
        self._opening.closed(why)


class StepLedger:
    """The first step shows which buffers live on from one step to the next, and the second counts.
    If they differ, as when an evaluation follows one, the plainer of the next two counts."""

    def __init__(self, opening: "Opening") -> None:
        from ..inspectors import jax_counter, torch_counter  # a job need not load them
        from ..inspectors.ledger import Ledger

        self._opening, self._stack, self._seen = opening, contextlib.ExitStack(), list[Footprint]()
        framework, device = framework_of(opening.ask), opening.ask.device
        self._eager = framework == "torch" and torch_counter.has_compiled()
        self._device = found = _device_memory(framework, device)
        wanted = WITHOUT_COMPILER * (found.workspace or 0) + (found.context or 0)
        if framework is None:
            opening.answer(Footprint("the script uses neither torch nor JAX"))
        elif self._eager and found.capacity and wanted > found.capacity:
            opening.answer(Footprint(NO_ROOM))
        else:
            seconds = opening.ask.seconds + FOLLOWING
            self._ledger = ledger = Ledger(opening.user_code, seconds, device == "cpu")
            self._stack.enter_context(
                jax_counter.counting(ledger, device, devices.jax_arrays())
                if framework == "jax"
                else torch_counter.counting(ledger, device, torch_counter.live_tensors())
            )

    def turn(self) -> None:
        self._seen.append(self._ledger.footprint())
        self._ledger.start_over()
        counts = [each.work.operations if each.work else 0 for each in self._seen]
        if self._seen[-1].problem:
            self._end(self._seen[-1])
        elif len(counts) > 2 or counts[1:] == counts[:1]:
            self._end(self._seen[counts.index(min(counts[1:]), 1)])

    def _end(self, found: Footprint) -> None:
        self._stack.close()
        device = self._device
        if device.workspace is not None:
            device = replace(device, workspace=device.workspace - found.peak)
        self._opening.answer(replace(found, device=device, eager=self._eager))

    def close(self, why: str) -> None:
        try:
            self._stack.close()
        finally:
            self._opening.closed(why)


def _device_memory(framework: str | None, device: str) -> DeviceMemory:
    """The process has run this one size, so its allocator's peak so far is what that size needs.
    All of it is given as workspace, until the tensors are known."""
    if not device.startswith("cuda"):
        return DeviceMemory()
    if framework != "jax":
        return devices.beyond_torch_tensors(device, 0)
    memory = devices.jax_memory(devices.jax_gpu(device))
    return DeviceMemory(capacity=memory.limit, workspace=memory.peak)


class DeviceCeilings:
    """It closes as soon as it has opened."""

    def __init__(self, opening: "Opening") -> None:
        from ..worker import ceilings, interference, placement  # a job need not load them

        log, ask, node = opening.log, opening.ask, interference.NodeLoad()
        where, found = placement.Placement(framework_of(ask), ask.device), {}
        inside, log.inside = log.inside, marks.OFF  # our own programs are none of the script's
        try:
            devices.drain()
            for kind in ask.ceilings:
                found[kind] = replace(ceilings.measure(where, kind), disturbed=node.crowded())
        finally:
            log.inside = inside
        opening.answer(found)

    def turn(self) -> None:
        pass

    def close(self, why: str) -> None:
        pass
