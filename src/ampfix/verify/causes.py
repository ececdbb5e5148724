"""Turns what went wrong in a run into places in the user's code, the most likely first."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Literal

from ampfix.results import Finding, Place
from ampfix.verify.positions import Site
from ampfix.verify.runs import HALF, Crash, Layer, NonFinite, OptimizerStep, Run
from ampfix.verify.shadow_results import Amplification, Operation
from ampfix.verify.symptoms import LAYER_LIMIT, Symptom
from ampfix.verify.wording import magnitude, percent

Kind = Literal["crash", "non-finite", "drift", "gradient", "loss-scale", "no-update"]

_DTYPE = re.compile(r"\b(?:b?float(?:16|32|64)|half|double)\b", re.IGNORECASE)
_FAILURE_PHRASES = {
    "state": "loses the small updates of a stored value",
    "cache": "is kept in autocast's cache, and goes stale,",
    "spread": "rounds away what tells its values apart",
    "choice": "makes the wrong choices",
    "integer": "gives wrong integers",
}
_ALIASES = {"half": "float16", "double": "float64"}


@dataclass(frozen=True, slots=True)
class Cause:
    kind: Kind
    site: Site
    message: str
    layer: Layer | None = None
    variable: str | None = None
    dtypes: tuple[str, ...] = ()
    largest: float | None = None
    """The largest magnitude there: in float32, or for a crash in the failing run."""

    error: float | None = None
    """The relative error against float32. It is inf for a value that is not finite."""

    step: int | None = None
    finding: Finding | None = None
    """A finding at that place that has not been fixed."""

    amplification: Amplification | None = None
    """What the shadows measured, if an error was amplified here."""

    rounded: Site | None = None
    """Where that value was first rounded."""

    symptom: str = ""
    """The kind of the measurement, or else of the symptom, that revealed it."""

    @property
    def place(self) -> Place:
        return self.site.place


def causes(run: Run, symptoms: Sequence[Symptom], findings: Sequence[Finding]) -> tuple[Cause, ...]:
    """The most likely place for each fault, followed by the less likely ones."""
    order = ("no-update", "value", "size", "gradient", "loss")
    faults = [list(_of_non_finite(run, first)) for first in run.non_finite[:1]]
    # An earlier inf or NaN may have caused the crash, so it is listed first.
    faults += [list(_of_crash(run, run.crash))] if run.crash else []
    for symptom in sorted(symptoms, key=lambda symptom: order.index(symptom.kind)):
        faults.append(list(_of_symptom(run, symptom)))
    best = [c for fault in faults for c in fault if c is fault[0] or c.amplification]
    roundings = [cause for amplified in best for cause in _of_rounding(run, amplified)]
    unique: dict[object, Cause] = {}
    for cause in (*best, *roundings, *(cause for fault in faults for cause in fault)):
        in_library = cause.amplification and cause.amplification.operation.in_library
        layer = cause.layer if in_library else None
        if not (layer is None and (cause.site, cause.kind == "loss-scale", None) in unique):
            unique.setdefault((cause.site, cause.kind == "loss-scale", layer and layer.name), cause)
    return tuple(replace(c, finding=_finding_at(c.site, findings)) for c in unique.values())


def _finding_at(site: Site, findings: Iterable[Finding]) -> Finding | None:
    def is_within(place: Place) -> bool:
        is_same_file = (place.path, place.cell) == (site.place.path, site.place.cell)
        return is_same_file and site.place.line <= place.line <= site.last_line

    places = ((f, at) for f in findings for at in (f.place, *(e.place for e in f.evidence)))
    return next((finding for finding, place in places if is_within(place)), None)


def _dtypes(layer: Layer) -> tuple[str, ...]:
    return tuple(d for d in dict.fromkeys([*layer.inputs, *layer.outputs]) if "float" in d)


def _at_layer(kind: Kind, layer: Layer | None, text: str, step: int | None) -> Iterator[Cause]:
    if layer:
        dtypes = _dtypes(layer)
        message = f"layer {layer.name} ({layer.kind}, {' and '.join(dtypes) or 'no floats'}) {text}"
        for site in filter(None, (layer.body, layer.constructed_at)):
            yield Cause(kind, site, message, layer, dtypes=dtypes, step=step)


def _of_crash(run: Run, crash: Crash) -> Iterator[Cause]:
    named = [_ALIASES.get(word.lower(), word.lower()) for word in _DTYPE.findall(crash.summary)]
    dtypes = tuple(dict.fromkeys([*(value.dtype for value in crash.values), *named]))
    facts = [
        f"`{name}` is {dtype}" + ("" if largest is None else f", up to {magnitude(largest)}")
        for name, dtype, largest in crash.values
    ]
    message = crash.summary + (f" ({'; '.join(facts)})" if facts else "")
    largest = max(filter(None, (value.largest for value in crash.values)), default=None)
    raised = next((layer for layer in run.layers if not layer.outputs), None)
    for site in crash.sites[-1:]:
        yield Cause("crash", site, message, raised, None, dtypes, largest, step=crash.step)
    if forward := crash.forward:
        yield Cause("crash", forward, "the backward pass of this line crashes", step=crash.step)
    if raised:
        yield from _at_layer("crash", raised, "is the one that raised", crash.step)
    elif set(dtypes) & set(HALF):
        halves = [layer for layer in run.layers if set(layer.outputs) & set(HALF)]
        yield from _at_layer(
            "crash", next(reversed(halves), None), "is the last to give half", None
        )
    for site in reversed(crash.sites[:-1]):
        yield Cause("crash", site, "this call leads to the crash", step=crash.step)


def site_of(run: Run, operation: Operation) -> Site | None:
    """The line to report. For an operation in a library's layer, the one that constructs it."""
    layer = run.layer(operation.layer) if operation.in_library else None
    return layer.constructed_at if layer and layer.constructed_at else operation.site


