"""Calls that have no half kernel, and are given a half value."""

import ast
from collections.abc import Iterator

from ampfix.analysis.frameworks.half import Evidence, keras_half
from ampfix.analysis.frameworks.torch.autocast import autocast_at, runs_in_forward
from ampfix.analysis.frameworks.torch.widths import autocast_half, kinds, mixed_widths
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
_STRICT = [
    name
    for name, op in ops.mentioning(": match").items()
    if op.library == "torch"
    and not (op.autocast or op.having("index", "mask") or "range" in op.traits or ".nn." in name)
    and name not in _NAMES
]
"""They want their operands in one dtype, and autocast does not see to that."""

WORDS = sorted({name.rpartition(".")[2] for name in (*_NAMES, *_STRICT)})


def _calls(module: Module, names: list[str]) -> list[ast.Call]:
    methods = [name.rpartition(".")[2] for name in names if name.startswith("torch.Tensor.")]
    found = [call for call, _ in library_calls(module, *names)] + method_calls(module, *methods)
    return list(dict.fromkeys(found))


def mismatched_calls(module: Module) -> Iterator[tuple[ast.Call, Evidence]]:
    """Those that get a half operand and a float32 one."""
    for call in _calls(module, _STRICT):
        if (op := operation(call)) and len(given := op.given(*OPERANDS)) > 1:
            found = mixed_widths(*given)
            halves = (autocast_half(one) for one in found if kinds(one) == {"half"})
            half = next((h for h in halves if h and h.sure and not h.cpu_only), None)
            if half and any(kinds(one) == {"float32"} for one in found):
                yield call, half.evidence


def float32_only_calls(module: Module) -> Iterator[tuple[ast.Call, Evidence]]:
    for call in _calls(module, _NAMES):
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
