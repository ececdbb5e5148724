"""Function summaries: what a function gives, worked out once for all the calls that are alike.

A summary is evaluated in a frame that has no call, where the parameters hold symbolic values in
place of the caller's data. What it needs to know of them, such as a dtype, it asks of its
`Context`, which assumes an answer. To apply it, the questions are put to the real call. If an
answer differs, the function is summarised again with the true answers. So it has one summary for
each combination of answers, however many chains of calls lead to it.

A call that has no summary is evaluated in its own frame.
"""

import ast
from collections.abc import Hashable, Iterable
from typing import Any

from ampfix.analysis.queries import limits, locally, query
from ampfix.analysis.syntax.nodes import Callable, module_of
from ampfix.analysis.values import origins
from ampfix.analysis.values.abstract import (
    AllocationSite,
    Context,
    Frame,
    Function,
    Generator,
    Instance,
    Kind,
    Merged,
    Part,
    Question,
    Unknown,
    Value,
    whole_of,
)
from ampfix.analysis.values.frames import enter, has_many_frames, with_recursion
from ampfix.analysis.values.local_flow import calls_of_own_name, results
from ampfix.analysis.values.merging import kind_of

_LEAST_DEPTH = 3
"""Nearer calls have few frames each, and evaluating those costs less than fitting a summary."""
_SYMBOLIC = (Kind.DATA, Kind.RESULT, Kind.OPAQUE)
_Answers = tuple[tuple[Question, Any], ...]


def returned(frame: Frame) -> Iterable[Value]:
    """What the call that enters `frame` returns."""
    applied = _has_summary(frame) and apply(frame, (origins.results_in,))
    if not applied:
        return origins.returned(frame)
    values, summary = applied
    return (found for value in values for found in _instantiated(value, summary, frame))


def _instantiated(value: Value, summary: Frame, frame: Frame) -> Iterable[Value]:
    if isinstance(value, Merged) and value.is_symbolic and value.frame is summary:
        return (given for given in origins.bound(value.node, frame) if kind_of(given) is value.kind)
    return [rebased(value, summary, frame)]


def summarised_call(value: AllocationSite | Merged) -> Frame | None:
    """The frame of the outermost call that returns `value` and may have a summary."""
    node, frame, found = value.node, value.frame, None
    if isinstance(node, ast.arg) and frame and frame.call:
        node, frame = frame.call, frame.caller
    while frame and frame.call and node in results(frame.function):
        if _is_always_inlined(frame):
            return None
        if found or _has_summary(frame):
            found = frame
        node, frame = frame.call, frame.caller
    return found


def _has_summary(frame: Frame) -> bool:
    is_deep = frame.depth >= _LEAST_DEPTH and has_many_frames(frame.function, frame.call)
    return is_deep and frame.call is not None and not _is_always_inlined(frame)


def _is_always_inlined(frame: Frame) -> bool:
    """A closure depends on more than its arguments, and a recursion has its own fixed point."""
    owners = (getattr(call.func, "value", call.func) for call in calls_of_own_name(frame.function))
    return bool(frame.closure or frame.is_recursive) or any(isinstance(o, ast.Name) for o in owners)


def apply(frame: Frame, goal: Question) -> tuple[Any, Frame] | None:
    """The answer to `goal` in the summary that fits the call of `frame`, and that summary's frame.

    None if the answer depends on a container or an object that the caller has made.
    """
    summary = blank_summary(frame.function, goal[0])
    while True:
        result, assumptions = _summarise(frame.function, goal, summary)
        answers = _corrections(assumptions, frame)
        if not answers:
            return result, summary
        if any(answer is None for question, answer in answers if question[0] is _abstracted):
            return None
        summary = _refined(summary, answers)


@query(bottom=((), ()))
def _summarise(_function: Callable, goal: Question, summary: Frame) -> tuple[Any, _Answers]:
    assert summary.context
    return _answer(goal, summary), tuple(summary.context.assumptions.items())


def _answer(question: Question, frame: Frame) -> Any:
    return question[0](*question[1:], frame)


