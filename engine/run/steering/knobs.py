"""The policy for cases with knobs: every configuration runs in each process, to and fro."""

import math
from collections.abc import Iterator, Sequence

from ...session.events import Session
from ...session.spec import StudySpec
from ...units import format_seconds
from .plan import History, Key, Round, Stop, Visit, to_and_fro

MIN_REPLICATES = 2
MAX_REPLICATES = 8
# Replicates beyond the minimum are added in pairs while the whole stays under this many seconds.
SPARE_TIME, QUICK_SPARE_TIME = 40.0, 10.0
SPARE_SHARE = 0.8  # of --max-time, in their place
REPEATS = 3  # over a process's callables; a program runs once, as it has cycles of its own
VISIT = 0.02  # seconds

Configuration = list[Key]  # the points of one case at one choice of knobs


class KnobPolicy:
    """A replicate is a run of every configuration, in processes of its own. `share` is how much of
    the run's time the replicates beyond the minimum may take."""

    def __init__(self, session: Session, indices: Sequence[int], share: float = 1.0) -> None:
        assert session.study
        options, self._history = session.spec.options, History(session)
        self._groups = _by_environment(session.study, indices)
        self._count = sum(map(len, self._groups))
        self._resumed = self._history.processes > 0
        self._least = max(MIN_REPLICATES, options.processes, self._history.processes)
        self._replicates = self._least
        self._max_time = options.max_time or math.inf
        spare = QUICK_SPARE_TIME if options.quick else SPARE_TIME
        self._spare = share * (SPARE_SHARE * options.max_time if options.max_time else spare)
        self._started = self._elapsed = session.elapsed
        self._runs = 0  # of a configuration, since the start
        self._remark = f"{self._count} knob configurations, at least {self._least} runs of each"
        self._rounds = self._plan()

    def next_round(self, elapsed: float, reserved: float = 0.0) -> Round | Stop:
        """Every configuration needs its runs, so the passes get only the time that those leave."""
        self._elapsed = elapsed
        self._history.catch_up()
        round_ = next(self._rounds, None)
        if round_ and elapsed >= self._max_time:
            return Stop("reached the time limit before every knob configuration had run")
        return round_ or Stop("ran every knob configuration")

    def _plan(self) -> Iterator[Round]:
        replicate = 0
        while replicate < self._replicates:
            done = replicate * self._count
            for group in to_and_fro(self._groups, replicate):
                for repeat in range(REPEATS):
                    for place, keys in enumerate(to_and_fro(group, replicate)):
                        position = done + (len(group) - 1 if repeat else place)
                        yield from self._run(keys, replicate, repeat, position)
                done += len(group)
            replicate += 1
            if replicate % 2 == 0:  # the first run was only a rough guide
                self._replicates = min(self._replicates, max(replicate, self._affordable()))

    def _run(self, keys: list[Key], replicate: int, repeat: int, position: int) -> Iterator[Round]:
        due = [key for key in keys if self._is_due(key, replicate, repeat)]
        if not due:
            return
        total, each = self._replicates * self._count, self._seconds_per_run()
        remark, self._remark = self._remark, ""
        yield Round(
            index=replicate * REPEATS + repeat,
            process=replicate,
            visits=tuple(Visit(*key, VISIT) for key in due),
            doing=f"knob run {position + 1} of {total}",
            fraction=position / total,
            remaining=None if each is None else each * (total - position),
            remarks=(remark,) if remark and not self._resumed else (),
        )
        first, self._runs = not self._runs, self._runs + (repeat == 0)
        if first and (each := self._seconds_per_run()):
            self._replicates = self._affordable()
            total = self._replicates * self._count
            self._remark = f"Planned from the first: {total} runs, about {_about(each * total)}"

    def _is_due(self, key: Key, replicate: int, repeat: int) -> bool:
        history = self._history
        if key in history.failed or (repeat and history.is_program(key)):
            return False
        return history.visits[key, replicate] <= repeat

    def _seconds_per_run(self) -> float | None:
        return (self._elapsed - self._started) / self._runs if self._runs else None

    def _affordable(self) -> int:
        each = self._seconds_per_run()
        pairs = int(self._spare / (2 * each * self._count)) if each else 0
        return max(self._least, min(MAX_REPLICATES, 2 * pairs))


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
