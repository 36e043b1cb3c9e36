"""Divides a call or a step by module and by operator, and says what is most worth attacking."""

import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Literal, NamedTuple, TypeVar

import numpy as np

from ..session.parts import WHOLE, Dissection, OperatorSite
from ..session.spec import Number
from ..session.steps import Apart
from ..stats.arrays import Floats
from ..stats.estimate import Estimate
from .lines.terms import PartTerms, cost_of, share_of, usual_cost
from .part_costs import (
    Breakdown,
    Cost,
    ModuleCost,
    OperatorCost,
    OperatorUse,
    Place,
    Slice,
    Target,
    Terms,
)
from .rerun import Allowance
from .roofline import per_second
from .scaling.predict import predict
from .series import Point, Series

Kind = Literal["module", "line", "operator"]
KeyT = TypeVar("KeyT", bound=Hashable)

ALIKE = 1.6  # repeated blocks fold into one row if their times are within this factor of the median
NOISE = 0.005  # of a call: blocks that differ by less are alike too
TARGETS, LEAST_TARGET = 3, 0.02
UNSURE = 3  # times that, for a part whose interval reaches zero
WHOLLY = 0.95  # of the time under its name, which a target that leaves nothing out has
MOST_USES = 24
RUNS_A_MODEL = 4  # classes of module; a line under which so many run is a call into a library
LAYER = 0.1  # of a module's time
UNCOUNTED = 0.05  # of a call, in arithmetic without a count, above which its FLOPs are unknown
OVERLAPPED = "the operators run while the host is at work, so their times are what they add to it"
BETWEEN = "times are interpolated, and shapes and rates are those of the nearest inspected size"


class _Piece(NamedTuple):
    lines: tuple[Place, ...]
    modules: tuple[str, ...]
    operator: OperatorSite | None
    backward: bool


class _Pieces:
    """Those of one size, with a column of shares for each inspected step."""

    def __init__(self, point: Point, dissections: Sequence[Dissection]) -> None:
        self.point, self.kinds = point, dict[str, str | None]()
        places: dict[_Piece, int] = {}
        cells, steps = [], 0
        for one in dissections:
            lines: list[tuple[Place, ...]] = []
            for site in one.sites:
                callers = () if site.caller is None else lines[site.caller]
                lines.append((*callers, Place(site.file, site.line, site.function)))
            chains: list[tuple[str, ...]] = []
            for module in one.modules:
                chains.append(
                    (*(() if module.caller is None else chains[module.caller]), module.name)
                )
                self.kinds.setdefault(module.name, module.kind)
            for each in one.pieces:
                piece = _Piece(
                    () if each.site is None else lines[each.site],
                    () if each.module is None else chains[each.module],
                    None if each.operator is None else one.operators[each.operator],
                    each.backward,
                )
                cells.append((places.setdefault(piece, len(places)), steps, each))
            steps += len(one.pieces[0].shares)
        self.pieces = list(places)
        self.overlap = float(np.mean([one.overlap for one in dissections]))
        self.shares, self.calls = np.zeros((len(places), steps)), np.zeros(len(places))
        for row, first, each in cells:
            self.shares[row, first : first + len(each.shares)] += each.shares
            self.calls[row] += each.calls * len(each.shares) / steps
        self.shares /= WHOLE
        self.means: Floats = self.shares.mean(axis=1)
        self.of_module = self.grouped(lambda piece: piece.modules)
        self.of_operator = self.grouped(lambda p: [p.operator.name] if p.operator else [])

    def grouped(
        self, keys: Callable[[_Piece], Iterable[KeyT]], rows: Iterable[int] | None = None
    ) -> dict[KeyT, list[int]]:
        """The largest group first."""
        groups: defaultdict[KeyT, list[int]] = defaultdict(list)
        for row in range(len(self.pieces)) if rows is None else rows:
            for key in keys(self.pieces[row]):
                groups[key].append(row)
        return dict(sorted(groups.items(), key=lambda pair: -self.share(pair[1])))

    def share(self, rows: list[int]) -> float:
        return float(self.means[rows].sum())

    def cost(self, rows: list[int]) -> Estimate:
        return cost_of(self.point, share_of(self.shares[rows].sum(axis=0).tolist()))

    def flops(self, rows: list[int]) -> float | None:
        """None if too much of their arithmetic could not be counted."""
        counted = [(row, one.flops) for row in rows if (one := self.pieces[row].operator)]
        unknown = self.share([row for row, flops in counted if flops is None])
        total = float(sum(self.calls[row] * flops for row, flops in counted if flops))
        return total if total and unknown <= UNCOUNTED * self.share(rows) else None


