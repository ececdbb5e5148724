"""Chooses where a GradScaler is created: beside its optimizer if possible."""

import ast
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ampfix.analysis.frameworks.torch import steps
from ampfix.analysis.library.third_party import CLOSED_BASES, SLOTTED_DECORATORS
from ampfix.analysis.syntax.control_flow import in_order, loops_round, outermost_loop, precedes
from ampfix.analysis.syntax.definitions import definitions
from ampfix.analysis.syntax.nodes import (
    Callable,
    Loop,
    block_of,
    class_of,
    contains,
    enclosing,
    function_of,
    inner_scope,
    is_main_guard,
    last_name,
    literal,
    module_of,
    scope_of,
    statement_of,
    text,
    walk_running,
)
from ampfix.analysis.values import classes
from ampfix.analysis.values.abstract import Function
from ampfix.analysis.values.call_graph import calling_functions
from ampfix.analysis.values.calls import callers, function_escapes
from ampfix.analysis.values.origins import origin
from ampfix.analysis.values.signatures import argument_for
from ampfix.codemods.enable_amp.checkpoints import same_object
from ampfix.edits.parameters import can_take_more


@dataclass(frozen=True, slots=True)
class ScalerSite:
    """The scaler is created next to `statement`, as a variable or an attribute of `self`."""

    statement: ast.stmt
    after: bool = False
    on_self: bool = False
    consumer: ast.FunctionDef | None = None
    """The function that gets the scaler as a new parameter, beside the optimizer."""

    def is_in_scope_at(self, node: ast.AST) -> bool:
        function = function_of(self.statement)
        if self.consumer and contains(self.consumer, node):
            return True
        if function_of(node) is function and module_of(node) is module_of(self.statement):
            inside = contains(self.statement, node)
            return not self.after if inside else precedes(self.statement, node)
        if self.on_self:
            return same_object(self.statement, node) and _is_method(function_of(node))
        return contains(function or module_of(self.statement).tree, node)


def _is_method(function: Callable | None) -> bool:
    return function is not None and getattr(classes.self_of(function), "arg", "") == "self"


def _has_fixed_attributes(cls: ast.ClassDef | None) -> bool:
    """Whether instances reject attributes that the class does not declare."""
    for own in classes.lineage(cls) if cls else ():
        if classes.declared([own], "__slots__") or any(
            base.startswith(CLOSED_BASES) for base in classes.library_bases(own)
        ):
            return True
        for decorator in own.decorator_list:
            given = {k.arg: literal(k.value) for k in getattr(decorator, "keywords", ())}
            is_default = last_name(getattr(decorator, "func", decorator)) in SLOTTED_DECORATORS
            if given.get("slots", is_default) or given.get("frozen"):
                return True
    return False


def _bindings(optimizer: ast.expr) -> list[ast.AST]:
    if isinstance(optimizer, ast.Name):
        return definitions(optimizer)
    cls = class_of(function_of(optimizer))
    if not (cls and isinstance(optimizer, ast.Attribute) and last_name(optimizer.value) == "self"):
        return []
    nodes = (
        n for c in classes.lineage(cls) for n in module_of(c).attributes.get(optimizer.attr, ())
    )
    stores = (n for n in nodes if isinstance(n.ctx, ast.Store) and text(n) == text(optimizer))
    return [n for n in stores if same_object(n, optimizer)]


def _creating_statement(optimizer: ast.expr, calls: Sequence[ast.AST]) -> ast.stmt | None:
    """The statement that creates an optimizer, or the whole `if` around it. None if several."""
    found = set()
    for binding in _bindings(optimizer):
        if not isinstance(statement := statement_of(binding), ast.Assign | ast.AnnAssign):
            return None
        if literal(statement.value) is not None:
            outer = (above for above in enclosing(statement) if isinstance(above, ast.stmt))
            blocks = [
                s for s in outer if not (is_main_guard(s) or any(contains(s, m) for m in calls))
            ]
            found.add([statement, *blocks][-1])
    return found.pop() if len(found) == 1 else None


