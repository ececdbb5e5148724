"""Pinning a layer, which is giving it `dtype="float32"`: what that takes, or why it cannot work."""

import ast
from collections.abc import Iterable, Iterator
from dataclasses import replace

from ampfix.analysis.frameworks.dtype_options import may_hide_dtype
from ampfix.analysis.frameworks.keras.precision import precision
from ampfix.analysis.library import tensorflow as table
from ampfix.analysis.library.ops import GROUPS
from ampfix.analysis.syntax.definitions import definitions, reads
from ampfix.analysis.syntax.nodes import (
    Callable,
    Def,
    argument,
    arguments,
    brief,
    call_of,
    inner_scope,
    parameters,
    walk_running,
)
from ampfix.analysis.tensors.dtypes import of_values
from ampfix.analysis.tensors.facts import INTEGERS, Facts, all_are, first_of
from ampfix.analysis.tensors.keras import graph
from ampfix.analysis.tensors.keras.graph import ProducerLayer
from ampfix.analysis.tensors.keras.operations import ForwardSlice, keeps_dtype
from ampfix.analysis.values import classes
from ampfix.analysis.values.abstract import AllocationSite, Class, Frame, Function, Instance, Value
from ampfix.analysis.values.call_graph import own_calls, reachable_calls
from ampfix.analysis.values.calls import frames_into
from ampfix.analysis.values.flow import Use
from ampfix.analysis.values.origins import api, constants, library_names, origin, returned
from ampfix.analysis.values.signatures import argument_for

ADD_OUTPUT = 'end the model with Activation("linear", dtype="float32")'


def options_may_hold_dtype(producer: ProducerLayer) -> bool:
    """Whether `**options` of unknown content could hold a second `dtype`."""
    call, frame = producer.constructor, producer.layer_frame
    return call is not None and may_hide_dtype(call, frame)


def wrapped_layers(producer: ProducerLayer) -> Iterator[ProducerLayer]:
    """The layers that are passed to a layer's constructor, and have to be pinned with it."""
    call = producer.constructor
    if call is None or producer.layer is None:
        return
    given = (origin(node, producer.layer.frame) for node in arguments(call))
    at = ProducerLayer(None, producer.site, producer.frame, nested_in=producer.nested_in)
    for value in graph.unpacked(value for values in given for value in values):
        for found in graph.layer_producers(value, at):
            yield found
            yield from wrapped_layers(found)


def _is_wrapper(producer: ProducerLayer) -> bool:
    layer = producer.layer
    bases = classes.library_bases(layer.cls) if isinstance(layer, Instance) else [producer.kind]
    return any(base.removeprefix("keras.layers.") in table.WRAPPERS for base in bases)


def passed_on_from(producer: ProducerLayer) -> list[ProducerLayer]:
    """For a layer that `passes_values`, the layers that produce those values."""
    layer, site = producer.layer, producer.site
    if not isinstance(layer, Instance) or not isinstance(site, ast.Call) or producer.stack:
        return graph.predecessors(producer)
    frames = frames_into(layer, site, producer.frame)
    given = (argument_for(frame, p) for frame in frames for p in _returned_inputs(frame.function))
    found = (other for node in given for other in graph.producers(node, producer.frame))
    return [replace(other, nested_in=(*producer.nested_in, *other.nested_in)) for other in found]


def _returned_inputs(function: Callable) -> list[ast.arg]:
    """The parameters that a function returns as they are, if it returns nothing else."""
    returns = inner_scope(function).returns
    bindings = [b for r in returns for b in (definitions(r) if isinstance(r, ast.Name) else [r])]
    found = [binding for binding in bindings if isinstance(binding, ast.arg)]
    return found if found == bindings else []


