"""Other ways to get half precision in TensorFlow: graph rewriters, and casting inputs by hand."""

import ast
import re
from collections.abc import Iterator

from ampfix.analysis.frameworks.keras import policy
from ampfix.analysis.frameworks.keras.models import runs_in_layer
from ampfix.analysis.library import tensorflow as table
from ampfix.analysis.project import Project
from ampfix.analysis.syntax.control_flow import are_exclusive, branches_to
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import (
    ancestors,
    argument,
    function_of,
    last_name,
    literal,
    parent,
    passed_to,
)
from ampfix.analysis.tensors.dtypes import named_dtypes
from ampfix.analysis.tensors.keras import graph
from ampfix.analysis.values import calls
from ampfix.analysis.values.flow import Flow, Use, uses
from ampfix.analysis.values.origins import api, constants, library_names
from ampfix.rule import Site

ITEX = "Intel's ITEX auto mixed precision"
GRAPPLER = "Grappler's mixed-precision rewrite"
SWITCHES = {
    "ITEX_AUTO_MIXED_PRECISION": ITEX,
    "TF_ENABLE_AUTO_MIXED_PRECISION": GRAPPLER,
    "auto_mixed_precision": GRAPPLER,
    "auto_mixed_precision_mkl": GRAPPLER,
    "auto_mixed_precision_onednn_bfloat16": GRAPPLER,
}
"""Environment variables and options, with the mechanism that each turns on."""

GRAPH_REWRITE = "enable_mixed_precision_graph_rewrite"
_EXPORTED = re.compile(
    rb"(?im)^[^#\n]*?\b((?:ITEX|TF_ENABLE)_AUTO_MIXED_PRECISION)[= ][\"']?(?:1|true|on)\b"
)
_OFF = (0, None, "0", "false", "False", "OFF", "off", "")
_FEEDERS = table.MODEL_RUNS | table.MODEL_PREDICTS


def switched_on(module: Module) -> Iterator[tuple[ast.AST, str]]:
    """Where a file turns a graph rewriter on, with the rewriter's name."""
    for node in module.all(ast.Constant):
        if isinstance(node.value, str) and node.value in SWITCHES and _is_on(_value_under(node)):
            is_variable = node.value.isupper()
            if is_variable or module.attributes.get("set_experimental_options"):
                yield node, SWITCHES[node.value]
    named: list[tuple[ast.AST, str, ast.expr | None]] = [
        (keyword, keyword.arg, keyword.value)
        for keyword in module.all(ast.keyword)
        if keyword.arg and keyword.arg in SWITCHES
    ]
    for name in SWITCHES:
        stores = (n for n in module.attributes.get(name, ()) if isinstance(n.ctx, ast.Store))
        named += ((store, name, getattr(parent(store), "value", None)) for store in stores)
    for at, name, value in named:
        owners = [n for n in library_names(value) if n.endswith(".ON")]
        if any(owner.startswith("intel_extension_for_tensorflow") for owner in owners):
            yield at, ITEX
        elif owners or (_is_on(value) and (name.isupper() or _is_grappler_option(at))):
            yield at, SWITCHES[name]
    for node in (*module.attributes.get(GRAPH_REWRITE, ()), *module.names.get(GRAPH_REWRITE, ())):
        if any(name.startswith("tensorflow.") for name in library_names(node)):
            yield node, f"`{GRAPH_REWRITE}`, which makes tf_keras raise,"


def _is_grappler_option(at: ast.AST) -> bool:
    if isinstance(at, ast.Attribute):
        return last_name(at.value) == "rewrite_options"
    outer = (last_name(above.func) for above in ancestors(at) if isinstance(above, ast.Call))
    return not {"set_experimental_options", "RewriterConfig"}.isdisjoint(outer)


def _value_under(key: ast.Constant) -> ast.expr | None:
    """What is stored under a key: in a dict, by assignment, by `setdefault` or by `putenv`."""
    match above := parent(key):
        case ast.Dict() if key in above.keys:
            return above.values[above.keys.index(key)]
        case ast.Subscript(ctx=ast.Store()):
            return getattr(parent(above), "value", None)
        case ast.Call() if last_name(above.func) in ("setdefault", "putenv"):
            return argument(above, 1)
    return None


def _is_on(value: ast.expr | None) -> bool:
    return any(option is not ... and option not in _OFF for option in constants(value))


def policy_beside(node: ast.AST) -> ast.AST | None:
    """A mixed policy that can be in force in the same run as `node`."""
    setter = policy.mixed_policy(node)
    return None if setter is None or _are_alternatives(node, setter) else setter


def _are_alternatives(first: ast.AST, second: ast.AST) -> bool:
    """Whether two nodes lie in different branches of an `if`, or under tests of one variable."""
    if are_exclusive(first, second):
        return True
    tests = []
    for node in (first, second):
        taken = (branch.test for branch, outcome in branches_to(node) if outcome)
        compared = (n for test in taken for n in ast.walk(test) if isinstance(n, ast.Compare))
        equal = (c for c in compared if isinstance(c.ops[0], ast.Eq))
        tests.append({ast.dump(c.left): literal(c.comparators[0]) for c in equal})
    return any(tests[0][key] != tests[1][key] for key in tests[0].keys() & tests[1].keys())


def exported(project: Project) -> Iterator[tuple[Site, str, ast.AST]]:
    """Launch scripts that turn a rewriter on, each with the policy of a program that it runs."""
    for path, source in project.workspace.support.items():
        if b"AUTO_MIXED_PRECISION" not in source.code:
            continue
        named = {name.decode() for name in re.findall(rb"[\w.-]+\.py\b", source.code)}
        started = [p for p in project.overlay.sources if p.rpartition("/")[2] in named]
        setters = project.holding(policy.SETTER_WORDS)
        policies = (policy.mixed_policy(m.tree) for m in project.modules(started or setters))
        if setter := next(filter(None, policies), None):
            for match in _EXPORTED.finditer(source.code):
                yield Site(path, match.start(1)), SWITCHES[match[1].decode().upper()], setter


def inputs_cast_to_half(module: Module) -> Iterator[tuple[ast.Call, ast.Call]]:
    """The casts to a half type outside layers, each with the call that feeds it to a model."""
    named = ("tensorflow.cast", "keras.ops.cast", "keras.backend.cast")
    casts = [(call, argument(call, 1, "dtype")) for call, _ in calls.library_calls(module, *named)]
    casts += ((call, argument(call, 0, "dtype")) for call in calls.method_calls(module, "astype"))
    for cast, dtype in casts:
        names = named_dtypes(dtype)
        is_half = bool(names) and set(names) <= set(policy.PURE_HALF)
        if is_half and not runs_in_layer(cast) and (feeder := _feeder(cast)):
            yield cast, feeder


def _feeder(cast: ast.Call) -> ast.Call | None:
    walk = Flow([cast], tensor=True)
    function = function_of(cast)
    for mapped in uses(function) if function else ():
        if (passed := passed_to(mapped.node)) and last_name(passed[0].func) == "map":
            return passed[0]
    for use in walk:
        passed = passed_to(use.node)
        taker = passed[0] if passed else parent(use.node)
        if isinstance(taker, ast.Call):
            is_fed = last_name(taker.func) in _FEEDERS and passed and passed[1] in (0, "x")
            if is_fed or graph.applies_layer(taker, use.frame):
                return taker
            if api(taker, use.frame).startswith(("tensorflow.", "numpy.", "keras.applications.")):
                walk.push(Use(taker, (), use.frame))
        elif isinstance(taker, ast.BinOp):
            walk.push(use.at(taker, ()))
    return None
