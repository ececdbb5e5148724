"""What the probe asks of each framework's tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from .files import Files, Line


def dtype_name(dtype: Any) -> str:
    name = str(getattr(dtype, "name", dtype)).rpartition(".")[2]
    return "str" if name.startswith("str") else name


class Tensors:
    """A framework that computes at once. Those that trace graphs override the second half."""

    kind: Any
    """The class of its tensors."""

    def __init__(self, files: Files) -> None:
        self.files = files

    def dtype(self, tensor: Any) -> str:
        return dtype_name(tensor.dtype)

    def read(self, tensor: Any) -> Any:
        """The values as a NumPy array, which may share their memory. Raises if there are none."""
        raise NotImplementedError

    def maker(self, tensor: Any) -> Callable[[Any], Any]:
        """A function that turns an array into a tensor of this one's dtype and device."""
        raise NotImplementedError

    def total(self, tensor: Any) -> Any:
        """The sum in float32, as a tensor."""
        raise NotImplementedError

    def sums_in_half(self) -> bool:
        """Whether a bias's gradient is summed in half, and so is off in any healthy model."""
        return False

    def reseed(self) -> None:
        """Start the framework's own random stream anew, if it has one."""

    def will_run(self) -> bool:
        """Whether operations made now are computed, and not just traced for shapes or export."""
        return True

    def graph(self) -> Any:
        """The graph that is being traced, if any."""
        return None

    def stack(self) -> Sequence[Line]:
        """The user's lines that led to this call, innermost first."""
        return self.files.stack()

    def when_computed(self, take: Callable[..., None], tensors: Sequence[Any]) -> None:
        """Call `take` with the tensors' values: now, or each time that the graph runs."""
        take(*map(self.read, tensors))

    def exchange(
        self, ask: Callable[..., Sequence[Any]], tensors: Sequence[Any], like: Sequence[Any]
    ) -> list[Any]:
        """As `when_computed`, for a function that answers with an array for each of `like`."""
        answers = ask(*map(self.read, tensors))
        return [self.maker(tensor)(array) for tensor, array in zip(like, answers)]
