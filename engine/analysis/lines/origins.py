"""Moves backward and compiled work from the line that ran it to the lines that gave rise to it."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from ...session.events import Inspected
from ...session.lines import LineLook, LineSite
from ...session.parts import WHOLE, Dissection, Piece
from ...session.spec import Number
from .profile import shares_at

BySize = Mapping[Number | None, Sequence[Dissection]]
Moves = dict[int, dict[int, float]]  # from a site, the share of its time that goes to each


class _Sites:
    """Of several records in one list. A line's backward work has a site of its own."""

    def __init__(self) -> None:
        self.places: dict[LineSite, int] = {}

    def add(self, sites: Sequence[LineSite]) -> list[int]:
        own: list[int] = []
        for site in sites:
            own.append(
                self.place(replace(site, caller=None if site.caller is None else own[site.caller]))
            )
        return own

    def place(self, site: LineSite) -> int:
        return self.places.setdefault(site, len(self.places))

    def steps(self, dissection: Dissection) -> list[Counter[tuple[int | None, int | None]]]:
        """For each step, shares by the site that ran and the one that they count towards."""
        own = self.add(dissection.sites)
        listed = list(self.places)
        steps = [Counter[tuple[int | None, int | None]]() for _ in dissection.pieces[0].shares]
        for piece in dissection.pieces:
            ran_at, site = (None if at is None else own[at] for at in (piece.ran_at, piece.site))
            if piece.backward and site is not None:
                site = self.place(replace(listed[site], backward=True))
            for step, share in zip(steps, piece.shares, strict=True):
                step[ran_at, site] += share
        return steps


def lines_of_steps(found: BySize, seconds: Mapping[Number | None, float]) -> Inspected:
    """A script's lines have been seen only in its dissections."""
    sites, looks = _Sites(), []
    for size, dissections in found.items():
        for step in (step for each in dissections for step in sites.steps(each)):
            host: defaultdict[int, float] = defaultdict(float)
            for (_, site), share in step.items():
                host[-1 if site is None else site] += seconds[size] * share / WHOLE
            outside = host.pop(-1, 0.0)
            looks.append(LineLook(size=size, method="tracer", host=host, outside=outside))
    return Inspected(series=0, sites=tuple(sites.places), looks=tuple(looks))


def at_their_origins(inspected: Inspected, found: BySize) -> Inspected:
    """A function's lines have been timed more exactly, so its dissections only divide their times.

    A size that was not dissected could not be compared with the others, and is left out.
    """
    looked = {look.size for look in inspected.looks}
    if len(looked & found.keys()) < min(2, len(looked)) or not inspected.sites:
        return inspected
    sites = _Sites()
    sites.add(inspected.sites)
    steps = {size: [s for one in each for s in sites.steps(one)] for size, each in found.items()}
    eager = {
        size: {
            own[at]: n
            for one in each
            for own in [sites.add(one.sites)]
            for at, n in one.eager.items()
        }
        for size, each in found.items()
    }
    listed, turns, looks = list(sites.places), Counter[Number | None](), []
    for look in inspected.looks:
        if own := steps.get(look.size):
            turns[look.size] += 1
            moves = _moves(own[turns[look.size] % len(own)], listed, len(inspected.sites))
            times = {
                name: _moved(getattr(look, name), moves) for name in ("host", "device", "hidden")
            }
            alike = [each for each in inspected.looks if each.size == look.size]
            looks.append(_with_eager(replace(look, **times), eager[look.size], alike))
    moves_work = any(eager.values()) or any(
        ran_at != site for each in steps.values() for ran_at, site in each[0]
    )
    return replace(inspected, sites=tuple(listed), looks=tuple(looks)) if moves_work else inspected


def _with_eager(look: LineLook, launches: dict[int, float], alike: list[LineLook]) -> LineLook:
    """A line that runs several programs issues them in the time that has no other cause. Causes
    are added up over the looks at a size, of which only one has asked for the others."""
    causes = dict(look.causes)
    for site in (site for site, count in launches.items() if count > 1):
        known = sum(sum(each.causes.get(site, {}).values()) for each in alike)
        left = look.host.get(site, 0.0) + look.device.get(site, 0.0) - known
        causes[site] = {**causes.get(site, {}), "eager": max(0.0, left) / len(alike)}
    return replace(look, launches=launches, causes=causes) if launches else look


def as_timed(inspected: Inspected, found: BySize, seconds: Mapping[Number | None, float]) -> BySize:
    """The other way round: the pieces of each line are scaled to its more exact time, so that
    modules and operators add up to the same lines."""
    scaled = {}
    for size, dissections in found.items():
        looks = [look for look in inspected.looks if look.size == size]
        if any(look.method == "tracer" for look in looks) and not any(one.caveat for one in looks):
            shares = shares_at(looks, range(len(inspected.sites)), seconds[size]).of_site
            scaled[size] = [_scaled(one, inspected.sites, shares) for one in dissections]
    return {**found, **scaled}


def _scaled(one: Dissection, timed: Sequence[LineSite], shares: dict[int, float]) -> Dissection:
    sites = _Sites()
    sites.add(timed)
    own: dict[int | None, int | None] = {None: None, **dict(enumerate(sites.add(one.sites)))}
    listed, steps = list(sites.places), len(one.pieces[0].shares) if one.pieces else 0
    wanted = dict[int | None, float]([(None, max(0.0, 1 - sum(shares.values()))), *shares.items()])
    holders = [_timed_site(own[piece.ran_at], listed, len(timed)) for piece in one.pieces]
    had = Counter[int | None]()
    for holder, piece in zip(holders, one.pieces, strict=True):
        had[holder] += sum(piece.shares)
    pieces = []
    for holder, piece in zip(holders, one.pieces, strict=True):
        factor = wanted.get(holder, 0.0) * WHOLE * steps / (had[holder] or 1)
        moved = tuple(round(factor * each) for each in piece.shares)
        pieces.append(replace(piece, site=own[piece.site], ran_at=own[piece.ran_at], shares=moved))
    bare = Piece(
        site=None, ran_at=None, module=None, operator=None, backward=False, calls=0, shares=()
    )
    pieces += [
        replace(bare, site=site, ran_at=site, shares=(round(share * WHOLE),) * steps)
        for site, share in wanted.items()
        if steps and not had[site]
    ]
    return replace(one, sites=tuple(listed), pieces=tuple(pieces))


def _timed_site(site: int | None, sites: list[LineSite], timed: int) -> int | None:
    """The first `timed` sites have been timed. The others' time is in that of their callers."""
    while site is not None and site >= timed:
        site = sites[site].caller
    return site


def _moves(
    step: Counter[tuple[int | None, int | None]], sites: list[LineSite], timed: int
) -> Moves:
    shares: defaultdict[int, Counter[int]] = defaultdict(Counter)
    for (ran_at, site), share in step.items():
        if share and (holder := _timed_site(ran_at, sites, timed)) is not None:
            shares[holder][holder if site is None else site] += share
    return {at: {to: n / own.total() for to, n in own.items()} for at, own in shares.items()}


def _moved(times: dict[int, float], moves: Moves) -> dict[int, float]:
    moved: defaultdict[int, float] = defaultdict(float)
    for site, time in times.items():
        for to, share in moves.get(site, {site: 1.0}).items():
            moved[to] += share * time
    return dict(moved)
