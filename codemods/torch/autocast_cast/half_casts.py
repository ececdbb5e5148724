"""Casts to half that autocast would make by itself."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass

from ampfix.analysis.frameworks.torch.autocast import autocast_at, autocast_files
from ampfix.analysis.frameworks.torch.float64 import half_program
from ampfix.analysis.frameworks.torch.regions import Region
from ampfix.analysis.frameworks.torch.widths import categories, dtype_source, widths
from ampfix.analysis.library.torch import METADATA
from ampfix.analysis.project import Project
from ampfix.analysis.syntax.definitions import definitions, reads
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import enclosing, parent, passed_to, statement_of, text
from ampfix.analysis.tensors.dtypes import cast_to
from ampfix.analysis.tensors.facts import HALVES
from ampfix.analysis.tensors.operations import Operation
from ampfix.analysis.tensors.torch.operations import layer_record, operation, sequence
from ampfix.analysis.values import calls
from ampfix.analysis.values.abstract import AllocationSite, Value
from ampfix.analysis.values.flow import Flow, Use
from ampfix.analysis.values.origins import origin

_FUNCTIONS = re.compile(r"nn\.functional\.(linear|conv(_transpose)?\dd)")


@dataclass(frozen=True, slots=True)
class HalfCast:
    call: ast.Call
    tensor: ast.expr
    dtype: ast.expr | None
    """The argument to drop, if the call also moves the tensor."""
    source: ast.AST
    layer: ast.Call
    region: Region

    @property
    def rebinding(self) -> ast.stmt | None:
        """The statement, if it is no more than `x = x.half()`."""
        match parent(self.call):
            case ast.Assign(targets=[target]) as statement if text(target) == text(self.tensor):
                return statement
        return None


def files_with_half_casts(project: Project) -> list[str]:
    return autocast_files(project, "half", "float16", "bfloat16")


def _casts(module: Module) -> Iterator[Operation]:
    for call in calls.method_calls(module, "half", "bfloat16", "to", "type"):
        assert isinstance(call.func, ast.Attribute)
        op = Operation(call.func.attr, call, call.func.value)
        if re.search(r"half|float16", text(call)[len(text(call.func.value)) :]):
            named = None if dtype_source(op) else cast_to(op, None)
            if named and set(named) <= HALVES:
                yield op


def _casts_its_input(layer: Value) -> bool:
    if isinstance(layer, AllocationSite) and layer.api == "torch.nn.Sequential":
        first = next(iter(sequence(layer)), [])
        return bool(first) and all(map(_casts_its_input, first))
    record = layer_record(layer)
    return bool(record and record.autocast.get("cuda") == "half" and not record.having("match"))


def _layer_taking(use: Use) -> ast.Call | None:
    passed = passed_to(use.node)
    if use.path or passed is None or passed[1] not in (0, "input"):
        return None
    op, layers = operation(passed[0], use.frame), origin(passed[0].func, use.frame)
    if (op and _FUNCTIONS.fullmatch(op.name)) or (layers and all(map(_casts_its_input, layers))):
        return passed[0]
    return None


def _is_conditional(call: ast.Call) -> bool:
    """Whether the cast is one of several alternatives, as in `if fp16: x = x.half()`."""
    if any(isinstance(above, ast.IfExp) for above in enclosing(call)):
        return True
    targets = getattr(statement_of(call), "targets", [])
    names = (target for target in targets if isinstance(target, ast.Name))
    return any(len(definitions(read)) > 1 for name in names for read in reads(name))


def needless_casts(module: Module) -> Iterator[HalfCast]:
    for op in _casts(module):
        assert op.receiver
        if _is_conditional(op.call):
            continue
        walk = Flow([op.call])
        ends = [use for use in walk if getattr(parent(use.node), "attr", "") not in METADATA]
        layers = [_layer_taking(use) for use in ends]
        found = [
            layer and autocast_at(layer, u.frame) for layer, u in zip(layers, ends, strict=True)
        ]
        if not found or not all(found) or walk.escapes:
            continue
        before = widths(op.receiver)
        # With half weights, the cast is what lets the program run when autocast is off.
        if categories(before) != {"float32"} or half_program(op.call):
            continue
        assert layers[0] and found[0]
        moves = len(op.call.args) + len(op.call.keywords) > 1
        dtype = (op.argument(2, "dtype") or op.argument(1)) if moves else None
        yield HalfCast(
            op.call, op.receiver, dtype, before[0].witness or op.receiver, layers[0], found[0]
        )
