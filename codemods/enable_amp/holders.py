"""Where a GradScaler is made: beside its optimizer, or else where the whole training sees it."""

import ast
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ampfix.analysis.frameworks.torch import steps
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
from ampfix.analysis.values.calls import argument_for, callers, function_escapes
from ampfix.analysis.values.origins import origin
from ampfix.codemods.enable_amp.checkpoints import same_object
from ampfix.edits.parameters import can_take_more

_SLOTTED = ("define", "mutable", "frozen")
"""The decorators of attrs that make slots unless told not to."""


@dataclass(frozen=True, slots=True)
class Holder:
    """The scaler is made before or after `statement`, as a variable or an attribute of `self`."""

    statement: ast.stmt
    after: bool = False
    on_self: bool = False
    consumer: ast.FunctionDef | None = None
    """The function that is given the scaler along with the optimizer."""

    def shares_names_with(self, other: "Holder") -> bool:
        if self.on_self:
            return same_object(self.statement, other.statement)
        functions = {function_of(self.statement), function_of(other.statement)}
        is_joint = self.consumer is not None and self.consumer is other.consumer
        return len(functions) == 1 or None in functions or is_joint

    def is_seen_from(self, node: ast.AST) -> bool:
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
    """Whether an object may take no attribute but those that its class declares."""
    for own in classes.lineage(cls) if cls else ():
        if classes.declared([own], "__slots__") or any(
            base.startswith(("pydantic.", "msgspec.")) for base in classes.library_bases(own)
        ):
            return True
        for decorator in own.decorator_list:
            given = {k.arg: literal(k.value) for k in getattr(decorator, "keywords", ())}
            is_default = last_name(getattr(decorator, "func", decorator)) in _SLOTTED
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


def _maker(optimizer: ast.expr, members: Sequence[ast.AST]) -> ast.stmt | None:
    """The one statement, with all its branches, that makes an optimizer."""
    found = set()
    for binding in _bindings(optimizer):
        if not isinstance(statement := statement_of(binding), ast.Assign | ast.AnnAssign):
            return None
        if literal(statement.value) is not None:
            outer = (above for above in enclosing(statement) if isinstance(above, ast.stmt))
            apart = [
                s for s in outer if not (is_main_guard(s) or any(contains(s, m) for m in members))
            ]
            found.add([statement, *apart][-1])
    return found.pop() if len(found) == 1 else None


def _beside(optimizers: Sequence[ast.expr], members: Sequence[ast.AST]) -> Holder | None:
    makers = [maker for optimizer in optimizers if (maker := _maker(optimizer, members))]
    if len(makers) < len(optimizers) or len({scope_of(maker) for maker in makers}) != 1:
        return None
    last, on_self = in_order(makers)[-1], isinstance(optimizers[0], ast.Attribute)
    if isinstance(last, Loop) or isinstance(scope_of(last).node, ast.ClassDef):
        return None
    if on_self and _has_fixed_attributes(class_of(function_of(last))):
        return None
    # A new scaler skips its first steps, which may be all that a short-lived optimizer takes.
    function = function_of(last)
    if loops_round(last) or (function and _is_repeated(function)):
        return None
    return Holder(last, after=True, on_self=on_self)


def _is_repeated(function: Callable) -> bool:
    """Whether a function may be called over and over, as once per epoch or batch."""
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


def _in_caller(optimizers: Sequence[ast.expr], members: Sequence[ast.AST]) -> Holder | None:
    """Beside the optimizers that every call passes to a plain function."""
    function = function_of(members[0])
    if not isinstance(function, ast.FunctionDef) or class_of(function) or function.decorator_list:
        return None
    bindings = [binding for optimizer in optimizers for binding in _bindings(optimizer)]
    signature, project = function.args, module_of(function).project
    given = [parameter for parameter in signature.args if parameter in bindings]
    if not given or {*given} != {*bindings} or not can_take_more(function):
        return None
    if function_escapes(function) or not all(function_of(call) is function for call in members):
        return None
    found = set()
    for frame in callers(function):
        call, arguments = frame.call, (argument_for(frame, parameter) for parameter in given)
        passed: list[ast.expr] = [node for node in arguments if isinstance(node, ast.Name)]
        if not call or len(passed) < len(given) or not _calls_only(call, function):
            return None
        holder, path = _beside(passed, [call]), module_of(call).path
        is_ours = path in project.workspace.editable and not project.is_test(path)
        found.add(holder if holder and is_ours and holder.is_seen_from(call) else None)
    holder = found.pop() if len(found) == 1 else None
    return replace(holder, consumer=function) if holder else None


def _before_loop(first: ast.AST, members: Sequence[ast.AST]) -> Holder | None:
    function, loop = function_of(first), outermost_loop(first)
    if not loop or (function and _is_repeated(function)):
        return None
    is_seen = (
        not function
        or loops_round(first)[1:]
        or (callers(function) and not function_escapes(function))
    )
    later = block_of(loop)[block_of(loop).index(loop) :]
    covered = all(any(contains(statement, call) for statement in later) for call in members)
    return Holder(loop) if is_seen and covered else None


def _in_constructor(first: ast.AST) -> Holder | None:
    cls = class_of(function_of(first))
    start = next((m for m in classes.methods(cls) if m.name == "__init__"), None) if cls else None
    if not (start and _is_method(start)) or steps.trains(start) or inner_scope(start).yields:
        return None
    if _has_fixed_attributes(cls):
        return None
    if _is_repeated(start) or any(isinstance(node, ast.Return) for node in walk_running(start)):
        return None
    return Holder(start.body[-1], after=True, on_self=True)


def holder_of(
    training: steps.Training, optimizers: Sequence[ast.expr], checkpoints: Sequence[ast.Call]
) -> Holder:
    """A place that runs once, and that the training and, if it can be, its checkpoints see."""
    first, members = training.backwards[0], (*training.backwards, *training.steps)
    module = module_of(first)
    near = [*members, *(call for call in checkpoints if module_of(call) is module)]
    beside = _beside(optimizers, members)
    if beside and all(map(beside.is_seen_from, members if beside.on_self else near)):
        return beside
    if all(call in near for call in checkpoints) and (holder := _before_loop(first, near)):
        return holder
    caller = _in_caller(optimizers, members)
    if caller and all(map(caller.is_seen_from, checkpoints)):
        return caller
    if (
        not checkpoints
        and (holder := _in_constructor(first))
        and all(map(holder.is_seen_from, near))
    ):
        return holder
    return Holder(next(top for top in module.tree.body if any(contains(top, n) for n in near)))
