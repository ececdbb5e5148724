"""The Keras model graph, read backwards: which layers produce a tensor, or a model's outputs."""

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from ampfix.analysis.graphs import reachable
from ampfix.analysis.library import tensorflow as table
from ampfix.analysis.queries import query
from ampfix.analysis.syntax.control_flow import branches_to
from ampfix.analysis.syntax.definitions import definitions
from ampfix.analysis.syntax.nodes import argument, arguments, inner_scope, last_name, parent
from ampfix.analysis.tensors.dtype_names import spelled_dtypes
from ampfix.analysis.tensors.evaluator import Alternatives, Operator
from ampfix.analysis.tensors.facts import HALVES
from ampfix.analysis.tensors.keras import operations, stacks
from ampfix.analysis.values import calls, classes, containers
from ampfix.analysis.values.abstract import (
    APPLIED,
    AUTOCAST,
    AllocationSite,
    Class,
    Field,
    Frame,
    Instance,
    Key,
    Library,
    Merged,
    Part,
    Value,
    Wildcard,
    whole_of,
)
from ampfix.analysis.values.call_graph import own_calls
from ampfix.analysis.values.flags import is_switched_off
from ampfix.analysis.values.flow import Use
from ampfix.analysis.values.origins import (
    api,
    callees_of,
    constant,
    constants,
    expanded,
    library_names,
    origin,
)

MODELS = ("keras.Model", "keras.Sequential")
Model = ast.Call | ast.ClassDef


@dataclass(frozen=True, slots=True)
class ProducerLayer:
    """A layer that determines a tensor's dtype.

    `layer` is None where the tensor is half for another reason, such as a model's input, so that
    there is nothing to pin.
    """

    layer: AllocationSite | Instance | None
    site: ast.AST
    """The call that applies the layer, or the expression that puts it into a stack."""
    frame: Frame | None = None
    stack: tuple[Model, stacks.Entry] | None = None
    """The `Sequential` that holds the layer, and its entry there."""
    nested_in: tuple[tuple[Model, ast.AST], ...] = ()
    """The nested models that end in this layer, each with the call that builds it."""
    is_combined: bool = False
    """Whether a raw operation combines its result with other layers' on the way to the tensor."""
    is_extra_output: bool = False
    """Whether the tensor is an output after the layer's first, such as a state."""

    @property
    def constructor(self) -> ast.Call | None:
        return constructor_of(self.layer)

    @property
    def result(self) -> Use:
        """Where a forward walk from the layer's result starts."""
        return Use(self.site, (), self.frame)

    @property
    def layer_frame(self) -> Frame | None:
        """The frame in which the layer is constructed."""
        return self.layer.frame if self.layer else None

    @property
    def kind(self) -> str:
        """The name of a built-in layer's class."""
        name = self.layer.api if isinstance(self.layer, AllocationSite) else ""
        return name.removeprefix("keras.layers.")


def constructor_of(value: Value | None) -> ast.Call | None:
    """The call that creates an object, of a library's class or of the repository's."""
    node = value.call if isinstance(value, Instance) else getattr(value, "node", None)
    return node if isinstance(node, ast.Call) else None


def unpacked(values: Iterable[Value]) -> Iterator[Value]:
    """`values`, with each list, tuple or dict replaced by its items."""
    for value in values:
        is_container = containers.is_container(value)
        yield from expanded(containers.item(value, Wildcard.ANY)) if is_container else [value]


def is_model_class(cls: ast.ClassDef) -> bool:
    return not classes.library_bases(cls).isdisjoint(MODELS)


def is_functional_subclass(cls: ast.ClassDef) -> bool:
    """Whether a model subclass has no `call`, and is constructed as its base is: from inputs and
    outputs, or from a list of layers."""
    constructor = classes.method(cls, "__init__")
    passes_on = constructor is None or (constructor.args.vararg and len(constructor.args.args) == 1)
    return bool(passes_on) and not classes.method(cls, calls.call_method_name(cls))


def is_layer(value: Value) -> bool:
    """Whether `value` is a Keras layer or model."""
    if isinstance(value, Instance):
        return classes.is_keras(value.cls)
    if not isinstance(value, AllocationSite) or value.api in table.MERGE_FUNCTIONS:
        return False
    name = value.api.removeprefix("keras.layers.")
    built_in = value.api.startswith(("keras.layers.", "keras.applications.")) or value.api in MODELS
    return built_in and name not in table.NO_COMPUTE and name.rpartition(".")[2][:1].isupper()


def is_model(value: Value) -> bool:
    is_prebuilt = isinstance(value, AllocationSite) and value.api.startswith("keras.applications.")
    return is_prebuilt or _model_of(value) is not None


