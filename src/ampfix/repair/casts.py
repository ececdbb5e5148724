"""Casts and float32 blocks, in the file's own spellings."""

import ast
from collections.abc import Iterable, Sequence
from dataclasses import replace

from ampfix.analysis.frameworks.torch.autocast import autocast_at
from ampfix.analysis.syntax.nodes import (
    call_of,
    function_of,
    is_simple,
    module_of,
    parent,
    scope_of,
    start_of,
    statement_of,
    text,
)
from ampfix.analysis.tensors.keras.operations import operations_home
from ampfix.analysis.values import classes
from ampfix.edits import expressions
from ampfix.edits.casts import caster
from ampfix.edits.expressions import append, splice, wrap
from ampfix.edits.fences import disabling_manager
from ampfix.edits.spelling import quoted, spell
from ampfix.edits.statements import enclose, indentation, insert_before
from ampfix.errors import EditError
from ampfix.repair.remedies import Change, edited, outer_span, wrapped
from ampfix.sources.source import Edit
from ampfix.verify.operations import Operand, Seen

NOTE = "# float32:"
_WIDTH = 88


def _cast_function(node: ast.AST, library: str) -> tuple[str, str, Change] | None:
    """The function that casts an array of `library` here, its name for float32, and its import."""
    home = operations_home(function_of(node) or statement_of(node))
    if library == "tensorflow" and home != "keras.ops":
        found = caster(node)
        return found.function, found.float32, edited(found.imports)
    # A layer that is written with `keras.ops` runs on any backend, and must go on doing so.
    is_portable = home == "keras.ops" or classes.is_keras_call(function_of(node))
    if library == "keras" or (is_portable and library != "numpy"):
        function = spell(node, "keras.ops.cast")
        return function.text, quoted(node, "float32"), edited(function.edits)
    return None


def _cast_text(node: ast.AST, library: str, dtype: str) -> tuple[str, str, Change]:
    """What goes before an array and after it, and the import that this needs."""
    if found := _cast_function(node, library):
        function, float32, imports = found
        return f"{function}(", f", {dtype or float32})", imports
    if library == "torch":
        return "", f".to({dtype})" if dtype else ".float()", Change()
    return "", f".astype({dtype or quoted(node, 'float32')})", Change()


def rebound(variable: ast.expr, library: str, dtype: str = "") -> Change:
    """Cast a variable itself, on a line before the statement that reads it."""
    before, after, imports = _cast_text(variable, library, dtype)
    line = f"{text(variable)} = {before}{text(variable)}{after}"
    return edited(insert_before(statement_of(variable), [line])) + imports


def cast(node: ast.expr, library: str, dtype: str = "") -> Change:
    """Cast an array to `dtype`, which is code, or else to float32."""
    above = parent(node)
    if isinstance(above, ast.AugAssign) and above.target is node:
        return rebound(node, library, dtype)
    before, after, imports = _cast_text(node, library, dtype)
    start, end = outer_span(node)
    if start == start_of(node):
        return wrapped(node, wrap(node, before, after) if before else append(node, after)) + imports
    # The operand's own parentheses serve for the cast.
    if before:
        edits = [
            splice(node, start, start, before[:-1]),
            splice(node, end - 1, end - 1, after[:-1]),
        ]
    else:
        edits = [splice(node, end, end, after)]
    return wrapped(node, edits) + imports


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
    before, after, imports = _cast_text(node, library, "")
    opener = f"[{before}item{after} for item in ("
    if is_simple(node):
        return edited(expressions.replace(node, f"{opener[:-1]}{text(node)}]")) + imports
    return wrapped(node, wrap(node, opener, ")]")) + imports


def float32_name(at: ast.AST, library: str) -> tuple[str, Change]:
    if found := _cast_function(at, library):
        return found[1], found[2]
    if library == "torch":
        name = spell(at, "torch.float32")
        return name.text, edited(name.edits)
    return quoted(at, "float32"), Change()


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


def _manager(
    at: ast.AST, tensors: Iterable[ast.AST | None], device: str
) -> tuple[str, tuple[Edit, ...]]:
    variables = filter(None, map(variable, tensors))
    shown_by = next((node for node in variables if scope_of(node) is scope_of(at)), None)
    region = autocast_at(at) if shown_by else None
    return disabling_manager(at, region, text(shown_by) if shown_by else "", device)


def fenced_call(call: ast.Call, tensors: Iterable[ast.AST | None], device: str) -> Change:
    """Switch autocast off for one call, and not for its arguments."""
    manager, imports = _manager(call, tensors, device)
    return wrapped(call.func, wrap(call.func, f"{manager}(", ")"), imports)


def fenced(
    statements: Sequence[ast.stmt], tensors: Iterable[ast.AST | None], device: str, why: str = ""
) -> Change:
    """Switch autocast off for neighbouring statements, on the device of the first of `tensors`."""
    first = statements[0]
    manager, imports = _manager(first, tensors, device)
    header = f"with {manager}:"
    if why:
        header = f"{comment(first, why)}\n{indentation(first)}{header}"
    return edited(imports, enclose(statements, header))
