"""Which lines account for a change, matched across edits and moves."""

import difflib
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import PurePath

from ...stats.estimate import Estimate
from ..part_costs import LineCost
from .results import Change, LineChange, Pair, Verdict
from .verdict import on_rerun, reach, weigh

ALIKE = 0.6  # difflib's usual cut-off for a close match
SLIGHT = 0.2  # of the threshold: a line that moves a call by less is the same, whatever its ratio
MATTERS = 0.5  # of the threshold, from which an edited line's sure change goes first
NOTHING = Estimate(0.0, 0.0, 0.0)


def line_changes(
    pair: Pair, sources: tuple[Mapping[str, str], Mapping[str, str]], threshold: float
) -> tuple[LineChange, ...]:
    """B's lines and those that are gone from it. Edits come first, and then the surest change."""
    a, b = pair.a, pair.b
    if not (a.lines and b.lines and a.lines.lines and b.lines.lines):
        return ()
    timed = [point for point in a.points if point.cost]
    wholes = [point.cost.value for point in (timed[0], timed[-1]) if point.cost]
    wholes[1] /= timed[-1].work or 1.0

    def change(old: LineCost | None, new: LineCost | None, term: int) -> Change:
        return part_change(_term(old, term), _term(new, term), threshold, wholes[term])

    def size(one: LineChange) -> tuple[bool, float, float]:
        terms = [*zip((one.fixed, one.marginal), wholes, strict=True)]
        value = sum(abs(t.difference.value) / whole for t, whole in terms if t.difference and whole)
        sure = sum(term.at_least / whole for term, whole in terms if whole)
        return _is_edited(one) and sure > MATTERS * threshold, sure, value

    pairs = _matched(a.lines.lines, b.lines.lines, sources)
    changes = [LineChange(old, new, change(old, new, 0), change(old, new, 1)) for old, new in pairs]
    if pair.process_pairs is not None:
        changes = _borne_out(changes, pair)
    return tuple(sorted(changes, key=size, reverse=True))


def part_change(
    a: Estimate | None,
    b: Estimate | None,
    threshold: float,
    whole: float,
    way: Verdict | None = None,
) -> Change:
    """Of a part of a call that takes `whole`. It is unclear unless it goes that `way`, if given."""
    found = weigh(on_rerun(a), on_rerun(b), threshold, 0.0)
    small = found.difference and abs(found.difference.value) < SLIGHT * threshold * whole
    verdict = "same" if small else found.verdict
    verdict = verdict if way is None or verdict in ("same", way) else "unclear"
    return Change(verdict, a, b, found.ratio, found.difference)


def _is_edited(line: LineChange) -> bool:
    return not (line.a and line.b and line.a.source == line.b.source)


def _borne_out(lines: list[LineChange], pair: Pair) -> list[LineChange]:
    """Lines are not inspected in turns, so their changes are less sure than the terms'. A line
    whose text is the same is said to have changed only in the way that its term did. If one has
    surely changed by more than its term, the inspections met unlike machines, and none is."""
    wholes = [term if term.difference else pair.time for term in (pair.fixed, pair.marginal)]
    kept = [(line.fixed, line.marginal) for line in lines if not _is_edited(line)]
    most = [reach(whole.difference) if whole.difference else math.inf for whole in wholes]
    alike = [all(each[at].at_least <= most[at] for each in kept) for at in (0, 1)]

    def checked(own: Change, at: int) -> Change:
        follows = own.verdict == "same" or (alike[at] and own.verdict == wholes[at].verdict)
        return own if follows else replace(own, verdict="unclear")

    def of_kept(line: LineChange) -> LineChange:
        return replace(line, fixed=checked(line.fixed, 0), marginal=checked(line.marginal, 1))

    return [line if _is_edited(line) else of_kept(line) for line in lines]


def _term(line: LineCost | None, term: int) -> Estimate | None:
    return NOTHING if line is None else (line.fixed, line.marginal)[term]


def _matched(
    old: Sequence[LineCost], new: Sequence[LineCost], sources: tuple[Mapping[str, str], ...]
) -> list[tuple[LineCost | None, LineCost | None]]:
    """By the two files' common lines, then by equal text anywhere, then by similar text."""
    left = {(line.place.file, line.place.line): line for line in old}
    twins = {file: _twin(file, {each for each, _ in left}) for file in {e.place.file for e in new}}
    numbers = {
        file: _common_lines(sources[0].get(twin or ""), sources[1].get(file))
        for file, twin in twins.items()
    }
    found: dict[int, LineCost] = {}
    for at, line in enumerate(new):
        file, number = line.place.file, line.place.line
        before = number if (common := numbers[file]) is None else common.get(number, 0)
        if match := left.pop((twins[file] or "", before), None):
            found[at] = match
    for least in (1.0, ALIKE):
        for at, line in enumerate(new):
            if at not in found and line.source:
                scores = {key: _likeness(each, line, least) for key, each in left.items()}
                if (best := max(scores, key=scores.__getitem__, default=None)) and scores[best]:
                    found[at] = left.pop(best)
    pairs = [(found.get(at), line) for at, line in enumerate(new)]
    return [*pairs, *((line, None) for line in left.values())]


def _twin(file: str, others: set[str]) -> str | None:
    """The other session's file whose path ends most like this one: checkouts differ in front."""

    def common(other: str) -> int:
        pairs = zip(PurePath(file).parts[::-1], PurePath(other).parts[::-1], strict=False)
        return next((at for at, (a, b) in enumerate(pairs) if a != b), len(PurePath(file).parts))

    best = max(sorted(others), key=common)
    return best if common(best) or len(others) == 1 else None


def _common_lines(old: str | None, new: str | None) -> dict[int, int] | None:
    """The old number of each new line that is kept or rewritten. None if a text is unknown."""
    if old is None or new is None:
        return None
    before, after = ([line.strip() for line in text.split("\n")] for text in (old, new))
    return {
        b + at + 1: a + at + 1
        for _, a, a_end, b, b_end in difflib.SequenceMatcher(None, before, after).get_opcodes()
        if a_end - a == b_end - b
        for at in range(b_end - b)
    }


def _likeness(old: LineCost, new: LineCost, least: float) -> float:
    """A line in the same function wins a tie, and an edited line must have stayed in it."""
    same_function = old.place.function == new.place.function
    if old.source == new.source:
        return 1.0 + same_function
    if least == 1 or not same_function or not old.source:
        return 0.0
    ratio = difflib.SequenceMatcher(None, old.source, new.source or "").ratio()
    return ratio if ratio >= least else 0.0
