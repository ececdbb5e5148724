"""What an expression can evaluate to, as far as the source shows.

The common kinds of value are named tuples, for speed: they are hashed millions of times.
"""

from __future__ import annotations

import ast
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from ampfix.analysis.queries import cut_off
from ampfix.analysis.syntax.module import Module, per_file
from ampfix.analysis.syntax.nodes import Callable, module_of

_MAX_CALL_DEPTH = 4
_VALUES_IN_FRAMES = 32


@dataclass(frozen=True, slots=True, eq=False)
class Frame:
    """One run of a function. Made by `enter` alone, so that equal frames are identical."""

    function: Callable
    call: ast.Call | None
    """The call whose arguments the parameters hold; None stands for any call."""
    caller: Frame | None
    receiver: Value | None
    closure: Frame | None
    depth: int = 0
    """How many of the calls that lead here are one of several calls of their function."""
    is_merged: bool = False
    """Whether this stands for a particular run that is no longer told from the others."""


class Library(NamedTuple):
    """Something imported from outside the repository, by its canonical name and as imported."""

    name: str
    spelled: str


class Package(NamedTuple):
    """A module or package of the repository, with a file that refers to it."""

    stem: str
    importer: Module


class Function(NamedTuple):
    node: Callable
    receiver: Value | None = None
    closure: Frame | None = None


@dataclass(frozen=True, slots=True)
class Class:
    node: ast.ClassDef


class Instance(NamedTuple):
    """An object of one of the repository's classes. With no `call`: any, of a subclass too."""

    cls: ast.ClassDef
    call: ast.Call | None = None
    frame: Frame | None = None


class Made(NamedTuple):
    """A new value: a literal, a display, an operation, or a call that leaves the repository.

    For a call, `api` is the library function's name, `.name` for a method of a value that is not
    the repository's own, or `APPLIED` when such a value, or a Keras layer, is itself called.
    """

    node: ast.AST
    frame: Frame | None
    api: str = ""


@dataclass(frozen=True, slots=True)
class Generator:
    frame: Frame


class Part(NamedTuple):
    """An item or attribute of a value whose insides cannot be seen, such as a row of an array."""

    whole: Value
    key: Key
    subscript: ast.Subscript | None = None


class Unknown(NamedTuple):
    node: ast.AST
    frame: Frame | None = None
    """For a `**` parameter, the run whose keywords it holds."""


Value = Library | Package | Function | Class | Instance | Made | Generator | Part | Unknown
Values = tuple[Value, ...]
APPLIED = "()"
AUTOCAST = "<input>"
"""The `api` of the first argument of a Keras `call`, which Keras casts to the compute dtype."""


class Wild(Enum):
    ANY = "an item under any key"
    EACH = "what iteration yields"
    SLICE = "a slice"

    __hash__ = object.__hash__  # Enum's own is written in Python, and slow.


@dataclass(frozen=True, slots=True)
class Field:
    """An attribute; with `index`, one of a named tuple."""

    name: str
    index: int | None = None


Key = int | str | Field | Wild
Path = tuple[Key, ...]


def _depth(value: Value | Frame | None) -> int:
    frame = value.frame if isinstance(value, Instance) else value
    return frame.depth if isinstance(frame, Frame) else 0


def enter(
    function: Callable,
    call: ast.Call | None = None,
    caller: Frame | None = None,
    receiver: Value | None = None,
    closure: Frame | None = None,
) -> Frame:
    """The frame of a call. The frames round it are merged where they would multiply."""
    step = 0 if _is_named_once(function) else 1
    if _depth(caller) + step > _MAX_CALL_DEPTH or any(
        f.function is function for f in chain(caller)
    ):
        caller = merged(caller)
    if isinstance(receiver, Instance) and _depth(receiver) >= _MAX_CALL_DEPTH:
        receiver = receiver._replace(frame=merged(receiver.frame))
    if _depth(closure) >= _MAX_CALL_DEPTH:
        closure = merged(closure)
    key = (function, call, caller, receiver, closure)
    frames: dict[Hashable, Frame] = module_of(function).project.frames
    if (frame := frames.get(key)) is None:
        depth = max(_depth(caller) + step, _depth(receiver) + 1, _depth(closure) + 1)
        frame = frames[key] = Frame(*key, depth)
    return frame


@per_file
def _is_named_once(function: Callable) -> bool:
    """Such a function has no more frames than its one caller, so a chain of them costs nothing."""
    project, name = module_of(function).project, getattr(function, "name", "__call__")
    if name.startswith("__") or len(paths := project.mentioning(name)) > 2:
        return False
    reads = (
        index.get(name, ()) for m in project.modules(paths) for index in (m.names, m.attributes)
    )
    return sum(map(len, reads)) == 1


def merged(frame: Frame | None) -> Frame | None:
    """A frame that has the values of every run of its function. Whoever needs the one run that it
    replaces, and not all of them, has to call `require_exact`."""
    if frame is None or frame.is_merged:
        return frame
    frames = module_of(frame.function).project.frames
    if frame.function not in frames:
        frames[frame.function] = Frame(frame.function, None, None, None, None, is_merged=True)
    found: Frame = frames[frame.function]
    return found


def require_exact(frame: Frame | None) -> None:
    if frame and frame.is_merged:
        cut_off(frame.function, "too many chains of calls lead here to tell them apart")


def chain(frame: Frame | None) -> Iterable[Frame]:
    """A frame, its caller's, and so on."""
    while frame is not None:
        yield frame
        frame = frame.caller


def frame_of(function: Callable | None, frame: Frame | None) -> Frame | None:
    """The run of `function` that code running in `frame` sees, if that is known."""
    while frame is not None and frame.function is not function:
        frame = frame.closure
    return frame


def distinct(values: Iterable[Value], node: ast.AST) -> Values:
    """Each value once, for a query to return. Many are told apart by place alone, and not by frame.

    Once the query is cut off it answers unknown: what else it found would prove nothing.
    """
    solver = module_of(node).solver
    found: dict[Value, None] = {}
    is_many = False
    for value in values:
        if solver.cut_off:
            break
        found[_in_any_frame(value) if is_many else value] = None
        if not is_many and len(found) > min(_VALUES_IN_FRAMES, solver.limits.values):
            found, is_many = dict.fromkeys(map(_in_any_frame, found)), True
        if len(found) > (most := solver.limits.values):
            cut_off(node, f"this can have more than {most:,} values")
            break
    return unknown(node) if solver.cut_off else tuple(found)


def _in_any_frame(value: Value) -> Value:
    match value:
        case Made():
            return Made(value.node, merged(value.frame), value.api)
        case Instance():
            return Instance(value.cls, value.call, merged(value.frame))
        case Part():
            return Part(_in_any_frame(value.whole), value.key, value.subscript)
        case Unknown():
            return Unknown(value.node)
        case Function():
            return Function(
                value.node, value.receiver and _in_any_frame(value.receiver), merged(value.closure)
            )
    return value


def unknown(node: ast.AST) -> Values:
    return (Unknown(node),)


def whole_of(value: Value) -> Value:
    """The value that `value` is a part of, however deep; or itself."""
    while isinstance(value, Part):
        value = value.whole
    return value
