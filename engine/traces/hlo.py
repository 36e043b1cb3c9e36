"""A compiled JAX program: the lines, name scopes and arithmetic of each of its operations.

Field numbers are those of xla/service/hlo.proto and xla/xla_data.proto.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator
from functools import cached_property, lru_cache
from itertools import groupby, takewhile
from typing import NamedTuple

from ..probe.inspectors.recording import Modules, Origin
from ..probe.inspectors.user_code import Stack
from ..session.parts import OperatorSite
from .protobuf import Message
from .spans import Part

_MODULE, _COMPUTATIONS, _ENTRY, _SCHEDULE, _FRAME_INDEX = 1, 3, 6, 7, 17
_INSTRUCTIONS, _COMPUTATION_ID = 2, 5
_NAME, _OPCODE, _SHAPE, _METADATA, _CONVOLUTION_AXES, _DOT_AXES = 1, 2, 3, 7, 16, 30
_WINDOW, _TARGET, _ID, _OPERANDS, _CALLED = 15, 28, 35, 36, 38
_WINDOW_AXES, _BASE_DILATION, _KERNEL_OUTPUT_AXIS, _LEFT_CONTRACTING = 1, 6, 4, 1
_OP_NAME, _SOURCE_FILE, _SOURCE_LINE, _FRAME = 2, 3, 4, 15
_ELEMENT_TYPE, _DIMENSIONS, _TUPLE = 2, 3, 4
_FILES, _FUNCTIONS, _LOCATIONS, _FRAMES = 1, 2, 3, 4
_TYPES = {10: "float16", 11: "float32", 12: "float64", 16: "bfloat16"}
_LOCAL = 0xFFFFFFFF  # of an id; newer programs put their computation's in the other bits

HOLDS_OTHERS = ("while", "conditional", "call")
_PRODUCTS = {  # by an opcode, and the library function that it calls
    "dot_general": re.compile(r"dot |custom-call .*(gemm|matmul)"),
    "conv_general_dilated": re.compile(r"convolution |custom-call __\w+\$conv"),
}
_FREE = frozenset(
    {"parameter", "constant", "bitcast", "broadcast", "reshape", "tuple", "get-tuple-element"}
)
# A fused kernel has one time, which its operations share by their elements. For each element these
# cost about so many times an addition, and a product's multiply-adds run so many to one.
_SLOW = frozenset(
    {"exponential", "exponential-minus-one", "log", "log-plus-one", "logistic", "power", "erf"}
    | {"sine", "cosine", "tan", "tanh", "atan2", "cbrt"}
)
SLOW_COST, PRODUCT_COST = 12, 1 / 16
# JAX puts these into a name as if they were scopes.
_NO_SCOPE = re.compile(
    r"while|body|cond|body_pred|branch_\d+_fun|closed_call|core_call|checkpoint|remat\d?|scan"
    r"|rematted_computation|custom_[jv][vj]p_call\w*|custom_lin|shard_map|pjit|.*->.*|"
)
_MODULE_CALL = re.compile(r"\b([A-Z]\w*)(?<!Fn)\.__call__$")  # NNX's transforms end in "Fn"
_TRANSFORMED = re.compile(r"(\w+)\((.*)\)")
_NAMES_A_FUNCTION = ("jit", "pjit", "pmap", "shard_map")


class Operation(NamedTuple):
    operator: OperatorSite
    parts: tuple[Part, ...]
    holds_others: bool
    precision: str | None  # of its products


class _Instruction:
    def __init__(self, message: Message, beside: dict[int, "_Instruction"]) -> None:
        self.message, self.opcode, self._beside = message, message.text(_OPCODE), beside
        self.name = message.text(_NAME)

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """Of its first result."""
        shape = self.message.message(_SHAPE)
        return tuple(next(shape.messages(_TUPLE), shape).numbers(_DIMENSIONS))

    @cached_property
    def operands(self) -> list["_Instruction"]:
        ids = (each & _LOCAL for each in self.message.numbers(_OPERANDS))
        return [self._beside[each] for each in ids if each in self._beside]

    @cached_property
    def metadata(self) -> Message:
        return self.message.message(_METADATA)

    @cached_property
    def path(self) -> list[str]:
        """Such as "jit(step)", "transpose(jvp(Block))" and "dot_general"."""
        return _split(self.metadata.text(_OP_NAME).partition(";")[0])

    @property
    def primitive(self) -> str:
        called = f"{self.opcode} {self.message.text(_TARGET)}"
        product = next((name for name, calls in _PRODUCTS.items() if calls.match(called)), None)
        name = product or self.path[-1].partition("[")[0]
        return self.opcode if _NO_SCOPE.fullmatch(name) or "(" in name else name

    @cached_property
    def flops(self) -> float | None:
        """None for a library's product, unless it is of two plain matrices."""
        shapes, results = [each.shape for each in self.operands[:2]], math.prod(self.shape)
        if self.opcode == "dot" and shapes:
            summed = self.message.message(_DOT_AXES).numbers(_LEFT_CONTRACTING)
            return 2.0 * results * math.prod(shapes[0][axis] for axis in summed)
        if self.opcode == "convolution" and len(shapes) == 2:
            axis = self.message.message(_CONVOLUTION_AXES).number(_KERNEL_OUTPUT_AXIS)
            axes = self.message.message(_WINDOW).messages(_WINDOW_AXES)
            gaps = math.prod(each.number(_BASE_DILATION) or 1 for each in axes)
            return 2.0 * results * math.prod(shapes[1]) / max(1, shapes[1][axis]) / gaps
        if self.opcode != "custom-call" or self.primitive not in _PRODUCTS:
            return 0.0
        if self.primitive == "dot_general" and [*map(len, (*shapes, self.shape))] == [2, 2, 2]:
            return 2.0 * math.sqrt(results * math.prod(map(math.prod, shapes)))
        return None

    @property
    def cost(self) -> int:
        elements = max(math.prod(each.shape) for each in (self, *self.operands[:1]))
        if self.opcode in ("slice", "dynamic-slice", "gather"):
            elements = math.prod(self.shape)
        elif self.opcode == "dynamic-update-slice" and len(self.operands) > 1:
            elements = math.prod(self.operands[1].shape)
        each = SLOW_COST if self.opcode in _SLOW else 1
        return round((self.flops or 0) * PRODUCT_COST) + elements * each


