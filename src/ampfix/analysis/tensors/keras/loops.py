"""The loops that TensorFlow runs itself, whose loop variables must keep one dtype."""

import ast
from typing import NamedTuple

from ampfix.analysis.library import tensorflow as table
from ampfix.analysis.syntax.nodes import Callable, argument, function_of, parameters, passed_to
from ampfix.analysis.values import calls, classes, containers
from ampfix.analysis.values.abstract import Frame, Key, Path, Values
from ampfix.analysis.values.origins import api, origin


class LoopInput(NamedTuple):
    values: Values
    is_carried: bool
    """Whether it is a loop variable, as opposed to an element of the sequence."""


def loop_body(call: ast.Call, frame: Frame | None) -> ast.expr | None:
    """The function that a scan, a fold, a map or a `while_loop` repeats."""
    name = api(call, frame)
    if name in table.FOLDS or name in table.MAPS:
        return argument(call, 0, "fn", "f", "function")
    return argument(call, 1, "body") if name in table.WHILE_LOOPS else None


def loop_input(parameter: ast.arg) -> LoopInput | None:
    """The value that a parameter of a loop's body has on the first iteration."""
    function = function_of(parameter)
    assert function
    own = [p for p in parameters(function) if p is not classes.self_of(function)]
    loop = _loop_of(function) if parameter in own else None
    return _input_at(loop, own.index(parameter)) if loop else None


def _loop_of(body: Callable) -> ast.Call | None:
    for use in calls.function_uses(body):
        if (passed := passed_to(use.node)) and loop_body(passed[0], None) is use.node:
            return passed[0]
    return None


def carrying_loop(body: Callable) -> ast.Call | None:
    """The scan, fold or `while_loop` that passes the results of `body` to its next iteration."""
    loop = _loop_of(body)
    return loop if loop and api(loop) not in table.MAPS else None


def initial_value(loop: ast.Call, path: Path) -> list[ast.expr | None]:
    """The initial value of the loop variable that the body returns at `path`: `[None]` if it has no
    expression of its own, and `[]` if that result is no loop variable."""
    name = api(loop)
    if name == "keras.ops.scan":
        if path[:1] != (0,):
            return []
        start, path = argument(loop, 1, "init"), path[1:]
    else:
        start = argument(loop, 2, "loop_vars", "initializer")
    for key in path:
        values = origin(start)
        listed = getattr(getattr(values[0], "node", None), "elts", ()) if len(values) == 1 else ()
        start = listed[key] if isinstance(key, int) and 0 <= key < len(listed) else None
    return [start]


def loop_result(loop: ast.Call, key: Key | None) -> Values:
    """The initial values of the loop variable that a loop returns, or returns at `key`."""
    name = api(loop)
    if name in table.WHILE_LOOPS:
        return _input_at(loop, key).values if isinstance(key, int) else ()
    is_carry = key == (0 if name == "keras.ops.scan" else None)
    return _input_at(loop, 0).values if name in table.FOLDS and is_carry else ()


def _input_at(loop: ast.Call, position: int) -> LoopInput:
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
