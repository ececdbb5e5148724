"""Chooses the device whose autocast rules and kernels a program is judged by."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

Request = Literal["auto", "cuda", "cpu"]

Gpu = Literal["offered", "imposed", "hidden"]
"""What a run gets: a GPU that it may use, CUDA's rules whatever it does, or no GPU."""


@dataclass(frozen=True, slots=True)
class Device:
    type: str = "cpu"
    is_stand_in: bool = False
    request: Request = "auto"

    @property
    def rules(self) -> str:
        """A phrase to follow "judged by"."""
        if self.is_stand_in:
            return "CUDA's rules, on a stand-in for a GPU"
        return "the CPU's rules" if self.type == "cpu" else f"{self.type.upper()}'s rules, on a GPU"

    def notes(self) -> Iterator[str]:
        if self.is_stand_in:
            yield (
                "No GPU was used. A stand-in followed CUDA's rules on the CPU, so there are no "
                "step times, and torch.compile was not tried."
            )
        elif self.request == "cuda" and self.type != "cuda":
            yield (
                "--device cuda had no effect, since no torch model ran. A Keras policy is the same "
                "on every device."
            )


class DeviceChoice:
    """The first run that shows which device the program uses decides it for all later runs."""

    def __init__(self, request: Request) -> None:
        self.device = Device(request=request)
        self.gpu: Gpu = "hidden" if request == "cpu" else "offered"
        self._is_decided = request == "cpu"

    def learn(self, events: Sequence[dict[str, Any]], has_computed: bool) -> bool:
        """Read a run's journal, and return whether that run must be repeated with the new `gpu`.

        A run that ended before it `has_computed` decides nothing: it may have been about to use the
        GPU.
        """
        kinds = {event["event"]: event for event in events}
        used = kinds.get("device")
        if used and (used["type"] == "cuda" or self.device.request != "cuda"):
            self.device = replace(self.device, type=used["type"], is_stand_in=used["is_stand_in"])
            self._is_decided = True
        if self._is_decided or not has_computed or "gpu-offered" not in kinds:
            return False
        self._is_decided = True
        self.gpu = "imposed" if self.device.request == "cuda" else "hidden"
        return self.gpu == "imposed" or "gpu-asked" in kinds
