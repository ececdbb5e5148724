"""Widen autocast's results before they go to NumPy.

NumPy has no bfloat16, so `.numpy()` raises on it. float16 converts, but sums then overflow at 65504
and NumPy's linear algebra refuses it. `.float()` comes first, and does nothing with autocast off.

Before:
    import torch

    def predict(model, x):
        with torch.no_grad(), torch.autocast("cuda", dtype=torch.bfloat16):
            logits = model(x)
        return logits.cpu().numpy(), logits.argmax(1).cpu().numpy()

After:
    import torch

    def predict(model, x):
        with torch.no_grad(), torch.autocast("cuda", dtype=torch.bfloat16):
            logits = model(x)
        return logits.float().cpu().numpy(), logits.argmax(1).cpu().numpy()

Declines:
    It leaves indices, comparisons, losses and whatever else is not half, `.item()` and `.tolist()`,
    and values that neither autocast nor a forward pass reaches. It reports a conversion that also
    serves integers or float64. Where something unknown takes part, such as the second result of a
    model that cannot be seen, the cast is an unsafe fix.
"""

from collections.abc import Iterator

from ampfix.analysis.project import Project
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import brief
from ampfix.codemods.torch.half_to_numpy.exports import exports, files_with_exports
from ampfix.edits.casts import TORCH
from ampfix.results import Severity
from ampfix.rule import Fix, Proposal, Rule

_FAULTS = {"bfloat16": "raises on bfloat16", "float16": "overflows in float16"}


def check(project: Project, module: Module) -> Iterator[Proposal]:
    for export in exports(module):
        dtypes = sorted(export.half.dtypes)
        faults = " and ".join(_FAULTS[dtype] for dtype in dtypes)
        message = (
            f"`{brief(export.tensor)}` is {' or '.join(dtypes)} under autocast. NumPy {faults}."
        )
        fix = None
        if export.categories & {"integer", "float64", "other", "number"}:
            message += (
                " Other kinds of value come here too: call `.float()` where the half one is passed,"
                " or cast here only if the tensor is half."
            )
        else:
            safe = export.half.sure and "unknown" not in export.categories
            fix = Fix.of(TORCH.around(export.tensor), safe=safe)
        severity: Severity = "crash" if "bfloat16" in dtypes else "wrong-numbers"
        yield Proposal(export.call, message, fix, export.half.evidence, severity)


RULE = Rule("half-to-numpy", __doc__, check, starts_in=files_with_exports, severity="crash")
