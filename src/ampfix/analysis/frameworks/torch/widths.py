"""`widths`: whether a torch value is half or float32, given where autocast is on."""

import ast
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cache, reduce
from itertools import product
from typing import Literal

from ampfix.analysis.frameworks.torch.autocast import region_at
from ampfix.analysis.frameworks.torch.regions import Region
from ampfix.analysis.library import autocast as table
from ampfix.analysis.library import torch as torch_table
from ampfix.analysis.queries import query
from ampfix.analysis.syntax.nodes import argument, brief
from ampfix.analysis.tensors.dtypes import dtype_of, of_value
from ampfix.analysis.tensors.facts import HALVES, Fact
from ampfix.analysis.tensors.torch.operations import (
    Operation,
    cast_to,
    is_module,
    library_name,
    operation,
    sequence,
)
from ampfix.analysis.values import calls, containers
from ampfix.analysis.values.abstract import (
    APPLIED,
    Field,
    Frame,
    Instance,
    Made,
    Part,
    Unknown,
    Value,
    Wild,
)
from ampfix.analysis.values.origins import is_none, is_opaque, library_names, origin

Kind = Literal["", "half", "float32", "float64", "exact", "number", "foreign"]


@dataclass(frozen=True, slots=True)
class Width:
    """`exact` is an integer or boolean tensor, `foreign` no tensor at all, and `""` unknown."""

    kind: Kind = ""
    witness: ast.AST | None = field(default=None, compare=False)
    region: Region | None = None
    """The autocast that makes the value half."""
    sure: bool = True
    """False if something unknown, such as another operand, may make it other than half."""
    cpu_only: bool = False
    """Whether CUDA autocast would have made it float32 again."""

    @property
    def evidence(self) -> list[tuple[ast.AST, str]]:
        made = [(self.witness, f"{brief(self.witness)} gives half")] if self.witness else []
        return [*([self.region.evidence] if self.region else []), *made]


Widths = tuple[Width, ...]
_UNKNOWN: Widths = (Width(),)
_KEPT = frozenset(
    name.rpartition(".")[2]
    for group in (
        *(torch_table.VIEWS, torch_table.COPIES, torch_table.LIKES, torch_table.ELEMENTWISE),
        *(torch_table.FLOATING, table.SAME_WIDTH, table.CUDA_FLOAT32),
    )
    for name in group
)


def widths(node: ast.AST | None, frame: Frame | None = None, *, assume: bool = False) -> Widths:
    """Everything that `node` may be. With `assume`, autocast is on wherever it is not set off."""
    if node is None:
        return _UNKNOWN
    return _widths(node, frame, assume)


def autocast_half(found: Widths) -> Width | None:
    """The surest way in which autocast makes a value half."""
    halves = [width for width in found if width.kind == "half" and width.region]
    return min(halves, key=lambda width: (not width.sure, width.cpu_only), default=None)


def kinds(found: Widths) -> set[Kind]:
    return {width.kind for width in found}


def is_tensor_like(node: ast.expr) -> bool:
    """Whether anything shows that a value of unknown dtype is a torch tensor."""
    for value in origin(node):
        if isinstance(value, Made) and value.api.startswith(".new_"):
            return True
        declared = getattr(value.node, "annotation", None) if isinstance(value, Unknown) else None
        if any(re.fullmatch(r"torch\.(Float)?Tensor", name) for name in library_names(declared)):
            return True
    return any(fact.kind == "torch" for fact in dtype_of(node))


def _merged(found: Iterable[Width]) -> Widths:
    return tuple(dict.fromkeys(found))


@query()
def _widths(node: ast.AST, frame: Frame | None, assume: bool) -> Widths:
    return _of_values(origin(node, frame), assume)


def _of_values(values: Iterable[Value], assume: bool) -> Widths:
    return _merged(w for value in values if not is_none(value) for w in _of_value(value, assume))


def _of_value(value: Value, assume: bool) -> Widths:
    if isinstance(value, Made):
        return _of_made(value.node, value, assume)
    return _of_part(value, assume) if isinstance(value, Part) else _plain(value)


