"""Report half weights that are trained.

Mixed precision keeps the weights in float32 and only computes in half. With the weights and the
optimizer's state in half, an update smaller than about a thousandth of a weight is rounded away,
Adam's epsilon is 0 in float16, and torch's GradScaler raises. Training stalls or turns NaN. Going
back to float32 weights changes memory use and checkpoints, so that is the owner's choice.

Example:
    import torch

    model = torch.nn.Linear(4, 1).half()
    optimizer = torch.optim.Adam(model.parameters())

Declines:
    It leaves half models that only predict, copies made for saving or averaging, and models that
    are converted after training or converted back.
"""

from collections.abc import Iterator

from ampfix.analysis.project import Project, cite
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import brief
from ampfix.codemods.pure_half import keras_weights
from ampfix.codemods.pure_half.torch_weights import trained_in_half
from ampfix.rule import Proposal, Rule

_HALF_WORDS = ("half", "float16", "bfloat16")


def _files(project: Project) -> list[str]:
    halves = project.holding(_HALF_WORDS)
    return project.holding([*_HALF_WORDS, "parameters", "named_parameters"]) if halves else []


def check(project: Project, module: Module) -> Iterator[Proposal]:
    for setting in keras_weights.half_settings(module):
        if training := keras_weights.training_call(module):
            message = (
                f"`{brief(setting)}` makes the weights half, and they are trained "
                f"({cite(training)}): small updates are lost. Set the policy `mixed_float16` or "
                "`mixed_bfloat16` instead, or keep half weights for inference only."
            )
            yield Proposal(setting, message, None, [(training, "the weights are trained here")])
    for conversion, optimizer in trained_in_half(module):
        message = (
            f"The weights are made half, and then trained ({cite(optimizer)}): small updates are "
            "lost, and a GradScaler raises. Leave them float32 and use autocast, or keep float32 "
            "master weights in the optimizer."
        )
        yield Proposal(conversion, message, None, [(optimizer, "this optimizer updates them")])


RULE = Rule(
    "pure-half",
    __doc__,
    check,
    starts_in=_files,
    crosses_files=True,
    fixes=False,
    severity="wrong-numbers",
)
