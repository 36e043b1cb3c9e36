"""What `tune` has found: the gain, each remedy's outcome, and how to have the patch."""

import os
import shlex
from collections.abc import Iterator

from ...engine.analysis.report import Report
from ...engine.remedies.patch import lines_of
from ...engine.session.events import Chosen, Tried
from ...engine.stats.estimate import Estimate
from ...engine.units import format_bytes
from ..text import clean, format_time
from .blocks import Column, Paragraph, Row, Table, Tone, Verbatim, make_table, number
from .cells import UNKNOWN, Figure

WIDE = 0.15  # an interval of this width about 1 is shown in place of its middle
_OUTCOMES = {"same": "no gain", "faster": "faster, but adds nothing to those above"}
_ORDER = ("faster", "unclear", "same", "slower", "rejected", "failed")
_TONES: dict[str, Tone] = {"rejected": "warning", "failed": "warning"}


def times(factor: float) -> str:
    return f"{factor:.2f}" if factor < 2 else f"{factor:.1f}" if factor < 20 else f"{factor:.0f}"


def _gain(factor: Estimate | None) -> Figure:
    if not factor:
        return UNKNOWN
    low, high = factor.low or 0.0, factor.high
    unsure = high and low < 1 < high and high - low > WIDE
    shown = f"{times(low)} to {times(high or 0)}" if unsure else times(factor.value)
    return Figure(factor, f"{shown}×")


def verdict(report: Report) -> Iterator[Paragraph]:
    """With the ids "result", "caution" and "next"."""
    best, live = report.chosen, report.status == "running"
    if not best:
        tried = any(each.verdict != "skipped" for each in report.tried)
        said = "Nothing that I tried helps." if tried else "No remedy applies to this script."
        if report.status != "complete":
            said = "No remedy has gained so far."
        yield Paragraph("result", said, "Result", "answer")
        return
    yield Paragraph("result", clean(_result(report, best)), "Result", "answer", "good")
    cautions = [each.caveat for each in best.kept if each.caveat]
    if best.agreement and best.agreement.reason:
        said = best.agreement.reason
        unchecked = best.agreement.verdict == "unchecked"
        cautions.append(
            f"The results were not compared: {said}." if unchecked else f"{said.capitalize()}."
        )
    if cautions:
        yield Paragraph("caution", clean(" ".join(cautions)), "Changes", "answer")
    if not live:
        yield Paragraph("next", clean(_next_step(report, best)), "Next", "answer")


def _result(report: Report, best: Chosen) -> str:
    factor, noun = best.confirmed or best.speedup, "step" if report.spec.program else "call"
    assert factor
    span = f" ({times(factor.low)} to {times(factor.high)})" if factor.low and factor.high else ""
    trains = any(run.kind in ("optimizer", "backward") for run in report.watched)
    what, found = "weight updates" if trains else "results", best.agreement
    same = {"identical": f", with the same {what}", "close": f", with the same {what} to rounding"}
    agrees = same.get(found.verdict, "") if found and not found.reason else ""
    said = [f"{times(factor.value)}× faster{span}{agrees}."]
    if best.seconds:
        before, after = map(format_time, best.seconds)
        said.append(f"A {noun} takes {after} in place of {before}.")
    else:
        said.append("That is not yet confirmed in fresh processes.")
    if (best.pays_back_after or 0) > 1:
        said.append(f"It pays back after {_rounded(best.pays_back_after or 0):,} {noun}s.")
    if (peaks := best.peak_memory)[0] and peaks[1]:
        said.append(f"Peak memory is {format_bytes(peaks[1])}, from {format_bytes(peaks[0])}.")
    return " ".join(said)


def _rounded(count: int) -> int:
    return round(count, 2 - len(str(count)))


def _next_step(report: Report, best: Chosen) -> str:
    steps = ["set the variables below"] * bool(best.env)
    if best.file:
        here = os.path.realpath(report.spec.folder or ".")
        inside = best.root == here and best.file.startswith(f"{report.spec.folder}/")
        name = best.file.removeprefix(f"{report.spec.folder}/") if inside else best.file
        where = "" if best.root == here else f" in {best.root}"
        steps.insert(0, f"run `git apply {shlex.quote(name)}`{where}")
    elif best.patch:
        steps.insert(0, "apply the patch below")
    said = ", and ".join(steps)
    instead = " `costtui watch --with SESSION` needs no edit." * bool(report.spec.program)
    return f"{said[0].upper()}{said[1:]}.{instead}"


def remedies(report: Report) -> Table:
    """Those that are kept, and then the others from the best down."""
    kept = report.chosen.kept if report.chosen else ()
    labels = {each.label for each in kept}
    rows = [
        Row(
            (
                each.label,
                _gain(each.gain),
                f"kept, {each.agreement.verdict}" if each.agreement else "kept",
            ),
            tone="good",
        )
        for each in kept
    ]
    others = [
        each
        for each in report.tried
        if each.verdict != "skipped"
        and not (each.label in labels or (each.verdict == "faster" and " + " in each.label))
    ]
    others.sort(key=lambda one: (_ORDER.index(one.verdict), -one.gain.value if one.gain else 0))
    rows += [
        Row(
            (each.label, _gain(each.gain), _outcome(report, each)),
            tone=_TONES.get(each.verdict, "plain"),
        )
        for each in others
    ]
    notes = ["Each gain is on top of the remedies that were kept when it was measured."] * bool(
        rows[1:]
    )
    return make_table(
        "remedies", "Remedies", [Column("remedy"), number("gain"), Column("outcome")], rows, notes
    )


def _outcome(report: Report, tried: Tried) -> str:
    if tried.verdict == "faster" and report.status != "complete":
        return "faster"
    word = _OUTCOMES.get(tried.verdict, tried.verdict)
    if tried.verdict == "same" and not tried.gain:  # it is not about the steps
        return tried.reason or word
    return f"{word}: {tried.reason}" if tried.reason else word


def skipped_remedies(report: Report) -> Table:
    reasons: dict[str, list[str]] = {}
    for each in (each for each in report.tried if each.verdict == "skipped"):
        reasons.setdefault(each.reason or "", []).append(each.label)
    rows = [(", ".join(names), reason) for reason, names in reasons.items()]
    return make_table("remedies-not-tried", "Not tried", [Column("remedy"), Column("why")], rows)


def hand_over(report: Report) -> Iterator[Verbatim]:
    if not (best := report.chosen):
        return
    if best.env:
        lines = (clean(f"export {name}={shlex.quote(value)}") for name, value in best.env.items())
        yield Verbatim("variables", "Variables", (tuple(lines),))
    hunks: list[list[str]] = []
    for line in lines_of(best.patch):
        if line.startswith("--- a/") or (line.startswith("@@") and hunks[-1][-1][:3] != "+++"):
            hunks.append([])
        hunks[-1].append(clean(line.rstrip("\r\n").expandtabs(4)))
    if hunks:
        yield Verbatim("patch", "The patch", tuple(map(tuple, hunks)))


def tuned_blocks(report: Report) -> list[Table | Verbatim]:
    if not report.spec.tune:
        return []
    blocks: list[Table | Verbatim] = [
        remedies(report),
        *hand_over(report),
        skipped_remedies(report),
    ]
    return [each for each in blocks if each]
