"""Calls in both directions: the functions that a call enters, and the calls of a function."""

import ast
from collections import defaultdict
from collections.abc import Iterator, Sequence

from ampfix.analysis.queries import interprocedural, locally, query
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import (
    Callable,
    Def,
    argument,
    call_of,
    class_of,
    function_of,
    last_name,
    module_of,
    parameters,
    parent,
    passed_to,
    position,
)
from ampfix.analysis.values import classes, containers, members, origins, references, summaries
from ampfix.analysis.values.abstract import (
    AUTOCAST,
    AllocationSite,
    Class,
    Frame,
    Function,
    Instance,
    Part,
    Unknown,
    Use,
    Value,
    Values,
    distinct,
    unknown,
)
from ampfix.analysis.values.frames import enter, frame_of_self_call
from ampfix.analysis.values.local_flow import calls_of_own_name
from ampfix.analysis.values.providers import PROVIDERS
from ampfix.analysis.values.signatures import (
    argument_for,
    default_of,
    explicit_parameters,
    is_called_by_name,
    parameter_for,
)

_FEW_CALLERS = 16


def library_calls(module: Module, *apis: str) -> list[tuple[ast.Call, str]]:
    """The calls in a file of these library functions, in order, each with the function's name."""
    named = references.library_references(module, *apis, called_only=True)
    found = [(call, name) for node, name in named if (call := call_of(node))]
    return sorted(found, key=lambda entry: position(entry[0]))


def method_calls(module: Module, *names: str) -> list[ast.Call]:
    """The calls `x.name(...)` in a file, in order, whatever `x` is."""
    nodes = (node for name in names for node in module.attributes.get(name, ()))
    return sorted((call for node in nodes if (call := call_of(node))), key=position)


def receiver(call: ast.Call) -> ast.expr | None:
    return call.func.value if isinstance(call.func, ast.Attribute) else None


def call_method_name(cls: ast.ClassDef) -> str:
    """The method that runs when an object of the class is called."""
    name = "call" if classes.is_keras(cls) else "forward"
    own = classes.method(cls, "__call__")
    return "__call__" if own and not classes.method(cls, name) else name


def frames_into(callee: Value, call: ast.Call | None, frame: Frame | None) -> list[Frame]:
    match callee:
        case Function():
            return [enter(callee.node, call, frame, callee.receiver, callee.closure)]
        case Class() if call:
            return classes.method_frames(
                Instance(callee.node, call, frame), "__init__", call, frame
            )
        case Instance():
            return classes.method_frames(callee, call_method_name(callee.cls), call, frame)
    return []


def targets(call: ast.Call, frame: Frame | None = None) -> list[Frame]:
    """The frames of the repository's own functions that `call` may enter."""
    callees = origins.merged_origin(call.func, frame)
    return [inner for callee in callees for inner in frames_into(callee, call, frame)]


def self_calls(frame: Frame) -> Iterator[tuple[ast.Call, Function]]:
    """The calls that a frame's function makes of itself."""
    for call in calls_of_own_name(frame.function):
        for callee in origins.callees_of(call, frame):
            if isinstance(callee, Function) and callee.node is frame.function:
                yield call, callee


def parameter_values(parameter: ast.arg, frame: Frame | None) -> Iterator[Value]:
    """What a parameter holds in `frame`, or in any call."""
    function = function_of(parameter)
    assert function
    cls = class_of(function)
    for call, callee in self_calls(frame) if frame and frame.is_recursive else ():
        inner = frame_of_self_call(call, frame, callee)
        yield from origins.bound(parameter, inner)
    if frame and frame.context:
        yield from summaries.parameter_values(parameter, frame)
    elif frame and frame.receiver and parameters(function)[:1] == [parameter]:
        yield frame.receiver
    elif cls and parameter is classes.self_of(function):
        yield Class(cls) if origins.is_decorated(function, "classmethod") else Instance(cls)
    elif parameters(function)[1:2] == [parameter] and classes.is_keras_call(function):
        yield AllocationSite(parameter, frame, AUTOCAST)
    elif parameter in (function.args.vararg, function.args.kwarg):
        has_call = parameter is function.args.kwarg and frame and frame.call
        yield Unknown(parameter, frame if has_call else None)
    elif frame and frame.call:
        yield from _passed(parameter, frame)
    else:
        frames = interprocedural(function, callers) or ()
        for outer in frames:
            yield from _passed(parameter, outer)
        if not frames or interprocedural(function, function_escapes):
            declared = origins.origin(parameter.annotation)
            instances = [Instance(value.node) for value in declared if isinstance(value, Class)]
            yield from instances or unknown(parameter)
            yield from origins.origin(default_of(parameter))


def _passed(parameter: ast.arg, frame: Frame) -> Iterator[Value]:
    assert frame.call
    if given := argument_for(frame, parameter):
        yield from origins.merged_origin(given, frame.caller)
        return
    positional = explicit_parameters(frame)
    for index, given in enumerate(frame.call.args):
        if isinstance(given, ast.Starred) and parameter in positional[index:]:
            packed = origins.merged_origin(given.value, frame.caller)
            yield from containers.items(packed, positional.index(parameter) - index)
            return
    yield from spread_values(frame.call, parameter.arg, frame.caller)
    if not is_called_by_name(frame):
        partials = interprocedural(parameter, _partials_passing) or {}
        for preset in partials.get(frame.call.func, ()):
            yield from origins.merged_origin(preset)
    default = default_of(parameter)
    yield from origins.origin(default) if default else [Unknown(parameter)]


