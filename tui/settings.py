"""Reads `AXIS=VALUES`, for the commands and the picker."""

from collections.abc import Iterable

from ..engine.errors import InputError


def read_settings(words: Iterable[str], where: str = "--set") -> dict[str, str]:
    settings: dict[str, str] = {}
    for word in words:
        axis, equals, values = word.partition("=")
        if not ((axis := axis.strip()) and equals):
            raise InputError(f"{where}: write AXIS=VALUES, as in n=1K,4K or n=1K..1M, not {word!r}")
        if axis in settings:
            raise InputError(f"{where}: {axis} is given twice: list its values with commas")
        settings[axis] = values
    return settings
