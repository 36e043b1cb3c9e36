"""The JSON that scripts are written against. Every key here is a promise: add, never change."""

import json
import math
from collections.abc import Sequence
from typing import Any

from ...engine.analysis.capacity import room
from ...engine.analysis.compare import Change, Comparison, Pair
from ...engine.analysis.finding import Finding
from ...engine.analysis.knobs import Tuning
from ...engine.analysis.memory import Peak
from ...engine.analysis.part_costs import (
    Breakdown,
    LineCost,
    LineProfile,
    ModuleCost,
    OperatorCost,
    Place,
)
from ...engine.analysis.plan import Plan, declared_plans
from ...engine.analysis.relations.results import Budget, BudgetTerms, Model
from ...engine.analysis.report import Device, Report
from ...engine.analysis.scaling.answers import growth_verdict
from ...engine.analysis.series import Fit, Point, Series
from ...engine.analysis.steps.results import WatchedRun
from ...engine.analysis.surfaces import Surface
from ...engine.analysis.usage import Usage
from ...engine.analysis.whatif import Answer
from ...engine.probe.inspectors.records import Holder
from ...engine.session.activity import DeviceActivity, OperatorTotal
from ...engine.session.course import StackGroup
from ...engine.session.spec import Agreement
from ...engine.session.steps import PHASES
from ...engine.stats.estimate import Estimate
from ..document.compared import comparison_of
from ..document.memory import plan_name

Json = dict[str, Any]

# The keys under which a mapping holds users' own names, rather than ours.
FREE_FORM = frozenset(
    {"params", "figures", "sizes", "powers", "uncounted", "knobs", "best", "environment"}
)


def dumps(data: Json) -> str:
    """Only ASCII, so that no control character reaches a terminal."""
    return json.dumps(strict(data), indent=2, allow_nan=False) + "\n"


def _pick(source: object, keys: str) -> Json:
    """Keys are spelled out, so that a new field of the engine's is not published by chance."""
    return {key: getattr(source, key) for key in keys.split()}


def _each(sources: Sequence[object], keys: str) -> list[Json]:
    return [_pick(source, keys) for source in sources]


def strict(value: Any) -> Any:
    if isinstance(value, Estimate):
        return strict(_pick(value, "value low high")) if math.isfinite(value.value) else None
    if isinstance(value, dict):
        return {key: strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [strict(item) for item in value]
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    return value.item() if hasattr(value, "item") else value  # a NumPy integer or boolean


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
        "surfaces": [_surface(one) for one in report.surfaces],
        "plans": plans_data([one for *_, some in declared_plans(report) for one in some])["plans"],
        "budgets": [_budget(one) for one in report.budgets],
        "budget_terms": [_budget_terms(one) for one in report.budget_terms],
        "models": [_model(one) for one in report.models],
        "ratios": _each(report.ratios, "name params size expected measured holds"),
        "tunings": [_tuning(one) for one in report.tunings],
        "interactions": _each(report.interactions, corner),
        "devices": [_device(one) for one in report.devices],
        "operators": [_traced(one) for one in report.operators],
        "watched": [_watched(one) for one in report.watched],
        "tune": _tune(report) if report.spec.tune else None,
        "stacks": [_stack(one) for one in report.sampled],
        "mean_efficiency": report.mean_efficiency,
        "notes": [*report.remarks, *filter(None, [report.trace_problem])],
        "environment": report.facts,
        **(comparison_data(changes) if (changes := comparison_of(report)) else {}),
    }
    return {key: strict(value) for key, value in data.items()}


def predictions_data(answers: Sequence[Answer]) -> Json:
    def size(answer: Answer) -> float | None:
        return next(iter(answer.sizes.values())) if len(answer.sizes) == 1 else None

    return {
        "predictions": [
            {
                **_pick(one, "case params"),
                "size": size(one),
                **_pick(one, "sizes seconds extrapolated caveat"),
                **_peak(one.peak),
            }
            for one in answers
        ]
    }


def _finding(report: Report, finding: Finding) -> Json:
    params = None if finding.series is None else report.series[finding.series].params
    where = finding.where
    return {
        **_pick(finding, "code case"),
        "params": params,
        "size": finding.size,
        "message": f"{finding.message} {where.text}" if where and where.text else finding.message,
        "next_step": finding.next_step,
        "where": where and _pick(where, "file line"),
    }


