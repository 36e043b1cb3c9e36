"""What each knob does, which knobs interact, and which configuration is best."""

import math
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist

from ..session.spec import Agreement, KnobSpec, Number, Params, StudySpec
from ..stats.estimate import Estimate, product, ratio
from ..units import format_seconds, format_size
from .agreement import agreement_of, differs
from .finding import Finding
from .series import Point, Series

FALSE_ALARMS = 0.05  # the chance of any false alarm among all the differences looked at
# Below this a gain is not worth a changed setting, however sure it is.
WORTHWHILE_GAIN = 0.01

DEFAULTS = "_defaults"  # the case NAME_defaults times the case NAME with no knob set
_SHELL_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")

# A smaller miss would seldom change which configuration anybody picks.
INTERACTION_MATTERS = 0.10


@dataclass(frozen=True)
class Trial:
    """One configuration at one size."""

    series: int
    knobs: Params  # every knob's value
    moved: Params  # those that differ from their reference
    point: Point
    change: Estimate | None  # time ÷ the reference's time − 1; None for the reference itself
    wrong: bool = False  # this configuration computed a wrong result, here or at another size
    differs: bool = False  # from the reference's, at any size, though its knobs do not say so
    agreement: Agreement | None = None
    against_defaults: Estimate | None = None  # time ÷ the defaults' time − 1

    @property
    def seconds(self) -> Estimate | None:
        """The time, if it may be ranked and predicted from."""
        seconds = self.point.cost
        if self.wrong or self.differs or self.point.error or seconds is None or seconds.value <= 0:
            return None
        return seconds


@dataclass(frozen=True)
class Tuning:
    """All configurations of one case, at one choice of variants and one size."""

    case: str
    params: Params  # the variants
    size: Number | None
    trials: tuple[Trial, ...]  # the reference, then single knobs, then corners
    best: Trial | None  # the fastest that computed the right result
    beats_reference: bool | None  # beyond noise; None where the reference has no time
    exports: tuple[str, ...]  # shell lines that select `best`
    variables: tuple[str, ...] = ()  # that the knobs export
    defaults: Point | None = None  # the case NAME_defaults, at the same variants and size
    beats_defaults: bool | None = None  # beyond noise; None where either has no time

    @property
    def advice(self) -> tuple[str, ...]:
        """Shell lines to use: `exports`, unless they are no gain over setting nothing."""
        if self.beats_defaults is not False:
            return self.exports
        return (f"unset {' '.join(self.variables)}",) if self.variables else ()


@dataclass(frozen=True)
class Interaction:
    """A corner, where several knobs move at once, against what its knobs do alone."""

    case: str
    params: Params  # variants and knobs
    size: Number | None
    measured: Estimate | None
    predicted: Estimate | None  # the reference × the product of the single-knob ratios
    residual: Estimate | None  # measured ÷ predicted − 1
    series: int
    moved: Params
    significant: bool = False  # beyond noise, and large enough to matter


def as_change(times: Estimate | None) -> Estimate | None:
    """A ratio as a relative difference: 1.2 becomes 0.2."""
    if times is None:
        return None
    if times.low is None or times.high is None:
        return Estimate(times.value - 1)
    return Estimate(times.value - 1, times.low - 1, times.high - 1)


def time_change(seconds: Estimate | None, base: Estimate | None) -> Estimate | None:
    return as_change(ratio(seconds, base)) if seconds and base else None


def is_gain(change: Estimate | None, among: int) -> bool:
    """The fastest of many looks faster than it is, so `among` counts all its rivals."""
    return change is not None and change.value <= -WORTHWHILE_GAIN and beyond_noise(change, among)


