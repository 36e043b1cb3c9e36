"""The runners for a script: they start it as a job or a trial, and record what its hooks mark."""

import contextlib
import re
import signal
import socket
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from ...errors import InputError
from ...probe.exits import describe_exit, last_words
from ...probe.inspectors.records import FailureKind
from ...probe.worker.guardian import await_end, end_trial
from ...remedies.patch import Patch
from ...session.events import Exited, Launched, Remark
from ..control import TIME_LIMIT, GoOn, Halted
from ..isolation.trial import Command, Trial
from ..janitor import Janitor
from ..node.sampler import PERIOD
from ..scheduler import thinning
from ..source import RunTools
from ..steering.plan import Key, Round, Visit
from ..steering.scripts import ScriptRun
from ..workers.output import LINES_PER_SECOND, Log
from .cutter import StepRule
from .folder import MarkFolder, MarkReader
from .nodes import OtherNodes
from .script import Job, Script, Starter
from .signals import IGNORED
from .stacks import Vigil
from .weighing import FAILED, Weighing

POLL = 0.05
# On a node whose cores are full, all of costtui's CPU time is the job's loss. So a job that has run
# for this many seconds is read only after some naps, between which only its end is looked for.
UNHURRIED, NAPS, NAP = 5.0, 4, 0.2
# Seconds that a trial has to finish its step. It is longer in place, where it may be saving a file.
HALTING, HALTING_IN_PLACE = 3.0, 60.0
CATCHING_UP = 5.0  # seconds of reading the marks of a job that goes on making them
_OUT_OF_MEMORY = re.compile(
    r"out of memory|OutOfMemoryError|can't allocate memory|RESOURCE_EXHAUSTED|\bMemoryError", re.I
)
_EXCEPTION = re.compile(r"^(?:\[rank\d+\]: )?([\w.]*(?:Error|Exception)\b.*)$", re.MULTILINE)


Looking = Literal["plain", "careful", "survey", "samples"]
Function = tuple[int, str, str] | None  # that of --step, as the hooks take it


@dataclass(frozen=True)
class Enclosed:
    """A fresh trial, and the command as it is to run there."""

    trial: Trial
    command: Command
    function: Function
    hooks: Mapping[str, object] = field(default_factory=dict)  # further ones
    source: Callable[[str], Path] = Path  # where costtui can read the text of one of its files


Enclose = Callable[[Command], Enclosed]


@dataclass(frozen=True)
class Watching:
    """What all runs of the script have in common."""

    runs: Sequence[ScriptRun]
    named: str | None  # --step, as it was typed
    starter: Starter
    janitor: Janitor
    log: Log
    looks: Looking | None = None  # at its results, as one side of several
    patch: Patch = field(default_factory=Patch)

    def source(self, file: str) -> Path:
        """Where the text can be read that the script runs in place of this file's."""
        return self.patch.copy_of(file, lambda: self.janitor.folder("costtui-"))

    @property
    def compares(self) -> bool:
        return self.looks is not None

    def hooks(
        self,
        folder: MarkFolder,
        function: Function,
        piped: bool,
        trial: bool = False,
        turns: bool = False,
    ) -> dict[str, object]:
        own = {"folder": str(folder.path), "step": function, "piped": piped, "turns": turns}
        return {"watch": own | {"looks": self.looks, "trial": trial}, **self.patch.hooks}


@dataclass(frozen=True)
class Ending:
    status: int | None  # None if costtui ended the script, or left it running
    left_running: bool = False
    halt: Halted | None = None  # ends the whole run. The script's status is then no failure


@dataclass
class Launch:
    """One run of the script."""

    run: int
    key: Key
    script: Script
    marks: MarkReader
    kill: contextlib.ExitStack  # closing it kills a trial, once
    began: float
    rested: float = 0.0  # seconds between its turns


