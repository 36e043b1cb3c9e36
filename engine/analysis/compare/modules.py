"""Which modules account for a change."""

from ...stats.estimate import Estimate, weighted_sum
from ..part_costs import Breakdown, ModuleCost
from .lines import NOTHING, part_change
from .results import ModuleChange, Pair


def module_changes(pair: Pair, threshold: float) -> tuple[ModuleChange, ...]:
    """The surest change first. Modules are not inspected in turns, so a change counts only if the
    whole has moved the same way, and each side's are scaled to its time in the turns."""
    a, b = pair.a.breakdown, pair.b.breakdown
    whole = pair.times.get(b.size) if b else None
    if not (a and b and a.size == b.size and whole and whole.a and whole.b):
        return ()
    before, after = _costs(a, whole.a.value), _costs(b, whole.b.value)
    kinds = {one.name: one.kind for one in (*a.modules, *b.modules)}
    found = [
        ModuleChange(name, kind, part_change(*costs, threshold, whole.a.value, whole.verdict))
        for name, kind in kinds.items()
        for costs in [(before.get(name, NOTHING), after.get(name, NOTHING))]
    ]
    return tuple(sorted(found, key=lambda one: -one.change.at_least))


def _costs(parts: Breakdown, seconds: float) -> dict[str, Estimate]:
    def scaled(module: ModuleCost) -> Estimate:
        assert parts.seconds
        return weighted_sum([(seconds / (parts.seconds.value or seconds), module.cost.seconds)])

    return {one.name: scaled(one) for one in parts.modules}
