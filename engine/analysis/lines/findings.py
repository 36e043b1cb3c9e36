"""Points each finding at its line, with a next step that fits that line's cause."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from ...session.events import Failed
from ...stats.estimate import Estimate
from ...units import format_seconds
from ..finding import Finding, Where
from ..part_costs import LineCost
from ..scaling.findings import advice_on_exponent
from ..series import Series
from .terms import NEARLY_ALL

MANY = 50  # runs or launches of one line in a call, from which it is a loop worth naming
_CAUSES = {
    "compile": ("compiles in every call", "Create the jitted function once, outside the call."),
    "sync": (
        "waits for the device",
        "Keep this value on the device, and fetch it once at the end.",
    ),
    "transfer": ("copies between host and device", "Move this data to the device in the set-up."),
    "gc": ("collects garbage", "Make fewer objects here, or call gc.freeze() after the set-up."),
    "io": ("reads or writes", "Do this I/O once outside the call, or on another thread."),
    "sleep": ("sleeps", "Remove the sleep, or wait for the event itself."),
    "lock": ("waits for another thread", "Give that thread less to do, or have it start sooner."),
    "eager": ("runs outside jit", "Put this line's work into one jitted function."),
    "import": ("imports a module", "Import it once, at the top of the file."),
}
_CHANGING = "Keep that the same from call to call: pad shapes, and pass numbers as arrays."

NAMED = 0.1  # of the cost in question: with no line above this, none is to blame
MOSTLY_FIXED = 0.1  # a line with less of the marginal cost than this does the same at every size
EAGER = 0.25  # of a call, from which work outside jit is named
STEEP = 1.5  # an exponent that no cache explains, so that one line alone may raise `not-linear`
LONGEST_SOURCE = 70
Pointer = tuple[LineCost, str, str | None]  # the line, what to say of it, and the next step


def what_it_does(line: LineCost) -> str | None:
    """A few words on why the line takes its time."""
    if line.library:
        return f"{line.library} compiles in every call" + f" ({line.detail})" * bool(line.detail)
    if line.cause in _CAUSES:
        return _CAUSES[line.cause][0] + (f" ({line.detail})" if line.detail else "")
    first = next(iter(line.sizes.values()))
    if (first.launches or 0) >= MANY:
        return f"{first.launches:,.0f} launches in each call"
    return f"runs {first.hits:,.0f} times in each call" if (first.hits or 0) >= MANY else None


def remedy(line: LineCost) -> str | None:
    if line.library:
        return (
            f"Do more in each call of {line.library}, or see whether it can keep what it has "
            "compiled from one call to the next."
        )
    if line.cause == "compile" and ": " in (line.detail or "") and "new" not in (line.detail or ""):
        return _CHANGING
    if line.cause in _CAUSES:
        return _CAUSES[line.cause][1]
    first = next(iter(line.sizes.values()))
    if (first.launches or 0) >= MANY:
        return (
            "Launch fewer kernels here: batch the loop, compile it, or replay it as a CUDA graph."
        )
    if (first.hits or 0) >= MANY:
        return f"Batch or compile the loop around {line.place}, so that it runs fewer times."
    return None


def with_lines(finding: Finding, series: Sequence[Series]) -> Finding:
    if finding.series is None or finding.where or finding.code not in _POINTERS:
        return finding
    one = series[finding.series]
    pointer = (
        _POINTERS[finding.code](one, finding, series) if one.lines and one.lines.lines else None
    )
    if pointer is None:
        return finding
    line, said, step = pointer
    return replace(finding, where=_where(line, said), next_step=step or finding.next_step)


def failed_at(failure: Failed) -> Where | None:
    """The message names the file and the line, and its traceback has the whole path."""
    if named := re.match(r"([^:]+):(\d+): ", failure.message):
        pattern = rf'File "([^"]*{re.escape(named[1])})", line {named[2]}\b'
        if path := re.search(pattern, failure.detail):
            return Where(path[1], int(named[2]))
    return None


def steep_line(index: int, series: Series) -> Iterator[Finding]:
    """For a series that looks straight, since its steep line is still a small part of it."""
    line = _steepest(series) if series.lines and series.fit and series.fit.sure else None
    if line and line.exponent and (line.exponent.low or 0) >= STEEP:
        message = "One line grows faster than the work, and will take over at larger sizes."
        step = f"Replace the algorithm on {line.place}, or measure up to the size that you need."
        yield Finding(
            "not-linear",
            series.case,
            message,
            step,
            index,
            where=_where(line, _growth(line, series)),
        )


def eager_jax(index: int, series: Series) -> Iterator[Finding]:
    if found := _outside_jit(series):
        line, seconds, programs = found
        message = f"JAX runs {programs:,.0f} operations one by one in each call, outside jit."
        said = f"{format_seconds(seconds)} with what it calls: runs outside jit"
        step = _CAUSES["eager"][1]
        yield Finding("avoidable-cost", series.case, message, step, index, where=_where(line, said))


def _outside_jit(series: Series) -> tuple[LineCost, float, float] | None:
    """The innermost line that holds most of that work, its time with what it calls, and the number
    of programs. They are those of the smallest size, where such work weighs most."""
    smallest = [(line, next(iter(line.sizes.values()))) for line in _lines(series)]
    eager = [own for line, own in smallest if line.cause == "eager"]
    seconds, programs = sum(e.cost.value for e in eager), sum(e.launches or 0 for e in eager)
    if programs < MANY or seconds < EAGER * sum(own.cost.value for _, own in smallest):
        return None
    inclusive = {line.place: _value(own.inclusive) for line, own in smallest}
    least = min(NEARLY_ALL * seconds, max(inclusive.values()))
    holding = (line for line, _ in smallest if inclusive[line.place] >= least)
    line = max(holding, key=lambda each: len(each.routes[0].callers))
    return line, inclusive[line.place], programs


def _where(line: LineCost, said: str) -> Where:
    source = line.source or line.place.function
    source = source if len(source) <= LONGEST_SOURCE else source[: LONGEST_SOURCE - 1] + "…"
    route = max(line.routes, key=lambda each: each.of_fixed)
    shared = len(line.routes) > 1 and route.callers
    said += f", from {route.callers[-1]}" if shared else ""
    return Where(line.place.file, line.place.line, str(line.place), source, said)


def _lines(series: Series) -> Sequence[LineCost]:
    return series.lines.lines if series.lines else ()


def _value(estimate: Estimate | None) -> float:
    return estimate.value if estimate else 0.0


def _saying(line: LineCost, amount: str) -> str:
    does = what_it_does(line)
    return f"{amount}: {does}" if does else amount


def _fixed(series: Series, finding: Finding, every: Sequence[Series]) -> Pointer | None:
    line = max(_lines(series), key=lambda each: _value(each.fixed))
    fit, fixed = series.fit, _value(line.fixed)
    if fit is None or fixed < NAMED * _value(fit.fixed):
        return None
    if line.cause == "eager" and (found := _outside_jit(series)):
        said = f"{format_seconds(found[1])} with what it calls: runs outside jit"
        return found[0], said, remedy(line)
    if line.recurring:
        said = f"{format_seconds(fixed)} fixed, mostly in rare slow calls"
        return line, said, "Do that less often."
    said = _saying(line, f"{format_seconds(fixed)} fixed")
    alike = len(_lines(series)) > 1 and _value(line.marginal) < MOSTLY_FIXED * _value(fit.marginal)
    hoist = (
        f"{line.place} costs the same at every size: do it once outside the call, or compile it."
    )
    return line, said, remedy(line) or (hoist if alike and fixed > _value(fit.fixed) / 2 else None)


def _steepest(series: Series) -> LineCost | None:
    whole = sum(each.nearest(None).cost.value for each in _lines(series))
    large = [e for e in _lines(series) if e.exponent and e.nearest(None).cost.value > NAMED * whole]
    return max(large, key=lambda each: _value(each.exponent), default=None)


def _growth(line: LineCost, series: Series) -> str:
    assert line.exponent
    declared = any(point.size != point.work for point in series.points)
    low, high = line.exponent.low, line.exponent.high
    bounds = "" if low is None or high is None else f" ({low:.2f} to {high:.2f})"
    return f"grows as {'work' if declared else series.axis}^{line.exponent.value:.2f}{bounds}"


def _not_linear(series: Series, finding: Finding, every: Sequence[Series]) -> Pointer | None:
    line = _steepest(series)
    if line is None or line.exponent is None or line.exponent.value <= 1:
        return None
    step = None
    if all(point.size == point.work for point in series.points):
        advice = advice_on_exponent(line.exponent, 1.0, series.axis or "n")
        step = f"If {line.place} should be linear, replace its algorithm. {advice}"
    return line, _growth(line, series), step if len(_lines(series)) > 1 else None


def _with_cause(*causes: str) -> Callable[[Series, Finding, Sequence[Series]], Pointer | None]:
    def pointer(series: Series, finding: Finding, every: Sequence[Series]) -> Pointer | None:
        def time(line: LineCost) -> float:
            return line.waits if line.cause == "sync" else line.nearest(finding.size).cost.value

        line = max((e for e in _lines(series) if e.cause in causes), key=time, default=None)
        return (line, _saying(line, format_seconds(time(line))), remedy(line)) if line else None

    return pointer


def _host_sync(series: Series, finding: Finding, every: Sequence[Series]) -> Pointer | None:
    line = max(_lines(series), key=lambda each: each.waits)
    if not line.waits:
        return None
    hits = line.nearest(finding.size).hits or 0
    often = f" {hits:,.0f} times in each call" if hits >= 2 else ""
    return line, f"waits for the device{often}", remedy(replace(line, cause="sync"))


def _idle(series: Series, finding: Finding, every: Sequence[Series]) -> Pointer | None:
    """The line on which the host spends most of the time that the device is idle."""
    line = max(_lines(series), key=lambda each: each.nearest(finding.size).host)
    own = line.nearest(finding.size)
    whole = sum(each.nearest(finding.size).host for each in _lines(series))
    if own.device is None:
        return _with_cause("sleep", "io", "lock")(series, finding, every)
    said = f"{format_seconds(own.host)} on the host, {format_seconds(own.device)} on the device"
    if (own.launches or 0) >= 2 and not line.cause:
        said = f"{own.launches:,.0f} launches: {said}"
    said = _saying(line, said) if line.cause else said
    return (line, said, remedy(line)) if own.host > NAMED * whole else None


def _recurring(series: Series, finding: Finding, every: Sequence[Series]) -> Pointer | None:
    line = next((each for each in _lines(series) if each.recurring), None)
    return (line, "is where the slow calls spend it", None) if line else None


def _gap(series: Series, finding: Finding, every: Sequence[Series]) -> Pointer | None:
    """The line with most time that the series' baseline does not spend on it."""
    baseline = None if series.baseline is None else every[series.baseline]
    if baseline is None or not _lines(baseline):
        return None
    theirs = {each.place: each.nearest(finding.size).cost.value for each in _lines(baseline)}
    # Noise in the work that both share would drown a gap that is paid once in each call.
    fixed = {each.place: _value(each.fixed) for each in _lines(baseline)}
    own = [each for each in _lines(series) if each.place not in theirs or each.fixed]
    if not own:
        return None

    def extra(line: LineCost) -> float:
        if line.place in theirs:
            return _value(line.fixed) - fixed[line.place]
        return line.nearest(finding.size).cost.value

    line = max(own, key=extra)
    said = _saying(line, f"{format_seconds(extra(line))} more than in {baseline.label}")
    return (line, said, remedy(line)) if extra(line) > 0 else None


_POINTERS: dict[str, Callable[[Series, Finding, Sequence[Series]], Pointer | None]] = {
    "fixed-cost-dominates": _fixed,
    "not-linear": _not_linear,
    "recompiles": _with_cause("compile"),
    "transfer-bound": _with_cause("transfer"),
    "host-sync": _host_sync,
    "low-efficiency": _idle,
    "recurring-cost": _recurring,
    "variant-gap": _gap,
}
