"""What a report says of the inside of a call: what is most worth attacking, and the tables."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace

from ...engine.analysis.part_costs import Breakdown, ModuleCost, Place, Target
from ...engine.analysis.report import Report
from ...engine.analysis.series import Series
from ...engine.session.activity import OperatorTotal
from ...engine.units import format_number, format_size
from ..text import clean, format_cost, format_decimal, format_share, format_time
from . import cells
from .blocks import Column, Evidence, Flame, Note, Paragraph, SourceLine, Table, make_table, number
from .cells import Figure
from .names import asked_point, at_size, headline_point, label
from .parts import (
    Part,
    Tree,
    is_swept,
    module_name,
    power,
    term_columns,
    term_figures,
    traced_tree,
    tree_of,
)
from .steps import beside_name

Frame = Place | str
LISTED, LISTED_DEEP = 0.01, 0.003  # of a call: smaller parts get no row. JSON has them all
MOST_ROWS = 60
MAIN_OPERATOR = 0.1  # of a target
ADDS_UP = 0.25  # of the time: terms that miss it by more are not written as a sum
GAPS = "Gaps are the time for which the device was idle just before an operator's kernels."
UNATTRIBUTED = "(unattributed)"
MASKED = "A rate can pass it by noise, or because masked attention is counted whole."
_LEFT_OUT = {
    "module": ", without the modules inside,",
    "line": ", without the layers that count by their class,",
    "operator": ", outside the modules and your lines,",
}


def targets_of(series: Series | None) -> tuple[Target, ...]:
    return series.breakdown.targets if series and series.breakdown else ()


def where(report: Report, series: Series, blamed: Evidence | None = None) -> Iterator[Paragraph]:
    """Each target in words, over its line. A line that a finding blames is never left out."""
    parts, targets = series.breakdown or Breakdown(), targets_of(series)
    places = [(each.place.file, each.place.line) if each.place else None for each in targets]
    heading, named = "Where", blamed.line if blamed else None
    if blamed and named and blamed.place not in places:
        yield Paragraph("where", named, heading, "answer")
        heading = "Then"
    for target, place in zip(targets, places, strict=True):
        yield Paragraph("where", clean(_in_words(report, series, parts, target)), heading, "answer")
        heading, inside = "Then", f"most in {target.module}" if target.module else ""
        if target.place:
            said = str(target.place), target.source or target.place.function, inside
            line = SourceLine(*map(clean, said))
            line = named if blamed and named and blamed.place == place else line
            yield Paragraph("where", line, role="answer")


def _between(series: Series, target: Target) -> str:
    jitted = any(point.phases and "backward" not in point.phases for point in series.points)
    return beside_name(target.name, jitted)


def _call(report: Report) -> str:
    return "step" if report.watched else "call"


def _are_several(target: Target, parts: Breakdown) -> bool:
    return target.kind == "module" and sum(one.kind == target.name for one in parts.modules) > 1


def _in_words(report: Report, series: Series, parts: Breakdown, target: Target) -> str:
    cost, call, gain = target.cost, _call(report), target.most_gain
    name, verb = f"The {target.kind} {target.name}", "takes"
    if _are_several(target, parts):
        name, verb = f"{target.name} modules", "take"
    if target.kind == "between":
        name, verb = f"Between steps, the time in {_between(series, target)}", "comes to"
    time = (
        format_time(cost.seconds)
        + " a step" * (target.kind == "between")
        + _elsewhere(report, series, parts)
    )
    most = f", so the most to gain is {format_number(gain)}×" if gain else ""
    share = (
        f"{format_share(target.share)} of {'all the time' if target.whole else f'the {call}'}{most}"
    )
    said = [f"{name}{_LEFT_OUT.get(target.kind, '') * target.partial} {verb} {time}, {share}."]
    main = [(one, share) for one, share in target.operators if share >= MAIN_OPERATOR]
    if main and target.kind != "operator":
        said.append(f"Of that, {' and '.join(f'{format_share(s)} is {n}' for n, s in main)}.")
    in_operators = sum(share for _, share in target.operators)
    if target.kind == "line" and parts.operators and in_operators < MAIN_OPERATOR:
        said.append("It is outside the operators: Python, a wait, or the cost of launching them.")
    counted = {each.name for each in parts.operators if each.flop_rate}
    if target.flop_rate and counted.intersection(one for one, _ in main):
        said.append(f"Overall that is {_rate(target.flop_rate, parts)}.")
    return " ".join([*said, *filter(None, [_terms(series, parts, target)])])


def _elsewhere(report: Report, series: Series, parts: Breakdown) -> str:
    """The size that was divided, unless it is the one that the report answers for."""
    point = asked_point(report, series)
    if parts.size is None or (point and point.size == parts.size):
        return ""
    return f" at {series.axis}={format_size(parts.size)}"


def _terms(series: Series, parts: Breakdown, target: Target) -> str:
    if not is_swept(series):
        return ""
    fixed, marginal, exponent = target.cost.terms
    start, each = format_time(fixed), format_cost(marginal, series.unit or series.axis)
    if exponent:
        rest = f"{start} is fixed, and the rest" if fixed else "It"
        end = f", to {each} at the largest sizes" * bool(marginal)
        return f"{rest} grows as {power(series, exponent.value)}{end}."
    if not (fixed and marginal):
        return f"{start} is fixed." if fixed else f"It costs {each}." * bool(marginal)
    works = (point.work for point in series.points if point.size == parts.size)
    work, seconds = next(works, None), target.cost.seconds.value
    bent = series.fit is not None and series.fit.shape == "piecewise"
    if abs(fixed.value + marginal.value * work - seconds) > ADDS_UP * seconds if work else bent:
        return f"It has {start} fixed at the smallest sizes, and {each} at the largest."
    return f"It is {start} fixed, plus {each}."


def _rate(rate: float, parts: Breakdown) -> str:
    said, peak = format_decimal(rate, "FLOP/s"), parts.peak_flop_rate
    if not peak:
        return said
    masked = any("attention" in each.name for each in parts.operators)
    why = "masked attention is counted whole" if masked else "which is only a measurement too"
    return f"{said}, {format_share(rate / peak)} of the peak" + f" ({why})" * (rate > peak)


def achieved(report: Report, series: Series) -> str:
    """The FLOP rate of a whole call, as a sentence. Empty where that is unknown."""
    parts = series.breakdown
    if not (parts and parts.flop_rate):
        return ""
    at = _elsewhere(report, series, parts)
    return f"The {_call(report)}{at} achieves {_rate(parts.flop_rate.value, parts)}."


def limits(series: Series) -> list[str]:
    """Why a breakdown is not whole, and what to bear in mind."""
    if (parts := series.breakdown) is None:
        return []
    missing = "Operators are not known" if parts.seconds else "There is no breakdown"
    said = [f"{missing}: {parts.problem.rstrip('.')}."] if parts.problem else []
    caveat = parts.caveat and f"In the breakdown, {parts.caveat.rstrip('.')}."
    return list(map(clean, [*said, caveat] if caveat else said))


def targets_table(series: Series | None) -> Table:
    """The targets in one row each."""
    if not (series and series.breakdown):
        return Table("targets", "")
    terms = term_columns(series, 2)
    columns = [
        Column("to attack", code=True),
        number("time"),
        number("share"),
        number("max gain"),
        Column("line", sparse=True, code=True),
        Column("main operator", sparse=True, code=True),
        *terms.values(),
    ]
    rows = [
        [
            (one.source if one.kind == "line" else None)
            or (_between(series, one) if one.kind == "between" else None)
            or one.name + " modules" * _are_several(one, series.breakdown),
            cells.time(one.cost.seconds.value),
            cells.share(one.share),
            Figure(gain, f"{format_number(gain)}×") if (gain := one.most_gain) else "",
            str(one.place or ""),
            next((name for name, share in one.operators if share >= MAIN_OPERATOR), ""),
            *(term_figures(series, one.cost.terms).get(key, "") for key in terms),
        ]
        for one in series.breakdown.targets
    ]
    return make_table("targets", "", columns, rows)


def _table(tree: Tree, id: str, title: str, least: float, kept: set[Hashable] | None) -> Table:
    """The parts with at least that share. Below the roots, only those whose keys are `kept`."""
    large = least * tree.whole
    every = tree.walk(lambda path, part: part.seconds >= large and kept != set())
    shown = [
        (path, part)
        for path, part in every
        if part.seconds >= large and (len(path) == 2 or kept is None or part.key in kept)
    ]
    # No part is larger than its parent, so the largest ones still form a tree.
    largest = set(sorted(range(len(shown)), key=lambda at: -shown[at][1].seconds)[:MOST_ROWS])
    rows = (("· " * (len(p) - 2), part) for at, (p, part) in enumerate(shown) if at in largest)
    return tree.table(id, title, rows)


def _noted(table: Table, notes: Iterable[str]) -> Table:
    return replace(table, notes=tuple(Note(clean(text)) for text in notes if text and table.rows))


def _title(what: str, report: Report, series: Series, parts: Breakdown) -> str:
    return f"{what}: {at_size(label(series, report), parts.size, series.axis)}"


def _keys(modules: Iterable[ModuleCost]) -> Iterator[Hashable]:
    for module in modules:
        yield module.name, module.kind
        yield from _keys(module.children)


def modules_table(report: Report, series: Series, deep: bool = False) -> Table:
    """`deep` puts each module's own operators under it."""
    parts = series.breakdown or Breakdown()
    title, kept = _title("Modules", report, series, parts), None if deep else {*_keys(parts.tree)}
    table = _table(
        tree_of(series, "module"), "modules", title, LISTED_DEEP if deep else LISTED, kept
    )
    return _noted(table, [about_modules(report, parts)])


