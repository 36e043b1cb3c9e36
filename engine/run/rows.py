"""Turns one run of an external program into events for every point that it serves."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ..declare.axes import typed, typical
from ..probe.worker.programs import last_words
from ..probe.worker.protocol import Failure, ProgramRun
from ..session.events import Event, Executed, Failed, Noticed, Samples
from ..session.spec import Number, Params, StudySpec
from ..units import format_size

Key = tuple[int, Number | None]


def failed(key: Key, failure: Failure) -> Failed:
    return Failed(
        series=key[0],
        size=key[1],
        kind=failure.kind,
        message=failure.message,
        detail=failure.detail,
    )


@dataclass(frozen=True)
class ProgramPoints:
    """A run serves the points that differ only in axes which its command line cannot depend on."""

    study: StudySpec
    receives: Sequence[Sequence[str]]  # for each series, the axes that its function names

    def events(self, key: Key, reply: ProgramRun, round_: int, process: int) -> Iterator[Event]:
        yield Executed(
            series=key[0],
            argv=tuple(reply.argv),
            env=self.study.series[key[0]].env | reply.env,
            exit_status=reply.exit_status,
            output=reply.output,
        )
        rows = reply.rows
        carried = {name for row in rows for name in row.at}
        for index, size in self._points(key, carried if rows else None):
            place = self._place(index, size)
            own = [row for row in rows if _belongs(row.at, place)]
            wrong = next((row.wrong for row in own if row.wrong), None)
            if reply.failure:
                yield failed((index, size), reply.failure)
            elif wrong:
                yield Failed(series=index, size=size, kind="wrong-result", message=wrong)
            elif not own:
                ending, detail = last_words(reply.output)
                which = "" if size is None else f" for size {format_size(size)}"
                message = f"the output has no time{which}{ending and f'; it ends{ending}'}"
                yield Failed(series=index, size=size, kind="error", message=message, detail=detail)
            else:
                yield Samples(
                    series=index,
                    size=size,
                    round=round_,
                    process=process,
                    seconds=[row.seconds for row in own],
                    cpu=reply.cpu,
                    lost={0: reply.lost} if reply.lost else {},
                    crowded=reply.crowded,
                    figures=_typical([row.figures for row in own]),
                )
        for message in dict.fromkeys(row.ignored for row in rows if row.ignored):
            yield Noticed(
                code="setting-ignored",
                message=message,
                next_step="Do not credit this setting with the result; find what overrides it.",
                series=key[0],
            )

    def _place(self, index: int, size: Number | None) -> dict[str, Any]:
        series = self.study.series[index]
        return {**series.params, **({series.axis: size} if series.axis else {})}

    def _points(self, key: Key, carried: set[str] | None) -> Iterator[Key]:
        """`carried` holds the axes that the rows name. With no rows, all that could be fail."""
        case, here = self.study.series[key[0]].case, self._place(*key)
        knobs = {knob.name for knob in self.study.knobs if knob.case == case}
        free = (here.keys() if carried is None else carried) - knobs - {*self.receives[key[0]]}
        for index, series in enumerate(self.study.series):
            if series.case == case:
                for size in dict.fromkeys([key[1], *(point.size for point in series.points)]):
                    there = self._place(index, size)
                    if all(there[name] == here[name] for name in here.keys() - free):
                        yield index, size


def _belongs(at: Params, place: dict[str, Any]) -> bool:
    """Output is read as numbers, so a row's 3.1 stands for the variant that was typed as 3.10."""
    return all(
        value in (place[name], typed(str(place[name])))
        for name, value in at.items()
        if name in place
    )


def _typical(figures: list[Params]) -> Params:
    names = dict.fromkeys(name for each in figures for name in each)
    return {name: typical([each[name] for each in figures if name in each]) for name in names}
