"""Half or float32: what a tensor is under a mixed policy, once each clash before it is settled.

TensorFlow raises when a half tensor meets a float32 one. A clash is settled downwards, by casting
the float32 side, or upwards, and that decides which later operations clash. `dtype_of` tells the
dtype of the tensors that go in; this module carries it through the settled operations.
"""

import ast
from collections.abc import Iterable
from dataclasses import replace

from ampfix.analysis.frameworks.keras import clashes
from ampfix.analysis.frameworks.keras.generations import keras_generation
from ampfix.analysis.frameworks.keras.intent import (
    branches_on_dtype,
    casts_back,
    following_layer,
    further_input,
)
from ampfix.analysis.frameworks.keras.magnitudes import is_count, is_large
from ampfix.analysis.frameworks.keras.policy_code import PolicyCode, policy_code
from ampfix.analysis.frameworks.keras.sensitivity import Precision, Sensitivity, either
from ampfix.analysis.library import precision as table
from ampfix.analysis.library import tensorflow as tf_table
from ampfix.analysis.project import is_in_test
from ampfix.analysis.queries import query
from ampfix.analysis.syntax.nodes import Def, argument, function_of, literal, module_of
from ampfix.analysis.tensors.dtypes import dtype_of, named_dtypes, of_value
from ampfix.analysis.tensors.facts import COMPUTE, INTEGERS, Facts, all_are
from ampfix.analysis.tensors.keras import operations
from ampfix.analysis.values import calls, classes, containers
from ampfix.analysis.values.abstract import (
    APPLIED,
    AUTOCAST,
    Field,
    Frame,
    Function,
    Instance,
    Key,
    Made,
    Part,
    Unknown,
    Value,
    Wild,
)
from ampfix.analysis.values.origins import api, is_none, is_opaque, origin

_UNKNOWN = Precision(unknown=True)
_NUMBER = Precision(number=True)


def _policy_code(node: ast.AST) -> PolicyCode:
    return module_of(node).project.once(policy_code)


@query(bottom=Precision())
def precision(node: ast.AST, frame: Frame | None) -> Precision:
    found = _of_values(origin(node, frame))
    if isinstance(node, ast.Name) and (parameter := further_input(node)):
        found = _as_received(parameter, found)
    if found.weight and not _policy_code(node).is_in_layer(node):
        return Precision(single=found.half, need=Sensitivity.CHOSEN, unknown=found.unknown)
    return found


def _as_received(parameter: ast.arg, passed: Precision) -> Precision:
    """Keras 3 casts every tensor that a layer is called with, Keras 2 only the first."""
    generation = keras_generation(parameter).number
    if not passed.single:
        is_tensor = passed.unknown and not passed.number and calls.default_of(parameter) is None
        is_cast = is_tensor and generation != 2
        return replace(passed, half=passed.half or parameter) if is_cast else passed
    if generation == 3:
        return replace(passed, half=parameter, single=None, need=Sensitivity.NONE)
    need = Sensitivity.RANGE if passed.need is Sensitivity.RANGE else Sensitivity.NONE
    return replace(passed, half=passed.half if generation else passed.half or parameter, need=need)


def _of_values(values: Iterable[Value]) -> Precision:
    return either(_of_value(value) for value in values if not is_none(value))


def _of_value(value: Value) -> Precision:
    match value:
        case Made() if is_in_test(value.node):
            return _UNKNOWN
        case Made():
            return _of_made(value.node, value, None)
        case Part():
            return _of_part(value)
        case Unknown(node=ast.arg() as parameter):
            return _of_parameter(parameter)
    return _of_facts(of_value(value))


def _of_facts(facts: Facts) -> Precision:
    options = []
    for fact in facts:
        if fact.kind in ("python", "numpy"):
            options.append(_NUMBER)
        elif fact.kind == "tf" and fact.dtype == COMPUTE:
            options.append(Precision(half=fact.witness))
        elif fact.kind == "tf" and fact.dtype == "float32":
            options.append(Precision(single=fact.witness, need=Sensitivity.CHOSEN))
        else:
            options.append(_UNKNOWN)
    return either(options)


