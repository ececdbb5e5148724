"""Which of a model's last layers are heads, and which only pass features to other layers."""

import ast

from ampfix.analysis.frameworks.keras import models, pinning
from ampfix.analysis.graphs import reachable
from ampfix.analysis.tensors.keras import graph
from ampfix.analysis.tensors.keras.graph import Model, ProducerLayer
from ampfix.analysis.values import calls
from ampfix.analysis.values.abstract import Frame, Instance
from ampfix.analysis.values.origins import origin


def leads_to_head(producer: ProducerLayer) -> bool:
    """Whether a head computes the values that this layer passes on."""
    found = reachable(
        [producer], lambda p: pinning.passed_on_from(p) if pinning.passes_values(p) else ()
    )
    computing = (p for p in found if not pinning.passes_values(p))
    return any(pinning.is_weighted(p) or p.kind in ("Activation", "Softmax") for p in computing)


def is_feature_extractor(usages: list[models.ModelUse]) -> bool:
    """Whether a model is never trained alone, and feeds other layers or has no known use."""
    results = [use for usage in usages for use in usage.applications]
    if any(usage.trained for usage in usages):
        return False
    return any(models.layers_fed(results)) or not (results or any(u.predicts for u in usages))


def gives_features(producer: ProducerLayer, outer: tuple[ast.ClassDef, ...] = ()) -> bool:
    """Whether a last layer is of the kind that ends a backbone, or a stage of one."""
    if isinstance(producer.layer, Instance) and producer.layer.cls not in outer:
        inner = graph.outputs(producer.layer.cls)
        if any(other.layer for other in inner):
            return all(gives_features(other, (*outer, producer.layer.cls)) for other in inner) or (
                not producer.stack and all(other.is_combined for other in inner)
            )
    is_hidden = (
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
    return (
        "Pool" in producer.kind or plain or inner_step or (is_hidden and not _ends_head(producer))
    )


def _ends_head(producer: ProducerLayer) -> bool:
    """Whether at most an activation follows the layer."""
    fed = models.layers_fed([producer.result])
    kinds = {kind for call in fed for kind in calls.callee_kinds(call, None)}
    return kinds <= {"keras.layers.Activation", "keras.layers.Softmax"}


def real_outputs(model: Model, is_trained: bool) -> list[ProducerLayer]:
    """A model's last layers, except those that are hidden layers of it or of a larger model."""
    found = [producer for producer in graph.outputs(model) if not pinning.needs_no_pin(producer)]
    if graph.is_stack(model):
        return found
    expressions = graph.output_expressions(model)
    kept = []
    own: set[ast.AST] | None = None
    for producer in found:
        is_direct = producer.layer and not producer.stack and not producer.nested_in
        applied = [producer.result] if is_direct else []
        fed = [call for call in models.layers_fed(applied) if call is not producer.site]
        if fed and not producer.is_combined and isinstance(model, ast.Call) and not is_trained:
            own = own or {n for node, frame in expressions for n in graph.upstream(node, frame)}
            if not own.issuperset(fed) and not pinning.is_softmax(producer):
                continue
        if any(map(_may_be_other_framework, fed)):
            continue
        if fed and not producer.is_combined and _is_headless(producer, fed, expressions):
            continue
        kept.append(producer)
    return kept


def _may_be_other_framework(call: ast.Call) -> bool:
    """Whether an import may replace a Keras layer with another framework's object. A tensor that
    seems to pass through that object is really the Keras layer's input."""
    return any(isinstance(v, Instance) and not graph.is_layer(v) for v in origin(call.func))


def _is_headless(
    producer: ProducerLayer, fed: list[ast.Call], expressions: list[tuple[ast.expr, Frame | None]]
) -> bool:
    """Whether a layer is the output only when the head that it feeds is left off."""
    for node, frame in expressions:
        outputs = node.elts if isinstance(node, ast.Tuple | ast.List) else [node]
        for output in outputs:
            alternatives = graph.alternatives(output, frame)
            if producer in alternatives and len({other.site for other in alternatives}) > 1:
                weightless = {p.site for p in alternatives if p.kind and not pinning.is_weighted(p)}
                return not weightless.issuperset(fed)
    return False
