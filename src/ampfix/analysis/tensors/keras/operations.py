"""Raw operations: the operators and the functions of `tf`, `keras.backend` and `keras.ops`.

Unlike a layer, a raw operation does not cast its operands to the policy's dtype.
"""

import ast
from collections.abc import Callable, Iterable, Iterator

from ampfix.analysis.graphs import reachable
from ampfix.analysis.library import tensorflow as table
from ampfix.analysis.library.ops import OPERANDS, Op
from ampfix.analysis.queries import query
from ampfix.analysis.syntax.module import per_file
from ampfix.analysis.syntax.nodes import (
    argument,
    class_of,
    function_of,
    last_name,
    parent,
    passed_to,
)
from ampfix.analysis.tensors.dtype_names import dtype_source
from ampfix.analysis.tensors.operations import Operation, function_call
from ampfix.analysis.values.abstract import AllocationSite, Frame, Value
from ampfix.analysis.values.call_graph import own_calls
from ampfix.analysis.values.classes import is_metric
from ampfix.analysis.values.flow import Flow, Use
from ampfix.analysis.values.local_flow import source
from ampfix.analysis.values.origins import api, constant, merged_origin, origin

_ARITHMETIC = (
    ast.Add | ast.Sub | ast.Mult | ast.Div | ast.MatMult | ast.Pow | ast.Mod | ast.FloorDiv
)
_ADDS_VARIABLE = (".add_weight", ".add_variable")


def operation(node: ast.AST | None, frame: Frame | None = None) -> Operation | None:
    if not isinstance(node, ast.Call):
        return None
    return _operation_by_import(node) if source(node).api else _operation(node, api(node, frame))


@per_file
def _operation_by_import(call: ast.Call) -> Operation | None:
    return _operation(call, api(call))


def _operation(call: ast.Call, name: str) -> Operation | None:
    return function_call(call, name) if name and table.OPERATION_HOMES.fullmatch(name) else None


def operation_name(node: ast.AST | None, frame: Frame | None = None) -> str:
    """`reduce_mean` for a call of `tf.reduce_mean`; empty if `node` calls no raw operation."""
    return op.name.rpartition(".")[2] if (op := operation(node, frame)) else ""


def record(node: ast.AST | None, frame: Frame | None = None) -> Op | None:
    return op.record if (op := operation(node, frame)) else None


def has_trait(node: ast.AST | None, frame: Frame | None, trait: str) -> bool:
    return (op := operation(node, frame)) is not None and op.has(trait)


def is_random_float(node: ast.AST | None, frame: Frame | None) -> bool:
    """Whether a call draws random floats and accepts a `dtype`."""
    op = record(node, frame)
    return bool(op and "random" in op.traits and creates_float32(op) and op.having("dtype"))


def creates_float32(found: Op) -> bool:
    """Whether an operation takes no tensor, and creates a float32 one by default."""
    return found.dtype == "float32" and not found.having(*OPERANDS)


def builtin_loss(call: ast.Call, frame: Frame | None) -> str:
    """The name of the Keras loss or metric, function or object, that `call` computes."""
    if table.LOSS_NAMES.fullmatch(name := api(call, frame)) and operation(call, frame):
        return name
    for callee in () if source(call).api else merged_origin(call.func, frame):
        if isinstance(callee, AllocationSite) and table.LOSS_NAMES.fullmatch(callee.api):
            return callee.api
    return ""


def assigns_variable(node: ast.AST | None, frame: Frame | None) -> bool:
    """Whether `node` updates a raw `tf.Variable` or a metric's, which never autocast."""
    match node:
        case ast.Call(func=ast.Attribute(attr="assign" | "assign_add" | "assign_sub", value=owner)):
            values = origin(owner, frame)
            return bool(values) and all(
                isinstance(v, AllocationSite)
                and (v.api == "tensorflow.Variable" or is_metric_state(v))
                for v in values
            )
    return False


def is_metric_state(site: AllocationSite) -> bool:
    """Whether a value is a variable of a `Metric`, which no policy makes half."""
    cls = class_of(function_of(site.node)) if site.api in _ADDS_VARIABLE else None
    return cls is not None and is_metric(cls)


def dtype_argument(node: ast.AST | None, frame: Frame | None = None) -> ast.expr | None:
    return op.dtype_argument if (op := operation(node, frame)) else None


def operands(node: ast.AST, frame: Frame | None) -> list[ast.expr] | None:
    """The tensors that go into an operation and must have one dtype; None for any other node."""
    if isinstance(node, ast.Call) and source(node).api:
        return _operands_by_import(node)
    return _operands(node, frame)


@per_file
def _operands_by_import(call: ast.Call) -> list[ast.expr] | None:
    return _operands(call, None)


