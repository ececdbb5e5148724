"""TensorFlow and Keras scatter calls whose indices lack their last axis, or have one too many."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto

from ampfix.analysis.graphs import reachable
from ampfix.analysis.syntax.definitions import definitions, reads
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import (
    argument,
    contains,
    function_of,
    last_name,
    literal,
    parent,
    text,
)
from ampfix.analysis.tensors.keras.operations import operand_values, operation, operation_name
from ampfix.analysis.tensors.ranks import rank_of, shape_length
from ampfix.analysis.values.abstract import AllocationSite, Field, Part, Value, whole_of
from ampfix.analysis.values.calls import library_calls, method_calls, receiver
from ampfix.analysis.values.consumers import creators
from ampfix.analysis.values.origins import api, constant, origin
from ampfix.codemods.scatter_rank.extra_axes import unit_axis

_INTO_TENSOR = (
    *(f"tensorflow.tensor_scatter_nd_{op}" for op in ("update", "add", "sub", "min", "max")),
    "keras.ops.scatter_update",
)
_INTO_ZEROS = ("tensorflow.scatter_nd", "keras.ops.scatter")
_METHODS = tuple(f"scatter_nd_{op}" for op in ("update", "add", "sub", "min", "max"))
_CONVERSIONS = ("list", "tuple", "constant", "convert_to_tensor", "array")
WORDS = (*(name.rpartition(".")[2] for name in (*_INTO_TENSOR, *_INTO_ZEROS)), *_METHODS)


class Fault(Enum):
    FLATTENED = auto()
    """Coordinates from `tf.where` were flattened."""
    VECTOR = auto()
    SCALAR = auto()
    LITERAL = auto()
    PER_ROW = auto()
    """An `argmax` gives a column for each row, and (row, column) pairs are needed."""
    TRANSPOSED = auto()
    """`keras.ops.where` gives a row for each axis, and a row for each match is needed."""
    COLUMNS = auto()
    """There is an index for each column of the updates, and indices address rows."""
    EXTRA_AXIS = auto()


@dataclass(frozen=True, slots=True)
class Scatter:
    call: ast.Call
    target: ast.expr | None
    indices: ast.expr
    updates: ast.expr
    fault: Fault
    creator: ast.AST
    coordinates: ast.expr | None = None
    """For flattened indices, what `creator` flattens."""

    @property
    def namespace(self) -> str:
        return "keras.ops" if api(self.call).startswith("keras.") else "tensorflow"

    @property
    def owns_indices(self) -> bool:
        """Whether nothing but this call reads the indices, so that their creator can be changed."""
        if not isinstance(self.indices, ast.Name):
            return self.creator is self.indices
        bindings = definitions(self.indices)
        same_scope = function_of(self.creator) is function_of(self.call)
        direct = len(bindings) == 1 and parent(bindings[0]) is parent(self.creator)
        return same_scope and direct and all(contains(self.indices, r) for r in reads(bindings[0]))

    @property
    def full_size_source(self) -> ast.expr | None:
        """In updates that have the target's shape: the expression to gather the matches from."""
        if self.target is None:
            return None
        for value in origin(self.updates):
            node = getattr(value, "node", None)
            if isinstance(node, ast.Call) and operation_name(node).endswith("_like") and node.args:
                if _same(node.args[0], self.target):
                    return node.args[0] if node is self.updates else self.updates
            elif node is not None and _is_elementwise_of(node, self.target):
                return self.updates
        return None


def _same(first: ast.expr, second: ast.expr) -> bool:
    return text(first) == text(second)


def _is_elementwise_of(node: ast.AST, target: ast.expr) -> bool:
    match node:
        case ast.BinOp() if not isinstance(node.op, ast.MatMult):
            return any(
                _same(s, target) or _is_elementwise_of(s, target) for s in (node.left, node.right)
            )
        case ast.UnaryOp():
            return _same(node.operand, target)
        case ast.Call(args=[shape, *_]) if operation_name(node) in ("zeros", "ones", "fill"):
            return text(shape).endswith((f"shape({text(target)})", f"{text(target)}.shape"))
        case ast.Call(args=[like, *_]) if operation_name(node).endswith("_like"):
            return _same(like, target)
    return False


