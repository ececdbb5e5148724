"""Remove casts to half that autocast makes by itself.

Autocast casts the input of a linear or convolution layer to the dtype that it computes in. A
`.half()` in front of one gives the same bits under float16, overflows needlessly under bfloat16,
and makes the program raise as soon as autocast is switched off.

Before:
    import torch

    layer = torch.nn.Linear(4, 2)
    x = torch.randn(8, 4)
    with torch.autocast("cuda"):
        y = layer(x.half())

After:
    import torch

    layer = torch.nn.Linear(4, 2)
    x = torch.randn(8, 4)
    with torch.autocast("cuda"):
        y = layer(x)

Declines:
    It keeps every `.float()`, casts of anything not proved to be float32 (autocast does not convert
    integers), casts whose result has any other use or reaches code with autocast off, casts that a
    flag chooses, and those in a program whose model is itself made half.
"""

from collections.abc import Iterator

from ampfix import edits
from ampfix.analysis.project import Project
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import brief
from ampfix.codemods.torch.autocast_cast.half_casts import files_with_half_casts, needless_casts
from ampfix.edits.temporaries import drop
from ampfix.rule import Fix, Proposal, Rule


def check(project: Project, module: Module) -> Iterator[Proposal]:
    for cast in needless_casts(module):
        if cast.dtype:
            change = edits.remove_argument(cast.call, cast.dtype)
        elif statement := cast.rebinding:
            change = drop(statement)
        else:
            change = edits.unwrap(cast.call, cast.tensor)
        message = (
            f"Autocast casts the input of `{brief(cast.layer)}` itself. This cast makes it raise"
            " when autocast is off."
        )
        evidence = [
            (cast.source, "the value is float32"),
            cast.region.evidence,
            (cast.layer, "it goes straight into this layer"),
        ]
        yield Proposal(cast.call, message, Fix.of(change), evidence)


RULE = Rule("autocast-cast", __doc__, check, starts_in=files_with_half_casts)