def beyond_noise(change: Estimate | None, among: int) -> bool:
    """A 95% interval misses zero once in 20 by chance, so widen it by Bonferroni's rule."""
    if change is None or change.low is None or change.high is None:
        return False
    towards_zero = change.low if change.value > 0 else change.high
    if min(change.value, towards_zero) <= -1:
        return False
    quantile = NormalDist().inv_cdf
    widening = quantile(1 - FALSE_ALARMS / 2 / max(among, 1)) / quantile(1 - FALSE_ALARMS / 2)
    effect = math.log1p(change.value)
    return abs(effect) > widening * abs(effect - math.log1p(towards_zero))


def tune(
    study: StudySpec, series: Sequence[Series]
) -> tuple[tuple[Tuning, ...], tuple[Interaction, ...], tuple[Finding, ...]]:
    """`series` begins with the study's own series, in the study's order."""
    tunings: list[Tuning] = []
    cases = dict.fromkeys(knob.case for knob in study.knobs)
    for case in cases:
        knobs = [knob for knob in study.knobs if knob.case == case]
        is_baseline = case.endswith(DEFAULTS) and case.removesuffix(DEFAULTS) in cases
        if not is_baseline or _has_choices(knobs):
            tunings += _tune_case(study, series, knobs)
    corners = interactions(tunings, series)
    return tuple(tunings), corners, interaction_findings(corners)


def _has_choices(knobs: Sequence[KnobSpec]) -> bool:
    return any(len(knob.values) > 1 for knob in knobs)


def _tune_case(
    study: StudySpec, series: Sequence[Series], knobs: Sequence[KnobSpec]
) -> Iterator[Tuning]:
    groups = _by_variants(series[: len(study.series)], knobs)
    suspect = _wrong_configurations(groups, series, knobs)
    case = knobs[0].case
    variables = tuple(name for knob in knobs for name in knob.env if _SHELL_NAME.fullmatch(name))
    for variants, members in groups:
        defaults = _defaults(study, series, case, variants)
        by_size: dict[Number | None, list[Trial]] = {}
        for index in members:
            values, moved = _configuration(series[index], knobs)
            wrong = values in suspect or _is_wrong(series[index])
            unlike, overall = differs(series[index], knobs), agreement_of(series[index])
            for point in series[index].points:
                agreed = overall if unlike else point.agreement
                trial = Trial(index, values, moved, point, None, wrong, unlike, agreed)
                by_size.setdefault(point.size, []).append(trial)
        for size in sorted(by_size, key=lambda size: size or 0):
            trials = _against_reference(by_size[size])
            best, beats = _best(trials)
            exports = _exports(best, study.series[best.series].env, knobs) if best else ()
            tuning = Tuning(case, variants, size, trials, best, beats, exports, variables)
            yield _against_defaults(tuning, defaults[size]) if size in defaults else tuning


def _defaults(
    study: StudySpec, series: Sequence[Series], case: str, variants: Params
) -> dict[Number | None, Point]:
    """By size. Empty unless exactly one series is the baseline of these variants."""
    matching = [
        one
        for one in series[: len(study.series)]
        if one.case == case + DEFAULTS
        and all(one.params.get(name) == value for name, value in variants.items())
    ]
    return {point.size: point for point in matching[0].points} if len(matching) == 1 else {}


def _against_defaults(tuning: Tuning, defaults: Point) -> Tuning:
    base = None if defaults.error or defaults.wrong else defaults.cost
    trials = tuple(
        replace(trial, against_defaults=time_change(trial.seconds, base)) for trial in tuning.trials
    )
    best = next(
        (each for each in trials if tuning.best and each.series == tuning.best.series), None
    )
    change = best.against_defaults if best else None
    beats = None if change is None else is_gain(change, among=len(trials))
    return replace(tuning, trials=trials, best=best, defaults=defaults, beats_defaults=beats)


def _by_variants(
    series: Sequence[Series], knobs: Sequence[KnobSpec]
) -> list[tuple[Params, list[int]]]:
    names = {knob.name for knob in knobs}
    groups: dict[object, tuple[Params, list[int]]] = {}
    for index, one in enumerate(series):
        if one.case == knobs[0].case:
            variants = {name: value for name, value in one.params.items() if name not in names}
            groups.setdefault(tuple(variants.items()), (variants, []))[1].append(index)
    return list(groups.values())


