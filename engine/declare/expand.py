"""From a study to its series, with `--set` and `--only` applied, and to its plain description."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..errors import InputError
from .axes import Axis, Knob, Number, Size, Value, Variants, plain
from .study import Case, Relation, Study, Summand

MAX_SERIES = 5000  # more than this is surely a mistake in --set

_OPTIONAL = ("memos", "totals")  # roles that a relation can do without


@dataclass(frozen=True)
class DeclaredSeries:
    """A case at one choice of variants and knobs."""

    case: Case
    axes: dict[str, Axis]
    params: dict[str, Value]

    @property
    def size_axis(self) -> tuple[str, Size] | None:
        sizes = ((name, axis) for name, axis in self.axes.items() if isinstance(axis, Size))
        return next(sizes, None)

    @property
    def knobs(self) -> dict[str, Knob]:
        return {name: axis for name, axis in self.axes.items() if isinstance(axis, Knob)}

    @property
    def env(self) -> dict[str, str]:
        knobs = self.knobs.items()
        return {variable: str(self.params[name]) for name, knob in knobs for variable in knob.env}

    @property
    def sizes(self) -> Sequence[Number | None]:
        return self.size_axis[1].values if self.size_axis else [None]

    def work(self, size: Number | None) -> float | None:
        return None if size is None or not self.size_axis else self.size_axis[1]._work_at(size)

    def arguments(self, size: Number | None) -> dict[str, Any]:
        """The values of the axes that the case's function names."""
        arguments: dict[str, Any] = {}
        for name in self.case._receives:
            axis = self.axes[name]
            if isinstance(axis, Size):
                arguments[name] = size
            else:
                choices = axis._choices if isinstance(axis, Knob) else axis
                arguments[name] = choices.by_label[self.params[name]]
        return arguments


def expand(study: Study, settings: Mapping[str, str], only: Sequence[str]) -> list[DeclaredSeries]:
    if not study._cases:
        raise InputError(f"the study {study.name!r} has no cases: add one with @study.case(...)")
    known = [*dict.fromkeys(name for case in study._cases.values() for name in case._axes)]
    known += study._options
    for name in settings:
        if name not in known:
            choices = f"it has {', '.join(known)}" if known else "it has none"
            raise InputError(f"--set {name}: {study.name} has no such axis or option; {choices}")
    series: list[DeclaredSeries] = []
    for case in _chosen(study, only):
        axes = {name: _apply(name, axis, settings) for name, axis in case._axes.items()}
        for params in _choices(axes):
            series.append(DeclaredSeries(case, axes, params))
            if len(series) > MAX_SERIES:
                raise InputError(f"{study.name} has over {MAX_SERIES} series: use fewer variants")
    return series


def _chosen(study: Study, only: Sequence[str]) -> list[Case]:
    """A relation's name stands for the cases in it, and a case brings its NAME_defaults."""
    groups = {name: {name, f"{name}_defaults"} for name in study._cases}
    for relation in study._relations:
        members = {each.case.name for value in relation.sums.values() for each in value._summands}
        groups.setdefault(relation.name, members)
    for name in only:
        if name not in groups:
            raise InputError(f"--only {name}: {study.name} has only {', '.join(groups)}")
    wanted = {member for name in only or groups for member in groups[name]}
    return [case for name, case in study._cases.items() if name in wanted]


def _apply(name: str, axis: Axis, settings: Mapping[str, str]) -> Axis:
    try:
        return axis._set(settings[name]) if name in settings else axis
    except InputError as error:
        raise InputError(f"--set {name}: {error}") from None


def _choices(axes: dict[str, Axis]) -> Iterator[dict[str, Value]]:
    variants = {name: axis.by_label for name, axis in axes.items() if isinstance(axis, Variants)}
    knobs = {name: axis for name, axis in axes.items() if isinstance(axis, Knob)}
    for labels in itertools.product(*variants.values()):
        for configuration in _configurations(knobs):
            chosen = {**dict(zip(variants, labels, strict=True)), **configuration}
            yield {name: chosen[name] for name in axes if name in chosen}


