"""Move from the deprecated `torch.cuda.amp` to `torch.amp`.

PyTorch 2.4 deprecates the `autocast`, `GradScaler`, `custom_fwd` and `custom_bwd` of
`torch.cuda.amp` and `torch.cpu.amp`. Their successors take the device first, so a plain rename
breaks: `autocast(flag)` raises, and `GradScaler(1024.0)` silently loses its initial scale. The
old `autocast` has a fixed default dtype, and the new one inherits it, so the dtype is written out
where the repository chooses another one anywhere. The program behaves as before, and needs PyTorch
2.4 or newer.

Before:
    import torch

    def loss_of(model, x, use_amp):
        with torch.cuda.amp.autocast(use_amp):
            return model(x).mean()

After:
    import torch

    def loss_of(model, x, use_amp):
        with torch.amp.autocast("cuda", enabled=use_amp):
            return model(x).mean()

Declines:
    It does nothing where the repository allows a PyTorch older than 2.4, and leaves fallbacks for
    older versions. Where nothing shows the version, the fix is unsafe. It reports subclasses,
    `*args`, the old names used as values, and scalers that an `isinstance` test depends on. It
    also reports `GradScaler(flag)`, whose first argument is the initial scale and never was
    `enabled`.
"""

import ast
from collections.abc import Iterator

from ampfix.analysis.frameworks.versions import requirements
from ampfix.analysis.project import Project, cite
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import text
from ampfix.codemods.torch.amp_api import amp_names, old_amp
from ampfix.codemods.torch.amp_api.old_amp import OldUse
from ampfix.rule import Fix, Proposal, Rule, Site


def _obstacle(project: Project, use: OldUse) -> str:
    if use.name == "GradScaler" and (test := project.once(old_amp.scaler_class_test)):
        return f"The new scaler would fail the class test at {cite(test)}: change both together."
    if use.call and any(isinstance(given, ast.Starred) for given in use.call.args):
        return "The order of the arguments has changed, so pass them by keyword first."
    if not (use.call or use.is_annotation or (use.is_decorator and "custom_" in use.name)):
        return (
            f'It is not called here. Whatever calls it has to pass "{use.device}" '
            "as well, as `functools.partial` can."
        )
    return ""


def _deprecated(project: Project, module: Module) -> Iterator[Proposal]:
    stated = requirements(project, "torch", module.path)
    if any(requirement.allows_older_than((2, 4)) for requirement in stated):
        return
    uses = [use for use in old_amp.old_uses(module) if not use.is_class_test]
    rewritten = [use for use in uses if not _obstacle(project, use)]
    imports = {use: amp_names.movable_import(use, rewritten) for use in rewritten}
    known = [requirement for requirement in stated if requirement.is_at_least((2, 4))]
    for use in uses:
        old = f"torch.{use.device}.amp.{use.name}"
        message = f"`{old}` is deprecated for `torch.amp.{use.name}`, which takes the device."
        evidence: list[tuple[ast.AST | Site, str]] = [(use.node, f"this is {old}")]
        evidence += ((r.site, "torch 2.4 or newer is required") for r in known[:1] if r.site)
        if use not in rewritten:
            yield Proposal(use.node, f"{message} {_obstacle(project, use)}", None, evidence)
            continue
        if statement := imports[use]:
            shared = (other for other in rewritten if imports[other] is statement)
            changes = [amp_names.move_import(statement), *map(amp_names.new_arguments, shared)]
        else:
            changes = [amp_names.new_name(use), amp_names.new_arguments(use)]
        fix = Fix.of(*changes, safe=bool(known))
        caveat = "" if known else " That needs torch 2.4, and the repository names no version."
        yield Proposal(use.node, message + caveat, fix, evidence)


def check(project: Project, module: Module) -> Iterator[Proposal]:
    yield from _deprecated(project, module)
    for switch in old_amp.switches_as_scales(module):
        message = (
            f"`{text(switch)}` is taken as the scaler's initial scale, so the scale starts at 1 or "
            f"0 and the scaler is never off. If it is a switch, write `enabled={text(switch)}`."
        )
        yield Proposal(switch, message, None, [(switch, "this position is `init_scale`")])


RULE = Rule("amp-api", __doc__, check, triggers=old_amp.NAMES)
