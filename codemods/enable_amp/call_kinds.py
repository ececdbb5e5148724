"""Classifies calls: those that apply a network, pure tensor operations, and side effects."""

import ast
import re

from ampfix.analysis.frameworks.torch import steps
from ampfix.analysis.library import ops
from ampfix.analysis.library.names import words
from ampfix.analysis.library.third_party import NOT_NETWORKS
from ampfix.analysis.queries import query
from ampfix.analysis.syntax.control_flow import loops_round
from ampfix.analysis.syntax.nodes import (
    Def,
    arguments,
    last_name,
    passed_to,
    scope_of,
    walk_running,
)
from ampfix.analysis.tensors.torch.operations import is_forward, is_module, library_name
from ampfix.analysis.values import containers
from ampfix.analysis.values.abstract import (
    AllocationSite,
    Class,
    Field,
    Function,
    Instance,
    Library,
    Part,
    Value,
    whole_of,
)
from ampfix.analysis.values.call_graph import entered_functions, own_calls
from ampfix.analysis.values.calls import frames_into, receiver, statement_call, targets
from ampfix.analysis.values.origins import api, is_none, origin
from ampfix.codemods.enable_amp.observed import calls_model

_ADDING_METHODS = words("append extend update add add_ insert")
_TENSOR_METHODS = words("""
    to cuda type type_as item size dim numel requires_grad_ zero_grad
""")
_OTHER_METHODS = _ADDING_METHODS | words("""
    numpy tolist astype copy get pop items values keys format sample parameters named_parameters
    train eval reset render step next log_prob entropy rsample
""")
_PURE = words("len range zip enumerate sum float int list tuple dict min max abs", "builtins.")
_RL_OBJECT = re.compile(r"(?i)(\w+_)?(envs?|environment|sim|simulator|game|buffer|memory|replay)")
_DISTRIBUTION_METHODS = words("log_prob entropy rsample")
_NO_NETWORKS = ("torch.distributions.", "collections.", *NOT_NETWORKS)


def is_tensor_method(name: str) -> bool:
    return name in _TENSOR_METHODS or ops.method("torch", name.removesuffix("_")) is not None


def _runs_in_half(record: ops.Op | None) -> bool:
    return record is not None and record.is_lowered


def _is_loss(callee: Value) -> bool:
    record = ops.find(library_name(callee))
    return record is not None and "loss" in record.traits


def is_loss_call(call: ast.Call) -> bool:
    """Whether a call is of one of torch's losses, which autocast runs in float32."""
    callees = origin(call.func)
    return bool(callees) and all(map(_is_loss, callees))


def _is_network(callee: Value) -> bool:
    whole = whole_of(callee)
    if isinstance(whole, AllocationSite) and whole.api.startswith(_NO_NETWORKS):
        return False
    match callee:
        case Library(name=name):
            runs_one = name.endswith((".checkpoint", ".functional_call"))
            return name.startswith("torch.") and (runs_one or _runs_in_half(ops.find(name)))
        case Function() | Instance() if not is_module(callee):
            return any(runs_network(frame.function) for frame in frames_into(callee, None, None))
        case Class():
            return False
        case Part(key=Field(name=name)) if is_tensor_method(name):
            return _runs_in_half(ops.method("torch", name))
        case Part(key=Field(name=name)):
            return name not in _OTHER_METHODS and not containers.is_container(callee.whole)
    return not _is_loss(callee) and not is_none(callee)


def applies_network(node: ast.AST) -> bool:
    """Whether a call or operator may apply layers or multiply matrices."""
    if isinstance(node, ast.BinOp):
        return isinstance(node.op, ast.MatMult)
    if not isinstance(node, ast.Call):
        return False
    if calls_model(node) and isinstance(node.func, ast.Name) and not (api(node) or targets(node)):
        return True  # The analysis cannot see a class that comes from a registry.
    callees = list(filter(_is_network, origin(node.func)))
    if all(isinstance(callee, Part) and isinstance(callee.key, Field) for callee in callees):
        # The callee is unknown. A network takes an argument, and its result is used.
        is_used = bool(callees and arguments(node)) and not statement_call(node)
        return is_used and not _RL_OBJECT.fullmatch(last_name(receiver(node)))
    return True


@query(bottom=False)
def runs_network(node: ast.AST) -> bool:
    return any(map(applies_network, walk_running(node)))


def container_add(node: ast.AST) -> ast.Call | None:
    """The call of a statement that adds to a container, such as `values.append(value)`."""
    call = node.value if isinstance(node, ast.Expr) else None
    return call if isinstance(call, ast.Call) and last_name(call.func) in _ADDING_METHODS else None


def _returns_python_numbers(call: ast.Call) -> bool:
    return last_name(call.func) in ("item", "tolist")


def makes_distribution(node: ast.AST) -> bool:
    is_class = last_name(getattr(node, "func", None))[:1].isupper()
    return is_class and api(node).startswith("torch.distributions.")


def leaves_torch(call: ast.Call) -> bool:
    """Whether a call steps a simulator or an optimizer, or hands a tensor to NumPy."""
    name = last_name(call.func)
    is_rl_call = name in ("step", "render") or (
        _RL_OBJECT.fullmatch(last_name(receiver(call))) and not is_tensor_method(name)
    )
    return (
        bool(is_rl_call and not applies_network(call)) or name == "numpy" or steps.is_backward(call)
    )


def _is_rollout(function: Def) -> bool:
    """Whether a function calls `item()` or `tolist()` in a loop, or passes the result on."""
    numbers = filter(_returns_python_numbers, own_calls(function))
    return any(loops_round(call) or passed_to(call) for call in numbers)


def _stores_state(function: Def) -> bool:
    """Whether a function sets an attribute, or adds to a container that outlives the call."""
    attributes = (node for node in walk_running(function) if isinstance(node, ast.Attribute))
    return any(
        isinstance(node.ctx, ast.Store) or (node.attr in _ADDING_METHODS and _is_shared(node.value))
        for node in attributes
    )


def _is_shared(container: ast.expr) -> bool:
    return not isinstance(container, ast.Name) or container.id not in scope_of(container).bindings


@query(bottom=False)
def has_side_effects(node: ast.AST) -> bool:
    """Whether code has effects besides its result, so that autocast may not enclose all of it."""
    if any(map(leaves_torch, own_calls(node))):
        return True
    if isinstance(node, Def) and node.name != "__init__" and runs_network(node):
        # Probabilities that are rounded to half may fail the check that they sum to 1.
        samples = any(api(call).endswith(".Categorical") for call in own_calls(node))
        if samples or _is_rollout(node) or _stores_state(node):
            return True
    return any(
        has_side_effects(inner) for inner in entered_functions(node) if not is_forward(inner)
    )


def only_computes(node: ast.AST, or_loss: bool = False) -> bool:
    """Whether all the calls in some code are operations on tensors and numbers.

    With `or_loss`, the repository's own functions count too, unless they are passed `x.item()`.
    """

    def computes(call: ast.Call) -> bool:
        if name := api(call):
            is_torch = name.startswith("torch.") and not statement_call(call)
            return name in _PURE or is_torch or name.startswith("math.")
        method = last_name(call.func) if receiver(call) else ""
        is_method = is_tensor_method(method) or method in _DISTRIBUTION_METHODS
        is_own = receiver(call) is None or "loss" in last_name(call.func)
        is_own = is_own and not any(map(_returns_python_numbers, own_calls(call)))
        return is_method or is_loss_call(call) or (or_loss and is_own)

    return all(map(computes, own_calls(node)))
