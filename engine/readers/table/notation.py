"""How people write a table's names and numbers.

A column's name may give its unit, its statistic and its role. A number may be written as 1,234.5,
1.234,5, 4K, 2^20, 1.5 ms or 1m40s.
"""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple


def _words(text: str) -> set[str]:
    return set(text.split())


_TIME_WORDS = {
    1.0: "s sec secs second seconds",
    1e-3: "ms msec msecs millis millisec millisecond milliseconds",
    1e-6: "us µs μs usec usecs µsec μsec micros microsec microsecond microseconds",
    1e-9: "ns nsec nsecs nanos nanosec nanosecond nanoseconds",
    1e-12: "ps picosecond picoseconds",
    60.0: "min mins minute minutes",
    3600.0: "h hr hrs hour hours",
    86400.0: "day days",
}
_VAGUE = ("min", "h", "hr", "ps", "day", "days")  # as a word of a name, often something else
_SHORT_UNITS = {"m": "min", "mm:ss": "min", "m:ss": "min", "hh:mm": "h", "h:mm": "h"}
_SECONDS = {word: scale for scale, words in _TIME_WORDS.items() for word in words.split()}
_RATE = re.compile(
    r"(?:([kmgtp])(i?))?(b|bytes?|bits?|flops?)(?:/s|/sec)|([kmgtp]?)flops|(\w+)/(?:s|sec)"
)
_LONGEST = 300  # characters of a name that are looked at
_BRACKETS = re.compile(r"[(\[]([^()\[\]]*)[)\]]")
_WORD = re.compile(r"(?:[A-Z]?[a-zµμ]+|[A-Z]+(?![a-z])|[^\W\d_]+)|\d+")

# The middle of a distribution, by preference. The other statistics are never read as times.
CENTRES = ("median", "med", "p50", "q50", "50", "mean", "avg", "average", "", "min", "best")
_STATISTIC = re.compile(
    r"median|med|mean|avg|average|min|best|max|worst|std|stdev|stddev|sd|sem|se|dev|deviation|var|"
    r"err|error|ci|cv|iqr|mad|low|high|lower|upper|[pq]\d+"
)
_REPETITION = {"run", "rep", "repeat", "repetition", "replicate", "trial", "round", "seed"}
_COUNTER = {"sample", "iter", "iteration", "index", "idx", "id", "row", "no", "unnamed"}
_TIME = {"time", "times", "latency", "duration", "elapsed", "runtime", "wall", "walltime"}
_TIME |= {"timing", "timings", "latencies", "durations", "runtimes"}
_RATE_WORDS = {"bandwidth", "bw", "throughput", "rate", "gbps", "mbps", "algbw", "busbw"}
_SIZE = _words("size sizes n x bytes nbytes elements length len batch numel")
_CASE = _words("case command name benchmark test kernel op operation function series")
_SETTING = re.compile(
    r"n?(thread|gpu|rank|worker|node|proc|core|head|layer|channel|stream)s?|dim|k"
)
_NOTE = _words("timestamp date datetime note notes comment comments remark remarks")
_DERIVED = _words(
    "faster slower fastest slowest winner relative vs versus improvement efficiency normalized "
    "normalised speedup slowdown"
)
_DERIVED_ALONE = {"ratio", "rel", "change", "gain", "diff", "delta", "saved", "share", "overhead"}
_OUTCOME = _words(
    "mem memory rss peak alloc allocs kb mb gb kib mib gib count calls instances samples loops "
    "iters iterations rounds runs ops cycles instructions misses faults checksum hash result "
    "output pid loss accuracy acc score temp temperature power util utilization noise flops tps "
    "qps fps"
)
_VERSION = {"version", "ver", "release", "py", "python", "driver"}

MARKS = (".", ",")
DIGITS_ALIKE = bytes.maketrans(b"023456789", b"1" * 9)
# Where the digits themselves matter: 2^8 is a number, and 3^8 is none.
BY_VALUE = re.compile(r"\^|\*\*\d|<<")

