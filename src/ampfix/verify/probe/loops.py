"""Cuts the user's training loops short once the step limit is reached.

The loops are changed in the syntax tree as a file is compiled, so no line number changes. A
training loop is one during which an optimizer has stepped; all others run in full.
"""

from __future__ import annotations

import ast
import builtins
import re
from collections.abc import Iterable, Iterator
from typing import Any

from .steps import Steps

_NAME = "__ampfix_loops__"
_LONGEST_UNCUT = 4
"""A list this short holds phases or optimizers, not batches, so it is not cut."""

_COMPILED = re.compile(r"jit|script|compile|function|vectorize|kernel|stencil")


class Loops:
    def __init__(self, steps: Steps) -> None:
        self._steps = steps
        self._entered: dict[str, int] = {}

    def install(self) -> None:
        setattr(builtins, _NAME, self)

    def over(self, items: Iterable[Any], ends_on_last: bool) -> Iterable[Any]:
        if isinstance(items, (list, tuple, dict)) and len(items) <= _LONGEST_UNCUT:
            return items
        last = items[-1:] if ends_on_last and isinstance(items, range) else ()
        return self._until_limit(iter(items), last)

    def _until_limit(self, items: Iterator[Any], last: Any) -> Iterator[Any]:
        since = self._steps.count()
        for item in items:
            yield item
            if self._steps.must_cut(since):
                yield from (final for final in last if final != item)
                return

    def enter(self, loop: str) -> None:
        self._entered[loop] = self._steps.count()

    def may_continue(self, loop: str) -> bool:
        return not self._steps.must_cut(self._entered[loop])


def _names(node: ast.AST) -> set[str]:
    return {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}


def _needs_last_iteration(loop: ast.For) -> bool:
    """Whether the body has a test such as `epoch % 10 == 9`, so its last iteration should run.

    Iterations cannot be skipped if their number is used as an index, as in `history[epoch]`.
    """
    if not isinstance(loop.target, ast.Name):
        return False
    nodes, name = list(ast.walk(loop)), loop.target.id
    is_tested = any(name in _names(node.test) for node in nodes if isinstance(node, ast.If))
    indices = (node.slice for node in nodes if isinstance(node, ast.Subscript))
    return is_tested and not any(name in _names(index) for index in indices)


def _call(method: str, at: ast.AST, *arguments: ast.expr) -> ast.Call:
    function = ast.Attribute(ast.Name(_NAME, ast.Load()), method, ast.Load())
    return ast.copy_location(ast.Call(function, list(arguments), []), at)


def _may_train(loop: ast.For | ast.While) -> bool:
    """Whether a loop has a call and no `yield`. Cutting a generator would starve its consumer."""
    kinds = {type(node) for part in loop.body for node in ast.walk(part)}
    return ast.Call in kinds and not kinds & {ast.Yield, ast.YieldFrom}


def is_compiled(function: ast.FunctionDef | ast.AsyncFunctionDef, but: str = "") -> bool:
    """Whether a decorator names a compiler. The word `but` is not counted as one."""
    names = (ast.unparse(each).replace("jit_compile", "") for each in function.decorator_list)
    return bool(set(_COMPILED.findall(" ".join(names))) - {but})


class _Cutter(ast.NodeTransformer):
    def __init__(self, filename: str) -> None:
        self._filename = filename

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        # Compilers read these functions' bytecode, and would fail on the probe's calls.
        if node.name in ("forward", "call") or is_compiled(node):
            return node
        return self.generic_visit(node)

    def visit_For(self, node: ast.For) -> ast.AST:
        self.generic_visit(node)
        if _may_train(node):
            ends_on_last = ast.Constant(_needs_last_iteration(node))
            node.iter = _call("over", node.iter, node.iter, ends_on_last)
        return node

    def visit_While(self, node: ast.While) -> Any:
        self.generic_visit(node)
        if not _may_train(node):
            return node
        name = ast.Constant(f"{self._filename}:{node.lineno}")
        both = ast.BoolOp(ast.And(), [_call("may_continue", node.test, name), node.test])
        node.test = ast.copy_location(both, node.test)
        return [ast.copy_location(ast.Expr(_call("enter", node.test, name)), node.test), node]


def with_cuts(tree: ast.Module, filename: str) -> ast.Module:
    cut: ast.Module = _Cutter(filename).visit(tree)
    return ast.fix_missing_locations(cut)
