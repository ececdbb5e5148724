"""`dtype_of`: the library and dtype of an expression, from what made its value."""

import ast
from collections.abc import Iterable
from dataclasses import replace

from ampfix.analysis.library import dtypes as table
from ampfix.analysis.queries import query
from ampfix.analysis.syntax.nodes import argument, literal
from ampfix.analysis.tensors import numpy_dtypes
from ampfix.analysis.tensors.facts import (
    COMPUTE,
    UNKNOWN,
    Fact,
    Facts,
    Kind,
    floating,
    merged,
    promoted,
)
from ampfix.analysis.tensors.keras import dtypes as keras_dtypes
from ampfix.analysis.tensors.torch import dtypes as torch_dtypes
from ampfix.analysis.tensors.torch import operations
from ampfix.analysis.values import containers
from ampfix.analysis.values.abstract import (
    APPLIED,
    AUTOCAST,
    Field,
    Frame,
    Instance,
    Library,
    Made,
    Part,
    Value,
    Wild,
)
from ampfix.analysis.values.origins import is_none, origin

_PYTHON_TYPES = {bool: "bool", int: "int64", float: "float64", complex: "complex", str: "str"}


def dtype_of(node: ast.AST | None, frame: Frame | None = None) -> Facts:
    """Everything that `node` may be."""
    return _dtype_of(node, frame) if node else UNKNOWN


@query()
def _dtype_of(node: ast.AST, frame: Frame | None) -> Facts:
    return of_values(origin(node, frame))


def of_values(values: Iterable[Value]) -> Facts:
    return merged(fact for value in values if not is_none(value) for fact in of_value(value))


def of_value(value: Value) -> Facts:
    match value:
        case Made():
            return _of_made(value.node, value)
        case Part():
            return _of_part(value)
        case Library(name=name) if name in table.FLOAT_CONSTANTS:
            return (Fact("python", "float64", scalar=True),)
    return UNKNOWN


def named_dtypes(node: ast.AST | None, frame: Frame | None = None) -> list[str]:
    """The dtypes that a `dtype=` argument may name; `""` for one that is unknown."""
    return list(dict.fromkeys(name for value in origin(node, frame) for name in dtype_names(value)))


def dtype_names(value: Value) -> list[str]:
    match value:
        case Library(name=name) if name.startswith(table.DTYPE_HOMES):
            short = name.rpartition(".")[2]
            return [
                table.TORCH_NAMES.get(short, "") if "torch" in name else table.NAMES.get(short, "")
            ]
        case Made(node=ast.Constant(value=str() as name)):
            short = name.rpartition(".")[2]
            return [table.NAMES.get(short) or table.TORCH_NAMES.get(short, "")]
        case Made(node=ast.Constant(value=None)):
            return []
        case Made(api="keras.backend.floatx" | "keras.config.floatx" | "torch.get_default_dtype"):
            return ["float32"]
        case Made(api="numpy.dtype" | "tensorflow.as_dtype", node=ast.Call() as call):
            return named_dtypes(argument(call, 0), value.frame)
        case Made(api="keras.backend.dtype", node=ast.Call() as call):
            return [fact.dtype for fact in dtype_of(argument(call, 0), value.frame)]
        case Part(key=Field(name="compute_dtype" | "_compute_dtype")):
            return [COMPUTE]
        case Part(whole=Instance(), key=Field(name="dtype" | "variable_dtype")):
            return keras_dtypes.variable_dtype(value.whole)
        case Part(key=Field(name="dtype")):
            return [fact.dtype for fact in of_value(value.whole)]
        case Part(key=Field(name="base_dtype")):
            return dtype_names(value.whole)
    return [""]


def with_dtype(kind: Kind, dtype: ast.AST | None, frame: Frame | None, at: ast.AST) -> Facts:
    """The result of a call that is told its dtype; nothing if it is not told."""
    return tuple(Fact(kind, name, at) for name in named_dtypes(dtype, frame))


@query()
def _of_made(node: ast.AST, made: Made) -> Facts:
    frame = made.frame
    if containers.is_container(made) and not containers.is_mapping(made):
        elements = [fact for v in containers.item(made, Wild.EACH) for fact in of_value(v)]
        return merged(replace(fact, listed=True, scalar=False) for fact in elements)
    match node:
        case ast.Constant(value=value):
            return (Fact("python", _PYTHON_TYPES.get(type(value), "object"), node, scalar=True),)
        case ast.JoinedStr():
            return (Fact("python", "str", node, scalar=True),)
        case ast.BinOp(left=left, right=right):
            return _arithmetic(node, dtype_of(left, frame), dtype_of(right, frame))
        case ast.AugAssign(target=target, value=value):
            before = dtype_of(_as_read(target), frame)
            fresh = tuple(fact for fact in before if fact.scalar or fact.kind == "tf")
            kept = (fact for fact in before if fact not in fresh)
            return merged([*kept, *_arithmetic(node, fresh, dtype_of(value, frame))])
        case ast.UnaryOp(op=ast.Not()):
            return (Fact("python", "bool", node, scalar=True),)
        case ast.UnaryOp():
            return dtype_of(node.operand, frame)
        case ast.Compare():
            return merged(Fact(fact.kind, "bool", node) for fact in dtype_of(node.left, frame))
        case ast.arg() if made.api == AUTOCAST:
            return keras_dtypes.of_input(node)
        case ast.Call():
            return _of_call(node, made)
    return UNKNOWN


