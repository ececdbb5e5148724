"""Results of Keras layers that go straight to a plot or an image, which take no half floats."""

import ast
from collections.abc import Iterable, Iterator
from functools import partial

from ampfix import edits
from ampfix.analysis.graphs import reachable
from ampfix.analysis.syntax.nodes import argument, last_name, module_of
from ampfix.analysis.tensors.dtypes import dtype_of
from ampfix.analysis.tensors.facts import COMPUTE, all_are
from ampfix.analysis.tensors.keras import graph
from ampfix.analysis.tensors.keras.operations import operand_values
from ampfix.analysis.values.abstract import APPLIED, AllocationSite, Value, whole_of
from ampfix.analysis.values.calls import receiver
from ampfix.analysis.values.origins import api, origin
from ampfix.sources.source import Edit

_SHOWS = (
    "imshow",
    "matshow",
    "imsave",
    "pcolormesh",
    "fromarray",
    "imwrite",
    "plot",
    "scatter",
    "hist",
)
_KEEPS = ("numpy", "squeeze", "array", "asarray", "convert_to_numpy", "reshape")


def _tensor(shown: ast.expr) -> ast.expr:
    while isinstance(shown, ast.Call) and last_name(shown.func) in _KEEPS:
        shown = (argument(shown, 0) if api(shown) else receiver(shown)) or shown.func
    return shown


def _inputs(value: Value) -> Iterable[Value]:
    return operand_values(whole_of(value))


def _is_preprocessed(tensor: ast.expr) -> bool:
    """A model that has weights gets a float32 output from `pin-output`."""
    for value in map(whole_of, reachable(origin(tensor), _inputs)):
        if (
            isinstance(value, AllocationSite)
            and value.api == APPLIED
            and isinstance(value.node, ast.Call)
        ):
            producers = graph.producers(value.node, value.frame)
            if any(
                producer.kind.startswith(("Dense", "Conv", "Activation")) for producer in producers
            ):
                return not any(map(graph.is_model, origin(value.node.func, value.frame)))
    return True


def _is_half(shown: ast.expr) -> bool:
    return all_are(dtype_of(_tensor(shown)), COMPUTE) and _is_preprocessed(_tensor(shown))


def widen(calls: Iterable[ast.Call]) -> Iterator[Edit]:
    """Where the analysis stops short, nothing is cast, and the run lists the place."""
    for call in calls:
        name = last_name(call.func)
        for shown in call.args[:2] if name in _SHOWS else ():
            answer = module_of(call).solver.answer(partial(_is_half, shown))
            if not answer.cut_off and answer.read():
                yield from edits.caster(shown).around(_tensor(shown))
