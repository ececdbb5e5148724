"""Passes whose results a loss compares with its own, as PPO's ratio does with those of acting.

Rounded differently, the two would differ before any step is taken.
"""

import ast
from collections.abc import Iterator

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
from ampfix.analysis.values.abstract import Instance, Made, Value
from ampfix.analysis.values.call_graph import entered_functions, own_calls
from ampfix.analysis.values.calls import receiver
from ampfix.analysis.values.flow import uses
from ampfix.analysis.values.origins import api, origin
from ampfix.codemods.enable_amp.entry_points import program_files
from ampfix.codemods.enable_amp.forwards import Forward
from ampfix.errors import EditError


def _is_difference(node: ast.expr | None) -> bool:
    made = (getattr(value, "node", None) for value in origin(node))
    return any(isinstance(n, ast.BinOp) and isinstance(n.op, ast.Sub) for n in made)


def _is_ratio(node: ast.AST) -> bool:
    """`exp(new - old)` or `new / old`, which is then clipped or is called a ratio."""
    if isinstance(node, ast.Call) and last_name(node.func) == "exp":
        divides = _is_difference(argument(node, 0) if api(node) else receiver(node))
    else:
        divides = isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div)
    if not divides:
        return False
    names = " ".join(map(last_name, getattr(parent(node), "targets", ())))
    takers = (method_call_on(use.node) or passed_to(use.node) for use in uses(node))
    calls = (part for taker in takers for part in taker or () if isinstance(part, ast.Call))
    is_clipped = any(last_name(call.func) in ("clamp", "clip") for call in calls)
    return (
        (is_clipped or "ratio" in names)
        if isinstance(node, ast.Call)
        else (is_clipped and "ratio" in names)
    )


def _design(value: Value) -> ast.AST | None:
    """What a network has in common with its copies: its class, or the call that makes it."""
    if not is_module(value):
        return None
    return (
        value.cls
        if isinstance(value, Instance)
        else value.node
        if isinstance(value, Made)
        else None
    )


def _designs(call: ast.Call) -> set[ast.AST]:
    named = receiver(call) if last_name(call.func) == "forward" else call.func
    values = origin(named)
    copied = (v.node for v in values if isinstance(v, Made) and v.api == "copy.deepcopy")
    values += tuple(v for n in copied if isinstance(n, ast.Call) for v in origin(argument(n, 0)))
    return set(filter(None, map(_design, values)))


def _code(forward: Forward) -> Iterator[ast.AST]:
    for statement in forward.feeding:
        yield statement
        yield from (inner for inner in entered_functions(statement) if not is_forward(inner))


def other_passes(forward: Forward) -> list[ast.Call]:
    """The calls, outside the training step, of the networks of a loss that holds such a ratio.

    Raises `EditError` if there is a ratio, and its two passes cannot be given one precision.
    """
    ratio = next((n for code in _code(forward) for n in walk_running(code) if _is_ratio(n)), None)
    if ratio is None or not program_files(
        module_of(ratio), "sample", "rsample", "multinomial", "choice", "normal"
    ):
        return []
    own = [call for node in forward.code for call in own_calls(node)]
    designs = {design for call in own for design in _designs(call)}
    found = [
        call
        for file in program_files(module_of(ratio))
        for call in file.all(ast.Call)
        if not is_forward(function_of(call))
        and not any(contains(node, call) for node in forward.code)
        and designs & _designs(call)
    ]
    inner = (f for node in forward.code for f in entered_functions(node) if not is_forward(f))
    is_nested = any(_designs(call) for function in inner for call in own_calls(function))
    if is_nested or not (found or sum(map(bool, map(_designs, own))) > len(designs)):
        raise EditError(
            f"the ratio at {cite(ratio)} compares this pass with an earlier one, which would stay "
            "in float32. Put both under one `torch.autocast` by hand"
        )
    return found
