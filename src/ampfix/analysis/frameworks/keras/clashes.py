"""Which way a clash of half and float32 is settled: downwards, or by casting the half side up."""

import ast
from collections.abc import Callable
from dataclasses import dataclass, replace

from ampfix.analysis.frameworks.keras import digits
from ampfix.analysis.frameworks.keras.intent import branches_on_dtype, minds_dtypes, unpinned_layer
from ampfix.analysis.frameworks.keras.policy_code import policy_code
from ampfix.analysis.frameworks.keras.positions import (
    becomes_angle,
    is_fraction,
    is_sum,
    standardises,
)
from ampfix.analysis.frameworks.keras.sensitivity import Precision, Sensitivity, either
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
    single: ast.AST
    to_cast: tuple[ast.expr, ...]
    downwards: bool
    like: ast.expr | None
    """A tensor within the operation that has the dtype to cast to."""
    obstacle: str = ""
    """Why no cast settles it, and what does."""
    back: ast.expr | None = None
    """The layer's result, if that goes back to half once the digits have done their job."""


class Clashes:
    """Settling one clash needs the precision of its operands, which depends on earlier clashes."""

    def __init__(self, precision: Callable[[ast.AST, Frame | None], Precision]) -> None:
        self._precision = precision
        self.clash = query(bottom=None)(self._clash)

    def result_of(self, node: ast.AST, operands: list[ast.expr], frame: Frame | None) -> Precision:
        """What an operation gives once its own clash, if it has one, is settled."""
        given = [self._precision(operand, frame) for operand in operands]
        found = either(given)
        if found.held and isinstance(node, ast.BinOp | ast.AugAssign):
            return Precision(unknown=True, held=True)
        found = found._replace(held=False)
        if not (found.half or found.single):
            return found._replace(number=all(operand.number for operand in given))
        if settled := self.clash(node, frame):
            kept = [p for o, p in zip(operands, given, strict=True) if o not in settled.to_cast]
            found = either(kept) if settled.downwards else found._replace(half=None)
        elif _promotes(node, frame) and any(p.single and not p.half for p in given):
            found = found._replace(half=None)
        elif found.half and found.single and any(bool(p.half) != bool(p.single) for p in given):
            return Precision(unknown=True)
        if found.single and isinstance(parent(node), ast.Return):
            inner = (self.clash(n, frame) for n in ast.walk(node) if isinstance(n, ast.BinOp))
            if back := next((other for other in inner if other and other.back), None):
                return Precision(half=back.half)
        need = found.need
        if not found.single or operations.has_trait(node, frame, "bounded"):
            need = Sensitivity.NONE
        elif any(is_large(operand, frame) for operand in operands):
            need = Sensitivity.RANGE
        elif need is Sensitivity.RANGE and _is_inverse_root(node, frame):
            need = Sensitivity.NONE
        elif need is Sensitivity.RANGE and is_fraction(node, frame):
            need = Sensitivity.COORDINATE
        elif _is_extent(node, given):
            need = max(need, Sensitivity.CHOSEN)
        elif need is Sensitivity.UPCAST and _is_delicate(node, frame):
            need = Sensitivity.CHOSEN
        is_sure = any(p.is_tensor or p.weight for p in given)
        # Of operands that are each a tensor or a number, nothing is unknown.
        unknown = not is_sure and found.unknown
        return Precision(
            found.half, found.single, need, number=not (is_sure or unknown), unknown=unknown
        )

    def _clash(self, node: ast.AST, frame: Frame | None) -> Clash | None:
        """How an operation's half and float32 operands are brought together, if it has both."""
        operands = operations.operands(node, frame) or []
        if sum(literal(operand) is ... for operand in operands) < 2 or _promotes(node, frame):
            return None
        given = {operand: self._precision(operand, frame) for operand in operands}
        halves = [operand for operand, found in given.items() if found.half]
        singles = [operand for operand, found in given.items() if found.single]
        if not halves or not singles or halves == singles:
            return None
        if any(found.held for found in given.values()):
            return None
        half = next((operand for operand in halves if operand not in singles), halves[0])
        others = [operand for operand in singles if operand is not half]
        single = max(others, key=lambda operand: given[operand].need)
        # A total is float32 from the second turn of its loop on because of this very clash.
        is_total = isinstance(node, ast.AugAssign) and half is node.target and loops_round(node)
        first = given[half]._replace(single=None) if is_total else given[half]
        if _may_be_settled(node, first, given[single]):
            return None
        half_site, float32_site = given[half].half, given[single].single
        assert half_site and float32_site
        like = None if single in halves else self.tensor_in(single, frame)
        upwards = Clash(half_site, float32_site, tuple(halves), False, like)
        if not module_of(node).project.once(policy_code).is_in_layer(node):
            return upwards
        fits_half = given[single].need < self._need_that_holds(node, frame)
        if self._keeps_digits(node, float32_site):
            back = digits.returned_with(node) if fits_half else None
            return self._from_the_start(node, replace(upwards, back=back), frame)
        if fits_half:
            like = self.tensor_in(half, frame)
            if like or (unpinned_layer(node) and half not in singles):
                return Clash(half_site, float32_site, tuple(others), True, like)
        return upwards

    def _keeps_digits(self, node: ast.AST, single: ast.AST) -> bool:
        """Whether `single` makes a constant or a state that must not be rounded at `node`."""
        if operations.operation_name(single) in ("zeros", "ones", "zeros_like", "ones_like"):
            return digits.feeds_itself(node)
        return self.is_constant(single) and digits.needs_digits(node)

    def is_constant(self, maker: ast.AST) -> bool:
        """Whether a call makes a variable, or a tensor of plain numbers."""
        if operations.operation_name(maker) in (*CONVERTERS, "Variable", "variable"):
            return True
        given = op.given("x") if (op := operations.operation(maker)) else []
        return bool(given) and all(self._precision(value, None).is_number for value in given)

    def _from_the_start(self, node: ast.AST, found: Clash, frame: Frame | None) -> Clash:
        """A cast up changes what a loop carries, which has to keep one dtype from its start on."""
        onward = digits.onward(node)
        if onward.cell:
            advice = f"`{onward.cell.name}` carries it from step to step: pin the cell and its RNN."
            return replace(found, obstacle=advice)
        for call in onward.unseen:
            others = arguments(call) if len(arguments(call)) > 1 else ()
            if any(self._is_half(other, node, frame) for other in others):
                advice = f"It goes to `{brief(call)}` beside a half tensor: cast both to float32."
                return replace(found, obstacle=advice)
        if None in onward.starts:
            return replace(found, obstacle="A loop carries it: give that a float32 start.")
        starts = [start for start in onward.starts if start]
        if digits.feeds_itself(node):
            starts += (start for operand in found.to_cast for start in digits.before_loop(operand))
        halves = tuple(start for start in starts if self._precision(start, None).half)
        return replace(found, to_cast=halves, like=None) if halves else found

    def _is_half(self, given: ast.expr, node: ast.AST, frame: Frame | None) -> bool:
        """Whether an argument is half, and is not what `node` gives."""
        made = (getattr(value, "node", None) for value in origin(given))
        is_own = not {node, *digits.onward(node).operations}.isdisjoint(made)
        return not is_own and bool(self._precision(given, frame).half)

    def _need_that_holds(self, node: ast.AST, frame: Frame | None) -> Sensitivity:
        """The least need that keeps an operation inside a layer in float32."""
        name = operations.operation_name(node, frame)
        if any(operations.assigns_variable(above, frame) for above in (node, *enclosing(node))):
            return Sensitivity.NONE
        if becomes_angle(node, frame) or _averages(node, frame) or standardises(node, frame):
            return Sensitivity.NONE
        if operations.is_product(node, frame):
            return Sensitivity.RANGE
        if name.endswith("with_logits") or self._is_running_total(node, frame):
            return Sensitivity.NONE
        is_moved = operations.has_trait(node, frame, "selects")
        return Sensitivity.CHOSEN if is_moved else Sensitivity.COORDINATE

    def _is_running_total(self, node: ast.AST, frame: Frame | None) -> bool:
        """Whether `node` is `total += ...` for a total that starts as a constant."""
        if not isinstance(node, ast.AugAssign):
            return False
        return operations.operation_name(self._precision(node.target, frame).single) in CONVERTERS

    def tensor_in(self, operand: ast.expr, frame: Frame | None) -> ast.expr | None:
        """A variable in an expression that is sure to be a tensor of the expression's dtype."""
        found = self._precision(operand, frame)
        if is_simple(operand):
            return operand if found.is_tensor and not found.held else None
        if isinstance(operand, ast.Subscript):
            inner: list[ast.expr] = [operand.value] if _is_sliced(operand) else []
        else:
            inner = operations.operands(operand, frame) or []
            if len(inner) == 1 and _may_take_a_list(operand, frame):
                return None
        alike = (o for o in inner if self._precision(o, frame).dtypes == found.dtypes)
        return next(filter(None, (self.tensor_in(other, frame) for other in alike)), None)


