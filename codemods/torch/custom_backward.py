"""Run the backward pass of an `autograd.Function` under the forward pass's autocast.

A backward pass runs with autocast off. If it multiplies a half gradient by a saved float32 weight,
or runs a layer again on a saved half input, it raises. `custom_fwd` and `custom_bwd` carry the
autocast over, and change nothing in a float32 run.

Before:
    import torch

    class Project(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, weight):
            ctx.save_for_backward(x, weight)
            return x @ weight

        @staticmethod
        def backward(ctx, upstream):
            x, weight = ctx.saved_tensors
            return upstream @ weight.T, x.T @ upstream

    with torch.autocast("cuda"):
        y = Project.apply(x, weight)

After:
    import torch

    class Project(torch.autograd.Function):
        @staticmethod
        @torch.amp.custom_fwd(device_type="cuda")
        def forward(ctx, x, weight):
            ctx.save_for_backward(x, weight)
            return x @ weight

        @staticmethod
        @torch.amp.custom_bwd(device_type="cuda")
        def backward(ctx, upstream):
            x, weight = ctx.saved_tensors
            return upstream @ weight.T, x.T @ upstream

    with torch.autocast("cuda"):
        y = Project.apply(x, weight)

Declines:
    It leaves functions that have those decorators or an autocast of their own, those that cast in
    their backward pass, and those with no matrix product or layer in both passes. It reports one
    that has `setup_context`, and one that no autocast is seen to reach, since the decorators name a
    device.
"""

import ast
from collections.abc import Iterator

from ampfix.analysis.frameworks.torch.autocast import autocast_at, is_lowered
from ampfix.analysis.project import Project
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import Def, last_name, module_of, walk_running
from ampfix.analysis.tensors.dtypes import cast_to
from ampfix.analysis.tensors.torch.operations import operation
from ampfix.analysis.values import classes
from ampfix.analysis.values.call_graph import own_calls
from ampfix.analysis.values.flow import uses
from ampfix.analysis.values.origins import is_decorated, is_opaque, origin
from ampfix.edits.custom_functions import carry_autocast
from ampfix.errors import EditError
from ampfix.rule import Fix, Proposal, Rule

_BASES = ("torch.autograd.Function", "torch.autograd.function.Function")
_MESSAGE = "This runs with autocast off, on tensors that the forward pass made or took in half."
_ADVICE = (
    "Decorate `forward` with `torch.amp.custom_fwd` and `backward` with `custom_bwd`, or, to run a"
    " layer again, use `torch.utils.checkpoint`."
)


def check(project: Project, module: Module) -> Iterator[Proposal]:
    for cls in module.all(ast.ClassDef):
        own = {method.name: method for method in classes.methods(cls)}
        forward, backward = own.get("forward"), own.get("backward")
        if not (forward and backward) or classes.library_bases(cls).isdisjoint(_BASES):
            continue
        if _handles_autocast(forward) or _handles_autocast(backward) or _casts(backward):
            continue
        product = _product(backward) if _product(forward) else None
        if found := product or _rerun(backward):
            fix, evidence = _fix(cls), [(forward, "this pass runs under autocast")]
            yield Proposal(found, _MESSAGE if fix else f"{_MESSAGE} {_ADVICE}", fix, evidence)


def _fix(cls: ast.ClassDef) -> Fix | None:
    regions = filter(None, (autocast_at(use.node) for use in uses(cls)))
    if not (devices := {region.device for region in regions}):
        return None
    try:
        return Fix.of(carry_autocast(cls, "" if len(devices) > 1 else devices.pop()))
    except EditError:
        return None


def _handles_autocast(method: Def) -> bool:
    names = (last_name(node) for node in ast.walk(method))
    return is_decorated(method, "custom_fwd", "custom_bwd") or any("autocast" in n for n in names)


def _casts(method: Def) -> bool:
    operations = filter(None, map(operation, own_calls(method)))
    return any(cast_to(op, None) is not None for op in operations)


def _product(method: Def) -> ast.AST | None:
    return next(filter(is_lowered, walk_running(method)), None)


def _rerun(backward: Def) -> ast.Call | None:
    """The call of something that the forward pass was given, in order to differentiate it."""
    if not any(last_name(call.func) in ("backward", "grad") for call in own_calls(backward)):
        return None
    for call in own_calls(backward):
        is_saved = isinstance(call.func, ast.Name) or any(
            isinstance(other.ctx, ast.Store)
            for other in module_of(call).attributes.get(last_name(call.func), ())
        )
        if is_saved and any(map(is_opaque, origin(call.func))):
            return call
    return None


RULE = Rule("custom-backward", __doc__, check, triggers=("Function",), severity="crash")
