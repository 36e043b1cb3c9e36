"""hyperfine: its JSON and CSV exports, of versions 1 and 2, and what it prints."""

import math
import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator

import msgspec

from ..units import SECONDS_PER
from . import ReadOptions
from .reading import Measurement, Reading, Section, listing, match_name, type_params
from .sections import printed_runs
from .source import Source
from .table import Grid, find_grids

_FOLDERS = re.compile(r"(?<!\S)[^\s{]*/(?=\S)")
_TEMPLATES_TRIED = 20
_WALL = "time_wall_clock"  # version 2's name for the time
_STATISTICS = ("median", "mean", "min")
_CSV_HEADER = re.compile(
    r"(?im)^(?=.{0,999}?command)(?=.{0,999}?stddev).{0,999}?(system|wall_clock)"
)
_FIRST = re.compile(r"^(?=[ \t]*Benchmark #?1: )", re.MULTILINE)
_PRINTED = re.compile(
    r"Benchmark #?\d+: (.+)\n\s*Time \((?:mean|abs) \S+(?: \S)?\): +(\d+\.?\d*) (\S?s)\b"
)
_OWN = re.compile(r"\s|Benchmark #?\d+: |Summary$|Relative speed|Warning: ")


class _Word(msgspec.Struct):
    value: str


class _Seconds(msgspec.Struct):
    value: float


class _Run(msgspec.Struct):
    time_wall_clock: _Seconds
    exit_code: int | None = 0


class _Result(msgspec.Struct):
    command: str
    mean: float | None = None
    median: float | None = None
    min: float | None = None
    times: list[float] | None = None
    exit_codes: list[int | None] = []  # None: ended by a signal
    parameters: dict[str, str | float | _Word] = {}
    parameter: str | None = None  # before 1.11 there was one, with no name
    name: str | None = None  # this and the next are version 2's
    measurements: list[_Run] = []


class _File(msgspec.Struct):
    results: list[_Result]


def read(source: Source, options: ReadOptions) -> Reading | None:
    reading = Reading("hyperfine file", section_name="run")
    runs: dict[Section, list[_Result]] = defaultdict(list)
    keys = source.first("results").keys()
    if "command" in keys and keys & {"mean", "measurements"}:
        runs[Section(0)] = list(map(_as_version_1, source.convert(_File).results))
    for grid in find_grids(source) if _CSV_HEADER.search(source.text) else ():
        for section, result in _csv_results(grid, options, reading):
            runs[Section(section.start, section.titles)].append(result)
    for section, _, lines in printed_runs(source.text, _FIRST, _OWN.match):
        for command, mean, unit in _PRINTED.findall("\n".join(lines)):
            if unit in SECONDS_PER:
                runs[section].append(_Result(command.strip(), float(mean) * SECONDS_PER[unit]))
    if not runs:
        return None
    chosen = [match_name(name, _STATISTICS, "--time-column") for name in options.time_columns]
    for section, results in runs.items():
        commands = _by_command(results)
        for case, own in zip(_names(commands), commands, strict=True):
            for result in own:
                reading.measurements += _runs(case, result, section, chosen)
    type_params(reading.measurements)
    return reading


def _as_version_1(result: _Result) -> _Result:
    if result.parameter is not None:
        result.parameters = {"parameter": result.parameter}
    result.parameters = {
        name: each.value if isinstance(each, _Word) else each
        for name, each in result.parameters.items()
    }
    if result.measurements:
        result.command = result.name or result.command
        result.times = [run.time_wall_clock.value for run in result.measurements]
        result.exit_codes = [run.exit_code for run in result.measurements]
        result.mean, result.min = statistics.fmean(result.times), min(result.times)
        result.median = statistics.median(result.times)
    return result


