"""Half or float32: what a tensor is under a mixed policy, once each clash before it is settled.

TensorFlow raises when a half tensor meets a float32 one. A clash is settled downwards, by casting
the float32 side, or upwards, and that decides which later operations clash. `dtype_of` tells the
dtype of the tensors that go in; this module carries it through the settled operations.
"""

import ast
from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import IntEnum

from ampfix.analysis import calls, classes, containers
from ampfix.analysis.dtypes import dtype_of, named_dtypes, of_value
from ampfix.analysis.facts import COMPUTE, INTEGERS, Facts, all_are
from ampfix.analysis.keras import operations
from ampfix.analysis.keras.dtypes import sets_own_dtype
from ampfix.analysis.keras.generations import keras_generation
from ampfix.analysis.keras.scenes import Scenes, scenes
from ampfix.analysis.memo import query
from ampfix.analysis.nodes import (
    Def,
    ancestors,
    argument,
    class_of,
    function_of,
    is_simple,
    literal,
    module_of,
)
from ampfix.analysis.origins import api, is_none, is_opaque, origin
from ampfix.analysis.reach import own_calls
from ampfix.analysis.reaching import definitions
from ampfix.analysis.tables import precision as table
from ampfix.analysis.tables import tensorflow as tf_table
from ampfix.analysis.values import (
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


class Need(IntEnum):
    """How much a float32 tensor needs to stay float32."""

    NONE = 0
    """Noise, masks and tables."""
    UPCAST = 1
    """A half tensor that was cast up, and has not been through anything delicate since."""
    CHOSEN = 2
    """The author chose float32 for it; only a matrix product takes it down."""
    RANGE = 3
    """Positions, counts, data and large constants, which a half type cannot hold."""


@dataclass(frozen=True, slots=True)
class Precision:
    """What a value may be. `half` and `single` are the code that makes it half, or float32."""

    half: ast.AST | None = None
    single: ast.AST | None = None
    need: Need = Need.NONE
    number: bool = False
    """A Python number or NumPy array, which takes the dtype of the tensor that it meets."""
    unknown: bool = False
    weight: bool = False
    """A layer's variable: read as half inside `call`, but its `.dtype` may say float32."""

    @property
    def is_tensor(self) -> bool:
        return bool(self.half or self.single) and not (self.number or self.unknown or self.weight)

    @property
    def is_number(self) -> bool:
        return self.number and not (self.half or self.single or self.unknown)


@dataclass(frozen=True, slots=True)
class Clash:
    half: ast.AST
    single: ast.AST
    to_cast: tuple[ast.expr, ...]
    downwards: bool
    like: ast.expr | None
    """A tensor within the operation that has the dtype to cast to."""


_UNKNOWN = Precision(unknown=True)
_NUMBER = Precision(number=True)


def _scenes(node: ast.AST) -> Scenes:
    return module_of(node).project.once(scenes)


def _either(options: Iterable[Precision]) -> Precision:
    found = Precision()
    for other in options:
        found = Precision(
            found.half or other.half,
            other.single if other.need > found.need else found.single or other.single,
            max(found.need, other.need),
            found.number or other.number,
            found.unknown or other.unknown,
            found.weight or other.weight,
        )
    return found


@query(cycle=Precision(), limit=lambda _node: _UNKNOWN)
def precision(node: ast.AST, frame: Frame | None) -> Precision:
    found = _of_values(origin(node, frame))
    if found.single and isinstance(node, ast.Name) and (parameter := _further_input(node)):
        # Keras 3 casts every argument of a layer, Keras 2 only the first.
        generation = keras_generation(node).number
        if generation != 2:
            found = replace(found, half=found.half or parameter)
        if generation == 3:
            found = replace(found, single=None, need=Need.NONE)
    if found.weight and not _scenes(node).is_in_layer(node):
        return Precision(single=found.half, need=Need.CHOSEN, unknown=found.unknown)
    return found


def _further_input(read: ast.Name) -> ast.arg | None:
    """The parameter of a layer's `call`, after the first, that `read` sees."""
    function = function_of(read)
    if not isinstance(function, Def) or function.name != "call" or not following_layer(read):
        return None
    bindings = definitions(read)
    return bindings[0] if len(bindings) == 1 and isinstance(bindings[0], ast.arg) else None


def _of_values(values: Iterable[Value]) -> Precision:
    return _either(_of_value(value) for value in values if not is_none(value))


def _of_value(value: Value) -> Precision:
    match value:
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
            options.append(Precision(single=fact.witness, need=Need.CHOSEN))
        else:
            options.append(_UNKNOWN)
    return _either(options)


def _of_parameter(parameter: ast.arg) -> Precision:
    """A parameter whose argument is out of sight."""
    if parameter in _scenes(parameter).half_inputs:
        return Precision(half=parameter)
    if parameter in _scenes(parameter).batches:
        return Precision(single=parameter, need=Need.RANGE, unknown=True)
    function = function_of(parameter)
    if isinstance(function, Def) and function.name == "__init__":
        return Precision(number=True, unknown=True)
    if isinstance(function, Def) and function.name == "call" and following_layer(parameter):
        if calls.default_of(parameter) is None and parameter is not function.args.kwarg:
            return Precision(half=parameter, unknown=True)
    return _UNKNOWN


def following_layer(node: ast.AST) -> ast.arg | None:
    """The `self` of the method round `node`, if that is a layer that follows the policy."""
    method = next((above for above in ancestors(node) if classes.self_of(above)), None)
    cls = class_of(method)
    is_following = method and cls and classes.is_keras(cls) and not sets_own_dtype(cls)
    return classes.self_of(method) if method and is_following else None


def _of_part(part: Part) -> Precision:
    whole, key = part.whole, part.key
    if isinstance(key, Field):
        if key.name == "losses" and isinstance(whole, Made | Instance):
            made = whole.node if isinstance(whole, Made) else whole.cls
            return Precision(single=made, need=Need.RANGE)
        return _NUMBER if key.name in ("shape", "ndim") else _of_facts(of_value(part))
    if not isinstance(whole, Made):
        return _of_value(whole)
    if whole.api in table.DATASET_METHODS or whole.api.startswith("tensorflow.data."):
        return Precision(single=whole.node, need=Need.RANGE, unknown=True)
    return _of_made(whole.node, whole, key if part.subscript is None or key != Wild.ANY else None)


@query(cycle=Precision(), limit=lambda _node: _UNKNOWN)
def _of_made(node: ast.AST, made: Made, key: Key | None) -> Precision:
    frame = made.frame
    if containers.is_container(made):
        return _of_values(containers.item(made, Wild.ANY))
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
        if made.api == "builtins.sum" and node.args:
            return precision(node.args[0], frame)
        if name := operations.operation_name(node, frame):
            return _of_function(node, name, frame)
    operands = operations.operands(node, frame) if operations.keeps_dtype(node, frame) else None
    return _result(node, operands, frame) if operands else _of_facts(of_value(made))


def _of_loss(call: ast.Call, name: str, frame: Frame | None) -> Precision:
    """A loss function keeps its prediction's dtype; a loss object of Keras 3 gives float32."""
    prediction = argument(call, 1, "y_pred")
    kept = precision(prediction, frame) if prediction else _UNKNOWN
    raised = Precision(single=call, need=Need.RANGE)
    generation = keras_generation(call).number if kept.half else 2
    if name.rpartition(".")[2].islower() or api(call, frame) or generation == 2:
        return kept
    return raised if generation == 3 else _either([kept, raised])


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
            options.append(Precision(half=call if is_layer else None, unknown=not is_layer))
        elif not is_none(callee):
            options.append(_of_facts(of_value(made if key is None else Part(made, key))))
    return _either(options)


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
    found = _result(call, operands, frame) if operands else _UNKNOWN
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
        found = _either(options)
        if found.weight or not (found.half or found.single):
            return _UNKNOWN
        return Precision(found.half, found.single, unknown=found.unknown)
    names = named_dtypes(dtype, frame)
    if names == [COMPUTE] and following_layer(dtype):
        return Precision(half=call)
    return Precision(single=call) if names == ["float32"] else _UNKNOWN


def _need_of_new(call: ast.Call, name: str, frame: Frame | None) -> Need:
    """How much a tensor that `call` makes as float32 needs to stay so."""
    given = argument(call, 1 if name in ("fill", "full") else 0, "x", "value")
    if name in ("range", "arange") or (given and is_large(given, frame)):
        return Need.RANGE
    if name not in tf_table.CASTS or given is None:
        return Need.NONE
    before = precision(given, frame)
    if before.half:
        function = function_of(call)
        return Need.CHOSEN if function and _casts_back(function) else Need.UPCAST
    return Need.RANGE if _is_count(given, frame) else before.need


@query(cycle=False)
def _casts_back(function: ast.AST) -> bool:
    """Whether a function returns the result of a cast to something other than float32."""
    returned = (v.node for v in calls.returned(calls.enter(function)) if isinstance(v, Made))  # type: ignore[arg-type]
    casts = (
        c for c in returned if c in own_calls(function) and operations.operation_name(c) == "cast"
    )
    return any(named_dtypes(argument(c, 1, "dtype")) != ["float32"] for c in casts)  # type: ignore[arg-type]


@query(cycle=False)
def _is_count(node: ast.AST, frame: Frame | None) -> bool:
    """Whether integers are positions, a sum or a product of sizes."""
    for value in origin(node, frame):
        while isinstance(value, Part):
            value = value.whole
        if not isinstance(value, Made) or not operations.keeps_dtype(value.node, value.frame):
            continue
        made, inner = value.node, operations.operands(value.node, value.frame) or []
        if operations.operation_name(made, value.frame) in table.COUNTS:
            return True
        if isinstance(made, ast.BinOp) and isinstance(made.op, ast.Mult):
            if all(all_are(dtype_of(side, value.frame), "int64") for side in inner):
                return True
        if any(_is_count(operand, value.frame) for operand in inner):
            return True
    return False


def magnitudes(node: ast.AST, frame: Frame | None) -> list[float]:
    """The sizes of the constant numbers that `node` may be."""
    found = []
    for value in origin(node, frame):
        match value:
            case Made(node=ast.Constant(value=int() | float() as number)):
                found.append(abs(number))
            case Made(node=ast.UnaryOp(operand=inner)):
                found += magnitudes(inner, value.frame) if inner is not node else []
            case Made(node=ast.BinOp(ast.Constant(int() | float() as a), ast.Pow(), right)):
                if isinstance(power := literal(right), int | float) and a and abs(power) < 100:
                    found.append(min(abs(a), 1e3) ** power)
            case Made(api="keras.backend.epsilon" | "keras.config.epsilon"):
                found.append(1e-7)
    return found


def is_large(node: ast.AST, frame: Frame | None) -> bool:
    return any(size > table.LARGEST_HALF for size in magnitudes(node, frame))


def is_tiny(node: ast.AST, frame: Frame | None) -> bool:
    return any(0 < size < table.SMALLEST_HALF for size in magnitudes(node, frame))


def _result(node: ast.AST, operands: list[ast.expr], frame: Frame | None) -> Precision:
    given = [precision(operand, frame) for operand in operands]
    found = _either(given)
    if not (found.half or found.single):
        return replace(found, number=all(operand.number for operand in given))
    if settled := clash(node, frame):
        kept = [
            p for operand, p in zip(operands, given, strict=True) if operand not in settled.to_cast
        ]
        found = _either(kept) if settled.downwards else replace(found, half=None)
    elif _promotes(node, frame) and any(p.single and not p.half for p in given):
        found = replace(found, half=None)
    name = operations.operation_name(node, frame)
    need = found.need
    if not found.single or name in table.BOUNDED:
        need = Need.NONE
    elif any(is_large(operand, frame) for operand in operands):
        need = Need.RANGE
    elif need is Need.UPCAST and (name in table.DELICATE or _is_power(node)):
        need = Need.CHOSEN
    is_sure = any(p.is_tensor or p.weight for p in given)
    return Precision(found.half, found.single, need, unknown=not is_sure)


def _is_power(node: ast.AST) -> bool:
    return isinstance(node, ast.BinOp) and isinstance(node.op, ast.Pow)


def _promotes(node: ast.AST, frame: Frame | None) -> bool:
    name = api(node, frame)
    return name.startswith("keras.ops.") and "conv" not in name


@query(cycle=None)
def clash(node: ast.AST, frame: Frame | None) -> Clash | None:
    """How an operation's half and float32 operands are brought together, if it has both."""
    operands = operations.operands(node, frame) or []
    if len(operands) < 2 or _promotes(node, frame):
        return None
    given = {operand: precision(operand, frame) for operand in operands}
    halves = [operand for operand, found in given.items() if found.half]
    singles = [operand for operand, found in given.items() if found.single]
    if not halves or not singles or halves == singles:
        return None
    half = next((operand for operand in halves if operand not in singles), halves[0])
    others = [operand for operand in singles if operand is not half]
    single = max(others, key=lambda operand: given[operand].need)
    witnesses = given[half].half, given[single].single
    assert witnesses[0] and witnesses[1]
    is_product = operations.operation_name(node, frame) in table.PRODUCTS or isinstance(
        getattr(node, "op", None), ast.MatMult
    )
    if _scenes(node).is_in_layer(node) and given[single].need < (
        Need.RANGE if is_product else Need.CHOSEN
    ):
        like = tensor_in(half, frame)
        if like or (following_layer(node) and half not in singles):
            return Clash(witnesses[0], witnesses[1], tuple(others), True, like)
    like = None if single in halves else tensor_in(single, frame)
    return Clash(witnesses[0], witnesses[1], tuple(halves), False, like)


def tensor_in(operand: ast.expr, frame: Frame | None) -> ast.expr | None:
    """A variable in an expression that is sure to be a tensor, of the expression's own dtype."""
    found = precision(operand, frame)
    if is_simple(operand):
        is_held = any(map(containers.is_container, origin(operand, frame)))
        return operand if found.is_tensor and not is_held else None
    if isinstance(operand, ast.Subscript):
        inner: list[ast.expr] = [operand.value] if _is_sliced(operand) else []
    else:
        inner = operations.operands(operand, frame) or []
    side = (bool(found.half), bool(found.single))
    alike = (o for o in inner if (bool((p := precision(o, frame)).half), bool(p.single)) == side)
    return next(filter(None, (tensor_in(other, frame) for other in alike)), None)


def _is_sliced(node: ast.Subscript) -> bool:
    """`x[:, 0]` indexes a tensor; `x[0]` may index a list."""
    return isinstance(node.slice, ast.Tuple)
