"""How a dtype clash (one operation on half and float32) is fixed: by a downcast or an upcast."""

import ast
from collections.abc import Callable
from dataclasses import dataclass, replace

from ampfix.analysis.frameworks.keras import downstream
from ampfix.analysis.frameworks.keras.dtype_handling import (
    branches_on_dtype,
    is_dtype_aware,
    unpinned_layer_self,
)
from ampfix.analysis.frameworks.keras.numerics import (
    becomes_angle,
    is_fraction,
    is_sum,
    standardises,
)
from ampfix.analysis.frameworks.keras.policy_code import policy_code
from ampfix.analysis.frameworks.keras.sensitivity import Precision, Sensitivity, join_precisions
from ampfix.analysis.library.tensorflow import CONVERTERS
from ampfix.analysis.queries import query
from ampfix.analysis.syntax.control_flow import loops_round
from ampfix.analysis.syntax.nodes import (
    arguments,
    brief,
    enclosing,
    function_of,
    is_simple,
    literal,
    module_of,
    parent,
)
from ampfix.analysis.tensors.keras import operations
from ampfix.analysis.tensors.numbers import is_large, numbers
from ampfix.analysis.values.abstract import AllocationSite, Frame
from ampfix.analysis.values.origins import origin


@dataclass(frozen=True, slots=True)
class Clash:
    half: ast.AST
    """The code that makes one operand half; `float32` is the same for the other."""
    float32: ast.AST
    to_cast: tuple[ast.expr, ...]
    is_downcast: bool
    """Whether the float32 operands are cast to half, and not the half ones to float32."""
    dtype_from: ast.expr | None
    """A tensor in the operation whose `.dtype` the cast can use."""
    obstacle: str = ""
    """Why no cast fixes it, and what to do instead."""
    cast_back: ast.expr | None = None
    """The layer's result, if that has to be cast back to half after an upcast."""


