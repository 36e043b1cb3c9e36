"""Follows a JAX call program by program. The compiler says what each one needs."""

import contextlib
import importlib
import math
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from .. import jaxprs, memory, on_jax
from ..peaks import reachable
from ..prepare import Ready
from ..protocol import DeviceMemory, Footprint
from .ledger import Ledger

NO_PROGRAMS = "the call runs no JAX program that can be seen, as one compiled ahead of time cannot"

# It is given a program's name, jaxpr, arguments and memory statistics, and a way to run it.
Visitor = Callable[[str, Any, tuple[Any, ...], Any, Callable[[], Any]], Any]


class _Enough(BaseException):
    """Leaves the user's code, past any handler of its own."""


@contextlib.contextmanager
def _watching_programs(visit: Visitor) -> Iterator[None]:
    """JAX runs a compiled function from C++, unless its cache there is empty and stays so."""
    pjit: Any = importlib.import_module("jax._src.pjit")
    executor = importlib.import_module("jax._src.interpreters.pxla").ExecuteReplicated
    call, fast_path, execute = (
        pjit._pjit_call_impl_python,
        pjit._get_fastpath_data,
        executor.__call__,
    )
    coming: list[tuple[str, Any]] = []

    def calling(*args: Any, **params: Any) -> Any:
        coming[:] = [(params["name"], params["jaxpr"])]
        return call(*args, **params)

    def executing(self: Any, *args: Any) -> Any:
        if not coming:
            return execute(self, *args)
        statistics = self.xla_executable.get_compiled_memory_stats()
        return visit(*coming.pop(), args, statistics, lambda: execute(self, *args))

    type(pjit._cpp_pjit_cache_fun_only).clear_all()
    pjit._pjit_call_impl_python, executor.__call__ = calling, executing
    pjit._get_fastpath_data = lambda *_, **__: None
    try:
        yield
    finally:
        pjit._pjit_call_impl_python, executor.__call__ = call, execute
        pjit._get_fastpath_data = fast_path


def _program(name: str, jaxpr: Any) -> str:
    """Many functions are named <lambda>."""
    return f"{name}/{len(jaxpr.eqns)}"


def weigh(ready: Ready, ledger: Ledger) -> Footprint:
    jax, timer, device = sys.modules["jax"], ready.timer, ready.placement.device

    def arrays(values: Any) -> list[Any]:
        found = (each for each in values if issubclass(type(each), _array_type()))
        return [each for each in found if not each.is_deleted()]

    def visit(name: str, jaxpr: Any, args: tuple[Any, ...], stats: Any, run: Any) -> Any:
        if not ledger.in_time():
            return run()
        given, constants = arrays(args), arrays(jaxpr.consts)
        for array in given + constants:
            ledger.note(array, _bytes(array))
        count = jaxprs.count_flops(jaxpr)
        for array, share in zip([*jaxpr.consts, *args], count.read, strict=False):
            if id(array) in map(id, given + constants):
                ledger.touch(array, None, round(share * _bytes(array)), writes=False)
        # What comes from the host is copied for each call.
        copied = sum(getattr(each, "nbytes", 0) for each in args if not isinstance(each, jax.Array))
        new = stats.output_size_in_bytes - stats.alias_size_in_bytes
        ledger.moment(name, _program(name, jaxpr), copied + new, stats.temp_size_in_bytes)
        ledger.flops.update(count.flops)
        ledger.uncounted.update(count.uncounted)
        ledger.constants += copied
        ledger.operations += 1
        results = run()
        for array in given:
            if array.is_deleted():  # it was donated
                ledger.free(id(array))
        for array, share in zip(results, count.written, strict=False):
            if arrays([array]):
                ledger.note(array, _bytes(array), old=False)
                # Only an update of a donated array can leave the rest of it untouched.
                size = _bytes(array) * (share if stats.alias_size_in_bytes else 1)
                ledger.touch(array, None, round(size), writes=True)
        return results

    arguments = timer.before() if timer.before else ()
    for array in arrays(reachable([*ready.holds, arguments]).values()):
        ledger.note(array, _bytes(array))
    array = None
    with _watching_programs(visit):
        ledger.begin()
        result = timer.call(*arguments)
    found = ledger.footprint()
    on_jax.drain(result)
    if found.problem or not ledger.operations:
        return Footprint(found.problem or NO_PROGRAMS)
    if device.startswith("cuda"):
        return replace(found, device=DeviceMemory(capacity=on_jax.limit(device)))
    room = memory.room() if device == "cpu" else None
    return replace(found, device=DeviceMemory(capacity=room and room + found.held))


def _array_type() -> Any:
    return sys.modules["jax._src.array"].ArrayImpl


def _bytes(array: Any) -> int:
    """On one device."""
    return int(math.prod(array.sharding.shard_shape(array.shape)) * array.dtype.itemsize)


def scratch_ahead(set_up_and_call: Callable[[], object], program: str, most: int) -> int | None:
    """Goes only as far as that program, which is compiled and not run."""
    found = None

    def visit(name: str, jaxpr: Any, args: tuple[Any, ...], stats: Any, run: Any) -> Any:
        nonlocal found
        if _program(name, jaxpr) == program:
            found = int(stats.temp_size_in_bytes)
        if found is not None or stats.temp_size_in_bytes + stats.output_size_in_bytes > most:
            raise _Enough
        return run()

    # The code may not work at these sizes at all, as past a model's longest sequence.
    with contextlib.suppress(_Enough, Exception), _watching_programs(visit):
        set_up_and_call()
    return found