def _after_optimizers(
    optimizers: Sequence[ast.expr], calls: Sequence[ast.AST]
) -> ScalerSite | None:
    """The site right after the statements that create the optimizers."""
    found = [s for optimizer in optimizers if (s := _creating_statement(optimizer, calls))]
    if len(found) < len(optimizers) or len({scope_of(s) for s in found}) != 1:
        return None
    last, on_self = in_order(found)[-1], isinstance(optimizers[0], ast.Attribute)
    if isinstance(last, Loop) or isinstance(scope_of(last).node, ast.ClassDef):
        return None
    if on_self and _has_fixed_attributes(class_of(function_of(last))):
        return None
    # A new scaler skips its first steps, which may be all that a short-lived optimizer takes.
    function = function_of(last)
    if loops_round(last) or (function and _is_repeated(function)):
        return None
    return ScalerSite(last, after=True, on_self=on_self)


def _is_repeated(function: Callable) -> bool:
    """Whether a function may be called many times, such as once per epoch or batch."""
    return any(
        isinstance(outer, ast.Lambda)
        or any(
            isinstance(above, Loop | ast.ListComp)
            for frame in callers(outer)
            for above in enclosing(frame.call or outer)
        )
        for outer in calling_functions(function)
    )


def _calls_only(call: ast.Call, function: ast.FunctionDef) -> bool:
    callees = origin(call.func)
    return all(isinstance(callee, Function) and callee.node is function for callee in callees)


def _in_caller(optimizers: Sequence[ast.expr], calls: Sequence[ast.AST]) -> ScalerSite | None:
    """The place after the optimizers are created, if a caller passes them as arguments."""
    function = function_of(calls[0])
    if not isinstance(function, ast.FunctionDef) or class_of(function) or function.decorator_list:
        return None
    bindings = [binding for optimizer in optimizers for binding in _bindings(optimizer)]
    signature, project = function.args, module_of(function).project
    given = [parameter for parameter in signature.args if parameter in bindings]
    if not given or {*given} != {*bindings} or not can_take_more(function):
        return None
    if function_escapes(function) or not all(function_of(call) is function for call in calls):
        return None
    found = set()
    for frame in callers(function):
        call, arguments = frame.call, (argument_for(frame, parameter) for parameter in given)
        passed: list[ast.expr] = [node for node in arguments if isinstance(node, ast.Name)]
        if not call or len(passed) < len(given) or not _calls_only(call, function):
            return None
        site, path = _after_optimizers(passed, [call]), module_of(call).path
        is_editable = path in project.workspace.editable and not project.is_test(path)
        found.add(site if site and is_editable and site.is_in_scope_at(call) else None)
    site = found.pop() if len(found) == 1 else None
    return replace(site, consumer=function) if site else None


def _before_loop(first: ast.AST, calls: Sequence[ast.AST]) -> ScalerSite | None:
    function, loop = function_of(first), outermost_loop(first)
    if not loop or (function and _is_repeated(function)):
        return None
    runs_once = (
        not function
        or loops_round(first)[1:]
        or (callers(function) and not function_escapes(function))
    )
    later = block_of(loop)[block_of(loop).index(loop) :]
    covered = all(any(contains(statement, call) for statement in later) for call in calls)
    return ScalerSite(loop) if runs_once and covered else None


def _in_constructor(first: ast.AST) -> ScalerSite | None:
    cls = class_of(function_of(first))
    init = next((m for m in classes.methods(cls) if m.name == "__init__"), None) if cls else None
    if not (init and _is_method(init)) or steps.trains(init) or inner_scope(init).yields:
        return None
    if _has_fixed_attributes(cls):
        return None
    if _is_repeated(init) or any(isinstance(node, ast.Return) for node in walk_running(init)):
        return None
    return ScalerSite(init.body[-1], after=True, on_self=True)


def scaler_site(
    training: steps.Training, optimizers: Sequence[ast.expr], checkpoints: Sequence[ast.Call]
) -> ScalerSite:
    """A place that runs once, in scope for the training and, if possible, its checkpoints."""
    first, calls = training.backwards[0], (*training.backwards, *training.steps)
    module = module_of(first)
    near = [*calls, *(call for call in checkpoints if module_of(call) is module)]
    beside = _after_optimizers(optimizers, calls)
    if beside and all(map(beside.is_in_scope_at, calls if beside.on_self else near)):
        return beside
    if all(call in near for call in checkpoints) and (site := _before_loop(first, near)):
        return site
    caller = _in_caller(optimizers, calls)
    if caller and all(map(caller.is_in_scope_at, checkpoints)):
        return caller
    if not checkpoints and (site := _in_constructor(first)) and all(map(site.is_in_scope_at, near)):
        return site
    return ScalerSite(next(top for top in module.tree.body if any(contains(top, n) for n in near)))
