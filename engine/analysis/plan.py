"""The largest size within a memory limit, a latency limit, or both."""

import itertools
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from ..errors import InputError
from ..session.spec import Number, Params
from ..stats.estimate import Estimate
from ..units import (
    format_bytes,
    format_number,
    format_seconds,
    format_size,
    parse_size,
    parse_time,
)
from .memory import MemoryModel, largest, reach
from .report import Report
from .roofline import per_second
from .series import Point
from .surfaces import Grid
from .whatif import named_sizes, predict_grid

Limiter = Literal["memory", "latency", "range"]

_LIMIT = re.compile(r"(?<!\S)(?:--)?(memory|latency)(?:\s*(?:<=|[=<])\s*|\s+|$)(\S*)")
TENSORS_ALONE = (
    "this counts tensors alone: the process, which takes much more, was not measured. "
    "Run the case alone, with no --quick or --max-time"
)
VARIED = "its batches differ in size, and one larger than those that were seen needs more"
UNSURE = 1.25  # an upper end this many times the likely memory wastes a fifth of the limit
BETTER = 1.05  # the throughput of a smaller size is told from this many times the plan's


@dataclass(frozen=True)
class Limits:
    memory: float | None = None
    latency: float | None = None

    @staticmethod
    def parse(memory: str | None, latency: str | None) -> "Limits":
        return Limits(
            _limit("--memory", memory, parse_size), _limit("--latency", latency, parse_time)
        )

    def __str__(self) -> str:
        said = ((self.memory, format_bytes), (self.latency, format_seconds))
        return " and ".join(text(limit) for limit, text in said if limit)


def _limit(flag: str, text: str | None, parse: Callable[[str], float]) -> float | None:
    try:
        amount = None if text is None else parse(text)
    except InputError as error:
        raise InputError(f"{flag}: {error}") from None
    if amount is not None and not 0 < amount < math.inf:
        raise InputError(f"{flag} must be above 0, not {text}")
    return amount


def typed_limits(text: str) -> tuple[list[str], Limits | None]:
    """The other words, and the limits: as on the command line, or as `memory=24G latency=50ms`."""
    found = {match[1]: match[2] for match in _LIMIT.finditer(text)}
    limits = Limits.parse(found.get("memory"), found.get("latency")) if found else None
    return _LIMIT.sub("", text).split(), limits


@dataclass(frozen=True)
class Plan:
    case: str
    params: Params
    axis: str  # the one whose size was sought
    sizes: dict[str, Number]  # without that axis if nothing fits
    limited_by: Limiter
    unit: str
    seconds: Estimate | None = None
    peak_memory: Estimate | None = None
    needed_memory: Estimate | None = None  # all that the GPU, or on the CPU the process, must hold
    throughput: Estimate | None = None
    extrapolated: bool = False
    notes: tuple[str, ...] = ()  # clauses

    @property
    def fits(self) -> bool:
        return self.axis in self.sizes


def plans(report: Report, words: Sequence[str], limits: Limits) -> list[Plan]:
    """`words` hold axes, as `seq=2048`. Of the others the first is sought, for each of the rest."""
    if limits.memory is None and limits.latency is None:
        raise InputError("give a limit: --memory 24G, --latency 50ms, or both")
    if not report.grids:
        raise InputError("there is nothing to plan from: no series has a size axis")
    bare, held = named_sizes(report, words)
    if bare:
        axis = report.grids[0].axes[-1]
        raise InputError(f"{format_size(bare[0])} needs the name of its axis, such as {axis}=SIZE")
    found, refusals = list[Plan](), list[str]()
    for grid in report.grids:
        try:
            found += _of_grid(report, grid, held, limits)
        except InputError as error:
            refusals.append(str(error))
            said = (str(error).removeprefix(f"{grid.label}: "),)
            found.append(Plan(grid.case, grid.params, grid.axes[0], {}, "range", "", notes=said))
    if len(refusals) == len(report.grids):
        raise InputError(refusals[0])
    return found


