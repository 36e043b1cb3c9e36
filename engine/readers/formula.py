"""`--work`: arithmetic on a size, evaluated without running any code."""

import ast
import math
import operator
from collections.abc import Callable, Mapping

from ..errors import InputError
from .reading import listing

_MAX_LENGTH = 200  # keeps the parser's recursion shallow
_OPERATORS: dict[type[ast.operator], Callable[[float, float], float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: math.pow,
}
_FUNCTIONS: dict[str, Callable[[float], float]] = {
    "log": math.log,
    "log2": math.log2,
    "sqrt": math.sqrt,
}


class Formula:
    def __init__(self, text: str) -> None:
        self._text = text
        try:
            if len(text) > _MAX_LENGTH:
                raise ValueError(text)
            self._tree = ast.parse(text.strip().replace("^", "**").replace("×", "*"), mode="eval")
        except (SyntaxError, ValueError):
            raise self._error("write arithmetic such as 4*n*n or 2**n") from None

    def work(self, values: Mapping[str, float]) -> float:
        """`values` are by name in lower case, and hold "size"."""
        try:
            work = self._value(self._tree.body, values)
        except (ArithmeticError, ValueError):
            work = math.nan
        if not 0 <= work < math.inf:
            raise self._error(f"it gives no amount of work at size {values['size']:g}")
        return work

    def _value(self, node: ast.expr, values: Mapping[str, float]) -> float:
        match node:
            case ast.Constant(value=int() | float() as number):
                return float(number)
            case ast.Name(id=name) if name.lower() in values:
                return values[name.lower()]
            case ast.Name(id=name):
                names = listing((each for each in values if each.isidentifier()), 8)
                raise self._error(f"{name} is not known here, only {names}")
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](self._value(left, values), self._value(right, values))
            case ast.UnaryOp(ast.USub(), operand):
                return -self._value(operand, values)
            case ast.Call(ast.Name(id=name), [argument], []) if name in _FUNCTIONS:
                return _FUNCTIONS[name](self._value(argument, values))
        raise self._error(f"use numbers, names, + - * / ** and {', '.join(_FUNCTIONS)}")

    def _error(self, reason: str) -> InputError:
        return InputError(f"--work {listing([self._text])}: {reason}")
