"""Report a guard against division by zero or log(0) that vanishes in half precision.

In float16 `1e-8` is 0, and in both half types `1 - 1e-7` is 1. A division, logarithm or root that
such a constant protects gives inf or NaN again as soon as the value that it is added to is half.

Example:
    import tensorflow as tf

    class UnitLength(tf.keras.layers.Layer):
        def call(self, x):
            return x / (tf.reduce_max(tf.abs(x)) + 1e-8)

Declines:
    It leaves guards on float32 values, among them the sums, norms and softmaxes that CUDA autocast
    computes in float32; small guards in a bfloat16 program, which has the range for them; and torch
    code that no autocast reaches.
"""

from collections.abc import Iterator

from ampfix.analysis.frameworks.torch.autocast import autocast_files
from ampfix.analysis.library.names import KERAS_WORDS
from ampfix.analysis.project import Project
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import brief
from ampfix.codemods.eps_underflow.guards import lost_guards
from ampfix.rule import Proposal, Rule

_ENOUGH = {0: "at least 1e-4", 1: "at most 0.999 (0.99 for bfloat16)"}


def _files_with_half(project: Project) -> list[str]:
    """The files in which a tensor may be half: under a Keras policy, or under autocast."""
    return project.paths if project.holding(KERAS_WORDS) else autocast_files(project)


def check(project: Project, module: Module) -> Iterator[Proposal]:
    for guard in lost_guards(module):
        message = (
            f"`{brief(guard.constant)}` rounds to {guard.becomes} in {' and '.join(guard.dtypes)},"
            f" so it guards nothing here. Cast the value to float32 first, or make the constant"
            f" {_ENOUGH[guard.becomes]}."
        )
        yield Proposal(guard.node, message, None, guard.evidence)


RULE = Rule(
    "eps-underflow",
    __doc__,
    check,
    starts_in=_files_with_half,
    fixes=False,
    severity="wrong-numbers",
)