class ClashSolver:
    """Decides clashes. It is passed `precision` because the two are mutually recursive: a decision
    needs the operands' precision, which depends on earlier decisions."""

    def __init__(self, precision: Callable[[ast.AST, Frame | None], Precision]) -> None:
        self._precision = precision
        self.clash = query(bottom=None)(self._clash)

    def result_of(self, node: ast.AST, operands: list[ast.expr], frame: Frame | None) -> Precision:
        """The precision of an operation's result once its clash, if it has one, is fixed."""
        given = [self._precision(operand, frame) for operand in operands]
        found = join_precisions(given)
        if found.is_container and isinstance(node, ast.BinOp | ast.AugAssign):
            return Precision(unknown=True, is_container=True)
        found = found._replace(is_container=False)
        if not (found.half or found.float32):
            return found._replace(number=all(operand.number for operand in given))
        if fix := self.clash(node, frame):
            kept = [p for o, p in zip(operands, given, strict=True) if o not in fix.to_cast]
            found = join_precisions(kept) if fix.is_downcast else found._replace(half=None)
        elif _promotes(node, frame) and any(p.float32 and not p.half for p in given):
            found = found._replace(half=None, is_promoted=found.is_promoted or bool(found.half))
        elif found.half and found.float32 and any(bool(p.half) != bool(p.float32) for p in given):
            return Precision(unknown=True)
        if found.float32 and isinstance(parent(node), ast.Return):
            inner = (self.clash(n, frame) for n in ast.walk(node) if isinstance(n, ast.BinOp))
            if returning := next((other for other in inner if other and other.cast_back), None):
                return Precision(half=returning.half)
        sensitivity = found.sensitivity
        if not found.float32 or operations.has_trait(node, frame, "bounded"):
            sensitivity = Sensitivity.NONE
        elif any(is_large(operand, frame) for operand in operands):
            sensitivity = Sensitivity.RANGE
        elif sensitivity is Sensitivity.RANGE and _is_inverse_root(node, frame):
            sensitivity = Sensitivity.NONE
        elif sensitivity is Sensitivity.RANGE and is_fraction(node, frame):
            sensitivity = Sensitivity.COORDINATE
        elif _is_float32_difference(node, given):
            sensitivity = max(sensitivity, Sensitivity.DELIBERATE)
        elif sensitivity is Sensitivity.UPCAST and _is_precision_sensitive(node, frame):
            sensitivity = Sensitivity.DELIBERATE
        has_tensor = any(p.is_tensor or p.weight for p in given)
        # One operand that is known to be a tensor decides the dtype of the result.
        unknown = not has_tensor and found.unknown
        number = not (has_tensor or unknown)
        return found._replace(sensitivity=sensitivity, number=number, unknown=unknown, weight=False)

    def _clash(self, node: ast.AST, frame: Frame | None) -> Clash | None:
        """The clash at an operation and its fix; None if there is no clash."""
        operands = operations.operands(node, frame) or []
        if sum(literal(operand) is ... for operand in operands) < 2 or _promotes(node, frame):
            return None
        given = {operand: self._precision(operand, frame) for operand in operands}
        halves = [operand for operand, found in given.items() if found.half]
        floats = [operand for operand, found in given.items() if found.float32]
        if not halves or not floats or halves == floats:
            return None
        if any(found.is_container for found in given.values()):
            return None
        half = next((operand for operand in halves if operand not in floats), halves[0])
        others = [operand for operand in floats if operand is not half]
        float32 = max(others, key=lambda operand: given[operand].sensitivity)
        # An accumulator is float32 on later iterations only because this clash is upcast.
        is_total = isinstance(node, ast.AugAssign) and half is node.target and loops_round(node)
        first = given[half]._replace(float32=None) if is_total else given[half]
        if _may_be_handled(node, first, given[float32]):
            return None
        half_site, float32_site = given[half].half, given[float32].float32
        assert half_site and float32_site
        dtype_from = None if float32 in halves else self.dtype_source_in(float32, frame)
        upcast = Clash(half_site, float32_site, tuple(halves), False, dtype_from)
        if not module_of(node).project.once(policy_code).is_in_layer(node):
            return upcast
        fits_half = given[float32].sensitivity < self._upcast_threshold(node, frame)
        if self._must_stay_float32(node, float32_site):
            cast_back = downstream.returned_result(node) if fits_half else None
            return self._upcast_through_loops(node, replace(upcast, cast_back=cast_back), frame)
        if fits_half:
            dtype_from = self.dtype_source_in(half, frame)
            if dtype_from or (unpinned_layer_self(node) and half not in floats):
                return Clash(half_site, float32_site, tuple(others), True, dtype_from)
        return upcast

    def _must_stay_float32(self, node: ast.AST, float32: ast.AST) -> bool:
        """Whether `float32` creates a constant or a state that must not be rounded at `node`."""
        if operations.operation_name(float32) in ("zeros", "ones", "zeros_like", "ones_like"):
            return downstream.feeds_itself(node)
        return self.is_constant(float32) and downstream.needs_float32(node)

    def is_constant(self, call: ast.AST) -> bool:
        """Whether a call creates a variable, or a tensor of plain numbers."""
        if operations.operation_name(call) in (*CONVERTERS, "Variable", "variable"):
            return True
        given = op.given("x") if (op := operations.operation(call)) else []
        return bool(given) and all(self._precision(value, None).is_number for value in given)

    def _upcast_through_loops(self, node: ast.AST, found: Clash, frame: Frame | None) -> Clash:
        """A loop variable must keep its dtype, so its upcast goes on its initial value."""
        flow = downstream.downstream_of(node)
        if flow.cell:
            advice = f"`{flow.cell.name}` carries it from step to step: pin the cell and its RNN."
            return replace(found, obstacle=advice)
        for call in flow.opaque_calls:
            others = arguments(call) if len(arguments(call)) > 1 else ()
            if any(self._is_other_half(other, node, frame) for other in others):
                advice = f"It goes to `{brief(call)}` beside a half tensor: cast both to float32."
                return replace(found, obstacle=advice)
        if None in flow.initial_values:
            return replace(found, obstacle="A loop carries it: give that a float32 start.")
        initial_values = [value for value in flow.initial_values if value]
        if downstream.feeds_itself(node):
            for operand in found.to_cast:
                initial_values += downstream.values_before_loop(operand)
        halves = tuple(value for value in initial_values if self._precision(value, None).half)
        return replace(found, to_cast=halves, dtype_from=None) if halves else found

    def _is_other_half(self, given: ast.expr, node: ast.AST, frame: Frame | None) -> bool:
        """Whether an argument is half, and is not computed from `node`."""
        sources = (getattr(value, "node", None) for value in origin(given))
        is_own = not {node, *downstream.downstream_of(node).operations}.isdisjoint(sources)
        return not is_own and bool(self._precision(given, frame).half)

    def _upcast_threshold(self, node: ast.AST, frame: Frame | None) -> Sensitivity:
        """The lowest sensitivity at which an operation inside a layer is upcast, not downcast."""
        name = operations.operation_name(node, frame)
        if any(operations.assigns_variable(above, frame) for above in (node, *enclosing(node))):
            return Sensitivity.NONE
        if (record := operations.record(node, frame)) and record.refused_halves("cpu"):
            return Sensitivity.NONE
        if becomes_angle(node, frame) or _averages(node, frame) or standardises(node, frame):
            return Sensitivity.NONE
        if operations.is_product(node, frame):
            return Sensitivity.RANGE
        if name.endswith("with_logits") or self._is_running_total(node, frame):
            return Sensitivity.NONE
        only_selects = operations.has_trait(node, frame, "selects")
        return Sensitivity.DELIBERATE if only_selects else Sensitivity.COORDINATE

    def _is_running_total(self, node: ast.AST, frame: Frame | None) -> bool:
        """Whether `node` is `total += ...` for a total that starts as a constant."""
        if not isinstance(node, ast.AugAssign):
            return False
        return operations.operation_name(self._precision(node.target, frame).float32) in CONVERTERS

    def dtype_source_in(self, operand: ast.expr, frame: Frame | None) -> ast.expr | None:
        """A variable in an expression that is sure to be a tensor of the expression's dtype."""
        found = self._precision(operand, frame)
        if is_simple(operand):
            return operand if found.is_tensor and not found.is_container else None
        if isinstance(operand, ast.Subscript):
            inner: list[ast.expr] = [operand.value] if _is_sliced(operand) else []
        else:
            inner = operations.operands(operand, frame) or []
            if len(inner) == 1 and _may_take_a_list(operand, frame):
                return None
        alike = (o for o in inner if self._precision(o, frame).dtypes == found.dtypes)
        return next(filter(None, (self.dtype_source_in(other, frame) for other in alike)), None)


