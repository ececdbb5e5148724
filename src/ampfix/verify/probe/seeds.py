"""Starts every run from the same seeds."""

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
