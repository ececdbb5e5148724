"""Which of a model's last layers are heads, and which merely hand features on."""

import ast

from ampfix.analysis.frameworks.keras import models, pinning
from ampfix.analysis.graphs import reachable
from ampfix.analysis.tensors.keras import graph
from ampfix.analysis.tensors.keras.graph import Model, ProducerLayer
from ampfix.analysis.values import calls
from ampfix.analysis.values.abstract import Frame, Instance
from ampfix.analysis.values.origins import origin


def leads_to_head(producer: ProducerLayer) -> bool:
    """Whether going back from a layer that only passes values on reaches one that computes them."""
    found = reachable(
        [producer], lambda e: pinning.handed_on(e) if pinning.passes_values(e) else ()
    )
    return any(
        pinning.is_weighted(e) or e.kind in ("Activation", "Softmax")
        for e in found
        if not pinning.passes_values(e)
    )


def serves_features(usages: list[models.ModelUse]) -> bool:
    """Whether a model is never trained alone, and what results are seen feed other layers."""
    results = [use for usage in usages for use in usage.applications]
    if any(usage.trained for usage in usages):
        return False
    return any(models.layers_fed(results)) or not (results or any(s.predicts for s in usages))


def gives_features(producer: ProducerLayer, outer: tuple[ast.ClassDef, ...] = ()) -> bool:
    """Whether a last layer is of the kind that ends a backbone, or a stage of one."""
    if isinstance(producer.layer, Instance) and producer.layer.cls not in outer:
        inner = graph.outputs(producer.layer.cls)
        if any(other.layer for other in inner):
            return all(gives_features(other, (*outer, producer.layer.cls)) for other in inner) or (
                not producer.stack and all(other.merged for other in inner)
            )
    is_tap = (
        not outer
        and not isinstance(producer.layer, Instance)
        and producer.kind != "Dense"
        and not producer.stack
        and any(models.layers_fed([producer.result]))
    )
    plain = pinning.passes_values(producer) and not leads_to_head(producer)
    inner_step = bool(outer) and (
        producer.layer is None or "Norm" in producer.kind or producer.kind.lower() == "add"
    )
    return "Pool" in producer.kind or plain or inner_step or (is_tap and not _ends_head(producer))


def _ends_head(producer: ProducerLayer) -> bool:
    """A convolution with nothing after it but an optional activation."""
    fed = models.layers_fed([producer.result])
    kinds = {kind for call in fed for kind in calls.callee_kinds(call, None)}
    return kinds <= {"keras.layers.Activation", "keras.layers.Softmax"}


def real_outputs(model: Model, is_trained: bool) -> list[ProducerLayer]:
    """A model's last layers, less those that are hidden layers of it or of a larger model."""
    found = [producer for producer in graph.outputs(model) if not pinning.needs_no_pin(producer)]
    if graph.is_stack(model):
        return found
    expressions = graph.output_expressions(model)
    kept = []
    own: set[ast.AST] | None = None
    for producer in found:
        is_direct = producer.layer and not producer.stack and not producer.through
        applied = [producer.result] if is_direct else []
        fed = [call for call in models.layers_fed(applied) if call is not producer.site]
        if fed and not producer.merged and isinstance(model, ast.Call) and not is_trained:
            own = own or {n for node, frame in expressions for n in graph.upstream(node, frame)}
            if not own.issuperset(fed) and not pinning.is_softmax(producer):
                continue
        if any(map(_has_stand_in, fed)):
            continue
        if fed and not producer.merged and _is_headless(producer, fed, expressions):
            continue
        kept.append(producer)
    return kept


def _has_stand_in(call: ast.Call) -> bool:
    """Whether an import may choose, for a Keras layer, an object of another framework. What seems
    to pass through that object is the Keras layer's input."""
    return any(isinstance(v, Instance) and not graph.is_layer(v) for v in origin(call.func))


def _is_headless(
    producer: ProducerLayer, fed: list[ast.Call], expressions: list[tuple[ast.expr, Frame | None]]
) -> bool:
    """Whether a layer is the output only when the head that it feeds is left off."""
    for node, frame in expressions:
        slots = node.elts if isinstance(node, ast.Tuple | ast.List) else [node]
        for slot in slots:
            rivals = graph.alternatives(slot, frame)
            if producer in rivals and len({rival.site for rival in rivals}) > 1:
                light = {r.site for r in rivals if not pinning.is_weighted(r) and r.kind}
                return not light.issuperset(fed)
    return False
