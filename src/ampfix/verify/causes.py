"""From what went wrong in a run to the places in the user's code, the most likely first."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from ampfix.results import Finding, Place
from ampfix.verify.positions import Site
from ampfix.verify.runs import HALF, Crash, Layer, NonFinite, Run, Update
from ampfix.verify.shadowed import Growth, Operation
from ampfix.verify.symptoms import LAYER_LIMIT, Symptom
from ampfix.verify.wording import magnitude, percent

Kind = Literal["crash", "non-finite", "drift", "gradient", "loss-scale", "no-update"]

_DTYPE = re.compile(r"\b(?:b?float(?:16|32|64)|half|double)\b", re.IGNORECASE)
_WRONG = {
    "state": "loses the small updates of a stored value",
    "cache": "is kept in autocast's cache, and goes stale,",
    "spread": "rounds away what tells its values apart",
    "choice": "makes the wrong choices",
    "integer": "gives wrong integers",
}
_SPELLINGS = {"half": "float16", "double": "float64"}


@dataclass(frozen=True, slots=True)
class Cause:
    kind: Kind
    site: Site
    message: str
    layer: Layer | None = None
    variable: str | None = None
    dtypes: tuple[str, ...] = ()
    largest: float | None = None
    """The largest magnitude there: in float32, or for a crash in the run itself."""

    error: float | None = None
    """The distance from float32, as a share. It is inf for a value that is not finite."""

    step: int | None = None
    finding: Finding | None = None
    """An open finding at that place."""

    growth: Growth | None = None
    """What the shadows saw, if this is where an error grew."""

    rounded: Site | None = None
    """Where that value was first rounded."""

    symptom: str = ""
    """The kind of reading, or else of symptom, that showed it."""

    @property
    def place(self) -> Place:
        return self.site.place


def causes(run: Run, symptoms: Sequence[Symptom], findings: Sequence[Finding]) -> tuple[Cause, ...]:
    """The best place for each fault, and then the other places that bear on them."""
    order = ("no-update", "value", "size", "gradient", "loss")
    faults = [list(_of_non_finite(run, run.non_finite[0]))] if run.non_finite else []
    # An inf or a NaN that came first may be what the program tripped over.
    faults += [list(_of_crash(run, run.crash))] if run.crash else []
    for symptom in sorted(symptoms, key=lambda symptom: order.index(symptom.kind)):
        faults.append(list(_of_symptom(run, symptom)))
    best = [c for fault in faults for c in fault if c is fault[0] or c.growth]
    roundings = [cause for grown in best for cause in _of_rounding(run, grown)]
    firsts: dict[object, Cause] = {}
    for cause in (*best, *roundings, *(cause for fault in faults for cause in fault)):
        layer = cause.layer if cause.growth and cause.growth.operation.in_library else None
        if not (layer is None and (cause.site, cause.kind == "loss-scale", None) in firsts):
            firsts.setdefault((cause.site, cause.kind == "loss-scale", layer and layer.name), cause)
    return tuple(replace(c, finding=_finding_at(c.site, findings)) for c in firsts.values())


def _finding_at(site: Site, findings: Iterable[Finding]) -> Finding | None:
    def is_within(place: Place) -> bool:
        is_near = (place.path, place.cell) == (site.place.path, site.place.cell)
        return is_near and site.place.line <= place.line <= site.last_line

    places = ((f, at) for f in findings for at in (f.place, *(e.place for e in f.evidence)))
    return next((finding for finding, place in places if is_within(place)), None)


def _dtypes(layer: Layer) -> tuple[str, ...]:
    return tuple(d for d in dict.fromkeys([*layer.inputs, *layer.outputs]) if "float" in d)


def _at_layer(kind: Kind, layer: Layer | None, text: str, step: int | None) -> Iterator[Cause]:
    if layer:
        dtypes = _dtypes(layer)
        message = f"layer {layer.name} ({layer.kind}, {' and '.join(dtypes) or 'no floats'}) {text}"
        for site in filter(None, (layer.body, layer.built)):
            yield Cause(kind, site, message, layer, dtypes=dtypes, step=step)


def _of_crash(run: Run, crash: Crash) -> Iterator[Cause]:
    named = [_SPELLINGS.get(word.lower(), word.lower()) for word in _DTYPE.findall(crash.summary)]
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
    for site in filter(None, [crash.forward]):
        yield Cause("crash", site, "the backward pass of this line crashes", step=crash.step)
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
    """A library's layer is known by the line that constructs it."""
    layer = run.layer(operation.layer) if operation.in_library else None
    return layer.built if layer and layer.built else operation.site


