"""How each operation used its device, and for the chosen one, size by size with its kernels."""

from collections.abc import Iterator

from ... import document as tables
from ..lines import BLANK
from ..state import DashboardState
from ..widgets.document import Block, notes
from ..widgets.table import series_section
from .base import SeriesView
from .points import by_size, series_heading


class DeviceView(SeriesView):
    NAME = "Device"
    EVIDENCE_FOR = ("low-efficiency", "host-sync", "transfer-bound")

    @staticmethod
    def offered(state: DashboardState) -> bool:
        return state.report.spec.reader is None

    def blocks(self, state: DashboardState) -> Iterator[Block]:
        report = state.report
        overview = state.once(tables.efficiency, lambda: tables.efficiency(report))
        yield series_section(overview, state.index, max(4, self.rows // 3))
        yield from (BLANK, series_heading(state))
        if state.series:
            sizes = tables.device_points(report, state.index)
            yield by_size(state, sizes)
            yield from tables.traced(report, state.index, state.size)
            yield state.once(tables.host_and_device, lambda: tables.host_and_device(report))
            yield from (BLANK, *notes(note for note in overview.notes if note not in sizes.notes))
