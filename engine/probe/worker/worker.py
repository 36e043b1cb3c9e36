"""The worker's main loop: load the study, then answer the engine's requests in order."""

import faulthandler
import os
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import compress, count
from pathlib import Path
from typing import TypeVar

from ...declare import context
from ...declare.cuda import device_count
from ...declare.expand import describe, expand
from ...declare.timed import Command
from ...errors import InputError
from ..inspectors import host, seeds
from ..inspectors.jax_counter import scratch_ahead
from ..inspectors.ledger import Ledger
from ..inspectors.profilers import keep_command_buffers
from ..inspectors.records import Footprint
from ..inspectors.torch_kernels import listen_to_dynamo
from ..inspectors.user_code import PRESETS, UserCode, package_paths, source_of
from . import ceilings, inspection, loader, placement, programs
from . import protocol as p
from .channel import connect, to_engine
from .failures import describe_failure, is_out_of_memory
from .guardian import guard
from .interference import NodeLoad, usable_cores
from .lines import LineInspector
from .prepare import Key, Preparer, Ready, Setups, call_once
from .team import Alone, Ranks
from .timer import QUEUED_RUN

Answer = TypeVar("Answer")


def serve(address: str) -> None:
    """Under a launcher only the first rank talks to the engine, and passes its requests on."""
    scratch = Path(address).parent
    launched = os.environ.pop("COSTTUI_LAUNCHED", None)
    if not launched or os.environ["GROUP_RANK"] == "0":
        guard(connect(str(scratch / "lifeline")), scratch)
    faulthandler.enable(all_threads=False)
    leads = not launched or os.environ["RANK"] == "0"
    channel = to_engine(connect(address)) if leads else None
    context.current.in_worker = True
    context.current.device = os.environ.pop("COSTTUI_DEVICE", None)
    keep_command_buffers()
    listen_to_dynamo()

    def send(message: p.Reply) -> None:
        if channel:
            channel.send(message)
        elif isinstance(message, p.Failure) and message.kind != "skipped":
            rank = os.environ["RANK"]
            print(f"{message.detail}rank {rank} failed: {message.message}", file=sys.stderr)
            os._exit(1)

    team = Ranks(scratch) if launched else Alone()
    worker = Worker(team, send)
    try:
        while True:
            worker.answer(team.share(channel.receive() if channel else None))
    except (EOFError, ConnectionError):
        os._exit(0)  # the user's threads and exit hooks may not hold the process up


