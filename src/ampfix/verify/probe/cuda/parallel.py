"""DataParallel and DistributedDataParallel on the stand-in. Gloo does NCCL's work."""

from __future__ import annotations

import importlib
import inspect
from collections.abc import Callable
from typing import Any

from ..patching import Function, ImportWatcher, around
from .dispatch import torch
from .placement import GPU

_FABRICS = ("lightning.fabric", "lightning_fabric")


def _without_gpus(original: Function, *args: Any, **kwargs: Any) -> Any:
    call = inspect.signature(original).bind(*args, **kwargs)
    if "nccl" in str(call.arguments.get("backend")).lower():
        call.arguments["backend"] = "gloo"
        call.arguments.pop("pg_options", None)
    for name in ("device_id", "device_ids", "output_device"):
        call.arguments.pop(name, None)
    return original(*call.args, **call.kwargs)


def install(on_use: Callable[[], None]) -> None:
    _install_data_parallel(on_use)
    if torch.distributed.is_available():
        _install_distributed()
    parsers = (f"{package}.utilities.device_parser" for package in _FABRICS)
    ImportWatcher(dict.fromkeys(parsers, _grant_gpus)).install()


def _grant_gpus(parser: Any) -> None:
    """Lightning gets as many GPUs as `devices=` asks for."""
    around(parser, "_sanitize_gpu_ids")(lambda _original, gpus, **_kinds: gpus)


def _install_data_parallel(on_use: Callable[[], None]) -> None:
    """As with one GPU, the module is moved there and then called directly."""

    def construct(
        wrapper: Any, module: Any, device_ids: Any = None, output_device: Any = None, dim: int = 0
    ) -> None:
        torch.nn.Module.__init__(wrapper)
        wrapper.module, wrapper.dim, wrapper.device_ids = module, dim, []
        if torch.cuda.is_available():
            on_use()
            wrapper.device_ids = list(device_ids or [0])
            wrapper.output_device, wrapper.src_device_obj = output_device or 0, GPU

    def call(module: Any, inputs: Any, *_devices: Any, module_kwargs: Any = None, **_: Any) -> Any:
        return module(*inputs if isinstance(inputs, tuple) else [inputs], **module_kwargs or {})

    torch.nn.DataParallel.__init__ = construct
    torch.nn.DataParallel.forward = lambda wrapper, *args, **kwargs: wrapper.module(*args, **kwargs)
    torch.nn.parallel.data_parallel = call


def _install_distributed() -> None:
    distributed = torch.distributed

    @around(distributed, "init_process_group")
    def start(original: Function, backend: Any = None, *args: Any, **kwargs: Any) -> None:
        _without_gpus(original, backend or "gloo", *args, **kwargs)

    @around(distributed, "all_reduce")
    def all_reduce(original: Function, *args: Any, **kwargs: Any) -> Any:
        """Average by dividing and summing, since older Gloo has no `ReduceOp.AVG`."""
        call, kinds = inspect.signature(original).bind(*args, **kwargs), distributed.ReduceOp
        given = call.arguments
        if "op" in given and given["op"] == kinds.AVG:
            given["tensor"].detach().div_(distributed.get_world_size(given.get("group")))
            given["op"] = kinds.SUM
        return original(*call.args, **call.kwargs)

    distributed.is_nccl_available = lambda: True
    vars(importlib.import_module("torch.cuda.nccl"))["version"] = lambda: (2, 21, 5)
    around(distributed, "new_group")(_without_gpus)
    around(distributed, "barrier")(_without_gpus)
    ddp = torch.nn.parallel.DistributedDataParallel
    around(ddp, "__init__")(_without_gpus)
    # SyncBatchNorm has only CUDA kernels, so each rank normalises its own batch.
    ddp._passing_sync_batchnorm_handle = lambda _self, _module: None
    torch.nn.SyncBatchNorm.forward = torch.nn.modules.batchnorm._BatchNorm.forward