def _configuration(series: Series, knobs: Sequence[KnobSpec]) -> tuple[Params, Params]:
    """Every knob's value, and those that are away from their reference."""
    values = {knob.name: series.params.get(knob.name, knob.reference) for knob in knobs}
    moved = {knob.name: values[knob.name] for knob in knobs if values[knob.name] != knob.reference}
    return values, moved


def _is_wrong(series: Series) -> bool:
    return any(point.wrong for point in series.points)


def _wrong_configurations(
    groups: Sequence[tuple[Params, list[int]]], series: Sequence[Series], knobs: Sequence[KnobSpec]
) -> list[Params]:
    """Settings that broke one variant are unsafe for all, unless that variant is always wrong."""
    suspect: list[Params] = []
    for _, members in groups:
        wrong = [series[index] for index in members if _is_wrong(series[index])]
        if len(wrong) < len(members):
            suspect += [_configuration(one, knobs)[0] for one in wrong]
    return suspect


def _against_reference(trials: Sequence[Trial]) -> tuple[Trial, ...]:
    reference = next((trial.seconds for trial in trials if not trial.moved), None)
    return tuple(
        replace(trial, change=time_change(trial.seconds, reference)) if trial.moved else trial
        for trial in sorted(trials, key=lambda trial: len(trial.moved))
    )


def _best(trials: Sequence[Trial]) -> tuple[Trial | None, bool | None]:
    timed = [(trial.seconds.value, at) for at, trial in enumerate(trials) if trial.seconds]
    if not timed:
        return None, None
    best = trials[min(timed)[1]]
    if not best.moved:
        return best, False
    if best.change is None:
        return best, None
    return best, is_gain(best.change, among=len(timed) - 1)


def _exports(best: Trial, env: dict[str, str], knobs: Sequence[KnobSpec]) -> tuple[str, ...]:
    lines = [
        f"export {name}={shlex.quote(value)}"
        for name, value in env.items()
        if _SHELL_NAME.fullmatch(name)
    ]
    arguments = [f"{knob.name}={best.knobs[knob.name]!r}" for knob in knobs if not knob.env]
    if arguments:
        lines.append(" ".join(["# arguments:", *" ".join(arguments).splitlines()]))
    return tuple(lines)


def interactions(tunings: Sequence[Tuning], series: Sequence[Series]) -> tuple[Interaction, ...]:
    """Every corner at every size, with those that are significant marked."""
    corners = [
        _corner(tuning, trial, series[trial.series])
        for tuning in tunings
        for trial in tuning.trials
        if len(trial.moved) > 1
    ]
    return tuple(
        replace(corner, significant=_significant(corner.residual, len(corners)))
        for corner in corners
    )


def interaction_findings(corners: Sequence[Interaction]) -> tuple[Finding, ...]:
    """One finding for each corner that is significant at any size, showing its worst size."""
    by_series: dict[int, list[Interaction]] = {}
    for corner in corners:
        if corner.significant:
            by_series.setdefault(corner.series, []).append(corner)
    return tuple(_finding(sizes) for sizes in by_series.values())


def _corner(tuning: Tuning, trial: Trial, series: Series) -> Interaction:
    predicted = _predict(tuning, trial)
    residual = time_change(trial.seconds, predicted)
    return Interaction(
        tuning.case,
        series.params,
        tuning.size,
        trial.seconds,
        predicted,
        residual,
        trial.series,
        trial.moved,
    )


