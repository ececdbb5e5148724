"""Measures the activations that a Keras model saves for the backward pass, from its jaxpr."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import Any

from .graphs import JaxGraphs


def activation_bytes(
    graphs: JaxGraphs, model: Any, call: Callable[..., Any], inputs: Sequence[Any]
) -> int | None:
    """Trace both passes for inputs of these shapes and dtypes. Nothing is computed."""
    jax, variables = graphs.jax, model.trainable_variables

    def residuals(weights: Any, *given: Any) -> Any:
        def forward(weights: Any) -> Any:
            with sys.modules["keras"].StatelessScope(list(zip(variables, weights))):
                return call(*given)

        # The function that `vjp` returns holds all that the backward pass needs.
        return jax.tree_util.tree_leaves(jax.vjp(forward, weights)[1])

    weights = [jax.ShapeDtypeStruct(variable.shape, variable.dtype) for variable in variables]
    with graphs.paused(), jax.disable_jit(False):
        specs = (jax.ShapeDtypeStruct(*each) for each in inputs)
        program = jax.make_jaxpr(residuals)(weights, *specs).jaxpr
    kept = {id(value): value.aval for value in program.outvars}
    for weight in program.invars[: len(weights)]:
        kept.pop(id(weight), None)
    return sum(int(x.size) * x.dtype.itemsize for x in kept.values())
