"""Hand-written gradient steps."""

import ast
from dataclasses import dataclass

from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import argument, statement_of
from ampfix.analysis.values.abstract import AllocationSite
from ampfix.analysis.values.calls import method_calls, receiver
from ampfix.analysis.values.origins import origin


@dataclass(frozen=True, slots=True)
class GradientStep:
    tape: ast.stmt
    gradient: ast.Call
    loss: ast.expr


def gradient_steps(module: Module) -> list[GradientStep]:
    """Each `tape.gradient(loss, ...)` of a file."""
    steps = []
    for call in method_calls(module, "gradient"):
        sites = (value for value in origin(receiver(call)) if isinstance(value, AllocationSite))
        tapes = [site for site in sites if site.api == "tensorflow.GradientTape"]
        if tapes and (loss := argument(call, 0, "target")):
            steps.append(GradientStep(statement_of(tapes[0].node), call, loss))
    return steps
