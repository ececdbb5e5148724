"""Builds a `Run` from the events in the probe's journal."""

import re
import signal
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from itertools import pairwise

from ampfix.verify import operations
from ampfix.verify.launcher import Event, ProcessResult
from ampfix.verify.positions import ExecutedFiles, Site
from ampfix.verify.runs import HALF, Crash, Layer, NonFinite, OptimizerStep, Run, Step, Value
from ampfix.verify.shadow_results import read_shadow_results

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_Events = dict[str, list[Event]]


def read_run(name: str, outcome: ProcessResult, files: ExecutedFiles, steps: int) -> Run:
    """A fault in any process counts. The numbers come from the first process that trains."""
    every: _Events = defaultdict(list)
    for event in outcome.events:
        if event["event"] == "error":
            # Stopping one worker may bring the others down.
            every["error"] += [] if every["stop"] else [event | {"is_late": bool(every["cut"])}]
        else:
            every[event["event"]].append(event)
    candidates = every["training"] or every["output"] or every["tick"]
    first = min((event["process"] for event in candidates), default=None)
    main: _Events = defaultdict(list)
    for kind, events in every.items():
        main[kind] = [event for event in events if event["process"] == first]

    trains = bool(every["training"])
    ticks = main["tick"] or main["step" if trains else "output"]
    attempts = tuple(Step(e["loss"], e["skipped"], files.site(e["at"])) for e in main["step"])
    layers = _layers(every["layer"], files)
    # Dropout in half before a float32 model is not mixed precision.
    weighted = [layer for layer in layers if layer.has_weights] or layers
    dtypes = {dtype for layer in weighted for dtype in layer.outputs}
    dtypes |= {event["dtype"] for event in every["half"]}
    shadows = read_shadow_results(main, files)
    reached = {tuple(event["at"]) for event in every["reached"]}

    def sites(kind: str, excluded: Collection[object] = ()) -> tuple[Site, ...]:
        found = (files.site(e["at"]) for e in every[kind] if tuple(e["at"] or ()) not in excluded)
        return tuple(dict.fromkeys(filter(None, found)))

    starts = [part for e in main["start-of-training"][:1] for call in e["values"] for part in call]
    accesses = {at: e["function"] for e in main["gradient-access"] if (at := files.site(e["at"]))}
    return Run(
        name,
        steps=attempts,
        losses=tuple(step.loss for step in attempts if not step.skipped)[:steps],
        updates=tuple(_update(event, files) for event in main["update"]),
        outputs=() if trains else tuple(tuple(event["values"]) for event in main["output"]),
        trains=trains,
        has_optimizer=any(event["has_optimizer"] for event in main["step"]),
        layers=layers,
        shadows=shadows,
        start_samples=tuple(map(tuple, starts)),
        edits_not_run=tuple(dict.fromkeys(site.place for site in sites("edit", reached))),
        untaken=sites("branch", reached),
        model_calls=sites("model-call"),
        gradient_accesses=accesses,
        half=tuple(dtype for dtype in HALF if dtype in dtypes or shadows.work.get(dtype)),
        suppressed_half=tuple(sorted({event["dtype"] for event in every["half-suppressed"]})),
        why_ignored=next((event["reason"] for event in every["ignored"]), None),
        unprobed_scripts=tuple(
            sorted({files.show_path(e["path"]) for e in every["unprobed-script"]})
        ),
        probe_added_autocast=bool(every["autocast"]),
        is_traced=bool(every["graph"]),
        was_stopped=bool(every["stop"]),
        crash=_crash(outcome, every, files),
        timed_out=outcome.timed_out,
        non_finite=_non_finite(outcome.events, files),
        activation_bytes=max((event["bytes"] for event in main["activation-bytes"]), default=None),
        step_times=tuple(after["time"] - before["time"] for before, after in pairwise(ticks)),
        peak_memory=max((event["peak"] for event in ticks if event.get("peak")), default=None),
        loaded=frozenset(files.show_path(event["path"]) for event in every["loaded"]),
        operations=operations.traces(every),
        retries=operations.retries(every),
        printed=_COLOUR.sub("", outcome.output),
    )


def _layers(events: list[Event], files: ExecutedFiles) -> tuple[Layer, ...]:
    layers: dict[str, Layer] = {}
    for event in events:
        sites = files.site(event["constructed_at"]), files.site(event["body"])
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


def _update(event: Event, files: ExecutedFiles) -> OptimizerStep:
    same_names = ("optimizer", "key", "step", "skipped", "scale", "change", "after_hooks")
    return OptimizerStep(
        site=files.site(event["at"]),
        non_finite=tuple(dict.fromkeys(event["non_finite"])),
        gradients=event["sizes"],
        **{name: event[name] for name in same_names},
    )


def _non_finite(events: list[Event], files: ExecutedFiles) -> tuple[NonFinite, ...]:
    """Each inf or NaN. Gradients count only if no loss scaler skipped their step."""
    found = []
    for e in events:
        if e["event"] == "non-finite":
            site = files.site(e["at"])
            found.append(NonFinite(e["what"], e["name"], site, e["step"], e["is_minus_inf"]))
        elif e["event"] == "update" and e["non_finite"] and not e["skipped"]:
            found.append(NonFinite("gradients", None, files.site(e["at"]), e["step"]))
    return tuple(found)


def _crash(outcome: ProcessResult, events: _Events, files: ExecutedFiles) -> Crash | None:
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
