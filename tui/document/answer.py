"""What a report opens with: what it costs, where, and what to do; then what the study is for."""

from collections.abc import Iterable, Iterator

from ...engine.analysis.compare import Comparison, Pair
from ...engine.analysis.finding import DOUBTS, SERIOUS
from ...engine.analysis.knobs import recommend
from ...engine.analysis.report import Report
from ...engine.analysis.scaling.predict import predict
from ...engine.analysis.series import Fit, Point, Series
from ...engine.session.spec import StudySpec, Term
from ...engine.units import TIME
from ..text import clean, format_amount, format_cost, format_rate, format_share, format_time
from . import breakdown, compared, course, tuned
from .blocks import Alert, Evidence, Paragraph, SourceLine, Table, Verbatim
from .cells import is_empty
from .compared import comparison_of
from .context import title
from .device import devices, efficiency
from .findings import alerts
from .knobs import best_by_size, best_configurations
from .lines import about_lines, changed_lines
from .measured import derived_points, single_points
from .memory import study_plans
from .names import asked_point, at_size, every_point, headline_point, label, listing, why_unmeasured
from .relations import models, telling_budgets
from .rivals import beside_rivals
from .scaling import fits
from .steps import beside_the_step, headline_run, phase_name, phases, step_figures
from .surfaces import surfaces

SURVEY = 3  # this many cases outside every relation are operations, set side by side
UNSPLIT = 2  # times the whole call: a fixed cost that may be this large is not known at all
_ABOUT_THE_MACHINE = set(DOUBTS) - {"recompiles"}


def heading(report: Report) -> str:
    sides = compared.sides(report)
    return clean(title(report) + f": {sides}" * bool(sides))


def answer(report: Report) -> list[Paragraph]:
    """With the ids "cost" or "change", "where", "note", "next" and "caution", as far as known."""
    if report.spec.attach:
        return course.about_attached(report)
    if report.spec.tune and report.tried:
        left = [] if report.chosen else _answer(report)  # where no remedy helps, what else might
        return [*tuned.verdict(report), *(one for one in left if one.id != "caution")]
    return _answer(report)


def _answer(report: Report) -> list[Paragraph]:
    found, advised = alerts(report), to_act_on(report)
    said: dict[str, str | SourceLine]
    targets: list[Paragraph] = []
    if changes := comparison_of(report):
        lead = advised[1].series if advised else None
        said = {"change": _change(changes), "where": _changed_line(changes) or ""}
    else:
        lead = lead_series(report)
        blamed = advised[1] if advised and advised[1].series == lead else None
        series = None if lead is None else report.series[lead]
        said = {"cost": _cost(report, lead), "where": ""}
        if series and breakdown.targets_of(series):
            targets = list(breakdown.where(report, series, blamed))
        else:
            said["where"] = _where(report, lead, blamed)
        said["note"] = " ".join(breakdown.limits(series) if series else ())
    if advised:
        (alert, about), others = advised, lead is not None or len(report.series) > 1
        whose = f"For {about.subject}: " * bool(about.subject and about.series != lead and others)
        said["next"] = f"{whose}{about.next_step} (See {alert.code}.)"
    elif not changes and isinstance(said["where"], SourceLine):
        said["next"] = "No finding points to a fix, so start with that line."
    cancelled = _ABOUT_THE_MACHINE if report.spec.ab else set()  # both sides met the same machine
    doubts = [one.code for one in found if one.code in {*SERIOUS, *DOUBTS} - cancelled]
    if doubts and not only_failed(report):
        said["caution"] = f"Before you rely on this, see {', '.join(doubts)} below."
    paragraphs = [
        Paragraph(id, clean(text) if isinstance(text, str) else text, id.capitalize(), "answer")
        for id, text in said.items()
        if text
    ]
    return [*paragraphs[:1], *targets, *paragraphs[1:]]


def only_failed(report: Report) -> bool:
    """The findings then have all that there is to say."""
    points = list(every_point(report))
    failed = any(point.error for point in points)
    return failed and not report.spec.ab and not any(point.cost for point in points)


def no_findings(report: Report) -> Paragraph:
    lead = None if comparison_of(report) else lead_series(report)
    named = report.operators or (lead is not None and breakdown.targets_of(report.series[lead]))
    shown = bool(named) and not report.chosen
    rest = " What is left to gain is in the parts that are named above." * shown
    return Paragraph("no-findings", f"No findings.{rest}")


