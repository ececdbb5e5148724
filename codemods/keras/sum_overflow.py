"""Report a sum of squares, over many axes, that is taken in float16.

The largest float16 is 65504, so a norm is inf as soon as its true value passes 256. Whether it
does depends on sizes that the source does not show; a norm of a whole batch, of a matrix or of a
matrix product soon does.

Example:
    import tensorflow as tf

    class Spread(tf.keras.layers.Layer):
        def call(self, x):
            return tf.norm(tf.matmul(x, x, transpose_a=True))

Declines:
    It leaves sums along one axis, unless they are of a matrix product; float32 values; and
    bfloat16 programs, which have the range.
"""

import ast
from collections.abc import Iterator

from ampfix.analysis.frameworks.half import policy_dtypes, why_half
from ampfix.analysis.frameworks.keras.numerics import is_sum
from ampfix.analysis.frameworks.keras.policy import is_bfloat16_program
from ampfix.analysis.library import ops
from ampfix.analysis.project import Project, is_in_test
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import brief, literal
from ampfix.analysis.tensors.keras import operations
from ampfix.analysis.values.calls import library_calls
from ampfix.analysis.values.consumers import creators
from ampfix.rule import Proposal, Rule

_SUMS = [
    name
    for name, op in {**ops.mentioning(" squares"), **ops.mentioning(" count")}.items()
    if "squares" in op.traits or op.rank == "reduce"
]


def _squared(node: ast.AST) -> ast.expr | None:
    """The `x` of `square(x)`, `x ** 2` or `x * x`."""
    match node:
        case ast.BinOp(left, ast.Pow(), right) if literal(right) == 2:
            return left
        case ast.BinOp(ast.Name() as left, ast.Mult(), ast.Name(id=name)) if name == left.id:
            return left
        case ast.Call(args=[given]) if operations.operation_name(node) == "square":
            return given
    return None


def check(project: Project, module: Module) -> Iterator[Proposal]:
    for call, _ in library_calls(module, *_SUMS):
        op = operations.operation(call)
        if not op or not is_sum(call, None) or is_in_test(call):
            continue
        for given in op.tensors(*ops.OPERANDS)[:1]:
            roots = [given] if op.has("squares") else filter(None, map(_squared, creators(given)))
            has_many_axes = all(len(getattr(axis, "elts", ())) > 1 for axis in op.given("axis"))
            if not any(
                has_many_axes or any(map(operations.is_product, creators(root))) for root in roots
            ):
                continue
            half = why_half(policy_dtypes(given), certain=True)
            if half and not is_bfloat16_program(call):
                message = (
                    f"`{brief(call)}` sums squares in float16, which gives inf above 65504. Cast"
                    " the value to float32 before it is squared."
                )
                yield Proposal(call, message, None, half.evidence)


RULE = Rule(
    "sum-overflow",
    __doc__,
    check,
    triggers=sorted({name.rpartition(".")[2] for name in _SUMS}),
    fixes=False,
    severity="wrong-numbers",
)
