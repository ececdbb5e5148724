"""DataParallel and DistributedDataParallel on the stand-in. Gloo does NCCL's work."""

from __future__ import annotations

import importlib
import inspect
from collections.abc import Callable
from typing import Any

from ..patching import Function, around
from .dispatch import torch


def _without_gpus(original: Function, *args: Any, **kwargs: Any) -> Any:
    call = inspect.signature(original).bind(*args, **kwargs)
    if "nccl" in str(call.arguments.get("backend")).lower():
        call.arguments["backend"] = "gloo"
        call.arguments.pop("pg_options", None)
    for name in ("device_id", "device_ids", "output_device"):
        call.arguments.pop(name, None)
    return original(*call.args, **call.kwargs)


def install(on_use: Callable[[], None]) -> None:
    parallel = importlib.import_module("torch.nn.parallel.data_parallel")
    vars(parallel)["_get_available_device_type"] = lambda: None

    @around(torch.nn.DataParallel, "__init__")
    def construct(original: Function, wrapper: Any, /, *args: Any, **kwargs: Any) -> None:
        if torch.cuda.is_available():  # It moves its module there, and then calls it directly.
            on_use()
        original(wrapper, *args, **kwargs)

    distributed = torch.distributed
    if not distributed.is_available():
        return

    @around(distributed, "init_process_group")
    def start(original: Function, backend: Any = None, *args: Any, **kwargs: Any) -> None:
        _without_gpus(original, backend or "gloo", *args, **kwargs)

    distributed.is_nccl_available = lambda: True
    around(distributed, "new_group")(_without_gpus)
    around(distributed, "barrier")(_without_gpus)
    ddp = torch.nn.parallel.DistributedDataParallel
    around(ddp, "__init__")(_without_gpus)
    # SyncBatchNorm has only CUDA kernels, so each rank normalises its own batch.
    ddp._passing_sync_batchnorm_handle = lambda _self, _module: None
    torch.nn.SyncBatchNorm.forward = torch.nn.modules.batchnorm._BatchNorm.forward
