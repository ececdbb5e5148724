"""`rank_of`: how many axes a tensor has, where the source proves it."""

import ast
from collections.abc import Iterable

from ampfix.analysis.library.names import words
from ampfix.analysis.queries import query
from ampfix.analysis.syntax.definitions import definitions, reads
from ampfix.analysis.syntax.nodes import (
    argument,
    arguments,
    call_of,
    literal,
    method_call_on,
    parent,
)
from ampfix.analysis.tensors.dtypes import dtype_of
from ampfix.analysis.values import containers
from ampfix.analysis.values.abstract import APPLIED, Field, Frame, Made, Part, Value
from ampfix.analysis.values.calls import receiver
from ampfix.analysis.values.origins import constant, origin

_SHAPED = words("zeros ones empty rand randn full fill normal uniform new_zeros new_ones new_full")
_RESHAPED_IN_PLACE = words("unsqueeze_ squeeze_ resize_ resize_as_ as_strided_ set_")
_VECTORS = words("range arange randperm linspace ravel flatnonzero masked_select unique")
_SAME = words("""
    cast convert_to_tensor constant tensor as_tensor from_numpy array asarray Variable identity
    LongTensor FloatTensor long int float double half to type type_as cuda cpu detach clone
    contiguous astype numpy abs square sqrt exp log sigmoid tanh relu softmax log_softmax zeros_like
    ones_like full_like rand_like randn_like argsort sort shuffle stop_gradient logical_not clamp
    clip is_nan isnan clip_by_value t transpose permute cumsum top_k topk masked_fill scatter
    scatter_ concat cat tensor_scatter_nd_update
""")
_BROADCAST = words("""
    add subtract multiply divide maximum minimum greater less equal not_equal greater_equal
    less_equal logical_and logical_or
""")
_REDUCTIONS = words("""
    sum mean max min amax amin prod any all argmax argmin reduce_sum reduce_mean reduce_max
    reduce_min reduce_any reduce_all
""")


def rank_of(node: ast.AST | None, frame: Frame | None = None) -> int | None:
    return _rank_of(node, frame) if node else None


def _agreed(ranks: Iterable[int | None]) -> int | None:
    found = None
    for rank in ranks:
        if rank is None or found not in (None, rank):
            return None
        found = rank
    return found


@query(bottom=None)
def _rank_of(node: ast.AST, frame: Frame | None) -> int | None:
    if isinstance(node, ast.Name):
        called = (method_call_on(read) for binding in definitions(node) for read in reads(binding))
        if any(found and found[0] in _RESHAPED_IN_PLACE for found in called):
            return None
        unpacked = _agreed(map(_unpacked_shape, definitions(node)))
        if unpacked is not None:
            return unpacked
    return _agreed(_of_value(value) for value in origin(node, frame))


def _unpacked_shape(binding: ast.AST) -> int | None:
    """The rank that `a, b = x.shape` proves."""
    for read in reads(binding):
        shape = parent(read)
        if isinstance(shape, ast.Attribute) and shape.attr in ("shape", "size"):
            call = call_of(shape)
            match parent(call if call and not call.args else shape):
                case ast.Assign(targets=[ast.Tuple(elts=names)]) if len(definitions(read)) == 1:
                    if not any(isinstance(name, ast.Starred) for name in names):
                        return len(names)
    return None


def _of_value(value: Value) -> int | None:
    if isinstance(value, Part):
        return _of_part(value)
    if not isinstance(value, Made):
        return None
    node, frame = value.node, value.frame
    match node:
        case ast.Constant(value=int() | float()):
            return 0
        case ast.List(elts=elements) | ast.Tuple(elts=elements):
            inner = _agreed(rank_of(element, frame) for element in elements)
            return None if inner is None or containers.stores(node) else inner + 1
        case ast.ListComp():
            inner = 0 if _is_number(node.elt, frame) else rank_of(node.elt, frame)
            return None if inner is None else inner + 1
        case ast.UnaryOp():
            return rank_of(node.operand, frame)
        case ast.BinOp() if containers.is_container(value):
            return rank_of(node.left, frame)
        case ast.BinOp() if not isinstance(node.op, ast.MatMult):
            return _broadcast([node.left, node.right], frame)
        case ast.BinOp():
            return _agreed([rank_of(node.left, frame), rank_of(node.right, frame), 2])
        case ast.Compare():
            return _broadcast([node.left, *node.comparators], frame)
        case ast.Call() if value.api != APPLIED:
            return _of_call(node, value.api, frame)
        case ast.Call():
            layers = {getattr(layer, "api", "") for layer in origin(node.func, frame)}
            keeps = layers <= {"torch.nn.Linear", "keras.layers.Dense"}
            return rank_of(argument(node, 0), frame) if keeps else None
    return None


def _broadcast(operands: list[ast.expr], frame: Frame | None) -> int | None:
    ranks = [0 if _is_number(node, frame) else rank_of(node, frame) for node in operands]
    return None if None in ranks else max(rank or 0 for rank in ranks)


