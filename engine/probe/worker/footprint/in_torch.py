"""Follows a torch call through its dispatcher."""

import contextlib
import functools
import sys
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from .. import memory, on_torch
from ..peaks import reachable
from ..placement import leaves_of
from ..prepare import Ready
from ..protocol import DeviceMemory, Footprint
from . import torch_flops
from .ledger import Ledger

# These call other operators from C++, and hold whole attention matrices while they do.
_OPENED = ("_transformer_encoder_layer_fwd", "_native_multi_head_attention")
# These touch only as much of their first argument as they give or are given.
_GATHERS = ("embedding", "gather", "index", "index_select")
_SCATTERS = ("index_add_", "index_copy_", "index_put_", "scatter_", "scatter_add_")
_OVERWRITES = ("copy_", "fill_", "zero_", "normal_", "uniform_", "bernoulli_", "random_")
NO_OPERATIONS = "the call runs no torch operator that can be seen from its own thread"


def weigh(ready: Ready, ledger: Ledger) -> Footprint:
    timer, device = ready.timer, ready.placement.device
    accountant = _Accountant(ledger, device)
    arguments = timer.before() if timer.before else ()
    accountant.hold(reachable([*ready.holds, arguments]))
    with on_torch.watching_operators(accountant.run) as accountant.mode:
        ledger.begin()
        result = timer.call(*arguments)
    found = ledger.footprint()
    del result, arguments
    on_torch.drain()
    if found.problem or not ledger.operations:
        return Footprint(found.problem or NO_OPERATIONS)
    peak = max([found.held, *(max(each.live) for each in found.moments)])
    if device.startswith("cuda"):
        beyond = _on_gpu(ready, peak - found.held)
    else:
        room = memory.room() if device == "cpu" else None
        beyond = DeviceMemory(capacity=room and room + found.held)
    return replace(found, device=beyond, eager=ready.compiled)


