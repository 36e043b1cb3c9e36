"""Worker processes: one under its time limits, and the pool that keeps the right one alive."""

import contextlib
import os
import re
import select
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

from ...errors import InputError
from ...probe.exits import describe_exit, last_words
from ...probe.inspectors import host
from ...probe.worker.channel import Channel, ProtocolError, to_worker
from ...probe.worker.guardian import await_end, end_family
from ...probe.worker.protocol import (
    Beat,
    Failure,
    Load,
    Loaded,
    Notice,
    Phase,
    Reply,
    Request,
    Requests,
)
from ..control import Control
from ..isolation.trial import Command, Trial
from ..janitor import MAX_SOCKET_FOLDER
from .output import Log, Output

POLL = 0.05
BEAT_SLACK = 0.3  # the worker reports in every 0.2 s, between calls
# Slurm ends a job by signalling all its processes. If ours comes this soon, the point did not fail.
SIGNAL_GRACE = 0.5


Expected = TypeVar("Expected")


@dataclass(frozen=True)
class Launch:
    python: str
    timeout: float
    env: dict[str, str] = field(default_factory=dict)
    folder: str | None = None
    ranks: int | None = None
    launcher: Sequence[str] | None = None
    trial: Trial | None = None  # as either side of `ab` is
    hooks: dict[str, object] = field(default_factory=dict)  # that a trial's processes get

    def temporary_folder(self) -> tempfile.TemporaryDirectory[str]:
        """One that both the worker and costtui can write."""
        short = len(tempfile.gettempdir()) <= MAX_SOCKET_FOLDER
        parent = self.trial.shared if self.trial else None if short else "/tmp"
        return tempfile.TemporaryDirectory(
            prefix="costtui-", dir=parent, ignore_cleanup_errors=True
        )


