"""Steps whose jitted calls have been made, and may not have finished. Times are nanoseconds."""

from collections import deque
from collections.abc import Callable

from ...probe.watch import marks
from .stretch import Stretch


class QueuedSteps:
    """The host runs ahead of the device, so its time goes to the steps that finished meanwhile."""

    def __init__(self, emit: Callable[[Stretch, int], None]) -> None:
        self.used = False
        self._emit = emit
        self._steps: deque[tuple[int, int, int]] = deque()  # the last call, rows and elements
        self._pool: Stretch | None = None  # the time since a step last finished
        self._guessing = False

    def __len__(self) -> int:
        return len(self._steps)

    def add(self, call: int, rows: int, elements: int) -> None:
        self.used = True
        self._steps.append((call, rows, elements))

    def reaches(self, call: int) -> None:
        """The latest step has made this call too."""
        if self._steps:
            self._steps[-1] = (call, *self._steps[-1][1:])

    def release(self, part: Stretch, time: int, calls: int, unfinished: int) -> None:
        """`part` is the host's time until now, when the last few of `calls` are unfinished."""
        if self._pool:
            self._pool.absorb(part)
        pool = self._pool = self._pool or part
        # While it is not known which calls have finished, the queue is full, and one finishes for
        # each that is made. The time in which it fills or empties is of an unknown number.
        guessing, self._guessing = self._guessing, unfinished >= marks.DEEPEST_QUEUE
        pool.steady &= guessing == self._guessing
        steps = self._steps
        count = len(steps) if pool.apart else sum(step[0] <= calls - unfinished for step in steps)
        for place in range(count):
            _, rows, elements = steps.popleft()
            step = Stretch([each / count for each in pool.phases], rows=rows, elements=elements)
            step.steady = pool.steady and (count == 1 or not pool.apart)
            if place == count - 1:
                step.apart, step.lines, step.collecting = pool.apart, pool.lines, pool.collecting
            self._emit(step, time - round(sum(step.phases) * (count - 1 - place)))
            self._pool = None
