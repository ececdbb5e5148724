"""What an expression can evaluate to, as far as the source shows.

Values are named tuples, for speed: they are hashed millions of times.
"""

from __future__ import annotations

import ast
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, NamedTuple, TypeVar

from ampfix.analysis.queries import cut_off
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import Callable, module_of

_NESTED_LOOPS = 2
T = TypeVar("T", bound=Hashable)
Question = tuple[Any, ...]
"""A function and its arguments, but for the last: the frame of the call that is asked about."""


@dataclass(frozen=True, slots=True, eq=False)
class Context:
    """All that a function's summary knows of a call: the answers to the questions that it asks."""

    answers: dict[Question, Any]
    assumptions: dict[Question, Any] = field(default_factory=dict, compare=False)
    """The further questions that it has asked, and what it has taken for their answers."""

    def ask(self, question: Question, assumption: T) -> T:
        known = self.answers if question in self.answers else self.assumptions
        answer: T = known.setdefault(question, assumption)
        return answer


@dataclass(frozen=True, slots=True, eq=False)
class Frame:
    """A function in one calling context. Frames are interned, so equal ones are identical."""

    function: Callable
    call: ast.Call | None
    """The call whose arguments the parameters hold; None stands for any call."""
    caller: Frame | None
    receiver: Value | None
    closure: Frame | None
    depth: int = 0
    """How many of the calls that lead here are one of several calls of their function."""
    is_recursive: bool = False
    """Whether this stands for the calls that the function makes of itself under `call`."""
    context: Context | None = None
    """In the frame of a summary, what stands in for `call`."""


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


class Class(NamedTuple):
    node: ast.ClassDef


class Instance(NamedTuple):
    """An object of one of the repository's classes. With no `call`: any, of a subclass too."""

    cls: ast.ClassDef
    call: ast.Call | None = None
    frame: Frame | None = None


class AllocationSite(NamedTuple):
    """Where a value is created: a literal, a display, an operation, or a library call.

    For a call, `api` is the library function's name, `.name` for a method of a value that is not
    the repository's own, or `APPLIED` when such a value, or a Keras layer, is itself called.
    """

    node: ast.AST
    frame: Frame | None
    api: str = ""


class Generator(NamedTuple):
    frame: Frame


class Part(NamedTuple):
    """An item or attribute of a value whose insides cannot be seen, such as a row of an array."""

    whole: Value
    key: Key
    subscript: ast.Subscript | None = None


class Unknown(NamedTuple):
    node: ast.AST
    frame: Frame | None = None
    """For a `**` parameter, the frame whose keywords it holds."""


class Kind(Enum):
    DATA = "numbers, arrays and tensors"
    RESULT = "results of layers and operations, which may be tuples of tensors"
    OPAQUE = "values of which nothing is known"
    SEQUENCE = "lists, tuples, sets and generators"
    MAPPING = "dicts"

    __hash__ = object.__hash__  # Enum's own is written in Python, and slow.


class Merged(NamedTuple):
    """All the values of one kind that an expression or a binding has, like a phi node in SSA form.

    What is done to them is then worked out once, and not for each. `origins.expanded` lists them.
    """

    node: ast.AST
    frame: Frame | None
    kind: Kind
    is_binding: bool

    @property
    def is_symbolic(self) -> bool:
        """Whether this is a parameter in a summary, and so stands for what any call passes."""
        frame = self.frame
        return isinstance(self.node, ast.arg) and bool(
            frame and frame.context and not frame.is_recursive
        )


Definition = Library | Package | Function | Class
Value = Definition | Instance | AllocationSite | Generator | Part | Unknown | Merged
Values = tuple[Value, ...]
APPLIED = "()"
JOINED = "+"
"""The `api` of an operator that joins or repeats lists, as opposed to doing arithmetic."""
AUTOCAST = "<input>"
"""The `api` of the first argument of a Keras `call`, which Keras casts to the compute dtype."""


class Wildcard(Enum):
    ANY = "an item under any key"
    EACH = "what iteration yields"
    SLICE = "a slice"

    __hash__ = object.__hash__


class Field(NamedTuple):
    """An attribute; with `position`, one of a named tuple."""

    name: str
    position: int | None = None


Key = int | str | Field | Wildcard
Path = tuple[Key, ...]


class Use(NamedTuple):
    """The value of `node`, run in `frame`, holds the followed value at `path` (or is it).

    `mark` is the caller's own note, carried along unchanged.
    """

    node: ast.AST
    path: Path = ()
    frame: Frame | None = None
    mark: str = ""

    def at(self, node: ast.AST, path: Path | None = None) -> Use:
        return tuple.__new__(Use, (node, self[1] if path is None else path, self[2], self[3]))


def distinct(values: Iterable[Value], node: ast.AST) -> Values:
    """Each value once, for a query to return.

    Once the query is cut off it answers unknown: what else it found would prove nothing.
    """
    solver = module_of(node).solver
    found: dict[Value, None] = {}
    for value in values:
        if solver.cut_off:
            break
        found[value] = None
        if len(found) > (most := solver.limits.values):
            cut_off(node, f"this can have more than {most:,} values")
            break
    return unknown(node) if solver.cut_off else tuple(found)


def unknown(node: ast.AST) -> Values:
    return (Unknown(node),)


def whole_of(value: Value) -> Value:
    """The value that `value` is a part of, however deep; or itself."""
    while type(value) is Part:
        value = value.whole
    return value


def part_of(whole: Value, key: Key, subscript: ast.Subscript | None) -> Value:
    """Taking the same part over and over, as a loop does, gives no new value."""
    inner, repeats = whole, 0
    while isinstance(inner, Part):
        repeats += inner.key == key and inner.subscript is subscript
        if repeats > (0 if subscript or isinstance(key, Field) else _NESTED_LOOPS):
            return inner
        inner = inner.whole
    return Part(whole, key, subscript)
