"""Where a policy call belongs, and what has to move with it."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from ampfix.analysis import calls, classes
from ampfix.analysis.keras import graph
from ampfix.analysis.libraries import words
from ampfix.analysis.memo import query, shallow
from ampfix.analysis.nodes import (
    Def,
    Loop,
    block_of,
    contains,
    enclosing,
    function_of,
    module_of,
    parent,
    position,
    scope_of,
    statement_of,
    text,
)
from ampfix.analysis.origins import api, origin
from ampfix.analysis.reach import own_calls, reachable_calls, walk_running
from ampfix.analysis.reaching import definitions
from ampfix.analysis.tables import tensorflow as table
from ampfix.analysis.values import Made, Part, Value

_PURE = table.POLICY_CLASSES | words("""
    builtins.str builtins.bool builtins.len builtins.getattr builtins.print os.getenv os.environ.get
    tensorflow.config.list_physical_devices keras.mixed_precision.global_policy
""")
_PROBES = (
    "list_physical_devices",
    "list_logical_devices",
    "get_visible_devices",
    "list_local_devices",
)


@dataclass(frozen=True, slots=True)
class Move:
    statements: tuple[ast.stmt, ...]
    before: ast.stmt
    guards: tuple[str, ...]


@query()
def _layers_made(node: ast.AST) -> tuple[Value, ...]:
    made = (value for call in reachable_calls(node, nearby=True) for value in shallow(call, origin))
    return tuple(filter(graph.is_layer, made))


def builds_model(node: ast.AST) -> bool:
    """Whether running `node` makes layers, which read the policy at that moment."""
    return bool(_layers_made(node))


def _loads_model(node: ast.AST) -> ast.Call | None:
    return next(
        (call for call in reachable_calls(node, nearby=True) if api(call) in table.MODEL_LOADERS),
        None,
    )


def _changes_policy(node: ast.AST, own: ast.AST) -> bool:
    changers = (*table.POLICY_SETTERS, *table.SESSION_CLEARERS)
    return any(
        api(call) in changers and not contains(own, call)
        for call in reachable_calls(node, nearby=True)
    )


def unit_of(call: ast.Call) -> ast.stmt:
    """The call's statement, or the `if` round it that does nothing but choose a policy."""
    unit = statement_of(call)
    while isinstance(above := parent(unit), ast.If) and _only_sets_policy(above):
        unit = above
    return unit


def _only_sets_policy(node: ast.stmt) -> bool:
    if isinstance(node, ast.If):
        return all(map(_only_sets_policy, (*node.body, *node.orelse)))
    allowed = _PURE | {*table.POLICY_SETTERS}
    simple = isinstance(node, ast.Expr | ast.Assign | ast.Pass | ast.Import | ast.ImportFrom)
    return simple and all(api(call) in allowed for call in own_calls(node))


def outermost_loop(unit: ast.stmt) -> Loop | None:
    """The outermost of the loops in which setting the policy again and again does nothing."""
    found = None
    for above in enclosing(unit):
        if isinstance(above, Loop):
            if _changes_policy(above, unit) or _is_probe(above) or not plan_move(unit, above):
                break
            found = above
    return found


def _is_probe(loop: Loop) -> bool:
    for value in origin(getattr(loop, "iter", None)):
        while isinstance(value, Part):
            value = value.whole
        if isinstance(value, Made):
            inner = (
                source for call in own_calls(value.node) for a in call.args for source in origin(a)
            )
            if any(getattr(v, "api", "").endswith(_PROBES) for v in (value, *inner)):
                return True
    return False


def statements_before(node: ast.AST) -> Iterator[ast.stmt]:
    """The statements of its own scope that run before `node`, nearest first."""
    for above in (statement_of(node), *enclosing(statement_of(node))):
        if isinstance(above, ast.stmt):
            block = block_of(above)
            yield from reversed(block[: block.index(above)])


def statements_after(node: ast.AST) -> Iterator[ast.stmt]:
    for above in (statement_of(node), *enclosing(statement_of(node))):
        if isinstance(above, ast.stmt):
            block = block_of(above)
            yield from block[block.index(above) + 1 :]


def _running(statements: Iterator[ast.stmt]) -> list[ast.stmt]:
    return [s for s in statements if not isinstance(s, Def | ast.ClassDef)]


def _mentions(node: ast.AST, context: type[ast.expr_context]) -> set[str]:
    """The variables, and attributes of `self`, that `node` reads or writes."""
    inner = (n for n in walk_running(node) if isinstance(n, ast.Name | ast.Attribute))
    return {text(n) for n in inner if isinstance(n.ctx, context)} - {"self"}


