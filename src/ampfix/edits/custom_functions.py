"""Makes the backward pass of an `autograd.Function` run under the forward pass's autocast."""

import ast

from ampfix.analysis.frameworks.gpu_choice import chooses_gpu_after
from ampfix.analysis.frameworks.versions import may_be_older_than
from ampfix.analysis.syntax.nodes import module_of, start_of
from ampfix.analysis.values import classes
from ampfix.analysis.values.origins import is_decorated
from ampfix.edits.expressions import splice
from ampfix.edits.spelling import quoted, spell
from ampfix.edits.statements import indentation
from ampfix.errors import EditError
from ampfix.sources.source import Edit


def carry_autocast(cls: ast.ClassDef, device: str) -> list[Edit]:
    """Add `custom_fwd` and `custom_bwd`. With no `device`, they use CUDA if it is available."""
    forward, backward = (classes.method(cls, name) for name in ("forward", "backward"))
    if not (forward and backward) or classes.method(cls, "setup_context"):
        raise EditError("`forward` gets no context for `custom_fwd` to write to")
    module, edits = module_of(cls), list[Edit]()
    device = device or "cuda" * chooses_gpu_after(cls)
    package, call = "torch.amp", f"(device_type={quoted(backward, device)})"
    if device != "cpu" and may_be_older_than(module, "torch", (2, 4)):
        package, call = "torch.cuda.amp", ""
    elif not device:
        has_gpu = spell(backward, "torch.cuda.is_available")
        cuda, cpu = quoted(backward, "cuda"), quoted(backward, "cpu")
        call, edits = f"(device_type={cuda} if {has_gpu.text}() else {cpu})", [*has_gpu.edits]
    for method, name in ((forward, "custom_fwd"), (backward, "custom_bwd")):
        if not is_decorated(method, name):
            decorator, at = spell(method, f"{package}.{name}"), start_of(method)
            line = f"@{decorator.text}{call}\n{indentation(method)}"
            edits += [*decorator.edits, splice(method, at, at, line)]
    return edits
