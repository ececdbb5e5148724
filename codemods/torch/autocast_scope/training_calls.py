"""The backward passes and optimizer steps that run inside an autocast region."""

import ast

from ampfix.analysis.frameworks.torch.autocast import autocast_at
from ampfix.analysis.frameworks.torch.regions import Region
from ampfix.analysis.frameworks.torch.steps import steps_optimizer
from ampfix.analysis.syntax.nodes import contains
from ampfix.analysis.tensors.torch.operations import operation
from ampfix.analysis.values.call_graph import reachable_calls
from ampfix.analysis.values.calls import receiver


def training_calls(region: Region) -> tuple[list[ast.Call], list[ast.Call]]:
    """The backward passes and the optimizer steps that run under a region."""
    backwards, steps = [], []
    for call in reachable_calls(region.node):
        name = call.func.attr if isinstance(call.func, ast.Attribute) else ""
        if name not in ("backward", "step") or receiver(call) is None:
            continue
        inner = autocast_at(call)
        if inner is None or (inner.node is not region.node and contains(inner.node, call)):
            continue
        if name == "step" and steps_optimizer(call):
            steps.append(call)
        elif name == "backward" and operation(call):
            backwards.append(call)
    return backwards, steps
