"""What the shadows need to know of ATen's operators."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from ..shadows.values import roles_by_operator

_ROLE = roles_by_operator(
    cast="_to_copy",
    sum="add sub rsub",
    comparison="eq ne lt le gt ge",
    selection="argmax argmin max min topk sort kthvalue",
    rounding="floor ceil round trunc",
    sign="sign sgn",
    matmul="mm bmm mv dot addmm baddbmm addmv convolution _convolution mkldnn_rnn_layer",
)

GATES = dict.fromkeys(
    ("threshold_backward", "leaky_relu_backward", "hardtanh_backward", "hardshrink_backward"),
    "self",
)
"""The arguments that only select a gradient's branch. They keep their real values."""

WORKSPACES = ("mkldnn_rnn_layer", "mkldnn_rnn_layer_backward")
"""These pass a byte buffer from the forward to the backward pass. Shadows need their own."""

_FUSED_ON_GPU = (
    *("_cudnn_rnn", "miopen_rnn"),
    *(f"_scaled_dot_product_{kind}_attention" for kind in ("flash", "efficient", "cudnn")),
)
_ALLOCATIONS = ("_unsafe_view", "unsafe_split", "unsafe_split_with_sizes", "set", "record_stream")


class Operator(NamedTuple):
    name: str
    role: str
    arguments: tuple[str, ...]
    written: tuple[str, ...]
    """The arguments that it changes in place."""
    overwrites: bool
    """Whether the new values of those do not depend on the old ones."""
    is_random: bool
    is_opaque: bool
    """Whether it cannot be run again in float32, like a collective or a custom operator."""
    has_values: bool
    """False for views and allocations: a shadow belongs to the storage, and needs no rule."""
    needs_tensors: tuple[int, ...]
    """The positions that must be tensors, though a dispatch mode may get Python numbers."""


@functools.cache
def describe(torch: Any, op: Any) -> Operator:
    name, schema = op.overloadpacket.__name__, op._schema
    plain = name.removesuffix("_")
    is_attention = plain.startswith("_scaled_dot_product")
    is_fused = plain.removesuffix("_backward") in _FUSED_ON_GPU
    is_view = op.is_view or torch.Tag.inplace_view in op.tags
    tensors = (n for n, argument in enumerate(schema.arguments) if str(argument.type) == "Tensor")
    return Operator(
        plain,
        "matmul" if is_matmul(plain) or is_fused else _ROLE.get(plain, ""),
        tuple(argument.name for argument in schema.arguments),
        tuple(a.name for a in schema.arguments if a.alias_info and a.alias_info.is_write),
        not (torch.Tag.pointwise in op.tags or plain.startswith("_foreach")),
        # Attention has this tag also on a CPU, where its dropout is an operator of its own.
        torch.Tag.nondeterministic_seeded in op.tags and not is_attention,
        op.namespace != "aten" or is_fused,
        not (is_view or plain in _ALLOCATIONS or plain.startswith(("empty", "new_empty", "is_"))),
        () if torch._C._should_allow_numbers_as_tensors(name) else tuple(tensors),
    )


def is_matmul(name: str) -> bool:
    return _ROLE.get(name) == "matmul" or name.startswith("_scaled_dot_product")


def multiplications(name: str, args: Sequence[Any], result: Any) -> int:
    """How many multiplications an operator with the role `matmul` makes."""
    if name in ("convolution", "_convolution"):
        is_transposed = args[6]
        return int((args[0] if is_transposed else result).numel() * math.prod(args[1].shape[1:]))
    if name.startswith("_scaled_dot_product"):
        return int(2 * args[0].numel() * args[1].shape[-2])
    if "rnn" in name:
        weights = args[1:3] if name == "mkldnn_rnn_layer" else args[1]
        return int(math.prod(args[0].shape[:-1]) * sum(w.numel() for w in weights if w.dim() == 2))
    return int(result.numel() * args[1 if "add" in name else 0].shape[-1])
