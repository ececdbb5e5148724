"""`rank_of`: how many axes a tensor has, where the source proves it."""

import ast
from collections.abc import Iterable
from itertools import product

from ampfix.analysis.library.names import words
from ampfix.analysis.library.ops import OPERANDS, TENSORS, Op
from ampfix.analysis.syntax.definitions import definitions, reads
from ampfix.analysis.syntax.nodes import (
    argument,
    arguments,
    call_of,
    literal,
    method_call_on,
    parent,
)
from ampfix.analysis.tensors.dtypes import of_value
from ampfix.analysis.tensors.evaluator import Domain, Operator
from ampfix.analysis.tensors.facts import UNKNOWN
from ampfix.analysis.tensors.operations import Operation, method_call, operation_of
from ampfix.analysis.values import containers
from ampfix.analysis.values.abstract import AllocationSite, Field, Frame, Part, Value
from ampfix.analysis.values.origins import constant, is_none, merged_origin, origin

_RESHAPED_IN_PLACE = words("unsqueeze_ squeeze_ resize_ resize_as_ as_strided_ set_")
_MOVES = words("to type type_as cuda pin_memory numpy", ".")
_OPTIONS = words("dtype device name requires_grad generator pin_memory seed")
"""Keywords that change no operation's rank."""

Rank = tuple[int | None, ...]
"""A flat lattice: `()` is the bottom, `(2,)` a known rank, and `(None,)` unknown."""


class _Ranks(Domain[Rank]):
    unknown = (None,)
    has_summaries = True

    def join(self, options: Iterable[Rank]) -> Rank:
        found: Rank = ()
        for option in options:
            if option == self.unknown or (found and option and option != found):
                return self.unknown
            found = found or option
        return found

    def _shifted(self, ranks: Rank, by: int) -> Rank:
        return tuple(None if rank is None or rank + by < 0 else rank + by for rank in ranks)

    def _operand(self, node: ast.expr, frame: Frame | None) -> Rank:
        found = self.evaluate(node, frame)
        return (0,) if found == self.unknown and _is_number(node, frame) else found

    def expression(self, node: ast.AST, frame: Frame | None) -> Rank:
        if isinstance(node, ast.Name):
            bindings = definitions(node)
            called = (method_call_on(read) for binding in bindings for read in reads(binding))
            if any(found and found[0] in _RESHAPED_IN_PLACE for found in called):
                return self.unknown
            if bindings and (proved := self.join(map(_unpacked_shape, bindings))) != self.unknown:
                return proved
        return self.of_values(values) if (values := merged_origin(node, frame)) else self.unknown

    def leaf(self, value: Value) -> Rank:
        is_number = isinstance(value, AllocationSite) and isinstance(
            literal(value.node), int | float
        )
        return (0,) if is_number else self.unknown

    def container(self, site: AllocationSite) -> Rank:
        match node := site.node:
            case ast.List(elts=[_, *_]) | ast.Tuple(elts=[_, *_]) if not containers.stores(node):
                return self._shifted(self.join(self.evaluate(e, site.frame) for e in node.elts), 1)
            case ast.ListComp():
                return self._shifted(self._operand(node.elt, site.frame), 1)
            case ast.BinOp():
                return self.evaluate(node.left, site.frame)
            case ast.Call(args=[items]) if site.api in ("builtins.list", "builtins.tuple"):
                return self.evaluate(items, site.frame)
        return self.unknown

    def operator(self, node: Operator, frame: Frame | None) -> Rank:
        match node:
            case ast.UnaryOp():
                return self.evaluate(node.operand, frame)
            case ast.BinOp(left, ast.MatMult(), right):
                return self.join([self.evaluate(left, frame), self.evaluate(right, frame), (2,)])
            case ast.BinOp(left, _, right) | ast.Compare(left, _, [right]):
                pairs = product(self._operand(left, frame), self._operand(right, frame))
                return tuple(None if a is None or b is None else max(a, b) for a, b in pairs)
        return self.unknown

    def layer(self, call: ast.Call, site: AllocationSite) -> Rank:
        layers = {getattr(layer, "api", "") for layer in origin(call.func, site.frame)}
        keeps = layers <= {"torch.nn.Linear", "keras.layers.Dense"}
        return self.evaluate(argument(call, 0), site.frame) if keeps else self.unknown

    def apply(self, call: ast.Call, site: AllocationSite) -> Rank:
        api, frame = site.api, site.frame
        if api in ("builtins.len", "builtins.range"):
            return (int(api == "builtins.range"),)
        op = operation_of(site)
        if op.receiver and (not op.record or op.name in ("nonzero", "repeat")):
            # Arrays and tensors differ in those two, for which NumPy's records give no rank.
            op = method_call(call, "numpy")
        if api in _MOVES:
            return self.evaluate(op.receiver, frame)
        if api.startswith("torch.") and api.endswith("Tensor") and len(call.args) == 1:
            return tuple(rank or None for rank in self.evaluate(call.args[0], frame))
        if api == ".sample" and not call.args:
            return self.join(map(self._drawn, origin(op.receiver, frame)))
        record = op.record
        return self._recorded(op, record, frame) if record else self.unknown

    def _drawn(self, source: Value) -> Rank:
        match source:
            case AllocationSite(node=ast.Call() as call) if source.api.endswith(".Categorical"):
                return self._shifted(self.evaluate([*arguments(call), None][0], source.frame), -1)
        return self.unknown

    def _recorded(self, op: Operation, record: Op, frame: Frame | None) -> Rank:
        if record.rank == "?" or _has_more(op, record):
            return self.unknown
        if record.rank == "shape":
            return self.length(op.given("shape"), frame)
        if record.rank.isdigit():
            return (int(record.rank),)
        keepdims = [constant(node, frame) for node in op.given("keepdims")]
        if ... in keepdims:
            return self.unknown
        axes: int | None = 0
        for axis in op.given("axis"):
            is_one = isinstance(constant(axis, frame), int) or _is_number(axis, frame)
            axes = 1 if is_one else len(axis.elts) if isinstance(axis, ast.Tuple) else None
        if record.rank == "+1" and axes not in (0, 1):
            return self.unknown
        given = list(dict.fromkeys([*op.given(*OPERANDS), *op.given(*TENSORS)]))
        needed = given if record.rank in ("broadcast", "matmul", "masked") else given[:1]
        ranks = [self._operand(node, frame) for node in needed]
        if any(parameter.listed for parameter in record.having(*OPERANDS)[:1]):
            ranks[:1] = [self._shifted(rank, -1) for rank in ranks[:1]]
        return tuple(record.result_rank(own, axes, any(keepdims), None) for own in product(*ranks))

    def length(self, shape: list[ast.expr], frame: Frame | None) -> Rank:
        """The number of axes in a shape, given as several arguments or as one."""
        if any(isinstance(size, ast.Starred) for size in shape) or not shape:
            return self.unknown
        if len(shape) > 1 or _is_number(shape[0], frame):
            return (len(shape),)
        return self.join(map(self._length, origin(shape[0], frame)))

    def _length(self, shape: Value) -> Rank:
        match shape:
            case AllocationSite(node=ast.List(elts=sizes) | ast.Tuple(elts=sizes)):
                return (None if any(isinstance(s, ast.Starred) for s in sizes) else len(sizes),)
            case Part(whole=AllocationSite(api="tensorflow.shape" | "keras.ops.shape"), key=int()):
                return (1,)
            case Part(key=Field(name="shape")):
                return self.of_value(shape.whole)
            case AllocationSite(
                api="tensorflow.shape" | "keras.ops.shape", node=ast.Call(args=[shaped])
            ):
                return self.evaluate(shaped, shape.frame)
        return self.unknown

    def part(self, part: Part) -> Rank:
        whole, key = part.whole, part.key
        if isinstance(key, Field) and key.name not in ("indices", "values", "T", "data"):
            return self.unknown
        ranks = self.of_value(whole)
        match whole:
            case AllocationSite(node=ast.Call()) if operation_of(whole).has("pair"):
                return ranks
        if isinstance(key, Field):
            return ranks
        if part.subscript is None:
            return self._shifted(ranks, -1)
        index = part.subscript.slice
        for entry in index.elts if isinstance(index, ast.Tuple) else [index]:
            if literal(entry) is None or getattr(entry, "attr", "") == "newaxis":
                ranks = self._shifted(ranks, 1)
            elif isinstance(literal(entry), int):
                ranks = self._shifted(ranks, -1)
            elif not isinstance(entry, ast.Constant | ast.Slice):
                return self.unknown
        return ranks


