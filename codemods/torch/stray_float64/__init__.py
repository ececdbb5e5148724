"""Narrow an explicit float64 that reaches a float32 layer.

One tensor made with `dtype=torch.float64` or `.double()` promotes everything that it is added to,
and the next layer raises, with or without autocast. In the `forward` of a network that the
repository never builds, the weights' dtype is used, so that its users can still call `double()`.
In the rest of such a network's code, if it is a package's, the fix is unsafe. A default or a
global that holds the dtype stays, and the tensor is cast where it meets the layer.

Before:
    import torch

    layer = torch.nn.Linear(4, 2)
    noise = torch.randn(8, 4, dtype=torch.float64)
    output = layer(noise)

After:
    import torch

    layer = torch.nn.Linear(4, 2)
    noise = torch.randn(8, 4, dtype=torch.float32)
    output = layer(noise)

Declines:
    It leaves accumulators and other values that reach no layer, values that are cast on the way,
    gradient checks, and programs whose networks are float64.
"""

from collections.abc import Iterator

from ampfix import edits
from ampfix.analysis.frameworks.torch.float64 import WORDS
from ampfix.analysis.project import Project
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import last_name
from ampfix.analysis.tensors.dtypes import dtype_of
from ampfix.codemods.torch.stray_float64.strays import stray_float64
from ampfix.edits.casts import recast
from ampfix.edits.narrowing import proposal
from ampfix.rule import Proposal, Rule

_NARROWER = {"float64": "float32", "double": "float32", "DoubleTensor": "FloatTensor"}


def check(project: Project, module: Module) -> Iterator[Proposal]:
    for call, spelled, decision in stray_float64(module):
        is_tensor = all(fact.kind == "torch" for fact in dtype_of(call))
        if decision.sites or not decision.level:
            yield proposal(call, decision, [])
        elif decision.dtype and spelled is None:
            yield proposal(call, decision, recast(call, decision.dtype))
        elif decision.dtype and spelled and is_tensor and last_name(spelled) != "DoubleTensor":
            yield proposal(call, decision, edits.replace(spelled, decision.dtype))
        elif spelled is None:
            yield proposal(call, decision, edits.rename(call.func, {"double": "float"}))
        else:
            yield proposal(call, decision, edits.rename(spelled, _NARROWER))


RULE = Rule("stray-float64", __doc__, check, triggers=WORDS, severity="crash")