def _as_read(target: ast.expr) -> ast.expr:
    """The target of `+=` has the dtype of what it indexes."""
    return target.value if isinstance(target, ast.Subscript) else target


def _arithmetic(node: ast.BinOp | ast.AugAssign, left: Facts, right: Facts) -> Facts:
    result = promoted(left, right, node)
    if isinstance(node.op, ast.Sub) and any(f.wide for f in left) and any(f.wide for f in right):
        result = merged(replace(fact, wide=None) for fact in result)
    return floating(result, node) if isinstance(node.op, ast.Div) else result


def _of_call(call: ast.Call, made: Made) -> Facts:
    api, frame = made.api, made.frame
    if api in table.CLOCKS:
        return (Fact("python", "float64", call, scalar=True, wide=call),)
    if api in table.PYTHON_RESULTS or api.startswith("math."):
        dtype = table.PYTHON_RESULTS.get(api, "float64")
        wide = next((f.wide for arg in call.args[:1] for f in dtype_of(arg, frame) if f.wide), None)
        return (Fact("python", dtype, call, scalar=True, wide=wide),)
    if api == "builtins.range":
        return (Fact("python", "int64", call, listed=True),)
    if api in ("builtins.abs", "builtins.sum", "builtins.max", "builtins.min"):
        found = (fact for arg in call.args for fact in dtype_of(arg, frame))
        return merged(replace(f, listed=False, scalar=f.kind == "python") for f in found)
    if api == APPLIED:
        return (
            keras_dtypes.of_applied(call, frame) or torch_dtypes.of_applied(call, frame) or UNKNOWN
        )
    if api.startswith("."):
        return _of_method(call, api[1:], frame)
    if api.startswith("torchvision.transforms.functional."):
        return torch_dtypes.of_applied(call, frame) or UNKNOWN
    if api.startswith("torch."):
        return torch_dtypes.of_function(call, api, frame)
    if api.startswith(("tensorflow.", "keras.")):
        return keras_dtypes.of_function(call, api, frame)
    return numpy_dtypes.of_function(call, api, frame)


def _of_method(call: ast.Call, name: str, frame: Frame | None) -> Facts:
    if not isinstance(call.func, ast.Attribute):
        return UNKNOWN
    owner = call.func.value
    if found := numpy_dtypes.of_object_method(call, name, origin(owner, frame), frame):
        return found
    if found := torch_dtypes.of_distribution(call, name, origin(owner, frame)):
        return found
    if found := keras_dtypes.of_method(call, name, frame):
        return found
    results: list[Fact] = []
    for fact in dtype_of(owner, frame):
        if name == "tolist" or name == "item":
            dtype = {"float32": "float64", "float16": "float64"}.get(fact.dtype, fact.dtype)
            results.append(Fact("python", dtype, call, name == "item", name != "item", fact.wide))
        elif name == "numpy":
            results.append(replace(fact, kind="numpy"))
        elif fact.kind == "torch" or (not fact.kind and name in table.TORCH_ONLY_METHODS):
            results += torch_dtypes.of_method(call, name, fact, frame)
        else:
            results += numpy_dtypes.of_method(call, name, fact, frame)
    return merged(results)


def _of_part(part: Part) -> Facts:
    if found := numpy_dtypes.of_part(part) or keras_dtypes.of_part(part):
        return found
    key = part.key
    whole = of_value(part.whole)
    if isinstance(key, Field):
        if key.name in ("shape", "size", "ndim"):
            return (Fact("python", "int64", listed=key.name == "shape"),)
        if key.name in ("weight", "bias") and operations.is_module(part.whole):
            return (Fact("torch", "float32", getattr(part.whole, "node", None)),)
        if key.name == "values":
            return merged(_values_of(fact) for fact in whole)
        if key.name == "indices":
            return merged(Fact(fact.kind, "int64", fact.witness) for fact in whole)
        if key.name in ("real", "imag"):
            return merged(Fact(f.kind) if f.dtype == "complex" else f for f in whole)
        if key.name in table.SAME_DTYPE_ATTRIBUTES:
            return whole
        return merged(Fact("pandas") if fact.kind == "pandas" else Fact() for fact in whole)
    if found := torch_dtypes.of_part(part):
        return found
    named = isinstance(key, str) or (
        part.subscript and isinstance(literal(part.subscript.slice), str)
    )
    return merged(_item_of(fact, bool(named), key is Wild.SLICE) for fact in whole)


def _values_of(fact: Fact) -> Fact:
    return replace(fact, kind="numpy") if fact.kind in ("pandas", "") else fact


def _item_of(whole: Fact, named: bool, sliced: bool) -> Fact:
    if named:
        return whole if whole.kind == "pandas" else Fact(whole.kind)
    if whole.listed and not sliced:
        return replace(whole, listed=False, scalar=whole.kind == "python")
    return whole