def passes_values(producer: ProducerLayer) -> bool:
    """Whether the layer only moves or scales its input, so that its result is no more precise."""
    call = producer.constructor
    if isinstance(producer.layer, Instance):
        method = classes.method(producer.layer.cls, "call")
        return bool(method and _returned_inputs(method))
    if producer.kind == "Activation" and call:
        activation, frame = argument(call, 0, "activation"), producer.layer_frame
        named = [name.rpartition(".")[2] for name in library_names(activation, frame)]
        options = named or constants(activation, frame)
        return any(option in table.PASSING_ACTIVATIONS for option in options)
    return table.PASSING_LAYER.fullmatch(producer.kind) is not None


def needs_no_pin(producer: ProducerLayer) -> bool:
    """Whether a last layer prepares data, or gives integers."""
    if producer.kind == "Lambda" and producer.constructor:
        return all_are(_own_results(producer), *INTEGERS)
    if producer.kind == "Pipeline":
        return all(map(needs_no_pin, wrapped_layers(producer)))
    return table.PREPROCESSING_LAYER.fullmatch(producer.kind) is not None


def is_softmax(producer: ProducerLayer) -> bool:
    call, frame = producer.constructor, producer.layer_frame
    given = call and argument(call, 0 if producer.kind == "Activation" else None, "activation")
    return producer.kind == "Softmax" or constants(given, frame) == ["softmax"]


def is_weighted(producer: ProducerLayer) -> bool:
    return table.WEIGHTED_LAYER.fullmatch(producer.kind) is not None


def obstacle(producer: ProducerLayer) -> str:
    """Why `dtype="float32"` on this layer's constructor would not work, if it would not."""
    call, layer = producer.constructor, producer.layer
    if call is None or layer is None:
        return f"its constructor is out of sight: {ADD_OUTPUT}"
    if producer.kind.startswith("keras.applications"):
        return f"`{brief(call)}` is a ready-made model that takes no dtype: {ADD_OUTPUT}"
    if producer.kind == "Pipeline":
        return f"`Pipeline` takes no dtype: pin the last layer inside it, or {ADD_OUTPUT}"
    if _is_wrapper(producer) and not any(wrapped_layers(producer)):
        return f"the layer inside it, which needs the pin too, is out of sight: {ADD_OUTPUT}"
    if isinstance(producer.site, ast.Call) and argument(producer.site, None, "initial_state"):
        return "its `initial_state` is half, which tf_keras does not cast: cast it, then pin"
    if isinstance(layer, Instance):
        if not can_take_dtype(producer):
            return f"`{layer.cls.name}` does not pass a dtype on to its base: let it, then pin it"
        if _owns_layers(layer.cls) or (any(wrapped_layers(producer)) and not _is_wrapper(producer)):
            advice = f"pin its last, or {ADD_OUTPUT}"
            return f"`{layer.cls.name}` owns layers, which ignore its dtype: {advice}"
        if any(map(_captures_half, classes.methods(layer.cls))):
            return f"`{layer.cls.name}` uses half tensors from outside: {ADD_OUTPUT}"
    if first_of(_own_results(producer), *GROUPS["half"]):
        return f"it casts its result to half itself: remove that cast, or {ADD_OUTPUT}"
    if producer.kind == "Lambda":
        functions = origin(argument(call, 0, "function"), layer.frame)
        if any(_captures_half(value.node) for value in functions if isinstance(value, Function)):
            return f"its function uses half tensors or layers from outside: {ADD_OUTPUT}"
    return ""


def _own_results(producer: ProducerLayer) -> Facts:
    """What the repository's code in a custom layer or a `Lambda` returns."""
    code: Iterable[Value] = [producer.layer] if isinstance(producer.layer, Instance) else ()
    if producer.kind == "Lambda" and producer.constructor:
        code = origin(argument(producer.constructor, 0, "function"))
    frames = (frame for value in code for frame in frames_into(value, None, None))
    return of_values(value for frame in frames for value in returned(frame))


