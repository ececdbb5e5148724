"""Where the objects of a class are made, and where their attributes are written and read."""

import ast
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

from ampfix.analysis.queries import interprocedural, query, until_cut_off
from ampfix.analysis.syntax.control_flow import always_precedes, loops_round, precedes
from ampfix.analysis.syntax.definitions import definitions, reads
from ampfix.analysis.syntax.module import per_file
from ampfix.analysis.syntax.nodes import (
    block_of,
    call_of,
    class_of,
    contains,
    function_of,
    is_store,
    literal,
    module_of,
    parent,
    statement_of,
)
from ampfix.analysis.values import classes, containers, origins, references
from ampfix.analysis.values.abstract import (
    Class,
    Field,
    Frame,
    Function,
    Instance,
    Library,
    Part,
    Use,
    Value,
    Values,
    distinct,
    unknown,
)
from ampfix.analysis.values.frames import enter, frame_of
from ampfix.analysis.values.providers import PROVIDERS

T = TypeVar("T")
_Index = Callable[[ast.ClassDef], Mapping[Any, list[T]]]


def _bind(binding: ast.AST, owner: Instance | Class) -> Iterator[Value]:
    for value in origins.bound(binding, None):
        if not isinstance(value, Function) or not classes.self_of(value.node):
            yield value
        elif origins.is_decorated(value.node, "classmethod"):
            yield Function(value.node, Class(owner.cls) if isinstance(owner, Instance) else owner)
        elif isinstance(owner, Class):
            yield value
        elif classes.is_property(value.node):
            yield from origins.returned(enter(value.node, receiver=owner))
        else:
            yield Function(value.node, owner)


def attribute(owner: Instance | Class, name: str) -> Values:
    return _attribute(owner.cls if isinstance(owner, Instance) else owner.node, owner, name)


@query()
def _attribute(cls: ast.ClassDef, owner: Instance | Class, name: str) -> Values:
    stores = (store for base in classes.lineage(cls) for store in _class_stores(base).get(name, ()))
    found = [value for store in stores for value in origins.bound(store, None)]
    if isinstance(owner, Class):
        found += (v for b in classes.declared(classes.lineage(cls), name) for v in _bind(b, owner))
        return distinct(found, cls)
    for possible in classes.possible_classes(owner, name):
        declared = classes.declared(classes.lineage(possible), name)
        found += (value for binding in declared for value in _bind(binding, owner))
    for store in _in_family(cls, _own_stores, name, None if owner.call else frozenset()):
        function = function_of(store)
        assert function
        is_first = owner.call and function is classes.method(cls, "__init__")
        frame = enter(function, *((owner.call, owner.frame) if is_first else (None, None)), owner)
        is_call = isinstance(parent(store), ast.Call)
        found += origins.merged_origin(store, frame) if is_call else origins.bound(store, frame)
    if owner.call:
        given = containers.item(owner, Field(name))
        found += (value for value in given if value != Part(owner, Field(name)))
    if (
        all(map(origins.is_none, found))
        and (found or not classes.library_bases(cls))
        and _outside(cls, name, ast.Store)
    ):
        all_accesses = interprocedural(cls, accesses, name) or ()
        outside = [use for use in all_accesses if is_store(use.node)]
        found += (value for use in outside for value in origins.bound(use.node, use.frame))
    return distinct(found, cls)


def _outside(cls: ast.ClassDef, name: str, context: type[ast.expr_context]) -> bool:
    """Whether any `x.name` stands in such a context, for some `x` other than `self`."""
    project = module_of(cls).project
    first = next(project.modules(project.mentioning(name)), None)
    return first is not None and _outside_accesses(first.tree, name, context)


@query(bottom=False)
def _outside_accesses(first: ast.Module, name: str, context: type[ast.expr_context]) -> bool:
    """Memoised under the first file that mentions `name`, so that all classes share the answer."""
    project = module_of(first).project
    return any(
        isinstance(node.ctx, context) and getattr(node.value, "id", "") != "self"
        for module in project.modules(project.mentioning(name))
        for node in module.attributes.get(name, ())
    )


def _in_family(
    cls: ast.ClassDef, index: _Index[T], name: str, without: frozenset[ast.ClassDef] | None
) -> list[T]:
    """What `index` has under `name` for a class, its bases and, unless `without` is None, the rest
    of its subclasses and their bases."""
    found = [item for owner in classes.lineage(cls) for item in index(owner).get(name, ())]
    return found if without is None else found + _below(cls, index, without).get(name, [])


@query(bottom={})
def _below(
    cls: ast.ClassDef, index: _Index[T], without: frozenset[ast.ClassDef]
) -> dict[object, list[T]]:
    found: dict[object, list[T]] = defaultdict(list)
    for owner in _with_bases(_family(cls, without))[len(classes.lineage(cls)) :]:
        for name, items in index(owner).items():
            found[name] += items
    return found