def _corrections(assumptions: _Answers, frame: Frame) -> _Answers:
    """The true answers, if any differs. Those on parameters come first: the rest build on them."""
    for is_on_parameter in (True, False):
        assumed = tuple(a for a in assumptions if (a[0][0] is _abstracted) == is_on_parameter)
        answers = tuple((question, _answer(question, frame)) for question, _ in assumed)
        if answers != assumed:
            return answers
    return ()


def blank_summary(function: Callable, purpose: Hashable) -> Frame:
    """The frame of a summary that has no answers yet."""
    return _summary_frame(function, (function, purpose), {})


def _refined(summary: Frame, answers: _Answers) -> Frame:
    assert summary.context
    known = summary.context.answers | dict(answers)
    return _summary_frame(summary.function, (summary, answers), known)


def _summary_frame(function: Callable, key: Hashable, answers: dict[Question, Any]) -> Frame:
    frames: dict[Hashable, Frame] = module_of(function).project.frames
    if key not in frames:
        depth = _LEAST_DEPTH - 1  # So that the calls which it makes have summaries too.
        frames[key] = Frame(function, None, None, None, None, depth, context=Context(answers))
    return frames[key]


def parameter_values(parameter: ast.arg, frame: Frame) -> Iterable[Value]:
    """What a parameter holds in the frame of a summary."""
    assert frame.context
    solver = module_of(parameter).solver
    solver.depends_on_mode = True
    assumed: tuple[Value | Kind, ...] = (Kind.DATA,)
    passed = frame.context.ask((_abstracted, parameter, solver.is_local), assumed)
    summary = with_recursion(frame, is_recursive=False)
    return (Merged(parameter, summary, v, True) if isinstance(v, Kind) else v for v in passed)


def _abstracted(name: ast.arg, is_local: bool, frame: Frame) -> tuple[Value | Kind, ...] | None:
    """The kinds of data that a parameter holds, and its other values; None if one of those belongs
    to a frame."""
    given = locally(name, origins.bound, frame) if is_local else origins.bound(name, frame)
    kinds = list(map(kind_of, given))
    others = [value for value, kind in zip(given, kinds, strict=True) if kind not in _SYMBOLIC]
    if any(kind_of(value) or _has_frame(whole_of(value)) for value in others):
        return None
    return (*(kind for kind in _SYMBOLIC if kind in kinds), *others)


def _has_frame(value: Value | None) -> bool:
    if isinstance(value, Function):
        return value.closure is not None or _has_frame(value.receiver)
    return getattr(value, "frame", None) is not None


def rebased(value: Value, old: Frame | None, new: Frame | None) -> Value:
    """`value` with `new` in place of `old` among the frames that it was created in."""
    if isinstance(value, Part):
        return Part(rebased(value.whole, old, new), value.key, value.subscript)
    if isinstance(value, Function):
        receiver = value.receiver and rebased(value.receiver, old, new)
        return Function(value.node, receiver, _rebased_frame(value.closure, old, new))
    if isinstance(value, AllocationSite | Instance | Generator | Unknown | Merged):
        frame: Any = _rebased_frame(value.frame, old, new)
        return value if frame is value.frame else value._replace(frame=frame)
    return value


def _rebased_frame(frame: Frame | None, old: Frame | None, new: Frame | None) -> Frame | None:
    if frame is old:
        return new
    if frame and frame.is_recursive:
        outermost = _rebased_frame(with_recursion(frame, is_recursive=False), old, new)
        return outermost and with_recursion(outermost, is_recursive=True)
    if frame is None or frame.context:
        return frame
    caller, closure = (_rebased_frame(one, old, new) for one in (frame.caller, frame.closure))
    receiver = frame.receiver and rebased(frame.receiver, old, new)
    if (caller, closure, receiver) == (frame.caller, frame.closure, frame.receiver):
        return frame
    most = limits(frame.function).summaries
    return enter(frame.function, frame.call, caller, receiver, closure, most)
