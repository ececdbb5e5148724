"""The casts that replace a pin, in a model whose `call` reuses its last layer or weights."""

import ast
from collections.abc import Iterator

from ampfix.analysis.frameworks.keras import models
from ampfix.analysis.frameworks.keras.policy import other_precision
from ampfix.analysis.frameworks.keras.precision import precision
from ampfix.analysis.syntax.nodes import function_of, parent
from ampfix.analysis.tensors.keras import graph
from ampfix.analysis.tensors.keras.graph import Model, ProducerLayer
from ampfix.analysis.tensors.keras.operations import ForwardSlice
from ampfix.analysis.values.abstract import Frame
from ampfix.analysis.values.frames import enter


def _co_operands(producer: ProducerLayer) -> Iterator[tuple[ast.AST, ast.expr, Frame | None]]:
    """The raw operations on a layer's result in the model's `call`, each with its other tensor."""
    function = function_of(producer.site)
    walk = ForwardSlice(producer.result, within=enter(function) if function else None)
    for use, at, operands in walk.steps():
        for node in operands:
            if at and node is not use.node and not precision(node, use.frame).is_number:
                yield at, node, use.frame


def tied_weight(producer: ProducerLayer) -> ast.AST | None:
    """The operation that combines the result with a weight, which is half, before it is output."""
    if producer.stack or not models.runs_in_layer(producer.site):
        return None
    for at, node, frame in _co_operands(producer):
        inner = (n for n in ast.walk(node) if isinstance(n, ast.Attribute | ast.Name))
        if any(precision(name, frame).weight for name in inner):
            return at
    return None


def results_to_cast(model: Model, producer: ProducerLayer) -> list[ast.expr]:
    """The layer's own result if no operation combines it, or else what `call` returns of it."""
    is_own_call = isinstance(model, ast.ClassDef) and not (producer.stack or producer.nested_in)
    if not is_own_call or other_precision(model):
        return []
    outputs = graph.output_expressions(model)
    site = producer.site
    is_local = any(function_of(node) is function_of(site) for node, _ in outputs)
    feeds_layer = any(models.layers_fed([producer.result]))
    is_alone = is_local and not feeds_layer and not any(_co_operands(producer))
    if is_alone and isinstance(site, ast.Call) and not _is_container(site, producer.frame):
        return [site]
    leaves = [(leaf, frame) for node, frame in outputs for leaf in _leaves(node)]
    own = [(leaf, frame) for leaf, frame in leaves if site in _sites(leaf, frame)]
    return [] if any(_is_container(*found) for found in own) else [leaf for leaf, _ in own]


def _leaves(node: ast.expr) -> list[ast.expr]:
    if isinstance(node, ast.Dict | ast.Tuple | ast.List):
        items = node.values if isinstance(node, ast.Dict) else node.elts
        return [leaf for item in items for leaf in _leaves(item)]
    return [node]


def _sites(node: ast.expr, frame: Frame | None) -> list[ast.AST]:
    return [producer.site for producer in graph.producers(node, frame)]


def _is_container(node: ast.expr, frame: Frame | None) -> bool:
    is_unpacked = isinstance(above := parent(node), ast.Assign) and any(
        isinstance(target, ast.Tuple) for target in above.targets
    )
    return is_unpacked or isinstance(node, ast.Starred) or precision(node, frame).is_container
