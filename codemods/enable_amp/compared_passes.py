"""Passes whose results a loss compares with its own, as PPO's ratio does with those of acting.

Rounded differently, the two would differ before any step is taken.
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
from ampfix.codemods.enable_amp.forwards import Forward
from ampfix.codemods.enable_amp.obstacles import inputs_of
from ampfix.errors import EditError

_LOGARITHMS = ("log_prob", "log_softmax", "log")
_DRAWS = ("sample", "rsample", "multinomial", "choice", "normal", "randn_like")


def _logarithms(node: ast.expr) -> list[ast.AST]:
    """The calls that give the log-probabilities from which a value is made."""
    made = (getattr(value, "node", None) for value in reachable(origin(node), inputs_of))
    return [n for n in made if isinstance(n, ast.Call) and last_name(n.func) in _LOGARITHMS]


def _differences(node: ast.expr | None) -> list[ast.BinOp]:
    made = (getattr(value, "node", None) for value in origin(node))
    return [n for n in made if isinstance(n, ast.BinOp) and isinstance(n.op, ast.Sub)]


def _is_clipped(node: ast.AST) -> bool:
    name_importers = (method_call_on(use.node) or passed_to(use.node) for use in uses(node))
    calls = (
        part for consumer in name_importers for part in consumer or () if isinstance(part, ast.Call)
    )
    return any(last_name(call.func) in ("clamp", "clip") for call in calls)


def _is_ratio(node: ast.AST) -> bool:
    """`exp(new - old)` of log-probabilities, or a quotient that is called a ratio and clipped."""
    is_named = "ratio" in " ".join(map(last_name, getattr(parent(node), "targets", ())))
    if isinstance(node, ast.Call) and last_name(node.func) == "exp":
        found = _differences(argument(node, 0) if api(node) else receiver(node))
        is_logarithmic = any(_logarithms(difference.left) for difference in found)
        return bool(found) and (is_named or is_logarithmic or _is_clipped(node))
    is_quotient = isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div)
    return is_quotient and is_named and _is_clipped(node)


def _is_margin(node: ast.AST, code: list[ast.AST]) -> bool:
    """Log-probabilities less others that were taken outside the step, as DPO's references are."""
    if not (
        isinstance(node, ast.BinOp) and isinstance(node.op, ast.Sub) and _logarithms(node.left)
    ):
        return False
    return any(not any(contains(own, old) for own in code) for old in _logarithms(node.right))


def _design(value: Value) -> ast.AST | None:
    """What a network has in common with its copies: its class, or the call that makes it."""
    if not is_module(value):
        return None
    return (
        value.cls
        if isinstance(value, Instance)
        else value.node
        if isinstance(value, AllocationSite)
        else None
    )


def _designs(call: ast.Call) -> set[ast.AST]:
    named = receiver(call) if last_name(call.func) == "forward" else call.func
    values = origin(named)
    copied = (v.node for v in values if isinstance(v, AllocationSite) and v.api == "copy.deepcopy")
    values += tuple(v for n in copied if isinstance(n, ast.Call) for v in origin(argument(n, 0)))
    return set(filter(None, map(_design, values)))


def _with_functions(statements: Sequence[ast.AST]) -> list[ast.AST]:
    """Some code, and the functions that it calls on the way to a network."""

    def called(node: ast.AST) -> Iterator[ast.AST]:
        return (inner for inner in entered_functions(node) if not is_forward(inner))

    return list(reachable(statements, called))


def _finds(nodes: list[ast.AST], is_wanted: Callable[[ast.AST], bool]) -> ast.AST | None:
    """Where the analysis stops short, nothing is found, and the run lists the place."""
    answers = ((n, module_of(n).solver.answer(partial(is_wanted, n))) for n in nodes)
    return next((node for node, answer in answers if not answer.cut_off and answer.read()), None)


def other_passes(forward: Forward) -> list[ast.Call]:
    """The calls, outside the training step, of the networks of a loss that compares two passes.

    Raises `EditError` if there is a ratio, and its earlier pass is out of sight.
    """
    code = _with_functions(forward.feeding)
    nodes = [n for part in code for n in walk_running(part) if isinstance(n, ast.Call | ast.BinOp)]
    if not nodes:
        return []
    module = module_of(nodes[0])
    ratio = _finds([*nodes], _is_ratio) if program_files(module, *_DRAWS) else None
    has_logarithms = any(last_name(getattr(node, "func", None)) in _LOGARITHMS for node in nodes)
    if not (ratio or (has_logarithms and _finds([*nodes], partial(_is_margin, code=code)))):
        return []
    own = [call for node in _with_functions(forward.code) for call in own_calls(node)]
    designs = {design for call in own for design in _designs(call)}
    found = [
        call
        for file in program_files(module)
        for call in file.all(ast.Call)
        if not is_forward(function_of(call))
        and not any(contains(node, call) for node in forward.code)
        and designs & _designs(call)
    ]
    homes = filter(None, map(function_of, forward.code))
    is_shared = any(len({frame.call for frame in callers(home)}) > 1 for home in homes)
    if ratio and not (found or is_shared or sum(map(bool, map(_designs, own))) > len(designs)):
        raise EditError(
            f"the ratio at {cite(ratio)} compares this pass with an earlier one, which would stay "
            "in float32. Put both under one `torch.autocast` by hand"
        )
    return found


def inner_results(forward: Forward) -> Iterator[ast.Call]:
    """The calls of networks whose results the step goes on to compute with under autocast."""
    for region in forward.regions:
        for call in (call for statement in region for call in own_calls(statement)):
            if _designs(call) and getattr(region[-1], "value", None) is not call:
                yield call
