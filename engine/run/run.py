"""A run: the engine thread, which takes events from a source and saves the session."""

import contextlib
import threading
import time
import traceback
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from ..errors import InputError
from ..session import schema, store
from ..session.events import Ended, Printed, Session
from ..session.files import check_writable
from ..session.journal import Journal, refuse_if_running
from ..session.masking import known_secrets, masked, repeatable
from ..session.spec import Spec
from .ab.source import ABSource
from .control import Control, Halted
from .feed import Feed
from .node.nvml import Nvml
from .node.sampler import Sampler
from .node.survey import survey
from .recorder import Recorder
from .scheduler import Scheduler
from .source import EventSource, RunTools
from .study_source import StudySource, check_same_node
from .target import make_spec
from .watch.source import WatchSource

__all__ = ["Run", "make_spec", "source_of"]

FLUSH_EVERY = 0.25


def source_of(spec: Spec) -> Callable[..., EventSource]:
    """Those that bring in numpy are imported only here, since a job need not wait for it."""
    if spec.attach:
        from .attach import AttachSource

        return AttachSource
    if spec.tune:
        from .tune.source import TuneSource

        return TuneSource
    if spec.ab and spec.watch:
        from .ab.scripts import ScriptPairSource

        return ScriptPairSource
    return ABSource if spec.ab else WatchSource if spec.watch else StudySource


