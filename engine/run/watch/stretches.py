"""Some of a script's time on its way to becoming a step, in nanoseconds."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from ...probe.watch import marks
from ...session.steps import Apart, Within

DATA, FORWARD, BACKWARD, OPTIMIZER, OTHER = range(5)  # places in `phases`

# Something that a step may do besides its own work: a kind, and for a call its key and its mode.
# It is part of the step if most steps do it.
Activity = tuple[str] | tuple[str, int, bool]
DECODING: Activity = ("decode",)


@dataclass(slots=True)
class Stretch:
    phases: list[float] = field(default_factory=lambda: [0.0] * 5)
    peers: list[float] = field(default_factory=lambda: [0.0] * 5)
    apart: dict[Apart, float] = field(default_factory=dict)
    within: dict[Within, float] = field(default_factory=dict)  # parts of the phases
    did: set[Activity] = field(default_factory=set)
    batches: int = 0  # that a DataLoader gave
    passes: int = 0  # over the batches whose rows are counted
    rows: int = 0
    elements: int = 0
    flags: int = 0  # of the calls that had those batches
    lines: list[tuple[str, int, str, int]] = field(default_factory=list)
    steady: bool = True
    inspected: bool = False
    prompted: bool = False  # a model was given tokens that do not go on from its last ones
    shared: bool = False  # other jitted calls finished in this time too

    def absorb(self, later: "Stretch") -> None:
        for at in range(5):
            self.phases[at] += later.phases[at]
            self.peers[at] += later.peers[at]
        for kind, time in later.apart.items():
            self.set_apart(kind, time)
        for part, time in later.within.items():
            self.count_within(part, time)
        self.did |= later.did
        self.batches += later.batches
        self.passes += later.passes
        self.rows += later.rows
        self.elements += later.elements
        self.flags |= later.flags
        self.lines += later.lines
        self.steady = self.steady and later.steady
        self.inspected |= later.inspected
        self.prompted |= later.prompted

    def set_apart(self, kind: Apart, time: float) -> None:
        self.apart[kind] = self.apart.get(kind, 0) + time

    def count_within(self, kind: Within, time: float) -> None:
        self.within[kind] = self.within.get(kind, 0) + time

    @property
    def samples(self) -> int:
        """A batch that is passed over several times, as in a GAN, counts once."""
        again = 0 < self.batches < self.passes
        return self.rows * self.batches // self.passes if again else self.rows


class QueuedSteps:
    """Steps whose jitted calls have been made, and may not have finished. The host runs ahead of
    the device, so its time goes to the steps that finished meanwhile."""

    def __init__(
        self,
        emit: Callable[[Stretch, int], None],
        between: Callable[[dict[Apart, float]], None],
    ) -> None:
        """`between` gets time in which no step was queued."""
        self.used = False
        self._emit, self._between = emit, between
        self._steps: deque[tuple[int, Stretch]] = deque()  # each one's last call, and what it did
        self._others: deque[int] = deque()  # calls of no step, that are queued behind some
        self._pool: Stretch | None = None  # the time since a step last finished
        self._guessing = False

    def __len__(self) -> int:
        return len(self._steps)

    def add(self, call: int, flags: int, rows: int, elements: int) -> None:
        self.used = True
        self._steps.append((call, Stretch(passes=1, rows=rows, elements=elements, flags=flags)))

    def reaches(self, call: int) -> None:
        """The latest step has made this call too."""
        if self._steps:
            self._steps[-1] = call, self._steps[-1][1]

    def add_other(self, call: int) -> None:
        self._others.append(call)

    def release(self, part: Stretch, time: int, calls: int, unfinished: int, sure: bool) -> None:
        """`part` is the host's time until now, when the last few of `calls` may be unfinished. They
        surely are if one was seen running."""
        steps = self._steps
        if steps:
            steps[-1][1].did |= part.did
        if self._pool:
            self._pool.absorb(part)
        pool = self._pool = self._pool or part
        # While it is not known which calls have finished, the queue is full, and one finishes for
        # each that is made. The time in which it fills or empties is of an unknown number.
        guessing, self._guessing = self._guessing, unfinished >= marks.DEEPEST_QUEUE
        pool.steady &= guessing == self._guessing
        finished = calls if pool.apart and not sure else calls - unfinished
        while self._others and self._others[0] <= finished:
            self._others.popleft()
            pool.shared = True
        if not steps:
            pool.set_apart("inspection" if pool.inspected else "evaluation", sum(pool.phases))
            self._between(pool.apart)
            self._pool = None
        count = sum(call <= finished for call, _ in steps)
        for place in range(count):
            step = steps.popleft()[1]
            step.phases = [each / count for each in pool.phases]
            step.within = {kind: each / count for kind, each in pool.within.items()}
            step.steady = pool.steady and (count == 1 or not pool.apart)
            step.inspected, step.shared = pool.inspected, pool.shared
            if place == count - 1:
                step.apart, step.lines = pool.apart, pool.lines
            self._emit(step, time - round(sum(step.phases) * (count - 1 - place)))
            self._pool = None
