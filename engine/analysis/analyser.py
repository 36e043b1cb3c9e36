"""Session in, report out."""

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..session.events import Session
from ..session.node import gpu_with_uuid
from ..session.spec import Number, StudySpec
from .agreement import agreement_findings
from .assemble import build_series, with_weights
from .breakdown import breakdown_of, with_the_rest
from .causes import trace_file_findings
from .device import POWER_CAPPED, failure_findings, node_findings, series_findings
from .digest import SessionDigest
from .finding import Finding
from .knobs import tune
from .limits import limit_findings
from .lines.findings import eager_jax, failed_at, steep_line, with_lines
from .lines.origins import BySize, as_timed, at_their_origins, lines_of_steps
from .lines.profile import line_profile
from .pitfalls import contention, pitfall_findings
from .relations.relate import relate
from .repetitions import read_series
from .report import Device, Report
from .rerun import Allowance, for_a_rerun
from .scaling.findings import scaling_findings
from .series import Series, point_that_matters
from .severity import meaningless, rank_of_code
from .steps.findings import script_findings
from .steps.points import over_all_sizes, turns_of, watched_series
from .steps.results import WatchedRun
from .steps.runs import watched_run
from .surfaces.fit import SurfaceTracker
from .tally import SeriesTally, Tallies
from .usage import rate

MOVED = 0.02


def analyse(session: Session) -> Report:
    return Analyser(session).report()


