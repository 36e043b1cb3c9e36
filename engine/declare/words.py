"""The values of one setting, typed as words: which of them are numbers, and which are names."""

import re
from collections.abc import Iterable, Mapping

from ..errors import InputError
from .axes import Value, is_number, typed

_SCALED = re.compile(r"[\d_.]+\s*[kmgt]i?b?", re.IGNORECASE)
_EXPONENT = re.compile(r"-?[\d_.]+e[+-]?\d+", re.IGNORECASE)
_ENDS_IN_B = re.compile(r"[\d_.]+\s*b", re.IGNORECASE)
_DOTTED = re.compile(r"[1-9]\d?\.(0|[1-9]\d?)")


def split(text: str) -> list[str]:
    return list(dict.fromkeys(word.strip() for word in text.split(",")))


def is_range(text: str) -> bool:
    return re.fullmatch(r"\.?\d[^,/]*\.\.[^,/]*", text.strip()) is not None


def read_words(words: Iterable[str]) -> dict[str, Value]:
    """Each word's value. `7b` is a model's name, unless it stands beside a size such as `4KB`."""
    words = list(words)
    in_bytes = any(_SCALED.fullmatch(word) and word[-1] in "bB" for word in words)
    if not in_bytes and any(map(_ENDS_IN_B.fullmatch, words)):
        return {word: word for word in words}
    return {word: typed(word) for word in words}


def read_settings(settings: Mapping[str, Iterable[str]]) -> dict[str, dict[str, Value]]:
    """A program's settings, by name and word. Each holds numbers only, or the words themselves."""
    read = {name: read_words(words) for name, words in settings.items()}
    numeric = {name for name, values in read.items() if all(map(is_number, values.values()))}
    dotted = {name for name in numeric if _may_be_versions(list(read[name]))}
    swept = any(
        any(map(is_range, values)) or (name in numeric - dotted and len(values) > 1)
        for name, values in read.items()
    )
    for name, values in read.items():
        words = list(values)
        # 3.10 beside 3.11 is a version. 1.10 beside 1.20 is a number with two decimals.
        zeros = [word for word in words if re.search(r"\.\d0$", word)]
        spelling_counts = bool(zeros) and (len(words) == 1 or zeros != words)
        unscaled = [values[word] for word in words if not _is_expanded(word)]
        if (
            name not in numeric
            or (name in dotted and (swept or spelling_counts))
            or len(set(unscaled)) < len(unscaled)
        ):
            read[name] = {word: word for word in words}
    return read


def spelled(value: Value, values: Mapping[str, Value]) -> str:
    """What a program is given for a value: the word that was typed, unless that is 4K or 1e6."""
    word = next((word for word, own in values.items() if own == value), str(value))
    return str(value) if _is_expanded(word) or _ENDS_IN_B.fullmatch(word) else word


def check_sizes(name: str, values: Mapping[str, Value], names_too: bool) -> None:
    """Refuses a word among sizes. With `names_too`, only a mistyped size, as 4Q beside 1K is."""
    others = [word for word in values if not is_number(typed(word))]
    if names_too:
        others = [word for word in others if word[:1].isdigit() and any(map(_is_expanded, values))]
    if others and any(is_number(value) for value in read_words(values).values()):
        raise InputError(f"--set {name}: {others[0]!r} is not a size, as the other values are")


def _is_expanded(word: str) -> bool:
    return bool(_SCALED.fullmatch(word.removeprefix("-")) or _EXPONENT.fullmatch(word))


def _may_be_versions(words: list[str]) -> bool:
    """3.9, 3.10 and 3.11, say. Nobody would sweep sizes that span less than a doubling."""
    return all(map(_DOTTED.fullmatch, words)) and max(map(float, words)) < 2 * min(
        map(float, words)
    )
