"""Casts to float32 the outputs of hidden Keras layers that go to a plot or to NumPy."""

import ast
from collections.abc import Iterable, Iterator
from functools import partial

from ampfix import edits
from ampfix.analysis.frameworks.half import why_half
from ampfix.analysis.frameworks.keras import models
from ampfix.analysis.graphs import reachable
from ampfix.analysis.library.names import words
from ampfix.analysis.syntax.definitions import definitions
from ampfix.analysis.syntax.nodes import argument, last_name, statement_of
from ampfix.analysis.tensors.dtypes import dtype_of
from ampfix.analysis.tensors.keras import graph
from ampfix.analysis.tensors.keras.operations import operand_values
from ampfix.analysis.values.abstract import APPLIED, AllocationSite, Use, Value, whole_of
from ampfix.analysis.values.calls import receiver
from ampfix.analysis.values.origins import api, origin
from ampfix.codemods.enable_amp.lookups import unless_cut_off
from ampfix.edits.helpers import helper
from ampfix.sources.source import Edit

_PLOTS = words("imshow matshow imsave pcolormesh fromarray imwrite plot scatter hist")
_DTYPE_PRESERVING = ("numpy", "squeeze", "array", "asarray", "convert_to_numpy", "reshape")
_FLOAT32_ARRAYS = '''
    def float32_arrays(value):
        """A hidden layer's results, for NumPy, which can neither save bfloat16 nor sum float16."""
        if isinstance(value, dict):
            return {{key: {self}(item) for key, item in value.items()}}
        if isinstance(value, (list, tuple)):
            return [{self}(item) for item in value]
        return value.astype("float32") if str(value.dtype).endswith("float16") else value
'''


def _tensor(plotted: ast.expr) -> ast.expr:
    while isinstance(plotted, ast.Call) and last_name(plotted.func) in _DTYPE_PRESERVING:
        plotted = (argument(plotted, 0) if api(plotted) else receiver(plotted)) or plotted.func
    return plotted


def _inputs(value: Value) -> Iterable[Value]:
    return operand_values(whole_of(value))


def _is_preprocessed(tensor: ast.expr) -> bool:
    """False for the output of a model with weights, which `pin-output` makes float32."""
    for value in map(whole_of, reachable(origin(tensor), _inputs)):
        match value:
            case AllocationSite(ast.Call() as call, frame) if value.api == APPLIED:
                kinds = (producer.kind for producer in graph.producers(call, frame))
                if any(kind.startswith(("Dense", "Conv", "Activation")) for kind in kinds):
                    return not any(map(graph.is_model, origin(call.func, frame)))
    return True


def _is_half(plotted: ast.expr) -> bool:
    facts = dtype_of(tensor := _tensor(plotted))
    return bool(facts) and all(why_half([fact]) for fact in facts) and _is_preprocessed(tensor)


def _is_feature_extractor(model: Value) -> bool:
    """Whether a model outputs a hidden layer of another, which `pin-output` leaves in half."""
    if not (isinstance(model, AllocationSite) and isinstance(model.node, ast.Call)):
        return False
    if model.api not in graph.MODELS or not (given := argument(model.node, 1, "outputs")):
        return False
    if any(isinstance(n, ast.Attribute) and n.attr == "output" for n in _sources(given)):
        return True
    outputs = (end for end in graph.outputs(model.node) if end.layer and not graph.is_pinned(end))
    return any(any(models.layers_fed([Use(end.site, (), end.frame)])) for end in outputs)


def _sources(given: ast.expr) -> Iterator[ast.AST]:
    """The code of an argument, and of what was assigned to it."""
    bindings = definitions(given) if isinstance(given, ast.Name) else ()
    return (node for code in (given, *map(statement_of, bindings)) for node in ast.walk(code))


def _predicts_half(call: ast.Call) -> bool:
    return any(map(_is_feature_extractor, origin(receiver(call))))


def upcasts(calls: Iterable[ast.Call]) -> Iterator[Edit]:
    """The casts for these calls. There is none where the analysis hits a limit."""
    for call in calls:
        name = last_name(call.func)
        if name in ("predict", "predict_on_batch") and unless_cut_off(
            call, partial(_predicts_half, call)
        ):
            function = helper(call, _FLOAT32_ARRAYS)
            yield from (*function.edits, *edits.wrap(call, f"{function.text}(", ")"))
        for plotted in call.args[:2] if name in _PLOTS else ():
            if unless_cut_off(call, partial(_is_half, plotted)):
                yield from edits.caster(plotted).around(_tensor(plotted))
