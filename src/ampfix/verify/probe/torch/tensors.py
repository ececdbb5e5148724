"""Reads and creates torch's tensors for the probe."""

from __future__ import annotations

from typing import Any

from .. import arrays
from ..files import Files
from ..tensors import Tensors

_DEVICES = ("cpu", "cuda", "mps", "xpu")


def autocast_regions(torch: Any) -> dict[str, Any]:
    """The autocast dtype of each device type on which autocast is currently on."""
    if hasattr(torch, "get_autocast_dtype"):
        devices = filter(torch.amp.is_autocast_available, _DEVICES)
        return {d: torch.get_autocast_dtype(d) for d in devices if torch.is_autocast_enabled(d)}
    regions = {"cuda": torch.get_autocast_gpu_dtype()} if torch.is_autocast_enabled() else {}
    if torch.is_autocast_cpu_enabled():
        regions["cpu"] = torch.get_autocast_cpu_dtype()
    return regions


class TorchTensors(Tensors):
    def __init__(self, torch: Any, files: Files) -> None:
        super().__init__(files)
        self.torch = torch
        self.kind = torch.Tensor

    def _plain(self, tensor: Any) -> Any:
        tensor = tensor.detach()
        if hasattr(tensor, "to_local"):
            tensor = tensor.to_local()
        return tensor.to_dense() if tensor.is_sparse else tensor

    def read(self, tensor: Any) -> Any:
        tensor = self._plain(tensor)
        if tensor.is_floating_point() and tensor.element_size() < 4:
            tensor = tensor.float()
        elif tensor.is_complex():
            tensor = tensor.to(self.torch.complex128).resolve_conj()
        return tensor.resolve_neg().cpu().numpy()

    def sample(self, tensor: Any, count: int) -> Any:
        tensor = self._plain(tensor)
        if tensor.numel() > count:
            places = self.torch.from_numpy(arrays.scattered(tensor.numel(), count))
            tensor = tensor.take(places if tensor.is_cpu else places.to(tensor.device))
        return arrays.sample(self.read(tensor), count)

    def norm(self, tensor: Any) -> float:
        tensor = self._plain(tensor)
        is_half = tensor.element_size() < 4
        return float(self.torch.linalg.vector_norm(tensor.float() if is_half else tensor))

    def distance(self, tensor: Any, expected: Any) -> tuple[float, float]:
        return self.norm(self._plain(tensor) - expected), self.norm(expected)

    def is_finite(self, tensor: Any) -> bool:
        return tensor.is_complex() or bool(self.total(tensor).isfinite())

    def like(self, tensor: Any, array: Any) -> Any:
        return self.torch.from_numpy(arrays.numpy().array(array)).to(tensor)

    def total(self, tensor: Any) -> Any:
        dtype = self.torch.float32 if tensor.dtype == self.torch.float16 else None
        return tensor.detach().sum(dtype=dtype)

    def will_run(self) -> bool:
        return not self.torch._C._get_tracing_state()
