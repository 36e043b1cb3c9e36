"""Decides what a step is, and what the usual one does."""

from collections import Counter, deque
from typing import NamedTuple

from ...probe.watch import marks
from ...session.steps import WARM_UP, StepKind
from .cutter import Mark, StepRule
from .stretches import Activity

ORDER: tuple[StepKind, ...] = ("forward", "jitted", "backward", "optimizer", "named")
ENOUGH_CALLS = 4  # of one module or jitted function, with no backward pass, to be a loop
# Then a loop of calls must also have gone on this long, since a set-up has short loops too.
ENOUGH_SPANS, ENOUGH_TIME = 64, 2 * 10**9
PATIENCE = 4096  # spans, after which an optimiser that has made no update is passed over
OUTWEIGHS = 4  # how much more work another jitted function must have done to become the main one
FIRST_REVIEW = WARM_UP + 2  # steps
REVIEWED = 256  # steps at the most


class StepChooser:
    """Decides what a step is, from the spans so far. Its choice can only move up `ORDER`, as when
    training follows a first evaluation."""

    def __init__(self, rule: StepRule | None) -> None:
        self.rule = rule
        self.has_optimizer = False
        self.weights: dict[int, int] = {}  # of jitted functions
        self.updating: set[int] = set()  # those that give a new state, as training does
        self._kinds: Counter[int] = Counter()
        self._jitted: Counter[int] = Counter()
        self._first: int | None = None

    @property
    def settled(self) -> bool:
        return self.rule is not None and self.rule.kind in ("optimizer", "named")

    @property
    def infers(self) -> bool:
        if self.rule and self.rule.kind == "jitted":
            return self.rule.function not in self.updating
        return self.rule is not None and self.rule.kind == "forward"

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
        infers = not self._kinds[marks.BACKWARD] and time - self._first > ENOUGH_TIME
        expected = spans < PATIENCE and self._kinds[marks.BACKWARD] <= marks.MOST_PASSES
        if self.has_optimizer and expected and not infers:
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
        if not self.rule and (main := self._main()) is not None:
            return self._choose(StepRule("jitted", main))
        return bool(self._kinds[marks.FORWARD]) and self._choose(StepRule("forward"))

    def _choose(self, rule: StepRule) -> bool:
        if self.rule and ORDER.index(rule.kind) <= ORDER.index(self.rule.kind):
            return False
        self.rule = rule
        return True

    def _work(self, function: int) -> int:
        return self._jitted[function] * (1 + self.weights.get(function, 0))

    def _main(self) -> int | None:
        """A training step gives back the parameters, so it moves the most bytes."""
        repeated = (key for key, count in self._jitted.items() if count > 1)
        return max(repeated, key=self._work, default=None)

    def _choose_function(self, called: int) -> bool:
        main = self.rule.function if self.rule else None
        if main is None:
            return self._choose(StepRule("jitted", self._main()))
        heavier = self.weights.get(called, 0) > self.weights.get(main, 0)
        if heavier and self._work(called) > OUTWEIGHS * self._work(main):
            self.rule = StepRule("jitted", called)
            return True
        return False


class StepTraits(NamedTuple):
    did: set[Activity]
    form: tuple[tuple[int | None, ...], int]  # the keys that take turns in it, and backward passes
    samples: bool  # its rows are known to be samples


class UsualStep:
    """That of the later half of the run, since a script's first steps are often unlike the others.
    It is reviewed whenever the number of steps has doubled."""

    def __init__(self) -> None:
        self.traits: StepTraits | None = None
        self._steps: deque[StepTraits] = deque(maxlen=REVIEWED)
        self._count, self._review_at = 0, FIRST_REVIEW

    @property
    def habits(self) -> set[Activity]:
        return self.traits.did if self.traits else set()

    @property
    def due(self) -> bool:
        return self._count >= self._review_at

    def add(self, step: StepTraits) -> None:
        self._count += 1
        if self._count > WARM_UP:
            self._steps.append(step)

    def review(self) -> None:
        self._review_at = max(FIRST_REVIEW, 2 * self._count)
        if later := list(self._steps)[-(self._count // 2) :]:
            done = Counter(activity for step in later for activity in step.did)
            self.traits = StepTraits(
                {activity for activity, count in done.items() if 2 * count > len(later)},
                Counter(step.form for step in later).most_common(1)[0][0],
                2 * sum(step.samples for step in later) > len(later),
            )