class Run(Feed):
    """Its methods are for other threads, and none of them waits for the engine."""

    path: Path

    def __init__(
        self,
        spec: Spec,
        output: Path | None = None,
        overwrite: bool = False,
        source: Callable[[Spec], EventSource] | None = None,
    ) -> None:
        source = source or source_of(spec)
        self._make_source, self._source = source, source(spec)
        watching = self._source if isinstance(self._source, WatchSource) else None
        self.job = watching.job if watching else None
        self.terminal = watching.starter.terminal if watching else None
        self._spec, self._secrets = spec, known_secrets(spec)
        saved = masked(spec, self._secrets)
        try:
            path = output.expanduser() if output else store.new_path(saved)
            refuse_if_running(path)
            check_writable(path, overwrite)
        except InputError:
            if output or not self.job:
                raise
            # A full home folder must not keep a job from running. Its session is rescued later.
            path = store.data_folder() / f"job-{saved.created:.6f}.json"
        if self._source.file and path.exists() and path.samefile(self._source.file):
            raise InputError(f"{path} is the study itself: choose another name for the session")
        super().__init__(Session(saved), path)
        self._overwrite = overwrite
        self._control = Control()
        self._journal: Journal | None = None
        self._worth_saving = False
        self._copies: list[Path] = []
        self._finished = threading.Event()
        self._thread = threading.Thread(target=self._main, name="engine", daemon=True)

    @classmethod
    def resume(cls, path: Path, python: str | None = None, max_time: float | None = None) -> "Run":
        """`max_time` is further time. Without it, the run has what was left of its own limit."""
        refuse_if_running(path)
        session = store.read_session(path)
        spec, options = repeatable(session.spec), session.spec.options
        if spec.reader:
            raise InputError(f"{path} holds {spec.reader} results, not a run to resume")
        if spec.attach:
            raise InputError(f"{path} is of `costtui attach`, which cannot be resumed")
        if spec.watch:
            raise InputError(
                f"{path} is of a watched script, which cannot be resumed: watch it again"
            )
        if spec.ab:
            raise InputError(f"{path} is of `costtui ab`, which cannot be resumed: run it again")
        if schema.status_of(session.events) == "complete" and max_time is None:
            raise InputError(
                f"{path} is complete: there is nothing to resume, unless you add --max-time"
            )
        if spec.folder and not Path(spec.folder).is_dir():
            raise InputError(f"cannot resume, since the run's folder {spec.folder} is gone")
        limit = options.max_time if max_time is None else session.elapsed + max_time
        options = replace(options, python=python or options.python, max_time=limit)
        run = cls(replace(spec, options=options), path, overwrite=True)
        run.session.events += session.events
        return run

    def rerun(self) -> "Run":
        return Run(replace(self._spec, created=time.time()), source=self._make_source)

    @property
    def live(self) -> bool:
        return not self._finished.is_set()

    @property
    def paused(self) -> bool:
        return self._control.paused

    def start(self) -> None:
        self._thread.start()

    def pause(self, paused: bool) -> None:
        self._control.pause(paused)

    def stop(self) -> None:
        """A job goes on: only the watching stops."""
        self._control.halt("stopped", "stopped by the user")

    def inspect(self) -> None:
        super().inspect()
        self._control.inspect.set()

    def interrupt(self) -> None:
        self._control.halt("interrupted", "interrupted by a signal")

    def wait(self, timeout: float | None = None) -> bool:
        return self._finished.wait(timeout)

    def save_as(self, path: Path, overwrite: bool = False) -> Path:
        """A copy made while the run goes on is written again, whole, when it ends."""
        ending = schema.status_of(self.session.events) != "running"
        path = super().save_as(path, overwrite)
        if not ending:
            self._copies.append(path.absolute())
        elif self.save_error:
            self.path, self.save_error = path, None
        return path

    def _main(self) -> None:
        recorder, fresh = Recorder(self.session, self._secrets), not self.session.events
        try:
            try:
                with contextlib.ExitStack() as stack:
                    ended = Ended(status="complete", reason=self._measure(recorder, stack))
            except Halted as halt:
                ended = Ended(status=halt.status, reason=halt.reason)
            except InputError as error:
                self.error = str(error)
                ended = Ended(status="stopped", reason=self.error)
            except Exception as error:  # our own bug must not cost the samples
                for line in traceback.format_exc().splitlines():
                    recorder.record(Printed(text=line))
                kept = f"; what was measured is in {self.path}" if self.session.study else ""
                self.error = f"internal error: {type(error).__name__}: {error}{kept}"
                ended = Ended(status="interrupted", reason=self.error)
            recorder.record(ended)
            self._save(keep=not (fresh and self.error and not self._worth_saving))
        finally:
            self._finished.set()

    def _measure(self, recorder: Recorder, stack: contextlib.ExitStack) -> str:
        nvml = Nvml()
        started = survey(nvml, self._source.folder)
        check_same_node(self.session, started)
        recorder.record(started)

        def keep_session() -> None:
            self._worth_saving = True
            self._open_journal(stack)

        if not self.path.exists():
            self._open_journal(stack)
        sampler = stack.enter_context(contextlib.closing(Sampler(nvml, recorder)))
        scheduler = Scheduler(recorder, self._control)
        tools = RunTools(recorder, self._control, scheduler, sampler, stack, keep_session)
        return self._source.produce(tools)

    def _open_journal(self, stack: contextlib.ExitStack) -> None:
        if self._journal:
            return
        try:
            journal = self._journal = Journal(self.path, self.session, self._overwrite)
        except InputError as error:
            if not self.job:
                raise
            self.save_error = str(error)
            return
        store.remember(self.path, self.session.spec)
        done = threading.Event()

        def keep() -> None:
            while not done.wait(FLUSH_EVERY):
                journal.flush()
                self.save_error = journal.error
                if journal.inspection_requested():
                    self._control.inspect.set()
                if journal.stop_requested():
                    self._control.halt("stopped", "stopped from another terminal")

        keeper = threading.Thread(target=keep, name="journal", daemon=True)
        keeper.start()
        stack.callback(keeper.join)
        stack.callback(done.set)

    def _save(self, keep: bool) -> None:
        if self._journal is None:
            return
        if not keep:
            self._journal.discard()
            return
        self._journal.finish()
        self.save_error = self._journal.error
        for copy in self._copies:
            try:
                self.save_as(copy, overwrite=True)
            except InputError as error:
                self.save_error = str(error)
