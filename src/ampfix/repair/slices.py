"""The code between the first rounding of a value and the growth of its error."""

import ast
import re
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass

from ampfix.edits.temporaries import Simple
from ampfix.repair.code import Code
from ampfix.verify.causes import Cause
from ampfix.verify.probe.torch.operators import is_product
from ampfix.verify.runs import HALF, Layer, Run
from ampfix.verify.shadowed import Growth, Operation


@dataclass(frozen=True, slots=True)
class Slice:
    """What has to stay in float32, so that one fault goes."""

    cause: Cause
    statements: frozenset[ast.stmt] = frozenset()
    """The user's own, in any function."""

    ends: frozenset[ast.stmt] = frozenset()
    """Those after which the value may be half again."""

    layers: tuple[Layer, ...] = ()
    """Those that round it in a library's code."""

    calls: frozenset[tuple[str, ast.stmt]] = frozenset()
    """Each one's name, with the user's statements that were running it."""

    has_product: bool = False

    @property
    def parts(self) -> frozenset[Hashable]:
        return frozenset([*self.statements, *map(_kind_of_layer, self.layers)])

    def __or__(self, other: "Slice") -> "Slice":
        layers = {_kind_of_layer(layer): layer for layer in (*other.layers, *self.layers)}
        inner = (self.statements - self.ends) | (other.statements - other.ends)
        statements = self.statements | other.statements
        calls, has_product = self.calls | other.calls, self.has_product or other.has_product
        ends, kept = statements - inner, tuple(layers.values())
        return Slice(self.cause, statements, ends, kept, calls, has_product)


def _kind_of_layer(layer: Layer) -> Hashable:
    """The same in every block of a model, since one edit serves them all."""
    return layer.built, layer.kind, re.sub(r"\d+", "", layer.name.rpartition(".")[2])


def _operations(growth: Growth) -> list[Operation]:
    grown = growth.operation
    if growth.overflows:
        return [grown]
    # A gradient has the dtype of its forward value, so the later layers need no edit.
    forward = [operation for operation in growth.roundings if not operation.is_backward]
    return [*forward, grown] if grown.dtype in HALF or not forward else forward


def slice_of(code: Code, run: Run, cause: Cause, ran: Mapping[str, bytes]) -> Slice:
    assert cause.growth
    operations = _operations(cause.growth)
    layers = {name: layer for name in (o.layer for o in operations) if (layer := run.layer(name))}
    hidden = [layers[o.layer] for o in operations if o.in_library and o.layer in layers]
    if any(layer.is_keras for layer in layers.values()):
        # A Keras layer casts its inputs and its variables itself, before any statement of its own.
        is_whole = bool(hidden) or len(layers) > 1 or cause.symptom == "state"
        hidden = list(layers.values()) if is_whole else []
        own = [o for o in operations if not (is_whole and o.layer)]
    else:
        # A torch layer with no weights computes in the dtype that it is given.
        first = operations[0].layer if operations[0].in_library else None
        hidden = [layer for layer in hidden if layer.has_weights or layer.name == first]
        own = [o for o in operations if not o.in_library]
    found = [code.statement_at(operation.site, ran) for operation in own]
    statements = frozenset(statement for statement in found if isinstance(statement, Simple))
    grown = cause.growth.operation
    last = code.statement_at(grown.site, ran) if grown.name != "cast" else None
    ends = statements & {last}
    has_product = any(is_product(operation.name) for operation in own)
    running = ((o.layer, code.statement_at(o.site, ran)) for o in operations if o.in_library)
    calls = frozenset((name, statement) for name, statement in running if name and statement)
    return Slice(cause) | Slice(cause, statements, ends, tuple(hidden), calls, has_product)


def merged(slices: Iterable[Slice]) -> list[Slice]:
    """Faults that share a statement or a layer get one edit."""
    found: list[Slice] = []
    for new in slices:
        for old in [old for old in found if old.parts & new.parts]:
            found.remove(old)
            new = old | new
        found.append(new)
    return found
