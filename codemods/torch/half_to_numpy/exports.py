"""Tensors that autocast has made half, on their way to NumPy."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from ampfix.analysis.frameworks.half import Half, why_half
from ampfix.analysis.frameworks.torch.autocast import module_files
from ampfix.analysis.frameworks.torch.widths import Category, categories, operand_widths
from ampfix.analysis.library.third_party import ARRAY_LIBRARIES
from ampfix.analysis.project import Project
from ampfix.analysis.queries import locally
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import argument, function_of, method_call_on, passed_to
from ampfix.analysis.tensors.dtypes import cast_to, dtype_of, named_dtypes
from ampfix.analysis.tensors.facts import INTEGERS
from ampfix.analysis.tensors.torch.operations import operation
from ampfix.analysis.values.calls import library_calls, method_calls, receiver
from ampfix.analysis.values.containers import is_container
from ampfix.analysis.values.origins import api, merged_origin

_DISPLAYS = ast.List | ast.ListComp | ast.Tuple
_TO_ARRAY = ("numpy.array", "numpy.asarray", "numpy.asanyarray")


@dataclass(frozen=True, slots=True)
class Export:
    """A tensor that may be half on its way to NumPy."""

    call: ast.Call
    tensor: ast.expr
    """The place for a cast: before the move to the CPU."""
    half: Half
    categories: set[Category]


def _before_move(node: ast.expr) -> ast.expr:
    inner = node
    while (op := operation(inner)) and op.receiver and op.name in ("cpu", "to", "detach"):
        if cast_to(op, None) is not None:
            break
        inner = op.receiver
        if op.name != "detach":
            return inner
    return node


def _is_upcast(call: ast.Call) -> bool:
    after = method_call_on(call)
    given = argument(after[1], 0, "dtype") if after and after[0] == "astype" else None
    dtype = given or (argument(call, 1, "dtype") if api(call) else None)
    return dtype is not None and "float16" not in named_dtypes(dtype)


def _goes_to_numpy_library(node: ast.AST) -> bool:
    """Whether a tensor is passed to a function that makes an array of it."""
    called = method_call_on(node)
    passed = passed_to(called[1] if called and called[0] == "detach" else node)
    return passed is not None and api(passed[0]).startswith(ARRAY_LIBRARIES)


def _is_no_float_tensor(node: ast.expr) -> bool:
    facts = dtype_of(node)
    others = (f.listed or f.kind not in ("torch", "") or f.dtype in INTEGERS for f in facts)
    return bool(facts) and all(others)


def exports(module: Module) -> Iterator[Export]:
    found = [(call, receiver(call)) for call in method_calls(module, "numpy")]
    found += ((call, argument(call, 0)) for call, _ in library_calls(module, *_TO_ARRAY))
    found += (
        (moved, moved) for moved in method_calls(module, "cpu") if _goes_to_numpy_library(moved)
    )
    for call, tensor in found:
        if tensor is None or isinstance(tensor, _DISPLAYS):
            continue
        if locally(tensor, _is_no_float_tensor):
            continue
        if api(call) and any(map(is_container, merged_origin(tensor))):
            continue
        [possible] = operand_widths(tensor)
        if not (half := why_half(possible)) or (api(call) and "other" in categories(possible)):
            continue
        # If autocast is only assumed, a value that may also hold integers is left.
        if not half.region and (
            not half.witness or categories(possible) - {"half", "float32", "unknown"}
        ):
            continue
        if not half.sure and half.witness and function_of(half.witness) is not function_of(call):
            continue
        halves = filter(None, (why_half([fact]) for fact in possible))
        if any("bfloat16" in one.dtypes for one in halves) or not _is_upcast(call):
            yield Export(call, _before_move(tensor), half, categories(possible))


def files_with_exports(project: Project) -> list[str]:
    named = project.holding(("numpy", "array", "asarray", "asanyarray", "cpu"))
    return sorted(set(named).intersection(module_files(project)))
