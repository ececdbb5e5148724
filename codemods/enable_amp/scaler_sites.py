"""Chooses where a GradScaler is created, and under which name."""

import ast
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, count

from ampfix.analysis.frameworks.torch import steps
from ampfix.analysis.syntax.control_flow import in_order, loops_round, outermost_loop, precedes
from ampfix.analysis.syntax.definitions import definitions
from ampfix.analysis.syntax.module import Module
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
from ampfix.codemods.enable_amp.third_party import CLOSED_BASES, SLOTTED_DECORATORS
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


def _creating_statement(optimizer: ast.expr, training_calls: Sequence[ast.AST]) -> ast.stmt | None:
    """The statement that creates an optimizer, or the whole `if` around it. None if several."""
    found = set()
    for binding in _bindings(optimizer):
        if not isinstance(statement := statement_of(binding), ast.Assign | ast.AnnAssign):
            return None
        if literal(statement.value) is not None:
            outer = (above for above in enclosing(statement) if isinstance(above, ast.stmt))
            enclosing_blocks = [
                s
                for s in outer
                if not (is_main_guard(s) or any(contains(s, m) for m in training_calls))
            ]
            found.add([statement, *enclosing_blocks][-1])
    return found.pop() if len(found) == 1 else None


def _after_optimizers(
    optimizers: Sequence[ast.expr], training_calls: Sequence[ast.AST]
) -> ScalerSite | None:
    """The site right after the statements that create the optimizers."""
    creations = [
        creation
        for optimizer in optimizers
        if (creation := _creating_statement(optimizer, training_calls))
    ]
    if len(creations) < len(optimizers) or len({scope_of(creation) for creation in creations}) != 1:
        return None
    last, on_self = in_order(creations)[-1], isinstance(optimizers[0], ast.Attribute)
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


def _in_caller(
    optimizers: Sequence[ast.expr], training_calls: Sequence[ast.AST]
) -> ScalerSite | None:
    """The place after the optimizers are created, if a caller passes them as arguments."""
    function = function_of(training_calls[0])
    if not isinstance(function, ast.FunctionDef) or class_of(function) or function.decorator_list:
        return None
    bindings = [binding for optimizer in optimizers for binding in _bindings(optimizer)]
    signature, project = function.args, module_of(function).project
    given = [parameter for parameter in signature.args if parameter in bindings]
    if not given or {*given} != {*bindings} or not can_take_more(function):
        return None
    if function_escapes(function) or not all(
        function_of(call) is function for call in training_calls
    ):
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


def _before_loop(first: ast.AST, training_calls: Sequence[ast.AST]) -> ScalerSite | None:
    function, loop = function_of(first), outermost_loop(first)
    if not loop or (function and _is_repeated(function)):
        return None
    is_seen = (
        not function
        or loops_round(first)[1:]
        or (callers(function) and not function_escapes(function))
    )
    later = block_of(loop)[block_of(loop).index(loop) :]
    covered = all(any(contains(statement, call) for statement in later) for call in training_calls)
    return ScalerSite(loop) if is_seen and covered else None


def _in_constructor(first: ast.AST) -> ScalerSite | None:
    cls = class_of(function_of(first))
    constructor = (
        next((m for m in classes.methods(cls) if m.name == "__init__"), None) if cls else None
    )
    if (
        not (constructor and _is_method(constructor))
        or steps.trains(constructor)
        or inner_scope(constructor).yields
    ):
        return None
    if _has_fixed_attributes(cls):
        return None
    if _is_repeated(constructor) or any(
        isinstance(node, ast.Return) for node in walk_running(constructor)
    ):
        return None
    return ScalerSite(constructor.body[-1], after=True, on_self=True)


def scaler_site(
    training: steps.Training, optimizers: Sequence[ast.expr], checkpoints: Sequence[ast.Call]
) -> ScalerSite:
    """A place that runs once, in scope for the training and, if possible, its checkpoints."""
    first, training_calls = training.backwards[0], (*training.backwards, *training.steps)
    module = module_of(first)
    near = [*training_calls, *(call for call in checkpoints if module_of(call) is module)]
    beside = _after_optimizers(optimizers, training_calls)
    if beside and all(map(beside.is_in_scope_at, training_calls if beside.on_self else near)):
        return beside
    if all(call in near for call in checkpoints) and (site := _before_loop(first, near)):
        return site
    caller = _in_caller(optimizers, training_calls)
    if caller and all(map(caller.is_in_scope_at, checkpoints)):
        return caller
    if not checkpoints and (site := _in_constructor(first)) and all(map(site.is_in_scope_at, near)):
        return site
    return ScalerSite(next(top for top in module.tree.body if any(contains(top, n) for n in near)))


_Namespace = tuple[str, ast.AST | None]


def _namespaces(site: ScalerSite) -> tuple[frozenset[_Namespace], frozenset[_Namespace]]:
    """The namespaces in which a scaler takes up its name, and those that must not have it yet."""
    function = function_of(site.statement)
    if site.on_self:
        cls = class_of(function)
        lineage = classes.lineage(cls) if cls else ()
        occupied = [("class", cls), *(("subclass of", base) for base in lineage)]
        conflicting = [("subclass of", cls), *(("class", base) for base in lineage)]
        return frozenset(occupied), frozenset(conflicting)
    own: set[_Namespace] = {("local", function) if function else ("global", None)}
    if site.consumer:
        own.add(("parameter", site.consumer))
    return frozenset({*own, ("any", None)}), frozenset(
        {*own, ("global" if function else "any", None)}
    )


class ScalerNames:
    """Gives each new scaler of a file the first free name: `scaler`, `grad_scaler`, `scaler_2`."""

    def __init__(self, module: Module) -> None:
        self._module = module
        self._taken: dict[str, set[_Namespace]] = defaultdict(set)
        self._untried: dict[object, Iterator[str]] = {}
        """A name that is not free never becomes free, so each search resumes the previous one."""

    def new(self, site: ScalerSite) -> str:
        occupied, conflicting = _namespaces(site)
        candidates = chain(("scaler", "grad_scaler"), (f"scaler_{number}" for number in count(2)))
        untried = self._untried.setdefault((module_of(site.statement), conflicting), candidates)
        name = next(
            name
            for name in untried
            if self._taken[name].isdisjoint(conflicting) and not self._is_in_source(name, site)
        )
        self._taken[name] |= occupied
        return f"self.{name}" if site.on_self else name

    def _is_in_source(self, name: str, site: ScalerSite) -> bool:
        project = self._module.project
        files = project.modules(project.mentioning(name))
        if site.on_self:
            return any(name in file.attributes for file in files)
        return any(file in (self._module, module_of(site.statement)) for file in files)
