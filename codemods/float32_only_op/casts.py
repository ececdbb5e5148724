"""The casts that give an operation with no half kernel float32, where a cast is enough."""

import ast

from ampfix import edits
from ampfix.analysis.frameworks.half import policy_dtypes, why_half
from ampfix.analysis.frameworks.keras.dtype_handling import policy_layer_self
from ampfix.analysis.frameworks.keras.policy import may_get_float64
from ampfix.analysis.frameworks.keras.precision import precision
from ampfix.analysis.frameworks.libraries import is_exported
from ampfix.analysis.frameworks.torch.float64 import float64_program, float64_test, half_program
from ampfix.analysis.frameworks.torch.widths import categories, operand_widths
from ampfix.analysis.library.ops import OPERANDS
from ampfix.analysis.syntax.nodes import Def, ancestors, is_simple, text
from ampfix.analysis.tensors.keras import operations as keras_operations
from ampfix.analysis.tensors.operations import Operation
from ampfix.analysis.tensors.torch.operations import operation
from ampfix.edits.casts import TORCH, wide_dtype
from ampfix.edits.spelling import Spelling
from ampfix.rule import Fix
from ampfix.sources.source import Edit


def upcast_fix(call: ast.Call) -> Fix | None:
    """None if some operand may need another dtype; unsafe if no layer is seen to make one half."""
    if op := keras_operations.operation(call):
        casts, has_witness = _for_keras(op), True
    elif op := operation(call):
        facts = (f for found in operand_widths(*op.given(*OPERANDS)) for f in found if f.witness)
        casts, has_witness = _for_torch(op), why_half(facts) is not None
    return Fix.of(casts, safe=has_witness) if op and casts else None


def _is_public(node: ast.AST) -> bool:
    """A package's users may run its code in float64."""
    definitions = [above for above in ancestors(node) if isinstance(above, Def | ast.ClassDef)]
    return bool(definitions) and is_exported(definitions[-1])


def _for_keras(op: Operation) -> list[Edit]:
    call, given = op.call, op.tensors(*OPERANDS)
    tensors = (node for node in given if not precision(node, None).is_container)
    halves = [node for node in tensors if why_half(policy_dtypes(node), certain=True)]
    others = (precision(node, None) for node in given if node not in halves)
    if not all(other.is_number or (other.is_tensor and not other.half) for other in others):
        return []
    this, may_be_float64 = policy_layer_self(call), may_get_float64(call) or _is_public(call)
    dtype = Spelling(f"{this.arg}.dtype" if this and may_be_float64 else "")
    if may_be_float64 and not this:
        if not (halves and is_simple(halves[0])):
            return []
        dtype = wide_dtype(call, text(halves[0]))
    casts = (edit for node in halves for edit in edits.caster(call).around(node, dtype.text))
    return [*casts, *dtype.edits]


def _for_torch(op: Operation) -> list[Edit]:
    call = op.call
    if op.name.endswith("_") or op.argument(None, "out") or half_program(call):
        return []
    may_be_float64 = _is_public(call) or float64_program(call) or float64_test(call)
    given, found = op.given(*OPERANDS), []
    for node, facts in zip(given, operand_widths(*given), strict=True):
        if categories(facts) <= {"float32", "number"}:
            continue
        half = why_half(facts)
        if (
            half
            and half.witness
            and not may_be_float64
            and categories(facts) <= {"half", "float32"}
        ):
            found += TORCH.wrap_operand(node) if node is op.receiver else TORCH.wrap(node)
        elif (like := _dtype_holder(node)) and not categories(facts) & {"other", "number"}:
            found += _at_least_float32(node, like)
        else:
            return []
    return found


def _dtype_holder(tensor: ast.expr) -> ast.expr | None:
    """The variable that `tensor` is, or that it is a view or a selection of."""
    while (op := operation(tensor)) and op.receiver and op.has("selects") and not op.has("pair"):
        tensor = op.receiver
    if isinstance(tensor, ast.Subscript) and isinstance(tensor.slice, ast.Tuple):
        return _dtype_holder(tensor.value)
    return tensor if is_simple(tensor) else None


def _at_least_float32(tensor: ast.expr, like: ast.expr) -> list[Edit]:
    """Float64 and complex values stay as they are."""
    promote, float32 = (edits.spell(tensor, f"torch.{n}") for n in ("promote_types", "float32"))
    dtype = f"{promote.text}({text(like)}.dtype, {float32.text})"
    return [*TORCH.around(tensor, dtype), *promote.edits, *float32.edits]
