"""The arithmetic of torch's operators: its own formulas, and those that it lacks."""

import functools
import importlib
import sys
from collections.abc import Callable, Sequence
from typing import Any

# These make, move or choose values, and do no arithmetic.
_MOVES = frozenset(
    {"_local_scalar_dense", "_to_copy", "_unsafe_view", "arange", "cat", "clone", "constant_pad_nd"}
    | {"copy", "embedding", "empty", "empty_strided", "fill", "flip", "full", "gather", "index"}
    | {"index_copy", "index_put", "index_select", "lift_fresh", "masked_fill", "ones", "repeat"}
    | {"resize", "roll", "scalar_tensor", "select_backward", "set", "slice_backward", "stack"}
    | {"tril", "triu", "where", "zero", "zeros"}
)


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


def makes_blank(name: str) -> bool:
    """It takes a tensor only for its shape or its type."""
    return name.endswith("_like") or name.startswith("new_")


def only_moves(name: str) -> bool:
    return name.removesuffix("_") in _MOVES or makes_blank(name)


def flops_of(operator: Any, args: Sequence[Any], kwargs: dict[str, Any], result: Any) -> int | None:
    """None where there is no formula."""
    try:
        packet = operator.overloadpacket
        if formula := _FORMULAS.get(packet.__name__):
            return formula(*args)
        known = _registry().get(packet)
        return int(known(*args, **kwargs, out_val=result)) if known else None
    except Exception:  # it takes functions, or the formula does not cover these arguments
        return None


def is_causal(operator: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
    names = (each.name for each in operator._schema.arguments)
    return bool((dict(zip(names, args, strict=False)) | kwargs).get("is_causal"))


def data_type(name: str, tensor: Any) -> str:
    """A GPU may do float32 in TF32, several times faster. By default only convolutions do."""
    kind = str(tensor.dtype).removeprefix("torch.")
    if kind != "float32" or not tensor.is_cuda:
        return kind
    backends = sys.modules["torch"].backends
    try:
        allowed = (backends.cudnn if "conv" in name else backends.cuda.matmul).allow_tf32
    except RuntimeError:  # the study has used the newer setting
        allowed = (backends.cudnn.conv if "conv" in name else backends.cuda.matmul).fp32_precision
        allowed = allowed == "tf32"
    return "tf32" if allowed else kind
