"""A file's content as text, and as JSON where it is that."""

import contextlib
import json
import re
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import charset_normalizer
import msgspec

from ..errors import InputError
from .reading import Section, title_lines

T = TypeVar("T")

# What tools, PowerShell and Excel write, and Latin-1 for a log with stray bytes. The list is short
# because a lone µ is often the only evidence, and many other encodings would fit it too.
_ENCODINGS = ["utf_8", "cp1252", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "latin_1"]
_COLOUR = re.compile(r"\x1b\[[0-9;]{0,20}[mK]")
# JSON may follow a few lines: what its tool wrote to standard error, or a Markdown fence.
_OPENING = r'\{\s*+(?:"[^"\n]*+"\s*+:|\})|\[\s*+\{\s*+"'
_JSON_START = re.compile(rf'\s*+(?=\{{\s*+"|{_OPENING})')
_NEXT_JSON = re.compile(rf"^[ \t]*+(?={_OPENING})", re.MULTILINE)
# A key outside any document shows that a stray bracket has ended the last one early.
_MORE_FIELDS = re.compile(r'"[^"\n]{1,99}" *:')
_TOOLS_JSON = re.compile(r'\{\s*"(context|results|meta|machine_info)"')
_TIMED_KEY = re.compile(
    r'(?i)(time|latency|elapsed|duration|mean|median|avg|[_(][mun]?s)[^"\n]{0,20}" *:'
)
_RECORDS_TRIED = 40  # of JSON lines, when a format is recognised by a key
_JSON_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[][{}]')
# Google Benchmark before 1.5 prints these as C does.
_NOT_FINITE = re.compile(r'(": *)-?(?:nan|inf)\b')
_SURROGATE = re.compile(r"(\\\\)|\\ud[89a-f][0-9a-f]{2}", re.IGNORECASE)


class Document(NamedTuple):
    value: Any
    section: Section  # its line, and the other text above it


@dataclass(frozen=True)
class Source:
    text: str  # with "\n" between lines
    documents: tuple[Document, ...] = ()  # of JSON
    cut_at: int | None = None  # the line at which the JSON broke off; what came before is kept

    @property
    def json(self) -> dict[str, Any] | None:
        """The only document, if it is an object."""
        only = self.documents[0].value if len(self.documents) == 1 else None
        return only if isinstance(only, dict) else None

    def split(self) -> list["Source"]:
        """A source for each document that holds a whole run. JSON lines stay together."""
        values = [each.value for each in self.documents]
        if not any(isinstance(each, dict) and _holds_records(each) for each in values):
            return [self]
        return [Source("", (each,)) for each in self.documents]

    def has_key(self, key: str) -> bool:
        """Whether a first record has it, in a list of records or in JSON lines."""
        values = (each.value for each in self.documents[:_RECORDS_TRIED])
        records = (each[0] if isinstance(each, list) and each else each for each in values)
        return any(isinstance(each, dict) and key in each for each in records)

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
    start = _JSON_START.match(text) or _NEXT_JSON.search(text)
    if not start:
        return Source(text)
    try:
        found, others = _documents(text, start.end())
    except InputError:
        if _JSON_START.match(text) or _TOOLS_JSON.match(text, start.end()):
            raise
        return Source(text)
    # A log may quote some JSON, such as its settings, and still be a log.
    values = [each.value for each in found.documents]
    listed = (isinstance(each, list) or _holds_records(each) for each in values)
    many = len(values) > max(1, others / 4)
    return (
        found if others < 2 or ((many or any(listed)) and _TIMED_KEY.search(text)) else Source(text)
    )


def _count_numeric(lines: list[str]) -> int:
    return sum(bool(re.search(r"\d", line)) for line in lines)


def _holds_records(document: dict[str, Any]) -> bool:
    if list not in map(type, document.values()):
        return False
    items = (each[0] for each in document.values() if isinstance(each, list) and each)
    return any(isinstance(item, dict) for item in items)


def _documents(text: str, at: int) -> tuple[Source, int]:
    """Every document from `at` on, and how many of the lines outside them hold numbers."""
    # Half of a surrogate pair is valid JSON, but can be neither printed nor saved.
    rest = _NOT_FINITE.sub(r"\1NaN", text[at:])
    text = text[:at] + (_SURROGATE.sub(lambda m: m[1] or "?", rest) if "\\" in rest else rest)
    decoder = json.JSONDecoder(strict=False)
    documents: list[Document] = []
    line, start, end, others = 1, 0, 0, 0
    while True:
        line, start = line + text.count("\n", start, at), at
        above = text[end:at].split("\n") if at > end + 1 or not end else []
        titles = title_lines(above) if above else ()
        others += _count_numeric(above) if above else 0
        try:
            value, end = decoder.raw_decode(text, at)
        except json.JSONDecodeError as error:
            with contextlib.suppress(ValueError):
                value = decoder.decode(_whole_part(text[at : error.pos]))
                documents.append(Document(value, Section(line, titles)))
            if documents:
                return Source("", tuple(documents), error.lineno), others
            raise InputError(f"its JSON is cut short or damaged at line {error.lineno}") from None
        except ValueError:
            raise InputError("its JSON holds a number of thousands of digits") from None
        documents.append(Document(value, Section(line, titles)))
        if text.startswith('\n{"', end):  # JSON lines, which may be very many
            at = end + 1
            continue
        following = _JSON_START.match(text, end) or _NEXT_JSON.search(text, end)
        if _MORE_FIELDS.search(text[end : following.end() if following else None]):
            return Source("", tuple(documents), text.count("\n", 0, end) + 1), others
        if not following:
            return Source("", tuple(documents)), others + _count_numeric(text[end:].split("\n"))
        at = following.end()


def _decode(data: bytes) -> str:
    decoded = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, threshold=1.0).best()
    if decoded is None:
        raise InputError("it is a binary file, or text in an encoding that costtui does not read")
    text = str(decoded).replace("\ufeff", "").replace("\0", "").replace("\xa0", " ").rstrip("\x1a")
    return _COLOUR.sub("", re.sub(r"\r\r*\n?", "\n", text))


def _whole_part(start: str) -> str:
    """A broken document up to the last whole item of a top-level list, closed again."""
    open_brackets, end, closing = "", 0, ""
    for token in _JSON_TOKEN.finditer(start):
        if token[0] in "[{":
            open_brackets += token[0]
        elif token[0] in "]}":
            open_brackets = open_brackets[:-1]
            if open_brackets in ("{[", "["):
                end, closing = token.end(), "]" if open_brackets == "[" else "]}"
    return start[:end] + closing
