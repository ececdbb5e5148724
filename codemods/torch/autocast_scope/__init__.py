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

from collections.abc import Iterator

from ampfix.analysis.frameworks.torch.regions import enabled_regions, region_files
from ampfix.analysis.project import Project
from ampfix.analysis.syntax.module import Module
from ampfix.codemods.torch.autocast_scope.training_calls import training_calls
from ampfix.rule import Proposal, Rule

_STEP = (
    "An optimizer step runs inside autocast. Until the block ends, forward passes use cached half"
    " copies of the old weights."
)
_BACKWARD = "A backward pass runs inside autocast, in other dtypes than the forward pass chose."
_CHOICES = "End the block after the loss, or open it anew round each forward pass."


def check(project: Project, module: Module) -> Iterator[Proposal]:
    for region in project.once(enabled_regions):
        if region.is_option or region.path != module.path:
            continue
        backwards, steps = training_calls(region)
        evidence = [(call, "the backward pass") for call in backwards]
        evidence += [(call, "the optimizer step") for call in steps]
        if evidence:
            message = f"{_STEP if steps else _BACKWARD} {_CHOICES}"
            yield Proposal(region.node, message, None, evidence)


RULE = Rule(
    "autocast-scope", __doc__, check, starts_in=region_files, fixes=False, severity="wrong-numbers"
)