@query(bottom={})
def _partials_passing(parameter: ast.arg) -> dict[ast.AST, list[ast.expr]]:
    """Where a `partial` with this keyword ends up, with the keyword's value. `origin` looks
    through such a call."""
    project, found = module_of(parameter).project, defaultdict(list)
    paths = set(project.mentioning("partial")).intersection(project.mentioning(parameter.arg))
    for module in project.modules(sorted(paths)):
        for call, _ in library_calls(module, "functools.partial"):
            if given := argument(call, None, parameter.arg):
                for use in PROVIDERS.uses(call):
                    found[use.node].append(given)
    return found


def spread(call: ast.Call, frame: Frame | None = None) -> list[Value]:
    """The `options` of a call's `**options`."""
    given = (keyword.value for keyword in call.keywords if keyword.arg is None)
    return [value for node in given for value in origins.origin(node, frame)]


def spread_values(call: ast.Call, name: str, frame: Frame | None = None) -> Values:
    """What those may hold under `name`."""
    return origins.expanded(containers.items(spread(call, frame), name))


@query()
def keyword_values(parameter: ast.arg, frame: Frame | None, name: str) -> Values:
    """What a `**` parameter holds under `name`, in `frame` or in any call. An unknown part stands
    for the calls that are out of sight or leave the keyword out, and for those of a function that
    has very many, as the builder behind a registry of models does."""
    function = function_of(parameter)
    assert function
    stores = interprocedural(parameter, containers.stores) or ()
    found = [value for store in stores if store.key == name for value in store.values()]
    frames = [frame] if frame else interprocedural(function, callers) or ()
    frames = frames if len(frames) <= _FEW_CALLERS else ()
    is_open = not frames or (not frame and interprocedural(function, function_escapes))
    for caller in frames:
        assert caller.call
        given = None if parameter_for(caller, name) else argument(caller.call, None, name)
        found += origins.merged_origin(given, caller.caller)
        if not given and not parameter_for(caller, name):
            found += spread_values(caller.call, name, caller.caller)
        is_open = is_open or not given
    return distinct([*found, *([Part(Unknown(parameter), name)] if is_open else ())], parameter)


@query()
def function_uses(function: Callable) -> tuple[Use, ...]:
    """Where a function ends up: called, or handed to a library."""
    cls = class_of(function) if isinstance(function, Def) else None
    if cls is None or not isinstance(function, Def):
        return tuple(use for use in PROVIDERS.uses(function) if not use.path)
    starts = list(map(Use, members.super_accesses(cls, function.name)))
    starts += () if function.name == "__init__" else members.accesses(cls, function.name)
    found = [use for use in PROVIDERS.follow(starts) if not use.path]
    if function.name == "__init__":
        owners = [
            c for c in (cls, *classes.subclasses(cls)) if classes.method(c, "__init__") is function
        ]
        constructions = (use for owner in owners for use in members.constructions(owner))
        found += (
            Use(u.node.func, (), u.frame) for u in constructions if isinstance(u.node, ast.Call)
        )
    elif function.name == call_method_name(cls):
        found += (use for use in members.object_uses(cls, function.name) if call_of(use.node))
    return tuple(found)


def uses_on(function: Callable, cls: ast.ClassDef) -> Sequence[Use]:
    """Those uses of a method in which its receiver may be an object of `cls`.

    A result that returns to these alone does not reach the other subclasses of a base class.
    """
    found = function_uses(function)
    if cls is not class_of(function) and len(found) > 1:
        by_class = _uses_by_receiver(function)
        owners = (None, *members.relatives(cls))
        found = tuple(dict.fromkeys(use for owner in owners for use in by_class.get(owner, ())))
    return [members.with_receiver(use, cls) for use in found]


@query(bottom={})
def _uses_by_receiver(function: Callable) -> dict[ast.ClassDef | None, list[Use]]:
    """Under None, those whose receiver may be of any class."""
    found = defaultdict(list)
    for use in function_uses(function):
        node = use.node
        if isinstance(node, ast.Attribute) and node.attr == getattr(function, "name", None):
            node = node.value
        owners: list[ast.ClassDef | None]
        if isinstance(node, ast.Call) and last_name(node.func) == "super":
            owners = [class_of(function_of(node))]
        else:
            values = locally(node, origins.merged_origin, use.frame)
            owners = [value.cls if isinstance(value, Instance) else None for value in values]
        for owner in owners or [None]:
            found[owner].append(use)
    return found


@query()
def callers(function: Callable) -> tuple[Frame, ...]:
    """One frame for each call of a function that the repository shows."""
    cls = class_of(function)
    frames: dict[ast.Call, Frame] = {}
    for use in function_uses(function):
        if call := call_of(use.node):
            bound = cls and classes.self_of(function) and not _through_class(call, function)
            caller = None if call in frames else use.frame
            frames[call] = enter(function, call, caller, Instance(cls) if cls and bound else None)
    return tuple(frames.values())


def _through_class(call: ast.Call, function: Callable) -> bool:
    """Whether a method is called as `Class.method(self, ...)`."""
    if origins.is_decorated(function, "classmethod") or not isinstance(function, Def):
        return False
    named = isinstance(call.func, ast.Attribute) and call.func.attr == function.name
    return named and any(isinstance(value, Class) for value in origins.origin(receiver(call)))


@query(bottom=False)
def function_escapes(function: Callable) -> bool:
    """Whether code that cannot be seen may call a function."""
    return any(passed_to(use.node) for use in function_uses(function))


def callee_kinds(call: ast.Call, frame: Frame | None) -> list[str]:
    """The library classes whose objects `call` may be calling, such as `torch.nn.Linear`."""
    return [
        value.api for value in origins.callees_of(call, frame) if isinstance(value, AllocationSite)
    ]


def statement_call(node: ast.AST) -> bool:
    """Whether a call's result is thrown away."""
    return isinstance(parent(node), ast.Expr)
