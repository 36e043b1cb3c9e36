"""Names what a line's time is spent on, from the library functions that run beneath it."""

import contextlib
import inspect
import reprlib
import sys
import time
import weakref
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import Any

from ..handlers import despite, raise_if_theirs
from .listeners import Collections
from .records import NEW_FUNCTION, Cause
from .user_code import Stack, UserCode, frames_of, hide_from_dynamo, is_compiler, lines_of

MOST_ARGUMENTS = 64  # leaves of a call's arguments that are compared
MOST_COMPILED = 256  # functions whose last compilation is remembered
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
_READS_OF_TENSORS = ("item", "tolist", "cpu", "nonzero")
_ON_TENSORS: dict[str, Cause] = {
    **dict.fromkeys(_READS_OF_TENSORS, "sync"),
    **dict.fromkeys(("to", "cuda"), "transfer"),
}


@dataclass
class Causes:
    """Over all the times that the finder has been open."""

    nanoseconds: dict[Stack, Counter[Cause]] = field(default_factory=lambda: defaultdict(Counter))
    compiled: dict[Stack, str] = field(default_factory=dict)  # which function, and why
    libraries: dict[Stack, str] = field(default_factory=dict)  # that chose to compile it


def waits_for_cuda(builtin: Any) -> bool:
    """Whether a call of this native function of torch's holds the host until the GPU is idle."""
    name = getattr(builtin, "__name__", None)
    if name in _READS_OF_TENSORS:
        return bool(getattr(getattr(builtin, "__self__", None), "is_cuda", False))
    return name == "_cuda_synchronize"


class CauseFinder:
    """Where one cause lies within another, the outer one counts."""

    def __init__(self, user_code: UserCode, on_device: bool, compiles: Callable[[], int]) -> None:
        """`compiles` gives the number of compilations so far."""
        self._user_code, self._on_device, self._compiles = user_code, on_device, compiles
        self._known: dict[CodeType, Cause | None] = {}
        self._reasons = CompileReasons()
        self.found = Causes()

    @contextlib.contextmanager
    def finding(self, limit: float) -> Iterator[Causes]:
        """It stops after `limit` nanoseconds, and stands aside for the user's own profiler."""
        if sys.getprofile():
            yield self.found
            return
        clock, spent = time.perf_counter_ns, self.found.nanoseconds
        # What is being timed: its frame or built-in, its cause, its stack, and when it began. It
        # has no cause yet if it may be compiling.
        timing: tuple[Any, Cause | None, Stack, int] | None = None
        compiles, started, locked = 0, clock(), dict[Stack, int]()

        def stack_of(frame: FrameType) -> Stack:
            return self._user_code.stack(lines_of(frame))

        def on_event(frame: FrameType, event: str, argument: Any) -> None:
            nonlocal timing, compiles
            if timing:
                ended = {"return": frame, "c_return": argument, "c_exception": argument}.get(event)
                if ended is timing[0]:
                    _, cause, stack, start = timing
                    timing, took = None, clock() - start
                    if cause:
                        spent[stack][cause] += took
                    elif self._compiles() != compiles:
                        spent[stack]["compile"] += took
                        self._explain_compilation(stack, frame)
            elif event == "call":
                cause = self._of_code(frame.f_code)
                if cause or _may_compile(frame.f_code):
                    compiles, timing = self._compiles(), (frame, cause, stack_of(frame), clock())
            elif event == "c_call" and (cause := self._of_builtin(argument)):
                timing = argument, cause, stack_of(frame), clock()
                own = frame.f_code.co_filename in self._user_code
                if own and (cause, argument.__name__) == ("lock", "__exit__"):
                    # Entering a `with` is not reported, but its line does nothing else.
                    locked[timing[2]] = clock() - started
            elif clock() > started + limit:
                sys.setprofile(None)

        def on_collection() -> None:
            took = sum(collections.take())
            if not timing:
                spent[stack_of(sys._getframe())]["gc"] += took

        hide_from_dynamo(on_event, on_collection, with_callees=True)
        collections = Collections(after_each=on_collection)
        collections.open()
        sys.setprofile(on_event)
        try:
            yield self.found
        finally:
            sys.setprofile(None)
            collections.close()
            for stack, took in locked.items():
                spent[stack]["lock"] += took

    def _of_code(self, code: CodeType) -> Cause | None:
        if code not in self._known:
            found = (
                cause
                for end, names, cause in _FUNCTIONS
                if code.co_filename.endswith(end) and (not names or code.co_name in names)
            )
            self._known[code] = None if code.co_filename in self._user_code else next(found, None)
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

    def _explain_compilation(self, stack: Stack, frame: FrameType) -> None:
        _, name, why, library = self._reasons.explain(frame, self._user_code)
        if library:
            self.found.libraries[stack] = library
        said = self.found.compiled
        said[stack] = f"{name}: {why}" if why else said.get(stack, name)