def _averages(node: ast.AST, frame: Frame | None) -> bool:
    """Whether `node` divides a sum, which may have overflowed where its mean would not."""
    totals = (operations.operands(node, frame) or [])[:1] if operations.divides(node, frame) else []
    values = (value for total in totals for value in origin(total, frame))
    return any(
        isinstance(value, AllocationSite) and is_sum(value.node, value.frame) for value in values
    )


def _is_float32_difference(node: ast.AST, given: list[Precision]) -> bool:
    """A difference of float32 tensors, such as a box's width, would cancel in half."""
    is_difference = isinstance(getattr(node, "op", None), ast.Sub)
    return is_difference and all(operand.float32 and not operand.half for operand in given)


def _is_inverse_root(node: ast.AST, frame: Frame | None) -> bool:
    """Whether `node` is `n ** -0.5`, as in attention's scale, which fits half for any count."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Pow):
        return numbers(node.right, frame) == (-0.5,)
    return operations.operation_name(node, frame).endswith("rsqrt")


def _is_precision_sensitive(node: ast.AST, frame: Frame | None) -> bool:
    is_power = isinstance(node, ast.BinOp) and isinstance(node.op, ast.Pow)
    return is_power or operations.has_trait(node, frame, "delicate")


def _promotes(node: ast.AST, frame: Frame | None) -> bool:
    record = operations.record(node, frame)
    return record is not None and not record.having("match")


def _may_take_a_list(node: ast.AST, frame: Frame | None) -> bool:
    """Whether an operation's one operand may be a list of tensors, which has no `.dtype`."""
    record = operations.record(node, frame)
    if record is None:
        return False
    is_listed = any(parameter.listed for parameter in record.parameters)
    return is_listed or "selects" in record.traits or record.rank.startswith("reduce")


def _may_be_handled(node: ast.AST, half: Precision, float32: Precision) -> bool:
    """Whether the dtypes differ only on some paths, which the code may already keep apart."""
    varying = [operand for operand in (half, float32) if operand.half and operand.float32]
    doubtful = [*varying, float32] if float32.unknown else varying
    if any(p.sensitivity in (Sensitivity.UPCAST, Sensitivity.DELIBERATE) for p in doubtful):
        return True
    if (function := function_of(node)) is None:
        return False
    may_vary = bool(varying or half.unknown)
    return branches_on_dtype(function) or (may_vary and is_dtype_aware(function))


def _is_sliced(node: ast.Subscript) -> bool:
    """`x[:, 0]` indexes a tensor; `x[0]` may index a list."""
    return isinstance(node.slice, ast.Tuple)
