"""Reads an autograd graph: its weights, its dtypes and the memory that it saves."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any

from ..nesting import tensors_in
from ..tensors import dtype_name


def nodes_of(losses: Sequence[Any]) -> list[Any]:
    found = list(dict.fromkeys(loss.grad_fn for loss in losses if loss.grad_fn))
    seen = {None, *found}
    for node in found:
        for earlier, _ in node.next_functions:
            if earlier not in seen:
                seen.add(earlier)
                found.append(earlier)
    return found


def leaves(nodes: Sequence[Any]) -> list[Any]:
    return [node.variable for node in nodes if hasattr(node, "variable")]


def dtypes(nodes: Sequence[Any]) -> set[str]:
    return {dtype_name(result.dtype) for node in nodes for result in node._input_metadata}


def activation_bytes(torch: Any, nodes: Sequence[Any]) -> int:
    """The size of all the tensors saved for the backward pass, except for the weights."""
    views: dict[tuple[int, int], dict[int, int]] = {}
    for node in nodes:
        for name in dir(node):
            if name.startswith("_raw_saved_"):
                with contextlib.suppress(Exception):
                    for tensor in _saved(torch, node, name):
                        size = tensor.numel() * tensor.element_size()
                        views.setdefault(_storage(tensor), {})[tensor.data_ptr()] = size
    for weight in leaves(nodes):
        views.pop(_storage(weight), None)
    # A batch may be a view of a whole data set, of which only the batch counts.
    return sum(min(whole, sum(parts.values())) for (_, whole), parts in views.items())


def _storage(tensor: Any) -> tuple[int, int]:
    storage = tensor.untyped_storage()
    return storage.data_ptr(), storage.nbytes()


def _saved(torch: Any, node: Any, name: str) -> list[Any]:
    raw = getattr(node, name)
    slots = raw if isinstance(raw, (tuple, list)) else [raw]
    # Unpacking recomputes what checkpointing dropped, but old versions have no other way.
    if all(hasattr(type(slot), "data") for slot in slots):
        return tensors_in([slot.data for slot in slots], torch.Tensor)
    return tensors_in(getattr(node, name.removeprefix("_raw")), torch.Tensor)
