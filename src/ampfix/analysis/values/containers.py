"""What comes out of tuples, lists, dicts, named tuples and iterators."""

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from ampfix.analysis.graphs import reachable
from ampfix.analysis.library.python import ADDERS, MAPPINGS, ORDER_KEPT, SEQUENCES, TAKERS
from ampfix.analysis.queries import interprocedural, locally, query
from ampfix.analysis.syntax.nodes import (
    Callable,
    argument,
    inner_scope,
    is_store,
    last_name,
    literal,
    method_call_on,
    parent,
)
from ampfix.analysis.values import classes, origins
from ampfix.analysis.values.abstract import (
    APPLIED,
    JOINED,
    AllocationSite,
    Class,
    Field,
    Frame,
    Generator,
    Instance,
    Key,
    Kind,
    Merged,
    Part,
    Unknown,
    Value,
    Values,
    Wildcard,
    distinct,
    part_of,
)
from ampfix.analysis.values.local_flow import JOINING
from ampfix.analysis.values.providers import PROVIDERS

_DISPLAYS = ast.Tuple | ast.List | ast.Set | ast.ListComp | ast.SetComp | ast.GeneratorExp
_CONTAINERS = _DISPLAYS | ast.Dict | ast.DictComp
_IMMUTABLE = ast.Tuple | ast.GeneratorExp
_CONTAINER_APIS = {*SEQUENCES, *MAPPINGS, JOINED}
_PAIRING = ("builtins.enumerate", "builtins.zip", ".items")
_ARRAY_MAKERS = ("numpy.", "torch.", "tensorflow.", ".astype")


def key_of(index: ast.AST | None, frame: Frame | None) -> Key:
    if isinstance(index, ast.Slice):
        return Wildcard.SLICE
    is_name = isinstance(index, ast.Name)
    value = locally(index, origins.constant, frame) if is_name else literal(index)
    return value if isinstance(value, int | str) else Wildcard.ANY


def position_in(display: ast.Tuple | ast.List | ast.Set, element: ast.AST) -> Key:
    """The index of `element`: counted from the end if it follows a starred one."""
    index = next(index for index, other in enumerate(display.elts) if other is element)
    starred = [isinstance(other, ast.Starred) for other in display.elts]
    if not any(starred[:index]):
        return index
    return Wildcard.ANY if any(starred[index:]) else index - len(starred)


def may_match(stored: Key, wanted: Key) -> bool:
    if isinstance(stored, Field):
        if isinstance(wanted, Field):
            return stored.name == wanted.name
        return stored.position is not None and may_match(stored.position, wanted)
    if isinstance(wanted, Field):
        return False
    if wanted is Wildcard.EACH:
        return not isinstance(stored, str)
    if isinstance(stored, int) and isinstance(wanted, int) and (stored < 0) != (wanted < 0):
        return True
    return isinstance(stored, Wildcard) or isinstance(wanted, Wildcard) or stored == wanted


def is_mapping(value: Value) -> bool:
    if isinstance(value, Merged):
        return value.kind is Kind.MAPPING
    return isinstance(value, AllocationSite) and (
        isinstance(value.node, ast.Dict | ast.DictComp) or value.api in MAPPINGS
    )


def is_container(value: Value) -> bool:
    if isinstance(value, Merged):
        return value.kind in (Kind.SEQUENCE, Kind.MAPPING)
    if not isinstance(value, AllocationSite):
        return isinstance(value, Generator)
    return value.api in _CONTAINER_APIS if value.api else isinstance(value.node, _CONTAINERS)


def _sides(node: ast.BinOp | ast.AugAssign) -> tuple[ast.expr, ast.expr]:
    return (node.left, node.right) if isinstance(node, ast.BinOp) else (node.target, node.value)


def result_of(node: ast.BinOp | ast.AugAssign, frame: Frame | None) -> AllocationSite:
    is_joined = isinstance(node.op, JOINING) and _has_list_operand(node, frame)
    return AllocationSite(node, frame, JOINED if is_joined else "")


def _has_list_operand(node: ast.BinOp | ast.AugAssign, frame: Frame | None) -> bool:
    left, right = _sides(node)
    if any(map(is_container, locally(left, origins.merged_origin, frame))):
        return True
    if not (isinstance(right, _DISPLAYS) and isinstance(node.op, ast.Add)):
        return False
    sites = (v for v in locally(left, origins.origin, frame) if isinstance(v, AllocationSite))
    return not any(site.api.startswith(_ARRAY_MAKERS) for site in sites)


def record_fields(callee: Value) -> list[str]:
    """The fields of a named tuple type or a dataclass, in order."""
    if isinstance(callee, Class):
        owners = reversed(classes.lineage(callee.node))
        if origins.is_decorated(callee.node, "dataclass") or is_named_tuple(callee):
            declared = (s for owner in owners for s in owner.body if isinstance(s, ast.AnnAssign))
            return [last_name(statement.target) for statement in declared]
    elif isinstance(callee, AllocationSite) and callee.api == "collections.namedtuple":
        assert isinstance(callee.node, ast.Call)
        for spec in origins.origin(argument(callee.node, 1, "field_names"), callee.frame):
            match spec:
                case AllocationSite(node=ast.Constant(value=str() as listed)):
                    return listed.replace(",", " ").split()
                case AllocationSite(node=ast.List(elts=elements) | ast.Tuple(elts=elements)):
                    return [str(literal(element)) for element in elements]
    return []


