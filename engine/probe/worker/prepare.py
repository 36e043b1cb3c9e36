"""Takes a point from its case's function to a warm timer, and keeps such set-ups alive."""

import contextlib
import functools
import gc
import inspect
import math
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from ...declare.axes import Knob, Number, plain
from ...declare.expand import DeclaredSeries
from ...declare.timed import Command, Timed
from ...errors import InputError
from ..inspectors import devices, host, jax_counter, seeds, torch_counter
from ..inspectors.ledger import Ledger
from ..inspectors.listeners import Compilations
from ..inspectors.records import FirstCall, Look, Operations
from ..inspectors.user_code import UserCode
from ..inspectors.values import values_of
from .effects import Background, Inputs, left_on_ranks
from .finishing import Finisher
from .interference import Scheduler
from .observer import Observer
from .placement import Placement, cache_flusher, place
from .protocol import Beat, Notice, Phase, Warmed
from .team import Alone
from .timer import SLOW_CALL, Timer

Arguments = Callable[[], tuple[Any, ...]]
Key = tuple[int, Number | None]  # series and size

EMPTY_CALL = 1_000_000  # nanoseconds; a compiled call that takes longer has not lost all its work
SUSPECT = 20  # a first call this many times as long as the others may be the only one that works
# A set-up's temporaries and a call's outputs often take as much again as what it keeps.
HEADROOM = 3
MOST_ITEMS = 64
MIN_ROOM = 256 << 20


@dataclass(frozen=True)
class Ready:
    timer: Timer
    placement: Placement
    holds: tuple[object, ...] = ()  # the user's own callables, and so the point's data
    jax_peak: int | None = None  # JAX's peak memory, if the set-up or the first call raised it
    compiled: bool = False  # by torch.compile
    finisher: Finisher = field(default_factory=Finisher)


@dataclass(frozen=True)
class _Moment:
    at: int
    compiles: int
    jax_compiles: int


@dataclass(frozen=True)
class _Called:
    """A first call, and what was seen of it."""

    result: Any
    seen: FirstCall
    inputs: Inputs
    finisher: Finisher
    background: Background
    called: _Moment
    returned: _Moment
    look: Look | None


