"""Gives the program the device that the plan asks for, and reports which one it used."""

from __future__ import annotations

import atexit
import contextlib
import os
import sys
from collections.abc import Callable, Mapping
from types import FrameType
from typing import Any

from .journal import Journal
from .patching import Function, ImportWatcher, around
from .torch.functions import see_through_wrappers

_VISIBLE = "CUDA_VISIBLE_DEVICES"


def _has_gpu(torch: Any) -> bool:
    """Unlike `is_available()`, this leaves the program free to set CUDA_VISIBLE_DEVICES."""
    count: int = torch.cuda.device_count()
    getattr(torch.cuda.device_count, "cache_clear", lambda: None)()
    return count > 0


def _has_mps(torch: Any) -> bool:
    return hasattr(torch.backends, "mps") and bool(torch.backends.mps.is_available())


def _real_device() -> str | None:
    """The accelerator that the process has computed on, if any."""
    torch, tf, keras = map(sys.modules.get, ("torch", "tensorflow", "keras"))
    if torch and torch.cuda.is_initialized() and torch.cuda.max_memory_reserved():
        return "cuda"
    if keras and keras.backend.backend() == "jax":
        return "cuda" if sys.modules["jax"].default_backend() == "gpu" else None
    is_on_tensorflow = "tf_keras" in sys.modules or (keras and keras.backend.backend() != "torch")
    return "cuda" if tf and is_on_tensorflow and tf.config.get_visible_devices("GPU") else None


class Devices:
    def __init__(
        self, plan: Mapping[str, Any], journal: Journal, refuse: Callable[[str], None]
    ) -> None:
        self.gpu: str = plan["gpu"]
        self.times: bool = plan["times"]
        self.journal = journal
        self.refuse = refuse
        self.has_stand_in = False
        self.visible = os.environ.get(_VISIBLE)

    def install(self) -> None:
        """Call this first, so that the probe's other wrappers go outside the stand-in's."""
        if self.gpu == "hidden":
            os.environ[_VISIBLE] = ""
        ImportWatcher({"torch": self._torch}).install()
        atexit.register(self.finish)

    def finish(self) -> None:
        with contextlib.suppress(Exception):
            if device := _real_device():
                self.journal.once("device", type=device, is_stand_in=False)

    def refuse_for_lack_of_gpu(self, error: BaseException) -> None:
        """Give no verdict if a crash comes from the stand-in's limits and not the program."""
        if self.has_stand_in:
            from .cuda import gpu_code

            if what := gpu_code.cause_of(error):
                self._cannot_run(what)

    def _torch(self, torch: Any) -> None:
        if not self.times:
            # Before torch 2.3 a kernel cannot redispatch, so the CPU's own kernels stay.
            with contextlib.suppress(AttributeError, TypeError):
                from .cuda import matmuls

                see_through_wrappers(torch)
                matmuls.install()
        if self.gpu != "offered" and _has_mps(torch):
            torch.backends.mps.is_available = lambda: False
        if self.gpu == "hidden":
            if torch.backends.cuda.is_built():  # The program may set the variable again.
                torch.cuda.is_available, torch.cuda.device_count = lambda: False, lambda: 0
        elif not self.times:
            self._offer_gpu(torch)

    def _offer_gpu(self, torch: Any) -> None:
        self.journal.once("gpu-offered")
        has_gpu = _has_gpu(torch)
        if has_gpu or _has_mps(torch):
            self._watch_weights(torch)
        if self.gpu == "imposed" or not has_gpu:
            try:
                self._install_stand_in()
            except Exception as error:
                self._refuse_gpu(torch, error)

    def _watch_weights(self, torch: Any) -> None:
        self.journal.once("gpu-asked")  # Queries for a real GPU are not intercepted.

        @around(torch.nn.Module, "__call__")
        def call(original: Function, module: Any, /, *args: Any, **kwargs: Any) -> Any:
            for weight in module._parameters.values():
                if weight is not None and not (weight.is_cpu or weight.is_meta):
                    self.journal.once("device", type=weight.device.type, is_stand_in=False)
            return original(module, *args, **kwargs)

    def _install_stand_in(self) -> None:
        from .cuda.standin import StandIn

        devices, journal = self, self.journal

        class Reporting(StandIn):
            def asked(self, frame: FrameType) -> None:
                is_amp = str(frame.f_globals.get("__name__")).startswith("torch.cuda.amp")
                if is_amp or journal.files.path(frame.f_code.co_filename):
                    journal.once("gpu-asked")

            def ignored_cpu_autocast(self) -> None:
                reason = 'the program computes on a GPU, where `autocast("cpu")` has no effect'
                journal.once("ignored", reason=reason)

            def cannot_run(self, what: str) -> None:
                devices._cannot_run(what)

            def start(self, cpu_is_gpu: bool) -> None:
                try:
                    super().start(cpu_is_gpu)
                except Exception as error:
                    devices._give_up(error)
                journal.write("device", type="cuda", is_stand_in=True)

        stand_in = Reporting()
        stand_in.offer(self.visible)
        self.has_stand_in = True
        if self.gpu == "imposed":
            stand_in.use(cpu_is_gpu=True)

    def _refuse_gpu(self, torch: Any, error: Exception) -> None:
        """Without a stand-in, let the program run until it really uses the GPU."""
        if self.gpu == "imposed":
            self._give_up(error)
        torch.cuda.is_available = lambda: True
        torch.cuda._lazy_init = lambda: self._give_up(error)

    def _give_up(self, error: Exception) -> None:
        self._no_verdict(f"cannot be set up on torch {sys.modules['torch'].__version__}: {error}")

    def _cannot_run(self, what: str) -> None:
        self._no_verdict(f"cannot run {what}")

    def _no_verdict(self, why: str) -> None:
        self.refuse(
            f"no verdict for CUDA: the stand-in for a GPU {why}. Run this on a GPU or, if the "
            "program can do without one, give --device cpu"
        )
