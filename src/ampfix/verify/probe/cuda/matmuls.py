"""Half matmuls, convolutions and attention, computed in float32 and rounded once.

A GPU's tensor cores sum in float32 too. A CPU's own half kernels differ from one model to the
next, and are many times slower where it has no half units.

The kernels sit at BackendSelect, which lies below autograd and below dispatch modes, so both still
see half operators.
"""

from __future__ import annotations

import functools
from collections.abc import Collection
from typing import Any

from .dispatch import HALF, Key, Tensor, cast, operator, register, torch

_ATTENTION = "_scaled_dot_product_flash_attention_for_cpu"
_MATMULS = (
    *("mm", "addmm", "bmm", "baddbmm", "addbmm", "mv", "addmv", "dot"),
    *("convolution", "convolution_backward", _ATTENTION, f"{_ATTENTION}_backward"),
)
_OPERANDS = 5
"""After this many arguments comes attention's log-sum-exp, which is always float32."""


def through_float32(
    op: Any, keys: Any, *args: Any, backends: Collection[Any] = (Key.CPU,), **kwargs: Any
) -> Any:
    """A BackendSelect kernel for an operator whose first argument has the result's dtype."""
    keys, dtype = keys.remove(Key.BackendSelect), args[0].dtype
    if dtype not in HALF or keys.highestPriorityTypeId() not in backends:
        return op.redispatch(keys, *args, **kwargs)
    operands = (x for x in args[:_OPERANDS] if isinstance(x, Tensor) and x.is_floating_point())
    if any(x.dtype != dtype for x in operands):
        return op.redispatch(keys, *args, **kwargs)  # The clash must still raise.
    with torch._C.DisableTorchFunction():
        upcast = {name: cast(value, torch.float32) for name, value in kwargs.items()}
        result = op.redispatch(keys, *cast(args, torch.float32), **upcast)
        if op is operator(_ATTENTION):
            return cast(result[0], dtype), result[1]
        return cast(result, dtype)


@functools.cache
def install() -> None:
    for op in filter(None, map(operator, _MATMULS)):
        register(op, "BackendSelect", through_float32, with_keyset=True)
