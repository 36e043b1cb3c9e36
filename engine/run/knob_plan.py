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


def knob_rounds(
    recorder: Recorder,
    study: StudySpec,
    indices: Sequence[int],
    elapsed: Callable[[], float],
    share: float,
) -> Iterator[Round]:
    """Every second replicate runs backwards, so that steady drift falls on all alike.

    `share` is how much of the run's time the replicates beyond the minimum may take.
    """
    options, tally = recorder.session.spec.options, _Tally(recorder)
    groups = _by_environment(study, indices)
    replicates = max(MIN_REPLICATES, options.processes, tally.replicates())
    announce = f"{_configurations(study, indices)} knob configurations"
    recorder.record(
        Remark(text=f"{announce} in {len(groups)} processes, at least {replicates} replicates each")
    )
    started, done, replicate, planned = elapsed(), 0, 0, False
    while replicate < replicates:
        step = -1 if replicate % 2 else 1
        for position, keys in enumerate(groups[::step], replicate * len(groups)):
            each = (elapsed() - started) / done if done else None
            if each is not None and not planned:
                spare = options.max_time or (QUICK_SPARE_TIME if options.quick else SPARE_TIME)
                fitting = min(
                    MAX_REPLICATES, int(0.8 * share * spare / (each * len(groups))) // 2 * 2
                )
                replicates, planned = max(replicates, fitting), True
                runs = replicates * len(groups)
                expected = format_seconds(each * runs, 2)
                recorder.record(
                    Remark(text=f"{replicates} replicates: {runs} runs, about {expected}")
                )
            left, ran = replicates * len(groups) - position, False
            for pass_ in range(PASSES):
                if due := [key for key in keys[::step] if tally.due(key, replicate, pass_)]:
                    ran = True
                    yield Round(
                        index=replicate * PASSES + pass_,
                        process=replicate,
                        visits=tuple(Visit(index, size, VISIT) for index, size in due),
                        fraction=position / (position + left),
                        remaining=None if each is None else each * left,
                        doing=f"knob run {position + 1} of {position + left}",
                    )
            done += ran
        replicate += 1


def _by_environment(study: StudySpec, indices: Sequence[int]) -> list[list[Key]]:
    groups: dict[tuple[tuple[str, str], ...], list[Key]] = {}
    for index in indices:
        series = study.series[index]
        keys = groups.setdefault(tuple(sorted(series.env.items())), [])
        keys += [(index, point.size) for point in series.points]
    return list(groups.values())


def _configurations(study: StudySpec, indices: Sequence[int]) -> int:
    return len(
        {
            (series.case, *(series.params[k.name] for k in study.knobs if k.case == series.case))
            for series in (study.series[index] for index in indices)
        }
    )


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
