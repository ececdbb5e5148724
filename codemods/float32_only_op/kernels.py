"""Calls that have no half kernel, and are given a half value."""

import ast
from collections.abc import Iterator

from ampfix.analysis.frameworks.half import Evidence, policy_dtypes, why_half
from ampfix.analysis.frameworks.keras.policy import is_bfloat16_program
from ampfix.analysis.frameworks.torch.autocast import autocast_at, runs_in_forward
from ampfix.analysis.frameworks.torch.widths import categories, operand_widths
from ampfix.analysis.library import ops
from ampfix.analysis.library.autocast import DEVICES
from ampfix.analysis.library.ops import GROUPS, OPERANDS, Op
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.tensors.keras import operations as keras_operations
from ampfix.analysis.tensors.operations import Operation
from ampfix.analysis.tensors.torch.operations import operation
from ampfix.analysis.values.calls import library_calls, method_calls

_GPU_KERNELS = (".nn.", ".image.", ".backend.", ".special.")
"""Keras's records show what a CPU lacks. In these modules, a GPU mostly has it."""

_SPARSE_PRODUCTS = ("torch.sparse.mm", "torch.sparse.addmm", "torch.spmm")
_CSR = ("to_sparse_csr", "sparse_csr_tensor", "sparse_csr")

_NAMES = [
    name
    for name, op in {**ops.mentioning("half"), **ops.mentioning("float16")}.items()
    if op.library != "numpy"
    and not ("float32" in op.refuses or "weights" in op.traits)
    and any(map(op.refused_halves, DEVICES))
]
_STRICT = [
    name
    for name, op in ops.mentioning(": match").items()
    if op.library == "torch"
    and not (op.having("index", "mask") or "range" in op.traits or ".nn." in name)
    and not op.autocast.keys() >= {*DEVICES}
    and name not in _NAMES
]
"""They need operands of one dtype, and on some device autocast does not cast them."""

WORDS = sorted({name.rpartition(".")[2] for name in (*_NAMES, *_STRICT, *_SPARSE_PRODUCTS)})


def _calls(module: Module, names: list[str]) -> list[ast.Call]:
    methods = [name.rpartition(".")[2] for name in names if name.startswith("torch.Tensor.")]
    found = [call for call, _ in library_calls(module, *names)] + method_calls(module, *methods)
    return list(dict.fromkeys(found))


def _device(call: ast.Call) -> str:
    region = autocast_at(call)
    return region.device if region and region.device in DEVICES else "cuda"


def _lacks_gpu_kernel(record: Op) -> bool:
    return "float16" in record.refused_halves("cuda") or record.dtype == "complex"


def mismatched_calls(module: Module) -> Iterator[tuple[ast.Call, Evidence]]:
    """The calls that get a half operand and a float32 one."""
    for call in _calls(module, _STRICT):
        op = operation(call)
        if not op or not op.record or _device(call) in op.record.autocast:
            continue
        if len(given := op.given(*OPERANDS)) > 1:
            found = operand_widths(*given)
            halves = (fact for one in found if categories(one) == {"half"} for fact in one)
            half = why_half(halves, certain=True)
            if half and any(categories(one) == {"float32"} for one in found):
                yield call, half.evidence


def lowered_calls(module: Module) -> Iterator[tuple[ast.Call, Evidence]]:
    """The calls that CUDA autocast itself casts to half, whatever they are given."""
    names = [n for n in _NAMES if (op := ops.find(n)) and op.autocast.get("cuda") == "half"]
    if not module.project.holding(_CSR):  # CUDA has half products for that layout, and not for COO.
        names += _SPARSE_PRODUCTS
    for call in _calls(module, names):
        if _device(call) == "cuda" and (region := autocast_at(call)):
            yield call, [region.evidence]


def float32_only_calls(module: Module) -> Iterator[tuple[ast.Call, str, Evidence]]:
    """The calls that get a half dtype which they refuse, each with the dtypes that it refuses."""
    for call in _calls(module, _NAMES):
        if op := keras_operations.operation(call):
            evidence = _refused_by_keras(op, op.record) if op.record else []
        else:
            op = operation(call)
            evidence = _refused_by_torch(op, op.record) if op and op.record else []
        if evidence and op and op.record:
            refused = op.record.refused_halves(_device(call) if op.library == "torch" else "cpu")
            yield call, " or ".join(d for d in GROUPS["half"] if d in refused), evidence


def _refused_by_keras(op: Operation, record: Op) -> Evidence:
    if any(module in record.name for module in _GPU_KERNELS) and record.short_name != "in_top_k":
        return []
    if ("bfloat16" if is_bfloat16_program(op.call) else "float16") not in record.refuses:
        return []
    # A call with no operand is half if its `dtype` argument says so.
    half = why_half(policy_dtypes(next(iter(op.tensors(*OPERANDS)), op.call)), certain=True)
    return half.evidence if half else []


def _refused_by_torch(op: Operation, record: Op) -> Evidence:
    call, device, given = op.call, _device(op.call), op.given(*OPERANDS)
    if not given or not (device == "cpu" or _lacks_gpu_kernel(record)):
        return []
    if device == "cuda" and record.autocast.get(device) == "half" and autocast_at(call):
        return []  # `lowered_calls` reports it.
    if record.autocast.get(device) == "float32" and (autocast_at(call) or runs_in_forward(call)):
        return []
    half = why_half(operand_widths(given[0])[0], certain=True)
    if not (half and half.dtypes & record.refused_halves(device)):
        return []
    return half.evidence or [(given[0], "a layer before this one may give half")]
