"""The one way that a run's threads add events to its session."""

import threading
import time
from typing import TypeVar

from msgspec.structs import replace

from ..secrets import Secrets
from ..session.events import Ended, Event, Session
from ..session.masking import masked

EventT = TypeVar("EventT", bound=Event)


class Recorder:
    def __init__(self, session: Session, secrets: Secrets | None = None) -> None:
        self.session, self.secrets = session, secrets or Secrets()
        latest = session.events[-1].at if session.events else 0.0
        self._origin = time.monotonic() - max(latest, time.time() - session.spec.created)
        self._lock = threading.Lock()
        self._ended = False

    def now(self) -> float:
        return time.monotonic() - self._origin

    def record(self, event: EventT) -> EventT:
        """Mask, stamp and append. `Ended` stays last, whatever a slower thread still sends."""
        with self._lock:
            event = replace(masked(event, self.secrets), at=round(self.now(), 3))
            if not self._ended:
                self.session.events.append(event)
                self._ended = isinstance(event, Ended)
        return event
