"""Turns the engine's values into what JSON can hold."""

import json
import math
from collections.abc import Sequence
from typing import Any

from ...engine.stats.estimate import Estimate

Json = dict[str, Any]


def dumps(data: Json) -> str:
    """Only ASCII, so that no control character reaches a terminal."""
    return json.dumps(strict(data), indent=2, allow_nan=False) + "\n"


def pick(source: object, keys: str) -> Json:
    """Keys are spelled out, so that a new field of the engine's is not published by chance."""
    return {key: getattr(source, key) for key in keys.split()}


def each(sources: Sequence[object], keys: str) -> list[Json]:
    return [pick(source, keys) for source in sources]


def strict(value: Any) -> Any:
    if isinstance(value, Estimate):
        return strict(pick(value, "value low high")) if math.isfinite(value.value) else None
    if isinstance(value, dict):
        return {key: strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [strict(item) for item in value]
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    return value.item() if hasattr(value, "item") else value  # a NumPy integer or boolean