def declared_plans(report: Report) -> Iterator[tuple[str, Limits, list[Plan]]]:
    """Those of `study.plan`. With no memory limit, that of the device applies where it is known."""
    for spec in report.study.plans if report.study else ():
        for grid in (each for each in report.grids if min(each.series) in spec.totals):
            model = _model(report, grid)
            capacity = model.device.capacity if model else None
            limits = Limits((spec.memory or capacity) if model else None, spec.latency)
            try:
                found = _of_grid(report, grid, {}, limits) if str(limits) else []
            except InputError:  # not enough has been measured yet
                continue
            unknown = ("its memory was not measured, so no memory limit was applied",) * (not model)
            if found:
                yield spec.name, limits, [replace(one, notes=one.notes + unknown) for one in found]


def _model(report: Report, grid: Grid) -> MemoryModel | None:
    return report.series[min(grid.series)].memory


def _of_grid(
    report: Report, grid: Grid, held: Mapping[str, list[Number]], limits: Limits
) -> list[Plan]:
    free = [axis for axis in grid.axes if axis not in held]
    if not free:
        raise InputError(f"{grid.label}: every axis is held, so there is no size to seek")
    for name in held.keys() & grid.params.keys():
        if held[name] != [grid.params[name]]:
            raise InputError(f"{grid.label}: {name} was not measured at any other size")
    points = {
        grid.place(index, point.size): point
        for index in grid.series
        for point in report.series[index].points
        if point.size is not None
    }
    if limits.memory is not None and _model(report, grid) is None:
        raise InputError(f"{grid.label}: its memory was not measured: {_why_not(report, points)}")
    if not any(point.cost for point in points.values()):
        raise InputError(f"{grid.label}: its time was not measured")
    others = [axis for axis in grid.axes if axis != free[0]]
    choices = itertools.product(*(held.get(axis) or grid.values(axis) for axis in others))
    return [
        _Search(report, grid, points, free[0], dict(zip(others, sizes, strict=True)), limits).plan()
        for sizes in choices
    ]


def _why_not(report: Report, points: Mapping[tuple[Number, ...], Point]) -> str:
    if report.spec.reader:
        return "only `costtui run` and `costtui watch --set` do that"
    if report.spec.options.no_trace:
        return "the run had --no-trace"
    problems = (each.weighed.problem for each in points.values() if each.weighed)
    needs = (
        "a trial that outlasts its --steps"
        if report.spec.watch
        else "a whole run of a torch or JAX call"
    )
    return next(filter(None, problems), f"that needs {needs}")


