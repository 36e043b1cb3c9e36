"""Judges the self-test's reports against the answers that are known.

The workloads are in `presets/_workloads/`: `self_test.py`, and `self_test_script.py` to be watched.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Literal

from ..analysis.report import Report
from ..analysis.series import Point, Series
from ..analysis.usage import GOOD_EFFICIENCY, LOW_EFFICIENCY, Usage
from ..session.node import Gpu, GpuReading
from ..stats.estimate import Estimate, ratio, weighted_sum
from ..traces.summary import NOTHING_RAN
from ..units import format_bytes, format_number, format_seconds

CheckVerdict = Literal["pass", "fail", "skipped"]

MOST_DISTURBANCE = 3.0  # a factor: other processes are no excuse for a number that is further off
BUSY_NODE = "other processes disturbed the measurement; try again on a quiet node"


LINE_TOLERANCE = 0.1  # the wait for an idle device is a few percent of the planted fixed cost
# Two cases' times, which differ with the clock, and on a CPU with the caches and the neighbours.
TOLERANCE, CPU_TOLERANCE = 0.2, 0.5
BUDGET_TOLERANCE, CPU_BUDGET_TOLERANCE = 0.1, 0.25
CLOCK_MARGIN = 1.05  # the clock is read only twice a second
BATCH_SECONDS = 4e-3  # as in the script
NEWEST_KNOWN = 12  # compute capability


@dataclass(frozen=True)
class Judgement:
    verdict: CheckVerdict
    measured: str | None = None
    reason: str | None = None


class Undecided(Exception):
    """A check has no number to judge."""

    def __init__(self, verdict: CheckVerdict, reason: str) -> None:
        super().__init__(reason)
        self.outcome = Judgement(verdict, reason=reason)


def _require(holds: bool, measured: str, otherwise: str) -> Judgement:
    return Judgement("pass", measured) if holds else Judgement("fail", measured, otherwise)


def near_one(ratio: Estimate, tolerance: float, disturbed: bool, measured: str) -> Judgement:
    """A miss is a failure only if costtui was sure of its number."""
    if abs(ratio.value - 1) <= tolerance:
        return Judgement("pass", measured)
    low, high = (ratio.value if bound is None else bound for bound in (ratio.low, ratio.high))
    if disturbed and low < MOST_DISTURBANCE and high > 1 / MOST_DISTURBANCE:
        return Judgement("skipped", measured, BUSY_NODE)
    if ratio.low is None and 1 / MOST_DISTURBANCE < ratio.value < MOST_DISTURBANCE:
        return Judgement("skipped", measured, "there were too few calls to say")
    if low <= 1 + tolerance and high >= 1 - tolerance:
        return Judgement("skipped", measured, "its interval is too wide to say")
    return Judgement("fail", measured, f"it is off by {ratio.value - 1:+.0%}")


class Observed:
    def __init__(self, report: Report) -> None:
        self.report = report
        self._series = {series.case: series for series in report.series}
        self.device = self.series("matmul").points[0].usage.device

    def series(self, case: str) -> Series:
        if case not in self._series:
            raise Undecided("skipped", f"{case} was not measured")
        return self._series[case]

    def point(self, case: str) -> Point:
        """The case's last point, which has been measured."""
        for point in self.series(case).points:
            if point.error:
                raise Undecided("fail", f"{case} failed: {point.error}")
            if point.cost is None:
                raise Undecided("skipped", point.skipped or f"{case} was not measured")
        return point

    def queued(self, case: str) -> Estimate:
        point = self.point(case)
        assert point.cost
        return point.back_to_back or point.cost

    def disturbed(self, *cases: str) -> bool:
        points = (point for case in cases for point in self.series(case).points)
        return any(point.contended or point.marked for point in points)

    def found(self, code: str, case: str) -> bool:
        return any(each.code == code and each.case == case for each in self.report.findings)

    def traced(self, case: str) -> Usage:
        usage = self.point(case).usage
        if usage.activity is None:
            # Each of these calls does use the GPU, so that much is no fault of the node's.
            wrong = usage.device == "cpu" or NOTHING_RAN in (usage.caveat or "")
            reason = usage.caveat or "it was taken for a call on the CPU"
            raise Undecided("fail" if wrong else "skipped", f"there is no kernel trace: {reason}")
        return usage

    @property
    def on_gpu(self) -> bool:
        """By the framework's own word."""
        return self.point("matmul").figures["device"] == "cuda"

    def gpu(self) -> tuple[Gpu, list[GpuReading]]:
        """The one that costtui says the run used, and its readings."""
        report = self.report
        if not self.on_gpu:
            raise Undecided("skipped", "needs a GPU")
        if not (report.started and report.started.node.gpus):
            why = report.started and report.started.node.no_gpu
            raise Undecided("skipped", f"NVML lists no GPU: {why}")
        if len(report.gpus_in_use) != 1:
            raise Undecided("fail", f"the run was matched to {len(report.gpus_in_use)} GPUs")
        (index,) = report.gpus_in_use
        return report.started.node.gpus[index], [t.gpus[index] for t in report.telemetry if t.gpus]