def _series(series: Series, at: float | None) -> Json:
    profile, parts = series.lines or LineProfile(), series.breakdown or Breakdown()
    return {
        **_pick(series, "case params axis unit"),
        "points": [_point(point) for point in series.points],
        "fit": series.fit and _fit(series.fit),
        "verdict": series.fit and growth_verdict(series, at),
        "dispatch_fit": series.dispatch_fit and _pick(series.dispatch_fit, "fixed marginal"),
        "back_to_back_fit": (fit := series.back_to_back_fit) and _pick(fit, "fixed marginal"),
        "device_fit": series.device_fit and _pick(series.device_fit, "fixed marginal"),
        "phase_fits": {
            name: (part := series.phase_fits.get(name)) and _pick(part, "fixed marginal")
            for name in PHASES
        }
        if series.phase_fits
        else None,
        "lines": [_line(line, at) for line in profile.lines],
        "unattributed": {
            "fixed": profile.unattributed_fixed,
            "marginal": profile.unattributed_marginal,
        },
        "lines_caveat": profile.caveat,
        "modules": [_module(each) for each in parts.modules],
        "operators": [_operator(each) for each in parts.operators],
        "breakdown": series.breakdown and _breakdown(series.breakdown),
        "memory": _memory(series),
    }


def _breakdown(parts: Breakdown) -> Json:
    targets = [
        {
            **_pick(each, "kind name module share most_gain"),
            "seconds": each.cost.seconds,
            "where": _where(each.place),
        }
        for each in parts.targets
    ]
    known = "size seconds inspected in_modules in_operators flop_rate peak_flop_rate problem caveat"
    return {**_pick(parts, known), "targets": targets}


def _where(place: Place | None) -> Json | None:
    return _pick(place, "file line") if place else None


def _module(module: ModuleCost) -> Json:
    return {
        "name": module.name,
        "class": module.kind,
        **_pick(module.cost, "forward backward"),
        **_pick(module.cost.terms, "fixed marginal exponent"),
        "saved_bytes": module.saved_bytes,
    }


def _traced(operator: OperatorTotal) -> Json:
    kernels = _each(operator.kernels, "name count seconds")
    return {**_pick(operator, "name calls shapes host device gaps"), "kernels": kernels}


def _operator(operator: OperatorCost) -> Json:
    traced = operator.traced
    return {
        **_pick(operator, "name calls"),
        **_pick(operator.cost, "seconds backward"),
        **_pick(operator.cost.terms, "fixed marginal exponent"),
        "shapes": operator.uses[0].shapes if operator.uses else (),
        **_pick(operator, "module flop_rate"),
        "where": _where(next(iter(operator.places), None)),
        "lines": [_where(place) for place in operator.places],
        "kernels": traced and _each(traced.kernels, "name count seconds"),
        "gaps": traced and traced.gaps,
    }


def _line(line: LineCost, at: float | None) -> Json:
    sizes = [
        {
            "size": size,
            "seconds": one.cost,
            **_pick(one, "host device"),
            "calls": one.hits,
            "launches": one.launches,
        }
        for size, one in line.sizes.items()
    ]
    return {
        **_pick(line.place, "file line function"),
        **_pick(line, "source fixed marginal exponent cause detail"),
        **_pick(line.nearest(at), "backward inclusive"),
        "points": sizes,
    }


def _point(point: Point) -> Json:
    alike = point.calls and not point.usage.stepped  # else the worker would have timed both ways
    return {
        **_pick(point, "size work samples"),
        "seconds": point.cost,
        "back_to_back": point.back_to_back or (point.cost if alike else None),
        "efficiency": point.efficiency,
        "error": point.error or ("wrong result" if point.wrong else None),
        **_pick(point, "skipped figures calls"),
        "recurring": _pick(point.recurring[0], "every seconds cause") if point.recurring else None,
        "spread": point.spread and _pick(point.spread, "median min max p95 p99 cv"),
        "first_call": point.usage.first_call,
        "usage": _usage(point.usage),
        "phases": _phases(point),
        **_footprint(point),
    }


def _phases(point: Point | None) -> Json | None:
    return {name: point.phases.get(name) for name in PHASES} if point and point.phases else None


