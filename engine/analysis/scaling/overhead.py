"""What a series' fixed cost consists of, as far as the measurements show."""

from ...units import format_seconds
from ..series import Fit, Series
from ..usage import Usage

MANY_LAUNCHES = 10  # at some 5 µs each, fewer cost no more than the call into the framework
MOST = 0.5  # of the fixed cost

MORE_WORK = "Do more work in each call, or move what does not depend on the size out of the call."


def _fixed(fit: Fit | None) -> float | None:
    return fit.fixed.value if fit and fit.fixed and fit.fixed.low != 0 else None


def _smallest_usage(series: Series) -> Usage:
    """Of the smallest traced size, where a call is nearest to being all fixed cost."""
    return next(
        (p.usage for p in series.points if p.size and p.usage.launches is not None), Usage()
    )


def dispatch_bound(series: Series) -> bool:
    """Whether the device sits idle for most of the fixed cost."""
    fixed, device = _fixed(series.fit), _fixed(series.device_fit)
    return fixed is not None and device is not None and device < MOST * fixed


def explain_fixed_cost(series: Series) -> tuple[str | None, str]:
    """A sentence of evidence, if there is any, and the remedy."""
    fixed, usage = _fixed(series.fit), _smallest_usage(series)
    dispatch, device = _fixed(series.dispatch_fit), _fixed(series.device_fit)
    if fixed is None:
        return None, MORE_WORK
    if usage.host_syncs and usage.host_syncs >= max(2, (usage.launches or 0) / MANY_LAUNCHES):
        return (
            f"Each call waits for the device {usage.host_syncs:,.0f} times.",
            "Keep values on the device, and fetch them once at the end of the call.",
        )
    if usage.launches and usage.launches >= MANY_LAUNCHES:
        return (
            f"Each call launches {usage.launches:,.0f} kernels, one for every "
            f"{format_seconds(fixed / usage.launches)} of it.",
            "Launch fewer: batch the operations, fuse them (torch.compile, jax.jit) or replay "
            "them as a CUDA graph.",
        )
    if device is not None and device >= MOST * fixed:
        return (
            f"The device is busy for {format_seconds(device)} of it, on little work.",
            "Give each kernel more work: a larger batch costs little more.",
        )
    # On a CPU, and in any call that waits for its own result, dispatch is simply the whole call.
    on_gpu = any((point.usage.device or "cpu") != "cpu" for point in series.points)
    if on_gpu and dispatch is not None and dispatch >= MOST * fixed:
        return (
            f"The host takes {format_seconds(dispatch)} of it before the call returns.",
            "Compile the whole call (jax.jit, torch.compile), or do more work in each.",
        )
    return None, MORE_WORK
