"""The keys that pause, stop, inspect, resume and rerun what a dashboard shows."""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import partial
from typing import ClassVar

import msgspec
from textual.binding import Binding, BindingType
from textual.reactive import var

from ...engine.analysis.report import Report
from ...engine.errors import InputError
from ...engine.run.feed import Feed
from ...engine.run.run import Run
from ...engine.session.masking import repeatable
from ..document.view_state import ViewState
from .screens import StartRun, WorkingScreen


class RunControls(WorkingScreen[None], inherit_bindings=False):
    # A key's first binding that `check_action` allows is the one that acts and is listed.
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("p,space", "pause", "pause", tooltip="pause, or go on"),
        Binding("p,space", "resume", "resume", tooltip="resume the run"),
        Binding("x", "stop_watching", "stop", tooltip="stop watching: it asks about the script"),
        Binding("x", "stop", "stop", tooltip="stop, keeping the samples"),
        Binding("d", "inspect", "inspect", tooltip="inspect the job now, with its stacks"),
        Binding("r", "retry", "try again", tooltip="try again"),
        Binding("r", "rerun", "rerun", tooltip="run again, into a new file"),
        Binding("r", "restart", show=False, tooltip="run again, into a new file"),
        Binding("p,space,r", "refuse", show=False),
    ]

    state: var[ViewState] = var(None, init=False)  # type: ignore[arg-type]

    def __init__(self, feed: Feed, against: Report | None) -> None:
        super().__init__()
        self.feed = feed
        terminal = feed.terminal if isinstance(feed, Run) else None
        state = ViewState(feed.report(), against=against, path=feed.path, terminal=terminal)
        self.set_reactive(RunControls.state, state)
        self._said = ""

    def say(self, message: str, problem: bool = False) -> None:
        self._said = message

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        feed = self.feed
        live, own = feed.live, isinstance(feed, Run)
        awaited = isinstance(feed, Run) and feed.job is not None and feed.job.awaited
        ended = not (live or awaited or feed.session.spec.reader or feed.session.spec.attach)
        unfinished = self.state.report.status != "complete" and feed.path is not None
        watch = bool(feed.session.spec.watch or feed.session.spec.attach)
        return {
            "pause": live and own and not watch,
            "stop_watching": awaited,
            "stop": live,
            "inspect": live and feed.is_job,
            "resume": ended and unfinished and not (feed.error or watch or feed.session.spec.ab),
            "retry": ended and bool(feed.error),
            "rerun": ended,
            "restart": own and not watch,
        }.get(action, True)

    def action_pause(self) -> None:
        if isinstance(self.feed, Run):
            self.feed.pause(not self.feed.paused)
            self.say("Pausing after the call in progress." if self.feed.paused else "")

    async def action_stop_watching(self) -> None:
        await self.app.run_action("stop_watching")

    def action_stop(self) -> None:
        try:
            self.feed.stop()
        except InputError as error:
            self.say(str(error), problem=True)
        else:
            self.say("Stopping. The samples so far are kept.")

    def action_inspect(self) -> None:
        try:
            self.feed.inspect()
        except InputError as error:
            self.say(str(error), problem=True)
        else:
            self.say("Inspecting. The result and the stacks will be in Breakdown.")

    def action_resume(self) -> None:
        if path := self.feed.path:
            self._start("p", lambda: Run.resume(path))

    def action_rerun(self) -> None:
        feed = self.feed
        if isinstance(feed, Run):
            self._start("r", feed.rerun)
        else:
            spec = feed.session.spec
            again = partial(msgspec.structs.replace, created=time.time())
            self._start("r", lambda: Run(again(repeatable(spec))))

    action_retry = action_restart = action_rerun

    def action_refuse(self) -> None:
        if self.feed.session.spec.reader:
            self.say("Another tool made these measurements, so they cannot be run from here.")
        elif self.feed.session.spec.watch:
            self.say("A watched script cannot be paused or resumed from here.")
        elif self.feed.session.spec.attach:
            self.say("A process that costtui has attached to cannot be paused or run from here.")
        elif self.feed.live:
            self.say("Another process runs this session: from here, x can only stop it.")

    def _start(self, key: str, make: Callable[[], Run]) -> None:
        """A file can name any command, so it is shown first, and runs on a second press."""
        spec = self.feed.session.spec
        command = " ".join(spec.program.argv) if spec.program else spec.target
        python = f" with {spec.options.python}" if spec.options.python else ""
        python += f" against {spec.ab.name_of('A')}" if spec.ab else ""
        question = f"{key} again runs {command}{python} in {spec.folder or 'this folder'}"
        question += ", with --in-place" * spec.options.in_place
        # A watched script may overwrite its checkpoints, so it is shown first too.
        if (isinstance(self.feed, Run) and not spec.watch) or self._said == question:
            self.post_message(StartRun(make, self.state.against))
        else:
            self.say(question)
