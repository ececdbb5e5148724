"""Calls that have no half kernel, and are given a half value."""

import ast
from collections.abc import Iterator

from ampfix.analysis.frameworks.half import Evidence, keras_half, torch_half
from ampfix.analysis.frameworks.torch.autocast import autocast_at
from ampfix.analysis.library import autocast as table
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import argument
from ampfix.analysis.tensors.torch.operations import operation
from ampfix.analysis.values.calls import library_calls, method_calls
from ampfix.analysis.values.origins import api

WORDS = [name.rpartition(".")[2] for name in (*table.NO_HALF_KERNEL, *table.KERAS_NO_HALF_KERNEL)]


def float32_only_calls(module: Module) -> Iterator[tuple[ast.Call, Evidence]]:
    names = (f"torch.{name}" for name in table.NO_HALF_KERNEL)
    found = [call for call, _ in library_calls(module, *names, *table.KERAS_NO_HALF_KERNEL)]
    found += method_calls(module, *(name for name in table.NO_HALF_KERNEL if "." not in name))
    for call in dict.fromkeys(found):
        if api(call) in table.KERAS_NO_HALF_KERNEL:
            given = argument(call, 0, "input", "x", "signals", "input_tensor", "matrix", "real")
            first = given.elts[0] if isinstance(given, ast.Tuple) and given.elts else given
            if first and (evidence := keras_half(first)):
                yield call, evidence
        elif (op := operation(call)) and op.name in table.NO_HALF_KERNEL:
            given, region = op.argument(0, "input", "A"), autocast_at(call)
            is_widened = region and region.device == "cpu" and op.name in table.CPU_WIDENED
            if given and not is_widened and (half := torch_half(given)):
                yield call, half.evidence
