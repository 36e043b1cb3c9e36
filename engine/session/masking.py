"""Takes secrets out of a session's records, before they are kept."""

import contextlib
import dataclasses
import functools
import os
import shlex
from pathlib import Path
from typing import Any, TypeVar

from msgspec.structs import replace

from ..errors import InputError
from ..secrets import MASK, Secrets, is_secret
from .events import Exited, Session, SourceFile
from .spec import KnobSpec, OptionSpec, Record, Spec, StudySpec

RecordT = TypeVar("RecordT", bound=Record)

# The fields that hold the user's text. The others hold numbers, and words of ours such as "cuda",
# which must survive a password that happens to be the same.
_TEXT = frozenset(
    {"text", "message", "detail", "output", "reason", "doing", "problem", "no_steps", "target"}
    | {"source", "failure", "patch"}
)
_BY_NAME = frozenset({"env", "settings", "params", "facts", "figures"})
_OF_SETTINGS = frozenset({"argv", "value", "reference", "values", "cross"})
_NESTED = frozenset(
    {"options", "program", "ab", "study", "knobs", "budgets", "derived", "ratios", "plans"}
    | {"inner", "moments", "holder", "dissection", "agreement", "stacks"}
)


def known_secrets(spec: Spec) -> Secrets:
    """Those of the environment, and of the Python files that a command names."""
    secrets = Secrets()
    secrets.mask_variables(os.environ)
    for word in spec.program.argv if spec.program else ():
        with contextlib.suppress(OSError, ValueError):
            if word.endswith(".py") and (file := Path(spec.folder or ".", word)).is_file():
                secrets.mask(file.read_text(errors="replace"), source=True)
    return secrets


def repeatable(spec: Spec) -> Spec:
    """That of a saved session, unless running it again would pass on a mask for a secret."""
    given = (spec.program, spec.options.settings, spec.ab)
    if MASK in repr(given):
        raise InputError("the session does not keep the secret that it was given: start a new run")
    return spec


def without_secrets(session: Session) -> Session:
    """One that an earlier release saved has them, and they must not reach an export."""
    secrets = Secrets()
    spec = masked(session.spec, secrets)
    return Session(spec, [masked(event, secrets) for event in session.events])


def masked(record: RecordT, secrets: Secrets) -> RecordT:
    fields = [field for field in _fields(type(record)) if getattr(record, field)]
    if not fields:
        return record
    changes = {field: _field(record, field, secrets) for field in fields}
    if isinstance(record, Spec) and record.program and changes["program"] != record.program:
        changes["target"] = shlex.join(changes["program"].argv)
    return replace(record, **changes)


@functools.cache
def _fields(kind: type[Record]) -> list[str]:
    """The text comes last, since the other fields may name secrets that appear in it."""
    groups = (
        _BY_NAME | _OF_SETTINGS,
        _NESTED | ({"series", "name"} if kind is StudySpec else set()),
        _TEXT,
    )
    return [field for group in groups for field in kind.__struct_fields__ if field in group]


def _field(record: Record, field: str, secrets: Secrets) -> Any:
    value = getattr(record, field)
    match record, field:
        case (SourceFile(), "text") | (_, "source" | "patch"):
            return secrets.mask(value, source=True)
        case _, "argv":
            return secrets.mask_arguments(value)
        case _, "holder":
            return dataclasses.replace(value, source=secrets.mask(value.source, source=True))
        case Exited(), "failure":
            return value[0], secrets.mask(value[1])
        case (OptionSpec(name=name), "value") | (KnobSpec(name=name), "reference"):
            return _named(name, value, secrets)
        case KnobSpec(name=name), "values" | "cross":
            return tuple(_named(name, each, secrets) for each in value)
        case StudySpec(), "name":  # a program's is its command line
            return secrets.mask(value)
    if field in _TEXT:
        return secrets.mask(value)
    if isinstance(value, dict):
        return {name: _named(name, each, secrets) for name, each in value.items()}
    if isinstance(value, tuple):
        return tuple(masked(each, secrets) if isinstance(each, Record) else each for each in value)
    return masked(value, secrets) if isinstance(value, Record) else value


def _named(name: str, value: Any, secrets: Secrets) -> Any:
    """A number stays, unless it is a whole one that serves as a password."""
    hidden = isinstance(value, str) or (type(value) is int and is_secret(name, str(value)))
    return secrets.mask_named(name, str(value)) if hidden else value
