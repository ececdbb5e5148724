"""The epsilons that guard half values, and that round away in half."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from ampfix.analysis.frameworks.half import Evidence, Half, policy_dtypes, why_half
from ampfix.analysis.frameworks.keras.policy import is_bfloat16_program
from ampfix.analysis.frameworks.torch.autocast import autocast_in_program
from ampfix.analysis.frameworks.torch.widths import widths
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import argument, brief, last_name, literal, parameters, parent
from ampfix.analysis.tensors.keras.operations import operation_name
from ampfix.analysis.tensors.numbers import numbers
from ampfix.analysis.tensors.torch.operations import operation
from ampfix.analysis.values.calls import method_calls
from ampfix.analysis.values.consumers import transitive_consumers
from ampfix.analysis.values.signatures import default_of

_ROUNDS_TO_ZERO = 2.0**-25
_LOST_BESIDE_ONE = {"float16": 2.0**-12, "bfloat16": 2.0**-9}
_CLAMPS = ("clamp", "clamp_", "clamp_min", "clip", "clip_by_value", "maximum")
_SINGULAR = ("log", "log2", "log10", "sqrt", "rsqrt", "reciprocal", "acos", "atanh", "logit")
_DIVISIONS = ("div", "divide", "truediv", "true_divide")


@dataclass(frozen=True, slots=True)
class Guard:
    node: ast.AST
    constant: ast.expr
    becomes: int
    """0 for a small number, 1 for one just below 1."""
    dtypes: tuple[str, ...]
    """The half dtypes in which the constant rounds to that."""
    evidence: Evidence


def _name(node: ast.AST) -> str:
    op = operation(node)
    return operation_name(node) or (op.name.rpartition(".")[2] if op else "")


def _protected(guard: ast.AST) -> ast.AST | None:
    """The division, logarithm or root that a guard keeps away from its singular point."""

    def passes(node: ast.AST) -> bool:
        is_difference = isinstance(getattr(node, "op", None), ast.Sub)
        return is_difference or _name(node) in ("unsqueeze", "view", "expand_as")

    for node, use in transitive_consumers(guard, passes):
        if isinstance(node, ast.BinOp | ast.AugAssign) and isinstance(node.op, ast.Div):
            if use.node is (node.right if isinstance(node, ast.BinOp) else node.value):
                return node
        elif (
            _name(node) in _SINGULAR
            or _name(node).endswith("crossentropy")
            or (
                _name(node) in _DIVISIONS
                and isinstance(node, ast.Call)
                and node.args[-1] is use.node
            )
        ):
            return node
    return None


def _bounded(module: Module) -> Iterator[tuple[ast.AST, ast.expr, ast.expr]]:
    """Each sum or clamp, with a tensor and what may be a small constant."""
    for total in module.all(ast.BinOp):
        if isinstance(total.op, ast.Add):
            yield total, total.left, total.right
            yield total, total.right, total.left
    for call in method_calls(module, *_CLAMPS):
        op = operation(call)
        tensor = op.argument(0, "input") if op else argument(call, 0, "t", "x")
        for index, names in ((1, ("min", "clip_value_min")), (2, ("max", "clip_value_max"))):
            bound = op.argument(index, *names) if op else argument(call, index, *names)
            if tensor and bound and (op or operation_name(call)):
                yield call, tensor, bound


def _small_names(module: Module) -> Iterator[str]:
    """The variables, attributes and parameters to which the file gives a tiny constant."""
    for node in module.all(ast.Constant):
        if isinstance(node.value, float) and 0 < node.value <= _ROUNDS_TO_ZERO:
            match above := parent(node):
                case ast.Assign(targets=[target]) | ast.AnnAssign(target=target):
                    yield last_name(target)
                case ast.keyword(arg=str() as name):
                    yield name
                case ast.FunctionDef():
                    given = (*parameters(above), *above.args.kwonlyargs)
                    yield from (p.arg for p in given if default_of(p) is node)


def _may_be_small(node: ast.expr, small_names: set[str]) -> bool:
    if isinstance(node, ast.Constant):
        return isinstance(node.value, float) and node.value < 1
    if isinstance(node, ast.BinOp):
        return literal(node.left) == 1 and isinstance(node.op, ast.Sub)
    name = last_name(node)
    return name in small_names or "eps" in name.lower()


def lost_guards(module: Module) -> Iterator[Guard]:
    small_names = set(_small_names(module))
    for node, tensor, bound in _bounded(module):
        values = numbers(bound) if _may_be_small(bound, small_names) else ()
        is_zero = any(0 < value <= _ROUNDS_TO_ZERO for value in values)
        gap = min((1 - value for value in values if 0.5 < value < 1), default=1.0)
        lost = {dtype for dtype, least in _LOST_BESIDE_ONE.items() if gap <= least}
        lost = {"float16"} if is_zero else lost if isinstance(node, ast.Call) else set()
        if not lost or not (protected := _protected(node)):
            continue
        if half := _half_in(lost, tensor):
            evidence = [*half.evidence, (protected, f"{brief(protected)} relies on the guard")]
            yield Guard(node, bound, 0 if is_zero else 1, tuple(sorted(lost)), evidence)


def _half_in(dtypes: set[str], tensor: ast.expr) -> Half | None:
    """Why a tensor is certain to be half, if it may then have one of `dtypes`."""
    half = why_half(widths(tensor), certain=True) if autocast_in_program(tensor) else None
    if half and half.region:
        return half if dtypes & half.dtypes else None
    if ("bfloat16" if is_bfloat16_program(tensor) else "float16") not in dtypes:
        return None
    return why_half(policy_dtypes(tensor), certain=True)
