"""Collects the dtypes that the runs observed, keyed by their places in the files on disk."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from ampfix.settings import FieldKey, Observations
from ampfix.verify.launcher import Event
from ampfix.verify.positions import ExecutedFiles
from ampfix.verify.runs import HALF

_Key = TypeVar("_Key")


def _conversions(
    events: Sequence[Event], files: ExecutedFiles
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
            executed = sorted(orders[event["path"], event["line"], event["function"]])
            if len(calls) == 1:
                call = calls[0]
            elif len(calls) == len(executed):
                call = calls[executed.index(event["order"])]
        if call and (place := file.call_place(call)):
            yield (place.path, place.line, place.column), event["dtype"]


def _fields(
    events: Sequence[Event], files: ExecutedFiles
) -> Iterator[tuple[tuple[str, int, FieldKey], str]]:
    for event in events:
        if event["event"] == "field" and (found := files[event["path"]].item_method(event["line"])):
            line, was_changed = found
            # A method that the migration changed may give float32 only because of that.
            if not (was_changed and event["dtype"] == "float32"):
                yield (event["path"], line, tuple(event["key"])), event["dtype"]


def _merged(runs: Iterable[Iterable[tuple[_Key, str]]]) -> dict[_Key, frozenset[str]]:
    """Later runs add what the first never reached, but no dtype that a fix or autocast caused."""
    seen: dict[_Key, frozenset[str]] = {}
    for number, observed in enumerate(runs):
        earlier = set(seen)
        for key, dtype in observed:
            if not (number and (dtype in HALF or (dtype == "float32" and key in earlier))):
                seen[key] = seen.get(key, frozenset()) | {dtype}
    return seen


def observations(runs: Sequence[tuple[Sequence[Event], ExecutedFiles]]) -> Observations:
    """Merge the events and files of each run. The original program's run must be first."""
    return Observations(
        _merged(_conversions(*run) for run in runs), _merged(_fields(*run) for run in runs)
    )
