"""Whether a tensor of either framework is sure to be half."""

import ast

from ampfix.analysis.frameworks.keras.policy import has_fixed_precision
from ampfix.analysis.frameworks.keras.precision import precision
from ampfix.analysis.frameworks.torch.autocast import autocast_files, in_sight
from ampfix.analysis.frameworks.torch.widths import Width, widths
from ampfix.analysis.project import Project

KERAS_WORDS = ("tf", "keras", "tf_keras", "tensorflow", "K")

Evidence = list[tuple[ast.AST, str]]


def files_with_half(project: Project) -> list[str]:
    """Those in which a tensor may be half: under autocast, or under a Keras policy."""
    return project.paths if project.holding(KERAS_WORDS) else autocast_files(project)


def torch_half(node: ast.expr) -> Width | None:
    found = widths(node) if in_sight(node) else ()
    return next((w for w in found if w.region and w.sure and not w.cpu_only), None)


def keras_half(node: ast.expr) -> Evidence:
    found = precision(node, None)
    if not found.half or found.single or found.unknown or has_fixed_precision(node):
        return []
    return [(found.half, "this is half under a mixed policy")]