def is_named_tuple(callee: Value) -> bool:
    return not isinstance(callee, Class) or "typing.NamedTuple" in classes.library_bases(
        callee.node
    )


@query()
def _record_item(call: ast.Call, frame: Frame | None, key: Key) -> Values:
    found: list[Value] = []
    for callee in origins.merged_origin(call.func, frame):
        for index, name in enumerate(record_fields(callee)):
            if not may_match(Field(name, index), key):
                continue
            if given := argument(call, index, name):
                found += origins.merged_origin(given, frame)
            elif len(call.args) == 1 and isinstance(call.args[0], ast.Starred):
                found += items(origins.merged_origin(call.args[0].value, frame), index)
    return distinct(found, call)


def items(wholes: Iterable[Value], key: Key) -> Iterator[Value]:
    return (value for whole in wholes for value in item(whole, key))


def item(whole: Value, key: Key, subscript: ast.Subscript | None = None) -> Values:
    """`whole[key]`; a `Part` where the insides of `whole` cannot be seen."""
    found: Values = ()
    match whole:
        case AllocationSite() if origins.is_none(whole):
            return ()
        case AllocationSite() | Generator() if not isinstance(key, Field) and is_container(whole):
            if key is Wildcard.SLICE:
                return (whole,)
            if isinstance(whole, Generator):
                return _yielded(whole.frame.function, whole.frame)
            return _contents(whole.node, whole, key)
        case Merged() if not isinstance(key, Field) and is_container(whole):
            return (whole,) if key is Wildcard.SLICE else _merged_items(whole.node, whole, key)
        case AllocationSite(node=ast.Call() as call):
            if whole.api == APPLIED:
                found = _record_item(call, whole.frame, key)
            elif isinstance(key, int):
                found = origins.injected(whole, key)
            if whole.api == ".values" and isinstance(call.func, ast.Attribute):
                found = _mapped(call.func.value, whole.frame)
        case Unknown(ast.arg() as parameter) if isinstance(key, str) and origins.is_keywords(whole):
            found = PROVIDERS.keyword_values(parameter, whole.frame, key)
        case Instance():
            found = _record_item(whole.call, whole.frame, key) if whole.call else ()
            if not found and not isinstance(key, Field):
                found = _protocol_items(whole.cls, whole, key is Wildcard.EACH)
        case Part(whole=AllocationSite(node=ast.Call() as call) as site) if (
            site.api in _PAIRING and not isinstance(key, Field)
        ):
            found = _paired(call, site, whole.key, key)
    return found or (part_of(whole, key, subscript),)


@query()
def _merged_items(node: ast.AST, containers: Merged, key: Key) -> Values:
    return distinct(items(origins.members(containers), key), node)


@query()
def _yielded(function: Callable, frame: Frame) -> Values:
    found: list[Value] = []
    for node in inner_scope(function).yields:
        values = origins.merged_origin(node.value, frame)
        found += values if isinstance(node, ast.Yield) else items(values, Wildcard.EACH)
    return distinct(found, function)


@query()
def _mapped(owner: ast.expr, frame: Frame | None) -> Values:
    return tuple(items(filter(is_mapping, origins.merged_origin(owner, frame)), Wildcard.ANY))


@query()
def _protocol_items(cls: ast.ClassDef, instance: Instance, iterated: bool) -> Values:
    """What an object's own `__iter__` or `__getitem__` hands out."""
    if iterators := classes.method_frames(instance, "__iter__") if iterated else []:
        results = (value for frame in iterators for value in origins.returned(frame))
        return distinct(items((v for v in results if isinstance(v, Generator)), Wildcard.EACH), cls)
    frames = classes.method_frames(instance, "__getitem__")
    return distinct((value for frame in frames for value in origins.returned(frame)), cls)


@query()
def _paired(call: ast.Call, site: AllocationSite, outer: Key, key: Key) -> Values:
    return distinct(_pair_items(call, site, outer, key), call)


def _pair_items(call: ast.Call, site: AllocationSite, outer: Key, key: Key) -> Iterator[Value]:
    """`site[outer][key]` for the iterators that yield tuples."""
    frame, first = site.frame, call.args[0] if call.args else None
    if site.api == "builtins.enumerate" and key == 1:
        yield from items(origins.merged_origin(first, frame), Wildcard.EACH)
    elif site.api == ".items" and key == 0 and isinstance(call.func, ast.Attribute):
        yield from items(
            filter(is_mapping, origins.merged_origin(call.func.value, frame)), Wildcard.EACH
        )
    elif site.api == ".items" and key == 1 and isinstance(call.func, ast.Attribute):
        yield from _mapped(call.func.value, frame)
    elif site.api == "builtins.zip" and isinstance(first, ast.Starred):
        column = outer if isinstance(outer, int) else Wildcard.ANY
        yield from items(origins.merged_origin(first, frame), column)
    elif site.api == "builtins.zip":
        for index, column_source in enumerate(call.args):
            if may_match(index, key):
                yield from items(origins.merged_origin(column_source, frame), Wildcard.EACH)