_CELL = re.compile(
    r"([-+]?[.,]?[0-9](?:[0-9.,]|[ '_](?=[0-9]{3})){0,60})(e[-+]?[0-9]{1,3})?"
    r" ?([^\W\d][\w/]{0,11})?"
    r"(?: ?(?:±|\+/-) ?[0-9.,]+ ?\w{0,2})?",
    re.IGNORECASE,
)
_POWER = re.compile(
    r"(?:([0-9]{1,9}(?:\.[0-9]{1,9})?) ?[x×*·] ?)?(2|10) ?(?:\^|\*\*) ?\{?([0-9]{1,2})\}?"
)
_RAISED = re.compile("[⁰¹²³⁴-⁹]+")
_TWO_FORMS = re.compile(r"([^=()]{1,30}?) ?(?:= ?([^=()]{1,30})|\(([^=()]{1,30})\))")
_PART = r"(?:([0-9]{1,9}(?:[.,][0-9]{1,9})?) ?(?:%s),? ?)?"
_DURATION = re.compile(
    _PART % "d|days?"
    + _PART % "h|hrs?|hours?"
    + _PART % "m|mins?|minutes?"
    + _PART % "s|secs?|seconds?"
)
_CLOCK = re.compile(r"(?:([0-9]{1,4}):)?([0-9]{1,4}):([0-5][0-9])([.,][0-9]{1,9})?")
# The suffixes given to times that are written as on a clock. 1:30 is read as 1.5, of a unit that
# must be stated elsewhere: it may be minutes or hours.
CLOCK, SHORT_CLOCK = "h:mm:ss", "x:yy"
_SIZE_SUFFIX = re.compile(r"(?:([kmgt])i?)?(b|bytes?)?", re.IGNORECASE)
_TYPOGRAPHY = str.maketrans({"\u202f": " ", "\u2009": " ", "−": "-", "’": "'"})
# With each decimal mark: plain digits, or groups of three (of two before the last, in India).
_FORMS = {
    mark: re.compile(
        rf"[-+]?(?:[0-9]*|[1-9][0-9]{{0,2}}(?:[{other} '_][0-9]{{2,3}})*[{other} '_][0-9]{{3}})"
        rf"(?:[{mark}][0-9]*)?"
    )
    for mark, other in (MARKS, MARKS[::-1])
}


class Unit(NamedTuple):
    text: str
    scale: float  # seconds in one of it; for a rate, work per second in one of it
    work: str | None = None  # what a rate counts


@lru_cache(maxsize=1024)
def parse_unit(text: str) -> Unit | None:
    word = text.strip("()[] ").casefold().removeprefix("in ").replace(" per ", "/")
    if scale := _SECONDS.get(re.sub(r"/(op|iter|call|it)$", "", word)):
        return Unit(text, scale)
    # "Gb/s" should mean bits and often means bytes.
    if not (rate := _RATE.fullmatch(word)) or re.search(r"[KMGT]b/", text):
        return None
    prefix, binary, noun, flops_prefix, other = rate.groups()
    if other:
        return Unit(text, 1.0, "item" if other == "1" else other.removesuffix("s"))
    scale = float(1024 if binary else 1000) ** " kmgtp".index(prefix or flops_prefix or " ")
    if noun and noun.startswith("b"):
        return Unit(text, scale / 8 if noun.startswith("bit") else scale, "B")
    return Unit(text, scale, "FLOP")


