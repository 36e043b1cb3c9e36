"""What a user asks of a run, from the command line or from Python, checked before it starts."""

import math
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from ..engine.errors import InputError
from ..engine.session.spec import Baseline, Limit, Options, Program, Spec, Tune, Watch
from ..engine.units import parse_size, parse_time

GATES = ("slower", "faster", "unclear", "outputs-differ")


def run_options(
    *,
    quick: bool,
    settings: Mapping[str, str],
    only: Iterable[str],
    at: str | float | None,
    device: str | None,
    timeout: float | None,
    max_time: float | None,
    precision: str | float | None,
    python: str | None,
    cold: bool,
    processes: int,
    no_trace: bool = False,
    full_grid: bool = False,
    include: Iterable[str] = (),
    limits: Iterable[str] = (),
    in_place: bool = False,
) -> Options:
    if processes < 1:
        raise InputError(f"--processes must be at least 1, not {processes}")
    return Options(
        quick=quick,
        settings=dict(settings),
        only=tuple(comma_separated(only)),
        at=None if at is None else parse_size(str(at)),
        device=device,
        timeout=duration("--timeout", timeout),
        max_time=duration("--max-time", max_time),
        precision=None if precision is None else share("--precision", precision),
        python=python,
        cold=cold,
        processes=processes,
        no_trace=no_trace,
        full_grid=full_grid,
        include=tuple(comma_separated(include)),
        limits=parse_limits(limits),
        in_place=in_place,
    )


def baseline(
    rev: str | None, python: str | None, env: Mapping[str, str], threshold: str | float
) -> Baseline:
    """Side A of `ab`."""
    if rev is None and not python and not env:
        raise InputError("say what A is, with --rev REV, --python-a PATH or --env-a NAME=VALUE")
    for name, value in env.items():
        if not name or "=" in name or "\0" in name + value:
            raise InputError(f"--env-a cannot set a variable named {name!r} to {value!r}")
    return Baseline(
        rev=rev, python=python, env=dict(env), threshold=share("--threshold", threshold)
    )


def tune_spec(
    target: str,
    program: Program | None,
    options: Options,
    step: str | None = None,
    only: Iterable[str] = (),
    skip: Iterable[str] = (),
    exact: bool = False,
    memory: str | float | None = None,
    patch: str | None = None,
) -> Spec:
    from ..engine.analysis.plan import Limits
    from ..engine.run.target import make_spec

    if step and not program:
        raise InputError("--step is for a script, given after --")
    if options.python and program:
        raise InputError("--python is for a function: a script's own command decides that")
    asked = Tune(
        only=tuple(comma_separated(only)),
        skip=tuple(comma_separated(skip)),
        exact=exact,
        memory=Limits.parse(None if memory is None else str(memory), None).memory,
        patch=patch,
    )
    return replace(make_spec(target, options, program), watch=Watch(step=step), tune=asked)


def gates(texts: Iterable[str]) -> list[str]:
    """The verdicts of a comparison's `--fail-on`."""
    verdicts = comma_separated(texts)
    for verdict in verdicts:
        if verdict not in GATES:
            raise InputError(f"--fail-on cannot be {verdict!r}: choose from {', '.join(GATES)}")
    return verdicts


def parse_limits(texts: Iterable[str]) -> tuple[Limit, ...]:
    """Each is CASE[@SIZE]=TIME. The case may have its variants, as in `init mode=jit@4K=2ms`."""
    limits = []
    for text in texts:
        subject, _, time = text.rpartition("=")
        case, at, size = subject.rpartition("@") if "@" in subject else (subject, "", "")
        refusal = InputError(f"--limit takes CASE[@SIZE]=TIME, such as step@32=50ms, not {text!r}")
        if not case.strip():
            raise refusal
        try:
            seconds = parse_time(time)
        except InputError:
            raise refusal from None
        duration(f"--limit {case}", seconds)
        limits.append(
            Limit(case=case.strip(), size=parse_size(size) if at else None, seconds=seconds)
        )
    return tuple(limits)


def comma_separated(texts: Iterable[str]) -> list[str]:
    return [word.strip() for text in texts for word in text.split(",") if word.strip()]


def duration(flag: str, seconds: float | None) -> float | None:
    if seconds is not None and not 0 < seconds < math.inf:
        raise InputError(f"{flag} must be a number of seconds above 0, not {seconds:g}")
    return seconds


def share(flag: str, percent: str | float) -> float:
    """`5` or `5%` as 0.05."""
    try:
        value = float(str(percent).removesuffix("%"))
    except ValueError:
        value = math.nan
    if not 0 < value <= 100:
        raise InputError(f"{flag} must be a percentage above 0 and up to 100, not {percent!r}")
    return value / 100
