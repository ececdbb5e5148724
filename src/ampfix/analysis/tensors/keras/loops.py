"""The loops that TensorFlow runs itself, whose carried tensors must keep one dtype."""

import ast
from typing import NamedTuple

from ampfix.analysis.library import tensorflow as table
from ampfix.analysis.syntax.nodes import argument, function_of, parameters, passed_to
from ampfix.analysis.values import calls, classes, containers
from ampfix.analysis.values.abstract import Frame, Key, Values
from ampfix.analysis.values.origins import api, origin


class LoopInput(NamedTuple):
    values: Values
    is_carried: bool


def loop_body(call: ast.Call, frame: Frame | None) -> ast.expr | None:
    """The function that a scan, a fold, a map or a `while_loop` repeats."""
    name = api(call, frame)
    if name in table.FOLDS or name in table.MAPS:
        return argument(call, 0, "fn", "f", "function")
    return argument(call, 1, "body") if name in table.WHILE_LOOPS else None


def loop_input(parameter: ast.arg) -> LoopInput | None:
    """What a loop first gives a parameter of its body."""
    function = function_of(parameter)
    assert function
    own = [p for p in parameters(function) if p is not classes.self_of(function)]
    for use in calls.function_uses(function) if parameter in own else ():
        if (passed := passed_to(use.node)) and loop_body(passed[0], None) is use.node:
            return _given(passed[0], own.index(parameter))
    return None


def loop_result(loop: ast.Call, key: Key | None) -> Values:
    """The first values of what a loop returns, or holds at `key` of that, having carried it."""
    name = api(loop)
    if name in table.WHILE_LOOPS:
        return _given(loop, key).values if isinstance(key, int) else ()
    is_carry = key == (0 if name == "keras.ops.scan" else None)
    return _given(loop, 0).values if name in table.FOLDS and is_carry else ()


def _given(loop: ast.Call, position: int) -> LoopInput:
    name = api(loop)
    if name in table.MAPS:
        return LoopInput(origin(argument(loop, 1, "elems", "elements", "xs")), False)
    if name in table.WHILE_LOOPS:
        carried = containers.items(origin(argument(loop, 2, "loop_vars")), position)
        return LoopInput(tuple(carried), True)
    given = {word: argument(loop, index, word) for index, word in enumerate(table.FOLDS[name])}
    start = given.get("initializer") or given.get("init")
    elements = given.get("elems") or given.get("xs")
    return LoopInput(origin(elements if position else start or elements), not position)
