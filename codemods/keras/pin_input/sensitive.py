"""The layers that need their input in float32."""

import ast
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from itertools import product

from ampfix.analysis.frameworks.keras.downstream import downstream_of, subtracts
from ampfix.analysis.frameworks.keras.helper_frames import HelperFrames
from ampfix.analysis.frameworks.keras.numerics import (
    PERIODIC,
    becomes_angle,
    is_count,
    mentions_sines,
)
from ampfix.analysis.frameworks.keras.policy_code import functions_of_layers
from ampfix.analysis.frameworks.keras.precision import precision
from ampfix.analysis.library.tensorflow import CONVERTERS
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import argument, arguments, last_name, module_of, parameters, walk
from ampfix.analysis.tensors.dtypes import dtype_of
from ampfix.analysis.tensors.keras.graph import ProducerLayer, producers
from ampfix.analysis.tensors.keras.operations import divides, operands, operation_name
from ampfix.analysis.tensors.numbers import is_large, is_tiny, numbers_in
from ampfix.analysis.values import calls, classes, members
from ampfix.analysis.values.abstract import AllocationSite, Frame, Instance
from ampfix.analysis.values.frames import enter
from ampfix.analysis.values.origins import api
from ampfix.codemods.keras.pin_input.ids import id_carriers

WORDS = ("Normalization", "Rescaling", "call", "Lambda", "Embedding", *PERIODIC)
_BF16_MAX_INT = 256
"""Above this, bfloat16 skips integers; at such a frequency, it loses the angle of an input near
1."""
_STATISTICS = "holds statistics that need float32"
_ANGLES = "turns it into angles, which half precision makes noise"


@dataclass(frozen=True, slots=True)
class SensitiveLayer:
    call: ast.Call
    layer: AllocationSite | Instance
    reason: str
    shown_by: ast.AST

    @property
    def producer(self) -> ProducerLayer:
        return ProducerLayer(self.layer, self.call)


def sensitive_layers(module: Module) -> Iterator[SensitiveLayer]:
    yield from _normalizers(module)
    for producer, embedding in id_carriers(module):
        if producer.constructor and producer.layer:
            yield SensitiveLayer(
                producer.constructor, producer.layer, "carries ids to an embedding", embedding
            )
    has_difference = "subtract" in module.attributes or any(map(subtracts, module.all(ast.BinOp)))
    if mentions_sines(module) or has_difference:
        yield from _custom_layers(module)


def _normalizers(module: Module) -> Iterator[SensitiveLayer]:
    namespaces = ("keras.layers", "keras.layers.experimental.preprocessing")
    names = (f"{namespace}.{kind}" for namespace in namespaces for kind in WORDS[:2])
    for call, name in calls.library_calls(module, *names):
        layer = AllocationSite(call, None, name)
        if name.endswith("Rescaling"):
            scale = argument(call, 0, "scale")
            pairs = product(numbers_in(argument(call, 1, "offset")), numbers_in(scale))
            is_far = any(abs(offset) > _BF16_MAX_INT * abs(factor) for offset, factor in pairs)
            if scale and (is_tiny(scale, None) or is_large(argument(call, 1, "offset"), None)):
                yield SensitiveLayer(call, layer, "scales amounts that do not fit float16", scale)
            elif scale and is_far:
                yield SensitiveLayer(call, layer, _STATISTICS, scale)
            continue
        mean, variance = argument(call, 1, "mean"), argument(call, 2, "variance")
        pairs = product(numbers_in(mean), numbers_in(variance))
        # Near such a mean, bfloat16's spacing is close to the standard deviation.
        is_far = any(
            abs(m) > _BF16_MAX_INT and m * m > _BF16_MAX_INT * spread for m, spread in pairs
        )
        if is_far or not (_fits_half(mean) and _fits_half(variance)):
            yield SensitiveLayer(call, layer, _STATISTICS, call)


def _fits_half(node: ast.expr | None) -> bool:
    return bool(numbers_in(node)) and not is_large(node, None) and not is_tiny(node, None)


def _custom_layers(module: Module) -> Iterator[SensitiveLayer]:
    project = module.project
    users = [module.path, *sorted(project.imports.importers.get(module.path, ()))]
    editable = project.workspace.editable
    with_lambda = set(project.mentioning("Lambda"))
    for other in project.modules(p for p in users if p in with_lambda and p in editable):
        for call, frame in functions_of_layers(other):
            if last_name(call.func) == "Lambda" and (found := _why_sensitive(frame)):
                yield SensitiveLayer(call, AllocationSite(call, None, api(call)), *found)
    for cls in filter(classes.is_keras, module.all(ast.ClassDef)):
        method = classes.method(cls, "call")
        constructions = members.constructions(cls) if method else ()
        uses = [use for use in constructions if module_of(use.node).path in editable]
        if method and uses and (found := _why_sensitive(enter(method, receiver=Instance(cls)))):
            for use in uses:
                if isinstance(use.node, ast.Call):
                    yield SensitiveLayer(use.node, Instance(cls, use.node, use.frame), *found)


def _why_sensitive(start: Frame) -> tuple[str, ast.AST] | None:
    """Why and where a layer's own input needs more than half precision."""
    inputs = parameters(start.function)
    helpers = HelperFrames(_abstract_argument, exact=4).reachable_from((start.function, start))
    for _, frame in helpers:
        assert frame
        has_sines = mentions_sines(module_of(frame.function))
        for node in walk(frame.function):
            pair = (operands(node, frame) or []) if has_sines or subtracts(node) else []
            for given, other in (pair, pair[::-1]) if len(pair) == 2 else ():
                found = precision(given, frame)
                if found.half not in inputs or found.float32 or _follows_layer(given, frame):
                    continue
                if _are_frequencies(other, frame) and becomes_angle(node, frame):
                    return _ANGLES, node
                if subtracts(node) and _is_offset(other, node, frame):
                    return _STATISTICS, node
    return None


def _abstract_argument(given: ast.expr, frame: Frame) -> Hashable:
    return precision(given, frame.caller), tuple(numbers_in(given, frame.caller))


def _follows_layer(node: ast.expr, frame: Frame) -> bool:
    return any(producer.layer for producer in producers(node, frame))


def _are_frequencies(node: ast.expr, frame: Frame) -> bool:
    found = precision(node, frame)
    if found.half or found.float32:
        return not found.half
    is_array = any(fact.kind == "numpy" and not fact.scalar for fact in dtype_of(node, frame))
    if is_array or is_count(node, frame):
        return True
    return any(number >= _BF16_MAX_INT for number in numbers_in(node, frame))


def _is_offset(node: ast.expr, difference: ast.AST, frame: Frame) -> bool:
    """Whether the value subtracted from the input is large, or is a statistic of the data."""
    found = precision(node, frame)
    creator = found.float32
    if found.half or (creator and operation_name(creator) not in (*CONVERTERS, "Variable")):
        return False
    given = arguments(creator)[:1] if isinstance(creator, ast.Call) else [node]
    if known := [number for value in given for number in numbers_in(value, frame)]:
        return max(map(abs, known)) > _BF16_MAX_INT
    # Statistics of the data, as a `Normalization` holds them.
    is_array = any(fact.kind == "numpy" for fact in dtype_of(node, frame))
    later = downstream_of(difference).operations if creator or is_array else ()
    return any(divides(at, frame) for at in later[:2])
