"""Whole documents: which blocks a report has, and in what order."""

from collections.abc import Iterable
from dataclasses import replace

from ...engine.analysis.compare import Comparison
from ...engine.analysis.finding import SERIOUS
from ...engine.analysis.limits import CODE
from ...engine.analysis.report import Report
from ..text import clean
from . import breakdown, charts, compared, course, device, knobs, measured, relations, scaling
from .answer import answer, heading, lead_series, no_findings, purpose
from .blocks import Block, Document, Group, Paragraph, Table, Verbatim
from .context import environment, status, title
from .findings import alerts, breaches
from .lines import changed_lines, line_tables, lines_of
from .memory import memory, study_plans
from .steps import step_tables
from .surfaces import surface_times, surfaces
from .tuned import tuned_blocks

OPEN_LINES = 2  # series whose lines a page shows without a click
MOST_DIVIDED = 4  # series whose modules and operators a report gives; JSON has them all
# What a comparison keeps to, so that it fits in a comment on a pull request.
MOST_SERIES, MOST_ITEMS, MOST_ROWS, LONGEST_ITEM = 12, 4, 60, 400
_CHART_KEY = "Lines are fits. Bands and bars are 95% intervals. Dotted lines divide regimes."


def results(report: Report, width: int = device.TIMELINE_WIDTH) -> list[Table | Verbatim]:
    """What a reader came for."""
    changes = compared.comparison_of(report)
    blocks: list[Table | Verbatim] = [
        *tuned_blocks(report),
        *study_plans(report),
        *(compared.comparison(changes) if changes else ()),
        knobs.best_configurations(report),
        knobs.best_by_size(report),
        *knobs.residual_grids(report),
        *knobs.knob_effects(report),
        knobs.knob_figures(report),
        *course.attached(report),
        *course.of_runs(report),
        *step_tables(report),
        *surfaces(report),
        *surface_times(one for one in report.surfaces if one.spared),  # else points give them all
        scaling.fits(report),
        *(table for at in _divided(report) for table in breakdown.inside(report, at)),
        *line_tables(report),
        scaling.answers(report),
        measured.single_points(report),
        *relations.budgets(report),
        *relations.budget_terms(report),
        *relations.models(report),
        relations.ratios(report),
        measured.streams(report),
        memory(report),
        device.distance(report),
        device.efficiency(report),
        scaling.host_and_device(report),
        device.counters(report),
        device.devices(report),
        device.timeline(report, width),
        breakdown.traced_table(report.operators, "Operators"),
        measured.skipped(report),
    ]
    return [block for block in blocks if block]


def _divided(report: Report) -> list[int]:
    """The series whose modules or operators are known, the lead first."""
    lead = lead_series(report)
    known = (
        at
        for at, one in enumerate(report.series)
        if (one.breakdown and one.breakdown.slices) or any(p.usage.operators for p in one.points)
    )
    return sorted(known, key=lambda at: at != lead)[:MOST_DIVIDED]


def details(report: Report, most_kernels: int | None = None) -> list[Table]:
    """The evidence behind the results. `most_kernels` is for a report that must stay short."""
    indices = range(len(report.series))
    operations = [table for at in indices for table in device.traced(report, at)]
    operations += device.device_operations(report)
    tables = [
        scaling.regimes(report),
        *measured.all_points(report),
        *(measured.stream_points(report, at) for at in indices if report.series[at].axis),
        *(replace(table, rows=table.rows[:most_kernels]) for table in operations),
    ]
    if most_kernels is None and knobs.is_abridged(report):
        tables += [*knobs.other_knob_effects(report), scaling.fits(report, every_series=True)]
    return [table for table in tables if table]


def opening(report: Report) -> list[Paragraph]:
    """The title, how the run ended, the run's remarks, and the answer."""
    changes = compared.comparison_of(report)
    remarks = [text for text in report.remarks if not (changes and text in changes.cautions)]
    return [
        Paragraph("title", heading(report), role="title"),
        Paragraph("status", status(report), role="note"),
        *(Paragraph("remark", clean(text), role="note") for text in remarks),
        *answer(report),
    ]


def full_report(
    report: Report, width: int = device.TIMELINE_WIDTH, most_kernels: int | None = None
) -> Document:
    """Everything but the charts, for text and Markdown."""
    evidence = [*details(report, most_kernels), environment(report)]
    return [
        *opening(report),
        *_group("findings", "Findings", alerts(report) or [no_findings(report)]),
        *results(report, width),
        *_group("details", "Points and environment", evidence, folded=True),
    ]