class WorkerProcess:
    """A crash or a hang comes back as a `Failure`, like any other failure."""

    def __init__(self, launch: Launch, log: Log, check: Callable[[], None]) -> None:
        self._launch, self._check = launch, check
        self._temporary = launch.temporary_folder()
        self.scratch = Path(self._temporary.name)
        self._sockets = [self._listen("channel"), self._listen("lifeline")]
        self._channel: Channel[Requests, Reply] | None = None
        self._phase: Phase = "import"
        self._suspended = False
        argv, env = self._command()
        command = Command(argv, launch.folder, env)
        command = launch.trial.enclose(command, launch.hooks) if launch.trial else command
        try:
            self._process = subprocess.Popen(
                command.argv,
                cwd=command.folder,
                env=command.env,
                pass_fds=command.descriptors,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,  # out of reach of the terminal's signals
            )
        except OSError as error:
            self._release()
            raise InputError(f"cannot start {error.filename}: {error.strerror}") from None
        assert self._process.stdout
        self._output = Output(self._process.stdout, log)

    def _listen(self, name: str) -> socket.socket:
        """A lifeline is never accepted: a waiting connection breaks when its listener closes."""
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(str(self.scratch / name))
        listener.listen(128)
        return listener

    def _command(self) -> tuple[list[str], dict[str, str]]:
        launch = self._launch
        package = Path(sys.modules["costtui"].__path__[0])
        boot = [
            str(package / "engine/probe/worker/boot.py"),
            str(package),
            str(self.scratch / "channel"),
        ]
        # JAX would take 75% of the GPU, and leave no room for the worker that traces.
        env = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", **os.environ}
        env |= launch.env
        if not launch.ranks:
            return [launch.python, "-u", *boot], env
        env["COSTTUI_LAUNCHED"] = "1"
        if launch.launcher:
            return [*launch.launcher, *boot], env
        # All on this node, so they meet through a file and listen on loopback alone.
        loopback = socket.if_indextoname(1)
        env = {"GLOO_SOCKET_IFNAME": loopback, "NCCL_SOCKET_IFNAME": loopback, **env}
        env["TORCH_DISABLE_SHARE_RDZV_TCP_STORE"] = "1"
        torchrun = [
            *(launch.python, "-m", "torch.distributed.run", f"--nproc-per-node={launch.ranks}"),
            *("--rdzv-backend=c10d", "--rdzv-conf=store_type=file", "--local-addr=127.0.0.1"),
            f"--rdzv-endpoint={self.scratch / 'rendezvous'}",
            f"--log-dir={self.scratch / 'logs'}",
        ]
        return [*torchrun, *boot], env

    def ask(self, requests: Sequence[Request]) -> Iterator[Reply]:
        """Every reply up to the last request's answer, or up to a failure."""
        answers = len(requests)
        if self._suspended:
            self._process.send_signal(signal.SIGCONT)
            self._suspended = False
        try:
            channel = self._channel = self._channel or self._accept()
            channel.send(Requests(list(requests)))
            while answers:
                message = self._receive(channel)
                if isinstance(message, Beat):
                    self._phase = message.phase
                    continue
                if not isinstance(message, Notice):
                    answers = 0 if isinstance(message, Failure) else answers - 1
                    self._phase = "call"
                yield self._with_other_ranks(message)
        except TimeoutError:
            yield self._hung()
        except (EOFError, ConnectionError):
            yield self._died()

    def _limit(self) -> float:
        """Loading a framework or a model rightly takes longer than any one call."""
        timeout = self._launch.timeout
        return {
            "import": max(5 * timeout, 120),
            "set-up": max(5 * timeout, 15),
            "call": timeout,
            "program": timeout + 10,  # the worker ends the program itself, and keeps its output
        }[self._phase]

    def _polls(self) -> Iterator[None]:
        deadline = time.monotonic() + self._limit() + BEAT_SLACK
        while True:
            self._check()
            yield
            if self._process.poll() is not None:  # a child of it may still hold the socket open
                yield
                raise EOFError
            if time.monotonic() > deadline:
                yield  # we may have been the one asleep, as after ctrl+z
                raise TimeoutError

    def _accept(self) -> Channel[Requests, Reply]:
        poll = select.poll()
        poll.register(self._sockets[0], select.POLLIN)
        next(True for _ in self._polls() if poll.poll(POLL * 1000))
        return to_worker(self._sockets[0].accept()[0])

    def _receive(self, channel: Channel[Requests, Reply]) -> Reply:
        return next(message for _ in self._polls() if (message := channel.receive(POLL)))

    def _hung(self) -> Failure:
        what = {"import": "loading the study", "set-up": "the set-up"}.get(self._phase, "a call")
        message = f"{what} ran past the limit of {self._limit():g} s (--timeout)"
        return Failure("timeout", message, last_words(self.close())[1])

    def _died(self) -> Failure:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(timeout=5)
        output, status = self.close(), self._process.returncode
        if status == -signal.SIGTERM or self._launch.ranks:
            time.sleep(SIGNAL_GRACE)
            self._check()
        ending, detail = last_words(output)
        if self._launch.ranks:
            return Failure("crash", _rank_failure(output) or f"a rank died{ending}", detail)
        if status == -signal.SIGKILL:
            message = "the worker was killed (SIGKILL), which usually means out of memory"
            return Failure("memory", message, detail)
        # faulthandler has printed the Python stack, innermost first.
        stack = output.partition("Stack (most recent call first):")[2]
        frames = re.findall(r'File "(.+)", line (\d+)', stack)
        own = [(Path(file), line) for file, line in frames if "/lib/python" not in file]
        if own and status < 0:
            ending = f" at {own[0][0].name}:{own[0][1]}"
        return Failure("crash", f"the worker {describe_exit(status)}{ending}", detail)

    def _with_other_ranks(self, message: Reply) -> Reply:
        """The first rank often fails only because another has: that one's error is the cause."""
        if self._launch.ranks and isinstance(message, Failure) and message.kind != "skipped":
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(timeout=1)
            if cause := _rank_failure(self.close()):
                return replace(message, message=cause)
        return message

    @property
    def pid(self) -> int | None:
        """None under a launcher, where the process that was started is not the worker."""
        return None if self._launch.ranks else self._process.pid

    def suspend(self) -> None:
        """Until the next request. Idle thread pools spin, which would slow another worker."""
        if self.pid and not self._suspended:
            self._process.send_signal(signal.SIGSTOP)
            self._suspended = True

    def peak_host_memory(self) -> int | None:
        """Of the process that was started, which under a launcher is not the worker."""
        return host.peak(self._process.pid) or None

    def close(self) -> str:
        """End it and all that it started, and wait until their GPU memory is free."""
        if self._sockets:
            leader, own_launcher = self._process.pid, self._launch.launcher
            if self._launch.ranks and own_launcher and self._process.poll() is None:
                self._output.mute()  # it would report the end of its ranks as their failure
                doomed = end_family(leader)
            else:
                doomed = end_family(leader, at_once=[leader])
            with contextlib.suppress(OSError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._release()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(timeout=10)
            await_end(doomed)
        return self._output.finish()

    def _release(self) -> None:
        if self._channel:
            self._channel.close()
        for listener in self._sockets:
            listener.close()
        self._sockets = []
        self._temporary.cleanup()


def _rank_failure(output: str) -> str | None:
    if ours := re.search(r"^rank \d+ failed: .*", output, re.MULTILINE):
        return ours[0]
    if theirs := re.search(r"failed \(exitcode: (-?\d+)\) local_rank: (\d+)", output):
        return f"rank {theirs[2]} {describe_exit(int(theirs[1]))}"
    return None


class WorkerPool:
    """There is a worker for each replicate and environment, and a new one after a failure."""

    def __init__(self, launch: Launch, load: Load, log: Log, control: Control) -> None:
        self._launch, self._load, self._log, self._control = launch, load, log, control
        self._worker: WorkerProcess | None = None
        self._env: dict[str, str] = {}
        self._process: int | None = None  # None while the worker is still fresh
        self._series: list[object] | None = None

    def sibling(self) -> "WorkerPool":
        """Another pool for the same study."""
        pool = WorkerPool(self._launch, self._load, self._log, self._control)
        pool._series = self._series
        return pool

    def temporary_folder(self) -> AbstractContextManager[str]:
        return self._launch.temporary_folder()

    def peak_host_memory(self) -> int | None:
        """The most that the present worker has held."""
        return self._worker.peak_host_memory() if self._worker else None

    @property
    def pid(self) -> int | None:
        return self._worker.pid if self._worker else None

    def suspend(self) -> None:
        if self._worker:
            self._worker.suspend()

    def load(self) -> Loaded | Failure:
        """Start the first worker."""
        reply = self._start({})
        if isinstance(reply, Loaded) and (ranks := reply.study["ranks"]):
            self.close()  # only now is it known that the study needs a launcher
            self._launch = replace(self._launch, ranks=ranks, launcher=reply.launcher)
        return reply

    def ask(
        self, request: Request, expected: type[Expected], process: int, env: dict[str, str]
    ) -> Expected | Failure:
        """The answer alone, without the notices that come before it."""
        return _answer(self.stream([request], process, env), expected)

    def stream(
        self, requests: Sequence[Request], process: int, env: dict[str, str]
    ) -> Iterator[Reply]:
        if failure := self.ensure(process, env):
            yield failure
            return
        assert self._worker
        for message in self._worker.ask(requests):
            if isinstance(message, Failure) and message.kind != "skipped":
                self.close()  # a failed call may have broken the process, as a CUDA error does
            yield message

    def ensure(self, process: int, env: dict[str, str]) -> Failure | None:
        """Have that worker alive, with the study loaded."""
        if self._worker is None or self._env != env or self._process not in (None, process):
            reply = self._start(env)
            if isinstance(reply, Failure):
                return reply
        self._process = process
        return None

    def _start(self, env: dict[str, str]) -> Loaded | Failure:
        self.close()
        launch = replace(self._launch, env=self._launch.env | env)
        self._worker = WorkerProcess(launch, self._log, self._control.check)
        self._env, self._process = env, None
        reply = _answer(self._worker.ask([self._load]), Loaded)
        if isinstance(reply, Loaded):
            series: list[object] = [(s["case"], s["params"]) for s in reply.study["series"]]
            self._series = self._series or series
            if series == self._series:
                return reply
            message = "the study declared other cases or variants when it was loaded again"
            reply = Failure("error", message)
        self.close()
        return reply

    def close(self) -> None:
        if self._worker:
            worker, self._worker = self._worker, None
            worker.close()


def _answer(replies: Iterator[Reply], expected: type[Expected]) -> Expected | Failure:
    *_, last = replies
    if isinstance(last, (expected, Failure)):
        return last
    raise ProtocolError(f"expected {expected.__name__}, not {type(last).__name__}")
