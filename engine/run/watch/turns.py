"""The runner for trials that take turns. One makes a few steps while the others are stopped."""

import contextlib
import math
import os
import re
import signal
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import psutil
from msgspec.structs import replace

from ...probe.inspectors import host
from ...probe.watch.marks import OTHER, Grant
from ...probe.worker.guardian import groups_to_rest
from ...session.events import Exited, ProcessSeen, Started
from ...session.node import Gpu, gpu_with_uuid
from ...session.steps import WARM_UP
from ..control import HUNG, HUNG_SECONDS, TIME_LIMIT, GoOn, Halted
from ..node.room import why_no_room
from ..node.sampler import Sampler
from ..recorder import Recorder
from ..source import RunTools
from ..steering.plan import Key, Round, Visit
from .cutter import StepRule
from .process import WatchedProcess
from .runner import Enclose, Launch, TrialRunner, Watching

SPANS = 6  # in a grant, while it is not known what a step is
FREE = Grant(OTHER, None, sys.maxsize)
LISTENING = 0.2  # seconds
# Seconds after which a rank at rest makes one more step, since the others may be waiting for it.
STUCK = 10.0
RESCAN = 1.0  # seconds for which a list of process groups is trusted
MOST_ALIVE = 8
_TAKEN = re.compile(r"address already in use|EADDRINUSE|busy or unavailable", re.IGNORECASE)


@dataclass
class _Player:
    """A launch that takes turns."""

    launch: Launch
    stack: contextlib.ExitStack
    beside_others: bool = False  # at some time
    groups: set[int] = field(default_factory=set)
    scanned: float = 0.0
    resting_since: float | None = None
    hung: str | None = None

    @property
    def members(self) -> list[WatchedProcess]:
        """Any other process goes on freely during their turn."""
        return self.launch.marks.members

    @property
    def is_over(self) -> bool:
        return self.launch.script.status is not None or bool(self.launch.marks.fault or self.hung)

    def stop(self) -> None:
        self._signal(signal.SIGSTOP)
        if time.monotonic() > self.scanned + RESCAN:
            script = self.launch.script
            self.groups = groups_to_rest(script.leader, script.pid)
            self.scanned = time.monotonic()
            self._signal(signal.SIGSTOP)
        self.resting_since = time.monotonic()

    def go_on(self) -> None:
        if self.resting_since is not None:
            self.launch.rested += time.monotonic() - self.resting_since
            self.resting_since = None
            self._signal(signal.SIGCONT)

    def _signal(self, number: int) -> None:
        for group in [*self.groups]:
            try:
                os.killpg(group, number)
            except OSError:
                self.groups.discard(group)

    def peak_memory(self) -> int:
        """On the CPU, the peak of each process that makes steps, and what its helpers now add."""
        marks = self.launch.marks.processes
        if any(each.seen and each.seen.device != "cpu" for each in marks):
            return max(each.reserved or each.blocks.peak_memory for each in marks)
        total, stepping = 0, {each.pid for each in marks if each.blocks.made}
        for one in self.processes():
            with contextlib.suppress(psutil.Error):
                if one.pid in stepping:
                    total += host.peak(one.pid)
                elif one.ppid() in stepping:
                    total += one.memory_full_info().uss
        return total

    def processes(self) -> list[psutil.Process]:
        with contextlib.suppress(psutil.Error):
            leader = psutil.Process(self.launch.script.leader)
            return [leader, *leader.children(recursive=True)]
        return []


class Table:
    """The trials that are alive together, of all sides."""

    def __init__(self, recorder: Recorder, sampler: Sampler) -> None:
        self._sampler, self.room = sampler, host.room()
        started = next(each for each in recorder.session.events if isinstance(each, Started))
        self._node, self.gpus = started.node, set[Gpu | None]()
        self.players: list[_Player] = []

    def notice(self, seen: ProcessSeen) -> None:
        if seen.device.startswith("cuda"):
            self.gpus.add(gpu_with_uuid(self._node.gpus, seen.gpu_uuid))

    def why_no_room(self, growth: float = 1.0) -> str | None:
        """For one more, which may need so many times the memory of the largest that is alive."""
        if not self.players:
            return None
        if len(self.players) >= MOST_ALIVE:
            return f"no more than {MOST_ALIVE} are kept alive"
        held = [sum(host.peak(one.pid) for one in each.processes()) for each in self.players]
        share = growth if self.gpus else growth * max(held) / (sum(held) or 1)
        return why_no_room(self._sampler, self.gpus, sum(held), share)


