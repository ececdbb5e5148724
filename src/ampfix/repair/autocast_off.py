"""Switches autocast off for a call or a block, as `Change`s."""

import ast
from collections.abc import Iterable, Sequence

from ampfix.analysis.frameworks.torch.autocast import autocast_at
from ampfix.analysis.syntax.nodes import scope_of, statement_of, text
from ampfix.codemods.enable_amp.devices import devices_at
from ampfix.edits.autocast_blocks import disabling_managers
from ampfix.edits.expressions import wrap
from ampfix.edits.spelling import quoted, spell
from ampfix.edits.statements import enclose, indentation
from ampfix.repair.casts import variable
from ampfix.repair.comments import comment
from ampfix.repair.run_fixes import Change, edited, wrapped
from ampfix.sources.source import Edit


def _managers(
    at: ast.AST, tensors: Iterable[ast.AST | None], device: str
) -> tuple[list[str], tuple[Edit, ...]]:
    variables = filter(None, map(variable, tensors))
    witness = next((node for node in variables if scope_of(node) is scope_of(at)), None)
    if witness:
        return disabling_managers(at, autocast_at(at), text(witness), device)
    return disabling_managers(at, autocast_at(at), "", device, _own_device(at))


def _own_device(at: ast.AST) -> str:
    """Code for the device type from one of the program's variables, if one is in scope."""
    found = next((d for d in devices_at([at], statement_of(at)) if d.subject), None)
    torch = spell(at, "torch")
    if found is None or found.subject is None or torch.edits:
        return ""
    return found.form.format(text(found.subject), torch=torch.text)


def for_call(call: ast.Call, tensors: Iterable[ast.AST | None], device: str) -> Change:
    """Switch autocast off for one call, but not for its arguments."""
    managers, imports = _managers(call, tensors, device)
    opener = "".join(f"{manager}(" for manager in managers)
    return wrapped(call.func, wrap(call.func, opener, ")" * len(managers)), imports)


def for_statements(
    statements: Sequence[ast.stmt], tensors: Iterable[ast.AST | None], device: str, why: str = ""
) -> Change:
    """Switch autocast off for consecutive statements, on the device of the first tensor."""
    return _enclosed(statements, *_managers(statements[0], tensors, device), why)


def for_cpus(statement: ast.stmt, why: str) -> Change:
    """Switch autocast off on the CPU only. Other devices stay in half."""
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
