"""A Keras model's matmul and convolution work and its kept activations, read off a jaxpr."""

from __future__ import annotations

import math
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from .jax_graphs import JaxGraphs


def measure(graphs: JaxGraphs, model: Any, call: Callable[[], Any]) -> dict[str, Any]:
    jax = graphs.jax
    weights = [variable.value for variable in model.trainable_variables]

    def forward(weights: Any) -> Any:
        with sys.modules["keras"].StatelessScope(list(zip(model.trainable_variables, weights))):
            return call()

    graphs.is_paused = True
    try:
        program = jax.make_jaxpr(forward)(weights).jaxpr
        # The function that `vjp` returns holds all that the backward pass needs.
        backward = jax.make_jaxpr(lambda w: jax.tree_util.tree_leaves(jax.vjp(forward, w)[1]))
        residuals = backward(weights).jaxpr
    finally:
        graphs.is_paused = False
    work: Counter[str] = Counter()
    for dtype, products in _work(program):
        work[dtype] += products
    kept = {id(value): value.aval for value in residuals.outvars}
    for weight in residuals.invars:
        kept.pop(id(weight), None)
    return {"work": work, "kept": sum(int(x.size) * x.dtype.itemsize for x in kept.values())}


def _work(program: Any, turns: int = 1) -> Iterator[tuple[str, int]]:
    for equation in program.eqns:
        name, options = equation.primitive.name, equation.params
        if name in ("dot_general", "conv_general_dilated"):
            left, right = (value.aval for value in equation.invars)
            numbers = options["dimension_numbers"]
            if name == "dot_general":
                depth = math.prod(left.shape[axis] for axis in numbers[0][0])
            else:
                depth = right.size // right.shape[numbers.rhs_spec[0]]
            yield left.dtype.name, int(turns * depth * equation.outvars[0].aval.size)
        for option in options.values():
            inner = getattr(option, "jaxpr", option)
            if hasattr(inner, "eqns"):
                yield from _work(inner, turns * options.get("length", 1))