def callees(call: ast.Call, frame: Frame | None) -> list[Value]:
    """What a call may call, with `model.get_layer(...)` and `model.layers[i]` resolved."""
    return [layer for value in callees_of(call, frame) for layer in resolve_layers(value)]


def resolve_layers(value: Value) -> list[Value]:
    """The layers that `value` looks up in a model, or else `value` itself."""
    return [producer.layer for producer in _looked_up(value) if producer.layer] or [value]


def _looked_up(value: Value) -> tuple[ProducerLayer, ...]:
    """The layer that `model.get_layer(name)` or `sequential.layers[index]` gives."""
    match value:
        case Part(Part(owner, Field("layers")), int() as index):
            owners, name = [owner], None
        case AllocationSite(api=".get_layer", node=ast.Call() as call):
            owners = list(origin(calls.receiver(call), value.frame))
            name = constant(argument(call, 0, "name"), value.frame)
            position = constant(argument(call, 1, "index"), value.frame)
            if isinstance(position, int):
                listed = (Part(Part(owner, Field("layers")), position) for owner in owners)
                return tuple(producer for layer in listed for producer in _looked_up(layer))
        case _:
            return ()
    models = (found[0] for found in map(_model_of, owners) if found)
    if not isinstance(value, Part):
        members = (member for model in models if name is not ... for member in _layers_of(model))
        return tuple(producer for producer in members if name == _name_of(producer))
    stacked = (_layers_of(model) for model in models if _is_fixed_stack(model))
    return tuple(layers[index] for layers in stacked if -len(layers) <= index < len(layers))


def _name_of(producer: ProducerLayer) -> object:
    call = producer.constructor
    return call and constant(argument(call, None, "name"), producer.layer_frame)


def _is_fixed_stack(model: Model) -> bool:
    """Whether a model is a `Sequential` whose layers are all known and each added once."""
    entries = stack_entries(model) if is_stack(model) else []
    return bool(entries) and all(
        not entry.repeated
        and not any(map(branches_to, entry.call_chain))
        and len(values := origin(entry.layer, entry.frame)) == 1
        and (is_layer(values[0]) or getattr(values[0], "api", "") == "keras.layers.Input")
        for entry in entries
    )


@query()
def _layers_of(model: Model) -> tuple[ProducerLayer, ...]:
    """A model's own layers and nested models; for a `Sequential`, in order."""
    if is_stack(model):
        entries = ((entry, entry.layer) for entry in stack_entries(model) if entry.layer)
        sites = [(ProducerLayer(None, node, e.frame, (model, e)), node) for e, node in entries]
    else:
        nodes = (n for node, frame in output_expressions(model) for n in upstream(node, frame))
        sites = [
            (ProducerLayer(None, node), node.func) for node in nodes if isinstance(node, ast.Call)
        ]
    return tuple(
        replace(at, layer=layer)
        for at, node in sites
        for layer in origin(node, at.frame)
        if isinstance(layer, AllocationSite | Instance) and is_layer(layer)
    )


def applies_layer(call: ast.Call, frame: Frame | None) -> bool:
    return any(map(is_layer, callees(call, frame))) or not table.MERGE_FUNCTIONS.isdisjoint(
        library_names(call.func, frame)
    )


def base_initialisers(cls: ast.ClassDef) -> list[ast.Call]:
    """The `super().__init__(...)` calls in the constructors of a class and its bases."""
    constructors = (classes.method(owner, "__init__") for owner in classes.lineage(cls))
    found = (call for f in dict.fromkeys(constructors) if f for call in own_calls(f))
    return [call for call in found if last_name(call.func) == "__init__"]


def _model_argument(model: Model, position: int, *names: str) -> ast.expr | None:
    """An argument that Keras' own `Model` or `Sequential` constructor gets."""
    found = base_initialisers(model)[-1:] if isinstance(model, ast.ClassDef) else [model]
    return argument(found[0], position, *names) if found else None


def stack_entries(model: Model) -> list[stacks.Entry]:
    return stacks.entries(model, _model_argument(model, 0, "layers"))


def is_stack(model: Model) -> bool:
    """Whether a model is a `Sequential` with no `call` of its own."""
    if isinstance(model, ast.ClassDef):
        is_sequential = "keras.Sequential" in classes.library_bases(model)
        return is_sequential and not classes.method(model, "call")
    subclasses = [value.node for value in origin(model.func) if isinstance(value, Class)]
    return "keras.Sequential" in library_names(model.func) or any(map(is_stack, subclasses))


def output_expressions(model: Model) -> list[tuple[ast.expr, Frame | None]]:
    if isinstance(model, ast.ClassDef):
        frames = calls.frames_into(Instance(model), None, None)[:1]
        if frames and classes.method(model, calls.call_method_name(model)):
            return [(node, frames[0]) for node in inner_scope(frames[0].function).returns]
    return [(given, None)] if (given := _model_argument(model, 1, "outputs", "output")) else []