class ScriptRunner(ABC):
    """A visit is one run of the script, from its launch until the watching is over."""

    def __init__(self, tools: RunTools, watching: Watching) -> None:
        self._recorder, self._sampler, self._watching = tools.recorder, tools.sampler, watching
        self._argv = {run.key: run.argv for run in watching.runs}
        self._source: Callable[[str], Path] = watching.source
        self._weighings: dict[Key, Weighing] = {}

    def start(self, visit: Visit, process: int) -> None:  # noqa: B027
        """Its visit starts it."""

    def close(self) -> None:  # noqa: B027
        """Nothing of ours outlasts a visit."""

    def carry_out(self, visits: Sequence[Visit], round_: Round, go_on: GoOn) -> None:
        for visit in visits:
            with contextlib.ExitStack() as stack:
                launch, halt = self._open(visit, round_.process, stack), None
                try:
                    self._follow(launch.script, launch.marks, round_.doing, go_on)
                except Halted as halted:
                    halt = halted
                exited, ending = self._conclude(launch)
                self._recorder.record(exited)
                if halt := ending.halt or halt:
                    raise halt

    @abstractmethod
    def _launch(
        self,
        argv: tuple[str, ...],
        stack: contextlib.ExitStack,
        kill: contextlib.ExitStack,
        turns: bool,
    ) -> tuple[Script, MarkFolder]: ...

    @abstractmethod
    def _end(self, launch: Launch) -> Ending:
        """The watching is over, and the script may still be running."""

    def _open(
        self,
        visit: Visit,
        run: int,
        stack: contextlib.ExitStack,
        replicate: int | None = None,
        rule: StepRule | None = None,
    ) -> Launch:
        """With a `replicate`, it takes turns."""
        argv, began, kill = self._argv[visit.key], time.monotonic_ns(), contextlib.ExitStack()
        recorder, turns = self._recorder, replicate is not None
        script, folder = self._launch(argv, stack, kill, turns)
        recorder.record(
            Launched(run=run, series=visit.series, size=visit.size, argv=argv, replicate=replicate)
        )
        weighing = Weighing(recorder, run, visit.key, self._weighings, self._watching.compares)
        given = self._watching.named, visit.steps, weighing, turns, rule, self._source
        marks = MarkReader(run, began, folder, recorder, *given)
        return Launch(run, visit.key, script, marks, kill, began / 1e9)

    def _conclude(self, launch: Launch) -> tuple[Exited, Ending]:
        script, marks = launch.script, launch.marks
        seconds = time.monotonic() - launch.began - launch.rested
        ending = self._end(launch)
        deadline = time.monotonic() + CATCHING_UP
        while marks.read() and (script.status is not None or time.monotonic() < deadline):
            pass
        for process in marks.processes:
            process.finish()
        marks.check_hooks()
        if marks.weighing.following and ending.status and not ending.halt:
            ending = Ending(None)  # its steps were all made
            marks.weighing.refuse(FAILED)
        failed = bool(ending.status) and not ending.halt
        tail = "" if ending.left_running else _last_words(script, marks)
        tail = self._watching.log.secrets.mask(tail)
        exited = Exited(
            run=launch.run,
            seconds=seconds,
            status=ending.status,
            left_running=ending.left_running,
            failure=_failure(ending.status, tail) if ending.status and failed else None,
            detail=last_words(tail)[1] if failed else "",
            no_steps=None if marks.steps else marks.why_no_steps(failed),
        )
        return exited, ending

    def _is_calm(self, marks: MarkReader) -> bool:
        """It is asked after each reading, whether the next can wait."""
        return marks.is_settled

    def _follow(self, script: Script, marks: MarkReader, label: str, go_on: GoOn) -> None:
        since = time.monotonic()
        while script.status is None and not marks.has_enough:
            if not go_on(f"{label}: {marks.doing}" if label else marks.doing, marks.done):
                raise Halted("complete", TIME_LIMIT)
            rarer = thinning(self._recorder.now())
            self._sampler.period = PERIOD * rarer
            self._watching.log.rate = LINES_PER_SECOND / rarer
            began = time.monotonic()
            if marks.read() and time.monotonic() > began + POLL:
                continue  # it is behind
            marks.check_hooks()
            if not (self._is_calm(marks) and began > since + UNHURRIED):
                time.sleep(POLL)
                continue
            self._sampler.period = max(self._sampler.period, NAPS * NAP)
            for _ in range(NAPS):
                time.sleep(NAP * (script.status is None))


