"""The interface through which the probe reads each framework's tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from . import arrays
from .files import Files, Line


def dtype_name(dtype: Any) -> str:
    name = str(getattr(dtype, "name", dtype)).rpartition(".")[2]
    return "str" if name.startswith("str") else name


class Tensors:
    """The defaults suit an eager framework. One that traces graphs overrides more of them."""

    kind: Any
    """The class of its tensors."""

    def __init__(self, files: Files) -> None:
        self.files = files

    def dtype(self, tensor: Any) -> str:
        return dtype_name(tensor.dtype)

    def read(self, tensor: Any) -> Any:
        """The values as a NumPy array, which may share their memory. Raises if there are none."""
        raise NotImplementedError

    def sample(self, tensor: Any, count: int) -> Any:
        return arrays.sample(self.read(tensor), count)

    def distance(self, tensor: Any, expected: Any) -> tuple[float, float]:
        """The norms of the difference and of `expected`."""
        theirs = self.read(expected)
        with arrays.numpy().errstate(all="ignore"):
            gap = self.read(tensor).astype(theirs.dtype) - theirs
        return arrays.norm(gap), arrays.norm(theirs)

    def is_finite(self, tensor: Any) -> bool:
        return bool(arrays.numpy().isfinite(self.read(tensor)).all())

    def like(self, tensor: Any, array: Any) -> Any:
        """An array as a tensor of this one's dtype and device."""
        raise NotImplementedError

    def total(self, tensor: Any) -> Any:
        """The sum in float32, as a tensor."""
        raise NotImplementedError

    def sums_in_half(self) -> bool:
        """Whether a bias's gradient is summed in half, and so is inaccurate in any model."""
        return False

    def is_first_replica(self) -> bool:
        """False in the extra replicas of a distribution strategy, which repeat each step."""
        return True

    def will_run(self) -> bool:
        """Whether new operations will be computed, and not just traced for shapes or export."""
        return True

    def graph(self) -> Any:
        """The graph that is being traced, if any."""
        return None

    def is_recording(self) -> bool:
        """Whether what is computed now may be differentiated."""
        return False

    def stack(self) -> Sequence[Line]:
        """The user's lines that led to this call, innermost first."""
        return self.files.stack()

    def when_computed(self, record: Callable[..., None], tensors: Sequence[Any]) -> None:
        """Call `record` with the tensors' values: now, or each time that the graph runs."""
        record(*map(self.read, tensors))
