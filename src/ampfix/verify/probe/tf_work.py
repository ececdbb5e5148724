"""A Keras model's matmul and convolution work and its kept activations, read off a graph."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

from .nesting import map_tensors, tensors_in
from .tf_graphs import Graphs

_SHAPES = ("Shape", "ShapeN", "Size", "Rank", "ZerosLike", "OnesLike")
_VIEWS = ("Identity", "Reshape", "ExpandDims", "Squeeze", "StopGradient", "EnsureShape")


def measure(graphs: Graphs, model: Any, args: Any, kwargs: Any) -> dict[str, Any]:
    """The forward and backward pass are traced for the batch's shape, and never run."""
    tf = graphs.tf
    forward: list[Any] = []

    def passes(*inputs: Any) -> Any:
        given = iter(inputs)
        positional, named = map_tensors((args, kwargs), tf.Tensor, lambda _: next(given))
        with tf.GradientTape() as tape:
            outputs = tensors_in(model(*positional, **named), tf.Tensor)
        forward[:] = graphs.graph().get_operations()
        floats = [output for output in outputs if output.dtype.is_floating]
        return tape.gradient(floats, [getattr(w, "_value", w) for w in model.trainable_weights])

    specs = map(tf.TensorSpec.from_tensor, tensors_in((args, kwargs), tf.Tensor))
    graph = tf.function(passes, autograph=False).get_concrete_function(*specs).graph
    work: Counter[str] = Counter()
    for dtype, products in _work(forward):
        work[dtype] += products
    return {"work": work, "kept": _kept_bytes(forward, graph.get_operations()[len(forward) :])}


def _size(tensor: Any) -> int:
    return int(tensor.shape.num_elements() or 0)


def _work(operations: list[Any], turns: int = 1) -> Iterator[tuple[str, int]]:
    for operation in operations:
        if products := _products(operation):
            yield operation.outputs[0].dtype.name, turns * products
        for attribute in ("body", "f", "then_branch"):
            if attribute in operation.node_def.attr:
                name = operation.node_def.attr[attribute].func.name
                if inner := getattr(operation.graph._get_function(name), "graph", None):
                    rounds = _rounds(operation) if attribute == "body" else 1
                    yield from _work(inner.get_operations(), turns * rounds)


def _rounds(loop: Any) -> int:
    """A recurrent layer's loop is bounded by its sequence's length."""
    bound = loop.inputs[1].op
    values = bound.get_attr("value").int_val if bound.type == "Const" else ()
    return max([1, *values])


def _products(operation: Any) -> int:
    kind, inputs = operation.type, operation.inputs
    if kind == "MatMul" or kind.startswith("BatchMatMul"):
        is_transposed = operation.get_attr("transpose_a" if kind == "MatMul" else "adj_x")
        return _size(operation.outputs[0]) * (inputs[0].shape[-2 if is_transposed else -1] or 0)
    if kind in ("Conv", "Conv2D", "Conv3D"):
        return _size(operation.outputs[0]) * _size(inputs[1]) // int(inputs[1].shape[-1])
    if kind == "DepthwiseConv2dNative":
        return _size(operation.outputs[0]) * int(math.prod(inputs[1].shape[:2]))
    if kind in ("Conv2DBackpropInput", "Conv3DBackpropInputV2"):
        return _size(inputs[2]) * _size(inputs[1]) // int(inputs[1].shape[-1])
    if kind == "Einsum" and len(inputs) == 2:
        terms = operation.get_attr("equation").decode().partition("->")[0].split(",")
        sizes: dict[Any, int] = {}
        for term, operand in zip(terms, inputs):
            head, _, tail = term.partition("...")
            unnamed = range(len(head) + len(tail) - len(operand.shape), 0)
            sizes.update(zip([*head, *unnamed, *tail], operand.shape))
        return math.prod(size or 0 for size in sizes.values())
    return 0


def _kept_bytes(forward: list[Any], backward: list[Any]) -> int | None:
    """None if a loop keeps lists, whose sizes the graph does not state."""
    earlier, kept = set(forward), {}
    for operation in backward:
        for tensor in () if operation.type in _SHAPES else operation.inputs:
            while tensor.op.type in _VIEWS:
                tensor = tensor.op.inputs[0]
            if tensor.op in earlier and tensor.op.type not in ("ReadVariableOp", "Const"):
                kept[tensor.name] = tensor
    if any(tensor.dtype.name == "variant" for tensor in kept.values()):
        return None
    return sum(_size(t) * t.dtype.size for t in kept.values() if t.dtype.name != "resource")