Chooser = Callable[[_Pieces], list[int]]  # gives the rows of one part at any size


def breakdown_of(
    series: Series,
    found: Mapping[Number | None, Sequence[Dissection]],
    at: Number | None,
    sources: Mapping[str, str],
    allowance: Allowance,
) -> Breakdown | None:
    whole = {size: [one for one in each if one.pieces] for size, each in found.items()}
    sizes = [_Pieces(p, whole[p.size]) for p in series.points if p.cost and whole.get(p.size)]
    if not sizes:
        problems = (one.problem for each in found.values() for one in each if one.problem)
        return Breakdown(problem=problem) if (problem := next(problems, None)) else None
    divider = _Divider(series, sizes, at, sources, allowance)
    return divider.breakdown(whole[divider.main.point.size][0])


def with_the_rest(parts: Breakdown, whole: float, between: Mapping[Apart, float]) -> Breakdown:
    """Gains are of the `whole` time for each step, so what lies `between` steps competes too."""
    if not parts.seconds or whole < (1 + LEAST_TARGET) * parts.seconds.value:
        return parts
    targets = list(parts.targets)
    for name, seconds in between.items():
        time = Estimate(seconds)
        cost = Cost(time, seconds / parts.seconds.value, time, Estimate(0.0), Terms)
        targets.append(Target("between", name, cost, None, None, None, (), None))
    targets = sorted((replace(each, whole=whole) for each in targets), key=lambda one: -one.share)
    return replace(parts, targets=tuple(t for t in targets[:TARGETS] if t.share >= LEAST_TARGET))


