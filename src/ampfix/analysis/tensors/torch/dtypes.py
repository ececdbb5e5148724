"""The dtypes of torch's casts, layers, transforms and distributions, with autocast off."""

import ast
from dataclasses import replace

from ampfix.analysis.library.dtypes import TORCH_NAMES
from ampfix.analysis.library.torch import TO_FLOAT_IMAGE, TRANSFORMS
from ampfix.analysis.syntax.nodes import argument, arguments, last_name
from ampfix.analysis.tensors.arrays import Arrays
from ampfix.analysis.tensors.facts import (
    UNKNOWN,
    Fact,
    Facts,
    as_kind,
    converted,
    first_of,
    floating,
    merged,
)
from ampfix.analysis.tensors.operations import Operation, function_call, method_call
from ampfix.analysis.tensors.torch.operations import is_module, layer_record, library_name
from ampfix.analysis.values import containers
from ampfix.analysis.values.abstract import AllocationSite, Frame, Value, Wildcard
from ampfix.analysis.values.origins import library_names, origin


def _tensor(dtype: str, at: ast.AST) -> Facts:
    return (Fact("torch", dtype, at),)


def of_function(domain: Arrays, call: ast.Call, api: str, frame: Frame | None) -> Facts:
    op = function_call(call, api)
    if api.endswith("Tensor") and (dtype := TORCH_NAMES.get(api.rpartition(".")[2])):
        return _tensor(dtype, call)
    is_tensor = op.record or (op.dtype_argument and api.islower())
    found = domain.operation(op, frame) if is_tensor else UNKNOWN
    shape = [getattr(given, "elts", None) for given in op.given("shape")]
    has_no_axes = shape == [[]] or (op.record and op.record.rank == "0")
    return merged(replace(fact, scalar=True) for fact in found) if has_no_axes else found


def of_cast(domain: Arrays, op: Operation, frame: Frame | None) -> Facts | None:
    """What a method casts to; None if it is no cast."""
    if op.receiver is None:
        return None
    if (record := op.record) and "cast" in record.traits:
        return _tensor(record.dtype, op.call)
    first = op.argument(1, "other", "tensor")
    if op.name == "type_as":
        return domain.retyped("torch", domain.evaluate(first, frame), op.call)
    if op.name in ("to", "type") and (
        explicit := op.argument(2 if op.name == "to" else 1, "dtype")
    ):
        return domain.explicit("torch", explicit, frame, op.call) or _tensor("", op.call)
    if op.name != "to" or first is None or "device" in last_name(first).lower():
        return None
    named = tuple(fact for fact in domain.explicit("torch", first, frame, op.call) if fact.dtype)
    is_promoted = isinstance(first, ast.Call) and "torch.promote_types" in library_names(first.func)
    if named or is_promoted or "dtype" in last_name(first).lower():
        return named or _tensor("", op.call)
    like = tuple(fact for fact in domain.evaluate(first, frame) if fact.kind == "torch")
    return domain.retyped("torch", like, op.call) or None


def of_method(domain: Arrays, call: ast.Call, owners: Facts, frame: Frame | None) -> Facts:
    op = method_call(call)
    if (cast := of_cast(domain, op, frame)) is not None:
        return merged(replace(fact, scalar=owner.scalar) for owner in owners for fact in cast)
    if op.name in ("size", "dim", "numel"):
        return (Fact("python", "int64", call, scalar=bool(call.args) or op.name != "size"),)
    if op.name in ("to", "cuda", "pin_memory") or op.name.endswith("_"):
        return as_kind(owners, "torch")
    return domain.operation(op, frame, owners)


def of_layer(domain: Arrays, call: ast.Call, layer: Value, frame: Frame | None) -> Facts:
    """The result of calling one of torch's own layers; nothing for any other call."""
    record = layer_record(layer)
    if record and record.dtype == "same" and record.traits.isdisjoint(("weights", "loss")):
        return as_kind(domain.first_argument(call, frame), "torch")
    if library_name(layer).startswith(TRANSFORMS) and _makes_tensor(layer):
        double = first_of(domain.first_argument(call, frame), "float64")
        return as_kind((double,), "torch") if double else _tensor("float32", call)
    if isinstance(layer, AllocationSite) and isinstance(layer.node, ast.Call) and is_module(layer):
        explicit = domain.explicit("torch", argument(layer.node, None, "dtype"), layer.frame, call)
        return explicit or _tensor("float32", layer.node)
    return ()


def _makes_tensor(transform: Value) -> bool:
    """Whether a transform scales an image to float32, as `ToTensor` does with all but float64."""
    name = library_name(transform)
    if name.endswith(".Compose") and isinstance(transform, AllocationSite):
        assert isinstance(transform.node, ast.Call)
        steps = origin(argument(transform.node, 0, "transforms"), transform.frame)
        return any(map(_makes_tensor, containers.items(steps, Wildcard.EACH)))
    return name.endswith(TO_FLOAT_IMAGE)


def of_distribution(domain: Arrays, call: ast.Call, owner: Value) -> Facts:
    """A method of a distribution; nothing for any other."""
    if not isinstance(owner, AllocationSite) or not owner.api.startswith("torch.distributions."):
        return ()
    if owner.api.endswith(".Categorical") and method_call(call).name == "sample":
        return _tensor("int64", call)
    assert isinstance(owner.node, ast.Call)
    given = domain.evaluate(next(iter(arguments(owner.node)), None), owner.frame)
    return floating(merged(replace(converted(f, "torch", call), scalar=False) for f in given), call)
