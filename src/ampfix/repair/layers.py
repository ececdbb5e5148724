"""Keeps one layer in float32, at the line that constructs it or calls it."""

import ast
from collections.abc import Iterator, Mapping
from contextlib import suppress

from ampfix.analysis.frameworks.keras.pinning import can_take_dtype, wrapped_layers
from ampfix.analysis.library.tensorflow import MERGE_FUNCTIONS
from ampfix.analysis.syntax.control_flow import in_order
from ampfix.analysis.syntax.nodes import (
    Def,
    class_of,
    function_of,
    inner_scope,
    is_simple,
    last_name,
    statement_of,
    text,
)
from ampfix.analysis.tensors.keras.graph import (
    ProducerLayer,
    base_initialisers,
    is_layer,
    is_model_class,
)
from ampfix.analysis.values.abstract import AllocationSite, Instance
from ampfix.analysis.values.calls import callers
from ampfix.analysis.values.origins import api, origin
from ampfix.edits.arguments import set_keyword
from ampfix.edits.expressions import wrap
from ampfix.edits.pins import keep_in_float32, pin_keras_kind, pin_layer
from ampfix.edits.spelling import fresh_name, quoted
from ampfix.edits.statements import indent_step, insert_after, insert_before
from ampfix.edits.temporaries import Simple
from ampfix.errors import EditError
from ampfix.repair import casts, comments
from ampfix.repair.code import Code, Traces
from ampfix.repair.regions import Regions
from ampfix.repair.run_fixes import Change, RunFix, edited, joined, wrapped
from ampfix.verify.operations import OpTrace
from ampfix.verify.positions import Site
from ampfix.verify.runs import HALF, Layer, Run
from ampfix.verify.verifier import Sources

_INPUT_CAST_NOTE = "The model no longer casts its inputs."
_MOST_RETURNS = 3
"""Through how many `return` statements a new model is followed to its variable."""


def _constructs(call: ast.Call, kind: str) -> bool:
    """Whether a call constructs such a layer. A function such as `concatenate` does too."""
    name = last_name(call.func)
    return name == kind or (name == kind.lower() and api(call) in MERGE_FUNCTIONS)


def _pin_with_companions(constructor: ast.Call) -> Change:
    """Pin a Keras layer and the layers that it wraps, if they all accept a dtype."""
    layers = (
        v for v in origin(constructor) if isinstance(v, AllocationSite | Instance) and is_layer(v)
    )
    own = ProducerLayer(next(layers, AllocationSite(constructor, None, "")), constructor)
    group = [own, *(producer for producer in wrapped_layers(own) if producer.constructor)]
    return edited(*map(pin_layer, group)) if all(map(can_take_dtype, group)) else Change()


def _assignments(statement: ast.stmt | None, depth: int = _MOST_RETURNS) -> Iterator[ast.stmt]:
    """The statement or, if it is a `return`, the callers' statements that get its value."""
    if isinstance(statement, ast.Return) and depth and (function := function_of(statement)):
        for call in filter(None, (frame.call for frame in callers(function))):
            yield from _assignments(statement_of(call), depth - 1)
    elif statement:
        yield statement


