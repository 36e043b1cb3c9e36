"""A point's peak memory on a GPU, without what other points have left there.

The other set-ups are dropped first, but a study's globals and caches keep their tensors alive. A
tensor is this point's if its call can reach it through Python references, or is seen to use it.
"""

import contextlib
import dis
import gc
import sys
import types
import weakref
from collections.abc import Iterable, Iterator
from typing import Any

from . import on_jax, on_torch
from .placement import leaves_of
from .prepare import Ready

NEGLIGIBLE = 0.02  # of the memory in use: so little of doubtful ownership is left in the figure
BLOCK = 512  # bytes, to which torch's allocator rounds up


class TorchPeak:
    """The allocator's own peak since `reset`, less the tensors that are not this point's."""

    def __init__(self, ready: Ready) -> None:
        self._torch, self._ready = sys.modules["torch"], ready
        self._device = device = ready.placement.device
        gc.collect()  # garbage that went during the calls would count towards their peak
        held = on_torch.in_use(device) if device.startswith("cuda") else None
        self._foreign = None if held is None else self._find_foreign(held)

    def reset(self) -> None:
        if self._foreign is not None:
            self._torch.cuda.reset_peak_memory_stats(self._device)

    def read(self) -> int | None:
        if self._foreign is None:
            return None
        # Those that are still alive have been so all along.
        foreign = sum(self._storages(each() for each in self._foreign).values())
        if foreign > (on_torch.in_use(self._device) or 0):
            return None  # some came from another library's allocator
        return int(self._torch.cuda.max_memory_allocated(self._device)) - foreign

    def _find_foreign(self, held: int) -> list[weakref.ref[Any]] | None:
        doubtful, graphs = self._out_of_reach()
        enough = sum(self._storages(each() for each in doubtful).values()) > NEGLIGIBLE * held
        if not self._ready.timer.team.slowest([int(enough)])[0]:
            return []
        used = self._used_by_a_call()
        if used is None or graphs:  # a CUDA graph uses memory that no operator names
            return None
        return [each for each in doubtful if used.isdisjoint(self._storages([each()]))]

    def _out_of_reach(self) -> tuple[list[weakref.ref[Any]], bool]:
        """Those tensors, and whether the process has a CUDA graph."""
        torch = self._torch
        kinds = (torch.Tensor, torch.cuda.CUDAGraph)
        found = [each for each in gc.get_objects() if issubclass(type(each), kinds)]
        tensors = [each for each in found if isinstance(each, torch.Tensor)]
        reached = reachable(self._ready.holds)
        own = set(self._storages(each for each in tensors if id(each) in reached))
        others = [each for each in tensors if (at := self._storages([each])) and own.isdisjoint(at)]
        return [weakref.ref(each) for each in others], len(tensors) < len(found)

    def _storages(self, tensors: Iterable[Any]) -> dict[int, int]:
        """Bytes by address, of those on the device and of their gradients."""
        found = {}
        for tensor in tensors:
            with contextlib.suppress(Exception):  # it has been freed, or has no plain storage
                for each in (tensor, tensor.grad if tensor.is_leaf else None):
                    if each is not None and str(each.device) == self._device:
                        storage = each.untyped_storage()
                        if storage.device.type != "meta":  # as a compiler's fake tensors are
                            found[storage.data_ptr()] = -(-storage.nbytes() // BLOCK) * BLOCK
        return found

    def _used_by_a_call(self) -> set[int] | None:
        """The addresses that its operators are given, in the backward pass too."""
        timer, used = self._ready.timer, set[int]()

        def run(operator: Any, args: Any, kwargs: dict[str, Any]) -> Any:
            given = leaves_of([args, kwargs], most=None)
            used.update(self._storages(x for x in given if isinstance(x, self._torch.Tensor)))
            return operator(*args, **kwargs)

        arguments = timer.before() if timer.before else ()
        try:
            with on_torch.watching_operators(run):
                timer.call(*arguments)
        except Exception:  # a torch before 2.6, or code that runs or fits only when compiled
            return None
        finally:
            on_torch.drain()
        return used


class JaxPeak:
    """JAX's peak cannot be reset, and its operators cannot be watched. So the peak counts only if
    this point raised it while nothing else was on the device."""

    def __init__(self, ready: Ready) -> None:
        device, self._peak = ready.placement.device, ready.jax_peak
        if self._peak is not None:
            reached = reachable(ready.holds)
            others = (each for each in on_jax.arrays_on(device) if id(each) not in reached)
            if sum(each.nbytes for each in others) > NEGLIGIBLE * self._peak:
                self._peak = None

    def reset(self) -> None:
        pass

    def read(self) -> int | None:
        return self._peak


def reachable(roots: Iterable[Any]) -> dict[int, Any]:
    """What they refer to at any depth, by id. Modules and classes lead to everything, so they
    are not entered, and a function leads only to the globals that it names."""
    waiting = list(roots)
    found = {id(each): each for each in waiting}
    while waiting:
        for each in _referents(waiting.pop()):
            if id(each) not in found:
                found[id(each)] = each
                waiting.append(each)
    return found


def _referents(value: Any) -> Iterator[Any]:
    if type(value) is types.FunctionType:
        yield from (value.__closure__, value.__defaults__, value.__kwdefaults__, value.__dict__)
        yield from map(value.__globals__.get, _names(value.__code__))
    elif not issubclass(type(value), type | types.ModuleType | types.FrameType):
        plain = (int, float, str, bytes)
        yield from (each for each in gc.get_referents(value) if type(each) not in plain)


def _names(code: types.CodeType) -> Iterator[str]:
    """The globals that it reads. `co_names` has attributes too, such as `mean` in `x.mean()`."""
    reads = (each for each in dis.get_instructions(code) if each.opname == "LOAD_GLOBAL")
    yield from (each.argval for each in reads)
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            yield from _names(inner)