def _watched(run: WatchedRun) -> Json:
    return {
        **_pick(run, "params size steps startup exit_status outcome kind step problem"),
        "steady_steps": run.steady.samples if run.steady else 0,
        "seconds": run.steady and run.steady.cost,
        "phases": _phases(run.steady),
        "overall_seconds": run.overall,
        "generation": run.generation
        and _pick(run.generation, "first_token per_token tokens_per_second"),
        "parts": _each(run.parts, "name seconds times"),
        **_pick(run, "samples_per_second tokens_per_second memory utilisation loader"),
        "ranks": _each(run.ranks, "rank steps seconds own peers host"),
        "communication": run.communication,
        "slow_ranks": [{"rank": rank, "share": share} for rank, share in run.slow_ranks.items()],
        "changes": [
            {
                **_pick(one, "step before after phase module"),
                "where": one.line and {"file": one.line[0], "line": one.line[1]},
            }
            for one in run.changes
        ],
        "stacks": [_stack(one) for one in run.stacks],
    }


def _stack(stack: StackGroup) -> Json:
    lines = [dict(zip(("file", "line", "function"), each, strict=True)) for each in stack.lines]
    where = None if stack.own is None else lines[stack.own]
    return {**_pick(stack, "ranks count in_thread"), "where": where, "lines": lines}


def _usage(usage: Usage) -> Json:
    per_call = "dispatch busy kernel_busy launches copies host_syncs peak_memory joules_per_work"
    trace = usage.activity and {"calls": usage.traced_calls, **_operations(usage.activity)}
    return {**_pick(usage, f"device method caveat empty_wait {per_call}"), "trace": trace}


def _operations(activity: DeviceActivity) -> Json:
    return {
        "top_kernels": _each(activity.top_kernels, "name count seconds grid block"),
        "transfers": _each(activity.copy_totals, "direction count seconds bytes pageable"),
    }


def _fit(fit: Fit) -> Json:
    return {
        **_pick(fit, "shape fixed marginal break_even exponent caveat"),
        "regimes": _each(fit.regimes, "first last intercept slope"),
        "holdout": fit.holdout and _pick(fit.holdout, "size predicted measured"),
    }


def _surface(surface: Surface) -> Json:
    return {
        **_pick(surface.grid, "case params axes"),
        **_pick(surface, "holds problem formula floor error points"),
        "measured": len(surface.measured),
        "terms": _each(surface.terms, "powers coefficient share"),
        "checks": _each(surface.checks, "sizes predicted measured error passed"),
    }


def _budget(budget: Budget) -> Json:
    return {
        **_pick(budget, "name params size total"),
        "parts": _each(budget.parts, "case params count seconds"),
        "remainder": budget.remainder,
        "memos": _each(budget.memos, "case params count seconds"),
    }


def _budget_terms(terms: BudgetTerms) -> Json:
    lines = [
        {"name": name, "fixed": fit and fit.fixed, "marginal": fit and fit.marginal}
        for name, fit in terms.lines
    ]
    return {**_pick(terms, "name params unit"), "lines": lines}


def _model(model: Model) -> Json:
    checks = [
        {"sizes": check.config, **_pick(check, "predicted extrapolated measured error")}
        for check in model.checks
    ]
    return {**_pick(model, "name params axes formula"), "checks": checks}


def _tuning(tuning: Tuning) -> Json:
    return {
        **_pick(tuning, "case params size"),
        "configurations": [
            {
                **_pick(one, "knobs seconds change"),
                "agreement": _agreement(one.agreement, not one.moved),
            }
            for one in tuning.trials
        ],
        "best": tuning.best and tuning.best.knobs,
        **_pick(tuning, "beats_reference exports"),
    }


def _tune(report: Report) -> Json:
    best, keys = (
        report.chosen,
        "remedies label verdict speedup gain peak_memory pays_back_after reason",
    )
    steady = next((run.steady for run in report.watched), None)
    return {
        "baseline": steady and steady.cost,
        "trials": [
            {**_pick(one, keys), "agreement": _agreement(one.agreement)} for one in report.tried
        ],
        "best": best
        and {
            "remedies": [each.remedy for each in best.kept],
            **_pick(best, "speedup confirmed patch pays_back_after"),
            "agreement": _agreement(best.agreement),
            "peak_memory": best.peak_memory[1],
            "patch_file": best.file,
            "environment": best.env,
            "caveats": [each.caveat for each in best.kept if each.caveat],
        },
    }


