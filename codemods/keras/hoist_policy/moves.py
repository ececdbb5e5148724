"""Whether a policy call can move up past other statements, and what has to move with it."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from ampfix.analysis.library import tensorflow as table
from ampfix.analysis.library.names import words
from ampfix.analysis.syntax.control_flow import (
    always_precedes,
    in_order,
    precedes,
    statements_before,
)
from ampfix.analysis.syntax.definitions import definitions
from ampfix.analysis.syntax.nodes import (
    Loop,
    block_of,
    contains,
    enclosing,
    is_store,
    last_name,
    literal,
    module_of,
    parent,
    scope_of,
    statement_of,
    text,
    walk_running,
)
from ampfix.analysis.values import calls
from ampfix.analysis.values.call_graph import own_calls, reachable_calls
from ampfix.analysis.values.origins import api, library_names

_PURE = table.POLICY_CLASSES | words("""
    builtins.str builtins.bool builtins.len builtins.getattr builtins.print os.getenv os.environ.get
    tensorflow.config.list_physical_devices keras.mixed_precision.global_policy
""")


_MUTATORS = words("update pop setdefault clear append insert merge_from_file merge_from_list")


@dataclass(frozen=True, slots=True)
class Move:
    statements: tuple[ast.stmt, ...]
    before: ast.stmt
    guards: tuple[str, ...]
    """The tests of the `if`s that the statements move out of, and that have to be repeated."""


def only_sets_policy(node: ast.stmt) -> bool:
    if isinstance(node, ast.If):
        return all(map(only_sets_policy, (*node.body, *node.orelse)))
    simple = isinstance(node, ast.Expr | ast.Assign | ast.Pass | ast.Import | ast.ImportFrom)
    return simple and _has_only_movable_calls(node)


def _has_only_movable_calls(node: ast.AST) -> bool:
    return all(api(call) in _PURE or api(call) in table.POLICY_SETTERS for call in own_calls(node))


def plan_move(setter: ast.stmt, before: ast.stmt) -> Move | None:
    """How to put `setter` above `before`, if nothing that it reads depends on what lies between."""
    if not only_sets_policy(setter):
        return None
    level = parent(before)
    guards: list[ast.If] = []
    inner: ast.AST = setter
    for above in enclosing(setter):
        if above is level:
            break
        if isinstance(above, ast.If) and inner in above.body:
            guards.insert(0, above)
        elif not isinstance(above, Loop | ast.With) or inner not in above.body:
            return None
        inner = above
    moved = [setter]
    if any(_is_skipped_by(s) for s in statements_before(setter) if not precedes(s, before)):
        return None
    if not all(
        _is_invariant(g.test, before, inner) and _can_repeat(g.test, before) for g in guards
    ):
        return None
    for statement in moved:
        if not _is_invariant(statement, before, inner):
            return None
        for binding in _bindings_after(statement, before):
            source = statement_of(binding)
            if any(contains(other, source) for other in moved):
                continue
            if not _can_move(binding, source, setter, before, guards):
                return None
            moved.append(source)
    return Move(tuple(in_order(moved)), before, tuple(text(g.test) for g in guards))


def _bindings_after(node: ast.AST, before: ast.stmt) -> Iterator[ast.AST]:
    """The bindings that `node` reads and that do not precede `before`."""
    for read in walk_running(node):
        if isinstance(read, ast.Name) and isinstance(read.ctx, ast.Load):
            for binding in definitions(read):
                if scope_of(binding) is scope_of(before) and not precedes(binding, before):
                    yield binding


def _can_repeat(test: ast.expr, before: ast.stmt) -> bool:
    return not any(_bindings_after(test, before)) and "\n" not in text(test)


def _is_skipped_by(statement: ast.stmt) -> bool:
    """Whether a statement can leave early for a reason that may decide the precision.

    A bare `break` or `continue` on the loop's own variables only chooses which iterations run.
    """
    for node in walk_running(statement):
        if isinstance(node, ast.Return):
            return True
        if isinstance(node, ast.Break | ast.Continue):
            loop = next(above for above in enclosing(node) if isinstance(above, Loop))
            guard = parent(node)
            if contains(statement, loop):
                continue
            if not isinstance(guard, ast.If) or not any(_bindings_after(guard.test, loop)):
                return True
            beside = (call for other in block_of(node) for call in own_calls(other))
            if any(api(call) != "builtins.print" for call in beside):
                return True
    return False


def _member(node: ast.AST) -> object:
    """The attribute or key that `a.b` or `a["b"]` names."""
    if isinstance(node, ast.Subscript):
        return literal(node.slice)
    return node.attr if isinstance(node, ast.Attribute) else None


def _is_invariant(node: ast.AST, before: ast.stmt, last: ast.AST) -> bool:
    """Whether `node` calls nothing impure, and reads no attribute or item that changes between."""
    if not _has_only_movable_calls(node):
        return False
    read = [n for n in walk_running(node) if isinstance(n, ast.Attribute | ast.Subscript)]
    read = [n for n in read if not library_names(n) and not is_store(n)]
    if not read:
        return True
    block = block_of(before)
    span = block[block.index(before) : block.index(last) + 1] if last in block else [before]
    called = [call for statement in span for call in reachable_calls(statement)]
    code = {*span, *(frame.function for call in called for frame in calls.targets(call))}
    stored = {
        _member(n) for c in code for n in walk_running(c) if is_store(n) and not contains(node, n)
    }
    changed = {
        text(r) for c in called if last_name(c.func) in _MUTATORS and (r := calls.receiver(c))
    }
    return not any(_member(n) in stored or text(n.value) in changed for n in read)


def _can_move(
    binding: ast.AST, source: ast.stmt, setter: ast.stmt, before: ast.stmt, guards: list[ast.If]
) -> bool:
    if not isinstance(source, ast.Assign | ast.Import | ast.ImportFrom | ast.AnnAssign):
        return False
    name = (
        getattr(binding, "id", None)
        or getattr(binding, "asname", None)
        or getattr(binding, "name", "")
    )
    other_bindings = [b for b in scope_of(binding).bindings.get(name, ()) if b is not binding]
    if isinstance(source, ast.Assign | ast.AnnAssign) and other_bindings:
        reads_between = (
            r for r in module_of(setter).names[name] if contains(before, r) or precedes(before, r)
        )
        if any(not precedes(b, before) for b in other_bindings) or any(
            precedes(read, source) for read in reads_between
        ):
            return False
    under_guards = all(contains(guard, source) for guard in guards)
    return under_guards and always_precedes(source, setter)
