"""Which code runs under torch's autocast, across functions and files."""

import ast
from collections.abc import Iterable

from ampfix.analysis.frameworks.torch.regions import (
    Region,
    context_managers,
    enabled_regions,
    enclosing_region,
)
from ampfix.analysis.library.torch import METADATA
from ampfix.analysis.library.trainers import LIGHTNING, LIGHTNING_STEPS
from ampfix.analysis.programs import Programs
from ampfix.analysis.project import Project
from ampfix.analysis.queries import query
from ampfix.analysis.syntax.definitions import definitions
from ampfix.analysis.syntax.imports import closure
from ampfix.analysis.syntax.nodes import (
    Callable,
    Def,
    argument,
    class_of,
    function_of,
    literal,
    module_of,
    passed_to,
)
from ampfix.analysis.tensors.torch.operations import is_forward, is_module, operation
from ampfix.analysis.values import calls
from ampfix.analysis.values.abstract import Frame, Instance
from ampfix.analysis.values.call_graph import calling_functions, own_calls
from ampfix.analysis.values.frames import frame_of
from ampfix.analysis.values.origins import api, is_opaque, origin

_UNAFFECTED = {*METADATA, "to", "cuda", "item", "type_as", "append"}


class _RegionsByProgram:
    """Finds one of some regions that is in the same program as a piece of code."""

    def __init__(self, project: Project, found: Iterable[Region]) -> None:
        self.regions = {region.node: region for region in found}
        self.programs = Programs.holding(project, self.regions)

    def at(self, node: ast.AST) -> Region | None:
        own = (r for at, r in self.regions.items() if module_of(at) is module_of(node))
        evidence = self.programs.at(node)
        return next(own, None) or (self.regions[evidence] if evidence else None)


def _all_regions(project: Project) -> _RegionsByProgram:
    return _RegionsByProgram(project, project.once(enabled_regions))


def _generic_regions(project: Project) -> _RegionsByProgram:
    """The regions that run whatever model they are given, so that its class is unknown."""

    def runs_unknown_model(region: Region) -> bool:
        names = (call.func for call in own_calls(region.node) if isinstance(call.func, ast.Name))
        given = (n for n in names if any(isinstance(b, ast.arg) for b in definitions(n)))
        return region.is_option or any(is_opaque(v) for name in given for v in origin(name))

    return _RegionsByProgram(project, filter(runs_unknown_model, project.once(enabled_regions)))


def _lightning_regions(project: Project) -> _RegionsByProgram:
    options = (region for region in project.once(enabled_regions) if region.is_option)
    return _RegionsByProgram(project, (r for r in options if LIGHTNING.fullmatch(api(r.call))))


def autocast_in_program(node: ast.AST) -> Region | None:
    """A region in a program that `node` runs in, whether or not it reaches `node`."""
    return module_of(node).project.once(_all_regions).at(node)


def autocast_files(project: Project, *words: str) -> list[str]:
    """The files that may run under autocast, or handle what it computes; of those that hold one of
    `words`, if any are given."""
    reached = project.once(_all_regions).programs.evidence
    paths = project.holding(words) if words else project.paths
    return [path for path in paths if path in reached]


def region_at(node: ast.AST, frame: Frame | None = None) -> Region | None:
    """The innermost region round `node` when it runs in `frame`; by default, in any call.

    If some calls come with autocast on and others do not, the answer is one that is on.
    """
    function = function_of(node)
    frame = frame_of(function, frame)
    if (found := enclosing_region(node, frame)) or function is None:
        return found
    if not module_of(node).project.once(_all_regions).regions:
        return None
    if frame and frame.context:
        return frame.context.ask((_region_of_call,), None)
    return _region_of_call(frame) if frame else _region_on_entry(function)


def _region_of_call(frame: Frame) -> Region | None:
    return region_at(frame.call, frame.caller) if frame.call else _region_on_entry(frame.function)


def autocast_at(node: ast.AST, frame: Frame | None = None) -> Region | None:
    """The region that has autocast on where `node` runs."""
    region = region_at(node, frame)
    return region if region and region.enabled else None


