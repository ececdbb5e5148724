"""`torch.cuda` and `torch.accelerator`, as on a machine with a GPU."""

from __future__ import annotations

import collections
import contextlib
import importlib
import os
import sys
import time
import types
from collections.abc import Callable
from typing import Any

from ..patching import Function
from .dispatch import torch
from .placement import module_of

_MEMORY = 40 << 30
_GPU = types.SimpleNamespace(
    name="CUDA stand-in", major=8, minor=0, total_memory=_MEMORY, multi_processor_count=108
)
"""An A100's figures: the oldest kind of GPU that computes in bfloat16."""

_VISIBLE = "CUDA_VISIBLE_DEVICES"
_IGNORED = (
    *("_lazy_init", "init", "synchronize", "empty_cache", "ipc_collect", "set_device"),
    *("set_stream", "set_rng_state", "set_per_process_memory_fraction"),
    *("reset_peak_memory_stats", "reset_accumulated_memory_stats"),
)


class _Stream(contextlib.nullcontext):  # type: ignore[type-arg]
    """A stream that does all work at once. It also replaces the stream and device contexts."""

    def __init__(self, *_args: Any, **_kwargs: Any) -> None:
        super().__init__(self)

    def query(self) -> bool:
        return True

    def is_capturing(self) -> bool:
        return False

    def synchronize(self, *_others: Any) -> None:
        pass

    wait = wait_stream = wait_event = synchronize

    def record_event(self, event: _Event | None = None) -> _Event:
        event = event or _Event()
        event.record()
        return event


class _Event(_Stream):
    def record(self, stream: Any = None) -> None:
        self.time = time.perf_counter()

    def elapsed_time(self, end: _Event) -> float:
        return (end.time - self.time) * 1000


def _constant(answer: Any) -> Function:
    return lambda *_args, **_kwargs: answer


def _count(inherited: str | None) -> int:
    """The number of GPUs to report: one, one for each rank, or those that are listed."""
    listed = os.environ.get(_VISIBLE)
    named = [name for name in (listed or "").split(",") if name.strip() not in ("", "-1")]
    if listed != inherited and listed is not None and not named:
        return 0
    return max(1, len(named), int(os.environ.get("LOCAL_WORLD_SIZE", 1)))


def install(on_query: Callable[[types.FrameType], None], inherited: str | None) -> None:
    """`on_query` is called with the frame that asks whether there is a GPU.

    `inherited` is CUDA_VISIBLE_DEVICES as it was before the program ran. A program that hides the
    GPUs itself gets none.
    """
    # Dynamo checks the real Stream and Event as it is imported, and cannot compile for this GPU.
    importlib.import_module("torch._dynamo")
    os.environ["TORCHDYNAMO_DISABLE"] = "1"

    def device_count() -> int:
        caller = sys._getframe(1)
        while caller.f_back and module_of(caller).startswith(("torch.accelerator", __name__)):
            caller = caller.f_back
        if module_of(caller).startswith("keras."):
            return 0  # Its policy is the same on every device.
        on_query(caller)
        return _count(inherited)

    answers = {
        "current_device": 0,
        "is_bf16_supported": True,
        "get_device_name": _GPU.name,
        "get_device_capability": (_GPU.major, _GPU.minor),
        "get_device_properties": _GPU,
        "mem_get_info": (_MEMORY, _MEMORY),
        "memory_stats": collections.defaultdict(int),
        "memory_summary": "",
        "is_current_stream_capturing": False,
        "current_stream": _Stream(),
        "default_stream": _Stream(),
        "get_rng_state": torch.zeros(16, dtype=torch.uint8, device="cpu"),
        **dict.fromkeys(_IGNORED),
    }
    functions = {name: _constant(answer) for name, answer in answers.items()}
    functions.update(initial_seed=torch.initial_seed)
    functions.update(device_count=device_count, is_available=lambda: device_count() > 0)
    functions.update(
        Event=_Event, Stream=_Stream, stream=_Stream, device=_Stream, device_of=_Stream
    )
    for module in (torch.cuda, torch.cuda.memory, torch.cuda.random):
        vars(module).update({name: new for name, new in functions.items() if name in vars(module)})
    if not torch.backends.cuda.is_built():  # Programs compare these with what they need.
        torch.version.cuda, torch.backends.cudnn.m.version = "12.4", _constant(90100)
    for name in ("range_push", "range_pop", "mark"):
        setattr(torch.cuda.nvtx, name, _constant(None))

    # Accelerate and the Trainer ask `torch.accelerator`, or silently stay in float32.
    answers = {"getAccelerator": torch.device("cuda"), "getDeviceIndex": 0, "getStream": _Stream()}
    for name in dir(torch._C):
        if name.startswith("_accelerator_"):
            setattr(torch._C, name, _constant(answers.get(name.removeprefix("_accelerator_"))))