class TurnRunner(TrialRunner):
    """A trial lives from the visit that starts it to the one that ends it."""

    def __init__(
        self,
        tools: RunTools,
        watching: Watching,
        enclose: Enclose,
        table: Table,
        warmed: Callable[[Launch, list[int]], None] = lambda launch, pids: None,
    ) -> None:
        """`warmed` is given each trial and its processes, once it has made its first steps."""
        super().__init__(tools, watching, enclose)
        self._table, self._warmed, self._check = table, warmed, tools.control.check
        self._players: dict[Key, _Player] = {}
        self.rules: dict[int, StepRule] = {}  # by series, from its earlier trials
        self._runs = 0
        self.first = ""  # code that its process runs before each turn
        self.patience = math.inf, math.inf  # seconds for a start and for a turn
        self.peak_memory: int | None = None  # of its trials, on their device

    def launch_of(self, key: Key) -> Launch | None:
        return player.launch if (player := self._players.get(key)) else None

    def processes_of(self, key: Key) -> list[psutil.Process]:
        return player.processes() if (player := self._players.get(key)) else []

    def start(self, visit: Visit, process: int) -> None:
        """As far as its first rest. Two trials' threads would spin in each other's way."""
        self._begin(visit, process)
        self._play(self._players[visit.key], lambda process: None, self._checks, "starting")

    def first_steps(self, visit: Visit) -> None:
        self._begin(visit, 0)
        self._warm_up(visit, self._checks)

    def _checks(self, doing: str | None = None, done: float = 0.0) -> bool:
        self._check()
        return True

    def carry_out(self, visits: Sequence[Visit], round_: Round, go_on: GoOn) -> None:
        for visit in visits:
            if visit.act == "start":
                if not round_.sets_up:
                    self._begin(visit, round_.process)
                self._warm_up(visit, go_on)
            if not (player := self._players.get(visit.key)):
                continue
            if visit.act == "turn":
                self._turn(player, visit, round_, go_on)
            elif visit.act == "inspect":
                self._inspect(player, round_, go_on)
            if visit.act in ("inspect", "end") or player.is_over:
                self._finish(visit.key)

    def close(self) -> None:
        for key in [*self._players]:
            self._finish(key)

    def _begin(self, visit: Visit, process: int) -> None:
        with contextlib.ExitStack() as stack:
            launch = self._open(visit, self._runs, stack, process, self.rules.get(visit.series))
            player = self._players[visit.key] = _Player(launch, stack.pop_all())
        self._runs, launch.marks.weighing.room = self._runs + 1, self._table.room
        self._table.players.append(player)
        for each in self._table.players:
            each.beside_others |= len(self._table.players) > 1

    def _warm_up(self, visit: Visit, go_on: GoOn) -> None:
        """Until every rank has made the same number of steps, which do not count."""
        player = self._players[visit.key]
        least, known = WARM_UP + visit.lead, visit.series in self.rules

        def next_grant(process: WatchedProcess) -> Grant | None:
            if not process.anchor:
                return Grant(OTHER, None, SPANS)
            if not known and process.awaits_training():
                return Grant(*process.anchor, SPANS)
            left = max(least, *(each.blocks.made for each in player.members)) - process.blocks.made
            return Grant(*process.anchor, left) if left > 0 else None

        self._play(player, next_grant, go_on, "starting")
        player.launch.marks.read()
        for process in player.launch.marks.processes:
            if process.seen:
                self._table.notice(process.seen)
        if any(each.blocks.made for each in player.launch.marks.processes):
            self._warmed(player.launch, [each.pid for each in player.processes()])

    def _turn(self, player: _Player, visit: Visit, round_: Round, go_on: GoOn) -> None:
        given = set[WatchedProcess]()

        def next_grant(process: WatchedProcess) -> Grant | None:
            if not process.anchor:
                return Grant(OTHER, None, SPANS)
            if process in given:
                left = process.resting
                return Grant(*process.anchor, left, round_.index) if left else None
            given.add(process)
            passes, compares = visit.lead + (visit.steps or 1), self._watching.compares
            return Grant(*process.anchor, passes, round_.index, visit.lead, compares, self.first)

        # A window makes its turn longer, which neither another rank nor another side would match.
        player.launch.marks.holds_inspections = self._watching.compares or len(player.members) > 1
        began, timeout = time.monotonic(), self._recorder.session.spec.options.timeout
        usual = max(each.blocks.usual or 0 for each in player.launch.marks.processes) / 1e9

        def in_time(doing: str | None = None, done: float = 0.0) -> bool:
            """Otherwise the turns that it made before it hung would pass a gate."""
            waited, goes_on = time.monotonic() - began, go_on(doing, done)
            long = waited > max(HUNG_SECONDS, HUNG * usual * (visit.lead + (visit.steps or 1)))
            if waited > (timeout or math.inf) or (long and not goes_on):
                limit = "--timeout" if goes_on else "--max-time"
                player.hung = f"a turn had run for {waited:.0f} s when its time was up ({limit})"
            return goes_on

        self._play(player, next_grant, in_time, None)

    def _play(
        self,
        player: _Player,
        next_grant: Callable[[WatchedProcess], Grant | None],
        go_on: GoOn,
        doing: str | None,
    ) -> None:
        """Until its members are all at rest, with nothing more to be granted."""
        marks, moved = player.launch.marks, time.monotonic()
        began, patience = moved, self.patience[doing is None]
        if not go_on():
            raise Halted("complete", TIME_LIMIT)
        while not player.is_over:
            members, stuck = player.members, time.monotonic() > moved + STUCK
            for process in (each for each in marks.processes if each.resting is not None):
                grant = next_grant(process) if process in members else FREE
                if grant := grant or (
                    Grant(*process.anchor, 1) if stuck and process.anchor else None
                ):
                    player.go_on()
                    marks.grant(process, grant)
                    moved = time.monotonic()
            if members and all(each.resting is not None for each in members):
                break
            player.go_on()
            if not marks.folder.listen(LISTENING):
                marks.check_hooks()
                if time.monotonic() > began + patience:
                    player.hung = f"it made too few steps in {patience:.0f} s, and was ended"
                if not go_on(doing and f"{doing}: {marks.doing}"):
                    raise Halted("complete", TIME_LIMIT)
            elif not doing and len(members) == 1:
                player.stop()  # before the marks are read, so that a loader does not get ahead
            while marks.read():
                pass
        player.stop()

    def _inspect(self, player: _Player, round_: Round, go_on: GoOn) -> None:
        """It goes on by itself, and its steps no longer count."""
        marks = player.launch.marks
        marks.holds_inspections = False
        for process in marks.processes:
            process.blocks.close()
            process.add([])
        if not marks.has_enough:
            player.go_on()
            marks.frees = FREE
            marks.read()
            self._follow(player.launch.script, marks, round_.doing, go_on)

    def _finish(self, key: Key) -> None:
        player = self._players.pop(key)
        self.peak_memory = max(self.peak_memory or 0, player.peak_memory()) or None
        with player.stack:
            exited = self._conclude(player.launch)[0]
        self._table.players.remove(player)
        for process in player.launch.marks.processes:
            if process.rule and process.blocks.made:
                self.rules[key[0]] = process.rule
        if player.beside_others and _may_lack_room(exited):
            exited = Exited(run=exited.run, seconds=exited.seconds, status=None, crowded=True)
        elif player.hung and self._watching.compares:
            exited = replace(exited, failure=("timeout", player.hung))
        self._recorder.record(exited)


def _may_lack_room(exited: Exited) -> bool:
    if not exited.failure:
        return False
    killed = exited.status == -signal.SIGKILL
    return killed or exited.failure[0] == "memory" or bool(_TAKEN.search(exited.detail))
