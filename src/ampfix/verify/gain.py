"""What mixed precision gains: the share of work in half, memory and time."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median, quantiles

WARM_UP = 3
"""The first steps include compilation and allocation, and are not timed."""

_FEWEST_STEPS = 4


@dataclass(frozen=True, slots=True)
class StepTime:
    """The median time of a step and its spread, in seconds."""

    median: float
    spread: float
    """From the first decile to the last."""

    @classmethod
    def of(cls, times: Sequence[float]) -> "StepTime | None":
        if len(times := times[WARM_UP:]) < _FEWEST_STEPS:
            return None
        deciles = quantiles(times, n=10, method="inclusive")
        return cls(median(times), deciles[-1] - deciles[0])


@dataclass(frozen=True, slots=True)
class Gain:
    half_share: float | None = None
    """The share of the matmul and convolution work that ran in half."""

    float32_bytes: int | None = None
    mixed_bytes: int | None = None
    """The size of the activations that are saved for the backward pass."""

    float32_time: StepTime | None = None
    mixed_time: StepTime | None = None

    @property
    def speedup(self) -> float | None:
        """The ratio of float32's step time to mixed's. None if it is within either's spread."""
        float32, mixed = self.float32_time, self.mixed_time
        if (
            float32
            and mixed
            and abs(float32.median - mixed.median) > max(float32.spread, mixed.spread)
        ):
            return float32.median / mixed.median
        return None