class Preparer:
    def __init__(
        self, team: Alone, send: Callable[[Notice], None], cold: bool, compares: bool
    ) -> None:
        self._compares = compares
        self._team, self._send, self._cold = team, send, cold
        self._compiles, self._scheduler = Compilations(), Scheduler()
        self._jax_cases: set[str] = set()
        self._dynamo_cases: set[str] = set()
        self._eager_cases: set[str] = set()

    def prepare(self, series: DeclaredSeries, size: Number | None) -> Ready | Command:
        case = series.case
        set_up = functools.partial(case._function, **series.arguments(size))
        allocations, fallbacks = devices.torch_allocations(), self._compiles.fallbacks
        peaks_before = devices.jax_peaks()
        # A bare function may be the call itself or may return one, which only calling it shows.
        looks = self._compares or any(isinstance(one, Knob) for one in case._axes.values())
        if looks:
            seeds.seed_all(1)
        first = self._first_call(set_up, (), looks) if case._bare else None
        started = first.called if first else self._begin("set-up")
        made = first.result if first else set_up()
        if isinstance(made, Command):
            return made
        if isinstance(made, Timed) or callable(made):
            timed = made if isinstance(made, Timed) else Timed(made)
            arguments = arguments_of(timed)
            first = self._first_call(timed.call, arguments() if arguments else (), looks)
        elif first:
            timed, arguments = Timed(set_up), None
        else:
            raise InputError(
                f"{case.name} returned {type(made).__name__}, but a case must return the "
                "callable to time, such as `lambda: f(x)`"
            )
        if first.look:
            self._send(first.look)
        call, called, returned = first.finisher.wrap(timed.call), first.called, first.returned

        peaks = devices.jax_peaks().items() - peaks_before.items()

        def again() -> Any:
            return call(*(arguments() if arguments else ()))

        # Other sizes may reuse what this one compiled.
        if returned.jax_compiles > called.jax_compiles:
            self._jax_cases.add(case.name)
        elif returned.compiles > called.compiles:
            self._dynamo_cases.add(case.name)
        placement = place(
            first.result,
            allocated=devices.torch_allocations() > allocations,
            jax_compiled=case.name in self._jax_cases,
            again=again,
        )
        first, made = replace(first, result=None), None  # it may fill the device
        left_over = self._left_over(first.background, again, placement)
        settle = first.background.settle if left_over and self._team.size == 1 else None
        timer = self._timer(call, arguments, placement, settle)
        if first.background.pace:
            timer.pace = 1e9 * first.background.pace
            timer.observer.serial = False  # the producer works on while we wait for a core
        timer.warm_up(self._team.slowest([returned.at - called.at])[0])
        seen = first.seen
        if seen.effect and first.inputs.effect():  # later calls do it too
            seen = replace(seen, effect=None)
        if timer.fastest < EMPTY_CALL and self._team.size == 1:
            if seen.own * 1e9 > SUSPECT * timer.per_call and not (seen.compiled or left_over):
                seen = replace(seen, same_result=_same_result(again))
            if case.name in self._dynamo_cases:
                seen = replace(seen, operations=_operations_when_eager(again, placement.device))
            devices.drain()
        if self._compiles.fallbacks > fallbacks:
            self._eager_cases.add(case.name)  # torch says so once; later sizes just do not compile
        empty_wait = timer.empty_wait() if timer.per_call < SLOW_CALL else None
        self._send(
            Warmed(
                setup=(called.at - started.at) / 1e9,
                first_call=(returned.at - called.at) / 1e9,
                warmup=(time.perf_counter_ns() - returned.at) / 1e9,
                framework=placement.framework,
                device=placement.device,
                gpu_uuid=placement.gpu_uuid,
                threads=placement.threads,
                recompiles=timer.recompiles,
                eager_fallback=case.name in self._eager_cases
                and (self._compiles.fallbacks > fallbacks or returned.compiles == started.compiles),
                figures={str(name): plain(value) for name, value in timed.figures.items()},
                first=seen,
                left_over=left_over,
                empty_wait=empty_wait,
                stepped=timer.before is not None,
                yields=first.finisher.iterators == 1,
            )
        )
        return Ready(
            timer,
            placement,
            (timed.call, timed.before),
            dict(peaks).get(placement.device),
            case.name in self._dynamo_cases,
            first.finisher,
        )

    def _first_call(self, call: Callable[..., Any], given: tuple[Any, ...], looks: bool) -> _Called:
        inputs, background = Inputs(call), Background()
        finisher, observer = Finisher(inputs.objects), Observer(self._scheduler, serial=True)
        items: list[Any] = []  # the first few that it yields
        if looks:
            seeds.seed_all(2)
            stream = seeds.stream()
            finisher.on_item = lambda item: items.append(item) if len(items) < MOST_ITEMS else None
        called, held = self._begin("call"), host.held()
        with jax_counter.noting_programs(self._compiles) as programs:
            observer.begin()
            start, cpu = time.perf_counter_ns(), time.thread_time_ns()
            result = call(*given)
            if not callable(result) and not isinstance(result, Timed | Command):
                result = finisher.finish(result)
            cpu, end = time.thread_time_ns() - cpu, time.perf_counter_ns()
            # Any wait for a core might have been the call's, and so is no evidence of its work.
            own = max(cpu, end - start - observer.lap(start, end) - observer.end())
            returned = self._begin("call", result)
        seen = FirstCall(
            own=own / 1e9,
            compiled=returned.compiles > called.compiles,
            kept=max(0, host.held() - held),
            effect=inputs.effect(),
            operations=jax_counter.operations_in(programs),
        )
        look, finisher.on_item = None, None
        if looks and not (callable(result) or isinstance(result, Timed | Command)):
            look = _look([items, result] if items else result, programs, seeds.stream() != stream)
        return _Called(result, seen, inputs, finisher, background, called, returned, look)

    def _left_over(
        self, background: Background, again: Callable[[], Any], placement: Placement
    ) -> float | None:
        def finished() -> None:
            result = again()
            if placement.wait:
                placement.wait(result)
            self._send(Beat("call"))

        if self._team.barrier:
            return left_on_ranks(finished, self._team) if placement.device == "cpu" else None
        return background.left_over(finished)

    def _begin(self, phase: Phase, result: Any = None) -> _Moment:
        """Let the devices finish, and restart the engine's time limit."""
        self._compiles.join_jax()
        self._compiles.join_dynamo()
        devices.drain(result)
        self._send(Beat(phase))
        return _Moment(time.perf_counter_ns(), self._compiles.count(), self._compiles.of_jax)

    def _timer(
        self,
        call: Callable[..., Any],
        arguments: Arguments | None,
        placement: Placement,
        settle: Callable[[], object] | None,
    ) -> Timer:
        """`settle` waits for work that calls leave behind, which would otherwise pile up."""
        flush = cache_flusher(placement.framework, placement.device) if self._cold else None

        def before() -> tuple[Any, ...]:
            if settle:
                settle()
            given = arguments() if arguments else ()
            if arguments and placement.wait:
                devices.drain(given)
            if flush:
                flush()
            return given

        serial = placement.device == "cpu" and self._team.size == 1
        return Timer(
            call,
            before if arguments or flush or settle else None,
            placement.wait,
            self._compiles.count,
            lambda: self._send(Beat("call")),
            self._team,
            Observer(self._scheduler, serial, waits=placement.wait is not None),
        )


