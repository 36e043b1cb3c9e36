"""Sets a report of `presets/_workloads/self_test.py` against the answers that are known."""

from collections.abc import Callable
from dataclasses import dataclass

from ...analysis.report import Report
from ...analysis.usage import GOOD_EFFICIENCY, LOW_EFFICIENCY
from ...stats.estimate import Estimate, ratio, weighted_sum
from ...units import format_bytes, format_number, format_seconds
from .evidence import BUSY_NODE, CheckVerdict, Judgement, Observed, Undecided, near_one, require

LINE_TOLERANCE = 0.1  # the wait for an idle device is a few percent of the planted fixed cost
# Two cases' times, which differ with the clock, and on a CPU with the caches and the neighbours.
TOLERANCE, CPU_TOLERANCE = 0.2, 0.5
BUDGET_TOLERANCE, CPU_BUDGET_TOLERANCE = 0.1, 0.25
CLOCK_MARGIN = 1.05  # the clock is read only twice a second
NEWEST_KNOWN = 12  # compute capability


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
    return require(efficiency > GOOD_EFFICIENCY, measured, "a large product keeps a device busy")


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
    return require(rate <= CLOCK_MARGIN * peak, measured, "the work cannot have been finished")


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
    return require(efficiency < LOW_EFFICIENCY and named, measured, "the waits went unseen")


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
    return require(seen == sent and explained, measured, "the copy was not seen as it is")


def _small_kernel(evidence: Observed) -> Judgement:
    calls = float(evidence.point("small_in_a_loop").figures["calls"])
    ours = evidence.queued("small")
    own = weighted_sum([(1 / calls, evidence.queued("small_in_a_loop"))])
    measured = f"{format_seconds(ours.value)} against {format_seconds(own.value)}"
    share, disturbed = ratio(ours, own), evidence.disturbed("small", "small_in_a_loop")
    assert share
    return near_one(share, TOLERANCE, disturbed, measured)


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
    return require(took, measured, "its memory in use did not rise")


_CHECKS: tuple[tuple[str, str, Callable[[Observed], Judgement]], ...] = (
    ("planted-line", "2 ms + 500 µs × n", _line),
    ("wait", "as long as a call that waits itself", _wait),
    ("matmul-efficiency", f"over {GOOD_EFFICIENCY:.0%}", _busy_matmul),
    ("matmul-peak", "not above the float32 peak", _peak),
    ("item-loop", f"under {LOW_EFFICIENCY:.0%}, host-sync", _items),
    ("pageable-upload", "every byte in the trace", _upload),
    ("back-to-back", "a small kernel's time in a loop", _small_kernel),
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


def without_a_run(framework: str, verdict: CheckVerdict, reason: str) -> list[SelfCheck]:
    return [
        SelfCheck(f"{framework} {name}", framework, None, expected, None, verdict, reason)
        for name, expected, _ in _CHECKS
    ]
