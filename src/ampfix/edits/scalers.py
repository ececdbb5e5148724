"""The edits that take a PyTorch training step through a GradScaler."""

import ast

from ampfix.analysis.syntax.nodes import start_of, text
from ampfix.edits.expressions import replace, wrap
from ampfix.edits.statements import indent_step, insert_before
from ampfix.sources.source import Edit


def scale(backward: ast.Call, scaler: str) -> list[Edit]:
    """`scaler.scale(loss).backward()`."""
    assert isinstance(backward.func, ast.Attribute)
    loss = backward.func.value
    if start_of(loss) > start_of(backward):
        return wrap(backward, f"{scaler}.scale", "")  # The loss has parentheses of its own.
    return wrap(loss, f"{scaler}.scale(", ")")


def unscale(
    before: ast.stmt, scaler: str, optimizer: ast.expr, loop: ast.For | None = None
) -> list[Edit]:
    """`loop` is the one in which `optimizer` stands for each of several."""
    lines = [f"{scaler}.unscale_({text(optimizer)})"]
    if loop:
        lines = [f"for {text(loop.target)} in {text(loop.iter)}:", indent_step(loop) + lines[0]]
    return insert_before(before, lines)


def step(call: ast.Call, scaler: str, optimizer: ast.expr) -> list[Edit]:
    return replace(call, f"{scaler}.step({text(optimizer)})")