def _has_more(op: Operation, record: Op) -> bool:
    """Whether a call has an argument that its record does not know, and that may change a rank."""
    slots = [*range(len(op.operands)), *(keyword.arg or "**" for keyword in op.call.keywords)]
    unknown = {slot for slot in slots if not record.parameter(slot)} - _OPTIONS
    if record.rank in ("same", "broadcast", "shape"):
        return not unknown.isdisjoint(("ndmin", "**"))
    return bool(unknown) or any(isinstance(node, ast.Starred) for node in op.operands)


def _unpacked_shape(binding: ast.AST) -> Rank:
    """The rank that `a, b = x.shape` proves."""
    for read in reads(binding):
        shape = parent(read)
        if isinstance(shape, ast.Attribute) and shape.attr in ("shape", "size"):
            call = call_of(shape)
            match parent(call if call and not call.args else shape):
                case ast.Assign(targets=[ast.Tuple(elts=names)]) if len(definitions(read)) == 1:
                    if not any(isinstance(name, ast.Starred) for name in names):
                        return (len(names),)
    return (None,)


def _is_number(node: ast.AST, frame: Frame | None) -> bool:
    values = [value for value in origin(node, frame) if not is_none(value)]
    counted = (v for v in values if getattr(v, "api", "") not in ("builtins.int", "builtins.len"))
    facts = (fact for value in counted for fact in of_value(value) or UNKNOWN)
    return bool(values) and all(fact.kind == "python" and fact.scalar for fact in facts)


_RANKS = _Ranks("ranks")


def rank_of(node: ast.AST | None, frame: Frame | None = None) -> int | None:
    return next(iter(_RANKS.evaluate(node, frame)), None)


def shape_length(shape: ast.expr | None) -> int | None:
    """The number of axes in a shape."""
    return next(iter(_RANKS.length([shape] if shape else [], None)), None)
