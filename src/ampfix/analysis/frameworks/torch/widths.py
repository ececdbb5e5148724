"""`widths`: the dtypes that a torch value may have, given where autocast is on."""

import ast
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache
from itertools import tee
from typing import Any, Literal, NamedTuple

from ampfix.analysis.frameworks.torch.autocast import (
    autocast_in_program,
    region_at,
    runs_in_forward,
)
from ampfix.analysis.frameworks.torch.regions import Region
from ampfix.analysis.library import autocast as table
from ampfix.analysis.library import ops
from ampfix.analysis.library.ops import GROUPS, OPERANDS, Op
from ampfix.analysis.library.torch import MODEL_LOADERS, READY_MADE_MODEL
from ampfix.analysis.syntax.nodes import function_of, last_name, parameters, parent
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

Category = Literal["half", "float32", "float64", "integer", "unknown", "number", "other"]
"""A tensor's class of dtype; or a plain number; or any other value that is no torch tensor."""


class Lowering(NamedTuple):
    """How mixed precision makes a value half. It is the `autocast` of a `Fact`."""

    region: Region | None = None
    sure: bool = True
    """False if something unknown, such as another operand, may make it other than half."""
    cpu_only: bool = False
    """Whether CUDA autocast would have made it float32 again."""


def lowering_of(fact: Fact) -> Lowering:
    return fact.autocast if isinstance(fact.autocast, Lowering) else Lowering()


def _flagged(fact: Fact, **flags: Any) -> Fact:
    is_half = fact.dtype in HALVES
    return replace(fact, autocast=lowering_of(fact)._replace(**flags)) if is_half else fact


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
    """Dtypes with autocast on in its regions; with `assume`, wherever it is not switched off."""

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
            return found if known.scalar else _flagged(replace(known, listed=False), sure=False)
        if found.dtype == a.dtype == b.dtype == COMPUTE:
            one, other = lowering_of(a), lowering_of(b)
            sure, cpu_only = one.sure and other.sure, one.cpu_only or other.cpu_only
            return replace(found, autocast=Lowering(other.region or one.region, sure, cpu_only))
        return found

    def _region(self, site: AllocationSite) -> tuple[bool, Region | None]:
        """Whether autocast is on where a value is computed, and the region that decides it."""
        region = None if self._assume and site.frame is None else region_at(site.node, site.frame)
        return region.enabled if region else self._assume, None if self._assume else region

    def _lowered(self, site: AllocationSite, sure: bool = True) -> Facts:
        """The result of an operation that autocast runs in half; nothing where it is off."""
        is_on, region = self._region(site)
        half = Fact("torch", COMPUTE, site.node, autocast=Lowering(region, sure))
        return (half,) if is_on else ()

    def _autocast(
        self, record: Op | None, site: AllocationSite, uncast: Callable[[], Facts]
    ) -> Facts:
        """The result of an operation, where `uncast` gives it with autocast off."""
        if record is None or not (record.autocast or "recurrent" in record.traits):
            return uncast()
        lowers = record.is_lowered or "recurrent" in record.traits
        if not lowers and "loss" not in record.traits and not first_of(uncast(), *HALVES):
            return uncast()
        is_on, region = self._region(site)
        devices = [region.device] if region and region.device in table.DEVICES else table.DEVICES
        classes = [record.autocast.get(device) for device in devices]
        if not is_on:
            return self._unpromoted(site, uncast()) if "half" in classes else uncast()
        if "half" in classes or "recurrent" in record.traits:
            return self._lowered(site, sure=None not in classes or not record.autocast)
        float32 = Fact("torch", "float32", site.node)
        if "loss" in record.traits and "float32" in classes:
            return (replace(float32, scalar=record.rank == "0"),)
        if classes[-1] != "float32":
            return uncast()
        if self._assume or classes[0] != "float32":
            return merged(_flagged(fact, cpu_only=True) for fact in uncast())
        upcast = (replace(float32, scalar=f.scalar) if f.dtype in HALVES else f for f in uncast())
        return merged(upcast)

    def _unpromoted(self, site: AllocationSite, found: Facts) -> Facts:
        """With autocast off, the operands of a product have one dtype, or else it raises."""
        op = operation(site.node, site.frame) if first_of(found, COMPUTE) else None
        given = (self.evaluate(node, site.frame) for node in (op.given(*OPERANDS) if op else ()))
        return next((facts for facts in given if all_are(facts, "float32")), found)

    def operator(self, node: Operator, frame: Frame | None) -> Facts:
        uncast = super().operator
        name = ""
        match node:
            case ast.BinOp(op=ast.MatMult() | ast.Pow() as op):
                name = "pow" if isinstance(op, ast.Pow) else "matmul"
            case ast.BinOp(left, ast.Div()):
                inverts = all(fact.kind == "python" for fact in self.evaluate(left, frame))
                name = "reciprocal" if inverts else ""
        record = ops.method("torch", name)
        return self._autocast(record, AllocationSite(node, frame), lambda: uncast(node, frame))

    def apply(self, call: ast.Call, site: AllocationSite) -> Facts:
        if site.api.startswith("numpy."):
            return of_value(site)  # Autocast makes no array half.
        uncast = cache(lambda: super(_Autocast, self).apply(call, site))
        op = operation(call, site.frame)
        if op is None or op.dtype_argument:
            return uncast()
        is_model_method = op.receiver and table.MODEL_METHOD.fullmatch(op.name)
        if is_model_method and any(map(_is_unknown_model, merged_origin(op.receiver, site.frame))):
            return self._lowered(site, sure=op.name.startswith("forward")) or UNKNOWN
        return self._autocast(op.record, site, uncast)

    def layer(self, call: ast.Call, site: AllocationSite) -> Facts:
        layers = [layer for layer in origin(call.func, site.frame) if not is_none(layer)]
        return self._layers([layers], call, site, ())

    def _layers(
        self,
        steps: list[list[Value]],
        call: ast.Call,
        site: AllocationSite,
        inside: tuple[Value, ...],
    ) -> Facts:
        """The result of a call that runs layers one after another, each with its alternatives."""
        if not steps:
            return self.first_argument(call, site.frame)
        given = cache(lambda: self._layers(steps[:-1], call, site, inside))
        return self.join(
            self._layers([*steps[:-1], *sequence(layer)], call, site, (*inside, layer))
            if isinstance(layer, AllocationSite)
            and layer.api == "torch.nn.Sequential"
            and layer not in inside
            else self._layer(layer, call, site, given)
            for layer in steps[-1]
        )

    def _layer(
        self, layer: Value, call: ast.Call, site: AllocationSite, given: Callable[[], Facts]
    ) -> Facts:
        float32 = (Fact("torch", "float32", call),)
        if record := layer_record(layer):
            if record.autocast.get("cuda") == "?" and "weights" in record.traits:
                return UNKNOWN
            upcasts = "weights" in record.traits and "float16" in record.refuses
            keeps_dtype = record.dtype == "same" and not upcasts and "loss" not in record.traits
            return self._autocast(record, site, given if keeps_dtype else lambda: float32)
        if READY_MADE_MODEL.fullmatch(library_name(layer)):
            return self._lowered(site) or float32
        if isinstance(layer, Instance) and is_module(layer):
            return self.of_results(calls.frames_into(layer, None, None))
        if not _is_unknown_model(layer):
            return UNKNOWN
        # What takes a half result and a second argument is as likely a loss as a model.
        is_loss = call.args[1:] and first_of(self.first_argument(call, site.frame), *HALVES)
        return (not is_loss and self._lowered(site)) or UNKNOWN

    def part(self, part: Part) -> Facts:
        whole, key = part.whole, part.key
        if (key.name if isinstance(key, Field) else key) in table.MODEL_OUTPUTS:
            return self.of_value(whole)
        found = super().part(part)
        match whole:
            # The further results of a model whose code is unknown may be anything, such as indices.
            case AllocationSite(ast.Call() as call) if (
                whole.api == APPLIED and isinstance(key, int) and key
            ):
                if any(map(_is_unknown_model, origin(call.func))):
                    return merged(_flagged(fact, sure=False) for fact in found)
        return found


