"""Plans the runs of cases with knobs: every configuration in each replicate, to and fro."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from ..session.events import Failed, Prepared, Remark, Samples
from ..session.spec import StudySpec
from ..units import format_seconds
from .recorder import Recorder
from .rows import Key
from .steering.planner import Round, Visit

MIN_REPLICATES = 2
MAX_REPLICATES = 8
# Replicates beyond the minimum are added in pairs while the whole stays under this many seconds.
SPARE_TIME, QUICK_SPARE_TIME = 40.0, 10.0
PASSES = 3  # over a process's callables; a program runs once, as it has cycles of its own
VISIT = 0.02


Configuration = list[Key]  # the points of one case at one choice of knobs


class KnobPlan:
    """`share` is how much of the run's time the replicates beyond the minimum may take."""

    def __init__(
        self,
        recorder: Recorder,
        study: StudySpec,
        indices: Sequence[int],
        elapsed: Callable[[], float],
        share: float,
    ) -> None:
        options = recorder.session.spec.options
        self._recorder, self._elapsed, self._tally = recorder, elapsed, _Tally(recorder)
        self._groups = _by_environment(study, indices)
        self._count = sum(map(len, self._groups))
        self._least = max(MIN_REPLICATES, options.processes, self._tally.replicates())
        self._replicates = self._least
        limit = QUICK_SPARE_TIME if options.quick else SPARE_TIME
        self._spare = share * (0.8 * options.max_time if options.max_time else limit)
        self._started, self._runs = elapsed(), 0
        self._resumed = self._tally.replicates() > 0

    def rounds(self) -> Iterator[Round]:
        """Every second replicate runs backwards, so that steady drift falls on all alike."""
        self._remark(f"{self._count} knob configurations, at least {self._least} runs of each")
        replicate = 0
        while replicate < self._replicates:
            step, position = -1 if replicate % 2 else 1, replicate * self._count
            for group in self._groups[::step]:
                for pass_ in range(PASSES):
                    for offset, keys in enumerate(group[::step]):
                        shown = position + (len(group) - 1 if pass_ else offset)
                        yield from self._run(keys[::step], replicate, pass_, shown)
                position += len(group)
            replicate += 1
            if replicate % 2 == 0:  # the first run was a rough guide
                self._replicates = min(self._replicates, max(replicate, self._affordable()))

    def _run(self, keys: list[Key], replicate: int, pass_: int, position: int) -> Iterator[Round]:
        due = [key for key in keys if self._tally.due(key, replicate, pass_)]
        if not due:
            return
        total, each = self._replicates * self._count, self._seconds_per_run()
        yield Round(
            index=replicate * PASSES + pass_,
            process=replicate,
            visits=tuple(Visit(index, size, VISIT) for index, size in due),
            fraction=position / total,
            remaining=None if each is None else each * (total - position),
            doing=f"knob run {position + 1} of {total}",
        )
        first, self._runs = not self._runs, self._runs + (pass_ == 0)
        if first and (each := self._seconds_per_run()):
            self._replicates = self._affordable()
            total = self._replicates * self._count
            self._remark(f"Planned from the first: {total} runs, about {_about(each * total)}")

    def _seconds_per_run(self) -> float | None:
        return (self._elapsed() - self._started) / self._runs if self._runs else None

    def _affordable(self) -> int:
        each = self._seconds_per_run()
        pairs = int(self._spare / (2 * each * self._count)) if each else 0
        return max(self._least, min(MAX_REPLICATES, 2 * pairs))

    def _remark(self, text: str) -> None:
        if not self._resumed:  # the session has the plan already
            self._recorder.record(Remark(text=text))


def _about(seconds: float) -> str:
    return f"{seconds / 60:.0f} min" if seconds >= 120 else format_seconds(seconds, 2)


def _by_environment(study: StudySpec, indices: Sequence[int]) -> list[list[Configuration]]:
    """The configurations of a group can share a process."""
    groups: dict[object, dict[object, Configuration]] = {}
    for index in indices:
        series = study.series[index]
        group = groups.setdefault(frozenset(series.env.items()), {})
        knobs = [series.params[knob.name] for knob in study.knobs if knob.case == series.case]
        keys = group.setdefault((series.case, *knobs), [])
        keys += [(index, point.size) for point in series.points]
    return [list(group.values()) for group in groups.values()]


class _Tally:
    """What the session already holds, so that a resumed run does only the rest."""

    def __init__(self, recorder: Recorder) -> None:
        self._events, self._read = recorder.session.events, 0
        self._visits: Counter[tuple[Key, int]] = Counter()
        self._failed: set[Key] = set()
        self._programs: set[Key] = set()

    def replicates(self) -> int:
        self._catch_up()
        return max((replicate + 1 for _, replicate in self._visits), default=0)

    def due(self, key: Key, replicate: int, pass_: int) -> bool:
        self._catch_up()
        if key in self._failed or (pass_ and key in self._programs):
            return False
        return self._visits[key, replicate] <= pass_

    def _catch_up(self) -> None:
        for event in self._events[self._read :]:
            self._read += 1
            if isinstance(event, Samples):
                self._visits[(event.series, event.size), event.process] += 1
            elif isinstance(event, Failed):
                self._failed.add((event.series, event.size))
            elif isinstance(event, Prepared) and event.framework == "command":
                self._programs.add((event.series, event.size))