def faulty_scatters(module: Module) -> Iterator[Scatter]:
    found: list[tuple[ast.Call, ast.expr | None, int]] = []
    for call, name in library_calls(module, *_INTO_TENSOR, *_INTO_ZEROS):
        into_tensor = name in _INTO_TENSOR
        found.append(
            (call, argument(call, 0, "tensor", "inputs") if into_tensor else None, into_tensor)
        )
    found += (
        (call, receiver(call), 0) for call in method_calls(module, *_METHODS) if not api(call)
    )
    for call, target, at in found:
        indices = argument(call, at, "indices")
        updates = argument(call, at + 1, "updates", "values")
        values = origin(indices)
        if indices and updates and len(values) == 1:
            rank = rank_of(target) if target else shape_length(argument(call, 2, "shape"))
            if target and rank != 1 and _counts_columns(indices, updates, rank):
                creator = getattr(values[0], "node", indices)
                yield Scatter(call, target, indices, updates, Fault.COLUMNS, creator)
            elif _has_extra_axis(call, target, indices, updates, rank):
                added = unit_axis(indices)
                creator = added.creator if added else getattr(values[0], "node", indices)
                yield Scatter(call, target, indices, updates, Fault.EXTRA_AXIS, creator)
            elif fault := _fault(values[0], indices, updates, rank):
                yield Scatter(call, target, indices, updates, *fault)


def _has_extra_axis(
    call: ast.Call, target: ast.expr | None, indices: ast.expr, updates: ast.expr, rank: int | None
) -> bool:
    """Updates have an axis for each of the indices' but the last, then those of a target's row."""
    added, own, given = unit_axis(indices), rank_of(indices), rank_of(updates)
    coordinates = added.inner if added and _where(added.inner) == "tensorflow" else None
    if coordinates:
        own = 3
    if own is None or own < 3:
        return False
    is_one_deep = added is not None and added.axis in (-1, own - 1)
    if given is not None and (given == own - 2 or (is_one_deep and given - own + 3 == rank)):
        return True
    is_full = Scatter(call, target, indices, updates, Fault.EXTRA_AXIS, indices).full_size_source
    if is_full and (coordinates or (is_one_deep and own == 3)):
        return True
    if not coordinates:
        return False
    # One update for each match, as taken with the coordinates or with their mask.
    for value in reachable(origin(updates), operand_values):
        if isinstance(value, AllocationSite) and isinstance(taken := value.node, ast.Call):
            name = operation_name(taken)
            by_rows = name == "gather_nd" and origin(argument(taken, 1)) == origin(coordinates)
            if by_rows or name == "boolean_mask":
                return True
    return False


def _sole_creator(node: ast.AST | None) -> ast.AST | None:
    """The one expression that makes `node`, inside any conversion to a list or a tensor."""
    values = origin(node)
    found = values[0].node if len(values) == 1 and isinstance(values[0], AllocationSite) else None
    if isinstance(found, ast.Call) and last_name(found.func) in _CONVERSIONS:
        return _sole_creator(argument(found, 0))
    return found


def _counts_columns(indices: ast.expr, updates: ast.expr, rank: int | None) -> bool:
    """Whether flat indices are as many as the updates' last axis is long, and not their first."""
    match _sole_creator(indices):
        case ast.Call(args=[limit]) as call if last_name(call.func) in ("range", "arange"):
            match origin(limit):
                case [Part(key=int() as axis, whole=shape)]:
                    is_last = axis == -1 or (axis == 1 and rank in (2, None))
                    return is_last and _tensors_of_shape(shape) == {*origin(updates)}
            count = constant(limit)
        case ast.List(elts=items) | ast.Tuple(elts=items) if rank_of(indices) == 1:
            count = len(items)
        case _:
            return False
    op = operation(_sole_creator(updates))
    shape_given = _sole_creator(next(iter(op.given("shape")), None)) if op else None
    sizes = [constant(size) for size in getattr(shape_given, "elts", ())]
    return len(sizes) > 1 and ... not in (count, sizes[0]) and sizes[0] != count == sizes[-1]


