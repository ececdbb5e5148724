"""Torch networks that are converted to half and then trained."""

import ast
from collections.abc import Iterator

from ampfix.analysis.syntax.control_flow import precedes
from ampfix.analysis.syntax.definitions import definitions
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import (
    argument,
    function_of,
    last_name,
    method_call_on,
    module_of,
    parent,
    passed_to,
    text,
)
from ampfix.analysis.tensors.dtypes import cast_to, named_dtypes
from ampfix.analysis.tensors.torch.operations import operation
from ampfix.analysis.values.abstract import AllocationSite, Instance, Value
from ampfix.analysis.values.call_graph import own_calls, reachable_calls
from ampfix.analysis.values.calls import method_calls, receiver, statement_call
from ampfix.analysis.values.flow import uses
from ampfix.analysis.values.frames import chain
from ampfix.analysis.values.origins import api, origin

_HALF = {"float16", "bfloat16"}
_CONVERTERS = ("half", "bfloat16", "to", "type")


def trained_in_half(module: Module) -> Iterator[tuple[ast.Call, ast.Call]]:
    """For the optimizers of a file: each call that makes their weights half, with the optimizer."""
    for listing in method_calls(module, "parameters", "named_parameters"):
        network, optimizer = receiver(listing), _optimizer_of(listing)
        if network is None or optimizer is None:
            continue
        values = origin(network)
        for call in (*_built_in_half(values), *_default_half(module), *_converted(network, values)):
            yield call, optimizer


def _optimizer_of(listing: ast.Call) -> ast.Call | None:
    pending: list[ast.AST] = [listing]
    for start in pending:
        for use in uses(start):
            passed = passed_to(use.node)
            name = api(passed[0], use.frame) if passed else ""
            if passed and name.startswith("torch.optim."):
                return passed[0]
            if (
                passed
                and name in ("builtins.filter", "itertools.chain")
                and passed[0] not in pending
            ):
                pending.append(passed[0])
    return None


def _is_half(dtype: ast.AST | None) -> bool:
    names = named_dtypes(dtype)
    return bool(names) and set(names) <= _HALF


def _built_in_half(networks: tuple[Value, ...]) -> Iterator[ast.Call]:
    for value in networks:
        call = value.node if isinstance(value, AllocationSite) else None
        if isinstance(call, ast.Call) and _is_half(argument(call, None, "dtype", "torch_dtype")):
            # Frozen half weights under float32 adapters are not trained.
            attributes = module_of(call).attributes
            if not (attributes.get("requires_grad") or attributes.get("requires_grad_")):
                yield call


def _default_half(module: Module) -> Iterator[ast.Call]:
    setters = [c for c in method_calls(module, "set_default_dtype") if api(c).startswith("torch.")]
    if all(_is_half(argument(call, 0)) for call in setters):
        yield from setters


def _converted(network: ast.expr, values: tuple[Value, ...]) -> Iterator[ast.Call]:
    modules = {module_of(network): None}
    for value in values:
        frames = chain(value.frame) if isinstance(value, AllocationSite | Instance) else ()
        modules |= {module_of(frame.function): None for frame in frames}
        modules |= {module_of(node): None} if isinstance(node := _identity(value), ast.AST) else {}
    for call in (call for module in modules for call in method_calls(module, *_CONVERTERS)):
        method, owner = operation(call), receiver(call)
        names = cast_to(method, None) if method else None
        if not names or not set(names) <= _HALF or owner is None or _is_copy(owner):
            continue
        converted = set(map(_identity, (*origin(owner), *origin(call))))
        if not converted.isdisjoint(map(_identity, values)) and _stays_half(call, owner, network):
            yield call


def _identity(value: Value) -> ast.AST | Value:
    """What tells one network from another, whichever call led to it."""
    node = value.call if isinstance(value, Instance) else getattr(value, "node", None)
    return node or value


def _is_copy(node: ast.AST) -> bool:
    """Whether a network is a `deepcopy`, which analysis otherwise takes for the original."""
    if isinstance(node, ast.Call):
        inner = receiver(node)
        return api(node).startswith("copy.") or (inner is not None and _is_copy(inner))
    bindings = definitions(node) if isinstance(node, ast.Name) else []
    given = (getattr(parent(binding), "value", None) for binding in bindings)
    return any(isinstance(value, ast.Call) and api(value).startswith("copy.") for value in given)


def _stays_half(cast: ast.Call, owner: ast.expr, network: ast.expr) -> bool:
    """Whether training comes after the conversion, with no `.float()` to undo it."""
    code = function_of(cast) or module_of(cast).tree
    later = [call for call in own_calls(code) if precedes(cast, call)]
    floats = (receiver(call) for call in later if last_name(call.func) == "float")
    if any(undone and text(undone) == text(owner) for undone in floats):
        return False
    if any(last_name(c.func) == "backward" for call in later for c in reachable_calls(call)):
        return True
    pending = (
        list(definitions(owner)) if statement_call(cast) and isinstance(owner, ast.Name) else []
    )
    if function_of(cast) is function_of(network) and precedes(network, cast):
        return False
    starts: list[ast.AST] = [b for b in pending if not isinstance(b, ast.arg)] or [cast]
    for start in starts:
        for use in uses(start):
            if use.node is network and (start is cast or function_of(start) is function_of(cast)):
                return True
            called = method_call_on(use.node)
            if called and called[0] in ("to", "cuda", "train") and called[1] not in starts:
                starts.append(called[1])
    return False