def _averages(node: ast.AST, frame: Frame | None) -> bool:
    """Whether `node` divides a sum, which may have overflowed where its mean would not."""
    totals = (operations.operands(node, frame) or [])[:1] if operations.divides(node, frame) else []
    values = (value for total in totals for value in origin(total, frame))
    return any(
        isinstance(value, AllocationSite) and is_sum(value.node, value.frame) for value in values
    )


def _is_extent(node: ast.AST, given: list[Precision]) -> bool:
    """A difference of float32 tensors, such as a box's width, loses its digits in half."""
    is_difference = isinstance(getattr(node, "op", None), ast.Sub)
    return is_difference and all(operand.single and not operand.half for operand in given)


def _is_inverse_root(node: ast.AST, frame: Frame | None) -> bool:
    """As in the scale of attention, which fits half however large the count is."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Pow):
        return numbers(node.right, frame) == (-0.5,)
    return operations.operation_name(node, frame).endswith("rsqrt")


def _is_delicate(node: ast.AST, frame: Frame | None) -> bool:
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


def _may_be_settled(node: ast.AST, half: Precision, single: Precision) -> bool:
    """Whether the dtypes differ only on some paths, which the author may have kept apart."""
    varying = [side for side in (half, single) if side.half and side.single]
    doubtful = [*varying, single] if single.unknown else varying
    if any(side.need in (Sensitivity.UPCAST, Sensitivity.CHOSEN) for side in doubtful):
        return True
    if (function := function_of(node)) is None:
        return False
    return branches_on_dtype(function) or (bool(varying or half.unknown) and minds_dtypes(function))


def _is_sliced(node: ast.Subscript) -> bool:
    """`x[:, 0]` indexes a tensor; `x[0]` may index a list."""
    return isinstance(node.slice, ast.Tuple)
