"""Where the result of an operation inside a layer goes, and whether it needs float32's digits."""

import ast
from dataclasses import dataclass

from ampfix.analysis.frameworks.keras.generations import has_compute_dtype
from ampfix.analysis.frameworks.keras.intent import unpinned_layer
from ampfix.analysis.library.third_party import DTYPE_NEUTRAL_LIBRARIES
from ampfix.analysis.queries import query
from ampfix.analysis.syntax.control_flow import loops_round
from ampfix.analysis.syntax.definitions import definitions
from ampfix.analysis.syntax.nodes import (
    class_of,
    contains,
    function_of,
    parent,
    passed_to,
    statement_of,
)
from ampfix.analysis.tensors.keras import graph, operations
from ampfix.analysis.tensors.keras.loops import carrying_loop, first_value
from ampfix.analysis.values import classes, members
from ampfix.analysis.values.abstract import AllocationSite, Frame, Instance, Library, Value
from ampfix.analysis.values.flow import Use
from ampfix.analysis.values.origins import is_opaque


@dataclass(frozen=True, slots=True)
class Onward:
    """What is done with a result before a layer, a product or a bounded function takes it."""

    operations: tuple[ast.AST, ...] = ()
    unseen: tuple[ast.Call, ...] = ()
    """The calls of code that cannot be seen."""
    starts: tuple[ast.expr | None, ...] = ()
    """The first values of what TensorFlow's loops carry it in; None for one that is not written."""
    cell: ast.ClassDef | None = None
    """The recurrent cell that returns it, and so gets it back as its state."""


class _InLayer(operations.ForwardSlice):
    """Stops where a layer, or the body of a loop that TensorFlow runs, returns."""

    def __init__(self, start: ast.AST) -> None:
        super().__init__(Use(start))
        self.starts: list[ast.expr | None] = []
        self.cell: ast.ClassDef | None = None

    def follow_return(self, use: Use) -> None:
        function = function_of(use.node)
        if (cls := class_of(function)) and classes.is_keras_call(function):
            self.cell = cls if members.attribute(Instance(cls), "state_size") else self.cell
        elif function and (loop := carrying_loop(function)):
            self.starts += first_value(loop, use.path)
        else:
            super().follow_return(use)


@query(bottom=Onward())
def onward(node: ast.AST) -> Onward:
    def continues(at: ast.AST, use: Use) -> bool:
        ends = operations.has_trait(at, use.frame, "bounded") or operations.is_product(at)
        return operations.keeps_dtype(at, use.frame) and not ends

    walk, reached, unseen = _InLayer(node), [], []
    for use, at, _ in walk.steps(continues):
        if at:
            reached.append(at)
        elif (passed := passed_to(use.node)) and calls_unseen(passed[0], use.frame):
            unseen.append(passed[0])
    return Onward(tuple(reached), tuple(unseen), tuple(dict.fromkeys(walk.starts)), walk.cell)


def calls_unseen(call: ast.Call, frame: Frame | None) -> bool:
    return any(map(_is_unseen, graph.callees(call, frame)))


def _is_unseen(callee: Value) -> bool:
    """A function that was handed in, or that comes from code outside Keras."""
    if isinstance(callee, Library):
        return callee.name.partition(".")[0] not in (
            "keras",
            "tensorflow",
            *DTYPE_NEUTRAL_LIBRARIES,
        )
    if isinstance(callee, AllocationSite) and isinstance(callee.node, ast.Call):
        return not callee.api.startswith(("keras.", "tensorflow."))
    return is_opaque(callee)


def subtracts(node: ast.AST) -> bool:
    is_operator = isinstance(getattr(node, "op", None), ast.Sub | ast.Mod)
    return is_operator or operations.operation_name(node) in ("subtract", "squared_difference")


def feeds_itself(node: ast.AST) -> bool:
    """Whether a Python loop carries the result of an operation round to its own operand."""
    return bool(loops_round(node)) and node in onward(node).operations


def is_carried(node: ast.AST) -> bool:
    """Whether a loop of any kind carries the result, so that its rounding errors add up."""
    found = onward(node)
    return bool(found.starts or found.cell) or any(map(feeds_itself, (node, *found.operations)))


def needs_digits(node: ast.AST) -> bool:
    found = onward(node)
    return bool(found.unseen) or any(map(subtracts, (node, *found.operations))) or is_carried(node)


def returned_with(node: ast.AST) -> ast.expr | None:
    """The tensor that a hidden layer computes from the operator `node`, in its `return`."""
    statement, function = statement_of(node), function_of(node)
    cls = class_of(function) if classes.is_keras_call(function) else None
    if not (cls and isinstance(statement, ast.Return) and isinstance(node, ast.BinOp)):
        return None
    if graph.is_model_class(cls) or not (unpinned_layer(node) and has_compute_dtype(node)):
        return None
    result = statement.value
    is_computed = result and result in (node, *onward(node).operations)
    return result if result and is_computed and operations.keeps_dtype(result, None) else None


def before_loop(operand: ast.expr) -> list[ast.expr]:
    """What is assigned, above the loop, to a variable that the loop round `operand` assigns too."""
    loops = loops_round(operand)
    bindings = definitions(operand) if loops and isinstance(operand, ast.Name) else []
    outside = [parent(binding) for binding in bindings if not contains(loops[0], binding)]
    values = [above.value for above in outside if isinstance(above, ast.Assign)]
    return values if len(values) == len(outside) < len(bindings) else []
