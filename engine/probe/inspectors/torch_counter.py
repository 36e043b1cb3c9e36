"""Counts the memory and the arithmetic of torch's operators, as they pass its dispatcher."""

import contextlib
import functools
import gc
import importlib
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from ..handlers import despite, raise_if_theirs
from .devices import leaves_of
from .ledger import Ledger, reachable

# These call other operators from C++, and hold whole attention matrices while they do.
_OPENED = ("_transformer_encoder_layer_fwd", "_native_multi_head_attention")
# These touch only as much of their first argument as they give or are given.
_GATHERS = ("embedding", "gather", "index", "index_select")
_SCATTERS = ("index_add_", "index_copy_", "index_put_", "scatter_", "scatter_add_")
_OVERWRITES = ("copy_", "fill_", "zero_", "normal_", "uniform_", "bernoulli_", "random_")
# These make, move or choose values, and do no arithmetic.
_MOVES = frozenset(
    {"_local_scalar_dense", "_to_copy", "_unsafe_view", "arange", "cat", "clone", "constant_pad_nd"}
    | {"copy", "embedding", "empty", "empty_strided", "fill", "flip", "full", "gather", "index"}
    | {"index_copy", "index_put", "index_select", "lift_fresh", "masked_fill", "ones", "repeat"}
    | {"resize", "roll", "scalar_tensor", "select_backward", "set", "slice_backward", "stack"}
    | {"tril", "triu", "where", "zero", "zeros"}
)
_COMPRESSED = ("values", "crow_indices", "col_indices", "ccol_indices", "row_indices")
NO_OPERATIONS = "the call runs no torch operator that can be seen from its own thread"


@contextlib.contextmanager
def counting(ledger: Ledger, device: str, holders: Iterable[object]) -> Iterator[None]:
    """The tensors that `holders` refer to count as alive from the start."""
    accountant = _Accountant(ledger, device)
    accountant.hold(reachable(holders))
    del holders  # or none of them could be freed
    with watching_operators(accountant.run) as accountant.mode:
        ledger.begin(NO_OPERATIONS)
        yield


