"""Sizes that stand in names, as in sort_1000, test_sort[4K] or `./bench 10`."""

import re
from collections import defaultdict
from collections.abc import Iterable

from ..session.spec import Number, Params
from ..units import PARAMETER, parse_count
from .reading import Reading, listing, number_or_text

_SIZE = r"\d{1,19}(?:\.\d{1,9})?(?:e\d\d?)?(?:[kKMGT]i?B?|[bB])?"
_ENDING = re.compile(rf"(?<![\d.])({_SIZE})([])>]?)$")
_CORES = re.compile(r"^(Benchmark\S+/\S*\d)-\d{1,4}$")  # Go ends a name with the number of cores
_AXIS = re.compile(
    r"(?<![^\W_])([^\W\d]\w{0,30})[=:] ?$|(?<![^\W_])(n|size|len|batch|bs)[ _]?$", re.I
)
_BEFORE_ARGUMENT = tuple("[(</=")  # after these, even 1, 2 and 3 are arguments and not a numbering
_TYPE = re.compile(
    r"(float|fp|bf|int|[fiu]|sha|utf|avx|aes|arm|x86|resnet|vgg|sm|cuda|v)[ _-]?$", re.I
)
# With no separator before them, numbers must span this factor to be sizes.
_GLUED_SPAN = 10  # sort100 to sort1000 are sizes, but net18 to net152 are models
_FREE_NUMBER = re.compile(
    rf"(?:([^\W\d]\w*) ?[=:] ?|(?<![\w.])|(?<=\dx))({_SIZE})(?:(?![\w.])|(?=x\d))"
)


def sizes_in(names: Iterable[str]) -> dict[str, tuple[str, str, Number, str | None]]:
    """The rest of the name, the axis, the size and its unit, where names differ only in a size."""
    families: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for name in set(names):
        ending = _ENDING.search(_CORES.sub(r"\1", name), max(0, len(name) - 40))
        if ending:
            families[name[: ending.start()], name[ending.end(1) :]][name] = ending[1]
    found: dict[str, tuple[str, str, Number, str | None]] = {}
    for (stem, closing), words in families.items():
        unit = _unit(list(words.values()))
        sizes = {name: _size(word, unit) for name, word in words.items()}
        axis = _AXIS.search(stem)
        unclear = unit is None and any(word[-1] in "bB" for word in words.values())  # 4B, 8B
        if not unclear and _are_sizes(stem, sorted(sizes.values()), named=bool(axis)):
            rest = _without_size(stem[: axis.start()] if axis else stem, closing)
            name_of_axis = (axis[1] or axis[2]) if axis else "size"
            found |= {name: (rest, name_of_axis, size, unit) for name, size in sizes.items()}
    return found


def take_sizes(reading: Reading) -> None:
    """A benchmark with no size of its own takes one from the end of its name, or of a label."""
    _drop_repeated_sizes(reading)
    if all(each.axis for each in reading.measurements):
        return
    values: dict[tuple[str, str], set[object]] = defaultdict(set)
    for each in reading.measurements:
        for name, value in each.params.items():
            if not isinstance(value, str | bool):
                values[each.case, name].add(value)
    swept = {case for (case, _), seen in values.items() if len(seen) > 1}
    left = [each for each in reading.measurements if each.case not in swept and not each.axis]
    labels = dict.fromkeys(name for each in left for name in each.params if name != "run")
    examples: dict[str, Number] = {}
    for label in (None, *labels):
        texts = [each.case if label is None else each.params.get(label) for each in left]
        found = sizes_in(text for text in texts if isinstance(text, str))
        for each, text in zip(left, texts, strict=True):
            if isinstance(text, str) and text in found:
                rest, axis, examples[text], each.unit = found[text]
                each.params = {key: value for key, value in each.params.items() if key != label}
                if label is None:
                    each.case = rest or "time"
                elif rest:
                    each.params[label] = rest
                each.axis = axis if axis not in each.params else f"{axis} in name"
                each.params[each.axis] = examples[text]
        left = [each for each in left if not each.axis]
    if examples:
        name, size = next(iter(examples.items()))
        reading.remarks.append(f"Sizes are read from names: {listing([name])} has the size {size}.")


def numbers_in(label: str) -> tuple[str, Params]:
    """`[8, 64], k=3` as "[{}, {}], k={}" and its numbers, by their names or their places."""
    numbers: Params = {}

    def take(match: re.Match[str]) -> str:
        name = match[1] if match[1] and match[1] not in numbers else f"arg{len(numbers) + 1}"
        numbers[name] = number_or_text(match[2]) if match[2][-1] not in "bB" else match[2]
        return match[0].removesuffix(match[2]) + "{}"

    return _FREE_NUMBER.sub(take, label), numbers


def _drop_repeated_sizes(reading: Reading) -> None:
    """sort_10 at n = 10 and sort_100 at n = 100 are one series."""
    if not (found := sizes_in({each.case for each in reading.measurements})):
        return
    fits: dict[str, bool] = {}
    for each in reading.measurements:
        if each.case in found:
            rest, _, size, _ = found[each.case]
            numbers = [each.params.get(each.axis, each.size)] if each.axis else each.params.values()
            fits[rest] = fits.get(rest, True) and size in numbers
    for each in reading.measurements:
        if each.case in found and fits[rest := found[each.case][0]]:
            each.case = rest or "time"


def _unit(words: list[str]) -> str | None:
    if any(re.search("[kKMGT]i?B", word) for word in words):
        return "B"
    plain = [word[:-1] for word in words if word[-1] in "bB"]
    if plain and all(word.isdecimal() and int(word).bit_count() == 1 for word in plain):
        return "B" if max(map(int, plain)) > 64 else None
    return PARAMETER if plain else None


def _size(word: str, unit: str | None) -> Number:
    size = parse_count(word) if unit == PARAMETER else number_or_text(word)
    return 0 if isinstance(size, str) else size


def _are_sizes(stem: str, sizes: list[Number], named: bool) -> bool:
    if len(set(sizes)) < max(2, len(sizes)) or _TYPE.search(re.split(r"[\W_](?=.)", stem)[-1]):
        return False
    if named or stem.endswith(_BEFORE_ARGUMENT):
        return True
    if stem[-1:].isalpha():
        return sizes[0] > 1 and sizes[-1] >= _GLUED_SPAN * sizes[0]
    numbering = sizes[-1] < 2 * len(sizes) and sizes[-1] - sizes[0] == len(sizes) - 1
    return not numbering and sizes[-1] >= 2 * sizes[0]


def _without_size(stem: str, closing: str) -> str:
    stem = stem.rstrip(" _-/:=,")
    return stem[:-1].rstrip() if closing and stem.endswith(tuple("[(<")) else stem + closing