class _HalfInputs(_Autocast):
    """Also, a network's input may be the half result of another layer.

    It cannot share a domain with `_ASSUMED`: a known input changes what `y.to(x.dtype)` and
    `unknown(x, y)` give, so dropping its facts afterwards would not undo the assumption.
    """

    def leaf(self, value: Value) -> Facts:
        if isinstance(value, Unknown) and isinstance(value.node, ast.arg):
            function = function_of(value.node)
            if function and is_forward(function) and parameters(function)[1:2] == [value.node]:
                return (Fact("torch", COMPUTE, autocast=Lowering()), *UNKNOWN)
        return super().leaf(value)


_AS_WRITTEN, _ASSUMED = _Autocast(assume=False), _Autocast(assume=True)
_HALF_INPUTS = _HalfInputs(assume=True)


def _is_unknown_model(value: Value) -> bool:
    return is_opaque(value) or library_name(value).endswith(MODEL_LOADERS)


def widths(node: ast.AST | None, frame: Frame | None = None, *, assume: bool = False) -> Facts:
    """`dtype_of` under autocast. With `assume`, autocast is on wherever it is not switched off."""
    return _facts(_ASSUMED if assume else _AS_WRITTEN, node, frame)


def operand_widths(*operands: ast.expr) -> list[Facts]:
    """The `widths` of one operation's operands. If the repository's autocast makes none of them
    half, forward passes are assumed to run under autocast, on inputs that may be half."""
    found = [widths(node) for node in operands] if autocast_in_program(operands[0]) else []
    if any(first_of(facts, COMPUTE) for facts in found) or not runs_in_forward(operands[0]):
        return found or [UNKNOWN for _ in operands]

    def in_forward_only(fact: Fact) -> Fact:
        is_outside = fact.dtype == COMPUTE and fact.witness and not runs_in_forward(fact.witness)
        return Fact() if is_outside else fact

    return [tuple(map(in_forward_only, _facts(_HALF_INPUTS, node))) for node in operands]


def _facts(domain: _Autocast, node: ast.AST | None, frame: Frame | None = None) -> Facts:
    """Only torch tensors keep their dtype here, since autocast changes nothing else."""
    found: list[Fact] = [] if node else [Fact()]
    values = merged_origin(node, frame)
    for value in values:
        is_container = containers.is_container(value)
        facts = [Fact("python", listed=True)] if is_container else domain.of_values([value])
        found += (fact if _may_be_tensor(fact) else replace(fact, dtype="") for fact in facts)
    if any(map(_is_widened_if_half, values)):
        return merged(fact for fact in found if fact.dtype not in HALVES)
    return merged(found)


def _may_be_tensor(fact: Fact) -> bool:
    return fact.kind in ("torch", "") and not fact.listed


def _category(fact: Fact) -> Category:
    if not _may_be_tensor(fact):
        return "number" if not fact.listed and (fact.scalar or fact.kind == "python") else "other"
    named: dict[str, Category] = {"float32": "float32", "float64": "float64", "": "unknown"}
    return "half" if fact.dtype in HALVES else named.get(fact.dtype, "integer")


def categories(facts: Facts) -> set[Category]:
    return set(map(_category, facts))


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
