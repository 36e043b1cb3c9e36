"""Decides what a step is in one of the script's processes, and turns its marks into events."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ...errors import InputError
from ...probe.watch import marks
from ...session.events import (
    Described,
    Event,
    ProcessSeen,
    Remark,
    SourceFile,
    Steps,
    StepsDissected,
    StepsFound,
)
from ...session.steps import StepKind
from ..target import read_source
from .blocks import WARM_UP, StepBlocks
from .cutter import LAST_SPAN, Mark, StepCutter, StepRule, Stretch
from .inspections import Inspections

ORDER: tuple[StepKind, ...] = ("forward", "jitted", "backward", "optimizer", "named")
ENOUGH_CALLS = 4  # of one module or jitted function, with no backward pass, to be a loop
# Then a loop of calls must also have gone on this long, since a set-up has short loops too.
ENOUGH_SPANS, ENOUGH_TIME = 64, 2 * 10**9
PATIENCE = 4096  # spans, after which an optimiser that has made no update is passed over
OUTWEIGHS = 4  # how much more work another jitted function must have done to become the main one


OTHER_RANKS = 25  # their resolution: only their totals are shown
LARGEST_SOURCE = 200_000  # bytes
MOST_HELD = 50_000  # marks
_VERSIONS = ("python", "torch", "jax")
_STARTS = (marks.FORWARD, marks.BACKWARD, marks.OPTIMIZER, marks.JITTED)


class StepChooser:
    """Decides what a step is, from the spans so far. Its choice can only move up `ORDER`, as when
    training follows a first evaluation."""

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


class WatchedProcess:
    """`launched` is when the command started, on the marks' clock. `named` is --step."""

    def __init__(
        self,
        run: int,
        number: int,
        launched: int,
        record: Callable[[Event], object],
        named: str | None = None,
        most_steady: int | None = None,
        inspecting: Callable[[Callable[[Event], object]], Inspections] | None = None,
    ) -> None:
        self._run, self._number, self._launched, self._record = run, number, launched, record
        self._named, self._most_steady = named, most_steady
        self._chooser = StepChooser(named is not None)
        self.inspections = inspecting and inspecting(self._with_sources)
        self._held: list[Mark] = []  # to be cut again, while the rule may still change
        self._cutter: StepCutter | None = None
        self.blocks = StepBlocks(run, number, most_steady)
        self.batches = 0
        self._names: dict[int | None, str] = {}
        self._facts: dict[str, Any] = {}
        self._loader: dict[str, int] = {}  # of the one that was started last
        self._training_loader: dict[str, int] = {}
        self._seen: ProcessSeen | None = None
        self._reading: Mark | None = None
        self._files: set[str] = set()
        self._found = self._finished = self.halted = self.ended = False
        self.raised: str | None = None  # the exception that ended it
        if self._chooser.rule:
            self._start_cutting()

    @property
    def rank(self) -> int | None:
        rank = self._facts.get("rank")
        return rank if isinstance(rank, int) else None

    @property
    def last_span(self) -> int | None:
        """The kind that ends one of its steps, once that is known."""
        return LAST_SPAN[self._cutter.rule.kind] if self._cutter else None

    def add(self, batch: list[Mark]) -> None:
        chooser = self._chooser
        for mark in batch:
            kind = mark[0]
            if kind >= marks.FIRST_NOTE:
                self._note(mark)
            self.batches += kind == marks.DATA
            self.ended |= kind == marks.EXIT
            if not chooser.settled:
                self._held.append(mark)
                if (kind in _STARTS and chooser.see(mark)) or (
                    kind == marks.EXIT and chooser.finish()
                ):
                    self._start_cutting()
                    continue
            if self._cutter:
                self._cutter.add(mark)
                if self.inspections and (kind >= marks.INSPECTING or self._cutter.elements):
                    self.inspections.see(mark, self._cutter.elements)
        if self.inspections and self._cutter and not self.rank:
            cutter, device = self._cutter, self._facts.get("device", "cpu")
            self.inspections.after_steps(self.blocks, cutter.anchor, device, cutter.queue.used)
        if len(self._held) > MOST_HELD:
            del self._held[: MOST_HELD // 2]

    def _start_cutting(self) -> None:
        """What is no longer held becomes start-up."""
        assert self._chooser.rule
        held, self._found = self._held, False
        if self._chooser.settled:
            self._held = []
        self.blocks = StepBlocks(self._run, self._number, self._most_steady)
        self._cutter = StepCutter(self._chooser.rule, self._step, held)
        if self.inspections:
            self.inspections.restart()
        for mark in held:
            self._cutter.add(mark)

    def _step(self, step: Stretch, end: int) -> None:
        assert self._cutter
        if not self._found:
            self._found = True
            before = end - self._launched - sum(step.phases) - sum(step.apart.values())
            self._record(
                StepsFound(
                    run=self._run,
                    process=self._number,
                    kind="jitted" if self._cutter.queue.used else self._cutter.rule.kind,
                    step=self._describe(self._cutter),
                    startup=max(0.0, round(before) / 1e9),
                )
            )
        if self.blocks.count <= WARM_UP:
            self._cutter.disturbed = True
            if not step.apart.get("evaluation") or not self._training_loader:
                self._training_loader = self._loader
            self._tell()
        self._keep(self.blocks.add(step))

    def _describe(self, cutter: StepCutter) -> str:
        kind, names = cutter.rule.kind, [self._names.get(key) for key in cutter.last_cycle]
        listed = " and ".join([name for name in names if name][:3])
        if kind == "optimizer":
            passes = cutter.last_passes
            after = f", after {passes} backward passes" if passes > max(len(names), 1) else ""
            return f"one update by {listed or 'the optimiser'}{after}"
        if kind == "forward":
            return f"one call of {listed or 'the compiled function'}"
        if kind == "jitted":
            return f"one call of the jitted {self._names.get(cutter.rule.function, 'function')}"
        return f"one call of {self._named}" if kind == "named" else "one backward pass"

    def _keep(self, event: Steps | None) -> None:
        if event and self._found:
            self._with_sources(event)

    def _with_sources(self, event: Event) -> None:
        files = {line.file for line in event.lines} if isinstance(event, Steps) else set()
        if isinstance(event, StepsDissected):
            files = {site.file for site in event.dissection.sites}
        for file in sorted(files - self._files):
            self._files.add(file)
            if not self.rank and (text := _text_of(Path(file))):
                self._record(SourceFile(file=file, text=text))
        self._record(event)

    def _note(self, mark: Mark) -> None:
        kind = mark[0]
        if kind == marks.READING:
            self._read(mark)
        elif kind == marks.NAME:
            self._names[mark[1]] = mark[2]
        elif kind == marks.WEIGHT:
            self._chooser.weights[mark[1]] = mark[2]
        elif kind == marks.HAS_OPTIMIZER:
            self._chooser.has_optimizer = True
        elif kind == marks.LOADER:
            self._loader = mark[1]
        elif kind == marks.REMARK:
            self._record(Remark(text=mark[1]))
        elif kind == marks.RAISED:
            self.raised = mark[1]
        elif kind == marks.HALTED:
            self.halted = True
        elif kind == marks.FACTS:
            self._facts |= mark[1]
            if self._found:
                self._tell()

    def _read(self, mark: Mark) -> None:
        before, self._reading = self._reading, mark
        if not self._cutter or self.blocks.enough:
            return
        if before and not self._cutter.disturbed:
            wall, cpu, waited = ((mark[at] or 0) - (before[at] or 0) for at in (1, 2, 3))
            self.blocks.add_use(wall, cpu, waited, mark[4])
        self.blocks.add_memory(mark[5], mark[6])
        self._cutter.disturbed = self.blocks.count <= WARM_UP

    def _tell(self) -> None:
        facts = self._facts
        seen = ProcessSeen(
            run=self._run,
            process=self._number,
            rank=self.rank,
            device=facts.get("device", "cpu"),
            gpu_uuid=facts.get("gpu_uuid"),
            threads=facts.get("threads"),
            loader=self._training_loader,
            tokens=bool(self._cutter and self._cutter.tokens),
            eager_fallback=bool(facts.get("eager_fallback")),
        )
        self.blocks.resolution = OTHER_RANKS if self.rank else self.blocks.resolution
        if seen != self._seen:
            self._seen = seen
            self._record(seen)
            self._record(Described(facts={k: str(facts[k]) for k in _VERSIONS if k in facts}))

    def finish(self) -> None:
        """No more marks will come."""
        if self._finished:
            return
        self._finished = True
        if not self._cutter and self._chooser.finish():
            self._start_cutting()
        if self._cutter:
            self._cutter.finish()
            if not self.blocks.enough:
                self.blocks.add_apart(self._cutter.rest())
            self._keep(self.blocks.take())


def _text_of(path: Path) -> str | None:
    try:
        small = path.is_file() and path.stat().st_size <= LARGEST_SOURCE
        return read_source(path) if small else None
    except (OSError, ValueError, InputError):
        return None
