"""Records torch's operators for a dissection, with the names of modules and what autograd saves.

It uses the older of torch's two profilers. Kineto, the newer, starts a thread, writes to stderr and
attaches CUPTI, which slows a process for good. The older one does none of that, and on a GPU it
times each operator with a pair of CUDA events.
"""

import functools
import inspect
import sys
from collections.abc import Iterator
from types import CodeType, FrameType
from typing import Any

from ..handlers import despite
from . import host, torch_kernels
from .listeners import compiles_autograd
from .recording import END, KERNEL, MARK, Event, Follower, Recorder, Shapes
from .user_code import hide_from_dynamo

# Children through which a wrapper holds its model. They are left out of names.
_WRAPPED = ("_orig_mod", "_fsdp_wrapped_module", "_checkpoint_wrapped_module")
_PARALLEL = ("DistributedDataParallel", "DataParallel")
_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
LITTLE_GROWTH = 16 << 20  # bytes
ROOM = 0.25  # of the free memory, by which the process may pass its earlier peak
_SAVED = "_raw_saved_"  # unlike `_saved_`, reading these recomputes nothing


def is_profiling() -> bool:
    autograd = sys.modules["torch"].autograd
    return bool(autograd._profiler_enabled() or autograd.profiler._is_profiler_enabled)