def _named(operation: Operation) -> str:
    name = operation.name
    return f"a {name}" if name in ("cast", "constant") else f"`{name}`"


def _of_growth(run: Run, growth: Growth, step: int | None, symptom: str = "") -> Iterator[Cause]:
    # A wrong choice or state may merely show an earlier fault.
    is_earlier = "float" in growth.operation.dtype and growth.error > LAYER_LIMIT
    symptom = "" if is_earlier and symptom != "cache" else symptom
    what = _WRONG.get(symptom, "")
    operation, is_finite = growth.operation, math.isfinite(growth.error)
    if (site := site_of(run, operation)) is None:
        return
    variable = None if operation.in_library else site.variable
    subject = _named(operation) + (f" for `{variable}`" if variable else "")
    subject += " in the backward pass" if operation.is_backward else ""
    subject += f" {'of' if operation.is_backward else 'in'} layer {operation.layer}" * bool(
        operation.layer
    )
    dtypes = tuple(dict.fromkeys(o.dtype for o in (*growth.roundings, operation)))
    halves = " and ".join(dtype for dtype in dtypes if dtype in HALF) or "mixed precision"
    how = what or (f"is {percent(growth.error)} off" if is_finite else "gives inf or NaN")
    message = f"{subject} {how} in {halves}"
    if "float" in operation.dtype and not (what or operation.is_backward):
        message += f"; in float32 it reaches {magnitude(operation.largest)}"
    first = operation if growth.overflows else next(iter(growth.roundings), operation)
    rounded = site_of(run, first) or site
    if first != operation:
        message += f". The value is first rounded at {rounded.place}, by {_named(first)}"
        message += "" if first.is_backward else f", where it reaches {magnitude(first.largest)}"
    kind: Kind = "gradient" if operation.is_backward else "drift" if is_finite else "non-finite"
    facts = variable, dtypes, operation.largest, growth.error, step
    yield Cause(
        kind, site, message, run.layer(operation.layer), *facts, None, growth, rounded, symptom
    )


def _of_rounding(run: Run, grown: Cause) -> Iterator[Cause]:
    if grown.growth and grown.growth.roundings and grown.rounded and grown.rounded != grown.site:
        first = grown.growth.roundings[0]
        message = f"{_named(first)} rounds to {first.dtype} what goes wrong at {grown.place}"
        layer, variable = (
            run.layer(first.layer),
            None if first.in_library else grown.rounded.variable,
        )
        facts = (first.dtype,), first.largest, None, grown.step
        yield Cause(grown.kind, grown.rounded, message, layer, variable, *facts)


def _of_non_finite(run: Run, first: NonFinite) -> Iterator[Cause]:
    if first.what == "gradients":
        update = next((update for update in run.updates if update.non_finite), None)
        yield from _of_bad_gradients(run, update) if update else ()
        return
    readings = [reading for reading in run.shadowed.readings if math.isinf(reading.error)]
    for reading in (reading for reading in readings if reading.step == readings[0].step):
        for growth in reading.growths:
            yield from _of_growth(run, growth, reading.step)
    text = f"is the first to give inf or NaN, at step {first.step}"
    yield from _at_layer("non-finite", run.layer(first.name), text, first.step)
    if first.what == "loss" and first.site:
        message = (
            f"the loss is inf or NaN at step {first.step}, though every layer's output is finite"
        )
        yield Cause("non-finite", first.site, message, step=first.step)


