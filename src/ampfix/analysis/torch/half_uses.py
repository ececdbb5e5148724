"""What is done with autocast's results and inside its regions that should not be."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass

from ampfix.analysis.calls import library_calls, method_calls, receiver, targets
from ampfix.analysis.dtypes import named_dtypes
from ampfix.analysis.module import Module
from ampfix.analysis.nodes import (
    argument,
    contains,
    function_of,
    last_name,
    method_call_on,
    module_of,
    passed_to,
    text,
)
from ampfix.analysis.origins import api, is_opaque, origin
from ampfix.analysis.project import Project
from ampfix.analysis.reach import own_calls
from ampfix.analysis.torch.autocast import Region, autocast_at, autocast_files
from ampfix.analysis.torch.nearness import definitions_named, is_worth_asking, near_files
from ampfix.analysis.torch.operations import cast_to, library_name, operation
from ampfix.analysis.torch.widths import Kind, Width, autocast_half, kinds, widths

_MAX_FUNCTIONS = 30
_DISPLAYS = ast.List | ast.ListComp | ast.Tuple
_TO_ARRAY = ("numpy.array", "numpy.asarray", "numpy.asanyarray")
_ARRAY_LIBRARIES = ("sklearn.", "scipy.", "matplotlib.", "pandas.")
_EXPORT = re.compile(rb"\.numpy\(|array\(.*\.(?:cpu|detach)\(|\.cpu\(\)[,)]|autocast")


@dataclass(frozen=True, slots=True)
class Export:
    """A tensor that may be half on its way to NumPy."""

    call: ast.Call
    tensor: ast.expr
    """The place for a cast: before the move to the CPU."""
    half: Width
    kinds: set[Kind]


def _before_move(node: ast.expr) -> ast.expr:
    inner = node
    while (op := operation(inner)) and op.receiver and op.name in ("cpu", "to", "detach"):
        if cast_to(op, None) is not None:
            break
        inner = op.receiver
        if op.name != "detach":
            return inner
    return node


def _is_widened(call: ast.Call) -> bool:
    after = method_call_on(call)
    given = argument(after[1], 0, "dtype") if after and after[0] == "astype" else None
    told = given or (argument(call, 1, "dtype") if api(call) else None)
    return told is not None and "float16" not in named_dtypes(told)


def _goes_to_numpy_library(node: ast.AST) -> bool:
    """Whether a tensor is handed to a function that makes an array of it."""
    called = method_call_on(node)
    passed = passed_to(called[1] if called and called[0] == "detach" else node)
    return passed is not None and api(passed[0]).startswith(_ARRAY_LIBRARIES)


def exports(module: Module) -> Iterator[Export]:
    found = [(call, receiver(call)) for call in method_calls(module, "numpy")]
    found += ((call, argument(call, 0)) for call, _ in library_calls(module, *_TO_ARRAY))
    found += (
        (moved, moved) for moved in method_calls(module, "cpu") if _goes_to_numpy_library(moved)
    )
    for call, tensor in found:
        if tensor is None or isinstance(tensor, _DISPLAYS) or not is_worth_asking(call, tensor):
            continue
        possible = widths(tensor)
        if not (half := autocast_half(possible)) or (api(call) and "foreign" in kinds(possible)):
            continue
        if not half.sure and half.witness and function_of(half.witness) is not function_of(call):
            continue
        dtypes = {d for width in possible if width.region for d in width.region.dtypes}
        if "bfloat16" in dtypes or not _is_widened(call):
            yield Export(call, _before_move(tensor), half, kinds(possible))


def _is_optimizer(node: ast.expr) -> bool:
    values = origin(node)
    names = [library_name(value) for value in values]
    if any(name.startswith("torch.optim.") and "lr_scheduler" not in name for name in names):
        return True
    if any(name.endswith("GradScaler") for name in names):
        return True
    cleared = (receiver(call) for call in method_calls(module_of(node), "zero_grad"))
    return any(map(is_opaque, values)) and any(n and text(n) == text(node) for n in cleared)


def _calls_towards_training(block: ast.AST) -> Iterator[ast.Call]:
    """The calls in a block, and in the functions that it enters in files that train."""
    project = module_of(block).project
    training = {*project.mentioning("backward"), *project.mentioning("zero_grad")}
    pending = [block]
    for current in pending:
        for call in own_calls(current):
            yield call
            name = last_name(call.func)
            if not training.isdisjoint(project.mentioning(name)) and len(pending) < _MAX_FUNCTIONS:
                named = [
                    f for f in definitions_named(project, name) if module_of(f).path in training
                ]
                entered = (frame.function for frame in targets(call)) if named else ()
                pending += [function for function in entered if function not in pending]


def training_calls(region: Region) -> tuple[list[ast.Call], list[ast.Call]]:
    """The backward passes and the optimizer steps that run under a region."""
    backwards, steps = [], []
    for call in _calls_towards_training(region.node):
        owner = receiver(call)
        name = call.func.attr if isinstance(call.func, ast.Attribute) else ""
        if name not in ("backward", "step") or owner is None:
            continue
        inner = autocast_at(call)
        if inner is None or (inner.node is not region.node and contains(inner.node, call)):
            continue
        if name == "step" and _is_optimizer(owner):
            steps.append(call)
        elif name == "backward" and operation(call):
            backwards.append(call)
    return backwards, steps


def files_with_exports(project: Project) -> list[str]:
    candidates = project.matching(_EXPORT, autocast_files(project))
    return sorted(near_files(project).intersection(candidates)) if candidates else []
