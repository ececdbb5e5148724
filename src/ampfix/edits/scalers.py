"""The edits that make a PyTorch training step use a GradScaler."""

import ast

from ampfix.analysis.syntax.nodes import start_of, text
from ampfix.edits.arguments import insert_first_argument
from ampfix.edits.expressions import replace, wrap
from ampfix.edits.helpers import helper
from ampfix.edits.statements import indent_step, insert_before
from ampfix.sources.source import Edit

_LOAD_STATE = '''
    def load_any_state(accelerator, *args, **kwargs):
        """A checkpoint of a float32 run holds no scaler, for which Accelerate would raise."""
        scaler = accelerator.scaler
        try:
            return accelerator.load_state(*args, **kwargs)
        except FileNotFoundError as error:
            if "scaler.pt" not in str(error):
                raise
            accelerator.scaler = None
            return accelerator.load_state(*args, **kwargs)
        finally:
            accelerator.scaler = scaler
'''


def scale(backward: ast.Call, scaler: str) -> list[Edit]:
    """Rewrite `loss.backward()` as `scaler.scale(loss).backward()`."""
    assert isinstance(backward.func, ast.Attribute)
    loss = backward.func.value
    if start_of(loss) > start_of(backward):
        return wrap(backward, f"{scaler}.scale", "")  # The loss has parentheses of its own.
    return wrap(loss, f"{scaler}.scale(", ")")


def unscale(
    before: ast.stmt, scaler: str, optimizer: ast.expr, loop: ast.For | None = None
) -> list[Edit]:
    """Insert `unscale_`. If `optimizer` is the variable of `loop`, that loop is repeated."""
    lines = [f"{scaler}.unscale_({text(optimizer)})"]
    if loop:
        lines = [f"for {text(loop.target)} in {text(loop.iter)}:", indent_step(loop) + lines[0]]
    return insert_before(before, lines)


def step(call: ast.Call, scaler: str, optimizer: ast.expr) -> list[Edit]:
    return replace(call, f"{scaler}.step({text(optimizer)})")


def load_without_scaler(call: ast.Call, accelerator: ast.expr) -> list[Edit]:
    """Let Accelerate's `load_state` read a checkpoint that has no scaler."""
    function = helper(call, _LOAD_STATE)
    renamed = replace(call.func, function.text)
    return [*function.edits, *renamed, *insert_first_argument(call, text(accelerator))]
