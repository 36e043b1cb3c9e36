"""Follows a few steps or calls by line and by module, while the framework records its operators.

Whenever another line or module starts, a tracer puts a mark into the framework's own stream of
events. Nothing is wrapped, hooked or dispatched differently, so results stay as they are and
compiled code stays compiled.
"""

import sys
from collections.abc import Callable
from threading import get_ident
from time import perf_counter_ns
from types import CodeType, FrameType
from typing import Any, NamedTuple

from ..handlers import raise_if_theirs
from . import jax_recorder, torch_recorder
from .recording import BEGIN, END, MOVE, SYNC, Follower, Mark, Origin, Recorder
from .user_code import (
    Stack,
    UserCode,
    drop_copy_of_variables,
    extended,
    frames_of,
    hide_from_dynamo,
    uses_its_locals,
)

# This bounds memory: the profiler keeps about 1 kB an operator, and events outnumber operators.
MOST_EVENTS = 500_000  # marks and calls of functions
CHECK_EVERY = 1000  # of them, between two looks at the limits
# Lines that have so often been too quick to run an operator need no mark between them.
QUICK, OFTEN = 3000, 100  # nanoseconds, and times in a row
TOO_SLOW = "following its Python lines took too long"
TOO_LARGE = "recording its operators would take too much of the memory that is left"
OWN_PROFILER = "the code uses a profiler of its own"
OWN_TRACER = "the code runs under a tracer of its own, such as a debugger"
# The dissection ends before a function runs that uses a name in _PROFILERS, or whose own name is in
# _IN_THE_WAY.
_PROFILERS = {"_prepare_profiler", "_enable_profiler", "_enable_profiler_legacy"}
_IN_THE_WAY = {
    **dict.fromkeys(("start_trace", "start_server"), OWN_PROFILER),
    "capture_begin": "the code was capturing a CUDA graph",
    "compile_inner": "the code was being compiled",
}
_COPIES_LOCALS = sys.version_info < (3, 11)  # of every frame that is traced
_JAX_WAITS = ("_value", "block_until_ready")


def recorder_for(framework: str | None, device: str) -> Recorder | str:
    """Or else why there can be none. Without a profiler, lines are timed by the host's clock."""
    if sys.gettrace():
        return OWN_TRACER
    if framework not in ("torch", "jax"):
        return Recorder()
    kind, _, index = device.partition(":")
    if kind not in ("cpu", "cuda"):
        return "operators are timed only on a CPU or a CUDA device"
    if framework == "jax":
        busy = jax_recorder.is_profiling()
        return Recorder(OWN_PROFILER) if busy else jax_recorder.JaxRecorder(kind == "cuda")
    if torch_recorder.is_profiling():
        return Recorder(OWN_PROFILER) if kind == "cpu" else OWN_PROFILER
    # torch's profiler would put its events on the current GPU, and so open a context there.
    if kind == "cuda" and sys.modules["torch"].cuda.current_device() != int(index or 0):
        return f"{device} is not the current GPU: choose it with CUDA_VISIBLE_DEVICES instead"
    return torch_recorder.TorchRecorder(kind == "cuda")


class _Code(NamedTuple):
    """How the calls of one function are followed."""

    of_user: bool = False
    is_method: bool = False
    follower: Follower | None = None
    waits: bool = False
    in_the_way: str | None = None


_LIBRARY = _Code()


class _Place:
    """A line within some modules. Finding a child is quicker than hashing a whole stack."""

    __slots__ = ("children", "index", "modules", "quick", "stack")

    def __init__(self, index: int, stack: Stack, modules: tuple[int, ...]) -> None:
        self.index, self.stack, self.modules = index, stack, modules
        self.children: dict[object, _Place] = {}
        self.quick = 0


