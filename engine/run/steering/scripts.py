"""The policy for a watched script: one run for each of its settings, one after another."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ...probe.worker.programs import describe_exit
from ...session.events import Session
from ...session.spec import Number
from .plan import History, Round, Stop, Visit


@dataclass(frozen=True)
class ScriptRun:
    series: int
    size: Number | None
    argv: tuple[str, ...]
    label: str  # its settings; empty without --set


class ScriptPolicy:
    """A trial ends after `steps` steady steps. Without them the script is a job."""

    def __init__(self, session: Session, runs: Sequence[ScriptRun], steps: int | None) -> None:
        self._history, self._runs, self._steps = History(session), runs, steps

    def next_round(self, elapsed: float, reserved: float = 0.0) -> Round | Stop:
        self._history.catch_up()
        exited, runs = self._history.exited, self._runs
        if exited is None:
            return self._round(0)
        if exited.no_steps and not exited.failure:
            return Stop("no step was found")
        if exited.run + 1 < len(runs):
            return self._round(exited.run + 1)
        if len(runs) > 1:
            return Stop(f"ran the script {len(runs)} times")
        if exited.status is not None:
            return Stop(f"the script {describe_exit(exited.status)}")
        if self._steps:
            return Stop(f"ended the script after {self._steps} steady steps")
        return Stop("stopped the script")

    def _round(self, number: int) -> Round:
        run, weight = self._runs[number], 1 / len(self._runs)
        visit = Visit(run.series, run.size, math.inf, steps=self._steps)
        fraction = number * weight if self._steps else None
        return Round(number, number, (visit,), run.label, fraction, weight)