class Program:
    """Raises ValueError or IndexError for one that is damaged."""

    def __init__(self, proto: Message) -> None:
        self._module = module = proto.message(_MODULE)
        self._computations: dict[int, dict[int, _Instruction]] = {}
        self._named: dict[str, _Instruction] = {}
        for computation in module.messages(_COMPUTATIONS):
            own = self._computations[computation.number(_COMPUTATION_ID)] = {}
            for message in computation.messages(_INSTRUCTIONS):
                instruction = own[message.number(_ID) & _LOCAL] = _Instruction(message, own)
                # A GPU's kernel has its instruction's name, with "_" for any other sign.
                name = instruction.name
                self._named[name] = self._named[re.sub(r"\W", "_", name)] = instruction
        index = module.message(_FRAME_INDEX)
        files, functions = index.texts(_FILES), index.texts(_FUNCTIONS)
        places = [
            (files[each.number(1) - 1], each.number(3), functions[each.number(2) - 1])
            for each in index.messages(_LOCATIONS)
        ]
        self._stacks: list[Stack] = [()]  # by id, which counts from 1. Parents come first
        for frame in index.messages(_FRAMES):
            self._stacks.append((*self._stacks[frame.number(2)], places[frame.number(1) - 1]))
        self._found: dict[str, Operation] = {}
        self._function = plain_name(module.text(_NAME).removeprefix("jit_"))

    @cached_property
    def _callers(self) -> Stack:
        """The lines that all operations share."""
        used = {each.metadata.number(_FRAME) for each in self._named.values()} - {0}
        levels = zip(*(self._stacks[at] for at in used), strict=False)
        return tuple(level[0] for level in takewhile(lambda level: len(set(level)) == 1, levels))

    def _within_function(self, stack: Stack) -> Stack:
        """A stack starts with whatever called the function when it was compiled."""
        names = (plain_name(function.rpartition(".")[2]) for *_, function in stack)
        own = next((at for at, name in enumerate(names) if name == self._function), None)
        return stack[len(self._callers) if own is None else own :]

    @cached_property
    def _has_scopes(self) -> bool:
        return any(_scopes(each.path[:-1]) for each in self._named.values())

    def operation(self, name: str) -> Operation | None:
        if name not in self._found and (instruction := self._named.get(name)):
            self._found[name] = self._describe(instruction)
        return self._found.get(name)

    def library_calls(self, after: str | None, before: str | None) -> list[Operation]:
        """Those that run between two operations. None stands for an end of the program."""
        first, last = (self._named[name].name if name else None for name in (after, before))
        order = next((o for o in self._orders if (first or last) in o), self._orders[0])
        start = order.index(first) + 1 if first in order else 0
        end = order.index(last) if last in order else len(order)
        names = order[start:end] if start <= end else order[start:] + order[:end]  # in a loop
        calls = (name for name in names if self._named[name].opcode == "custom-call")
        return [*filter(None, map(self.operation, calls))]

    @cached_property
    def _orders(self) -> list[list[str]]:
        """Of each computation's instructions, and first those of the program's own."""
        entry, sequences = self._module.number(_ENTRY), self._module.message(_SCHEDULE).mapping(1)
        return [
            [self._computations[key][each & _LOCAL].name for each in sequences[key].numbers(1)]
            for key in sorted(sequences, key=lambda key: key != entry)
        ] or [[]]

    def _describe(self, outer: _Instruction) -> Operation:
        inner = [each for each in self._fused(outer) if each.opcode not in _FREE] or [outer]
        weights, names = Counter[tuple[Origin, bool]](), Counter[str]()
        for each in inner:
            names[each.primitive] += each.cost
            # The compiler's own copies and conversions have no source, and serve the others.
            if source := next((one for one in (each, outer) if one.path != [""]), None):
                backward = any("transpose(" in part for part in source.path[:-1])
                weights[self._origin(source), backward] += each.cost or 1
        main = max(inner, key=lambda each: each.cost)
        name = main.primitive if main.flops != 0 else "+".join(n for n, _ in names.most_common(3))
        counts = [each.flops for each in inner]
        operator = OperatorSite(
            name=name,
            shapes=tuple(each.shape for each in main.operands[:4] if each.shape),
            flops=None if None in counts else sum(filter(None, counts), 0.0),
        )
        parts = tuple(Part(weight / weights.total(), *key) for key, weight in weights.items())
        kind = main.operands[0].message.message(_SHAPE) if main.flops and main.operands else None
        precision = _TYPES.get(kind.number(_ELEMENT_TYPE)) if kind else None
        return Operation(operator, parts, outer.opcode in HOLDS_OTHERS, precision)

    def _fused(self, outer: _Instruction) -> Iterator[_Instruction]:
        if outer.opcode != "fusion":
            yield outer
            return
        for called in outer.message.numbers(_CALLED):
            for each in self._computations.get(called, {}).values():
                yield from self._fused(each)

    def _origin(self, instruction: _Instruction) -> Origin:
        metadata = instruction.metadata
        stack = self._stacks[metadata.number(_FRAME)] if len(self._stacks) > 1 else ()
        stack = self._within_function(tuple(line for line, _ in groupby(stack)))
        if len(self._stacks) == 1 and (file := metadata.text(_SOURCE_FILE)):
            stack = ((file, metadata.number(_SOURCE_LINE), ""),)
        scopes = _scopes(instruction.path[:-1])
        if not self._has_scopes:  # as with Flax's NNX: then the classes that were called must do
            scopes = [called[1] for *_, name in stack if (called := _MODULE_CALL.search(name))]
        modules: Modules = tuple(
            ("/".join(scopes[: at + 1]), re.sub(r"_\d+$", "", scope))
            for at, scope in enumerate(scopes)
        )
        lines = tuple((file, line, name.rpartition(".")[2]) for file, line, name in stack)
        return Origin(lines, modules)


@lru_cache(1024)  # each of a trace's events names its program
def plain_name(function: str) -> str:
    """A program's name has "_" in place of its function's signs, and loses them at its end."""
    return re.sub(r"[\W_]", "", function.removeprefix("jit("))


def _split(name: str) -> list[str]:
    """At the slashes that are in no brackets."""
    parts, depth = [""], 0
    for piece in name.split("/"):
        parts[-1] += piece
        depth += piece.count("(") + piece.count("[") - piece.count(")") - piece.count("]")
        if depth > 0:
            parts[-1] += "/"
        else:
            parts.append("")
    return parts[:-1] or [""]


def _scopes(path: list[str]) -> list[str]:
    scopes = []
    for part in path:
        if transformed := _TRANSFORMED.fullmatch(part):
            scopes += [] if transformed[1] in _NAMES_A_FUNCTION else _scopes(_split(transformed[2]))
        elif not _NO_SCOPE.fullmatch(part):
            scopes.append(part)
    return scopes
