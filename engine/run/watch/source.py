"""The events of a watched script: it is run once, or once for each setting, and its marks read."""

import contextlib
import re
import signal
import socket
import time
from collections.abc import Callable
from pathlib import Path

from ...errors import InputError
from ...probe.worker.guardian import await_end, end_trial
from ...probe.worker.programs import describe_exit, last_words
from ...probe.worker.protocol import FailureKind
from ...session.events import Declared, Exited, Launched, Noticed, Progress, Remark
from ...session.spec import Spec
from ..control import Halted
from ..isolation.trial import Trials
from ..janitor import Janitor
from ..node.sampler import PERIOD
from ..source import RunTools
from ..workers.output import LINES_PER_SECOND, Log
from .folder import MarkFolder
from .job import Job
from .process import WatchedProcess
from .request import ScriptRun, find_function, plan_runs
from .script import Script, Starter
from .signals import IGNORED

DEFAULT_STEPS = 30  # with --set
POLL = 0.05
# After this many seconds, telemetry, progress and the log thin out in proportion to the run's age.
YOUNG = 300.0
SLOWEST = 120  # times
# Seconds that a trial has to finish its step. It is longer in place, where it may be saving a file.
HALTING, HALTING_IN_PLACE = 3.0, 60.0
CATCHING_UP = 5.0  # seconds of reading the marks of a job that goes on making them
_OUT_OF_MEMORY = re.compile(
    r"out of memory|OutOfMemoryError|can't allocate memory|RESOURCE_EXHAUSTED|\bMemoryError", re.I
)
_EXCEPTION = re.compile(r"^(?:\[rank\d+\]: )?([\w.]*(?:Error|Exception)\b.*)$", re.MULTILINE)


