"""Finding custom losses and metrics, however they are attached to a model."""

import ast
from collections import abc
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial

from ampfix.analysis.frameworks.keras.tapes import gradient_steps
from ampfix.analysis.graphs import reachable
from ampfix.analysis.library.third_party import NON_KERAS_COMPILERS
from ampfix.analysis.project import Project
from ampfix.analysis.queries import AnswerIndex
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import Callable, argument, function_of, module_of, parameters
from ampfix.analysis.tensors.keras import graph
from ampfix.analysis.tensors.keras.operations import builtin_loss, operand_values, operation_name
from ampfix.analysis.values import calls, classes, containers
from ampfix.analysis.values.abstract import (
    APPLIED,
    AllocationSite,
    Frame,
    Function,
    Instance,
    Value,
    Wildcard,
    whole_of,
)
from ampfix.analysis.values.call_graph import own_calls, reachable_calls
from ampfix.analysis.values.frames import chain, enter
from ampfix.analysis.values.origins import api, bound, expanded, origin
from ampfix.analysis.values.signatures import argument_for, explicit_parameters

_NAMED = ("y_true", "y_pred")
_COMPILED = "is compiled as a {}"


@dataclass(frozen=True, slots=True)
class Loss:
    function: Callable
    predictions: tuple[ast.arg, ...]
    targets: tuple[ast.arg, ...]
    registered_at: ast.AST
    how: str
    """How it is known to be a loss, in the words of the message."""
    is_compiled: bool = False
    """Keras gives such a function one output at a time, never a container of them."""
    tape_call: Frame | None = None
    """The call under a gradient tape, which shows what the arguments are."""

    @property
    def is_fitted(self) -> bool:
        """Whether it is the loss, and not a metric, that `compile` is given."""
        return self.how == _COMPILED.format("loss")

    def arguments_for(self, parameter: ast.arg) -> list[tuple[ast.expr, Frame | None]]:
        """What the callers pass for a parameter, each with the caller's frame."""
        frames = [self.tape_call] if self.tape_call else calls.callers(self.function)
        return [(node, f.caller) for f in frames if (node := argument_for(f, parameter))]

    @property
    def takes_containers(self) -> bool:
        values = (value for p in self.predictions for value in expanded(bound(p, self.tape_call)))
        return any(map(containers.is_container, values))


def custom_losses(project: Project) -> AnswerIndex[str, Loss]:
    """By the file that defines them. Call it through `project.once`."""
    found: AnswerIndex[str, Loss] = AnswerIndex()
    seen = set()

    def search(
        finder: abc.Callable[[Module], Iterator[Loss]], module: Module
    ) -> Iterator[tuple[str, Loss]]:
        for loss in finder(module):
            if loss.function not in seen:
                seen.add(loss.function)
                yield module_of(loss.function).path, loss

    finders = (
        (_compiled, ["compile"]),
        (_subclassed, ["Loss", "Metric", "losses", "metrics"]),
        (_under_tape, ["gradient"]),
        (_by_signature, ["y_pred"]),
    )
    for finder, words in finders:
        for module in project.modules(project.holding(words)):
            found.search(module.tree, partial(search, finder, module))
    return found


def _as_loss(frame: Frame, at: ast.AST, how: str, compiled: bool) -> list[Loss]:
    """The function as a loss whose first two parameters are the target and the prediction."""
    own = explicit_parameters(frame)
    return [Loss(frame.function, (own[1],), (own[0],), at, how, compiled)] if len(own) > 1 else []


def _compiled(module: Module) -> Iterator[Loss]:
    for call in calls.method_calls(module, "compile"):
        if api(call).startswith(NON_KERAS_COMPILERS):
            continue
        by_role = {
            "loss": argument(call, 1, "loss"),
            "metric": argument(call, None, "metrics") or argument(call, 2),
            "weighted metric": argument(call, None, "weighted_metrics"),
        }
        for role, node in by_role.items():
            keyword = "loss" if role == "loss" else f"{role}s".replace(" ", "_")
            for value in _flattened([*origin(node), *calls.spread_values(call, keyword)]):
                for frame in calls.frames_into(value, None, None) if _is_plain(value) else []:
                    yield from _as_loss(frame, call, _COMPILED.format(role), True)


