"""Where the result of an operation inside a layer goes, and whether that needs float32."""

import ast
from dataclasses import dataclass

from ampfix.analysis.frameworks.keras.dtype_handling import unpinned_layer_self
from ampfix.analysis.frameworks.keras.generations import has_compute_dtype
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
from ampfix.analysis.tensors.keras.loops import carrying_loop, initial_value
from ampfix.analysis.values import classes, members
from ampfix.analysis.values.abstract import AllocationSite, Frame, Instance, Library, Value
from ampfix.analysis.values.flow import Use
from ampfix.analysis.values.origins import is_opaque


@dataclass(frozen=True, slots=True)
class Downstream:
    """The uses of a result, up to a layer, a matrix product or a bounded function such as tanh."""

    operations: tuple[ast.AST, ...] = ()
    opaque_calls: tuple[ast.Call, ...] = ()
    """The calls that pass it to code which the analysis cannot read."""
    initial_values: tuple[ast.expr | None, ...] = ()
    """Of the TensorFlow loop variables that it flows into; None for one with no expression."""
    cell: ast.ClassDef | None = None
    """The recurrent cell that returns it, and so gets it back as its state."""


class _SliceInLayer(operations.ForwardSlice):
    """Stops where a layer, or the body of a loop that TensorFlow runs, returns."""

    def __init__(self, start: ast.AST) -> None:
        super().__init__(Use(start))
        self.initial_values: list[ast.expr | None] = []
        self.cell: ast.ClassDef | None = None

    def follow_return(self, use: Use) -> None:
        function = function_of(use.node)
        if (cls := class_of(function)) and classes.is_keras_call(function):
            self.cell = cls if members.attribute(Instance(cls), "state_size") else self.cell
        elif function and (loop := carrying_loop(function)):
            self.initial_values += initial_value(loop, use.path)
        else:
            super().follow_return(use)


@query(bottom=Downstream())
def downstream_of(node: ast.AST) -> Downstream:
    def continues(at: ast.AST, use: Use) -> bool:
        ends = operations.has_trait(at, use.frame, "bounded") or operations.is_product(at)
        return operations.keeps_dtype(at, use.frame) and not ends

    walk, reached, opaque_calls = _SliceInLayer(node), [], []
    for use, at, _ in walk.steps(continues):
        if at:
            reached.append(at)
        elif (passed := passed_to(use.node)) and calls_opaque_code(passed[0], use.frame):
            opaque_calls.append(passed[0])
    return Downstream(
        tuple(reached), tuple(opaque_calls), tuple(dict.fromkeys(walk.initial_values)), walk.cell
    )


def calls_opaque_code(call: ast.Call, frame: Frame | None) -> bool:
    return any(map(_is_opaque_callee, graph.callees(call, frame)))


def _is_opaque_callee(callee: Value) -> bool:
    """A function that was passed in, or that comes from a library other than Keras."""
    if isinstance(callee, Library):
        package = callee.name.partition(".")[0]
        return package not in ("keras", "tensorflow", *DTYPE_NEUTRAL_LIBRARIES)
    if isinstance(callee, AllocationSite) and isinstance(callee.node, ast.Call):
        return not callee.api.startswith(("keras.", "tensorflow."))
    return is_opaque(callee)


def subtracts(node: ast.AST) -> bool:
    is_operator = isinstance(getattr(node, "op", None), ast.Sub | ast.Mod)
    return is_operator or operations.operation_name(node) in ("subtract", "squared_difference")


def feeds_itself(node: ast.AST) -> bool:
    """Whether a Python loop feeds the result of an operation back into its own operand."""
    return bool(loops_round(node)) and node in downstream_of(node).operations


def needs_float32(node: ast.AST) -> bool:
    """Whether the result is passed to opaque code, is subtracted, or is carried by a loop, in
    which its rounding errors accumulate."""
    found = downstream_of(node)
    steps = (node, *found.operations)
    if found.opaque_calls or any(map(subtracts, steps)):
        return True
    return bool(found.initial_values or found.cell) or any(map(feeds_itself, steps))


def returned_result(node: ast.AST) -> ast.expr | None:
    """What a hidden layer returns, if the operator `node` is part of that `return` expression."""
    statement, function = statement_of(node), function_of(node)
    cls = class_of(function) if classes.is_keras_call(function) else None
    if not (cls and isinstance(statement, ast.Return) and isinstance(node, ast.BinOp)):
        return None
    if graph.is_model_class(cls) or not (unpinned_layer_self(node) and has_compute_dtype(node)):
        return None
    result = statement.value
    is_computed = result and result in (node, *downstream_of(node).operations)
    return result if result and is_computed and operations.keeps_dtype(result, None) else None


def values_before_loop(operand: ast.expr) -> list[ast.expr]:
    """The initial values of the variable `operand`, if the loop around it reassigns that."""
    loops = loops_round(operand)
    bindings = definitions(operand) if loops and isinstance(operand, ast.Name) else []
    outside = [parent(binding) for binding in bindings if not contains(loops[0], binding)]
    values = [above.value for above in outside if isinstance(above, ast.Assign)]
    return values if len(values) == len(outside) < len(bindings) else []
