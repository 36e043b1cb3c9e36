"""Fits each line against size. A line's time at a size is its share of the timed call."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ...session.events import Inspected
from ...session.lines import LineLook, LineSite
from ...session.spec import Number
from ...stats.estimate import Estimate, half_width, weighted_sum
from ...stats.jackknife import mean_of
from ..line_costs import LineAtSize, LineCost, LineProfile, Place, Route
from ..scaling.model import fit_points, fit_straight
from ..series import Point, Series

HICCUP = 0.05  # of a call: a look this far from the others may have been disturbed
HOST_BOUND = 0.9  # with this much of its work done beside the host's, a device holds nothing up

MINOR = (
    0.02  # a line under this share at every size gets one straight line, with no search for more
)
EXPLAINS = 0.4  # of a line's time, that a cause must take; the two come from different calls
NEARLY_ALL = 0.8
UNSEEN = 1e-4  # of a call: what a line that was not seen at a size is taken to be below
NO_LINES = (
    "the call runs none of your Python lines, only compiled or library code "
    "(--include PACKAGE shows a library's)"
)


@dataclass(frozen=True)
class SharesAtSize:
    """Keys are groups of sites: the lines."""

    of_site: dict[int, float]
    of_line: dict[int, Estimate]
    host: dict[int, float]  # seconds per call, before any overlap is taken out
    device: dict[int, float] | None


def shares_at(looks: Sequence[LineLook], line_of: Sequence[int], call: float) -> SharesAtSize:
    """`line_of` gives each site's line, and `call` is the usual call's time, from the timing."""
    # A point that proved too quick for the tracer was sampled from then on.
    timed = [look for look in looks if look.method != "kernel-trace"]
    timed = [look for look in timed if look.method == timed[-1].method]
    traced = next((look.device for look in reversed(looks) if look.method == "kernel-trace"), None)
    devices = [look.device if traced is None else traced for look in timed]
    by_site = [_shares(look, device, call) for look, device in zip(timed, devices, strict=True)]
    by_line = [_summed(each, line_of) for each in by_site]
    lines = {
        line: _estimate([each.get(line, 0.0) for each in by_line]) for line in set().union(*by_line)
    }
    host, device = (_summed(_mean(each), line_of) for each in ([e.host for e in timed], devices))
    # The host's part is no longer than the timed call, however slow the inspected ones were.
    scale = min(1.0, call / (sum(host.values()) or call or 1.0))
    host = {line: scale * time for line, time in host.items()}
    return SharesAtSize(_mean(by_site), lines, host, device if any(devices) else None)


def _shares(look: LineLook, device: dict[int, float], call: float) -> dict[int, float]:
    """Host and device were timed apart, and in a real call one hides behind the other.

    How much is hidden follows from the call's own time, since a line may also wait for the queue.
    """
    hidden = {  # a line that launches many kernels runs beside its own
        site: min(
            time,
            look.hidden.get(site, 0.0)
            + max(0.0, device.get(site, 0.0) - look.device.get(site, 0.0)),
        )
        for site, time in look.host.items()
    }
    on_host, on_device = sum(look.host.values()) + look.outside, sum(device.values())
    most = min(sum(hidden.values()), on_device)
    overlap = min(max(on_host + on_device - call, 0.0), most)
    off_host = off_device = 0.0
    if overlap and most > HOST_BOUND * on_device:
        off_device = overlap / on_device
    elif overlap:
        off_host = overlap / sum(hidden.values())
    whole = on_host + on_device - overlap
    return {
        site: (look.host.get(site, 0.0) - off_host * hidden.get(site, 0.0)) / whole
        + (1 - off_device) * device.get(site, 0.0) / whole
        for site in look.host.keys() | device.keys()
        if whole > 0
    }


def _summed(by_site: dict[int, float], line_of: Sequence[int]) -> dict[int, float]:
    sums: dict[int, float] = defaultdict(float)
    for site, value in by_site.items():
        sums[line_of[site]] += value
    return dict(sums)


def _mean(rows: Sequence[dict[int, float]]) -> dict[int, float]:
    return {key: sum(row.get(key, 0.0) for row in rows) / len(rows) for key in set().union(*rows)}


def _estimate(shares: list[float]) -> Estimate:
    found = mean_of(shares, HICCUP)
    return replace(found, high=found.high and min(1.0, found.high))


def line_profile(series: Series, inspected: Inspected, sources: Mapping[str, str]) -> LineProfile:
    looks: dict[Number | None, list[LineLook]] = defaultdict(list)
    for look in inspected.looks:
        looks[look.size].append(look)
    points = [p for p in series.points if p.cost and p.size in looks and _timed(looks[p.size])]
    caveats = [inspected.problem, *(look.caveat for look in inspected.looks)]
    caveat = "; ".join(dict.fromkeys(filter(None, caveats))) or None
    if not points or not inspected.sites:
        return LineProfile(caveat=caveat or NO_LINES)
    fitter = _Fitter(series, inspected, points, looks, sources)
    lines = [line for at in range(len(fitter.places)) if (line := fitter.line(at))]
    fixed, marginal = _terms(series)
    ends = points[0], points[-1]
    lines.sort(key=lambda line: -sum(line.sizes[p.size].cost.value / _value(p.cost) for p in ends))
    return LineProfile(
        tuple(lines),
        _remainder(fixed, [line.fixed for line in lines]),
        _remainder(marginal, [line.marginal for line in lines]),
        sum(line.nearest(None).cost.value for line in lines) / _value(points[-1].cost),
        tuple(dict.fromkeys(look.method for look in inspected.looks)),
        caveat,
    )


def _timed(looks: Sequence[LineLook]) -> bool:
    return any(look.method != "kernel-trace" for look in looks)


def _value(estimate: Estimate | None) -> float:
    return max(estimate.value, 1e-30) if estimate else 1e-30


def _terms(series: Series) -> tuple[Estimate | None, Estimate | None]:
    """A series with one point has no marginal cost, and all of its time counts as fixed."""
    if len(series.points) == 1:
        return series.points[0].cost, None
    return (series.fit.fixed, series.fit.marginal) if series.fit else (None, None)


def _remainder(whole: Estimate | None, parts: Sequence[Estimate | None]) -> Estimate | None:
    known = [part for part in parts if part]
    if whole is None or (parts and not known):
        return None
    value = whole.value - sum(part.value for part in known)
    # The lines are shares of the whole, so the whole's own error is in theirs already.
    widths = [half_width(part) for part in known]
    if None in widths:
        return Estimate(value)
    half = sum(width**2 for width in widths if width) ** 0.5
    return Estimate(value, value - half, value + half)


class _Fitter:
    def __init__(
        self,
        series: Series,
        inspected: Inspected,
        points: Sequence[Point],
        looks: Mapping[Number | None, list[LineLook]],
        sources: Mapping[str, str],
    ) -> None:
        self._sites, self._points, self._looks = inspected.sites, points, looks
        self._terms, self._alone = _terms(series), len(series.points) == 1
        piecewise = series.fit and series.fit.shape == "piecewise"
        self._last_regime = series.fit.regimes[-1] if series.fit and piecewise else None
        self._sources = {file: text.split("\n") for file, text in sources.items()}
        numbers: dict[tuple[str, int], int] = {}
        self._line_of = [numbers.setdefault((s.file, s.line), len(numbers)) for s in self._sites]
        self._sites_of: list[list[int]] = [[] for _ in numbers]
        for site, line in enumerate(self._line_of):
            self._sites_of[line].append(site)
        self.places = [_place(self._sites[sites[0]]) for sites in self._sites_of]
        self._shares = [shares_at(looks[p.size], self._line_of, _usual(p).value) for p in points]
        slow = next((look.slow for look in inspected.looks if look.slow), None)
        stalls = [point.recurring[0] for point in series.points if point.recurring]
        # The slowest inspected call may have met a hiccup of the machine's instead.
        met = slow and stalls and slow[1] > min(each.seconds.value for each in stalls) / 3
        self._slow = self._line_of[slow[0]] if slow and met else None
        self._slow_cause = stalls[0].cause if stalls else None

    def line(self, at: int) -> LineCost | None:
        pairs = list(zip(self._points, self._shares, strict=True))
        sizes = {point.size: self._at_size(at, point, shares) for point, shares in pairs}
        largest = max(sizes[point.size].cost.value / _value(point.cost) for point in self._points)
        cause, waits = self._cause(at, sizes)
        if largest < UNSEEN and not waits:
            return None
        place = self.places[at]
        text = self._sources.get(place.file, [])
        details = (
            look.details.get(site)
            for looks in self._looks.values()
            for look in looks
            for site in self._sites_of[at]
        )
        return LineCost(
            place,
            (text[place.line - 1].strip() or None) if 0 < place.line <= len(text) else None,
            *self._fit(sizes, minor=largest < MINOR),
            cause=cause,
            detail=max(filter(None, details), key=len, default=None)
            if cause == "compile"
            else None,
            waits=waits,
            recurring=at == self._slow,
            sizes=sizes,
            routes=self._routes(at),
        )

    def _at_size(self, at: int, point: Point, shares: SharesAtSize) -> LineAtSize:
        share, usual = shares.of_line.get(at, Estimate(0.0, 0.0, UNSEEN)), _usual(point)
        cost = Estimate(share.value * usual.value)
        if (own := half_width(share)) is not None and (whole := half_width(usual)) is not None:
            half = ((own * usual.value) ** 2 + (share.value * whole) ** 2) ** 0.5
            cost = Estimate(cost.value, max(0.0, cost.value - half), cost.value + half)
        if at == self._slow and point.recurring:
            cost = weighted_sum([(1.0, cost), (1.0, point.recurring[0].per_call)])

        def count(name: str) -> float | None:
            found = [each for look in self._looks[point.size] if (each := getattr(look, name))]
            return sum(found[0].get(site, 0.0) for site in self._sites_of[at]) if found else None

        device = None if shares.device is None else shares.device.get(at, 0.0)
        return LineAtSize(cost, shares.host.get(at, 0.0), device, count("hits"), count("launches"))

    def _fit(
        self, sizes: Mapping[Number | None, LineAtSize], minor: bool
    ) -> tuple[Estimate | None, Estimate | None, Estimate | None]:
        """The line has a term only where its series has."""
        if self._alone:
            return next(iter(sizes.values())).cost, None, None
        if len(sizes) == 1:
            return self._fixed_from_one_size(next(iter(sizes.values())).cost), None, None
        points = [
            Point(p.size, p.work, cost=_at_least(sizes[p.size].cost, UNSEEN * _value(p.cost)))
            for p in self._points
        ]
        fit = fit_straight(points) if minor else fit_points(points)
        if fit is None:
            return None, None, None
        straight = fit if fit.fixed and fit.marginal else fit_straight(points) or fit
        last = fit_straight(points[-2:]) if fit.exponent else straight
        fixed, marginal = fit.fixed or straight.fixed, fit.marginal or (last or straight).marginal
        marginal = self._marginal_in_last_regime(points, fixed) or marginal
        return self._terms[0] and fixed, self._terms[1] and marginal, fit.exponent

    def _marginal_in_last_regime(
        self, points: Sequence[Point], fixed: Estimate | None
    ) -> Estimate | None:
        """A line's wider intervals can hide a step that its series has, and takes its term from."""
        if (regime := self._last_regime) is None:
            return None
        inside = [p for p in points if p.size is not None and p.size >= regime.first]
        if len(inside) > 1:
            return fit.marginal if (fit := fit_straight(inside)) else None
        if regime.first != regime.last or not inside or fixed is None:
            return None
        cost, work = inside[0].cost, inside[0].work
        if cost is None or not work or cost.value < fixed.value:
            return None
        return weighted_sum([(1 / work, cost), (-1 / work, fixed)])

    def _fixed_from_one_size(self, cost: Estimate) -> Estimate | None:
        """Where there was time for one size only, and nearly all of its call is fixed cost."""
        fixed, whole = self._terms[0], _value(self._points[0].cost)
        if fixed is None or fixed.value < NEARLY_ALL * whole:
            return None
        rest, value = abs(whole - fixed.value), cost.value * fixed.value / whole
        return Estimate(value, max(0.0, value - rest), value + rest)

    def _cause(
        self, at: int, sizes: Mapping[Number | None, LineAtSize]
    ) -> tuple[str | None, float]:
        """The cause that explains the line at most sizes, and its longest wait for a device."""
        votes, waits = Counter[str](), 0.0
        for size, own in sizes.items():
            seconds = Counter[str]()
            for look in self._looks[size]:
                for site in self._sites_of[at]:
                    seconds.update(look.causes.get(site, {}))
            waits = max(waits, seconds["sync"])
            for cause, time in seconds.most_common(1):
                votes[cause] += time >= EXPLAINS * (own.host + (own.device or 0.0))
        if at == self._slow:
            return self._slow_cause, waits
        asked = sum(any(look.causes for look in self._looks[size]) for size in sizes)
        return next((name for name, n in votes.most_common(1) if n and 2 * n >= asked), None), waits

    def _routes(self, at: int) -> tuple[Route, ...]:
        sites = self._sites_of[at]
        parts = []
        for shares in (self._shares[0], self._shares[-1]):
            own = [shares.of_site.get(site, 0.0) for site in sites]
            parts.append([each / sum(own) if sum(own) else 1 / len(own) for each in own])
        return tuple(map(Route, map(self._callers, sites), *parts))

    def _callers(self, site: int) -> tuple[Place, ...]:
        chain, caller = [], self._sites[site].caller
        while caller is not None:
            chain.append(self.places[self._line_of[caller]])
            caller = self._sites[caller].caller
        return tuple(reversed(chain))