class WatchSource:
    """A `plain` script uses costtui's own streams, and any other gets a terminal. `agreed` lets
    trials run where the kernel cannot protect the user's files."""

    file = None

    def __init__(self, spec: Spec, plain: bool = False, agreed: bool = False) -> None:
        assert spec.watch and spec.program
        self.folder = Path(spec.folder or ".")
        self._spec, self._named = spec, spec.watch.step
        self._study, self._runs = plan_runs(spec)
        self._function = find_function(self._named, self.folder) if self._named else None
        self._steps = spec.watch.steps or (DEFAULT_STEPS if spec.options.settings else None)
        self.starter = Starter(spec.folder, plain)
        self.job, self._trials = None, None
        if self._steps:
            self._trials = Trials(self.folder, spec.program.argv, spec.options.in_place, agreed)
        else:
            self.job = Job()

    def produce(self, tools: RunTools) -> str:
        self._tools, self._log = tools, Log(tools.recorder)
        tools.recorder.record(Declared(study=self._study))
        tools.keep_session()
        tools.control.start_clock()
        tools.control.limit = self._spec.options.max_time
        tools.cleanup.callback(self._settle_output)
        self._janitor = tools.cleanup.enter_context(contextlib.closing(Janitor()))
        if self._trials:
            tools.cleanup.callback(self._trials.finish, tools.recorder)
        for number, run in enumerate(self._runs):
            tools.control.check()
            with contextlib.ExitStack() as stack:
                exited = self._watch(number, run, stack)
            if exited.no_steps and not exited.failure:
                return "no step was found"
        if len(self._runs) > 1:
            return f"ran the script {len(self._runs)} times"
        if exited.status is not None:
            return f"the script {describe_exit(exited.status)}"
        if self.job:
            return "stopped the script"
        return f"ended the script after {self._steps} steady steps"

    def _settle_output(self) -> None:
        """The file of all the output stays if the session's log cannot stand for it."""
        whole, terminal = self.starter.whole, self.starter.terminal
        goes_on = terminal and terminal.in_use
        with contextlib.suppress(OSError):
            if terminal and self._log.whole and not goes_on:
                whole.unlink()
            if whole.exists():
                self._remark(f"The script's output {'goes on' if goes_on else 'is'} in {whole}.")

    def _remark(self, text: str) -> None:
        self._tools.recorder.record(Remark(text=text))

    def _start(
        self, number: int, run: ScriptRun, stack: contextlib.ExitStack
    ) -> tuple[Script, MarkFolder]:
        def hooks(folder: MarkFolder) -> dict[str, object]:
            piped = not (self.job or self.starter.terminal)
            return {"watch": {"folder": str(folder.path), "step": self._function, "piped": piped}}

        if self.job:
            try:
                folder = MarkFolder(self._janitor.folder("costtui-"))
            except (InputError, OSError) as error:
                self.job.start(self.starter, run.argv, {}, self._log)
                raise Halted("stopped", f"the script ran unwatched: {error}") from None
            stack.callback(folder.close)
            return self.job.start(self.starter, run.argv, hooks(folder), self._log), folder
        assert self._trials
        trial = self._trials.make(str(number + 1), self._janitor)
        stack.callback(trial.close)
        folder = stack.enter_context(contextlib.closing(MarkFolder(trial.shared)))
        _, lifeline = map(stack.enter_context, socket.socketpair())
        command = trial.enclose(self.starter.command(run.argv), hooks(folder), lifeline.fileno())
        script = self.starter.start(command, IGNORED, self._log, piped=True)
        stack.callback(lambda: await_end(end_trial(script.leader)))
        return script, folder

    def _watch(self, number: int, run: ScriptRun, stack: contextlib.ExitStack) -> Exited:
        record, job, launched = self._tools.recorder.record, self.job, time.monotonic_ns()
        script, folder = self._start(number, run, stack)
        record(Launched(run=number, series=run.series, size=run.size, argv=run.argv))
        processes: dict[str, WatchedProcess] = {}

        def read() -> bool:
            new = False
            for name, batch in folder.read():
                if name not in processes:
                    processes[name] = WatchedProcess(
                        number, len(processes), launched, record, self._named, self._steps
                    )
                processes[name].add(batch)
                new = True
            return new

        halt, fault, due = None, None, 0.0
        try:
            while script.status is None and not self._has_enough(processes):
                self._tools.control.check()
                if time.monotonic() >= due:
                    due = time.monotonic() + self._pace(number, processes, folder)
                    fault = fault or self._tell_of_fault(folder)
                    if fault and self._steps:
                        break  # its steps would never be counted
                if not read():
                    time.sleep(POLL)
        except Halted as halted:
            halt = halted
        seconds, status = (time.monotonic_ns() - launched) / 1e9, script.status
        if not job:
            self._end_trial(script, processes, folder, read)
        elif status is None:
            self._remark(f"The script went on unwatched, as process {script.pid}.")
        elif job.was_interrupted:
            halt = Halted("interrupted", f"the script {describe_exit(status)}")
        deadline = time.monotonic() + CATCHING_UP
        while read() and (script.status is not None or time.monotonic() < deadline):
            pass
        for process in processes.values():
            process.finish()
        fault = fault or self._tell_of_fault(folder)
        left_running, status = bool(job) and status is None, None if job and job.stopped else status
        failed = bool(status) and not (job and job.was_interrupted)
        tail = "" if left_running else _last_words(script, processes)
        found = any(process.blocks.count for process in processes.values())
        exited = Exited(
            run=number,
            seconds=seconds,
            status=status,
            left_running=left_running,
            failure=_failure(status, self._log.secrets.mask(tail)) if status and failed else None,
            detail=last_words(self._log.secrets.mask(tail))[1] if failed else "",
            no_steps=None if found else self._why_no_steps(processes, folder, fault, failed),
        )
        record(exited)
        if halt:
            raise halt
        return exited

    def _end_trial(
        self,
        script: Script,
        processes: dict[str, WatchedProcess],
        folder: MarkFolder,
        read: Callable[[], object],
    ) -> None:
        """Its hooks halt it after a step. Once one rank has halted, the others may wait for it in
        a collective, so only a trial that writes in place waits for them all."""
        stepping = [each for each in processes.values() if each.last_span]
        in_place = self._spec.options.in_place
        if stepping and script.status is None:
            folder.ask_to_halt(max(stepping, key=lambda each: each.blocks.count).last_span or 0)
            deadline = time.monotonic() + (HALTING_IN_PLACE if in_place else HALTING)
            while script.status is None and time.monotonic() < deadline:
                if read() and (all if in_place else any)(each.halted for each in stepping):
                    break
                time.sleep(POLL / 5)
        await_end(end_trial(script.leader))

    def _has_enough(self, processes: dict[str, WatchedProcess]) -> bool:
        stepping = [each for each in processes.values() if each.blocks.count]
        ranks = [each for each in stepping if each.rank is not None]
        if ranks:
            return all(each.blocks.enough for each in ranks)
        return any(each.blocks.enough for each in stepping)

    def _pace(self, number: int, processes: dict[str, WatchedProcess], folder: MarkFolder) -> float:
        """Records the progress, and gives the seconds until it is next due."""
        elapsed = self._tools.control.elapsed
        slower = min(max(1.0, elapsed / YOUNG), SLOWEST)
        self._tools.sampler.period, self._log.rate = PERIOD * slower, LINES_PER_SECOND / slower
        steps = max((each.blocks.count for each in processes.values()), default=0)
        steady = max((each.blocks.steady for each in processes.values()), default=0)
        doing = f"step {steps:,}"
        if not steps:
            loaded = " and ".join(sorted(folder.saw() & {"torch", "jax"}))
            doing = "waiting for the first step" + (f" ({loaded} is loaded)" if loaded else "")
        label = self._runs[number].label
        fraction = (number + steady / self._steps) / len(self._runs) if self._steps else None
        doing = f"{label}: {doing}" if label else doing
        self._tools.recorder.record(Progress(doing=doing, elapsed=elapsed, fraction=fraction))
        return PERIOD * slower

    def _tell_of_fault(self, folder: MarkFolder) -> str | None:
        if fault := folder.fault():
            self._tools.recorder.record(
                Noticed(
                    code="incomplete-input",
                    message=f"costtui's hooks failed and turned themselves off ({fault}). "
                    "The script was not affected, and its later steps are not counted.",
                    next_step="The steps until then stand. Please report this, with the versions.",
                )
            )
        return fault

    def _why_no_steps(
        self,
        processes: dict[str, WatchedProcess],
        folder: MarkFolder,
        fault: str | None,
        failed: bool,
    ) -> str:
        saw, naming = folder.saw(), "Name the function that is one step, with --step FILE:FUNCTION."
        loaded = " and ".join(sorted(saw & {"torch", "jax"}))
        if fault:
            return f"The hooks failed: {fault}."
        if failed:
            return "The script failed before its first step."
        if "python" not in saw:
            return (
                "No Python process loaded the hooks: the command is not Python 3.10 or newer, or "
                "it drops PYTHONPATH, as `python -I` and containers do. Install costtui beside the "
                "script, or time it whole with `costtui run -- COMMAND`."
            )
        if self._named:
            return f"Python ran, but finished no call of {self._named}. Name another function."
        if not loaded:
            return f"Python ran, but imported neither torch nor JAX. {naming}"
        batches = sum(each.batches for each in processes.values())
        read = " and read from a DataLoader" * bool(batches)
        return (
            f"Python imported {loaded}{read}, but made no optimiser update, backward pass, module "
            f"call or repeated jitted call. {naming}"
        )


def _last_words(script: Script, processes: dict[str, WatchedProcess]) -> str:
    """The end of its errors, or else of its output. Of a plain job, costtui sees neither, but its
    hooks tell of an exception."""
    tails = [output.finish() for output in reversed(script.outputs)]
    tails += [each.raised for each in processes.values() if each.raised]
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