class Analyser:
    """Reads only the new events, and refits only the series that they touch.

    The report of an ended session depends on its events alone. While it runs, a finding that has
    been shown needs clearer evidence to go than it needed to come, so that it does not flicker.
    """

    def __init__(self, session: Session, is_side: bool = False) -> None:
        self._session, self._read, self._is_side = session, 0, is_side  # of a comparison
        self._digest = SessionDigest(of_file=bool(session.spec.reader))
        self.tallies = Tallies() if session.spec.watch else self._digest.tallies
        self._series: dict[int, Series] = {}  # with intervals for comparing within the run
        self._shown: dict[int, Series] = {}  # with intervals for a rerun
        self._runs: dict[int, WatchedRun] = {}
        self._divided: dict[int, tuple[object, Series]] = {}  # with what its parts rest on
        self._tracker: SurfaceTracker | None = None
        self._findings: dict[int, list[Finding]] = {}
        self._results = Report(session.spec, "running")  # the part that only samples change
        self._report = self._results

    def report(self) -> Report:
        events, digest = self._session.events[self._read :], self._digest
        if not events:
            return self._report
        self._read += len(events)
        for event in events:
            digest.add(event)
        if digest.study and digest.changed:
            results, tracker = self._recompute(digest.study), self._tracker_of(digest.study)
            surfaces = tracker.surfaces(results.series)
            self._results = replace(results, grids=tracker.grids, surfaces=surfaces)
        gpus = digest.started.node.gpus if digest.started else ()
        used = frozenset(g.index for uuid in digest.gpu_uuids if (g := gpu_with_uuid(gpus, uuid)))
        findings = [*self._results.findings, *self._run_findings(used)]
        trace, spec = digest.file_trace, self._session.spec
        live = digest.ended is None
        findings += [*limit_findings(spec.options.limits, self._results.series, findings, live)]
        self._report = replace(
            self._results,
            status=digest.ended.status if digest.ended else "running",
            ended=digest.ended.reason if digest.ended else None,
            study=digest.study,
            findings=tuple(sorted(findings, key=rank_of_code)),
            devices=tuple(self._devices()),
            operators=trace.operators if trace else (),
            trace_problem=trace.problem if trace else None,
            cache=digest.facts.get("cache") if spec.reader else _cache(self._session),
            started=digest.started,
            facts=digest.facts,
            sources=digest.sources,
            remarks=(*digest.remarks, *[POWER_CAPPED] * bool(digest.power_capped & used)),
            manifest=tuple(digest.manifest),
            progress=digest.progress,
            telemetry=tuple(digest.telemetry),
            gpus_in_use=used,
            log=tuple(digest.log),
            sampled=digest.sampled,
            tried=tuple(digest.tried.values()),
            chosen=digest.chosen if digest.chosen and digest.chosen.kept else None,
        )
        return self._report

    def _tracker_of(self, study: StudySpec) -> SurfaceTracker:
        if self._tracker is None or self._tracker.study is not study:
            self._tracker = SurfaceTracker(self._session.spec, study)
        return self._tracker

    def _measured(self, study: StudySpec, index: int) -> tuple[Series, SeriesTally, list[Finding]]:
        digest, options = self._digest, self._session.spec.options
        series = build_series(digest, index, study.series[index], options.max_time is not None)
        series = self._tracker_of(study).without_spared(index, series)
        series = self._with_parts(
            index, series, digest.tallies[index], digest.dissected.get(index, {})
        )
        histories = {point.size: digest.histories[index][point.size] for point in series.points}
        live, before = digest.ended is None, self._standing(index)
        found = [
            replace(each, where=failed_at(failed))
            if each.code == "point-failed" and (failed := histories[each.size].failed)
            else each
            for each in series_findings(index, series, histories, options.at, live, before)
        ]
        return series, digest.tallies[index], [*pitfall_findings(index, series, histories), *found]

    def _of_file(self, study: StudySpec, index: int) -> tuple[Series, SeriesTally, list[Finding]]:
        histories = dict(sorted(self._digest.histories[index].items(), key=lambda p: p[0] or 0))
        failures = {size: each.failed for size, each in histories.items() if each.failed}
        series, tally = read_series(study.series[index], self._digest.repetitions[index], failures)
        return series, tally, list(failure_findings(index, series, histories))

    def _watched(self, study: StudySpec, index: int) -> tuple[Series, SeriesTally, list[Finding]]:
        digest, declared, live = self._digest, study.series[index], self._digest.ended is None
        runs = {at: run for at, run in digest.runs.items() if run.launched.series == index}
        every = [*runs.values()]
        series, tally, dissected = watched_series(
            declared, every, digest.sources, live, self._is_side
        )
        if self._is_side:
            self.tallies[index] = turns_of(every)
        self._runs = {at: run for at, run in self._runs.items() if at in digest.runs}
        self._runs |= {at: watched_run(r, series, digest.sources, live) for at, r in runs.items()}
        jax = any(self._runs[at].kind == "jitted" for at in runs)
        series = with_weights(digest, index, series, jax)
        latest = self._runs[max(runs)].steady if runs and not declared.axis else None
        mean, dissected = over_all_sizes(series, latest, dissected)
        divided = self._with_parts(index, mean, tally, dissected)
        series = replace(series, lines=divided.lines, breakdown=divided.breakdown)
        own = (self._runs[at] for at in runs)
        if parts := series.breakdown:
            run = next(
                (
                    one
                    for one in own
                    if one.overall and (one.size == parts.size or mean.points != series.points)
                ),
                None,
            )
            parts = with_the_rest(parts, run.overall or 0.0, run.beside) if run else parts
            series = replace(series, breakdown=parts)
        cores = digest.started.node.usable_cores if digest.started else None
        told = [(run, self._runs[at]) for at, run in runs.items()]
        at = self._session.spec.options.at
        return series, tally, script_findings(told, series, at, cores, digest.sources)

    def _with_parts(self, index: int, series: Series, tally: SeriesTally, found: BySize) -> Series:
        """Dividing a call takes far longer than fitting it, and the job may need that core. So in a
        live run the parts stand until there is news of them, or the whole has moved."""
        digest, inspected = self._digest, self._digest.inspected.get(index)
        seconds = {point.size: point.cost.value for point in series.points if point.cost}
        found = {size: each for size, each in found.items() if each and size in seconds}
        if not (inspected or found):
            return series
        facts = [(p.size, p.weighed, p.usage.operators) for p in series.points]
        basis = inspected, found, digest.sources, facts
        if digest.ended is None and (known := self._divided.get(index)) and known[0] == basis:
            before = {point.size: point.cost.value for point in known[1].points if point.cost}
            if all(abs(before.get(size, 0) - now) <= MOVED * now for size, now in seconds.items()):
                return replace(series, lines=known[1].lines, breakdown=known[1].breakdown)
        whole = {
            size: own for size, each in found.items() if (own := [d for d in each if d.pieces])
        }
        if inspected:
            found = as_timed(inspected, found, seconds)
            inspected = at_their_origins(inspected, whole)
        elif whole:
            inspected = lines_of_steps(whole, seconds)
        at, allowance = self._session.spec.options.at, Allowance(series, tally)
        series = replace(
            series,
            lines=line_profile(series, inspected, digest.sources) if inspected else series.lines,
            breakdown=breakdown_of(series, found, at, digest.sources, allowance),
        )
        self._divided[index] = basis, series
        return series

    def _standing(self, index: int) -> frozenset[str]:
        """The codes that a live screen is showing for a series."""
        shown = self._findings.get(index, ()) if self._digest.ended is None else ()
        return frozenset(each.code for each in shown)

    def _recompute(self, study: StudySpec) -> Report:
        digest, at = self._digest, self._session.spec.options.at
        build = self._watched if self._session.spec.watch else self._measured
        build = self._of_file if digest.of_file else build
        for index in digest.changed:
            series, tally, found = build(study, index)
            found += scaling_findings(tally, index, series, at, self._standing(index))
            found += eager_jax(index, series)
            found += agreement_findings(index, series, study.knobs, self._is_side)
            if all(each.code != "not-linear" for each in found):
                found += steep_line(index, series)
            if (void := meaningless(found)) and series.fit:
                series = replace(series, fit=replace(series.fit, sure=False))
            self._findings[index] = [each for each in found if each.code not in void]
            self._series[index], self._shown[index] = series, for_a_rerun(series, tally)
        digest.changed.clear()
        order = range(len(study.series))
        measured = [self._series[index] for index in order]
        findings = [finding for index in order for finding in self._findings[index]]
        relations = relate(study, [each.queued for each in measured], at)
        findings = [each for each in findings if (each.series, each.code) not in relations.muted]
        pointed = [with_lines(each, measured) for each in (*findings, *relations.findings)]
        busy = contention(digest.tallies, measured)
        tunings, interactions, knob_findings = tune(study, measured)
        return Report(
            self._session.spec,
            "running",
            series=(*(self._shown[index] for index in order), *relations.derived),
            findings=(*pointed, *knob_findings, *filter(None, [busy])),
            budgets=relations.budgets,
            budget_terms=relations.budget_terms,
            models=relations.models,
            ratios=relations.ratios,
            tunings=tunings,
            interactions=interactions,
            watched=tuple(self._runs[run] for run in sorted(self._runs)),
            mean_efficiency=_mean_efficiency(measured, findings, at),
        )

    def _run_findings(self, used: frozenset[int]) -> Iterator[Finding]:
        digest, study = self._digest, self._digest.study
        for each in digest.noticed.values():
            case = study.series[each.series].case if study and each.series is not None else None
            yield Finding(each.code, case, each.message, each.next_step, each.series)
        if digest.file_trace:
            yield from trace_file_findings(digest.file_trace)
        yield from node_findings(
            digest.histories,
            digest.started.node if digest.started else None,
            study.ranks if study else None,
            {index: reasons for index, reasons in digest.throttles.items() if index in used},
        )

    def _devices(self) -> Iterator[Device]:
        trace = self._digest.file_trace
        for activity in trace.devices if trace else ():
            known = trace and not trace.problem and activity.span > 0
            share = activity.busy / activity.span if known else None
            yield Device(activity, share, None if share is None else rate(share))


def _cache(session: Session) -> str | None:
    if session.spec.watch or session.spec.attach:
        return None
    return "cold" if session.spec.options.cold else "hot"


def _mean_efficiency(
    series: Sequence[Series], findings: Sequence[Finding], at: Number | None
) -> float | None:
    """Over the series that compute, rather than copy or wait; on the GPU if any runs there."""
    moving = {each.series for each in findings if each.code in ("transfer-bound", "host-sync")}
    points = [point_that_matters(each, at) for i, each in enumerate(series) if i not in moving]
    usages = [point.usage for point in points if point]
    on_gpu = [usage for usage in usages if usage.device not in (None, "cpu")]
    shares = [usage.efficiency for usage in on_gpu or usages if usage.efficiency is not None]
    return statistics.fmean(shares) if shares else None
