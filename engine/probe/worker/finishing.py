"""Finishes the work that a call's result only promises: futures, handles, awaitables, iterators."""

import dataclasses
import inspect
import io
import itertools
import sys
import threading
import types
import warnings
from collections import deque
from collections.abc import AsyncIterator, Callable, Collection, Iterator, Mapping
from typing import Any

from ...errors import InputError

Step = Callable[[Any], Any]  # waits for one promise, and gives what it held

DEPTH = 6
ENDLESS = 50_000_000  # items; a loop over nothing takes about a second to reach this
_PLAIN = frozenset({type(None), bool, int, float, complex, str, bytes})
# By name, since a study that has not imported a module cannot return one of its classes.
_WAITS: dict[tuple[str, str], Step] = {
    ("concurrent.futures", "Future"): lambda future: future.result(),
    ("multiprocessing.pool", "ApplyResult"): lambda result: result.get(),
    ("multiprocessing.process", "BaseProcess"): lambda job: job.is_alive() and job.join(),
    ("subprocess", "Popen"): lambda process: process.communicate(),
    ("torch._C", "Future"): lambda future: future.wait(),
    ("torch.distributed", "Work"): lambda work: work.wait(),
}


class Finisher:
    """`kept` holds objects from before the call. One that it returns is its state, not its work."""

    def __init__(self, kept: Collection[Any] = ()) -> None:
        self._kept = {id(each): each for each in kept if self._step_for(each)}
        self._steps: dict[type, Step | None] = {}
        self._first = True
        self.promised = False  # whether any result so far has held a promise
        self.iterators = 0  # that the first result held; with exactly one, the call is a stream
        self.on_item: Callable[[Any], None] | None = None  # is told of each item that they give

    def finish(self, result: Any) -> Any:
        """The result with each promise replaced by what it held, for a device's wait to see."""
        finished = self._walk(result, DEPTH)
        self._first = False
        return finished

    def wrap(self, call: Callable[..., Any]) -> Callable[..., Any]:
        """A call whose first result held no promise is timed as it is."""
        walk = self._walk
        return (lambda *arguments: walk(call(*arguments), DEPTH)) if self.promised else call

    def _walk(self, value: Any, depth: int) -> Any:
        kind = type(value)
        if kind in _PLAIN or not depth or id(value) in self._kept:
            return value
        if kind not in self._steps:
            self._steps[kind] = self._step_for(value)
        if step := self._steps[kind]:
            self.promised = True
            return self._walk(step(value), depth - 1)
        items = _items(value)
        if items is None or set(map(type, items)) <= _PLAIN:
            return value
        finished = [self._walk(item, depth - 1) for item in items]
        return value if all(a is b for a, b in zip(items, finished, strict=True)) else finished

    def _step_for(self, value: Any) -> Step | None:
        for (module, name), step in _WAITS.items():
            if isinstance(value, getattr(sys.modules.get(module), name, ())):
                return step
        if isinstance(value, threading.Thread):
            return lambda thread: thread.is_alive() and not thread.daemon and thread.join()
        if inspect.isawaitable(value):
            return _run
        if isinstance(value, AsyncIterator):
            return lambda items: _run(self._last_of(items))
        if isinstance(value, Iterator) and not isinstance(value, io.IOBase):
            return self._consume
        return None

    def _consume(self, source: Iterator[Any]) -> Any:
        """Only the last item is kept, as a loop over them would."""
        # An iterator that a queue feeds blocks if it is asked again after its end. `islice` never
        # does that.
        items = itertools.islice(source, None)
        part: Iterator[Any] = itertools.islice(items, ENDLESS) if self._first else items
        self.iterators += self._first
        if self.on_item:
            part = self._announced(part, self.on_item)
        promised, self.promised = self.promised, False
        last = self._walk(next(part, None), DEPTH // 2)
        if self.promised:  # it yields promises, such as futures
            self.iterators += self._first  # an item's coming is then not its being done
            last = [self._walk(item, DEPTH // 2) for item in part]
        else:
            last = next(iter(deque(part, maxlen=1)), last)
        self.promised = promised
        if self._first and next(items, self) is not self:
            raise InputError(
                f"the call returned a {type(source).__name__} that does not end: "
                "return a part of it, with itertools.islice"
            )
        return last

    def _announced(self, items: Iterator[Any], on_item: Callable[[Any], None]) -> Iterator[Any]:
        for item in items:
            on_item(item)
            yield item

    async def _last_of(self, items: AsyncIterator[Any]) -> Any:
        self.iterators += self._first
        last = None
        async for last in items:
            if self.on_item:
                self.on_item(last)
        return last


def _items(value: Any) -> Collection[Any] | None:
    """What a container holds. Other objects are not opened: their iterators are their state."""
    if isinstance(value, list | tuple | set | frozenset | deque):
        return value
    if isinstance(value, Mapping):
        return list(value.values())
    if isinstance(value, types.SimpleNamespace):
        return list(vars(value).values())
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return [getattr(value, each.name, None) for each in dataclasses.fields(value)]
    return None


def _run(awaitable: Any) -> Any:
    import asyncio  # slow to import, and few studies need it

    async def wait() -> Any:
        return await awaitable

    if asyncio.isfuture(awaitable):
        loop = awaitable.get_loop()
    else:
        try:  # the study's own loop, to which its clients and queues may be bound
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", DeprecationWarning)
                loop = asyncio.get_event_loop()
        except RuntimeError:
            asyncio.set_event_loop(loop := asyncio.new_event_loop())
    if loop.is_running():  # on a thread of the study's
        return asyncio.run_coroutine_threadsafe(wait(), loop).result()
    return loop.run_until_complete(wait())
