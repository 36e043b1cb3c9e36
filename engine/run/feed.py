"""A session as views see it, whether it is being measured, followed or read from a file."""

import threading
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ..errors import InputError
from ..session import schema
from ..session.events import Ended, Event, Session
from ..session.files import write_atomically
from ..session.journal import refuse_if_running
from ..session.spec import Limit, Number
from ..session.store import remember

if TYPE_CHECKING:
    from ..analysis.analyser import Analyser
    from ..analysis.compare.sides import ABAnalyser
    from ..analysis.report import Report
    from .watch.script import Job


class Feed:
    job: "Job | None" = None  # one that this process has started

    def __init__(self, session: Session, path: Path | None) -> None:
        self.session, self.path = session, path
        self.error: str | None = None  # why there will be no results
        self.save_error: str | None = None  # why the samples are in memory only
        self._analyser: Analyser | ABAnalyser | None = None
        self._analysing = threading.Lock()

    @property
    def live(self) -> bool:
        return False

    def report(self) -> "Report":
        # These bring in numpy, which a run can start without.
        from ..analysis.analyser import Analyser
        from ..analysis.compare.sides import ABAnalyser

        with self._analysing:
            if self._analyser is None:
                self._analyser = (ABAnalyser if self.session.spec.ab else Analyser)(self.session)
            return self._analyser.report()

    def stop(self) -> None:
        """End the run, if there is one."""

    @property
    def is_job(self) -> bool:
        spec = self.session.spec
        trial = spec.ab or spec.tune or spec.options.settings or (spec.watch and spec.watch.steps)
        return bool(spec.watch and not trial)

    def inspect(self) -> None:
        """Ask the job for a fresh inspection and its stacks. They come as events."""
        if not self.is_job:
            raise InputError(f"{self.path} is not of a job under `costtui watch`")
        if not self.live:
            raise InputError(f"the job of {self.path} is no longer watched: see `costtui report`")

    def save_as(self, path: Path, overwrite: bool = False) -> Path:
        """Write a copy of all that is known so far."""
        path = path.expanduser()
        refuse_if_running(path)
        events = self._events_until_now("saved before the run ended")
        write_atomically(path, schema.encode_document(self.session.spec, events), overwrite)
        remember(path, self.session.spec)
        return path

    def held_to(self, limits: tuple[Limit, ...], at: Number | None) -> "Feed":
        """All that is known so far, with any limits and size that matters in place of its own."""
        spec, own = self.session.spec, self.session.spec.options
        options = replace(own, limits=limits or own.limits, at=own.at if at is None else at)
        spec = replace(spec, options=options)
        return Feed(Session(spec, self._events_until_now("read before the run ended")), self.path)

    def _events_until_now(self, reason: str) -> list[Event]:
        events = self.session.events[:]
        if schema.status_of(events) == "running":
            at = events[-1].at if events else 0.0
            events.append(Ended(at=at, status="stopped", reason=reason))
        return events