class CompileReasons:
    """It keeps no function and no argument alive."""

    def __init__(self) -> None:
        self._last: dict[tuple[Stack, str], tuple[Callable[[], object], list[tuple[str, str]]]] = {}

    def explain(
        self, frame: FrameType, user_code: UserCode
    ) -> tuple[Stack, str, str | None, str | None]:
        """Of the compilation that `frame` is in: the user's lines, the function, what has changed
        since those lines last compiled it, and the library that chose the function, if one did."""
        stack, beneath = user_code.stack(lines_of(frame)), list[FrameType]()
        for each in reversed(list(frames_of(frame))):
            beneath = [] if each.f_code.co_filename in user_code else [*beneath, each]
            if is_compiler(each.f_code.co_filename, each.f_code.co_name):
                break
        # A wrapper such as Equinox's passes other arguments on, so the outermost call counts.
        calls = [(each, _function_in(each)) for each in beneath]
        own = [call for call in calls if stack and _file_of(call[1]) in user_code]
        compilers = [call for call in calls if _may_compile(call[0].f_code)]
        called, function = [*own, *compilers, (frame, None)][0]
        name = getattr(function, "__name__", None) or "a function"
        signature, why = _signature(function, called.f_locals), None
        if any("torch" in each.f_code.co_filename for each, _ in compilers):
            why = _failed_guard()
        if (last := self._last.get((stack, name))) and not why:
            changes = (
                f"{where} went from {a} to {b}"
                for (where, a), (_, b) in zip(last[1], signature, strict=False)
                if a != b
            )
            why = NEW_FUNCTION if last[0]() is not function else next(changes, None)
        if last or len(self._last) < MOST_COMPILED:
            with despite(TypeError):
                self._last[stack, name] = weakref.ref(function), signature
        packages = (str(each.f_globals.get("__name__", "")).partition(".")[0] for each in beneath)
        library = next(filter(None, packages), None)
        return stack, name, why, None if own or library in ("jax", "torch") else library


def _function_in(frame: FrameType) -> Any:
    local = frame.f_locals
    for key in ("fun", "fn", "f", "body_fun", "self"):
        if callable(found := local.get(key)):
            found = getattr(found, "__wrapped__", None) if key == "self" else found
            if found is not None:
                return getattr(found, "__func__", found)
    return None


def _file_of(function: Any) -> str:
    return str(getattr(getattr(inspect.unwrap(function), "__code__", None), "co_filename", "<>"))


def _may_compile(code: CodeType) -> bool:
    file, name = code.co_filename, code.co_name
    in_jax = name == "cache_miss" and file.endswith("jax/_src/pjit.py")
    in_loop = name in ("scan", "while_loop", "cond") and "jax/_src/lax/control_flow" in file
    in_torch = name in ("compile_wrapper", "_fn") and file.endswith("_dynamo/eval_frame.py")
    return in_jax or in_loop or in_torch


def _signature(function: Any, local: dict[str, Any]) -> list[tuple[str, str]]:
    """Arrays come first: a plain value that changes is traced, unless it is static."""
    jax, found = sys.modules.get("jax"), []
    code = getattr(inspect.unwrap(function), "__code__", None)
    names = [f" ({name})" for name in code.co_varnames[: code.co_argcount]] if code else []
    names = names[1:] if names[:1] == [" (self)"] else names
    named = [
        (f"argument {at + 1}{''.join(names[at : at + 1])}", each)
        for at, each in enumerate(local.get("args", ()))
    ]
    for where, value in (*named, *local.get("kwargs", {}).items()):
        try:
            leaves = jax.tree_util.tree_leaves(value) if jax else [value]
        except (TypeError, ValueError) as error:
            raise_if_theirs(error)
            leaves = [value]
        for leaf in leaves[:MOST_ARGUMENTS]:
            if hasattr(leaf, "shape") and hasattr(leaf, "dtype"):
                found.append((0, f"the shape of {where}", f"{leaf.dtype}{list(leaf.shape)}"))
            else:
                plain = isinstance(leaf, str | int | float)  # another's repr might do anything
                text = reprlib.repr(leaf) if plain else f"a {type(leaf).__name__}"
                found.append((1, f"static {where}", text))
    return [(where, text) for _, where, text in sorted(found, key=lambda each: each[0])]


def _failed_guard() -> str | None:
    failures = getattr(sys.modules.get("torch._dynamo.utils"), "guard_failures", {})
    latest = next((each[-1] for each in reversed(list(failures.values())) if each), None)
    reason = str(getattr(latest, "reason", "")).partition("\n")[0].partition("  #")[0]
    return reason.partition(": ")[2].strip()[:120] or None
