"""Whether a tensor of either framework is sure to be half."""

import ast

from ampfix.analysis.frameworks.keras.policy import (
    has_fixed_precision,
)
from ampfix.analysis.frameworks.torch.autocast import autocast_files, in_sight
from ampfix.analysis.frameworks.torch.widths import Width, widths
from ampfix.analysis.project import Project
from ampfix.analysis.tensors.dtypes import dtype_of
from ampfix.analysis.tensors.facts import COMPUTE, all_are

KERAS_WORDS = ("tf", "keras", "tf_keras", "tensorflow", "K")

Evidence = list[tuple[ast.AST, str]]


def files_with_half(project: Project) -> list[str]:
    """Those in which a tensor may be half: under autocast, or under a Keras policy."""
    return project.paths if project.holding(KERAS_WORDS) else autocast_files(project)


def torch_half(node: ast.expr) -> Width | None:
    found = widths(node) if in_sight(node) else ()
    return next((w for w in found if w.region and w.sure and not w.cpu_only), None)


def keras_half(node: ast.expr) -> Evidence:
    facts = dtype_of(node)
    if not all_are(facts, COMPUTE) or has_fixed_precision(node):
        return []
    return [(facts[0].witness or node, "this is half under a mixed policy")]
