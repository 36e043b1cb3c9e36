"""Collects the worker's replies about the lines of one series into the records of a session."""

from dataclasses import dataclass, field

from ...probe.worker.protocol import Cause, LineTimes
from ...session.lines import LineLook, LineSite
from ...traces.lines import DeviceWork
from ..rows import Key


@dataclass
class SeriesLooks:
    """The looks at one series, with their sites merged into one list."""

    sites: dict[tuple[str, int, int | None], int] = field(default_factory=dict)
    records: list[LineSite] = field(default_factory=list)
    looks: list[LineLook] = field(default_factory=list)
    problem: str | None = None
    # For each size, where the sites of its latest reply are in `records`.
    latest: dict[Key, list[int]] = field(default_factory=dict)

    def add_kernels(self, key: Key, work: dict[int, DeviceWork]) -> None:
        places = self.latest[key]
        own = {places[at]: each for at, each in work.items() if 0 <= at < len(places)}
        causes: dict[int, dict[Cause, float]] = {}
        for at, each in own.items():
            if each.copying > each.busy / 2 and each.copying >= each.waiting / 2:
                causes[at] = {"transfer": max(each.copying, each.waiting)}
            elif each.waiting:
                causes[at] = {"sync": each.waiting}
        self.looks.append(
            LineLook(
                size=key[1],
                method="kernel-trace",
                device={at: _short(each.busy) for at, each in own.items() if each.busy},
                launches={at: each.launches for at, each in own.items() if each.launches},
                causes=causes,
            )
        )

    def add(self, key: Key, reply: LineTimes, asked_why: bool) -> None:
        places: list[int] = []
        for site in reply.sites:
            caller = None if site.caller is None else places[site.caller]
            places.append(self.sites.setdefault((site.file, site.line, caller), len(self.sites)))
            if places[-1] == len(self.records):
                record = LineSite(
                    file=site.file, line=site.line, function=site.function, caller=caller
                )
                self.records.append(record)
        self.latest[key] = places
        own = dict(zip(places, reply.sites, strict=True))
        first = not any(look.size == key[1] for look in self.looks)  # counts do not change
        self.looks.append(
            LineLook(
                size=key[1],
                method=reply.method,
                host={at: _short(site.host) for at, site in own.items() if site.host},
                device={at: _short(site.device) for at, site in own.items() if site.device},
                hidden={at: _short(site.hidden) for at, site in own.items() if site.hidden},
                outside=_short(reply.outside),
                hits={at: _short(site.hits) for at, site in own.items() if site.hits and first},
                causes={at: site.causes for at, site in own.items() if site.causes and asked_why},
                details={at: site.detail for at, site in own.items() if site.detail and asked_why},
                slow=(places[reply.slow.site], reply.slow.excess) if reply.slow else None,
                caveat=reply.caveat,
            )
        )


def _short(value: float) -> float:
    return float(f"{value:.4g}")
