"""A file's content as text, and as JSON where it is that."""

import codecs
import json
import re
from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec

from ..errors import InputError
from ..unpack import check_nesting

T = TypeVar("T")

_MARKS = (  # UTF-32's little-endian mark starts with UTF-16's
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_CONTROL = re.compile("[\0-\x07\x0e-\x1a]")
_STRAY_CONTROLS = 3  # in the first kilobyte of a text; random bytes have about eighty
_COLOUR = re.compile(r"\x1b\[[0-9;]{0,20}[mK]")
# JSON may follow a few lines: what its tool wrote to standard error, or a Markdown fence.
_JSON_START = re.compile(
    r'\s*+(?=\{\s*["}])|(?:.{0,300}\n){1,40}?(?=\{\s*"(?:context|results|meta|machine_info)")'
)
_JSON_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[][{}]')
# Google Benchmark before 1.5 prints these as C does.
_NOT_FINITE = re.compile(r'(": *)-?(?:nan|inf)\b')
_SURROGATE = re.compile(r"(\\\\)|\\ud[89a-f][0-9a-f]{2}", re.IGNORECASE)


@dataclass(frozen=True)
class Source:
    text: str  # with "\n" between lines
    json: dict[str, Any] | None = None
    cut_at: int | None = None  # the line at which the JSON broke off; what came before is kept

    def first(self, key: str) -> dict[str, Any]:
        """The first object in a top-level list, which is what tells JSON formats apart."""
        items = (self.json or {}).get(key)
        return items[0] if isinstance(items, list) and items and isinstance(items[0], dict) else {}

    def convert(self, kind: type[T]) -> T:
        try:
            return msgspec.convert(self.json, kind, strict=False)
        except (msgspec.ValidationError, OverflowError) as error:
            raise InputError(f"its JSON is not as its tool writes it: {error}") from None


def load(data: bytes) -> Source:
    text = _decode(data)
    if not (start := _JSON_START.match(text)):
        return Source(text)
    text = "\n" * start[0].count("\n") + text[start.end() :]  # lines keep their numbers
    check_nesting(text.encode())
    # Half of a surrogate pair is valid JSON, but can be neither printed nor saved.
    text = _SURROGATE.sub(lambda match: match[1] or "?", _NOT_FINITE.sub(r"\1NaN", text))
    decoder = json.JSONDecoder(strict=False)
    try:
        document, end = decoder.raw_decode(text, text.index("{"))
    except json.JSONDecodeError as error:
        try:
            return Source(text, decoder.decode(_whole_part(text[: error.pos])), error.lineno)
        except ValueError:
            raise InputError(f"its JSON is cut short or damaged at line {error.lineno}") from None
    except ValueError:
        raise InputError("its JSON holds a number of thousands of digits") from None
    # A bracket too many ends the document early.
    return Source(text, document, text.count("\n", 0, end) + 1 if '"' in text[end:] else None)


def _decode(data: bytes) -> str:
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), None)
    if encoding is None and b"\0" in data[:2]:
        encoding = "utf-16-le" if data[0] else "utf-16-be"
    text = data.decode(encoding or "utf-8", errors="replace")
    if not encoding and "\ufffd" in text and text.replace("\ufffd", "").isascii():
        text = data.decode("cp1252", errors="replace")  # Excel's "CSV" on Windows
    if len(_CONTROL.findall(text[:1024])) > _STRAY_CONTROLS:
        raise InputError("it is a binary file of a kind that costtui does not read")
    text = text.replace("\ufeff", "").replace("\0", "").replace("\xa0", " ").rstrip("\x1a")
    return _COLOUR.sub("", re.sub(r"\r+\n?", "\n", text))


def _whole_part(start: str) -> str:
    """A broken document up to the last whole item of a top-level list, closed again."""
    open_brackets, end = "", 0
    for token in _JSON_TOKEN.finditer(start):
        if token[0] in "[{":
            open_brackets += token[0]
        elif token[0] in "]}":
            open_brackets = open_brackets[:-1]
            if open_brackets == "{[":
                end = token.end()
    return start[:end] + "]}"