class _Divider:
    def __init__(
        self,
        series: Series,
        sizes: list[_Pieces],
        at: Number | None,
        sources: Mapping[str, str],
        allowance: Allowance,
    ) -> None:
        self._sizes, self._sources, self._allowance = sizes, sources, allowance
        self._terms = PartTerms(series, [each.point for each in sizes])
        self._size, self._weights = _between(sizes, at)
        self.main = max(self._weights, key=self._weights.__getitem__)
        self._seconds = usual_cost(self.main.point).value
        self._whole = self._at(lambda one: usual_cost(one.point))
        if len(self._weights) > 1 and (fitted := predict(series, self._size or 0)):
            # The inspected sizes may be far apart, and the time between them is no straight line.
            scale = fitted.cost.value / self._at(lambda one: one.point.cost or self._whole).value
            self._weights = {one: weight * scale for one, weight in self._weights.items()}
            self._whole = self._at(lambda one: usual_cost(one.point))

    def _at(self, cost: Callable[[_Pieces], Estimate]) -> Estimate:
        """At the size that matters. The errors of its two neighbours may well go together."""
        parts = [(weight, cost(one)) for one, weight in self._weights.items()]
        value = sum(weight * each.value for weight, each in parts)
        if any(each.low is None or each.high is None for _, each in parts):
            return Estimate(value)
        low = sum(weight * (each.low or 0.0) for weight, each in parts)
        high = sum(weight * (each.high or 0.0) for weight, each in parts)
        return self._allowance.at(self.main.point.size, Estimate(value, low, high))

    def _cost(self, rows: Chooser) -> Cost:
        def of_pass(one: _Pieces, backward: bool) -> Estimate:
            return one.cost([row for row in rows(one) if one.pieces[row].backward == backward])

        seconds = self._at(lambda one: one.cost(rows(one)))
        return Cost(
            seconds,
            seconds.value / self._whole.value if self._whole.value else 0.0,
            self._at(partial(of_pass, backward=False)),
            self._at(partial(of_pass, backward=True)),
            lambda: self._allowance.on_terms(
                self._terms.fit(
                    {one.point.size: one.cost(rows(one)) for one in self._sizes}, adds_up=False
                )
            ),
        )

    def breakdown(self, record: Dissection) -> Breakdown:
        main, point = self.main, self.main.point
        self._saved, every = record.saved, list(range(len(main.pieces)))
        ceilings = (point.weighed.ceilings if point.weighed else None) or record.ceilings
        self._peak = ceilings.get(record.precision or "")
        self._peak = point.rates.peak_flop_rate if point.rates and not self._peak else self._peak
        self._traced = {each.name: each for each in point.usage.operators}
        self._children: defaultdict[str | None, list[str]] = defaultdict(list)
        for name, rows in main.of_module.items():
            outer = main.grouped(lambda p: p.modules[: p.modules.index(name)][-1:] or [None], rows)  # noqa: B023
            self._children[next(iter(outer))].append(name)
        self._folded: dict[str, str] = {}
        tree = self._tree([None])
        names = dict.fromkeys(name for each in self._sizes for name in each.of_operator)
        operators = sorted(map(self._operator, names), key=lambda each: -each.cost.seconds.value)
        flops = (point.rates.flops if point.rates else None) or main.flops(every)
        by_slice = main.grouped(
            lambda p: [(*p[:2], p.operator.name if p.operator else None, p.backward)]
        )
        caveats = [record.caveat, BETWEEN * (len(self._weights) > 1)]
        caveats.append(OVERLAPPED * (main.overlap > 1))
        return Breakdown(
            size=self._size,
            seconds=self._whole,
            inspected=main.shares.shape[1],
            modules=tuple(self._module(name, [name]) for name in sorted(main.kinds, key=_natural)),
            tree=tree,
            operators=tuple(operators),
            targets=self._targets(),
            slices=tuple(Slice(*key, self._time(rows)) for key, rows in by_slice.items()),
            in_modules=main.share([row for row in every if main.pieces[row].modules]),
            in_operators=main.share([row for row in every if main.pieces[row].operator]),
            flop_rate=per_second(flops, usual_cost(point)),
            peak_flop_rate=self._peak,
            problem=record.problem,
            caveat="; ".join(filter(None, caveats)) or None,
        )

    def _time(self, rows: list[int]) -> float:
        return self.main.share(rows) * self._whole.value

    def _line(self, rows: list[int]) -> Place | None:
        return next(iter(self.main.grouped(lambda piece: piece.lines[-1:], rows)), None)

    def _module(self, label: str, names: list[str]) -> ModuleCost:
        def rows(one: _Pieces) -> list[int]:
            return sorted({row for name in names for row in one.of_module.get(name, ())})

        saved = [(self._saved or {}).get(name) for name in names]
        return ModuleCost(
            name=label,
            kind=self.main.kinds[names[0]],
            names=tuple(names),
            cost=self._cost(rows),
            saved_bytes=None if None in saved else sum(filter(None, saved)),
            place=self._line(rows(self.main)),
        )

    def _tree(self, parents: Sequence[str | None], label: str = "") -> tuple[ModuleCost, ...]:
        """The children of `parents`, which are one module or its repeats, with repeats folded."""
        main, by_name = self.main, defaultdict[str, list[str]](list)
        for parent in parents:
            for name in self._children.get(parent, ()):
                inside = name.startswith(parent or "")
                by_name[label + name.removeprefix(parent or "") if inside else name].append(name)
        shares = {
            name: sum(main.share(main.of_module[each]) for each in own)
            for name, own in by_name.items()
        }
        repeats = defaultdict[tuple[str, str | None], list[str]](list)
        for name, own in by_name.items():
            pattern = label + re.sub(r"(?<![A-Za-z\d#])\d+", "*", name.removeprefix(label))
            repeats[pattern, main.kinds[own[0]]].append(name)
        groups: dict[tuple[str, str | None], list[str]] = {}
        for (pattern, kind), alike in repeats.items():
            middle = statistics.median_low(shares[name] for name in alike)
            near = [
                n for n in alike if middle / ALIKE - NOISE <= shares[n] <= ALIKE * middle + NOISE
            ]
            for name in alike:
                folds = name in near and len(near) > 1
                groups.setdefault((pattern if folds else name, kind), []).extend(by_name[name])
        found = []
        for (name, _), names in groups.items():
            self._folded |= dict.fromkeys(names, name)
            module = self._module(name, sorted(names, key=_natural))
            found.append(replace(module, children=self._tree(names, name)))
        return tuple(sorted(found, key=lambda each: -each.cost.seconds.value))

    def _innermost(self, piece: _Piece) -> str | None:
        return self._folded.get(piece.modules[-1], piece.modules[-1]) if piece.modules else None

    def _operator(self, name: str) -> OperatorCost:
        main, rows = self.main, self.main.of_operator.get(name, [])
        by_use = main.grouped(
            lambda p: [(p.operator.shapes if p.operator else (), self._innermost(p), p.lines[-1:])],
            rows,
        )
        uses = [
            OperatorUse(
                shapes,
                module,
                next(iter(line), None),
                round(float(main.calls[own].sum()), 2),
                self._time(own),
                self._rate(own),
            )
            for (shapes, module, line), own in list(by_use.items())[:MOST_USES]
        ]
        return OperatorCost(
            name=name,
            calls=round(float(main.calls[rows].sum()), 1),
            cost=self._cost(lambda one: one.of_operator.get(name, [])),
            module=next(iter(main.grouped(lambda piece: piece.modules[-1:], rows)), None),
            places=tuple(main.grouped(lambda piece: piece.lines[-1:], rows)),
            uses=tuple(uses),
            flop_rate=self._rate(rows),
            traced=self._traced.get(name),
        )

    def _rate(self, rows: list[int]) -> float | None:
        flops, seconds = self.main.flops(rows), self.main.share(rows) * self._seconds
        return flops / seconds / self.main.overlap if flops and seconds else None

    def _targets(self) -> tuple[Target, ...]:
        """They do not overlap. Layers count by their class, and other work by its line, unless that
        line only calls a library that does all the rest."""
        main, kinds = self.main, self.main.kinds
        classes = defaultdict[Place, set[str | None]](set)
        for piece in main.pieces:
            if piece.lines and piece.modules:
                classes[piece.lines[-1]].add(kinds[piece.modules[-1]])
        parents = {name for one in main.pieces for name in one.modules[:-1]}
        # A layer's time is all on one line. A module whose lines are the user's is no layer.
        for name, rows in main.of_module.items():
            lines = main.grouped(lambda piece: piece.lines[-1:], rows)
            if sum(main.share(own) > LAYER * main.share(rows) for own in lines.values()) > 1:
                parents.add(name)

        def target(piece: _Piece) -> list[tuple[Kind, object]]:
            line = piece.lines[-1] if piece.lines else None
            vague = line is None or len(classes[line]) >= RUNS_A_MODEL
            if piece.modules and (vague or piece.modules[-1] not in parents):
                return [("module", kinds.get(piece.modules[-1]))]
            if vague and piece.operator:
                return [("operator", piece.operator.name)]
            return [("line", line)] if line else []

        def rows_of(key: tuple[Kind, object], one: _Pieces) -> list[int]:
            return one.grouped(target).get(key, [])

        def names(piece: _Piece) -> set[tuple[Kind, object]]:
            found: set[tuple[Kind, object]] = {("module", kinds.get(m)) for m in piece.modules}
            found.add(("operator", piece.operator and piece.operator.name))
            return found | {("line", line) for line in piece.lines[-1:]}

        found, named = [], main.grouped(names)
        for key, rows in list(main.grouped(target).items())[:TARGETS]:
            cost = self._cost(partial(rows_of, key))
            if cost.share >= LEAST_TARGET * (1 if cost.seconds.low else UNSURE):
                one = self._target(key[0], str(key[1]), rows, cost)
                found.append(
                    replace(one, partial=main.share(rows) < WHOLLY * main.share(named[key]))
                )
        return tuple(sorted(found, key=lambda each: -each.cost.share))

    def _target(self, kind: Kind, name: str, rows: list[int], cost: Cost) -> Target:
        main, place = self.main, self._line(rows)
        by_operator = main.grouped(lambda p: [p.operator.name] if p.operator else [], rows)
        # Such a name, as in `Optimizer.step#Adam.step`, is a label around Python code.
        by_operator = {one: own for one, own in by_operator.items() if "#" not in one}
        operators = Counter(
            {one: main.share(own) / main.share(rows) for one, own in by_operator.items()}
        )
        text = self._sources.get(place.file, "").split("\n") if place else []
        source = text[place.line - 1].strip() if place and 0 < place.line <= len(text) else ""
        return Target(
            kind=kind,
            name=name,
            cost=cost,
            place=place,
            source=source or None,
            module=next(
                iter(main.grouped(lambda p: filter(None, [self._innermost(p)]), rows)), None
            ),
            operators=tuple(operators.most_common(2)),
            flop_rate=self._rate(rows),
        )


def _between(sizes: list[_Pieces], at: Number | None) -> tuple[Number | None, dict[_Pieces, float]]:
    """The size that matters, and the weights of the inspected ones on either side of it."""
    if at is None or at >= (sizes[-1].point.size or 0):
        return sizes[-1].point.size, {sizes[-1]: 1.0}
    above = next(each for each in sizes if (each.point.size or 0) >= at)
    if above is sizes[0] or above.point.size == at:
        return above.point.size, {above: 1.0}
    below = sizes[sizes.index(above) - 1]
    low, high = below.point.size or 0, above.point.size or 0
    return at, {below: (high - at) / (high - low), above: (at - low) / (high - low)}


def _natural(name: str) -> list[tuple[str, int]]:
    """So that block 10 comes after block 9."""
    return [(text, int(digits or 0)) for text, digits in re.findall(r"(\D*)(\d{0,9})", name)]
