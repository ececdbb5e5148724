"""Keeping one layer in float32, at the line that constructs it or calls it."""

import ast
from collections.abc import Iterator, Mapping
from contextlib import suppress

from ampfix.analysis.frameworks.keras.pinning import can_take_dtype, companions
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
from ampfix.repair import casts
from ampfix.repair.code import Code
from ampfix.repair.regions import Regions
from ampfix.repair.run_fixes import Change, RunFix, edited, joined, wrapped
from ampfix.verify.operations import Seen
from ampfix.verify.runs import HALF, Layer, Run

_UNCAST = "The model no longer casts its inputs."
_BUILDERS = 3
"""Through how many functions a new model is followed to its variable."""


def _constructs(call: ast.Call, kind: str) -> bool:
    """A function such as `concatenate` makes its layer too, and passes a dtype on to it."""
    name = last_name(call.func)
    return name == kind or (name == kind.lower() and api(call) in MERGE_FUNCTIONS)


def _pinned(constructor: ast.Call) -> Change:
    """The pins of a Keras layer and of those that it is built round, if they can take them."""
    made = (
        v for v in origin(constructor) if isinstance(v, AllocationSite | Instance) and is_layer(v)
    )
    own = ProducerLayer(next(made, AllocationSite(constructor, None, "")), constructor)
    group = [own, *(producer for producer in companions(own) if producer.constructor)]
    return edited(*map(pin_layer, group)) if all(map(can_take_dtype, group)) else Change()


def _assignments(statement: ast.stmt | None, depth: int = _BUILDERS) -> Iterator[ast.stmt]:
    """The statement, or if it returns its value, those that take that from the function."""
    if isinstance(statement, ast.Return) and depth and (function := function_of(statement)):
        for call in filter(None, (frame.call for frame in callers(function))):
            yield from _assignments(statement_of(call), depth - 1)
    elif statement:
        yield statement


