"""Moving about in an indexed syntax tree."""

from __future__ import annotations

import ast
from collections import abc
from collections.abc import Iterator
from operator import attrgetter
from typing import TYPE_CHECKING

from ampfix.analysis.syntax.compact import CHILD_FIELDS

if TYPE_CHECKING:
    from ampfix.analysis.syntax.module import Module, Scope

Def = ast.FunctionDef | ast.AsyncFunctionDef
Callable = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
Loop = ast.For | ast.AsyncFor | ast.While
Comprehension = ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp

_SCOPES = Callable | ast.ClassDef | ast.Module
_RUN_LATER = Def | ast.ClassDef | ast.arguments


# These run millions of times, and `attrgetter` is quicker than a function.
parent: abc.Callable[[ast.AST], ast.AST | None] = attrgetter("up")
scope_of: abc.Callable[[ast.AST], Scope] = attrgetter("scope")
"""The scope in which a node is evaluated; for a `def`, the one that it is defined in."""
inner_scope: abc.Callable[[ast.AST], Scope] = attrgetter("inner")
"""The scope that a function, class, lambda or comprehension opens."""
module_of: abc.Callable[[ast.AST], Module] = attrgetter("scope.module")
function_of: abc.Callable[[ast.AST], Callable | None] = attrgetter("scope.function")


def ancestors(node: ast.AST) -> Iterator[ast.AST]:
    while (node := node.up) is not None:  # type: ignore[attr-defined]
        yield node


def enclosing(node: ast.AST) -> Iterator[ast.AST]:
    """The ancestors of `node` that lie inside its own function."""
    for above in ancestors(node):
        if isinstance(above, _SCOPES):
            return
        yield above


def contains(outer: ast.AST, node: ast.AST) -> bool:
    return outer is node or outer in ancestors(node)


def statement_of(node: ast.AST) -> ast.stmt:
    if isinstance(node, ast.stmt):
        return node
    return next(above for above in ancestors(node) if isinstance(above, ast.stmt))


def block_of(statement: ast.stmt) -> list[ast.stmt]:
    """The list of statements that `statement` is one of."""
    blocks = (getattr(parent(statement), name, ()) for name in ("body", "orelse", "finalbody"))
    return next(block for block in blocks if isinstance(block, list) and statement in block)


def class_of(function: ast.AST | None) -> ast.ClassDef | None:
    """The class of which `function` is a method."""
    owner = scope_of(function).node if function else None
    return owner if isinstance(owner, ast.ClassDef) else None


def position(node: ast.AST) -> tuple[int, int]:
    return getattr(node, "lineno", 1), getattr(node, "col_offset", 0)


def start_of(node: ast.AST) -> int:
    return module_of(node).source.offset(*position(node))


def end_of(node: ast.AST) -> int:
    return module_of(node).source.offset(node.end_lineno, node.end_col_offset)  # type: ignore[attr-defined]


def text(node: ast.AST) -> str:
    """The code of `node` as the user wrote it, without enclosing parentheses."""
    return module_of(node).source.code[start_of(node) : end_of(node)].decode()


def brief(node: ast.AST, width: int = 40) -> str:
    """A short name for `node` in a message."""
    while isinstance(node, ast.Call):
        node = node.func
    if isinstance(node, Def | ast.ClassDef):
        return node.name
    words = " ".join(text(node).split())
    if len(words) > width and isinstance(node, ast.Attribute):
        return f".{node.attr}"
    return words if len(words) <= width else f"{words[: width - 3]}..."


def is_store(node: ast.AST | None) -> bool:
    return isinstance(getattr(node, "ctx", None), ast.Store)


def last_name(node: ast.AST | None) -> str:
    """`c` for `c` and for `a.b.c`."""
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.id if isinstance(node, ast.Name) else ""


def argument(call: ast.Call, index: int | None, *names: str) -> ast.expr | None:
    """The argument at a position or with one of `names`."""
    for keyword in call.keywords:
        if keyword.arg in names:
            return keyword.value
    if index is None or index >= len(call.args):
        return None
    for given in call.args[: index + 1]:
        if isinstance(given, ast.Starred):
            return None
    return given


def arguments(call: ast.Call) -> list[ast.expr]:
    return [*call.args, *(keyword.value for keyword in call.keywords)]


def call_of(node: ast.AST) -> ast.Call | None:
    """The call that calls `node`."""
    above = parent(node)
    return above if isinstance(above, ast.Call) and above.func is node else None


def method_call_on(node: ast.AST) -> tuple[str, ast.Call] | None:
    """`("m", node.m(...))`, if that is how `node` is used."""
    above = parent(node)
    if isinstance(above, ast.Attribute) and (call := call_of(above)):
        return above.attr, call
    return None


def passed_to(node: ast.AST) -> tuple[ast.Call, int | str] | None:
    """The call of which `node` is an argument, and its position or keyword there."""
    above = parent(node)
    if isinstance(above, ast.Call) and node is not above.func:
        return above, above.args.index(node)  # type: ignore[arg-type]
    if isinstance(above, ast.keyword) and isinstance(call := parent(above), ast.Call):
        return call, above.arg or "**"
    return None


def parameters(function: Callable) -> list[ast.arg]:
    """The parameters that can be passed by position."""
    return [*function.args.posonlyargs, *function.args.args]


def literal(node: ast.AST | None) -> object:
    """The value of a constant, signed or not; `...` for anything else."""
    match node:
        case ast.Constant(value=value):
            return value
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as number)):
            return -number
    return ...


def is_simple(node: ast.AST) -> bool:
    """Whether `node` can be written twice at no cost: `x`, `self.x`, `x[0]`."""
    match node:
        case ast.Attribute():
            return is_simple(node.value)
        case ast.Subscript():
            return is_simple(node.value) and is_simple(node.slice)
    return isinstance(node, ast.Name | ast.Constant)


def walk_running(node: ast.AST) -> Iterator[ast.AST]:
    """The nodes under `node` that run with it, in order: not the bodies of nested definitions."""
    pending = [node]
    while pending:
        yield (node := pending.pop())
        pending += [child for child in children(node)[::-1] if not isinstance(child, _RUN_LATER)]


def walk(node: ast.AST) -> list[ast.AST]:
    """As `ast.walk`, at three times its speed."""
    found = [node]
    for inner in found:
        found += children(inner)
    return found


def children(node: ast.AST) -> list[ast.AST]:
    found: list[ast.AST] = []
    for field in CHILD_FIELDS[type(node)]:
        child = getattr(node, field)
        if type(child) is list:
            found += filter(None, child)
        elif child is not None:
            found.append(child)
    return found


def is_main_guard(statement: ast.AST) -> bool:
    match statement:
        case ast.If(test=ast.Compare(left=left, ops=[ast.Eq()], comparators=[right])):
            return {last_name(side) or literal(side) for side in (left, right)} == {
                "__name__",
                "__main__",
            }
    return False