class Dissector:
    """It follows the thread that opens it, and the user's frames that are open on it.

    It may close itself, and `done` is called once either way. An exception inside its tracer closes
    it, and goes on to the user's code only if it is theirs.
    """

    def __init__(
        self,
        recorder: Recorder,
        user_code: UserCode,
        seconds: float,
        done: Callable[[], object] = lambda: None,
    ) -> None:
        self.recorder, self._user_code, self._seconds = recorder, user_code, seconds
        self._done = done
        self.is_open = False
        self._ending = False  # it is to close at the next safe moment
        self._problem: str | None = None
        self._codes: dict[int, _Code] = {}  # by id: hashing a code object is slow
        self._kept: list[CodeType] = []  # so that those ids stay theirs
        self._scopes: dict[int, dict[str, Any]] = {}
        self._places = [_Place(0, (), ())]
        self._here = self._base = self._marked = self._places[0]
        self._callers: list[tuple[_Place, _Place]] = []
        self._events = self._counted = self._unmarked = self._check_at = self._since = 0
        self._phase = 0
        self._tracer = self._on_call  # one object, which `sys.gettrace` gives back

    def open(self) -> None:
        owners = (Dissector, _Place, *type(self.recorder).__mro__[:-1])
        methods = (each for one in owners for each in vars(one).values())
        hide_from_dynamo(*(one for one in methods if hasattr(one, "__code__")), with_callees=True)
        self._thread, self._end = get_ident(), perf_counter_ns() + self._seconds * 1e9
        self.recorder.start()
        self.is_open = True
        for frame in reversed(_open_frames()):
            if self._is_followed(frame.f_code):
                self._enter(frame, of_user=True)
                self._here, frame.f_trace = self._line(frame), self._in_frame
        sys.settrace(self._tracer)

    def begin(self) -> None:
        """A step or a call starts."""
        self._boundary(BEGIN)

    def end(self) -> None:
        self._boundary(END)
        if self.has_room and self.recorder.needs_rest() and self.recorder.can_switch():
            sys.settrace(None)
            try:
                self.recorder.rest()
            except Exception as error:
                self.close(failure_of(error))
                raise_if_theirs(error)
            else:
                sys.settrace(self._tracer)

    def sync(self) -> None:
        """The host is about to wait for its device."""
        self._boundary(SYNC)

    def shift(self, phase: int) -> None:
        """Another phase starts, of which the caller knows the usual time."""
        if phase != self._phase:
            self._phase = phase
            self._boundary(MOVE)

    @property
    def has_room(self) -> bool:
        """For at least as much again as it has recorded."""
        return self.is_open and not self._ending and 2 * self._events < MOST_EVENTS

    def _boundary(self, kind: int) -> None:
        if self.is_open and sys.gettrace() is not self._tracer:
            self.close(OWN_TRACER)
        if self.is_open and not self._ending:
            self._mark(kind)

    def close(self, problem: str | None = None, now: bool = False) -> None:
        """It waits for a safe moment on its own thread, unless `now`."""
        safe = self.is_open and get_ident() == self._thread and (now or self.recorder.can_switch())
        if not self.is_open:  # the tracer may also have closed it just now
            return
        if not self._ending:
            self._ending, self._problem = True, problem
        self._check_at = 0
        if not safe:
            return
        self.is_open = False
        if sys.gettrace() is self._tracer:
            sys.settrace(None)
        self.recorder.stop()
        frames = _open_frames()
        in_tracer = any(frame.f_code is Dissector._guarded.__code__ for frame in frames)
        for frame in frames:
            if frame.f_trace == self._in_frame:
                frame.f_trace = None
                if _COPIES_LOCALS and not in_tracer:
                    drop_copy_of_variables(frame)
        try:
            self._collect()
        except Exception as error:
            self.recorder.recording.marks, self.recorder.recording.problem = [], failure_of(error)
            raise_if_theirs(error)
        finally:  # a suspended generator still refers to us, and must keep nothing alive
            self._scopes, self._kept, self._codes = {}, [], {}
            self._done()

    def _collect(self) -> None:
        recording, user_code = self.recorder.recording, self._user_code
        names = self.recorder.module_names(list(self._scopes.values()))
        self.recorder.collect()
        recording.included, recording.others = user_code.included, user_code.others
        recording.problem = recording.problem or self._problem
        recording.origins = [
            Origin(place.stack, tuple(dict.fromkeys(names[each] for each in place.modules)))
            for place in self._places
        ]

    def _on_call(self, frame: FrameType, event: str, argument: object) -> Any:
        self._events += 1
        if self._codes.get(id(frame.f_code)) is _LIBRARY and self._events < self._check_at:
            return None
        return self._guarded(self._called, frame, event)

    def _in_frame(self, frame: FrameType, event: str, argument: object) -> Any:
        return self._guarded(self._moved, frame, event) if self.is_open else None

    def _guarded(self, handle: Callable[[FrameType, str], Any], frame: FrameType, what: str) -> Any:
        try:
            if self._events + self._unmarked >= self._check_at:
                self._check()
            return handle(frame, what) if self.is_open and not self._ending else None
        except BaseException as error:
            self.close(failure_of(error))
            if not isinstance(error, Exception):
                raise
            raise_if_theirs(error)
            return None

    def _check(self) -> None:
        self._check_at = self._events + self._unmarked + CHECK_EVERY
        if not self.is_open:  # the user's code has put back the tracer that it found
            sys.settrace(None)
        elif self.recorder.takes_too_much():
            self.close(TOO_LARGE)
        elif self._ending or self._events > MOST_EVENTS or perf_counter_ns() > self._end:
            self.close(TOO_SLOW)

    def _called(self, frame: FrameType, event: str) -> Any:
        code = self._codes.get(id(frame.f_code)) or self._classify(frame.f_code)
        if code.in_the_way:
            self.close(code.in_the_way, now=code.in_the_way == OWN_PROFILER)
        elif code.waits:
            self._mark(SYNC)
        elif code.follower:
            self._mark(MOVE, lambda: self._follow(code.follower, frame))
            return frame.f_trace
        elif code.of_user or code.is_method:
            module = self.recorder.module_of(frame) if code.is_method else None
            if module is not None or code.of_user:
                self._enter(frame, code.of_user, module)
                return self._in_frame
            if frame.f_code.co_name != "_call_impl":  # its class is no module
                self._codes[id(frame.f_code)] = _LIBRARY
        return None

    def _follow(self, follower: Follower | None, frame: FrameType) -> None:
        frame.f_trace = follower and follower(frame)

    def _is_followed(self, code: CodeType) -> bool:
        return code.co_filename in self._user_code and not (
            _COPIES_LOCALS and uses_its_locals(code)
        )

    def _classify(self, code: CodeType) -> _Code:
        of_user = code.co_filename in self._user_code
        follower, profiles = self.recorder.follower(code), _PROFILERS.intersection(code.co_names)
        in_the_way = None if of_user else _IN_THE_WAY.get(code.co_name)
        found = _Code(
            of_user=self._is_followed(code) and not follower,
            is_method=self.recorder.is_method(code, of_user),
            follower=follower,
            waits=code.co_name in _JAX_WAITS and "/jax/_src/" in code.co_filename,
            in_the_way=OWN_PROFILER if profiles else in_the_way,
        )
        self._kept.append(code)
        return self._codes.setdefault(id(code), _LIBRARY if found == _LIBRARY else found)

    def _enter(self, frame: FrameType, of_user: bool, module: object = None) -> None:
        here = self._here
        self._callers.append((here, self._base))
        if of_user:
            self._scopes[id(frame.f_globals)] = frame.f_globals
        else:
            frame.f_trace_lines = False
        if module is not None and here.modules[-1:] != (key := id(module),):
            inside = here.children.get(key)
            self._go(inside or self._add(here, key, here.stack, (*here.modules, key)))
        self._base = self._here

    def _moved(self, frame: FrameType, event: str) -> Any:
        if event == "line":
            self._go(self._line(frame))
        elif event == "return" and self._callers:
            caller, self._base = self._callers.pop()
            self._go(caller)
        return None  # the frame keeps its trace function

    def _line(self, frame: FrameType) -> _Place:
        base, code = self._base, frame.f_code
        if known := base.children.get(key := (code.co_filename, frame.f_lineno)):
            return known
        line = code.co_filename, frame.f_lineno or code.co_firstlineno, code.co_name
        return self._add(base, key, extended(base.stack, line), base.modules)

    def _add(self, parent: _Place, key: object, stack: Stack, modules: tuple[int, ...]) -> _Place:
        place = parent.children[key] = _Place(len(self._places), stack, modules)
        self._places.append(place)
        return place

    def _go(self, place: _Place) -> None:
        left, self._here = self._here, place
        left.quick = left.quick + 1 if perf_counter_ns() - self._since < QUICK else 0
        if place is self._marked or (place.quick > OFTEN and self._marked.quick > OFTEN):
            self._unmarked += 1
        else:
            self._mark(MOVE)
        self._since = perf_counter_ns()

    def _mark(self, kind: int, meanwhile: Callable[[], object] | None = None) -> None:
        recorder, self._marked, self._events = self.recorder, self._here, self._events + 1
        handled = self._events + self._unmarked + recorder.traced
        recorder.enter_mark()
        try:
            mark = Mark(self._here.index, handled - self._counted, kind, self._phase)
            recorder.recording.marks.append(mark)
            self._counted = handled
            if meanwhile:
                meanwhile()
        finally:
            recorder.leave_mark()


def failure_of(error: BaseException) -> str:
    return f"the inspection failed ({type(error).__name__}: {error})"


def _open_frames() -> list[FrameType]:
    """Innermost first, without the caller's own. A frame that refers to itself would keep all the
    others, and the script's arrays in them, until garbage is next collected."""
    return list(frames_of(sys._getframe(2)))
