"""`widths`: whether a torch value is half or float32, given where autocast is on."""

import ast
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import tee
from typing import Literal, NamedTuple

from ampfix.analysis.frameworks.torch.autocast import in_sight, region_at, runs_in_forward
from ampfix.analysis.frameworks.torch.regions import Region
from ampfix.analysis.library import autocast as table
from ampfix.analysis.library import ops
from ampfix.analysis.library.ops import GROUPS, OPERANDS, Op
from ampfix.analysis.library.torch import READY_MADE_MODEL
from ampfix.analysis.syntax.nodes import brief, function_of, last_name, parameters, parent
from ampfix.analysis.tensors.dtypes import Dtypes, dtype_of, of_value
from ampfix.analysis.tensors.evaluator import Operator
from ampfix.analysis.tensors.facts import (
    COMPUTE,
    HALVES,
    UNKNOWN,
    Fact,
    Facts,
    all_are,
    first_of,
    merged,
)
from ampfix.analysis.tensors.operations import Operation
from ampfix.analysis.tensors.torch.operations import (
    is_forward,
    is_module,
    layer_record,
    library_name,
    operation,
    sequence,
)
from ampfix.analysis.values import calls, containers
from ampfix.analysis.values.abstract import (
    APPLIED,
    AllocationSite,
    Field,
    Frame,
    Instance,
    Part,
    Unknown,
    Value,
    whole_of,
)
from ampfix.analysis.values.origins import is_none, is_opaque, library_names, merged_origin, origin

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
    by_autocast: bool = False

    @property
    def dtypes(self) -> frozenset[str]:
        """The half types that autocast may have given it."""
        return self.region.dtypes if self.region else frozenset(GROUPS["half"])

    @property
    def evidence(self) -> list[tuple[ast.AST, str]]:
        made = [(self.witness, f"{brief(self.witness)} gives half")] if self.witness else []
        return [*([self.region.evidence] if self.region else []), *made]


Widths = tuple[Width, ...]


class _Half(NamedTuple):
    """The `autocast` of a half `Fact`: the fields of `Width` that are no dtype."""

    region: Region | None = None
    sure: bool = True
    cpu_only: bool = False


def _how(fact: Fact) -> _Half:
    return fact.autocast if isinstance(fact.autocast, _Half) else _Half()


def _doubted(fact: Fact, **doubts: bool) -> Fact:
    return replace(fact, autocast=_how(fact)._replace(**doubts)) if fact.dtype in HALVES else fact  # type: ignore[arg-type]


def _is_widened_if_half(value: Value) -> bool:
    """Whether `value` is the cast in `x.float() if x.dtype in (float16, bfloat16) else x`."""
    if not isinstance(value, AllocationSite) or value.api != ".float":
        return False
    match parent(value.node):
        case ast.IfExp(ast.Compare(ast.Attribute(attr="dtype"), [ast.In()], [listed]), body):
            names = {last_name(dtype) for dtype in getattr(listed, "elts", ())}
            return body is value.node and names >= set(GROUPS["half"])
    return False