def about_modules(report: Report, parts: Breakdown) -> str:
    share = format_share(min(parts.in_modules, 1.0))
    said = f"{share} of the {_call(report)} is in modules. A row includes its children and repeats."
    return said + " Each is fitted alone, so terms need not add up." * (parts.size is not None)


def operators_table(
    report: Report, series: Series, deep: bool = False, whole: bool = False
) -> Table:
    """`deep` puts each one's kernels and shapes under it. `whole` keeps and wraps every column."""
    parts, tree = series.breakdown or Breakdown(), tree_of(series, "operator")
    if whole:
        columns = {key: replace(one, priority=0, code=False) for key, one in tree.columns.items()}
        tree = replace(tree, columns=columns)
    title = _title("Operators", report, series, parts)
    table = _table(tree, "operators", title, *((LISTED_DEEP, None) if deep else (LISTED, set())))
    return _noted(table, [about_operators(report, parts, deep)])


def about_operators(report: Report, parts: Breakdown, deep: bool = True) -> str:
    share = format_share(min(parts.in_operators, 1.0))
    said = [f"{share} of the {_call(report)} is in operators, each without those that it calls."]
    listed = [one for one in parts.operators if deep or one.cost.share >= LISTED]
    rates = [one.flop_rate for one in listed if one.flop_rate]
    rates += [use.flop_rate for one in listed for use in one.uses if use.flop_rate and deep]
    if rates and (peak := parts.peak_flop_rate):
        said += [f"The measured peak is {format_decimal(peak, 'FLOP/s')}."]
        said += [MASKED] * (max(rates) > peak)
    elif rates:
        said += ["The device's peak is unknown. A run or a trial with time to spare measures it."]
    if any(one.traced for one in parts.operators):
        said.append(GAPS)
    return " ".join(said)