def _is_plain(value: Value) -> bool:
    return isinstance(value, Function) or (
        isinstance(value, Instance) and not _is_loss_class(value.cls)
    )


def _flattened(values: list[Value]) -> list[Value]:
    for value in values:
        if containers.is_container(value):
            values += (v for v in expanded(containers.item(value, Wildcard.ANY)) if v not in values)
        elif isinstance(value, AllocationSite) and isinstance(value.node, ast.BinOp):
            # Some libraries' losses can be weighted and added up.
            values += (v for v in operand_values(value) if v not in values)
        elif isinstance(value, AllocationSite) and value.api.endswith(
            ("MetricWrapper", "FunctionWrapper")
        ):
            assert isinstance(value.node, ast.Call)
            values += (v for v in origin(argument(value.node, 0, "fn")) if v not in values)
    return values


def _is_loss_class(cls: ast.ClassDef) -> bool:
    return any(
        b.startswith(("keras.losses.", "keras.metrics.")) for b in classes.library_bases(cls)
    )


def _subclassed(module: Module) -> Iterator[Loss]:
    for cls in classes.with_subclasses(filter(_is_loss_class, module.all(ast.ClassDef))):
        for method in classes.methods(cls):
            if method.name in ("call", "__call__", "update_state"):
                frame = enter(method, receiver=Instance(cls))
                yield from _as_loss(frame, cls, f"belongs to the Keras class `{cls.name}`", False)


def _by_signature(module: Module) -> Iterator[Loss]:
    functions: list[Callable] = [*module.all(ast.FunctionDef), *module.all(ast.Lambda)]
    for function in functions:
        own = {parameter.arg: parameter for parameter in parameters(function)}
        if all(name in own for name in _NAMED) and uses_keras_operations(function):
            how = "takes `y_true` and `y_pred`"
            yield Loss(function, (own["y_pred"],), (own["y_true"],), function, how)


def uses_keras_operations(function: Callable) -> bool:
    found = [c for c in own_calls(function) if operation_name(c) or builtin_loss(c, None)]
    return bool(found) or any(map(operation_name, reachable_calls(function)))


def _under_tape(module: Module) -> Iterator[Loss]:
    for step in gradient_steps(module):
        found = {frame: _tape_loss(frame, step.gradient) for frame in _loss_frames(step.loss)}
        for frame, loss in found.items():
            # A helper needs no cast if the loss that calls it casts.
            outer = (found.get(caller) for caller in chain(frame.caller))
            if loss and not any(other and not other.takes_containers for other in outer):
                yield loss


def _tape_loss(frame: Frame, gradient: ast.Call) -> Loss | None:
    own = explicit_parameters(frame)
    given = {p: node for p in own if (node := argument_for(frame, p))}
    predictions = tuple(p for p, node in given.items() if _is_prediction(node, frame.caller))
    if not predictions or classes.is_keras_call(frame.function):
        return None
    targets = tuple(p for p in given if p not in predictions)
    how = "gives a tape's loss"
    return Loss(frame.function, predictions, targets, gradient, how, tape_call=frame)


def _loss_frames(loss: ast.expr) -> Iterator[Frame]:
    """The frames of the repository's functions whose results are summed into a loss."""

    def terms(value: Value) -> Iterable[Value]:
        match value:
            case AllocationSite(
                api=".scale_loss" | ".get_scaled_loss", node=ast.Call(args=[scaled, *_])
            ):
                return map(whole_of, origin(scaled, value.frame))
        return map(whole_of, operand_values(value))

    for value in reachable(map(whole_of, origin(loss)), terms):
        if isinstance(value, AllocationSite):
            yield from (frame for frame in chain(value.frame) if frame.call)


def _is_prediction(node: ast.expr, frame: Frame | None) -> bool:
    """Whether an argument is the output of a model, known or not, such as a teacher."""
    if any(producer.layer for producer in graph.producers(node, frame)):
        return True
    for value in map(whole_of, origin(node, frame)):
        match value:
            case AllocationSite(node=ast.Call(args=[_, *_]) as call) if value.api == APPLIED:
                is_local = function_of(call) is function_of(node) or value.frame is not None
                if is_local and not builtin_loss(call, value.frame):
                    return True
    return False
