"""torch's tensors, as the probe reads and makes them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .files import Files
from .tensors import Tensors


class TorchTensors(Tensors):
    def __init__(self, torch: Any, files: Files) -> None:
        super().__init__(files)
        self.torch = torch
        self.kind = torch.Tensor

    def read(self, tensor: Any) -> Any:
        tensor = tensor.detach()
        if hasattr(tensor, "to_local"):
            tensor = tensor.to_local()
        if tensor.is_sparse:
            tensor = tensor.to_dense()
        if tensor.is_floating_point() and tensor.element_size() < 4:
            tensor = tensor.float()
        return tensor.cpu().numpy()

    def maker(self, tensor: Any) -> Callable[[Any], Any]:
        dtype, device, mask = tensor.dtype, tensor.device, getattr(tensor, "_keras_mask", None)

        def make(array: Any) -> Any:
            made = self.torch.tensor(array, dtype=dtype, device=device)
            if mask is not None:
                made._keras_mask = mask
            return made

        return make

    def write(self, tensor: Any, array: Any) -> None:
        """Autograd is not told, since a graph that is still in use would refuse to go on."""
        target = tensor.data.to_local() if hasattr(tensor, "to_local") else tensor.data
        if tuple(target.shape) == array.shape:
            target.copy_(self.torch.as_tensor(array))

    def total(self, tensor: Any) -> Any:
        return tensor.detach().sum(dtype=self.torch.float32)

    def reseed(self) -> None:
        self.torch.manual_seed(0)

    def will_run(self) -> bool:
        return not self.torch._C._get_tracing_state()
