"""Gives every run the same random numbers, whatever its precision."""

from __future__ import annotations

import random
import sys
from typing import Any

from .files import Files
from .patching import Function, around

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


def seed_torch(torch: Any) -> list[Function]:
    """Returns the functions that it replaced."""
    torch.manual_seed(SEED)

    def in_float32(original: Function, *args: Any, **kwargs: Any) -> Any:
        dtype = kwargs.get("dtype") or (getattr(args[0], "dtype", None) if args else None)
        if dtype not in (torch.float16, torch.bfloat16) or kwargs.get("requires_grad"):
            return original(*args, **kwargs)
        values = original(*args, **{**kwargs, "dtype": torch.float32})
        if original.__name__ == "rand_like":
            values.clamp_(max=1 - torch.finfo(dtype).eps / 2)
        return values.to(dtype)

    return [around(torch, name)(in_float32) for name in ("rand_like", "randn_like")]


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
