"""What it takes to make one output layer compute in float32, or why that cannot be done."""

import ast
from collections.abc import Iterator

from ampfix.analysis.library import tensorflow as table
from ampfix.analysis.syntax.definitions import reads
from ampfix.analysis.syntax.nodes import (
    Callable,
    Def,
    argument,
    brief,
    call_of,
    inner_scope,
    parameters,
    walk_running,
)
from ampfix.analysis.tensors.dtypes import of_values
from ampfix.analysis.tensors.facts import INTEGERS, all_are
from ampfix.analysis.tensors.keras import graph
from ampfix.analysis.tensors.keras.graph import End
from ampfix.analysis.values import classes, containers
from ampfix.analysis.values.abstract import Function, Instance, Made
from ampfix.analysis.values.call_graph import own_calls, reachable_calls
from ampfix.analysis.values.calls import frames_into, returned
from ampfix.analysis.values.origins import constants, library_names, origin

APPEND = 'end the model with Activation("linear", dtype="float32")'


def may_clash_with_options(end: End) -> bool:
    """Whether `**options` of unknown content could hold a second `dtype`."""
    call, frame = end.constructor, end.layer and end.layer.frame
    spread = [k.value for k in call.keywords if k.arg is None] if call else []
    return any(not containers.is_mapping(v) for node in spread for v in origin(node, frame))


def companions(end: End) -> Iterator[End]:
    """The layer objects that a layer is built round, and which need the pin with it."""
    call = end.constructor
    if call is None or not isinstance(end.layer, Made):
        return
    inner = [argument(call, None, "activation", "backward_layer")]
    if end.kind in table.WRAPPERS:
        inner.append(argument(call, 0, "layer", "cell"))
    for node in inner:
        for value in origin(node, end.layer.frame):
            for found in graph.layer_ends(
                value, End(None, end.site, end.frame, through=end.through)
            ):
                yield found
                yield from companions(found)


def passes_values(end: End) -> bool:
    """Whether the layer's result is its input, moved or scaled, and so no finer than that."""
    call = end.constructor
    if end.kind == "Activation" and call and isinstance(end.layer, Made):
        activation = argument(call, 0, "activation")
        named = [name.rpartition(".")[2] for name in library_names(activation, end.layer.frame)]
        options = named or constants(activation, end.layer.frame)
        return any(option in table.PASSING_ACTIVATIONS for option in options)
    return table.PASSING_LAYER.fullmatch(end.kind) is not None


def needs_no_pin(end: End) -> bool:
    """Whether a last layer prepares data, or gives integers."""
    if end.kind == "Lambda" and end.constructor:
        functions = origin(argument(end.constructor, 0, "function"))
        frames = (frame for value in functions for frame in frames_into(value, None, None))
        return all_are(of_values(value for frame in frames for value in returned(frame)), *INTEGERS)
    return table.PREPROCESSING_LAYER.fullmatch(end.kind) is not None


def is_weighted(end: End) -> bool:
    return table.WEIGHTED_LAYER.fullmatch(end.kind) is not None


def obstacle(end: End) -> str:
    """Why `dtype="float32"` on this layer's constructor would not work, if it would not."""
    call, layer = end.constructor, end.layer
    if call is None or layer is None:
        return f"its constructor is out of sight: {APPEND}"
    if end.kind.startswith("keras.applications"):
        return f"`{brief(call)}` is a ready-made model that takes no dtype: {APPEND}"
    if isinstance(end.site, ast.Call) and argument(end.site, None, "initial_state"):
        return "its `initial_state` is half, which tf_keras does not cast: cast it, then pin"
    if isinstance(layer, Instance):
        if not _takes_dtype(layer.cls):
            return (
                f"`{layer.cls.name}` takes no dtype: give it `**kwargs` for its base, then pin it"
            )
        if _owns_layers(layer.cls):
            return (
                f"`{layer.cls.name}` owns layers, which ignore its dtype: pin its last, or {APPEND}"
            )
        if any(map(_holds_half, classes.methods(layer.cls))):
            return f"`{layer.cls.name}` uses half tensors from outside: {APPEND}"
    if end.kind == "Lambda":
        functions = origin(argument(call, 0, "function"), layer.frame)
        if any(_holds_half(value.node) for value in functions if isinstance(value, Function)):
            return f"its function uses half tensors or layers from outside: {APPEND}"
    return ""


def _takes_dtype(cls: ast.ClassDef) -> bool:
    """Whether `dtype=` passes through every constructor on the way to Keras' own."""
    constructors = dict.fromkeys(classes.method(c, "__init__") for c in classes.lineage(cls))
    for constructor in filter(None, constructors):
        args = constructor.args
        named = (p for p in (*parameters(constructor), *args.kwonlyargs) if p.arg == "dtype")
        carrier = next(named, args.kwarg)
        forwards = [c for c in graph.base_initialisers(cls) if c in own_calls(constructor)]
        passed = [keyword.value for call in forwards for keyword in call.keywords]
        if carrier is None or not any(read in passed for read in reads(carrier)):
            return False
    return True


def _owns_layers(cls: ast.ClassDef) -> bool:
    methods = (method for owner in classes.lineage(cls) for method in classes.methods(owner))
    return any(graph.applies_layer(call, None) for method in methods for call in own_calls(method))


def _holds_half(function: Callable) -> bool:
    if any(graph.applies_layer(inner, None) for inner in reachable_calls(function)):
        return True
    own = inner_scope(function)
    names = (node for node in walk_running(function) if isinstance(node, ast.Name))
    outside = (name for name in names if own.owner(name.id) is not own and not call_of(name))
    return any(not graph.is_pinned(end) for name in outside for end in graph.ends(name, None))


def builders(end: End) -> list[tuple[Callable, ast.Call]]:
    """The functions through which the layer is made, each with the call that led there."""
    frames = [end.layer.frame if end.layer else None]
    found = []
    for frame in frames:
        if frame is not None:
            frames += (frame.caller, frame.closure)
            if frame.call and not (
                isinstance(frame.function, Def) and frame.function.name == "call"
            ):
                found.append((frame.function, frame.call))
    return found
