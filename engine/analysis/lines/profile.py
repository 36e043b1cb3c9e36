"""Fits each line against size. A line's time at a size is its share of the timed call."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ...session.events import Inspected
from ...session.lines import LineLook, LineSite
from ...session.spec import Number
from ...stats.estimate import Estimate, half_width, weighted_sum
from ..part_costs import LineAtSize, LineCost, LineProfile, Place, Route
from ..series import Point, Series
from .terms import UNSEEN, PartTerms, cost_of, share_of, usual_cost, value_of

HOST_BOUND = 0.9  # with this much of its work done beside the host's, a device holds nothing up

EXPLAINS = 0.4  # of a line's time, that a cause must take; the two come from different calls
NO_LINES = (
    "the call runs none of your Python lines, only compiled or library code "
    "(--include PACKAGE shows a library's)"
)


@dataclass(frozen=True)
class SharesAtSize:
    """Keys are groups of sites: the lines."""

    of_site: dict[int, float]
    by_site: list[dict[int, float]]  # in each look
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
        line: share_of([each.get(line, 0.0) for each in by_line]) for line in set().union(*by_line)
    }
    host, device = (_summed(_mean(each), line_of) for each in ([e.host for e in timed], devices))
    # The host's part is no longer than the timed call, however slow the inspected ones were.
    scale = min(1.0, call / (sum(host.values()) or call or 1.0))
    host = {line: scale * time for line, time in host.items()}
    return SharesAtSize(_mean(by_site), by_site, lines, host, device if any(devices) else None)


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
    fixed, marginal, _ = fitter.terms.whole
    ends = points[0], points[-1]
    lines.sort(
        key=lambda line: -sum(line.sizes[p.size].cost.value / value_of(p.cost) for p in ends)
    )
    return LineProfile(
        tuple(lines),
        _remainder(fixed, [line.fixed for line in lines]),
        _remainder(marginal, [line.marginal for line in lines]),
        sum(line.nearest(None).cost.value for line in lines) / value_of(points[-1].cost),
        tuple(dict.fromkeys(look.method for look in inspected.looks)),
        caveat,
    )


def _timed(looks: Sequence[LineLook]) -> bool:
    return any(look.method != "kernel-trace" for look in looks)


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
        self.terms = PartTerms(series, points)
        self._sources = {file: text.split("\n") for file, text in sources.items()}
        numbers: dict[tuple[str, int], int] = {}
        self._line_of = [numbers.setdefault((s.file, s.line), len(numbers)) for s in self._sites]
        self._sites_of: list[list[int]] = [[] for _ in numbers]
        for site, line in enumerate(self._line_of):
            self._sites_of[line].append(site)
        self._below: list[list[int]] = [[] for _ in numbers]  # its sites, and those that they call
        lines_above: list[set[int]] = []
        for site, record in enumerate(self._sites):
            callers = set() if record.caller is None else lines_above[record.caller]
            lines_above.append(callers | {self._line_of[site]})
            for line in lines_above[site]:
                self._below[line].append(site)
        self.places = [_place(self._sites[sites[0]]) for sites in self._sites_of]
        self._shares = [
            shares_at(looks[p.size], self._line_of, usual_cost(p).value) for p in points
        ]
        slow = next((look.slow for look in inspected.looks if look.slow), None)
        stalls = [point.recurring[0] for point in series.points if point.recurring]
        # The slowest inspected call may have met a hiccup of the machine's instead.
        met = slow and stalls and slow[1] > min(each.seconds.value for each in stalls) / 3
        self._slow = self._line_of[slow[0]] if slow and met else None
        self._slow_cause = stalls[0].cause if stalls else None

    def line(self, at: int) -> LineCost | None:
        pairs = list(zip(self._points, self._shares, strict=True))
        sizes = {point.size: self._at_size(at, point, shares) for point, shares in pairs}
        largest = max(sizes[point.size].cost.value / value_of(point.cost) for point in self._points)
        cause, waits = self._cause(at, sizes)
        below = sum(self._shares[-1].of_site.get(site, 0.0) for site in self._below[at])
        if max(largest, below) < UNSEEN and not waits:
            return None
        place = self.places[at]
        text = self._sources.get(place.file, [])

        def told(name: str) -> str | None:
            looks = (look for each in self._looks.values() for look in each if cause == "compile")
            texts = (getattr(look, name).get(site) for look in looks for site in self._sites_of[at])
            return max(filter(None, texts), key=len, default=None)

        return LineCost(
            place,
            (text[place.line - 1].strip() or None) if 0 < place.line <= len(text) else None,
            *self.terms.fit({size: each.cost for size, each in sizes.items()}),
            cause=cause,
            detail=told("details"),
            library=told("libraries"),
            waits=waits,
            recurring=at == self._slow,
            sizes=sizes,
            routes=self._routes(at),
        )

    def _at_size(self, at: int, point: Point, shares: SharesAtSize) -> LineAtSize:
        cost = cost_of(point, shares.of_line.get(at, Estimate(0.0, 0.0, UNSEEN)))
        if at == self._slow and point.recurring:
            cost = weighted_sum([(1.0, cost), (1.0, point.recurring[0].per_call)])

        def of_sites(sites: list[int]) -> Estimate:
            looks = [sum(look.get(site, 0.0) for site in sites) for look in shares.by_site]
            return cost_of(point, share_of(looks))

        def count(name: str) -> float | None:
            found = [each for look in self._looks[point.size] if (each := getattr(look, name))]
            return sum(found[0].get(site, 0.0) for site in self._sites_of[at]) if found else None

        device = None if shares.device is None else shares.device.get(at, 0.0)
        backward = [site for site in self._sites_of[at] if self._sites[site].backward]
        calls_others = len(self._below[at]) > len(self._sites_of[at])
        return LineAtSize(
            cost,
            shares.host.get(at, 0.0),
            device,
            count("hits"),
            count("launches"),
            backward=of_sites(backward),
            inclusive=of_sites(self._below[at]) if calls_others else cost,
        )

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
        routes: dict[tuple[Place, ...], tuple[float, float]] = {}
        for callers, small, large in zip(map(self._callers, sites), *parts, strict=True):
            before = routes.get(callers, (0.0, 0.0))  # its backward work has a site of its own
            routes[callers] = before[0] + small, before[1] + large
        return tuple(Route(callers, *shares) for callers, shares in routes.items())

    def _callers(self, site: int) -> tuple[Place, ...]:
        chain, caller = [], self._sites[site].caller
        while caller is not None:
            chain.append(self.places[self._line_of[caller]])
            caller = self._sites[caller].caller
        return tuple(reversed(chain))


def _place(site: LineSite) -> Place:
    return Place(site.file, site.line, site.function)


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
        backward=_total([part.backward for part in parts]),
    )