class ColumnTitle:
    def __init__(self, text: str, minutes: bool = True) -> None:
        """Without `minutes`, "(min)" is the minimum."""
        self.text = text
        self.name, self.unit = _split_unit(text[:_LONGEST])
        if self.unit and self.unit.text.lower() == "min":
            name = f"{self.name} min"
            if not minutes or _split_unit(name)[1]:
                self.name, self.unit = _split_unit(name)
        self._words = [word.casefold() for word in _WORD.findall(self.name)]

    @cached_property
    def statistic(self) -> str:
        return self._split_statistic()[0]

    @cached_property
    def subject(self) -> tuple[str, ...]:
        """What is measured: the same for "time_mean", "time_std" and "time_run2"."""
        words = self._split_statistic()[1]
        return tuple(word for word in words[: -2 if self.is_repeat else None] if word not in _TIME)

    @property
    def is_repeat(self) -> bool:
        """One of several columns such as "run1", "run2"."""
        words = self._words
        return len(words) > 1 and words[-1].isdigit() and words[-2] in _REPETITION

    @property
    def means_time(self) -> bool:
        timed = not _TIME.isdisjoint(self._words) and "steps" not in self._words
        return (timed or self._words in (["t"], ["real"])) and not self.is_derived

    @property
    def is_derived(self) -> bool:
        """Worked out from the times, as a speed-up or a share is."""
        words = set(self._words)
        share = "%" in self.text and not words.isdisjoint(_TIME | {"total", "of"})
        joined = re.search(r"(speed|slow)[ _-]?(up|down)", self.text, re.IGNORECASE)
        alone = bool(words & _DERIVED_ALONE) and words <= _DERIVED_ALONE | _TIME | {"x", "pct"}
        return bool(share or alone or ((joined or words & _DERIVED) and not self.unit))

    @property
    def means_outcome(self) -> bool:
        """Something else that a run yields, such as its memory or its count of iterations."""
        return not _OUTCOME.isdisjoint(self._words) or bool(self.statistic) or self.means_rate

    @property
    def means_version(self) -> bool:
        return not _VERSION.isdisjoint(self._words) and not self.unit and not self.means_time

    @property
    def is_note(self) -> bool:
        return not _NOTE.isdisjoint(self._words)

    def has_word(self, *words: str) -> bool:
        return not set(words).isdisjoint(self._words)

    @property
    def looks_like_a_header(self) -> bool:
        """It reads as a column's name, and hardly as a cell of a row."""
        return bool(self.unit) or self.means_time or self.means_size or self.is_derived

    @property
    def means_rate(self) -> bool:
        return not _RATE_WORDS.isdisjoint(self._words)

    @property
    def means_size(self) -> bool:
        return not _SIZE.isdisjoint(self._words) and not (self.means_time or self.is_derived)

    @property
    def is_plainly_size(self) -> bool:
        return self.means_size and len(self._words) == 1 and self._words != ["batch"]

    @property
    def means_setting(self) -> bool:
        return self.means_size or any(map(_SETTING.fullmatch, self._words))

    @property
    def means_unit(self) -> bool:
        return not {"unit", "units"}.isdisjoint(self._words)

    @property
    def means_case(self) -> bool:
        return bool(self._words) and _CASE.issuperset(self._words)

    @property
    def means_repetition(self) -> bool:
        words = set(self._words)
        return bool(words & _REPETITION) and words <= _REPETITION | _COUNTER | {"number", "num"}

    @property
    def is_bookkeeping(self) -> bool:
        """A row number, a date or a note: it tells rows apart, but is no part of what was run."""
        words = {word for word in self._words if not word.isdigit()}
        unnamed = re.fullmatch(r"#\d*", self.text) is not None
        return unnamed or bool(words & _NOTE) or (bool(words) and words <= _COUNTER)

    def _split_statistic(self) -> tuple[str, list[str]]:
        words = re.sub(r"\b([pq]) (\d+)\b", r"\1\2", " ".join(self._words)).split()
        found = [word for word in words if _STATISTIC.fullmatch(word)]
        if words[:2] == ["y", "value"] and words[2:]:  # Triton's quantiles: y_value_50
            found = words[2:]
        return " ".join(found), [word for word in words if word not in found]


def _split_unit(text: str) -> tuple[str, Unit | None]:
    for bracket in _BRACKETS.finditer(text):
        timed = not _TIME.isdisjoint(re.findall(r"[a-z]+", text.lower()))
        short = _SHORT_UNITS.get(bracket[1])
        unit = parse_unit(short if short and timed else bracket[1].removeprefix("time "))
        if unit and (timed or bracket[1] != "H"):  # "(H)" is more often a height
            return (text[: bracket.start()] + text[bracket.end() :]).strip(), unit
    spelled = re.sub(r"(?<=[a-z]{2})(?=[NUM]s$)", " ", text)  # timeMs
    spelled = re.sub(r"[_ ]per[_ ]|(?<=[kmgt]b)_(?=s$)", "/", spelled, flags=re.IGNORECASE)
    for word in reversed(list(re.finditer(r"[^\s_,.:-]+", spelled))):
        before, after = spelled[: word.start()], spelled[word.end() :]
        left, slash, right = word[0].partition("/")
        if slash and left.casefold() in _TIME | {"t"}:  # time/ms
            unit, before = parse_unit(right), before + left
        else:
            unit = parse_unit(word[0])
        # A lone "S" is a sequence length, "s_max" is no time, and "flops" alone is a count.
        vague = (word[0].lower() == "s" and (after or not before)) or word[0].lower() == "flops"
        if word[0].lower() in _VAGUE and not re.search(r"(?i)[\s_]in[\s_]$", before):
            timed = not _TIME.isdisjoint(re.findall(r"[a-z]+", before.lower()))
            vague = bool(after) or not timed or word[0].lower() == "min"
        if unit and not vague:
            name = re.sub(r"(?i)[\s_]in[\s_]$", "", before).rstrip(" _,.:-/") + after
            return name.strip(" _,.:-"), unit
    return text, None


