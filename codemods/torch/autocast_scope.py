"""Report a backward pass or an optimizer step inside autocast.

Autocast belongs round the forward pass and the loss alone. It keeps half copies of the weights
until its outermost block ends, so with the optimizer step inside, later passes in that block still
use the old weights and the model silently stops learning. A backward pass inside it runs in other
dtypes than the forward pass chose.

Example:
    import torch

    def train(model, batches):
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        with torch.autocast("cuda"):
            for x, y in batches:
                optimizer.zero_grad()
                torch.nn.functional.mse_loss(model(x), y).backward()
                optimizer.step()

Declines:
    It leaves a step under a nested `enabled=False`, a scheduler's or an environment's `step`, and
    the regions that Lightning and the Hugging Face Trainer open themselves.
"""

import ast
from collections.abc import Iterator

from ampfix.analysis.frameworks.torch.autocast import autocast_at
from ampfix.analysis.frameworks.torch.regions import Region, enabled_regions, region_files
from ampfix.analysis.frameworks.torch.steps import steps_optimizer
from ampfix.analysis.project import Project
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import contains
from ampfix.analysis.tensors.torch.operations import operation
from ampfix.analysis.values.call_graph import reachable_calls
from ampfix.analysis.values.calls import receiver
from ampfix.rule import Proposal, Rule

_STEP = (
    "An optimizer step runs inside autocast. Until the block ends, forward passes use cached half"
    " copies of the old weights."
)
_BACKWARD = "A backward pass runs inside autocast, in other dtypes than the forward pass chose."
_CHOICES = "End the block after the loss, or open it anew round each forward pass."


def _training_calls(region: Region) -> tuple[list[ast.Call], list[ast.Call]]:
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


def check(project: Project, module: Module) -> Iterator[Proposal]:
    for region in project.once(enabled_regions):
        if region.is_option or region.path != module.path:
            continue
        backwards, steps = _training_calls(region)
        evidence = [(call, "the backward pass") for call in backwards]
        evidence += [(call, "the optimizer step") for call in steps]
        if evidence:
            message = f"{_STEP if steps else _BACKWARD} {_CHOICES}"
            yield Proposal(region.node, message, None, evidence)


RULE = Rule(
    "autocast-scope", __doc__, check, starts_in=region_files, fixes=False, severity="wrong-numbers"
)
