"""Keeps the set-ups of several points alive, for as long as memory allows."""

import gc
from dataclasses import replace

from ...declare.axes import Number
from ...declare.expand import DeclaredSeries
from ...declare.timed import Command
from ..inspectors import devices, host
from .prepare import Preparer, Ready
from .team import Alone

Key = tuple[int, Number | None]  # series and size

# A set-up's temporaries and a call's outputs often take as much again as what it keeps.
HEADROOM = 3
MIN_ROOM = 256 << 20


class Setups:
    def __init__(self, series: list[DeclaredSeries], preparer: Preparer, team: Alone) -> None:
        self._series, self._preparer, self._team = series, preparer, team
        self._footprints: dict[Key, int] = {}  # host bytes
        self.live: dict[Key, Ready] = {}

    def get(self, key: Key) -> Ready | Command:
        if key in self.live:
            return self.live[key]
        self._make_room(key)
        held = host.held()
        made = self._preparer.prepare(self._series[key[0]], key[1])
        if isinstance(made, Ready):
            if self.live:
                made = replace(made, jax_peak=None)  # it includes the other set-ups
            footprint = self._team.slowest([host.held() - held])[0]
            self._footprints[key] = max(footprint, self._footprints.get(key, 0))
            self.live[key] = made
        return made

    def release(self, keys: list[Key]) -> None:
        for key in keys:
            del self.live[key]
        gc.collect()
        devices.empty_torch_cache()

    def _make_room(self, key: Key) -> None:
        """Before the kernel's OOM killer would. A GPU refuses politely, so it is not foreseen."""
        needed = max(MIN_ROOM, HEADROOM * self._expected_footprint(key))
        while self.live:
            room = host.room()
            if not self._team.slowest([int(room is not None and room < needed)])[0]:
                return
            # Largest first: rounds are cyclic, so evicting the oldest would evict everything.
            self.release([max(self.live, key=self._footprints.__getitem__)])

    def _expected_footprint(self, key: Key) -> float:
        if key in self._footprints:
            return self._footprints[key]
        index, size = key
        known = [
            (each[1], n) for each, n in self._footprints.items() if each[0] == index and each[1]
        ]
        if not known or not size:
            return max(self._footprints.values(), default=0)
        largest, footprint = max(known)
        return footprint * size / largest
