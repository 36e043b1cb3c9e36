"""What every reader gives: measurements, and what else the file said."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from ..declare.words import read_settings
from ..errors import InputError
from ..probe.inspectors.records import FailureKind
from ..session.events import Noticed
from ..session.spec import Number, Params, Value
from ..units import parse_size
from . import ReadOptions

MOST_TITLES = 40  # lines above a table or a run that may name it
_EXAMPLES = 4  # in a message; more would not fit on a line


class Section(NamedTuple):
    """Where in a file a measurement stands."""

    start: int  # the line of its table's header, or the number of its tool's run
    titles: tuple[str, ...] = ()  # the headings and lines above that
    subtitle: str = ""  # a line between the table's rows
    part: int = 0  # the line of that subtitle
    is_heading: bool = False  # the subtitle is surely text, and not a row whose numbers are missing
    block: int = 0  # how many empty lines of the table are above it


WHOLE_FILE = Section(0)


@dataclass(slots=True)
class Measurement:
    """One independent repetition of one point. Its samples, if several, were consecutive."""

    case: str
    params: Params  # the size is among them, unless `size` has it. Measurements may share them
    seconds: list[float] = field(default_factory=list)
    counters: dict[str, float] = field(default_factory=dict)  # for --size-column and --work
    figures: Params = field(default_factory=dict)
    failure: tuple[FailureKind, str] | None = None
    per_work: bool = False  # the file gave a rate, so `seconds` are per unit of work
    fitted: bool = True
    section: Section = WHOLE_FILE
    round: object = None  # the file's own number for this repetition
    rows: int = 1  # how many of the file's rows it was made from
    unnamed: bool = False  # the file gave the case no name, so its section's title may
    axis: str | None = None  # this and the unit override the reading's
    unit: str | None = None
    size: Number | None = None  # on `axis`, where the reader has settled it
    leads: bool = False  # the report opens with it


@dataclass
class Reading:
    format: str
    measurements: list[Measurement] = field(default_factory=list)
    axis: str | None = None  # the parameter that is the size, if the format settles it
    unit: str | None = None  # of the size; of the work, for rates
    work: str | None = None  # a formula, as --work gives
    sizes_in_names: bool = True  # whether sort_1000 may be read as sort at the size 1000
    takes_unit: bool = False  # --unit was used, since the file does not state every unit
    section_name: str = "section"  # of the parameter that holds a section's title
    # Set by a reader that applies --size-column and --where itself: the conditions that it left.
    unapplied_where: tuple[str, ...] | None = None
    facts: dict[str, str] = field(default_factory=dict)
    remarks: list[str] = field(default_factory=list)
    notices: list[Noticed] = field(default_factory=list)

    def incomplete(self, message: str, next_step: str) -> None:
        self.notices.append(Noticed(code="incomplete-input", message=message, next_step=next_step))


def number_or_text(value: object) -> Value:
    """A parameter as the number that it spells, if any."""
    if isinstance(value, bool):
        return value
    try:
        return parse_size(str(value))
    except InputError:
        return str(value)


def type_params(measurements: Iterable[Measurement]) -> None:
    """Parameters that a tool saved as words become numbers as with `--set`: not 3.10 or 7b."""
    by_case: dict[str, list[Measurement]] = defaultdict(list)
    for each in measurements:
        by_case[each.case].append(each)
    for own in by_case.values():
        words: dict[str, dict[str, None]] = defaultdict(dict)
        for each in own:
            for name, value in each.params.items():
                words[name][str(value)] = None
        values = read_settings(words)
        for each in own:
            each.params = {
                name: values[name][value] if isinstance(value, str) else value
                for name, value in each.params.items()
            }


def stands_for(a: object, b: object) -> bool:
    """Whether `a`, as a user typed it, stands for the file's `b`: 1K for 1024, or MS for ms."""
    if isinstance(b, str) and re.fullmatch(r"\d+\.\d+0|[\d.]+b", b, re.IGNORECASE):
        return str(a).strip().casefold() == b.casefold()  # 3.10 is not 3.1, and 7b is not 7
    return str(number_or_text(a)).strip().casefold() == str(number_or_text(b)).strip().casefold()


def match_name(name: str, names: Iterable[str], option: str) -> str:
    """The one of `names` that an option's value stands for."""
    names = list(names)
    if name in names:
        return name
    for candidate in names:
        if stands_for(name, candidate):
            return candidate
    raise InputError(f"{option} {name}: there is only {listing(names, 12) or 'one value'}")


def time_column(options: ReadOptions, offered: Iterable[str], default: str) -> str:
    """The one of a tool's times that `--time-column` chooses."""
    return match_name((*options.time_columns, default)[0], offered, "--time-column")


def title_lines(lines: Iterable[str]) -> tuple[str, ...]:
    """Those that could name what follows them: no empty line, rule or Markdown fence."""
    worded = [line.strip() for line in lines if re.search(r"[^\W_]", line) and "```" not in line]
    return tuple(worded[-MOST_TITLES:])


def conditions(where: Iterable[str], names: Iterable[str]) -> dict[str, list[str]]:
    """`--where` by name. Several values for one name are alternatives."""
    names = list(names)
    wanted: dict[str, list[str]] = {}
    for condition in where:
        name, equals, value = condition.partition("=")
        if not equals:
            raise InputError(f"--where {condition}: write it as NAME=VALUE")
        wanted.setdefault(match_name(name, names, "--where"), []).append(value)
    return wanted


def listing(items: Iterable[object], most: int = _EXAMPLES) -> str:
    """The first few distinct items, each short and on one line."""
    distinct = list(dict.fromkeys(map(str, items)))
    shown = [" ".join(item[:200].split())[:60] for item in distinct[:most]]
    return ", ".join(shown) + (f" and {len(distinct) - most:,} more" if distinct[most:] else "")
