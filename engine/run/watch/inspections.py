"""Asks one of a script's processes to inspect some steps, and records what it finds."""

import contextlib
import json
import re
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from ...probe.inspectors.recording import XPLANE_SUFFIX
from ...probe.watch import marks
from ...session.events import Growing, KnownEvent, Remark, StepsDissected, StepsTraced
from ...session.parts import Dissection
from ...session.spec import Options
from ...session.steps import SourceLine
from ...traces import summarise_file
from ...traces.dissection import Recorded
from ...traces.statements import TextOf
from .blocks import StepBlocks, band_of
from .cutter import Mark
from .weighing import Weighing

# A window has as many steps as fill this many seconds, within these. The first is not used.
WINDOW, FEWEST, MOST = 0.6, 4, 9
LONG_STEP, OF_LONG_STEPS = 3.0, 2  # seconds; where steps are longer, it has only so many
OF_VARIED_STEPS = 3  # times as many, where batches differ in size
SLOWED, LEAST_LIMIT = 4.0, 3.0  # a window gives up after so many times its steps, and seconds
KNOWN = 5  # steady steps that come first, if they are short: the correction rests on their time
TRIES = 3  # an evaluation or a compilation may fall into a window
# A job is inspected again whenever it has made this many times the steps, but not within so many
# seconds. That costs less and less, and yet a long job is not known by its first steps alone.
AGAIN_AT, AGAIN_AFTER = 8, 60.0
UNANSWERED = 50  # steps, and this many seconds, after which no answer is waited for
PATIENCE = 5.0
MOST_STEPS = {marks.KERNELS: 2, marks.COUNT: 5}

Anchor = tuple[int, int | None]  # the kind and key of the span that starts once in each step


@dataclass
class _Asked:
    ask: marks.Ask
    at: float
    step: int
    batches: list[int] = field(default_factory=list)  # the elements of each of the window's steps


