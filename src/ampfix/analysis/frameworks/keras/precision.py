"""Half or float32: what a tensor is under a mixed policy, once every earlier clash is fixed.

TensorFlow raises when one operation gets both half and float32. Such a clash is fixed by a downcast
or an upcast, and that choice decides which later operations clash. `dtype_of` gives the dtypes of
the inputs; this module propagates them through the fixed operations.
"""

import ast
from collections.abc import Iterable

from ampfix.analysis.frameworks.keras.clashes import ClashSolver
from ampfix.analysis.frameworks.keras.downstream import calls_opaque_code
from ampfix.analysis.frameworks.keras.dtype_handling import (
    branches_on_dtype,
    casts_back,
    extra_input,
    in_metric,
    policy_layer_self,
)
from ampfix.analysis.frameworks.keras.generations import keras_generation
from ampfix.analysis.frameworks.keras.numerics import is_count, is_fraction
from ampfix.analysis.frameworks.keras.policy_code import PolicyCode, policy_code
from ampfix.analysis.frameworks.keras.sensitivity import Precision, Sensitivity, join_precisions
from ampfix.analysis.library import tensorflow as table
from ampfix.analysis.library.ops import OPERANDS
from ampfix.analysis.project import is_in_test
from ampfix.analysis.syntax.nodes import Def, argument, function_of, literal, module_of, parameters
from ampfix.analysis.tensors.dtypes import dtype_of, named_dtypes, of_layer_result, of_value
from ampfix.analysis.tensors.evaluator import Domain, Operator
from ampfix.analysis.tensors.facts import COMPUTE, INTEGERS, Facts, all_are, merged
from ampfix.analysis.tensors.keras import graph, operations
from ampfix.analysis.tensors.keras.dtypes import sets_own_dtype
from ampfix.analysis.tensors.keras.loops import loop_input, loop_result
from ampfix.analysis.tensors.numbers import is_large
from ampfix.analysis.tensors.operations import Operation, function_call
from ampfix.analysis.values import calls, classes
from ampfix.analysis.values.abstract import (
    APPLIED,
    AllocationSite,
    Field,
    Frame,
    Function,
    Instance,
    Part,
    Unknown,
    Value,
    Wildcard,
)
from ampfix.analysis.values.origins import api, is_none, is_opaque, origin
from ampfix.analysis.values.signatures import default_of

_UNKNOWN = Precision(unknown=True)
_NUMBER = Precision(number=True)


def _policy_code(node: ast.AST) -> PolicyCode:
    return module_of(node).project.once(policy_code)