class _Accountant:
    def __init__(self, ledger: Ledger, device: str) -> None:
        self._ledger, self._torch = ledger, sys.modules["torch"]
        self._is_ours = functools.cache(lambda other: str(other) == device)
        self.mode: Any = None

    def hold(self, found: dict[int, Any]) -> None:
        tensors = [each for each in found.values() if issubclass(type(each), self._torch.Tensor)]
        gradients = [each.grad for each in tensors if each.is_leaf]
        for _, storage in self._buffers([tensors, gradients]):
            self._ledger.note(storage, storage.nbytes())

    def run(self, operator: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        torch, ledger = self._torch, self._ledger
        if not ledger.in_time():
            return operator(*args, **kwargs)
        name, composite, written = _about(operator)
        if composite:  # under inference_mode, `linear` and its like arrive whole
            with self.mode:
                if (result := operator.decompose(*args, **kwargs)) is not NotImplemented:
                    return result
        if name in _OPENED and not args[0].is_nested:
            backend = getattr(
                torch._C.DispatchKey, torch._C._dispatch_key_for_device(_kind(args[0]))
            )
            with self.mode:
                return operator.redispatch(torch._C.DispatchKeySet(backend), *args, **kwargs)
        given = list(self._buffers([args, kwargs]))
        for _, storage in given:
            ledger.note(storage, storage.nbytes())
        result = operator(*args, **kwargs)
        made = list(self._buffers(result))
        for _, storage in made:
            ledger.note(storage, storage.nbytes(), old=False)
        inputs = {id(storage) for _, storage in given}
        new = [each for each in made if id(each[1]) not in inputs]
        if new:
            node = torch._C._current_autograd_node()
            within = f" in {node.name().rpartition('::')[2].rstrip('01')}" if node else ""
            ledger.moment(name.strip("_") + within)
        changed = [args[at] if at < len(args) else kwargs.get(key) for at, key in written]
        changed = list(self._buffers(changed))
        if new or changed or (given and not made):
            self._move(name, given, new, changed)
            self._count(operator, args, kwargs, result)
        return result

    def _move(self, name: str, given: list[Any], new: list[Any], changed: list[Any]) -> None:
        most = None  # of the first argument
        if name in _GATHERS or name in _SCATTERS:
            most = sum(tensor.nbytes for tensor, _ in new or given[1:])
        reads = [] if torch_flops.makes_blank(name) else given[name in _OVERWRITES :]
        writes = [] if "empty" in name else new + changed
        for touched, writing in ((reads, False), (writes, True)):
            for tensor, storage in touched:
                size = _span(tensor)
                if most is not None and given and tensor is given[0][0]:
                    size = min(size, most)
                self._ledger.touch(storage, (tensor.storage_offset(), size), size, writing)

    def _count(self, operator: Any, args: Any, kwargs: dict[str, Any], result: Any) -> None:
        ledger, name = self._ledger, _about(operator)[0]
        ledger.operations += 1
        tensors = [each for each in args if isinstance(each, self._torch.Tensor)]
        dense = all(each.layout == self._torch.strided for each in tensors)
        if dense and (flops := torch_flops.flops_of(operator, args, kwargs, result)) is not None:
            factor = tensors[min(1, len(tensors) - 1)]  # the first may be a bias
            ledger.flops[torch_flops.data_type(name, factor)] += flops * (
                1 + 3 * factor.is_complex()
            )
            ledger.masked += flops // 2 * torch_flops.is_causal(operator, args, kwargs)
        elif not torch_flops.only_moves(name):
            ledger.uncounted[name.strip("_")] += 1

    def _buffers(self, value: Any) -> Iterator[tuple[Any, Any]]:
        """Tensors on the device, with their storages."""
        for leaf in leaves_of(value, most=None):
            if isinstance(leaf, self._torch.Tensor) and self._is_ours(leaf.device):
                if leaf.layout != self._torch.strided or hasattr(leaf, "__tensor_flatten__"):
                    yield from self._buffers(_parts(leaf))
                    continue
                with contextlib.suppress(RuntimeError):  # it has none, as under vmap
                    if (storage := leaf.untyped_storage()).device.type != "meta":
                        yield leaf, storage


def _kind(tensor: Any) -> str:
    return str(tensor.untyped_storage().device.type)


def _parts(tensor: Any) -> list[Any]:
    """The plain tensors inside a sparse, quantised or sharded one."""
    if hasattr(tensor, "__tensor_flatten__"):
        return [getattr(tensor, name) for name in tensor.__tensor_flatten__()[0]]
    parts = []
    for name in ("_values", "_indices") if tensor.is_sparse else _COMPRESSED:
        with contextlib.suppress(RuntimeError):
            parts.append(getattr(tensor, name)())
    return parts


_COMPRESSED = ("values", "crow_indices", "col_indices", "ccol_indices", "row_indices")


def _span(tensor: Any) -> int:
    """Its bytes, without the repeats of a broadcast."""
    size = int(tensor.element_size())
    if tensor.is_nested:
        return size * int(tensor.numel())
    for length, stride in zip(tensor.shape, tensor.stride(), strict=True):
        size *= length if stride else min(length, 1)
    return size


@functools.cache
def _about(operator: Any) -> tuple[str, bool, list[tuple[int, str]]]:
    """Its name, whether it is made of other operators, and the arguments that it writes to."""
    torch = sys.modules["torch"]
    if not hasattr(operator, "overloadpacket"):  # it takes functions, as `cond` does
        return operator.name(), False, []
    composite = torch._C._dispatch_has_kernel(operator.name()) and operator._can_decompose()
    written = [
        (at, each.name)
        for at, each in enumerate(operator._schema.arguments)
        if each.alias_info and each.alias_info.is_write
        if torch.Tag.inplace_view not in operator.tags
    ]
    return operator.overloadpacket.__name__, composite, written


def _on_gpu(ready: Ready, growth: int) -> DeviceMemory:
    """From one more call, unwatched, that starts with the allocator's cache empty."""
    cuda, timer, device = sys.modules["torch"].cuda, ready.timer, ready.placement.device
    arguments = timer.before() if timer.before else ()
    if (before := on_torch.in_use(device)) is None:
        return DeviceMemory(capacity=cuda.mem_get_info(device)[1])
    on_torch.release()
    cuda.reset_peak_memory_stats(device)
    timer.call(*arguments)
    on_torch.drain()
    free, total = cuda.mem_get_info(device)
    peak = cuda.max_memory_allocated(device)
    return DeviceMemory(
        capacity=total,
        workspace=peak - before - growth,
        reserve=cuda.max_memory_reserved(device) - peak,
        context=max(0, total - free - cuda.memory_reserved(device)),
    )
