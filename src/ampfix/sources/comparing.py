"""How two sequences of lines differ."""

from collections.abc import Hashable, Iterator, Sequence
from itertools import groupby


def runs(
    old: Sequence[Hashable], new: Sequence[Hashable], *, equal: bool
) -> Iterator[tuple[range, range]]:
    """The runs of lines that are `equal` in both, or else those that take each other's place."""
    # `difflib` takes quadratic time over lines that repeat, as those of a training log do.
    from rapidfuzz.distance import Levenshtein

    numbers = {line: number for number, line in enumerate({*old, *new})}
    first, second = ([numbers[line] for line in lines] for lines in (old, new))
    steps = Levenshtein.opcodes(first, second, score_hint=1)
    for is_equal, group in groupby(steps, key=lambda step: step.tag == "equal"):
        if is_equal == equal:
            run = list(group)
            start, end = run[0], run[-1]
            yield range(start.src_start, end.src_end), range(start.dest_start, end.dest_end)


def most_similar(line: bytes, others: Sequence[bytes], least: int = 0) -> int | None:
    """The index of the one most like `line`, if it is at `least` so many percent similar."""
    from rapidfuzz import fuzz, process

    found = process.extractOne(line, others, scorer=fuzz.ratio, score_cutoff=least)
    return found[2] if found else None
