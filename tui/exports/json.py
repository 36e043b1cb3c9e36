"""The JSON that scripts are written against. Every key here is a promise: add, never change."""

from collections.abc import Sequence

from ...engine.analysis.finding import Finding
from ...engine.analysis.knobs import Tuning
from ...engine.analysis.line_costs import LineCost, LineProfile
from ...engine.analysis.plan import declared_plans
from ...engine.analysis.relations.results import Budget, BudgetTerms, Model
from ...engine.analysis.report import Device, Report
from ...engine.analysis.scaling.answers import growth_verdict
from ...engine.analysis.series import Fit, Point, Series
from ...engine.analysis.steps.results import WatchedRun
from ...engine.analysis.usage import Usage
from ...engine.analysis.whatif import Answer
from ...engine.session.activity import DeviceActivity
from ...engine.session.steps import PHASES
from .comparison import of_both_sides
from .json_values import Json, dumps, each, pick, strict
from .sizing import peak_data, plans_data, point_data, series_memory
from .surfaces import surfaces_data

# The keys under which a mapping holds users' own names, rather than ours.
FREE_FORM = frozenset(
    {"params", "figures", "sizes", "powers", "uncounted", "knobs", "best", "environment"}
)


def json_report(report: Report) -> str:
    return dumps(report_data(report))


def report_data(report: Report) -> Json:
    """Only what JSON can hold: dicts, lists, text, finite numbers and None."""
    corner = "case params size measured predicted residual significant"
    data = {
        "status": report.status,
        "cache": report.cache,
        "findings": [_finding(report, one) for one in report.findings],
        "series": [_series(one, report.spec.options.at) for one in report.series],
        "surfaces": surfaces_data(report),
        "plans": plans_data([one for *_, some in declared_plans(report) for one in some])["plans"],
        "budgets": [_budget(one) for one in report.budgets],
        "budget_terms": [_budget_terms(one) for one in report.budget_terms],
        "models": [_model(one) for one in report.models],
        "ratios": each(report.ratios, "name params size expected measured holds"),
        "tunings": [_tuning(one) for one in report.tunings],
        "interactions": each(report.interactions, corner),
        "devices": [_device(one) for one in report.devices],
        "watched": [_watched(one) for one in report.watched],
        "mean_efficiency": report.mean_efficiency,
        "notes": [*report.remarks, *filter(None, [report.trace_problem])],
        "environment": report.facts,
        **of_both_sides(report),
    }
    return {key: strict(value) for key, value in data.items()}


def predictions_data(answers: Sequence[Answer]) -> Json:
    def size(answer: Answer) -> float | None:
        return next(iter(answer.sizes.values())) if len(answer.sizes) == 1 else None

    return {
        "predictions": [
            {
                **pick(one, "case params"),
                "size": size(one),
                **pick(one, "sizes seconds extrapolated caveat"),
                **peak_data(one.peak),
            }
            for one in answers
        ]
    }


def _finding(report: Report, finding: Finding) -> Json:
    params = None if finding.series is None else report.series[finding.series].params
    where = finding.where
    return {
        **pick(finding, "code case"),
        "params": params,
        "size": finding.size,
        "message": f"{finding.message} {where.text}" if where and where.text else finding.message,
        "next_step": finding.next_step,
        "where": where and pick(where, "file line"),
    }


def _series(series: Series, at: float | None) -> Json:
    profile = series.lines or LineProfile()
    return {
        **pick(series, "case params axis unit"),
        "points": [_point(point) for point in series.points],
        "fit": series.fit and _fit(series.fit),
        "verdict": series.fit and growth_verdict(series, at),
        "dispatch_fit": series.dispatch_fit and pick(series.dispatch_fit, "fixed marginal"),
        "back_to_back_fit": (fit := series.back_to_back_fit) and pick(fit, "fixed marginal"),
        "device_fit": series.device_fit and pick(series.device_fit, "fixed marginal"),
        "phase_fits": {
            name: (part := series.phase_fits.get(name)) and pick(part, "fixed marginal")
            for name in PHASES
        }
        if series.phase_fits
        else None,
        "lines": [_line(line) for line in profile.lines],
        "unattributed": {
            "fixed": profile.unattributed_fixed,
            "marginal": profile.unattributed_marginal,
        },
        "lines_caveat": profile.caveat,
        "memory": series_memory(series),
    }


