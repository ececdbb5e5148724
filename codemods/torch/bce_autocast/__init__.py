"""Take binary cross-entropy on probabilities out of autocast.

CUDA autocast refuses `binary_cross_entropy` and `BCELoss`, even on float32 inputs. Where the
sigmoid is in sight, the loss is computed from the logits instead, which is also exact where a half
sigmoid rounds to 0 or 1. Otherwise the loss runs in float32 with autocast off. That stops the
error, but a sigmoid that has saturated in half still gives a wrong loss and no useful gradient.

Before:
    import torch
    import torch.nn.functional as F

    def step(model, x, y):
        with torch.autocast("cuda"):
            return F.binary_cross_entropy(torch.sigmoid(model(x)), y)

After:
    import torch
    import torch.nn.functional as F

    def step(model, x, y):
        with torch.autocast("cuda"):
            return F.binary_cross_entropy_with_logits(model(x), y)

Declines:
    It never edits a model's own sigmoid, and leaves a loss that already runs on float32 values
    outside autocast. It reports the loss when the program has no autocast yet, when its calls
    cannot be found, and when moving it would change the order in which things run.
"""

import ast
from collections.abc import Iterator

from ampfix import edits
from ampfix.analysis.frameworks.half import why_half
from ampfix.analysis.frameworks.torch.autocast import autocast_at, autocast_in_program, region_at
from ampfix.analysis.frameworks.torch.scripting import may_be_traced
from ampfix.analysis.frameworks.torch.widths import widths
from ampfix.analysis.project import Project
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import function_of, text
from ampfix.analysis.tensors.torch.operations import is_forward
from ampfix.analysis.values.call_graph import calling_functions
from ampfix.codemods.torch.bce_autocast import bce
from ampfix.codemods.torch.bce_autocast.float32_losses import losses_in_float32, upcast
from ampfix.edits.temporaries import extract_variable, remove_assignment
from ampfix.errors import EditError
from ampfix.rule import Fix, Proposal, Rule
from ampfix.sources.source import Edit

_NAMES = {
    "binary_cross_entropy": "binary_cross_entropy_with_logits",
    "BCELoss": "BCEWithLogitsLoss",
}
_REFUSED = "CUDA autocast refuses binary cross-entropy on probabilities."
_CHOICES = (
    "Pass logits to BCEWithLogitsLoss, or compute the loss on `.float()` probabilities under"
    " `autocast(..., enabled=False)`."
)
_FROM_LOGITS = (
    "From the logits, float32 results differ by rounding and where the sigmoid saturates."
)
_TRACED = (
    "A graph that torch.fx traces keeps no `with`, and would still raise: pass logits to"
    " BCEWithLogitsLoss, or compute the loss outside the traced module."
)
_SATURATION = (
    "In float32 it runs, but a half sigmoid still saturates (from a logit of about 6 to 9), giving"
    " a wrong loss and a zero or NaN gradient; a model that returns logits avoids that."
)


def check(project: Project, module: Module) -> Iterator[Proposal]:
    for loss in bce.losses(module):
        source = (loss.reference, "this loss takes probabilities")
        if not loss.calls:
            yield Proposal(loss.reference, f"{_REFUSED} {_CHOICES}", None, [source])
        from_logits = _from_logits(loss)
        for call in loss.calls:
            given = bce.tensors(call)
            if region := autocast_at(call):
                evidence = [source, region.evidence]
                if from_logits:
                    yield Proposal(call, f"{_REFUSED} {_FROM_LOGITS}", from_logits, evidence)
                elif changes := losses_in_float32(call, region):
                    is_lost = may_be_traced(call) and _runs_in_network(call)
                    message = f"{_REFUSED} {_TRACED if is_lost else _SATURATION}"
                    yield Proposal(call, message, Fix.of(changes, safe=not is_lost), evidence)
                else:
                    yield Proposal(call, f"{_REFUSED} {_CHOICES}", None, evidence)
            elif given and (half := why_half(widths(given[0]))):
                message = f"The probabilities are half, and the loss needs one dtype. {_SATURATION}"
                fix = Fix.of(upcast(given[0]), upcast(given[1]))
                yield Proposal(call, message, fix, [source, *half.evidence])
            elif not region_at(call) and not autocast_in_program(call):
                message = f"{_REFUSED} Before switching autocast on: {_CHOICES[0].lower()}"
                yield Proposal(call, message + _CHOICES[1:], None, [source])


def _runs_in_network(call: ast.Call) -> bool:
    function = function_of(call)
    return function is not None and any(map(is_forward, calling_functions(function)))


def _from_logits(loss: bce.BceLoss) -> Fix | None:
    """Every call of one loss object has to change with it."""
    given = [bce.tensors(call) for call in loss.calls]
    sigmoids = [sigmoid for pair in given if pair and (sigmoid := bce.sigmoid_behind(pair[0]))]
    if not loss.is_private or not sigmoids or len(sigmoids) < len(given):
        return None
    try:
        changes = [edits.rename(loss.reference, _NAMES), *map(_without_sigmoid, sigmoids)]
    except (EditError, KeyError):
        return None
    return Fix.of(*changes, changes_float32=True)


def _without_sigmoid(sigmoid: bce.Sigmoid) -> list[Edit]:
    if sigmoid.read is None:
        return edits.unwrap(sigmoid.call, sigmoid.logits)
    if sigmoid.is_named:
        unused = remove_assignment(sigmoid.call) if sigmoid.is_only_read else []
        return [*edits.replace(sigmoid.read, text(sigmoid.logits)), *unused]
    number = bce.sigmoid_number(sigmoid)
    name = edits.fresh_name(sigmoid.call, f"raw_logits{number + 1 if number else ''}")
    if sigmoid.is_only_read:
        kept = remove_assignment(sigmoid.call, (name, sigmoid.logits))
    else:
        kept = extract_variable(sigmoid.logits, name)
    return [*kept, *edits.replace(sigmoid.read, name)]


RULE = Rule(
    "bce-autocast", __doc__, check, triggers=tuple(_NAMES), crosses_files=True, severity="crash"
)
