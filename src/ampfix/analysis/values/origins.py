"""`origin`: the allocation sites of an expression's value, across functions and files."""

import ast
from collections.abc import Iterable, Iterator

from ampfix.analysis.library.python import INJECTED
from ampfix.analysis.library.torch import MODEL_BUILDERS, PRETRAINED
from ampfix.analysis.queries import locally, query
from ampfix.analysis.syntax.nodes import (
    Def,
    function_of,
    inner_scope,
    last_name,
    literal,
)
from ampfix.analysis.values import injection, names
from ampfix.analysis.values.abstract import (
    AllocationSite,
    Frame,
    Generator,
    Instance,
    Kind,
    Library,
    Merged,
    Part,
    Unknown,
    Value,
    Values,
    distinct,
    part_of,
    whole_of,
)
from ampfix.analysis.values.flags import is_switched_off
from ampfix.analysis.values.frames import frame_of
from ampfix.analysis.values.local_flow import source
from ampfix.analysis.values.providers import PROVIDERS


def origin(node: ast.AST | None, frame: Frame | None = None) -> Values:
    """Every value that `node` may have when it runs in `frame` (by default, in any call)."""
    values = merged_origin(node, frame)
    for value in values:
        if type(whole_of(value)) is Merged:
            return expanded(values)
    return values


def merged_origin(node: ast.AST | None, frame: Frame | None = None) -> Values:
    """The same, with several values of one kind as one `Merged`. So have `bound`, `returned`, and
    the items of containers."""
    if node is None:
        return ()
    node, values, api, needs_frame, is_binding, owner = source(node)
    if values:
        return values
    if not needs_frame:
        frame = None
    elif owner and frame and frame.function is not owner:
        frame = frame_of(owner, frame)
    if api is not None:
        return (AllocationSite(node, frame, api),)
    return PROVIDERS.bound(node, frame) if is_binding else PROVIDERS.evaluate(node, frame)


def callees_of(call: ast.Call, frame: Frame | None = None) -> Values:
    """What a call may call. The tensors whose method it may be stay merged."""
    values = merged_origin(call.func, frame)
    return expanded(values, parts=False) if Merged in map(type, values) else values


def members(merged: Merged) -> Values:
    """The values that `merged` stands for, some of which may be merged in turn."""
    return PROVIDERS.members(merged.node, merged)


def expanded(values: Iterable[Value], *, parts: bool = True) -> Values:
    """`values` with no `Merged` among them or, with `parts`, among what they are parts of."""
    found: list[Value] = []
    for value in values:
        whole = whole_of(value) if parts else value
        found += _expanded(whole.node, value) if isinstance(whole, Merged) else (value,)
    return tuple(dict.fromkeys(found))


@query()
def _expanded(node: ast.AST, value: Value) -> Values:
    if isinstance(value, Part):
        return distinct((part_of(w, *value[1:]) for w in expanded([value.whole])), node)
    if not isinstance(value, Merged) or value.is_symbolic:
        return (value,)
    return distinct((found for member in members(value) for found in expanded([member])), node)


def bound(binding: ast.AST, frame: Frame | None) -> Values:
    """The values that a definition, an import, a parameter or an assignment's target is given."""
    return PROVIDERS.bound(binding, frame)


def returned(frame: Frame) -> Iterator[Value]:
    scope = inner_scope(frame.function)
    if scope.yields:
        yield Generator(frame)
    for value in [] if scope.yields else scope.returns:
        if not is_switched_off(value, frame):
            yield from merged_origin(value, frame)


def results_in(frame: Frame) -> Values:
    return distinct(returned(frame), frame.function)


def library_names(node: ast.AST | None, frame: Frame | None = None) -> list[str]:
    """The library objects that `node` may name. Without `frame`, a parameter names none."""
    if node is None:
        return []
    values = source(node).values or locally(node, merged_origin, frame)
    if isinstance(node, ast.Attribute) and injection.may_be_injected(node, values):
        values = merged_origin(node, frame)
    return [value.name for value in values if isinstance(value, Library)]


def api(call: ast.AST, frame: Frame | None = None) -> str:
    """The canonical name of the library function that `call` calls, or nothing."""
    if not isinstance(call, ast.Call):
        return ""
    if name := source(call).api:
        return name
    found = library_names(call.func, frame)
    return found[0] if found else ""


def constants(node: ast.AST | None, frame: Frame | None = None) -> list[object]:
    """The constants that `node` may be, with `...` for each value that is not one."""
    return [
        literal(value.node) if isinstance(value, AllocationSite) else ...
        for value in merged_origin(node, frame)
    ]


def constant(node: ast.AST | None, frame: Frame | None = None) -> object:
    """The one constant that `node` is, or `...`."""
    found = constants(node, frame)
    return found[0] if found and all(other == found[0] for other in found) else ...


def is_none(value: Value) -> bool:
    node = value[0] if type(value) is AllocationSite else None
    return isinstance(node, ast.Constant) and node.value is None


def is_object(value: Value) -> bool:
    """Whether `value` is a network or other object, which `.to()` and `.eval()` hand back."""
    if isinstance(value, AllocationSite):
        name = value.api.removeprefix("torch.nn.")
        layer = name[:1].isupper() and name != "Parameter"
        return layer or value.api.startswith(MODEL_BUILDERS) or value.api.endswith(PRETRAINED)
    return isinstance(value, Instance)


def injected(site: AllocationSite, index: int) -> Values:
    """The module at `index` of what a helper that hands out Keras' modules returns."""
    modules = INJECTED.get(site.api, ())
    return (names.library(modules[index]),) if 0 <= index < len(modules) else ()


def is_decorated(function: ast.AST, *decorators: str) -> bool:
    applied = function.decorator_list if isinstance(function, Def | ast.ClassDef) else []
    return bool(applied) and any(
        last_name(node.func if isinstance(node, ast.Call) else node) in decorators
        for node in applied
    )


def is_opaque(value: Value) -> bool:
    """Whether nothing is known of `value`, or of the whole that it is a part of."""
    whole = whole_of(value)
    return whole.kind is Kind.OPAQUE if isinstance(whole, Merged) else isinstance(whole, Unknown)


def is_keywords(value: Value) -> bool:
    """Whether `value` is a function's `**` parameter."""
    if not isinstance(value, Unknown) or not isinstance(value.node, ast.arg):
        return False
    function = function_of(value.node)
    return function is not None and value.node is function.args.kwarg
