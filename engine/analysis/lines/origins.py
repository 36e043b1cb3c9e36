"""Moves backward and compiled work from the line that ran it to the lines that gave rise to it."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from ...session.events import Inspected
from ...session.lines import LineLook, LineSite
from ...session.parts import WHOLE, Dissection
from ...session.spec import Number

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
    listed, turns, looks = list(sites.places), Counter[Number | None](), []
    for look in inspected.looks:
        if own := steps.get(look.size):
            turns[look.size] += 1
            moves = _moves(own[turns[look.size] % len(own)], listed, len(inspected.sites))
            times = {
                name: _moved(getattr(look, name), moves) for name in ("host", "device", "hidden")
            }
            looks.append(replace(look, **times))
    moves_work = any(ran_at != site for each in steps.values() for ran_at, site in each[0])
    return replace(inspected, sites=tuple(listed), looks=tuple(looks)) if moves_work else inspected


def _moves(
    step: Counter[tuple[int | None, int | None]], sites: list[LineSite], timed: int
) -> Moves:
    """The first `timed` sites have been timed. The others' time is in that of their callers."""
    shares: defaultdict[int, Counter[int]] = defaultdict(Counter)
    for (ran_at, site), share in step.items():
        while ran_at is not None and ran_at >= timed:
            ran_at = sites[ran_at].caller
        if ran_at is not None and share:
            shares[ran_at][ran_at if site is None else site] += share
    return {at: {to: n / own.total() for to, n in own.items()} for at, own in shares.items()}


def _moved(times: dict[int, float], moves: Moves) -> dict[int, float]:
    moved: defaultdict[int, float] = defaultdict(float)
    for site, time in times.items():
        for to, share in moves.get(site, {site: 1.0}).items():
            moved[to] += share * time
    return dict(moved)
