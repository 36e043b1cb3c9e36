"""Says whether two versions computed the same, from the looks that their processes have taken.

Two results are close if half the digits of the coarsest format agree. Rounding errors stay well
below that, and a changed formula is seldom so small.
"""

import math
import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence

from msgspec.structs import replace

from ..analysis.agreement import worst
from ..probe.inspectors.records import Look, Value
from ..session.spec import Agreement

# The relative spacing of each format's numbers.
SPACING = {
    "float64": 2**-52,
    "float32": 2**-23,
    "tf32": 2**-10,
    "float16": 2**-10,
    "bfloat16": 2**-7,
}
# Adam turns the noise in a gradient that is truly zero, such as that of a bias before a
# normalisation, into a whole step. So this share of the weights may move as it likes.
FREE_WEIGHTS = 0.03
CANCELLED = 8  # spacings, by which a lone number may be off zero
MOST_REPEATS = 3

Looks = Sequence[Look]  # of one process


def unchecked(reason: str) -> Agreement:
    return Agreement(verdict="unchecked", reason=reason)


def judge(
    reference: Sequence[Looks],
    candidate: Sequence[Looks],
    formats: Iterable[str] = (),
    without_dropout: Callable[[], tuple[Looks, Looks] | None] = lambda: None,
) -> Agreement:
    """Each has the looks of some processes. `formats` are any others that they computed in."""
    if not (reference and candidate):
        return unchecked("no result was seen of both")
    formats, first = {*formats}, reference[0]
    found = worst(compare(first, each, formats) for each in candidate[:MOST_REPEATS])
    assert found
    if found.verdict in ("identical", "close"):
        return found
    own = worst(compare(first, each, formats) for each in reference[1:MOST_REPEATS])
    if own and own.verdict in ("different", "unchecked") and own.error is not None:
        # A call may depend on those before it, which only the first processes made in one order.
        if (alike := compare(first, candidate[0], formats)).verdict == "identical":
            return alike
        return unchecked(f"the reference does not repeat from the same seeds: {own.reason}")
    if found.verdict == "unchecked":
        return replace(found, error=None)
    if own is None:
        return unchecked("the reference ran only once, so it may not repeat")
    if not any(look.drew for look in (*first, *candidate[0])):
        return found
    if (again := without_dropout()) is None:
        return unchecked("the two draw random numbers, and there was no time to look without them")
    return compare(*again, formats)


def compare(reference: Looks, candidate: Looks, formats: set[str]) -> Agreement:
    """Once the two are merely close they drift apart, so later looks count only if they were given
    the very same."""
    if problem := next(filter(None, (look.problem for look in (*reference, *candidate))), None):
        return unchecked(problem)
    others = {look.name: look for look in candidate}
    pairs = [(look, others[look.name]) for look in reference if look.name in others]
    used = (look for pair in pairs for look in pair)
    formats = formats | {kind for look in used for kind in (*look.formats, *_kinds(look))}
    spacing = max((SPACING.get(kind, 0.0) for kind in formats), default=0.0)
    found: list[Agreement] = []
    for mine, theirs in pairs:
        so_far = worst(found)
        given = _given(mine, theirs, spacing)
        if given.verdict != "identical" and so_far and so_far.verdict != "identical":
            if any(a.digest != b.digest for a, b in _paired(mine.weights, theirs.weights)):
                continue
            if given.verdict != "close" or not mine.weights:
                continue
        made = worst(_made(mine, theirs, spacing)) if given.verdict != "different" else given
        if made and made.verdict == "different":
            return given if given.verdict == "unchecked" else made
        found += filter(None, [made])
    return worst(found) or unchecked("it returns nothing that could be compared")


def _kinds(look: Look) -> Iterator[str]:
    every = (*look.weights, *look.outputs, *look.gradients, *look.updates)
    return (value.kind for value in every)


def _given(mine: Look, theirs: Look, spacing: float) -> Agreement:
    if mine.weights and theirs.weights:
        weights = _of_values(mine.weights[0], theirs.weights[0], spacing)
        if weights.verdict == "different":
            return replace(weights, verdict="unchecked", reason="the first weights differ")
    pairs = _paired(mine.batch, theirs.batch)
    if any(a.shape != b.shape for a, b in pairs):
        return unchecked("the batches differ in shape")
    batch = worst(_of_values(a, b, spacing) for a, b in pairs) or Agreement(verdict="identical")
    if batch.verdict != "different":
        same = not (mine.weights and theirs.weights) or weights.verdict == "identical"
        return batch if same else replace(batch, verdict="close")
    if mine.stream != theirs.stream:
        reason = "the batches differ, since other random numbers were drawn before them"
        return replace(batch, verdict="unchecked", reason=reason)
    return _placed(batch, mine)


def _made(mine: Look, theirs: Look, spacing: float) -> Iterator[Agreement]:
    """In the order of their making, up to the first that differs."""
    outputs = _paired(mine.outputs, theirs.outputs)
    if not (mine.batch or mine.weights):  # a function's whole result
        kept = {id(a) for a, _ in outputs}
        if lost := next((a for a in mine.outputs if id(a) not in kept), None):
            yield Agreement(verdict="different", reason=f"{lost.path} is missing")
            return
    elif mine.name.startswith("pass") or mine.updates:  # a step may well return less
        outputs = [(a, b) for a, b in outputs if a.shape == b.shape]
    updates = [(a, b) for a, b in _paired(mine.updates, theirs.updates) if a.shape == b.shape]
    for each in (
        *(_of_values(a, b, spacing) for a, b in outputs),
        *[_of_gradients(mine.gradients, theirs.gradients, spacing)] * bool(mine.gradients),
        *([_of_updates(updates, spacing)] if updates else []),
    ):
        yield _placed(each, mine)
        if each.verdict == "different":
            return


