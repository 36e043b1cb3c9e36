"""Two reports against each other."""

from collections.abc import Iterator, Sequence

from ...engine.analysis.compare import ABReport, Change, Comparison, Pair
from ...engine.analysis.compare.gate import surely_changed
from ...engine.analysis.compare.results import Verdict
from ...engine.analysis.knobs.evidence import as_change
from ...engine.analysis.report import Report
from ...engine.units import format_bytes
from ..text import UNKNOWN, format_change, format_cost, format_share, format_time
from .lines import changed_lines
from .names import approximate_size, at_size, label
from .text_table import Column, Table, make_table, number

MOST_EXPLAINED = 3  # series, in the line that says why a gate failed


def comparison(found: Comparison) -> list[Table]:
    """The verdicts in words, the numbers behind them, and what else differs."""
    tables = [
        make_table("Caution", [], [], found.cautions),
        verdicts(found),
        terms(found),
        *map(changed_lines, found.pairs),
        what_else_differs(found),
    ]
    return [table for table in tables if table]


def of_both_sides(report: Report) -> list[Table]:
    """Nothing, unless the session measured two versions."""
    found = report.comparison if isinstance(report, ABReport) else None
    return comparison(found) if found else []


def sides(report: Report) -> str:
    """`A (main) against B (working tree)`."""
    return " against ".join(map(report.spec.ab.name_of, "AB")) if report.spec.ab else ""


def headline(found: Comparison) -> tuple[Verdict, str]:
    """The worst verdict of any series, and a sentence that says so."""
    if found.empty:
        return "unclear", "Nothing could be compared."
    if len(found.pairs) == 1 and (gain := _gain_at_every_size(found.pairs[0])):
        return gain
    wordings: dict[Verdict, str] = {
        "slower": "is worse",
        "unclear": "is unclear",
        "faster": "is faster",
    }
    for verdict, words in wordings.items():
        if count := len(found.failing([verdict])):
            where = f" in {count} of {len(found.pairs)} series" * (len(found.pairs) > 1)
            return verdict, f"{'The change' if verdict == 'unclear' else 'B'} {words}{where}."
    return "same", f"No change of over {format_share(found.threshold)}."


def _gain_at_every_size(pair: Pair) -> tuple[Verdict, str] | None:
    """Where one term is slower or unclear, and the other more than pays for it."""
    if {change.verdict for change in pair.times.values()} != {"faster"}:
        return None
    opening = "B is faster at every size measured"
    if [one.kind for one in pair.regressions] == ["term"]:
        return "slower", f"{opening}, but {pair.regressions[0].message}."
    return (
        ("faster", f"{opening}.") if "unclear" in pair.verdicts and not pair.regressions else None
    )


def why_failed(found: Comparison, gates: Sequence[str]) -> str:
    """`step, which has 12% more fixed cost`. It is empty if no series matches these verdicts."""
    failing = found.failing(gates)
    told = [f"{label(p.a)}, which {', and '.join(why)}" for p, why in failing[:MOST_EXPLAINED]]
    others = ", ".join(label(pair.a) for pair, _ in failing[MOST_EXPLAINED:])
    return "; ".join([*told, *[f"also {others}"] * bool(others)])


def verdicts(found: Comparison) -> Table:
    return make_table("From A to B", [], [], [f"{label(p.a)}: {summary(p)}" for p in found.pairs])


def what_else_differs(found: Comparison) -> Table:
    rows = [[one.topic, one.name, one.a or UNKNOWN, one.b or UNKNOWN] for one in found.differences]
    return make_table("What else differs", [Column(name) for name in ("", "", "A", "B")], rows)


