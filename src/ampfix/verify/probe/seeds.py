"""Gives every run the same random numbers, whatever its precision."""

from __future__ import annotations

import inspect
import random
import sys
from typing import Any

from .files import Files
from .nesting import map_tensors
from .patching import Function, around
from .torch_functions import around_builtin

SEED = 0


def seed_python(files: Files) -> None:
    random.seed(SEED)
    entropy = random.Random(SEED)

    @around(random.Random, "seed")
    def seed(original: Function, self: Any, a: Any = None, *args: Any, **kwargs: Any) -> Any:
        # Only for the user's own `Random()` and `seed()`: `tempfile` needs real entropy.
        caller = sys._getframe(2)
        if caller.f_globals is vars(random) and caller.f_back:
            caller = caller.f_back
        if a is None and files.path(caller.f_code.co_filename):
            a = entropy.getrandbits(64)
        return original(self, a, *args, **kwargs)

    random.seed = random._inst.seed


def seed_numpy(numpy_random: Any) -> None:
    numpy_random.seed(SEED)
    # Where `default_rng()`, `RandomState()` and `seed()` get their entropy.
    numpy_random.bit_generator.randbits = random.Random(SEED).getrandbits


def seed_torch(torch: Any) -> None:
    torch.manual_seed(SEED)

    halves = (torch.float16, torch.bfloat16)

    def rounded(values: Any, dtype: Any, function: str) -> Any:
        if function in ("rand", "rand_like"):
            values.clamp_(max=1 - torch.finfo(dtype).eps / 2)
        return values.to(dtype)

    def in_float32(original: Function, *args: Any, **kwargs: Any) -> Any:
        tensors = [x for x in (*args, *kwargs.values()) if isinstance(x, torch.Tensor)]
        dtype = kwargs.get("dtype") or (tensors[0].dtype if tensors else None)
        if dtype not in halves or kwargs.get("requires_grad") or "out" in kwargs:
            return original(*args, **kwargs)
        args, kwargs = map_tensors((args, kwargs), torch.Tensor, lambda x: x.float())
        if "dtype" in kwargs:
            kwargs["dtype"] = torch.float32
        return rounded(original(*args, **kwargs), dtype, original.__name__)

    def fill(original: Function, tensor: Any, /, *args: Any, **kwargs: Any) -> Any:
        if tensor.dtype not in halves:
            return original(tensor, *args, **kwargs)
        return tensor.copy_(original(tensor.detach().float(), *args, **kwargs))

    for name in ("normal_", "uniform_", "exponential_"):
        around(torch.Tensor, name)(fill)
    for name in ("rand", "randn", "normal", "rand_like", "randn_like"):
        around_builtin(torch, name)(in_float32)


def seed_jax(jax: Any) -> None:
    """The keys are the program's own; only the draws in half are made in float32 and rounded."""

    def in_float32(original: Function, *args: Any, **kwargs: Any) -> Any:
        given = inspect.signature(original).bind(*args, **kwargs)
        dtype = given.arguments.get("dtype")
        if dtype is None or jax.numpy.dtype(dtype).itemsize > 2:
            return original(*args, **kwargs)
        given.arguments["dtype"] = "float32"
        return original(*given.args, **given.kwargs).astype(dtype)

    for name in ("normal", "uniform", "truncated_normal"):
        around(jax.random, name)(in_float32)


_TF_DRAWS = {
    "gen_random_ops": ("random_uniform", "random_standard_normal", "truncated_normal"),
    "gen_stateless_random_ops_v2": (
        "stateless_random_uniform_v2",
        "stateless_random_normal_v2",
        "stateless_truncated_normal_v2",
    ),
}


def seed_tensorflow(tf: Any) -> None:
    """A half draw is another number from the same seed, so draw in float32 and round.

    Otherwise dropout masks and sampled noise would set the runs apart.
    """
    tf.random.set_seed(SEED)
    below_one = {tf.float16: 1 - 2**-11, tf.bfloat16: 1 - 2**-8}

    def in_float32(original: Function, *args: Any, **kwargs: Any) -> Any:
        if "dtype" not in kwargs and len(args) == 2:
            kwargs["dtype"] = args[1]
            args = args[:1]
        dtype = tf.as_dtype(kwargs.get("dtype") or tf.float32)
        if dtype not in below_one:
            return original(*args, **kwargs)
        values = original(*args, **{**kwargs, "dtype": tf.float32})
        if "uniform" in original.__name__:
            values = tf.minimum(values, below_one[dtype])
        return tf.cast(values, dtype)

    for module, names in _TF_DRAWS.items():
        for name in names:
            around(sys.modules.get(f"tensorflow.python.ops.{module}"), name)(in_float32)
