"""Forces a program into float32, with no loss scaler, whatever it asks for."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from .operands import HALF
from .patching import Function, around
from .tensors import dtype_name
from .torch.steps import grad_scaler

Callback = Callable[[str], None]
"""Is called with each half dtype that the program asked for and did not get."""


def patch_torch(torch: Any, on_suppressed: Callback, with_casts: bool) -> None:
    """`with_casts` also overrides explicit casts. `torch.compile` could not trace that."""

    @around(torch.autocast, "__init__")
    def construct(original: Function, region: Any, *args: Any, **kwargs: Any) -> None:
        original(region, *args, **kwargs)
        if region._enabled and dtype_name(region.fast_dtype) in HALF:
            on_suppressed(dtype_name(region.fast_dtype))
        region._enabled = False

    @around(grad_scaler(torch), "__init__")
    def construct_scaler(original: Function, scaler: Any, *args: Any, **kwargs: Any) -> None:
        original(scaler, *args, **kwargs)
        if scaler._enabled:
            on_suppressed("float16")
        scaler._enabled = False

    def cast(original: Function, tensor: Any, /, *args: Any, **kwargs: Any) -> Any:
        result = original(tensor, *args, **kwargs)
        if result is tensor or dtype_name(getattr(result, "dtype", "")) not in HALF:
            return result
        on_suppressed(dtype_name(result.dtype))
        return tensor.float().to(result.device)

    for method in ("half", "bfloat16", "to", "type") if with_casts else ():
        around(torch.Tensor, method)(cast)


def patch_tensorflow(tf: Any, on_suppressed: Callback, is_user_code: Callable[[], bool]) -> None:
    @around(tf, "cast")
    def cast(original: Function, x: Any, dtype: Any, name: Any = None) -> Any:
        if dtype_name(dtype) in HALF and is_user_code():
            on_suppressed(dtype_name(dtype))
            dtype = tf.float32
        return original(x, dtype, name)


def patch_keras(keras: Any, on_suppressed: Callback) -> None:
    """Mixed policies keep their names, so that the program gets the optimizer that it expects."""

    @around(keras.mixed_precision.Policy, "_parse_name")
    def parse_name(original: Function, policy: Any, name: str) -> Any:
        dtype = name.removeprefix("mixed_")
        if dtype in HALF:
            on_suppressed(dtype)
        return original(policy, "float32" if dtype in HALF else name)

    def construct_scaler(original: Function, *args: Any, **kwargs: Any) -> None:
        given = inspect.signature(original).bind(*args, **kwargs)
        given.arguments["initial_scale"] = 1.0
        on_suppressed("float16")
        original(*given.args, **given.kwargs)

    scaler = keras.mixed_precision.LossScaleOptimizer
    for kind in [scaler] if hasattr(keras, "ops") else scaler.__subclasses__():
        around(kind, "__init__")(construct_scaler)
