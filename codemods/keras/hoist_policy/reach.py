"""Which layers a policy applies to: not those that an import has built, and perhaps none."""

import ast
import sys
from collections.abc import Iterator

from ampfix.analysis.frameworks.keras.generations import policy_package
from ampfix.analysis.frameworks.start_up import loaded
from ampfix.analysis.graphs import reachable
from ampfix.analysis.library import tensorflow as table
from ampfix.analysis.library.names import words
from ampfix.analysis.library.python import ARRAY_METHODS
from ampfix.analysis.library.third_party import KNOWN_LAYER_LIBRARIES
from ampfix.analysis.project import is_in_test
from ampfix.analysis.queries import query
from ampfix.analysis.syntax.control_flow import (
    exists_at_run_time,
    outermost_loop,
    statements_after,
    statements_before,
)
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import (
    ancestors,
    children,
    function_of,
    is_main_guard,
    last_name,
    module_of,
    parent,
    statement_of,
    walk_running,
)
from ampfix.analysis.tensors.keras import graph
from ampfix.analysis.values import calls, classes, containers
from ampfix.analysis.values.abstract import (
    APPLIED,
    AllocationSite,
    Class,
    Function,
    Instance,
    Library,
    Part,
    Value,
    Wildcard,
    whole_of,
)
from ampfix.analysis.values.call_graph import own_calls, reachable_calls
from ampfix.analysis.values.flow import uses
from ampfix.analysis.values.origins import api, expanded, is_none, origin
from ampfix.codemods.keras.hoist_policy.hoisting import executed

_RUNS = table.MODEL_RUNS | table.MODEL_PREDICTS | {"GradientTape"}
_REBUILDERS = words("from_config deserialize deserialize_keras_object eval exec import_module")
_KNOWN_LIBRARIES = sys.stdlib_module_names | KNOWN_LAYER_LIBRARIES


def _call_chain(policy: ast.Call) -> list[ast.Call]:
    """A call, and the calls that lead to it."""

    def callers(site: ast.Call) -> Iterator[ast.Call]:
        function = function_of(site)
        return (frame.call for frame in (calls.callers(function) if function else ()) if frame.call)

    return list(reachable([policy], callers))


def _imported(statement: ast.AST) -> Iterator[Module]:
    imports = (n for n in walk_running(statement) if isinstance(n, ast.Import | ast.ImportFrom))
    return (module for node in filter(exists_at_run_time, imports) for module in loaded(node))


def _top_level(module: Module) -> list[ast.stmt]:
    return [statement for statement in module.tree.body if not is_main_guard(statement)]


@query()
def _later_code(policy: ast.Call) -> tuple[ast.AST, ...]:
    """The statements that run after a call, and the functions that they may lead to."""
    sites = _call_chain(policy)
    on_stack = {function_of(site) for site in sites}
    starts: list[ast.AST] = [
        statement_of(site) for site in sites if not isinstance(parent(site), ast.Expr | ast.Assign)
    ]
    starts += filter(None, map(outermost_loop, sites))
    starts += (statement for site in sites for statement in executed(statements_after(site)))

    def successors(code: ast.AST) -> Iterator[ast.AST]:
        yield from (s for module in _imported(code) for s in executed(_top_level(module)))
        named = (n for n in walk_running(code) if isinstance(n, ast.Name | ast.Attribute))
        values = [v for node in named if isinstance(node.ctx, ast.Load) for v in origin(node)]
        values += expanded(
            containers.items([*filter(containers.is_container, values)], Wildcard.ANY)
        )
        for value in values:
            if isinstance(value, Function) and value.node not in on_stack:
                yield value.node
            elif isinstance(value, Class):
                own = (m for cls in classes.lineage(value.node) for m in classes.methods(cls))
                yield from (method for method in own if method not in on_stack)

    return tuple(reachable(starts, successors))


def _unpinned_layers(call: ast.Call) -> Iterator[graph.ProducerLayer]:
    objects = (value for value in origin(call) if isinstance(value, AllocationSite | Instance))
    layers = (graph.ProducerLayer(value, call) for value in objects if graph.is_layer(value))
    return (layer for layer in layers if not graph.is_pinned(layer))


def _computes(producer: graph.ProducerLayer) -> bool:
    """Whether a layer computes, as opposed to grouping other layers or preprocessing input."""
    is_exempt = producer.kind in (*graph.MODELS, "Normalization", "Rescaling")
    return not is_exempt and not table.PREPROCESSING_LAYER.fullmatch(producer.kind)