@per_file
def _own_stores(cls: ast.ClassDef) -> dict[object, list[ast.expr]]:
    """By name, the targets `self.name` in a class's methods, and the values registered as it."""
    found: dict[object, list[ast.expr]] = defaultdict(list)
    for name, nodes in _own_attributes(cls).items():
        found[name] += (node for node in nodes if is_store(node) and not is_replaced(node))
        for call in map(call_of, nodes) if name in REGISTERS else ():
            if call and len(call.args) > 1:
                found[literal(call.args[0])].append(call.args[1])
    return found


@per_file
def _class_stores(cls: ast.ClassDef) -> dict[str, list[ast.Attribute]]:
    """The targets `cls.name` in a class's class methods, and `Class.name` in its file."""
    methods = (f for f in classes.methods(cls) if origins.is_decorated(f, "classmethod"))
    found = defaultdict(list)
    for binding in (cls, *filter(None, map(classes.self_of, methods))):
        for target in map(parent, reads(binding)):
            if isinstance(target, ast.Attribute) and is_store(target):
                found[target.attr].append(target)
    return found


REGISTERS = ("register_buffer", "register_parameter", "add_module")


@per_file
def _selves(cls: ast.ClassDef) -> list[ast.Name]:
    own = (
        classes.self_of(f)
        for f in classes.methods(cls)
        if not origins.is_decorated(f, "classmethod")
    )
    return [read for parameter in own if parameter for read in reads(parameter)]


def same_place(node: ast.Attribute, context: type[ast.expr_context]) -> list[ast.Attribute]:
    """Every load, or every store, in the function of `a.b` that is spelled like it."""
    cache, key = module_of(node).cache, ("places", node.attr)
    if key not in cache:
        cache[key] = defaultdict(list)
        for other in module_of(node).attributes[node.attr]:
            if isinstance(other.value, ast.Name):
                cache[key][function_of(other), other.value.id, type(other.ctx)].append(other)
    owner = node.value.id if isinstance(node.value, ast.Name) else ""
    found: list[ast.Attribute] = cache[key].get((function_of(node), owner, context), [])
    return found


@per_file
def is_replaced(store: ast.Attribute) -> bool:
    """Whether the next statement of the same block overwrites the attribute, as with a cast."""
    statement = statement_of(store)
    block = block_of(statement)
    following = block[block.index(statement) + 1 :][:1]
    return any(statement_of(other) in following for other in same_place(store, ast.Store))


@per_file
def last_store(read: ast.Attribute) -> ast.Attribute | None:
    """The one store in the same function that is sure to have run just before `read`."""
    if not (stores := same_place(read, ast.Store)):
        return None
    statement = statement_of(read)
    store = next((s for s in reversed(stores) if precedes(statement_of(s), statement)), None)
    if store is None or not always_precedes(store, read):
        return None
    loops = [loop for loop in loops_round(read) if not contains(loop, store)]
    if any(contains(loop, other) for loop in loops for other in stores):
        return None
    # An empty holder is there to be filled, and perhaps replaced, by other methods.
    return None if literal(getattr(parent(store), "value", None)) is None else store


def inherited(node: ast.Attribute, frame: Frame | None) -> Values:
    """`super().name`."""
    function = function_of(node)
    cls, this = class_of(function), classes.self_of(function) if function else None
    if cls is None or this is None:
        return unknown(node)
    owners = origins.bound(this, frame_of(function, frame))
    owner = next((value for value in owners if isinstance(value, Instance)), Instance(cls))
    found = tuple(
        v for b in classes.declared(classes.lineage(cls)[1:], node.attr) for v in _bind(b, owner)
    )
    bases = sorted(classes.library_bases(cls))
    return found or tuple(Library(f"{base}.{node.attr}", base) for base in bases) or unknown(node)


@query()
def constructions(cls: ast.ClassDef) -> tuple[Use, ...]:
    """The calls that make an object of exactly this class."""
    starts = [use for use in PROVIDERS.uses(cls) if not use.path]
    for function in classes.methods(cls):
        if origins.is_decorated(function, "classmethod") and (this := classes.self_of(function)):
            starts += (Use(read) for read in reads(this))
    return tuple(Use(call, (), use.frame) for use in starts if (call := call_of(use.node)))


@query()
def _instance_uses(cls: ast.ClassDef) -> tuple[Use, ...]:
    starts: list[ast.AST] = [use.node for use in constructions(cls)]
    starts += (a for r in references.readers(cls) if isinstance(a := parent(r), ast.arg))
    return tuple(
        use
        for start in until_cut_off(cls, dict.fromkeys(starts))
        for use in PROVIDERS.uses(start)
        if not use.path
    )


@query()
def _self_uses(cls: ast.ClassDef) -> tuple[Use, ...]:
    """Where `self` ends up when it is called or handed on."""
    whole = (read for read in _selves(cls) if not isinstance(parent(read), ast.Attribute))
    return tuple(use for use in PROVIDERS.follow(map(Use, whole)) if not use.path)


