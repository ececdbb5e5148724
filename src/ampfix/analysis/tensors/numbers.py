"""The values of constant numeric expressions, such as `-2**32 + 1` or `finfo(float32).min`."""

import ast
import operator
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from ampfix.analysis.graphs import reachable
from ampfix.analysis.queries import cut_off, limits, query
from ampfix.analysis.syntax.nodes import argument
from ampfix.analysis.tensors.dtypes import named_dtypes
from ampfix.analysis.values.abstract import Field, Frame, Library, Made, Part, Value
from ampfix.analysis.values.origins import origin

FLOAT16_MAX = 65504.0
_FLOAT32 = {"min": -3.4e38, "max": 3.4e38, "eps": 1.19e-7, "tiny": 1.18e-38}
_KERAS_EPSILON = ("keras.backend.epsilon", "keras.config.epsilon")
_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
}


def numbers(node: ast.AST | None, frame: Frame | None = None) -> tuple[float, ...]:
    """The finite numbers that `node` is known to be in some run."""
    return _numbers(node, frame) if node else ()


@query()
def _numbers(node: ast.AST, frame: Frame | None) -> tuple[float, ...]:
    found = (number for value in origin(node, frame) for number in _evaluate(value))
    finite = tuple(dict.fromkeys(n for n in found if abs(n) < float("inf")))
    if len(finite) > (most := limits(node).values):
        cut_off(node, f"this can be more than {most:,} numbers")
    return finite[:most]


def _evaluate(value: Value) -> Iterator[float]:
    match value:
        case Made(node=ast.Constant(value=int() | float() as number)) if abs(number) < 1e300:
            yield float(number)
        case Made(node=ast.UnaryOp(op=ast.USub(), operand=operand)):
            yield from (-number for number in numbers(operand, value.frame))
        case Made(node=ast.BinOp(left=left, op=op, right=right)) if type(op) in _OPERATORS:
            if _is_recurrence(value.node, value.frame):
                return
            for a in numbers(left, value.frame):
                for b in numbers(right, value.frame):
                    try:
                        yield float(_OPERATORS[type(op)](a, b))
                    except (ArithmeticError, TypeError):
                        continue
        case Made(api="builtins.float", node=ast.Call(args=[ast.Constant(value=str() as digits)])):
            with suppress(ValueError):
                yield float(digits)
        case Made(api="builtins.float", node=ast.Call(args=[given])):
            yield from numbers(given, value.frame)
        case Made() if value.api in _KERAS_EPSILON:
            yield 1e-7
        case Library(name="tensorflow.float32.min" | "tensorflow.float32.max"):
            yield _FLOAT32[value.name[-3:]]
        case Part(Made(api="torch.finfo" | "numpy.finfo", node=ast.Call() as call), Field(name)):
            told = argument(call, 0)
            is_fixed = getattr(told, "attr", "dtype") != "dtype"
            if is_fixed and name in _FLOAT32 and named_dtypes(told) == ["float32"]:
                yield _FLOAT32[name]


def _is_recurrence(node: ast.AST, frame: Frame | None) -> bool:
    """Whether an operation takes in its own result, as a counter does, and so is no constant."""

    def makers(made: Made) -> Iterator[Made]:
        is_arithmetic = isinstance(made.node, ast.BinOp | ast.UnaryOp)
        operands = ast.iter_child_nodes(made.node) if is_arithmetic else ()
        values = (v for o in operands if isinstance(o, ast.expr) for v in origin(o, made.frame))
        return (value for value in values if isinstance(value, Made))

    return any(made.node is node for made in reachable(makers(Made(node, frame)), makers))
