"""hyperfine's `--export-json`."""

import re
from collections import Counter, defaultdict

import msgspec

from .options import ReadOptions
from .reading import Measurement, Reading, listing, typed
from .source import Source

_FOLDERS = re.compile(r"(?<!\S)[^\s{]*/(?=\S)")
_TEMPLATES_TRIED = 20


class _Result(msgspec.Struct):
    command: str
    mean: float
    median: float | None = None
    times: list[float] | None = None
    exit_codes: list[int | None] = []  # None: ended by a signal
    parameters: dict[str, str | float] = {}
    parameter: str | None = None  # before 1.11 there was one, with no name


class _File(msgspec.Struct):
    results: list[_Result]


def read(source: Source, options: ReadOptions) -> Reading | None:
    if not source.first("results").keys() >= {"command", "mean"}:
        return None
    # A scan runs each of its commands at each value, so the nth result at a value is the nth's.
    commands: dict[int, list[_Result]] = defaultdict(list)
    seen: Counter[object] = Counter()
    for result in source.convert(_File).results:
        if result.parameter is not None:
            result.parameters = {"parameter": result.parameter}
        values = frozenset(result.parameters.items())
        commands[seen[values]].append(result)
        seen[values] += 1
    reading = Reading("hyperfine file")
    for case, results in zip(_names(list(commands.values())), commands.values(), strict=True):
        for result in results:
            reading.measurements += _runs(case, result)
    return reading


def _runs(case: str, result: _Result) -> list[Measurement]:
    """Each run is a fresh process, and so a repetition of its own."""
    params = {name: typed(value) for name, value in result.parameters.items()}
    runs = [
        Measurement(case, params, [time]) for time in result.times or [result.median or result.mean]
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
    """Put "{n}" back. A value such as 3 may stand elsewhere too, so the others must bear it out."""
    for result in results[-_TEMPLATES_TRIED:]:
        template = result.command
        for name, value in result.parameters.items():
            if value != "":
                template = template.replace(str(value), f"{{{name}}}", _TEMPLATES_TRIED)
        if all(_filled(template, other) == other.command for other in results):
            return template
    return results[0].command


def _filled(template: str, result: _Result) -> str:
    return re.sub(
        r"\{([^{}]*)\}", lambda field: str(result.parameters.get(field[1], field[0])), template
    )
