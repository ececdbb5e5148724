"""The results of TensorFlow and Keras calls once a mixed policy is in force."""

import ast
from dataclasses import replace
from functools import reduce

from ampfix.analysis.library import tensorflow as table
from ampfix.analysis.syntax.nodes import argument, class_of, function_of
from ampfix.analysis.tensors import dtypes
from ampfix.analysis.tensors.facts import COMPUTE, UNKNOWN, Fact, Facts, merged, promoted
from ampfix.analysis.tensors.keras import graph, operations
from ampfix.analysis.values import calls, classes, containers, members
from ampfix.analysis.values.abstract import APPLIED, Frame, Instance, Made, Part, Value
from ampfix.analysis.values.origins import origin


def _tensor(dtype: str, at: ast.AST) -> Facts:
    return (Fact("tf", dtype, at),)


def _converted(fact: Fact, at: ast.AST) -> Fact:
    """A value as TensorFlow makes a tensor of it when nothing says which dtype to use."""
    if fact.kind == "python":
        return Fact("tf", "float32" if fact.dtype == "float64" else fact.dtype, at)
    return replace(fact, kind="tf", listed=False, scalar=False)


def of_function(call: ast.Call, api: str, frame: Frame | None) -> Facts:
    if api in table.MERGE_FUNCTIONS:
        return _layer_dtype(call, frame)
    if api == "keras.layers.Input":
        told = dtypes.with_dtype("tf", argument(call, None, "dtype"), frame, call)
        return told or _tensor("float32", call)
    name = operations.operation_name(call, frame)
    if not name or name in table.NO_TENSOR:
        return UNKNOWN
    if told := dtypes.with_dtype("tf", operations.dtype_argument(call, name), frame, call):
        return told
    if name in table.INTEGER_RESULTS or (name == "where" and len(call.args) == 1):
        return _tensor("int64", call)
    if name in table.COMPLEX_RESULTS and not api.startswith("keras."):
        return _tensor("complex", call)
    if name in table.BOOL_RESULTS:
        return _tensor("bool", call)
    if operations.interpolates(call, frame):
        return _tensor("float32", call)
    if api in ("keras.backend.constant", "keras.backend.variable"):
        return _tensor("float32", call)
    known = [dtypes.dtype_of(given, frame) for given in operations.operands(call, frame) or ()]
    if not known:
        return _tensor("float32" if name in table.CREATORS else "", call)
    joined = reduce(lambda a, b: promoted(a, b, call), known)
    if name in ("abs", "real", "imag", "angle") or "irfft" in name or "inverse_stft" in name:
        joined = merged(Fact("tf") if fact.dtype == "complex" else fact for fact in joined)
    return merged(_converted(fact, call) for fact in joined)


def _layer_dtype(constructor: ast.Call, frame: Frame | None) -> Facts:
    told = dtypes.with_dtype("tf", argument(constructor, None, "dtype"), frame, constructor)
    return told or _tensor(COMPUTE, constructor)


def of_applied(call: ast.Call, frame: Frame | None, key: int | None = None) -> Facts:
    """The result of calling a Keras layer, model or loss; nothing for any other call."""
    if operations.builtin_loss(call, frame):
        return dtypes.dtype_of(argument(call, 1, "y_pred"), frame)
    found: list[Fact] = []
    for layer in origin(call.func, frame):
        found += _of_layer(layer, call, frame, key)
    return merged(found)


def _of_layer(layer: Value, call: ast.Call, frame: Frame | None, key: int | None) -> Facts:
    if isinstance(layer, Instance) and classes.is_keras(layer.cls):
        entered = calls.frames_into(layer, None, None)
        if layer.call and (not entered or argument(layer.call, None, "dtype")):
            return _layer_dtype(layer.call, layer.frame)
        values = [value for inner in entered for value in calls.returned(inner)]
        return dtypes.of_values(values if key is None else containers.items(values, key))
    if not isinstance(layer, Made) or not isinstance(layer.node, ast.Call):
        return ()
    if layer.api in graph.MODELS:
        ends = graph.outputs(layer.node, key)
        made = (end.constructor for end in ends)
        return merged(f for c in made for f in (_layer_dtype(c, None) if c else UNKNOWN))
    if layer.api.startswith(("keras.layers.", "keras.applications.")):
        return _layer_dtype(layer.node, layer.frame)
    return ()


def of_part(part: Part) -> Facts:
    """One of the several results of a layer; nothing for any other part."""
    whole = part.whole
    if isinstance(whole, Made) and whole.api == APPLIED and isinstance(part.key, int):
        assert isinstance(whole.node, ast.Call)
        return of_applied(whole.node, whole.frame, part.key)
    return ()


def of_method(call: ast.Call, name: str, frame: Frame | None) -> Facts:
    """`add_weight` makes a variable that is read in the compute dtype, unless told otherwise."""
    if name != "add_weight":
        return ()
    if argument(call, None, "autocast", "experimental_autocast"):
        return _tensor("", call)
    told = dtypes.named_dtypes(argument(call, None, "dtype"), frame)
    return _tensor(COMPUTE if set(told) <= {"float32"} else "", call)


def of_input(parameter: ast.arg) -> Facts:
    """The first argument of `call`, which has the layer's own dtype."""
    cls = class_of(function_of(parameter))
    assert cls
    return _tensor("" if sets_own_dtype(cls) else COMPUTE, parameter)


def sets_own_dtype(cls: ast.ClassDef) -> bool:
    """Whether a layer class gives its base a dtype, turns casting off, or is only made pinned."""
    if any(
        keyword.arg in ("dtype", "autocast") and not _is_passed_on(keyword.value)
        for call in graph.base_initialisers(cls)
        for keyword in call.keywords
    ):
        return True
    made = [use.node for use in members.constructions(cls)]
    return bool(made) and all(isinstance(c, ast.Call) and argument(c, None, "dtype") for c in made)


def _is_passed_on(dtype: ast.expr) -> bool:
    return isinstance(dtype, ast.Name) and not any(dtypes.named_dtypes(dtype))


def variable_dtype(layer: Value) -> list[str]:
    is_layer = isinstance(layer, Instance) and classes.is_keras(layer.cls)
    return ["float32" if is_layer else ""]