def _line(line: LineCost) -> Json:
    sizes = [
        {
            "size": size,
            "seconds": one.cost,
            **pick(one, "host device"),
            "calls": one.hits,
            "launches": one.launches,
        }
        for size, one in line.sizes.items()
    ]
    return {
        **pick(line.place, "file line function"),
        **pick(line, "source fixed marginal exponent cause detail"),
        "points": sizes,
    }


def _point(point: Point) -> Json:
    alike = point.calls and not point.usage.stepped  # else the worker would have timed both ways
    return {
        **pick(point, "size work samples"),
        "seconds": point.cost,
        "back_to_back": point.back_to_back or (point.cost if alike else None),
        "efficiency": point.efficiency,
        "error": point.error or ("wrong result" if point.wrong else None),
        **pick(point, "skipped figures calls"),
        "recurring": pick(point.recurring[0], "every seconds cause") if point.recurring else None,
        "spread": point.spread and pick(point.spread, "median min max p95 p99 cv"),
        "first_call": point.usage.first_call,
        "usage": _usage(point.usage),
        "phases": _phases(point),
        **point_data(point),
    }


def _phases(point: Point | None) -> Json | None:
    return {name: point.phases.get(name) for name in PHASES} if point and point.phases else None


def _watched(run: WatchedRun) -> Json:
    return {
        **pick(run, "params size steps startup exit_status outcome kind step problem"),
        "steady_steps": run.steady.samples if run.steady else 0,
        "seconds": run.steady and run.steady.cost,
        "phases": _phases(run.steady),
        "parts": each(run.parts, "name seconds times"),
        **pick(run, "samples_per_second tokens_per_second memory utilisation loader"),
        "ranks": each(run.ranks, "rank steps seconds own peers"),
    }


def _usage(usage: Usage) -> Json:
    per_call = "dispatch busy kernel_busy launches copies host_syncs peak_memory joules_per_work"
    trace = usage.activity and {"calls": usage.traced_calls, **_operations(usage.activity)}
    return {**pick(usage, f"device method caveat empty_wait {per_call}"), "trace": trace}


def _operations(activity: DeviceActivity) -> Json:
    return {
        "top_kernels": each(activity.top_kernels, "name count seconds grid block"),
        "transfers": each(activity.copy_totals, "direction count seconds bytes pageable"),
    }


def _fit(fit: Fit) -> Json:
    return {
        **pick(fit, "shape fixed marginal break_even exponent caveat"),
        "regimes": each(fit.regimes, "first last intercept slope"),
        "holdout": fit.holdout and pick(fit.holdout, "size predicted measured"),
    }


def _budget(budget: Budget) -> Json:
    return {
        **pick(budget, "name params size total"),
        "parts": each(budget.parts, "case params count seconds"),
        "remainder": budget.remainder,
        "memos": each(budget.memos, "case params count seconds"),
    }


def _budget_terms(terms: BudgetTerms) -> Json:
    lines = [
        {"name": name, "fixed": fit and fit.fixed, "marginal": fit and fit.marginal}
        for name, fit in terms.lines
    ]
    return {**pick(terms, "name params unit"), "lines": lines}


def _model(model: Model) -> Json:
    checks = [
        {"sizes": check.config, **pick(check, "predicted extrapolated measured error")}
        for check in model.checks
    ]
    return {**pick(model, "name params axes formula"), "checks": checks}


def _tuning(tuning: Tuning) -> Json:
    return {
        **pick(tuning, "case params size"),
        "configurations": each(tuning.trials, "knobs seconds change"),
        "best": tuning.best and tuning.best.knobs,
        **pick(tuning, "beats_reference exports"),
    }


def _device(device: Device) -> Json:
    return {
        **pick(device.activity, "device busy kernel_busy span"),
        "efficiency": device.efficiency,
        **pick(device.activity, "kernels copies host_syncs"),
        **_operations(device.activity),
    }
