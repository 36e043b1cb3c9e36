"""Turns the marks of one of the script's processes into events."""

import functools
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

from msgspec.structs import replace

from ...probe.watch import marks
from ...session.events import (
    Described,
    Event,
    Growing,
    ProcessSeen,
    Remark,
    SourceFile,
    Steps,
    StepsChanged,
    StepsDissected,
    StepsFound,
)
from ...session.steps import WARM_UP, Apart, Recompiled, SourceLine, SpanOrigin
from ...traces.statements import TextOf
from ..target import text_if_small
from .blocks import StepBlocks
from .changes import Changes
from .chooser import StepChooser, StepTraits, UsualStep
from .cutter import Mark, StepCutter, StepRule
from .inspections import Inspections
from .stretches import DECODING, Stretch

OTHER_RANKS, FAR_RANKS, FAR = 25, 4, 16  # resolutions, since only totals are shown; and a rank
MOST_HELD = 50_000  # marks
# Seconds that a trial goes on, if it has only evaluated but is able to train.
AWAITS_TRAINING = 30.0
# A job's memory is looked into once it has grown so after this many steps, and at each doubling.
GROWN, LEAST_GROWTH, SETTLED = 1.05, 16 << 20, 20
MOST_REASONS = 64  # for compiling
_VERSIONS = ("python", "torch", "jax")
_STARTS = (marks.FORWARD, marks.BACKWARD, marks.OPTIMIZER, marks.JITTED)
_WORK: dict[int, Literal["model", "update", "checkpoint"]] = {
    marks.FORWARD: "model",
    marks.JITTED: "model",
    marks.OPTIMIZER: "update",
    marks.CHECKPOINT: "checkpoint",
}