def _of_parameter(parameter: ast.arg) -> Precision:
    """A parameter whose argument is out of sight."""
    if parameter in _policy_code(parameter).half_inputs:
        return Precision(half=parameter)
    if parameter in _policy_code(parameter).batches:
        return Precision(single=parameter, need=Sensitivity.RANGE, unknown=True)
    function = function_of(parameter)
    if isinstance(function, Def) and function.name == "__init__":
        return Precision(number=True, unknown=True)
    return _UNKNOWN


def _of_part(part: Part) -> Precision:
    whole, key = part.whole, part.key
    if isinstance(key, Field):
        if key.name == "losses" and isinstance(whole, Made | Instance):
            made = whole.node if isinstance(whole, Made) else whole.cls
            return Precision(single=made, need=Sensitivity.RANGE)
        return _NUMBER if key.name in ("shape", "ndim") else _of_facts(of_value(part))
    if not isinstance(whole, Made):
        found = _of_value(whole)
        return found if key is Wild.SLICE else replace(found, held=False)
    if whole.api in table.DATASET_METHODS or whole.api.startswith("tensorflow.data."):
        return Precision(single=whole.node, need=Sensitivity.RANGE, unknown=True)
    found = _of_made(whole.node, whole, key)
    return found if isinstance(key, int | str) or key is Wild.SLICE else replace(found, held=False)


@query(bottom=Precision())
def _of_made(node: ast.AST, made: Made, key: Key | None) -> Precision:
    frame = made.frame
    if containers.is_container(made):
        return replace(_of_values(containers.item(made, Wild.ANY)), held=True)
    if made.api == AUTOCAST:
        return _of_facts(of_value(made))
    if isinstance(node, ast.Call):
        if loss := operations.builtin_loss(node, frame):
            return _of_loss(node, loss, frame)
        if made.api == APPLIED:
            return _of_applied(node, made, key if isinstance(key, int | str) else None)
        if made.api == ".add_weight":
            found = _of_facts(of_value(made)) if following_layer(node) else _UNKNOWN
            return replace(found, weight=bool(found.half))
        if made.api == "keras.backend.cast_to_floatx" or _is_drawn_by_generator(node, made):
            return Precision(single=node)
        if made.api == "builtins.sum" and node.args:
            return replace(precision(node.args[0], frame), held=False)
        if name := operations.operation_name(node, frame):
            return _of_function(node, name, frame)
    operands = operations.operands(node, frame) if operations.keeps_dtype(node, frame) else None
    return clashes.result_of(node, operands, frame) if operands else _of_facts(of_value(made))


def _is_drawn_by_generator(call: ast.Call, made: Made) -> bool:
    if made.api[1:] not in tf_table.NOISE or argument(call, 3, "dtype"):
        return False
    owners = origin(calls.receiver(call), made.frame)
    return any(getattr(owner, "api", "").startswith("tensorflow.random.") for owner in owners)


def _of_loss(call: ast.Call, name: str, frame: Frame | None) -> Precision:
    """A loss function keeps its prediction's dtype; a loss object of Keras 3 gives float32."""
    prediction = argument(call, 1, "y_pred")
    kept = precision(prediction, frame) if prediction else _UNKNOWN
    raised = Precision(single=call, need=Sensitivity.RANGE)
    generation = keras_generation(call).number if kept.half else 2
    if name.rpartition(".")[2].islower() or api(call, frame) or generation == 2:
        return kept
    return raised if generation == 3 else either([kept, raised])


def _of_applied(call: ast.Call, made: Made, key: int | str | None) -> Precision:
    frame = made.frame
    options = []
    for callee in origin(call.func, frame):
        if runs := _own_code(callee, call, frame):
            values = [value for run in runs for value in calls.returned(run)]
            options.append(_of_values(values if key is None else containers.items(values, key)))
        elif is_opaque(callee) or getattr(callee, "api", "") == "keras.activations.get":
            given = precision(call.args[0], frame) if len(call.args) == 1 else _UNKNOWN
            is_layer = given.half or argument(call, None, "training")
            options.append(Precision(half=call if is_layer else None, unknown=True))
        elif not is_none(callee):
            options.append(_of_facts(of_value(made if key is None else Part(made, key))))
    return either(options)