def model_built_before(start: ast.stmt) -> ast.stmt | None:
    """The first statement of a model that is built before `start` and is the one used after it."""
    later = [start, *_running(statements_after(start))]
    made = [value for statement in later for value in _layers_made(statement)]
    wholes = [value for value in made if graph.is_model(value)]
    if wholes and any(getattr(value, "api", "") not in graph.MODELS for value in made):
        return None
    needed = {name for statement in later for name in _mentions(statement, ast.Load)}
    first = None
    for statement in _running(statements_before(start)):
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
    if function is None or any(map(builds_model, _running(statements_after(call)))):
        return None
    found = [model_built_before(statement_of(f.call)) for f in calls.callers(function) if f.call]
    return found[0] if found and all(found) else None


def plan_move(unit: ast.stmt, before: ast.stmt) -> Move | None:
    """How to put `unit` above `before`, if nothing that it reads depends on what lies between."""
    if not _only_sets_policy(unit):
        return None
    level = parent(before)
    guards: list[ast.If] = []
    inner: ast.AST = unit
    for above in enclosing(unit):
        if above is level:
            break
        if isinstance(above, ast.If) and inner in above.body:
            guards.insert(0, above)
        elif not isinstance(above, Loop | ast.With) or inner not in above.body:
            return None
        inner = above
    moved = [unit]
    if not all(
        _is_fixed(guard.test, before, inner) and _stays(guard.test, before) for guard in guards
    ):
        return None
    for statement in moved:
        if not _is_fixed(statement, before, inner):
            return None
        for binding in _late_bindings(statement, before):
            source = statement_of(binding)
            if any(contains(other, source) for other in moved):
                continue
            if not _can_move(binding, source, unit, before, guards):
                return None
            moved.append(source)
    return Move(tuple(sorted(moved, key=position)), before, tuple(text(g.test) for g in guards))


def _late_bindings(node: ast.AST, before: ast.stmt) -> Iterator[ast.AST]:
    for read in walk_running(node):
        if isinstance(read, ast.Name) and isinstance(read.ctx, ast.Load):
            for binding in definitions(read):
                if scope_of(binding) is scope_of(before) and position(binding) >= position(before):
                    yield binding


def _stays(test: ast.expr, before: ast.stmt) -> bool:
    return not any(_late_bindings(test, before)) and "\n" not in text(test)


def _is_fixed(node: ast.AST, before: ast.stmt, last: ast.AST) -> bool:
    """Whether `node` calls nothing impure, and reads no attribute or item that changes between."""
    if not all(api(call) in _PURE | {*table.POLICY_SETTERS} for call in own_calls(node)):
        return False
    block = block_of(before)
    span = block[block.index(before) : block.index(last) + 1] if last in block else [before]
    stored = {
        text(n.value if isinstance(n, ast.Subscript) else n)
        for statement in span
        for n in walk_running(statement)
        if isinstance(n, ast.Attribute | ast.Subscript)
        and classes.is_store(n)
        and not contains(node, n)
    }
    return stored.isdisjoint(_mentions(node, ast.Load))


def _can_move(
    binding: ast.AST, source: ast.stmt, unit: ast.stmt, before: ast.stmt, guards: list[ast.If]
) -> bool:
    if not isinstance(source, ast.Assign | ast.Import | ast.ImportFrom | ast.AnnAssign):
        return False
    name = (
        getattr(binding, "id", None)
        or getattr(binding, "asname", None)
        or getattr(binding, "name", "")
    )
    rivals = [b for b in scope_of(binding).bindings.get(name, ()) if b is not binding]
    if isinstance(source, ast.Assign | ast.AnnAssign) and rivals:
        reads_between = (r for r in module_of(unit).names[name] if position(r) >= position(before))
        if any(position(b) >= position(before) for b in rivals) or any(
            position(read) < position(source) for read in reads_between
        ):
            return False
    on_the_way = any(contains(statement, unit) for statement in block_of(source))
    under_guards = all(contains(guard, source) for guard in guards)
    return on_the_way and under_guards and position(source) < position(unit)


def is_deliberately_looped(unit: ast.stmt, hoistable: Loop | None) -> bool:
    """Whether some loop round the call has to keep it."""
    loops = [above for above in enclosing(unit) if isinstance(above, Loop)]
    return bool(loops) and loops[-1] is not hoistable


def only_model_is_loaded(call: ast.Call) -> ast.Call | None:
    """The call that loads the model, if the code round a policy call builds none of its own."""
    around = _running(statements_before(call)) + _running(statements_after(call))
    if any(map(builds_model, around)):
        return None
    return next(filter(None, map(_loads_model, around)), None)