def summary(pair: Pair) -> str:
    """`fixed +40 µs (slower), marginal unchanged`, and where the winner changes."""
    phrases = [
        _phrase(name, change, unit) for name, change, unit in _quantities(pair) if change.difference
    ]
    text = ", ".join(phrases) or "there is no time in both to compare"
    for crossing in pair.crossovers:
        mark = ", by extrapolation" if crossing.extrapolated else ""
        winner = "A" if crossing.first_wins_above else "B"
        text += f"; {winner} wins from {approximate_size(pair.a, crossing.size)}{mark}"
    if pair.process_pairs is None and any(one.by_fastest for _, one, _ in _quantities(pair)):
        text += ", going by the fastest samples"
    by_time = any(change is pair.time for _, change, _ in _quantities(pair))
    for one in pair.regressions:
        told = one.kind == "term" or (one.kind == "size" and by_time and one.size == pair.size)
        text += "" if told else f"; {one.message}"
    if (memory := pair.memory) and memory.changed:
        amount = "+-"[memory.b < memory.a] + format_bytes(abs(memory.b - memory.a))
        text += f"; {at_size(f'peak memory {amount}', memory.size)}"
    return text


def _quantities(pair: Pair) -> Iterator[tuple[str, Change, str | None]]:
    """Names, changes and units of work. Sizes are added where two terms do not say it all."""
    for name, term, unit in (
        ("fixed", pair.fixed, None),
        ("marginal", pair.marginal, pair.a.unit or pair.a.axis),
    ):
        if term.a or term.b:
            yield name, term, unit
    if not (pair.fixed.difference and pair.marginal.difference) and pair.times:
        yield at_size("time", pair.size), pair.time, None


def _phrase(name: str, change: Change, unit: str | None) -> str:
    if change.verdict in ("same", "unclear") or change.difference is None:
        return f"{name} {'unchanged' if change.verdict == 'same' else 'unclear'}"
    seconds = change.difference.value
    amount = format_cost(seconds, unit) if unit else format_time(seconds)
    return f"{name} {'+' * (seconds > 0)}{amount} ({change.verdict})"


def terms(found: Comparison) -> Table:
    columns = [
        Column(""),
        number("A"),
        number("B"),
        number("change"),
        Column("verdict"),
    ]
    rows = []
    for pair in found.pairs:
        rows.append([label(pair.a), "", "", "", ""])
        for name, change, unit in (*_quantities(pair), *_changed_sizes(pair, found.threshold)):
            units = (unit, unit and (pair.b.unit or pair.b.axis))
            times = (one.value if one else None for one in (change.a, change.b))
            values = [
                format_cost(time, per) if per else format_time(time)
                for time, per in zip(times, units, strict=True)
            ]
            relative = format_change(as_change(change.ratio))
            verdict = change.verdict + " *" * change.by_fastest
            rows.append([f"  {name}", *values, relative, verdict])
        if (memory := pair.memory) and memory.changed:
            relative = format_change(memory.b / memory.a - 1 if memory.a else None)
            amounts, name = map(format_bytes, (memory.a, memory.b)), at_size("memory", memory.size)
            rows.append(
                [f"  {name}", *amounts, relative, "more" if memory.b > memory.a else "less"]
            )
    varies = "from one pair of processes to the next" if found.in_turns else "from run to run"
    note = (
        f"Changes under {format_share(found.threshold)} count as the same. Intervals are 95%, "
        f"and allow for variation {varies}."
    )
    notes = [note] if rows else []
    if any(row[-1].endswith("*") for row in rows):
        notes.append("* By the fastest samples, since typical ones vary too much to tell.")
    if any("unclear" in pair.verdicts for pair in found.pairs):
        how = "give it longer with --max-time" if found.in_turns else "use `costtui ab`"
        notes.append(f"To settle an unclear one, {how}.")
    return make_table("Terms", columns, rows, notes)


def _changed_sizes(pair: Pair, threshold: float) -> Iterator[tuple[str, Change, None]]:
    """A change between the ends may show in neither term."""
    straight = all(one.fit and one.fit.shape == "linear" for one in (pair.a, pair.b))
    named = {one.size for one in pair.regressions if one.kind == "size"}
    shown = list(_quantities(pair))
    untold = {"slower", "faster"} - {change.verdict for _, change, _ in shown}
    for size, change in pair.times.items():
        sure = change.verdict in untold and surely_changed(change, threshold) and not straight
        if (sure or size in named) and all(change is not other for _, other, _ in shown):
            yield at_size("time", size), change, None
