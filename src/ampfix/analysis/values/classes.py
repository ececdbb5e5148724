"""Class hierarchies, and the methods that their objects have."""

import ast
from collections import defaultdict
from collections.abc import Iterable

from ampfix.analysis.queries import query
from ampfix.analysis.syntax.definitions import final_definitions
from ampfix.analysis.syntax.module import per_file
from ampfix.analysis.syntax.nodes import (
    Def,
    class_of,
    inner_scope,
    parameters,
    statement_of,
)
from ampfix.analysis.values import origins, references
from ampfix.analysis.values.abstract import Class, Frame, Instance
from ampfix.analysis.values.frames import enter


def _bases(cls: ast.ClassDef) -> list[ast.expr]:
    """`Base`, also for `Base[T]`."""
    return [base.value if isinstance(base, ast.Subscript) else base for base in cls.bases]


@query()
def lineage(cls: ast.ClassDef) -> tuple[ast.ClassDef, ...]:
    """A class and its bases within the repository, in the order of attribute look-up."""
    bases = (v for base in _bases(cls) for v in origins.origin(base) if isinstance(v, Class))
    order = [cls, *(ancestor for base in bases for ancestor in lineage(base.node))]
    return tuple(reversed(dict.fromkeys(reversed(order))))


@query(bottom=frozenset())
def library_bases(cls: ast.ClassDef) -> frozenset[str]:
    bases = (base for owner in lineage(cls) for base in _bases(owner))
    return frozenset(name for base in bases for name in origins.library_names(base))


@query(bottom=False)
def is_keras(cls: ast.ClassDef) -> bool:
    """Whether a class is a Keras layer or model."""
    kinds = ("keras.layers.", "keras.Model", "keras.Sequential")
    return any(base.startswith(kinds) for base in library_bases(cls))


def is_metric(cls: ast.ClassDef) -> bool:
    return any(base.startswith("keras.metrics.") for base in library_bases(cls))


def is_keras_call(function: ast.AST | None) -> bool:
    """Whether a function is the `call` method of a Keras layer or model."""
    cls = class_of(function)
    return isinstance(function, Def) and function.name == "call" and bool(cls and is_keras(cls))


@query()
def subclasses(cls: ast.ClassDef) -> tuple[ast.ClassDef, ...]:
    holders = ((read, statement_of(read)) for read in references.readers(cls))
    direct = [s for read, s in holders if isinstance(s, ast.ClassDef) and read in _bases(s)]
    return tuple(dict.fromkeys(c for child in direct for c in (child, *subclasses(child))))


def with_subclasses(roots: Iterable[ast.ClassDef]) -> list[ast.ClassDef]:
    return list(dict.fromkeys(cls for root in roots for cls in (root, *subclasses(root))))


def methods(cls: ast.ClassDef) -> list[Def]:
    return [
        binding
        for bindings in inner_scope(cls).bindings.values()
        for binding in bindings
        if isinstance(binding, Def)
    ]


def declared(owners: Iterable[ast.ClassDef], name: str) -> list[ast.AST]:
    for owner in owners:
        if bindings := inner_scope(owner).bindings.get(name):
            getters = [binding for binding in bindings if is_property(binding)]
            return getters or final_definitions(inner_scope(owner), name)
    return []


@query(bottom=None)
def method(cls: ast.ClassDef, name: str) -> Def | None:
    return next((b for b in declared(lineage(cls), name) if isinstance(b, Def)), None)


def is_property(function: ast.AST) -> bool:
    return origins.is_decorated(function, "property", "cached_property")


@per_file
def self_of(function: ast.AST) -> ast.arg | None:
    """The parameter that receives the object, or the class, that a method is called on."""
    if not isinstance(function, Def) or not class_of(function):
        return None
    if origins.is_decorated(function, "staticmethod"):
        return None
    return next(iter(parameters(function)), None)


@query(bottom={})
def _overriding(cls: ast.ClassDef) -> dict[str, list[ast.ClassDef]]:
    """For each name, the subclasses that declare it, or that inherit it from a further base."""
    family = {*lineage(cls), *subclasses(cls)}
    found = defaultdict(list)
    for child in subclasses(cls):
        owners = (child, *(base for base in lineage(child) if base not in family))
        for name in {name: None for owner in owners for name in inner_scope(owner).bindings}:
            found[name].append(child)
    return found


def possible_classes(instance: Instance, name: str) -> tuple[ast.ClassDef, ...]:
    """The classes that `instance` may have, as far as they can differ in the member `name`."""
    return instance.cls, *(() if instance.call else _overriding(instance.cls).get(name, ()))


def overriders(cls: ast.ClassDef, name: str) -> frozenset[ast.ClassDef]:
    """The subclasses that have another method in place of the method `name` of `cls`."""
    own = method(cls, name)
    candidates = with_subclasses(_overriding(cls).get(name, ())) if own else ()
    return frozenset(child for child in candidates if method(child, name) is not own)


def method_frames(
    instance: Instance, name: str, call: ast.Call | None = None, caller: Frame | None = None
) -> list[Frame]:
    found = dict.fromkeys(method(cls, name) for cls in possible_classes(instance, name))
    return [enter(function, call, caller, instance) for function in found if function]
