"""Counts the memory and the arithmetic of JAX's programs.

The compiler says what memory each one needs. Its arithmetic is read from its jaxpr, as it was
written.
"""

import contextlib
import importlib
import math
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from ..handlers import despite
from .ledger import Ledger, reachable
from .listeners import Compilations
from .records import Operations
from .user_code import frames_of

# These move or name values, and compilers remove most of them from any program.
_FREE = frozenset(
    {"broadcast_in_dim", "convert_element_type", "copy", "device_put", "iota", "stop_gradient"}
    | {"concatenate", "dynamic_slice", "dynamic_update_slice", "gather", "pad", "slice", "split"}
    | {"reshape", "rev", "scatter", "squeeze", "transpose"}
)
_PRODUCTS = ("dot_general", "conv_general_dilated")
_SELECTS = ("gather", "dynamic_slice", "slice")  # they read only what they give
_UPDATES = {"dynamic_update_slice": 1, "scatter": 2, "scatter-add": 2}  # with the update's place
NO_PROGRAMS = "the call runs no JAX program that can be seen, as one compiled ahead of time cannot"

# It is given a program's name, jaxpr, arguments and memory statistics, and a way to run it.
Visitor = Callable[[str, Any, tuple[Any, ...], Any, Callable[[], Any]], Any]


@contextlib.contextmanager
def counting(ledger: Ledger, device: str, holders: Iterable[object]) -> Iterator[None]:
    """The arrays that `holders` refer to count as alive from the start. Bytes are those on any one
    device."""
    jax = sys.modules["jax"]

    def arrays(values: Any) -> list[Any]:
        found = (each for each in values if issubclass(type(each), _array_type()))
        return [each for each in found if not each.is_deleted()]

    def visit(name: str, jaxpr: Any, args: tuple[Any, ...], stats: Any, run: Any) -> Any:
        if not ledger.in_time():
            return run()
        given, constants = arrays(args), arrays(jaxpr.consts)
        for array in given + constants:
            ledger.note(array, _bytes(array))
        count = _count_flops(jaxpr)
        for array, share in zip([*jaxpr.consts, *args], count.read, strict=False):
            if id(array) in map(id, given + constants):
                ledger.touch(array, None, round(share * _bytes(array)), writes=False)
        # What comes from the host is copied for each call.
        copied = sum(getattr(each, "nbytes", 0) for each in args if not isinstance(each, jax.Array))
        new = stats.output_size_in_bytes - stats.alias_size_in_bytes
        program, scratch = _program(name, jaxpr), stats.temp_size_in_bytes
        ledger.moment(name, program, copied + new, scratch, _inner_bytes(jaxpr))
        ledger.flops.update(count.flops)
        ledger.uncounted.update(count.uncounted)
        ledger.constants += copied
        ledger.operations += 1
        taken = new + scratch
        results, grew = ledger.run(name, [taken], lambda: jax.block_until_ready(run()))
        ledger.in_kernel(grew - taken - copied)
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

    for array in arrays(reachable(holders).values()):
        ledger.note(array, _bytes(array))
    array, holders = None, ()  # or none of them could be freed
    with _watching_programs(visit):
        ledger.begin(NO_PROGRAMS)
        yield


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
    with despite(_Enough, Exception), _watching_programs(visit):
        set_up_and_call()
    return found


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


def _array_type() -> Any:
    return sys.modules["jax._src.array"].ArrayImpl


def _bytes(array: Any) -> int:
    """On one device."""
    return int(math.prod(array.sharding.shard_shape(array.shape)) * array.dtype.itemsize)


@contextlib.contextmanager
def noting_programs(compilations: Compilations) -> Iterator[list[Any]]:
    """Gives the jaxprs that are compiled in the block."""
    programs: list[Any] = []
    compilations.on_jax_compiled = lambda _: programs.append(_being_compiled())
    try:
        yield programs
    finally:
        compilations.on_jax_compiled = None


def _being_compiled() -> Any:
    """The outermost program on the stack. For use in JAX's callback about a compilation."""
    found = None
    for frame in frames_of(sys._getframe(1)):
        if frame.f_globals.get("__name__", "").startswith("jax."):
            local = frame.f_locals.get("jaxpr")
            found = local if hasattr(local, "eqns") else found
    return found


def formats_in(programs: list[Any]) -> list[str]:
    """Those of the values inside them. On a GPU, products of float32 are in TF32 by default."""
    found, inner = set[str](), [_open(each) for each in programs if each is not None]
    on_gpu = bool(inner) and sys.modules["jax"].default_backend() != "cpu"
    while inner:
        for equation in inner.pop().eqns:
            found.update(str(getattr(each.aval, "dtype", "")) for each in equation.outvars)
            for value in equation.params.values():
                held = value if isinstance(value, tuple | list) else [value]
                inner += [_open(one) for one in held if hasattr(one, "eqns")]
    return [*found, *["tf32"] * on_gpu]


def operations_in(programs: list[Any]) -> Operations | None:
    """None without a program, or if JAX's internals are not as we expect."""
    with despite(Exception):
        counts = [_count(each) for each in programs]
        return Operations(*map(sum, zip(*counts, strict=True))) if counts else None
    return None


@dataclass
class _FlopCount:
    flops: Counter[str] = field(default_factory=Counter)  # by data type
    uncounted: Counter[str] = field(default_factory=Counter)
    read: list[float] = field(default_factory=list)  # share of each constant, then each argument
    written: list[float] = field(default_factory=list)  # share of each result that is new


