"""A script that is the user's to end. It can outlast the watching, and costtui too."""

import contextlib
import os
import signal
from dataclasses import replace

from ...probe.install import with_hooks
from ..workers.output import Log
from .script import Script, Starter
from .signals import IGNORED, Relay


class Job:
    """It is there before its script has started, so that no signal is lost meanwhile."""

    def __init__(self) -> None:
        self.relay = Relay()
        self.script: Script | None = None
        self.left = False  # the user has asked to leave it running
        self.stopped = False  # or to stop it

    def start(
        self, starter: Starter, argv: tuple[str, ...], hooks: dict[str, object], log: Log
    ) -> Script:
        ignored = IGNORED
        if not starter.terminal and any(map(os.isatty, range(3))):
            # As under `nohup`, so that a dropped link leaves it running.
            hooks, ignored = hooks | {"hangup_log": str(starter.whole)}, IGNORED | {signal.SIGHUP}
        command = starter.command(argv)
        command = replace(command, env=with_hooks(command.env, ascii(hooks)))
        self.script = script = starter.start(command, ignored, log, piped=False)
        self.relay.start(script.pid, argv, lambda: self.running)
        return script

    @property
    def status(self) -> int | None:
        """Negative for a signal. None unless it has ended."""
        return self.script.status if self.script else None

    @property
    def running(self) -> bool:
        return self.script is not None and self.script.status is None

    @property
    def awaited(self) -> bool:
        """As a batch task, costtui would take the job with it if it ended now."""
        return self.running and not self.left

    @property
    def was_interrupted(self) -> bool:
        """By a signal from outside, which is no failure of its own."""
        return -(self.status or 0) in self.relay.seen

    def stop(self) -> None:
        """As Ctrl+C on its own terminal would."""
        if self.script and self.running:
            self.stopped = True
            with contextlib.suppress(OSError):
                os.killpg(self.script.pid, signal.SIGINT)
