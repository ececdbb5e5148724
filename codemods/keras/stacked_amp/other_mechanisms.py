"""Other ways to get half precision in TensorFlow: graph rewriters, and casting inputs by hand."""

import ast
import re
from collections.abc import Iterator

from ampfix.analysis.frameworks.keras import policy
from ampfix.analysis.frameworks.keras.models import runs_in_layer
from ampfix.analysis.frameworks.keras.rewriters import SWITCHES
from ampfix.analysis.library import tensorflow as table
from ampfix.analysis.project import Project
from ampfix.analysis.syntax.control_flow import are_exclusive, branches_to
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import argument, function_of, last_name, literal, passed_to
from ampfix.analysis.tensors.dtypes import named_dtypes
from ampfix.analysis.tensors.keras import graph
from ampfix.analysis.tensors.keras.operations import direct_consumer
from ampfix.analysis.values import calls
from ampfix.analysis.values.flow import Flow, Use, uses
from ampfix.analysis.values.origins import api
from ampfix.rule import Site

_EXPORTED = re.compile(
    rb"(?im)^[^#\n]*?\b((?:ITEX|TF_ENABLE)_AUTO_MIXED_PRECISION)[= ][\"']?(?:1|true|on)\b"
)
_PREPROCESSORS = ("tensorflow.", "numpy.", "keras.applications.")
_FEEDERS = table.MODEL_RUNS | table.MODEL_PREDICTS


def concurrent_policy(node: ast.AST) -> ast.AST | None:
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
    """The call that feeds the result of a cast to a model or to a dataset's `map`."""
    walk = Flow([cast], tensor=True)
    function = function_of(cast)
    for mapped in uses(function) if function else ():
        if (passed := passed_to(mapped.node)) and last_name(passed[0].func) == "map":
            return passed[0]
    for use in walk:
        passed, consumer = passed_to(use.node), direct_consumer(use.node)
        if isinstance(consumer, ast.Call):
            is_fed = last_name(consumer.func) in _FEEDERS and passed and passed[1] in (0, "x")
            if is_fed or graph.applies_layer(consumer, use.frame):
                return consumer
            if api(consumer, use.frame).startswith(_PREPROCESSORS):
                walk.push(Use(consumer, (), use.frame))
        elif isinstance(consumer, ast.BinOp):
            walk.push(use.at(consumer, ()))
    return None