class WatchedProcess:
    """`launched` is when the command started, on the marks' clock. `named` is --step, and `rule`
    is what an earlier trial has shown a step to be."""

    def __init__(
        self,
        run: int,
        number: int,
        launched: int,
        record: Callable[[Event], object],
        named: str | None = None,
        most_steady: int | None = None,
        inspecting: Callable[[Callable[[Event], object], TextOf], Inspections] | None = None,
        in_turns: bool = False,
        rule: StepRule | None = None,
        source: Callable[[str], Path] = Path,
    ) -> None:
        self._in_turns, self._queues = in_turns, False
        self._text_of = functools.cache(lambda file: text_if_small(source(file)))
        self._epoch: int | None = None  # the batches of its training loader
        self.resting: int | None = None  # between turns: the passes that are left of its grant
        self._run, self._number, self._launched, self._record = run, number, launched, record
        self._named, self._most_steady = named, most_steady
        self._chooser = StepChooser(StepRule("named") if named else rule)
        self.inspections = inspecting and inspecting(self._inspected, self._text_of)
        self.changes: Changes | None = None  # of a job
        self._looked_at = 0  # the memory in use from which growth counts
        self._held: list[Mark] = []  # to be cut again, if the rule or the habits change
        self._holds_all = True
        self._usual = UsualStep()
        self._recounting = False
        self._cutter: StepCutter | None = None
        self.blocks = StepBlocks(run, number, most_steady, in_turns)
        self.batches = self.pid = self.marks = 0
        self._names: dict[int | None, str] = {}
        self._facts: dict[str, Any] = {}
        self._loader: dict[str, int] = {}  # of the one that was started last
        self._training_loader: dict[str, int] = {}
        self._origins: dict[SpanOrigin, None] = {}
        self._tracked: dict[tuple[int, bool], SourceLine] = {}  # by module and mode
        self._reasons: dict[tuple[SourceLine, str], Recompiled] = {}
        self._awaits_until: float | None = None
        self.seen: ProcessSeen | None = None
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
    def reserved(self) -> int | None:
        """The most bytes that torch has taken of its GPU, in a trial that takes turns."""
        return self._facts.get("reserved")

    @property
    def rule(self) -> StepRule | None:
        return self._chooser.rule

    @property
    def anchor(self) -> tuple[int, int | None] | None:
        """The kind and key of the span that ends one of its steps, once that is known."""
        return self._cutter.anchor if self._cutter else None

    def awaits_training(self) -> bool:
        """Many scripts evaluate before they train, and a trial is not about that."""
        able = self._chooser.has_optimizer or self._facts.get("may_train")
        if self.ended or not (self._chooser.infers and able):
            return False
        if self._awaits_until is None:
            self._awaits_until = time.monotonic() + AWAITS_TRAINING
        if 0 < self._awaits_until < time.monotonic():
            self._awaits_until = 0
            said = (
                "The script has code that trains, but had not run it "
                f"{AWAITS_TRAINING:.0f} s after these steps of inference. To wait for a step of "
                "training, name it with --step."
            )
            self._record(Remark(text=said))
        return bool(self._awaits_until)

    def add(self, batch: list[Mark]) -> None:
        chooser, self.marks = self._chooser, self.marks + len(batch)
        for mark in batch:
            kind = mark[0]
            if kind >= marks.FIRST_NOTE:
                self._note(mark)
            self.batches += kind == marks.DATA
            self.ended |= kind == marks.EXIT
            self.resting = mark[4] if kind == marks.RESTING else self.resting
            if self._holds_all or not chooser.settled:
                self._hold(mark)
            if not chooser.settled and (
                (kind in _STARTS and chooser.see(mark)) or (kind == marks.EXIT and chooser.finish())
            ):
                self._start_cutting()
            elif self._cutter:
                self._cut(self._cutter, mark)
                if self.inspections and (kind >= marks.INSPECTING or self._cutter.elements):
                    self.inspections.see(mark, self._cutter.elements)
                if self._usual.due:
                    self._review()
        if self.inspections and self._cutter and not self.rank:
            cutter, device = self._cutter, self._facts.get("device", "cpu")
            self.inspections.after_steps(self.blocks, cutter.anchor, device, cutter.queue.used)

    def _hold(self, mark: Mark) -> None:
        self._held.append(mark)
        if len(self._held) > MOST_HELD:
            self._holds_all = False
            del self._held[: None if self._chooser.settled else MOST_HELD // 2]

    def _start_cutting(self) -> None:
        """By a new rule. What is no longer held becomes start-up."""
        self._usual, self._holds_all, self._training_loader = UsualStep(), True, {}
        if self.inspections:
            self.inspections.restart()
        self._count_anew()
        self._review()

    def _review(self) -> None:
        """If the habits have changed, the steps are counted again, or else those from here on."""
        assert self._cutter
        self._usual.review()
        if (habits := self._usual.habits) != self._cutter.habits and self._holds_all:
            self._recounting = True
            self._count_anew()
            self._recounting = False
        self._cutter.habits, self.blocks.generates = habits, DECODING in habits
        if self._found:
            self._tell()

    def _count_anew(self) -> None:
        assert self._chooser.rule
        self._found, self.seen, self._reading, habits = False, None, None, self._usual.habits
        self.blocks = StepBlocks(self._run, self._number, self._most_steady, self._in_turns)
        self.blocks.generates, self._reasons = DECODING in habits, {}
        self.changes = None
        if not (self._most_steady or self._in_turns or self.rank):
            self.changes = Changes(self._with_sources, self.inspect, self._cut_event, self._number)
        self._cutter = StepCutter(self._chooser.rule, self._step, self._between, habits)
        for mark in self._held:
            self._cut(self._cutter, mark)

    def _cut(self, cutter: StepCutter, mark: Mark) -> None:
        if mark[0] == marks.READING:
            self._read(cutter, mark)
        elif mark[0] == marks.LOADER:
            self._loader = mark[1]
        elif mark[0] == marks.WAITS:
            self.blocks.add_waits(mark[1])
        elif mark[0] == marks.RECOMPILED and cutter.begun:
            self._recompiled((mark[1], mark[2]), *mark[3:])
        elif mark[0] == marks.RESUMED and mark[2:]:
            self._keep(self.blocks.begin_turn(*mark[2:]))
        cutter.add(mark)
        if mark[0] == marks.RESTING and not mark[4]:
            self._queues = mark[2] and mark[3]
            if self._found:
                self._tell()
            self._keep(self.blocks.take())

    def _recompiled(self, line: SourceLine, function: str, why: str, library: str | None) -> None:
        if known := self._reasons.get((line, function)):
            self._reasons[line, function] = replace(known, times=known.times + 1)
        elif len(self._reasons) < MOST_REASONS:
            new = Recompiled(line=line, function=function, why=why, library=library)
            self._reasons[line, function] = new

    def _between(self, times: dict[Apart, float]) -> None:
        if not self.blocks.enough:
            self.blocks.add_apart(times)

    def _step(self, step: Stretch, end: int) -> None:
        cutter = self._cutter
        assert cutter
        form = tuple(cutter.last_cycle), cutter.last_passes
        if not self._found:
            self._found = True
            before = end - self._launched - sum(step.phases) - sum(step.apart.values())
            self._record(
                StepsFound(
                    run=self._run,
                    process=self._number,
                    kind="jitted" if cutter.queue.used else cutter.rule.kind,
                    step=self._describe(cutter, *form),
                    startup=max(0.0, round(before) / 1e9),
                    recounted=self._recounting,
                )
            )
        if self.blocks.count <= WARM_UP:
            cutter.disturbed = True
            if not step.apart.get("evaluation") or not self._training_loader:
                self._training_loader = {**self._loader}
                self._epoch = self._training_loader.pop("batches", None)
            self._tell()
        if not self._recounting:
            size = self._training_loader.get("batch_size")
            known = step.rows == size * step.passes if size else not step.flags & marks.UNSURE
            self._usual.add(StepTraits(step.did, form, known))
        steady = self.blocks.steady
        self._keep(self.blocks.add(step))
        if self.changes and self.blocks.steady > steady and not self.rank:
            self.changes.add(step, self.blocks.count)

    def inspect(self, what: str = marks.DISSECT) -> bool:
        """Whether an inspection will come."""
        return bool(self.inspections and not self.rank and self.inspections.request(what))

    def _cut_event(self) -> int:
        self._keep(self.blocks.take())
        return self.blocks.count

    def _inspected(self, event: Event) -> None:
        if self.changes and isinstance(event, StepsDissected):
            self.changes.dissected(event)
        else:
            self._with_sources(event)

    def _describe(self, cutter: StepCutter, cycle: tuple[int | None, ...], passes: int) -> str:
        kind, names = cutter.rule.kind, [self._names.get(key) for key in cycle]
        listed = " and ".join([name for name in names if name][:3])
        if kind == "optimizer":
            after = f", after {passes} backward passes" if passes > max(len(names), 1) else ""
            if cutter.replayed and not passes:
                after = ", in a CUDA graph, all of which counts as forward"
            return f"one update by {listed or 'the optimiser'}{after}"
        if kind == "forward":
            token = ", which decodes a token" * (DECODING in cutter.habits)
            return f"one call of {listed or 'the compiled function'}{token}"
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
        elif isinstance(event, StepsChanged | Growing) and event.line:
            files = {event.line[0]}
        elif isinstance(event, ProcessSeen):
            lines = event.needless_gradients, event.recompiled and event.recompiled.line
            files = {line[0] for line in lines if line}
        for file in sorted(files - self._files):
            self._files.add(file)
            if not self.rank and (text := self._text_of(file)):
                self._record(SourceFile(file=file, text=text))
        self._record(event)

    def _note(self, mark: Mark) -> None:
        kind = mark[0]
        if kind == marks.NAME:
            self._names[mark[1]] = mark[2]
        elif kind == marks.WEIGHT:
            self._chooser.weights[mark[1]] = mark[2]
            self._chooser.updating |= {mark[1]} if mark[3] else set()
        elif kind in (marks.HAS_OPTIMIZER, marks.NO_UPDATE):
            self._chooser.has_optimizer = kind == marks.HAS_OPTIMIZER
        elif kind == marks.ORIGIN and mark[1] != marks.NAMED:
            lines = tuple((file, line) for file, line in mark[2])
            self._origins[SpanOrigin(work=_WORK.get(mark[1], "other"), lines=lines)] = None
        elif kind == marks.TRACKED:
            self._tracked[mark[1], bool(mark[2] & marks.EVAL_MODE)] = mark[3], mark[4]
        elif kind == marks.REMARK:
            self._record(Remark(text=mark[1]))
        elif kind == marks.RAISED:
            self.raised = mark[1]
        elif kind == marks.HALTED:
            self.halted = True
        elif kind == marks.FACTS:
            self._facts |= mark[1]
        if self._found and kind in (marks.FACTS, marks.INSPECTED):
            self._tell()

    def _read(self, cutter: StepCutter, mark: Mark) -> None:
        before, self._reading = self._reading, [*mark, None][:8]
        if self.blocks.enough:
            return
        if before and not cutter.disturbed:
            clocks = ((self._reading[at] or 0) - (before[at] or 0) for at in (1, 2, 3, 7))
            self.blocks.add_use([max(0, each) for each in clocks], mark[4])
        self.blocks.add_memory(mark[5], mark[6])
        if self.changes and before and self.blocks.steady > SETTLED:
            waited = ((mark[3] or 0) - (before[3] or 0)) / max(1, mark[1] - before[1])
            self.changes.read(waited=waited, gauge=mark[4] / 1e9, memory=mark[5] or 0)
            self.changes.on_gpu = self._facts.get("device", "cpu") != "cpu"
            self._looked_at = self._looked_at or self.blocks.memory
            if self.blocks.memory > GROWN * self._looked_at + LEAST_GROWTH:
                self._looked_at = 2 * self.blocks.memory
                self.inspect(marks.HOLDERS)
        cutter.disturbed = self.blocks.count <= WARM_UP

    def _needless_gradients(self, cutter: StepCutter) -> SourceLine | None:
        """A module's first line in training mode is that of training, so it is not named."""
        if cutter.rule.kind == "forward" and not self._facts.get("may_train"):
            lines = (line for (key, _), line in self._tracked.items() if key in cutter.last_cycle)
            return next(lines, None)
        unused = sorted(cutter.unused & self._tracked.keys(), key=lambda each: not each[1])
        return next((self._tracked[each] if each[1] else ("", 0) for each in unused), None)

    def _tell(self) -> None:
        facts, cutter, usual = self._facts, self._cutter, self._usual.traits
        assert cutter
        seen = ProcessSeen(
            run=self._run,
            process=self._number,
            rank=self.rank,
            device=facts.get("device", "cpu"),
            gpu_uuid=facts.get("gpu_uuid"),
            threads=facts.get("threads"),
            loader=self._training_loader,
            tokens=cutter.tokens,
            step=usual and self._describe(cutter, *usual.form),
            samples=usual is not None and usual.samples,
            generates=self.blocks.generates,
            modes=(*facts.get("torch_modes", ()), *facts.get("jax_modes", ())),
            padding=facts.get("padding"),
            needless_gradients=self._needless_gradients(cutter),
            recompiled=max(self._reasons.values(), key=lambda each: each.times, default=None),
            origins=tuple(self._origins),
            eager_fallback=bool(facts.get("eager_fallback")),
            producers=facts.get("producers", 0),
            queues=self._queues,
            epoch=self._epoch and self._epoch // max(1, usual.form[1] if usual else 1),
        )
        if self.rank:
            self.blocks.resolution = OTHER_RANKS if self.rank < FAR else FAR_RANKS
        if seen != self.seen:
            self.seen = seen
            self._with_sources(seen)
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
            self._review()
            self._cutter.finish()  # it may be a new one
            if not self.blocks.enough:
                self.blocks.add_apart(self._cutter.rest(), between=None)
            self._keep(self.blocks.take())
            if self.changes:
                self.changes.finish()
            if self.inspections:
                self.inspections.finish()
