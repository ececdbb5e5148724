"""Whether a tensor of either framework is sure to be half."""

import ast

from ampfix.analysis.frameworks.keras.policy import (
    has_fixed_precision,
)
from ampfix.analysis.frameworks.torch.autocast import autocast_files
from ampfix.analysis.frameworks.torch.nearness import is_near, near_files
from ampfix.analysis.frameworks.torch.widths import Width, widths
from ampfix.analysis.project import Project
from ampfix.analysis.syntax.nodes import module_of
from ampfix.analysis.tensors.dtypes import dtype_of
from ampfix.analysis.tensors.facts import COMPUTE, all_are

Evidence = list[tuple[ast.AST, str]]


def half_candidates(project: Project) -> list[str]:
    keras = project.once(keras_files)
    reached = autocast_files(project)
    return sorted({*(near_files(project).intersection(reached) if reached else ()), *keras})


def torch_half(node: ast.expr) -> Width | None:
    found = widths(node) if is_near(node) else ()
    return next((w for w in found if w.region and w.sure and not w.cpu_only), None)


def keras_half(node: ast.expr) -> Evidence:
    project, path = module_of(node).project, module_of(node).path
    facts = dtype_of(node) if path in project.once(keras_files) else ()
    if not all_are(facts, COMPUTE) or has_fixed_precision(node):
        return []
    return [(facts[0].witness or node, "this is half under a mixed policy")]


_KERAS_WORDS = ("tf", "keras", "tf_keras", "tensorflow", "K")


def keras_files(project: Project) -> set[str]:
    """Call it through `project.once`."""
    return {path for word in _KERAS_WORDS for path in project.mentioning(word)}