class Inspections:
    """`stem` is the process's name in the marks' folder. A `trial` may be slowed for good, once it
    has made its steps."""

    def __init__(
        self,
        stem: Path,
        run: int,
        process: int,
        options: Options,
        trial: bool,
        weighing: Weighing,
        is_held: Callable[[], bool],
        record: Callable[[KnownEvent], object],
        text_of: TextOf,
    ) -> None:
        self._is_held, self._text_of = is_held, text_of
        self._stem, self._run, self._process = stem, run, process
        self._options, self._trial, self._record = options, trial, record
        self._number, self._weighing = 0, weighing
        self._lines: list[SourceLine] = []  # that a step runs
        self.restart()

    def restart(self) -> None:
        """What a step is has changed, so an answer to an earlier question is of no use."""
        self._asked: _Asked | None = None
        self._wanted = deque([marks.DISSECT] * (not self._options.no_trace))
        self._tries = self._dissected_at = 0
        self._dissected = time.monotonic()
        self._traces_kernels = not self._options.no_trace and (self._trial or self._options.kernels)
        self._asking, self._weighs = False, self._trial and not self._options.no_trace
        self._counts_waits, self._has_told = True, False  # of a dissection, or why there is none

    @property
    def due(self) -> bool:
        """Whether a trial has to go on for it."""
        return self._asking and bool(self._asked or self._wanted)

    def request(self, what: str = marks.DISSECT) -> bool:
        """Whether an answer will come."""
        if self._options.no_trace or (what == marks.DISSECT and self._tries >= TRIES):
            return False
        self._wanted += [what] * (what not in self._wanted)
        return True

    def after_steps(self, blocks: StepBlocks, anchor: Anchor, device: str, jitted: bool) -> None:
        self._device, torch_on_gpu = device, device.startswith("cuda") and not jitted
        self._blocks, self._asking, now = blocks, bool(blocks.steady), time.monotonic()
        self._weighing.jitted = jitted
        if self._is_held():
            return
        if asked := self._asked:
            late = now > asked.at + PATIENCE + 2 * asked.ask.seconds
            if late and blocks.made > asked.step + UNANSWERED:
                self._asked = None
                self._wanted.clear()
                self._dissected_at = 0
                self._traces_kernels = self._weighs = self._counts_waits = False
            return
        if self._counts_waits and torch_on_gpu:
            self._counts_waits = False
            self._wanted.appendleft(marks.COUNT)
        if self._traces_kernels and torch_on_gpu and (blocks.enough or not self._trial):
            self._traces_kernels = False
            self._wanted.append(marks.KERNELS)
        again = 0 < AGAIN_AT * self._dissected_at <= blocks.made and not self._trial
        if again and now > self._dissected + AGAIN_AFTER and not self._wanted:
            self._wanted.append(marks.DISSECT)
        last = blocks.enough and not self._wanted
        if self._weighs and blocks.usual and (what := self._weighing.wanted(device, last)):
            self._wanted.appendleft(what)
        settled = (
            blocks.steady >= KNOWN or blocks.enough or (blocks.usual or 0) > WINDOW * 1e9 / KNOWN
        )
        if self._wanted and blocks.usual and settled:
            self._ask(self._wanted.popleft(), anchor, blocks.usual / 1e9)

    def _ask(self, what: str, anchor: Anchor, usual: float) -> None:
        steps = min(max(FEWEST, round(WINDOW / usual)), MOST)
        steps *= OF_VARIED_STEPS if self._blocks.varies and usual < WINDOW else 1
        steps = OF_LONG_STEPS if usual > LONG_STEP else steps
        self._number += 1
        ask = marks.Ask(
            self._number,
            what,
            *anchor,
            self._device,
            steps=min(steps, MOST_STEPS.get(what, steps)),
            seconds=SLOWED * steps * usual + LEAST_LIMIT,
            kernels=self._trial or self._options.kernels,
            include=list(self._options.include),
            ceilings=self._weighing.kinds,
        )
        with contextlib.suppress(OSError):
            (draft := self._stem.with_suffix(".asking")).write_text(json.dumps(ask))
            draft.replace(self._stem.with_suffix(marks.ASK_SUFFIX))
            self._asked = _Asked(ask, time.monotonic(), self._blocks.made)

    def finish(self) -> None:
        wanted = self._asking and not (self._options.no_trace or self._is_held())
        if wanted and not self._has_told:
            found = Dissection(problem="watching ended before a step could be inspected")
            self._record(
                StepsDissected(run=self._run, process=self._process, number=0, dissection=found)
            )

    def see(self, mark: Mark, elements: int) -> None:
        """`elements` are those of the batch that this mark has brought, if any."""
        asked = self._asked
        if mark[0] == marks.INSPECTING and asked and mark[1] == asked.ask.number:
            asked.batches.append(0)
        elif asked and asked.batches and elements:
            asked.batches[-1] += elements
        elif mark[0] == marks.INSPECTED:
            file = self._stem.with_suffix(f".{mark[1]}{marks.FOUND_SUFFIX}")
            if asked and mark[1] == asked.ask.number:
                self._asked = None
                self._answered(asked, file, mark[2])
            for each in (file, file.with_suffix(XPLANE_SUFFIX)):
                each.unlink(missing_ok=True)

    def _answered(self, asked: _Asked, file: Path, problem: str | None) -> None:
        if asked.ask.what == marks.DISSECT:
            if not problem:
                self._weigh_meanwhile((asked.ask.kind, asked.ask.key))
            self._dissection(asked, file, problem)
        elif asked.ask.what == marks.KERNELS:
            self._kernels(asked, file, problem)
        elif asked.ask.what == marks.HOLDERS:
            if not problem:
                self._holders(*json.loads(file.read_bytes()))
        elif asked.ask.what not in (marks.SAMPLE, marks.COUNT):
            self._weighing.answered(asked.ask.what, file, problem, self._blocks)

    def _weigh_meanwhile(self, anchor: Anchor) -> None:
        """Weighing is not timed, so it need not wait until a dissection has been analysed."""
        blocks, kernels_due = self._blocks, self._traces_kernels and self._device != "cpu"
        last = self._weighs and blocks.enough and not (self._wanted or kernels_due)
        last = last and not self._is_held()
        if last and blocks.usual and self._weighing.wanted(self._device, last) == marks.WEIGH:
            self._ask(marks.WEIGH, anchor, blocks.usual / 1e9)

    def _dissection(self, asked: _Asked, file: Path, problem: str | None) -> None:
        found = [(0, Dissection(problem=problem))] if problem else [*self._by_band(asked, file)]
        whole = [(band, one) for band, one in found if one.pieces]
        self._tries = 0 if whole else self._tries + 1
        if whole or (self._tries == 1 and not self._dissected_at):
            for band, one in whole or found[:1]:
                known = {"run": self._run, "process": self._process, "number": asked.ask.number}
                rated = replace(one, ceilings=self._weighing.ceilings().rates())
                self._record(StepsDissected(**known, band=band, dissection=rated))
                self._has_told = True
        if whole:
            self._dissected_at, self._dissected = self._blocks.made, time.monotonic()
            self._lines = sorted({(s.file, s.line) for _, one in whole for s in one.sites})
        elif self._tries < TRIES:
            self._wanted.append(marks.DISSECT)
        elif not self._dissected_at:
            # Samples show the host, where a line that waits for a device pays for all the others.
            self._wanted += [marks.SAMPLE] * (self._device == "cpu")
        else:
            self._dissected_at, self._tries = self._blocks.made, 0

    def _by_band(self, asked: _Asked, file: Path) -> Iterator[tuple[int, Dissection]]:
        recorded, bands = Recorded(file, self._text_of, waited=True), dict[int, list[int]]()
        for at, elements in enumerate(asked.batches[: len(recorded.looks)]):
            bands.setdefault(band_of(elements), []).append(at)
        for band, chosen in bands.items() or [(0, [])]:
            *known, other = self._blocks.usual_in(band)
            phases = other, *known  # as `marks.OUTSIDE` and so on
            yield band, recorded.dissection(sum(phases), phases, chosen)

    def _holders(self, names: list[str], room: int | None) -> None:
        """Of the variables that have grown, the first that a line of the step adds to. Lists of
        numbers grow too, and take little, so those come last."""
        texts = {file: (self._text_of(file) or "").split("\n") for file in dict(self._lines)}
        lines = {(file, at): "".join(texts[file][at - 1 : at]) for file, at in self._lines}
        found = [(name, *line) for name in names for line in _adding_to(name, lines)]
        name, line, _ = min(found, key=lambda each: each[2], default=(None, None, False))
        known = {"run": self._run, "process": self._process, "memory": self._blocks.memory}
        self._record(Growing(**known, name=name, line=line, room=room))

    def _kernels(self, asked: _Asked, file: Path, problem: str | None) -> None:
        summary = None if problem else summarise_file(file, asked.ask.steps)
        if summary and not (problem := summary.problem):
            traced = StepsTraced(
                run=self._run,
                process=self._process,
                steps=asked.ask.steps,
                devices=summary.devices,
                operators=summary.operators,
            )
            self._record(traced)
        else:
            self._record(Remark(text=f"The step's kernels are not known: {problem}."))


def _adding_to(name: str, lines: dict[SourceLine, str]) -> Iterator[tuple[SourceLine, bool]]:
    """Each with whether it seems to add a plain number."""
    last = re.escape(re.sub(r"\[.*", "", name).rpartition(".")[2])
    grows = rf"\b{last}(\[.*\])?(\.(append|extend|add|update|insert|setdefault)\w*\(| *\+=)"
    adds = re.compile(rf"{grows}|\b{last}(\[.*\] *=[^=]| *= *(\w+\.)*{last} *\+)")
    for line, text in lines.items():
        if adds.search(text):
            yield line, bool(re.search(r"\.item\(\)|float\(|time", text))
