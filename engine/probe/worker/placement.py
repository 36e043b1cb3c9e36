"""Where a call runs, and so how to wait for it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

Wait = Callable[[Any], object]  # takes the call's result

MAX_WALK = 1000  # items looked at in each container of a result


@dataclass(frozen=True)
class Placement:
    framework: str | None = None
    device: str = "cpu"
    gpu_uuid: str | None = None
    threads: int | None = None
    wait: Wait | None = None
    seen: bool = True  # false where the framework merely has the device open


def leaves_of(value: Any, depth: int = 8, most: int | None = MAX_WALK) -> Iterator[Any]:
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple) and depth:
        for item in value[:most]:
            yield from leaves_of(item, depth - 1, most)
    elif value is not None:
        yield value
