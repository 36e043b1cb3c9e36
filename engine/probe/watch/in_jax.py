"""Marks JAX's jitted calls, their compilation, and the waits for their results."""

import ctypes
import inspect
import itertools
import sys
import weakref
from collections import deque
from collections.abc import Callable
from typing import Any

from ..handlers import despite
from ..inspectors.devices import jax_identity, jax_memory
from ..unseen import FILE, makes_wrappers, replace, standing_for
from . import marks
from .log import MarkLog

# Once so many queued calls cannot be asked whether they have finished, because the script drops or
# donates their results, results of up to so many bytes are kept until they have.
LOST_CALLS, SCALAR = 8, 8
_MODES = ("jax_debug_nans", "jax_debug_infs", "jax_enable_checks")
_HAS_VECTORCALL, _FLAGS_AT = 1 << 11, 21  # a type's flag, and the place of its flags in words


def hook_jax(log: MarkLog, jax: Any) -> None:
    """Jitted functions stay what they are, since JAX tests for their type. That type is hooked."""
    calls, inner = _JaxCalls(log, jax), jax._src
    _hook_calls(type(jax.jit(int)), log, calls)
    if native_pmap := getattr(inner.lib, "pmap_lib", None):  # later releases build pmap on jit
        _hook_calls(native_pmap.PmapFunction, log, calls)
    inner.source_info_util.register_exclusion(FILE)  # or programs would name it as their source

    def waiting(original: Any) -> Any:
        return log.spanning(original, marks.RESULT, marks.TOP, calls.running)

    def on_compiled(took: int) -> None:
        log.note(marks.COMPILED, took)
        if log.inside != marks.OFF:
            log.inspection.note_compilation()

    def facts() -> dict[str, Any]:
        modes = [name for name in _MODES if getattr(jax.config, name, False)]
        return {"jax": jax.__version__, "jax_modes": modes, **calls.placement}

    replace(jax, "block_until_ready", waiting(jax.block_until_ready))
    with despite(AttributeError):  # then only an inspection shows such waits
        array = inner.array.ArrayImpl
        array.block_until_ready = waiting(array.block_until_ready)
        array._value = property(waiting(array._value.fget))
    log.compilations.on_jax_compiled = on_compiled
    log.compilations.join_jax()
    log.unfinished, log.wait_for_queue = lambda: calls.unfinished()[0], calls.wait
    log.is_running = lambda: calls.running((), {})[0]
    log.facts.append(facts)


@makes_wrappers
def _hook_calls(kind: Any, log: MarkLog, calls: "_JaxCalls") -> None:
    original, top = kind.__call__, marks.TOP

    def call(jitted: Any, /, *args: Any, **kwargs: Any) -> Any:
        theirs = log.inside in top and not str(jitted.__module__).startswith("jax.")
        spans = calls.enter(jitted, args, kwargs) if theirs else 0
        try:
            result = original(jitted, *args, **kwargs)
        except BaseException as error:
            for _ in range(spans):
                log.leave(whole=False)
            error.__traceback__ = error.__traceback__.tb_next  # type: ignore[union-attr]
            raise
        if spans:
            calls.leave(spans, (args, kwargs), result)
        return result

    kind.__call__ = standing_for(original, call)
    if sys.version_info < (3, 12):
        # Python would go on calling the native code directly. From 3.12 it clears this flag itself.
        flags = (ctypes.c_size_t * (_FLAGS_AT + 1)).from_address(id(kind))
        if flags[_FLAGS_AT] != kind.__flags__:
            raise TypeError("this Python's types are laid out in an unknown way")
        flags[_FLAGS_AT] &= ~_HAS_VECTORCALL


