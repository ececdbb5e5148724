"""Keeps on the CPU what a program moves to a GPU, while reporting that it is on the GPU."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from ..patching import Alias, Function, around
from ..torch.functions import around_builtin, see_through_wrappers
from . import aliases
from .dispatch import Tensor, operators_at, register, torch

CPU, GPU = torch.device("cpu"), torch.device("cuda", 0)
_TENSOR_TYPES = "Float Double Half BFloat16 Long Int Short Char Byte Bool"
_DEFAULT_DEVICE_READERS = ("get_torch_context_manager_or_global_device",)
"""Functions, as of transformers, that find the default device by creating a tensor."""


def module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _numbered_device(real: Any, *args: Any, **kwargs: Any) -> Any:
    return real("cuda", *args) if [*map(type, args)] == [int] else real(*args, **kwargs)


class Placement:
    def __init__(self, on_use: Callable[[], None]) -> None:
        """`on_use` is called whenever a tensor is about to be put on the GPU."""
        self.on_use = on_use

    def install(self) -> None:
        see_through_wrappers(torch)
        default_device = importlib.import_module("torch.utils._device")
        names = {function.__name__ for function in default_device._device_constructors()}
        for name in names.union(name for name in vars(torch) if name.endswith("_like")):
            around_builtin(torch, name)(self._construct)
        # TorchScript, and the remaining functions, are caught in the dispatcher.
        for op in operators_at("BackendSelect"):
            if any(a.name == "device" and a.kwarg_only for a in op._schema.arguments):
                register(op, "CUDA", self._construct)
        for name in ("new", "new_tensor", "new_empty", "new_zeros", "new_ones", "new_full"):
            around(Tensor, name)(self._construct)
        around(Tensor, "to")(self._move)
        around(torch._C._nn, "_parse_to")(self._move)
        around(Tensor, "cuda")(self._cuda)
        Tensor.pin_memory = lambda tensor, *_args, **_kwargs: tensor
        Tensor.record_stream = lambda _tensor, _stream: None
        self._install_types()
        self._install_loading()

        @around(default_device.DeviceContext, "__init__")
        def set_default(original: Function, context: Any, device: Any) -> None:
            original(context, self.device(device))

    def device(self, device: Any) -> Any:
        """The CPU for any value that names a GPU. Other values are returned unchanged."""
        is_named = isinstance(device, (str, torch.device)) and str(device).startswith("cuda")
        if not (is_named or type(device) is int):
            return device
        self.on_use()
        return CPU

    def _construct(self, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        if "device" in kwargs:
            kwargs["device"] = self.device(kwargs["device"])
        if "pin_memory" in kwargs:
            kwargs["pin_memory"] = False
        return original(*args, **kwargs)

    def _move(self, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        return self._construct(original, *map(self.device, args), **kwargs)

    def _cuda(self, _original: Function, tensor: Any, *_args: Any, **kwargs: Any) -> Any:
        return tensor.to(GPU, memory_format=kwargs.get("memory_format", torch.preserve_format))

    def _install_types(self) -> None:
        def make(real: Any, *args: Any, **kwargs: Any) -> Any:
            self.on_use()
            return self._construct(real, *args, **kwargs)

        def tensor_type(kind: Any) -> Any:
            if isinstance(kind, Alias) or (isinstance(kind, str) and ".cuda." in kind):
                self.on_use()
                return kind.replace(".cuda.", ".") if isinstance(kind, str) else kind.real
            return kind

        def with_types(original: Function, *args: Any, **kwargs: Any) -> Any:
            named = {name: tensor_type(value) for name, value in kwargs.items()}
            return original(*map(tensor_type, args), **named)

        for name in (f"{kind}Tensor" for kind in _TENSOR_TYPES.split()):
            aliases.replace(torch.cuda, name, getattr(torch, name), make)
        around(Tensor, "type")(with_types)
        around(torch, "set_default_tensor_type")(with_types)
        aliases.replace(torch, "Generator", torch.Generator, self._move)
        aliases.replace(torch, "device", torch.device, _numbered_device)

    def _install_loading(self) -> None:
        def restore(storage: Any, location: str) -> Any:
            return storage if self.device(location) is CPU else None

        torch.serialization.register_package(0, lambda _storage: None, restore)
        torch.UntypedStorage.cuda = lambda storage, *_args, **_kwargs: restore(storage, "cuda")

        @around(torch.jit, "load")
        def load(
            original: Function, f: Any, map_location: Any = None, *args: Any, **kwargs: Any
        ) -> Any:
            return original(f, self.device(map_location) or CPU, *args, **kwargs)

        @around(torch.utils.data.DataLoader, "__iter__")
        def iterate(original: Function, loader: Any) -> Any:
            loader.pin_memory = False
            return original(loader)


def _sees_gpu(frame: FrameType) -> bool:
    """Whether this code is shown the GPU.

    torch's own Python is not, since it must agree with the C++. The exception is `custom_fwd`,
    which casts only CUDA tensors.
    """
    if frame.f_code.co_name in _DEFAULT_DEVICE_READERS:
        return False
    module = module_of(frame)
    return module.partition(".")[0] != "torch" or module == "torch.amp.autocast_mode"


def show_as_gpu() -> None:
    """Make every CPU tensor report that it is on the GPU, so that CUDA's branches are taken."""
    base = torch._C.TensorBase

    def reporting(read: Function, on_gpu: Any) -> Function:
        on_cpu = read(torch.empty(0, device=CPU))

        def report(tensor: Any) -> Any:
            actual = read(tensor)
            is_on_cpu = actual == on_cpu and base.is_cpu.__get__(tensor)
            return on_gpu if is_on_cpu and _sees_gpu(sys._getframe(1)) else actual

        return report

    for name, on_gpu in (("device", GPU), ("is_cuda", True)):
        setattr(Tensor, name, property(reporting(getattr(base, name).__get__, on_gpu)))
    Tensor.get_device = reporting(base.get_device, GPU.index)

    @around(Tensor, "cpu")
    def download(original: Function, tensor: Any, *args: Any, **kwargs: Any) -> Any:
        """Return a copy, as from a GPU: programs save their best weights so, and then train on."""
        result = original(tensor, *args, **kwargs)
        return tensor.clone() if result is tensor and _sees_gpu(sys._getframe(2)) else result

    @around(Tensor, "type")
    def name_type(original: Function, *args: Any, **kwargs: Any) -> Any:
        result = original(*args, **kwargs)
        sees_gpu = isinstance(result, str) and _sees_gpu(sys._getframe(2))
        return result.replace("torch.", "torch.cuda.") if sees_gpu else result
