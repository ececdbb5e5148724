"""Where a policy call belongs: outside which loops, and above which model."""

import ast
from collections.abc import Iterable

from ampfix.analysis.frameworks.keras.policy import mixed_policy, policy_names
from ampfix.analysis.library import tensorflow as table
from ampfix.analysis.project import is_in_test
from ampfix.analysis.queries import query
from ampfix.analysis.syntax.control_flow import loops_round, statements_after, statements_before
from ampfix.analysis.syntax.nodes import (
    Def,
    Loop,
    contains,
    enclosing,
    function_of,
    parent,
    passed_to,
    statement_of,
    text,
    walk_running,
)
from ampfix.analysis.tensors.keras import graph
from ampfix.analysis.values import calls
from ampfix.analysis.values.abstract import AllocationSite, Class, Library, Value, whole_of
from ampfix.analysis.values.call_graph import own_calls, reachable_calls
from ampfix.analysis.values.flow import Flow
from ampfix.analysis.values.origins import api, merged_origin, origin
from ampfix.codemods.keras.hoist_policy.moves import only_sets_policy, plan_move

_DEVICE_LISTS = (
    "list_physical_devices",
    "list_logical_devices",
    "get_visible_devices",
    "list_local_devices",
)


@query()
def _layers_built(node: ast.AST) -> tuple[Value, ...]:
    constructions = (call for call in reachable_calls(node) if _may_construct(call))
    return tuple(filter(graph.is_layer, (v for call in constructions for v in origin(call))))


def _may_construct(call: ast.Call) -> bool:
    return any(isinstance(callee, Class | Library) for callee in merged_origin(call.func))


def builds_model(node: ast.AST) -> bool:
    """Whether running `node` constructs layers, which read the policy at that moment."""
    return bool(_layers_built(node))


def _loads_model(node: ast.AST) -> ast.Call | None:
    return next((call for call in reachable_calls(node) if api(call) in table.MODEL_LOADERS), None)


def _changes_policy(node: ast.AST, own: ast.AST) -> bool:
    changers = (*table.POLICY_SETTERS, *table.SESSION_CLEARERS)
    return any(api(call) in changers and not contains(own, call) for call in reachable_calls(node))


def setter_statement(call: ast.Call) -> ast.stmt:
    """The call's statement, or the `if` around it that does nothing but choose a policy."""
    setter = statement_of(call)
    while isinstance(above := parent(setter), ast.If) and only_sets_policy(above):
        setter = above
    return setter


def outermost_loop(setter: ast.stmt) -> Loop | None:
    """The outermost loop in which setting the policy on each iteration has no effect."""
    found = None
    for above in enclosing(setter):
        if isinstance(above, Loop):
            needs_call = _changes_policy(above, setter) or _iterates_devices(above)
            if needs_call or not plan_move(setter, above):
                break
            found = above
    return found


def _iterates_devices(loop: Loop) -> bool:
    for value in origin(getattr(loop, "iter", None)):
        value = whole_of(value)
        if isinstance(value, AllocationSite):
            inner = (
                source for call in own_calls(value.node) for a in call.args for source in origin(a)
            )
            if any(getattr(v, "api", "").endswith(_DEVICE_LISTS) for v in (value, *inner)):
                return True
    return False


def executed(statements: Iterable[ast.stmt]) -> list[ast.stmt]:
    """The statements that are no `def` or `class`."""
    return [s for s in statements if not isinstance(s, Def | ast.ClassDef)]


def _mentions(node: ast.AST, context: type[ast.expr_context]) -> set[str]:
    """The variables, and attributes of `self`, that `node` reads or writes."""
    inner = (n for n in walk_running(node) if isinstance(n, ast.Name | ast.Attribute))
    return {text(n) for n in inner if isinstance(n.ctx, context)} - {"self"}


def model_built_before(start: ast.stmt) -> ast.stmt | None:
    """The first statement of a model that is built before `start` and is the one used after it."""
    later = [start, *executed(statements_after(start))]
    layers = [value for statement in later for value in _layers_built(statement)]
    models = [value for value in layers if graph.is_model(value)]
    if models and any(getattr(value, "api", "") not in graph.MODELS for value in layers):
        return None
    needed = {name for statement in later for name in _mentions(statement, ast.Load)}
    first = None
    for statement in executed(statements_before(start)):
        if _changes_policy(statement, start):
            break
        written = _mentions(statement, ast.Store)
        receivers = {text(r) for call in own_calls(statement) if (r := calls.receiver(call))}
        if needed & (written | receivers) and builds_model(statement):
            first = statement
            needed = (needed - written) | _mentions(statement, ast.Load)
    return first


def built_by_caller(call: ast.Call) -> ast.stmt | None:
    """A model that exists before the function that sets the policy is even called."""
    function = function_of(call)
    if function is None or any(map(builds_model, executed(statements_after(call)))):
        return None
    found = [model_built_before(statement_of(f.call)) for f in calls.callers(function) if f.call]
    return found[0] if found and all(found) else None


def must_stay_in_loop(setter: ast.stmt, hoistable: Loop | None) -> bool:
    """Whether the call cannot be hoisted out of every loop around it."""
    loops = loops_round(setter)
    return bool(loops) and loops[-1] is not hoistable


def is_unused_policy(call: ast.Call) -> bool:
    """Whether a mixed policy is created, and at most printed, by a program that sets none."""
    if not all(name.startswith("mixed_") for name in policy_names(call) or [""]):
        return False
    walk = Flow([call])
    consumers = ((passed_to(use.node) or (None,))[0] for use in walk)
    is_unused = all(consumer is None or api(consumer) == "builtins.print" for consumer in consumers)
    is_local = isinstance(parent(call), ast.Assign | ast.Expr) and not walk.escapes
    return is_unused and is_local and not mixed_policy(call) and not is_in_test(call)


def only_model_is_loaded(call: ast.Call) -> ast.Call | None:
    """The call that loads the model, if the code around a policy call builds none of its own."""
    around = executed(statements_before(call)) + executed(statements_after(call))
    if any(map(builds_model, around)):
        return None
    return next(filter(None, map(_loads_model, around)), None)