class _Autocast(Dtypes):
    """Dtypes with autocast on in its regions; with `assume`, wherever it is not set off."""

    def __init__(self, assume: bool) -> None:
        super().__init__(f"{type(self).__name__}(assume={assume})")
        self._assume = assume

    def of_values(self, values: Iterable[Value]) -> Facts:
        values, evaluated = tee(values)
        found = super().of_values(evaluated)
        if first_of(found, *HALVES) and any(map(_is_widened_if_half, map(whole_of, values))):
            return tuple(fact for fact in found if fact.dtype not in HALVES)
        return found

    def promote(self, a: Fact, b: Fact, at: ast.AST, is_keras: bool) -> Fact:
        found = super().promote(a, b, at, is_keras)
        tensors = tuple(fact for fact in (a, b) if fact.kind == "torch")
        if not found.dtype and (known := first_of(tensors, "float32", *HALVES)):
            return found if known.scalar else _doubted(replace(known, listed=False), sure=False)
        if found.dtype == a.dtype == b.dtype == COMPUTE:
            one, other = _how(a), _how(b)
            sure, cpu_only = one.sure and other.sure, one.cpu_only or other.cpu_only
            return replace(found, autocast=_Half(other.region or one.region, sure, cpu_only))
        return found

    def _region(self, made: AllocationSite) -> tuple[bool, Region | None]:
        """Whether autocast is on where a value is made, and the region that is known to say so."""
        region = None if self._assume and made.frame is None else region_at(made.node, made.frame)
        return region.enabled if region else self._assume, None if self._assume else region

    def _lowered(self, made: AllocationSite, sure: bool = True) -> Facts:
        """The result of an operation that autocast runs in half; nothing where it is off."""
        is_on, region = self._region(made)
        return (Fact("torch", COMPUTE, made.node, autocast=_Half(region, sure)),) if is_on else ()

    def _autocast(
        self, record: Op | None, made: AllocationSite, plain: Callable[[], Facts]
    ) -> Facts:
        """The result of an operation, where `plain` gives it with autocast off."""
        if record is None or not (record.autocast or "recurrent" in record.traits):
            return plain()
        lowers = "half" in record.autocast.values() or "recurrent" in record.traits
        if not lowers and "loss" not in record.traits and not first_of(plain(), *HALVES):
            return plain()
        is_on, region = self._region(made)
        devices = [region.device] if region and region.device in table.DEVICES else table.DEVICES
        classes = [record.autocast.get(device) for device in devices]
        if not is_on:
            return self._agreed(made, plain()) if "half" in classes else plain()
        if "half" in classes or "recurrent" in record.traits:
            return self._lowered(made, sure=None not in classes or not record.autocast)
        single = Fact("torch", "float32", made.node)
        if "loss" in record.traits and "float32" in classes:
            return (replace(single, scalar=record.rank == "0"),)
        if classes[-1] != "float32":
            return plain()
        if self._assume or classes[0] != "float32":
            return merged(_doubted(fact, cpu_only=True) for fact in plain())
        return merged(replace(single, scalar=f.scalar) if f.dtype in HALVES else f for f in plain())

    def _agreed(self, made: AllocationSite, found: Facts) -> Facts:
        """With autocast off, the operands of a product have one dtype, or else it raises."""
        op = operation(made.node, made.frame) if first_of(found, COMPUTE) else None
        given = (self.evaluate(node, made.frame) for node in (op.given(*OPERANDS) if op else ()))
        return next((facts for facts in given if all_are(facts, "float32")), found)

    def operator(self, node: Operator, frame: Frame | None) -> Facts:
        plain = super().operator
        name = ""
        match node:
            case ast.BinOp(op=ast.MatMult() | ast.Pow() as op):
                name = "pow" if isinstance(op, ast.Pow) else "matmul"
            case ast.BinOp(left, ast.Div()):
                inverts = all(fact.kind == "python" for fact in self.evaluate(left, frame))
                name = "reciprocal" if inverts else ""
        record = ops.method("torch", name)
        return self._autocast(record, AllocationSite(node, frame), lambda: plain(node, frame))

    def apply(self, call: ast.Call, made: AllocationSite) -> Facts:
        if made.api.startswith("numpy."):
            return of_value(made)  # Autocast makes no array half.
        plain = cache(lambda: super(_Autocast, self).apply(call, made))
        op = operation(call, made.frame)
        if op is None or op.dtype_argument:
            return plain()
        is_model_method = op.receiver and table.MODEL_METHOD.fullmatch(op.name)
        if is_model_method and any(map(_is_unseen_model, merged_origin(op.receiver, made.frame))):
            return self._lowered(made, sure=op.name.startswith("forward")) or UNKNOWN
        return self._autocast(op.record, made, plain)

    def layer(self, call: ast.Call, made: AllocationSite) -> Facts:
        layers = [layer for layer in origin(call.func, made.frame) if not is_none(layer)]
        return self._layers([layers], call, made, ())

    def _layers(
        self,
        steps: list[list[Value]],
        call: ast.Call,
        made: AllocationSite,
        inside: tuple[Value, ...],
    ) -> Facts:
        """The result of a call that runs layers one after another, each with its alternatives."""
        if not steps:
            return self.first_argument(call, made.frame)
        given = cache(lambda: self._layers(steps[:-1], call, made, inside))
        return self.join(
            self._layers([*steps[:-1], *sequence(layer)], call, made, (*inside, layer))
            if isinstance(layer, AllocationSite)
            and layer.api == "torch.nn.Sequential"
            and layer not in inside
            else self._layer(layer, call, made, given)
            for layer in steps[-1]
        )

    def _layer(
        self, layer: Value, call: ast.Call, made: AllocationSite, given: Callable[[], Facts]
    ) -> Facts:
        single = (Fact("torch", "float32", call),)
        if record := layer_record(layer):
            if record.autocast.get("cuda") == "?" and "weights" in record.traits:
                return UNKNOWN
            is_own = "weights" in record.traits and "float16" in record.refuses
            keeps = record.dtype == "same" and not is_own and "loss" not in record.traits
            return self._autocast(record, made, given if keeps else lambda: single)
        if READY_MADE_MODEL.fullmatch(library_name(layer)):
            return self._lowered(made) or single
        if isinstance(layer, Instance) and is_module(layer):
            return self.of_results(calls.frames_into(layer, None, None))
        if not _is_unseen_model(layer):
            return UNKNOWN
        # What takes a half result and a second argument is as likely a loss as a model.
        is_loss = call.args[1:] and first_of(self.first_argument(call, made.frame), *HALVES)
        return (not is_loss and self._lowered(made)) or UNKNOWN

    def part(self, part: Part) -> Facts:
        whole, key = part.whole, part.key
        if (key.name if isinstance(key, Field) else key) in table.MODEL_OUTPUTS:
            return self.of_value(whole)
        found = super().part(part)
        match whole:
            # The further results of a model that cannot be seen may be anything, such as indices.
            case AllocationSite(ast.Call() as call) if (
                whole.api == APPLIED and isinstance(key, int) and key
            ):
                if any(map(_is_unseen_model, origin(call.func))):
                    return merged(_doubted(fact, sure=False) for fact in found)
        return found