def page(report: Report) -> Document:
    """Everything, with the study's own tables first and each chart beside its table."""
    lead, changes = lead_series(report), compared.comparison_of(report)
    asked, found = purpose(report), alerts(report, most=None)
    # A page has room for more of these.
    replaced = {"lines", "surface-times", "modules", "operators", "operator-kernels"}
    replaced |= {one.id for one in asked} if changes else set()  # they only differ in order
    rest = [one for one in results(report) if one not in asked and one.id not in replaced]

    def taken(id: str) -> list[Table | Verbatim]:
        chosen = [one for one in rest if one.id == id]
        rest[:] = [one for one in rest if one.id != id]
        return chosen

    serious = [one for one in found if one.code in SERIOUS]
    none = Paragraph("no-findings", "None but those above.") if found else no_findings(report)
    order = sorted(range(len(report.series)), key=lambda at: at != lead)
    lines = [table for at in order if (table := lines_of(report, at))]
    inside: list[list[Block]] = [
        [breakdown.flame(report, report.series[at]), *breakdown.inside(report, at, deep=True)]
        for at in _divided(report)
    ]
    others = (block for blocks in inside[1:] for block in blocks)
    traced = breakdown.traced_table(report.operators, "Operators")
    asked = [traced if one.id == traced.id else one for one in asked]
    times = [] if changes else charts.time_charts(report, lead)
    key = [Paragraph("chart-key", _CHART_KEY, role="note")] * bool(times)
    return [
        *opening(report),
        *taken("cautions"),
        *serious,
        *asked,
        *(charts.side_charts(report, changes) if changes else charts.step_charts(report)),
        *_group("findings", "Findings", [one for one in found if one not in serious] or [none]),
        *(block for blocks in inside[:1] for block in blocks if block),
        *_group("other-parts", "Modules and operators of the other series", others, folded=True),
        *lines[:OPEN_LINES],
        *_group("other-lines", "Lines of the other series", lines[OPEN_LINES:], folded=True),
        *taken("fits"),
        *_group("plots", "Plots", [*times, *key]),
        *_group("heat-maps", "Heat maps", surface_times(report.surfaces)),
        *taken("streams"),
        *taken("peak-memory"),
        *charts.memory_charts(report),
        *taken("distance"),
        *charts.roofline_charts(report),
        *rest,
        *_group("details", "Points, regimes and kernels", details(report), folded=True),
        *_group("commands", "Commands that were run", [knobs.manifest(report)], folded=True),
        environment(report),
    ]


def comment(found: Comparison, report: Report | None = None) -> Document:
    """A comparison that fits in a comment, however large the study. `report` measured both."""
    changed = compared.changed_pairs(found)
    shown = replace(found, pairs=compared.worst_first(found).pairs[:MOST_SERIES])
    items = [note.text for note in compared.verdicts(shown).notes]
    if left := len(found.pairs) - len(shown.pairs):
        more = max(0, len(changed) - len(shown.pairs))
        items.append(f"{left} more series, of which {more or 'none'} changed or are unclear.")
    items += [f"{CODE}: {one.text}" for one in (breaches(report) if report else [])[:MOST_ITEMS]]
    items += [f"Caution: {text}" for text in (*found.differing, *found.cautions)[:MOST_ITEMS]]
    sides = [clean(f"{title(report)}: {compared.sides(report)}.")] if report else []
    lines = [*filter(None, map(changed_lines, changed))][:MOST_ITEMS]
    tables = (compared.terms(shown), compared.what_else_differs(found))
    folded = (replace(table, rows=table.rows[:MOST_ROWS]) for table in tables)
    blocks: list[Block | Group] = [
        *(Paragraph("sides", text) for text in sides),
        *(Paragraph("verdict", clean(text)[:LONGEST_ITEM], role="item") for text in items),
        *(replace(table, rows=table.rows[:MOST_ITEMS]) for table in lines),
        *_group("details", "Terms, and what else differs", folded, folded=True),
    ]
    return _group("comparison", clean(compared.headline(found)[1]), blocks)


def _group(
    id: str, title: str, blocks: Iterable[Block | Group], folded: bool = False
) -> list[Group]:
    """None, if it would be empty."""
    inside = tuple(filter(None, blocks))
    return [Group(id, title, inside, folded)] if inside else []