class TorchRecorder(Recorder):
    framework = "torch"

    def __init__(self, on_gpu: bool) -> None:
        super().__init__()
        self._torch, self.recording.on_gpu = sys.modules["torch"], on_gpu
        self._scope = self._torch._C._profiler._RecordFunctionFast
        self._mark = self._scope(MARK)
        self._modules: dict[int, Any] = {}
        self._largest = 0  # elements of a weight
        self._kernels: dict[str, dict[int, str]] = {}  # the names of spans, by file and line
        self._lists: list[Any] = []
        self._held, self._peak, self._room = 0, host.peak(), 0  # bytes
        self._names: dict[tuple[str, Shapes], int] = {}
        self._marks_read = self._read_until = 0
        self._running = False
        self._weighs = True  # in the first step alone, since it holds the device's queue up

    def start(self) -> None:
        torch = self._torch
        states, extra = torch.autograd.ProfilerState, torch._C._profiler._ExperimentalConfig()
        state = states.CUDA if self.recording.on_gpu else states.CPU
        # With shapes and FLOPs, and without memory, stacks or TorchScript's modules.
        config = torch.autograd.ProfilerConfig(state, True, False, False, True, False, extra)
        self._held, self._room = host.held(), self._room or host.room() or 0
        torch.autograd._enable_profiler_legacy(config)
        self._running = True

    def needs_rest(self) -> bool:
        """On a CPU the profiler's small records settle in the gaps that tensors have left, so each
        step's tensors need new memory. Reading the records out frees those gaps again."""
        return not self.recording.on_gpu and host.held() > self._held + LITTLE_GROWTH

    def rest(self) -> None:
        self.stop()
        self._read_out()
        self.start()

    def takes_too_much(self) -> bool:
        return bool(self._room and host.held() > max(self._peak, self._held) + ROOM * self._room)

    def enter_mark(self) -> None:
        self._mark.__enter__()

    def leave_mark(self) -> None:
        self._mark.__exit__(None, None, None)

    def can_switch(self) -> bool:
        """After a backward pass, autograd puts back the profiler's state as it found it."""
        return bool(self._torch._C._current_graph_task_id() == -1)

    def stop(self) -> None:
        if self._running:
            self._running = False
            self._lists = self._torch.autograd._disable_profiler_legacy()

    def collect(self) -> None:
        self._modules = {}
        self._read_out()

    def _read_out(self) -> None:
        """Only as far as the last whole step. Reading a CUDA event waits for it, and what comes
        later may be a collective that is stuck."""
        lists, self._lists = self._lists, []
        calls, recording = [call for thread in lists for call in _calls(thread)], self.recording
        marks = [(start, end) for name, start, end in calls if name == MARK]
        own = recording.marks[self._marks_read :][: len(marks)]
        whole = [at for at, mark in enumerate(own) if mark.kind == END]
        if not whole:
            return
        first, last = marks[0][0], marks[whole[-1]][1]
        if any(start.device() != first.device() for start, _ in marks):
            raise RuntimeError("the step changes its current GPU")
        since = first.cuda_elapsed_us if recording.on_gpu else first.cpu_elapsed_us
        names, before = self._names, self._read_until
        self._marks_read = len(recording.marks)
        self._read_until = before + round(since(last) * 1e3) + 1
        for name, start, end in calls:
            within = first.cpu_elapsed_us(start) >= 0 >= last.cpu_elapsed_us(end)
            if within and start.device() == end.device() == first.device():
                shapes = tuple(tuple(each) for each in start.shapes() if each)
                place = names.setdefault((name, shapes), len(names))
                times = before + round(since(start) * 1e3), before + round(since(end) * 1e3)
                node = start.sequence_nr(), start.fwd_thread_id(), start.flops()
                recording.events.append(Event(place, start.thread_id(), *times, *node))
        recording.names = list(names)

    # Modules

    def is_method(self, code: CodeType, of_user: bool) -> bool:
        if code.co_varnames[:1] != ("self",) or not code.co_argcount or code.co_flags & _SUSPENDS:
            return False
        rewritten = getattr(sys.modules.get("torch._dynamo.utils"), "orig_code_map", ())
        entry = code.co_name in ("_call_impl", "forward") or (of_user and code.co_name[:2] != "__")
        return entry and code not in rewritten

    def module_of(self, frame: FrameType) -> object | None:
        module: object = frame.f_locals.get("self")
        if not issubclass(type(module), self._torch.nn.Module):
            return None
        if id(module) not in self._modules:
            self._modules[id(module)] = module
            self._note_precision(module)
        return module

    def _note_precision(self, module: Any) -> None:
        """The largest weight stands for all."""
        torch, weight = self._torch, _own(module, "_parameters").get("weight", module)
        if type(weight) is not torch.nn.Parameter:
            return
        with torch._C.DisableTorchFunction():
            if weight.dim() < 2 or weight.numel() <= self._largest:
                return
            self._largest, device, kind = weight.numel(), weight.device.type, weight.dtype
        if device in ("cpu", "cuda") and torch.is_autocast_enabled(device):
            kind = torch.get_autocast_dtype(device)
        # Whether a GPU takes float32 as TF32 differs between convolutions and matrix products.
        ambiguous = device == "cuda" and kind == torch.float32
        self.recording.precision = None if ambiguous else str(kind).removeprefix("torch.")

    def module_names(self, scopes: list[dict[str, Any]]) -> dict[int, tuple[str, str]]:
        """As in the model's `named_modules()`. If there are several models, the names of each start
        with that of its variable, or else its class."""
        seen, is_module = self._modules, self._torch.nn.Module
        held = (pair for scope in scopes for pair in list(scope.items()))
        variables = {id(v): (name, v) for name, v in held if issubclass(type(v), is_module)}
        trees: dict[int, dict[int, tuple[str, str]]] = {}
        for root in (*(module for _, module in variables.values()), *seen.values()):
            if not any(id(root) in tree for tree in trees.values()):
                tree = dict(reversed([*_named(root, "", set())]))
                trees = {key: one for key, one in trees.items() if key not in tree}
                trees |= {id(root): tree} if seen.keys() & tree else {}
        models = [key for key, tree in trees.items() if len(tree) > 1] or list(trees)
        names, taken = dict[int, tuple[str, str]](), list[str]()
        for key, tree in trees.items():
            prefix = variables[key][0] if key in variables else tree[key][1]
            taken.append(prefix)
            if key in models and (count := taken.count(prefix)) > 1:
                prefix = f"{prefix}#{count}"
            prefix = "" if models == [key] else prefix
            names = {at: (_join(prefix, name), kind) for at, (name, kind) in tree.items()} | names
        return names

    # The backward pass and compiled code

    def follower(self, code: CodeType) -> Follower | None:
        if code.co_name == "_engine_run_backward":
            return self._before_backward
        return self._in_compiled if torch_kernels.is_generated(code) else None

    def _in_compiled(self, frame: FrameType) -> Any:
        """Puts a span around each line of Inductor's generated code that runs a kernel."""
        if (file := frame.f_code.co_filename) not in self._kernels:
            kernels, self._kernels[file] = self.recording.kernels, {}
            for line, kernel in torch_kernels.kernels_in(file):
                self._kernels[file][line] = f"{KERNEL}{len(kernels)}"
                kernels.append(kernel)
        names, scope = self._kernels[file], None

        def on_line(frame: FrameType, event: str, argument: object) -> None:
            nonlocal scope
            self.traced += 1
            if scope:
                scope.__exit__(None, None, None)
            name = names.get(frame.f_lineno) if event == "line" and self._running else None
            if scope := name and self._scope(name):
                scope.__enter__()

        hide_from_dynamo(on_line, with_callees=True)
        return on_line

    def _before_backward(self, frame: FrameType) -> None:
        self._weighs = weighs = self._weighs and all(m.kind != END for m in self.recording.marks)
        hooks = self.recording.on_gpu and self._kernels and not compiles_autograd()
        if not (weighs or hooks):
            return
        with self._torch._C.DisableTorchFunction():
            nodes = _graph(frame.f_locals[frame.f_code.co_varnames[0]])
            if weighs:
                self._weigh(nodes)
        for node in nodes if hooks else ():
            if type(node).__name__ == "CompiledFunctionBackward":
                node.register_prehook(self._trace_this_thread)
                node.register_hook(self._leave_this_thread)

    def _trace_this_thread(self, *_: object) -> None:
        """A GPU's backward pass runs on a thread of autograd's."""
        if self._running and not sys.gettrace():
            sys.settrace(self._on_autograd_call)

    def _on_autograd_call(self, frame: FrameType, event: str, argument: object) -> Any:
        with despite(Exception):
            if self._running:
                return (
                    self._in_compiled(frame) if torch_kernels.is_generated(frame.f_code) else None
                )
        self._leave_this_thread()
        return None

    def _leave_this_thread(self, *_: object) -> None:
        if sys.gettrace() == self._on_autograd_call:
            sys.settrace(None)

    def _weigh(self, nodes: list[Any]) -> None:
        """A storage counts once, for the first node that saved it. Weights are no activations."""
        own = (
            _own(one, of) for one in self._modules.values() for of in ("_parameters", "_buffers")
        )
        weights = [each for held in own for each in held.values()]
        leaves = (node.variable for node in nodes if type(node).__name__ == "AccumulateGrad")
        weights += (each for each in leaves if type(each) is self._torch.nn.Parameter)
        counted, saved = {self._storage(each)[0] for each in weights}, dict[int, int]()
        try:
            for node in sorted(nodes, key=lambda node: node._sequence_nr()):
                if type(node).__name__ == "ConvolutionBackward0":
                    wanted = sum(each is not None for each, _ in node.next_functions[:2])
                    shapes = (tuple(getattr(each, "shape", ())) for each in _saved_by(node))
                    self.recording.gradients[str(tuple(shapes))] = wanted
                for address, size in map(self._storage, _saved_by(node)):
                    if address not in counted:
                        counted.add(address)
                        saved[node._sequence_nr()] = saved.get(node._sequence_nr(), 0) + size
        except AttributeError:  # an older torch does not show what is saved
            return
        self.recording.saved.append(saved)

    def _storage(self, tensor: Any) -> tuple[int, int]:
        """Its address and size. A subclass's methods might do anything, so it is left alone."""
        if type(tensor) in (self._torch.Tensor, self._torch.nn.Parameter):
            with despite(RuntimeError):  # it is sparse, or under vmap
                storage = tensor.untyped_storage()
                return storage.data_ptr(), storage.nbytes()
        return 0, 0


