"""Units of work as English nouns: a cost is per token, and a rate is in tokens a second."""

import re

# A size is often named after its container, or after a count of the thing.
_THINGS = {"B": "byte", "batch": "sample", "batch_size": "sample", "bs": "sample"}
_COUNT_OF = re.compile(r"(?:n|num)_([a-z]{3,}s)")
_WORD = re.compile(r"[a-z]{3,}")
_NOT_PLURAL = ("ss", "us", "is", "as", "series")
_HISSES = ("ss", "x", "sh", "tch", "nch")  # these take -es
# Names of a measure, such as `size` or `seq`, have no plural that would mean a count.
_MEASURES = ("size", "len", "length", "width", "height", "depth", "dim", "seq", "hidden", "work")


def singular(unit: str) -> str:
    """Anything but a plain lower-case word stays as the user wrote it."""
    if unit in _THINGS:
        return _THINGS[unit]
    word = count_of[1] if (count_of := _COUNT_OF.fullmatch(unit)) else unit
    if not _WORD.fullmatch(word[:-1]) or not word.endswith("s") or word.endswith(_NOT_PLURAL):
        return unit
    if word.endswith("ies"):
        return word[:-3] + "y"
    return word[:-2] if word.endswith("es") and word[:-2].endswith(_HISSES) else word[:-1]


def plural(unit: str) -> str:
    word = singular(unit)
    if not _WORD.fullmatch(word) or word in _MEASURES or word.endswith(_NOT_PLURAL[1:]):
        return unit
    if re.search("[^aeiou]y$", word):
        return word[:-1] + "ies"
    return word + ("es" if word.endswith(_HISSES) else "s")


def counted(count: int, noun: str) -> str:
    """For a noun of our own, whose plural takes an s."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