class _Forward(_Autocast):
    """Also, a network's input may come from a layer that autocast runs."""

    def leaf(self, value: Value) -> Facts:
        if isinstance(value, Unknown) and isinstance(value.node, ast.arg):
            function = function_of(value.node)
            if function and is_forward(function) and parameters(function)[1:2] == [value.node]:
                return (Fact("torch", COMPUTE, autocast=_Half()), *UNKNOWN)
        return super().leaf(value)


_DOMAINS = _Autocast(assume=False), _Autocast(assume=True)
_FORWARD = _Forward(assume=True)


def _is_unseen_model(value: Value) -> bool:
    return is_opaque(value) or library_name(value).endswith(("from_pretrained", "torch.load"))


def _width(fact: Fact) -> Width:
    if fact.listed or fact.kind not in ("torch", ""):
        is_number = not fact.listed and (fact.scalar or fact.kind == "python")
        return Width("number" if is_number else "foreign", fact.witness)
    if fact.dtype in HALVES:
        return Width("half", fact.witness, *_how(fact), by_autocast=fact.dtype == COMPUTE)
    wide: dict[str, Kind] = {"float32": "float32", "float64": "float64", "": ""}
    return Width(wide.get(fact.dtype, "exact"), fact.witness)


def widths(node: ast.AST | None, frame: Frame | None = None, *, assume: bool = False) -> Widths:
    """Everything that `node` may be. With `assume`, autocast is on wherever it is not set off."""
    return _widths(_DOMAINS[assume], node, frame)


def mixed_widths(*nodes: ast.expr) -> list[Widths]:
    """What the operands of one operation may be under the repository's autocast or, if that makes
    none of them half, under any that a network's forward pass is given to."""
    found = [widths(node) for node in nodes] if in_sight(nodes[0]) else []
    if any(map(autocast_half, found)) or not runs_in_forward(nodes[0]):
        return found or [(Width(),) for _ in nodes]

    def is_possible(width: Width) -> bool:
        return not (width.by_autocast and width.witness) or runs_in_forward(width.witness)

    assumed = (_widths(_FORWARD, node, None) for node in nodes)
    return [tuple(w if is_possible(w) else Width() for w in one) for one in assumed]


def _widths(domain: _Autocast, node: ast.AST | None, frame: Frame | None) -> Widths:
    found: list[Width] = [] if node else [Width()]
    values = merged_origin(node, frame)
    for value in values:
        if containers.is_container(value):
            found.append(Width("foreign", getattr(value, "node", None)))
        else:
            found += map(_width, domain.of_values([value]))
    if any(map(_is_widened_if_half, values)):
        found = [width for width in found if width.kind != "half"]
    return tuple(dict.fromkeys(found))


def autocast_half(found: Widths) -> Width | None:
    """The surest way in which autocast makes a value half."""
    halves = [width for width in found if width.by_autocast]
    return min(halves, key=lambda width: (not width.sure, width.cpu_only), default=None)


def kinds(found: Widths) -> set[Kind]:
    return {width.kind for width in found}


def is_tensor_like(node: ast.expr) -> bool:
    """Whether anything shows that a value of unknown dtype is a torch tensor."""
    for value in origin(node):
        if isinstance(value, AllocationSite) and value.api.startswith(".new_"):
            return True
        declared = getattr(value.node, "annotation", None) if isinstance(value, Unknown) else None
        if any(re.fullmatch(r"torch\.(Float)?Tensor", name) for name in library_names(declared)):
            return True
    return any(fact.kind == "torch" for fact in dtype_of(node))


def dtype_source(op: Operation) -> ast.expr | None:
    """The `t` of `.type_as(t)`, `.to(t.dtype)` or `dtype=t.dtype`."""
    if op.name == "type_as":
        return op.argument(1, "other")
    given = [op.argument(None, "dtype"), *(op.call.args if op.name in ("to", "type") else ())]
    named = (node for node in given if isinstance(node, ast.Attribute) and node.attr == "dtype")
    return next((node.value for node in named), None)