def _plain(value: Value) -> Widths:
    """What the value is where autocast has no say."""

    def kind(fact: Fact) -> Kind:
        if fact.kind not in ("torch", ""):
            return "number" if fact.scalar or fact.kind == "python" else "foreign"
        if fact.dtype in HALVES:
            return "half"
        wide: dict[str, Kind] = {"float32": "float32", "float64": "float64", "": ""}
        return wide.get(fact.dtype, "exact")

    return _merged(Width(kind(fact), fact.witness) for fact in of_value(value))


def _promoted(left: Widths, right: Widths) -> Widths:
    order = ("number", "foreign", "exact", "", "half", "float32", "float64")

    def promote(a: Width, b: Width) -> Width:
        low, high = sorted((a, b), key=lambda width: order.index(width.kind))
        if high.kind != "half" or low.kind not in ("", "half"):
            return high
        sure = low.kind == "half" and low.sure and high.sure
        best = high if high.region or not low.region else low
        return replace(best, sure=sure, cpu_only=low.cpu_only or high.cpu_only)

    return _merged(promote(a, b) for a, b in product(left, right))


def _lowered(made: Made, assume: bool, sure: bool = True) -> Widths:
    """The result of an operation that autocast runs in half; nothing where it is off."""
    region = None if assume and made.frame is None else region_at(made.node, made.frame)
    if region.enabled if region else assume:
        return (Width("half", made.node, None if assume else region, sure),)
    return ()


def _widened_on_cuda(found: Widths, made: Made, assume: bool) -> Widths:
    region = region_at(made.node, made.frame) if "half" in kinds(found) and not assume else None
    if not region or not region.enabled or region.device == "cpu":
        return found
    return _merged(
        w
        if w.kind != "half"
        else Width("float32", made.node)
        if region.device == "cuda"
        else replace(w, cpu_only=True)
        for w in found
    )


@query()
def _of_made(node: ast.AST, made: Made, assume: bool) -> Widths:
    def of(operand: ast.AST | None) -> Widths:
        return widths(operand, made.frame, assume=assume)

    if containers.is_container(made):
        return (Width("foreign", node),)
    match node:
        case ast.BinOp(op=ast.MatMult()):
            return _lowered(made, assume) or of(node.left)
        case ast.BinOp():
            left, right = of(node.left), of(node.right)
            found = _promoted(left, right)
            inverts = isinstance(node.op, ast.Div) and kinds(left) == {"number"}
            if inverts or isinstance(node.op, ast.Pow):
                return _widened_on_cuda(found, made, assume)
            return _plain(made) if kinds(found) == {"exact"} else found
        case ast.AugAssign(target=target):
            before = of(target.value if isinstance(target, ast.Subscript) else target)
            numbers = tuple(width for width in before if width.kind == "number")
            tensors = (width for width in before if width.kind != "number")
            return _merged([*tensors, *_promoted(numbers, of(node.value))])
        case ast.UnaryOp(op=ast.USub() | ast.UAdd()):
            return of(node.operand)
        case ast.Call() if made.api == APPLIED:
            layers = (layer for layer in origin(node.func, made.frame) if not is_none(layer))
            return _merged(w for layer in layers for w in _applied([[layer]], made, assume))
        case ast.Call() if made.api.startswith("einops."):
            return of(argument(node, 0))
        case ast.Call() if op := operation(node, made.frame):
            return _of_operation(op, made, assume)
    return _plain(made)


def dtype_source(op: Operation) -> ast.expr | None:
    """The `t` of `.type_as(t)`, `.to(t.dtype)` or `dtype=t.dtype`."""
    if op.name == "type_as":
        return op.argument(1, "other")
    given = [op.argument(None, "dtype"), *(op.call.args if op.name in ("to", "type") else ())]
    named = (node for node in given if isinstance(node, ast.Attribute) and node.attr == "dtype")
    return next((node.value for node in named), None)


