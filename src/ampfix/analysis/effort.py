"""How far analysis follows things. It depends on the repository's size alone, never on time."""

from dataclasses import dataclass

_SMALL = 2_000_000


@dataclass(frozen=True, slots=True)
class Effort:
    """Past a limit the answer is unknown, or the value is noted as having gone out of sight."""

    is_full: bool
    search_bytes: int
    """How much of other files a search for the readers of one name may open."""
    back_steps: int
    """How many new questions one look back may ask."""
    flow_steps: int
    callers: int
    """How many calls of a function are read to learn what a parameter holds."""
    attribute_readers: int
    """In how many files `x.name` may stand before only `self.name` is followed."""


def effort_for(size: int) -> Effort:
    """Full for up to 2 MB of code, about 50,000 lines. In a larger library, one chain of look-ups
    could draw all of it into memory."""
    if size <= _SMALL:
        return Effort(True, size, 1500, 800, 12, 40)
    return Effort(False, max(_SMALL**3 // size**2, 60_000), 250, 120, 3, 4)
