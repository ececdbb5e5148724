"""Raw TensorFlow operations: operators, and functions of `tf`, `keras.backend` and `keras.ops`."""

import ast

from ampfix.analysis.library import tensorflow as table
from ampfix.analysis.syntax.nodes import argument, parent, passed_to
from ampfix.analysis.values.abstract import Frame, Made, Value
from ampfix.analysis.values.call_graph import own_calls
from ampfix.analysis.values.origins import api, origin

_ARITHMETIC = (
    ast.Add | ast.Sub | ast.Mult | ast.Div | ast.MatMult | ast.Pow | ast.Mod | ast.FloorDiv
)


def operation_name(node: ast.AST | None, frame: Frame | None = None) -> str:
    """`reduce_mean` for a call of `tf.reduce_mean`; nothing for what is no such operation."""
    name = api(node, frame) if node else ""
    return name.rpartition(".")[2] if table.OPERATION_HOMES.fullmatch(name) else ""


def builtin_loss(call: ast.Call, frame: Frame | None) -> str:
    """The name of the Keras loss or metric, function or object, that `call` computes."""
    if table.LOSS_NAMES.fullmatch(name := api(call, frame)) and operation_name(call, frame):
        return name
    made = (value.api for value in origin(call.func, frame) if isinstance(value, Made))
    return next((name for name in made if table.LOSS_NAMES.fullmatch(name)), "")


def assigns_variable(node: ast.AST | None, frame: Frame | None) -> bool:
    """Whether `node` updates a raw `tf.Variable`, which takes its own dtype and no other."""
    match node:
        case ast.Call(func=ast.Attribute(attr="assign" | "assign_add" | "assign_sub", value=owner)):
            values = origin(owner, frame)
            return bool(values) and all(
                getattr(v, "api", "") == "tensorflow.Variable" for v in values
            )
    return False


def dtype_argument(call: ast.Call, name: str) -> ast.expr | None:
    return argument(call, 1 if name in table.CASTS else table.CREATORS.get(name), "dtype")


def operands(node: ast.AST, frame: Frame | None) -> list[ast.expr] | None:
    """The tensors that go into an operation and must have one dtype; None for any other node."""
    match node:
        case ast.BinOp(op=op) if isinstance(op, _ARITHMETIC):
            return [node.left, node.right]
        case ast.AugAssign(op=op) if isinstance(op, _ARITHMETIC):
            return [node.target, node.value]
        case ast.UnaryOp(op=ast.USub() | ast.UAdd()):
            return [node.operand]
        case ast.Compare(ops=[ast.Lt() | ast.LtE() | ast.Gt() | ast.GtE()]):
            return [node.left, *node.comparators]
        case ast.Call(func=ast.Attribute(value=variable), args=[value]) if assigns_variable(
            node, frame
        ):
            return [variable, value]
        case ast.Call() if builtin_loss(node, frame):
            return [given] if (given := argument(node, 1, "y_pred")) else []
        case ast.Call() if name := operation_name(node, frame):
            return _call_operands(node, name)
    return None


def _call_operands(call: ast.Call, name: str) -> list[ast.expr]:
    if name in table.NO_TENSOR or name in table.INTEGER_RESULTS or dtype_argument(call, name):
        return []
    if name in table.CREATORS and name not in table.FROM_VALUES and not name.endswith("_like"):
        return []
    positions = (1,) if name in ("fill", "full") else table.AGREEING.get(name, (0,))
    found = [given for index in positions if (given := argument(call, index))]
    found += (keyword.value for keyword in call.keywords if keyword.arg in table.TENSOR_KEYWORDS)
    if name in table.AGREEING and name.endswith("with_logits") and "sparse" not in name:
        found += (keyword.value for keyword in call.keywords if keyword.arg == "labels")
    if name in table.JOINS and found and isinstance(found[0], ast.List | ast.Tuple):
        return list(found[0].elts)
    return found


def keeps_dtype(node: ast.AST, frame: Frame | None) -> bool:
    """Whether an operation's result has the dtype of its operands."""
    if isinstance(node, ast.Compare) or interpolates(node, frame):
        return False
    return operation_name(node, frame) not in table.BOOL_RESULTS


def interpolates(node: ast.AST, frame: Frame | None) -> bool:
    """Whether `node` is a `tf.image.resize` with the default method, which gives float32."""
    if not isinstance(node, ast.Call) or api(node, frame) != "tensorflow.image.resize":
        return False
    return argument(node, 2, "method") is None


def operation_on(node: ast.AST, frame: Frame | None) -> tuple[ast.AST, list[ast.expr]] | None:
    """The operation that takes `node` (or, for a list, its items) as an operand, with them all."""
    passed = passed_to(node)
    taker = passed[0] if passed else parent(node)
    found = operands(taker, frame) if taker else None
    if taker and found and (node in found or parent(found[0]) is node):
        return taker, found
    return None


def operations_home(code: ast.AST) -> str:
    """`tensorflow`, `keras.ops` or `keras.backend`: the one whose operations some code uses."""
    used = [api(call) for call in own_calls(code) if operation_name(call)]
    used = [name for name in used if name.rpartition(".")[2] not in table.NO_TENSOR]
    homes = ("tensorflow", "keras.ops", "keras.backend")
    return next((home for home in homes if any(name.startswith(home) for name in used)), "")


def operand_values(value: Value) -> list[Value]:
    """What goes into the operation that made `value`."""
    if not isinstance(value, Made):
        return []
    given = operands(value.node, value.frame) or ()
    return [inner for operand in given for inner in origin(operand, value.frame)]
