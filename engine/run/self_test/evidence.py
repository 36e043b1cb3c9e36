"""What the self-test's checks read from a report, and how a number is judged."""

from dataclasses import dataclass
from typing import Literal

from ...analysis.report import Report
from ...analysis.series import Point, Series
from ...analysis.usage import Usage
from ...session.node import Gpu, GpuReading
from ...stats.estimate import Estimate
from ...traces.summary import NOTHING_RAN

CheckVerdict = Literal["pass", "fail", "skipped"]

MOST_DISTURBANCE = 3.0  # a factor: other processes are no excuse for a number that is further off
BUSY_NODE = "other processes disturbed the measurement; try again on a quiet node"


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


def require(holds: bool, measured: str, otherwise: str) -> Judgement:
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
