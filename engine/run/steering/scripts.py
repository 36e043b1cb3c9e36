"""The policy for a watched script: one run, with nothing to take turns with."""

import math
from dataclasses import dataclass

from ...probe.exits import describe_exit
from ...session.events import Session
from ...session.spec import Number
from .plan import History, Key, Round, Stop, Visit


@dataclass(frozen=True)
class ScriptRun:
    series: int
    size: Number | None
    argv: tuple[str, ...]
    label: str  # its settings; empty without --set

    @property
    def key(self) -> Key:
        return self.series, self.size


class ScriptPolicy:
    """A trial ends after `steps` steady steps. Without them the script is a job."""

    def __init__(self, session: Session, run: ScriptRun, steps: int | None) -> None:
        self._history, self._run, self._steps = History(session), run, steps

    def next_round(self, elapsed: float, reserved: float = 0.0) -> Round | Stop:
        self._history.catch_up()
        if (exited := self._history.exited) is None:
            visit = Visit(*self._run.key, math.inf, steps=self._steps)
            return Round(0, 0, (visit,), self._run.label, 0.0 if self._steps else None, 1.0)
        if exited.no_steps and not exited.failure:
            return Stop("no step was found")
        if exited.status is not None:
            return Stop(f"the script {describe_exit(exited.status)}")
        if self._steps:
            return Stop(f"ended the script after {self._steps} steady steps")
        return Stop("stopped the script")
