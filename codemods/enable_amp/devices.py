"""Finds an expression for the device type of a training step, for `torch.autocast`."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ampfix.analysis.queries import locally
from ampfix.analysis.syntax.control_flow import in_order, precedes
from ampfix.analysis.syntax.module import per_file
from ampfix.analysis.syntax.nodes import (
    ancestors,
    argument,
    block_of,
    call_of,
    class_of,
    contains,
    function_of,
    is_simple,
    last_name,
    literal,
    module_of,
    parent,
    scope_of,
    statement_of,
    text,
)
from ampfix.analysis.tensors.dtypes import dtype_of
from ampfix.analysis.tensors.torch.operations import has_weights, is_module, sequence
from ampfix.analysis.values.abstract import AllocationSite, Instance, Value
from ampfix.analysis.values.call_graph import own_calls
from ampfix.analysis.values.calls import library_calls, method_calls, receiver
from ampfix.analysis.values.origins import api, is_none, origin
from ampfix.codemods.enable_amp.call_kinds import applies_network

_DEVICE = re.compile(r"(cuda|cpu|mps|xpu)(:\d*)?")
_VARIABLE = re.compile(r"(?i)(\w*_)?device|dev")
_CONFIG_OBJECTS = re.compile(r"(?i)self|args|opts?|cfg|conf(ig)?")


@dataclass(frozen=True, slots=True)
class Device:
    """`form` is a template: `{}` stands for `subject`, and `{torch}` for the package's name."""

    form: str
    subject: ast.expr | None = None


def _string_of(value: Value) -> str:
    node = value.node if isinstance(value, AllocationSite) else None
    word = literal(node.values[0] if isinstance(node, ast.JoinedStr) and node.values else node)
    return word if isinstance(word, str) and _DEVICE.fullmatch(word) else ""


def _is_torch_device(value: Value) -> bool:
    return isinstance(value, AllocationSite) and value.api == "torch.device"


def _device_of(given: ast.expr | None) -> Device | None:
    """The device that an argument of `.to()` or `device=` names, if it names one."""
    values = origin(given)
    if given is None or not values or any(map(is_none, values)):
        return None
    if isinstance(given, ast.Constant):
        return Device(f'"{word.partition(":")[0]}"') if (word := _string_of(values[0])) else None
    if not is_simple(given):
        return None
    if all(map(_is_torch_device, values)):
        return Device("{}.type", given)
    if all(_string_of(value).isalpha() for value in values):
        return Device("{}", given)
    if any(_is_torch_device(v) or _string_of(v) for v in values) or _VARIABLE.fullmatch(
        last_name(given)
    ):
        return Device("{torch}.device({}).type", given)
    return None


def _moved_to(call: ast.Call, at: ast.stmt) -> Device | None:
    is_certain = not {at, *ancestors(at)}.isdisjoint(block_of(statement_of(call)))
    if last_name(call.func) == "cuda":
        plain = not any(isinstance(n, ast.IfExp) for n in ast.walk(statement_of(call)))
        return Device('"cuda"') if is_certain and plain else None
    device = _device_of(argument(call, 0 if last_name(call.func) == "to" else None, "device"))
    # `.to("cpu")` mostly takes a result off the device.
    return (
        device if device and (device.subject or (is_certain and device.form != '"cpu"')) else None
    )


def is_visible(node: ast.expr, at: ast.stmt) -> bool:
    """Whether a copy of `node` just before `at` would refer to the same variables."""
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
        bindings = owner.bindings.get(name.id, ())
        is_global = (
            not owner.parent and function_of(at) and function_of(name) is not function_of(at)
        )
        if is_global and not any(_is_bound_for(binding, at) for binding in bindings):
            return False
    return True


def _is_bound_for(binding: ast.AST, at: ast.stmt) -> bool:
    """False for a binding under the main guard, if `at` is outside that guard."""
    top = next(n for n in (binding, *ancestors(binding)) if isinstance(parent(n), ast.Module))
    return contains(top, at) or "__main__" not in text(getattr(top, "test", binding))


@per_file
def _network_names(scope: ast.AST) -> set[str]:
    """The names on which a function, or top-level code, calls `train`, `eval` or the like."""
    module = module_of(scope)
    marks = (n for name in ("parameters", "train", "eval") for n in module.attributes.get(name, ()))
    return {text(mark.value) for mark in marks if (function_of(mark) or module.tree) is scope}