def traced_table(operators: Sequence[OperatorTotal], title: str, deep: bool = True) -> Table:
    """The operators of a kernel trace. `deep` puts their kernels under them."""
    table = _table(traced_tree(operators), "operators", title, LISTED_DEEP, None if deep else set())
    return _noted(table, [about_traced(operators)])


def about_traced(operators: Sequence[OperatorTotal]) -> str:
    said = "Shares are of these operators, and times include the cost of tracing."
    return f"{said} {GAPS}" if any(each.gaps for each in operators) else said


def inside(report: Report, index: int, deep: bool = False) -> list[Table]:
    """All the tables of one series' modules and operators."""
    series = report.series[index]
    point, name = headline_point(report, series), label(series, report)
    tables = [modules_table(report, series, deep), operators_table(report, series, deep, True)]
    if point and point.usage.operators:
        title = f"Kernels by operator: {at_size(name, point.size, series.axis)}"
        tables.append(replace(traced_table(point.usage.operators, title), id="operator-kernels"))
    return [table for table in tables if table]


def stacks(parts: Breakdown) -> Iterator[tuple[tuple[Frame, ...], float]]:
    """For a flame graph: the pass, if there are two, then lines, modules and the operator."""
    names = {each.name: module_name(each.name, each.kind) for each in parts.modules}
    trains = any(each.backward for each in parts.slices)
    for each in parts.slices:
        start = ["backward" if each.backward else "forward and the rest"] * trains
        modules = (names.get(name, name) for name in each.modules)
        frames = (*each.lines, *modules, *filter(None, [each.operator]))
        yield (*start, *(frames or [UNATTRIBUTED])), each.seconds


def flame(report: Report, series: Series) -> Flame:
    parts = series.breakdown or Breakdown()
    named = tuple((tuple(clean(str(f)) for f in stack), time) for stack, time in stacks(parts))
    return Flame("flame", clean(_title("Flame graph", report, series, parts)), named)


def largest_operator(operators: Sequence[OperatorTotal]) -> str:
    """Of a trace file, as a sentence."""
    tree = traced_tree(operators)

    def told(part: Part) -> str:
        return (
            f"{part.name} ({format_time(part.seconds)}, {format_share(part.seconds / tree.whole)})"
        )

    whose = " on the device" * any(each.device for each in operators)
    most = ", ".join(map(told, tree.roots[:3])) if tree.whole else ""
    return clean(f"The most time{whose} is in {most}.") if most else ""