def _predict(tuning: Tuning, corner: Trial) -> Estimate | None:
    def seconds_with(moved: object) -> Estimate | None:
        return next((trial.seconds for trial in tuning.trials if trial.moved == moved), None)

    reference = seconds_with({})
    singles = [seconds_with({name: value}) for name, value in corner.moved.items()]
    known = [single for single in singles if single is not None]
    if reference is None or len(known) < len(singles):
        return None
    # Every single-knob ratio divides by the same measurement of the reference. Its error therefore
    # grows with the power, and does not average out as that of independent factors would.
    return ratio(product(known), _power(reference, len(known) - 1))


def _power(base: Estimate, exponent: int) -> Estimate:
    if base.low is None or base.high is None:
        return Estimate(base.value**exponent)
    return Estimate(base.value**exponent, max(base.low, 0.0) ** exponent, base.high**exponent)


def _significant(residual: Estimate | None, among: int) -> bool:
    return (
        residual is not None
        and abs(residual.value) >= INTERACTION_MATTERS
        and beyond_noise(residual, among)
    )


def _finding(sizes: Sequence[Interaction]) -> Finding:
    worst = max(sizes, key=lambda corner: abs(corner.residual.value) if corner.residual else 0)
    assert worst.residual and worst.measured and worst.predicted
    *others, last = worst.moved
    names = f"{', '.join(others)} and {last}"
    where = "" if worst.size is None else f" at {format_size(worst.size)}"
    elsewhere = ", ".join(format_size(corner.size) for corner in sizes if corner is not worst)
    direction = "slower" if worst.residual.value > 0 else "faster"
    return Finding(
        "interaction",
        worst.case,
        f"{names} together are {abs(worst.residual.value):.0%} {direction} than their separate "
        f"effects predict{where}: {format_seconds(worst.measured.value)} against "
        f"{format_seconds(worst.predicted.value)}"
        + (f" (also off at {elsewhere})." if elsewhere else "."),
        f"Tune {names} together: add `cross` values to measure more of their combinations.",
        worst.series,
        worst.size,
    )


@dataclass(frozen=True)
class Standing:
    """How the chosen configuration does at one size and variant."""

    tuning: Tuning
    chosen: Trial
    faster: Trial | None  # the best here, if it beats the chosen one beyond noise


@dataclass(frozen=True)
class Recommendation:
    deciding: Tuning  # its `best` is the chosen configuration
    standings: tuple[Standing, ...]


def deciding_tunings(tunings: Sequence[Tuning], at: Number | None) -> list[Tuning]:
    """For each case, its first variant that can be ranked, at `--at` or else the largest size."""
    found = []
    for case in dict.fromkeys(tuning.case for tuning in tunings):
        own = [tuning for tuning in tunings if tuning.case == case]
        ranked = [tuning for tuning in own if tuning.best] or own
        sizes = [tuning for tuning in ranked if tuning.params == ranked[0].params]
        found.append(
            sizes[-1] if at is None else min(sizes, key=lambda each: abs((each.size or 0) - at))
        )
    return found


def recommend(tunings: Sequence[Tuning], at: Number | None) -> list[Recommendation]:
    """An environment holds one value of each variable, so the first case to set it decides."""
    found: list[Recommendation] = []
    taken: set[str] = set()
    for deciding in deciding_tunings(tunings, at):
        if not deciding.variables or not taken.issuperset(deciding.variables):
            taken.update(deciding.variables)
            found.append(Recommendation(deciding, _standings(deciding, tunings)))
    return found


def _standings(deciding: Tuning, tunings: Sequence[Tuning]) -> tuple[Standing, ...]:
    return tuple(
        Standing(tuning, trial, _faster(tuning, trial))
        for tuning in tunings
        if tuning.case == deciding.case
        for trial in tuning.trials
        if deciding.best and trial.knobs == deciding.best.knobs
    )


def _faster(tuning: Tuning, chosen: Trial) -> Trial | None:
    best = tuning.best
    if best is None or best is chosen:
        return None
    gain = is_gain(time_change(best.seconds, chosen.seconds), among=len(tuning.trials) - 1)
    return best if gain or chosen.seconds is None else None
