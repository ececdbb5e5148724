"""Running the binary cross-entropy losses of a statement in float32, with autocast off."""

import ast

from ampfix.analysis.frameworks.torch.regions import Region
from ampfix.analysis.frameworks.torch.widths import kinds, widths
from ampfix.analysis.library.autocast import BY_DEVICE, OF_ONE_DEVICE
from ampfix.analysis.syntax.control_flow import in_order
from ampfix.analysis.syntax.nodes import (
    argument,
    contains,
    end_of,
    function_of,
    is_simple,
    module_of,
    start_of,
    statement_of,
    text,
)
from ampfix.analysis.tensors.torch.operations import operation
from ampfix.analysis.values.origins import api
from ampfix.codemods.torch.bce_autocast import bce
from ampfix.edits.expressions import append, replace
from ampfix.edits.spelling import fresh_name, spell
from ampfix.edits.statements import enclose, indent_step, insert_before
from ampfix.edits.temporaries import Simple, always_runs, assignment, can_lift
from ampfix.errors import EditError
from ampfix.sources.source import Edit


def _is_float32(node: ast.expr) -> bool:
    op = operation(node)
    return bool(op and op.name == "float") or kinds(widths(node)) == {"float32"}


def widen(node: ast.expr) -> list[Edit]:
    return [] if _is_float32(node) else append(node, ".float()")


def _edited_text(node: ast.AST, changes: list[Edit]) -> str:
    code, at, parts = module_of(node).source.code, start_of(node), []
    for edit in sorted(changes, key=lambda edit: (edit.start, edit.end)):
        parts += [code[at : edit.start].decode(), edit.text]
        at = edit.end
    return "".join([*parts, code[at : end_of(node)].decode()])


def _header(call: ast.Call, region: Region, tensor: str) -> tuple[str, tuple[Edit, ...]]:
    """The line that switches `region` off, spelled like the one that switches it on."""
    is_near = contains(region.node, call) and contains(region.node, region.call)
    if is_near and api(region.call) in OF_ONE_DEVICE:
        return f"with {text(region.call.func)}(enabled=False):", ()
    if region.api in OF_ONE_DEVICE:
        old = spell(call, region.api)
        return f"with {old.text}(enabled=False):", old.edits
    device = argument(region.call, 0, "device_type")
    is_own = is_near and api(region.call) in BY_DEVICE
    if is_own and device and is_simple(device):
        return f"with {text(region.call.func)}({text(device)}, enabled=False):", ()
    if not tensor:
        raise EditError("no variable shows the device")
    autocast = spell(call, "torch.autocast")
    return f"with {autocast.text}({tensor}.device.type, enabled=False):", autocast.edits


def _variable_in(node: ast.expr) -> str:
    while not is_simple(node):
        op = operation(node)
        inner = op.argument(0) if op else getattr(node, "value", None)
        if not isinstance(inner, ast.expr):
            return ""
        node = inner
    return text(node)


def fence_losses(call: ast.Call, region: Region) -> list[Edit]:
    """The same edits for every loss of one statement; none if they cannot be made."""
    statement = statement_of(call)
    if not isinstance(statement, Simple) or function_of(call) is not function_of(statement):
        return []
    if "float64" in kinds(widths(argument(call, 0, "input"))):
        return []
    found = (node for node in ast.walk(statement) if isinstance(node, ast.Call))
    try:
        return _fenced(statement, in_order(filter(bce.is_bce, found)), region)
    except EditError:
        return []


def _fenced(statement: ast.stmt, losses: list[ast.Call], region: Region) -> list[Edit]:
    computed = [given for loss in losses for given in bce.computed_arguments(loss)]
    moved = [node for given in computed for node in ast.walk(given)]
    harmless = [*losses, *moved, *filter(bce.is_plain, ast.walk(statement))]
    if not all(can_lift(given, harmless) for given in computed) or set(losses) & set(moved):
        raise EditError("a model would run out of turn")
    names = {
        given: fresh_name(statement, f"bce_input{number if number > 1 else ''}")
        for number, given in enumerate(computed, 1)
    }
    lines = [assignment(name, text(given)) for given, name in names.items()]
    changes: dict[ast.Call, list[Edit]] = {}
    tensor = ""
    for loss in losses:
        if (pair := bce.tensors(loss)) is None:
            raise EditError("the arguments cannot be seen")
        changes[loss] = [edit for given in pair if given not in names for edit in widen(given)]
        for given in bce.computed_arguments(loss):
            cast = ".float()" if given in pair and not _is_float32(given) else ""
            changes[loss] += replace(given, names[given] + cast)
        if always_runs(loss):
            tensor = tensor or names.get(pair[0]) or _variable_in(pair[0]) or _variable_in(pair[1])
    header, imports = _header(losses[0], region, tensor)
    before = insert_before(statement, lines) if lines else []
    if all(node in harmless for node in ast.walk(statement)):
        inside = (edit for loss in losses for edit in changes[loss])
        block = (
            edit
            for edit in enclose([statement], header)
            if not any(start_of(given) < edit.start < end_of(given) for given in computed)
        )
        return [*imports, *before, *block, *inside]
    # The rest of the statement stays under autocast.
    if not all(map(always_runs, losses)):
        raise EditError("the loss does not always run")
    lines.append(header)
    replaced: list[Edit] = []
    for number, loss in enumerate(losses, 1):
        name = fresh_name(statement, f"bce_term{number if number > 1 else ''}")
        lines.append(indent_step(statement) + assignment(name, _edited_text(loss, changes[loss])))
        replaced += replace(loss, name)
    return [*imports, *insert_before(statement, lines), *replaced]