def _of_operation(op: Operation, made: Made, assume: bool) -> Widths:
    def of(operand: ast.AST | None) -> Widths:
        return widths(operand, made.frame, assume=assume)

    name = op.name.rpartition(".")[2]
    if source := dtype_source(op):
        return of(source)
    if op.argument(None, "dtype") or cast_to(op, made.frame) is not None:
        return _plain(made)
    first = op.argument(1 if name == "einsum" else 0, "input", "tensors")
    if name in table.HALF_RESULTS:
        return _lowered(made, assume) or of(first)
    if name in torch_table.JOINS:
        if isinstance(first, ast.List | ast.Tuple) and first.elts:
            return reduce(_promoted, map(of, first.elts))
        return _of_values(containers.items(origin(first, made.frame), Wild.EACH), assume)
    if name == "where" and len(op.operands) == 3:
        found = _promoted(of(op.operands[0 if op.receiver else 1]), of(op.operands[2]))
        return _plain(made) if kinds(found) <= {"number", "exact"} else found
    if name in torch_table.LOSSES and _lowered(made, assume):
        return (Width("float32", op.call),)
    if name in torch_table.ARITHMETIC:
        found = _promoted(of(first), of(op.argument(1, "other", "exponent")))
    elif name in _KEPT or (op.receiver and name.endswith("_")):
        found = of(first)
    elif op.receiver and _is_model_method(op, made.frame):
        return _lowered(made, assume, sure=name.startswith("forward")) or _UNKNOWN
    else:
        return _plain(made)
    if kinds(found) <= {"exact", "number", "foreign"} and found:
        return _plain(made)
    return _widened_on_cuda(found, made, assume) if name in table.CUDA_FLOAT32 else found


def _is_model_method(op: Operation, frame: Frame | None) -> bool:
    owners = origin(op.receiver, frame)
    return bool(table.MODEL_METHOD.fullmatch(op.name)) and any(map(_is_unseen_model, owners))


def _is_unseen_model(value: Value) -> bool:
    return is_opaque(value) or library_name(value).endswith(("from_pretrained", "torch.load"))


def _applied(
    steps: list[list[Value]], made: Made, assume: bool, inside: tuple[Value, ...] = ()
) -> Widths:
    """The result of a call that runs layers one after another, each with its alternatives."""
    call = made.node
    assert isinstance(call, ast.Call)
    if not steps:
        return widths(argument(call, 0), made.frame, assume=assume)
    found: list[Width] = []
    given_to_last = cache(lambda: _applied(steps[:-1], made, assume, inside))
    for layer in steps[-1]:
        name = library_name(layer)
        if isinstance(layer, Made) and name == "torch.nn.Sequential" and layer not in inside:
            found += _applied([*steps[:-1], *sequence(layer)], made, assume, (*inside, layer))
        elif table.HALF_RESULT_LAYER.fullmatch(name):
            found += _lowered(made, assume) or (Width("float32", call),)
        elif table.CUDA_FLOAT32_LAYER.fullmatch(name):
            found += _widened_on_cuda(given_to_last(), made, assume)
        elif torch_table.PASSING_LAYER.fullmatch(name) or table.SAME_WIDTH_LAYER.fullmatch(name):
            found += given_to_last()
        elif isinstance(layer, Instance) and is_module(layer):
            frames = calls.frames_into(layer, None, None)
            found += _of_values((v for frame in frames for v in calls.returned(frame)), assume)
        elif _is_unseen_model(layer):
            # What takes a half result and a second argument is as likely a loss as a model.
            given = widths(call.args[0], made.frame, assume=assume) if call.args[1:] else ()
            found += ("half" not in kinds(given) and _lowered(made, assume)) or _UNKNOWN
        elif name.endswith("Loss") or torch_table.EMBEDDING_LAYER.fullmatch(name):
            found.append(Width("float32", call))
        else:
            found += _UNKNOWN
    return _merged(found)


def _of_part(part: Part, assume: bool) -> Widths:
    whole = _of_value(part.whole, assume)
    plain = _plain(part)
    if not kinds(whole) & {"half", "float32", ""} or (
        plain and kinds(plain) <= {"exact", "number"}
    ):
        return plain
    name = part.key.name if isinstance(part.key, Field) else part.key
    if name in ("T", "mT", "data", "values", "real") or name in table.MODEL_OUTPUTS:
        return whole
    if isinstance(name, str):
        return _UNKNOWN if isinstance(part.key, str) else plain
    made = part.whole
    if isinstance(made, Made) and isinstance(made.node, ast.Call) and made.api == APPLIED:
        # The further results of a model that cannot be seen may be anything, such as indices.
        callees = origin(made.node.func)
        if isinstance(name, int) and name and any(map(_is_unseen_model, callees)):
            return _merged(replace(width, sure=False) for width in whole)
    return whole