class Worker:
    def __init__(self, team: Alone, send: Callable[[p.Reply], None]) -> None:
        self._team, self._send = team, send
        self._facts: dict[str, str] = {}
        self._last: Key | None = None
        self._inspectors: dict[Key, LineInspector] = {}
        self._queueing: set[Key] = set()  # points that are also timed back to back
        self._node = NodeLoad(team.size)
        self._peaks = host.HighWater(), host.HighWater()  # of the host's memory and the device's

    def answer(self, requests: p.Requests) -> None:
        for request in requests.items:
            try:
                self._send(self._reply_to(request))
            except BaseException as error:
                self._send(describe_failure(error))
                return

    def _reply_to(self, request: p.Request) -> p.FinalReply:
        match request:
            case p.Load():
                return self._load(request)
            case p.AskWork():
                return p.WorkAmount(self._series[request.series].work(request.size) or 0.0)
            case p.TimePoint():
                return self._visit(request)
            case p.TracePoint():
                return self._trace(request)
            case p.InspectLines():
                return self._inspector(request).look(request)
            case p.TraceLines():
                return self._inspector(request).trace(request)
            case p.DissectPoint():
                return self._inspector(request).dissect(request)
            case p.WeighPoint():
                return self._weigh(request)
            case p.WeighProcess():
                self._keep_only((request.series, request.size))
                found_resident = inspection.resident(self._to_inspect(request))
                return p.ProcessWeight(found_resident, self._loaded)
            case p.CompileAhead():
                self._send(p.Beat("set-up"))
                call = partial(call_once, self._series[request.series], request.sizes)
                return p.Scratch(scratch_ahead(call, request.program, request.most))
            case p.MeasureCeiling():
                found = ceilings.measure(self._to_inspect(request).placement, request.kind)
                return replace(found, disturbed=self._node.crowded())
            case p.TimeItems():
                return inspection.time_items(self._to_inspect(request), request)
            case p.AskSources():
                texts = {file: source_of(file, set(at)) for file, at in request.lines.items()}
                return p.SourceTexts({file: text for file, text in texts.items() if text})

    def _load(self, request: p.Load) -> p.Loaded:
        context.current.quick, context.current.settings = request.quick, request.settings
        self._timeout, self._compares = request.timeout, request.compares
        seeds.seed_on_import()
        seeds.note_autocasts()
        if os.environ.pop(p.CAREFUL, None):
            seeds.without_dropout()
        study = loader.load(request.target)
        if context.current.device == "cuda" and not (
            device_count() or context.best_device() == "cuda"
        ):
            raise InputError("--device: the study's Python sees no such GPU; run `costtui doctor`")
        self._series = expand(study, request.settings, request.only)
        self._user_code = _user_code(request.include)
        self._modules = loader.Modules(self._user_code, request.target)
        preparer = Preparer(self._team, self._send, request.cold, request.compares)
        self._setups = Setups(self._series, preparer, self._team)
        self._loaded = host.held()
        return p.Loaded(
            study=describe(study, self._series),
            facts=placement.facts(),
            receives=[list(series.case._receives) for series in self._series],
            launcher=[str(word) for word in study.launcher] if study.launcher else None,
        )

    def _visit(self, request: p.TimePoint) -> p.Timings | p.ProgramRun:
        key = (request.series, request.size)
        if request.alone:
            self._keep_only(key)
        return self._with_room(lambda: self._measure(key, int(request.seconds * 1e9)))

    def _with_room(self, attempt: Callable[[], Answer]) -> Answer:
        """If memory runs out, tries again without the other set-ups and the garbage. An import
        within a first call can leave some, which holds that call's tensors."""
        try:
            return attempt()
        except Exception as error:
            if self._team.size > 1 or not is_out_of_memory(error):
                raise
        self._inspectors.clear()
        self._setups.release(list(self._setups.live))
        return attempt()

    def _measure(self, key: Key, duration: int) -> p.Timings | p.ProgramRun:
        fresh = key not in self._setups.live
        warm, queues = fresh or key == self._last, fresh or not self._compares  # turns stay short
        ready, self._last = self._get(key), key
        if isinstance(ready, Command):
            self._send(p.Beat("program"))
            return replace(programs.execute(ready, self._timeout), crowded=self._node.crowded())
        timer = ready.timer
        before, speed = _memory(ready), host.gauge()
        for_queue = min(duration // 3, QUEUED_RUN)
        duration -= for_queue * (queues and key in self._queueing)
        faults, start = host.page_faults(), time.perf_counter_ns()
        burst = timer.measure(duration) if warm else timer.revisit(duration)
        faults, took = host.page_faults() - faults, time.perf_counter_ns() - start
        if queued := timer.back_to_back(for_queue) if queues else None:
            self._queueing.add(key)
        speed = (speed + host.gauge()) // 2
        growths = map(host.HighWater.growth, self._peaks, before, _memory(ready))
        compiled = [] if timer.recompiles else list(compress(count(), burst.compiled))
        return p.Timings(
            batch=burst.batch,
            totals=burst.totals,
            compiled=compiled,
            notes=burst.notes,
            # On a single core our threads never run together, so all of the wait is accounted for.
            waited=burst.waited if len(usable_cores()) > 1 or not timer.observer.serial else 0,
            crowded=self._node.crowded(),
            gauge=speed,
            grew=max(growths),
            # An untimed step's faults cannot be told from the calls'.
            paging=0.0 if timer.before else min(1.0, faults * host.page_fault_time() / took),
            lead_in=burst.lead_in,
            cpu=burst.cpu,
            dispatch=statistics.median(burst.dispatch) if burst.dispatch else None,
            back_to_back=queued,
        )

    def _to_inspect(self, request: p.PointRequest) -> Ready:
        key = (request.series, request.size)
        if key not in self._setups.live:
            self._inspectors.clear()  # they would keep set-ups alive that have to make room
        ready, self._last = self._get(key), None
        if isinstance(ready, Command):
            raise InputError("an external program cannot be inspected")
        self._send(p.Beat("call"))
        return ready

    def _weigh(self, request: p.WeighPoint) -> Footprint:
        """An error is no `Failure`, which would end a worker that other passes still need."""

        def attempt() -> Footprint:
            ready = self._to_inspect(request)
            on_cpu = ready.placement.device == "cpu"
            return inspection.weigh(ready, Ledger(self._user_code, request.seconds, on_cpu))

        try:
            return self._with_room(attempt)
        except Exception as error:
            message = describe_failure(error).message
            return Footprint(f"the call failed under inspection: {message}")

    def _inspector(self, request: p.PointRequest) -> LineInspector:
        key, ready = (request.series, request.size), self._to_inspect(request)
        if key not in self._inspectors:
            self._inspectors[key] = LineInspector(ready, self._user_code)
        return self._inspectors[key]

    def _keep_only(self, key: Key) -> None:
        self._inspectors.clear()
        self._setups.release([each for each in self._setups.live if each != key])

    def _trace(self, request: p.TracePoint) -> p.TraceFile:
        """With one set-up alive, so that peak memory is this point's own."""
        key = (request.series, request.size)
        self._keep_only(key)
        ready = self._get(key)
        if isinstance(ready, Command) or ready.placement.framework is None:
            raise InputError("the call uses neither torch nor JAX")
        self._send(p.Beat("set-up"))
        return inspection.trace_kernels(ready, request)

    def _get(self, key: Key) -> Ready | Command:
        known = key in self._setups.live
        ready = self._setups.get(key)
        if not known:
            self._peaks = host.HighWater(), host.HighWater()
            facts, modules = placement.facts(), self._modules.new()
            if modules or facts != self._facts:
                self._facts = facts
                self._send(p.Facts(facts, modules))
        return ready


def _user_code(packages: list[str]) -> UserCode:
    included = [PRESETS]
    for name in packages:
        if not (paths := package_paths(name)):
            raise InputError(f"--include {name}: the study's Python has no such package")
        included += paths
    return UserCode(included)


def _memory(ready: Ready) -> tuple[int, int]:
    return host.held(), ready.placement.memory_in_use()