def outputs(model: Model, key: Key | None = None) -> tuple[ProducerLayer, ...]:
    """The layers that produce a model's outputs, or the one at `key`."""
    return _outputs(model, key)


@query()
def _outputs(model: Model, key: Key | None) -> tuple[ProducerLayer, ...]:
    if isinstance(model, ast.Call) and (name := api(model)).startswith("keras.applications."):
        return (ProducerLayer(AllocationSite(model, None, name), model),)
    if is_stack(model):
        return tuple(_stack_producers(model, stacks.last_entries(stack_entries(model))))
    found: list[ProducerLayer] = []
    for node, frame in output_expressions(model):
        values = origin(node, frame)
        collections = [value for value in values if containers.is_container(value)]
        if key is not None and collections:
            values = tuple(containers.items(collections, key))
        found += _PRODUCERS.of_values(values)
    return tuple(dict.fromkeys(found))


def _stack_producers(model: Model, entries: Iterable[stacks.Entry]) -> Iterator[ProducerLayer]:
    for entry in entries:
        for layer in origin(entry.layer, entry.frame):
            assert entry.layer
            at = ProducerLayer(None, entry.layer, entry.frame, (model, entry))
            yield from layer_producers(layer, at)


class _Producers(Alternatives[ProducerLayer]):
    unknown = ()
    stops_at_cut_off = False

    def leaf(self, value: Value) -> tuple[ProducerLayer, ...]:
        match value:
            case AllocationSite() if value.api == AUTOCAST:
                return (ProducerLayer(None, value.node),)
            case Instance(cls=cls, call=ast.Call() as call) if containers.record_fields(Class(cls)):
                return self.join(self.evaluate(given, value.frame) for given in arguments(call))
        return ()

    def part(self, part: Part) -> tuple[ProducerLayer, ...]:
        whole, key = part.whole, part.key
        match whole, key:
            case _, Field("output" | "outputs") if nested := _model_of(whole):
                return tuple(layer_producers(whole, ProducerLayer(None, nested[0])))
            case AllocationSite(api=".get_layer", node=node), Field("output"):
                # Within a stack or a nested model, the layer is a hidden one.
                own = [
                    p for p in _looked_up(whole) if p.layer and not (p.stack or is_model(p.layer))
                ]
                return tuple(own) or (ProducerLayer(None, node),)
            case _, Field():
                return ()
            case AllocationSite(ast.Call() as call) as site, int() | str() if site.api == APPLIED:
                return self.layer(call, site, key)
        return self.of_value(whole) if isinstance(whole, AllocationSite | Merged | Part) else ()

    def operator(self, node: Operator | ast.Call, frame: Frame | None) -> tuple[ProducerLayer, ...]:
        operands = operations.operands(node, frame) if operations.keeps_dtype(node, frame) else None
        groups = [found for operand in operands or () if (found := self.evaluate(operand, frame))]
        found = self.join(groups)
        return (
            self.join([tuple(replace(p, is_combined=True) for p in found)]) if groups[1:] else found
        )

    def apply(self, call: ast.Call, site: AllocationSite) -> tuple[ProducerLayer, ...]:
        if site.api in table.MERGE_FUNCTIONS:
            return (ProducerLayer(site, call, site.frame),)
        if not (dtype := operations.dtype_argument(call, site.frame)):
            return self.operator(call, site.frame)
        if sources := operations.dtype_sources(dtype, site.frame):
            return self.of_values(sources)
        named = (name for value in origin(dtype, site.frame) for name in spelled_dtypes(value))
        return () if HALVES.isdisjoint(named) else (ProducerLayer(None, dtype),)

    def layer(
        self, call: ast.Call, site: AllocationSite, key: Key | None = None
    ) -> tuple[ProducerLayer, ...]:
        if operations.builtin_loss(call, site.frame):
            return self.operator(call, site.frame)
        if is_switched_off(call, site.frame):
            return ()
        at = ProducerLayer(None, call, site.frame, is_extra_output=isinstance(key, int) and key > 0)
        layers = _applied_layers(call, site.frame)
        return self.join(tuple(layer_producers(layer, at, key)) for layer in layers)


_PRODUCERS = _Producers("producers")


def producers(node: ast.AST | None, frame: Frame | None) -> tuple[ProducerLayer, ...]:
    """The layers that determine the dtype of the tensor `node`, looking through raw operations."""
    return _PRODUCERS.evaluate(node, frame)


