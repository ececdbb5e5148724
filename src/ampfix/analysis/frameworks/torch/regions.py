"""The blocks, decorators and trainers' options that switch torch's autocast on or off."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, replace

from ampfix.analysis.frameworks.torch import trainers
from ampfix.analysis.library import autocast as table
from ampfix.analysis.library.trainers import LIGHTNING_STEPS, NAMES
from ampfix.analysis.project import Project
from ampfix.analysis.queries import query
from ampfix.analysis.syntax.control_flow import in_order
from ampfix.analysis.syntax.definitions import definitions
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import (
    Def,
    argument,
    call_of,
    enclosing,
    function_of,
    inner_scope,
    last_name,
    module_of,
    parent,
    passed_to,
)
from ampfix.analysis.tensors.dtypes import named_dtypes
from ampfix.analysis.values import calls
from ampfix.analysis.values.abstract import APPLIED, AllocationSite, Frame, Generator, Value
from ampfix.analysis.values.flow import Flow, Use, uses
from ampfix.analysis.values.origins import (
    api,
    constant,
    constants,
    is_decorated,
    library_names,
    origin,
)
from ampfix.analysis.values.references import library_references
from ampfix.analysis.values.signatures import argument_for, default_of

_BOTH = frozenset({"float16", "bfloat16"})


@dataclass(frozen=True, slots=True)
class Region:
    """A `with` block, a decorated function, a trainer, or a step that a trainer runs."""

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


def _is_literal(node: ast.AST | None, frame: Frame | None) -> bool:
    return node is None or _is_from_literals(node, frame)


@query(bottom=False)
def _is_from_literals(node: ast.AST, frame: Frame | None) -> bool:
    """Whether a setting is a literal or an import. One from a configuration may be anything."""
    match node:
        case ast.IfExp():
            return all(_is_literal(side, frame) for side in (node.body, node.orelse))
        case ast.Attribute(value=ast.Name() as owner):
            return all(isinstance(binding, ast.alias) for binding in definitions(owner))
        case ast.Name():
            return all(_is_literal(binding, frame) for binding in _sources(node))
        case ast.arg() if frame and frame.context and frame.function is function_of(node):
            return frame.context.ask((_is_literal, node), False)
        case ast.arg() if frame and frame.call and frame.function is function_of(node):
            given = argument_for(frame, node) or default_of(node)
            return given is not None and _is_literal(given, frame.caller)
    return isinstance(node, ast.Constant | ast.alias)


def _sources(name: ast.Name) -> Iterator[ast.AST]:
    for binding in definitions(name):
        above = parent(binding)
        yield above.value if isinstance(above, ast.Assign) else binding


def switch_of(autocast: ast.Call, name: str) -> ast.expr | None:
    """What a call of the context manager `name` is given as `enabled`."""
    return argument(autocast, 0 if name in table.OF_ONE_DEVICE else 2, "enabled")


def _configured(call: ast.Call, name: str, frame: Frame | None, *bound: ast.Call) -> Region:
    """`bound` are the `partial` calls that supply further arguments."""
    positional = [*(arg for partial in bound for arg in partial.args[1:]), *call.args]
    keywords = [keyword for source in (call, *bound) for keyword in source.keywords]
    merged_call = ast.Call(call.func, positional, keywords)
    kind, dtype = argument(merged_call, 0, "device_type"), argument(merged_call, 1, "dtype")
    flag = switch_of(merged_call, name)
    device = table.OF_ONE_DEVICE.get(name) or (_is_literal(kind, frame) and constant(kind, frame))
    flags = constants(flag, frame) if _is_literal(flag, frame) else [...]
    named = frozenset(named_dtypes(dtype, frame) if _is_literal(dtype, frame) else [""])
    if not named and not any(keyword.arg is None for keyword in keywords):
        named = frozenset({"bfloat16" if device == "cpu" else "float16"})
    enabled = (not flags or any(flags)) and named != {"float32"}
    dtypes = named & _BOTH if named and "" not in named else _BOTH
    return Region(call, call, name, enabled, device if isinstance(device, str) else "", dtypes)


def _regions_of(value: Value) -> Iterator[Region]:
    if isinstance(value, Generator):
        for point in inner_scope(value.frame.function).yields:
            if found := enclosing_region(point, value.frame):
                yield found
    if not isinstance(value, AllocationSite) or not isinstance(call := value.node, ast.Call):
        return
    if value.api in table.CONTEXTS:
        yield _configured(call, value.api, value.frame, *_partials(call.func))
    elif value.api == ".autocast":
        yield Region(call, call, "", True)
    elif value.api == APPLIED:
        for site in origin(call.func, value.frame):
            if isinstance(site, AllocationSite) and site.api == "functools.partial":
                assert isinstance(site.node, ast.Call)
                for name in library_names(argument(site.node, 0), site.frame):
                    if name in table.CONTEXTS:
                        yield _configured(call, name, value.frame, site.node)


def _partials(callee: ast.expr) -> list[ast.Call]:
    """The `partial(autocast, ...)` behind a name, which `origin` looks through."""
    if last_name(callee) == "autocast":
        return []
    for reference, _ in library_references(module_of(callee), *table.CONTEXTS):
        passed = passed_to(reference)
        if passed and any(use.node is callee for use in uses(passed[0])):
            return [passed[0]]
    return []


@query(bottom=None)
def _opened_by(node: ast.AST, frame: Frame | None) -> Region | None:
    assert isinstance(node, ast.With | ast.AsyncWith | Def)
    is_def = isinstance(node, Def)
    given = node.decorator_list if isinstance(node, Def) else [i.context_expr for i in node.items]
    for manager in filter(_may_switch, reversed(given)):
        values = origin(manager, None if is_def else frame)
        found = [region for value in values for region in _regions_of(value)]
        if found := [region for region in found if region.enabled] or found:
            devices = {region.device for region in found}
            dtypes = frozenset(dtype for region in found for dtype in region.dtypes)
            device = devices.pop() if len(devices) == 1 else ""
            return replace(found[0], node=node, device=device, dtypes=dtypes)
    return None


def context_managers(node: ast.AST) -> list[ast.expr]:
    """Those of the `with` statements round `node`, within its function."""
    return [item.context_expr for above in enclosing(node) for item in getattr(above, "items", ())]


def enclosing_region(node: ast.AST, frame: Frame | None) -> Region | None:
    inner = node
    for above in enclosing(node):
        is_block = isinstance(above, ast.With | ast.AsyncWith) and isinstance(inner, ast.stmt)
        if is_block and (found := _opened_by(above, frame)):
            return found
        inner = above
    function = function_of(node)
    if not isinstance(function, Def):
        return None
    is_step = function.name in LIGHTNING_STEPS
    steps = module_of(function).project.once(_configured_steps) if is_step else {}
    return _opened_by(function, None) or steps.get(function)


def regions(module: Module) -> list[Region]:
    """The blocks and decorated functions of a file that switch autocast on or off."""
    decorated = (f for f in module.all(ast.FunctionDef) if f.decorator_list)
    nodes = in_order([*module.all(ast.With), *decorated])
    return [region for node in nodes if (region := _opened_by(node, None))]


def _mixed_trainers(project: Project) -> dict[trainers.Trainer, Region]:
    modules = project.modules(project.holding(NAMES))
    return {
        trainer: Region(trainer.call, trainer.call, "", True, "", dtypes)
        for module in modules
        for trainer in trainers.trainers(module)
        if (dtypes := trainers.half_dtypes(trainer))
    }


def _configured_steps(project: Project) -> dict[ast.AST, Region]:
    """The Lightning steps that a trainer runs if Hydra or LightningCLI builds it."""
    return {
        step: replace(region, node=step)
        for module in project.modules(project.holding(LIGHTNING_STEPS))
        for trainer, region in project.repository.once(_mixed_trainers).items()
        if trainers.is_configured_for(trainer, module)
        for step in module.all(ast.FunctionDef)
        if step.name in LIGHTNING_STEPS
    }


def _switching_modules(project: Project) -> list[Module]:
    return list(project.modules(project.holding(["autocast"])))


def _indirect_managers(project: Project) -> set[ast.AST]:
    """The context managers and decorators that may be an autocast that is created elsewhere."""
    flow = Flow()
    for module in project.once(_switching_modules):
        for reference, _ in library_references(module, *table.CONTEXTS):
            flow.push(Use(reference))
        for call in calls.method_calls(module, "autocast"):
            flow.push(Use(call))
    found: set[ast.AST] = set()
    for use in flow:
        above, function = parent(use.node), function_of(use.node)
        passed = passed_to(use.node)
        if entered := call_of(use.node):
            flow.push(use.at(entered))
        elif passed and api(passed[0]) == "functools.partial":
            flow.push(use.at(passed[0]))
        elif isinstance(above, ast.withitem | Def):
            found.add(use.node)
            if function and is_decorated(function, "contextmanager"):
                for frame in calls.callers(function):
                    flow.push(Use(frame.call or function))
    return found


def _may_switch(manager: ast.expr) -> bool:
    """A cheap test, which saves tracing the origin of every other context manager."""
    project = module_of(manager).project
    name = last_name(manager.func if isinstance(manager, ast.Call) else manager)
    return name in project.spellings("autocast") or manager in project.once(_indirect_managers)


def enabled_regions(project: Project) -> list[Region]:
    """Everything that may switch autocast on. Call it through `project.once`."""
    modules = {*project.once(_switching_modules), *map(module_of, project.once(_indirect_managers))}
    by_path = sorted(modules, key=lambda module: module.path)
    found = [region for module in by_path for region in regions(module) if region.enabled]
    return [*found, *_mixed_trainers(project).values(), *project.once(_configured_steps).values()]


def region_files(project: Project) -> list[str]:
    return sorted({region.path for region in project.once(enabled_regions)})