@per_file
def _moves(tree: ast.Module) -> dict[str, list[ast.Call]]:
    """The calls of `.to()` and `.cuda()`, by the text of their receivers and targets."""
    found = defaultdict(list)
    for call in method_calls(module_of(tree), "to", "cuda"):
        targets = getattr(statement_of(call), "targets", ())
        for node in filter(None, (receiver(call), *targets)):
            found[text(node)].append(call)
    return found


def _network_of(call: ast.Call) -> ast.expr | None:
    """`model`, for `model(x)` and `model.encode(x)`, if it is known to be a module."""
    known_networks = _network_names(function_of(call) or module_of(call).tree)
    for node in (call.func, receiver(call)):
        if node and is_simple(node):
            values = origin(node)
            if (values and all(map(_holds_weights, values))) or text(node) in known_networks:
                return node
    return None


def _holds_weights(value: Value) -> bool:
    if isinstance(value, Instance):
        layers = (v for call in ast.walk(value.cls) if api(call) for v in origin(call))
        return is_module(value) and any(map(has_weights, layers))
    if isinstance(value, AllocationSite) and value.api == "torch.nn.Sequential":
        return any(has_weights(layer) for layers in sequence(value) for layer in layers)
    return has_weights(value)


def _device_variables(at: ast.stmt) -> Iterator[Device | None]:
    """The variables named like a device or assigned a `torch.device`, local ones first."""
    module = module_of(at)
    indexes = (module.names, module.attributes)
    nodes = [
        n for index in indexes for name in index if _VARIABLE.fullmatch(name) for n in index[name]
    ]
    for call, _ in library_calls(module, "torch.device"):
        targets = getattr(parent(call), "targets", ())
        nodes += (n for t in targets if isinstance(t, ast.Name) for n in module.names.get(t.id, ()))
    for node in sorted(nodes, key=lambda node: function_of(node) is not function_of(at)):
        is_read = not call_of(node)
        is_own = isinstance(node, ast.Name) or _CONFIG_OBJECTS.fullmatch(last_name(node.value))
        if is_read and is_own and is_visible(node, at):
            yield _device_of(node)


def _candidates(code: Sequence[ast.AST], at: ast.stmt) -> Iterator[Device | None]:
    calls = in_order(call for node in code for call in own_calls(node))
    applied = list(filter(applies_network, calls))
    models = [model for call in applied if (model := _network_of(call))]
    yield from (_moved_to(call, at) for call in calls)
    moves = _moves(module_of(at).tree)
    for call in in_order(dict.fromkeys(c for model in models for c in moves.get(text(model), ()))):
        targets = getattr(statement_of(call), "targets", ())
        if all(is_visible(node, at) for node in targets or [call.func]):
            yield _moved_to(call, at)
    yield from _device_variables(at)
    yield from (Device("next({}.parameters()).device.type", model) for model in models)
    for given in (call.args[0] for call in applied if call.args and is_simple(call.args[0])):
        facts = locally(given, dtype_of)
        if facts and all(fact.kind == "torch" and not fact.listed for fact in facts):
            yield Device("{}.device.type", given)
    for call in method_calls(module_of(at), "parameters"):
        owner = receiver(call)
        if owner and is_simple(owner) and function_of(call) is function_of(at) and not call.args:
            yield Device("next({}.parameters()).device.type", owner)


def stays_on_device(model: ast.expr, at: ast.stmt) -> bool:
    """Whether a variable holds a network that is not moved to another device after `at`."""
    values, project = origin(model), module_of(at).project
    if not (isinstance(model, ast.Name) and values and all(map(_holds_weights, values))):
        return False
    files = project.modules(sorted(project.imports.together(module_of(at).path)))
    moves = (call for file in files for call in method_calls(file, "to", "cuda"))
    later = (c for c in moves if function_of(c) is not function_of(at) or not precedes(c, at))
    return not any(set(values) & set(origin(receiver(call))) for call in later)


def devices_at(code: Sequence[ast.AST], at: ast.stmt) -> Iterator[Device]:
    """Expressions for the device of `code`: the program's own, then its model's or data's."""
    found = filter(None, _candidates(code, at))
    yield from (d for d in found if d.subject is None or is_visible(d.subject, at))
    yield Device('"cuda" if {torch}.cuda.is_available() else "cpu"')