class Layers:
    def __init__(
        self, code: Code, seen: Mapping[int, Seen], run: Run, ran: Mapping[str, bytes]
    ) -> None:
        self.code = code
        self.seen = seen
        self.run = run
        self.ran = ran

    def pins(self, layer: Layer, why: str, evidence: str) -> Iterator[RunFix]:
        message = f"{evidence}. The layer is kept in float32."
        with suppress(EditError):
            if layer.is_keras and self._is_whole_model(layer):
                at, change = self._uncast(layer, why)
                if at and self._casts_inputs(layer):
                    yield RunFix(change, at, f"{evidence}. {_UNCAST}")
            elif layer.is_keras:
                yield from self._with_inputs(layer, evidence, self._keras(layer, why, message))
            else:
                yield from self._torch(layer, why, evidence, message)

    def results(self, layer: Layer, evidence: str) -> Iterator[RunFix]:
        """For a library that fails on a model's half result: a cast, or a pin of its last layer."""
        if not set(layer.outputs) & set(HALF):
            return
        body = self.code.statement_at(layer.body, self.ran)
        if isinstance(body, Def) and (returned := inner_scope(body).returns):
            numbers = (number for number, _ in self.code.operations_in([body]))
            library = next(filter(None, (self.seen.get(n, Seen()).library for n in numbers)), "")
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
        numbers = (number for number, _ in self.code.operations_in([statement]))
        called = (self.run.layer(name) for n in numbers for name in self.seen.get(n, Seen()).layers)
        kinds = {each and (each.built, each.kind) for each in called}
        is_plain = isinstance(statement, Simple) and not layer.is_keras
        return is_plain and kinds == {(layer.built, layer.kind)}

    def _torch(self, layer: Layer, why: str, evidence: str, message: str) -> Iterator[RunFix]:
        calls = (self.code.nodes[n] for n, seen in self.seen.items() if layer.name in seen.layers)
        statements = in_order(set(map(statement_of, calls)))
        if statements and all(self.is_called_alone(layer, each) for each in statements):
            yield from Regions(self.code, self.seen).of(statements, [layer.name], why, evidence)
        for call in self._constructors(layer)[:1]:
            keep = keep_in_float32(call)
            change = wrapped(call, wrap(call, f"{keep.text}(", ")"), keep.edits)
            yield RunFix(change + casts.commented(call, why), call, message)
            return
        for statement, parts in self._holders(layer):
            keep = keep_in_float32(statement)
            lines = [
                casts.comment(statement, why),
                *self._reach(statement, layer, parts, keep.text),
            ]
            yield RunFix(edited(keep.edits, insert_after(statement, lines)), statement, message)
            return

    def _reach(self, holder: ast.Assign, layer: Layer, parts: list[str], keep: str) -> list[str]:
        """A block's number depends on the model's depth, so every block's layer is kept."""
        model = text(holder.targets[0])
        if not any(part.isdigit() for part in parts):
            return [f"{keep}({'.'.join([model, *parts])})"]
        name, each = fresh_name(holder, "name"), fresh_name(holder, "layer")
        numbers = [n for n, part in enumerate(parts) if part.isdigit()]
        if tail := parts[numbers[-1] + 1 :]:
            loop = f"for {name}, {each} in {model}.named_modules():"
            test = f"{name}.endswith({quoted(holder, '.'.join(['', *tail]))})"
        else:
            loop = f"for {each} in {model}.modules():"
            test = f"{each}.__class__.__name__ == {quoted(holder, layer.kind)}"
        step = indent_step(holder)
        return [loop, f"{step}if {test}:", f"{step * 2}{keep}({each})"]

    def _calls_at(self, layer: Layer) -> list[ast.Call]:
        """Those of the statement that constructs a layer, the nearest to its line first."""
        statement = self.code.statement_at(layer.built, self.ran)
        line = self.code.line_at(layer.built, self.ran) if layer.built and statement else 0
        calls = [n for n in ast.walk(statement) if isinstance(n, ast.Call)] if statement else []
        return sorted(calls, key=lambda call: (abs(call.lineno - line), call.col_offset))

    def _constructors(self, layer: Layer) -> list[ast.Call]:
        """Of several on one line, the one that is as far along as the layer is in the run."""
        named = [call for call in self._calls_at(layer) if _constructs(call, layer.kind)]
        twins = [o for o in self.run.layers if (o.built, o.kind) == (layer.built, layer.kind)]
        on_line = [call for call in named if call.lineno == named[0].lineno]
        return [on_line[twins.index(layer)]] if len(on_line) == len(twins) > 1 else named

    def _holders(self, layer: Layer) -> Iterator[tuple[ast.Assign, list[str]]]:
        """Each assignment of a module that holds the layer, and the way from there to the layer."""
        parts = layer.name.split(".")
        for depth in range(len(parts), 0, -1):
            owner = self.run.layer(".".join(parts[:depth]))
            made = self.code.statement_at(owner.built, self.ran) if owner else None
            for statement in _assignments(made):
                if owner and isinstance(statement, ast.Assign) and is_simple(statement.targets[0]):
                    built = self.seen.get(self.code.numbers.get(statement.value, -1), Seen()).built
                    if owner.kind in built or not (built or depth > 1):
                        yield statement, parts[depth:]

    def _with_inputs(self, layer: Layer, evidence: str, pins: Iterator[RunFix]) -> Iterator[RunFix]:
        """A model or block casts its inputs to half before its first layer can keep them."""
        outers = [outer for outer in self.run.layers if self._hands_inputs(outer, layer)]
        why = f"{layer.kind} needs its inputs as they are"
        found = (self._uncast(outer, why) for outer in outers)
        uncast = [(at, change) for at, change in found if at]
        if not uncast:
            yield from pins
            return
        change = joined(change for _, change in uncast)
        if layer.outputs == ("float32",):
            yield RunFix(change, uncast[0][0], f"{evidence}. {_UNCAST}")
        for pin in pins:
            yield pin
            yield RunFix(pin.change + change, pin.at, f"{pin.message} {_UNCAST}")

    def _hands_inputs(self, outer: Layer, layer: Layer) -> bool:
        """Whether `outer` is given float32, casts it, and calls `layer` before any other."""
        inner = (each for each in self.run.layers if each.name.startswith(f"{outer.name}/"))
        return next(inner, None) == layer and self._casts_inputs(outer)

    def _casts_inputs(self, layer: Layer) -> bool:
        return "float32" in layer.inputs and layer.kind != "Functional"

    def _is_whole_model(self, layer: Layer) -> bool:
        """Its layers would ignore its dtype, and `compile` would no longer scale the loss."""
        cls = self._class(layer)
        is_outermost = cls is not None and is_model_class(cls) and "/" not in layer.name
        return is_outermost or layer.kind in ("Functional", "Sequential")

    def _uncast(self, outer: Layer, why: str) -> tuple[ast.AST | None, Change]:
        for call in self._base_initialisers(outer):
            note = casts.commented(statement_of(call), why)
            return call, note + edited(set_keyword(call, "autocast", "False"))
        statement = self.code.statement_at(outer.built, self.ran)
        if isinstance(statement, ast.Assign) and is_simple(target := statement.targets[0]):
            lines = [casts.comment(statement, why), f"{text(target)}.autocast = False"]
            return statement, edited(insert_after(statement, lines))
        return None, Change()

    def _class(self, layer: Layer) -> ast.ClassDef | None:
        body = self.code.statement_at(layer.body, self.ran)
        return class_of(body) if isinstance(body, Def) else None

    def _base_initialisers(self, layer: Layer) -> list[ast.Call]:
        cls = self._class(layer)
        return base_initialisers(cls)[:1] if cls else []

    def _keras(self, layer: Layer, why: str, message: str) -> Iterator[RunFix]:
        statement = self.code.statement_at(layer.built, self.ran)
        calls, named = self._calls_at(layer), self._constructors(layer)
        for call in named[:1]:
            if pin := _pinned(call):
                yield RunFix(pin + casts.commented(call, why), call, message)
        for call in self._base_initialisers(layer):
            spread = next((k.value for k in call.keywords if k.arg is None), None)
            float32, note = quoted(call, "float32"), casts.commented(statement_of(call), why)
            if spread is None:
                yield RunFix(note + edited(set_keyword(call, "dtype", float32)), call, message)
            elif isinstance(spread, ast.Name):
                default = f"{spread.id}.setdefault({quoted(call, 'dtype')}, {float32})"
                lines = [casts.comment(statement_of(call), why), default]
                yield RunFix(edited(insert_before(statement_of(call), lines)), call, message)
        makers = (
            c
            for c in calls
            if layer.kind in self.seen.get(self.code.numbers.get(c, -1), Seen()).built
        )
        for call in [] if named or statement is None else list(makers)[:1]:
            keep = pin_keras_kind(call, layer.kind, why)
            yield RunFix(wrapped(call, wrap(call, f"{keep.text}(", ")"), keep.edits), call, message)
