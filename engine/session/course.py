"""What a session keeps of where a process is."""

from collections.abc import Iterable

from msgspec.structs import replace

from ..probe.inspectors.user_code import Line
from .spec import Record

PROCESSES = 100_000  # numbers for each node's, in a job on several


class StackGroup(Record, frozen=True, kw_only=True):
    """A stack that several ranks, or several samples, have."""

    lines: tuple[Line, ...]  # outermost first
    own: int | None = None  # the place among them of the user's innermost line
    source: str = ""  # of that line
    ranks: tuple[int, ...] = ()  # empty for a process that has none
    count: int = 1
    waits: bool = False  # for other ranks
    in_thread: bool = False  # it is not of the main thread


def folded(stacks: Iterable[StackGroup]) -> tuple[StackGroup, ...]:
    """Alike ones become one. The largest group comes first."""
    groups: dict[object, StackGroup] = {}
    for each in stacks:
        if known := groups.get(key := (each.lines, each.in_thread)):
            each = replace(known, ranks=(*known.ranks, *each.ranks), count=known.count + each.count)
        groups[key] = each
    return tuple(sorted(groups.values(), key=lambda each: -each.count))