@dataclass
class _Search:
    report: Report
    grid: Grid
    points: Mapping[tuple[Number, ...], Point]
    axis: str
    held: dict[str, Number]
    limits: Limits

    def plan(self) -> Plan:
        at = self.grid.axes.index(self.axis)
        seen = {place[at] for place, point in self.points.items() if point.cost and not point.error}
        top = max(seen, default=0)
        if top <= 0:
            raise InputError(f"{self.grid.label}: no {self.axis} above 0 was measured")
        end, why_end = self._end(at, top)
        size = largest(lambda size: not self._broken(size), seen, end)
        beyond = None if size == end else self._broken(_next_after(size, seen))
        limiter, why = beyond or ("range", why_end)
        series = self.report.series[min(self.grid.series)]
        case, params, unit = self.grid.case, self.grid.params, series.unit or self.grid.axes[0]
        if size is None:
            return Plan(
                case, params, self.axis, self.held, limiter, unit, notes=(f"nothing fits: {why}",)
            )
        sizes = self._sizes(size)
        time, model = predict_grid(self.report, self.grid, sizes), series.memory
        peak, throughput = model.at(sizes) if model else None, per_second(time.work, time.seconds)
        notes = [
            why if limiter == "range" else None,
            time.caveat,
            self._better(at, size, throughput),
        ]
        if model and peak:
            room = model.device.capacity
            if room and peak.needed.value > room:
                notes.append(f"that is more memory than this device's {format_bytes(room)}")
            on_cpu = any(point.usage.device == "cpu" for point in self.points.values())
            if self.limits.memory and on_cpu and not model.process:
                notes.append(TENSORS_ALONE)
            if limiter == "memory" and _upper(peak.needed) > UNSURE * peak.needed.value:
                notes.append("its memory is unsure this far out, so measure more and larger sizes")
            if self.limits.memory and any(each.varied for each in model.points.values()):
                notes.append(VARIED)
            if model.eager and model.measured(model.largest) is None and not model.process:
                notes.append("memory was seen with torch.compile off, which usually needs more")
        return Plan(
            case,
            params,
            self.axis,
            sizes,
            limiter,
            unit,
            time.seconds,
            peak.bytes if peak else None,
            peak.needed if peak else None,
            throughput,
            time.extrapolated or bool(self.limits.memory and model and not model.covers(sizes)),
            tuple(filter(None, notes)),
        )

    def _sizes(self, size: Number) -> dict[str, Number]:
        return {axis: self.held.get(axis, size) for axis in self.grid.axes}

    def _end(self, at: int, top: Number) -> tuple[Number, str]:
        """Sizes that failed end the search, unless more memory would have saved them."""
        for place, point in sorted(self.points.items(), key=lambda item: item[0][at]):
            within = all(
                a <= b for a, b in zip(place, self._sizes(place[at]).values(), strict=True)
            )
            spared = point.out_of_memory and self.limits.memory is not None
            if point.error and within and not spared:
                worked = [p[at] for p, one in self.points.items() if self._works_beside(p, one)]
                if place[at] > (last := max(worked, default=top)):
                    return last, f"{self.axis}={format_size(place[at])} failed when it was run"
        times = reach(None if self.limits.latency else _model(self.report, self.grid))
        return top * times, f"no limit binds up to {times:,} times the largest measured size"

    def _works_beside(self, place: tuple[Number, ...], point: Point) -> bool:
        sizes = dict(zip(self.grid.axes, place, strict=True))
        return bool(point.cost and not point.error) and all(
            sizes[a] >= s for a, s in self.held.items()
        )

    def _broken(self, size: Number) -> tuple[Limiter, str] | None:
        """The limit that this size may pass, by the upper end of its interval."""
        sizes, (memory, latency) = self._sizes(size), (self.limits.memory, self.limits.latency)
        named = f"{self.axis}={format_size(size)}"
        if memory is not None:
            model = _model(self.report, self.grid)
            if not (peak := model.at(sizes) if model else None):
                return "range", f"memory was weighed at too few sizes to tell it at {named}"
            if (most := _upper(peak.needed)) > memory:
                return "memory", f"{named} needs up to {format_bytes(most)}"
        if latency is not None:
            time = predict_grid(self.report, self.grid, sizes)
            if time.seconds is None:
                return "range", f"the time at {named} is unknown: {time.caveat}"
            if (most := _upper(time.seconds)) > latency:
                return "latency", f"{named} takes up to {format_seconds(most)}"
        return None

    def _better(self, at: int, size: Number, throughput: Estimate | None) -> str | None:
        smaller = [
            (point.throughput, place[at])
            for place, point in self.points.items()
            if point.throughput and place[at] < size and not point.error
            if place == tuple(self._sizes(place[at]).values()) and not self._broken(place[at])
        ]
        if not smaller or throughput is None:
            return None
        best, where = max(smaller, key=lambda pair: pair[0].value)
        if best.value < BETTER * throughput.value or (best.low or best.value) < throughput.value:
            return None
        gain = format_number(best.value / throughput.value)
        return f"the smaller {self.axis}={format_size(where)} has {gain} times the throughput"


def _upper(estimate: Estimate) -> float:
    high = estimate.high
    return estimate.value if high is None or math.isnan(high) else high


def _next_after(size: Number | None, seen: set[Number]) -> Number:
    if size is None:
        return 1 if all(float(each).is_integer() for each in seen) else min(seen)
    return size + 1 if isinstance(size, int) else size * 1.002
