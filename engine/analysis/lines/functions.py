"""Lines summed by the function that they are in."""

from collections.abc import Sequence

from ...stats.estimate import Estimate, weighted_sum
from ..line_costs import LineAtSize, LineCost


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
