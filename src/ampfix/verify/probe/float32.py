"""Holds a program in float32, with no loss scaler, whatever it asks for."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from .operands import HALF
from .patching import Function, around
from .tensors import dtype_name
from .torch.steps import grad_scaler

Held = Callable[[str], None]
"""Is told each half dtype that the program asked for in vain."""


def hold_torch(torch: Any, held: Held, with_casts: bool) -> None:
    """Casts by hand are left alone where `torch.compile` has to read them."""

    @around(torch.autocast, "__init__")
    def construct(original: Function, region: Any, *args: Any, **kwargs: Any) -> None:
        original(region, *args, **kwargs)
        if region._enabled and dtype_name(region.fast_dtype) in HALF:
            held(dtype_name(region.fast_dtype))
        region._enabled = False

    @around(grad_scaler(torch), "__init__")
    def construct_scaler(original: Function, scaler: Any, *args: Any, **kwargs: Any) -> None:
        original(scaler, *args, **kwargs)
        if scaler._enabled:
            held("float16")
        scaler._enabled = False

    def cast(original: Function, tensor: Any, /, *args: Any, **kwargs: Any) -> Any:
        result = original(tensor, *args, **kwargs)
        if result is tensor or dtype_name(getattr(result, "dtype", "")) not in HALF:
            return result
        held(dtype_name(result.dtype))
        return tensor.float().to(result.device)

    for method in ("half", "bfloat16", "to", "type") if with_casts else ():
        around(torch.Tensor, method)(cast)


def hold_tensorflow(tf: Any, held: Held, is_users: Callable[[], bool]) -> None:
    @around(tf, "cast")
    def cast(original: Function, x: Any, dtype: Any, name: Any = None) -> Any:
        if dtype_name(dtype) in HALF and is_users():
            held(dtype_name(dtype))
            dtype = tf.float32
        return original(x, dtype, name)


def hold_keras(keras: Any, held: Held) -> None:
    """Mixed policies keep their names, so that the program finds the optimizer that it expects."""

    @around(keras.mixed_precision.Policy, "_parse_name")
    def parse_name(original: Function, policy: Any, name: str) -> Any:
        dtype = name.removeprefix("mixed_")
        if dtype in HALF:
            held(dtype)
        return original(policy, "float32" if dtype in HALF else name)

    def construct_scaler(original: Function, *args: Any, **kwargs: Any) -> None:
        given = inspect.signature(original).bind(*args, **kwargs)
        given.arguments["initial_scale"] = 1.0
        held("float16")
        original(*given.args, **given.kwargs)

    scaler = keras.mixed_precision.LossScaleOptimizer
    for kind in [scaler] if hasattr(keras, "ops") else scaler.__subclasses__():
        around(kind, "__init__")(construct_scaler)
