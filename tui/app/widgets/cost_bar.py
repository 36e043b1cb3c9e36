"""One call at the chosen size, as a bar split into fixed and marginal cost."""

from rich.text import Text

from ....engine.analysis.scaling.split import CostSplit, split_at
from ....engine.analysis.series import Series
from ....engine.stats.estimate import Estimate
from ... import document as tables
from ...plot.palette import BOLD, FAINT, FIXED, MARGINAL, WARNING
from ...text import format_amount, format_share
from ..lines import fill, first_that_fits, line, shorten, wrap
from ..state import DashboardState
from .drawing import Drawing

ROWS = 2
UNSEEN = 1e-9  # a marginal share below this is rounding error, or negative


class CostBar(Drawing[DashboardState]):
    def draw(self, value: DashboardState, width: int, height: int) -> list[Text]:
        state, series = value, value.series
        sizes = state.selection.what_if, state.size, state.wanted_size
        if state.selection.size is None:  # `--at` is shown as given, as the findings do
            sizes = sizes[0], sizes[2], sizes[1]
        size = next((one for one in sizes if one is not None), None)
        if series is None or series.axis is None or size is None:
            return []
        where = tables.at_size("", size, series.axis).strip()
        split = split_at(series, size)
        if split is None:
            return fill(shorten(_no_split(state, series, where, width), ROWS, width), ROWS)
        return [_labels(split, series, where, width), _bar(split, width)]


def _no_split(state: DashboardState, series: Series, where: str, width: int) -> list[Text]:
    point = state.point if state.selection.what_if is None else None
    measured = ""
    if point and point.cost:
        at = tables.at_size("", point.size, series.axis)
        measured = f"{format_amount(point.cost, series.quantity)}{at}. "
    why = (series.fit.caveat or "the fit gives no fixed cost") if series.fit else "there is no fit"
    unknown = f"No split into fixed and marginal{'' if measured else ' ' + where}: {why}"
    return wrap(width, (measured, BOLD), (unknown, FAINT))


def _labels(split: CostSplit, series: Series, where: str, width: int) -> Text:
    """Each part over its own end of the bar, and the total between them."""

    def labels(name: str, cost: Estimate | float, share: float, detail: int) -> str:
        amount = cost.value if isinstance(cost, Estimate) and detail < 2 else cost
        if detail == 0:
            return f"{name} {format_share(share)}"
        return f"{name} {format_amount(amount, series.quantity)} ({format_share(share)})"

    forms = []
    for detail in (2, 1, 0):  # with intervals, with amounts, or with shares alone
        fixed = labels("fixed", split.fixed, split.fixed_share, detail)
        marginal = labels("marginal", split.marginal, split.marginal_share, detail)
        if split.marginal_share < UNSEEN:  # a flat fit, or a cost that falls as the size grows
            fixed = f"fixed {format_amount(split.fixed, series.quantity)}"
            marginal = "marginal not seen"
        left, right = line((fixed, FIXED + BOLD)), line((marginal, MARGINAL + BOLD))
        total = format_amount(split.total if detail == 2 else split.total.value, series.quantity)
        middle = line((total, BOLD), f" {where}", (", extrapolated" * split.extrapolated, WARNING))
        spare = max(width - left.cell_len - middle.cell_len - right.cell_len, 4)
        forms.append(line(left, " " * (spare // 2), middle, " " * (spare - spare // 2), right))
    return first_that_fits(width, *forms, middle)


def _bar(split: CostSplit, width: int) -> Text:
    """The two parts differ in texture too, for terminals without colour."""
    cells = round(min(split.fixed_share, 1.0) * width)
    return line(("█" * cells, FIXED), ("▒" * (width - cells), MARGINAL))
