"""The events of `costtui attach`: py-spy samples a Python process that costtui did not start."""

import contextlib
import os
import re
import shutil
import socket
import subprocess
import sysconfig
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

from ..errors import InputError
from ..probe.inspectors.user_code import UserCode
from ..session import store
from ..session.course import StackGroup, folded
from ..session.events import Declared, Sampled, Started
from ..session.spec import Spec, StudySpec
from .control import TIME_LIMIT, Halted
from .janitor import Janitor
from .node.nvml import Nvml
from .source import RunTools
from .watch.stacks import stack_of

RATE = 50  # samples a second
LONGEST_ROUND = 10  # seconds; rounds start at one, and grow with the session
MOST_STACKS = 60  # of a round
_FRAME = re.compile(r"(.*) \((.*):(\d+)\)")
_STANDARD = re.compile(r".*/lib/python3[\d.]*t?/(?!(?:site|dist)-packages/)")


@dataclass(frozen=True)
class PythonProcess:
    pid: int
    command: tuple[str, ...]
    on_gpu: bool


def python_processes() -> list[PythonProcess]:
    """The user's own, without costtui's and forks. Those on a GPU come first, then the busiest."""
    with contextlib.closing(Nvml()) as nvml:
        on_gpu = nvml.pids()
    found = {}
    for each in psutil.process_iter(["name", "uids", "cmdline", "cpu_times", "ppid"]):
        facts = each.info
        command = tuple(facts["cmdline"] or ())
        python = bool(command[1:]) and Path(command[0]).name.startswith(("python", "pypy"))
        ours = each.pid == os.getpid() or any(
            re.search(r"costtui($|/engine|\.engine)", w) for w in command[:6]
        )
        ours = ours or command[1:4] == ("-I", "-S", "-c")  # as its helpers run
        if python and not ours and facts["uids"] and facts["uids"].real == os.getuid():
            found[each.pid] = command, facts["ppid"], sum((facts["cpu_times"] or (0, 0))[:2])
    own = [
        pid for pid, one in found.items() if pid in on_gpu or found.get(one[1], [()])[0] != one[0]
    ]
    own.sort(key=lambda pid: (pid not in on_gpu, -found[pid][2]))
    return [PythonProcess(pid, found[pid][0], pid in on_gpu) for pid in own]


def process_of(pid: int) -> psutil.Process:
    try:
        return psutil.Process(pid)
    except (psutil.Error, ValueError, OverflowError):
        raise InputError(f"there is no process {pid} on this node") from None


def session_watching(pid: int) -> Path | None:
    """That of a costtui which has started this process, or is it."""
    family = {pid, *(each.pid for each in process_of(pid).parents())}
    for each in (each for each in store.recent() if each.status == "running"):
        with contextlib.suppress(InputError):
            session = store.read_session(each.path)
            starts = [one for one in session.events if isinstance(one, Started)]
            here = any(
                one.pid in family and one.node.host == socket.gethostname() for one in starts
            )
            if here and session.spec.watch:
                return each.path
    return None