@contextlib.contextmanager
def watching_operators(run: Callable[[Any, Any, dict[str, Any]], Any]) -> Iterator[Any]:
    """`run` gets each operator with its arguments, in the backward pass too, and must call it."""
    torch = sys.modules["torch"]
    modes = importlib.import_module("torch.utils._python_dispatch")

    class OperatorWatch(modes.TorchDispatchMode):  # type: ignore[misc, name-defined]
        supports_higher_order_operators = True  # such as cond and flex_attention, which come whole

        @classmethod
        def _should_skip_dynamo(cls) -> bool:
            return False  # which spares the seconds of importing it

        def __torch_dispatch__(
            self, operator: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            # A subclass, such as a quantised tensor, comes back with plain tensors.
            if any(hasattr(each, "__tensor_flatten__") for each in types):
                return NotImplemented
            return run(operator, args, kwargs or {})

    with contextlib.ExitStack() as stack:
        # Compiled kernels name no operators.
        if "torch._dynamo" in sys.modules and hasattr(torch.compiler, "set_stance"):
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        elif has_compiled():
            raise RuntimeError("compiled code can be followed only from torch 2.6")
        yield stack.enter_context(OperatorWatch())


def live_tensors() -> list[Any]:
    tensor = sys.modules["torch"].Tensor
    return [each for each in gc.get_objects() if issubclass(type(each), tensor)]


def has_compiled() -> bool:
    """Whether torch.compile has met a function. Making an optimiser merely imports it."""
    tools = sys.modules.get("torch._dynamo.convert_frame")
    return bool(tools and tools.FRAME_COUNTER)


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
        operands = [storage.nbytes() for _, storage in given]
        result, grew = ledger.run(name, operands, lambda: operator(*args, **kwargs))
        made = list(self._buffers(result))
        for _, storage in made:
            ledger.note(storage, storage.nbytes(), old=False)
        inputs = {id(storage) for _, storage in given}
        new = [each for each in made if id(each[1]) not in inputs]
        if new:
            node = torch._C._current_autograd_node()
            within = f" in {node.name().rpartition('::')[2].rstrip('01')}" if node else ""
            ledger.moment(name.strip("_") + within)
            ledger.in_kernel(grew - sum(storage.nbytes() for _, storage in new))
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
        reads = [] if _makes_blank(name) else given[name in _OVERWRITES :]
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
        if dense and (flops := _flops_of(operator, args, kwargs, result)) is not None:
            factor = tensors[min(1, len(tensors) - 1)]  # the first may be a bias
            ledger.flops[_data_type(name, factor)] += flops * (1 + 3 * factor.is_complex())
            ledger.masked += flops // 2 * _is_causal(operator, args, kwargs)
        elif not _only_moves(name):
            ledger.uncounted[name.strip("_")] += 1

    def _buffers(self, value: Any) -> Iterator[tuple[Any, Any]]:
        """Tensors on the device, with their storages."""
        for leaf in leaves_of(value, most=None):
            if isinstance(leaf, self._torch.Tensor) and self._is_ours(leaf.device):
                if leaf.layout != self._torch.strided or hasattr(leaf, "__tensor_flatten__"):
                    yield from self._buffers(_parts(leaf))
                    continue
                with despite(RuntimeError):  # it has none, as under vmap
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
        with despite(RuntimeError):
            parts.append(getattr(tensor, name)())
    return parts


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


# The arithmetic of operators: torch's own formulas, and those that it lacks.


def _attention(query: Any, key: Any, value: Any, *_: Any) -> int:
    return int(2 * query.shape[:-1].numel() * key.shape[-2] * (query.shape[-1] + value.shape[-1]))


def _attention_backward(_: Any, query: Any, key: Any, value: Any, *__: Any) -> int:
    """It computes the scores again, and then two gradients for each of the two products."""
    scores = query.shape[:-1].numel() * key.shape[-2]
    return int(2 * scores * (3 * query.shape[-1] + 2 * value.shape[-1]))


def _product(left: Any, right: Any, *_: Any) -> int:
    return int(2 * left.numel() * (right.shape[-1] if right.dim() > 1 else 1))


def _added_product(_: Any, left: Any, right: Any, *__: Any) -> int:
    return _product(left, right)


_FORMULAS: dict[str, Callable[..., int]] = {
    "_scaled_dot_product_flash_attention_for_cpu": _attention,
    "_scaled_dot_product_flash_attention_for_cpu_backward": _attention_backward,
    **dict.fromkeys(("mv", "dot", "vdot", "_int_mm"), _product),
    **dict.fromkeys(("addmv", "addbmm", "_addmm_activation"), _added_product),
    **dict.fromkeys(("addmv_", "addbmm_", "addmm_", "baddbmm_"), _added_product),
}


@functools.cache
def _registry() -> Any:
    return importlib.import_module("torch.utils.flop_counter").flop_registry


def _makes_blank(name: str) -> bool:
    """It takes a tensor only for its shape or its type."""
    return name.endswith("_like") or name.startswith("new_")


def _only_moves(name: str) -> bool:
    return name.removesuffix("_") in _MOVES or _makes_blank(name)


def _flops_of(
    operator: Any, args: Sequence[Any], kwargs: dict[str, Any], result: Any
) -> int | None:
    """None where there is no formula."""
    try:
        packet = operator.overloadpacket
        if formula := _FORMULAS.get(packet.__name__):
            return formula(*args)
        known = _registry().get(packet)
        return int(known(*args, **kwargs, out_val=result)) if known else None
    except Exception as error:  # it takes functions, or the formula does not cover these arguments
        raise_if_theirs(error)
        return None


def _is_causal(operator: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
    names = (each.name for each in operator._schema.arguments)
    return bool((dict(zip(names, args, strict=False)) | kwargs).get("is_causal"))


def _data_type(name: str, tensor: Any) -> str:
    """A GPU may do float32 in TF32, several times faster. By default only convolutions do."""
    kind = str(tensor.dtype).removeprefix("torch.")
    if kind != "float32" or not tensor.is_cuda:
        return kind
    backends = sys.modules["torch"].backends
    try:
        allowed = (backends.cudnn if "conv" in name else backends.cuda.matmul).allow_tf32
    except RuntimeError as error:  # the study has used the newer setting
        raise_if_theirs(error)
        allowed = (backends.cudnn.conv if "conv" in name else backends.cuda.matmul).fp32_precision
        allowed = allowed == "tf32"
    return "tf32" if allowed else kind