def _look(result: Any, programs: list[Any], drew: bool) -> Look:
    try:
        formats = [*seeds.torch_formats(), *jax_counter.formats_in(programs)]
        outputs = values_of(result, "result")
    except Exception as error:  # it looks into values of any kind
        return Look("", f"its result could not be read ({type(error).__name__}: {error})")
    return Look("", outputs=outputs, formats=formats, drew=drew and "torch" in sys.modules)


def call_once(series: DeclaredSeries, sizes: dict[str, Number]) -> None:
    """Set a point up and call it, at sizes of which the study need not know."""
    given = series.arguments(None)
    made = series.case._function(**{name: sizes.get(name, given[name]) for name in given})
    if isinstance(made, Timed) or callable(made):
        timed = made if isinstance(made, Timed) else Timed(made)
        arguments = arguments_of(timed)
        made = timed.call(*(arguments() if arguments else ()))
    Finisher().finish(made)


def _operations_when_eager(again: Callable[[], Any], device: str) -> Operations | None:
    """The products that a call would do without torch.compile."""
    ledger = Ledger(UserCode(), math.inf)
    with contextlib.suppress(Exception):  # a torch before 2.6, or code that only runs compiled
        with torch_counter.counting(ledger, device, ()):
            again()
        return Operations(float(ledger.flops.total() - ledger.masked))
    return None


def _same_result(again: Callable[[], Any]) -> bool:
    """Whether two calls return one object, as a cache does. Python shares small integers anyway."""
    first = again()
    shared = first is None or (isinstance(first, int) and abs(first) <= 256)
    # One that only we hold is in no cache, and there may be no room for a second beside it.
    return not shared and sys.getrefcount(first) > 2 and again() is first


def arguments_of(timed: Timed) -> Arguments | None:
    """The untimed step, as a function that gives the call's arguments."""
    before = timed.before
    if before is None:
        return None
    try:
        inspect.signature(timed.call).bind()
    except TypeError:
        return lambda: (before(),)
    except ValueError:  # a built-in with no signature
        pass

    def without_arguments() -> tuple[Any, ...]:
        before()
        return ()

    return without_arguments


class Setups:
    """Keeps those of several points alive, for as long as memory allows."""

    def __init__(self, series: list[DeclaredSeries], preparer: Preparer, team: Alone) -> None:
        self._series, self._preparer, self._team = series, preparer, team
        self._footprints: dict[Key, int] = {}  # host bytes
        self.live: dict[Key, Ready] = {}

    def get(self, key: Key) -> Ready | Command:
        if key in self.live:
            return self.live[key]
        self._make_room(key)
        held = host.held()
        made = self._preparer.prepare(self._series[key[0]], key[1])
        if isinstance(made, Ready):
            if self.live:
                made = replace(made, jax_peak=None)  # it includes the other set-ups
            footprint = self._team.slowest([host.held() - held])[0]
            self._footprints[key] = max(footprint, self._footprints.get(key, 0))
            self.live[key] = made
        return made

    def release(self, keys: list[Key]) -> None:
        for key in keys:
            del self.live[key]
        gc.collect()
        devices.empty_torch_cache()

    def _make_room(self, key: Key) -> None:
        """Before the kernel's OOM killer would. A GPU refuses politely, so it is not foreseen."""
        needed = max(MIN_ROOM, HEADROOM * self._expected_footprint(key))
        while self.live:
            room = host.room()
            if not self._team.slowest([int(room is not None and room < needed)])[0]:
                return
            # Largest first: rounds are cyclic, so evicting the oldest would evict everything.
            self.release([max(self.live, key=self._footprints.__getitem__)])

    def _expected_footprint(self, key: Key) -> float:
        if key in self._footprints:
            return self._footprints[key]
        index, size = key
        known = [
            (each[1], n) for each, n in self._footprints.items() if each[0] == index and each[1]
        ]
        if not known or not size:
            return max(self._footprints.values(), default=0)
        largest, footprint = max(known)
        return footprint * size / largest
