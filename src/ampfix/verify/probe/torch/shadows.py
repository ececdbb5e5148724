"""Stores torch's shadows on the storages, so that views and in-place operators need no rules."""

from __future__ import annotations

from typing import Any, NamedTuple

from ..shadows.measurements import Measurements
from ..shadows.provenance import Provenance
from ..shadows.values import Shadow, Shadows, State
from .tensors import TorchTensors

_SHADOW, _STATE = "_ampfix_shadow", "_ampfix_state"


class _Stored(NamedTuple):
    whole: Any
    """The shadow of the whole storage, or None if it equals the real values."""
    item_size: int
    """The item size of the real values, which a view may read as another dtype."""
    size: int
    provenance: Provenance


class TorchShadows(Shadows):
    tensors: TorchTensors

    def __init__(self, tensors: TorchTensors, measurements: Measurements) -> None:
        super().__init__(tensors, measurements)
        torch = self.torch = tensors.torch
        self.upcast_to = {torch.float16: torch.float32, torch.bfloat16: torch.float32}
        self.upcast_to[torch.complex32] = torch.complex64

    def _attributes(self, tensor: Any) -> dict[str, Any]:
        try:
            attributes: dict[str, Any] = vars(tensor.untyped_storage())
        except (RuntimeError, ValueError):  # Sparse, batched and lazy tensors have none.
            return {}
        return attributes

    def has_shadow(self, tensor: Any) -> bool:
        return _SHADOW in self._attributes(tensor)

    def find(self, tensor: Any) -> Shadow | None:
        stored = self._attributes(tensor).get(_SHADOW)
        # FSDP frees a storage and fills it again.
        if not stored or stored.size != tensor.untyped_storage().nbytes():
            return None
        item_size = tensor.element_size() // (2 if tensor.is_complex() else 1)
        if item_size != stored.item_size or not (tensor.is_floating_point() or tensor.is_complex()):
            return None
        values = None if stored.whole is None else self._view(stored.whole, tensor)
        return Shadow(values, stored.provenance)

    def _view(self, whole: Any, tensor: Any) -> Any:
        dtype = self.upcast_to.get(tensor.dtype, tensor.dtype)
        whole = whole if whole.dtype == dtype else whole.view(dtype)
        view = whole.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())
        return view.conj() if tensor.is_conj() else view

    def _whole(self, tensor: Any) -> Any:
        return tensor.new_empty(0).set_(tensor.untyped_storage())

    def writable(self, tensor: Any, provenance: Provenance) -> Any:
        """The shadow of a tensor that is about to change in place. It is created if necessary."""
        found = self.find(tensor)
        if found is None or found.values is None:
            dtype = self.upcast_to.get(tensor.dtype, tensor.dtype)
            whole = self._whole(tensor).to(dtype, copy=True)
            self._attach(tensor, whole, found.provenance if found else provenance)
        return self._view(self._attributes(tensor)[_SHADOW].whole, tensor)

    def _attach(self, tensor: Any, whole: Any, provenance: Provenance) -> None:
        item_size = tensor.element_size() // (2 if tensor.is_complex() else 1)
        size = tensor.untyped_storage().nbytes()
        self._attributes(tensor)[_SHADOW] = _Stored(whole, item_size, size, provenance)

    def store(self, tensor: Any, shadow: Shadow) -> None:
        values = shadow.values
        if values is None:
            self._attach(tensor, None, shadow.provenance)
            return
        if not self.has_shadow(tensor) and self._is_laid_out_as(values, tensor):
            self._attach(tensor, self._whole(values), shadow.provenance)
            return
        view = self.writable(tensor, shadow.provenance)
        if view.data_ptr() != values.data_ptr():
            view.copy_(values)
        self._attach(tensor, self._attributes(tensor)[_SHADOW].whole, shadow.provenance)

    def _is_laid_out_as(self, values: Any, tensor: Any) -> bool:
        """Whether a new result can serve as the shadow of a whole storage, with no copy."""
        layout, wanted = (
            (x.stride(), x.storage_offset(), x.untyped_storage().nbytes() // x.element_size())
            for x in (values, tensor)
        )
        has_shadow_dtype = values.dtype == self.upcast_to.get(tensor.dtype, tensor.dtype)
        return layout == wanted and has_shadow_dtype and values.data_ptr() != tensor.data_ptr()

    def drop(self, tensor: Any) -> None:
        self._attributes(tensor).pop(_SHADOW, None)

    def state(self, tensor: Any) -> State | None:
        return self._attributes(tensor).get(_STATE)

    def track(self, tensor: Any, state: State) -> None:
        self._attributes(tensor)[_STATE] = state

    def track_variable(self, variable: Any, state: State) -> None:
        self.track(variable._value, state)

    def upcast(self, tensor: Any) -> Any:
        return tensor.to(self.upcast_to[tensor.dtype]) if tensor.dtype in self.upcast_to else tensor

    def unwrapped(self, tensor: Any) -> Any:
        return tensor.detach()
