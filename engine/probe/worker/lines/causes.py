"""Names what a line's time is spent on, from the library functions that run beneath it."""

import gc
import sys
import time
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

from ..protocol import Cause
from .compilations import Compilations
from .ownership import Ownership
from .sites import Site, stack_of

# The end of a file's path, and the functions in it. An empty tuple stands for all of them.
_FUNCTIONS: tuple[tuple[str, tuple[str, ...], Cause], ...] = (
    ("<frozen importlib._bootstrap>", ("_find_and_load",), "import"),
    ("/threading.py", ("wait", "join", "acquire"), "lock"),
    ("/queue.py", ("get", "put", "join"), "lock"),
    ("/concurrent/futures/_base.py", ("result", "wait"), "lock"),
    ("/logging/__init__.py", ("handle",), "io"),
    ("/subprocess.py", ("run", "wait", "communicate"), "io"),
    ("/socket.py", (), "io"),
    ("/tempfile.py", (), "io"),
    ("/torch/serialization.py", ("save", "load"), "io"),
    ("/numpy/lib/_npyio_impl.py", (), "io"),
    ("/torch/cuda/__init__.py", ("synchronize",), "sync"),
    ("/jax/_src/array.py", ("_value", "__float__", "__int__", "__bool__", "__array__"), "sync"),
    ("/jax/_src/api.py", ("block_until_ready", "device_get"), "sync"),
    ("/jax/_src/api.py", ("device_put",), "transfer"),
)
_IO_MODULES = ("_io", "io", "_socket", "_ssl", "_sqlite3")
_IO_FUNCTIONS = ("print", "open", "read", "write", "fsync", "stat", "listdir", "scandir", "unlink")
_ON_TENSORS: dict[str, Cause] = {
    **dict.fromkeys(("item", "tolist", "cpu", "nonzero"), "sync"),
    **dict.fromkeys(("to", "cuda"), "transfer"),
}


class CauseFinder:
    """Adds to each site's `causes`. Where one cause lies within another, the outer one counts."""

    def __init__(
        self, root: Site, ownership: Ownership, on_device: bool, compilations: Compilations
    ) -> None:
        self._root, self._ownership, self._on_device = root, ownership, on_device
        self._known: dict[CodeType, Cause | None] = {}
        self._compilations = compilations

    def run(self, call: Callable[[], object], limit: float) -> None:
        clock, top = time.perf_counter_ns, sys._getframe()
        # What is being timed: its frame or built-in, its cause, its site, and when it began.
        timing: tuple[object, Cause | None, Site, int] | None = None
        collecting, started = 0, clock()
        deadline = started + limit

        def site_of(frame: FrameType | None) -> Site:
            return self._root.find(stack_of(frame, top), self._ownership)

        def on_event(frame: FrameType, event: str, argument: Any) -> None:
            nonlocal timing
            if timing:
                ended = {"return": frame, "c_return": argument, "c_exception": argument}.get(event)
                if ended is timing[0]:
                    _, cause, site, start = timing
                    timing, took = None, clock() - start
                    if cause := cause or self._compilations.ended(site):
                        site.causes[cause] = site.causes.get(cause, 0) + took
            elif event == "call":
                cause = self._of_code(frame.f_code)
                if cause or self._compilations.begins(frame):
                    timing = frame, cause, site_of(frame), clock()
            elif event == "c_call" and (cause := self._of_builtin(argument)):
                timing = argument, cause, site_of(frame), clock()
                own = frame.f_code.co_filename in self._ownership
                if own and (cause, argument.__name__) == ("lock", "__exit__"):
                    # Entering a `with` is not reported, but its line does nothing else.
                    timing[2].causes["lock"] = clock() - started
            elif clock() > deadline:
                sys.setprofile(None)

        def on_collection(phase: str, info: object) -> None:
            nonlocal collecting
            if phase == "start":
                collecting = clock()
            elif not timing:
                causes = site_of(sys._getframe(1)).causes
                causes["gc"] = causes.get("gc", 0) + clock() - collecting

        gc.callbacks.append(on_collection)
        sys.setprofile(on_event)
        try:
            call()
        finally:
            sys.setprofile(None)
            gc.callbacks.remove(on_collection)

    def _of_code(self, code: CodeType) -> Cause | None:
        if code not in self._known:
            found = (
                cause
                for end, names, cause in _FUNCTIONS
                if code.co_filename.endswith(end) and (not names or code.co_name in names)
            )
            self._known[code] = None if code.co_filename in self._ownership else next(found, None)
        return self._known[code]

    def _of_builtin(self, function: Any) -> Cause | None:
        name, owner = getattr(function, "__name__", ""), getattr(function, "__self__", None)
        module = owner.__name__ if type(owner) is type(sys) else type(owner).__module__
        if module == "time" and name == "sleep":
            return "sleep"
        if module in ("_thread", "_queue") and name in ("acquire", "__exit__", "get"):
            return "lock"
        if module in _IO_MODULES or (module in ("posix", "builtins") and name in _IO_FUNCTIONS):
            return None if type(owner).__name__ in ("StringIO", "BytesIO") else "io"
        if name == "block_until_ready":
            return "sync"
        return _ON_TENSORS.get(name) if self._on_device and module.startswith("torch") else None
