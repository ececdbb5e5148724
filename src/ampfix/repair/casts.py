"""Writes the casts of a repair as `Change`s."""

import ast
from dataclasses import replace

from ampfix.analysis.syntax.nodes import call_of, is_simple, parent, statement_of, text
from ampfix.edits import expressions
from ampfix.edits.casts import caster
from ampfix.edits.expressions import wrap
from ampfix.edits.spelling import spell
from ampfix.edits.statements import insert_before
from ampfix.errors import EditError
from ampfix.repair.run_fixes import Change, edited, wrapped
from ampfix.verify.operations import Operand, OpTrace


def rebound(variable: ast.expr, library: str, dtype: str = "") -> Change:
    """Cast a variable by assigning it anew, on a line before the statement that reads it."""
    writer = caster(variable, library)
    line = f"{text(variable)} = {writer.text(text(variable), dtype)}"
    return edited(insert_before(statement_of(variable), [line]), writer.imports)


def cast(node: ast.expr, library: str, dtype: str = "") -> Change:
    """Cast an array to `dtype`, which is source code, or else to float32."""
    above = parent(node)
    if isinstance(above, ast.AugAssign) and above.target is node:
        return rebound(node, library, dtype)
    writer = caster(node, library)
    return wrapped(node, writer.wrap_operand(node, dtype), writer.imports)


def upcast(node: ast.expr, operand: Operand, trace: OpTrace, rebinds: bool = False) -> Change:
    """Cast an operand to float32, or to at least float32 if other calls pass float64."""
    dtype, imports = "", Change()
    if operand.dtype != "float64" and replace(operand, dtype="float64") in trace.operands:
        if operand.library != "torch" or not (witness := variable(node)):
            raise EditError("a cast would narrow the float64 that also comes here")
        torch = spell(node, "torch")
        dtype = f"{torch.text}.promote_types({text(witness)}.dtype, {torch.text}.float32)"
        imports = edited(torch.edits)
    return (rebound if rebinds else cast)(node, operand.library, dtype) + imports


def cast_each(node: ast.expr, library: str) -> Change:
    """Cast every array of a list to float32."""
    writer = caster(node, library)
    opener = f"[{writer.text('item')} for item in ("
    if is_simple(node):
        return edited(expressions.replace(node, f"{opener[:-1]}{text(node)}]"), writer.imports)
    return wrapped(node, wrap(node, opener, ")]"), writer.imports)


def variable(node: ast.AST | None) -> ast.expr | None:
    """`x` for `x`, `x[:, 0]`, `x.T` and `-x`: a cheap expression with that dtype and device."""
    if isinstance(node, ast.Attribute) and node.attr in ("T", "mT"):
        node = node.value
    while isinstance(node, ast.Subscript | ast.UnaryOp) and not is_simple(node):
        node = node.value if isinstance(node, ast.Subscript) else node.operand
    if isinstance(node, ast.Name | ast.Attribute | ast.Subscript) and not call_of(node):
        return node if is_simple(node) else None
    return None
