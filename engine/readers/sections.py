"""Keeping apart what a file keeps apart: tables under different titles, and a tool's runs."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from operator import attrgetter

from ..nouns import counted
from .reading import MOST_TITLES, Measurement, Reading, Section, listing, title_lines

_LONGEST_NAME = 80
_DECORATION = " \t#*_`=-~:;,|\"'/"

_Titles = tuple[str, ...]
_Groups = dict[Section, list[Measurement]]


def keep_apart(reading: Reading) -> None:
    """Names series after their sections. Those under one title are one sweep, unless they repeat
    a point: then they are runs, which may differ in any setting."""
    if len({each.section for each in reading.measurements}) > 1:
        tables = _grouped(
            reading.measurements, lambda section: Section(section.start, section.titles)
        )
        groups: _Groups = {}
        for table in tables.values():
            groups |= _divided(table, reading)
        _name_sections(groups, reading)
    _note_repeats(reading)


def _point_of(each: Measurement) -> object:
    return each.case, frozenset(each.params.items()), each.size, each.round


def plain_title(line: str) -> str:
    """Without the marks that make it a heading or a comment."""
    title = (
        " ".join(line.replace("`", "").split())
        .lstrip(_DECORATION.replace("/", ""))
        .removeprefix("// ")
    )
    return re.sub(r"^\[([^][]*)\]$", r"\1", title.rstrip(_DECORATION)).strip("-= ")


def _grouped(measurements: Iterable[Measurement], key: Callable[[Section], Section]) -> _Groups:
    groups: _Groups = defaultdict(list)
    for section, own in groupby(measurements, attrgetter("section")):
        groups[key(section)] += own
    return dict(groups)


def _share_a_point(groups: Iterable[list[Measurement]]) -> bool:
    counts = Counter(point for group in groups for point in set(map(_point_of, group)))
    return max(counts.values(), default=0) > 1


def _divided(table: list[Measurement], reading: Reading) -> _Groups:
    """A line between rows is a title if the first rows have one too, or the sizes start again."""
    parts = _grouped(table, lambda section: section._replace(block=0))
    if not (table[0].section.is_heading or _share_a_point(parts.values())):
        if passed := [part.subtitle for part in parts if part.is_heading]:
            reading.remarks.append(
                f"Read {listing(map(plain_title, passed))} as a comment, not as a title, "
                "since no size is repeated after it."
            )
        parts = _grouped(table, lambda section: Section(section.start, section.titles))
    divided: _Groups = {}
    for part, own in parts.items():
        blocks = _grouped(own, lambda section: part._replace(block=section.block))  # noqa: B023
        sweeps = all(1 < len(set(map(_point_of, each))) == len(each) for each in blocks.values())
        divided |= blocks if sweeps and _share_a_point(blocks.values()) else {part: own}
    return divided


def _name_sections(groups: _Groups, reading: Reading) -> None:
    titles: dict[Section, _Titles] = {}
    above: _Titles = ()
    for section in sorted(groups, key=lambda each: (each.start, each.part, each.block)):
        above = section.titles or above  # a header that is only repeated stays under its title
        titles[section] = (*above, *filter(None, [section.subtitle]))
    names = _short_names(list(dict.fromkeys(titles.values())))
    by_name: dict[str, list[list[Measurement]]] = defaultdict(list)
    for section, lines in titles.items():
        by_name[names[lines]].append(groups[section])
    cases = Counter(
        case for runs in by_name.values() for case in {each.case for run in runs for each in run}
    )
    taken = {name for each in reading.measurements for name in each.params}
    label = _unused_name(reading.section_name, taken)
    titled = len(by_name) > 1 and (reading.section_name == "section" or max(cases.values()) > 1)
    run_label = _unused_name("run", taken | ({label} if titled else set()))
    for name, runs in by_name.items():
        repeated = _share_a_point(runs)
        for number, run in enumerate(runs, 1):
            section = Section(run[0].section.start, (name,))
            for each in run:
                each.section = section
                if titled and each.unnamed and (each.case == "time" or len(cases) == 1):
                    each.case = name
                elif titled:
                    each.params = each.params | {label: name}
                if repeated:
                    each.params = each.params | {run_label: str(number)}
        if repeated:
            under = f" under {listing([name])}" if titled else ""
            reading.remarks.append(
                f"{len(runs)} tables or runs{under} repeat a point, and stay apart as "
                f"{run_label}=1, {run_label}=2."
            )
    if titled:
        reading.remarks.append(
            f"Each of {counted(len(by_name), reading.section_name)} has its own series: "
            f"{listing(by_name)}."
        )


def _unused_name(name: str, taken: set[str]) -> str:
    return next(
        each for each in (name, "part", "file part", f"{name} in file") if each not in taken
    )


def _short_names(titles: Sequence[_Titles]) -> dict[_Titles, str]:
    """The shortest names that tell the sections apart. Headings are preferred to other lines."""
    common = set.intersection(*map(set, titles))
    own = [[line for line in lines if line not in common] or [*lines[-1:]] for lines in titles]
    headings = [[line for line in lines if re.match(r"#+ ", line)] for lines in own]
    choices = [headings] if all(headings) else []
    wanted = len({tuple(map(plain_title, lines)) for lines in own})
    for choice in (*choices, own):
        for kept in (slice(-1, None), slice(None)):
            names = [" / ".join(map(plain_title, lines[kept])) or "untitled" for lines in choice]
            if len(set(names)) == wanted and max(map(len, names)) <= _LONGEST_NAME:
                return dict(zip(titles, names, strict=True))
    last = [plain_title("".join(lines[-1:]))[:_LONGEST_NAME] for lines in (*choices, own)[0]]
    return {lines: f"{last[at]} #{at + 1}".strip() for at, lines in enumerate(titles)}


def _note_repeats(reading: Reading) -> None:
    rows: dict[object, dict[object, int]] = defaultdict(dict)  # by series and size
    by_labels: dict[object, dict[object, int]] = {}  # the same, found without comparing them
    for each in reading.measurements:
        if each.round is None:
            if (own := by_labels.get(key := (each.case, id(each.params)))) is None:
                own = by_labels[key] = rows[each.case, frozenset(each.params.items())]
            own[each.size] = own.get(each.size, 0) + each.rows
    if repeats := [count for own in rows.values() for count in own.values() if count > 1]:
        reading.remarks.append(
            f"{sum(repeats):,} rows count as repetitions of {counted(len(repeats), 'point')}, "
            "since no title, label or setting tells them apart."
        )


def printed_runs(
    text: str, opening: re.Pattern[str], is_own: Callable[[str], object]
) -> Iterator[tuple[Section, re.Match[str], list[str]]]:
    """A tool's console output by run: each match of `opening`, with the lines up to the next.

    Its titles are the lines above it that are not the tool's own, such as an echoed command.
    """
    matches = list(opening.finditer(text))
    above = text[: matches[0].start()].split("\n") if matches else []
    for number, match in enumerate(matches, 1):
        end = matches[number].start() if number < len(matches) else len(text)
        lines = text[match.end() : end].split("\n")
        titles = title_lines(line for line in above[-MOST_TITLES:] if not is_own(line))
        yield Section(number, titles), match, lines
        above = lines
