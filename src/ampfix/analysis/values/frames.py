"""Entering functions: one frame for each chain of calls, up to the limits."""

import ast
from collections.abc import Hashable, Iterable
from dataclasses import replace

from ampfix.analysis.queries import cut_off
from ampfix.analysis.syntax.module import per_file
from ampfix.analysis.syntax.nodes import Callable, function_of, last_name, module_of
from ampfix.analysis.values.abstract import Frame, Function, Instance, Value


def _depth(value: Value | Frame | None) -> int:
    frame = value.frame if isinstance(value, Instance) else value
    return frame.depth if isinstance(frame, Frame) else 0


def enter(
    function: Callable,
    call: ast.Call | None = None,
    caller: Frame | None = None,
    receiver: Value | None = None,
    closure: Frame | None = None,
    most: int = 0,
) -> Frame:
    """The frame of a call. Deeper than `most`, by default the limit on nested calls, it is a
    cut-off, and the frame of any call."""
    is_self_call = (
        caller and call and caller.function is function and _calls_by_name(call, function)
    )
    if is_self_call and caller and (caller.call or caller.context):
        return with_recursion(caller, is_recursive=True)
    key = (function, call, caller, receiver, closure)
    module = module_of(function)
    frames: dict[Hashable, Frame] = module.project.frames
    if (frame := frames.get(key)) is None:
        outer = [frame for frame in chain(caller) if frame.function is function]
        if any(frame.call is call for frame in outer if not frame.context):
            return _cut_off(function, "this calls itself through other functions")
        step = 1 if outer or has_many_frames(function, call) else 0
        depth = max(_depth(caller) + step, _depth(receiver) + 1, _depth(closure) + 1)
        frame = frames[key] = Frame(*key, depth)
    if frame.depth > (most := most or module.solver.limits.calls):
        return _cut_off(function, f"this is reached through more than {most} nested calls")
    return frame


def _cut_off(function: Callable, reason: str) -> Frame:
    cut_off(function, reason)
    return enter(function)


def _calls_by_name(call: ast.Call, function: Callable) -> bool:
    return last_name(call.func) == getattr(function, "name", None)


def frame_of_self_call(call: ast.Call, caller: Frame | None, callee: Function) -> Frame:
    """Binds the arguments of one call inside a recursion. No code is evaluated in it."""
    key = (callee.node, call, caller, callee.receiver, callee.closure)
    frames: dict[Hashable, Frame] = module_of(call).project.frames
    return frames.setdefault(key, Frame(*key, _depth(caller)))


def with_recursion(frame: Frame, *, is_recursive: bool) -> Frame:
    """A recursion has two frames: that of its outermost call, and one for all the calls inside."""
    if frame.is_recursive == is_recursive:
        return frame
    frames: dict[Hashable, Frame] = module_of(frame.function).project.frames
    if frame not in frames:
        frames[frame] = replace(frame, is_recursive=is_recursive)
        frames[frames[frame]] = frame
    return frames[frame]


def has_many_frames(function: Callable, call: ast.Call | None) -> bool:
    """Whether a function may have more frames than its caller."""
    return not (_is_named_once(function) or (call and _is_only_call(call)))


@per_file
def _is_named_once(function: Callable) -> bool:
    project, name = module_of(function).project, getattr(function, "name", "__call__")
    if name.startswith("__") or len(paths := project.mentioning(name)) > 2:
        return False
    reads = (
        index.get(name, ()) for m in project.modules(paths) for index in (m.names, m.attributes)
    )
    return sum(map(len, reads)) == 1


@per_file
def _is_only_call(call: ast.Call) -> bool:
    """Whether `call` is all that a wrapper does. Contexts do not multiply there."""
    match function_of(call):
        case ast.FunctionDef(body=[ast.Return(value)]) if value is call:
            calls = (node for node in ast.walk(call) if isinstance(node, ast.Call))
            return isinstance(call.func, ast.Name) and list(calls) == [call]
    return False


def chain(frame: Frame | None) -> Iterable[Frame]:
    """A frame, its caller's, and so on."""
    while frame is not None:
        yield frame
        frame = frame.caller


def frame_of(function: Callable | None, frame: Frame | None) -> Frame | None:
    """The frame of `function` that code running in `frame` sees, if that is known."""
    while frame is not None and frame.function is not function:
        frame = frame.closure
    return frame
