"""What an inspection found on the user's lines. Times are seconds per call."""

from ..probe.inspectors.records import Cause, LineMethod
from .spec import Number, Record


class LineSite(Record, frozen=True, kw_only=True):
    """A line, as reached from one other."""

    file: str
    line: int
    function: str
    caller: int | None = None  # an earlier site of the same event
    backward: bool = False  # it stands for the backward work that the line gives rise to


class LineLook(Record, frozen=True, kw_only=True):
    """One visit to a size. Keys are sites, and the instrument's own cost is taken out."""

    size: Number | None
    method: LineMethod
    host: dict[int, float] = {}
    device: dict[int, float] = {}  # of the work that the line queued
    hidden: dict[int, float] = {}  # the part of `host` with work in the device's queue
    outside: float = 0.0  # on no line of the user's
    hits: dict[int, float] = {}  # the times that it ran
    launches: dict[int, float] = {}
    causes: dict[int, dict[Cause, float]] = {}
    details: dict[int, str] = {}  # of a compilation
    libraries: dict[int, str] = {}  # that compile functions of their own
    slow: tuple[int, float] | None = None  # the site that slowed a rare call, and by how much
    caveat: str | None = None
