"""A torch model as it is replayed, and the count of its matmul and convolution work."""

from __future__ import annotations

import contextlib
import importlib
import math
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from .journal import Layer
from .nesting import tensors_in
from .replay import Model
from .torch_tensors import TorchTensors

_DEVICES = ("cpu", "cuda", "mps", "xpu")


def autocast_regions(torch: Any) -> dict[str, Any]:
    """The dtype for each kind of device on which autocast is now on."""
    if hasattr(torch, "get_autocast_dtype"):
        devices = filter(torch.amp.is_autocast_available, _DEVICES)
        return {d: torch.get_autocast_dtype(d) for d in devices if torch.is_autocast_enabled(d)}
    regions = {"cuda": torch.get_autocast_gpu_dtype()} if torch.is_autocast_enabled() else {}
    if torch.is_autocast_cpu_enabled():
        regions["cpu"] = torch.get_autocast_cpu_dtype()
    return regions


def statistics(module: Any) -> list[tuple[str, Any]]:
    """The running statistics. Other buffers may be caches, whose errors must stay in sight."""
    return [(name, b) for name, b in module.named_buffers() if "running_" in name]


class TorchModel(Model):
    tensors: TorchTensors

    def __init__(self, layer: Layer, module: Any, tensors: TorchTensors, arguments: Any) -> None:
        super().__init__(layer, module.training, tensors, arguments)
        self.torch = tensors.torch
        # The process group is gone by the time of the replay.
        is_parallel = isinstance(module, self.torch.nn.parallel.DistributedDataParallel)
        self.module = module.module if is_parallel else module
        self.modes = [(part, part.training) for part in module.modules()]
        self.regions = autocast_regions(self.torch)

    def _state(self) -> dict[str, Any]:
        return dict([*self.module.named_parameters(), *statistics(self.module)])

    def state(self) -> dict[Any, Any]:
        return {name: self.tensors.read(tensor) for name, tensor in self._state().items()}

    def restore(self, state: dict[Any, Any]) -> None:
        for name, tensor in self._state().items():
            if name in state:
                self.tensors.write(tensor, state[name])

    @contextlib.contextmanager
    def _as_first_called(self) -> Iterator[None]:
        for part, is_training in self.modes:
            part.training = is_training
        with contextlib.ExitStack() as stack:
            stack.enter_context(self.torch.no_grad())
            for device, dtype in self.regions.items():
                stack.enter_context(self.torch.autocast(device, dtype, cache_enabled=False))
            yield

    def call(self, args: Any, kwargs: Any) -> None:
        with self._as_first_called():
            self.module(*args, **kwargs)

    def measure(self, args: Any, kwargs: Any) -> dict[str, Any]:
        return {"work": work(self.tensors, lambda: self.call(args, kwargs))}


def work(tensors: TorchTensors, call: Callable[[], None]) -> dict[str, int]:
    """The multiplications that a call makes, by the dtype that autocast gave them."""
    counts: Counter[str] = Counter()

    def count(_mode: Any, operator: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = operator(*args, **(kwargs or {}))
        operands = tensors_in(args, tensors.kind)
        if products := _products(operator.overloadpacket.__name__, operands, args, result):
            counts[tensors.dtype(operands[0])] += products
        return result

    base = importlib.import_module("torch.utils._python_dispatch").TorchDispatchMode
    with type("Counting", (base,), {"__torch_dispatch__": count})():
        call()
    return counts


def _products(operator: str, operands: list[Any], args: Any, result: Any) -> int:
    """How many multiplications an ATen operator makes, if it is a matmul or a convolution."""
    if operator in ("mm", "bmm", "mv", "dot", "addmm", "baddbmm", "addmv"):
        return int(result.numel() * operands[-2].shape[-1])
    if operator in ("convolution", "_convolution"):
        is_transposed = args[6]
        return int((args[0] if is_transposed else result).numel() * math.prod(args[1].shape[1:]))
    if operator.startswith("_scaled_dot_product"):
        return int(2 * operands[0].numel() * operands[1].shape[-2])
    if operator in ("mkldnn_rnn_layer", "_cudnn_rnn"):
        weights = args[1:3] if operator == "mkldnn_rnn_layer" else args[1]
        return int(math.prod(args[0].shape[:-1]) * sum(w.numel() for w in weights if w.dim() == 2))
    return 0
