"""From the causes of a failed verdict to the remedies to try, the smallest first."""

import ast
import math
from collections.abc import Iterator, Mapping
from contextlib import suppress

from ampfix.analysis.tensors.numbers import FLOAT16_MAX, FLOAT16_MIN_NORMAL
from ampfix.errors import EditError
from ampfix.repair import gradients
from ampfix.repair.code import Code
from ampfix.repair.layers import Layers
from ampfix.repair.regions import Regions
from ampfix.repair.remedies import Remedy
from ampfix.verify.causes import Cause
from ampfix.verify.operations import Seen
from ampfix.verify.runs import Layer, Run
from ampfix.verify.verifier import Verdict
from ampfix.verify.wording import magnitude, percent

_CAUSES = 4


def _largest_input(cause: Cause) -> float:
    """Of what a layer's own cast of its inputs was given."""
    operation = cause.growth.operation if cause.growth else None
    return (
        operation.largest if operation and operation.name == "cast" and operation.in_library else 0
    )


def _why(cause: Cause, run: Run, precision: str) -> str:
    """For a comment in the code."""
    name = cause.variable if cause.variable and cause.variable.isidentifier() else "the result"
    if precision == "float16":
        if (size := _largest_input(cause)) > FLOAT16_MAX:
            return f"inputs reach {magnitude(size)}, which overflows float16"
        if (size := cause.largest or 0) > FLOAT16_MAX:
            return f"{name} reaches {magnitude(size)}, which overflows float16"
        if cause.variable and 0 < size < FLOAT16_MIN_NORMAL:
            return f"{name} falls to {magnitude(size)}, which underflows float16"
    if cause.kind == "crash":
        return f"this fails in {precision}"
    if cause.kind == "gradient":
        return f"the gradients go wrong in {precision}"
    if cause.error and math.isfinite(cause.error):
        return f"{name} is {percent(cause.error)} off in {precision}"
    return (
        f"{name} is {'inf or NaN' if cause.kind == 'non-finite' else 'too far off'} in {precision}"
    )


def _evidence(cause: Cause) -> str:
    when = f"At step {cause.step}" if cause.step and "step" not in cause.message else "In the run"
    return f"{when}, {cause.message.rstrip('. ')}"


def loss_scale_remedies(code: Code, verdict: Verdict, ran: Mapping[str, bytes]) -> Iterator[Remedy]:
    for cause in (cause for cause in verdict.causes if cause.kind == "loss-scale"):
        if statement := code.statement_at(cause.site, ran):
            with suppress(EditError):
                yield from gradients.loss_scale(statement, verdict.problems[0])


def float32_remedies(
    code: Code, verdict: Verdict, ran: Mapping[str, bytes], seen: Mapping[int, Seen]
) -> Iterator[Remedy]:
    run, precision = verdict.run, code.settings.enable or "bfloat16"
    regions, layers = Regions(code, seen), Layers(code, seen, run, ran)
    suspects: list[tuple[Layer, Cause]] = []
    for cause in verdict.causes[:_CAUSES]:
        words = _why(cause, run, precision), _evidence(cause)
        layer, statement = cause.layer, code.statement_at(cause.site, ran)
        if layer and cause.kind == "crash":
            yield from layers.results(layer, _evidence(verdict.causes[0]))
        # A layer casts its inputs before any statement of its own can keep them.
        is_too_late = precision == "float16" and _largest_input(cause) > FLOAT16_MAX
        if layer and (is_too_late or cause.site == layer.built):
            yield from layers.pins(layer, *words)
        elif statement:
            yield from regions.around(statement, *words)
        if layer and isinstance(statement, ast.FunctionDef):
            yield from layers.pins(layer, *words)
        suspects += [(layer, cause)] if layer else []
    # The rounding of a layer's input may be all that is wrong with it.
    for layer, cause in suspects[:1]:
        words = _why(cause, run, precision), _evidence(cause)
        before = run.layers[: run.layers.index(layer)][-1:]
        for own in layers.pins(layer, *words):
            yield own
            for earlier in (pin for other in before for pin in layers.pins(other, *words)):
                yield Remedy(earlier.change + own.change, own.at, own.message)
