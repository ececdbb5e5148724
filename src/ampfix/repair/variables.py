"""The fix for a Keras variable that a layer reads in half and writes back."""

import ast
from collections.abc import Iterator, Mapping
from dataclasses import replace

from ampfix.analysis.syntax.nodes import class_of, function_of, last_name, parameters, statement_of
from ampfix.analysis.values.calls import receiver
from ampfix.analysis.values.origins import origin
from ampfix.edits.arguments import set_keyword
from ampfix.repair import casts, comments
from ampfix.repair.code import Code, operand_node
from ampfix.repair.regions import Regions
from ampfix.repair.run_fixes import RunFix, edited, joined
from ampfix.verify.operations import OpTrace
from ampfix.verify.probe.variants import RECEIVER
from ampfix.verify.runs import HALF, Layer


def _weights(node: ast.AST | None) -> set[ast.Call]:
    """The `add_weight` calls that create the value of an expression."""
    sources = (getattr(value, "node", None) for value in origin(node))
    return {n for n in sources if isinstance(n, ast.Call) and last_name(n.func) == "add_weight"}


def _is_assign(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and last_name(node.func).startswith("assign")


def read_in_float32(
    code: Code,
    traces: Mapping[int, OpTrace],
    layer: Layer,
    statement: ast.stmt,
    why: str,
    evidence: str,
) -> Iterator[RunFix]:
    """Compute the assignment in float32, and cast the variable to half at its other uses."""
    calls = (n for n in ast.walk(statement) if isinstance(n, ast.Call) and _is_assign(n))
    weights = set[ast.Call]().union(*(_weights(receiver(call)) for call in calls))
    cls = class_of(function_of(statement))
    if not (layer.is_keras and weights and cls):
        return
    option = "autocast" if layer.is_keras_3 else "experimental_autocast"
    first = min(weights, key=lambda call: call.lineno)
    change = edited(*(set_keyword(call, option, "False") for call in weights))
    after = dict(traces)
    for number, node in code.operations_in([cls]):
        known, method = traces.get(number, OpTrace()), function_of(node)
        halves = (o for o in known.operands if o.dtype in HALF)
        reads = {
            o: read for o in halves if (read := operand_node(node, o)) and _weights(read) & weights
        }
        if statement_of(node) is statement:
            after[number] = replace(known, operands=[o for o in known.operands if o not in reads])
        elif method and parameters(method):
            dtype = f"{parameters(method)[0].arg}.compute_dtype"
            to_cast = (o for o in reads if not (o.slot == RECEIVER and _is_assign(node)))
            change += joined(casts.cast(reads[o], o.library, dtype) for o in to_cast)
    region = next(Regions(code, after).of([statement], (), why, evidence), None)
    change += region.change if region else comments.commented(first, why)
    inside = frozenset(number for number, _ in code.operations_in([statement]))
    yield RunFix(change, first, f"{evidence}. The variable is read in float32.", None, inside)
