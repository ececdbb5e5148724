"""Where torch's autocast is switched on or off, and which code runs under it."""

import ast
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from ampfix.analysis import calls
from ampfix.analysis.dtypes import named_dtypes
from ampfix.analysis.flow import Flow, Use, uses
from ampfix.analysis.memo import query
from ampfix.analysis.module import Module
from ampfix.analysis.nodes import (
    Callable,
    Def,
    argument,
    call_of,
    class_of,
    enclosing,
    function_of,
    inner_scope,
    last_name,
    literal,
    module_of,
    parent,
    passed_to,
    position,
)
from ampfix.analysis.origins import (
    api,
    constant,
    constants,
    is_decorated,
    is_opaque,
    library_names,
    origin,
)
from ampfix.analysis.programs import Programs
from ampfix.analysis.project import Project
from ampfix.analysis.reach import own_calls
from ampfix.analysis.reaching import definitions
from ampfix.analysis.references import library_references
from ampfix.analysis.tables import autocast as table
from ampfix.analysis.torch.operations import is_module
from ampfix.analysis.values import APPLIED, Frame, Generator, Instance, Made, Value, frame_of

_BOTH = frozenset({"float16", "bfloat16"})
_OPTION_WORDS = ("precision", "mixed_precision", "fp16", "bf16")
_TRAINERS = re.compile(rb"(Trainer|Fabric|Accelerator|TrainingArguments|[A-Z]{3}Config)\(")
_SWITCH = re.compile(rb"autocast\b(?!\([^()\n]*enabled=False)")


@dataclass(frozen=True, slots=True)
class Region:
    """A `with` block, a decorated function, or a trainer's precision option."""

    node: ast.AST
    call: ast.Call
    """The call that makes the context manager, or that is given the option."""
    api: str
    """Its name, if it is one of torch's own."""
    enabled: bool
    """False only if it is certainly off."""
    device: str = ""
    """`cpu` or `cuda`, if that is known."""
    dtypes: frozenset[str] = _BOTH

    @property
    def path(self) -> str:
        return module_of(self.node).path

    @property
    def is_option(self) -> bool:
        return self.node is self.call

    @property
    def evidence(self) -> tuple[ast.AST, str]:
        return self.node, f"autocast is switched {'on' if self.enabled else 'off'} here"


def _configured(call: ast.Call, name: str, frame: Frame | None, *bound: ast.Call) -> Region:
    """`bound` are the `partial` calls that supply further arguments."""
    positional = [*(arg for partial in bound for arg in partial.args[1:]), *call.args]
    keywords = [keyword for source in (call, *bound) for keyword in source.keywords]
    whole = ast.Call(call.func, positional, keywords)
    device = table.OF_ONE_DEVICE.get(name) or constant(argument(whole, 0, "device_type"), frame)
    flags = constants(argument(whole, 0 if name in table.OF_ONE_DEVICE else 2, "enabled"), frame)
    named = frozenset(named_dtypes(argument(whole, 1, "dtype"), frame))
    if not named and not any(keyword.arg is None for keyword in keywords):
        named = frozenset({"bfloat16" if device == "cpu" else "float16"})
    enabled = (not flags or any(flags)) and named != {"float32"}
    dtypes = named & _BOTH if named and "" not in named else _BOTH
    return Region(call, call, name, enabled, device if isinstance(device, str) else "", dtypes)


def _switches(value: Value) -> Iterator[Region]:
    if isinstance(value, Generator):
        for pause in inner_scope(value.frame.function).yields:
            if found := _lexical(pause, value.frame):
                yield found
    if not isinstance(value, Made) or not isinstance(call := value.node, ast.Call):
        return
    if value.api in table.CONTEXTS:
        yield _configured(call, value.api, value.frame, *_partials(call.func))
    elif value.api == ".autocast":
        yield Region(call, call, "", True)
    elif value.api == APPLIED:
        for made in origin(call.func, value.frame):
            if isinstance(made, Made) and made.api == "functools.partial":
                assert isinstance(made.node, ast.Call)
                for name in library_names(argument(made.node, 0), made.frame):
                    if name in table.CONTEXTS:
                        yield _configured(call, name, value.frame, made.node)


def _partials(callee: ast.expr) -> list[ast.Call]:
    """The `partial(autocast, ...)` behind a name, which `origin` looks through."""
    if last_name(callee) == "autocast":
        return []
    for reference, _ in library_references(module_of(callee), *table.CONTEXTS):
        passed = passed_to(reference)
        if passed and any(use.node is callee for use in uses(passed[0])):
            return [passed[0]]
    return []


