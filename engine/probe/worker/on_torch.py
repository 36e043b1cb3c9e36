"""What the worker knows about torch. It never imports torch: it joins a study that has."""

import contextlib
import importlib
import sys
from collections.abc import Callable, Iterator
from typing import Any

from ...declare.cuda import device_uuid
from .placement import Placement, Wait, leaves_of
from .protocol import Operations

_HOST = ("cpu", "meta")


def _accelerator() -> tuple[str, Any] | None:
    """The backend that torch has opened, and its module. Using any other would open it."""
    if torch := sys.modules.get("torch"):
        for name in ("cuda", "xpu", "mtia", "mps", torch._C._get_privateuse1_backend_name()):
            if (module := getattr(torch, name, None)) and _is_open(module):
                return name, module
    return None


def _is_open(module: Any) -> bool:
    if hasattr(module, "is_initialized"):
        return bool(module.is_initialized())
    # Apple's has no such function.
    available = getattr(module, "is_available", bool)()
    return bool(available and getattr(module, "current_allocated_memory", bool)())


def _statistic(module: Any, device: int | str, key: str) -> int | None:
    """None under a pluggable allocator, such as RMM's, and on a backend that keeps none."""
    try:
        return int(module.memory_stats(device).get(key, 0))
    except (AttributeError, RuntimeError):
        return None


def allocations() -> int:
    """How many allocations torch is known to have made on its accelerator so far."""
    if not (opened := _accelerator()):
        return 0
    devices = range(opened[1].device_count())
    return sum(_statistic(opened[1], i, "allocation.all.allocated") or 0 for i in devices)


def in_use(device: str) -> int | None:
    return _statistic(sys.modules["torch"].cuda, device, "allocated_bytes.all.current")


def devices_in_use(module: Any) -> list[int]:
    """Synchronising any other device would create a context on it."""
    if module.device_count() == 1:
        return [0]
    torch = sys.modules["torch"]
    has_context = (
        getattr(torch._C, "_cuda_hasPrimaryContext", None) if module is torch.cuda else None
    )
    used = []
    for index in range(module.device_count()):
        reserved = _statistic(module, index, "reserved_bytes.all.current")
        if reserved or (reserved is None and has_context and has_context(index)):
            used.append(index)
    return used or [module.current_device()]


def _wait_for(module: Any) -> Wait:
    if module.device_count() == 1:  # Apple's takes no device
        return lambda _: module.synchronize()
    devices = devices_in_use(module)
    return lambda _: [module.synchronize(index) for index in devices]


def drain() -> None:
    if opened := _accelerator():
        _wait_for(opened[1])(None)


def release() -> None:
    if (opened := _accelerator()) and hasattr(opened[1], "empty_cache"):
        opened[1].empty_cache()


def place(result: Any, allocated: bool, again: Callable[[], Any]) -> Placement | None:
    """Judge by a call's result, by whether it `allocated` there, or by watching it `again`."""
    torch = sys.modules.get("torch")
    if torch is None:
        return None
    tensors = [leaf for leaf in leaves_of(result) if isinstance(leaf, torch.Tensor)]
    elsewhere = next((each.device for each in tensors if each.device.type not in _HOST), None)
    opened = (elsewhere.type, torch.get_device_module(elsewhere)) if elsewhere else _accelerator()
    # With an accelerator in use, only a call that is seen to stay on the CPU goes without a wait.
    if not opened or (tensors and not elsewhere and not allocated and _stays_on_cpu(torch, again)):
        return Placement("torch", threads=torch.get_num_threads())
    name, module = opened
    devices = devices_in_use(module)
    current = module.current_device() if len(devices) > 1 else devices[0]
    index = (elsewhere.index or 0) if elsewhere else current if current in devices else devices[0]
    uuid = None
    if name == "cuda":
        uuid = device_uuid(index) or getattr(module.get_device_properties(index), "uuid", None)
    return Placement(
        "torch",
        f"{name}:{index}",
        uuid and str(uuid),
        wait=_wait_for(module),
        seen=bool(elsewhere or allocated),
    )


def _stays_on_cpu(torch: Any, again: Callable[[], Any]) -> bool:
    if "torch._dynamo" in sys.modules:
        return False  # a function mode would make torch.compile compile again
    seen: list[bool] = []

    class Watch(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
        def __torch_function__(
            self, function: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            given = (each for each in leaves_of([args, kwargs]) if isinstance(each, torch.Tensor))
            seen.extend(each.device.type not in _HOST for each in given)
            return function(*args, **(kwargs or {}))

    with Watch():
        again()
    return bool(seen) and not any(seen)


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
        if "torch._dynamo" in sys.modules:  # compiled kernels name no operators
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        yield stack.enter_context(OperatorWatch())


def operations_when_eager(again: Callable[[], Any]) -> Operations | None:
    """The matmuls and convolutions that a compiled call would do without its compiler."""
    torch = sys.modules["torch"]
    with contextlib.suppress(Exception):  # a torch before 2.6, or code that only runs compiled
        counter = importlib.import_module("torch.utils.flop_counter").FlopCounterMode(display=False)
        with torch.compiler.set_stance("force_eager"), counter:
            again()
        return Operations(float(counter.get_total_flops()))
    return None


def facts() -> dict[str, str]:
    if not (torch := sys.modules.get("torch")):
        return {}
    found = {
        "torch": str(torch.__version__),
        "torch threads": str(torch.get_num_threads()),
    }
    try:
        found["torch matmul precision"] = torch.get_float32_matmul_precision()
    except RuntimeError:  # the study has used the newer per-backend setting
        found["torch matmul precision"] = str(torch.backends.cuda.matmul.fp32_precision)
    if torch.version.cuda:
        found["torch CUDA"] = str(torch.version.cuda)
    return found
