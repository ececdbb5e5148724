"""Numbers that a half type cannot hold: large and tiny constants, positions and counts."""

import ast

from ampfix.analysis.library import precision as table
from ampfix.analysis.queries import query
from ampfix.analysis.syntax.nodes import literal
from ampfix.analysis.tensors.dtypes import dtype_of
from ampfix.analysis.tensors.facts import all_are
from ampfix.analysis.tensors.keras import operations
from ampfix.analysis.values.abstract import Frame, Made, whole_of
from ampfix.analysis.values.origins import origin


@query(bottom=False)
def is_count(node: ast.AST, frame: Frame | None) -> bool:
    """Whether integers are positions, a sum or a product of sizes."""
    for value in origin(node, frame):
        value = whole_of(value)
        if not isinstance(value, Made) or not operations.keeps_dtype(value.node, value.frame):
            continue
        made, inner = value.node, operations.operands(value.node, value.frame) or []
        if operations.operation_name(made, value.frame) in table.COUNTS:
            return True
        is_product = isinstance(made, ast.BinOp) and isinstance(made.op, ast.Mult)
        if is_product and all(all_are(dtype_of(side, value.frame), "int64") for side in inner):
            return True
        if any(is_count(operand, value.frame) for operand in inner):
            return True
    return False


@query()
def magnitudes(node: ast.AST, frame: Frame | None) -> tuple[float, ...]:
    """The sizes of the constant numbers that `node` may be."""
    found: list[float] = []
    for value in origin(node, frame):
        match value:
            case Made(node=ast.Constant(value=int() | float() as number)):
                found.append(abs(number))
            case Made(node=ast.UnaryOp(operand=inner)):
                found += magnitudes(inner, value.frame)
            case Made(node=ast.BinOp(ast.Constant(int() | float() as a), ast.Pow(), right)):
                if isinstance(power := literal(right), int | float) and a and abs(power) < 100:
                    found.append(min(abs(a), 1e3) ** power)
            case Made(api="keras.backend.epsilon" | "keras.config.epsilon"):
                found.append(1e-7)
    return tuple(found)


def is_large(node: ast.AST, frame: Frame | None) -> bool:
    return any(size > table.LARGEST_HALF for size in magnitudes(node, frame))


def is_tiny(node: ast.AST, frame: Frame | None) -> bool:
    return any(0 < size < table.SMALLEST_HALF for size in magnitudes(node, frame))
