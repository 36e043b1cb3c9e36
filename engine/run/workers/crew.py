"""Keeps the right worker alive: one for each replicate and environment, anew after a failure."""

from collections.abc import Iterator
from dataclasses import replace

from ...measure.channel import Message
from ..control import Control
from .output import Log
from .process import Launch, WorkerProcess


class Crew:
    def __init__(self, launch: Launch, order: Message, log: Log, control: Control) -> None:
        self._launch, self._order, self._log, self._control = launch, order, log, control
        self._worker: WorkerProcess | None = None
        self._env: dict[str, str] = {}
        self._process: int | None = None  # None while the worker is still fresh
        self._series: list[object] | None = None

    def sibling(self) -> "Crew":
        """Another crew for the same study."""
        crew = Crew(self._launch, self._order, self._log, self._control)
        crew._series = self._series
        return crew

    def load(self) -> Message:
        """Start the first worker. The reply is `loaded` or `failed`."""
        reply = self._start({})
        if reply["type"] == "loaded" and (ranks := reply["study"]["ranks"]):
            self.close()  # only now is it known that the study needs a launcher
            self._launch = replace(self._launch, ranks=ranks, launcher=reply["launcher"])
        return reply

    def ask(
        self, request: Message, process: int, env: dict[str, str], answers: int = 1
    ) -> Iterator[Message]:
        if self._worker is None or self._env != env or self._process not in (None, process):
            reply = self._start(env)
            if reply["type"] == "failed":
                yield reply
                return
        assert self._worker
        self._process = process
        for message in self._worker.ask(request, answers):
            if message["type"] == "failed" and message["kind"] != "skipped":
                self.close()  # a failed call may have broken the process, as a CUDA error does
            yield message

    def _start(self, env: dict[str, str]) -> Message:
        self.close()
        launch = replace(self._launch, env=self._launch.env | env)
        self._worker = WorkerProcess(launch, self._log, self._control.check)
        self._env, self._process = env, None
        *_, reply = self._worker.ask({"op": "load", **self._order})
        if reply["type"] == "loaded":
            series: list[object] = [(s["case"], s["params"]) for s in reply["study"]["series"]]
            self._series = self._series or series
            if series == self._series:
                return reply
            message = "the study declared other cases or variants when it was loaded again"
            reply = {"type": "failed", "kind": "error", "message": message, "detail": ""}
        self.close()
        return reply

    def close(self) -> None:
        if self._worker:
            worker, self._worker = self._worker, None
            worker.close()
