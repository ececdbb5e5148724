"""Constants too large for float16, and where they go. Each framework's file checks the uses."""

import ast
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

from ampfix.analysis.library.names import KERAS_WORDS
from ampfix.analysis.library.third_party import JAX_WORD
from ampfix.analysis.project import Project
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import (
    argument,
    block_of,
    call_of,
    enclosing,
    is_simple,
    last_name,
    literal,
    module_of,
    parent,
    text,
)
from ampfix.analysis.tensors.numbers import FLOAT16_MAX, numbers
from ampfix.analysis.values.consumers import creators, transitive_consumers
from ampfix.analysis.values.flow import Flow
from ampfix.analysis.values.origins import api

_DTYPE_TEST = re.compile(r"dtype|float16|fp16|half|autocast")
_SOFTMAXES = re.compile(r"(log_?|gumbel_)?softmax|logsumexp|categorical|\w*cross_?entropy\w*", re.I)


@dataclass(frozen=True, slots=True)
class Overflow:
    """A use of a huge constant that converts it to a dtype which may be float16."""

    value: ast.expr
    number: float
    framework: Literal["torch", "keras"]
    like: ast.expr
    """The tensor whose dtype the constant takes or, with `is_dtype`, that dtype."""
    evidence: tuple[tuple[ast.AST, str], ...]
    is_dtype: bool = False
    is_added: bool = False
    """Whether arithmetic follows, in which the least finite value would overflow after all."""
    is_tensor: bool = False
    """Whether `value` is a tensor that holds the constant."""
    is_float: bool = True
    """False if `like` may hold integers."""
    sure: bool = True
    raises: bool = False
    """Whether the operation refuses the constant, where others silently make it infinite."""


def files_but_jax(project: Project) -> list[str]:
    """JAX code has masks too, which this rule does not handle."""
    jax = set(project.mentioning(JAX_WORD)).difference(project.mentioning("torch"))
    return [path for path in project.paths if path not in jax]


def mentions_keras(node: ast.AST) -> bool:
    """Whether the file of `node` names TensorFlow or Keras in its code."""
    module = module_of(node)
    imported = (alias.name for alias in module.all(ast.alias))
    sources = (statement.module or "" for statement in module.all(ast.ImportFrom))
    packages = {name.partition(".")[0] for name in (*imported, *sources)} | module.names.keys()
    return not packages.isdisjoint(KERAS_WORDS)


def _is_huge(number: float) -> bool:
    return abs(number) > FLOAT16_MAX


def _constant_expression(node: ast.AST) -> ast.AST:
    """The largest constant expression round a number."""
    while True:
        above = parent(node)
        is_arithmetic = isinstance(above, ast.UnaryOp | ast.BinOp)
        if isinstance(above, ast.BinOp):
            parts = (n for n in ast.walk(above) if isinstance(n, ast.expr))
            is_arithmetic = all(
                isinstance(n, ast.Constant | ast.UnaryOp | ast.BinOp) for n in parts
            )
        if not above or not (is_arithmetic or api(above) == "builtins.float"):
            return node
        node = above


def looks_at_dtype(node: ast.AST) -> bool:
    around = [node, *enclosing(node)]
    for leaving in [above for above in around if isinstance(above, ast.Return)]:
        # An earlier `if ...: return` chooses as much as an `else` does.
        branches = (s for s in block_of(leaving) if isinstance(s, ast.If))
        around += (s for s in branches if isinstance(s.body[-1], ast.Return))
    tests = (above.test for above in around if isinstance(above, ast.If | ast.IfExp))
    return any(_DTYPE_TEST.search(text(test)) for test in tests)


def huge_constants(module: Module) -> Iterator[tuple[ast.expr, float, ast.AST]]:
    """Each place that a huge constant of this file reaches, with its value there and its source."""
    seeds: list[ast.AST] = [
        node
        for node in module.all(ast.Constant)
        if isinstance(node.value, int | float)
        and (_is_huge(node.value) or isinstance(getattr(parent(node), "op", None), ast.Pow))
    ]
    seeds += (
        call
        for read in module.names.get("float", ())
        if (call := call_of(read)) and isinstance(literal(argument(call, 0)), str)
    )
    for name in ("min", "max"):
        seeds += (n for n in module.attributes.get(name, ()) if "float" in text(n.value))
    for seed in dict.fromkeys(map(_constant_expression, seeds)):
        if not any(map(_is_huge, numbers(seed))) or looks_at_dtype(seed):
            continue
        flow = Flow([seed])
        for use in flow:
            if use.path or not isinstance(use.node, ast.expr) or looks_at_dtype(use.node):
                continue
            if any(map(looks_at_dtype, creators(use.node, use.frame))):
                continue
            if (whole := _constant_expression(use.node)) is not use.node:
                flow.push(use.at(whole))
            elif huge := [n for n in numbers(use.node, use.frame) if _is_huge(n)]:
                yield use.node, huge[0], seed


def softmax_after(start: ast.AST) -> ast.Call | None:
    """The softmax, or its like, that shows a tensor to hold scores."""

    def name(node: ast.AST) -> str:
        if not isinstance(node, ast.Call):
            return ""
        return last_name(node.func.func if isinstance(node.func, ast.Call) else node.func)

    def passes(node: ast.AST) -> bool:
        return isinstance(node, ast.BinOp | ast.AugAssign | ast.Call)

    found = (
        node for node, _ in transitive_consumers(start, passes) if _SOFTMAXES.search(name(node))
    )
    return next((node for node in found if isinstance(node, ast.Call)), None)


def named_like(
    node: ast.expr, same_dtype: Callable[[ast.Call], ast.expr | None]
) -> ast.expr | None:
    """A variable inside `node` that has its dtype, such as `scores` in `(scores / 8).t()`."""
    inner: ast.expr | None = None
    match node:
        case _ if is_simple(node):
            return None if isinstance(node, ast.Constant) else node
        case ast.Subscript():
            inner = node.value
        case ast.UnaryOp():
            inner = node.operand
        case ast.BinOp() if _is_scale(node.right):
            inner = node.left
        case ast.BinOp() if _is_scale(node.left):
            inner = node.right
        case ast.Call():
            inner = same_dtype(node)
    return named_like(inner, same_dtype) if inner else None


def _is_scale(node: ast.expr) -> bool:
    return bool(numbers(node)) or api(node).startswith("math.")
