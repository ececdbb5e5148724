"""Sets up the stand-in. It offers a GPU, and applies CUDA's rules once the program uses it."""

from __future__ import annotations

import os
import threading
from types import FrameType

from . import autocast, fft, gpu_code, kernels, matmuls, parallel, placement, runtime
from .dispatch import torch, unobserved

OLDEST_TORCH = (2, 4)


class StandIn:
    """Subclasses override the callbacks to learn what the program does with the GPU."""

    def __init__(self) -> None:
        self.is_in_use = False
        self._lock = threading.Lock()

    def offer(self, visible_devices: str | None) -> None:
        """`visible_devices` is CUDA_VISIBLE_DEVICES as the program inherited it."""
        if torch.__version__ < OLDEST_TORCH:
            raise RuntimeError("it needs torch {}.{} or newer".format(*OLDEST_TORCH))
        matmuls.install()
        runtime.install(self.asked, visible_devices)
        placement.Placement(self.use).install()
        parallel.install(self.use)
        gpu_code.install(self.cannot_run)

    def asked(self, frame: FrameType) -> None:
        """Called when the code in `frame` asks whether there is a GPU."""

    def ignored_cpu_autocast(self) -> None:
        """Called when a CPU autocast region opens, which has no effect on a GPU's tensors."""

    def cannot_run(self, what: str) -> None:
        raise NotImplementedError(f"{what} needs a real GPU")

    def use(self, cpu_is_gpu: bool = False) -> None:
        """Follow CUDA's rules from now on. With `cpu_is_gpu`, `autocast("cpu")` does so too."""
        if not self.is_in_use:
            with self._lock:
                if not self.is_in_use:
                    self.is_in_use = True
                    self.start(cpu_is_gpu)

    def start(self, cpu_is_gpu: bool) -> None:
        autocast.install(cpu_is_gpu, self.ignored_cpu_autocast)
        with unobserved():
            kernels.install()  # First, while the FFTs have no CPU kernel of their own.
            fft.install()
            placement.show_as_gpu()
            _test_autocast()


def _test_autocast() -> None:
    """Raise if autocast is not CUDA's: the stand-in uses private parts of torch that may change."""
    was_on = torch.is_autocast_enabled("cuda")
    torch.set_autocast_enabled("cuda", True)
    try:
        ones = torch.ones(1, 1, dtype=torch.float32)
        product = ones @ ones
        dtypes = product.dtype, product.softmax(0).dtype
    finally:
        torch.set_autocast_enabled("cuda", was_on)
    if dtypes != (torch.get_autocast_dtype("cuda"), torch.float32):
        raise RuntimeError(f"under autocast, a matmul and a softmax gave {dtypes}")


def install() -> StandIn:
    """Give this process the stand-in, as its only GPU."""
    stand_in = StandIn()
    stand_in.offer(os.environ.get("CUDA_VISIBLE_DEVICES"))
    return stand_in
