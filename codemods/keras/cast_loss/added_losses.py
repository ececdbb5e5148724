"""The terms that layers and models add with `add_loss`."""

import ast

from ampfix.analysis.frameworks.keras.intent import further_input
from ampfix.analysis.frameworks.keras.precision import precision
from ampfix.analysis.syntax.nodes import argument, class_of, function_of, last_name, passed_to
from ampfix.analysis.tensors.dtypes import dtype_of
from ampfix.analysis.tensors.facts import HALVES, first_of
from ampfix.analysis.tensors.keras.dtypes import sets_own_dtype
from ampfix.analysis.tensors.keras.operations import operands, operation_on
from ampfix.analysis.values import classes
from ampfix.analysis.values.abstract import Made
from ampfix.analysis.values.flow import Flow
from ampfix.analysis.values.members import is_store
from ampfix.analysis.values.origins import origin


def added_loss_inputs(call: ast.Call) -> list[ast.expr]:
    """The half tensors from which the argument of `add_loss` is computed, where they come in."""
    cls = class_of(function_of(call))
    if cls and classes.is_keras(cls) and sets_own_dtype(cls):
        return []
    found = []
    pending = [node] if (node := argument(call, 0, "losses", "loss")) else []
    for node in pending:
        if not first_of(dtype_of(node), *HALVES) and not _is_cast_on_entry(node):
            continue
        makers = _makers(node)
        inner = [operands(maker, None) or [] for maker in makers]
        is_local = all(function_of(maker) is function_of(call) for maker in makers)
        if inner and all(inner) and is_local and (node in makers or _only_serve_loss(makers)):
            pending += (operand for listed in inner for operand in listed if operand not in pending)
        elif not is_store(node):
            found.append(node)
    return found


def _is_cast_on_entry(node: ast.expr) -> bool:
    """Whether `node` is a further argument of `call`, which Keras 3 casts as it does the first."""
    return isinstance(node, ast.Name) and bool(further_input(node) and precision(node, None).half)


def _makers(node: ast.expr) -> list[ast.AST]:
    """The operations that give `node` its value; none if something else may."""
    if isinstance(node, ast.Call | ast.BinOp | ast.UnaryOp):
        return [node]
    values = origin(node)
    made = [value.node for value in values if isinstance(value, Made)]
    return made if len(made) == len(values) else []


def _only_serve_loss(makers: list[ast.AST]) -> bool:
    """Whether values go nowhere but into `add_loss` and metrics, so that their dtype can change."""
    walk = Flow(makers, tensor=True)
    for use in walk:
        passed = passed_to(use.node)
        taker = last_name(passed[0].func) if passed else ""
        if met := operation_on(use.node, use.frame):
            walk.push(use.at(met[0], ()))
        elif taker not in ("add_loss", "add_metric", "update_state"):
            return False
    return not walk.escapes
