"""Measures the activations that a Keras model saves for the backward pass, from its graph."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ..nesting import tensors_in
from .graphs import Graphs

_SHAPES = ("Shape", "ShapeN", "Size", "Rank", "ZerosLike", "OnesLike")
_VIEWS = ("Identity", "Reshape", "ExpandDims", "Squeeze", "StopGradient", "EnsureShape")


def activation_bytes(
    graphs: Graphs, model: Any, call: Callable[..., Any], inputs: Sequence[Any]
) -> int | None:
    """Trace both passes for inputs of these shapes and dtypes. Nothing is computed."""
    tf = graphs.tf
    forward: list[Any] = []

    def passes(*given: Any) -> Any:
        with tf.GradientTape() as tape:
            outputs = tensors_in(call(*given), tf.Tensor)
        forward[:] = graphs.graph().get_operations()
        floats = [output for output in outputs if output.dtype.is_floating]
        return tape.gradient(floats, [getattr(w, "_value", w) for w in model.trainable_weights])

    specs = (tf.TensorSpec(*each) for each in inputs)
    graph = tf.function(passes, autograph=False).get_concrete_function(*specs).graph
    return _saved_bytes(forward, graph.get_operations()[len(forward) :])


def _size(tensor: Any) -> int:
    return int(tensor.shape.num_elements() or 0)


def _saved_bytes(forward: list[Any], backward: list[Any]) -> int | None:
    """The bytes that `backward` reads from `forward`. None if a loop saves tensor lists."""
    earlier, saved = set(forward), {}
    for operation in backward:
        for tensor in () if operation.type in _SHAPES else operation.inputs:
            while tensor.op.type in _VIEWS:
                tensor = tensor.op.inputs[0]
            if tensor.op in earlier and tensor.op.type not in ("ReadVariableOp", "Const"):
                saved[tensor.name] = tensor
    if any(tensor.dtype.name == "variant" for tensor in saved.values()):
        return None
    return sum(_size(t) * t.dtype.size for t in saved.values() if t.dtype.name != "resource")
