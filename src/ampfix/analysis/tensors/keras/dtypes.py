"""The dtypes of Keras layers and weights once a mixed policy is in force."""

import ast

from ampfix.analysis.library import tensorflow as table
from ampfix.analysis.project import is_in_test
from ampfix.analysis.syntax.nodes import argument, class_of, function_of, last_name
from ampfix.analysis.tensors.arrays import Arrays
from ampfix.analysis.tensors.dtype_names import spelled_dtypes
from ampfix.analysis.tensors.facts import COMPUTE, UNKNOWN, Fact, Facts
from ampfix.analysis.tensors.keras import graph, operations
from ampfix.analysis.values import calls, classes, members
from ampfix.analysis.values.abstract import AllocationSite, Frame, Instance, Value
from ampfix.analysis.values.origins import origin


def _tensor(dtype: str, at: ast.AST) -> Facts:
    return (Fact("tf", dtype, at),)


def layer_dtype(
    domain: Arrays, call: ast.Call, frame: Frame | None, default: str = COMPUTE
) -> Facts:
    """The `dtype=` of a layer's constructor, or else `default`."""
    explicit = domain.explicit("tf", argument(call, None, "dtype"), frame, call)
    return explicit or _tensor(default, call)


def of_function(domain: Arrays, call: ast.Call, api: str, frame: Frame | None) -> Facts:
    if api in table.MERGE_FUNCTIONS:
        return layer_dtype(domain, call, frame)
    if api == "keras.layers.Input":
        return layer_dtype(domain, call, frame, "float32")
    if not (op := operations.operation(call, frame)) or last_name(call.func) in table.NO_TENSOR:
        return UNKNOWN
    if operations.builtin_loss(call, frame):
        return domain.evaluate(argument(call, 1, "y_pred"), frame)
    if operations.is_nearest_resize(op, frame):
        return domain.first_argument(call, frame)
    return domain.operation(op, frame)


def of_layer(domain: Arrays, layer: Value, key: int | None = None) -> Facts:
    """The dtype of a Keras layer's or model's result, or of its item `key`. Empty for others."""
    if isinstance(layer, Instance) and classes.is_keras(layer.cls):
        frames = calls.frames_into(layer, None, None)
        if layer.call and (not frames or argument(layer.call, None, "dtype")):
            return layer_dtype(domain, layer.call, layer.frame)
        return domain.of_results(frames, key)
    if not isinstance(layer, AllocationSite) or not isinstance(layer.node, ast.Call):
        return ()
    if layer.api in graph.MODELS:
        constructors = (producer.constructor for producer in graph.outputs(layer.node, key))
        return domain.join(layer_dtype(domain, c, None) if c else UNKNOWN for c in constructors)
    if layer.api.startswith(("keras.layers.", "keras.applications.")):
        return layer_dtype(domain, layer.node, layer.frame)
    return ()


def of_weight(domain: Arrays, call: ast.Call, frame: Frame | None) -> Facts:
    """`add_weight` creates a variable that is read in the compute dtype by default."""
    if argument(call, None, "autocast", "experimental_autocast"):
        return _tensor("", call)
    explicit = domain.explicit("tf", argument(call, None, "dtype"), frame, call)
    return _tensor(COMPUTE if all(fact.dtype == "float32" for fact in explicit) else "", call)


def of_input(parameter: ast.arg) -> Facts:
    """The first argument of `call`, which has the layer's own dtype."""
    cls = class_of(function_of(parameter))
    assert cls
    return _tensor("" if sets_own_dtype(cls) else COMPUTE, parameter)


def sets_own_dtype(cls: ast.ClassDef) -> bool:
    """Whether a layer class ignores the policy: it gives its base a dtype, turns autocasting off,
    or is only ever constructed with a dtype."""
    if any(
        keyword.arg in ("dtype", "autocast") and not _is_forwarded(keyword.value)
        for call in graph.base_initialisers(cls)
        for keyword in call.keywords
    ):
        return True
    constructions = [use.node for use in members.constructions(cls) if not is_in_test(use.node)]
    return bool(constructions) and all(map(is_given_dtype, constructions))


def is_given_dtype(construction: ast.AST) -> bool:
    """Whether a constructor call passes a dtype other than its owner's `dtype_policy`."""
    explicit = argument(construction, None, "dtype") if isinstance(construction, ast.Call) else None
    return explicit is not None and last_name(explicit) != "dtype_policy"


def _is_forwarded(dtype: ast.expr) -> bool:
    """Whether `dtype` is a variable that names no dtype itself, such as a parameter."""
    named = (name for value in origin(dtype) for name in spelled_dtypes(value))
    return isinstance(dtype, ast.Name) and not any(named)