class WrittenAmount(NamedTuple):
    by_mark: dict[str, float]  # its value under each decimal mark that can read it
    suffix: str  # a unit of time, a rate, or a multiple such as K

    @property
    def is_ambiguous(self) -> bool:
        return len(set(self.by_mark.values())) > 1

    @property
    def multiple(self) -> int | None:
        """As a size. K, M and G are powers of 1024 here, as on the command line."""
        match = _SIZE_SUFFIX.fullmatch(self.suffix)
        return 1 << 10 * " kmgt".index((match[1] or " ").lower()) if match else None


@lru_cache(maxsize=1 << 16)
def parse_amount(cell: str) -> WrittenAmount | None:
    text = cell.translate(_TYPOGRAPHY)
    if not text.replace(".", "").isdecimal() and (power := _power(text)):
        return power
    if not (match := _CELL.fullmatch(text)):
        return _duration(text) or _in_two_forms(text)
    digits, exponent, suffix = match.groups(default="")
    by_mark = {
        mark: float(re.sub(rf"[^-0-9{mark}]", "", digits).replace(",", ".") + exponent)
        for mark, form in _FORMS.items()
        if form.fullmatch(digits)
    }
    if exponent and len(by_mark) > 1:  # nobody groups thousands before an exponent
        by_mark = {mark: value for mark, value in by_mark.items() if mark in digits} or by_mark
    found = WrittenAmount(by_mark, suffix)
    return found if by_mark and (found.multiple or parse_unit(suffix)) else _duration(text)


def _exact(value: float, suffix: str = "") -> WrittenAmount:
    return WrittenAmount(dict.fromkeys(MARKS, value), suffix)


def _power(text: str) -> WrittenAmount | None:
    text = _RAISED.sub(lambda raised: "^" + unicodedata.normalize("NFKC", raised[0]), text)
    power = _POWER.fullmatch(re.sub(r"^1 ?<< ?", "2^", text))
    return _exact(float(power[1] or 1) * float(power[2]) ** int(power[3])) if power else None


def _duration(text: str) -> WrittenAmount | None:
    """The shell's 1m40.200s, 1 h 5 min, or a clock's 0:01:40."""
    if clock := _CLOCK.fullmatch(text):
        hours, minutes, seconds, fraction = clock.groups(default="")
        if not hours and not fraction:
            return _exact(int(minutes) + int(seconds) / 60, SHORT_CLOCK)
        whole = 3600 * int(hours or 0) + 60 * int(minutes)
        return _exact(whole + float(seconds + fraction.replace(",", ".")), CLOCK)
    parts = match.groups() if (match := _DURATION.fullmatch(text)) else ()
    if sum(map(bool, parts)) < 2:
        return None
    scaled = zip(parts, (86400, 3600, 60, 1), strict=True)
    return _exact(sum(float(part.replace(",", ".")) * scale for part, scale in scaled if part), "s")


def _in_two_forms(text: str) -> WrittenAmount | None:
    """2^20 = 1048576, 4096 (4K), or a time with a remark on it, such as 3.5 (2.0x)."""
    if not (forms := _TWO_FORMS.fullmatch(text)) or not (first := parse_amount(forms[1])):
        return None
    second = parse_amount(forms[2] or forms[3])
    if forms[2]:
        return second and (first if _POWER.fullmatch(forms[1]) else second)
    return first if second or re.search(r"[x×%±]", forms[3]) else None


def is_number(cell: str) -> bool:
    return parse_amount(cell) is not None


def first_alike(cells: list[str]) -> list[int]:
    """For each cell, the first that is written in the same way. Those are read alike, so a long
    column needs only a few of its cells parsed."""
    text = "\n".join(["", *cells])
    shapes: Sequence[object] = cells
    if not any(sign in text for sign in "^*<") or not BY_VALUE.search(text):
        marked = text.encode().replace(b"\n0", b"\n\0")  # 0,125 has a decimal comma; 1,125 may not
        shapes = marked.translate(DIGITS_ALIKE).split(b"\n")[1:]
    first: dict[object, int] = {}
    return list(map(first.setdefault, shapes, range(len(cells))))


def evident_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark, if some cells can be read with only one and they agree."""
    found = filter(None, map(parse_amount, cells))
    marks = {mark for each in found if len(each.by_mark) == 1 for mark in each.by_mark}
    return marks.pop() if len(marks) == 1 else None
