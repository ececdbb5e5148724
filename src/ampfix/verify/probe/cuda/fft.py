"""FFTs of half tensors. The CPU has none, and cuFFT has them for sizes that are powers of two."""

from __future__ import annotations

import importlib
from typing import Any

from .dispatch import HALF, by_name, operator, register, to, torch

_KINDS = ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft")


def _sizes(op: Any, given: dict[str, Any], result: Any) -> list[int]:
    """The length of the signal along each transformed dimension."""
    signal, requested = given["self"], given.get("s") or given.get("n")
    if requested:
        return [requested] if isinstance(requested, int) else list(requested)
    count = {"2": 2, "n": signal.dim()}.get(op.overloadpacket.__name__[-1], 1)
    dims = given.get("dim", range(-count, 0))
    return [max(signal.shape[d], result.shape[d]) for d in ([dims] if type(dims) is int else dims)]


def _transform(op: Any, signal: Any, *args: Any, **kwargs: Any) -> Any:
    if signal.dtype in HALF:
        # torch's reference implementation knows which dtypes CUDA takes, and raises for the rest.
        promote = importlib.import_module("torch._refs.fft")._promote_type_fft
        signal = to(signal, promote(signal.dtype, False, torch.device("cuda")))
    if signal.dtype not in (*HALF, torch.complex32):
        return op.decompose(signal, *args, **kwargs)
    upcast = to(signal, torch.complex64 if signal.is_complex() else torch.float32)
    result = op.decompose(upcast, *args, **kwargs)
    sizes = _sizes(op, by_name(op, (signal, *args), kwargs), result)
    if any(size & (size - 1) for size in sizes):
        raise RuntimeError(
            "cuFFT only supports dimensions whose sizes are powers of two when computing in half "
            f"precision, but got a signal size of {sizes}"
        )
    return to(result, torch.complex32 if result.is_complex() else torch.float16)


def install() -> None:
    for op in (operator(f"fft_{kind}{rank}") for kind in _KINDS for rank in ("", "2", "n")):
        # These are composite operators. Inference mode skips the first key.
        register(op, "AutogradCPU", _transform)
        register(op, "CPU", _transform)