def _is_number(node: ast.AST, frame: Frame | None) -> bool:
    facts = dtype_of(node, frame)
    return bool(facts) and all(fact.kind == "python" and fact.scalar for fact in facts)


def _length(shape: list[ast.expr], frame: Frame | None) -> int | None:
    """The number of axes in a shape, given as several arguments or as one."""
    if any(isinstance(size, ast.Starred) for size in shape) or not shape:
        return None
    if len(shape) > 1 or _is_number(shape[0], frame):
        return len(shape)
    lengths: list[int | None] = []
    for value in origin(shape[0], frame):
        match value:
            case Made(node=ast.List(elts=sizes) | ast.Tuple(elts=sizes)):
                lengths.append(
                    None if any(isinstance(s, ast.Starred) for s in sizes) else len(sizes)
                )
            case Part(key=Field(name="shape")):
                lengths.append(_of_value(value.whole))
            case Made(api="tensorflow.shape" | "keras.ops.shape", node=ast.Call(args=[shaped])):
                lengths.append(rank_of(shaped, value.frame))
            case _:
                lengths.append(None)
    return _agreed(lengths)


def _of_call(call: ast.Call, api: str, frame: Frame | None) -> int | None:
    name = api.rpartition(".")[2]
    owner = receiver(call) if api.startswith(".") else None
    is_method = owner is not None
    args = [owner, *call.args] if owner else call.args
    first = args[0] if args else argument(call, None, "input", "tensor", "shape", "x")
    rest = args[1:]
    axis = rest[0] if rest else argument(call, None, "axis", "dim")
    if name in _VECTORS or (name == "flatten" and axis is None and not call.keywords):
        return 1
    if name == "sample" and is_method and not rest:
        drawn = [
            v.node
            for v in origin(first, frame)
            if isinstance(v, Made) and v.api.endswith(".Categorical")
        ]
        scores = [arguments(c)[0] for c in drawn if isinstance(c, ast.Call) and arguments(c)]
        return _agreed(rank - 1 if (rank := rank_of(given, frame)) else None for given in scores)
    if name == "len":
        return 0
    if name in _SHAPED:
        shape = rest if is_method else args or [first] if first else []
        spread = api.startswith(("torch", ".")) and "full" not in name
        return _length(shape if spread else shape[:1], frame)
    if name == "randint" and api.startswith("torch"):
        return _length([argument(call, None, "size") or args[-1]], frame) if args else None
    if name in ("reshape", "view", "expand"):
        given = rest or [node for node in [argument(call, None, "shape", "newshape")] if node]
        return _length(given if is_method else given[:1], frame)
    if name == "eye" or (name in ("where", "argwhere") and len(args) == 1 and "tensorflow" in api):
        return 2
    if name in ("mm", "outer", "nonzero") and not call.keywords and api.startswith(("torch", ".")):
        return 2 if name != "nonzero" or api.startswith("torch") else None
    if name in _BROADCAST or (name == "where" and len(args) == 3):
        return _broadcast(args, frame)
    inner = rank_of(first, frame)
    if name in ("concat", "cat"):
        return inner - 1 if inner else None
    if name == "boolean_mask":
        return 1 if inner == 1 else None
    if name in _REDUCTIONS:
        if constant(argument(call, None, "keepdim", "keepdims"), frame) is True:
            return inner
        if len(rest) > 1 or argument(call, None, "keepdim", "keepdims"):
            return None
        if axis is None:
            is_tf_arg = name.startswith("arg") and api.startswith("tensorflow")
            return (inner - 1 if inner else None) if is_tf_arg else 0
        return inner - 1 if inner and isinstance(constant(axis, frame), int) else None
    if inner is None:
        return None
    if name in ("unsqueeze", "expand_dims", "one_hot"):
        return inner + 1
    if name == "squeeze" and axis is not None:
        return inner - 1
    if name == "matmul":
        return _agreed([inner, rank_of(axis, frame), 2])
    return inner if name in _SAME or name == "stack" else None


def _of_part(part: Part) -> int | None:
    whole, key = part.whole, part.key
    inner = _of_value(whole)
    name = whole.api.rpartition(".")[2] if isinstance(whole, Made) else ""
    if isinstance(key, Field):
        return inner if key.name in ("indices", "values", "T", "data") else None
    if name in ("top_k", "topk") or (name in ("max", "min", "sort") and _is_pair(whole)):
        return inner
    if part.subscript is None:
        return inner - 1 if inner else None
    index = part.subscript.slice
    for entry in index.elts if isinstance(index, ast.Tuple) else [index]:
        if inner is None or isinstance(entry, ast.Slice):
            continue
        if literal(entry) is None or getattr(entry, "attr", "") == "newaxis":
            inner += 1
        elif isinstance(literal(entry), int):
            inner -= 1
        elif not isinstance(entry, ast.Constant):
            return None
    return inner


def _is_pair(value: Value) -> bool:
    """Whether a `max`, `min` or `sort` is torch's, which also returns indices."""
    return isinstance(value, Made) and value.api.startswith((".", "torch."))


def shape_length(shape: ast.expr | None) -> int | None:
    """The number of axes in a shape."""
    return _length([shape], None) if shape else None