@dataclass(frozen=True)
class SelfCheck:
    name: str
    framework: str
    device: str | None
    expected: str
    measured: str | None
    verdict: CheckVerdict
    reason: str | None


def _line(evidence: Observed) -> Judgement:
    planted, fit = evidence.point("line").figures, evidence.series("line").fit
    disturbed = evidence.disturbed("line")
    if not (fit and fit.fixed and fit.marginal):
        why = BUSY_NODE if disturbed else (fit and fit.caveat) or "there is no fit"
        return Judgement("skipped" if disturbed else "fail", reason=why)
    measured = f"{format_seconds(fit.fixed.value)} + {format_seconds(fit.marginal.value)} × n"
    outcomes = [
        near_one(
            weighted_sum([(1 / float(planted[name]), term)]), LINE_TOLERANCE, disturbed, measured
        )
        for name, term in (("fixed", fit.fixed), ("marginal", fit.marginal))
    ]
    return _worst(outcomes)


def _worst(outcomes: list[Judgement]) -> Judgement:
    return min(outcomes, key=lambda each: ("fail", "skipped", "pass").index(each.verdict))


def _wait(evidence: Observed) -> Judgement:
    """By the fastest calls: without a wait, the later ones are still held up by a full queue."""
    ours, own = (evidence.point(case).spread for case in ("matmul", "matmul_that_waits"))
    assert ours and own
    measured = f"{format_seconds(ours.min)} against {format_seconds(own.min)}"
    disturbed = evidence.disturbed("matmul", "matmul_that_waits")
    tolerance = TOLERANCE if evidence.on_gpu else CPU_TOLERANCE
    share = ours.min / own.min
    return near_one(Estimate(share, share, share), tolerance, disturbed, measured)


def _efficiency(evidence: Observed, case: str) -> tuple[float, str]:
    usage = evidence.traced(case) if evidence.on_gpu else evidence.point(case).usage
    if usage.efficiency is None:
        raise Undecided("fail", usage.caveat or "the efficiency is unknown")
    return usage.efficiency, f"{usage.efficiency:.0%} ({usage.method})"


def _busy_matmul(evidence: Observed) -> Judgement:
    efficiency, measured = _efficiency(evidence, "matmul")
    if efficiency <= GOOD_EFFICIENCY and evidence.disturbed("matmul"):
        return Judgement("skipped", measured, BUSY_NODE)
    return _require(efficiency > GOOD_EFFICIENCY, measured, "a large product keeps a device busy")


def _peak(evidence: Observed) -> Judgement:
    figures = evidence.point("matmul").figures
    rate = 2 * float(figures["side"]) ** 3 / evidence.queued("matmul").value
    measured = _flops(rate)
    if not evidence.on_gpu:
        return Judgement("skipped", measured, "a CPU's peak is not known")
    megahertz = max((each.clock or 0 for each in evidence.gpu()[1]), default=0)
    peak = float(figures["multiprocessors"]) * _lanes(str(figures["capability"])) * 2e6 * megahertz
    if not peak:
        return Judgement(
            "skipped", measured, "this GPU's clock or its number of cores is not known"
        )
    measured += f" of {_flops(peak)}"
    return _require(rate <= CLOCK_MARGIN * peak, measured, "the work cannot have been finished")


def _lanes(capability: str) -> int:
    """float32 multiply-adds per clock on one multiprocessor, or 0 if that is not known."""
    major = capability.partition(".")[0]
    if not major.isdecimal() or not 5 <= int(major) <= NEWEST_KNOWN:
        return 0
    return 64 if major == "7" or capability in ("6.0", "8.0") else 128


def _flops(rate: float) -> str:
    scale, unit = (1e12, "TFLOP/s") if rate >= 1e12 else (1e9, "GFLOP/s")
    return f"{format_number(rate / scale)} {unit}"