def _csv_results(
    grid: Grid, options: ReadOptions, reading: Reading
) -> Iterator[tuple[Section, _Result]]:
    grid.names = [
        f"parameter_{name[10:]}"
        if re.match(r"(?i)parameter[_ ]", name)
        else name.lower().removeprefix(f"{_WALL}_")
        for name in grid.names
    ]
    if not grid.has("command", "mean") or not (grid.has("system") or grid.has("unit")):
        return
    columns = [name for name in _STATISTICS if name in grid.names]
    amount = grid.amounts(columns, options.decimal)
    parameters = [name for name in grid.names if name.startswith("parameter")]
    grid.plain_numbers(parameters, columns, options.decimal)
    for section, row in grid.records(reading):
        result = _Result(row["command"])
        for name in columns:
            setattr(
                result, name, amount(row[name], SECONDS_PER.get(row.get("unit", "s"), math.nan))
            )
        result.parameters = {name.removeprefix("parameter_"): row[name] for name in parameters}
        yield section, result


def _by_command(results: list[_Result]) -> list[list[_Result]]:
    """A scan runs every command at each value, so a value's nth result is the nth command's."""
    commands: dict[int, list[_Result]] = defaultdict(list)
    seen: Counter[object] = Counter()
    for result in results:
        values = frozenset(result.parameters.items())
        commands[seen[values]].append(result)
        seen[values] += 1
    return [each for own in commands.values() for each in _by_template(own)]


def _by_template(results: list[_Result]) -> list[list[_Result]]:
    """Groups results by the command before its parameters were filled in, as in `sleep {n}`."""
    groups: list[list[_Result]] = []
    left = results
    while left and len(groups) < _TEMPLATES_TRIED:
        template = max(_templates(left), key=lambda each: len(_fitting(each, left)))
        groups.append(_fitting(template, left) or left[-1:])
        taken = set(map(id, groups[-1]))
        left = [each for each in left if id(each) not in taken]
    if left or min(map(len, groups)) == 1:  # as with --command-name: no template fits
        return [results]
    return sorted(groups, key=lambda group: results.index(group[0]))


def _runs(case: str, result: _Result, section: Section, chosen: list[str]) -> list[Measurement]:
    """Each run is a fresh process, and so a repetition of its own."""
    params = {name: each for name, each in result.parameters.items() if not isinstance(each, _Word)}
    summary = getattr(result, chosen[0]) if chosen else result.median or result.mean
    times = result.times if result.times and not chosen else [summary or math.nan]
    runs = [
        Measurement(case, dict(params), [time], section=section, round=number)
        for number, time in enumerate(times)
    ]
    if failed := [
        f"status {code}" if code else "a signal" for code in result.exit_codes if code != 0
    ]:
        message = f"{len(failed)} of {len(result.exit_codes)} runs ended with {listing(failed)}"
        runs[-1].failure = ("error", message)
    return runs


def _names(commands: list[list[_Result]]) -> list[str]:
    """Each command as it was typed, without its folders where it stays distinct."""
    templates = [_template(results) for results in commands]
    for names in ([_FOLDERS.sub("", template) for template in templates], templates):
        if len(set(names)) == len(names):
            return names
    return [f"{template} #{number}" for number, template in enumerate(templates, 1)]


def _template(results: list[_Result]) -> str:
    fitting = (each for each in _templates(results) if len(_fitting(each, results)) == len(results))
    return next(fitting, results[0].command)


def _templates(results: list[_Result]) -> Iterator[str]:
    """Guesses from single results. They can be wrong: a 3 in a command need not be its `{n}`."""
    for result in results[-_TEMPLATES_TRIED:]:
        template = result.command
        for name, value in result.parameters.items():
            if value != "":
                template = template.replace(str(value), f"{{{name}}}", _TEMPLATES_TRIED)
        yield template


def _fitting(template: str, results: list[_Result]) -> list[_Result]:
    return [each for each in results if _filled(template, each) == each.command]


def _filled(template: str, result: _Result) -> str:
    return re.sub(
        r"\{([^{}]*)\}", lambda field: str(result.parameters.get(field[1], field[0])), template
    )
