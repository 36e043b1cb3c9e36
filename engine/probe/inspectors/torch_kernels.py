"""The lines and modules from which the kernels of `torch.compile` come.

Inductor generates a Python file that calls its kernels one by one, and keeps the stack of each
operation that went into them. Those stacks name no module, and on a hit in Inductor's cache their
line numbers are those of an earlier version of the file. So they are looked up by their text among
the operations that Dynamo has traced in this process.
"""

import linecache
import re
import sys
from collections.abc import Iterator
from types import CodeType
from typing import Any, NamedTuple

from ..handlers import despite
from ..unseen import after_import, change_argument
from .recording import Modules, Origin
from .user_code import Stack

_FRAME = re.compile(r'File "(.+)", line (\d+), in (.+)')
_FUSED = re.compile(r"\s*((?:cpp|triton|mps|halide)_\w+?)(?:_\d+)?(?:\.run)?\(")
_OPERATOR = re.compile(r"\s*(?:\w+ = )?(?:extern_kernels|aten|torch\.ops\.\w+)\.")
_SOURCE_NODES = re.compile(r"Source Nodes: \[(.*?)\]")
_CHILD = re.compile(r"\._modules\['(.*?)'\]|\[(\d+)\]|\['(.*?)'\]")
_ROOT = re.compile(r"(?:getattr\()*[LG]\['(.*?)'\]")
_SUMMED_GRADIENTS = "Gradient addition node"  # which autograd appends to a stack


class _Traced(NamedTuple):
    origin: Origin
    name: str  # of its node
    form: str  # its module's class, and its shapes


_traced: dict[int, dict[tuple[Origin, str], _Traced]] = {}  # by the hash of a stack's text


def listen_to_dynamo() -> None:
    """Call this before the user's code compiles anything."""

    def hook(dynamo: Any) -> None:
        with despite(AttributeError):  # then kernels count towards the calling line
            change_argument(dynamo.output_graph.OutputGraph, "call_user_compiler", 1, "gm", _note)

    after_import("torch._dynamo", hook)


def _note(graph: Any, *_: object) -> Any:
    with despite(Exception):
        nodes = [node for node in graph.graph.nodes if node.stack_trace and node.op[:4] == "call"]
        paths = {
            path for node in nodes for path, _ in node.meta.get("nn_module_stack", {}).values()
        }
        several = len({root[1] for path in paths if (root := _ROOT.match(path))}) > 1
        for node in nodes:
            modules = _modules(node.meta.get("nn_module_stack", {}).values(), several)
            values = (each.meta.get("example_value") for each in (node, *node.all_input_nodes))
            form = repr((modules[-1:] and modules[-1][1], [getattr(v, "shape", 0) for v in values]))
            traced = _Traced(Origin(_stack(node.stack_trace), modules), node.name, form)
            _traced.setdefault(_key(node.stack_trace), {})[traced[:2]] = traced
    return graph


def _modules(entries: Any, several: bool) -> Modules:
    """Dynamo names a module by an expression, such as `L['self']._modules['h'][0]`."""
    found = []
    for path, kind in entries:
        if root := _ROOT.match(path):
            rest = _CHILD.sub(lambda at: f".{at[1] or at[2] or at[3]}", path[root.end() :])
            rest = re.sub(r", '(\w+)'\)", r".\1", rest).replace("._orig_mod", "")
            prefix = root[1] * (several and root[1] != "self")
            found.append(((prefix + rest).lstrip("."), getattr(kind, "__name__", str(kind))))
    return tuple(found)


def _stack(trace: str) -> Stack:
    return tuple((file, int(line), function) for file, line, function in _FRAME.findall(trace))


def _key(trace: str) -> int:
    return hash(_FRAME.sub(r"\3", trace.partition(_SUMMED_GRADIENTS)[0]).strip())


def _line_maps() -> Any:
    cache = getattr(sys.modules.get("torch._inductor.codecache"), "PyCodeCache", None)
    return getattr(cache, "linemaps", {})


def is_generated(code: CodeType) -> bool:
    return code.co_filename in _line_maps()


def kernels_in(file: str) -> Iterator[tuple[int, tuple[str | None, list[list[Origin]]]]]:
    """By line. A kernel holds the operations that were noted since the one before it."""
    traces: dict[int, list[str]] = {}
    for line, trace in zip(*_line_maps()[file], strict=True):
        traces.setdefault(line, []).append(trace or "")
    waiting, named = list[str](), list[str]()
    for number, text in enumerate(linecache.getlines(file), 1):
        waiting += traces.get(number, ())
        if nodes := _SOURCE_NODES.search(text):
            named = nodes[1].split(", ")
        elif (fused := _FUSED.match(text)) or _OPERATOR.match(text):
            origins = (_origins(each, named) for each in (waiting if fused else waiting[-1:]))
            yield number, (fused[1] if fused else None, [each for each in origins if each])
            waiting, named = [], []


def _origins(trace: str, named: list[str]) -> list[Origin]:
    """Several modules may have run the same lines. The work is shared among those that are alike,
    such as repeated blocks, and otherwise goes to the module that holds them all."""
    found = list(_traced.get(_key(trace), {}).values())
    found = [each for each in found if each.origin.stack == _stack(trace)] or found
    if hits := [each for name in named for each in found if each.name == name]:
        return [hits[-1].origin]
    forms: dict[Origin, list[str]] = {}
    for each in found:
        forms.setdefault(each.origin, []).append(each.form)
    if len({tuple(each) for each in forms.values()}) <= 1:
        return list(forms)
    levels = zip(*(origin.modules for origin in forms), strict=False)
    shared = tuple(level[0] for level in levels if len(set(level)) == 1)
    return list(dict.fromkeys(Origin(origin.stack, shared) for origin in forms))