def _named(operation: Operation) -> str:
    name = operation.name
    return f"a {name}" if name in ("cast", "constant") else f"`{name}`"


def _of_amplification(
    run: Run, source: Amplification, step: int | None, symptom: str = ""
) -> Iterator[Cause]:
    # A wrong choice or state may only be the effect of an earlier large error.
    has_earlier_fault = "float" in source.operation.dtype and source.error > LAYER_LIMIT
    symptom = "" if has_earlier_fault and symptom != "cache" else symptom
    what = _FAILURE_PHRASES.get(symptom, "")
    operation, is_finite = source.operation, math.isfinite(source.error)
    if (site := site_of(run, operation)) is None:
        return
    variable = None if operation.in_library else site.variable
    subject = _named(operation) + (f" for `{variable}`" if variable else "")
    subject += " in the backward pass" if operation.is_backward else ""
    if operation.layer:
        subject += f" {'of' if operation.is_backward else 'in'} layer {operation.layer}"
    dtypes = tuple(dict.fromkeys(o.dtype for o in (*source.roundings, operation)))
    halves = " and ".join(dtype for dtype in dtypes if dtype in HALF) or "mixed precision"
    how = what or (f"is {percent(source.error)} off" if is_finite else "gives inf or NaN")
    message = f"{subject} {how} in {halves}"
    if "float" in operation.dtype and not (what or operation.is_backward):
        message += f"; in float32 it reaches {magnitude(operation.largest)}"
    first = operation if source.overflows else next(iter(source.roundings), operation)
    rounded = site_of(run, first) or site
    if first != operation:
        message += f". The value is first rounded at {rounded.place}, by {_named(first)}"
        message += "" if first.is_backward else f", where it reaches {magnitude(first.largest)}"
    kind: Kind = "gradient" if operation.is_backward else "drift" if is_finite else "non-finite"
    yield Cause(
        kind,
        site,
        message,
        run.layer(operation.layer),
        variable,
        dtypes,
        operation.largest,
        error=source.error,
        step=step,
        amplification=source,
        rounded=rounded,
        symptom=symptom,
    )


def _of_rounding(run: Run, cause: Cause) -> Iterator[Cause]:
    roundings = cause.amplification.roundings if cause.amplification else ()
    if roundings and cause.rounded and cause.rounded != cause.site:
        first = roundings[0]
        message = f"{_named(first)} rounds to {first.dtype} what goes wrong at {cause.place}"
        layer = run.layer(first.layer)
        variable = None if first.in_library else cause.rounded.variable
        dtypes, largest = (first.dtype,), first.largest
        yield Cause(
            cause.kind, cause.rounded, message, layer, variable, dtypes, largest, step=cause.step
        )


