"""The values of constant numeric expressions, such as `-2**32 + 1` or `finfo(float32).min`."""

import ast
import operator
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import product
from typing import Any

from ampfix.analysis.graphs import reachable
from ampfix.analysis.queries import cut_off, limits
from ampfix.analysis.syntax.nodes import argument
from ampfix.analysis.tensors.dtypes import named_dtypes
from ampfix.analysis.tensors.evaluator import Alternatives, Operator
from ampfix.analysis.values.abstract import AllocationSite, Field, Frame, Library, Part, Value
from ampfix.analysis.values.origins import origin

FLOAT16_MAX = 65504.0
FLOAT16_MIN_NORMAL = 6e-5
_FLOAT32 = {"min": -3.4e38, "max": 3.4e38, "eps": 1.19e-7, "tiny": 1.18e-38}
_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
}
Numbers = tuple[float, ...]


class _Constants(Alternatives[float]):
    unknown = ()
    has_summaries = True

    def leaf(self, value: Value) -> Numbers:
        match value:
            case AllocationSite(node=ast.Constant(value=int() | float() as number)) if (
                abs(number) < 1e300
            ):
                return (float(number),)
            case Library(name="tensorflow.float32.min" | "tensorflow.float32.max"):
                return (_FLOAT32[value.name[-3:]],)
        return ()

    def container(self, site: AllocationSite) -> Numbers:
        return ()

    def part(self, part: Part) -> Numbers:
        match part:
            case Part(
                AllocationSite(api="torch.finfo" | "numpy.finfo", node=ast.Call() as call),
                Field(name),
            ):
                explicit = argument(call, 0)
                is_fixed = getattr(explicit, "attr", "dtype") != "dtype"
                if is_fixed and name in _FLOAT32 and named_dtypes(explicit) == ["float32"]:
                    return (_FLOAT32[name],)
        return ()

    def operator(self, node: Operator, frame: Frame | None) -> Numbers:
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
            return tuple(-number for number in self.evaluate(node.operand, frame))
        if not isinstance(node, ast.BinOp) or type(node.op) not in _OPERATORS:
            return ()
        left = self.evaluate(node.left, frame)
        right = left and _CONSTANTS.evaluate(node.right, frame)
        if not right or _is_recurrence(node, frame):
            return ()
        found = []
        for a, b in product(left, right):
            with suppress(ArithmeticError, TypeError):
                found.append(float(_OPERATORS[type(node.op)](a, b)))
        finite = _finite(found)
        if len(finite) > (most := limits(node).values):
            cut_off(node, f"this can be more than {most:,} numbers")
        return finite[:most]

    def apply(self, call: ast.Call, site: AllocationSite) -> Numbers:
        match site.api, call.args:
            case "builtins.float", [ast.Constant(value=str() as digits)]:
                with suppress(ValueError):
                    return _finite([float(digits)])
            case "builtins.float", [given]:
                return self.evaluate(given, site.frame)
            case "keras.backend.epsilon" | "keras.config.epsilon", _:
                return (1e-7,)
        return ()


def _finite(found: list[float]) -> Numbers:
    return tuple(dict.fromkeys(number for number in found if abs(number) < float("inf")))


def _is_recurrence(node: ast.AST, frame: Frame | None) -> bool:
    """Whether an operation takes in its own result, as a counter does, and so is no constant."""

    def operand_sites(site: AllocationSite) -> Iterator[AllocationSite]:
        given = site.node.args if site.api == "builtins.float" else ()  # type: ignore[attr-defined]
        is_arithmetic = isinstance(site.node, ast.BinOp | ast.UnaryOp)
        operands = ast.iter_child_nodes(site.node) if is_arithmetic else given
        values = (v for o in operands if isinstance(o, ast.expr) for v in origin(o, site.frame))
        return (value for value in values if isinstance(value, AllocationSite))

    return any(
        site.node is node
        for site in reachable(operand_sites(AllocationSite(node, frame)), operand_sites)
    )


class _Tables(_Constants):
    def container(self, site: AllocationSite) -> Numbers:
        listed = site.node.elts if isinstance(site.node, ast.List | ast.Tuple) else ()
        return self.join(self.evaluate(element, site.frame) for element in listed)

    def apply(self, call: ast.Call, site: AllocationSite) -> Numbers:
        if site.api in ("numpy.array", "numpy.asarray"):
            return self.evaluate(argument(call, 0), site.frame)
        return super().apply(call, site)


_CONSTANTS, _TABLES = _Constants("numbers"), _Tables("tables")


def numbers(node: ast.AST | None, frame: Frame | None = None) -> Numbers:
    """The finite numbers that `node` is known to be in some run."""
    return _CONSTANTS.evaluate(node, frame)


def numbers_in(node: ast.AST | None, frame: Frame | None = None) -> Numbers:
    """The same, with those that lists and NumPy's arrays of them hold."""
    return _TABLES.evaluate(node, frame)


def is_large(node: ast.AST | None, frame: Frame | None) -> bool:
    return any(abs(number) > FLOAT16_MAX for number in numbers_in(node, frame))


def is_tiny(node: ast.AST | None, frame: Frame | None) -> bool:
    return any(0 < abs(number) < FLOAT16_MIN_NORMAL for number in numbers_in(node, frame))
