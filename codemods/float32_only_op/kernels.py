"""Calls that have no half kernel, and are given a half value."""

import ast
from collections.abc import Iterator

from ampfix.analysis.frameworks.half import Evidence, keras_half
from ampfix.analysis.frameworks.torch.autocast import autocast_at, runs_in_forward
from ampfix.analysis.frameworks.torch.widths import autocast_half, mixed_widths
from ampfix.analysis.library import ops
from ampfix.analysis.library.ops import OPERANDS
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.tensors.keras import operations as keras_operations
from ampfix.analysis.tensors.torch.operations import operation
from ampfix.analysis.values.calls import library_calls, method_calls

_GPU_KERNELS = (".nn.", ".image.", ".backend.", ".special.")
"""The records show what a CPU lacks. In these modules, a GPU mostly has it."""

_NAMES = [
    name
    for name, op in {**ops.mentioning("half"), **ops.mentioning("float16")}.items()
    if op.library != "numpy"
    and "float32" not in op.refuses
    and ("float16" in op.refuses or (op.dtype == "complex" and "bfloat16" in op.refuses))
    and not any(module in name for module in _GPU_KERNELS)
]
_METHODS = [name.rpartition(".")[2] for name in _NAMES if name.startswith("torch.Tensor.")]
WORDS = sorted({name.rpartition(".")[2] for name in _NAMES})


def float32_only_calls(module: Module) -> Iterator[tuple[ast.Call, Evidence]]:
    found = [call for call, _ in library_calls(module, *_NAMES)] + method_calls(module, *_METHODS)
    for call in dict.fromkeys(found):
        if op := keras_operations.operation(call):
            given = op.tensors(*OPERANDS) if op.record and "float16" in op.record.refuses else []
            if given and (evidence := keras_half(given[0])):
                yield call, evidence
        elif (op := operation(call)) and (record := op.record) and (given := op.given(*OPERANDS)):
            region = autocast_at(call)
            widens = record.autocast.get((region and region.device) or "cuda") == "float32"
            if widens and (region or runs_in_forward(call)):
                continue
            half = autocast_half(*mixed_widths(given[0]))
            if half and half.sure and not half.cpu_only and half.dtypes & record.refuses:
                yield call, half.evidence or [(given[0], "a layer before this one may give half")]