def _items(evidence: Observed) -> Judgement:
    efficiency, measured = _efficiency(evidence, "items")
    named = evidence.found("host-sync", "items")
    measured += ", host-sync" if named else ", no host-sync"
    return _require(efficiency < LOW_EFFICIENCY and named, measured, "the waits went unseen")


def _upload(evidence: Observed) -> Judgement:
    """JAX copies through a pinned buffer of its own, so its trace need show nothing pageable."""
    usage, sent = evidence.traced("upload"), float(evidence.point("upload").figures["bytes"])
    assert usage.activity and usage.traced_calls
    copies = [each for each in usage.activity.copy_totals if each.direction == "to device"]
    seen = sum(each.bytes or 0 for each in copies) / usage.traced_calls
    pageable = any(each.pageable for each in copies)
    named = evidence.found("transfer-bound", "upload")
    measured = f"{format_bytes(seen)} of {format_bytes(sent)}"
    measured += ", pageable" * pageable + ", transfer-bound" * named
    explained = (pageable and named) or "torch" not in evidence.report.facts
    return _require(seen == sent and explained, measured, "the copy was not seen as it is")


def _small_kernel(evidence: Observed) -> Judgement:
    calls = float(evidence.point("small_in_a_loop").figures["calls"])
    ours = evidence.queued("small")
    own = weighted_sum([(1 / calls, evidence.queued("small_in_a_loop"))])
    measured = f"{format_seconds(ours.value)} against {format_seconds(own.value)}"
    share, disturbed = ratio(ours, own), evidence.disturbed("small", "small_in_a_loop")
    assert share
    return near_one(share, TOLERANCE, disturbed, measured)


def _overlap(evidence: Observed) -> Judgement:
    """A run of such calls is only two or three long, so filling the queue is much of it."""
    ours, device = evidence.queued("host_then_matmul"), evidence.queued("matmul")
    longer = max(device.value, float(evidence.point("host_then_matmul").figures["host"]))
    measured = f"{format_seconds(ours.value)} against {format_seconds(longer)}"
    disturbed = evidence.disturbed("host_then_matmul", "matmul")
    busy = any(each.code == "contended" for each in evidence.report.findings)
    if busy and evidence.point("host_then_matmul").back_to_back is None:
        return Judgement("skipped", measured, BUSY_NODE)
    return near_one(weighted_sum([(1 / longer, ours)]), TOLERANCE, disturbed, measured)


def _budget(evidence: Observed) -> Judgement:
    cases = ("one_product", "two_products", "seven_products")
    for case in cases:
        evidence.point(case)
    (budget,) = evidence.report.budgets
    parts = weighted_sum((1.0, part.seconds) for part in budget.parts if part.seconds)
    if not (share := budget.total and ratio(parts, budget.total)):
        return Judgement("fail", reason=budget.note or "the budget has no total")
    tolerance = BUDGET_TOLERANCE if evidence.on_gpu else CPU_BUDGET_TOLERANCE
    disturbed = budget.disturbed or evidence.disturbed(*cases)
    return near_one(share, tolerance, disturbed, f"{share.value:.0%} of the whole")


def _recovery(evidence: Observed) -> Judgement:
    (point,) = evidence.series("too_large").points
    if point.skipped:
        return Judgement("skipped", reason=point.skipped)
    if "out of memory: " not in (point.error or ""):
        return Judgement("fail", point.error or "no error", "it was not taken for out of memory")
    evidence.point("matmul")
    return Judgement("pass", "out of memory, and the run went on")


def _identity(evidence: Observed) -> Judgement:
    """A node's GPUs share one name, so the one that was matched must also have taken our data."""
    (gpu, readings), figures = evidence.gpu(), evidence.point("matmul").figures
    measured, name = f"{gpu.name}, nvidia-smi's GPU {gpu.index}", str(figures["name"])
    if gpu.name and not gpu.mig_uuids and gpu.name not in name and name not in gpu.name:
        return Judgement("fail", measured, f"the framework calls its GPU {name}")
    used = [each.memory_used for each in readings if each.memory_used is not None]
    if not used:
        return Judgement("skipped", measured, "NVML does not give this GPU's memory")
    took = max(used) - min(used) >= 4 * float(figures["side"]) ** 2
    return _require(took, measured, "its memory in use did not rise")