class JobRunner(ScriptRunner):
    """It never ends the script."""

    def __init__(
        self, tools: RunTools, watching: Watching, job: Job, function: Function, nodes: Path | None
    ) -> None:
        """`nodes` is the folder of the other nodes' sessions."""
        super().__init__(tools, watching)
        self._job, self._function, self._asked = job, function, tools.control.inspect
        self._others = OtherNodes(nodes, tools.recorder) if nodes else None
        self._vigil: Vigil | None = None

    def _is_calm(self, marks: MarkReader) -> bool:
        self._vigil = vigil = self._vigil or Vigil(marks, self._recorder.record)
        if self._asked.is_set():
            self._asked.clear()
            vigil.ask()
            for process in marks.members:
                process.inspect()
            if self._others:
                self._others.inspect()
        vigil.look()
        if self._others:
            self._others.read()
        return marks.is_settled and not vigil.is_busy

    def _launch(
        self,
        argv: tuple[str, ...],
        stack: contextlib.ExitStack,
        kill: contextlib.ExitStack,
        turns: bool,
    ) -> tuple[Script, MarkFolder]:
        watching = self._watching
        try:
            folder = MarkFolder(watching.janitor.folder("costtui-"))
        except (InputError, OSError) as error:
            self._job.start(watching.starter, argv, watching.patch.hooks, watching.log)
            raise Halted("stopped", f"the script ran unwatched: {error}") from None
        stack.callback(folder.close)
        hooks = watching.hooks(folder, self._function, piped=False)
        return self._job.start(watching.starter, argv, hooks, watching.log), folder

    def _end(self, launch: Launch) -> Ending:
        script = launch.script
        if self._others:
            self._others.finish(ended=script.status is not None)
        if (status := script.status) is None:
            text = f"The script went on unwatched, as process {script.pid}."
            self._recorder.record(Remark(text=text))
            return Ending(None, left_running=True)
        signalled = Halted("interrupted", f"the script {describe_exit(status)}")
        halt = signalled if self._job.was_interrupted else None
        return Ending(None if self._job.stopped else status, halt=halt)


class TrialRunner(ScriptRunner):
    """It ends the script, and all that it started."""

    def __init__(self, tools: RunTools, watching: Watching, enclose: Enclose) -> None:
        super().__init__(tools, watching)
        self._enclose, self._in_place = enclose, tools.recorder.session.spec.options.in_place

    def _launch(
        self,
        argv: tuple[str, ...],
        stack: contextlib.ExitStack,
        kill: contextlib.ExitStack,
        turns: bool,
    ) -> tuple[Script, MarkFolder]:
        watching, starter = self._watching, self._watching.starter
        own = self._enclose(starter.command(argv))
        trial, command, self._source = own.trial, own.command, own.source
        stack.callback(trial.close)
        folder = stack.enter_context(contextlib.closing(MarkFolder(trial.shared)))
        _, lifeline = map(stack.enter_context, socket.socketpair())
        if turns:  # JAX would take most of the GPU, and leave no room for another trial
            command = replace(
                command, env={"XLA_PYTHON_CLIENT_PREALLOCATE": "false", **command.env}
            )
        hooks = watching.hooks(
            folder, own.function, piped=not starter.terminal, trial=True, turns=turns
        )
        command = trial.enclose(command, {**own.hooks, **hooks}, lifeline.fileno())
        script = starter.start(command, IGNORED, watching.log, piped=True)
        stack.enter_context(kill).callback(lambda: await_end(end_trial(script.leader)))
        return script, folder

    def _end(self, launch: Launch) -> Ending:
        """Its hooks halt it after a step. Once one rank has halted, the others may wait for it in
        a collective, so only a trial that writes in place waits for them all."""
        script, marks = launch.script, launch.marks
        status = script.status
        stepping = {each: each.anchor[0] for each in marks.processes if each.anchor}
        if stepping and status is None:
            furthest = max(stepping, key=lambda each: each.blocks.count)
            marks.folder.ask_to_halt(stepping[furthest])
            deadline = time.monotonic() + (HALTING_IN_PLACE if self._in_place else HALTING)
            enough = all if self._in_place else any
            while script.status is None and time.monotonic() < deadline:
                marks.read()
                if enough(each.halted or each.resting is not None for each in stepping):
                    break
                time.sleep(POLL / 5)
        launch.kill.close()
        return Ending(status)


def _last_words(script: Script, marks: MarkReader) -> str:
    """The end of its errors, or else of its output. Of a plain job, costtui sees neither, but its
    hooks tell of an exception."""
    tails = [output.finish() for output in reversed(script.outputs)]
    tails += [each.raised for each in marks.processes if each.raised]
    return next((each for each in tails if each.strip()), "")


def _failure(status: int, tail: str) -> tuple[FailureKind, str]:
    """torchrun's own exception follows its rank's, and says less."""
    errors = [each[:300] for each in _EXCEPTION.findall(tail) if "ChildFailedError" not in each]
    lines = [line.strip()[:300] for line in tail.splitlines() if line.strip()]
    if memory := [each for each in (*errors[-1:], *lines[-3:]) if _OUT_OF_MEMORY.search(each)]:
        return "memory", f"out of memory: {memory[0]}"
    if status == -signal.SIGKILL:
        return "crash", "the script was killed by SIGKILL, as when the node runs out of memory"
    last = "".join(f": {each}" for each in (errors or lines)[-1:])
    return "error" if status > 0 else "crash", f"the script {describe_exit(status)}{last}"
