"""Forward passes outside the training step whose results the loss compares with its own.

PPO's ratio is the usual case. If only one of the two passes ran under autocast, their results would
differ by rounding before any weight had changed.
"""

import ast
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from ampfix.analysis.graphs import reachable
from ampfix.analysis.project import cite
from ampfix.analysis.syntax.nodes import (
    argument,
    contains,
    function_of,
    last_name,
    method_call_on,
    module_of,
    parent,
    passed_to,
    walk_running,
)
from ampfix.analysis.tensors.torch.operations import is_forward, is_module
from ampfix.analysis.values.abstract import AllocationSite, Instance, Value
from ampfix.analysis.values.call_graph import entered_functions, own_calls
from ampfix.analysis.values.calls import callers, receiver
from ampfix.analysis.values.flow import uses
from ampfix.analysis.values.origins import api, origin
from ampfix.codemods.enable_amp.entry_points import program_files
from ampfix.codemods.enable_amp.forward_passes import Forward
from ampfix.codemods.enable_amp.lookups import origin_nodes, unless_cut_off
from ampfix.codemods.enable_amp.torch_preconditions import inputs_of
from ampfix.errors import EditError

_LOGARITHMS = ("log_prob", "log_softmax", "log")
_SAMPLERS = ("sample", "rsample", "multinomial", "choice", "normal", "randn_like")


def _logarithms(node: ast.expr) -> list[ast.AST]:
    """The calls that compute the log-probabilities on which a value depends."""
    sources = (getattr(value, "node", None) for value in reachable(origin(node), inputs_of))
    return [n for n in sources if isinstance(n, ast.Call) and last_name(n.func) in _LOGARITHMS]


def _differences(node: ast.expr | None) -> list[ast.BinOp]:
    return [n for n in origin_nodes(node) if isinstance(n, ast.BinOp) and isinstance(n.op, ast.Sub)]


def _is_clipped(node: ast.AST) -> bool:
    consumers = (method_call_on(use.node) or passed_to(use.node) for use in uses(node))
    calls = (
        part for consumer in consumers for part in consumer or () if isinstance(part, ast.Call)
    )
    return any(last_name(call.func) in ("clamp", "clip") for call in calls)


def _is_ratio(node: ast.AST) -> bool:
    """Whether a node is `exp(new - old)` of log-probabilities, or a clipped `ratio = a / b`."""
    is_named = "ratio" in " ".join(map(last_name, getattr(parent(node), "targets", ())))
    if isinstance(node, ast.Call) and last_name(node.func) == "exp":
        found = _differences(argument(node, 0) if api(node) else receiver(node))
        is_logarithmic = any(_logarithms(difference.left) for difference in found)
        return bool(found) and (is_named or is_logarithmic or _is_clipped(node))
    is_quotient = isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div)
    return is_quotient and is_named and _is_clipped(node)


def _is_margin(node: ast.AST, code: list[ast.AST]) -> bool:
    """Whether a node subtracts log-probabilities from outside the step, as DPO does."""
    if not (
        isinstance(node, ast.BinOp) and isinstance(node.op, ast.Sub) and _logarithms(node.left)
    ):
        return False
    return any(not any(contains(own, old) for own in code) for old in _logarithms(node.right))


def _architecture(value: Value) -> ast.AST | None:
    """What a network shares with its copies: its class, or the call that constructs it."""
    if not is_module(value):
        return None
    if isinstance(value, Instance):
        return value.cls
    return value.node if isinstance(value, AllocationSite) else None


def _architectures(call: ast.Call) -> set[ast.AST]:
    named = receiver(call) if last_name(call.func) == "forward" else call.func
    values = origin(named)
    copied = (v.node for v in values if isinstance(v, AllocationSite) and v.api == "copy.deepcopy")
    values += tuple(v for n in copied if isinstance(n, ast.Call) for v in origin(argument(n, 0)))
    return set(filter(None, map(_architecture, values)))


def _with_callees(statements: Sequence[ast.AST]) -> list[ast.AST]:
    """The statements and the functions that they call, up to but not including `forward`."""

    def called(node: ast.AST) -> Iterator[ast.AST]:
        return (inner for inner in entered_functions(node) if not is_forward(inner))

    return list(reachable(statements, called))


def _first_match(nodes: list[ast.AST], is_wanted: Callable[[ast.AST], bool]) -> ast.AST | None:
    return next((node for node in nodes if unless_cut_off(node, partial(is_wanted, node))), None)


def other_passes(forward: Forward) -> list[ast.Call]:
    """The calls of the same networks outside the step, if the loss compares two passes.

    Raises `EditError` if the loss has such a ratio and the earlier pass cannot be found.
    """
    code = _with_callees(forward.feeding)
    nodes = [n for part in code for n in walk_running(part) if isinstance(n, ast.Call | ast.BinOp)]
    if not nodes:
        return []
    module = module_of(nodes[0])
    ratio = _first_match([*nodes], _is_ratio) if program_files(module, *_SAMPLERS) else None
    has_logarithms = any(last_name(getattr(node, "func", None)) in _LOGARITHMS for node in nodes)
    if not (ratio or (has_logarithms and _first_match([*nodes], partial(_is_margin, code=code)))):
        return []
    own = [call for node in _with_callees(forward.code) for call in own_calls(node)]
    architectures = {architecture for call in own for architecture in _architectures(call)}
    found = [
        call
        for file in program_files(module)
        for call in file.all(ast.Call)
        if not is_forward(function_of(call))
        and not any(contains(node, call) for node in forward.code)
        and architectures & _architectures(call)
    ]
    functions = filter(None, map(function_of, forward.code))
    is_shared = any(len({frame.call for frame in callers(function)}) > 1 for function in functions)
    if ratio and not (
        found or is_shared or sum(map(bool, map(_architectures, own))) > len(architectures)
    ):
        raise EditError(
            f"the ratio at {cite(ratio)} compares this pass with an earlier one, which would stay "
            "in float32. Put both under one `torch.autocast` by hand"
        )
    return found


def inner_results(forward: Forward) -> Iterator[ast.Call]:
    """The network calls whose results are used for further computation under autocast."""
    for region in forward.regions:
        for call in (call for statement in region for call in own_calls(statement)):
            if _architectures(call) and getattr(region[-1], "value", None) is not call:
                yield call
