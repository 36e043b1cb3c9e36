"""Decides what a step is, from the spans that a process has shown so far."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from ...probe.watch import marks
from ...session.steps import StepKind

Mark = list[Any]

ORDER: tuple[StepKind, ...] = ("forward", "jitted", "backward", "optimizer", "named")
ENOUGH_CALLS = 4  # of one module or jitted function, with no backward pass, to be a loop
# Then a loop of calls must also have gone on this long, since a set-up has short loops too.
ENOUGH_SPANS, ENOUGH_TIME = 64, 2 * 10**9
PATIENCE = 4096  # spans, after which an optimiser that has made no update is passed over
OUTWEIGHS = 4  # how much more work another jitted function must have done to become the main one


@dataclass(frozen=True)
class StepRule:
    kind: StepKind
    function: int | None = None  # the main jitted one


class StepChooser:
    """Its choice can only move up `ORDER`, as when training follows a first evaluation."""

    def __init__(self, named: bool) -> None:
        self.rule: StepRule | None = StepRule("named") if named else None
        self.has_optimizer = False
        self.weights: dict[int, int] = {}  # of jitted functions
        self._kinds: Counter[int] = Counter()
        self._jitted: Counter[int] = Counter()
        self._first: int | None = None

    @property
    def settled(self) -> bool:
        return self.rule is not None and self.rule.kind in ("optimizer", "named")

    def see(self, mark: Mark) -> bool:
        """Takes the start of a span, and says whether the choice has changed."""
        kind, time = mark[:2]
        self._kinds[kind] += 1
        self._first = time if self._first is None else self._first
        if kind == marks.JITTED:
            self._jitted[mark[2]] += 1
        spans = self._kinds.total()
        if kind == marks.OPTIMIZER:
            return self._choose(StepRule("optimizer"))
        if self.has_optimizer and spans < PATIENCE:
            return False
        if kind == marks.BACKWARD and self._kinds[kind] > 1:
            return self._choose(StepRule("backward"))
        if spans < ENOUGH_SPANS and time - self._first < ENOUGH_TIME:
            return False
        if kind == marks.JITTED and self._jitted[mark[2]] >= ENOUGH_CALLS:
            return self._choose_function(mark[2])
        looping = kind == marks.FORWARD and self._kinds[kind] >= ENOUGH_CALLS
        return looping and self._choose(StepRule("forward"))

    def finish(self) -> bool:
        """The process has ended, so whatever it showed has to do."""
        if self._kinds[marks.BACKWARD] and not self.rule:
            return self._choose(StepRule("backward"))
        if not self.rule and (main := self._main(2)) is not None:
            return self._choose(StepRule("jitted", main))
        return bool(self._kinds[marks.FORWARD]) and self._choose(StepRule("forward"))

    def _choose(self, rule: StepRule) -> bool:
        if self.rule and ORDER.index(rule.kind) <= ORDER.index(self.rule.kind):
            return False
        self.rule = rule
        return True

    def _work(self, function: int) -> int:
        return self._jitted[function] * (1 + self.weights.get(function, 0))

    def _main(self, calls: int) -> int | None:
        """A training step gives back the parameters, so it moves the most bytes."""
        repeated = (key for key, count in self._jitted.items() if count >= calls)
        return max(repeated, key=self._work, default=None)

    def _choose_function(self, called: int) -> bool:
        main = self.rule.function if self.rule else None
        if main is None:
            return self._choose(StepRule("jitted", self._main(2)))
        heavier = self.weights.get(called, 0) > self.weights.get(main, 0)
        if heavier and self._work(called) > OUTWEIGHS * self._work(main):
            self.rule = StepRule("jitted", called)
            return True
        return False