_CHECKS: tuple[tuple[str, str, Callable[[Observed], Judgement]], ...] = (
    ("planted-line", "2 ms + 500 µs × n", _line),
    ("wait", "as long as a call that waits itself", _wait),
    ("matmul-efficiency", f"over {GOOD_EFFICIENCY:.0%}", _busy_matmul),
    ("matmul-peak", "not above the float32 peak", _peak),
    ("item-loop", f"under {LOW_EFFICIENCY:.0%}, host-sync", _items),
    ("pageable-upload", "every byte in the trace", _upload),
    ("back-to-back", "a small kernel's time in a loop", _small_kernel),
    ("back-to-back-ms", "the longer of host and device time", _overlap),
    ("budget", "100% of the whole", _budget),
    ("out-of-memory", "that point fails alone", _recovery),
    ("gpu-identity", "the GPU that took the data", _identity),
)


def _watched_step(report: Report) -> Point:
    point = report.series[0].points[0] if report.series and report.series[0].points else None
    if point is None or point.cost is None:
        why = point and (point.error or point.skipped)
        raise Undecided("fail", why or "no step was found")
    return point


def _tolerance(step: Point) -> float:
    return CPU_TOLERANCE if step.usage.device == "cpu" else TOLERANCE


def _phases(report: Report) -> Judgement:
    """Each product has two in the backward pass. JAX's step has no such phase."""
    step = _watched_step(report)
    data, forward, backward = (step.phases.get(name) for name in ("data", "forward", "backward"))
    assert data and forward
    measured = f"data {format_seconds(data.value)}"
    shares = [weighted_sum([(1 / BATCH_SECONDS, data)])]
    if backward and (times := ratio(backward, forward)):
        measured += f", backward {format_number(times.value)}× forward"
        shares.append(weighted_sum([(1 / 2, times)]))
    return _worst([near_one(each, _tolerance(step), step.contended, measured) for each in shares])


def _breakdown(report: Report) -> Judgement:
    step, found = _watched_step(report), report.series[0].breakdown
    costs = {each.name: each.cost.seconds for each in (found.modules if found else ())}
    if not (
        {"heavy", "light"} <= costs.keys() and (times := ratio(costs["heavy"], costs["light"]))
    ):
        return Judgement("fail", reason=(found and found.problem) or "the modules were not found")
    measured = f"{format_number(times.value)}×"
    return near_one(weighted_sum([(1 / 3, times)]), _tolerance(step), step.contended, measured)


_OF_SCRIPT: tuple[tuple[str, str, Callable[[Report], Judgement]], ...] = (
    ("watch-phases", "data 4 ms; in torch, backward 2× forward", _phases),
    ("watch-breakdown", "one module takes 3× the other", _breakdown),
)


def judge(framework: str, report: Report) -> list[SelfCheck]:
    """The report of the study, or that of the watched script."""
    checks: list[tuple[str, str, Callable[[], Judgement]]]
    if report.spec.watch:
        device = next((run.steady.usage.device for run in report.watched if run.steady), None)
        checks = [(name, expected, partial(check, report)) for name, expected, check in _OF_SCRIPT]
    else:
        device = (seen := Observed(report)).device
        checks = [(name, expected, partial(check, seen)) for name, expected, check in _CHECKS]
    found = []
    for name, expected, decide in checks:
        try:
            outcome = decide()
        except Undecided as error:
            outcome = error.outcome
        found.append(SelfCheck(f"{framework} {name}", framework, device, expected, **vars(outcome)))
    return found


GPU_REMEDIES = (
    *("tf32", "bf16", "fused-optimizer", "channels-last", "cudnn-benchmark", "pin-memory"),
    *("compile", "cuda-graphs"),
)


def judge_remedies(report: Report) -> Iterator[SelfCheck]:
    """Whether each gains depends on the GPU. It must run, and compute what the script did."""
    device = next((run.steady.usage.device for run in report.watched if run.steady), None)
    for name in GPU_REMEDIES:
        own = [each for each in report.tried if each.remedies[-1] == name]
        outcome = Judgement("fail", reason=report.ended or "it was not tried")
        if own and own[0].verdict in ("skipped", "failed", "rejected"):
            outcome = Judgement(
                "skipped" if own[0].verdict == "skipped" else "fail", None, own[0].reason
            )
        elif own and own[0].gain:
            outcome = Judgement("pass", f"{format_number(own[0].gain.value)}×")
        yield SelfCheck(
            f"torch tune {name}", "torch", device, "it runs and agrees", **vars(outcome)
        )


def undecided(framework: str, verdict: CheckVerdict, reason: str) -> list[SelfCheck]:
    """Every check, where there was no run to judge."""
    return [
        SelfCheck(f"{framework} {name}", framework, None, expected, None, verdict, reason)
        for name, expected, _ in (*_CHECKS, *_OF_SCRIPT)
    ]