def _tensors_of_shape(shape: Value) -> set[Value]:
    """The `x` of `x.shape` or `shape(x)`."""
    match shape:
        case Part(key=Field(name="shape")):
            return {shape.whole}
        case AllocationSite(node=ast.Call(args=[tensor])) if operation_name(shape.node) == "shape":
            return {*origin(tensor)}
    return set()


def _where(node: ast.expr | None) -> str:
    """The library of the one-argument `where` that gives `node`, if one does."""
    match creators(node):
        case [ast.Call() as call] if operation_name(call) == "where":
            return api(call).partition(".")[0] if len(call.args) + len(call.keywords) == 1 else ""
    return ""


def _fault(
    value: Value, indices: ast.expr, updates: ast.expr, target_rank: int | None
) -> tuple[Fault, ast.AST, ast.expr | None] | None:
    whole = whole_of(value)
    creator = getattr(whole, "node", indices)
    name = operation_name(creator)
    if _where(indices) == "keras":
        return Fault.TRANSPOSED, creator, None
    if isinstance(creator, ast.Call) and value is whole:
        first = argument(creator, 0, "tensor", "input", "x")
        flat = name in ("flatten", "ravel") or (name == "reshape" and rank_of(creator) == 1)
        if flat and _where(first) == "tensorflow":
            return Fault.FLATTENED, creator, first
        if name == "squeeze" and _where(first):
            return Fault.VECTOR, creator, None
        if name in ("argmax", "argmin"):
            return _argmax_fault(creator, first, target_rank)
    if isinstance(creator, ast.List | ast.Tuple) and value is whole and target_rank == 1:
        # One coordinate of a vector is one number. The reshape suits items of either rank.
        ranks = [
            rank_of(item) for item in creator.elts if not isinstance(item, ast.List | ast.Tuple)
        ]
        if len(ranks) == len(creator.elts) > 1 and None in ranks and not any(ranks):
            is_computed = 0 in ranks or any(isinstance(item, ast.BinOp) for item in creator.elts)
            if is_computed or rank_of(updates) == 1:
                return Fault.VECTOR, creator, None
    if isinstance(creator, ast.List | ast.Tuple) and rank_of(indices) == 1:
        listed = [getattr(v, "node", None) for v in origin(updates)]
        listed = [n.args[0] if isinstance(n, ast.Call) and n.args else n for n in listed]
        one_each = all(len(getattr(n, "elts", ())) == len(creator.elts) for n in listed)
        sure = one_each and (
            target_rank == 1
            or rank_of(updates) != 1
            or (target_rank is None and len(creator.elts) > 1)
        )
        fills_vector = target_rank == 1 and len(creator.elts) > 1 and rank_of(updates) != 0
        return (Fault.LITERAL, creator, None) if sure or fills_vector else None
    is_top_k = name == "top_k" and isinstance(value, Part) and value.key in (1, Field("indices"))
    if is_top_k and rank_of(indices) is None and target_rank in (1, None):
        return (Fault.VECTOR, creator, None) if target_rank == 1 else None
    if name in ("constant", "convert_to_tensor") and rank_of(updates) == 0:
        return None
    is_item = isinstance(value, Part) and isinstance(value.key, int)
    from_where = is_item and name == "where" and api(creator).startswith("keras")
    return (Fault.VECTOR, creator, None) if rank_of(indices) == 1 or from_where else None


def _argmax_fault(
    call: ast.Call, source: ast.expr | None, target_rank: int | None
) -> tuple[Fault, ast.AST, None] | None:
    axis = literal(argument(call, 1, "axis") or ast.Constant(None))
    rank = rank_of(source)
    if rank == 1 or (rank is None and axis is None and target_rank in (1, None)):
        return Fault.SCALAR, call, None
    if rank == 2 and target_rank == 1:
        return Fault.VECTOR, call, None
    if rank == 2 or (rank is None and axis == 1):
        return Fault.PER_ROW, call, None
    return None