class _Precisions(Domain[Precision]):
    unknown = _UNKNOWN
    stops_at_cut_off = False

    def join(self, options: Iterable[Precision]) -> Precision:
        return join_precisions(options)

    def expression(self, node: ast.AST, frame: Frame | None) -> Precision:
        found = super().expression(node, frame)
        if isinstance(node, ast.Name) and (parameter := extra_input(node)):
            found = _as_received(parameter, found)
        if found.weight and not _policy_code(node).is_in_layer(node):
            return Precision(
                float32=found.half, sensitivity=Sensitivity.DELIBERATE, unknown=found.unknown
            )
        return found

    def of_value(self, value: Value) -> Precision:
        is_test_data = isinstance(value, AllocationSite) and is_in_test(value.node)
        return _UNKNOWN if is_test_data else super().of_value(value)

    def leaf(self, value: Value) -> Precision:
        if not isinstance(value, Unknown) or not isinstance(parameter := value.node, ast.arg):
            return _of_facts(of_value(value))
        if parameter in _policy_code(parameter).half_inputs:
            return Precision(half=parameter)
        function = function_of(parameter)
        if classes.is_keras_call(function) and policy_layer_self(parameter):
            assert function
            if parameter is function.args.vararg and len(parameters(function)) == 1:
                return Precision(half=parameter, is_container=True)
        if parameter in _policy_code(parameter).batches:
            return Precision(float32=parameter, sensitivity=Sensitivity.RANGE, unknown=True)
        if given := loop_input(parameter):
            found = self.of_values(given.values)
            if given.is_carried and found.float32:
                return found._replace(sensitivity=Sensitivity.RANGE)
            return found._replace(is_container=False)
        is_hyperparameter = isinstance(function, Def) and function.name == "__init__"
        return Precision(number=is_hyperparameter, unknown=True)

    def container(self, site: AllocationSite) -> Precision:
        return super().container(site)._replace(is_container=True)

    def part(self, part: Part) -> Precision:
        whole, key = part.whole, part.key
        if isinstance(key, Field):
            if key.name == "losses" and isinstance(whole, AllocationSite | Instance):
                owner = whole.node if isinstance(whole, AllocationSite) else whole.cls
                return Precision(float32=owner, sensitivity=Sensitivity.RANGE)
            if key.name in ("kernel", "bias") and isinstance(whole, Instance):
                is_weight = classes.is_keras(whole.cls) and not sets_own_dtype(whole.cls)
                return Precision(half=whole.cls, weight=True) if is_weight else _UNKNOWN
            is_layer_weight = key.name in table.WEIGHTS and graph.is_layer(whole)
            if is_layer_weight and isinstance(whole, AllocationSite):
                return _of_weight(whole)
            if key.name in ("mean", "variance") and (found := _of_statistics(whole)):
                return found
            return _NUMBER if key.name in ("shape", "ndim") else _of_facts(of_value(part))
        if isinstance(whole, AllocationSite):
            if isinstance(whole.node, ast.Call) and (carried := loop_result(whole.node, key)):
                return self.of_values(carried)
            if whole.api in table.DATASET_METHODS or whole.api.startswith("tensorflow.data."):
                return Precision(float32=whole.node, sensitivity=Sensitivity.RANGE, unknown=True)
            if whole.api == APPLIED and isinstance(key, int | str):
                assert isinstance(whole.node, ast.Call)
                return self.layer(whole.node, whole, key)
        found = self.of_value(whole)
        return found if key is Wildcard.SLICE else found._replace(is_container=False)

    def operator(self, node: Operator | ast.Call, frame: Frame | None, api: str = "") -> Precision:
        operands = operations.operands(node, frame) if operations.keeps_dtype(node, frame) else None
        if operands:
            return _CLASHES.result_of(node, operands, frame)
        return _of_facts(of_value(AllocationSite(node, frame, api)))

    def apply(self, call: ast.Call, site: AllocationSite) -> Precision:
        frame = site.frame
        if loss := operations.builtin_loss(call, frame):
            return _of_loss(call, loss, frame)
        if site.api.startswith("keras.layers.") and site.api.endswith((".call", ".convolution_op")):
            return Precision(half=call) if policy_layer_self(call) else _UNKNOWN
        if carried := loop_result(call, None):
            return self.of_values(carried)
        if operations.is_metric_state(site):
            return _of_facts(of_value(site))
        if site.api == ".add_weight":
            found = _of_facts(of_value(site)) if policy_layer_self(call) else _UNKNOWN
            return found._replace(weight=bool(found.half))
        if site.api == "keras.backend.cast_to_floatx" or _is_drawn_by_generator(call, site):
            return Precision(float32=call)
        if site.api == "builtins.sum" and call.args:
            return self.evaluate(call.args[0], frame)._replace(is_container=False)
        if op := operations.operation(call, frame):
            return _of_function(op, frame)
        return self._opaque_float32(call, frame) or self.operator(call, frame, site.api)

    def _opaque_float32(self, call: ast.Call, frame: Frame | None) -> Precision | None:
        """Opaque code that is given a float32 constant may return float32."""
        if not (call.args and policy_layer_self(call) and calls_opaque_code(call, frame)):
            return None
        given = self.evaluate(call.args[0], frame)
        if given.half or not given.float32 or not _CLASHES.is_constant(given.float32):
            return None
        return Precision(float32=given.float32, unknown=True)

    def layer(
        self, call: ast.Call, site: AllocationSite, key: int | str | None = None
    ) -> Precision:
        frame = site.frame
        if loss := operations.builtin_loss(call, frame):
            return _of_loss(call, loss, frame)
        if opaque := self._opaque_float32(call, frame):
            return opaque
        options = []
        for callee in graph.callees(call, frame):
            if frames := _layer_frames(callee):
                options.append(self.of_results(frames, key))
            elif is_opaque(callee) or getattr(callee, "api", "") == "keras.activations.get":
                given = self.evaluate(call.args[0], frame) if len(call.args) == 1 else _UNKNOWN
                is_layer = given.half or argument(call, None, "training")
                options.append(Precision(half=call if is_layer else None, unknown=True))
            elif not is_none(callee):
                options.append(_of_facts(of_value(site if key is None else Part(site, key))))
        return join_precisions(options)


