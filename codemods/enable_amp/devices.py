"""How to write down the type of the device that a training step runs on."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass

from ampfix.analysis.frameworks.torch.steps import Training
from ampfix.analysis.syntax.control_flow import in_order, precedes
from ampfix.analysis.syntax.nodes import (
    argument,
    block_of,
    class_of,
    contains,
    function_of,
    is_simple,
    last_name,
    literal,
    module_of,
    scope_of,
    statement_of,
    text,
)
from ampfix.analysis.tensors.dtypes import dtype_of
from ampfix.analysis.tensors.torch.operations import is_module
from ampfix.analysis.values.abstract import Made, Value
from ampfix.analysis.values.call_graph import own_calls
from ampfix.analysis.values.calls import method_calls, receiver
from ampfix.analysis.values.origins import is_none, origin
from ampfix.codemods.enable_amp import forwards

_DEVICE = re.compile(r"(cuda|cpu|mps|xpu)(:\d*)?")
_NAMED = re.compile(r"(?i)device|^dev$")


@dataclass(frozen=True, slots=True)
class Device:
    """`form` gives the device's type, with `{}` for `subject` and `{torch}` for the package."""

    form: str
    subject: ast.expr | None = None


def _string(value: Value) -> str:
    node = value.node if isinstance(value, Made) else None
    word = literal(node.values[0] if isinstance(node, ast.JoinedStr) and node.values else node)
    return word if isinstance(word, str) and _DEVICE.fullmatch(word) else ""


def _is_object(value: Value) -> bool:
    return isinstance(value, Made) and value.api == "torch.device"


def _named(given: ast.expr | None) -> Device | None:
    """The device that an argument of `.to()` or `device=` names, if it names one."""
    values = origin(given)
    if given is None or not values or any(map(is_none, values)):
        return None
    if isinstance(given, ast.Constant):
        return Device(f'"{word.partition(":")[0]}"') if (word := _string(values[0])) else None
    if not is_simple(given):
        return None
    if all(map(_is_object, values)):
        return Device("{}.type", given)
    if all(_string(value).isalpha() for value in values):
        return Device("{}", given)
    if any(_is_object(v) or _string(v) for v in values) or _NAMED.search(last_name(given)):
        return Device("{torch}.device({}).type", given)
    return None


def _moved_to(call: ast.Call, at: ast.stmt) -> Device | None:
    is_sure = any(contains(statement, at) for statement in block_of(statement_of(call)))
    if last_name(call.func) == "cuda":
        plain = not any(isinstance(n, ast.IfExp) for n in ast.walk(statement_of(call)))
        return Device('"cuda"') if is_sure and plain else None
    device = _named(argument(call, 0 if last_name(call.func) == "to" else None, "device"))
    # `.to("cpu")` mostly takes a result off the device.
    return device if device and (device.subject or (is_sure and device.form != '"cpu"')) else None


def is_visible(node: ast.expr, at: ast.stmt) -> bool:
    """Whether `node`, written just before `at`, would mean what it means where it stands."""
    if module_of(node) is not module_of(at):
        return False
    for name in (inner for inner in ast.walk(node) if isinstance(inner, ast.Name)):
        owner = scope_of(name).owner(name.id)
        if name.id == "self":
            cls = class_of(function_of(name))
            if cls is None or cls is not class_of(function_of(at)):
                return False
            continue
        if owner is not scope_of(at).owner(name.id):
            return False
        if owner.function is function_of(at) and not any(
            precedes(binding, at) and _is_bound_for(binding, at)
            for binding in owner.bindings.get(name.id, ())
        ):
            return False
    return True


def _is_bound_for(binding: ast.AST, at: ast.stmt) -> bool:
    """A name that is bound under the main guard is not there for the rest of the file."""
    tops = module_of(at).tree.body
    top = next(statement for statement in tops if contains(statement, binding))
    return contains(top, at) or "__main__" not in text(getattr(top, "test", binding))


def _network_of(call: ast.Call) -> ast.expr | None:
    """`model`, for `model(x)` and `model.encode(x)`, if it is known to be a module."""
    module = module_of(call)
    marks = (n for name in ("parameters", "train", "eval") for n in module.attributes.get(name, ()))
    marked = {text(mark.value) for mark in marks if function_of(mark) is function_of(call)}
    for node in (call.func, receiver(call)):
        if node and is_simple(node):
            values = origin(node)
            known = values and all(map(is_module, values)) and forwards.applies_layers(call)
            if known or text(node) in marked:
                return node
    return None


def _candidates(
    training: Training, forward: forwards.Forward, at: ast.stmt
) -> Iterator[Device | None]:
    applied = list(forwards.networks(forward))
    models = [model for call in applied if (model := _network_of(call))]
    moves = (call for node in (*forward.feeding, *forward.code) for call in own_calls(node))
    yield from (_moved_to(call, at) for call in in_order(moves))
    wanted = {text(model) for model in models}
    for call in method_calls(module_of(at), "to", "cuda"):
        targets = getattr(statement_of(call), "targets", ())
        named = {text(node) for node in (receiver(call), *targets) if node}
        if named & wanted and all(is_visible(node, at) for node in targets or [call.func]):
            yield _moved_to(call, at)
    yield from (Device("next({}.parameters()).device.type", model) for model in models)
    for given in (call.args[0] for call in applied if call.args and is_simple(call.args[0])):
        facts = dtype_of(given)
        if facts and all(fact.kind == "torch" and not fact.listed for fact in facts):
            yield Device("{}.device.type", given)
    for optimizer in map(receiver, training.steps):
        yield Device('{}.param_groups[0]["params"][0].device.type', optimizer)
    for call in method_calls(module_of(at), "parameters"):
        owner = receiver(call)
        if owner and is_simple(owner) and function_of(call) is function_of(at) and not call.args:
            yield Device("next({}.parameters()).device.type", owner)


def device_at(training: Training, forward: forwards.Forward, at: ast.stmt) -> Device | None:
    """The program's own name for the device; failing that, where its model or data is."""
    for device in filter(None, _candidates(training, forward, at)):
        if device.subject is None or is_visible(device.subject, at):
            return device
    return None
