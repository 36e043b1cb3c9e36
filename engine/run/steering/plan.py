"""What a policy says to the scheduler, and the view of the session from which it decides."""

import math
from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol, TypeVar

from ...session.events import Added, Exited, Failed, Prepared, Samples, Session
from ...session.spec import Number, SeriesSpec
from ...units import format_size

Key = tuple[int, Number | None]  # a point: the index of its series, and its size
Item = TypeVar("Item")

ONLY_SIDE = ""  # of a run that does not compare versions
COMPILING = 0.5  # seconds
RECENT = 3  # visits that show a call's usual time, since one may hold nothing but a stall


@dataclass(frozen=True)
class Visit:
    series: int
    size: Number | None
    seconds: float  # to spend in timed calls; there is always at least one call
    side: str = ONLY_SIDE
    group: int = 0  # visits that are to be compared share one, and are made one after the other
    holdout: bool = False
    alone: bool = False  # with no other point's set-up alive
    # A script is run as a whole, or else is started, takes turns, and is inspected or just ended.
    act: Literal["whole", "start", "turn", "inspect", "end"] = "whole"
    steps: int | None = None  # of a turn; otherwise, the steady ones that the script makes in all
    lead: int = 0  # steps that come first, and do not count

    @property
    def key(self) -> Key:
        return self.series, self.size


@dataclass(frozen=True)
class Round:
    index: int  # recorded with its samples. Those with the same index are taken as simultaneous
    process: int
    visits: tuple[Visit, ...]
    doing: str
    fraction: float | None = None  # of the policy's work, that was done before this round
    weight: float = 0.0  # the fraction that it adds, if its runner can say how far it has come
    remaining: float | None = None  # seconds
    shuffled: bool = False  # otherwise forwards and backwards, in alternate processes
    sets_up: bool = False  # it starts its sides' processes, and skips points that are set up
    at_once: bool = False  # the sides first try to set their points up at the same time
    counted: float = math.inf  # the most seconds of it that count, unless --max-time is given
    remarks: tuple[str, ...] = ()  # about the plan, for the user


@dataclass(frozen=True)
class Stop:
    reason: str  # a phrase, such as "reached ±5%"


class Policy(Protocol):
    """It decides from the session's events. It starts no process and records nothing."""

    def next_round(self, elapsed: float, reserved: float = 0.0) -> Round | Stop:
        """`elapsed` seconds have counted towards the time limit, and the inspection passes would
        like the last `reserved` seconds of it."""


def point_name(series: SeriesSpec, size: Number | None) -> str:
    return series.case + (f" {series.axis}={format_size(size)}" if series.axis else "")


def to_and_fro(items: Sequence[Item], process: int) -> Sequence[Item]:
    """Backwards in every second process, so that steady drift falls on all items alike."""
    return items[::-1] if process % 2 else items


class History:
    """What a session holds of each point, also from before a resume."""

    def __init__(self, session: Session) -> None:
        self._events, self._read = session.events, 0
        self.prepared: dict[Key, Prepared] = {}
        self.added: set[Key] = set()  # beyond those that the study declares
        self.failed: set[Key] = set()
        self.latest: dict[Key, Samples] = {}
        self._recent: defaultdict[Key, deque[float]] = defaultdict(lambda: deque(maxlen=RECENT))
        self.visits: Counter[tuple[Key, int]] = Counter()  # by point and process
        self.exited: Exited | None = None  # the last run of a script
        self.at = 0.0  # wall time of the last event
        self.catch_up()

    def catch_up(self) -> None:
        for event in self._events[self._read :]:
            self._read, self.at = self._read + 1, event.at
            if isinstance(event, Samples):
                key = event.series, event.size
                self.latest[key] = event
                self._recent[key].append(min(event.seconds, default=0.0))
                self.visits[key, event.process] += 1
            elif isinstance(event, Prepared):
                self.prepared[event.series, event.size] = event
            elif isinstance(event, Added):
                self.added.add((event.series, event.size))
            elif isinstance(event, Failed):
                self.failed.add((event.series, event.size))
            elif isinstance(event, Exited):
                self.exited = event

    @property
    def processes(self) -> int:
        return max((process + 1 for _, process in self.visits), default=0)

    def is_program(self, key: Key) -> bool:
        return key in self.prepared and self.prepared[key].framework == "command"

    def compiles(self, key: Key) -> bool:
        """Whether its set-up is mostly a compiler's work, which another one beside it does not
        spoil. On a GPU it would, since a compiler times kernels there to choose among them."""
        one = self.prepared.get(key)
        extra = (one.first_call or 0.0) - 2 * self.call(key) if one else 0.0
        return bool(
            one and one.first and one.first.compiled and one.device == "cpu" and extra > COMPILING
        )

    def call(self, key: Key) -> float:
        """Seconds of the fastest call in the point's recent visits, or 0 if it has had none."""
        return min(self._recent[key], default=0.0)