def _configurations(knobs: dict[str, Knob]) -> list[dict[str, Value]]:
    """The reference, each knob moved alone, then the corners."""
    reference = {name: knob.reference for name, knob in knobs.items()}
    found = [reference]
    for name, knob in knobs.items():
        found += [{**reference, name: value} for value in knob._choices.by_label]
    for corner in itertools.product(*([knob.reference, *knob.cross] for knob in knobs.values())):
        found.append(dict(zip(knobs, corner, strict=True)))
    return list({tuple(each.values()): each for each in found}.values())


def describe(study: Study, series: list[DeclaredSeries]) -> dict[str, Any]:
    """The study as plain data, in the shape of `session.spec.StudySpec`."""
    indices = {_identity(each, each.params): index for index, each in enumerate(series)}
    description: dict[str, Any] = {
        "name": study.name,
        "summary": str(study.summary),
        "series": [_series(each, indices) for each in series],
        "knobs": list(_knobs(series)),
        "options": [
            {"name": name, "value": value, "help": text}
            for name, (value, text) in study._options.items()
        ],
        "ranks": study.ranks,
    }
    for relation in study._relations:
        description.setdefault(relation.kind, []).extend(_resolved(relation, series))
    return description


def _identity(series: DeclaredSeries, params: dict[str, Value]) -> tuple[Value, ...]:
    return (series.case.name, *params.values())


def _series(series: DeclaredSeries, indices: dict[tuple[Value, ...], int]) -> dict[str, Any]:
    first = {
        name: next(iter(axis.by_label))
        for name, axis in series.axes.items()
        if isinstance(axis, Variants)
    }
    baseline = {**series.params, **first}
    name, axis = series.size_axis or (None, None)
    return {
        "case": series.case.name,
        "params": series.params,
        "axis": name,
        "unit": axis and axis.unit,
        "points": [{"size": size, "work": series.work(size)} for size in series.sizes],
        "size_range": axis and axis._range,
        "env": series.env,
        "baseline": None if baseline == series.params else indices[_identity(series, baseline)],
    }


def _knobs(series: list[DeclaredSeries]) -> Iterator[dict[str, Any]]:
    for case, knobs in {each.case.name: each.knobs for each in series}.items():
        for name, knob in knobs.items():
            yield {
                "case": case,
                "name": name,
                "values": list(knob._choices.by_label),
                "reference": knob.reference,
                "cross": knob.cross,
                "env": knob.env,
                "changes_result": knob.changes_result,
            }


def _resolved(relation: Relation, series: list[DeclaredSeries]) -> Iterator[dict[str, Any]]:
    """One relation for each choice of the variants that `where` leaves open.

    A choice is dropped if `--set` or `--only` has removed a series that it needs.
    """
    needed = {role: value for role, value in relation.sums.items() if role not in _OPTIONAL}
    free: dict[str, dict[Value, None]] = {}
    for summand in (each for value in needed.values() for each in value._summands):
        for index in _matching(summand, {}, series):
            for name, label in series[index].params.items():
                if name not in summand.where:
                    free.setdefault(name, {})[label] = None
    for labels in itertools.product(*free.values()):
        params = dict(zip(free, labels, strict=True))
        found = {
            role: [(each, _matching(each, params, series)) for each in value._summands]
            for role, value in relation.sums.items()
        }
        if all(indices for role in needed for _, indices in found[role]):
            roles = {role: _terms(role, matches) for role, matches in found.items()}
            fields = dict(relation.fields)
            if "at" in fields:
                fields["at"] = [{k: plain(v) for k, v in each.items()} for each in fields["at"]]
            yield {"name": relation.name, "params": params, **roles, **fields}


def _matching(
    summand: Summand, params: dict[str, Value], series: list[DeclaredSeries]
) -> list[int]:
    wanted = {**params, **summand.where}
    return [
        index
        for index, each in enumerate(series)
        if each.case is summand.case
        and all(wanted.get(name, label) == label for name, label in each.params.items())
    ]


def _terms(role: str, matches: list[tuple[Summand, list[int]]]) -> Any:
    if role == "totals":
        return matches[0][1]
    if role == "total":
        return matches[0][1][0]
    # A case named twice is one measurement, so its errors add up rather than in quadrature.
    counts: dict[int, float] = {}
    for summand, indices in matches:
        if indices:
            counts[indices[0]] = counts.get(indices[0], 0.0) + float(summand.count)
    return [{"series": index, "count": count} for index, count in counts.items()]