def lacking_dtype(producer: ProducerLayer) -> Iterator[tuple[Def, list[ast.Call]]]:
    """The constructors that would not forward `dtype=` to Keras' own, each with its
    `super().__init__` calls."""
    if not isinstance(producer.layer, Instance):
        return
    cls = producer.layer.cls
    constructors = dict.fromkeys(classes.method(c, "__init__") for c in classes.lineage(cls))
    for constructor in filter(None, constructors):
        forwards = [c for c in graph.base_initialisers(cls) if c in own_calls(constructor)]
        passed = [keyword.value for call in forwards for keyword in call.keywords]
        parameter = _dtype_parameter(constructor)
        if parameter is None or not any(read in passed for read in reads(parameter)):
            yield constructor, forwards


def can_take_dtype(producer: ProducerLayer) -> bool:
    """Whether `dtype=` reaches Keras' constructor, or would with `**kwargs` added on the way."""
    return all(_can_forward(*found) for found in lacking_dtype(producer))


def _dtype_parameter(constructor: Def) -> ast.arg | None:
    own = (*parameters(constructor), *constructor.args.kwonlyargs)
    return next((p for p in own if p.arg == "dtype"), constructor.args.kwarg)


def _can_forward(constructor: Def, forwards: list[ast.Call]) -> bool:
    """Whether all that a constructor lacks is `**kwargs`."""
    given = [keyword.arg for call in forwards for keyword in call.keywords]
    passes_dtype = None in given or "dtype" in given
    return len(forwards) == 1 and not (passes_dtype or _dtype_parameter(constructor))


def _owns_layers(cls: ast.ClassDef) -> bool:
    methods = (method for owner in classes.lineage(cls) for method in classes.methods(owner))
    inner_calls = (call for method in methods for call in own_calls(method))
    return any(graph.applies_layer(c, None) or _constructs_layer(c) for c in inner_calls)


def _constructs_layer(call: ast.Call) -> bool:
    return graph.is_layer(AllocationSite(call, None, api(call))) or any(
        isinstance(value, Class) and classes.is_keras(value.node) for value in origin(call.func)
    )


def _captures_half(function: Callable) -> bool:
    """Whether a function applies a layer, or reads a half tensor from an enclosing scope."""
    if any(graph.applies_layer(inner, None) for inner in reachable_calls(function)):
        return True
    own = inner_scope(function)
    names = (node for node in walk_running(function) if isinstance(node, ast.Name))
    outside = (name for name in names if own.owner(name.id) is not own and not call_of(name))
    return not all(graph.is_pinned(p) for name in outside for p in graph.producers(name, None))


def builders(producer: ProducerLayer) -> list[tuple[Callable, ast.Call]]:
    """The functions that lead to the layer's construction, each with the call that enters it."""
    frames = [producer.layer_frame]
    found = []
    for frame in frames:
        if frame is not None:
            frames += (frame.caller, frame.closure)
            if frame.call and getattr(frame.function, "name", "") != "call":
                found.append((frame.function, frame.call))
    return found


def _is_upcast(node: ast.expr, frame: Frame | None) -> bool:
    if not graph.producers(node, frame):
        return False
    found = precision(node, frame)
    return found.is_tensor and not found.half


def layers_combined_with(
    starts: Iterable[Use], constructor: ast.Call
) -> Iterator[tuple[ast.AST, ProducerLayer]]:
    """The raw operations that combine the results of `constructor`'s layer, which are followed from
    `starts`, with those of other layers; each with such a layer."""

    def is_other_output(use: Use) -> bool:
        own = () if use.path else graph.producers(use.node, use.frame)
        return bool(own) and all(producer.constructor is not constructor for producer in own)

    def continues(at: ast.AST, use: Use) -> bool:
        return not is_other_output(use) and keeps_dtype(at, use.frame)

    for use, at, operands in ForwardSlice(*starts).steps(continues):
        if at and not is_other_output(use):
            others = (node for node in operands if node is not use.node or use.path)
            # An operand that is float32 only once an earlier clash is fixed has raised by now.
            others = (node for node in others if not _is_upcast(node, use.frame))
            yield from ((at, p) for node in others for p in graph.producers(node, use.frame))
