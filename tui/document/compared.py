"""Two reports against each other."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ...engine.analysis.compare import ABReport, Change, Comparison, Pair
from ...engine.analysis.compare.gate import surely_changed
from ...engine.analysis.compare.results import ModuleChange, Verdict
from ...engine.analysis.knobs import as_change
from ...engine.analysis.report import Report
from ...engine.units import format_bytes
from ..text import format_cost, format_share, format_time
from . import cells
from .blocks import Column, Row, Table, Tone, make_table, number
from .cells import UNKNOWN, Cell
from .lines import changed_lines
from .names import approximate_size, at_size, label, results_are
from .parts import module_name
from .steps import name_of_phase

SLIGHT_PHASE = 0.002  # of a step, up to which a phase gets no row
BOUNDLESS = 10  # times a ratio, that its interval reaches
MOST_MODULES = 6
MOST_EXPLAINED = 3  # series, in the line that says why a gate failed
TONES: dict[Verdict, Tone] = {
    "slower": "bad",
    "faster": "good",
    "unclear": "warning",
    "same": "plain",
}


def comparison(found: Comparison) -> list[Table]:
    """The verdicts in words, the numbers behind them, and what else differs."""
    tables = [
        make_table("cautions", "Caution", notes=found.cautions),
        verdicts(found),
        terms(found),
        *map(changed_lines, found.pairs),
        *map(changed_modules, found.pairs),
        what_else_differs(found),
    ]
    return [table for table in tables if table]


def comparison_of(report: Report) -> Comparison | None:
    """None, unless the session measured two versions."""
    return report.comparison if isinstance(report, ABReport) else None


def changed_pairs(found: Comparison) -> list[Pair]:
    """The slower ones, then the unclear, the faster, and those whose memory changed."""
    changed = [p for gate in ("slower", "unclear", "faster") for p, _ in found.failing([gate])]
    changed += [pair for pair in found.pairs if pair.memory and pair.memory.changed]
    return list({id(pair): pair for pair in changed}.values())


def worst_first(found: Comparison) -> Comparison:
    """So that a table which is cut short loses only the series that changed least."""
    pairs = {id(pair): pair for pair in (*changed_pairs(found), *found.pairs)}
    return replace(found, pairs=tuple(pairs.values()))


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


def why_incomplete(found: Comparison) -> str:
    """Why no gate passes: a series that B has renamed or changed may have become slower."""
    names = ", ".join(map(label, found.lost[:MOST_EXPLAINED]))
    names += ", ..." * (len(found.lost) > MOST_EXPLAINED)
    return names and f"B has nothing to compare with A's {names}: choose the others with --only"


def verdicts(found: Comparison) -> Table:
    notes = (f"{label(pair.a)}: {summary(pair)}" for pair in found.pairs)
    return make_table("verdicts", "From A to B", notes=notes)


def what_else_differs(found: Comparison) -> Table:
    rows = [(one.topic, one.name, one.a or UNKNOWN, one.b or UNKNOWN) for one in found.differences]
    columns = [Column(name) for name in ("", "", "A", "B")]
    return make_table("differences", "What else differs", columns, rows)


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
    if found := pair.agreement:
        text += f"; {'the results differ' if pair.differs else results_are(found)}"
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


def _phases(pair: Pair) -> Iterator[tuple[str, Change, None]]:
    jitted, whole = "backward" not in pair.phases, pair.time.a.value if pair.time.a else 0.0
    for name, change in pair.phases.items():
        if any(each and each.value > SLIGHT_PHASE * whole for each in (change.a, change.b)):
            yield f"· {name_of_phase(name, jitted)}", change, None


def changed_modules(pair: Pair) -> Table:
    """Those that surely changed. One is left out if a module inside it has most of its change."""
    changed = [one for one in pair.modules if one.change.at_least and one.change.difference]

    def is_explained(outer: ModuleChange) -> bool:
        prefixes = (f"{outer.name}.", f"{outer.name}/") if outer.name else ("",)
        inner = (one for one in changed if one is not outer and one.name.startswith(prefixes))
        return any(2 * _amount(one) > _amount(outer) for one in inner)

    rows = [
        (module_name(one.name, one.kind), figure.marked("+" * (one.change.verdict == "slower")))
        for one in changed[: MOST_MODULES**2]
        if not is_explained(one)
        for figure in [cells.time(one.change.difference)]
    ]
    columns, title = (
        [Column("module", code=True), number("change")],
        f"Modules that changed: {label(pair.b)}",
    )
    return make_table("changed-modules", title, columns, rows[:MOST_MODULES])


def _amount(module: ModuleChange) -> float:
    return abs(module.change.difference.value) if module.change.difference else 0.0


def _phrase(name: str, change: Change, unit: str | None) -> str:
    if change.verdict in ("same", "unclear") or change.difference is None:
        return f"{name} {'unchanged' if change.verdict == 'same' else 'unclear'}"
    seconds = change.difference.value
    amount = format_cost(seconds, unit) if unit else format_time(seconds)
    return f"{name} {'+' * (seconds > 0)}{amount} ({change.verdict})"


def _in_a_word(change: Change, threshold: float) -> str:
    """A tiny part may halve without changing the whole, but it is not the same."""
    moved = change.ratio is not None and abs(change.ratio.value - 1) > 2 * threshold
    return "negligible" if change.verdict == "same" and moved else change.verdict


def _change(change: Change, unit: str | None) -> Cell:
    """A percentage says nothing of a time that A hardly had."""
    ratio, difference = change.ratio, change.difference
    if ratio and difference and not unit and (ratio.high or 0) > BOUNDLESS * max(1, ratio.value):
        return cells.added(difference)
    return cells.change(as_change(ratio))


def terms(found: Comparison) -> Table:
    columns = [
        Column(""),
        number("A"),
        number("B"),
        number("change"),
        Column("verdict"),
    ]
    rows, by_fastest = [], False
    timed = [pair for pair in found.pairs if any(_quantities(pair))]
    for pair in timed:
        rows.append(Row((label(pair.a), "", "", "", "")))
        for name, change, unit in (
            *_quantities(pair),
            *_phases(pair),
            *_changed_sizes(pair, found.threshold),
        ):
            units = (unit, unit and (pair.b.unit or pair.b.axis))
            times = (one.value if one else None for one in (change.a, change.b))
            values = [
                cells.cost(time, per) if per else cells.time(time)
                for time, per in zip(times, units, strict=True)
            ]
            verdict = _in_a_word(change, found.threshold) + " *" * change.by_fastest
            said: tuple[Cell, ...] = (
                f"  {name}",
                *values,
                _change(change, unit),
                verdict,
            )
            rows.append(Row(said, role="detail", tone=TONES[change.verdict]))
            by_fastest |= change.by_fastest
        if (memory := pair.memory) and memory.changed:
            name, more = at_size("  memory", memory.size), memory.b > memory.a
            relative = cells.change(memory.b / memory.a - 1 if memory.a else None)
            amounts = map(cells.memory, (memory.a, memory.b))
            rows.append(Row((name, *amounts, relative, "more" if more else "less"), role="detail"))
    varies = "from one pair of processes to the next" if found.in_turns else "from run to run"
    note = (
        f"Changes under {format_share(found.threshold)} count as the same. Intervals are 95%, "
        f"and allow for variation {varies}."
    )
    notes = [note] if rows else []
    if steps := [
        point.longest_run for p in found.pairs for point in p.b.points if point.longest_run
    ]:
        notes.append(f"B made up to {min(steps):,} steps on end, so a rarer cost is not seen.")
    if by_fastest:
        notes.append("* By the fastest samples, since typical ones vary too much to tell.")
    if any("unclear" in pair.verdicts and not pair.b_failed for pair in timed):
        how = "give it longer with --max-time" if found.in_turns else "use `costtui ab`"
        notes.append(f"To settle an unclear one, {how}.")
    return make_table("terms", "Terms", columns, rows, notes)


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
