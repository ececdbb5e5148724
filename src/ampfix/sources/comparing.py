"""How two sequences of lines differ."""

from collections.abc import Hashable, Iterator, Sequence
from itertools import compress, count, groupby
from operator import ne


def runs(
    old: Sequence[Hashable], new: Sequence[Hashable], *, equal: bool
) -> Iterator[tuple[range, range]]:
    """The runs of lines that are `equal` in both, or else those that take each other's place."""
    head = _shared_length(old, new)
    tail = _shared_length(old[head:][::-1], new[head:][::-1])
    old_rest, new_rest = old[head : len(old) - tail], new[head : len(new) - tail]
    steps = [(True, head, head), *_steps(old_rest, new_rest), (True, tail, tail)]
    old_end = new_end = 0
    for is_equal, group in groupby((s for s in steps if s[1] or s[2]), key=lambda step: step[0]):
        old_start, new_start = old_end, new_end
        for _, old_length, new_length in group:
            old_end, new_end = old_end + old_length, new_end + new_length
        if is_equal == equal:
            yield range(old_start, old_end), range(new_start, new_end)


def _shared_length(old: Sequence[Hashable], new: Sequence[Hashable]) -> int:
    return next(compress(count(), map(ne, old, new)), min(len(old), len(new)))


def _steps(old: Sequence[Hashable], new: Sequence[Hashable]) -> Iterator[tuple[bool, int, int]]:
    """Whether each stretch is equal, and its length in both."""
    if set(old).isdisjoint(new):
        yield False, len(old), len(new)
        return
    # `difflib` takes quadratic time over lines that repeat, as those of a training log do.
    from rapidfuzz.distance import Levenshtein

    numbers = {line: number for number, line in enumerate({*old, *new})}
    first, second = ([numbers[line] for line in lines] for lines in (old, new))
    for step in Levenshtein.opcodes(first, second, score_hint=1):
        yield step.tag == "equal", step.src_end - step.src_start, step.dest_end - step.dest_start


def most_similar(line: bytes, others: Sequence[bytes], least: int = 0) -> int | None:
    """The index of the one most like `line`, if it is at `least` so many percent similar."""
    from rapidfuzz import fuzz, process

    found = process.extractOne(line, others, scorer=fuzz.ratio, score_cutoff=least)
    return found[2] if found else None
