"""The branches that a call turns off, by passing `True` or `False` for a parameter."""

import ast

from ampfix.analysis.syntax.definitions import definitions
from ampfix.analysis.syntax.module import per_file
from ampfix.analysis.syntax.nodes import enclosing, function_of, last_name, literal, parent
from ampfix.analysis.values.abstract import Frame
from ampfix.analysis.values.frames import frame_of, with_recursion
from ampfix.analysis.values.local_flow import calls_of_own_name
from ampfix.analysis.values.signatures import argument_for, default_of, is_called_by_name


def is_switched_off(node: ast.AST, frame: Frame | None) -> bool:
    """Whether `node` lies in a branch that does not run in `frame`."""
    if frame is None or not (frame.call or frame.context):
        return False
    return any(_flag(test, frame) is (not is_taken) for test, is_taken in _flags_round(node))


@per_file
def _flags_round(node: ast.AST) -> tuple[tuple[ast.Name, bool], ...]:
    """Each `if parameter:` in whose branch `node` lies, with whether that is its first one."""
    found = []
    for above in enclosing(node):
        test = above.test if isinstance(above, ast.If) and node is not above.test else None
        if isinstance(test, ast.Name) and all(isinstance(b, ast.arg) for b in definitions(test)):
            found.append((test, node in getattr(above, "body", ())))
        node = above
    return tuple(found)


def _flag(node: ast.AST | None, frame: Frame | None) -> bool | None:
    """A literal, or a variable that holds one. An attribute or an item may be changed unseen."""
    match definitions(node) if isinstance(node, ast.Name) else None:
        case [ast.arg() as parameter]:
            return _passed_flag(parameter, frame_of(function_of(parameter), frame))
        case [binding] if isinstance(assignment := parent(binding), ast.Assign):
            node = assignment.value
    return value if isinstance(value := literal(node), bool) else None


def _passed_flag(parameter: ast.arg, frame: Frame | None) -> bool | None:
    if frame is None:
        return None
    if frame.is_recursive:
        flag = _passed_flag(parameter, with_recursion(frame, is_recursive=False))
        return flag if not frame.receiver and _flags_in_recursion(parameter) <= {flag} else None
    if frame.context:
        return frame.context.ask((_passed_flag, parameter), None)
    if frame.call is None:
        return None
    if given := argument_for(frame, parameter):
        return _flag(given, frame.caller)
    return _flag(default_of(parameter), None) if _shows_all_arguments(frame.call, frame) else None


@per_file
def _flags_in_recursion(parameter: ast.arg) -> set[bool | None]:
    """What a function passes to itself for `parameter`, other than that parameter."""
    function, found = function_of(parameter), set()
    assert function
    for call in calls_of_own_name(function):
        frame = Frame(function, call, None, None, None)
        given = argument_for(frame, parameter)
        if not (isinstance(given, ast.Name) and definitions(given) == [parameter]):
            found.add(_passed_flag(parameter, frame))
    return found


def _shows_all_arguments(call: ast.Call, frame: Frame) -> bool:
    """`*args`, `**options`, a `partial` or a decorator may pass one that the call leaves out."""
    decorators = map(last_name, getattr(frame.function, "decorator_list", ()))
    return (
        not any(isinstance(node, ast.Starred) for node in call.args)
        and all(keyword.arg for keyword in call.keywords)
        and is_called_by_name(frame)
        and {"staticmethod", "classmethod"}.issuperset(decorators)
    )