def to_act_on(report: Report) -> tuple[Alert, Evidence] | None:
    """A failure, else a cost of the lead series, and the machine last.

    Of two versions, only a finding about the line that changed most.
    """
    every = [(alert, one) for alert in alerts(report) for one in alert.evidence]
    if changes := comparison_of(report):
        line = _changed_line(changes)
        blamed = (
            (a, one) for a, one in every if line and one.line and one.line.place == line.place
        )
        return next(blamed, None)
    lead = lead_series(report)

    def rank(pair: tuple[Alert, Evidence]) -> tuple[bool, bool, bool]:
        code = pair[0].code
        return code not in SERIOUS, code in _ABOUT_THE_MACHINE, pair[1].series != lead

    return min(every, key=rank, default=None)


def purpose(report: Report) -> list[Table | Verbatim]:
    """The blocks that answer what the study declares, the most specific first."""
    if changes := comparison_of(report):
        tables = compared.comparison(compared.worst_first(changes))
        return [table for table in tables if table.id != "cautions"]
    if remedies := tuned.tuned_blocks(report):
        return remedies
    lead = lead_series(report)
    run = None if lead is None else headline_run(report, lead)
    found: list[Table | Verbatim] = [
        *study_plans(report),
        best_configurations(report),
        best_by_size(report),
        *course.attached(report),
        *course.of_runs(report),
        *([phases(report, run)] if run else []),
        devices(report),
        breakdown.traced_table(report.operators, "Operators", deep=False),
        *models(report),
        *derived_points(report),
    ]
    related = _related(report.study) if report.study else set()
    alone = {one.case for one in report.series if not one.derived}
    alone -= {report.series[at].case for at in related if at < len(report.series)}
    survey = [efficiency(report)] * (len(alone) >= SURVEY and not any(found))
    if report.budgets:
        found += [*survey, *telling_budgets(report)]
    elif not any(found):
        held = [t for t in surfaces(report) if t.rows]
        found += [*held, fits(report), single_points(report), *survey]
    return [table for table in found if table]


def lead_series(report: Report) -> int | None:
    """The whole that the study is about; else the one with the worst finding; else the dearest."""
    costs = {
        at: point.cost.value
        for at, one in enumerate(report.series)
        if not one.derived and (point := headline_point(report, one)) and point.cost
        if not point.wrong
    }
    groups: list[Iterable[int | None]] = [*_wholes(report)]
    causes = (one for one in alerts(report) if one.code not in _ABOUT_THE_MACHINE)
    groups += ([each.series] for one in causes for each in one.evidence)
    for candidates in (*groups, costs.keys()):
        if measured := [at for at in candidates if at in costs and at is not None]:
            return max(measured, key=costs.__getitem__)
    return None


def _wholes(report: Report) -> Iterator[list[int]]:
    if study := report.study:
        yield [] if study.lead is None else [study.lead]
        yield [at for plan in study.plans for at in plan.totals]
        chosen = recommend(report.tunings, report.spec.options.at)
        yield [each.deciding.best.series for each in chosen if each.deciding.best]
        yield [at for one in study.derived for at in one.totals]
        yield [one.total for one in study.budgets]
        yield [term.series for one in study.derived for term in one.terms if term.count > 0]


def _related(study: StudySpec) -> set[int]:
    terms: list[Term] = [term for one in study.budgets for term in (*one.parts, *one.memos)]
    terms += [term for one in study.ratios for term in (*one.measured, *one.against)]
    terms += [term for one in study.derived for term in one.terms]
    return {term.series for term in terms} | {one.total for one in study.budgets}


def _cost(report: Report, lead: int | None) -> str:
    series = None if lead is None else report.series[lead]
    point = asked_point(report, series) if series else None
    if lead is None or series is None or point is None:
        return _without_times(report)
    name = at_size(label(series, report), point.size, series.axis)
    run = headline_run(report, lead)
    now = " now" * bool(run and run.changes)
    said = [f"{name}{now} takes {_amount(series, point)}{_terms(series, point)}."]
    if point.stream and point.stream.first:
        said.append(f"Its first item comes after {format_amount(point.stream.first, TIME)}.")
    if run and point.samples:
        lead_in = "That is" if run.size == point.size else "Over all its sizes it makes"
        said += [f"{lead_in} {rate}." for rate in step_figures(run)[1:2]]
        said += beside_the_step(run)
    said += filter(None, [breakdown.achieved(report, series)])
    if rivals := beside_rivals(report, lead):
        said.append(rivals)
    if series.fit and series.fit.caveat:
        said.append(series.fit.caveat)
    return " ".join(said)