def module_files(project: Project) -> list[str]:
    """The files that may run under autocast, now or once a network of theirs is given to it."""
    networks = set(project.holding(("forward", *LIGHTNING_STEPS)))
    networks.intersection_update(project.holding(("nn", "torch")))
    return sorted(closure(networks, project.imports.imported).union(autocast_files(project)))


def runs_in_forward(node: ast.AST) -> bool:
    """Whether a forward pass or a Lightning step runs `node`, with autocast not switched off.

    Any network may be built by name and run under autocast, whatever the repository shows.
    """
    function = function_of(node)
    if function is None or getattr(function, "name", "") == "__init__":
        return False
    entered = (manager for manager in context_managers(node) if isinstance(manager, ast.Call))
    if any(literal(argument(call, None, "enabled")) is False for call in entered):
        return False  # It may be a library's wrapper of autocast.
    region = region_at(node)
    return (region is None or region.enabled) and _is_in_forward(function)


@query(bottom=False)
def _is_in_forward(function: Callable) -> bool:
    return any(
        is_forward(caller) or getattr(caller, "name", "") in LIGHTNING_STEPS
        for caller in calling_functions(function)
    )


def is_lowered(node: ast.AST) -> bool:
    """Whether a call or operator is one that autocast runs in half."""
    op = operation(node)
    is_product = isinstance(getattr(node, "op", None), ast.MatMult)
    return is_product or bool(op and op.record and op.record.is_lowered)


def ignores_autocast(node: ast.AST) -> bool:
    """Whether a call or operator does the same with autocast off."""
    if not isinstance(node, ast.Call):
        return not is_lowered(node)
    if api(node).startswith(("builtins.", "math.")):
        return True
    op = operation(node)
    if op is None or (record := op.record) is None:
        return op is not None and op.name in _UNAFFECTED
    mixes = record.having("match") or "loss" in record.traits or record.constructor is not None
    return not mixes and not is_lowered(node) and "float16" not in record.refuses


@query(bottom=None)
def _region_on_entry(function: Callable) -> Region | None:
    """The region that a function is called under; one that is on, if its callers differ."""
    project, cls = module_of(function).project, class_of(function)
    name = function.name if isinstance(function, Def) else ""
    is_step = cls and name in LIGHTNING_STEPS
    if is_step and (option := project.once(_lightning_regions).at(function)):
        return option
    if cls and name == "forward" and (generic := project.once(_generic_regions).at(cls)):
        # Only a file that names both could switch autocast off round this network.
        switching = set(project.mentioning("autocast"))
        if switching.isdisjoint(project.mentioning(cls.name)) and is_module(Instance(cls)):
            return generic
    outer: list[Region | None] = []
    for frame in calls.callers(function):
        assert frame.call
        outer.append(region := region_at(frame.call, frame.caller))
        if region and region.enabled:
            return region
    if outer and all(outer):
        return outer[0]
    if cls and is_forward(function):
        return _presumed_region(cls, is_called=bool(outer))
    passed = filter(None, (passed_to(use.node) for use in calls.function_uses(function)))
    checkpoints = (call for call, _ in passed if api(call).endswith("checkpoint.checkpoint"))
    return next(filter(None, map(region_at, checkpoints)), None)


def _presumed_region(cls: ast.ClassDef, is_called: bool) -> Region | None:
    """The region that a network probably runs under, though no call shows it."""
    module = module_of(cls)
    generic = module.project.once(_generic_regions)
    if found := generic.at(cls) if is_called else autocast_in_program(cls):
        return found
    # A file of networks that nothing imports is presumably passed to a generic region.
    is_script = "backward" in module.attributes or any(
        isinstance(s, ast.If | ast.For) or (isinstance(s, ast.Expr) and literal(s.value) is ...)
        for s in module.tree.body
    )
    if is_script or is_called or module.project.imports.importers.get(module.path):
        return None
    return next((region for region in generic.regions.values() if not region.is_option), None)
