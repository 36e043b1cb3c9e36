"""`costtui doctor --self-test`: measures workloads as any study is, and judges the report.

The workloads, and the answers that are known, are in `presets/_workloads/self_test.py`.
"""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from msgspec.structs import replace

from ..analysis.report import Report
from ..analysis.series import Point, Series
from ..analysis.usage import GOOD_EFFICIENCY, LOW_EFFICIENCY, Usage
from ..session.events import Session
from ..session.node import Gpu, GpuReading
from ..session.spec import Options
from ..stats.estimate import Estimate, ratio, weighted_sum
from ..traces.summary import NOTHING_RAN
from ..units import format_bytes, format_number, format_seconds
from .run import Run, make_spec
from .workers.interpreter import choose_python, device_environment, missing_modules

CheckVerdict = Literal["pass", "fail", "skipped"]

MOST_DISTURBANCE = 3.0  # a factor: other processes are no excuse for a number that is further off
BUSY_NODE = "other processes disturbed the measurement; try again on a quiet node"


LINE_TOLERANCE = 0.1  # the wait for an idle device is a few percent of the planted fixed cost
# Two cases' times, which differ with the clock, and on a CPU with the caches and the neighbours.
TOLERANCE, CPU_TOLERANCE = 0.2, 0.5
BUDGET_TOLERANCE, CPU_BUDGET_TOLERANCE = 0.1, 0.25
CLOCK_MARGIN = 1.05  # the clock is read only twice a second
NEWEST_KNOWN = 12  # compute capability

FRAMEWORKS = ("torch", "jax")
POLL = 0.2  # seconds
_STUDY = """from pathlib import Path

from costtui.presets._workloads.self_test import declare

study = declare({framework!r}, Path(__file__).with_suffix(".json"))
"""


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
    pageable, named = (
        any(each.pageable for each in copies),
        evidence.found("transfer-bound", "upload"),
    )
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


def judge(framework: str, report: Report) -> list[SelfCheck]:
    evidence, checks = Observed(report), []
    for name, expected, check in _CHECKS:
        try:
            outcome = check(evidence)
        except Undecided as undecided:
            outcome = undecided.outcome
        checks.append(
            SelfCheck(f"{framework} {name}", framework, evidence.device, expected, **vars(outcome))
        )
    return checks


def _without_a_run(framework: str, verdict: CheckVerdict, reason: str) -> list[SelfCheck]:
    return [
        SelfCheck(f"{framework} {name}", framework, None, expected, None, verdict, reason)
        for name, expected, _ in _CHECKS
    ]


@dataclass
class SelfTest:
    checks: list[SelfCheck] = field(default_factory=list)
    sessions: dict[str, Session] = field(default_factory=dict)  # by framework

    @property
    def failed(self) -> bool:
        return any(check.verdict == "fail" for check in self.checks)


def run_self_test(
    options: Options,
    frameworks: Sequence[str] = FRAMEWORKS,
    announce: Callable[[str], None] = lambda framework: None,
) -> SelfTest:
    device_environment(options.device)  # refuses a bad device, also where nothing will run
    chosen, result = choose_python(options.python), SelfTest()
    missing = missing_modules(chosen, frameworks)
    for framework in frameworks:
        if framework in missing:
            reason = f"{framework} is not installed in {chosen}"
            result.checks += _without_a_run(framework, "skipped", reason)
            continue
        announce(framework)
        run = _measure(framework, replace(options, python=chosen))
        result.sessions[framework] = run.session
        if run.error:
            result.checks += _without_a_run(framework, "fail", run.error)
        else:
            result.checks += judge(framework, run.report())
    return result


def _measure(framework: str, options: Options) -> Run:
    with tempfile.TemporaryDirectory(prefix="costtui-self-test-") as folder:
        study = Path(folder) / f"self_test_{framework}.py"
        study.write_text(_STUDY.format(framework=framework))
        run = Run(make_spec(str(study), options))
        run.start()
        try:
            while not run.wait(POLL):
                pass
        except KeyboardInterrupt:
            run.interrupt()
            run.wait()
            raise
    return run