def _calls(thread: list[Any]) -> Iterator[tuple[str, Any, Any]]:
    """Names, with the events that start and end them. One that ends elsewhere is no time here."""
    started = {}
    for event in thread:
        if (kind := event.kind()) == "push":
            started[event.handle()] = event
        elif (
            kind == "pop" and (start := started.pop(event.handle(), None)) and not start.is_async()
        ):
            yield start.name(), start, event


def _graph(outputs: Any) -> list[Any]:
    waiting = [getattr(each, "grad_fn", None) for each in outputs]
    nodes = {}
    while waiting:
        if (node := waiting.pop()) is not None and id(node) not in nodes:
            nodes[id(node)] = node
            waiting += (each for each, _ in node.next_functions)
    return list(nodes.values())


def _saved_by(node: Any) -> Iterator[Any]:
    for name in _saved_names(node.__class__):
        with despite(RuntimeError):  # an earlier pass has freed it
            held = getattr(node, name)
            yield from (each.data for each in (held if type(held) is tuple else [held]) if each)


@functools.lru_cache(maxsize=1024)
def _saved_names(kind: Any) -> list[str]:
    return [name for name in dir(kind) if name.startswith(_SAVED)]


def _own(module: Any, what: str) -> dict[str, Any]:
    """Its own parameters, buffers or children, without running any method of the user's."""
    return dict(vars(module).get(what, {}).items())


def _named(module: Any, name: str, seen: set[int]) -> Iterator[tuple[int, tuple[str, str]]]:
    """A wrapper has the name and the class of what it wraps."""
    seen.add(id(module))
    inner, children = module, _own(module, "_modules")
    while (wrapped := _wrapped(inner)) is not None:
        inner = wrapped
    yield id(module), (name, type(inner).__name__)
    for key, child in children.items():
        if child is not None and id(child) not in seen:
            yield from _named(child, name if child is _wrapped(module) else _join(name, key), seen)


def _wrapped(module: Any) -> Any:
    keys = ("module",) if type(module).__name__ in _PARALLEL else _WRAPPED
    return next((child for key, child in _own(module, "_modules").items() if key in keys), None)


def _join(prefix: str, name: str) -> str:
    return ".".join(filter(None, (prefix, name)))