def _operands(node: ast.AST, frame: Frame | None) -> list[ast.expr] | None:
    match node:
        case ast.BinOp(op=op) if isinstance(op, _ARITHMETIC):
            return [node.left, node.right]
        case ast.AugAssign(op=op) if isinstance(op, _ARITHMETIC):
            return [node.target, node.value]
        case ast.UnaryOp(op=ast.USub() | ast.UAdd()):
            return [node.operand]
        case ast.Compare(
            ops=[ast.Lt() | ast.LtE() | ast.Gt() | ast.GtE() | ast.Eq() | ast.NotEq()]
        ):
            return [node.left, *node.comparators]
        case ast.Call(func=ast.Attribute(value=variable), args=[value]) if assigns_variable(
            node, frame
        ):
            return [variable, value]
        case ast.Call() if builtin_loss(node, frame):
            return [given] if (given := argument(node, 1, "y_pred")) else []
        case ast.Call() if called := operation(node, frame):
            found = called.record
            is_count = found and found.dtype == "int64" and not found.having("match")
            ignores_them = found is None or is_count or called.dtype_argument
            return [] if ignores_them else called.tensors(*OPERANDS)
    return None


def keeps_dtype(node: ast.AST, frame: Frame | None) -> bool:
    """Whether an operation's result has the dtype of its operands."""
    if op := operation(node, frame):
        return op.record is None or op.record.dtype == "same" or is_nearest_resize(op, frame)
    return not isinstance(node, ast.Compare)


def is_product(node: ast.AST, frame: Frame | None = None) -> bool:
    return isinstance(getattr(node, "op", None), ast.MatMult) or has_trait(node, frame, "product")


def divides(node: ast.AST, frame: Frame | None) -> bool:
    names = ("divide", "truediv", "true_divide", "divide_no_nan")
    return isinstance(getattr(node, "op", None), ast.Div) or operation_name(node, frame) in names


def is_nearest_resize(op: Operation, frame: Frame | None) -> bool:
    """Whether `op` is a `tf.image.resize` by the one method that keeps the dtype."""
    method = op.argument(2, "method") if op.name == "image.resize" else None
    return last_name(method) == "NEAREST_NEIGHBOR" or constant(method, frame) == "nearest"


def direct_consumer(node: ast.AST) -> ast.AST | None:
    """The call that `node` is an argument of, or else its parent."""
    return passed[0] if (passed := passed_to(node)) else parent(node)


def operation_on(node: ast.AST, frame: Frame | None) -> tuple[ast.AST, list[ast.expr]] | None:
    """The operation that takes `node` (or, for a list, its items), and all its operands."""
    consumer = direct_consumer(node)
    found = operands(consumer, frame) if consumer else None
    if found and (op := operation(consumer, frame)):
        found = [*found, *op.given("any")]  # Such as labels, which it converts.
    if consumer and found and (node in found or parent(found[0]) is node):
        return consumer, found
    return None


class ForwardSlice(Flow):
    """Follows tensors forward, through variables, calls and raw operations."""

    def __init__(self, *starts: Use, within: Frame | None = None) -> None:
        super().__init__(tensor=True, within=within)
        for start in starts:
            self.push(start)

    def steps(
        self, continues: Callable[[ast.AST, Use], bool] = lambda at, use: True
    ) -> Iterator[tuple[Use, ast.AST | None, list[ast.expr]]]:
        """Each use, with the raw operation that takes it, if any, and that operation's operands.
        The operation's result is followed too, if `continues` accepts it."""
        for use in self:
            at, given = operation_on(use.node, use.frame) or (None, [])
            yield use, at, given
            if at and continues(at, use):
                self.push(use.at(at, ()))


def backward_slice(values: Iterable[Value]) -> Iterator[AllocationSite]:
    """The sites that create `values` and, through raw operations, those of their operands."""
    return (v for v in reachable(values, operand_values) if isinstance(v, AllocationSite))


@query(bottom="")
def operations_namespace(code: ast.AST) -> str:
    """The namespace whose operations `code` uses: `tensorflow`, `keras.ops` or `keras.backend`."""
    used = [api(call) for call in own_calls(code) if record(call)]
    namespaces = ("tensorflow", "keras.ops", "keras.backend")
    return next((n for n in namespaces if any(name.startswith(n) for name in used)), "")


def dtype_sources(dtype: ast.expr, frame: Frame | None) -> list[Value]:
    """The tensors that a dtype expression, such as `x.dtype`, is read from."""
    return [tensor for value in origin(dtype, frame) for tensor in dtype_source(value) or ()]


def operand_values(value: Value) -> list[Value]:
    """The operands of the operation that produced `value`."""
    if not isinstance(value, AllocationSite):
        return []
    given = operands(value.node, value.frame) or ()
    return [inner for operand in given for inner in origin(operand, value.frame)]