@query(cycle=None)
def _opened_by(node: ast.AST, frame: Frame | None) -> Region | None:
    assert isinstance(node, ast.With | ast.AsyncWith | Def)
    is_def = isinstance(node, Def)
    given = node.decorator_list if isinstance(node, Def) else [i.context_expr for i in node.items]
    for manager in filter(_may_switch, reversed(given)):
        values = origin(manager, None if is_def else frame)
        found = [region for value in values for region in _switches(value)]
        if found := [region for region in found if region.enabled] or found:
            devices = {region.device for region in found}
            dtypes = frozenset(dtype for region in found for dtype in region.dtypes)
            device = devices.pop() if len(devices) == 1 else ""
            return replace(found[0], node=node, device=device, dtypes=dtypes)
    return None


def _lexical(node: ast.AST, frame: Frame | None) -> Region | None:
    inner = node
    for above in enclosing(node):
        is_block = isinstance(above, ast.With | ast.AsyncWith) and isinstance(inner, ast.stmt)
        if is_block and (found := _opened_by(above, frame)):
            return found
        inner = above
    function = function_of(node)
    return _opened_by(function, None) if isinstance(function, Def) else None


def regions(module: Module) -> list[Region]:
    """The blocks and decorated functions of a file that switch autocast on or off."""
    decorated = (f for f in module.all(ast.FunctionDef) if f.decorator_list)
    nodes = sorted([*module.all(ast.With), *decorated], key=position)
    return [region for node in nodes if (region := _opened_by(node, None))]


def _options(module: Module) -> Iterator[Region]:
    for keyword in module.all(ast.keyword):
        if keyword.arg not in _OPTION_WORDS or not isinstance(call := parent(keyword), ast.Call):
            continue
        name, values = api(call), constants(keyword.value)
        if keyword.arg in table.MIXED_OPTIONS:
            chosen = table.TRAINING_ARGUMENTS.fullmatch(name) and any(values)
            dtypes = {table.MIXED_OPTIONS[keyword.arg]} if chosen else set()
        elif table.LIGHTNING.fullmatch(name) or name == "accelerate.Accelerator":
            dtypes = {table.MIXED_OPTIONS.get(str(value), "") for value in values} - {""}
            dtypes |= _BOTH if ... in values else set()
        else:
            continue
        if dtypes:
            yield Region(call, call, "", True, "", frozenset(dtypes))


def _switching_modules(project: Project) -> list[Module]:
    return list(project.modules(project.matching(_SWITCH, project.holding(["autocast"]))))


def _handed_on(project: Project) -> set[ast.AST]:
    """The context managers and decorators that an autocast made elsewhere may reach."""
    walk = Flow()
    for module in project.once(_switching_modules):
        for reference, _ in library_references(module, *table.CONTEXTS):
            walk.push(Use(reference))
        for call in calls.method_calls(module, "autocast"):
            walk.push(Use(call))
    found: set[ast.AST] = set()
    for use in walk:
        above, function = parent(use.node), function_of(use.node)
        passed = passed_to(use.node)
        if call := call_of(use.node):
            walk.push(use.at(call))
        elif passed and api(passed[0]) == "functools.partial":
            walk.push(use.at(passed[0]))
        elif isinstance(above, ast.withitem | Def):
            found.add(use.node)
            if function and is_decorated(function, "contextmanager"):
                for frame in calls.callers(function):
                    walk.push(Use(frame.call or function))
    return found


def _may_switch(manager: ast.expr) -> bool:
    """A cheap test, which spares asking what every other context manager is."""
    project = module_of(manager).project
    name = last_name(manager.func if isinstance(manager, ast.Call) else manager)
    return name in project.spellings("autocast") or manager in project.once(_handed_on)


def enabled_regions(project: Project) -> list[Region]:
    """Everything that may switch autocast on. Call it through `project.once`."""
    modules = {*project.once(_switching_modules), *map(module_of, project.once(_handed_on))}
    in_order = sorted(modules, key=lambda module: module.path)
    found = [region for module in in_order for region in regions(module) if region.enabled]
    optioned = sorted({path for word in _OPTION_WORDS for path in project.mentioning(word)})
    trainers = project.modules(project.matching(_TRAINERS, optioned))
    return found + [region for module in trainers for region in _options(module)]


