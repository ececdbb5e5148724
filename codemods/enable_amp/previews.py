"""Results of hidden Keras layers that go to a plot or to NumPy, where half floats do not serve."""

import ast
from collections.abc import Iterable, Iterator
from functools import partial

from ampfix import edits
from ampfix.analysis.frameworks.keras import models
from ampfix.analysis.graphs import reachable
from ampfix.analysis.syntax.definitions import definitions
from ampfix.analysis.syntax.nodes import argument, last_name, module_of, statement_of
from ampfix.analysis.tensors.dtypes import dtype_of
from ampfix.analysis.tensors.facts import COMPUTE, all_are
from ampfix.analysis.tensors.keras import graph
from ampfix.analysis.tensors.keras.operations import operand_values
from ampfix.analysis.values.abstract import APPLIED, AllocationSite, Use, Value, whole_of
from ampfix.analysis.values.calls import receiver
from ampfix.analysis.values.origins import api, origin
from ampfix.edits.helpers import helper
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
_FLOAT32_ARRAYS = '''
    def float32_arrays(value):
        """A hidden layer's results, for NumPy, which can neither save bfloat16 nor sum float16."""
        if isinstance(value, dict):
            return {{key: {self}(item) for key, item in value.items()}}
        if isinstance(value, (list, tuple)):
            return [{self}(item) for item in value]
        return value.astype("float32") if str(value.dtype).endswith("float16") else value
'''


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


def _is_tap(model: Value) -> bool:
    """Whether a model ends at a hidden layer of another, which `pin-output` leaves half."""
    if not (isinstance(model, AllocationSite) and isinstance(model.node, ast.Call)):
        return False
    if model.api not in graph.MODELS or not (given := argument(model.node, 1, "outputs")):
        return False
    if any(isinstance(n, ast.Attribute) and n.attr == "output" for n in _sources(given)):
        return True
    ends = (end for end in graph.outputs(model.node) if end.layer and not graph.is_pinned(end))
    return any(any(models.layers_fed([Use(end.site, (), end.frame)])) for end in ends)


def _sources(given: ast.expr) -> Iterator[ast.AST]:
    """The code of an argument, and of what was assigned to it."""
    bindings = definitions(given) if isinstance(given, ast.Name) else ()
    return (node for code in (given, *map(statement_of, bindings)) for node in ast.walk(code))


def _predicts_half(call: ast.Call) -> bool:
    return any(map(_is_tap, origin(receiver(call))))


def widen(calls: Iterable[ast.Call]) -> Iterator[Edit]:
    """Where the analysis stops short, nothing is cast, and the run lists the place."""
    for call in calls:
        name = last_name(call.func)
        if name in ("predict", "predict_on_batch"):
            answer = module_of(call).solver.answer(partial(_predicts_half, call))
            if not answer.cut_off and answer.read():
                function = helper(call, _FLOAT32_ARRAYS)
                yield from (*function.edits, *edits.wrap(call, f"{function.text}(", ")"))
        for shown in call.args[:2] if name in _SHOWS else ():
            answer = module_of(call).solver.answer(partial(_is_half, shown))
            if not answer.cut_off and answer.read():
                yield from edits.caster(shown).around(_tensor(shown))