class AttachSource:
    file = None

    def __init__(self, spec: Spec) -> None:
        assert spec.attach
        self._spec, self._process, self.folder = spec, process_of(spec.attach), None
        path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])
        if not (spy := shutil.which("py-spy", path=path)):
            raise InputError("attach needs py-spy: pip install py-spy")
        self._spy = [spy, "--nonblocking", "--full-filenames", "--pid", str(spec.attach)]
        tried = subprocess.run(
            [spy, "dump", *self._spy[1:]], capture_output=True, text=True, errors="replace"
        )
        if tried.returncode:
            raise InputError(_why_not(spec.attach, tried.stderr))

    def produce(self, tools: RunTools) -> str:
        try:
            return self._sample(tools)
        except Halted as halt:
            if halt.status != "stopped":
                raise
            return "sampled until you left"  # there is no other end to fall short of

    def _sample(self, tools: RunTools) -> str:
        recorder, limit = tools.recorder, self._spec.options.max_time
        recorder.record(Declared(study=StudySpec(name=self._spec.target, series=())))
        tools.keep_session()
        janitor = tools.cleanup.enter_context(contextlib.closing(Janitor()))
        file = janitor.folder("costtui-") / "stacks"
        tools.scheduler.begin({})
        tools.control.overdue = lambda: False  # a round ends by itself
        while self._is_alive():
            elapsed = tools.scheduler.elapsed
            if (
                limit
                and elapsed > limit - 0.5
                and any(isinstance(e, Sampled) for e in recorder.session.events)
            ):
                return TIME_LIMIT
            seconds = max(1, int(min(elapsed / 4, LONGEST_ROUND, (limit or 1e9) - elapsed)))
            options = ["--format", "raw", "--idle", "--rate", str(RATE), "--duration", str(seconds)]
            file.write_text("")
            argv = [self._spy[0], "record", *self._spy[1:], *options, "--output", str(file)]
            quiet = subprocess.DEVNULL
            with subprocess.Popen(
                argv, stdin=quiet, stdout=quiet, stderr=quiet, start_new_session=True
            ) as spy:
                try:
                    while spy.poll() is None:
                        tools.scheduler.report("sampling", at_once=False)
                        time.sleep(0.05)
                finally:
                    spy.kill()
            gpus = tools.sampler.nvml.pids().get(self._process.pid, ())
            if stacks := self._stacks(file.read_text(errors="replace")):
                recorder.record(Sampled(stacks=stacks, gpus=tuple(gpus)))
        return "the process ended"

    def _is_alive(self) -> bool:
        with contextlib.suppress(psutil.Error):
            return self._process.is_running() and self._process.status() != psutil.STATUS_ZOMBIE
        return False

    def _stacks(self, text: str) -> tuple[StackGroup, ...]:
        """Each line has a stack's frames, outermost first, and the number of its samples."""
        folder = "."
        with contextlib.suppress(psutil.Error):
            folder = self._process.cwd()
        standard = {each[0] for each in _STANDARD.finditer(text.replace("(", "\n"))}
        user, found = UserCode((), ["<", *standard]), []
        for frames, _, count in (line.rpartition(" ") for line in text.splitlines()):
            matches = filter(None, map(_FRAME.fullmatch, frames.split(";")))
            lines = [
                (m[2] if m[2][:1] == "<" else str(Path(folder, m[2])), int(m[3]), m[1])
                for m in matches
            ]
            if lines and count.isdigit():
                in_thread = lines[0][0].endswith("/threading.py")
                found.append(stack_of(lines, user, count=int(count), in_thread=in_thread))
        every = folded(each for each in found if each.own is not None or not each.in_thread)
        # The rarer stacks keep only the user's line, so that the shares of lines stay exact.
        short = (
            StackGroup(
                lines=one.lines[one.own or 0 :][:1],
                own=None if one.own is None else 0,
                source=one.source,
                count=one.count,
                in_thread=one.in_thread,
            )
            for one in every[MOST_STACKS:]
        )
        return (*every[:MOST_STACKS], *folded(short))


def _why_not(pid: int, said: str) -> str:
    if not re.search(r"permission denied|not permitted", said, re.IGNORECASE):
        reason = (
            said.strip().splitlines()[0].removeprefix("Error: ") if said.strip() else "it failed"
        )
        return f"py-spy cannot read process {pid}, which has to be a Python: {reason}"
    scope = "0"
    with contextlib.suppress(OSError):
        scope = Path("/proc/sys/kernel/yama/ptrace_scope").read_text().strip()
    why, cure = "the kernel does not allow it", "use sudo, or give the container SYS_PTRACE"
    if process_of(pid).uids().real != os.getuid():
        why, cure = "it is another user's", "attach as that user"
    elif scope != "0":
        why, cure = f"kernel.yama.ptrace_scope is {scope}", "use sudo"
    return f"cannot read process {pid}, since {why}: {cure}, or start the job with `costtui watch`"