def _of_non_finite(run: Run, first: NonFinite) -> Iterator[Cause]:
    if first.what == "gradients":
        update = next((update for update in run.updates if update.non_finite), None)
        yield from _of_bad_gradients(run, update) if update else ()
        return
    infinite = [each for each in run.shadows.measurements if math.isinf(each.error)]
    for measurement in (each for each in infinite if each.step == infinite[0].step):
        for amplification in measurement.amplifications:
            yield from _of_amplification(run, amplification, measurement.step)
    text = f"is the first to give inf or NaN, at step {first.step}"
    yield from _at_layer("non-finite", run.layer(first.name), text, first.step)
    if first.what == "loss" and first.site:
        message = (
            f"the loss is inf or NaN at step {first.step}, though every layer's output is finite"
        )
        yield Cause("non-finite", first.site, message, step=first.step)


def _suspect_layers(run: Run, bad_layers: Sequence[str]) -> list[Layer]:
    """The layers where bad gradients probably start, those that the user wrote first.

    Gradients flow backwards, so that is between the last `bad_layers` entry and the next good one.
    """
    names = [layer.name for layer in run.layers]
    last = max((names.index(name) for name in bad_layers if name in names), default=None)
    if last is None:
        return []
    between = []
    for layer in run.layers[last + 1 :]:
        is_parent = any(names[last].startswith(layer.name + mark) for mark in "./")
        if layer.has_weights and not is_parent:
            between += [layer] if layer.body else []
            break
        between += [layer] if layer.body or not is_parent else []
    return sorted([*between, run.layers[last]], key=lambda layer: layer.body is None)[:3]


def _of_bad_gradients(run: Run, update: OptimizerStep) -> Iterator[Cause]:
    scale = f", even at a loss scale of {update.scale:.3g}" if update.scale else ""
    non_finite = [g for g in run.shadows.gradients if g.key == update.key and not g.is_finite]
    for gradients in non_finite[-1:]:  # At the lowest scale, only a real fault overflows.
        for amplification in chain.from_iterable(gradients.amplifications.values()):
            if math.isinf(amplification.error):
                yield from _of_amplification(run, amplification, gradients.step)
    for layer in _suspect_layers(run, update.non_finite):
        text = f"lies where the gradients turn inf or NaN{scale}"
        yield from _at_layer("gradient", layer, text, update.step)
    if run.steps and (site := run.steps[0].site):
        yield Cause("gradient", site, f"this loss has no finite gradient{scale}", step=update.step)


def _of_symptom(run: Run, symptom: Symptom) -> Iterator[Cause]:
    update = symptom.update
    if measurement := symptom.measurement:
        for amplification in symptom.amplifications:
            yield from _of_amplification(run, amplification, measurement.step, measurement.kind)
        if measurement.kind == "layer":
            yield from _at_layer("drift", run.layer(measurement.name), "shows it", measurement.step)
        if site := measurement.site:
            yield Cause("drift", site, symptom.text, error=measurement.error, step=measurement.step)
        return
    is_scaled = bool(update and update.scale) and symptom.kind in ("size", "gradient")
    accesses = [
        Cause("loss-scale", site, f"`{function}` may see gradients that are still scaled")
        for site, function in (run.gradient_accesses.items() if is_scaled else ())
    ]
    # A hook's result is far off too, but that would not explain why.
    yield from accesses if symptom.kind == "size" else ()
    if symptom.kind == "no-update" and update:
        yield from _of_bad_gradients(run, update) if symptom.layers else ()
    else:
        # A loss scale below 1 has ended the overflows by flushing gradients to zero.
        collapsed = [each for each in run.updates if each.skipped and (each.scale or 1) < 1]
        yield from _of_bad_gradients(run, collapsed[-1]) if collapsed else ()
        for amplification in symptom.amplifications:
            yield from _of_amplification(run, amplification, None)
    yield from accesses
    if symptom.kind == "gradient" and update:
        for layer in _suspect_layers(run, symptom.layers):
            yield from _at_layer(
                "gradient", layer, "lies where the gradients go wrong", update.step
            )
    kind: Kind = "no-update" if symptom.kind == "no-update" else "drift"
    kind = "loss-scale" if is_scaled and symptom.kind == "size" else kind
    text = symptom.text + (f"; the loss scale is {update.scale:g}" if update and is_scaled else "")
    losses = [step.site for step in run.steps[:1] if symptom.kind != "no-update"]
    for site in filter(None, [update.site if update else None, *losses]):
        yield Cause(kind, site, text, step=update.step if update else None, symptom=symptom.kind)