class Layers:
    def __init__(
        self, code: Code, traces: Mapping[int, OpTrace], run: Run, executed: Sources
    ) -> None:
        self.code = code
        self.traces = Traces(code, traces)
        self.run = run
        self.executed = executed

    def _statement(self, site: Site | None) -> ast.stmt | None:
        return self.code.statement_at(site, self.executed)

    def pins(self, layer: Layer, why: str, evidence: str) -> Iterator[RunFix]:
        message = f"{evidence}. The layer is kept in float32."
        with suppress(EditError):
            if layer.is_keras and self._is_whole_model(layer):
                at, change = self._disable_input_cast(layer, why)
                if at and self._casts_inputs(layer):
                    yield RunFix(change, at, f"{evidence}. {_INPUT_CAST_NOTE}")
            elif layer.is_keras:
                yield from self._with_inputs(layer, evidence, self._keras_pins(layer, why, message))
            else:
                yield from self._torch_pins(layer, why, evidence, message)

    def results(self, layer: Layer, evidence: str) -> Iterator[RunFix]:
        """The fixes for a library that fails on a model's half result: a cast, or a last pin."""
        if not set(layer.outputs) & set(HALF):
            return
        body = self._statement(layer.body)
        if isinstance(body, Def) and (returned := inner_scope(body).returns):
            library = next((each.library for each in self.traces.within(body) if each.library), "")
            if library and not any(
                isinstance(r, ast.Tuple | ast.List | ast.Dict) for r in returned
            ):
                change = joined(casts.cast(value, library) for value in returned)
                message = f"{evidence}. The result of {layer.kind} is cast to float32."
                yield RunFix(change, returned[0], message)
        if layer.is_keras and self._is_whole_model(layer):
            before = self.run.layers[: self.run.layers.index(layer)]
            for last in [each for each in before if not self._is_whole_model(each)][-1:]:
                yield from self.pins(last, "what follows fails on half", evidence)

    def is_called_alone(self, layer: Layer, statement: ast.stmt) -> bool:
        """Whether a statement calls a torch layer itself, and no layer of another kind."""
        called = map(self.run.layer, self.traces.layers_called_in(statement))
        kinds = {each and (each.constructed_at, each.kind) for each in called}
        is_plain = isinstance(statement, Simple) and not layer.is_keras
        return is_plain and kinds == {(layer.constructed_at, layer.kind)}

    def _torch_pins(self, layer: Layer, why: str, evidence: str, message: str) -> Iterator[RunFix]:
        calls = (
            self.code.nodes[n] for n, trace in self.traces.items() if layer.name in trace.layers
        )
        statements = in_order(set(map(statement_of, calls)))
        if statements and all(self.is_called_alone(layer, each) for each in statements):
            yield from Regions(self.code, self.traces).of(statements, [layer.name], why, evidence)
        for call in self._constructors(layer)[:1]:
            keep = keep_in_float32(call)
            change = wrapped(call, wrap(call, f"{keep.text}(", ")"), keep.edits)
            yield RunFix(change + comments.commented(call, why), call, message)
            return
        for statement, parts in self._owners(layer):
            keep = keep_in_float32(statement)
            lines = [
                comments.comment(statement, why),
                *self._pin_lines(statement, layer, parts, keep.text),
            ]
            yield RunFix(edited(keep.edits, insert_after(statement, lines)), statement, message)
            return

    def _pin_lines(self, owner: ast.Assign, layer: Layer, parts: list[str], keep: str) -> list[str]:
        """The lines that pin a layer inside a model: in every block, since the depth may vary."""
        model = text(owner.targets[0])
        if not any(part.isdigit() for part in parts):
            return [f"{keep}({'.'.join([model, *parts])})"]
        name, each = fresh_name(owner, "name"), fresh_name(owner, "layer")
        numbers = [n for n, part in enumerate(parts) if part.isdigit()]
        if tail := parts[numbers[-1] + 1 :]:
            loop = f"for {name}, {each} in {model}.named_modules():"
            test = f"{name}.endswith({quoted(owner, '.'.join(['', *tail]))})"
        else:
            loop = f"for {each} in {model}.modules():"
            test = f"{each}.__class__.__name__ == {quoted(owner, layer.kind)}"
        step = indent_step(owner)
        return [loop, f"{step}if {test}:", f"{step * 2}{keep}({each})"]

    def _calls_at(self, layer: Layer) -> list[ast.Call]:
        """The calls in the statement that constructs a layer, the nearest to its line first."""
        statement = self._statement(layer.constructed_at)
        if not (layer.constructed_at and statement):
            return []
        line = self.code.line_at(layer.constructed_at, self.executed)
        calls = [node for node in ast.walk(statement) if isinstance(node, ast.Call)]
        return sorted(calls, key=lambda call: (abs(call.lineno - line), call.col_offset))

    def _constructors(self, layer: Layer) -> list[ast.Call]:
        """The calls that construct a layer. Several on one line are matched by their order."""
        named = [call for call in self._calls_at(layer) if _constructs(call, layer.kind)]
        key = layer.constructed_at, layer.kind
        siblings = [each for each in self.run.layers if (each.constructed_at, each.kind) == key]
        on_line = [call for call in named if call.lineno == named[0].lineno]
        return [on_line[siblings.index(layer)]] if len(on_line) == len(siblings) > 1 else named

    def _owners(self, layer: Layer) -> Iterator[tuple[ast.Assign, list[str]]]:
        """Each assignment of a module that contains the layer, with the attribute path to it."""
        parts = layer.name.split(".")
        for depth in range(len(parts), 0, -1):
            owner = self.run.layer(".".join(parts[:depth]))
            creation = self._statement(owner.constructed_at) if owner else None
            for statement in _assignments(creation):
                if owner and isinstance(statement, ast.Assign) and is_simple(statement.targets[0]):
                    constructed = self.traces.of(statement.value).constructed
                    if owner.kind in constructed or not (constructed or depth > 1):
                        yield statement, parts[depth:]

    def _with_inputs(self, layer: Layer, evidence: str, pins: Iterator[RunFix]) -> Iterator[RunFix]:
        """The pins, and variants that stop the enclosing model from casting its inputs to half."""
        outers = [outer for outer in self.run.layers if self._passes_inputs_to(outer, layer)]
        why = f"{layer.kind} needs its inputs as they are"
        found = (self._disable_input_cast(outer, why) for outer in outers)
        disabled = [(at, change) for at, change in found if at]
        if not disabled:
            yield from pins
            return
        change = joined(change for _, change in disabled)
        if layer.outputs == ("float32",):
            yield RunFix(change, disabled[0][0], f"{evidence}. {_INPUT_CAST_NOTE}")
        for pin in pins:
            yield pin
            yield RunFix(pin.change + change, pin.at, f"{pin.message} {_INPUT_CAST_NOTE}")

    def _passes_inputs_to(self, outer: Layer, layer: Layer) -> bool:
        """Whether `outer` gets float32, casts it to half, and calls `layer` first."""
        inner = (each for each in self.run.layers if each.name.startswith(f"{outer.name}/"))
        return next(inner, None) == layer and self._casts_inputs(outer)

    def _casts_inputs(self, layer: Layer) -> bool:
        return "float32" in layer.inputs and layer.kind != "Functional"

    def _is_whole_model(self, layer: Layer) -> bool:
        """Whether it is a model. Pinning one does not reach its layers, and ends loss scaling."""
        cls = self._class(layer)
        is_outermost = cls is not None and is_model_class(cls) and "/" not in layer.name
        return is_outermost or layer.kind in ("Functional", "Sequential")

    def _disable_input_cast(self, outer: Layer, why: str) -> tuple[ast.AST | None, Change]:
        """The place and the change that set `autocast=False` on a layer."""
        for call in self._base_initialisers(outer):
            note = comments.commented(statement_of(call), why)
            return call, note + edited(set_keyword(call, "autocast", "False"))
        statement = self._statement(outer.constructed_at)
        if isinstance(statement, ast.Assign) and is_simple(target := statement.targets[0]):
            lines = [comments.comment(statement, why), f"{text(target)}.autocast = False"]
            return statement, edited(insert_after(statement, lines))
        return None, Change()

    def _class(self, layer: Layer) -> ast.ClassDef | None:
        body = self._statement(layer.body)
        return class_of(body) if isinstance(body, Def) else None

    def _base_initialisers(self, layer: Layer) -> list[ast.Call]:
        cls = self._class(layer)
        return base_initialisers(cls)[:1] if cls else []

    def _keras_pins(self, layer: Layer, why: str, message: str) -> Iterator[RunFix]:
        statement = self._statement(layer.constructed_at)
        calls, named = self._calls_at(layer), self._constructors(layer)
        for call in named[:1]:
            if pin := _pin_with_companions(call):
                yield RunFix(pin + comments.commented(call, why), call, message)
        for call in self._base_initialisers(layer):
            spread = next((k.value for k in call.keywords if k.arg is None), None)
            float32, note = quoted(call, "float32"), comments.commented(statement_of(call), why)
            if spread is None:
                yield RunFix(note + edited(set_keyword(call, "dtype", float32)), call, message)
            elif isinstance(spread, ast.Name):
                default = f"{spread.id}.setdefault({quoted(call, 'dtype')}, {float32})"
                lines = [comments.comment(statement_of(call), why), default]
                yield RunFix(edited(insert_before(statement_of(call), lines)), call, message)
        factories = (call for call in calls if layer.kind in self.traces.of(call).constructed)
        for call in [] if named or statement is None else list(factories)[:1]:
            keep = pin_keras_kind(call, layer.kind, why)
            yield RunFix(wrapped(call, wrap(call, f"{keep.text}(", ")"), keep.edits), call, message)