def _place(site: LineSite) -> Place:
    return Place(site.file, site.line, site.function)


def _usual(point: Point) -> Estimate:
    """Inspected calls are usual ones, so their shares are of the time without recurring costs."""
    assert point.cost
    if not point.recurring:
        return point.cost
    value = max(0.0, point.cost.value - sum(each.per_call.value for each in point.recurring))
    half = value / _value(point.cost) * (half_width(point.cost) or 0.0)
    return Estimate(value, value - half, value + half)


def _at_least(cost: Estimate, floor: float) -> Estimate:
    """A fit weighs by relative error, so a line that is all but absent must not look precise."""
    if cost.low is None or cost.high is None:
        return replace(cost, value=max(cost.value, floor / 100))
    value = max(cost.value, floor / 100)
    return Estimate(value, min(cost.low, value - floor), max(cost.high, value + floor))


def by_function(lines: Sequence[LineCost]) -> list[LineCost]:
    """Each stands at the line of it that matters most, and has its name as the source."""
    groups: dict[tuple[str, str, int], list[LineCost]] = {}
    for line in lines:
        place = line.place
        key = place.file, place.function, place.line * (place.function == "<lambda>")
        groups.setdefault(key, []).append(line)
    return [
        LineCost(
            group[0].place,
            group[0].place.function,
            _total([line.fixed for line in group]),
            _total([line.marginal for line in group]),
            cause=group[0].cause,
            sizes={size: _at_size([line.sizes[size] for line in group]) for size in group[0].sizes},
        )
        for group in groups.values()
    ]


def _total(terms: Sequence[Estimate | None]) -> Estimate | None:
    known = [(1.0, term) for term in terms if term]
    return weighted_sum(known) if known else None


def _at_size(parts: Sequence[LineAtSize]) -> LineAtSize:
    return LineAtSize(
        weighted_sum((1.0, part.cost) for part in parts),
        sum(part.host for part in parts),
        None if parts[0].device is None else sum(part.device or 0.0 for part in parts),
        None,
        sum(part.launches or 0.0 for part in parts) or None,
    )