def _suspects(run: Run, spoilt: Sequence[str]) -> list[Layer]:
    """A gradient is spoilt on its way back, so between the last bad layer and the next good one.

    Layers that the user wrote come first.
    """
    names = [layer.name for layer in run.layers]
    last = max((names.index(name) for name in spoilt if name in names), default=None)
    if last is None:
        return []
    between = []
    for layer in run.layers[last + 1 :]:
        is_around = any(names[last].startswith(layer.name + mark) for mark in "./")
        if layer.has_weights and not is_around:
            between += [layer] if layer.body else []
            break
        between += [layer] if layer.body or not is_around else []
    return sorted([*between, run.layers[last]], key=lambda layer: layer.body is None)[:3]


def _of_bad_gradients(run: Run, update: Update) -> Iterator[Cause]:
    scale = f", even at a loss scale of {update.scale:.3g}" if update.scale else ""
    spoilt = [g for g in run.shadowed.gradients if g.key == update.key and not g.is_finite]
    for gradients in spoilt[-1:]:  # At the lowest scale, only a true fault overflows.
        for growth in (growth for each in gradients.growths.values() for growth in each):
            if math.isinf(growth.error):
                yield from _of_growth(run, growth, gradients.step)
    for layer in _suspects(run, update.non_finite):
        text = f"lies where the gradients turn inf or NaN{scale}"
        yield from _at_layer("gradient", layer, text, update.step)
    for site in filter(None, [run.steps[0].site] if run.steps else []):
        yield Cause("gradient", site, f"this loss has no finite gradient{scale}", step=update.step)


def _of_symptom(run: Run, symptom: Symptom) -> Iterator[Cause]:
    update = symptom.update
    if reading := symptom.reading:
        for growth in symptom.growths:
            yield from _of_growth(run, growth, reading.step, reading.kind)
        if reading.kind == "layer":
            yield from _at_layer("drift", run.layer(reading.name), "shows it", reading.step)
        for site in filter(None, [reading.site]):
            yield Cause("drift", site, symptom.text, error=reading.error, step=reading.step)
        return
    is_scaled = bool(update and update.scale) and symptom.kind in ("size", "gradient")
    touches = [
        Cause("loss-scale", site, f"`{function}` may see gradients that are still scaled")
        for site, function in (run.touches.items() if is_scaled else ())
    ]
    # A hook's own result is far off too, but that says nothing of the reason.
    yield from touches if symptom.kind == "size" else ()
    if symptom.kind == "no-update" and update:
        yield from _of_bad_gradients(run, update) if symptom.layers else ()
    else:
        # A scaler that has sunk below 1 has ended its overflows by flushing gradients to zero.
        sunk = [each for each in run.updates if each.skipped and (each.scale or 1) < 1]
        yield from _of_bad_gradients(run, sunk[-1]) if sunk else ()
        for growth in symptom.growths:
            yield from _of_growth(run, growth, None)
    yield from touches
    if symptom.kind == "gradient" and update:
        for layer in _suspects(run, symptom.layers):
            yield from _at_layer(
                "gradient", layer, "lies where the gradients go wrong", update.step
            )
    kind: Kind = "no-update" if symptom.kind == "no-update" else "drift"
    kind = "loss-scale" if is_scaled and symptom.kind == "size" else kind
    text = symptom.text + (f"; the loss scale is {update.scale:g}" if update and is_scaled else "")
    losses = [step.site for step in run.steps[:1] if symptom.kind != "no-update"]
    for site in filter(None, [update.site if update else None, *losses]):
        yield Cause(kind, site, text, step=update.step if update else None, symptom=symptom.kind)
