"""Casts and float32 blocks as `Change`s, which compose."""

import ast
from collections.abc import Iterable, Sequence
from dataclasses import replace

from ampfix.analysis.frameworks.torch.autocast import autocast_at
from ampfix.analysis.syntax.nodes import (
    call_of,
    is_simple,
    module_of,
    parent,
    scope_of,
    start_of,
    statement_of,
    text,
)
from ampfix.codemods.enable_amp.devices import devices_at
from ampfix.edits import expressions
from ampfix.edits.casts import caster
from ampfix.edits.expressions import splice, wrap
from ampfix.edits.fences import disabling_managers
from ampfix.edits.spelling import quoted, spell
from ampfix.edits.statements import enclose, indentation, insert_before
from ampfix.errors import EditError
from ampfix.repair.run_fixes import Change, edited, wrapped
from ampfix.sources.source import Edit
from ampfix.verify.operations import Operand, Seen

NOTE = "# float32:"
_WIDTH = 88


def rebound(variable: ast.expr, library: str, dtype: str = "") -> Change:
    """Cast a variable itself, on a line before the statement that reads it."""
    writer = caster(variable, library)
    line = f"{text(variable)} = {writer.text(text(variable), dtype)}"
    return edited(insert_before(statement_of(variable), [line]), writer.imports)


def cast(node: ast.expr, library: str, dtype: str = "") -> Change:
    """Cast an array to `dtype`, which is code, or else to float32."""
    above = parent(node)
    if isinstance(above, ast.AugAssign) and above.target is node:
        return rebound(node, library, dtype)
    writer = caster(node, library)
    return wrapped(node, writer.wrap_operand(node, dtype), writer.imports)


def widened(node: ast.expr, operand: Operand, seen: Seen, rebinds: bool = False) -> Change:
    """Cast an operand to float32, unless other runs of its operation were given float64."""
    dtype, imports = "", Change()
    if operand.dtype != "float64" and replace(operand, dtype="float64") in seen.operands:
        if operand.library != "torch" or not (shown_by := variable(node)):
            raise EditError("a cast would narrow the float64 that also comes here")
        torch = spell(node, "torch")
        dtype = f"{torch.text}.promote_types({text(shown_by)}.dtype, {torch.text}.float32)"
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
    """`x` for `x`, `x[:, 0]`, `x.T` and `-x`: what shows an array's dtype or device at no cost."""
    if isinstance(node, ast.Attribute) and node.attr in ("T", "mT"):
        node = node.value
    while isinstance(node, ast.Subscript | ast.UnaryOp) and not is_simple(node):
        node = node.value if isinstance(node, ast.Subscript) else node.operand
    if isinstance(node, ast.Name | ast.Attribute | ast.Subscript) and not call_of(node):
        return node if is_simple(node) else None
    return None


def comment(statement: ast.stmt, why: str) -> str:
    """One line, whatever the user's names in `why` hold."""
    words = " ".join(f"{NOTE} {why}".split())
    room = max(_WIDTH - len(indentation(statement)), 60)
    return words if len(words) <= room else f"{words[: room - 3]}..."


def commented(node: ast.AST, why: str) -> Change:
    """Directly above an item that has a line of its own, or else above its statement."""
    code, statement = module_of(node).source.code, statement_of(node)
    # The body of `if training: y = f(x)` begins no line, and its comment goes above the `if`.
    outer = [above for above in [parent(statement)] if isinstance(above, ast.stmt)]
    for start in map(start_of, (node, statement, *outer)):
        at = code.rfind(b"\n", 0, start) + 1
        if not (code[at:start].strip() or code.endswith(b"\\\n", 0, at)):
            line = f"{code[at:start].decode()}{comment(statement, why)}\n"
            return edited([splice(node, at, at, line)])
    return Change()


def _managers(
    at: ast.AST, tensors: Iterable[ast.AST | None], device: str
) -> tuple[list[str], tuple[Edit, ...]]:
    variables = filter(None, map(variable, tensors))
    shown_by = next((node for node in variables if scope_of(node) is scope_of(at)), None)
    if shown_by:
        return disabling_managers(at, autocast_at(at), text(shown_by), device)
    return disabling_managers(at, autocast_at(at), "", device, _own_device(at))


def _own_device(at: ast.AST) -> str:
    """The type of the device that a variable of the program's holds, if one is in scope."""
    found = next((d for d in devices_at([at], statement_of(at)) if d.subject), None)
    torch = spell(at, "torch")
    if found is None or found.subject is None or torch.edits:
        return ""
    return found.form.format(text(found.subject), torch=torch.text)


def fenced_call(call: ast.Call, tensors: Iterable[ast.AST | None], device: str) -> Change:
    """Switch autocast off for one call, and not for its arguments."""
    managers, imports = _managers(call, tensors, device)
    opener = "".join(f"{manager}(" for manager in managers)
    return wrapped(call.func, wrap(call.func, opener, ")" * len(managers)), imports)


def fenced(
    statements: Sequence[ast.stmt], tensors: Iterable[ast.AST | None], device: str, why: str = ""
) -> Change:
    """Switch autocast off for neighbouring statements, on the device of the first of `tensors`."""
    return _enclosed(statements, *_managers(statements[0], tensors, device), why)


def fenced_on_cpus(statement: ast.stmt, why: str) -> Change:
    """Other devices stay in half."""
    autocast = spell(statement, "torch.autocast")
    manager = f"{autocast.text}({quoted(statement, 'cpu')}, enabled=False)"
    return _enclosed([statement], [manager], autocast.edits, why)


def _enclosed(
    statements: Sequence[ast.stmt], managers: list[str], imports: tuple[Edit, ...], why: str
) -> Change:
    first = statements[0]
    header = f"with {', '.join(managers)}:"
    if why:
        header = f"{comment(first, why)}\n{indentation(first)}{header}"
    return edited(imports, enclose(statements, header))
