"""Which columns hold the size, the times and the labels. An unclear table is refused."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from ...errors import InputError
from .. import ReadOptions
from ..names import sizes_in
from ..reading import listing, match_name, stands_for
from .grid import Grid
from .notation import (
    CENTRES,
    CLOCK,
    SHORT_CLOCK,
    ColumnTitle,
    first_alike,
    is_number,
    parse_amount,
    parse_unit,
)

_NUMERIC_SHARE = 0.25  # of its cells make a column numeric; the rest may be "OOM", or names
_BESIDE_MINIMUM = ("max", "mean", "avg", "average", "median")
_NO_TIMES = ("memory", "mem", "rss", "kb", "mb", "gb", "kib", "mib", "gib", "loss", "accuracy")
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d.{0,20})?")
_WHOLE = re.compile(r"\d*([.,]0+)?[kmg]?", re.IGNORECASE)

_VERSION = re.compile(r"[1-9]\d?\.\d\d?")
FEW_VALUES = 12  # a column with up to so many whole numbers is more likely a setting than a result


@dataclass(eq=False)
class InputColumn:
    header: ColumnTitle
    cells: list[str]

    @cached_property
    def alike(self) -> list[int]:
        """For each row, the first whose cell is written in the same way."""
        return first_alike(self.cells)

    @cached_property
    def examples(self) -> dict[str, int]:
        """A cell for each way in which they are written, and how many are written so."""
        return {self.cells[row]: count for row, count in Counter(self.alike).items()}

    @cached_property
    def is_numeric(self) -> bool:
        numbers = sum(count for cell, count in self.examples.items() if is_number(cell))
        filled = len(self.cells) - self.examples.get("", 0)
        return numbers > _NUMERIC_SHARE * filled and not self._holds_versions()

    def _holds_versions(self) -> bool:
        """3.9 beside 3.10 are versions: amounts would all have the trailing zero, or none."""
        if (
            not all(map(_VERSION.fullmatch, self.examples))
            or self.header.unit
            or self.header.means_time
        ):
            return False
        ragged = len({len(cell.partition(".")[2]) for cell in self.cells}) > 1
        zero = any(re.search(r"\.\d0$", cell) for cell in self.cells)
        return self.header.means_version or (ragged and zero)

    @cached_property
    def is_clock(self) -> bool:
        """Times of day and durations are both written as 12:00:05."""
        found = filter(None, map(parse_amount, self.examples))
        return any(each.suffix in (CLOCK, SHORT_CLOCK) for each in found)

    @cached_property
    def is_bookkeeping(self) -> bool:
        dated = all(map(_MOMENT.fullmatch, filter(None, self.examples)))
        return self.header.is_bookkeeping or dated or (self.is_clock and not self.header.unit)

    @cached_property
    def varies(self) -> bool:
        return len(self.examples) > 2 or len(set(filter(None, self.cells))) > 1

    @cached_property
    def kind(self) -> str | None:
        """Either "time" or "rate", if its header or its cells have such a unit."""
        suffixes = (each.suffix for each in map(parse_amount, self.examples) if each)
        unit = self.header.unit or next(filter(None, map(parse_unit, suffixes)), None)
        return None if unit is None else "rate" if unit.work else "time"

    @cached_property
    def is_whole(self) -> bool:
        return all(map(_WHOLE.fullmatch, self.whole_or_not))

    @property
    def whole_or_not(self) -> Iterable[str]:
        """The examples, or all the cells where those cannot tell 1.0 from 1.5."""
        return (
            self.cells
            if any("." in each or "," in each for each in self.examples)
            else self.examples
        )

    @cached_property
    def is_result(self) -> bool:
        """It was measured, not set. Whole numbers under max_len or sample_rate are settings."""
        header = self.header
        suggested = header.means_time or header.means_rate or header.statistic
        return bool(self.kind or header.is_derived or (suggested and not self.is_whole))

    @property
    def is_row_number(self) -> bool:
        steps = {
            b - a for a, b in pairwise(int(cell[:18]) for cell in self.cells if cell.isdecimal())
        }
        return self.header.is_bookkeeping and (not self.is_whole or steps <= {1} or min(steps) < 0)


@dataclass
class Layout:
    size: InputColumn | None
    values: list[InputColumn]
    units: InputColumn | None
    repetition: InputColumn | None
    others: list[InputColumn]


def lay_out(grid: Grid, options: ReadOptions) -> Layout:
    titles = list(map(ColumnTitle, grid.names))
    minutes = not any(each.statistic in _BESIDE_MINIMUM and not each.unit for each in titles)
    columns = {
        name: InputColumn(ColumnTitle(name, minutes), grid.column(name)) for name in grid.names
    }
    values = [columns[match_name(name, columns, "--time-column")] for name in options.time_columns]
    size = _chosen_size(columns, options.size_column) if options.size_column else None
    free = [each for each in columns.values() if each is not size and each not in values]
    units = next((each for each in free if _holds_units(each)), None)
    repetition = next(filter(_counts_repetitions, free), None)
    free = [each for each in free if each not in (units, repetition)]
    numeric = [each for each in free if each.is_numeric and not each.is_bookkeeping]
    numeric = [each for each in numeric if not each.header.is_derived]

    measured = [] if values else _named_time_columns(numeric, options)
    if not values and not measured:
        measured = [each for each in free if each.is_clock and each.header.means_time]
    if size is None and (values or measured):
        size = _size(_size_candidates([each for each in free if each not in measured]))
    elif size is None:  # a wide table whose times are not marked
        candidates = [each for each in numeric if not each.is_result]
        named = [each for each in candidates if each.header.means_size and each.is_whole]
        size = _size(named or (candidates[:1] if numeric[1:] else []))
    if not values:
        measured = measured or _unnamed_time_columns(
            [each for each in numeric if each is not size], size
        )
        values = _centres(measured)
    if not values:
        numbers = [each for each in columns.values() if each.is_numeric and each is not size]
        if all(each.header.has_word(*_NO_TIMES) for each in numbers):
            raise InputError(f"there are no times under {_names(list(columns.values()))}")
        raise InputError(f"which of {_names(numbers)} holds times? Use --time-column")
    others = [each for each in free if each is not size and each not in values]
    if size and not size.is_numeric:  # sizes with names, such as models, are labels
        return Layout(None, values, units, repetition, [*others, size])
    return Layout(size, values, units, repetition, others)


def _chosen_size(columns: dict[str, InputColumn], name: str) -> InputColumn:
    """The option may add a unit to the name, as in `size (MB)`."""
    if not any(stands_for(name, each) for each in columns):
        name = re.sub(r"(?<=\S) *\([^()]*\)$", "", name)
    return columns[match_name(name, columns, "--size-column")]


def _counts_repetitions(column: InputColumn) -> bool:
    """A column named `run` counts repetitions, unless it holds names such as before and after."""
    if not column.header.means_repetition:
        return False
    cells = set(column.whole_or_not)
    stems = {re.sub(r"\d+([.,]0+)?$", "", cell).strip(" #_-").lower() for cell in cells if cell}
    return all(not stem or ColumnTitle(stem).means_repetition or stem == "r" for stem in stems)


def _holds_units(column: InputColumn) -> bool:
    return column.header.means_unit and any(map(parse_unit, set(column.cells)))


def _named_time_columns(numeric: list[InputColumn], options: ReadOptions) -> list[InputColumn]:
    """Times are better than rates, and a stated unit is better than a suggestive name."""
    if any(each.header.has_word("real", "wall", "elapsed") for each in numeric):
        numeric = [each for each in numeric if not each.header.has_word("user", "sys", "system")]
    timed = [each for each in numeric if each.kind == "time"]
    # "duration_s,time_ms": the first column is then what was swept, such as seconds of audio.
    if timed[1:] and timed[0] is numeric[0] and not options.size_column and _looks_swept(timed[0]):
        raise InputError(
            f"is {_names(timed[:1])} the size? If so use --size-column; "
            "if not, --time-column for each column of times"
        )
    return (
        timed
        or [each for each in numeric if each.header.means_time]
        or [each for each in numeric if each.kind == "rate"]
        or [each for each in numeric if each.header.means_rate]
    )


def _looks_swept(column: InputColumn) -> bool:
    return column.is_whole and not column.header.statistic and not column.header.is_repeat


def _size_candidates(columns: list[InputColumn]) -> list[InputColumn]:
    columns = [each for each in columns if not each.header.is_derived and not each.is_clock]
    numeric = [each for each in columns if each.is_numeric and not each.kind]
    likely = [each for each in numeric if not each.is_result and not each.is_bookkeeping]
    words = [each for each in columns if not each.is_numeric and not each.is_bookkeeping]
    if names := [each for each in words if len(set(each.cells)) == len(each.cells)]:
        # Each row has a name of its own, so it needs no size, and a fraction is a result.
        sized = any(sizes_in(each.cells) for each in names)
        return [
            each
            for each in likely
            if each.header.means_size
            or (_is_count(each) and not sized and not each.header.means_outcome)
        ]
    if any(each.varies and not each.header.means_outcome for each in likely):
        likely = [each for each in likely if each.header.means_size or not _is_outcome(each)]
    if any(each.varies or each.header.means_size for each in likely):
        return likely
    # Without a size all rows would be pooled, so even an unlikely name is the better reading.
    unlikely = (each for each in numeric if not each.header.statistic and not each.is_row_number)
    return [each for each in unlikely if each.varies and not each.header.means_time]


def _is_count(column: InputColumn) -> bool:
    return column.is_whole or all(cell[-1:] in "kKMGBb" for cell in column.cells)


def _is_outcome(column: InputColumn) -> bool:
    return column.header.means_outcome and not column.is_whole


def _size(candidates: list[InputColumn]) -> InputColumn | None:
    varying = [each for each in candidates if each.varies]
    named = [each for each in varying or candidates if each.header.means_size]
    plain = [each for each in named if each.header.is_plainly_size]
    choices = (plain if len(plain) == 1 else named) or varying
    # Sizes that move in step, such as bytes and elements, are the same sweep.
    if len(choices) < 2 or (named and all(_in_step(choices[0], other) for other in choices[1:])):
        return choices[0] if choices else None
    raise InputError(f"which of {_names(choices)} is the size? Use --size-column")


def _in_step(a: InputColumn, b: InputColumn) -> bool:
    return len(set(a.cells)) == len(set(b.cells)) == len(set(zip(a.cells, b.cells, strict=True)))


def _unnamed_time_columns(
    numeric: list[InputColumn], size: InputColumn | None
) -> list[InputColumn]:
    """No column says that it holds times, so those that are not settings must."""
    numeric = [each for each in numeric if not each.header.has_word(*_NO_TIMES)]
    named = [each for each in numeric if each.header.statistic or each.header.is_repeat]
    named += [each for each in numeric if each.header.subject in (("value",), ("y",), ("score",))]
    rest = [
        each
        for each in numeric
        if not (each.header.means_size and each.is_whole)
        and not (size and each.cells == size.cells)
    ]
    if named and all(each in named or not each.varies or _is_setting(each) for each in rest):
        return [each for each in numeric if each in named]
    if rest[1:] and any(map(_is_setting, rest)):
        raise InputError(f"which of {_names(rest)} hold times? Use --time-column for each")
    return [each for each in rest if not (each.header.means_setting and _is_setting(each))]


def _is_setting(column: InputColumn) -> bool:
    return column.is_whole and len(set(column.cells)) <= len(column.cells) / 2


def _centres(columns: list[InputColumn]) -> list[InputColumn]:
    """For each thing measured: its repetitions, or else the best statistic of its middle."""
    by_subject: dict[tuple[str, ...], list[InputColumn]] = defaultdict(list)
    for each in columns:
        by_subject[each.header.subject].append(each)
    chosen = []
    for subject, family in by_subject.items():
        ranks = {
            each: CENTRES.index(stat)
            for each in family
            if (stat := each.header.statistic) in CENTRES
        }
        repeats = [each for each in family if each.header.is_repeat]
        best = [each for each in ranks if ranks[each] == min(ranks.values())]
        # With no middle beside it, "max" or "low" is part of a name: max_pool, low_rank.
        named = [
            each for each in family if subject and each.header.statistic in ("max", "low", "high")
        ]
        chosen += repeats or best or named
    return chosen


def _names(columns: list[InputColumn]) -> str:
    return listing((each.header.text for each in columns), 8)