_PRECISIONS = _Precisions("precision")


def precision(node: ast.AST, frame: Frame | None) -> Precision:
    return _PRECISIONS.evaluate(node, frame)


precision_of = _PRECISIONS.of_value
_CLASHES = ClashSolver(precision)
clash, dtype_source_in = _CLASHES.clash, _CLASHES.dtype_source_in


def _as_received(parameter: ast.arg, passed: Precision) -> Precision:
    """An argument as `call` gets it: Keras 3 casts every tensor, Keras 2 only the first."""
    generation = keras_generation(parameter).number
    if not passed.float32:
        is_tensor = passed.unknown and not passed.number and default_of(parameter) is None
        is_cast = is_tensor and generation != 2
        return passed._replace(half=passed.half or parameter) if is_cast else passed
    if generation == 3:
        return passed._replace(half=parameter, float32=None, sensitivity=Sensitivity.NONE)
    sensitivity = Sensitivity.RANGE if passed.sensitivity is Sensitivity.RANGE else Sensitivity.NONE
    return passed._replace(
        half=passed.half if generation else passed.half or parameter, sensitivity=sensitivity
    )


def _of_facts(facts: Facts) -> Precision:
    options = []
    for fact in facts:
        if fact.kind in ("python", "numpy"):
            options.append(_NUMBER)
        elif fact.kind == "tf" and fact.dtype == COMPUTE:
            options.append(Precision(half=fact.witness))
        elif fact.kind == "tf" and fact.dtype == "float32":
            options.append(Precision(float32=fact.witness, sensitivity=Sensitivity.DELIBERATE))
        else:
            options.append(_UNKNOWN)
    return join_precisions(options)


def _of_weight(layer: AllocationSite) -> Precision:
    """The precision of a built-in layer's weight. Keras 2 reads an `Embedding`'s as float32."""
    if graph.is_pinned(graph.ProducerLayer(layer, layer.node)):
        return _UNKNOWN
    may_stay = layer.api.endswith(".Embedding") and keras_generation(layer.node).number != 3
    return Precision(half=layer.node, float32=layer.node if may_stay else None, weight=True)


def _of_statistics(owner: Value) -> Precision | None:
    """A `Normalization` keeps its mean and its variance in its compute dtype."""
    layers = graph.resolve_layers(owner)
    if not all(getattr(layer, "api", "").endswith(".Normalization") for layer in layers):
        return None
    found = _of_facts(merged(fact for layer in layers for fact in of_layer_result(layer)))
    return found._replace(sensitivity=Sensitivity.RANGE) if found.float32 else found


def _is_drawn_by_generator(call: ast.Call, site: AllocationSite) -> bool:
    op = function_call(call, f"tensorflow.random.Generator{site.api}")
    if not op.record or op.dtype_argument:
        return False
    owners = origin(calls.receiver(call), site.frame)
    return any(getattr(owner, "api", "").startswith("tensorflow.random.") for owner in owners)


def _of_loss(call: ast.Call, name: str, frame: Frame | None) -> Precision:
    """A loss function keeps its prediction's dtype; a loss object of Keras 3 gives float32."""
    prediction = argument(call, 1, "y_pred")
    kept = precision(prediction, frame) if prediction else _UNKNOWN
    float32 = Precision(float32=call, sensitivity=Sensitivity.RANGE)
    generation = keras_generation(call).number if kept.half else 2
    if name.rpartition(".")[2].islower() or api(call, frame) or generation == 2:
        return kept
    return float32 if generation == 3 else join_precisions([kept, float32])


def _layer_frames(layer: Value) -> list[Frame]:
    """The frames of the repository's functions that compute the result of an unpinned layer."""
    if isinstance(layer, Instance) and classes.is_keras(layer.cls):
        is_pinned = layer.call and argument(layer.call, None, "dtype")
        return [] if is_pinned else calls.frames_into(Instance(layer.cls), None, None)[:1]
    if isinstance(layer, AllocationSite) and layer.api == "keras.layers.Lambda":
        assert isinstance(layer.node, ast.Call)
        if not argument(layer.node, None, "dtype"):
            given = origin(argument(layer.node, 0, "function"), layer.frame)
            functions = (value for value in given if isinstance(value, Function))
            return [frame for f in functions for frame in calls.frames_into(f, None, None)]
    return []