def region_files(project: Project) -> list[str]:
    return sorted({region.path for region in project.once(enabled_regions)})


class _Sight:
    """Finds one of some regions that is in the same program as a piece of code."""

    def __init__(self, project: Project, found: Iterable[Region]) -> None:
        self.regions = {region.node: region for region in found}
        self.programs = Programs.holding(project, self.regions)

    def at(self, node: ast.AST) -> Region | None:
        own = (r for at, r in self.regions.items() if module_of(at) is module_of(node))
        evidence = self.programs.at(node)
        return next(own, None) or (self.regions[evidence] if evidence else None)


def _all(project: Project) -> _Sight:
    return _Sight(project, project.once(enabled_regions))


def _open(project: Project) -> _Sight:
    """The regions that run a model whose class cannot be seen."""

    def is_open(region: Region) -> bool:
        names = (call.func for call in own_calls(region.node) if isinstance(call.func, ast.Name))
        given = (n for n in names if any(isinstance(b, ast.arg) for b in definitions(n)))
        return region.is_option or any(is_opaque(v) for name in given for v in origin(name))

    return _Sight(project, filter(is_open, project.once(enabled_regions)))


def _lightning(project: Project) -> _Sight:
    options = (region for region in project.once(enabled_regions) if region.is_option)
    return _Sight(project, (r for r in options if table.LIGHTNING.fullmatch(api(r.call))))


def has_autocast(project: Project) -> bool:
    """Whether anything switches autocast on. Ask before a query, whose cap would cut this short."""
    return bool(project.once(_all).regions) and all(map(project.once, (_open, _lightning)))


def in_sight(node: ast.AST) -> Region | None:
    """A region in a program that `node` runs in, whether or not it reaches `node`."""
    return module_of(node).project.once(_all).at(node)


def autocast_files(project: Project) -> list[str]:
    """The files that may run under autocast, or handle what it computes."""
    if not has_autocast(project):
        return []
    unused = [p for p in project.mentioning("forward") if not project.imports.importers.get(p)]
    return sorted({*project.once(_all).programs.evidence, *unused})


def region_at(node: ast.AST, frame: Frame | None = None) -> Region | None:
    """The innermost region round `node` when it runs in `frame`; by default, in any call.

    If some calls come with autocast on and others do not, the answer is one that is on.
    """
    function = function_of(node)
    frame = frame_of(function, frame)
    if (found := _lexical(node, frame)) or function is None:
        return found
    if not has_autocast(module_of(node).project):
        return None
    return region_at(frame.call, frame.caller) if frame and frame.call else _entered(function)


def autocast_at(node: ast.AST, frame: Frame | None = None) -> Region | None:
    """The region that has autocast on where `node` runs."""
    region = region_at(node, frame)
    return region if region and region.enabled else None


@query(cycle=None)
def _entered(function: Callable) -> Region | None:
    project, cls = module_of(function).project, class_of(function)
    name = function.name if isinstance(function, Def) else ""
    if cls and name in table.LIGHTNING_STEPS and (option := project.once(_lightning).at(function)):
        return option
    outer: list[Region | None] = []
    for frame in calls.callers(function):
        assert frame.call
        outer.append(region := region_at(frame.call, frame.caller))
        if region and region.enabled:
            return region
    if outer and all(outer):
        return outer[0]
    if cls and name == "forward" and is_module(Instance(cls)):
        return _presumed(cls, is_called=bool(outer))
    handed = (passed[0] for use in calls.function_uses(function) if (passed := passed_to(use.node)))
    runs = (call for call in handed if api(call).endswith("checkpoint.checkpoint"))
    return next(filter(None, map(region_at, runs)), None)


def _presumed(cls: ast.ClassDef, is_called: bool) -> Region | None:
    """The region that runs a network by a way that the source does not show."""
    module = module_of(cls)
    unseen = module.project.once(_open)
    if found := unseen.at(cls) if is_called else in_sight(cls):
        return found
    # A file of networks that nothing imports is there to be handed to the code that takes one.
    is_script = "backward" in module.attributes or any(
        isinstance(s, ast.If | ast.For) or (isinstance(s, ast.Expr) and literal(s.value) is ...)
        for s in module.tree.body
    )
    if is_script or is_called or module.project.imports.importers.get(module.path):
        return None
    return next((region for region in unseen.regions.values() if not region.is_option), None)