def taken(owner: Value, method: str, call: ast.Call, frame: Frame | None) -> Values:
    """The result of `.get()`, `.pop()` or `.copy()` on a container."""
    if method not in TAKERS and method != "copy":
        return ()
    is_keyed = is_mapping(owner) or origins.is_keywords(owner)
    if not is_keyed and not is_container(owner):
        return ()
    if method == "copy":
        return (owner,)
    key = key_of(argument(call, 0), frame) if is_keyed else Wildcard.ANY
    return (*item(owner, key), *origins.merged_origin(argument(call, 1), frame))


@query()
def _contents(node: ast.AST, site: AllocationSite, key: Key) -> Values:
    if key is Wildcard.EACH and is_mapping(site):
        keys = (origins.merged_origin(name, site.frame) for name in getattr(node, "keys", ()))
        return distinct((*(value for values in keys for value in values), Unknown(node)), node)
    found = list(_initial(site, key))
    if _is_mutable(site):
        for store in interprocedural(node, stores) or ():
            if may_match(store.key, key):
                values = store.values()
                found += items(values, Wildcard.EACH) if store.spread else values
    return distinct(found, node)


def _is_mutable(container: Value) -> bool:
    return not all(map(_is_tuple, reachable([container], _extended)))


def _extended(value: Value) -> Iterable[Value]:
    """The containers that `+=` was applied to."""
    match value:
        case AllocationSite(ast.AugAssign(target=target), frame):
            return (v for v in locally(target, origins.origin, frame) if not origins.is_none(v))
    return ()


def _is_tuple(value: Value) -> bool:
    """`+` with a tuple gives a tuple. `+=` takes a tuple for a list too, so its target decides."""
    if not isinstance(value, AllocationSite):
        return False
    nodes = _sides(value.node) if isinstance(value.node, ast.BinOp) else [value.node]
    is_shown = any(isinstance(node, _IMMUTABLE | ast.AugAssign) for node in nodes)
    return is_shown or value.api == "builtins.tuple"


def _initial(site: AllocationSite, key: Key) -> Iterator[Value]:
    node, frame = site.node, site.frame
    match node:
        case ast.Tuple() | ast.List() | ast.Set():
            plain = not any(isinstance(element, ast.Starred) for element in node.elts)
            exact = plain and isinstance(key, int) and -len(node.elts) <= key < len(node.elts)
            for element in [node.elts[key]] if exact and isinstance(key, int) else node.elts:
                yield from origins.merged_origin(element, frame)
        case ast.Dict():
            for name, value in zip(node.keys, node.values, strict=True):
                if name is None:
                    yield from items(origins.merged_origin(value, frame), key)
                elif may_match(key_of(name, frame), key):
                    yield from origins.merged_origin(value, frame)
        case ast.ListComp() | ast.SetComp() | ast.GeneratorExp():
            yield from origins.merged_origin(node.elt, frame)
        case ast.DictComp():
            yield from origins.merged_origin(node.value, frame)
        case ast.BinOp() | ast.AugAssign():
            for side in _sides(node)[: 2 if isinstance(node.op, ast.Add) else 1]:
                yield from items(origins.merged_origin(side, frame), Wildcard.ANY)
        case ast.Call() if site.api in MAPPINGS:
            for keyword in node.keywords:
                if keyword.arg and may_match(keyword.arg, key):
                    yield from origins.merged_origin(keyword.value, frame)
            for source in origins.merged_origin(argument(node, 0), frame):
                pairs = items(item(source, Wildcard.EACH), 1)
                yield from item(source, key) if is_mapping(source) else pairs
        case ast.Call():
            inner = key if site.api in ORDER_KEPT and isinstance(key, int) else Wildcard.EACH
            yield from items(origins.merged_origin(argument(node, 0), frame), inner)


@dataclass(frozen=True, slots=True)
class Store:
    """A value put into a container after it was made; with `spread`, each of its items."""

    key: Key
    node: ast.expr
    frame: Frame | None
    spread: bool = False

    def values(self) -> Values:
        if is_store(self.node):
            return origins.bound(self.node, self.frame)
        return origins.merged_origin(self.node, self.frame)


@query()
def stores(container: ast.AST) -> tuple[Store, ...]:
    found = []
    for use in PROVIDERS.uses(container):
        above = parent(use.node)
        if use.path:
            continue
        if isinstance(above, ast.Subscript) and isinstance(above.ctx, ast.Store):
            found.append(Store(key_of(above.slice, use.frame), above, use.frame))
        elif called := method_call_on(use.node):
            name, call = called
            spread = name in ("extend", "update")
            if (spread or name in ADDERS) and (value := argument(call, ADDERS.get(name, 0))):
                found.append(Store(Wildcard.ANY, value, use.frame, spread))
    return tuple(found)
