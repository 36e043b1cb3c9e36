"""Checks that the points of one worker return what their references do."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from functools import partial

from ...session.events import Agreed, Event, Weighed
from ...session.spec import Agreement
from ..agreement import Looks, judge, unchecked
from ..control import Halted
from ..steering.plan import Key
from .runner import WorkerRunner


def references(runner: WorkerRunner) -> dict[Key, Key]:
    """For each point with a knob moved, the same point with none moved."""
    study, found = runner.study, {}
    places = {(one.case, *one.params.items()): at for at, one in enumerate(study.series)}
    for index, size in runner.prepared:
        series = study.series[index]
        knobs = {one.name: one.reference for one in study.knobs if one.case == series.case}
        if (other := places.get((series.case, *(series.params | knobs).items()), index)) != index:
            found[index, size] = other, size
    return found


def formats_of(events: list[Event], key: Key) -> set[str]:
    """Those of its matrix products, where it has been weighed."""
    weighed = (one for one in events if isinstance(one, Weighed) and (one.series, one.size) == key)
    return {kind for one in weighed if one.work for kind in one.work.flops}


@contextlib.contextmanager
def checking_results(
    reference: WorkerRunner, candidate: WorkerRunner, twins: Callable[[], Mapping[Key, Key]]
) -> Iterator[None]:
    """Records the verdicts when the block ends, also if the run is stopped. `twins` gives the
    reference's point for each of the candidate's."""
    try:
        yield
    except Halted:
        _check(reference, candidate, twins(), lambda runner, key, careful: [])
        raise
    _check(reference, candidate, twins(), _look_again)


def _look_again(runner: WorkerRunner, key: Key, careful: bool) -> Looks:
    with contextlib.suppress(Halted):
        return runner.look_again(key, careful)
    return []


def _check(
    reference: WorkerRunner,
    candidate: WorkerRunner,
    twins: Mapping[Key, Key],
    again: Callable[[WorkerRunner, Key, bool], Looks],
) -> None:
    careful: dict[tuple[int, int], tuple[Looks, Looks]] = {}  # of one size of each series

    def without_dropout(theirs: Key, own: Key) -> tuple[Looks, Looks] | None:
        if (series := (theirs[0], own[0])) not in careful:
            careful[series] = again(reference, theirs, True), again(candidate, own, True)
        return careful[series] if all(careful[series]) else None

    def looks(runner: WorkerRunner, key: Key, least: int) -> list[Looks]:
        """A resumed run has lost the earlier ones."""
        own = runner.looks.setdefault(key, {})
        while len(own) < least and (look := again(runner, key, False)):
            own[-1 - len(own)] = [*look]
        return [*own.values()]

    def verdict(own: Key, theirs: Key) -> Agreement:
        if candidate.history.is_program(own):
            return unchecked("a program's output is not compared")
        formats = formats_of(reference.recorder.session.events, theirs)
        formats |= formats_of(candidate.recorder.session.events, own)
        sides = looks(reference, theirs, 1), looks(candidate, own, 1)
        if len(sides[0]) == 1 and judge(*sides, formats).verdict == "unchecked":
            sides = looks(reference, theirs, 2), sides[1]
        return judge(*sides, formats, partial(without_dropout, theirs, own))

    for own, theirs in sorted(twins.items(), key=lambda pair: (pair[0][0], pair[0][1] or 0)):
        timed = own in candidate.history.latest and theirs in reference.history.latest
        if timed and own not in candidate.failed and theirs not in reference.failed:
            candidate.recorder.record(
                Agreed(series=own[0], size=own[1], agreement=verdict(own, theirs))
            )