class _JaxCalls:
    def __init__(self, log: MarkLog, jax: Any) -> None:
        self.log, self._jax = log, jax
        self.placement: dict[str, Any] = {}
        self._keys: dict[object, tuple[int, bool]] = {}  # and whether --step names the function
        self._latest: tuple[Callable[[], object], int, bool] = int, 0, False  # a jitted function
        self._count, self._key, self._batch = itertools.count(1), 0, tuple[int, ...]()
        # Of each queued call, references to its smallest and its largest result.
        self._results: deque[list[Callable[[], Any]]] = deque(maxlen=marks.DEEPEST_QUEUE)
        # Their places among a function's results, and those of its first and its last scalar.
        self._witnesses: dict[int, tuple[tuple[int, int], list[int]]] = {}
        self._keeps_scalars = False
        self._unsure: set[int] = set()  # functions whose batch may be their state

    def enter(self, jitted: Any, args: Any, kwargs: Any) -> int:
        """Gives the number of spans that it has entered."""
        log = self.log
        try:
            if self._latest[0]() is not jitted:
                function = getattr(jitted, "__wrapped__", jitted)
                self._latest = weakref.ref(jitted), *self._identify(function)
            _, key, named = self._latest
            if log.turns:
                log.turns.before_call(key)
            if log.results:
                log.results.before_call(jitted, args, kwargs)
        except Exception as error:
            log.fail(error)
            return 0

        def describe(args: Any, kwargs: Any) -> tuple[Any, ...]:
            self._key = key
            return key, *self._size(args), *self.unfinished()

        outer = named and log.inside == marks.OTHER and log.enter(marks.NAMED, None, args, kwargs)
        return outer + log.enter(marks.JITTED, describe, args, kwargs)

    def leave(self, spans: int, given: Any, result: Any) -> None:
        if self.log.inspection.window:  # so that its time is not that of a later line
            _wait_for(self._jax.tree_util.tree_leaves(result))
        self.log.leave(True, result)
        try:
            self._queued(self._key, given, result)
        except Exception as error:
            self.log.fail(error)
        if spans > 1:
            self.log.leave(True, result)

    def _identify(self, function: Any) -> tuple[int, bool]:
        """A function that is jitted anew at each step is still one function."""
        inner = function
        for _ in range(8):
            beneath = getattr(inner, "__wrapped__", None) or getattr(inner, "func", None)
            if beneath is None:
                break
            inner = beneath
        code = getattr(inner, "__code__", None)
        name = str(getattr(inner, "__name__", type(inner).__name__))
        if (known := self._keys.get(place := (code or name, inner is function))) is None:
            named = bool(self.log.step and self.log.step.is_named(code))
            known = self._keys[place] = next(self._count), named
        self.log.note_name(known[0], name)
        return known

    def _size(self, args: tuple[Any, ...]) -> tuple[int, int, int]:
        """Of the batch, which by custom comes after the parameters and the state."""
        for value in reversed(args[1:] or args):
            if type(value) in (tuple, list, dict) and 0 < len(value) <= 4:
                value = next(iter(value.values())) if type(value) is dict else value[0]
            shape = getattr(value, "shape", None)
            if type(shape) is tuple and len(shape) > 1 and type(value.size) is int:
                tokens = len(shape) == 2 and getattr(value.dtype, "kind", "") == "i"
                self._batch, unsure = shape, self._key in self._unsure
                return marks.TOKENS * tokens | marks.UNSURE * unsure, shape[0], value.size
        return 0, 0, 0

    def _queued(self, key: int, given: Any, result: Any) -> None:
        """Notes two of the call's results, to ask later whether they are ready."""
        tree, tracer = self._jax.tree_util, self._jax.core.Tracer
        leaves = tree.tree_leaves(result)
        if not leaves or isinstance(leaves[0], tracer):
            self._results.append([])
            return
        if key not in self._witnesses:
            sizes = [_bytes(leaf) for leaf in leaves]
            scalars = [at for at, size in enumerate(sizes) if 0 < size <= SCALAR]
            extremes = sizes.index(min(sizes)), sizes.index(max(sizes))
            self._witnesses[key] = extremes, scalars[:1] + scalars[1:][-1:]
            taken, shapes = tree.tree_leaves(given), _shapes(leaves)
            weight = sum(sizes) + sum(map(_bytes, taken)) // 10
            self.log.note(marks.WEIGHT, key, weight, not shapes.isdisjoint(_shapes(taken)))
            self.log.inspection.note_intent()
            if self._batch in shapes:
                self._unsure.add(key)
            with despite(AttributeError, ValueError):
                self._notice(min(leaves[0].sharding.addressable_devices, key=lambda one: one.id))
        (extremes, scalars), last = self._witnesses[key], len(leaves) - 1
        chosen = (leaves[min(place, last)] for place in extremes)
        witnesses: list[Any] = [weakref.ref(leaf) for leaf in chosen if hasattr(leaf, "is_ready")]
        self._keeps_scalars |= len(self._results) >= LOST_CALLS
        for place in scalars if self._keeps_scalars else ():
            if hasattr(leaf := leaves[min(place, last)], "is_ready") and not leaf.ndim:
                witnesses.append(itertools.repeat(leaf).__next__)
        self._results.append(witnesses)

    def _notice(self, device: Any) -> None:
        name, uuid = jax_identity(device)
        if name != "cpu":
            self.placement = {"device": name, "gpu_uuid": uuid}
            self.log.memory = lambda: jax_memory(device)
        elif not self.placement:
            self.placement = {"device": name}

    def wait(self) -> bool:
        _wait_for([witness() for witnesses in self._results for witness in witnesses])
        return len(self._results) > 1

    def running(self, args: Any, kwargs: Any) -> tuple[bool]:
        result = _askable(self._results[-1]) if self._results else None
        return (result is not None and not result.is_ready(),)

    def unfinished(self) -> tuple[int, bool]:
        """How many calls may not have finished, and whether one surely has not. They finish in
        order."""
        results, finished, running = self._results, 0, False
        for place, witnesses in enumerate(results):
            if (result := _askable(witnesses)) is not None:
                if running := not result.is_ready():
                    break
                finished = place + 1
        for _ in range(finished):
            results.popleft()
        return len(results) if any(results) else 0, running


def _askable(witnesses: list[Callable[[], Any]]) -> Any:
    """A result that was donated, or let go, cannot be asked whether it is ready."""
    for witness in witnesses:
        if (result := witness()) is not None and not result.is_deleted():
            return result
    return None


def _wait_for(leaves: list[Any]) -> None:
    """Past our own hook, since this is no wait of the script's. It will meet any error itself."""
    array = sys.modules["jax._src.array"].ArrayImpl
    for leaf in leaves:
        if type(leaf) is array:
            with despite(RuntimeError):  # it has failed, or has been donated
                inspect.unwrap(array.block_until_ready)(leaf)


def _shapes(leaves: list[Any]) -> set[tuple[int, ...]]:
    shapes = (getattr(leaf, "shape", None) for leaf in leaves)
    return {shape for shape in shapes if type(shape) is tuple and shape}


def _bytes(leaf: Any) -> int:
    try:
        return int(leaf.nbytes)
    except (AttributeError, NotImplementedError, TypeError):  # a number, or a random key
        return 0