def built_at_import(policy: ast.Call, model: ast.stmt | None) -> ast.Call | None:
    """A layer or model that top-level code builds before the policy call, and that is used after
    the call or in the statement `model`."""
    if is_in_test(policy):
        return None
    before = [statement for site in _call_chain(policy) for statement in statements_before(site)]
    trees = [module_of(site).tree for site in _call_chain(policy) if function_of(site)]
    before += (s for tree in trees for s in tree.body if isinstance(s, ast.Import | ast.ImportFrom))
    earlier = reachable(before, lambda s: (t for m in _imported(s) for t in _top_level(m)))
    early = [call for statement in earlier for call in _immediate_calls(statement)]
    entered = list(reachable_calls(*early))
    if any(api(call) in table.POLICY_SETTERS for call in entered):
        return None
    if not any(_computes(producer) for call in entered for producer in _unpinned_layers(call)):
        return None
    for call in early:
        follows_policy = any(_computes(p) or _holds_layers(p) for p in _unpinned_layers(call))
        if follows_policy and all(map(graph.is_layer, origin(call))):
            users = {above for use in uses(call) for above in ancestors(use.node)}
            if model in users or not users.isdisjoint(_later_code(policy)):
                return call
    return None


def _immediate_calls(statement: ast.AST) -> Iterator[ast.Call]:
    """The calls that run when a statement does: in class bodies and defaults, not in functions."""
    nodes = reachable([statement], lambda node: (c for c in children(node) if not _is_deferred(c)))
    return (node for node in nodes if isinstance(node, ast.Call))


def _is_deferred(node: ast.AST) -> bool:
    return isinstance(node, ast.stmt | ast.expr) and function_of(node) is not None


def _holds_layers(model: graph.ProducerLayer) -> bool:
    call = model.constructor if model.kind in graph.MODELS else None
    return call is not None and any(_computes(p) for p in graph.outputs(call) if p.layer)


def why_unfollowed(policy: ast.Call) -> str:
    """Why no layer follows the policy. Empty if one may, or if some later code is unknown."""
    module = module_of(policy)
    for site in _call_chain(policy):
        if function := function_of(site):
            has_unknown_callers = not calls.callers(function) or calls.function_escapes(function)
        else:
            has_unknown_callers = bool(module.project.imports.importers.get(module_of(site).path))
        if has_unknown_callers or is_in_test(site):
            return ""
    later = [call for code in _later_code(policy) for call in own_calls(code)]
    if not any(map(_runs_model, later)) or any(map(_may_build_unknown_layer, later)):
        return ""
    own = _packages(policy.func)
    layers = [p for call in later for p in _unpinned_layers(call) if p.constructor is call]
    layers = [producer for producer in layers if producer.kind not in graph.MODELS]
    if not layers:
        return "no layer without a dtype of its own is built after it"
    theirs = {package for producer in layers for package in _packages_of(producer)}
    differ = len(own) == len(theirs) == 1 and own != theirs and "" not in own | theirs
    return f"it is set on {min(own)}, and the layers are those of {min(theirs)}" if differ else ""


def _runs_model(call: ast.Call) -> bool:
    return last_name(call.func) in _RUNS or graph.applies_layer(call, None)


def _may_build_unknown_layer(call: ast.Call) -> bool:
    if last_name(call.func) in _REBUILDERS or api(call) in table.MERGE_FUNCTIONS:
        return True
    if last_name(call.func) in _RUNS | ARRAY_METHODS:
        return False
    return not all(_is_known(callee) for callee in origin(call.func) if not is_none(callee))


def _is_known(callee: Value) -> bool:
    match root := whole_of(callee):
        case Library(name=name):
            return name.partition(".")[0] in _KNOWN_LIBRARIES
        case AllocationSite(api=name) if name == APPLIED or name.startswith(".") or not name:
            return isinstance(callee, Part)  # A method of a tensor, a list or a dataset.
        case AllocationSite(api=name):
            return name.partition(".")[0] in _KNOWN_LIBRARIES and name != "builtins.getattr"
    return isinstance(root, Function | Class | Instance)


def _packages(node: ast.expr) -> set[str]:
    return {policy_package(v.spelled, node) for v in origin(node) if isinstance(v, Library)}


def _packages_of(producer: graph.ProducerLayer) -> set[str]:
    if isinstance(producer.layer, Instance):
        bases = (base for cls in classes.lineage(producer.layer.cls) for base in cls.bases)
        return {package for base in bases for package in _packages(base)}
    return _packages(producer.constructor.func) if producer.constructor else {""}
