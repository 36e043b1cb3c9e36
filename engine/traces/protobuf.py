"""Protocol buffers, read by their fields' numbers, without a schema compiler."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

_VARINT, _FIXED64, _BYTES, _FIXED32 = 0, 1, 2, 5


class Message:
    """A protocol buffer's fields by number. Raises ValueError for bytes that are not one."""

    __slots__ = ("_numbers", "_parts")

    def __init__(self, data: memoryview) -> None:
        self._numbers: dict[int, int] = {}
        self._parts: dict[int, list[memoryview]] = {}
        at, end = 0, len(data)
        while at < end:
            # A trace has millions of fields, whose keys and lengths are nearly all of one byte.
            key, at = (data[at], at + 1) if data[at] < 0x80 else _varint(data, at)
            wire_type = key & 7
            if wire_type == _VARINT:
                self._numbers[key >> 3], at = _varint(data, at)
            elif wire_type == _BYTES:
                short = at < end and data[at] < 0x80
                length, at = (data[at], at + 1) if short else _varint(data, at)
                self._parts.setdefault(key >> 3, []).append(data[at : at + length])
                at += length
            elif wire_type in (_FIXED64, _FIXED32):
                at += 8 if wire_type == _FIXED64 else 4
            else:
                raise ValueError(f"wire type {wire_type}")
        if at > len(data):
            raise ValueError("a field runs past the end")

    def has(self, field: int) -> bool:
        return field in self._numbers or field in self._parts

    def number(self, field: int) -> int:
        """As a signed 64-bit integer."""
        value = self._numbers.get(field, 0)
        return value - (1 << 64) if value >> 63 else value

    def numbers(self, field: int) -> list[int]:
        """Of a repeated field, which proto3 packs."""
        found = []
        for data in self._parts.get(field, ()):
            at = 0
            while at < len(data):
                value, at = _varint(data, at)
                found.append(value)
        return found

    def texts(self, field: int) -> list[str]:
        return [str(each, "utf-8", "replace") for each in self._parts.get(field, ())]

    def message(self, field: int) -> "Message":
        """Empty if it is absent."""
        return Message(self._parts[field][-1] if field in self._parts else memoryview(b""))

    def text(self, field: int) -> str:
        return str(self._parts[field][-1], "utf-8", "replace") if field in self._parts else ""

    def parts(self, field: int) -> Sequence[memoryview]:
        return self._parts.get(field, ())

    def messages(self, field: int) -> Iterator["Message"]:
        return map(Message, self._parts.get(field, ()))

    def mapping(self, field: int) -> dict[int, "Message"]:
        """A map from integers to messages."""
        entries = self.messages(field)
        return {entry.number(1): value for entry in entries for value in entry.messages(2)}


def varints(encoded: Sequence[bytes]) -> NDArray[np.int64]:
    """As signed 64-bit integers. An empty one, which stands for an absent field, is 0."""
    digits = np.array(encoded, "S10").view(np.uint8).reshape(-1, 10) & 0x7F
    shifted = digits.astype(np.uint64) << np.arange(0, 70, 7, dtype=np.uint64)
    return np.asarray(shifted.sum(axis=1)).view(np.int64)


def _varint(data: memoryview, at: int) -> tuple[int, int]:
    if at < len(data) and (byte := data[at]) < 0x80:
        return byte, at + 1
    value = 0
    for index, byte in enumerate(data[at : at + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value & (1 << 64) - 1, at + index + 1
    raise ValueError("a number does not end")