def _of_function(op: Operation, frame: Frame | None) -> Precision:
    call, record, dtype = op.call, op.record, op.dtype_argument
    if dtype is not None and (function := function_of(call)) and branches_on_dtype(function):
        return _UNKNOWN
    if dtype is not None and literal(dtype) is not None:
        found = _of_dtype(dtype, call, frame)
        return (
            found._replace(sensitivity=_initial_sensitivity(op, frame)) if found.float32 else found
        )
    if not all(map(is_opaque, calls.spread_values(call, "dtype", frame))):
        return _UNKNOWN
    if record is None:
        return _NUMBER if op.name.endswith((".epsilon", ".int_shape")) else _UNKNOWN
    if operations.is_random_float(call, frame) and (
        half := half_distribution_argument(call, frame)
    ):
        return Precision(half=precision(half, frame).half)
    if record.exceptions.get("complex") == "real" and _is_complex(op, frame):
        return Precision(float32=call, sensitivity=Sensitivity.DELIBERATE)
    if not operations.keeps_dtype(call, frame):
        return Precision(float32=call) if record.dtype == "float32" else _UNKNOWN
    facts = dtype_of(call, frame)
    if all_are(facts, *INTEGERS) or (op.has("range") and not all_are(facts, "float32")):
        return _UNKNOWN
    if op.name == "Variable":
        return Precision(float32=call)
    operands = operations.operands(call, frame)
    found = _CLASHES.result_of(call, operands, frame) if operands else _UNKNOWN
    if found.number and not (found.half or found.float32):
        return Precision(float32=call, sensitivity=_initial_sensitivity(op, frame))
    return found


def _is_complex(op: Operation, frame: Frame | None) -> bool:
    return any(all_are(dtype_of(node, frame), "complex") for node in op.given("x")[:1])


def distribution_arguments(call: ast.Call, frame: Frame | None) -> list[ast.expr]:
    """The mean, standard deviation or bounds that a random function is given."""
    op = operations.operation(call, frame)
    parameters = op.record.parameters if op and op.record else ()
    own = (p for p in parameters if not p.role and p.name not in ("seed", "name"))
    return [node for parameter in own for node in op.passed(parameter)] if op else []


def half_distribution_argument(call: ast.Call, frame: Frame | None) -> ast.expr | None:
    """The first of the `distribution_arguments` that is a half tensor."""
    tensors = ((node, precision(node, frame)) for node in distribution_arguments(call, frame))
    return next((node for node, found in tensors if found.half and found.is_tensor), None)


def _of_dtype(dtype: ast.expr, call: ast.Call, frame: Frame | None) -> Precision:
    """The precision of the tensor that `call` creates when given `dtype`."""
    if sources := operations.dtype_sources(dtype, frame):
        found = _PRECISIONS.of_values(sources)
        if found.weight or not (found.half or found.float32):
            return _UNKNOWN
        return Precision(found.half, found.float32, unknown=found.unknown)
    names = named_dtypes(dtype, frame)
    if names == [COMPUTE] and (policy_layer_self(dtype) or in_metric(dtype)):
        return Precision(half=call)
    return Precision(float32=call) if names == ["float32"] else _UNKNOWN


def _initial_sensitivity(op: Operation, frame: Frame | None) -> Sensitivity:
    """The sensitivity of a float32 tensor that a call creates."""
    is_constant = op.name == "backend.constant"
    given = op.argument(0, "value") if is_constant else next(iter(op.given("x")), None)
    if op.has("count") or any(is_large(node, frame) for node in (given, *op.given(*OPERANDS))):
        return Sensitivity.RANGE
    if isinstance(given, ast.List | ast.Tuple) and any(literal(e) is ... for e in given.elts):
        return Sensitivity.DELIBERATE
    if given is None or not (op.has("cast") or op.name in table.CONVERTERS):
        return Sensitivity.NONE
    before = precision(given, frame)
    if before.half:
        function = function_of(op.call)
        return Sensitivity.DELIBERATE if function and casts_back(function) else Sensitivity.UPCAST
    if is_fraction(given, frame):
        return Sensitivity.COORDINATE
    return Sensitivity.RANGE if is_count(given, frame) else before.sensitivity
