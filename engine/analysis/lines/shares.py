"""From looks at one size to each line's share of the call."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ...session.lines import LineLook
from ...stats.estimate import Estimate
from ...stats.jackknife import mean_of

HICCUP = 0.05  # of a call: a look this far from the others may have been disturbed
HOST_BOUND = 0.9  # with this much of its work done beside the host's, a device holds nothing up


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
