"""Running the binary cross-entropy losses of a statement in float32, with autocast off."""

import ast

from ampfix.analysis.frameworks.torch.float64 import float64_test
from ampfix.analysis.frameworks.torch.regions import Region
from ampfix.analysis.frameworks.torch.widths import categories, widths
from ampfix.analysis.syntax.control_flow import in_order
from ampfix.analysis.syntax.nodes import argument, end_of, function_of, start_of, statement_of, text
from ampfix.analysis.tensors.torch.operations import operation
from ampfix.codemods.torch.bce_autocast import bce
from ampfix.edits.autocast_blocks import autocast_off, edited_text, variable_in
from ampfix.edits.casts import TORCH
from ampfix.edits.expressions import replace
from ampfix.edits.spelling import fresh_name
from ampfix.edits.statements import enclose, indent_step, insert_before
from ampfix.edits.temporaries import Simple, always_runs, assignment, can_extract
from ampfix.errors import EditError
from ampfix.sources.source import Edit


def _is_float32(node: ast.expr) -> bool:
    op = operation(node)
    return bool(op and op.name == "float") or categories(widths(node)) == {"float32"}


def upcast(node: ast.expr) -> list[Edit]:
    return [] if _is_float32(node) else TORCH.around(node)


def losses_in_float32(call: ast.Call, region: Region) -> list[Edit]:
    """The same edits for every loss of one statement; none if they cannot be made."""
    statement = statement_of(call)
    if not isinstance(statement, Simple) or function_of(call) is not function_of(statement):
        return []
    if "float64" in categories(widths(argument(call, 0, "input"))) or float64_test(call):
        return []
    found = (node for node in ast.walk(statement) if isinstance(node, ast.Call))
    try:
        return _with_autocast_off(statement, in_order(filter(bce.is_bce, found)), region)
    except EditError:
        return []


def _with_autocast_off(statement: ast.stmt, losses: list[ast.Call], region: Region) -> list[Edit]:
    computed = [given for loss in losses for given in bce.computed_arguments(loss)]
    moved = [node for given in computed for node in ast.walk(given)]
    harmless = [*losses, *moved, *filter(bce.ignores_autocast, ast.walk(statement))]
    if not all(can_extract(given, harmless) for given in computed) or set(losses) & set(moved):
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
        changes[loss] = [edit for given in pair if given not in names for edit in upcast(given)]
        for given in bce.computed_arguments(loss):
            name, is_cast = names[given], given in pair and not _is_float32(given)
            changes[loss] += replace(given, TORCH.text(name) if is_cast else name)
        if always_runs(loss):
            tensor = tensor or names.get(pair[0]) or variable_in(pair[0]) or variable_in(pair[1])
    header, imports = autocast_off(losses[0], region, tensor)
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
        lines.append(indent_step(statement) + assignment(name, edited_text(loss, changes[loss])))
        replaced += replace(loss, name)
    return [*imports, *insert_before(statement, lines), *replaced]
