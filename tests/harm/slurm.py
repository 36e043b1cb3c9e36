"""A stand-in for slurmstepd: how it signals a step's processes, and how it cleans up after it.

It follows `_handle_signal_container` in slurmstepd's req.c, `job_manager` in its mgr.c, and
`proctrack_p_signal` of proctrack/cgroup. A variable in the environment stands for the cgroup.
"""

import contextlib
import os
import signal
import subprocess

import psutil

from tests.run.harness import marked_processes


class Step:
    def __init__(self, command, mark, output):
        """The task leads a process group, and writes both its streams to one file."""
        self._mark = mark
        with output.open("ab") as file:
            self.task = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                env=os.environ | {"TEST_MARK": mark},
                process_group=0,
            )

    def send(self, number, to):
        """`to` is "task" for --signal=B:SIG and for a container without SignalChildrenProcesses,
        "group" for `scancel --full`, and "container" for every process."""
        if to == "container":
            for process in marked_processes(self._mark):
                with contextlib.suppress(psutil.Error):
                    process.send_signal(number)
        else:
            (os.kill if to == "task" else os.killpg)(self.task.pid, number)

    def preempt(self, to):
        self.send(signal.SIGCONT, to)
        self.send(signal.SIGTERM, to)

    def finish(self, kill_wait=30):
        """Whatever is left when the task has ended, or KillWait has passed, is killed."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.task.wait(kill_wait)
        self.send(signal.SIGKILL, "container")
        return self.task.wait()
