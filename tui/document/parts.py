"""The parts of a call as trees, by module, operator, line or function, and tables of them.

A model may have thousands of parts, so a part's figures and children are made when it is shown.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Literal

from ...engine.analysis.lines.findings import what_it_does
from ...engine.analysis.lines.profile import by_function
from ...engine.analysis.part_costs import (
    Breakdown,
    Cost,
    LineCost,
    ModuleCost,
    OperatorCost,
    OperatorUse,
    Place,
    Slice,
    Terms,
)
from ...engine.analysis.series import Series
from ...engine.probe.inspectors.recording import Shapes
from ...engine.session.activity import KernelTotal, OperatorTotal
from ...engine.session.spec import Number
from ...engine.units import format_bytes, format_size
from ..text import format_cost, format_count, format_decimal, format_time, per
from . import cells
from .blocks import Column, Row, Table, make_table, number
from .cells import UNKNOWN, Cell, Figure, bare
from .layout import cut

Grouping = Literal["module", "operator", "line", "function"]
PartPath = tuple[Hashable, ...]  # a grouping, and then keys from a root down
Figures = dict[str, Cell]  # by the keys of a tree's columns
LONGEST = 80  # characters of a line of source or a kernel's name; a narrower table cuts it further
NEGLIGIBLE = 0.001  # of a call: an operator with less is not listed inside a module or a line
LINES = 4  # of an operator, in a table
CALLS_OTHERS = 1.05  # times its own cost, from which a line's total with what it calls is shown


@dataclass(eq=False)
class Part:
    key: Hashable  # among its siblings
    name: str
    seconds: float
    place: Place | None
    figures: Callable[[], Figures]
    about: Callable[[], str]  # what a row has no room for, with intervals
    below: Callable[[], Iterable["Part"]] = tuple

    @cached_property
    def children(self) -> list["Part"]:
        return list(self.below())


@dataclass(frozen=True)
class Tree:
    by: Grouping
    columns: Mapping[str, Column]  # after the one with the names
    roots: Sequence[Part]
    whole: float  # seconds, of which the parts have shares

    def walk(self, is_open: Callable[[PartPath, Part], bool]) -> list[tuple[PartPath, Part]]:
        """The parts from the top down, without those inside closed ones."""
        found: list[tuple[PartPath, Part]] = []
        waiting: list[tuple[PartPath, Part]]
        waiting = [((self.by, part.key), part) for part in reversed(self.roots)]
        while waiting:
            path, part = waiting.pop()
            found.append((path, part))
            if is_open(path, part):
                waiting += (((*path, each.key), each) for each in reversed(part.children))
        return found

    def table(self, id: str, title: str, parts: Iterable[tuple[str, Part]]) -> Table:
        """Each part comes with what to put before its name."""
        rows = []
        for prefix, part in parts:
            share = cells.share(part.seconds / self.whole if self.whole else None)
            said = {"time": cells.time(part.seconds), "share": share, **part.figures()}
            row = [said.get(key, "") for key in self.columns]
            back = min(cells.value_of(said.get("backward", "")) or 0.0, part.seconds)
            rows.append(Row((prefix + part.name, *row), bar=(part.seconds - back, back)))
        passes = ("forward", "backward") if any(row.bar[1] for row in rows) else ()
        columns = [Column(self.by, code=True), *self.columns.values()]
        return make_table(id, title, columns, rows, bar_parts=passes)


def groupings(series: Series) -> list[Grouping]:
    """Those by which something is known."""
    parts, lines = series.breakdown or Breakdown(), series.lines and series.lines.lines
    known: dict[Grouping, object] = {"module": parts.tree, "operator": parts.operators}
    known |= {"line": lines, "function": lines}
    return [by for by, found in known.items() if found]


def tree_of(series: Series, by: Grouping, size: Number | None = None) -> Tree:
    """Lines are at the inspected size nearest to `size`, and the rest at the size that matters."""
    trees = _Trees(series)
    if by in ("line", "function"):
        return trees.lines(by, size)
    return trees.modules() if by == "module" else trees.operators()


def is_swept(series: Series) -> bool:
    return len(series.points) > 1


def term_columns(series: Series, priority: int) -> dict[str, Column]:
    titles = {"fixed": "fixed", "marginal": per(series.unit or series.axis), "growth": "grows as"}
    return {key: number(title, priority, sparse=True) for key, title in titles.items()}


def term_figures(series: Series, terms: Terms) -> Figures:
    if not is_swept(series):
        return {}
    fixed, marginal, exponent = terms
    growth = Figure(exponent, power(series, exponent.value)) if exponent else ""
    fixed_time, marginal_time = cells.time(bare(fixed)), cells.time(bare(marginal))
    return {"fixed": fixed_time, "marginal": marginal_time, "growth": growth}


def power(series: Series, exponent: float) -> str:
    """`length^1.9`. An exponent is of the work, where a study declares that."""
    declared = any(point.size != point.work for point in series.points if point.work)
    return f"{'work' if declared else series.axis}^{exponent:.1f}"


def term_words(series: Series, terms: Terms) -> list[str]:
    """With their intervals."""
    fixed, marginal, exponent = terms
    said = [format_time(fixed) + " fixed" * is_swept(series)] * bool(fixed)
    said += [format_cost(marginal, series.unit or series.axis)] * bool(marginal)
    return said + ([f"grows as {power(series, exponent.value)}"] if exponent else [])


def about_line(series: Series, line: LineCost) -> str:
    """Its terms with their intervals, and why it takes that time."""
    terms = term_words(series, Terms(line.fixed, line.marginal, line.exponent))
    terms = terms or [format_time(line.nearest(None).cost)]
    return _sentence(*terms, what_it_does(line))


def module_name(name: str, kind: str | None) -> str:
    """`attn (Attention)`. The model itself has no name."""
    return f"{name} ({kind})" if name and kind and kind != name else name or kind or "the model"


def format_shapes(shapes: Shapes) -> str:
    return " ".join("×".join(map(str, shape)) for shape in shapes if shape)


def format_places(places: Iterable[Place]) -> str:
    """`model.py:90,88 train.py:12`."""
    by_file = defaultdict[str, list[Place]](list)
    for place in places:
        by_file[place.file].append(place)
    return " ".join(
        ",".join([str(first), *(str(each.line) for each in rest)])
        for first, *rest in by_file.values()
    )


def _sentence(*clauses: str | None) -> str:
    return ", ".join(filter(None, clauses)) + "."


def _largest_first(parts: Iterable[Part]) -> list[Part]:
    return sorted(parts, key=lambda part: -part.seconds)


class _Trees:
    def __init__(self, series: Series) -> None:
        self._series, self._parts = series, series.breakdown or Breakdown()
        self._whole = self._parts.seconds.value if self._parts.seconds else 0.0
        self._trains = any(each.backward for each in self._parts.slices)

    @cached_property
    def _slices(self) -> dict[str | Place, list[Slice]]:
        """Those with an operator, by their innermost module and by their innermost line."""
        found = defaultdict[str | Place, list[Slice]](list)
        for each in self._parts.slices:
            owners: list[str | Place] = [*each.modules[-1:], *each.lines[-1:]]
            for owner in owners if each.operator else ():
                found[owner].append(each)
        return found

    def _passes(self, seconds: float, backward: float) -> Figures:
        if not self._trains:
            return {}
        forward = max(seconds - backward, 0.0)
        return {"forward": cells.time(forward or None), "backward": cells.time(backward or None)}

    def _operators_in(self, owners: Iterable[str | Place]) -> Iterator[Part]:
        by_name = defaultdict[str, list[Slice]](list)
        for each in (each for owner in owners for each in self._slices.get(owner, ())):
            by_name[each.operator or ""].append(each)
        for name, own in by_name.items():
            seconds, lines = sum(each.seconds for each in own), defaultdict[Place, float](float)
            for each in own:
                for line in each.lines[-1:]:
                    lines[line] += each.seconds
            if seconds < NEGLIGIBLE * self._whole:
                continue
            places = [place for place, _ in Counter(lines).most_common()]
            passes = partial(self._passes, seconds, sum(e.seconds for e in own if e.backward))
            about = partial(_sentence, f"{name}: {format_time(seconds)}", format_places(places))
            yield Part(("operator", name), name, seconds, next(iter(places), None), passes, about)

    def _cost_figures(self, cost: Cost) -> Figures:
        terms = term_figures(self._series, cost.terms)
        return self._passes(cost.seconds.value, cost.backward.value) | terms

    def _cost_words(self, name: str, cost: Cost) -> list[str]:
        terms = term_words(self._series, cost.terms) if is_swept(self._series) else []
        return [f"{name}: {format_time(cost.seconds)}", *terms]

    def modules(self) -> Tree:
        swept = is_swept(self._series)
        columns = {
            "time": number("time", priority=4 * self._trains),
            "share": number("share", ranks=True),
            "forward": number("forward", sparse=True),
            "backward": number("backward", sparse=True),
            "saved": number("saved", priority=1 + swept, sparse=True),
            **term_columns(self._series, 1),
            "growth": number("grows as", priority=3, sparse=True),
            "line": Column("line", priority=5, sparse=True),
        }
        return Tree("module", columns, [self._module(m, "") for m in self._parts.tree], self._whole)

    def _module(self, module: ModuleCost, parent: str) -> Part:
        own = module.name.removeprefix(f"{parent}.").removeprefix(f"{parent}/")
        count, saved = len(module.names), module.saved_bytes
        name = module_name(own, module.kind) + f" ×{count}" * (count > 1)

        def figures() -> Figures:
            known: Figures = {"saved": cells.memory(saved), "line": str(module.place or "")}
            return known | self._cost_figures(module.cost)

        def about() -> str:
            title = (module.name or name) + f", all {count} together" * (count > 1)
            keeps = f"keeps {format_bytes(saved)} for the backward pass" if saved else None
            return _sentence(*self._cost_words(title, module.cost), keeps)

        def below() -> list[Part]:
            inner = (self._module(each, module.name) for each in module.children)
            return _largest_first([*inner, *self._operators_in(module.names)])

        seconds, key = module.cost.seconds.value, (module.name, module.kind)
        return Part(key, name, seconds, module.place, figures, about, below)

    def operators(self) -> Tree:
        columns = {
            "calls": number("calls", priority=1),
            "time": number("time"),
            "share": number("share", ranks=True),
            "gaps": number("gaps", priority=2, sparse=True),
            "rate": number("FLOP/s", priority=1, sparse=True),
            "peak": number("of peak", priority=2, sparse=True),
            "line": Column("lines", sparse=True, code=True),
            "shapes": Column("shapes", priority=3, sparse=True, code=True),
            "module": Column("module", priority=4, sparse=True, code=True),
            **term_columns(self._series, 5),
        }
        roots = [self._operator(each) for each in self._parts.operators if each.cost.seconds.value]
        return Tree("operator", columns, roots, self._whole)

    def _rate(self, rate: float | None) -> Figures:
        peak = self._parts.peak_flop_rate
        share = rate / peak if rate and peak else None
        return {"rate": cells.decimal(rate), "peak": cells.share(share)}

    def _operator(self, operator: OperatorCost) -> Part:
        traced, places = operator.traced, format_places(operator.places)
        shapes = format_shapes(operator.uses[0].shapes) if operator.uses else ""

        def figures() -> Figures:
            dearest = format_places(operator.places[:LINES]) + " …" * (len(operator.places) > LINES)
            known: Figures = {"calls": cells.count(operator.calls), "line": dearest}
            known |= {"shapes": shapes, "module": operator.module or ""}
            known["gaps"] = cells.time(traced.gaps if traced else None)
            return known | self._rate(operator.flop_rate) | self._cost_figures(operator.cost)

        def about() -> str:
            said = self._cost_words(operator.name, operator.cost)
            return _sentence(*said, places and f"from {places}")

        def below() -> Iterator[Part]:
            yield from map(_kernel, traced.kernels if traced else ())
            yield from map(self._use, operator.uses)

        seconds, place = operator.cost.seconds.value, next(iter(operator.places), None)
        return Part(operator.name, operator.name, seconds, place, figures, about, below)

    def _use(self, use: OperatorUse) -> Part:
        shapes, rate = format_shapes(use.shapes), use.flop_rate
        known: Figures = {"calls": cells.count(use.calls), "line": str(use.place or "")}
        known |= {"module": use.module or "", **self._rate(rate)}
        about = partial(
            _sentence,
            f"{format_time(use.seconds)} in {format_count(use.calls)} call{'s' * (use.calls != 1)}",
            shapes and f"on {shapes}",
            use.module and f"in {use.module}",
            format_decimal(rate, "FLOP/s") if rate else None,
        )
        name = shapes or use.module or str(use.place or "no shapes")
        key = use.shapes, use.module, use.place
        return Part(key, name, use.seconds, use.place, known.copy, about)

    def lines(self, by: Grouping, size: Number | None) -> Tree:
        series, swept = self._series, is_swept(self._series)
        lines = series.lines.lines if series.lines else ()
        sizes = list(lines[0].sizes) if lines else [None]
        shown = sizes[-1] if size is None else min(sizes, key=lambda each: abs((each or 0) - size))
        columns = {
            "source": Column("source", code=True, sparse=True),
            **term_columns(series, 0),
            "growth": number("grows as", priority=4, sparse=True),
            "time": number(f"at {format_size(shown)}" if swept else "time", priority=2 * swept),
            "backward": number("backward", priority=2, sparse=True),
            "inclusive": number("with calls", priority=3, sparse=True),
            "host": number("host", priority=4, sparse=True),
            "device": number("device", priority=4, sparse=True),
            "calls": number("calls", priority=6, sparse=True),
            "launches": number("launches", priority=5, sparse=True),
            "cause": Column("cause", priority=3, sparse=True),
        }
        roots = [self._line(line, shown) for line in lines]
        whole = sum(part.seconds for part in roots)
        if by == "function":
            roots = [self._function(each, roots, shown) for each in by_function(lines)]
        return Tree(by, columns, roots, whole)

    def _line(self, line: LineCost, size: Number | None) -> Part:
        own, place = line.nearest(size), line.place

        def figures() -> Figures:
            total = bare(own.inclusive) or 0.0
            return {
                "source": cut(line.source or f"in {place.function}", LONGEST),
                **term_figures(self._series, Terms(line.fixed, line.marginal, line.exponent)),
                "backward": cells.time(bare(own.backward) or None),
                "inclusive": cells.time(total if total > CALLS_OTHERS * own.cost.value else None),
                "host": cells.time(None if own.device is None else own.host),
                "device": cells.time(own.device),
                "calls": cells.count(round(own.hits) if own.hits else None),
                "launches": cells.count(own.launches or None),
                "cause": line.cause or UNKNOWN,
            }

        def about() -> str:
            return f"{place}: {about_line(self._series, line)}"

        def below() -> list[Part]:  # operators are known at one size only
            return _largest_first(self._operators_in([place] * (size == self._parts.size)))

        key = place.file, place.line
        return Part(key, str(place), own.cost.value, place, figures, about, below)

    def _function(self, function: LineCost, lines: Sequence[Part], size: Number | None) -> Part:
        place, whole = function.place, self._line(function, size)

        def holds(line: Part) -> bool:
            other = line.place or place
            alike = (other.file, other.function) == (place.file, place.function)
            return alike and (place.function != "<lambda>" or other.line == place.line)

        return replace(
            whole,
            name=place.function,
            figures=lambda: whole.figures() | {"source": f"in {str(place).rpartition(':')[0]}"},
            about=lambda: f"{place.function}: {about_line(self._series, function)}",
            below=partial(filter, holds, lines),
        )


def traced_tree(operators: Sequence[OperatorTotal]) -> Tree:
    """Of a kernel trace. Its times are the device's, if that did any work."""
    on_device = any(each.device for each in operators)
    columns = {
        "calls": number("calls"),
        "time": number("device" if on_device else "own time"),
        "share": number("share", ranks=True),
        "gaps": number("gaps", sparse=True),
        "host": number("host", priority=1, sparse=True),
        "shapes": Column("shapes", priority=2, sparse=True, code=True),
    }

    def part(one: OperatorTotal) -> Part:
        shapes, seconds = format_shapes(one.shapes), (one.device or 0.0) if on_device else one.host
        known: Figures = {"calls": cells.count(one.calls), "shapes": shapes}
        known |= {"gaps": cells.time(one.gaps), "host": cells.time(one.host if on_device else None)}
        said = f"{one.name}: {format_time(one.host)} on the host", shapes and f"mostly on {shapes}"
        kernels = partial(map, _kernel, one.kernels)
        return Part(
            one.name, one.name, seconds, None, known.copy, partial(_sentence, *said), kernels
        )

    roots = list(map(part, operators))
    return Tree("operator", columns, roots, sum(each.seconds for each in roots))


def _kernel(kernel: KernelTotal) -> Part:
    name = kernel.name.removeprefix("void ")
    known: Figures = {"calls": cells.count(kernel.count)}
    about = partial(cut, name, 2 * LONGEST - 10)  # two rows of a narrow screen
    return Part(kernel.name, cut(name, LONGEST), kernel.seconds, None, known.copy, about)
