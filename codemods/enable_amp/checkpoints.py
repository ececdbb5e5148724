"""Saving and restoring a scaler wherever its optimizer is saved and restored."""

import ast
from collections.abc import Iterator

from ampfix.analysis.syntax.control_flow import loops_round
from ampfix.analysis.syntax.nodes import (
    argument,
    class_of,
    function_of,
    is_simple,
    last_name,
    module_of,
    parent,
    passed_to,
    statement_of,
    text,
)
from ampfix.analysis.values import classes
from ampfix.analysis.values.abstract import AllocationSite, Instance
from ampfix.analysis.values.calls import library_calls, method_calls, receiver, statement_call
from ampfix.analysis.values.flow import uses
from ampfix.analysis.values.origins import api, is_none, origin
from ampfix.codemods.enable_amp.entry_points import modules_with
from ampfix.edits.arguments import insert_item_before, set_keyword
from ampfix.edits.spelling import quoted
from ampfix.edits.statements import indent_step, insert_after
from ampfix.sources.source import Edit


def _constructors(node: ast.expr) -> set[ast.AST | None]:
    values = (value for value in origin(node) if not is_none(value))
    return {
        v.call if isinstance(v, Instance) else v.node
        for v in values
        if isinstance(v, AllocationSite | Instance)
    }


def same_object(first: ast.AST, second: ast.AST) -> bool:
    """Whether two nodes are in methods of one class, or of a class and its base."""
    own, other = class_of(function_of(first)), class_of(function_of(second))
    return bool(own and other and (other in classes.lineage(own) or own in classes.lineage(other)))


def _is_same_optimizer(optimizer: ast.expr, other: ast.expr) -> bool:
    if text(optimizer).startswith("self.") and text(other).startswith("self."):
        return text(optimizer) == text(other) and same_object(optimizer, other)
    if (own := _constructors(optimizer)) and (others := _constructors(other)):
        return bool(own & others)
    return module_of(optimizer) is module_of(other) and text(optimizer) == text(other)


def _restored_from(call: ast.Call) -> tuple[ast.expr, ast.stmt] | None:
    """The dictionary that an optimizer is restored from, and the statement that does it."""
    loop = next(iter(loops_round(call)), None)
    places: list[tuple[ast.AST | None, ast.stmt]] = [(argument(call, 0), statement_of(call))]
    name = last_name(receiver(call))
    if isinstance(loop, ast.For) and name in map(last_name, ast.walk(loop.target)):
        places = [(node, loop) for node in ast.walk(loop.iter)]
    for given, statement in places if statement_call(call) else ():
        match given:
            case ast.Subscript(entries, ast.Constant(value=str())) if is_simple(entries):
                return entries, statement
    return None


def state_edits(call: ast.Call, scaler: str) -> list[Edit]:
    """The edits that save or restore the scaler too, if the optimizer's state is in a dict."""
    name = scaler.rpartition(".")[2]
    key, state = quoted(call, name), f"{scaler}.state_dict()"
    if last_name(call.func) == "load_state_dict":
        if not (source := _restored_from(call)):
            return []
        # An older checkpoint has no scaler, and one that was switched off saves an empty state.
        entries, statement = text(source[0]), source[1]
        load = f"{indent_step(statement)}{scaler}.load_state_dict({entries}[{key}])"
        return insert_after(statement, [f"if {entries}.get({key}):", load])
    value = above if isinstance(above := parent(call), ast.ListComp | ast.DictComp) else call
    match parent(value):
        case ast.Assign(targets=[ast.Subscript(value=checkpoint)]):
            return insert_after(statement_of(call), [f"{text(checkpoint)}[{key}] = {state}"])
        case ast.Dict(keys=keys, values=values):
            return insert_item_before(keys[values.index(value)] or value, f"{key}: {state}")
    passed = passed_to(value)
    return (
        set_keyword(passed[0], name, state) if passed and api(passed[0]) == "builtins.dict" else []
    )


def can_add_key(saved: list[ast.Call]) -> bool:
    """False if the code that restores the optimizer may iterate over every checkpoint key."""
    if not saved or any(map(_restored_from, saved)):
        return True
    modules = modules_with(module_of(saved[0]).project, "load")
    loads = (call for module in modules for call, _ in library_calls(module, "torch.load"))
    return not any(_iterates_over(use.node) for call in loads for use in uses(call) if not use.path)


def _iterates_over(entries: ast.AST) -> bool:
    match parent(entries):
        case ast.Attribute(attr="items" | "values" | "keys") | ast.keyword(arg=None):
            return True
        case ast.For(iter=iterated) | ast.comprehension(iter=iterated):
            return iterated is entries
    return False


def state_dict_calls(optimizer: ast.expr) -> Iterator[ast.Call]:
    """The `state_dict()` and `load_state_dict()` calls on an optimizer."""
    for module in modules_with(module_of(optimizer).project, "state_dict", "load_state_dict"):
        for call in method_calls(module, "state_dict", "load_state_dict"):
            if (owner := receiver(call)) and _is_same_optimizer(optimizer, owner):
                yield call
