"""Gathers the dtypes that the runs saw, by their places in the files on disk."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from ampfix.settings import FieldKey, Observations
from ampfix.verify.positions import RanFiles
from ampfix.verify.process import Event
from ampfix.verify.runs import HALF

_Key = TypeVar("_Key")


def _conversions(
    events: Sequence[Event], files: RanFiles
) -> Iterator[tuple[tuple[str, int, int], str]]:
    conversions = [event for event in events if event["event"] == "conversion"]
    orders = defaultdict(set)
    for event in conversions:
        orders[event["path"], event["line"], event["function"]].add(event["order"])
    for event in conversions:
        file, call = files[event["path"]], None
        if event["end"]:
            call = file.call_ending_at(tuple(event["end"]))
        else:
            # Before Python 3.11 there are no columns. Several calls on one line can be told
            # apart by their order, if all of them ran.
            calls = file.calls_on(event["line"], event["function"])
            ran = sorted(orders[event["path"], event["line"], event["function"]])
            if len(calls) == 1:
                call = calls[0]
            elif len(calls) == len(ran):
                call = calls[ran.index(event["order"])]
        if call and (place := file.call_place(call)):
            yield (place.path, place.line, place.column), event["dtype"]


def _fields(
    events: Sequence[Event], files: RanFiles
) -> Iterator[tuple[tuple[str, int, FieldKey], str]]:
    for event in events:
        if event["event"] == "field" and (found := files[event["path"]].item_method(event["line"])):
            line, was_changed = found
            # A method that the migration changed may give float32 only because of that.
            if not (was_changed and event["dtype"] == "float32"):
                yield (event["path"], line, tuple(event["key"])), event["dtype"]


def _merged(runs: Iterable[Iterable[tuple[_Key, str]]]) -> dict[_Key, frozenset[str]]:
    """A later run adds what the first did not live to see, but not what a fix or autocast made."""
    seen: dict[_Key, frozenset[str]] = {}
    for number, sightings in enumerate(runs):
        earlier = set(seen)
        for key, dtype in sightings:
            if not (number and (dtype in HALF or (dtype == "float32" and key in earlier))):
                seen[key] = seen.get(key, frozenset()) | {dtype}
    return seen


def observations(runs: Sequence[tuple[Sequence[Event], RanFiles]]) -> Observations:
    """From each run's events and files, the original's first."""
    return Observations(
        _merged(_conversions(*run) for run in runs), _merged(_fields(*run) for run in runs)
    )
