"""From what went wrong in a run to the places in the user's code, the most likely first."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from ampfix.results import Finding, Place
from ampfix.verify.positions import Site
from ampfix.verify.runs import HALF, Crash, Layer, NonFinite, Reading, Run, Update
from ampfix.verify.symptoms import Symptom
from ampfix.verify.wording import magnitude, percent

Kind = Literal["crash", "non-finite", "drift", "gradient", "loss-scale", "no-update"]

_MOST = 10
_DTYPE = re.compile(r"\b(?:b?float(?:16|32|64)|half|double)\b", re.IGNORECASE)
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

    @property
    def place(self) -> Place:
        return self.site.place


def causes(run: Run, symptoms: Sequence[Symptom], findings: Sequence[Finding]) -> tuple[Cause, ...]:
    found = list(_of_non_finite(run, run.non_finite[0])) if run.non_finite else []
    if run.crash:
        # An inf or a NaN that came first may be what the program tripped over.
        found += _of_crash(run, run.crash)
    order = ("no-update", "layer", "size", "gradient", "loss")
    for symptom in sorted(symptoms, key=lambda symptom: order.index(symptom.kind)):
        found += _of_symptom(run, symptom)
    firsts: dict[tuple[Site, bool], Cause] = {}
    for cause in found:
        firsts.setdefault((cause.site, cause.kind == "loss-scale"), cause)
    return tuple(replace(c, finding=_finding_at(c.site, findings)) for c in firsts.values())[:_MOST]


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
    if raised:
        yield from _at_layer("crash", raised, "is the one that raised", crash.step)
    elif set(dtypes) & set(HALF):
        halves = [layer for layer in run.layers if set(layer.outputs) & set(HALF)]
        yield from _at_layer(
            "crash", next(reversed(halves), None), "is the last to give half", None
        )
    for site in reversed(crash.sites[:-1]):
        yield Cause("crash", site, "this call leads to the crash", step=crash.step)


def _of_reading(run: Run, reading: Reading) -> Iterator[Cause]:
    is_finite = math.isfinite(reading.error)
    subject = f"layer {reading.layer}"
    if reading.variable:
        name = reading.variable if " " in reading.variable else f"`{reading.variable}`"
        subject = f"{name} in {subject}" if reading.layer else name
    how = f"is {percent(reading.error)} off" if is_finite else "is inf or NaN"
    dtypes = [dtype for dtype in reading.dtypes if dtype in HALF] or ["mixed precision"]
    message = f"{subject} {how} in {' and '.join(dtypes)}"
    if reading.largest is not None:
        message += f"; in float32 it reaches {magnitude(reading.largest)}"
    if reading.largest_input is not None:
        message += f", from inputs of up to {magnitude(reading.largest_input)}"
    if reading.site:
        yield Cause(
            "drift" if is_finite else "non-finite",
            *(reading.site, message, run.layer(reading.layer), reading.variable),
            *(reading.dtypes, reading.largest, reading.error),
        )


def _inside(run: Run, layer: str | None) -> Iterator[Cause]:
    """The first statement of a layer to go wrong. None stands for the first step as a whole."""
    for reading in [reading for reading in run.statements if reading.layer == layer][:1]:
        yield from _of_reading(run, reading)


def _of_layer(run: Run, name: str | None) -> Iterator[Cause]:
    yield from _inside(run, name)
    readings = [reading for reading in run.replays if reading.layer == name]
    if readings:
        worst = max(reading.error for reading in readings)
        yield from _of_reading(run, next(r for r in readings if r.error >= worst / 2))


def _of_non_finite(run: Run, first: NonFinite) -> Iterator[Cause]:
    if first.what == "gradients":
        update = next((update for update in run.updates if update.non_finite), None)
        yield from _of_bad_gradients(run, update) if update else ()
        return
    # A layer gives inf also when the code that calls it has passed one in.
    for reading in [reading for reading in run.replays if math.isinf(reading.error)][:1]:
        yield from (replace(cause, step=first.step) for cause in _of_layer(run, reading.layer))
    yield from _inside(run, None) if first.step == 1 else ()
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
    if (bad := run.bad_gradient) and bad.site:
        message = f"the gradient of {bad.variable} is inf or NaN in {bad.dtypes[0]}{scale}"
        yield Cause(
            "gradient", bad.site, message, dtypes=bad.dtypes, error=math.inf, step=update.step
        )
    for layer in _suspects(run, update.non_finite):
        text = f"lies where the gradients turn inf or NaN{scale}"
        yield from _at_layer("gradient", layer, text, update.step)
    for site in filter(None, [run.steps[0].site] if run.steps else []):
        yield Cause("gradient", site, f"this loss has no finite gradient{scale}", step=update.step)


def _of_symptom(run: Run, symptom: Symptom) -> Iterator[Cause]:
    update = symptom.update
    if symptom.kind == "layer":
        for name in symptom.layers[:3]:
            yield from _of_layer(run, name)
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
        yield from _inside(run, None)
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
        yield Cause(kind, site, text, step=update.step if update else None)