def _count_flops(closed: Any) -> _FlopCount:
    """Of the products that the results depend on, with every other operation listed."""
    jaxpr, found = _open(closed), _FlopCount()
    _add_flops(jaxpr, None, 1, found)
    found.read = _shares_read(jaxpr)
    updated = {
        id(each.outvars[0]): _size(each.invars[_UPDATES[name]]) / _size(each.outvars[0])
        for each in jaxpr.eqns
        if (name := each.primitive.name) in _UPDATES
    }
    found.written = [min(1.0, updated.get(id(var), 1.0)) for var in jaxpr.outvars]
    return found


def _add_flops(jaxpr: Any, wanted: list[bool] | None, times: int, found: _FlopCount) -> None:
    for equation, outputs, live in _backwards(jaxpr, wanted):
        name, inner = equation.primitive.name, list(_inner(equation))
        if not live or name in _FREE:
            continue
        if name in _PRODUCTS:
            dtype = equation.invars[0].aval.dtype
            complex_ = dtype.kind == "c"
            found.flops[dtype.name] += int(_arithmetic(equation)) * times * (1 + 3 * complex_)
        elif name in ("while", "cond", "pallas_call") or not inner:  # how often they run is unknown
            found.uncounted[name] += times
        else:
            repeats = times * (equation.params["length"] if name == "scan" else 1)
            for each in inner:
                _add_flops(each, outputs if name in ("jit", "pjit") else None, repeats, found)


def _shares_read(jaxpr: Any) -> list[float]:
    """A table that is only looked up in, as an embedding is, is not read whole."""
    shares = dict.fromkeys(map(id, (*jaxpr.constvars, *jaxpr.invars)), 0.0)
    for equation, _, live in _backwards(jaxpr, None):
        name, used = equation.primitive.name, [1.0] * len(equation.invars)
        if name in ("jit", "pjit"):
            used = _shares_read(_open(equation.params["jaxpr"]))[-len(used) :]
        elif name in _SELECTS:
            used[0] = _size(equation.outvars[0]) / _size(equation.invars[0])
        elif name in _UPDATES:
            used[0] = 0.0
        for var, share in zip(equation.invars, used, strict=False):
            if live and id(var) in shares:
                shares[id(var)] = min(1.0, shares[id(var)] + share)
    return list(shares.values())


def _size(var: Any) -> int:
    return max(1, math.prod(getattr(var.aval, "shape", ())))


def _inner_bytes(jaxpr: Any) -> int:
    total = 0
    for equation in _open(jaxpr).eqns:
        for var in equation.outvars:
            total += _size(var) * getattr(getattr(var.aval, "dtype", None), "itemsize", 0)
        total += sum(map(_inner_bytes, _inner(equation)))
    return total


def _open(jaxpr: Any) -> Any:
    return getattr(jaxpr, "jaxpr", jaxpr)


def _backwards(jaxpr: Any, wanted: list[bool] | None) -> Iterator[tuple[Any, list[bool], bool]]:
    """Each equation, which of its outputs are needed, and whether it has to run. `wanted` says
    which of the results are needed, and None stands for all."""
    jaxpr = _open(jaxpr)
    wanted = [True] * len(jaxpr.outvars) if wanted is None else wanted
    needed = {id(var) for var, keep in zip(jaxpr.outvars, wanted, strict=True) if keep}
    for equation in reversed(jaxpr.eqns):
        outputs = [id(var) in needed for var in equation.outvars]
        live = any(outputs) or bool(equation.effects)
        yield equation, outputs, live
        if live:
            needed.update(map(id, equation.invars))


def _count(jaxpr: Any, wanted: list[bool] | None = None) -> tuple[float, float]:
    """All the operations, and those that a wanted output depends on."""
    written = used = 0.0
    for equation, outputs, live in _backwards(jaxpr, wanted):
        whole, part = _of_equation(equation, outputs)
        written, used = written + whole, used + part * live
    return written, used


def _of_equation(equation: Any, outputs: list[bool]) -> tuple[float, float]:
    name, inner = equation.primitive.name, list(_inner(equation))
    if not inner:
        count = _arithmetic(equation)
        return count, count
    if name in ("jit", "pjit"):
        return _count(inner[0], outputs)
    counts = [_count(each)[0] for each in inner]
    # A branch may be the cheapest one, and a while loop may not run at all.
    total = min(counts) if name in ("cond", "while") else sum(counts)
    total *= equation.params["length"] if name == "scan" else 1
    return total, total


def _inner(equation: Any) -> Iterator[Any]:
    for value in equation.params.values():
        for each in value if isinstance(value, tuple | list) else [value]:
            if hasattr(_open(each), "eqns"):
                yield each


def _arithmetic(equation: Any) -> float:
    name, params = equation.primitive.name, equation.params
    inputs, outputs = (
        [getattr(var.aval, "shape", ()) for var in each]
        for each in (equation.invars, equation.outvars)
    )
    if name in _FREE or not outputs:
        return 0.0
    if name == "dot_general":
        summed = math.prod(inputs[0][axis] for axis in params["dimension_numbers"][0][0])
        return float(2 * math.prod(outputs[0]) * summed)
    if name == "conv_general_dilated":
        features = inputs[1][params["dimension_numbers"].rhs_spec[0]]
        # A transposed convolution spreads its input out, and multiplies nothing by the gaps.
        gaps = math.prod(params["lhs_dilation"])
        return float(2 * math.prod(outputs[0]) * math.prod(inputs[1]) / features / gaps)
    return float(max(map(math.prod, inputs + outputs)))
