"""Gives the CPU the half kernels that only CUDA has, and removes those that CUDA lacks."""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterator
from typing import Any

from ..patching import around
from . import matmuls, op_db
from .dispatch import (
    HALF,
    Key,
    Tensor,
    cast,
    operator,
    overloads,
    register,
    torch,
    without_autocast,
)

_NAMES = {torch.float16: "Half", torch.bfloat16: "BFloat16"}
_PADS = [f"{kind}_pad{rank}d" for kind in ("reflection", "replication") for rank in (1, 2, 3)]


def _kernels(function: str) -> Iterator[Any]:
    """The overloads with a CPU kernel that compute a function, or its gradient."""
    name = function.removeprefix("nn.functional.").replace(".", "_")
    for stem in _PADS if name == "pad" else [name]:
        for end in ("", "_", "_forward", "_backward"):
            for op in overloads(stem + end):
                is_own = torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), "CPU")
                if is_own and isinstance(op._schema.arguments[0].type, torch.TensorType):
                    yield op


def _missing(name: str, dtype: Any) -> Exception:
    return NotImplementedError(f"\"{name}_cuda\" not implemented for '{_NAMES[dtype]}'")


def _refuse(dtypes: Collection[Any], op: Any, keys: Any, *args: Any, **kwargs: Any) -> Any:
    operands = {x.dtype for x in args if isinstance(x, Tensor)}
    if (dtype := functools.reduce(torch.promote_types, operands)) in dtypes:
        raise _missing(op.overloadpacket.__name__, dtype)
    return op.redispatch(keys.remove(Key.BackendSelect), *args, **kwargs)


def _matmul(op: Any, keys: Any, *args: Any, **kwargs: Any) -> Any:
    """CUDA has half matmuls for CSR tensors, but not for a COO tensor with a dense one.

    torch's `op_db` does not list these.
    """
    if args[0].dtype in HALF and {torch.sparse_coo, torch.strided} == {x.layout for x in args}:
        raise _missing("addmm_sparse", args[-1].dtype)
    return matmuls.through_float32(op, keys, *args, backends=(Key.CPU, Key.SparseCsrCPU), **kwargs)


def _sparse_addmm(op: Any, *args: Any, **kwargs: Any) -> Any:
    """Autocast the `addmm` in `torch.sparse.mm`, which torch fails to do under a dispatch mode."""
    is_cast = args[0].dtype != torch.float64
    with without_autocast():
        return op(*(cast(args, torch.get_autocast_dtype("cuda")) if is_cast else args), **kwargs)


def _rrelu(op: Any, keys: Any, x: Any, noise: Any, *args: Any, **kwargs: Any) -> Any:
    """Compute in float32, and copy the slopes back to `noise` for the backward pass."""
    upcast = cast((x, noise), torch.float32) if x.dtype in HALF else (x, noise)
    result = op.redispatch(keys.remove(Key.BackendSelect), *upcast, *args, **kwargs)
    noise.copy_(upcast[1])
    return cast(result, x.dtype)


def _convolution(op: Any, *args: Any, **kwargs: Any) -> Any:
    """Turn oneDNN on for convolutions, which are several times slower without it."""
    torch._C._set_mkldnn_enabled(True)
    try:
        return matmuls.through_float32(op, *args, **kwargs)
    finally:
        torch._C._set_mkldnn_enabled(False)


def install() -> None:
    # With oneDNN, recurrent layers and `set_float32_matmul_precision` depend on the CPU's model.
    torch._C._set_mkldnn_enabled(False)
    for name in ("convolution", "convolution_backward"):
        register(operator(name), "BackendSelect", _convolution, with_keyset=True)
    # A program may allow only CUDA's fused kernels for attention.
    torch._C._set_sdp_use_math(True)
    around(torch._C, "_set_sdp_use_math")(lambda original, _is_allowed: original(True))
    for name, cpu_only, cuda_only in op_db.differences():
        for op in _kernels(name):
            if cpu_only:
                kernel = functools.partial(_refuse, cpu_only)
                register(op, "BackendSelect", kernel, with_keyset=True)
            elif cuda_only and not op._schema.is_mutable:
                register(op, "BackendSelect", matmuls.through_float32, with_keyset=True)
    for name in ("mm", "addmm", "bmm"):
        register(operator(name), "BackendSelect", _matmul, with_keyset=True)
    register(operator("rrelu_with_noise"), "BackendSelect", _rrelu, with_keyset=True)
    register(operator("_sparse_addmm"), "AutocastCPU", _sparse_addmm)