def _family(cls: ast.ClassDef, without: frozenset[ast.ClassDef]) -> list[ast.ClassDef]:
    return [cls, *(child for child in classes.subclasses(cls) if child not in without)]


def _with_bases(family: list[ast.ClassDef]) -> list[ast.ClassDef]:
    return list(dict.fromkeys(owner for member in family for owner in classes.lineage(member)))


def object_uses(cls: ast.ClassDef, member: str = "") -> tuple[Use, ...]:
    """Where the objects of a class end up, `self.name` aside. Subclasses count unless they
    override `member`."""
    return _object_uses(cls, classes.overriders(cls, member))


@query()
def _object_uses(cls: ast.ClassDef, without: frozenset[ast.ClassDef]) -> tuple[Use, ...]:
    family = _family(cls, without)
    found = [use for one in until_cut_off(cls, family) for use in _instance_uses(one)]
    found += (use for one in until_cut_off(cls, _with_bases(family)) for use in _self_uses(one))
    return tuple(dict.fromkeys(found))


@query()
def relatives(cls: ast.ClassDef) -> list[ast.ClassDef]:
    """The classes whose methods an object of `cls`, or of a subclass, may run."""
    return _with_bases([cls, *classes.subclasses(cls)])


def with_receiver(use: Use, cls: ast.ClassDef) -> Use:
    """A use of `self` or `self.name` in a method that `cls` inherits, as its objects run it."""
    function = function_of(use.node)
    owner = class_of(function)
    if use.frame or not function or owner is cls or owner not in classes.lineage(cls):
        return use
    read = use.node.value if isinstance(use.node, ast.Attribute) else use.node
    if not isinstance(read, ast.Name) or definitions(read) != [classes.self_of(function)]:
        return use
    if origins.is_decorated(function, "classmethod"):
        return use
    return use._replace(frame=enter(function, receiver=Instance(cls)))


@query()
def reads_on(cls: ast.ClassDef, name: str) -> tuple[Use, ...]:
    """`accesses`, as the objects of `cls` run them."""
    return tuple(with_receiver(access, cls) for access in accesses(cls, name))


def self_accesses(cls: ast.ClassDef, name: str) -> list[Use]:
    """Every `self.name` in which `self` may be an object of the class."""
    return list(map(Use, _in_family(cls, _own_attributes, name, classes.overriders(cls, name))))


@query()
def accesses(cls: ast.ClassDef, name: str) -> tuple[Use, ...]:
    """Every `x.name` in which `x` may be an object of the class."""
    found = self_accesses(cls, name)
    if _outside(cls, name, ast.expr_context):
        found += _other_accesses(cls, classes.overriders(cls, name)).get(name, ())
    return tuple(dict.fromkeys(found))


@query(bottom={})
def _other_accesses(cls: ast.ClassDef, without: frozenset[ast.ClassDef]) -> dict[str, list[Use]]:
    found = defaultdict(list)
    for use in _object_uses(cls, without):
        if isinstance(above := parent(use.node), ast.Attribute):
            found[above.attr].append(use.at(above))
    return found


@per_file
def _own_attributes(cls: ast.ClassDef) -> dict[str, list[ast.Attribute]]:
    """Every `self.name` in a class's own methods."""
    found = defaultdict(list)
    for read in _selves(cls):
        if isinstance(above := parent(read), ast.Attribute):
            found[above.attr].append(above)
    return found


@per_file
def _super_attributes(tree: ast.Module) -> dict[object, list[ast.Attribute]]:
    """Every `super().name` of a file, by class."""
    found: dict[object, list[ast.Attribute]] = defaultdict(list)
    for call in filter(None, map(call_of, module_of(tree).names.get("super", ()))):
        if isinstance(above := parent(call), ast.Attribute):
            found[class_of(function_of(call))].append(above)
    return found


@query(bottom={})
def _class_accesses(cls: ast.ClassDef) -> dict[str, list[tuple[ast.AST, ast.ClassDef | None]]]:
    """By name, each `super().name` with the subclass that it is in, and each `Class.name`."""
    found: dict[str, list[tuple[ast.AST, ast.ClassDef | None]]] = defaultdict(list)
    for child in classes.subclasses(cls):
        for node in _super_attributes(module_of(child).tree).get(child, ()):
            found[node.attr].append((node, child))
    for above in map(parent, references.readers(cls)):
        if isinstance(above, ast.Attribute):
            found[above.attr].append((above, None))
    return found


def super_accesses(cls: ast.ClassDef, name: str) -> list[ast.AST]:
    """Every `super().name` and `Class.name` that means this class's own member."""
    own = classes.method(cls, name)
    return [
        node
        for node, child in _class_accesses(cls).get(name, ())
        if child is None or own in classes.declared(classes.lineage(child)[1:], name)
    ]
