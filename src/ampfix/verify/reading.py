"""Reads a run from the probe's journal."""

import re
import signal
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from ampfix.verify import operations
from ampfix.verify.positions import RanFiles
from ampfix.verify.process import Event, Outcome
from ampfix.verify.runs import (
    HALF,
    Crash,
    Distance,
    Layer,
    NonFinite,
    Reading,
    Run,
    Step,
    Update,
    Value,
)

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_Events = dict[str, list[Event]]


def read_run(name: str, outcome: Outcome, files: RanFiles, steps: int) -> Run:
    """Faults count in any process. The numbers are those of the first one that trains."""
    every: _Events = defaultdict(list)
    for event in outcome.events:
        if event["event"] == "error":
            # Stopping one worker may bring the others down.
            every["error"] += [] if every["stop"] else [event | {"is_late": bool(every["cut"])}]
        else:
            every[event["event"]].append(event)
    rivals = every["training"] or every["output"] or every["tick"]
    first = min((event["process"] for event in rivals), default=None)
    own: _Events = defaultdict(list)
    for kind, events in every.items():
        own[kind] = [event for event in events if event["process"] == first]

    trains = bool(every["training"])
    beats = own["tick"] or own["step" if trains else "output"]
    attempts = tuple(Step(e["loss"], e["skipped"], files.site(e["at"])) for e in own["step"])
    layers = _layers(every["layer"], files)
    # Dropout in half before a float32 model is not mixed precision.
    working = [layer for layer in layers if layer.has_weights] or layers
    dtypes = {dtype for layer in working for dtype in layer.outputs}
    dtypes |= {event["dtype"] for event in every["half"]}
    measured = _measured(own["work"], own["update"])
    work = sum((Counter[str](event["work"]) for event in measured), Counter[str]())
    return Run(
        name,
        steps=attempts,
        losses=tuple(step.loss for step in attempts if not step.skipped)[:steps],
        updates=tuple(_update(event, files) for event in own["update"]),
        outputs=() if trains else tuple(tuple(event["values"]) for event in own["output"]),
        trains=trains,
        has_optimizer=any(event["has_optimizer"] for event in own["step"]),
        layers=layers,
        replays=tuple(_replay(event, files) for event in own["replay"]),
        not_replayed={event["name"]: event["reason"] for event in own["not-replayed"]},
        statements=tuple(_statement(event, files) for event in own["statement"]),
        bad_gradient=next((_gradient(e, files) for e in reversed(own["bad-gradient"])), None),
        touches={site: e["function"] for e in own["touch"] if (site := files.site(e["at"]))},
        half=tuple(dtype for dtype in HALF if dtype in dtypes or work[dtype]),
        held=tuple(sorted({event["dtype"] for event in every["held"]})),
        why_ignored=next((event["reason"] for event in every["ignored"]), None),
        is_reshaped=bool(own["reshaped"]),
        was_wrapped=bool(every["autocast"]),
        is_traced=bool(every["graph"]),
        was_stopped=bool(every["stop"]),
        crash=_crash(outcome, every, files),
        timed_out=outcome.timed_out,
        non_finite=_non_finite(outcome.events, files),
        work=dict(work),
        kept_bytes=_kept_bytes(own["kept"], measured) if trains else None,
        step_times=tuple(after["time"] - before["time"] for before, after in pairwise(beats)),
        peak_memory=max((event["peak"] for event in beats if event.get("peak")), default=None),
        loaded=frozenset(files.show_path(event["path"]) for event in every["loaded"]),
        operations=operations.seen(every),
        heals=operations.heals(every),
        printed=_COLOUR.sub("", outcome.output),
    )


def _layers(events: list[Event], files: RanFiles) -> tuple[Layer, ...]:
    layers: dict[str, Layer] = {}
    for event in events:
        sites = files.site(event["built"]), files.site(event["body"])
        known = layers.get(event["name"], Layer(event["name"], event["kind"], *sites))
        layers[known.name] = replace(
            known,
            is_keras=event["is_keras"],
            has_weights=known.has_weights or event["has_weights"],
            inputs=tuple(dict.fromkeys([*known.inputs, *event["inputs"]])),
            outputs=tuple(dict.fromkeys([*known.outputs, *event["outputs"]])),
        )
    return tuple(layers.values())


def _measured(works: Sequence[Event], updates: Sequence[Event]) -> list[Event]:
    """The models that train, if any do. A custom Keras step may call one without `training`."""
    updated = {name for update in updates for name in update["layers"]}
    measured = [event for event in works if event["work"]]
    return [e for e in measured if e["is_training"] or updated & set(e["layers"])] or measured


def _update(event: Event, files: RanFiles) -> Update:
    return Update(
        *(event["optimizer"], event["key"], event["step"], files.site(event["at"])),
        *(event["skipped"], event["scale"], tuple(dict.fromkeys(event["non_finite"]))),
        event["other_batch"],
        {name: Distance(*lengths[:3]) for name, lengths in event["layers"].items()},
        {name: Distance(*lengths[3:]) for name, lengths in event["layers"].items()},
    )


def _replay(event: Event, files: RanFiles) -> Reading:
    site = files.site(event["at"] or event["body"] or event["built"])
    what = "an argument of this call" if event["at"] else None
    magnitudes = event["largest"], event["largest_input"]
    return Reading(event["name"], site, event["error"], tuple(event["dtypes"]), *magnitudes, what)


def _statement(event: Event, files: RanFiles) -> Reading:
    site, dtypes = files.site(event["at"]), (event["dtype"],)
    return Reading(
        event["layer"], site, event["error"], dtypes, event["largest"], None, event["name"]
    )


def _gradient(event: Event, files: RanFiles) -> Reading:
    site = files.site(event["at"])
    return Reading(None, site, float("inf"), (event["dtype"],), variable=event["operator"])


def _non_finite(events: list[Event], files: RanFiles) -> tuple[NonFinite, ...]:
    """Gradients count only where no loss scaler kept them from the weights."""
    found = []
    for e in events:
        if e["event"] == "non-finite":
            found.append(
                NonFinite(e["what"], e["name"], files.site(e["at"]), e["step"], e["is_low"])
            )
        elif e["event"] == "update" and e["non_finite"] and not e["skipped"]:
            found.append(NonFinite("gradients", None, files.site(e["at"]), e["step"]))
    return tuple(found)


def _kept_bytes(graphs: list[Event], models: list[Event]) -> int | None:
    """torch shows its real graphs; elsewhere each model is measured by itself."""
    if graphs:
        return max(int(event["bytes"]) for event in graphs)
    sizes = [event.get("kept") for event in models]
    return sum(filter(None, sizes)) if sizes and None not in sizes else None


def _crash(outcome: Outcome, events: _Events, files: RanFiles) -> Crash | None:
    if events["error"]:
        error = events["error"][0]
        return Crash(
            error["type"],
            _COLOUR.sub("", error["message"]),
            tuple(filter(None, map(files.site, error["trace"]))),
            error["missing"],
            tuple(Value(**value) for value in error["values"]),
            error["step"],
            error["is_late"],
        )
    if outcome.status == 0 or outcome.timed_out or events["stop"]:
        return None
    is_late = bool(events["cut"])
    if outcome.status - 128 in set(signal.Signals):
        name = signal.Signals(outcome.status - 128).name
        return Crash("Signal", f"ended by {name}", is_after_cut=is_late)
    return Crash("SystemExit", str(outcome.status), is_after_cut=is_late)
