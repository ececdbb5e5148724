"""Give Fourier transforms and linear algebra float32.

These operations have no half kernels, or have them only for some sizes and devices. Neither CUDA
autocast nor a Keras policy widens their input, so they raise on what a half layer gives them. So do
the few torch operations, such as `lerp` and `heaviside`, that get a half and a float32 operand.
Sparse COO products and low-rank decompositions raise under CUDA autocast whatever they are given.
Under CPU autocast, and under `mixed_bfloat16`, it goes by the kernels that a CPU has. The half
input is cast up; where it may also be float64 or complex, the cast leaves that as it is.

Before:
    import torch

    def spectrum(model, x):
        with torch.autocast("cuda"):
            return torch.fft.rfft(model(x))

After:
    import torch

    def spectrum(model, x):
        with torch.autocast("cuda"):
            return torch.fft.rfft(model(x).float())

Declines:
    It leaves inputs that are float32 or unknown, operations that CPU autocast widens by itself in a
    CPU region, and torch code that neither autocast nor a forward pass reaches. It reports
    operands of two dtypes, an operation in place, and a program whose weights are half. The cast of
    a network's own input, which no layer is seen to give, is unsafe.
"""

import ast
from collections.abc import Iterator

from ampfix.analysis.frameworks.torch.autocast import autocast_at
from ampfix.analysis.frameworks.torch.float64 import float64_program
from ampfix.analysis.frameworks.torch.widths import categories, widths
from ampfix.analysis.project import Project
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import brief, is_simple, statement_of, text
from ampfix.analysis.values.origins import api
from ampfix.codemods.float32_only_op.casts import upcast_fix
from ampfix.codemods.float32_only_op.kernels import (
    WORDS,
    float32_only_calls,
    lowered_calls,
    mismatched_calls,
)
from ampfix.edits.autocast_blocks import autocast_off
from ampfix.edits.casts import TORCH
from ampfix.edits.statements import enclose
from ampfix.errors import EditError
from ampfix.rule import Fix, Proposal, Rule


def _with_autocast_off(call: ast.Call) -> Fix | None:
    """For a product of variables that is all of its statement."""
    statement = statement_of(call)
    is_alone = isinstance(statement, ast.Assign | ast.Return) and statement.value is call
    if not (is_alone and api(call) and all(map(is_simple, call.args))) or call.keywords:
        return None
    if len(call.args) < 2 or float64_program(call):
        return None
    try:
        header, imports = autocast_off(call, autocast_at(call), text(call.args[-1]))
        halves = (given for given in call.args if categories(widths(given)) != {"float32"})
        return Fix.of(imports, enclose([statement], header), *map(TORCH.around, halves))
    except EditError:
        return None


def check(project: Project, module: Module) -> Iterator[Proposal]:
    for call, refused, evidence in float32_only_calls(module):
        message = f"`{brief(call)}` raises on {refused}, for which it has no general kernel."
        if not (fix := upcast_fix(call)):
            message += " Cast its input to float32 and its result back, or pin the whole layer."
        elif fix.level == "unsafe":
            message += " Nothing shows whether its input is half."
        yield Proposal(call, message, fix, evidence)
    for call, evidence in lowered_calls(module):
        message = f"CUDA autocast runs `{brief(call)}` in half, for which CUDA has no kernel."
        if not (fix := _with_autocast_off(call)):
            message += " Switch autocast off round it, and give it float32."
        yield Proposal(call, message, fix, evidence)
    for call, evidence in mismatched_calls(module):
        message = (
            f"`{brief(call)}` gets a half and a float32 operand, and raises. Cast the half one"
            " to the other's dtype."
        )
        yield Proposal(call, message, None, evidence)


RULE = Rule("float32-only-op", __doc__, check, triggers=WORDS, severity="crash")
