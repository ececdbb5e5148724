"""The layers that carry ids, as floats, from a model's input to an `Embedding`."""

import ast
from collections.abc import Iterator

from ampfix.analysis.frameworks.keras import models
from ampfix.analysis.graphs import reachable
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import argument
from ampfix.analysis.tensors.dtypes import dtype_of, named_dtypes
from ampfix.analysis.tensors.facts import FLOATS, INTEGERS
from ampfix.analysis.tensors.keras import graph
from ampfix.analysis.tensors.keras.graph import ProducerLayer
from ampfix.analysis.values.abstract import AllocationSite, Instance
from ampfix.analysis.values.calls import library_calls
from ampfix.analysis.values.origins import api, constant

_EMBEDDING = "keras.layers.Embedding"
_CARRIERS = ("Lambda", "Reshape", "Flatten", "Permute", "Cropping1D", "Concatenate", "Identity")
_EXACT_INTEGERS = 256
"""bfloat16 represents every integer up to this."""


def _embeddings(module: Module) -> Iterator[ProducerLayer]:
    found = [call for call, _ in library_calls(module, _EMBEDDING)]
    for call in found:
        for use in models.applications(call):
            yield ProducerLayer(AllocationSite(call, None, _EMBEDDING), use.node, use.frame)
    for call, _ in library_calls(module, "keras.Sequential") if found else ():
        stacked = reachable(graph.outputs(call), graph.predecessors)
        yield from (producer for producer in stacked if producer.constructor in found)


def _carries(producer: ProducerLayer) -> bool:
    return producer.kind in _CARRIERS or isinstance(producer.layer, Instance)


def _is_given_floats(first: ProducerLayer) -> bool:
    """An `Input` is float32 unless it says otherwise, whatever it is fed."""
    if first.stack:
        inputs = (n for n in ast.walk(first.stack[0]) if api(n).startswith("keras.layers.Input"))
        given = (argument(n, None, "dtype") for n in inputs if isinstance(n, ast.Call))
        return not any(name in INTEGERS for dtype in given for name in named_dtypes(dtype))
    tensor = argument(first.site, 0, "inputs") if isinstance(first.site, ast.Call) else None
    upstream = graph.upstream(tensor, first.frame) if tensor else ()
    inputs = (n for n in upstream if isinstance(n, ast.Call) and api(n) == "keras.layers.Input")
    named = (named_dtypes(argument(call, None, "dtype")) for call in inputs)
    is_integer = any(fact.dtype in INTEGERS for fact in dtype_of(tensor, first.frame))
    return not is_integer and any(set(names) <= {*FLOATS} for names in named)


def id_carriers(module: Module) -> Iterator[tuple[ProducerLayer, ast.Call]]:
    """The layers that carry ids as floats, each with the embedding that it feeds."""
    for embedding in _embeddings(module):
        assert embedding.constructor
        size = constant(argument(embedding.constructor, 0, "input_dim"))
        if isinstance(size, int) and size <= _EXACT_INTEGERS:
            continue
        layers = reachable(graph.predecessors(embedding), graph.predecessors)
        chain = [p for p in layers if p.constructor and not p.kind.startswith("Input")]
        firsts = (p for p in chain if not any(other in chain for other in graph.predecessors(p)))
        if all(map(_carries, chain)) and any(map(_is_given_floats, firsts)):
            yield from ((producer, embedding.constructor) for producer in chain)
