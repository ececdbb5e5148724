"""Turns the causes of a failed verdict into candidate fixes."""

import ast
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from ampfix.analysis.frameworks.torch.regions import regions as autocast_regions
from ampfix.analysis.library.autocast import CONTEXTS
from ampfix.analysis.syntax.control_flow import in_order
from ampfix.analysis.syntax.nodes import argument, text
from ampfix.analysis.tensors.numbers import FLOAT16_MAX, FLOAT16_MIN_NORMAL
from ampfix.edits.arguments import set_keyword
from ampfix.errors import EditError
from ampfix.repair import gradients
from ampfix.repair.code import Code
from ampfix.repair.layers import Layers
from ampfix.repair.regions import Regions
from ampfix.repair.run_fixes import RunFix, combined, edited
from ampfix.repair.slices import Slice
from ampfix.repair.variables import read_in_float32
from ampfix.verify.causes import Cause
from ampfix.verify.operations import OpTrace
from ampfix.verify.runs import Run
from ampfix.verify.verifier import Sources
from ampfix.verify.wording import magnitude, percent

_MOST_CAUSES = 4
_REASONS = {
    "state": "small updates are lost in {}",
    "spread": "{} rounds away what tells these values apart",
    "choice": "the scores tie in {}",
    "integer": "{} cannot hold these integers",
}


def _why(cause: Cause, statement: ast.stmt | None, precision: str) -> str:
    """The reason to give in a code comment. It names an operator only if the code does."""
    operation = cause.amplification.operation if cause.amplification else None
    name = cause.variable or "the result"
    if operation and operation.name == "cast" and not cause.variable:
        name = "an input"
    elif operation and statement and f".{operation.name.lower()}(" in text(statement):
        name = operation.name.lower()
    if cause.symptom in _REASONS:
        return _REASONS[cause.symptom].format(precision)
    if cause.kind == "gradient":
        return f"the gradients go wrong in {precision}"
    if precision == "float16":
        if (size := cause.largest or 0) > FLOAT16_MAX:
            return f"{name} reaches {magnitude(size)}, which overflows float16"
        if 0 < size < FLOAT16_MIN_NORMAL:
            return f"{name} falls to {magnitude(size)}, which underflows float16"
    if cause.kind == "crash":
        return f"this fails in {precision}"
    if cause.error and math.isfinite(cause.error):
        return f"{name} would be {percent(cause.error)} off in {precision}"
    return (
        f"{name} is {'inf or NaN' if cause.kind == 'non-finite' else 'too far off'} in {precision}"
    )


def _evidence(cause: Cause) -> str:
    when = f"At step {cause.step}" if cause.step and "step" not in cause.message else "In the run"
    return f"{when}, {cause.message.rstrip('. ')}"


def loss_scale_fixes(code: Code, causes: Sequence[Cause], executed: Sources) -> Iterator[RunFix]:
    scaled = [cause for cause in causes if cause.kind == "loss-scale"]
    for cause in scaled:
        if statement := code.statement_at(cause.site, executed):
            with suppress(EditError):
                yield from gradients.loss_scale(statement, scaled[-1].message.partition(";")[0])


def cache_fixes(code: Code, paths: Sequence[str], cause: Cause) -> Iterator[RunFix]:
    """Switch off autocast's cache, which keeps a weight's cast for the whole outermost region."""
    regions = (
        region for module in code.project.modules(paths) for region in autocast_regions(module)
    )
    calls = [
        region.call
        for region in regions
        if region.api in CONTEXTS and region.enabled
        if not argument(region.call, None, "cache_enabled")
    ]
    if calls:
        change = edited(*(set_keyword(call, "cache_enabled", "False") for call in calls))
        yield RunFix(change, calls[0], f"{_evidence(cause)}. Autocast's cache of weights is off.")


class Float32Fixes:
    """Generates the fixes that keep code in float32, the smallest first."""

    def __init__(
        self, code: Code, run: Run, executed: Sources, traces: Mapping[int, OpTrace]
    ) -> None:
        self.code = code
        self.run = run
        self.executed = executed
        self.regions = Regions(code, traces)
        self.layers = Layers(code, traces, run, executed)

    def _explanation(self, cause: Cause) -> tuple[str, str]:
        statement = self.code.statement_at(cause.site, self.executed)
        return _why(cause, statement, self.code.settings.enable or "bfloat16"), _evidence(cause)

    def of_slice(self, found: Slice) -> Iterator[RunFix]:
        """First the slice itself, and then more of the code round it."""
        cause, reasons = found.cause, self._explanation(found.cause)
        statement = self.code.statement_at(cause.site, self.executed)
        if cause.symptom == "state" and cause.layer and statement:
            yield from read_in_float32(
                self.code, self.regions.traces, cause.layer, statement, *reasons
            )
        calls = {
            layer: {
                s
                for name, s in found.calls
                if name == layer.name and self.layers.is_called_alone(layer, s)
            }
            for layer in found.layers
        }
        statements = in_order(set(found.statements).union(*calls.values()))
        names = [layer.name for layer in calls if calls[layer]]
        in_library = [layer for layer in calls if not calls[layer]]
        pins = [pin for layer in in_library for pin in list(self.layers.pins(layer, *reasons))[:1]]
        for with_calls in (True,) if found.has_matmul else (False, True):
            with suppress(EditError):
                region = self.regions.of(statements, names, *reasons, with_calls, found.ends)
                if parts := [*region, *pins]:
                    yield combined(parts)
        yield from self.of_causes([found.cause])
        if layer := found.cause.layer:
            yield from self.layers.pins(layer, *reasons)

    def of_causes(self, causes: Sequence[Cause]) -> Iterator[RunFix]:
        """The fixes for a fault with no slice, such as a crash that no cast resolves."""
        for cause in causes[:_MOST_CAUSES]:
            reasons = self._explanation(cause)
            layer, statement = cause.layer, self.code.statement_at(cause.site, self.executed)
            if layer and cause.kind == "crash":
                yield from self.layers.results(layer, _evidence(causes[0]))
            if layer and cause.site == layer.constructed_at:
                yield from self.layers.pins(layer, *reasons)
            elif statement:
                yield from self.regions.around(statement, *reasons)
            if layer and isinstance(statement, ast.FunctionDef):
                yield from self.layers.pins(layer, *reasons)