def _applied_layers(call: ast.Call, frame: Frame | None) -> Iterable[Value]:
    """The layers that a call applies. In `for layer in layers: x = layer(x)`, only the last."""
    bindings = definitions(call.func) if isinstance(call.func, ast.Name) else []
    loop = parent(bindings[0]) if len(bindings) == 1 else None
    if isinstance(loop, ast.For) and is_chained(call):
        entries = stacks.last_entries(list(stacks.listed_entries(loop.iter, frame, loop)))
        if entries and all(entry.layer and not entry.repeated for entry in entries):
            return [layer for entry in entries for layer in origin(entry.layer, entry.frame)]
    return callees(call, frame)


def is_chained(call: ast.AST) -> bool:
    """Whether a loop feeds a call's result back into its first argument."""
    return isinstance(call, ast.Call) and any(call in upstream(a, None) for a in call.args[:1])


@query()
def _direct_sources(node: ast.AST, frame: Frame | None) -> tuple[AllocationSite, ...]:
    """The calls and operations that directly produce a tensor, or the tensors in a container."""

    def items(value: Value) -> Iterable[Value]:
        return map(whole_of, unpacked([value])) if containers.is_container(value) else ()

    found = reachable(map(whole_of, origin(node, frame)), items)
    return tuple(
        v for v in found if isinstance(v, AllocationSite) and not containers.is_container(v)
    )


def upstream(node: ast.AST, frame: Frame | None) -> Iterator[ast.AST]:
    """Every call and operation that a tensor depends on, nearest first."""

    def sources(site: AllocationSite) -> Iterable[AllocationSite]:
        given = operations.operands(site.node, site.frame)
        if given is None and isinstance(site.node, ast.Call):
            given = arguments(site.node)
        return (s for operand in given or () for s in _direct_sources(operand, site.frame))

    return (site.node for site in reachable(_direct_sources(node, frame), sources))


def _model_of(layer: Value) -> tuple[Model, ast.AST] | None:
    """If `layer` is a model: its definition, and the call that builds this object."""
    if isinstance(layer, Instance) and is_model_class(layer.cls):
        if layer.call and is_functional_subclass(layer.cls):
            return layer.call, (layer.frame and layer.frame.call) or layer.call
        return layer.cls, layer.call or layer.cls
    match layer:
        case AllocationSite(ast.Call() as call, frame, name) if name in MODELS:
            return call, (frame and frame.call) or call
    return None


def layer_producers(
    layer: Value, at: ProducerLayer, key: Key | None = None
) -> Iterator[ProducerLayer]:
    """`at` with `layer` filled in or, for a nested model, the producers of its outputs."""
    if nested := _model_of(layer):
        for producer in outputs(nested[0], key):
            if producer.layer:
                yield replace(producer, nested_in=(nested, *producer.nested_in))
            else:  # The nested model returns its own input, which is half.
                yield ProducerLayer(None, at.site, at.frame)
    elif is_layer(layer):
        assert isinstance(layer, AllocationSite | Instance)
        yield replace(at, layer=layer)


def predecessors(producer: ProducerLayer) -> list[ProducerLayer]:
    """The layers that produce the input of `producer`."""
    found: Iterable[ProducerLayer] = ()
    if producer.stack:
        model, entry = producer.stack
        found = _stack_producers(model, stacks.last_entries(stack_entries(model), entry))
    elif isinstance(producer.site, ast.Call):
        found = producers(argument(producer.site, 0, "inputs"), producer.frame)
    return [replace(other, nested_in=(*producer.nested_in, *other.nested_in)) for other in found]


def alternatives(node: ast.expr, frame: Frame | None) -> list[ProducerLayer]:
    """The producers of `node`, one for each branch, leaving out lists and dicts of tensors."""
    tensors = (value for value in origin(node, frame) if not containers.is_container(value))
    return list(_PRODUCERS.of_values(tensors))


def is_pinned(producer: ProducerLayer) -> bool:
    """Whether the layer has an explicit dtype, and so ignores the global policy."""
    call = producer.constructor
    if call is None:
        return False
    if isinstance(producer.layer, Instance):
        given = (k for call in base_initialisers(producer.layer.cls) for k in call.keywords)
        if any(k.arg == "dtype" and not isinstance(k.value, ast.Name) for k in given):
            return True
    spread = (origin(k.value, producer.layer_frame) for k in call.keywords if k.arg is None)
    options = (v for values in spread for v in values if containers.is_mapping(v))
    explicit = argument(call, None, "dtype")
    return bool(explicit and constants(explicit) != [None]) or any(_has_dtype(v) for v in options)


def _has_dtype(mapping: Value) -> bool:
    return any(
        isinstance(value, AllocationSite | Library)
        for value in expanded(containers.item(mapping, "dtype"))
    )