def _own_code(layer: Value, call: ast.Call, frame: Frame | None) -> list[Frame]:
    """The repository's functions that compute the result of a layer which is not pinned."""
    if isinstance(layer, Instance) and classes.is_keras(layer.cls):
        is_pinned = layer.call and argument(layer.call, None, "dtype")
        return [] if is_pinned else calls.frames_into(Instance(layer.cls), None, None)[:1]
    if isinstance(layer, Made) and layer.api == "keras.layers.Lambda":
        assert isinstance(layer.node, ast.Call)
        if not argument(layer.node, None, "dtype"):
            given = origin(argument(layer.node, 0, "function"), layer.frame)
            functions = (value for value in given if isinstance(value, Function))
            return [run for f in functions for run in calls.frames_into(f, None, None)]
    return []


def _of_function(call: ast.Call, name: str, frame: Frame | None) -> Precision:
    told = operations.dtype_argument(call, name)
    if told is not None and (function := function_of(call)) and branches_on_dtype(function):
        return _UNKNOWN
    if told is not None and literal(told) is not None:
        found = _of_dtype(told, call, frame)
        return replace(found, need=_need_of_new(call, name, frame)) if found.single else found
    if name in tf_table.NO_TENSOR or name in tf_table.INTEGER_RESULTS:
        return _NUMBER if name in ("epsilon", "int_shape") else _UNKNOWN
    if not operations.keeps_dtype(call, frame) or all_are(dtype_of(call, frame), *INTEGERS):
        return _UNKNOWN
    operands = operations.operands(call, frame)
    if name in ("range", "arange") and not all_are(dtype_of(call, frame), "float32"):
        return _UNKNOWN
    if name in tf_table.NOISE and (setting := half_setting(call, frame)):
        return Precision(half=precision(setting, frame).half)
    is_new = name in tf_table.CREATORS and (not operands or name.lower() == "variable")
    if is_new or api(call, frame) in ("tensorflow.image.resize", "keras.backend.constant"):
        found = _of_facts(dtype_of(call, frame))
        return Precision(single=call) if found.single or is_new else found
    found = clashes.result_of(call, operands, frame) if operands else _UNKNOWN
    if found.number and not (found.half or found.single):
        return Precision(single=call, need=_need_of_new(call, name, frame))
    return found


def half_setting(noise: ast.Call, frame: Frame | None) -> ast.expr | None:
    """The half tensor that a noise function is given as its mean, spread or bound."""
    given = (argument(noise, 1 + n % 2, name) for n, name in enumerate(table.NOISE_SETTINGS))
    tensors = ((node, precision(node, frame)) for node in given if node)
    return next((node for node, found in tensors if found.half and found.is_tensor), None)


def _of_dtype(dtype: ast.expr, call: ast.Call, frame: Frame | None) -> Precision:
    """The tensor that `call` makes when it is told `dtype`."""
    options = []
    for value in origin(dtype, frame):
        match value:
            case Part(key=Field(name="dtype")) if not isinstance(value.whole, Instance):
                options.append(_of_value(value.whole))
            case Made(api="keras.backend.dtype", node=ast.Call(args=[like])):
                options.append(precision(like, value.frame))
    if options:
        found = either(options)
        if found.weight or not (found.half or found.single):
            return _UNKNOWN
        return Precision(found.half, found.single, unknown=found.unknown)
    names = named_dtypes(dtype, frame)
    if names == [COMPUTE] and following_layer(dtype):
        return Precision(half=call)
    return Precision(single=call) if names == ["float32"] else _UNKNOWN


def _need_of_new(call: ast.Call, name: str, frame: Frame | None) -> Sensitivity:
    """How much a tensor that `call` makes as float32 needs to stay so."""
    if name in tf_table.CREATORS and name not in tf_table.FROM_VALUES:
        return Sensitivity.NONE
    given = argument(call, 1 if name in ("fill", "full") else 0, "x", "value")
    if name in ("range", "arange", "count_nonzero") or (given and is_large(given, frame)):
        return Sensitivity.RANGE
    if isinstance(given, ast.List | ast.Tuple) and any(literal(e) is ... for e in given.elts):
        return Sensitivity.CHOSEN
    if name not in tf_table.CASTS or given is None:
        return Sensitivity.NONE
    before = precision(given, frame)
    if before.half:
        function = function_of(call)
        return Sensitivity.CHOSEN if function and casts_back(function) else Sensitivity.UPCAST
    return Sensitivity.RANGE if is_count(given, frame) else before.need
