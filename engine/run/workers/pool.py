"""Keeps the right worker alive: one for each replicate and environment, anew after a failure."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import TypeVar

from ...probe.worker.channel import ProtocolError
from ...probe.worker.protocol import Failure, Load, Loaded, Reply, Request
from ..control import Control
from .output import Log
from .process import Launch, WorkerProcess

Expected = TypeVar("Expected")


class WorkerPool:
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
