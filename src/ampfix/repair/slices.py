"""The slice of code from the first rounding of a value to where its error is amplified."""

import ast
import re
from collections.abc import Hashable, Iterable
from dataclasses import dataclass

from ampfix.edits.temporaries import Simple
from ampfix.repair.code import Code
from ampfix.verify.causes import Cause
from ampfix.verify.probe.torch.operators import is_matmul
from ampfix.verify.runs import HALF, Layer, Run
from ampfix.verify.shadow_results import Amplification, Operation
from ampfix.verify.verifier import Sources


@dataclass(frozen=True, slots=True)
class Slice:
    """The code that has to stay in float32 to remove one fault."""

    cause: Cause
    statements: frozenset[ast.stmt] = frozenset()
    """The user's own statements, in any function."""

    ends: frozenset[ast.stmt] = frozenset()
    """The statements after which the value may be half again."""

    layers: tuple[Layer, ...] = ()
    """The layers that round the value inside a library's code."""

    calls: frozenset[tuple[str, ast.stmt]] = frozenset()
    """The name of each such layer, with the user's statement that called it."""

    has_matmul: bool = False

    @property
    def parts(self) -> frozenset[Hashable]:
        return frozenset([*self.statements, *map(_kind_of_layer, self.layers)])

    def __or__(self, other: "Slice") -> "Slice":
        layers = {_kind_of_layer(layer): layer for layer in (*other.layers, *self.layers)}
        inner = (self.statements - self.ends) | (other.statements - other.ends)
        statements = self.statements | other.statements
        calls, has_matmul = self.calls | other.calls, self.has_matmul or other.has_matmul
        ends, kept = statements - inner, tuple(layers.values())
        return Slice(self.cause, statements, ends, kept, calls, has_matmul)


def _kind_of_layer(layer: Layer) -> Hashable:
    """A key that is equal for this layer in every block of a model, since one fix serves all."""
    return layer.constructed_at, layer.kind, re.sub(r"\d+", "", layer.name.rpartition(".")[2])


def _operations(amplification: Amplification) -> list[Operation]:
    amplifier = amplification.operation
    if amplification.overflows:
        return [amplifier]
    # A gradient has the dtype of its forward value, so the later layers need no edit.
    forward = [operation for operation in amplification.roundings if not operation.is_backward]
    return [*forward, amplifier] if amplifier.dtype in HALF or not forward else forward


def slice_of(code: Code, run: Run, cause: Cause, executed: Sources) -> Slice:
    assert cause.amplification
    operations = _operations(cause.amplification)
    layers = {name: layer for name in (o.layer for o in operations) if (layer := run.layer(name))}
    opaque = [layers[o.layer] for o in operations if o.in_library and o.layer in layers]
    if any(layer.is_keras for layer in layers.values()):
        # A Keras layer casts its inputs and its variables itself, before any statement of its own.
        is_whole = bool(opaque) or len(layers) > 1 or cause.symptom == "state"
        opaque = list(layers.values()) if is_whole else []
        own = [o for o in operations if not (is_whole and o.layer)]
    else:
        # A torch layer with no weights computes in the dtype that it is given.
        first = operations[0].layer if operations[0].in_library else None
        opaque = [layer for layer in opaque if layer.has_weights or layer.name == first]
        own = [o for o in operations if not o.in_library]
    found = [code.statement_at(operation.site, executed) for operation in own]
    statements = frozenset(statement for statement in found if isinstance(statement, Simple))
    amplifier = cause.amplification.operation
    last = code.statement_at(amplifier.site, executed) if amplifier.name != "cast" else None
    ends = statements & {last}
    has_matmul = any(is_matmul(operation.name) for operation in own)
    running = ((o.layer, code.statement_at(o.site, executed)) for o in operations if o.in_library)
    calls = frozenset((name, statement) for name, statement in running if name and statement)
    return Slice(cause) | Slice(cause, statements, ends, tuple(opaque), calls, has_matmul)


def merged(slices: Iterable[Slice]) -> list[Slice]:
    """Join the slices that share a statement or a layer, so that they get one fix."""
    found: list[Slice] = []
    for new in slices:
        for old in [old for old in found if old.parts & new.parts]:
            found.remove(old)
            new = old | new
        found.append(new)
    return found
