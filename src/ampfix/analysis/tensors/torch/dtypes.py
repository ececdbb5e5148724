"""The results of torch calls, with autocast off."""

import ast
from dataclasses import replace
from functools import reduce

from ampfix.analysis.library import torch as table
from ampfix.analysis.library.dtypes import TORCH_NAMES
from ampfix.analysis.syntax.nodes import argument, arguments
from ampfix.analysis.tensors import dtypes
from ampfix.analysis.tensors.facts import (
    FLOATS,
    UNKNOWN,
    Fact,
    Facts,
    as_kind,
    first_of,
    floating,
    merged,
    promoted,
)
from ampfix.analysis.tensors.torch import operations
from ampfix.analysis.values import containers
from ampfix.analysis.values.abstract import Frame, Made, Part, Value, Values, Wild
from ampfix.analysis.values.origins import origin

_TENSOR: Facts = (Fact("torch"),)


def _tensor(dtype: str, at: ast.AST) -> Facts:
    return (Fact("torch", dtype, at),)


def of_function(call: ast.Call, api: str, frame: Frame | None) -> Facts:
    name = api.removeprefix("torch.")
    if table.NO_TENSOR.fullmatch(name):
        return UNKNOWN
    if told := dtypes.with_dtype("torch", argument(call, None, "dtype"), frame, call):
        data = dtypes.dtype_of(argument(call, 0), frame) if api in table.CONVERSIONS else ()
        is_scalar = bool(data) and all(fact.scalar for fact in data)
        return tuple(replace(fact, scalar=is_scalar) for fact in told)
    if name.endswith("Tensor") and (dtype := TORCH_NAMES.get(name.rpartition(".")[2])):
        return _tensor(dtype, call)
    if name in table.FLOAT_FACTORIES:
        return _tensor("float32", call)
    if name in table.INTEGER_FACTORIES:
        return _tensor("int64", call)
    if name.startswith("fft.") or name in ("view_as_complex", "complex", "polar"):
        return _tensor("" if "irfft" in name or "freq" in name else "complex", call)
    if api in table.CONVERSIONS or name in ("full", "arange"):
        given = call.args if name == "arange" else [argument(call, 1 if name == "full" else 0)]
        facts = merged(fact for node in given for fact in dtypes.dtype_of(node, frame))
        if name == "arange":
            return _tensor("float32" if any(f.dtype in FLOATS for f in facts) else "int64", call)
        return merged(_converted(fact, call, name != "full") for fact in facts)
    first = argument(call, 1 if name in ("einsum", "where") else 0, "input", "tensors", "data")
    return _of_operation(operations.Operation(name, call), dtypes.dtype_of(first, frame), frame)


def _converted(fact: Fact, call: ast.Call, keeps_rank: bool) -> Fact:
    dtype, witness = fact.dtype, fact.witness
    if fact.kind == "python":
        dtype, witness = "float32" if dtype == "float64" else dtype, call
    return Fact("torch", dtype, witness, fact.scalar and keeps_rank, wide=fact.wide)


def of_method(call: ast.Call, name: str, owner: Fact, frame: Frame | None) -> Facts:
    assert isinstance(call.func, ast.Attribute)
    method = operations.Operation(name, call, call.func.value)
    if (cast := operations.cast_to(method, frame)) is not None:
        return tuple(Fact("torch", dtype, call, owner.scalar) for dtype in cast)
    if told := dtypes.with_dtype("torch", argument(call, None, "dtype"), frame, call):
        return told
    if name in ("size", "dim", "numel"):
        return (Fact("python", "int64", call, scalar=bool(call.args) or name != "size"),)
    if name == "to" or name.endswith("_"):
        return (replace(owner, kind="torch"),)
    return _of_operation(method, (owner,), frame)


def _of_operation(op: "operations.Operation", first: Facts, frame: Frame | None) -> Facts:
    name, call = op.name, op.call
    first = as_kind(first, "torch")
    if name in table.INDEX_RESULTS or name == "nn.functional.one_hot":
        return _tensor("int64", call)
    if name in table.BOOL_RESULTS:
        return _tensor("bool", call)
    if name in table.VIEWS or name in table.COPIES or name in table.LIKES:
        return merged(replace(fact, scalar=False) for fact in first)
    if name in table.ELEMENTWISE or name in table.PRODUCTS:
        return first
    if name in table.FLOATING:
        return floating(first, call)
    if name in table.JOINS:
        listed = op.argument(0, "tensors")
        if not isinstance(listed, ast.List | ast.Tuple) or not listed.elts:
            return first
        parts = [as_kind(dtypes.dtype_of(element, frame), "torch") for element in listed.elts]
        return reduce(lambda a, b: promoted(a, b, call), parts)
    if name in table.ARITHMETIC or name == "where":
        other = dtypes.dtype_of(op.argument(2 if name == "where" else 1, "other"), frame)
        result = as_kind(promoted(first, other, call), "torch")
        return floating(result, call) if "div" in name else result
    return first if name.removeprefix("nn.functional.") in table.LOSSES else _TENSOR


def of_applied(call: ast.Call, frame: Frame | None) -> Facts:
    """The result of calling one of torch's own layers; nothing for any other call."""
    found: list[Fact] = []
    for layer in origin(call.func, frame):
        name = operations.library_name(layer)
        if table.PASSING_LAYER.fullmatch(name):
            found += as_kind(dtypes.dtype_of(argument(call, 0), frame), "torch")
        elif name.startswith("torchvision.transforms.") and _makes_tensor(layer):
            given = dtypes.dtype_of(argument(call, 0), frame)
            wide = first_of(given, "float64")
            found += as_kind((wide,), "torch") if wide else _tensor("float32", call)
        elif isinstance(layer, Made) and operations.is_module(layer):
            assert isinstance(layer.node, ast.Call)
            told = dtypes.with_dtype(
                "torch", argument(layer.node, None, "dtype"), layer.frame, call
            )
            found += told or _tensor("float32", layer.node)
    return merged(found)


def _makes_tensor(transform: Value) -> bool:
    """Whether a transform scales an image to float32, as `ToTensor` does with all but float64."""
    name = operations.library_name(transform)
    if name.endswith(".Compose") and isinstance(transform, Made):
        assert isinstance(transform.node, ast.Call)
        steps = origin(argument(transform.node, 0, "transforms"), transform.frame)
        return any(map(_makes_tensor, containers.items(steps, Wild.EACH)))
    return name.endswith((".ToTensor", ".to_tensor", ".Normalize", ".ConvertImageDtype"))


def of_distribution(call: ast.Call, name: str, owners: Values) -> Facts:
    """A method of a distribution; nothing for any other."""
    found: list[Fact] = []
    for owner in owners:
        kind = operations.library_name(owner)
        if kind.startswith("torch.distributions.") and isinstance(owner, Made):
            assert isinstance(owner.node, ast.Call)
            given = next(iter(arguments(owner.node)), None)
            drawn = kind.endswith(".Categorical") and name == "sample"
            own = (_converted(fact, call, False) for fact in dtypes.dtype_of(given, owner.frame))
            found += _tensor("int64", call) if drawn else floating(merged(own), call)
    return merged(found)


def of_part(part: Part) -> Facts:
    """The indices that `max`, `topk` and their like return second; nothing for any other part."""
    whole = part.whole
    if isinstance(whole, Made) and part.key == 1:
        op = operations.operation(whole.node, whole.frame)
        if (
            op
            and op.name in table.PAIR_RESULTS
            and any(fact.kind in ("torch", "") for fact in dtypes.of_value(whole))
        ):
            return _tensor("int64", whole.node)
    return ()
