"""llama-bench: its JSON, JSON lines, CSV and Markdown."""

import math
import re

from ..session.spec import Params
from . import ReadOptions
from .reading import Measurement, Reading, listing, number_or_text
from .source import Source
from .table import Grid, find_grids

_SIGN = re.compile(r"\btest\W+t/s|avg_ns\W+stddev_ns\W+avg_ts")
_TEST = re.compile(r"(?:pp ?(\d{1,9}))?\+?(?:tg ?(\d{1,9}))?(?: @ d(\d{1,9}))?")
_COUNTS = ("n_prompt", "n_gen", "n_depth")
_NO_SETTING = re.compile(r"test(_time)?|t/s|(avg|stddev|samples)_[nt]s|n_(prompt|gen|depth)")


def read(source: Source, options: ReadOptions) -> Reading | None:
    if not (source.has_key("n_gen") or _SIGN.search(source.text)):
        return None
    reading = Reading("llama-bench file", section_name="run", sizes_in_names=False)
    settings: list[dict[str, str]] = []
    for grid in find_grids(source):
        grid.names = [name.lower() for name in grid.names]
        if grid.has("n_prompt", "n_gen", "avg_ns") or grid.has("test", "t/s"):
            settings += _read_tests(grid, options, reading)
    if not reading.measurements:
        return None
    _label(reading, settings)
    for case in {each.case for each in reading.measurements}:
        own = [each for each in reading.measurements if each.case == case]
        counts = {name: {each.params.get(name, 0) for each in own} for name in _COUNTS}
        used = [name for name in _COUNTS if counts[name] != {0}]
        axis = max(used, key=lambda name: len(counts[name]), default=None)
        for each in own:
            each.axis, each.unit = axis, "token"
            for name in set(_COUNTS) - set(used):
                del each.params[name]
    return reading


def _read_tests(grid: Grid, options: ReadOptions, reading: Reading) -> list[dict[str, str]]:
    """Adds a measurement for each test, and gives their settings."""
    column = "avg_ns" if "avg_ns" in grid.names else "t/s"
    amount = grid.amounts([column], options.decimal)
    settings = []
    for section, row in grid.records(reading):
        test = _TEST.fullmatch(row.get("test", "-")) if column == "t/s" else None
        given = test.groups(default="0") if test else [row.get(name, "0") for name in _COUNTS]
        prompt, generated, depth = (
            0 if isinstance(n := number_or_text(each), str) else n for each in given
        )
        if not prompt and not generated:
            reading.remarks.append(f"Left out a row that names no test: {listing([row[column]])}.")
            continue
        value = amount(row[column], 1)
        seconds = value * 1e-9 if column == "avg_ns" else (prompt + generated) / (value or math.nan)
        case = " and ".join(["prompt"] * bool(prompt) + ["generation"] * bool(generated))
        params: Params = {"n_prompt": prompt, "n_gen": generated, "n_depth": depth}
        reading.measurements.append(Measurement(case, params, [seconds], section=section))
        settings.append(
            {name: cell for name, cell in row.items() if not _NO_SETTING.fullmatch(name)}
        )
    return settings


def _label(reading: Reading, settings: list[dict[str, str]]) -> None:
    """Only the settings that tell rows apart. A model's size and type follow from its name."""
    keys: list[tuple[str, ...]] = [()] * len(settings)
    for name in dict.fromkeys(name for each in settings for name in each):
        cells = [each.get(name, "") for each in settings]
        finer = [(*key, cell) for key, cell in zip(keys, cells, strict=True)]
        if len(set(finer)) > len(set(keys)):
            keys = finer
            for each, cell in zip(reading.measurements, cells, strict=True):
                each.params[name] = int(cell) if re.fullmatch(r"0|[1-9]\d{0,9}", cell) else cell
        elif len(set(cells)) == 1 and re.fullmatch(
            r"model(_type)?|backends?|[cg]pu_info|build_commit", name
        ):
            reading.facts |= {name: cells[0]} if cells[0] else {}