def _amount(series: Series, point: Point) -> str:
    amount = format_amount(point.cost, series.quantity)
    if any(each.size == point.size and each.cost for each in series.points):
        return amount
    found = predict(series, point.size or 0)
    return f"{amount} ({'extrapolated' if found and found.extrapolated else 'interpolated'})"


def _terms(series: Series, point: Point) -> str:
    """Only on a straight line do the two terms add up to the time."""
    fit, unit = series.fit, series.unit or series.axis
    if fit is None or fit.fixed is None:
        return ""
    if point.cost and (fit.fixed.high or 0) > UNSPLIT * point.cost.value:
        return ", and it is too uncertain how much of that is fixed"
    fixed = format_amount(fit.fixed, series.quantity)
    if fit.shape == "nonlinear":
        return f": {fixed} fixed, and the rest {_growth(series, fit)}"
    if fit.marginal is None:
        return ""
    if unit == "B" and series.quantity == TIME:
        return f": a latency of {fixed}, and a bandwidth of {format_rate(fit.marginal, unit)}"
    marginal = format_cost(fit.marginal, unit, series.quantity)
    if fit.shape == "piecewise":
        return f": {fixed} fixed at the smallest sizes, and {marginal} at the largest"
    whole = fit.fixed.value + fit.marginal.value * (point.work or 0)
    if point.cost and abs(whole - point.cost.value) > breakdown.ADDS_UP * point.cost.value:
        return ""
    return f": {fixed} fixed, plus {marginal}"


def _growth(series: Series, fit: Fit) -> str:
    if fit.log_growth is not None:
        return "grows exponentially"
    if fit.exponent is None:
        return "does not grow in a straight line"
    declared = any(knot.size != knot.work for knot in fit.knots[-2:])
    return f"grows as {'work' if declared else series.axis}^{fit.exponent.value:.2f}"


def _without_times(report: Report) -> str:
    if report.trace_problem:
        return f"Efficiency is unknown: {report.trace_problem}"
    if known := [one for one in report.devices if one.efficiency is not None]:
        idlest = min(known, key=lambda one: one.efficiency or 0.0)
        name, span = idlest.activity.device, format_time(idlest.activity.span)
        return f"GPU {name} is busy for at most {format_share(idlest.efficiency)} of {span}."
    if report.operators:
        seconds = format_time(sum(each.host for each in report.operators))
        return f"The trace is from a CPU, and its operators take about {seconds}."
    why = why_unmeasured(report)
    return "Nothing was measured" + (f": {why.rstrip('.')}." if why else ".")


def _where(report: Report, lead: int | None, about: Evidence | None) -> str | SourceLine:
    if lead is None:
        return breakdown.largest_operator(report.operators)
    if about and about.line:
        return about.line
    series, run = report.series[lead], headline_run(report, lead)
    if run and run.steady and run.steady.phases and run.steady.cost and run.steady.cost.value:
        name, time = max(run.steady.phases.items(), key=lambda each: each[1].value)
        share = format_share(time.value / run.steady.cost.value)
        return f"The longest phase is {phase_name(run, name)}, with {share} of a step."
    if not (series.lines and series.lines.lines):
        return "".join(about_lines(series))
    at = report.spec.options.at
    costs = [(line.nearest(at).cost.value, line) for line in series.lines.lines]
    cost, line = max(costs, key=lambda each: each[0])
    whole = sum(each for each, _ in costs) / (series.lines.explained or 1.0)
    share = format_share(min(cost / whole, 1.0)) if whole > 0 else "most"
    source = clean(line.source or line.place.function)
    return SourceLine(clean(str(line.place)), source, f"{share} of the call")


def _change(found: Comparison) -> str:
    _, sentence = compared.headline(found)
    pairs = _headline_pairs(found)
    names = f" ({listing(label(pair.a) for pair in pairs)})" * (0 < len(pairs) < len(found.pairs))
    return sentence.removesuffix(".") + names + "."


def _headline_pairs(found: Comparison) -> list[Pair]:
    verdict, _ = compared.headline(found)
    return [pair for pair, _ in found.failing([verdict])] if verdict != "same" else []


def _changed_line(found: Comparison) -> SourceLine | None:
    for pair in _headline_pairs(found):
        for row in changed_lines(pair).rows:
            place, source, *changes = row.cells
            said = ", ".join(str(cell) for cell in changes if not is_empty(cell))
            return SourceLine(str(place), str(source), said)
    return None
