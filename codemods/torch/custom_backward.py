"""Report an `autograd.Function` whose backward pass needs the forward pass's autocast.

A backward pass runs with autocast off. If it multiplies a half gradient by a saved float32 weight,
or runs a layer again on a saved half input, it raises. The cure names a device, which the function
does not: `custom_fwd` and `custom_bwd`.

Example:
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

Declines:
    It leaves functions that have those decorators or an autocast of their own, those that cast in
    their backward pass, and those with no matrix product or layer in both passes.
"""

import ast
from collections.abc import Iterator

from ampfix.analysis.frameworks.torch.autocast import is_lowered
from ampfix.analysis.project import Project
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import Def, last_name, module_of, walk_running
from ampfix.analysis.tensors.dtypes import cast_to
from ampfix.analysis.tensors.torch.operations import operation
from ampfix.analysis.values import classes
from ampfix.analysis.values.call_graph import own_calls
from ampfix.analysis.values.origins import is_decorated, is_opaque, origin
from ampfix.rule import Proposal, Rule

_BASES = ("torch.autograd.Function", "torch.autograd.function.Function")
_MESSAGE = (
    "This runs with autocast off, on tensors that the forward pass made or took in half. Decorate"
    " `forward` with `torch.amp.custom_fwd` and `backward` with `custom_bwd`, or, to run a layer"
    " again, use `torch.utils.checkpoint`."
)


def check(project: Project, module: Module) -> Iterator[Proposal]:
    for cls in module.all(ast.ClassDef):
        own = {method.name: method for method in classes.methods(cls)}
        forward, backward = own.get("forward"), own.get("backward")
        if not (forward and backward) or classes.library_bases(cls).isdisjoint(_BASES):
            continue
        if _minds_autocast(forward) or _minds_autocast(backward) or _casts(backward):
            continue
        product = _product(backward) if _product(forward) else None
        if found := product or _rerun(backward):
            yield Proposal(found, _MESSAGE, None, [(forward, "this pass runs under autocast")])


def _minds_autocast(method: Def) -> bool:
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


RULE = Rule(
    "custom-backward", __doc__, check, triggers=("Function",), fixes=False, severity="crash"
)
