"""Reads a run from the probe's journal."""

import re
import signal
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from itertools import pairwise

from ampfix.verify import operations
from ampfix.verify.positions import RanFiles, Site
from ampfix.verify.process import Event, Outcome
from ampfix.verify.runs import HALF, Crash, Layer, NonFinite, Run, Step, Update, Value
from ampfix.verify.shadowed import read_shadowed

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
    shadowed = read_shadowed(own, files)
    reached = {tuple(event["at"]) for event in every["reached"]}

    def sites(kind: str, but: Collection[object] = ()) -> tuple[Site, ...]:
        found = (files.site(e["at"]) for e in every[kind] if tuple(e["at"] or ()) not in but)
        return tuple(dict.fromkeys(filter(None, found)))

    starts = [
        part for event in own["start-of-training"][:1] for call in event["values"] for part in call
    ]
    return Run(
        name,
        steps=attempts,
        losses=tuple(step.loss for step in attempts if not step.skipped)[:steps],
        updates=tuple(_update(event, files) for event in own["update"]),
        outputs=() if trains else tuple(tuple(event["values"]) for event in own["output"]),
        trains=trains,
        has_optimizer=any(event["has_optimizer"] for event in own["step"]),
        layers=layers,
        shadowed=shadowed,
        start=tuple(map(tuple, starts)),
        edits_not_run=tuple(dict.fromkeys(site.place for site in sites("edit", reached))),
        untaken=sites("branch", reached),
        model_calls=sites("model-call"),
        touches={site: e["function"] for e in own["touch"] if (site := files.site(e["at"]))},
        half=tuple(dtype for dtype in HALF if dtype in dtypes or shadowed.work.get(dtype)),
        held=tuple(sorted({event["dtype"] for event in every["held"]})),
        why_ignored=next((event["reason"] for event in every["ignored"]), None),
        unwatched=tuple(sorted({files.show_path(event["path"]) for event in every["unwatched"]})),
        was_wrapped=bool(every["autocast"]),
        is_traced=bool(every["graph"]),
        was_stopped=bool(every["stop"]),
        crash=_crash(outcome, every, files),
        timed_out=outcome.timed_out,
        non_finite=_non_finite(outcome.events, files),
        kept_bytes=max((event["bytes"] for event in own["kept"]), default=None),
        step_times=tuple(after["time"] - before["time"] for before, after in pairwise(beats)),
        peak_memory=max((event["peak"] for event in beats if event.get("peak")), default=None),
        loaded=frozenset(files.show_path(event["path"]) for event in every["loaded"]),
        operations=operations.seen(every),
        retries=operations.retries(every),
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
            is_keras_3=event["is_keras_3"],
            has_weights=known.has_weights or event["has_weights"],
            inputs=tuple(dict.fromkeys([*known.inputs, *event["inputs"]])),
            outputs=tuple(dict.fromkeys([*known.outputs, *event["outputs"]])),
        )
    return tuple(layers.values())


def _update(event: Event, files: RanFiles) -> Update:
    return Update(
        *(event["optimizer"], event["key"], event["step"], files.site(event["at"])),
        *(event["skipped"], event["scale"], tuple(dict.fromkeys(event["non_finite"]))),
        *(event["sizes"], event["change"], event["after_hooks"]),
    )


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


def _crash(outcome: Outcome, events: _Events, files: RanFiles) -> Crash | None:
    if events["error"]:
        error = events["error"][0]
        return Crash(
            error["type"],
            _COLOUR.sub("", error["message"]),
            tuple(filter(None, map(files.site, error["trace"]))),
            error["missing"],
            tuple(Value(**value) for value in error["values"]),
            next((files.site(e["at"]) for e in reversed(events["backward-failed"])), None),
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