def _placed(found: Agreement, look: Look) -> Agreement:
    return (
        replace(found, reason=f"{found.reason}, in {look.name}")
        if found.reason and look.name
        else found
    )


def _paired(mine: Sequence[Value], theirs: Sequence[Value]) -> list[tuple[Value, Value]]:
    """By path, or in order where only the paths differ."""
    others = {each.path: each for each in theirs}
    renamed = others.keys() != {each.path for each in mine}
    if renamed and [each.shape for each in mine] == [each.shape for each in theirs]:
        return list(zip(mine, theirs, strict=True))
    return [(each, others[each.path]) for each in mine if each.path in others]


def _verdict(error: float, spacing: float, what: str) -> Agreement:
    if error <= math.sqrt(spacing):
        return Agreement(verdict="close", error=error)
    size = f"{error:.0%}" if error >= 0.095 else f"{100 * error:.2g}%"
    return Agreement(verdict="different", error=error, reason=f"{what} differs by {size}")


def _of_values(a: Value, b: Value, spacing: float) -> Agreement:
    if a.digest == b.digest and (a.shape == b.shape or math.prod(a.shape) == 1):
        return Agreement(verdict="identical", error=0.0)
    exact = {a.kind, b.kind} == {"integer"} or "text" in (a.kind, b.kind)
    if math.prod(a.shape) != math.prod(b.shape) and "text" not in (a.kind, b.kind):
        reason = f"{a.path} has the shape {tuple(b.shape)}, not {tuple(a.shape)}"
        return Agreement(verdict="different", error=1.0, reason=reason)
    if a.odd != b.odd:
        return Agreement(verdict="different", error=1.0, reason=f"{a.path} is not finite alike")
    if exact:
        unlike = [at for at, (x, y) in enumerate(zip(a.sketch, b.sketch, strict=False)) if x != y]
        if unlike and 1 < len(a.sketch) == math.prod(a.shape):
            count = f"{len(unlike)} of {len(a.sketch)} elements, from number {unlike[0]}"
            error = len(unlike) / len(a.sketch)
            return Agreement(
                verdict="different", error=error, reason=f"{a.path} differs in {count}"
            )
        return Agreement(verdict="different", error=1.0, reason=f"{a.path} differs")
    slack = CANCELLED * spacing * (len(a.sketch) == 1 and abs(a.sketch[0]) < CANCELLED * spacing)
    distance, size = max(0.0, math.dist(a.sketch, b.sketch) - slack), math.hypot(*a.sketch)
    return _verdict(distance / size if size else float(distance > 0), spacing, a.path)


def _of_gradients(mine: Sequence[Value], theirs: Sequence[Value], spacing: float) -> Agreement:
    """As one vector, since a small gradient may be all rounding."""
    others = {id(a): b for a, b in _paired(mine, theirs) if a.shape == b.shape}
    if all(id(a) in others and a.digest == others[id(a)].digest for a in mine):
        return Agreement(verdict="identical", error=0.0)
    if odd := next((a for a in mine if id(a) in others and a.odd != others[id(a)].odd), None):
        return Agreement(
            verdict="different", error=1.0, reason=f"the gradient of {odd.path} is not finite"
        )
    distances = {
        a.path: math.dist(a.sketch, others[id(a)].sketch)
        if id(a) in others
        else math.hypot(*a.sketch)
        for a in mine
    }
    size = math.hypot(*(math.hypot(*a.sketch) for a in mine))
    error = math.hypot(*distances.values()) / size if size else float(any(distances.values()))
    found = _verdict(error, spacing, "the gradient")
    most = max(distances, key=distances.__getitem__)
    return replace(found, reason=found.reason and f"{found.reason}, most at {most}")


def _of_updates(pairs: Sequence[tuple[Value, Value]], spacing: float) -> Agreement:
    """By each weight's typical element. Adam's first step has the sign of a gradient, whatever its
    size, so rounding turns a few elements right round."""
    if all(a.digest == b.digest for a, b in pairs):
        return Agreement(verdict="identical", error=0.0)
    errors = sorted(
        ((_of_update(a, b), math.prod(a.shape), a.path) for a, b in pairs), reverse=True
    )
    free = FREE_WEIGHTS * sum(size for _, size, _ in errors)
    error, path = next((error, path) for error, size, path in errors if (free := free - size) < 0)
    if all(b.sketch == b.before for _, b in pairs) and error > math.sqrt(spacing):
        return Agreement(verdict="different", error=1.0, reason="the weights are not updated")
    return _verdict(error, spacing, f"the update of {path}")


def _of_update(a: Value, b: Value) -> float:
    """A small step is rounded to the weight's own format, which may be most of its error."""
    rounding = max(SPACING.get(a.kind, 0.0), SPACING.get(b.kind, 0.0))
    moved = [
        (max(0.0, abs(y - x) - rounding * abs(x)), abs(x - before), abs(y - before))
        for x, y, before in zip(a.sketch, b.sketch, a.before or (), strict=False)
        if x != before or y != before
    ]
    if not moved:
        return 0.0
    distance, step, other = map(statistics.median, zip(*moved, strict=True))
    return distance / (step or other or 1.0) if a.odd == b.odd else 1.0