def _agreement(found: Agreement | None, is_reference: bool = False) -> Json:
    if is_reference:
        found = Agreement(verdict="identical", error=0.0)
    unknown = Agreement(verdict="unchecked", reason="the results were not looked at")
    return _pick(found or unknown, "verdict error reason")


def _device(device: Device) -> Json:
    return {
        **_pick(device.activity, "device busy kernel_busy span"),
        "efficiency": device.efficiency,
        **_pick(device.activity, "kernels copies host_syncs"),
        **_operations(device.activity),
    }


def _footprint(point: Point) -> Json:
    rates, stream, seen = point.rates, point.stream, point.weighed
    flops = rates.flops if rates else None
    top = max(seen.moments, key=lambda each: each.bytes, default=None) if seen else None
    shares = "flop_rate byte_rate peak_flop_rate bandwidth compute_share memory_share bound"
    return {
        "throughput": None if point.error else point.throughput,
        "flops": flops and {"value": flops, "low": flops, "high": flops},
        "roofline": rates
        and {**_pick(rates.work, "least_bytes uncounted"), **_pick(rates, shares)},
        "stream": stream and _pick(stream, "items first gap gap_p99"),
        "memory": seen
        and {
            "before_call": None if seen.problem else seen.held,
            "held_by": _holder(top.holder if top else None),
            "reserve": seen.device and seen.device.reserve,
            "context": seen.device and seen.device.context,
            "process": seen.device and seen.device.resident,
            "caveat": seen.problem,
        },
    }


def _memory(series: Series) -> Json | None:
    sizes = [p.size for p in series.points if p.size and p.weighed and not p.weighed.problem]
    peak, found = series.peak_memory(sizes[-1]) if sizes else None, room(series)
    if not (series.memory and peak and peak.curve):
        return None
    axes = series.memory.axes
    terms = [
        {"powers": {a: n for a, n in zip(axes, powers, strict=True) if n}, "bytes": amount}
        for powers, amount in peak.curve.terms.items()
    ]
    return {
        "terms": terms,
        "exact": peak.curve.exact,
        "held_by": _holder(peak.holder),
        "capacity": series.memory.device.capacity,
        "fits_up_to": found.size if found and not found.beyond_reach else None,
    }


def _peak(peak: Peak | None) -> Json:
    return {"peak_memory": peak and peak.bytes, "held_by": _holder(peak.holder if peak else None)}


def plans_data(plans: Sequence[Plan]) -> Json:
    """Where nothing fits there is no plan, and a note says why."""
    keys = "case params sizes seconds peak_memory needed_memory throughput limited_by extrapolated"
    return {
        "plans": [_pick(one, f"{keys} notes") for one in plans if one.fits],
        "notes": [f"{plan_name(one)}: {note}" for one in plans for note in one.notes],
    }


def _holder(holder: Holder | None) -> Json | None:
    return _pick(holder, "file line source operation") if holder else None


def comparison_data(found: Comparison) -> Json:
    def change(one: Change) -> Json:
        return _pick(one, "verdict ratio difference by_fastest")

    def lines(pair: Pair, gone: bool) -> list[Json]:
        return [
            {
                **_pick(line.place, "file line"),
                "source": line.source,
                "fixed": change(one.fixed),
                "marginal": change(one.marginal),
            }
            for one in pair.lines
            if (one.b is None) == gone and (line := one.b or one.a)
        ]

    return {
        "comparisons": [
            {
                **_pick(pair.a, "case params"),
                "fixed": change(pair.fixed),
                "marginal": change(pair.marginal),
                "times": [{"size": size, **change(one)} for size, one in pair.times.items()],
                "phases": {name: change(one) for name, one in pair.phases.items()},
                "modules": [{"name": one.name, **change(one.change)} for one in pair.modules],
                "agreement": _agreement(pair.agreement),
                "lines": lines(pair, gone=False),
                "removed_lines": lines(pair, gone=True),
                "regressions": _each(pair.regressions, "kind size message"),
                "peak_memory": pair.memory and _pick(pair.memory, "size a b changed"),
                "crossovers": [
                    {"size": one.size, "faster_above": "A" if one.first_wins_above else "B"}
                    for one in pair.crossovers
                ],
            }
            for pair in found.pairs
        ],
        "differences": _each(found.differences, "topic name a b"),
        "cautions": (*found.differing, *found.cautions),
    }
