"""The backward passes and optimizer steps that run inside an autocast region."""

import ast
from collections.abc import Iterator

from ampfix.analysis.frameworks.torch.autocast import Region, autocast_at
from ampfix.analysis.frameworks.torch.nearness import definitions_named
from ampfix.analysis.syntax.nodes import (
    contains,
    last_name,
    module_of,
    text,
)
from ampfix.analysis.tensors.torch.operations import library_name, operation
from ampfix.analysis.values.call_graph import own_calls
from ampfix.analysis.values.calls import method_calls, receiver, targets
from ampfix.analysis.values.origins import is_opaque, origin

_MAX_FUNCTIONS = 30


def _is_optimizer(node: ast.expr) -> bool:
    values = origin(node)
    names = [library_name(value) for value in values]
    if any(name.startswith("torch.optim.") and "lr_scheduler" not in name for name in names):
        return True
    if any(name.endswith("GradScaler") for name in names):
        return True
    cleared = (receiver(call) for call in method_calls(module_of(node), "zero_grad"))
    return any(map(is_opaque, values)) and any(n and text(n) == text(node) for n in cleared)


def _calls_towards_training(block: ast.AST) -> Iterator[ast.Call]:
    """The calls in a block, and in the functions that it enters in files that train."""
    project = module_of(block).project
    training = {*project.mentioning("backward"), *project.mentioning("zero_grad")}
    pending = [block]
    for current in pending:
        for call in own_calls(current):
            yield call
            name = last_name(call.func)
            if not training.isdisjoint(project.mentioning(name)) and len(pending) < _MAX_FUNCTIONS:
                named = [
                    f for f in definitions_named(project, name) if module_of(f).path in training
                ]
                entered = (frame.function for frame in targets(call)) if named else ()
                pending += [function for function in entered if function not in pending]


def training_calls(region: Region) -> tuple[list[ast.Call], list[ast.Call]]:
    """The backward passes and the optimizer steps that run under a region."""
    backwards, steps = [], []
    for call in _calls_towards_training(region.node):
        owner = receiver(call)
        name = call.func.attr if isinstance(call.func, ast.Attribute) else ""
        if name not in ("backward", "step") or owner is None:
            continue
        inner = autocast_at(call)
        if inner is None or (inner.node is not region.node and contains(inner.node, call)):
            continue
        if name == "step" and _is_optimizer(owner):
            steps.append(call)
        elif name == "backward" and operation(call):
            backwards.append(call)
    return backwards, steps
