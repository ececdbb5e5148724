"""Detects code that only a real GPU can run: Triton kernels, CUDA extensions and CUDA graphs."""

from __future__ import annotations

import inspect
import os
import re
from collections.abc import Callable
from typing import Any

from ..patching import Function, ImportWatcher, around
from .dispatch import torch

_PACKAGES = re.compile(r"triton|flash_attn|apex|xformers|cupy|bitsandbytes|(\w+_)?cuda(_\w+)?")
_ERRORS = re.compile(
    # An extension that finds no CUDA libraries, or is given a tensor that is really on the CPU.
    r"lib(cuda|cudart|c10_cuda|torch_cuda)\.so|must be (a )?CUDA|\.is_cuda\(\)"
    r"|Not compiled with (GPU|CUDA)|Not implemented on the CPU"
    r"|Could not run '(?!aten::)\S+' with arguments from the 'CPU' backend"
    # A part of torch or Triton that bypassed the stand-in and called the driver.
    r"|no NVIDIA driver|CUDA driver version is insufficient|no CUDA-capable device|active drivers"
    r"|not (compiled with|linked with support for) cuda|instantiate dummy base class"
    r"|Cannot access accelerator device|'torch\._C' has no attribute '_cuda"
    r"|no pinned memory allocator|backend doesn't support events|If capturable=True|An FSDP-managed"
    r"|Could not run 'aten::\S+' with arguments from the '\w*CUDA' backend",
    re.IGNORECASE,
)


def cause_of(error: BaseException) -> str | None:
    """What needs a GPU, if the lack of one is why the program failed."""
    if isinstance(error, ModuleNotFoundError):
        package = str(error.name).partition(".")[0]
        return f"the package {package}" if _PACKAGES.fullmatch(package) else None
    line = next(filter(_ERRORS.search, str(error).splitlines()), None)
    return line and f"code for a GPU ({type(error).__name__}: {line[:200]})"


def install(refuse: Callable[[str], None]) -> None:
    """`refuse` is called with what the program is about to run, and does not return."""

    def watch_triton(jit: Any) -> None:
        jit.JITFunction.run = lambda kernel, *_args, **_kwargs: refuse(
            f"the Triton kernel {kernel.fn.__name__}"
        )

    def watch_extensions(extensions: Any) -> None:
        @around(extensions, "_jit_compile")
        def build(original: Function, *args: Any, **kwargs: Any) -> Any:
            given = inspect.signature(original).bind(*args, **kwargs).arguments
            if given.get("with_cuda") or any(str(s).endswith(".cu") for s in given["sources"]):
                refuse(f"the CUDA extension {given['name']}")
            return original(*args, **kwargs)

    # If it saw a GPU, transformers would fetch CUDA extensions to replace its own layers.
    os.environ["USE_HUB_KERNELS"] = "NO"
    hooks = {"triton.runtime.jit": watch_triton, "torch.utils.cpp_extension": watch_extensions}
    ImportWatcher(hooks).install()
    torch.cuda.CUDAGraph.__new__ = lambda *_args, **_kwargs: refuse("a CUDA graph")
