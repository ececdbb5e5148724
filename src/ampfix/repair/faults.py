"""From the causes of a failed verdict to the edits that remove them."""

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
from ampfix.verify.operations import Seen
from ampfix.verify.runs import Run
from ampfix.verify.wording import magnitude, percent

_CAUSES = 4
_WRONG = {
    "state": "small updates are lost in {}",
    "spread": "{} rounds away what tells these values apart",
    "choice": "the scores tie in {}",
    "integer": "{} cannot hold these integers",
}


def _why(cause: Cause, statement: ast.stmt | None, precision: str) -> str:
    """For a comment in the code. It names an operator only as the code does."""
    grown = cause.growth.operation if cause.growth else None
    name = cause.variable or "the result"
    if grown and grown.name == "cast" and not cause.variable:
        name = "an input"
    elif grown and statement and f".{grown.name.lower()}(" in text(statement):
        name = grown.name.lower()
    if cause.symptom in _WRONG:
        return _WRONG[cause.symptom].format(precision)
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


def loss_scale_fixes(
    code: Code, causes: Sequence[Cause], ran: Mapping[str, bytes]
) -> Iterator[RunFix]:
    scaled = [cause for cause in causes if cause.kind == "loss-scale"]
    for cause in scaled:
        if statement := code.statement_at(cause.site, ran):
            with suppress(EditError):
                yield from gradients.loss_scale(statement, scaled[-1].message.partition(";")[0])


def cache_fixes(code: Code, paths: Sequence[str], cause: Cause) -> Iterator[RunFix]:
    """Autocast casts each weight once for its outermost region, whatever happens in between."""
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


class Float32:
    """The edits that keep code in float32."""

    def __init__(
        self, code: Code, run: Run, ran: Mapping[str, bytes], seen: Mapping[int, Seen]
    ) -> None:
        self.code = code
        self.run = run
        self.ran = ran
        self.regions = Regions(code, seen)
        self.layers = Layers(code, seen, run, ran)

    def _words(self, cause: Cause) -> tuple[str, str]:
        statement = self.code.statement_at(cause.site, self.ran)
        return _why(cause, statement, self.code.settings.enable or "bfloat16"), _evidence(cause)

    def of_slice(self, found: Slice) -> Iterator[RunFix]:
        """The slice itself. Should its fault outlast that, more of the code round it."""
        cause, words = found.cause, self._words(found.cause)
        statement = self.code.statement_at(cause.site, self.ran)
        if cause.symptom == "state" and cause.layer and statement:
            yield from read_in_float32(self.code, self.regions.seen, cause.layer, statement, *words)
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
        hidden = [layer for layer in calls if not calls[layer]]
        pins = [pin for layer in hidden for pin in list(self.layers.pins(layer, *words))[:1]]
        for with_calls in (True,) if found.has_product else (False, True):
            with suppress(EditError):
                region = self.regions.of(statements, names, *words, with_calls, found.ends)
                if parts := [*region, *pins]:
                    yield combined(parts)
        yield from self.of_causes([found.cause])
        if layer := found.cause.layer:
            yield from self.layers.pins(layer, *words)

    def of_causes(self, causes: Sequence[Cause]) -> Iterator[RunFix]:
        """For a fault with no slice, such as a crash that no cast fixes: the smallest first."""
        for cause in causes[:_CAUSES]:
            words = self._words(cause)
            layer, statement = cause.layer, self.code.statement_at(cause.site, self.ran)
            if layer and cause.kind == "crash":
                yield from self.layers.results(layer, _evidence(causes[0]))
            if layer and cause.site == layer.built:
                yield from self.layers.pins(layer, *words)
            elif statement:
                yield from self.regions.around(statement, *words)
            if layer and isinstance(statement, ast.FunctionDef):
                yield from self.layers.pins(layer, *words)
